use std::fs;
use std::path::Path;

use rusqlite::Connection;

use crate::fuzz;
use crate::sys::Folder;
use crate::workspace::read;

/// A mutated header can claim any size. No more is read.
const MOST_BYTES: u64 = 1 << 20;

/// Returns a database and its sidecar, as they are in the middle of a transaction after three others.
fn in_use(mode: &str, suffix: &str) -> [Vec<u8>; 2] {
    let folder = tempfile::tempdir().unwrap();
    let db = Connection::open(folder.path().join("db")).unwrap();
    db.execute_batch(&format!(
        "PRAGMA page_size = 512; PRAGMA journal_mode = {mode}; CREATE TABLE t (text);
         INSERT INTO t SELECT format('%400d', value) FROM json_each('[1, 2, 3, 4, 5, 6, 7, 8, 9, 10]');
         DELETE FROM t WHERE rowid = 2;
         BEGIN; UPDATE t SET text = format('%-400d', rowid); INSERT INTO t SELECT * FROM t"
    ))
    .unwrap();
    db.cache_flush().unwrap();
    ["", suffix].map(|suffix| fs::read(folder.path().join(format!("db{suffix}"))).unwrap())
}

fn as_ckpt_reads(folder: &Path) -> Option<Vec<u8>> {
    let folder = Folder::open(folder).unwrap();
    let reading =
        read::steadily(&folder, "db".as_ref(), |source| source.next_bytes(source.size.min(MOST_BYTES)));
    Some(reading.ok()?.ok()?.0).filter(|bytes| (bytes.len() as u64) < MOST_BYTES)
}

fn as_sqlite_recovers(folder: &Path) -> Option<Vec<u8>> {
    let db = Connection::open(folder.join("db")).unwrap();
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA schema_version").ok()?;
    db.close().ok()?;
    fs::read(folder.join("db")).ok()
}

fn compare_with_sqlite(name: &str, mode: &str, suffix: &str) {
    let [database, sidecar] = in_use(mode, suffix);
    let mut compared = 0;
    fuzz::run(name, 60, |mutator| {
        let folder = tempfile::tempdir().unwrap();
        let mutates_header = mutator.random.u8(..8) == 0;
        let database = if mutates_header { mutator.binary(&database, 100) } else { database.clone() };
        let sidecar = mutator.binary(&sidecar, 64);
        fs::write(folder.path().join("db"), database).unwrap();
        fs::write(folder.path().join(format!("db{suffix}")), &sidecar).unwrap();
        // SQLite changes a database only once its journal has a whole first sector. It has given
        // a journal's page size since 2008, and guesses one that is missing.
        if let Some(read) = as_ckpt_reads(folder.path())
            && !mutates_header
            && sidecar.len() > 512
            && (mode == "WAL" || sidecar[24..28] != [0; 4])
            && let Some(recovered) = as_sqlite_recovers(folder.path())
        {
            assert!(read == recovered, "{} bytes against SQLite's {}", read.len(), recovered.len());
            compared += 1;
        }
    });
    assert!(compared > 0);
}

#[test]
fn a_database_with_any_log_is_read_as_sqlite_would_recover_it() {
    compare_with_sqlite("SQLite's header and log", "WAL", "-wal");
}

#[test]
fn a_database_with_any_journal_is_read_as_sqlite_would_recover_it() {
    compare_with_sqlite("SQLite's header and journal", "DELETE", "-journal");
}
