//! Which changes a rewind or a revert takes back.

use std::collections::HashSet;

use super::files::Selection;
use super::plan::{Plan, Why};
use super::planner::Planner;
use super::{Restore, RewindError};
use crate::error::Result;
use crate::locate::{self, Locator};
use crate::model::{
    Change, Checkpoint, CheckpointKind, HeadMove, Owner, Point, Prompt, RelPath, RewindKind, Session, Source,
    Step,
};
use crate::store::{changes, prompts, steps, workspaces};

impl Planner<'_> {
    pub(super) fn plan_rewind(&self, session: &Session, to: &Point, restore: Restore) -> Result<Plan> {
        let session = self.session(&session.id)?;
        let moves_conversation = restore != Restore::Code && self.request.paths.is_empty();
        let checkpoint = self.find_checkpoint(&session, to, moves_conversation)?;
        let prompt = if checkpoint.starts_turn() {
            prompts::get(self.db, &session.id, checkpoint.number)?
        } else {
            None
        };
        let mut plan = Plan::new(session, RewindKind::Rewind, checkpoint.to_string());
        if moves_conversation {
            let stays = checkpoint.entry == plan.session.head.seq;
            plan.head = Some(HeadMove {
                seq: checkpoint.entry,
                transcript: if stays { plan.session.transcript } else { None },
                offered_prompt: prompt.as_ref().map(|prompt| prompt.number),
            });
        }
        if restore != Restore::Conversation && !self.leaves_files_to_further_workspaces(&mut plan)? {
            self.rewind_files(&mut plan, &checkpoint, prompt.as_ref())?;
        }
        plan.prompt = prompt.map(|prompt| prompt.text);
        Ok(plan)
    }

    /// A session that began in the home folder has no files there, but it may have some elsewhere.
    fn leaves_files_to_further_workspaces(&self, plan: &mut Plan) -> Result<bool> {
        let Session { workspace, own_workspace, .. } = &plan.session;
        if own_workspace.is_some()
            || !locate::is_off_limits(&workspace.path)
            || workspaces::of_session(self.db, &plan.session)?.len() == 1
        {
            return Ok(false);
        }
        let folder = workspace.path.display();
        plan.warnings.push(format!("in {folder}, ckpt knows only the files that calls named"));
        Ok(true)
    }

    /// To an agent that was asked to take back the last turn, `last` is not the turn in which it was asked.
    pub(super) fn find_checkpoint(
        &self,
        session: &Session,
        point: &Point,
        moves_conversation: bool,
    ) -> Result<Checkpoint> {
        let checkpoint = Locator::new(self.base).checkpoint(session, point)?;
        if *point != Point::Last || moves_conversation || !self.request.is_from_turn_of(session) {
            return Ok(checkpoint);
        }
        let has_changed_files = !self.changes_of_turn(session, checkpoint.number)?.is_empty();
        match prompts::get(self.db, &session.id, checkpoint.number)?.and_then(|prompt| prompt.parent) {
            Some(earlier) if !has_changed_files => {
                Locator::new(self.base).checkpoint(session, &Point::Number(earlier, None))
            }
            _ => Ok(checkpoint),
        }
    }

    fn rewind_files(&self, plan: &mut Plan, checkpoint: &Checkpoint, prompt: Option<&Prompt>) -> Result<()> {
        let request = self.request;
        let since = self.snapshot_to_reach(&plan.session, checkpoint)?;
        let takes_edits = request.exact || checkpoint.kind == CheckpointKind::Saved;
        let takes_with = |takes_unsure: bool, change: &Change, own: bool| match change.owner.source {
            _ if request.exact => true,
            Source::User => takes_edits,
            // Whether it was the session's or the user's, a saved checkpoint takes it back.
            Source::Unsure => own && (takes_unsure || takes_edits),
            Source::Agent | Source::Rewind => own,
        };
        let mut outside = steps::that_wrote_outside(self.db, &plan.session.id, checkpoint.number..)?;
        outside.retain(|step| checkpoint.precedes(step) && step.snapshot >= Some(since));
        let selection = Selection {
            since,
            takes: &|change, own| takes_with(request.unsure, change, own),
            concerns: &|change, own| takes_with(true, change, own),
            takes_others: takes_edits,
            outside,
        };
        self.plan_files(plan, &selection)?;

        if self.folder_is_gone && !plan.files.writes_nothing() {
            plan.notes
                .insert(0, format!("{} is gone, and is made again", self.view.workspace.path.display()));
        }
        let problem = checkpoint.problem.clone().or(self.view.newly_stale(checkpoint.created_at));
        if checkpoint.snapshot.is_none() {
            plan.warnings.push(format!(
                "checkpoint {checkpoint} has no files, so they come back as they were last seen"
            ));
        } else if let Some(problem) = problem {
            plan.warnings.push(format!("checkpoint {checkpoint} is stale: {problem}"));
        }
        if prompt.is_some_and(|prompt| prompt.mid_turn) {
            plan.warnings.push(format!(
                "prompt {checkpoint} was typed while the agent was working, so its files are from the middle of a turn"
            ));
        }
        Ok(())
    }

    pub(super) fn plan_revert(&self, session: &Session, points: &[Point]) -> Result<Plan> {
        let session = self.session(&session.id)?;
        let turns: Vec<Checkpoint> =
            points.iter().map(|point| self.find_checkpoint(&session, point, false)).collect::<Result<_>>()?;
        let mut plan = Plan::new(session, RewindKind::Revert, name_all(&turns));
        if self.leaves_files_to_further_workspaces(&mut plan)? {
            return Ok(plan);
        }
        let mut chosen = HashSet::new();
        let mut outside: Vec<Step> = Vec::new();
        let mut starts = Vec::new();
        for turn in &turns {
            let id = &plan.session.id;
            if turn.kind != CheckpointKind::Prompt {
                return Err(
                    RewindError::NotATurn { session: id.clone(), checkpoint: turn.to_string() }.into()
                );
            }
            starts.push(turn.files()?);
            for change in self.changes_of_turn(&plan.session, turn.number)? {
                if is_made_in(&change.owner, turn) {
                    starts.push(change.snapshot.previous());
                    chosen.insert((change.snapshot, change.path));
                }
            }
            let calls = steps::that_wrote_outside(self.db, id, turn.number..=turn.number)?;
            outside.extend(calls.into_iter().filter(|call| turn.step.is_none_or(|step| step == call.step)));
            plan.prompt = prompts::get(self.db, id, turn.number)?.map(|prompt| prompt.text);
        }
        let Some(since) = starts.into_iter().min() else { return Ok(plan) };
        let is_chosen = |change: &Change| chosen.contains(&(change.snapshot, change.path.clone()));
        let selection = Selection {
            since,
            takes: &|change, _| {
                is_chosen(change) && (change.owner.source != Source::Unsure || self.request.unsure)
            },
            concerns: &|change, _| is_chosen(change),
            takes_others: false,
            outside,
        };
        self.plan_files(&mut plan, &selection)?;
        // That later changes stay is the point, so only those in the same files are listed.
        let paths: HashSet<&RelPath> = chosen.iter().map(|(_, path)| path).collect();
        plan.files.kept.retain(|kept| paths.contains(&kept.path) || kept.why == Why::Outside);
        plan.files.narrow_unsure(|owner| turns.iter().any(|turn| is_made_in(owner, turn)));
        Ok(plan)
    }

    /// Returns a turn's changes, with those that no snapshot has stored yet.
    fn changes_of_turn(&self, session: &Session, number: u32) -> Result<Vec<Change>> {
        let mut changes = changes::of_turns(self.db, session, number..=number)?;
        self.view.apply_corrections(&mut changes);
        let unsaved = self.view.unsaved_changes().iter();
        changes.extend(unsaved.filter(|change| change.owner.session.as_ref() == Some(&session.id)).cloned());
        changes.retain(|change| change.owner.prompt == Some(number));
        Ok(changes)
    }
}

/// Names each turn, and a long run of them as a range.
fn name_all(turns: &[Checkpoint]) -> String {
    let follow =
        |a: &Checkpoint, b: &Checkpoint| a.step.is_none() && b.step.is_none() && a.number + 1 == b.number;
    let mut names = Vec::new();
    for run in turns.chunk_by(follow) {
        match run {
            [first, _, _, _, .., last] => names.push(format!("{first}..{last}")),
            _ => names.extend(run.iter().map(ToString::to_string)),
        }
    }
    names.join(" ")
}

/// Whether a change belongs to the turn, or the one step, that follows a checkpoint.
fn is_made_in(owner: &Owner, turn: &Checkpoint) -> bool {
    owner.prompt == Some(turn.number) && (turn.step.is_none() || turn.step == owner.step)
}
