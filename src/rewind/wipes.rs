//! A wipe is the snapshot that found a workspace's whole folder gone.
//!
//! A rewind takes its deletions back, whoever made them, and marks it. Every later rewind that takes
//! back that one has to take them back too, or it would delete all the files again.

use std::collections::{HashMap, HashSet};

use super::planner::Planner;
use crate::error::Result;
use crate::model::{Change, Checkpoint, CheckpointKind, RelPath, Session, SnapshotId, Source, State};
use crate::store::snapshots;

impl Planner<'_> {
    /// Returns the wipe, if the folder is gone now.
    pub(super) fn present_wipe(&self) -> Result<Option<SnapshotId>> {
        if !self.folder_is_gone {
            return Ok(None);
        }
        match self.view.unsaved_changes().iter().find(|change| change.new == State::Absent) {
            Some(deletion) => Ok(Some(deletion.snapshot)),
            None => snapshots::last_with_deletion(self.db, self.view.workspace.id),
        }
    }

    /// Returns the snapshot that a rewind to `checkpoint` goes back to. One that was taken while the
    /// folder was gone stands for the files just before.
    pub(super) fn snapshot_to_reach(&self, session: &Session, checkpoint: &Checkpoint) -> Result<SnapshotId> {
        let workspace = self.view.workspace.id;
        let wipe = match (checkpoint.snapshot, self.present_wipe()?) {
            (Some(snapshot), Some(wipe)) if snapshot >= wipe => Some(wipe),
            (None, Some(wipe)) if session.head.prompt == Some(checkpoint.number) => Some(wipe),
            // To go back to just before the rewind that made it again is to ask for the empty folder.
            (Some(snapshot), _) if checkpoint.kind != CheckpointKind::BeforeRewind => {
                snapshots::wipes_from(self.db, workspace, snapshot)?
                    .into_iter()
                    .find(|wipe| *wipe == snapshot)
            }
            _ => None,
        };
        if let Some(wipe) = wipe
            && let Some(before) = snapshots::at(self.db, workspace, wipe.previous())?
        {
            return Ok(before.id);
        }
        checkpoint.files()
    }

    /// Returns the present wipe, and those whose files were brought back by a rewind that `is_taken` back.
    /// `changes` are all those after `since`, oldest first.
    pub(super) fn wipes_to_take_back(
        &self,
        since: SnapshotId,
        changes: &[Change],
        is_taken: &dyn Fn(&Change) -> bool,
    ) -> Result<HashSet<SnapshotId>> {
        let marked = snapshots::wipes_from(self.db, self.view.workspace.id, since)?;
        let mut wipes = HashSet::from_iter(self.present_wipe()?);
        let mut deleted_in: HashMap<&RelPath, SnapshotId> = HashMap::new();
        for change in changes {
            if marked.contains(&change.snapshot) && change.new == State::Absent {
                deleted_in.insert(&change.path, change.snapshot);
            } else if let Some(wipe) = deleted_in.remove(&change.path)
                && change.owner.source == Source::Rewind
                && is_taken(change)
            {
                wipes.insert(wipe);
            }
        }
        Ok(wipes)
    }
}
