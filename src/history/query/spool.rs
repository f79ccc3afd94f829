//! Carries rows from a running query to their reader, in bounded memory.
//!
//! While a query runs, the write-ahead log cannot be emptied, and every hook has to read all of
//! it. So the query has a thread of its own and waits only briefly for a reader, such as a pager
//! that nobody looks at. After that it puts the remaining rows in a file with no name, and ends.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek, Write};
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use crate::error::{Error, OnPath, Result};
use crate::store::query::{InterruptHandle, Query, Value};

/// Rows are handed over once they fill this much.
const BATCH_BYTES: usize = 64 << 10;

/// How long a query waits for its reader to want another batch.
const PATIENCE: Duration = Duration::from_secs(2);

/// How far a query may run ahead of its reader.
const MAX_FILE_BYTES: usize = 2 << 30;

/// Encoded rows.
type Batch = Box<dyn BufRead + Send>;

/// The rows of a running query. Dropping it stops the query.
pub struct Rows {
    /// When to give up waiting for the next row.
    pub deadline: Option<Instant>,
    columns: usize,
    batch: Batch,
    /// `None` follows the last batch.
    batches: Receiver<Result<Option<Batch>>>,
    wanted: Sender<()>,
    stopper: InterruptHandle,
}

/// The query's end of the line.
struct Spool {
    bytes: Vec<u8>,
    batches: Sender<Result<Option<Batch>>>,
    wanted: Receiver<()>,
    patience: Duration,
    folder: PathBuf,
    file: Option<File>,
    file_bytes: usize,
}

impl Rows {
    /// Runs `query`. Rows that have to wait do so in `folder`.
    pub(super) fn start(query: Query, values: Vec<Value>, folder: PathBuf) -> Result<Self> {
        Self::start_with(query, values, folder, PATIENCE)
    }

    fn start_with(query: Query, values: Vec<Value>, folder: PathBuf, patience: Duration) -> Result<Self> {
        let ((send, batches), (want, wanted)) = (mpsc::channel(), mpsc::channel());
        let (columns, stopper) = (query.columns.len(), query.stopper());
        let mut spool =
            Spool { bytes: Vec::new(), batches: send, wanted, patience, folder, file: None, file_bytes: 0 };
        // SQLite compiles nested expressions by recursion, so it gets a main thread's stack.
        std::thread::Builder::new().stack_size(8 << 20).spawn(move || {
            let outcome = query.run(&values, |row| spool.add(&row));
            let _ = spool.finish(outcome);
        })?;
        Ok(Self { deadline: None, columns, batch: Box::new(io::empty()), batches, wanted: want, stopper })
    }

    /// Returns the next row, or `None` after the last, which ends the use of it.
    pub fn next_row(&mut self) -> Result<Option<Vec<Value>>> {
        while self.batch.fill_buf()?.is_empty() {
            let _ = self.wanted.send(());
            let time =
                self.deadline.map_or(Duration::MAX, |end| end.saturating_duration_since(Instant::now()));
            match self.batches.recv_timeout(time) {
                Ok(Ok(Some(batch))) => self.batch = batch,
                Ok(end) => return end.map(|_| None),
                Err(RecvTimeoutError::Timeout) => {
                    return Err(Error::new("the query ran out of time").with_hint("run it in a terminal"));
                }
                Err(RecvTimeoutError::Disconnected) => return Err(Error::new("the query stopped early")),
            }
        }
        Ok(Some((0..self.columns).map(|_| decode(&mut self.batch)).collect::<io::Result<_>>()?))
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.stopper.interrupt();
    }
}

