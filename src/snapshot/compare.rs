//! Turns what a scan found into differences from the last snapshot, each with its owner. It only reads.

use std::collections::HashMap;

use super::owners::Owners;
use super::refs::RefChanges;
use crate::error::Result;
use crate::model::{
    Change, LeftOut, Owner, RelPath, SnapshotId, Source, State, Time, When, Workspace, WorkspaceId,
};
use crate::store::snapshots::{self, Snapshot};
use crate::store::versions::{self, Version};
use crate::store::{Db, checkpoints, steps};
use crate::sys::FILE_TIME_LAG;
use crate::workspace::git::Git;
use crate::workspace::rebuildable;

const TRANSIENT: State = State::LeftOut(LeftOut::Transient);

/// Where a new snapshot goes in its workspace's timeline.
pub struct Position {
    last: Option<Snapshot>,
    /// The last complete snapshot. Until there is one, nothing counts as a change.
    pub baseline: Option<SnapshotId>,
    pub next: Snapshot,
    pub refs: RefChanges,
}

impl Position {
    pub fn new(db: &Db, workspace: WorkspaceId, git: &Git) -> Result<Self> {
        let last = snapshots::at(db, workspace, When::Latest)?;
        let mut next = Snapshot {
            id: SnapshotId(1),
            complete: false,
            head: git.head(),
            moved_head: false,
            head_move: None,
        };
        let mut baseline = None;
        if let Some(last) = &last {
            next.id = SnapshotId(last.id.0 + 1);
            if last.head != next.head {
                next.moved_head = true;
                next.head_move = git.move_since(&last.head);
            }
            baseline = if last.complete { Some(last.id) } else { snapshots::last_complete(db, workspace)? };
        }
        Ok(Self { last, baseline, next, refs: RefChanges::find(db, workspace, git)? })
    }

    /// The latest snapshot, unless it was cut short.
    pub fn last_if_complete(&self) -> Option<SnapshotId> {
        self.last.as_ref().filter(|last| last.complete).map(|last| last.id)
    }
}

/// How one path differs from the last snapshot.
pub struct Difference {
    pub path: RelPath,
    /// Its row until now.
    pub recorded: Option<Version>,
    /// Its row from now on. What is absent, or below a folder that is left out, has none.
    pub row: Option<Version>,
    /// What the log of changes gets.
    pub change: Option<Change>,
}

/// A write that is older than a checkpoint and is only found now, because it escaped the watcher.
#[derive(Clone)]
pub struct MissedWrite {
    pub path: RelPath,
    /// The checkpoints that were taken after this lack it.
    pub since: Time,
}

impl MissedWrite {
    /// Why those checkpoints are stale.
    pub fn problem(&self) -> String {
        format!(
            "it holds an older version of {}, which was written in a way that the watcher cannot see",
            self.path
        )
    }
}

/// A file that was written while its folder did not change.
pub struct WrittenInPlace {
    pub path: RelPath,
    pub state: State,
    pub written_at: Time,
}

pub struct Comparer<'a> {
    db: &'a Db,
    pub workspace: &'a Workspace,
    pub position: &'a Position,
    owners: Owners<'a>,
    /// What a name without a row counted as at the baseline, by folder.
    unrecorded: HashMap<RelPath, State>,
    pub missed_writes: Vec<MissedWrite>,
}

impl<'a> Comparer<'a> {
    pub fn new(db: &'a Db, workspace: &'a Workspace, position: &'a Position, owners: Owners<'a>) -> Self {
        Self { db, workspace, position, owners, unrecorded: HashMap::new(), missed_writes: Vec::new() }
    }

    /// Checks writes against the times of earlier checkpoints, which trusted a watcher.
    pub fn find_missed_writes(&mut self, writes: &[WrittenInPlace]) -> Result<()> {
        if writes.is_empty() || self.position.baseline.is_none() {
            return Ok(());
        }
        let Some((session, taken_at)) = checkpoints::latest_in(self.db, self.workspace.id)? else {
            return Ok(());
        };
        for WrittenInPlace { path, state, written_at } in writes {
            let Some(since) = written_at.plus(FILE_TIME_LAG).filter(|since| *since < taken_at) else {
                continue;
            };
            let recorded = versions::recorded(self.db, self.workspace.id, path, When::Latest)?;
            if recorded.is_some_and(|old| old != *state && old.left_out().is_none()) {
                self.owners.doubt(path, since, &session);
                self.missed_writes.push(MissedWrite { path: path.clone(), since });
            }
        }
        Ok(())
    }

