//! Keeps the write-ahead log short, at moments when no prompt waits.

use std::fs;
use std::time::Duration;

use super::open::{APPLICATION_ID, connect};
use super::{Db, Statements, Store};
use crate::error::Result;

/// Each process that opens the store reads the whole WAL first, so it is kept small.
const MAX_IDLE_WAL_BYTES: u64 = 512 << 10;

/// Writing over the file of an emptied WAL is quicker than growing it again.
const KEPT_WAL_BYTES: u64 = 128 << 10;

/// SQLite folds the WAL by itself before it is this long, unless another fold is under way.
const MAX_BUSY_WAL_BYTES: u64 = 32 << 20;

impl Store {
    /// Runs `work` while another thread folds the WAL into the database, which is mostly waiting for the disk.
    pub fn while_folding<T>(&self, work: impl FnOnce() -> T) -> T {
        let path = Self::file_in(&self.dir);
        std::thread::scope(|scope| {
            scope.spawn(|| fold(&connect(&path)?));
            work()
        })
    }

    /// Like [`Self::write`], for one of a long run of large transactions.
    ///
    /// Foreign keys are off, so `work` must delete no parent, and refer only to rows that it has seen.
    pub fn write_in_bulk<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        self.db.execute_batch("PRAGMA foreign_keys = OFF")?;
        let result = self.while_folding(|| self.write(work));
        self.db.execute_batch("PRAGMA foreign_keys = ON")?;
        if self.wal_bytes() > MAX_BUSY_WAL_BYTES {
            fold(&self.db)?;
        }
        result
    }

    /// The bytes in the write-ahead log.
    pub fn wal_bytes(&self) -> u64 {
        fs::metadata(self.dir.join("ckpt.db-wal")).map_or(0, |wal| wal.len())
    }

    /// Empties the write-ahead log into the database. Returns false if a reader prevents it.
    pub fn truncate_wal(&self) -> Result<bool> {
        Ok(!self.db.value::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", [])?)
    }

    /// Without waiting: if the store is busy, the next process tries again.
    fn shorten_wal(&self) {
        let restart = || {
            self.db.busy_timeout(Duration::ZERO)?;
            if !self.db.value::<bool>("PRAGMA wal_checkpoint(RESTART)", [])? {
                // The first commit to an emptied log waits for the disk. This one spares a prompt that.
                self.db.execute_batch(&format!(
                    "PRAGMA journal_size_limit = {KEPT_WAL_BYTES}; PRAGMA application_id = {APPLICATION_ID}"
                ))?;
            }
            Result::<()>::Ok(())
        };
        if self.is_pause.get() || self.wal_bytes() > MAX_IDLE_WAL_BYTES {
            let _ = restart();
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.shorten_wal();
    }
}

/// Copies the WAL into the database without making anyone wait. Returns how many pages a reader keeps back.
pub fn fold(db: &Db) -> Result<i64> {
    let behind = |row: &rusqlite::Row| Ok(row.get::<_, i64>(1)? - row.get::<_, i64>(2)?);
    Ok(db.first("PRAGMA wal_checkpoint(PASSIVE)", [], behind)?.unwrap_or_default())
}
