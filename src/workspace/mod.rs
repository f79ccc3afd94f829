//! Files on disk: scanning them, merging them and putting them back. No SQL.

pub mod apply;
pub mod dirty;
#[cfg(test)]
mod fuzz;
pub mod git;
pub mod listing;
pub mod load;
pub mod patch;
mod path_set;
pub mod read;
pub mod rebuildable;
pub mod reflog;
mod reftable;
pub mod rules;
pub mod scan;
pub mod shell;
pub mod text;
pub mod unfinished;
pub mod watcher;
pub mod whole;

pub use read::MAX_FILE_BYTES;

/// How the names of staged files and unfinished folders start. Scans pass over them.
const TEMPORARY_PREFIX: &str = ".ckpt-staged-";
