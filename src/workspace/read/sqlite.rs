//! How a SQLite database is known, and the files that belong to it: its sidecars.
//!
//! The formats are described in <https://www.sqlite.org/fileformat2.html>.

use std::fs::File;

use super::journal;
use crate::sys::{self, FileKind, Folder, Metadata, Obstacle};

const MAGIC: &[u8; 16] = b"SQLite format 3\0";

/// No database is smaller than one page of this size.
const SMALLEST_PAGE: u64 = 512;

pub const WAL: &str = "-wal";
pub const JOURNAL: &str = "-journal";

/// What SQLite adds to a database's name for the files beside it. `-shm` is only an index of the log.
pub const SIDECARS: [&str; 3] = [WAL, JOURNAL, "-shm"];

pub const HEADER_BYTES: usize = 100;

/// The start of a database.
pub type Header = [u8; HEADER_BYTES];

/// Whether content that starts with these bytes is a database.
pub fn starts_a_database(bytes: &[u8]) -> bool {
    bytes.len() as u64 >= SMALLEST_PAGE && bytes.starts_with(MAGIC)
}

pub(super) fn has_header(file: &File, size: u64) -> bool {
    let mut start = [0; MAGIC.len()];
    size >= SMALLEST_PAGE && sys::read_exact_at(file, &mut start, 0).is_ok() && start == *MAGIC
}

/// Whether the database writes ahead to a log, as opposed to keeping a journal.
pub fn is_in_wal_mode(header: &Header) -> bool {
    header[19] == 2
}

pub fn sidecar(name: &[u8], suffix: &str) -> Vec<u8> {
    [name, suffix.as_bytes()].concat()
}

/// The files that are one thing with a database of this name. A write may reach any of them alone.
pub fn parts(name: &[u8]) -> [Vec<u8>; 3] {
    [name.to_vec(), sidecar(name, WAL), sidecar(name, JOURNAL)]
}

/// Returns a database's metadata so that a write which only reaches a sidecar shows in it.
pub fn with_sidecars(folder: &Folder, name: &[u8], database: Metadata) -> Metadata {
    let mut joined = database;
    for suffix in [WAL, JOURNAL] {
        // A mere reader makes an empty log.
        let found = folder.metadata_of(&sidecar(name, suffix)).ok().filter(|found| found.size > 0);
        joined = joined.together_with(found.as_ref());
    }
    joined
}

/// Whether SQLite, given this database, would write to nothing else than it and its sidecars.
pub fn is_safe_to_open(folder: &Folder, name: &[u8]) -> bool {
    let is_plain_or_missing = |suffix: &str| match folder.metadata_of(&sidecar(name, suffix)) {
        Ok(found) => found.kind == FileKind::File && !found.has_other_names,
        Err(cause) => Obstacle::of(&cause) == Obstacle::Missing,
    };
    is_plain_or_missing("")
        && SIDECARS.into_iter().all(is_plain_or_missing)
        && !folder.open_file(sidecar(name, JOURNAL)).is_ok_and(|file| journal::names_another_file(&file))
}

/// Whether a connection that last saw the header `seen`, and has been idle since, would drop what it
/// has cached on finding `now`. One that uses a log is never idle without holding a lock.
pub fn tells_of_a_change(seen: &Header, now: &Header) -> bool {
    is_in_wal_mode(seen) || seen[24..40] != now[24..40]
}

/// The name or path of the database that `file` would be a sidecar of.
pub fn database_of(file: &[u8]) -> Option<&[u8]> {
    SIDECARS.iter().find_map(|ending| file.strip_suffix(ending.as_bytes()))
}
