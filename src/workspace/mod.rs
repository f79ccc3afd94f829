//! Files on disk: scanning them, merging them and putting them back. No SQL.

pub mod apply;
pub mod git;
pub mod listing;
pub mod lock;
pub mod os;
pub mod patch;
pub mod read;
pub mod rebuildable;
mod reflog;
mod reftable;
pub mod rules;
pub mod scan;
pub mod text;
pub mod unfinished;
mod volume;
pub mod watcher;
