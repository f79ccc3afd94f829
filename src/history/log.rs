//! What happened in a session, for lists and menus.

use std::collections::BTreeMap;

use serde::Serialize;

use super::changes::{by_turn, net};
use super::line_counts;
pub use super::line_counts::ChangedFile;
use crate::base::Base;
use crate::error::Result;
use crate::model::{Checkpoint, Prompt, Rewind, RewindKind, Session, Step};
use crate::record::losses::{Loss, LossFinder};
use crate::store::{changes, checkpoints, prompts, rewinds, sessions, steps};

/// A checkpoint with the turn that followed it.
#[derive(Clone, Debug, Serialize)]
pub struct LogEntry {
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
    /// The prompt.
    pub text: Option<String>,
    /// False if a rewind has abandoned it.
    pub active: bool,
    pub mid_turn: bool,
    /// What was done just after a `before_rewind` checkpoint, such as "rewind 2".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// What the turn changed; `None` until [`Log::changed_files`] has been asked.
    pub files: Option<Vec<ChangedFile>>,
    /// What it changed or deleted that cannot be brought back; filled in with `files`.
    pub lost: Vec<Loss>,
}

impl LogEntry {
    /// `rewind` is the one that began by taking `checkpoint`.
    fn new(
        session: &Session,
        checkpoint: Checkpoint,
        prompt: Option<Prompt>,
        rewind: Option<Rewind>,
    ) -> Self {
        // One that is queued has not been answered yet, but was not abandoned either.
        let is_queued = |prompt: &Prompt| prompt.awaited && prompt.mid_turn && session.is_open();
        let before = rewind.map(|rewind| match rewind.kind {
            RewindKind::Undo | RewindKind::Redo => rewind.kind.to_string(),
            kind => format!("{kind} {}", rewind.target),
        });
        Self {
            checkpoint,
            active: prompt.as_ref().is_none_or(|prompt| prompt.active || is_queued(prompt)),
            mid_turn: prompt.as_ref().is_some_and(|prompt| prompt.mid_turn),
            text: prompt.map(|prompt| prompt.text),
            before,
            files: None,
            lost: Vec::new(),
        }
    }
}

/// A session, with what tells it from others in a list.
pub struct Overview {
    pub session: Session,
    /// How many are active.
    pub prompts: u32,
    /// Its start.
    pub first_prompt: Option<String>,
}

/// Lists sessions, their turns and what each changed.
pub struct Log<'a> {
    base: &'a Base,
}

impl<'a> Log<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Returns the sessions of every workspace, most recently active first.
    pub fn all_sessions(&self) -> Result<Vec<Session>> {
        sessions::list(&self.base.store.db, None)
    }

    pub fn overviews(&self, sessions: impl IntoIterator<Item = Session>) -> Result<Vec<Overview>> {
        self.base.store.read(|db| {
            let mut overviews = Vec::new();
            for session in sessions {
                let (prompts, first_prompt) = prompts::overview(db, &session.id)?;
                overviews.push(Overview { session, prompts, first_prompt });
            }
            Ok(overviews)
        })
    }

    /// Returns a turn's steps in order.
    pub fn steps(&self, session: &Session, prompt: u32) -> Result<Vec<Step>> {
        steps::of_turn(&self.base.store.db, &session.id, prompt)
    }

    /// Returns a session's checkpoints, oldest first, without their files.
    pub fn entries(&self, session: &Session) -> Result<Vec<LogEntry>> {
        self.base.store.read(|db| {
            let mut prompts: BTreeMap<u32, Prompt> =
                prompts::list(db, &session.id)?.into_iter().map(|prompt| (prompt.number, prompt)).collect();
            let mut rewinds: BTreeMap<u32, Rewind> = rewinds::list(db, session.workspace.id)?
                .into_iter()
                .filter(|rewind| rewind.session == session.id)
                .map(|rewind| (rewind.before, rewind))
                .collect();
            let mut entries = Vec::new();
            for checkpoint in checkpoints::list(db, &session.id)? {
                let prompt = prompts.remove(&checkpoint.number);
                let rewind = rewinds.remove(&checkpoint.number);
                entries.push(LogEntry::new(session, checkpoint, prompt, rewind));
            }
            Ok(entries)
        })
    }

    /// Fills in what each of `entries` changed.
    pub fn changed_files(&self, session: &Session, entries: &mut [LogEntry]) -> Result<()> {
        let db = &self.base.store.db;
        let numbers = || entries.iter().map(|entry| entry.checkpoint.number);
        let (Some(first), Some(last)) = (numbers().min(), numbers().max()) else { return Ok(()) };
        let mut changes =
            by_turn(changes::of_turns(db, session, first..=last)?, |change| change.owner.prompt);
        let mut wrote_outside =
            by_turn(steps::that_wrote_outside(db, &session.id, first..=last)?, |step| Some(step.prompt));
        let finder = LossFinder::new(db, &session.workspace)?;

        let mut turns = Vec::new();
        for entry in entries.iter_mut() {
            let turn = Some(entry.checkpoint.number);
            let changes = changes.remove(&turn).unwrap_or_default();
            let steps = wrote_outside.remove(&turn).unwrap_or_default();
            entry.lost = finder.find(&changes, &|_| true, &steps).lost;
            turns.push(net(changes));
        }
        for (entry, files) in entries.iter_mut().zip(line_counts::count_each(&self.base.store, &turns)?) {
            entry.files = Some(files);
        }
        Ok(())
    }
}
