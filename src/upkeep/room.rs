//! Lets upkeep work on a disk that is full.
//!
//! It gives up the reserve and the search index, and spends that room on the write-ahead log alone:
//! the log is folded only once the database has shrunk enough for that to fit.

use super::error::UpkeepError;
use crate::base::Base;
use crate::error::Result;
use crate::history::search;
use crate::store::Store;
use crate::store::upkeep::reserve;
use crate::sys;

/// With less free disk than this, upkeep has to be careful. The reserve alone never lifts it above.
const CRAMPED_BYTES: u64 = 2 * reserve::MAX_BYTES;

/// What a fold leaves free for the steps that follow.
const MARGIN_BYTES: u64 = 2 << 20;

/// Work stops when a reader keeps this many pages in the log, which is 64 MiB.
const MAX_WAL_PAGES: i64 = 16_384;

/// Runs `job`, having made room for it if the disk is full.
pub fn with_room<T>(base: &Base, job: impl FnOnce() -> Result<T>) -> Result<T> {
    let store = &base.store;
    if !is_cramped(store)? {
        return job();
    }
    // Neither may exist, and a full disk may have no room to say so.
    let reserve = store.give_up_reserve();
    if let Err(error) = search::index::discard(base) {
        tracing::warn!(kind = ?error.kind(), "the search index could not be given up for room");
    }
    let result = store.with_only_commits(job);
    // The log's file has grown, and gives that back only when it is emptied.
    if fold_fits(store)?
        && let Err(error) = store.truncate_wal()
    {
        tracing::warn!(kind = ?error.kind(), "the write-ahead log could not be emptied");
    }
    drop(reserve);
    if let Err(error) = store.fill_reserve() {
        tracing::warn!(kind = ?error.kind(), "the reserve could not be filled again");
    }
    result
}

pub fn is_cramped(store: &Store) -> Result<bool> {
    Ok(sys::free_bytes(&store.dir)? < CRAMPED_BYTES)
}

/// Whether the disk has room for what folding the log adds to the database's file.
pub fn fold_fits(store: &Store) -> Result<bool> {
    let needed = store.bytes_to_fold()?;
    Ok(needed == 0 || needed + MARGIN_BYTES <= sys::free_bytes(&store.dir)?)
}

/// Folds the log if there is room, so that the next step writes over it.
pub fn fold_log(store: &Store) -> Result<()> {
    if fold_fits(store)? && !store.fold_all_but(MAX_WAL_PAGES)? {
        return Err(UpkeepError::HeldByReader.into());
    }
    Ok(())
}
