//! Turns each way back into a [`Plan`]: rewind, revert, undo, redo and continue.

use std::collections::HashSet;
use std::fmt::Display;
use std::path::PathBuf;

use super::plan::{Kept, OnConflict, Plan, Why};
use super::snapshot::SnapshotOptions;
use super::take_back::TakeBack;
use super::{Ckpt, WorkspaceLock};
use crate::error::{Error, Result};
use crate::model::*;
use crate::store::{
    changes, claims, prompts, reader, rewinds, sessions, snapshots, steps, transcripts, versions,
};
use crate::workspace::rules::Patterns;

/// What every command says while a rewind is half done.
pub const UNFINISHED: &str = "a rewind was interrupted, so only some of its files are restored. \
    `ckpt rewind --continue` finishes it, and `ckpt undo` takes it back";

/// Which halves of a checkpoint to restore.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Restore {
    /// Files and conversation.
    #[default]
    Both,
    /// Files only.
    Code,
    /// The conversation only.
    Conversation,
}

/// A way back.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Way {
    /// To a checkpoint.
    Rewind {
        /// Whose changes are taken back.
        session: Session,
        /// Where to.
        to: Point,
        /// What is restored.
        restore: Restore,
    },
    /// Takes back the changes of some turns or steps, and keeps later ones.
    Revert {
        /// Whose they are.
        session: Session,
        /// Which.
        turns: Vec<Point>,
    },
    /// Reverses the workspace's latest rewind, revert or summary.
    Undo,
    /// Reverses its latest undo.
    Redo,
    /// Finishes a rewind that was interrupted.
    Continue,
}

/// A way back, with how to go it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Request {
    /// A folder in the workspace, the only one that may be written.
    pub dir: PathBuf,
    /// The way back.
    pub way: Way,
    /// Restores only these, relative to `dir`. Empty restores all.
    pub paths: Vec<PathBuf>,
    /// Takes back everyone's changes.
    pub exact: bool,
    /// Takes back the changes that may be the user's.
    pub unsure: bool,
    /// What to do about a file that cannot be merged.
    pub on_conflict: OnConflict,
    /// Goes ahead although HEAD has moved or a turn is running.
    pub force: bool,
}

impl Request {
    /// Takes back only what is certainly the session's, and stops at any conflict.
    pub fn new(dir: impl Into<PathBuf>, way: Way) -> Self {
        Self {
            dir: dir.into(),
            way,
            paths: Vec::new(),
            exact: false,
            unsure: false,
            on_conflict: OnConflict::Stop,
            force: false,
        }
    }

    fn writes_files(&self) -> bool {
        !matches!(self.way, Way::Rewind { restore: Restore::Conversation, .. })
    }
}

impl Ckpt {
    /// Works out what `request` would do now, and changes no file.
    pub fn plan(&self, request: &Request) -> Result<Plan> {
        self.plan_locked(&self.lock_for(request)?, request, HashSet::new())
    }

    pub(super) fn lock_for(&self, request: &Request) -> Result<WorkspaceLock> {
        let (Way::Rewind { session, .. } | Way::Revert { session, .. }) = &request.way else {
            return self.lock(&self.workspace(&request.dir)?, None);
        };
        let (here, known) = self.find_workspace(&request.dir)?;
        if request.writes_files() && known.as_ref().map(|known| known.id) != Some(session.workspace.id) {
            let there = session.workspace.path.display();
            return Err(Error::new(format!(
                "session {} belongs to {there}, not to {}",
                session.label(),
                here.display()
            ))
            .with_hint(format!(
                "run it there, or add `-C {there}`; if that folder was moved here, run `ckpt relink {there}`"
            )));
        }
        self.lock(
            &known
                .filter(|known| known.id == session.workspace.id)
                .unwrap_or_else(|| session.workspace.clone()),
            None,
        )
    }

