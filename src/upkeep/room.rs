//! Lets upkeep work on a disk that is full.
//!
//! It gives up the reserve and the search index, and spends that room on the write-ahead log alone:
//! the log is folded only once the database has shrunk enough for that to fit.

use super::steps::Pacer;
use crate::error::{Error, Result};
use crate::history::search::Searcher;
use crate::store::upkeep::reserve;
use crate::sys;

/// With less free disk than this, upkeep has to be careful. The reserve alone never lifts it above.
const CRAMPED_BYTES: u64 = 2 * reserve::MAX_BYTES;

/// What a fold leaves free for the steps that follow.
const MARGIN_BYTES: u64 = 2 << 20;

/// Work stops when a reader keeps this many pages in the log, which is 64 MiB.
const MAX_WAL_PAGES: i64 = 16_384;

impl Pacer<'_> {
    /// Runs `work`, having made room for it if the disk is full.
    pub(super) fn with_room_to_work<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.is_cramped()? {
            return work();
        }
        // Neither may exist, and a full disk may have no room to say so.
        let reserve = self.base.store.give_up_reserve();
        let _ = Searcher::new(self.base).discard_search_index();
        let result = self.base.store.without_automatic_folds(work);
        if self.fold_fits()? {
            // The log's file has grown, and gives that back only when it is emptied.
            let _ = self.base.store.truncate_wal();
        }
        drop(reserve);
        let _ = self.base.store.fill_reserve();
        result
    }

    pub(super) fn is_cramped(&self) -> Result<bool> {
        Ok(sys::free_bytes(&self.base.store.dir)? < CRAMPED_BYTES)
    }

    /// Whether the disk has room for what folding the log adds to the database's file.
    pub(super) fn fold_fits(&self) -> Result<bool> {
        let needed = self.base.store.bytes_to_fold()?;
        Ok(needed == 0 || needed + MARGIN_BYTES <= sys::free_bytes(&self.base.store.dir)?)
    }

    /// Folds the log if there is room, so that the next step writes over it.
    pub(super) fn fold_log(&self) -> Result<()> {
        if self.fold_fits()? && !self.base.store.fold_all_but(MAX_WAL_PAGES)? {
            return Err(held_by_reader());
        }
        Ok(())
    }
}

pub fn held_by_reader() -> Error {
    Error::new("another program keeps reading the store, so its log cannot be emptied").with_hint(
        "let a backup or a query finish, or close a sqlite3 shell that has a transaction open; then run `ckpt cleanup`",
    )
}