    /// Returns what differs if `path` is `new` now. A folder that goes takes along all that was in it.
    pub fn differences(&mut self, path: &RelPath, new: State, is_data: bool) -> Result<Vec<Difference>> {
        let workspace = self.workspace.id;
        let recorded = match self.position.last {
            Some(_) => versions::version(self.db, workspace, path, When::Latest)?,
            None => None,
        };
        let version = Version { state: new, is_data: is_data && new != State::LeftOut(LeftOut::Rebuildable) };
        let row = if new == State::Absent { None } else { Some(version) };
        let mut differences = Vec::new();
        if recorded == row {
            return Ok(differences);
        }
        if recorded.is_some_and(|old| old.state.is_folder()) && !new.is_folder() {
            let new_inside =
                Version { state: new.left_out().map_or(State::Absent, State::LeftOut), ..version };
            for (inner, old) in versions::versions_below(self.db, workspace, path, When::Latest)? {
                let change = self.change(&inner, Some(old), new_inside)?;
                differences.push(Difference { path: inner, recorded: Some(old), row: None, change });
            }
        }
        let change = self.change(path, recorded, version)?;
        differences.push(Difference { path: path.clone(), recorded, row, change });
        Ok(differences)
    }

    /// Returns the change that stands for new content in a file that stays left out. Only a
    /// session's is logged, as that is a loss.
    pub fn unread_rewrite(&self, path: &RelPath, reason: LeftOut) -> Result<Option<Change>> {
        let state = State::LeftOut(reason);
        let owner = self.owners.of(path, state, state)?;
        if owner.source != Source::Agent || self.position.baseline.is_none() || self.only_touches(&owner)? {
            return Ok(None);
        }
        Ok(Some(Change {
            snapshot: self.position.next.id,
            path: path.clone(),
            old: state,
            new: state,
            owner,
            is_data: reason.is_data(),
        }))
    }

    /// A file's times do not tell `touch` from a write that keeps its size, so the command has to.
    fn only_touches(&self, owner: &Owner) -> Result<bool> {
        let Owner { session: Some(session), prompt: Some(prompt), step: Some(step), .. } = owner else {
            return Ok(false);
        };
        let Some(call) = steps::get(self.db, session, *prompt, *step)? else { return Ok(false) };
        let is_harmless =
            |part: &str| matches!(part.split_whitespace().next(), None | Some("touch" | "chmod" | "cd"));
        let command = &call.summary;
        Ok(command.contains("touch ")
            && !command.contains(['>', '$', '`', '(', '…'])
            && command.split([';', '&', '|', '\n']).all(is_harmless))
    }

    fn change(&mut self, path: &RelPath, recorded: Option<Version>, now: Version) -> Result<Option<Change>> {
        let Some(baseline) = self.position.baseline else { return Ok(None) };
        let mut old = match recorded {
            Some(old) => old.state,
            None => self.unrecorded_in(path.parent(), baseline)?,
        };
        // What takes a placeholder's place is new.
        if old == TRANSIENT && !rebuildable::is_transient(path.name()) {
            old = State::Absent;
        }
        let new = now.state;
        if !is_change(old, new) {
            return Ok(None);
        }
        // It is what was there that a rewind has to be careful with.
        let is_data = match recorded {
            Some(before) if old.mode().is_some() || new == State::Absent => before.is_data,
            _ => now.is_data,
        };
        let owner = self.owners.of(path, old, new)?;
        // Outside the workspaces, what turns up without a call having made it was only never looked at.
        if self.workspace.is_outside() && recorded.is_none() && owner.session.is_none() {
            old = State::LeftOut(LeftOut::Unnamed);
            if !is_change(old, new) {
                return Ok(None);
            }
        }
        Ok(Some(Change { snapshot: self.position.next.id, path: path.clone(), old, new, owner, is_data }))
    }

    fn unrecorded_in(&mut self, folder: RelPath, baseline: SnapshotId) -> Result<State> {
        if let Some(state) = self.unrecorded.get(&folder) {
            return Ok(*state);
        }
        let state = versions::unrecorded_in(self.db, self.workspace.id, &folder, baseline)?;
        self.unrecorded.insert(folder, state);
        Ok(state)
    }
}

/// It is no change to go from source to data or from one reason for being left out to another, nor
/// that a swap file or the like comes or goes.
fn is_change(old: State, new: State) -> bool {
    match (old, new) {
        (State::LeftOut(_), State::LeftOut(_)) | (State::Absent, TRANSIENT) | (TRANSIENT, State::Absent) => {
            false
        }
        _ => old != new,
    }
}