    /// Takes a snapshot, and plans from it.
    pub(super) fn plan_locked(
        &self,
        lock: &WorkspaceLock,
        request: &Request,
        reread: HashSet<RelPath>,
    ) -> Result<Plan> {
        if let Way::Rewind { session, .. } | Way::Revert { session, .. } = &request.way {
            let session = sessions::get(&self.store.db, &session.id)?;
            if !session.is_open() {
                self.abandon_turn(&session)?;
            }
        }
        let mut options = SnapshotOptions {
            urgent: true,
            wanted: reread.iter().cloned().collect(),
            reread,
            ..Default::default()
        };
        let (snapshot, mut plan) = match self.snapshot(lock, &options) {
            Ok(snapshot) => (Some(snapshot), self.plan_from_last_snapshot(&lock.workspace, request)?),
            // Where no file is written, the conversation can go back without one.
            Err(error) => match self.plan_from_last_snapshot(&lock.workspace, request) {
                Ok(plan) if plan.snapshot.is_none() => (None, plan),
                Err(unprotected) if matches!(request.way, Way::Rewind { .. }) => return Err(unprotected),
                _ => {
                    return Err(
                        error.context("nothing was changed, because the present could not be saved first")
                    );
                }
            },
        };
        plan.snapshot = snapshot;
        // An ignored file can be overwritten once the store holds it.
        let in_the_way = plan.files.kept.iter().filter(|kept| kept.why == Why::NotCaptured(LeftOut::Ignored));
        for kept in in_the_way.filter(|_| request.on_conflict == OnConflict::Overwrite) {
            if versions::ever_captured(&self.store.db, lock.workspace.id, &kept.path)? {
                options.wanted.push(kept.path.clone());
            }
        }
        if options.wanted.len() > options.reread.len() {
            let snapshot = self.snapshot(lock, &options)?;
            plan =
                Plan { snapshot: Some(snapshot), ..self.plan_from_last_snapshot(&lock.workspace, request)? };
        }
        Ok(plan)
    }

    /// Plans without looking at the disk. The plan has a snapshot only if it depends on one.
    pub(crate) fn plan_from_last_snapshot(&self, workspace: &Workspace, request: &Request) -> Result<Plan> {
        let unfinished = rewinds::unfinished(&self.store.db, workspace.id)?;
        let mut plan = match (&request.way, unfinished) {
            (Way::Continue, Some(rewind)) => self.plan_continue(request, rewind)?,
            (Way::Continue, None) => {
                return Err(Error::new("no rewind is waiting to be finished")
                    .with_hint("`ckpt log` shows where the session stands"));
            }
            (Way::Undo, Some(rewind)) => self.plan_reversal(request, RewindKind::Undo, rewind)?,
            (_, Some(_)) => {
                return Err(Error::new("an earlier rewind was interrupted")
                    .with_hint("`ckpt rewind --continue` finishes it, and `ckpt undo` takes it back"));
            }
            (Way::Rewind { session, to, restore }, None) => {
                self.plan_rewind(request, session, to, *restore)?
            }
            (Way::Revert { session, turns }, None) => self.plan_revert(request, session, turns)?,
            (Way::Undo, None) => self.plan_reversal(
                request,
                RewindKind::Undo,
                self.latest_reversible(workspace, RewindKind::Undo)?,
            )?,
            (Way::Redo, None) => self.plan_reversal(
                request,
                RewindKind::Redo,
                self.latest_reversible(workspace, RewindKind::Redo)?,
            )?,
        };
        plan.on_conflict = request.on_conflict;
        plan.dangers.extend(self.running_turn(&plan.session)?);
        if request.force {
            plan.warnings.append(&mut plan.dangers);
        }
        Ok(plan)
    }

    /// Says so if the session's agent is still at work.
    pub(super) fn running_turn(&self, session: &Session) -> Result<Option<String>> {
        let calls = claims::on(&self.store.db, session.workspace.id)?
            .iter()
            .any(|claim| claim.session == session.id && claim.is_running());
        Ok((session.is_open() && (session.turn.running || calls))
            .then(|| format!("a turn of session {} is still running", session.label())))
    }

