//! Looks after the search index, which is a cache in a file of its own.

use std::fs::File;
use std::time::{Duration, Instant};

use super::error::SearchError;
use crate::base::Base;
use crate::error::Result;
use crate::store::search::Index;
use crate::sys;
use crate::sys::lock::{self, Access};

/// How long one process waits for another that is building the index.
const INDEX_TIME: Duration = Duration::from_secs(60);

/// With less free disk than this, the index is done without.
const ROOM_TO_INDEX: u64 = 64 << 20;

/// Brings the index up to date and hands it to `search`. If either fails, it is built anew once.
pub(super) fn with_current<T>(base: &Base, search: impl Fn(&Index) -> Result<T>) -> Result<T> {
    let store = &base.store;
    if sys::free_bytes(&store.dir)? < ROOM_TO_INDEX {
        return Err(SearchError::NoRoomToIndex.into());
    }
    let _lock = lock_within(base, INDEX_TIME)?.ok_or(SearchError::IndexLocked)?;
    let attempt = || {
        sys::open_private(&Index::file_in(&store.dir))?;
        let index = Index::open(&store.dir, &store.db)?;
        index.catch_up(&store.db, &base.progress)?;
        search(&index)
    };
    match attempt() {
        Ok(found) => return Ok(found),
        Err(error) => tracing::warn!(kind = ?error.kind(), "the search index failed, and is built anew"),
    }
    // It is only a cache. Whatever is wrong with it, a new one is right.
    Index::remove(&store.dir)?;
    let found = attempt();
    if found.is_err() {
        Index::remove(&store.dir)?;
    }
    found
}

/// Deletes the index, with all pieces of what it was built from.
pub fn discard(base: &Base) -> Result<()> {
    let _lock = lock_within(base, INDEX_TIME)?.ok_or(SearchError::IndexLocked)?;
    Index::remove(&base.store.dir)
}

/// Deletes the index if much of it is of deleted sessions, or if it is of no use. One in use stays.
pub fn prune(base: &Base) -> Result<()> {
    let store = &base.store;
    let Some(_lock) = lock_within(base, Duration::ZERO)? else { return Ok(()) };
    if !Index::file_in(&store.dir).exists() {
        return Ok(());
    }
    match Index::open(&store.dir, &store.db).and_then(|index| index.has_many_deleted(&store.db)) {
        Ok(false) => Ok(()),
        Ok(true) | Err(_) => Index::remove(&store.dir),
    }
}

fn lock_within(base: &Base, time: Duration) -> Result<Option<File>> {
    lock::acquire(&base.lock_file("search"), Access::Exclusive, Some(Instant::now() + time))
}
