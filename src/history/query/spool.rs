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

use super::encoding::{decode, encode};
use crate::error::{Cause, ErrorKind, OnPath, Result};
use crate::store::query::{InterruptHandle, Query, Value};

/// Rows are handed over once they fill this much.
const BATCH_BYTES: usize = 64 << 10;

/// How long a query waits for its reader to want another batch.
const READER_TIME: Duration = Duration::from_secs(2);

/// How far a query may run ahead of its reader.
const MAX_FILE_BYTES: usize = 2 << 30;

/// SQLite compiles nested expressions by recursion, so a query gets as much stack as a main thread.
const STACK_BYTES: usize = 8 << 20;

#[derive(Debug, thiserror::Error)]
enum SpoolError {
    #[error("the query ran out of time")]
    OutOfTime,
    #[error("the query stopped early")]
    Stopped,
    #[error("the query ran more than 2 GiB ahead of whatever reads its rows")]
    TooFarAhead,
}

impl Cause for SpoolError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::OutOfTime => ErrorKind::Busy,
            Self::Stopped => ErrorKind::Other,
            Self::TooFarAhead => ErrorKind::Refused,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::OutOfTime => Some("run it in a terminal".into()),
            Self::Stopped => None,
            Self::TooFarAhead => Some("add a LIMIT, or send the output to a file".into()),
        }
    }
}

/// Encoded rows.
type Batch = Box<dyn BufRead + Send>;

/// What the query hands to its reader.
enum Delivery {
    Rows(Batch),
    /// How the query ended. Nothing follows it.
    End(Result<()>),
}

/// The rows of a running query. Dropping it stops the query.
pub struct Rows {
    /// When to give up waiting for the next row.
    pub deadline: Option<Instant>,
    columns: usize,
    batch: Batch,
    deliveries: Receiver<Delivery>,
    wanted: Sender<()>,
    stopper: InterruptHandle,
}

/// The query's end of the line.
struct Spool {
    bytes: Vec<u8>,
    deliveries: Sender<Delivery>,
    wanted: Receiver<()>,
    patience: Duration,
    folder: PathBuf,
    file: Option<File>,
    file_bytes: usize,
}

impl Rows {
    /// Runs `query`. Rows that have to wait do so in `folder`.
    pub(super) fn start(query: Query, values: Vec<Value>, folder: PathBuf) -> Result<Self> {
        Self::start_with(query, values, folder, READER_TIME)
    }

    fn start_with(query: Query, values: Vec<Value>, folder: PathBuf, patience: Duration) -> Result<Self> {
        let (deliver, deliveries) = mpsc::channel();
        let (want, wanted) = mpsc::channel();
        let rows = Self {
            deadline: None,
            columns: query.columns.len(),
            batch: Box::new(io::empty()),
            deliveries,
            wanted: want,
            stopper: query.stopper(),
        };
        let mut spool = Spool {
            bytes: Vec::new(),
            deliveries: deliver,
            wanted,
            patience,
            folder,
            file: None,
            file_bytes: 0,
        };
        std::thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
            let outcome = query.run(&values, |row| spool.add(&row));
            // A reader that is still there sees that the query stopped early.
            let _ = spool.finish(outcome);
        })?;
        Ok(rows)
    }

    /// Returns the next row, or `None` after the last, which ends the use of it.
    pub fn next_row(&mut self) -> Result<Option<Vec<Value>>> {
        while self.batch.fill_buf()?.is_empty() {
            match self.receive()? {
                Delivery::Rows(batch) => self.batch = batch,
                Delivery::End(outcome) => {
                    outcome?;
                    return Ok(None);
                }
            }
        }
        let mut row = Vec::with_capacity(self.columns);
        for _ in 0..self.columns {
            row.push(decode(&mut self.batch)?);
        }
        Ok(Some(row))
    }

    fn receive(&self) -> Result<Delivery, SpoolError> {
        // The query may have ended, and left its rows waiting.
        let _ = self.wanted.send(());
        let Some(deadline) = self.deadline else {
            return self.deliveries.recv().map_err(|_| SpoolError::Stopped);
        };
        match self.deliveries.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(delivery) => Ok(delivery),
            Err(RecvTimeoutError::Timeout) => Err(SpoolError::OutOfTime),
            Err(RecvTimeoutError::Disconnected) => Err(SpoolError::Stopped),
        }
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.stopper.interrupt();
    }
}

impl Spool {
    fn add(&mut self, row: &[Value]) -> Result<()> {
        for value in row {
            encode(value, &mut self.bytes);
        }
        if self.bytes.len() < BATCH_BYTES {
            return Ok(());
        }
        if self.file.is_none() && self.wanted.recv_timeout(self.patience) == Err(RecvTimeoutError::Timeout) {
            self.file = Some(tempfile::tempfile_in(&self.folder).cannot("write in", &self.folder)?);
        }
        let Some(file) = &mut self.file else { return self.send_bytes() };
        let bytes = std::mem::take(&mut self.bytes);
        if self.file_bytes + bytes.len() > MAX_FILE_BYTES {
            return Err(SpoolError::TooFarAhead.into());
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
            let whole_rows = file.take(self.file_bytes as u64);
            self.send(Delivery::Rows(Box::new(BufReader::new(whole_rows))))?;
        }
        self.send_bytes()?;
        self.send(Delivery::End(outcome))
    }

    fn send_bytes(&mut self) -> Result<()> {
        let bytes = std::mem::take(&mut self.bytes);
        self.send(Delivery::Rows(Box::new(Cursor::new(bytes))))
    }

    fn send(&self, delivery: Delivery) -> Result<()> {
        self.deliveries.send(delivery).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe).into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Base;
    use crate::config::Locations;

    #[test]
    fn rows_that_nobody_reads_do_not_hold_the_log_and_still_all_arrive() {
        let folder = tempfile::tempdir().unwrap();
        let base = Base::open(&Locations::in_folder(folder.path())).unwrap();
        let sql = "WITH RECURSIVE n (i) AS (SELECT count(*) FROM sessions UNION ALL SELECT i + 1 FROM n LIMIT 20000)
                   SELECT i, 'row ' || i, i / 2.0, x'00ff', NULL FROM n";
        let query = Query::new(&base.store.dir, sql, |_, _| Vec::new()).unwrap();
        let mut rows = Rows::start_with(query, Vec::new(), base.store.dir.clone(), Duration::ZERO).unwrap();
        let mut read = vec![rows.next_row().unwrap().unwrap()];
        // This waits for the query to end, and fails if it never does.
        assert!(base.store.truncate_wal().unwrap());
        read.extend(std::iter::from_fn(|| rows.next_row().unwrap()));
        let row = |i: i32| {
            let (text, half) = (Value::Text(format!("row {i}").into()), Value::Real(f64::from(i) / 2.0));
            vec![Value::Integer(i.into()), text, half, Value::Blob(vec![0, 255]), Value::Null]
        };
        assert!(read.into_iter().eq((0..20000).map(row)));
    }
}
