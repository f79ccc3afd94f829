//! Copies a session's rows, up to the moment that a fork starts from.

use crate::error::Result;
use crate::model::{Checkpoint, CheckpointKind, Session, Time, Workspace};
use crate::store::fork::{self, Extent};
use crate::store::{Db, Tx, checkpoints, entries, prompts, sessions};

/// What is copied, and what the copy is called.
pub struct Original<'a> {
    pub parent: &'a Session,
    /// `None` is now.
    pub at: Option<&'a Checkpoint>,
    pub name: Option<&'a str>,
}

impl Original<'_> {
    /// Forks the session within its own folder, whose changes the two then share.
    pub fn copy_in_place(&self, tx: &Tx, now: Time) -> Result<Session> {
        let parent = sessions::get(tx, &self.parent.id)?;
        let extent = self.extent(tx)?;
        let fork = self.copy_into(tx, &parent.workspace, &extent, now)?;
        fork::inherit_changes(tx, &parent, &fork.id, &extent)?;
        Ok(fork)
    }

    /// Starts a session in `workspace` with the parent's conversation.
    pub fn copy_into(&self, tx: &Tx, workspace: &Workspace, extent: &Extent, now: Time) -> Result<Session> {
        // It may have gone on while files were written.
        let parent = sessions::get(tx, &self.parent.id)?;
        let id = sessions::create(tx, &parent.agent, workspace, now)?.id;
        fork::copy_conversation(tx, &parent, &id, self.name, extent)?;
        let mut fork = sessions::get(tx, &id)?;
        fork.title = parent.title;
        match self.at {
            None => {
                fork.head = parent.head;
                fork.draft = parent.draft;
            }
            Some(at) => {
                fork::deactivate(tx, &id)?;
                let head = entries::head_at(tx, &id, at.entry)?;
                entries::move_head(tx, &mut fork, head)?;
                fork.draft = None;
                if at.starts_turn() {
                    fork.draft = prompts::get(tx, &parent.id, at.number)?.map(|prompt| prompt.text);
                }
            }
        }
        sessions::save(tx, &fork)?;
        Ok(fork)
    }

    pub fn extent(&self, db: &Db) -> Result<Extent> {
        let Some(at) = self.at else { return Ok(Extent::All) };
        let mut last_entry = at.entry;
        for earlier in checkpoints::list(db, &self.parent.id)? {
            if earlier.number < at.number {
                last_entry = last_entry.max(earlier.entry);
            }
        }
        let (prompt, step) = match at.step {
            Some(step) => (at.number, Some(step - 1)),
            None if at.kind == CheckpointKind::TurnEnd => (at.number, None),
            None => (at.number - 1, None),
        };
        Ok(Extent::UpTo { checkpoint: at.number, prompt, step, entry: last_entry })
    }
}
