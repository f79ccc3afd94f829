//! A workspace's timeline with the present at its end, although the present is not stored.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use super::compare::{Comparer, MissedWrite};
use super::unsaved::Unsaved;
use crate::error::Result;
use crate::model::{Change, GitHead, LeftOut, RelPath, SnapshotId, Source, State, Time, When, Workspace};
use crate::store::snapshots::{self, Snapshot};
use crate::store::versions::{self, Version};
use crate::store::{Db, changes};
use crate::workspace::scan::Changed;

/// What the store would hold if a snapshot were taken now.
pub struct View<'a> {
    pub db: &'a Db,
    pub workspace: &'a Workspace,
    /// The content that the store lacks.
    pub unsaved: RefCell<Unsaved>,
    /// The snapshot that would be added.
    present: Option<Snapshot>,
    /// The paths whose rows would differ. `None` is no row.
    rows: BTreeMap<RelPath, Option<Version>>,
    changes: Vec<Change>,
    /// The stored changes that would get another source.
    corrected: HashMap<(SnapshotId, RelPath), Source>,
    missed_writes: Vec<MissedWrite>,
}

impl<'a> View<'a> {
    /// The timeline as it is stored, without a look at the disk.
    pub fn of_stored(db: &'a Db, workspace: &'a Workspace) -> Self {
        Self {
            db,
            workspace,
            unsaved: RefCell::new(Unsaved::in_workspace(workspace.path.clone())),
            present: None,
            rows: BTreeMap::new(),
            changes: Vec::new(),
            corrected: HashMap::new(),
            missed_writes: Vec::new(),
        }
    }

    /// Adds what a scan found, and the states of the `files` that had to be read.
    pub(super) fn add_present(
        &mut self,
        comparer: &mut Comparer,
        changed: &[Changed],
        files: &[(RelPath, State)],
    ) -> Result<()> {
        for (path, state) in changed.iter().flat_map(|folder| &folder.states).chain(files) {
            let parent = path.parent();
            let folder = changed.binary_search_by(|folder| folder.path.cmp(&parent));
            let is_data = folder.is_ok_and(|index| changed[index].is_data(path));
            for difference in comparer.differences(path, *state, is_data)? {
                self.changes.extend(difference.change);
                self.rows.insert(difference.path, difference.row);
            }
        }
        for (path, reason) in changed.iter().flat_map(|folder| &folder.rewritten_unread) {
            self.changes.extend(comparer.unread_rewrite(path, *reason)?);
        }
        self.present = Some(comparer.position.next.clone());
        self.missed_writes = std::mem::take(&mut comparer.missed_writes);
        Ok(())
    }

    pub(super) fn correct(&mut self, corrected: HashMap<(SnapshotId, RelPath), Source>) {
        self.corrected = corrected;
    }

    /// Returns what is at `path` now, telling absent from not captured.
    pub fn now(&self, path: &RelPath) -> Result<State> {
        if let Some(state) = self.row(path)? {
            return Ok(state);
        }
        for folder in path.ancestors() {
            if let Some(state) = self.row(&folder)? {
                return Ok(state.left_out().map_or(State::Absent, State::LeftOut));
            }
        }
        Ok(State::Absent)
    }

    fn row(&self, path: &RelPath) -> Result<Option<State>> {
        match self.rows.get(path) {
            Some(row) => Ok(row.map(|version| version.state)),
            None => versions::recorded(self.db, self.workspace.id, path, When::Latest),
        }
    }

    /// Whether `snapshot` is the one that is not stored.
    pub fn is_present(&self, snapshot: SnapshotId) -> bool {
        self.present.as_ref().is_some_and(|present| present.id == snapshot)
    }

    /// Returns what was at `path` in a stored snapshot.
    pub fn then(&self, path: &RelPath, snapshot: SnapshotId) -> Result<State> {
        versions::state_at(self.db, self.workspace.id, path, snapshot)
    }

    /// Whether a stored snapshot holds `path` as source.
    pub fn was_source(&self, path: &RelPath, snapshot: SnapshotId) -> Result<bool> {
        let version = versions::version(self.db, self.workspace.id, path, snapshot)?;
        Ok(version.is_some_and(|version| !version.is_data && version.state.mode().is_some()))
    }

    /// Returns everything that is below `folder` now.
    pub fn below(&self, folder: &RelPath) -> Result<BTreeMap<RelPath, State>> {
        let versions = self.versions_below(folder)?;
        Ok(versions.into_iter().map(|(path, version)| (path, version.state)).collect())
    }

    /// Returns all that is left out now.
    pub fn left_out(&self) -> Result<BTreeMap<RelPath, LeftOut>> {
        let mut left_out = versions::left_out_now(self.db, self.workspace.id)?;
        for (path, row) in &self.rows {
            match row.and_then(|version| version.state.left_out()) {
                Some(reason) => left_out.insert(path.clone(), reason),
                None => left_out.remove(path),
            };
        }
        Ok(left_out)
    }

    /// Like [`Self::below`], and tells what is data.
    pub fn versions_below(&self, folder: &RelPath) -> Result<BTreeMap<RelPath, Version>> {
        let stored = versions::versions_below(self.db, self.workspace.id, folder, When::Latest)?;
        let mut inside = BTreeMap::from_iter(stored);
        let differing =
            self.rows.range(folder.join(b"")..).take_while(|(path, _)| path.below(folder).is_some());
        for (path, row) in differing {
            match row {
                Some(version) => inside.insert(path.clone(), *version),
                None => inside.remove(path),
            };
        }
        Ok(inside)
    }

    /// Returns the changes that lead from a stored snapshot to the present, oldest first.
    pub fn changes_since(&self, snapshot: SnapshotId) -> Result<Vec<Change>> {
        let mut changes = changes::between(self.db, self.workspace.id, snapshot, When::Latest)?;
        self.apply_corrections(&mut changes);
        changes.extend_from_slice(&self.changes);
        Ok(changes)
    }

    /// The changes that are not stored.
    pub fn unsaved_changes(&self) -> &[Change] {
        &self.changes
    }

    /// Gives stored changes the owners that they would have after a snapshot.
    pub fn apply_corrections(&self, changes: &mut [Change]) {
        if self.corrected.is_empty() {
            return;
        }
        for change in changes {
            if let Some(source) = self.corrected.get(&(change.snapshot, change.path.clone())) {
                change.owner.correct(*source);
            }
        }
    }

    /// Returns where git's HEAD stands.
    pub fn head(&self) -> Result<GitHead> {
        match &self.present {
            Some(present) => Ok(present.head.clone()),
            None => self.head_at(When::Latest),
        }
    }

    /// Returns where git's HEAD stood in a stored snapshot.
    pub fn head_at(&self, snapshot: impl Into<When>) -> Result<GitHead> {
        Ok(snapshots::at(self.db, self.workspace.id, snapshot)?.map_or_default(|found| found.head))
    }

    /// Returns the snapshots after a stored one that found HEAD moved, the present among them.
    pub fn head_moves_since(&self, snapshot: SnapshotId) -> Result<Vec<Snapshot>> {
        let mut moves = snapshots::that_moved_head(self.db, self.workspace.id, snapshot)?;
        moves.extend(self.present.clone().filter(|present| present.moved_head));
        Ok(moves)
    }

    /// Says why a checkpoint that was taken at `time` turns out to be stale, if it does.
    pub fn newly_stale(&self, time: Time) -> Option<String> {
        self.missed_writes.iter().find(|missed| missed.since < time).map(MissedWrite::problem)
    }
}
