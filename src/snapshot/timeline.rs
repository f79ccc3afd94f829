//! Adds a snapshot's differences to its workspace's timeline.

use super::cache;
use super::capture::Extent;
use super::compare::{Comparer, Difference};
use super::folder::note_folder;
use crate::error::Result;
use crate::locate;
use crate::model::{LeftOut, Mark, RelPath, SnapshotId, State};
use crate::ownership::{Happening, Ledger};
use crate::store::snapshots::{self, Snapshot};
use crate::store::versions::{self, Version};
use crate::store::{Store, Tx, changes, checkpoints, listings, workspaces};
use crate::workspace::rules::{self, Exceptions, Verdict};
use crate::workspace::scan::Changed;

/// About as many rows as one transaction writes in 100 ms.
const ROWS_PER_TRANSACTION: usize = 20_000;

/// One snapshot on its way into the store.
pub struct Timeline<'a> {
    pub store: &'a Store,
    pub comparer: Comparer<'a>,
    pub exceptions: &'a Exceptions,
}

impl Timeline<'_> {
    /// Commits each folder together with its listing, and at last the claims, if there is a `ledger`.
    /// Returns the snapshot that is now current, which is the last one if nothing differs.
    pub fn commit(
        mut self,
        changed: &[Changed],
        mut ledger: Option<Ledger>,
        extent: Extent,
    ) -> Result<SnapshotId> {
        let is_complete = extent == Extent::Complete;
        if is_complete && let Some(ledger) = &mut ledger {
            ledger.apply(&Happening::SnapshotTaken);
        }
        let ledger = ledger.filter(Ledger::has_news);
        let position = self.comparer.position;
        let batches = in_batches(changed);
        // The last snapshot goes on serving, unless a path turns out to differ.
        let is_news_in_itself =
            position.next.moved_head || !position.refs.is_empty() || !is_complete || batches.len() > 1;
        let reusable = if is_news_in_itself { None } else { position.last_if_complete() };
        if let Some(last) = reusable
            && changed.is_empty()
            && ledger.is_none()
        {
            return Ok(last);
        }
        let mut some_path_differs = false;
        for (index, batch) in batches.iter().enumerate() {
            let is_last_batch = index + 1 == batches.len();
            self.store.write(|tx| {
                if index == 0 {
                    self.mark_stale_checkpoints(tx)?;
                    position.refs.save(tx, self.comparer.workspace.id, position.next.id)?;
                }
                for folder in *batch {
                    some_path_differs |= self.add_folder(tx, folder)?;
                }
                if some_path_differs || reusable.is_none() {
                    let snapshot =
                        Snapshot { complete: is_complete && is_last_batch, ..position.next.clone() };
                    snapshots::save(tx, self.comparer.workspace.id, &snapshot)?;
                }
                match &ledger {
                    Some(ledger) if is_last_batch => ledger.save(tx),
                    _ => Ok(()),
                }
            })?;
        }
        match reusable {
            Some(last) if !some_path_differs => Ok(last),
            _ => Ok(position.next.id),
        }
    }

    fn mark_stale_checkpoints(&self, tx: &Tx) -> Result<()> {
        for missed in &self.comparer.missed_writes {
            checkpoints::mark_stale(tx, self.comparer.workspace.id, missed.since, &missed.problem())?;
        }
        Ok(())
    }

    /// Returns whether anything in the folder differs.
    fn add_folder(&mut self, tx: &Tx, folder: &Changed) -> Result<bool> {
        let workspace = self.comparer.workspace;
        let listing = &folder.listing;
        if !workspace.is_outside() {
            cache::save(tx, workspace.id, &folder.path, listing)?;
        }
        // A folder that was only made again does not stand for the one that is gone.
        if folder.path.is_root() && !locate::is_made_anew(tx, workspace)? {
            note_folder(tx, workspace)?;
        }
        for slot in listing.slots.iter().filter(|slot| slot.verdict == Verdict::TakeIgnored) {
            let path = folder.path.join(slot.name.to_bytes());
            if !slot.is_folder || !rules::is_rebuildable_by_own_name(&path) {
                workspaces::mark(tx, workspace.id, Mark::Ignored, &path)?;
            }
            if self.exceptions.wanted.contains(&path) || self.exceptions.restored.contains(&path) {
                workspaces::mark(tx, workspace.id, Mark::Wanted, &path)?;
            }
        }
        let mut differs = false;
        for (path, state) in &folder.states {
            if let Some(reason) = self.why_released(path, *state)
                && versions::drop_if_untouched(tx, workspace.id, path, reason)?
            {
                listings::remove_tree(tx, workspace.id, path)?;
                continue;
            }
            for difference in self.comparer.differences(path, *state, folder.is_data(path))? {
                self.add(tx, &difference)?;
                differs = true;
            }
        }
        for (path, reason) in &folder.rewritten_unread {
            if let Some(change) = self.comparer.unread_rewrite(path, *reason)? {
                changes::insert(tx, workspace.id, &change)?;
                differs = true;
            }
        }
        Ok(differs)
    }

    /// Returns why `path` is left out, if that can end a capture which was made only for a command.
    fn why_released(&self, path: &RelPath, state: State) -> Option<LeftOut> {
        match state.left_out()? {
            LeftOut::NoRoom => Some(LeftOut::NoRoom),
            // If there was no room to look at it after the command, that may well have replaced it.
            _ if self.exceptions.named_for_deletion.has_at_or_above(path) => None,
            reason @ (LeftOut::Server | LeftOut::Repository) => Some(reason),
            _ => None,
        }
    }

    fn add(&self, tx: &Tx, difference: &Difference) -> Result<()> {
        let Difference { path, recorded, row, change } = difference;
        let workspace = self.comparer.workspace;
        let snapshot = self.comparer.position.next.id;
        if recorded.is_some() {
            versions::close(tx, workspace.id, path, snapshot)?;
        }
        if let Some(version) = row {
            versions::open(tx, workspace.id, path, snapshot, *version)?;
        }
        if let Some(change) = change {
            changes::insert(tx, workspace.id, change)?;
        }
        let is_folder = |side: &Option<Version>| side.is_some_and(|version| version.state.is_folder());
        if is_folder(recorded) && !is_folder(row) {
            listings::remove_tree(tx, workspace.id, path)?;
        }
        // It is private from now on, even once the rule and these versions are gone.
        if let (Some(old), Some(new)) = (recorded, row)
            && (is_private(old) && is_captured_source(new) || is_captured_source(old) && is_private(new))
            && !versions::is_in_marked_folder(tx, workspace.id, Mark::Ignored, path)?
        {
            workspaces::mark(tx, workspace.id, Mark::Ignored, path)?;
        }
        Ok(())
    }
}

fn is_private(version: &Version) -> bool {
    version.is_data || version.state == State::LeftOut(LeftOut::Ignored)
}

fn is_captured_source(version: &Version) -> bool {
    !version.is_data && version.state.mode().is_some()
}

/// Splits folders into the runs that one transaction takes. There is at least one run.
fn in_batches<'a>(folders: &'a [Changed<'a>]) -> Vec<&'a [Changed<'a>]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut rows = 0;
    for (index, folder) in folders.iter().enumerate() {
        if rows >= ROWS_PER_TRANSACTION {
            batches.push(&folders[start..index]);
            start = index;
            rows = 0;
        }
        rows += folder.states.len() + 1;
    }
    batches.push(&folders[start..]);
    batches
}
