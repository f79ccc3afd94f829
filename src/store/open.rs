//! Opens the store, making or migrating it first if need be.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::config::DbConfig;

use super::error::StoreError;
use super::migration_driver::MigrationDriver;
use super::upkeep::reserve;
use super::{Db, Statements, Store};
use crate::error::{OnPath, Result};
use crate::model::Clock;
use crate::{fail_point, sys};

refinery::embed_migrations!("migrations");

/// The `user_version` that the last migration sets.
pub(super) const VERSION: u32 = 2;
pub(super) const APPLICATION_ID: u32 = u32::from_be_bytes(*b"ckpt");

/// How long a writer waits for another, in naps of a millisecond.
const PATIENCE_NAPS: i32 = 8_000;

/// How long it waits for [`Store::as_long_write`].
const LONG_WRITE_NAPS: i32 = 120_000;
const LONG_WRITE_LOCK: &str = "long-write.lock";

/// SQLite folds the write-ahead log by itself once it has this many pages.
pub(super) const AUTOMATIC_FOLD_PAGES: u32 = 6_000;

impl Store {
    /// The database's file in the store folder `dir`.
    pub fn file_in(dir: &Path) -> PathBuf {
        dir.join("ckpt.db")
    }

    /// Opens the store in `dir`, which must exist. `create` makes an empty, owner-only file.
    pub fn open(dir: &Path, create: impl Fn(&Path) -> Result<File>) -> Result<Self> {
        let path = Self::file_in(dir);
        let setup_lock = || -> Result<File> {
            let lock = create(&dir.join("setup.lock"))?;
            lock.lock().cannot("lock", dir)?;
            Ok(lock)
        };
        if !path.exists() {
            let _lock = setup_lock()?;
            // SQLite gives its other files this one's mode. An existing file is never opened
            // here, because closing it would drop the locks of this process's connections.
            if !path.exists() {
                create(&path)?;
            }
        }
        let mut db = match connect(&path) {
            // Even a reader needs room, for SQLite's index of the log.
            Err(_) if is_disk_full(dir) && reserve::give_a_little(dir) => connect(&path),
            connected => connected,
        }
        .cannot("open", &path)?;
        let is_outdated = version(&db).cannot("open", &path)? < VERSION;
        if is_outdated {
            let _lock = setup_lock()?;
            migrate(&mut db).cannot("set up", &path)?;
        }
        // A backup that was copied into place is not in this mode yet.
        db.execute_batch("PRAGMA journal_mode = WAL").cannot("open", &path)?;
        let store = Self { db, dir: dir.to_owned(), clock: Clock::of_process() };
        // The store works without a reserve.
        if is_outdated && let Err(error) = store.fill_reserve() {
            tracing::warn!(kind = ?error.kind(), "cannot fill the reserve");
        }
        Ok(store)
    }

    /// Runs a write that cannot be cut into steps. Other writers wait for it beyond their usual patience.
    pub fn as_long_write<T>(&self, action: impl FnOnce() -> Result<T>) -> Result<T> {
        let path = self.dir.join(LONG_WRITE_LOCK);
        let lock = sys::append_private(&path).cannot("open", &path)?;
        lock.lock().cannot("lock", &path)?;
        action()
    }
}

/// Whether `dir` lacks the room that opening a store can take.
fn is_disk_full(dir: &Path) -> bool {
    let probe = tempfile::tempfile_in(dir)
        .and_then(|mut file| file.write_all(&vec![1; reserve::BYTES_TO_OPEN as usize]));
    probe.is_err_and(|cause| matches!(cause.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}

/// Returns a busy handler. SQLite's own backs off to 100 ms, and would starve behind a busy writer.
fn patience(long_write_lock: PathBuf) -> impl FnMut(i32) -> bool {
    let is_long_write =
        move || File::open(&long_write_lock).is_ok_and(|lock| lock.try_lock_shared().is_err());
    let mut last_nap = PATIENCE_NAPS;
    move |naps| {
        if naps == 0 {
            last_nap = PATIENCE_NAPS;
        } else if naps % 1_000 == 0 && naps < LONG_WRITE_NAPS && is_long_write() {
            last_nap = naps + PATIENCE_NAPS;
        }
        std::thread::sleep(Duration::from_millis(1));
        naps < last_nap
    }
}

pub(super) fn connect(path: &Path) -> Result<Db> {
    let mut db = Db::open(path)?;
    db.busy_handler(Some(patience(path.with_file_name(LONG_WRITE_LOCK))))?;
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    // Otherwise SQLite plans a statement anew each time that a value is bound to it.
    db.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    db.set_prepared_statement_cache_capacity(96);
    db.execute_batch(
        "PRAGMA foreign_keys = ON; PRAGMA synchronous = NORMAL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY;
         PRAGMA cache_size = -16000; PRAGMA journal_size_limit = 33554432",
    )?;
    db.pragma_update(None, "wal_autocheckpoint", AUTOMATIC_FOLD_PAGES)?;
    Ok(db)
}

/// Returns the schema version, having refused what this ckpt must not touch.
pub(super) fn version(db: &Db) -> Result<u32> {
    let version: u32 = db.value("PRAGMA user_version", [])?;
    let is_ours = if version == 0 {
        !db.value::<bool>(
            "SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE tbl_name != 'refinery_schema_history')
                AND (SELECT application_id FROM pragma_application_id) != ?",
            [APPLICATION_ID],
        )?
    } else {
        db.value::<u32>("PRAGMA application_id", [])? == APPLICATION_ID
    };
    if version > VERSION {
        return Err(StoreError::NewerFormat { found: version, supported: VERSION }.into());
    }
    if !is_ours {
        return Err(StoreError::ForeignDatabase.into());
    }
    Ok(version)
}

/// Brings the schema up to date in one transaction. The caller keeps other processes out.
pub(super) fn migrate(db: &mut Db) -> Result<()> {
    if version(db)? == VERSION {
        return Ok(());
    }
    // None of these work inside a transaction, and the first two only before any table exists.
    db.execute_batch(
        "PRAGMA page_size = 4096; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL;
         PRAGMA foreign_keys = OFF",
    )?;
    // `forget` does not write the schema's own pages anew, so they must not inherit bytes of old rows.
    db.execute_batch("PRAGMA secure_delete = ON")?;
    fail_point::reach();
    migrations::runner().set_grouped(true).run(&mut MigrationDriver(db)).map_err(StoreError::Migration)?;
    fail_point::reach();
    Ok(db.execute_batch("PRAGMA foreign_keys = ON")?)
}

/// Returns an empty database with the schema of format `version`.
pub(super) fn genuine(version: u32) -> Result<Db> {
    let mut db = Db::open_in_memory()?;
    let target = refinery::Target::Version(version.cast_signed());
    migrations::runner()
        .set_target(target)
        .run(&mut MigrationDriver(&mut db))
        .map_err(StoreError::Migration)?;
    Ok(db)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_migration_file_is_embedded() {
        let files = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/migrations")).unwrap().count();
        assert_eq!(migrations::runner().get_migrations().len(), files);
        assert_eq!(VERSION as usize, files);
    }

    #[test]
    fn sqlite_has_the_wal_reset_fix() {
        assert!(rusqlite::version_number() >= 3_051_003);
    }
}
