//! Files on disk: scanning them, merging them and putting them back. No SQL.

pub mod apply;
pub mod git;
pub mod listing;
pub mod patch;
pub mod read;
pub mod rebuildable;
mod reflog;
mod reftable;
pub mod rules;
pub mod scan;
pub mod text;
pub mod unfinished;
pub mod watcher;