impl Spool {
    fn add(&mut self, row: &[Value]) -> Result<()> {
        row.iter().for_each(|value| encode(value, &mut self.bytes));
        if self.bytes.len() < BATCH_BYTES {
            return Ok(());
        }
        if self.file.is_none() && self.wanted.recv_timeout(self.patience) == Err(RecvTimeoutError::Timeout) {
            self.file = Some(tempfile::tempfile_in(&self.folder).cannot("write in", &self.folder)?);
        }
        let Some(file) = &mut self.file else { return self.send_bytes() };
        let bytes = std::mem::take(&mut self.bytes);
        if self.file_bytes + bytes.len() > MAX_FILE_BYTES {
            return Err(Error::new("the query ran more than 2 GiB ahead of whatever reads its rows")
                .with_hint("add a LIMIT, or send the output to a file"));
        }
        file.write_all(&bytes).cannot("write in", &self.folder)?;
        self.file_bytes += bytes.len();
        Ok(())
    }

    /// Hands over the rows that remain, and then how the query ended.
    fn finish(mut self, outcome: Result<()>) -> Result<()> {
        if let Some(mut file) = self.file.take() {
            file.rewind()?;
            // A write that failed may have left half a row.
            self.send(Ok(Some(Box::new(BufReader::new(file.take(self.file_bytes as u64))))))?;
        }
        self.send_bytes()?;
        self.send(outcome.map(|()| None))
    }

    fn send_bytes(&mut self) -> Result<()> {
        let bytes = std::mem::take(&mut self.bytes);
        self.send(Ok(Some(Box::new(Cursor::new(bytes)))))
    }

    fn send(&self, message: Result<Option<Batch>>) -> Result<()> {
        self.batches.send(message).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe).into())
    }
}

/// Writes a letter for the type, then the number or the length, then the bytes.
fn encode(value: &Value, to: &mut Vec<u8>) {
    let (kind, word, bytes) = match value {
        Value::Null => (b'n', 0, &[][..]),
        Value::Integer(number) => (b'i', number.cast_unsigned(), &[][..]),
        Value::Real(number) => (b'r', number.to_bits(), &[][..]),
        Value::Text(bytes) => (b't', bytes.len() as u64, &bytes[..]),
        Value::Blob(bytes) => (b'b', bytes.len() as u64, &bytes[..]),
    };
    to.push(kind);
    to.extend(word.to_le_bytes());
    to.extend_from_slice(bytes);
}

fn decode(from: &mut impl Read) -> io::Result<Value> {
    let mut head = [0; 9];
    from.read_exact(&mut head)?;
    let [kind, word @ ..] = head;
    let word = u64::from_le_bytes(word);
    let mut bytes = || {
        let mut bytes = vec![0; word as usize];
        from.read_exact(&mut bytes).map(|()| bytes)
    };
    Ok(match kind {
        b'i' => Value::Integer(word.cast_signed()),
        b'r' => Value::Real(f64::from_bits(word)),
        b't' => Value::Text(bytes()?),
        b'b' => Value::Blob(bytes()?),
        _ => Value::Null,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Ckpt, Locations};

    #[test]
    fn rows_that_nobody_reads_do_not_hold_the_log_and_still_all_arrive() {
        let folder = tempfile::tempdir().unwrap();
        let ckpt = Ckpt::open_at(Locations::in_folder(folder.path())).unwrap();
        let sql = "WITH RECURSIVE n (i) AS (SELECT count(*) FROM sessions UNION ALL SELECT i + 1 FROM n LIMIT 20000)
                   SELECT i, 'row ' || i, i / 2.0, x'00ff', NULL FROM n";
        let query = ckpt.querier().prepare_query(sql).unwrap();
        let mut rows =
            Rows::start_with(query, Vec::new(), ckpt.base.store.dir.clone(), Duration::ZERO).unwrap();
        let mut read = vec![rows.next_row().unwrap().unwrap()];
        // This waits for the query to end, and fails if it never does.
        assert!(ckpt.base.store.truncate_wal().unwrap());
        read.extend(std::iter::from_fn(|| rows.next_row().unwrap()));
        let row = |i: i32| {
            let (text, half) = (Value::Text(format!("row {i}").into()), Value::Real(f64::from(i) / 2.0));
            vec![Value::Integer(i.into()), text, half, Value::Blob(vec![0, 255]), Value::Null]
        };
        assert!(read.into_iter().eq((0..20000).map(row)));
    }
}
