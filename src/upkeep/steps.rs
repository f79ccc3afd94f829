//! Does long work in short transactions, with a pause after each, so that no prompt waits for it.
//!
//! Each step leaves a store that is whole. Work that is killed is found again by the next cleanup.

use std::time::{Duration, Instant};

use crate::base::Base;
use crate::error::Result;
use crate::model::Workspace;
use crate::snapshot::LockedWorkspace;
use crate::store::Db;
use crate::sys::lock::Access;

/// A prompt takes several locks in turn, and may wait this long for each.
const STEP_TIME: Duration = Duration::from_millis(20);

/// Those who wait for a lock try it every millisecond.
const PAUSE: Duration = Duration::from_millis(4);

/// How long a step waits for a scan or a rewind to end.
pub const PATIENCE: Duration = Duration::from_secs(20);

/// A write-ahead log above this size is folded into the database between steps.
const WAL_BYTES: u64 = 1 << 20;

/// On a full disk a step does this much at most, so that its part of the log fits.
const CRAMPED_STEP_ITEMS: usize = 32;

/// Who has to be kept out during a step, apart from other writers of the database.
#[derive(Clone, Copy)]
pub enum Guard<'a> {
    Nobody,
    /// The scans and rewinds of one workspace.
    Timeline(&'a Workspace),
    /// Whoever reads content, or has stored some that no row refers to yet.
    Content,
}

/// Cuts long work into short transactions.
pub struct Pacer<'a> {
    pub(super) base: &'a Base,
}

impl<'a> Pacer<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Calls `work` for each item.
    pub(super) fn in_steps<T>(
        &self,
        guard: Guard,
        items: Vec<T>,
        mut work: impl FnMut(&Db, T) -> Result<()>,
    ) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let mut items = items.into_iter();
        self.repeat(guard, |db| items.next().map_or(Ok(()), |item| work(db, item)).map(|()| items.len() > 0))
    }

    /// Calls `work` until it says that there is no more.
    pub(super) fn repeat(&self, guard: Guard, mut work: impl FnMut(&Db) -> Result<bool>) -> Result<()> {
        while self.step(guard, &mut work)? {
            self.pause()?;
        }
        self.pause()
    }

    fn step(&self, guard: Guard, work: &mut impl FnMut(&Db) -> Result<bool>) -> Result<bool> {
        let deadline = Some(Instant::now() + PATIENCE);
        let _locks = match guard {
            Guard::Nobody => (None, None),
            Guard::Timeline(workspace) => (Some(LockedWorkspace::new(self.base, workspace, deadline)?), None),
            Guard::Content => (None, Some(self.base.lock_content(Access::Exclusive, deadline)?)),
        };
        // While the log cannot be folded, more commits would only make it longer.
        let max_items = if self.is_cramped()? && self.fold_fits()? { CRAMPED_STEP_ITEMS } else { usize::MAX };
        self.base.store.write(|db| {
            let start = Instant::now();
            let mut items = 0;
            while work(db)? {
                items += 1;
                if items >= max_items || start.elapsed() > STEP_TIME {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }

    fn pause(&self) -> Result<()> {
        if self.base.store.wal_bytes() > WAL_BYTES {
            self.fold_log()?;
        }
        std::thread::sleep(PAUSE);
        Ok(())
    }
}
