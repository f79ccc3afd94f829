//! What happened in a session, for lists and menus.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::ops::Add;

use serde::Serialize;

use super::changes::by_turn;
use super::edits;
pub use super::line_counts::ChangedFile;
use super::work::Work;
use super::workspaces::seen_in_each;
use crate::agents;
use crate::base::Base;
use crate::error::Result;
use crate::model::{
    Checkpoint, Effect, Prompt, Rewind, RewindKind, Session, SessionId, Step, Tokens, WorkspaceId,
};
use crate::record::losses::{Loss, LossFinder};
use crate::store::{Db, changes, checkpoints, prompts, rewinds, sessions, steps, transcripts, usage};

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
    /// What its requests to models add up to; filled in with `files`.
    pub tokens: Option<Tokens>,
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
            tokens: None,
        }
    }
}

/// A session, with what tells it from others in a list.
pub struct Overview {
    /// With its title, wherever its agent keeps that.
    pub session: Session,
    /// How many are active.
    pub prompts: u32,
    /// Its start.
    pub first_prompt: Option<String>,
    /// What its requests to models add up to.
    pub tokens: Option<Tokens>,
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
            let mut titles = Titles::default();
            let mut overviews = Vec::new();
            for mut session in sessions {
                let (prompts, first_prompt) = prompts::overview(db, &session.id)?;
                session.title = titles.of(db, &session)?;
                let tokens = usage::of_session(db, &session.id)?;
                overviews.push(Overview { session, prompts, first_prompt, tokens });
            }
            Ok(overviews)
        })
    }

    /// Returns a session's title, wherever its agent keeps that.
    pub fn title(&self, session: &Session) -> Result<Option<String>> {
        Titles::default().of(&self.base.store.db, session)
    }

    /// Returns a turn's steps in order.
    pub fn steps(&self, session: &Session, prompt: u32) -> Result<Vec<Step>> {
        steps::of_turn(&self.base.store.db, &session.id, prompt)
    }

    /// Returns a session's checkpoints, oldest first, without their files.
    pub fn entries(&self, session: &Session) -> Result<Vec<LogEntry>> {
        Ok(self.entries_of_each(&[session])?.pop().unwrap_or_default())
    }

    /// Like [`Self::entries`] for each of several sessions, but in one go.
    pub fn entries_of_each(&self, sessions: &[&Session]) -> Result<Vec<Vec<LogEntry>>> {
        self.base.store.read(|db| {
            let mut workspaces: Vec<WorkspaceId> =
                sessions.iter().map(|session| session.workspace.id).collect();
            workspaces.sort();
            workspaces.dedup();
            let mut rewinds: HashMap<(SessionId, u32), Rewind> = HashMap::new();
            for workspace in workspaces {
                for rewind in rewinds::list(db, workspace)? {
                    rewinds.insert((rewind.session.clone(), rewind.before), rewind);
                }
            }
            let mut lists = Vec::new();
            for session in sessions {
                let mut prompts: BTreeMap<u32, Prompt> = prompts::list(db, &session.id)?
                    .into_iter()
                    .map(|prompt| (prompt.number, prompt))
                    .collect();
                let mut entries = Vec::new();
                for checkpoint in checkpoints::list(db, &session.id)? {
                    let prompt = prompts.remove(&checkpoint.number);
                    let rewind = rewinds.remove(&(session.id.clone(), checkpoint.number));
                    entries.push(LogEntry::new(session, checkpoint, prompt, rewind));
                }
                lists.push(entries);
            }
            Ok(lists)
        })
    }

    /// Fills in what each of `entries` changed.
    pub fn changed_files(&self, session: &Session, entries: &mut [LogEntry]) -> Result<()> {
        self.changed_files_of_each(vec![(session, entries.iter_mut().collect())]).map(drop)
    }

    /// Like [`Self::changed_files`] for each of several sessions, but in one go.
    /// Returns what all requests of these sessions add up to, if they have any.
    pub fn changed_files_of_each(
        &self,
        lists: Vec<(&Session, Vec<&mut LogEntry>)>,
    ) -> Result<Option<Tokens>> {
        let mut total = None;
        let mut all_edits = Vec::new();
        let mut edit_counts = Vec::new();
        self.base.store.read(|db| {
            let mut finders = HashMap::new();
            for (session, entries) in lists {
                let numbers: Vec<u32> = entries.iter().map(|entry| entry.checkpoint.number).collect();
                let tokens = usage::by_turn(db, &session.id)?;
                total = tokens.values().copied().chain(total).reduce(Add::add);
                for (entry, work) in
                    entries.into_iter().zip(work_of_each(db, session, &numbers, &mut finders)?)
                {
                    entry.tokens = tokens.get(&Some(entry.checkpoint.number)).copied();
                    entry.lost = work.losses.lost;
                    edit_counts.push((entry, work.edits.len(), work.deleted_repositories));
                    all_edits.extend(work.edits);
                }
            }
            Ok(())
        })?;
        let mut files = edits::count(&self.base.store, &all_edits)?.into_iter();
        for (entry, edit_count, deleted_repositories) in edit_counts {
            let repositories = deleted_repositories.into_iter().map(|path| ChangedFile {
                path,
                change: Effect::Deleted,
                lines_added: 0,
                lines_removed: 0,
            });
            entry.files = Some(repositories.chain(files.by_ref().take(edit_count)).collect());
        }
        Ok(total)
    }
}

/// Returns what each of the turns with these numbers did.
fn work_of_each(
    db: &Db,
    session: &Session,
    numbers: &[u32],
    finders: &mut HashMap<WorkspaceId, LossFinder>,
) -> Result<Vec<Work>> {
    let (Some(&first), Some(&last)) = (numbers.iter().min(), numbers.iter().max()) else {
        return Ok(Vec::new());
    };
    let mut turns: Vec<Work> = numbers.iter().map(|_| Work::default()).collect();
    let mut wrote_outside =
        by_turn(steps::that_wrote_outside(db, &session.id, first..=last)?, |step| Some(step.prompt));
    for session in seen_in_each(db, session)? {
        let finder = match finders.entry(session.workspace.id) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(LossFinder::new(db, &session.workspace)?),
        };
        let mut changes =
            by_turn(changes::of_turns(db, &session, first..=last)?, |change| change.owner.prompt);
        for (work, &number) in turns.iter_mut().zip(numbers) {
            let changes = changes.remove(&Some(number)).unwrap_or_default();
            let steps = wrote_outside.remove(&Some(number)).unwrap_or_default();
            work.add(db, &session, finder, changes, &steps);
        }
    }
    Ok(turns)
}

/// Finds sessions' titles. What an agent keeps apart from its transcripts is read once.
#[derive(Default)]
struct Titles(HashMap<String, HashMap<String, String>>);

impl Titles {
    fn of(&mut self, db: &Db, session: &Session) -> Result<Option<String>> {
        let kept_apart = self.0.entry(session.agent.clone()).or_insert_with(|| {
            let files = agents::named(&session.agent).and_then(|agent| agent.transcripts());
            files.map_or_default(|files| files.titles_kept_apart())
        });
        if kept_apart.is_empty() {
            return Ok(session.title.clone());
        }
        let transcripts = transcripts::of_session(db, &session.id)?;
        let title = transcripts.iter().find_map(|transcript| kept_apart.get(&transcript.key));
        Ok(title.or(session.title.as_ref()).cloned())
    }
}
