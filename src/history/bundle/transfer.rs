//! Copies a session's conversation and checkpoints from one store to another.

use super::join::Joined;
use crate::error::Result;
use crate::model::{Session, Transcript, Workspace};
use crate::store::bundle::conversation::{self, Conversation, EntryRow};
use crate::store::{Store, sessions};

/// Sessions of one workspace on their way to another store, where their files are already.
pub struct Transfer<'a> {
    pub from: &'a Store,
    pub to: &'a Store,
    /// As `to` knows it.
    pub workspace: &'a Workspace,
    pub files: Joined,
}

impl Transfer<'_> {
    /// Copies the agents' original lines as `filter` returns them. It also sees entries with no line.
    pub fn copy_lines(
        &self,
        entries: &mut [EntryRow],
        mut filter: impl FnMut(&mut EntryRow, Vec<u8>) -> Option<Vec<u8>>,
    ) -> Result<()> {
        self.from.with_contents(
            entries,
            |entry| [entry.line()],
            |round| {
                let mut lines = Vec::new();
                let mut blobs = Vec::new();
                for (entry, [line]) in round {
                    let Some(line) = filter(entry, line) else {
                        entry.original = None;
                        continue;
                    };
                    if let Some((_, blob)) = &mut entry.original {
                        lines.push(line);
                        blobs.push(blob);
                    }
                }
                for (blob, copy) in blobs.into_iter().zip(self.to.put_all(lines)?) {
                    *blob = copy;
                }
                Ok(())
            },
        )
    }

    /// Adds a session whose lines have been copied, all at once.
    pub fn add(
        &self,
        mut session: Session,
        mut rows: Conversation,
        transcripts: &[Transcript],
    ) -> Result<()> {
        session.workspace = self.workspace.clone();
        self.renumber_snapshots(&mut session, &mut rows);
        put_to_rest(&mut session, &mut rows);
        // Its transcripts get new ids, and can be added only after it.
        let followed = session.transcript.take();
        self.to.write(|tx| {
            conversation::insert(tx, &session, &rows)?;
            for transcript in transcripts.iter().rev() {
                let copy = conversation::copy_transcript(&self.from.db, tx, transcript)?;
                if followed == Some(transcript.id) {
                    session.transcript = Some(copy);
                }
            }
            sessions::save(tx, &session)?;
            self.files.hand_over(tx, &session.id)
        })
    }

    fn renumber_snapshots(&self, session: &mut Session, rows: &mut Conversation) {
        let new_id = |sent| self.files.snapshot(sent);
        session.turn.end_snapshot = session.turn.end_snapshot.and_then(new_id);
        for checkpoint in &mut rows.checkpoints {
            checkpoint.snapshot = checkpoint.snapshot.and_then(new_id);
        }
        for (_, step) in &mut rows.steps {
            step.snapshot = step.snapshot.and_then(new_id);
        }
        for (number, sent) in std::mem::take(&mut rows.turn_ends) {
            if let Some(snapshot) = new_id(sent) {
                rows.turn_ends.push((number, snapshot));
            }
        }
    }
}

/// A session arrives neither open, nor in the middle of a turn, nor in the trash.
fn put_to_rest(session: &mut Session, rows: &mut Conversation) {
    session.process = None;
    session.turn.key = None;
    session.turn.running = false;
    session.trashed_at = None;
    session.announced_at = None;
    for prompt in &mut rows.prompts {
        prompt.awaited = false;
    }
}