    fn plan_rewind(
        &self,
        request: &Request,
        session: &Session,
        to: &Point,
        restore: Restore,
    ) -> Result<Plan> {
        let db = &self.store.db;
        let session = sessions::get(db, &session.id)?;
        let checkpoint = self.checkpoint(&session, to)?;
        let mut plan = Plan::new(session, RewindKind::Rewind, checkpoint.to_string());
        let prompt =
            prompts::get(db, &plan.session.id, checkpoint.number)?.filter(|_| checkpoint.step.is_none());
        if restore != Restore::Code && request.paths.is_empty() {
            let transcript = plan.session.transcript.filter(|_| checkpoint.entry == plan.session.head.seq);
            plan.head = Some(HeadMove {
                seq: checkpoint.entry,
                transcript,
                offered_prompt: prompt.as_ref().map(|prompt| prompt.number),
            });
        }
        if restore != Restore::Conversation {
            let takes_edits = request.exact || checkpoint.kind == CheckpointKind::Saved;
            let takes = |change: &Change, own: bool| match change.owner.source {
                _ if request.exact => true,
                Source::User => takes_edits,
                // Whether it was the session's or the user's, a saved checkpoint takes it back.
                Source::Unsure => own && (request.unsure || takes_edits),
                Source::Agent | Source::Rewind => own,
            };
            self.plan_files(&mut plan, request, checkpoint.files()?, takes_edits, &takes)?;
            plan.warnings.extend(
                checkpoint
                    .problem
                    .iter()
                    .map(|problem| format!("checkpoint {checkpoint} is stale: {problem}")),
            );
            if prompt.as_ref().is_some_and(|prompt| prompt.mid_turn) {
                plan.warnings.push(format!("prompt {checkpoint} was typed while the agent was working, so its files are from the middle of a turn"));
            }
            let outside =
                steps::that_wrote_outside(db, &plan.session.id, checkpoint.number, checkpoint.files()?)?;
            list_outside(
                &mut plan,
                outside.into_iter().filter(|step| {
                    request.paths.is_empty()
                        && (step.prompt, Some(step.step)) >= (checkpoint.number, checkpoint.step)
                }),
            );
        }
        plan.prompt = prompt.map(|prompt| prompt.text);
        Ok(plan)
    }

    fn plan_revert(&self, request: &Request, session: &Session, turns: &[Point]) -> Result<Plan> {
        let db = &self.store.db;
        let session = sessions::get(db, &session.id)?;
        let turns: Vec<Checkpoint> =
            turns.iter().map(|point| self.checkpoint(&session, point)).collect::<Result<_>>()?;
        let mut chosen = HashSet::new();
        let mut since = SnapshotId::LATEST;
        let mut plan = Plan::new(
            session,
            RewindKind::Revert,
            turns.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "),
        );
        for turn in &turns {
            if turn.kind != CheckpointKind::Prompt {
                return Err(Error::new(format!(
                    "checkpoint {turn} is not a prompt, so it has no turn to revert"
                ))
                .with_hint(format!("`ckpt rewind {turn}` goes back to it")));
            }
            since = since.min(turn.files()?);
            let in_turn = |step: Option<u32>| turn.step.is_none() || turn.step == step;
            for change in changes::of_turns(db, &plan.session, turn.number, turn.number)?
                .into_iter()
                .filter(|change| in_turn(change.owner.step))
            {
                since = since.min(SnapshotId(change.snapshot.0 - 1));
                chosen.insert((change.snapshot, change.path));
            }
            plan.prompt = prompts::get(db, &plan.session.id, turn.number)?.map(|prompt| prompt.text);
        }
        let is_chosen = |change: &Change| chosen.contains(&(change.snapshot, change.path.clone()));
        let takes = |change: &Change, _| {
            is_chosen(change) && (change.owner.source != Source::Unsure || request.unsure)
        };
        self.plan_files(&mut plan, request, since, false, &takes)?;
        // That later changes stay is the point, so only those in the same files are listed.
        let paths: HashSet<&RelPath> = chosen.iter().map(|(_, path)| path).collect();
        plan.files.kept.retain(|kept| paths.contains(&kept.path));
        for turn in &turns {
            let steps = steps::of_turn(db, &plan.session.id, turn.number)?;
            list_outside(
                &mut plan,
                steps.into_iter().filter(|step| turn.step.is_none_or(|only| only == step.step)),
            );
        }
        Ok(plan)
    }

    /// Returns what an undo, or a redo, would reverse.
    fn latest_reversible(&self, workspace: &Workspace, by: RewindKind) -> Result<Rewind> {
        let all = rewinds::list(&self.store.db, workspace.id)?.into_iter();
        let found = match by {
            RewindKind::Undo => all
                .into_iter()
                .find(|rewind| rewind.state == RewindState::Done && rewind.kind != RewindKind::Undo),
            // A new rewind ends what could be redone, as a new edit does in an editor.
            _ => all
                .take_while(|rewind| rewind.reverses.is_some())
                .find(|rewind| rewind.state == RewindState::Done && rewind.kind == RewindKind::Undo),
        };
        found.ok_or_else(|| match by {
            RewindKind::Undo => Error::new("there is no rewind, revert or summary to undo here")
                .with_hint("`ckpt rewind last` takes back the agent's latest turn"),
            _ => Error::new("there is no undo to redo here")
                .with_hint("`ckpt log --abandoned` lists every checkpoint that you can rewind to"),
        })
    }

