//! Keeps the write-ahead log short, at moments when no prompt waits.

use std::fs;
use std::time::{Duration, Instant};

use super::open::{APPLICATION_ID, AUTOMATIC_FOLD_PAGES, connect};
use super::upkeep::space;
use super::{Db, Statements, Store, Tx};
use crate::error::Result;

/// Each process that opens the store reads the whole WAL first, so it is kept small.
const MAX_IDLE_WAL_BYTES: u64 = 512 << 10;

/// Writing over the file of an emptied WAL is quicker than growing it again.
const KEPT_WAL_BYTES: u64 = 128 << 10;

/// SQLite folds the WAL by itself before it is this long, unless another fold is under way.
const MAX_BUSY_WAL_BYTES: u64 = 32 << 20;

/// How long upkeep waits for readers to let go of the log. Those of a hook take milliseconds.
const READER_TIME: Duration = Duration::from_secs(8);

/// How long it waits in all, as another process may be folding a large log meanwhile.
const FOLDER_TIME: Duration = Duration::from_secs(120);

/// Emptying the log keeps writers out while it waits for readers, so it gives way after this long.
const TURN_TIME: Duration = Duration::from_millis(50);

impl Store {
    /// Runs `action` while another thread folds the WAL into the database, which is mostly waiting for the disk.
    pub fn while_folding<T>(&self, action: impl FnOnce() -> T) -> T {
        let path = Self::file_in(&self.dir);
        std::thread::scope(|scope| {
            scope.spawn(|| fold(&connect(&path)?));
            action()
        })
    }

    /// Like [`Self::write`], for one of a long run of large transactions.
    ///
    /// Foreign keys are off, so `action` must delete no parent, and refer only to rows that it has seen.
    pub fn write_in_bulk<T>(&self, action: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.db.execute_batch("PRAGMA foreign_keys = OFF")?;
        let result = self.while_folding(|| self.write(action));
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

    /// Empties the write-ahead log into the database. Returns false if a reader prevents it for long.
    pub fn truncate_wal(&self) -> Result<bool> {
        let impatient = connect(&Self::file_in(&self.dir))?;
        impatient.busy_timeout(TURN_TIME)?;
        self.fold_until(|_| Ok(!impatient.value::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", [])?))
    }

    /// Folds the log, and returns false if a reader keeps more than `pages` back for long.
    pub fn fold_all_but(&self, pages: i64) -> Result<bool> {
        self.fold_until(|kept_back| Ok(kept_back <= pages))
    }

    /// Folds again and again, until `is_done` accepts the number of pages that readers keep back.
    fn fold_until(&self, is_done: impl Fn(i64) -> Result<bool>) -> Result<bool> {
        let start = Instant::now();
        let mut waited_for_readers = Duration::ZERO;
        while waited_for_readers < READER_TIME && start.elapsed() < FOLDER_TIME {
            let Some(kept_back) = fold(&self.db)? else {
                std::thread::sleep(Duration::from_millis(5));
                continue;
            };
            let attempt = Instant::now();
            if is_done(kept_back)? {
                return Ok(true);
            }
            std::thread::sleep(TURN_TIME);
            waited_for_readers += attempt.elapsed();
        }
        Ok(false)
    }

    /// How many bytes the database's file grows by when the log is folded into it.
    pub fn bytes_to_fold(&self) -> Result<u64> {
        let file = fs::metadata(Self::file_in(&self.dir))?;
        Ok(space::size(&self.db)?.saturating_sub(file.len()))
    }

    /// Runs `action` while SQLite writes nothing but commits, as all else takes disk space.
    pub fn with_only_commits<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        self.db.pragma_update(None, "wal_autocheckpoint", 0)?;
        // A full cache would spill into the log even the free pages that the commit then cuts off.
        self.db.pragma_update(None, "cache_spill", false)?;
        let result = action();
        self.db.pragma_update(None, "cache_spill", true)?;
        self.db.pragma_update(None, "wal_autocheckpoint", AUTOMATIC_FOLD_PAGES)?;
        result
    }

    /// Folds the log and has it start anew, without waiting. Returns false if the store is busy.
    fn restart_wal(&self) -> Result<bool> {
        let db = connect(&Self::file_in(&self.dir))?;
        db.busy_timeout(Duration::ZERO)?;
        // A restart keeps writers out, so the copying is done before it.
        if fold(&db)? != Some(0) || db.value::<bool>("PRAGMA wal_checkpoint(RESTART)", [])? {
            return Ok(false);
        }
        // The first commit to an emptied log waits for the disk. This one spares a prompt that.
        db.execute_batch(&format!(
            "PRAGMA journal_size_limit = {KEPT_WAL_BYTES}; PRAGMA application_id = {APPLICATION_ID}"
        ))?;
        Ok(true)
    }

    /// Puts every commit so far on the disk, and uses the pause to tidy up.
    pub fn settle(&self) -> Result<()> {
        if matches!(self.restart_wal(), Ok(true)) {
            return self.fill_reserve();
        }
        // SQLite holds no lock on this file, so closing it again drops none.
        Ok(fs::File::options().write(true).open(self.dir.join("ckpt.db-wal"))?.sync_data()?)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // If this fails, the next process tries again.
        if self.wal_bytes() > MAX_IDLE_WAL_BYTES
            && let Err(error) = self.restart_wal()
        {
            tracing::warn!(kind = ?error.kind(), "cannot empty the write-ahead log");
        }
    }
}

/// Copies the WAL into the database without making anyone wait.
///
/// Returns how many pages a reader keeps back, or `None` if another process is doing the same.
fn fold(db: &Db) -> Result<Option<i64>> {
    let kept_back = db.first("PRAGMA wal_checkpoint(PASSIVE)", [], |row| {
        let pages = row.get::<_, i64>("log")? - row.get::<_, i64>("checkpointed")?;
        Ok(if row.get("busy")? { None } else { Some(pages) })
    })?;
    Ok(kept_back.flatten())
}
