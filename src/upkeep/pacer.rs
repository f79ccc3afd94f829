//! Does long work in short transactions, with a pause after each, so that no prompt waits for it.
//!
//! Each step leaves a store that is whole. Work that is killed is found again by the next cleanup.

use std::time::{Duration, Instant};

use super::room;
use crate::base::Base;
use crate::error::Result;
use crate::fail_point;
use crate::model::Workspace;
use crate::snapshot::LockedWorkspace;
use crate::store::Tx;
use crate::sys::lock::Access;

/// A prompt takes several locks in turn, and may wait this long for each.
const STEP_TIME: Duration = Duration::from_millis(20);

/// Those who wait for a lock try it every millisecond.
const PAUSE: Duration = Duration::from_millis(4);

/// How long a step waits for a scan or a rewind to end.
pub const LOCK_TIME: Duration = Duration::from_secs(20);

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

/// Whether a piece of long work has more to do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Unfinished,
    Finished,
}

/// Cuts long work into short transactions.
pub struct Pacer<'a> {
    base: &'a Base,
}

impl<'a> Pacer<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Calls `apply` for each item.
    pub fn for_each<T>(
        &self,
        guard: Guard,
        items: Vec<T>,
        mut apply: impl FnMut(&Tx, T) -> Result<()>,
    ) -> Result<()> {
        if items.is_empty() {
            return Ok(());
        }
        let mut items = items.into_iter();
        self.repeat(guard, |tx| {
            if let Some(item) = items.next() {
                apply(tx, item)?;
            }
            Ok(items.len() > 0)
        })
    }

    /// Calls `advance` for as long as it returns that there is more to do.
    pub fn repeat(&self, guard: Guard, mut advance: impl FnMut(&Tx) -> Result<bool>) -> Result<()> {
        loop {
            let progress = self.step(guard, &mut advance)?;
            self.pause()?;
            if progress == Progress::Finished {
                return Ok(());
            }
        }
    }

    fn step(&self, guard: Guard, advance: &mut impl FnMut(&Tx) -> Result<bool>) -> Result<Progress> {
        let store = &self.base.store;
        let deadline = Some(Instant::now() + LOCK_TIME);
        let _timeline;
        let _content;
        match guard {
            Guard::Nobody => {}
            Guard::Timeline(workspace) => _timeline = LockedWorkspace::new(self.base, workspace, deadline)?,
            Guard::Content => _content = self.base.lock_content(Access::Exclusive, deadline)?,
        }
        // While the log cannot be folded, more commits would only make it longer.
        let keeps_small = room::is_cramped(store)? && room::fold_fits(store)?;
        let step_time = if fail_point::pretend("fast_machine") { Duration::MAX } else { STEP_TIME };
        store.write(|tx| {
            let start = Instant::now();
            let mut items = 0;
            while advance(tx)? {
                items += 1;
                if (keeps_small && items >= CRAMPED_STEP_ITEMS) || start.elapsed() > step_time {
                    return Ok(Progress::Unfinished);
                }
            }
            Ok(Progress::Finished)
        })
    }

    fn pause(&self) -> Result<()> {
        if self.base.store.wal_bytes() > WAL_BYTES {
            room::fold_log(&self.base.store)?;
        }
        std::thread::sleep(PAUSE);
        Ok(())
    }
}