    fn plan_reversal(&self, request: &Request, kind: RewindKind, rewind: Rewind) -> Result<Plan> {
        let db = &self.store.db;
        let session = self.caught_up(&sessions::get(db, &rewind.session)?)?;
        let before = self.checkpoint(&session, &Point::Number(rewind.before, None))?;
        let mut plan = Plan::new(session, kind, rewind.target.clone());
        if let Some(since) = before.snapshot {
            let written: HashSet<RelPath> =
                changes::between(db, plan.session.workspace.id, since, SnapshotId::LATEST)?
                    .into_iter()
                    .filter_map(|change| (change.owner.rewind == Some(rewind.id)).then_some(change.path))
                    .collect();
            if !written.is_empty() || rewind.state == RewindState::Unfinished {
                self.plan_files(&mut plan, request, since, false, &|change, _| {
                    change.owner.rewind == Some(rewind.id)
                })?;
                plan.files.kept.retain(|kept| written.contains(&kept.path));
            }
        }
        if rewind.head.is_some() && rewind.state == RewindState::Done {
            if self.prompt_followed(&rewind)? {
                let command = format!("ckpt rewind {}@{before} --conversation", plan.session.id);
                plan.warnings.push(format!(
                    "the conversation stays, because a prompt has followed; `{command}` takes it back too"
                ));
            } else {
                // Lines that reached the old transcript late belong to its branch.
                let tip = rewind
                    .old_transcript
                    .map(|id| transcripts::get(db, id))
                    .transpose()?
                    .flatten()
                    .and_then(|transcript| transcript.tip);
                let original = rewinds::list(db, plan.session.workspace.id)?
                    .into_iter()
                    .find(|other| Some(other.id) == rewind.reverses);
                let offered_prompt = original.and_then(|original| original.head?.offered_prompt);
                plan.prompt = offered_prompt
                    .map(|number| prompts::get(db, &rewind.session, number))
                    .transpose()?
                    .flatten()
                    .map(|prompt| prompt.text);
                plan.head = Some(HeadMove {
                    seq: before.entry.max(tip),
                    transcript: rewind.old_transcript,
                    offered_prompt,
                });
            }
        }
        Ok(Plan { reverses: Some(rewind), ..plan })
    }

    fn plan_continue(&self, request: &Request, rewind: Rewind) -> Result<Plan> {
        let db = &self.store.db;
        let mut plan = Plan::new(sessions::get(db, &rewind.session)?, rewind.kind, rewind.target.clone());
        let workspace = plan.session.workspace.id;
        plan.files = self
            .take_back(&plan.session, request, &|_| false, &|_| false, false)
            .remainder(rewinds::journaled(db, workspace, rewind.id)?)?;
        plan.snapshot = Some(SnapshotId::LATEST);
        plan.head = if self.prompt_followed(&rewind)? { None } else { rewind.head };
        plan.reverses =
            rewinds::list(db, workspace)?.into_iter().find(|other| Some(other.id) == rewind.reverses);
        Ok(Plan { continues: Some(rewind), ..plan })
    }

    fn prompt_followed(&self, rewind: &Rewind) -> Result<bool> {
        Ok(prompts::latest(&self.store.db, &rewind.session)?
            .is_some_and(|prompt| prompt.number > rewind.before))
    }

