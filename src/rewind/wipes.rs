//! A wipe is the snapshot that found a workspace's whole folder gone.
//!
//! A rewind takes it back whoever deleted the folder. So must every later one: it takes back the
//! earlier rewind, which brought the files back, and would otherwise delete them all again.

use std::collections::HashSet;

use super::planner::Planner;
use crate::error::Result;
use crate::model::{
    Checkpoint, CheckpointKind, RelPath, Rewind, RewindKind, Session, SnapshotId, State, When,
};
use crate::store::{changes, checkpoints, rewinds, snapshots, versions};
use crate::workspace::git;

/// How far back a rewind goes.
pub struct Reach {
    pub since: SnapshotId,
    /// The wipes after that.
    pub wipes: Vec<SnapshotId>,
}

impl Planner<'_> {
    /// A checkpoint that was taken while the folder was gone stands for the files just before.
    pub(super) fn reach_of_rewind(&self, session: &Session, checkpoint: &Checkpoint) -> Result<Reach> {
        if self.folder_is_gone
            && checkpoint.snapshot.is_none()
            && session.head.prompt == Some(checkpoint.number)
            && let Some(wipe) = self.present_wipe()?
            && let Some(before) = snapshots::at(self.db, self.view.workspace.id, wipe.previous())?
        {
            return Ok(Reach { since: before.id, wipes: vec![wipe] });
        }
        let mut since = checkpoint.files()?;
        let mut wipes = Vec::new();
        for rewind in rewinds::list(self.db, self.view.workspace.id)? {
            // To go back to just before that rewind is to ask for the empty folder.
            let is_target =
                checkpoint.kind == CheckpointKind::BeforeRewind && checkpoint.number == rewind.before;
            if rewind.session == session.id && rewind.kind == RewindKind::Rewind && !is_target {
                wipes.extend(self.wipe_taken_back_by(&rewind, since)?);
            }
        }
        if self.folder_is_gone {
            wipes.extend(self.present_wipe()?);
        }
        if let Some(earliest) = wipes.iter().min()
            && *earliest <= since
            && let Some(before) = snapshots::at(self.db, self.view.workspace.id, earliest.previous())?
        {
            since = before.id;
        }
        Ok(Reach { since, wipes })
    }

    fn present_wipe(&self) -> Result<Option<SnapshotId>> {
        match self.view.unsaved_changes().first() {
            Some(change) => Ok(Some(change.snapshot)),
            None => snapshots::last_complete(self.db, self.view.workspace.id),
        }
    }

    /// Returns the snapshot that `rewind` started from, if that is a wipe and not older than `since`.
    fn wipe_taken_back_by(&self, rewind: &Rewind, since: SnapshotId) -> Result<Option<SnapshotId>> {
        let workspace = self.view.workspace.id;
        let before = checkpoints::get(self.db, &rewind.session, rewind.before)?;
        let start = match before.and_then(|checkpoint| checkpoint.snapshot) {
            Some(start) if start >= since => start,
            _ => return Ok(None),
        };
        let mut deleted = HashSet::new();
        for change in changes::between(self.db, workspace, start.previous(), start)? {
            if change.new == State::Absent && change.owner.rewind.is_none() {
                deleted.insert(change.path);
            }
        }
        if deleted.is_empty() {
            return Ok(None);
        }
        let later = changes::between(self.db, workspace, start, When::Latest)?;
        let brought_some_back = later
            .iter()
            .any(|change| change.owner.rewind == Some(rewind.id) && deleted.contains(&change.path));
        if brought_some_back && self.was_vacant(start)? { Ok(Some(start)) } else { Ok(None) }
    }

    /// Whether a snapshot holds no project. Agents and editors put hidden folders wherever they are opened.
    fn was_vacant(&self, snapshot: SnapshotId) -> Result<bool> {
        let paths = versions::below(self.db, self.view.workspace.id, &RelPath::ROOT, snapshot)?;
        Ok(paths
            .iter()
            .all(|(path, _)| path.as_bytes().starts_with(b".") && !git::is_reserved(path.as_bytes())))
    }
}