    fn take_back<'a>(
        &'a self,
        session: &'a Session,
        request: &Request,
        owns: &'a dyn Fn(&Change) -> bool,
        takes: &'a dyn Fn(&Change) -> bool,
        takes_edits: bool,
    ) -> TakeBack<'a> {
        let current_dir =
            RelPath::within(&session.workspace.path, &crate::workspace::os::resolve(&request.dir));
        TakeBack {
            store: &self.store,
            session,
            owns,
            takes,
            takes_edits,
            on_conflict: request.on_conflict,
            current_dir,
        }
    }

    /// Plans taking back those changes after `since` that `takes`, which is told if they are the session's.
    fn plan_files(
        &self,
        plan: &mut Plan,
        request: &Request,
        since: SnapshotId,
        takes_edits: bool,
        takes: &dyn Fn(&Change, bool) -> bool,
    ) -> Result<()> {
        let (db, session) = (&self.store.db, plan.session.clone());
        let workspace = &session.workspace;
        let paths: Vec<RelPath> =
            request.paths.iter().map(|path| workspace.path_of(&request.dir, path)).collect::<Result<_>>()?;
        let mut changes = changes::between(db, workspace.id, since, SnapshotId::LATEST)?;
        changes.retain(|change| change.path.is_selected_by(&paths));
        for path in paths
            .iter()
            .filter(|path| !path.is_root() && !changes.iter().any(|change| change.path.below(path).is_some()))
        {
            match versions::state_at(db, workspace.id, path, SnapshotId::LATEST)? {
                State::Absent => {
                    return Err(Error::new(format!(
                        "{path} exists neither now nor at checkpoint {}",
                        plan.target
                    ))
                    .with_hint("check the name; paths are relative to the current folder"));
                }
                State::LeftOut(reason) => {
                    return Err(Error::new(format!(
                        "{path} was never captured, as it is {}",
                        reason.describe()
                    ))
                    .with_hint("`ckpt status` lists what is left out"));
                }
                _ => {}
            }
        }
        let inherited = changes::inherited(db, &session.id, since)?;
        let owns = |change: &Change| {
            change.owner.session.as_ref() == Some(&session.id)
                || !inherited.is_empty() && inherited.contains(&(change.snapshot, change.path.clone()))
        };
        let takes = |change: &Change| takes(change, owns(change));

        let moves = snapshots::that_moved_head(db, workspace.id, since)?;
        let pulled = changes
            .iter()
            .find(|change| {
                moves.contains(&change.snapshot)
                    && change.owner.source == Source::Agent
                    && change.new.left_out().is_none()
                    && takes(change)
            })
            .cloned();
        plan.files = self.take_back(&session, request, &owns, &takes, takes_edits).files(changes)?;
        plan.snapshot = Some(SnapshotId::LATEST);
        self.check_head(plan, since, pulled)?;
        self.check_ignore_rules(plan)
    }

    /// ckpt never moves git's HEAD, so files from before a move look like a large uncommitted change.
    fn check_head(&self, plan: &mut Plan, since: SnapshotId, pulled: Option<Change>) -> Result<()> {
        let head = |id| {
            snapshots::at(&self.store.db, plan.session.workspace.id, id)
                .map(|found| found.map(|found| found.head).unwrap_or_default())
        };
        let (then, now) = (head(since)?, head(SnapshotId::LATEST)?);
        if then == now || then.commit.is_none() && now.commit.is_none() {
            return Ok(());
        }
        let moved = format!("git's HEAD has moved from {then} to {now}");
        if then.branch != now.branch
            && then.commit != now.commit
            && then.commit.is_some()
            && now.commit.is_some()
        {
            plan.dangers.push(format!("{moved}, on another branch"));
        } else if let Some(Owner { prompt: Some(prompt), step, .. }) = pulled.map(|change| change.owner) {
            plan.dangers.push(format!(
                "{moved}, and {} both moved it and changed files, as a pull does",
                Point::Number(prompt, step)
            ));
        } else {
            plan.warnings
                .push(format!("{moved}; it stays there, so restored files show as uncommitted changes"));
        }
        Ok(())
    }

    /// Names what the next snapshot will take in because an ignore file goes back.
    fn check_ignore_rules(&self, plan: &mut Plan) -> Result<()> {
        let (db, mut exposed) = (&self.store.db, Vec::new());
        for Transition { path, old, new } in plan.files.changes.iter().map(|restored| &restored.write) {
            if ![&b".gitignore"[..], b".ckptignore"].contains(&path.name()) {
                continue;
            }
            let rules = |state: &State| {
                reader::get_or_empty(db, state.blob()).map(|text| Patterns::new(path.parent(), text))
            };
            let (old, new) = (rules(old)?, rules(new)?);
            for (inner, state) in
                versions::below(db, plan.session.workspace.id, &path.parent(), SnapshotId::LATEST)?
            {
                let is_folder = || plan.session.workspace.path.join(&inner).is_dir();
                if matches!(state.left_out(), Some(LeftOut::Ignored | LeftOut::Excluded))
                    && old.selects(&inner, is_folder())
                    && !new.selects(&inner, is_folder())
                {
                    exposed.push(inner);
                }
            }
        }
        if !exposed.is_empty() {
            plan.warnings.push(format!(
                "this removes the ignore rule for {}, which will stay on disk and be captured from now on",
                some_of(exposed.iter())
            ));
        }
        Ok(())
    }
}

fn list_outside(plan: &mut Plan, steps: impl Iterator<Item = Step>) {
    for path in steps.filter_map(|step| step.outside).map(|path| RelPath::from_text(&path)) {
        if plan.files.kept.iter().all(|kept| kept.path != path) {
            plan.files.kept.push(Kept { path, why: Why::Outside, by: Vec::new() });
        }
    }
}

/// Names the first few of a list, and counts the rest.
pub fn some_of(items: impl ExactSizeIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 5;
    let rest = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if rest == 0 { shown } else { format!("{shown} and {rest} more") }
}
