//! Which changes a rewind or a revert takes back.

use std::collections::HashSet;

use super::{Request, Restore};
use crate::error::{Error, Result};
use crate::model::*;
use crate::ops::Ckpt;
use crate::ops::plan::{Kept, Plan, Why};
use crate::store::{changes, prompts, sessions, steps};

impl Ckpt {
    pub(super) fn plan_rewind(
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
            self.plan_files(&mut plan, request, checkpoint.files()?, &takes)?;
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

    pub(super) fn plan_revert(&self, request: &Request, session: &Session, turns: &[Point]) -> Result<Plan> {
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
        self.plan_files(&mut plan, request, since, &takes)?;
        // That later changes stay is the point, so only those in the same files are listed.
        let paths: HashSet<&RelPath> = chosen.iter().map(|(_, path)| path).collect();
        plan.files.kept.retain(|kept| paths.contains(&kept.path));
        plan.files.narrow_unsure(|owner| {
            turns
                .iter()
                .any(|turn| owner.prompt == Some(turn.number) && turn.step.or(owner.step) == owner.step)
        });
        for turn in &turns {
            let steps = steps::of_turn(db, &plan.session.id, turn.number)?;
            list_outside(
                &mut plan,
                steps.into_iter().filter(|step| turn.step.is_none_or(|only| only == step.step)),
            );
        }
        Ok(plan)
    }
}

fn list_outside(plan: &mut Plan, steps: impl Iterator<Item = Step>) {
    for path in steps.flat_map(|step| step.outside).map(|file| RelPath::from_text(&file.path)) {
        if plan.files.kept.iter().all(|kept| kept.path != path) {
            plan.files.kept.push(Kept { path, why: Why::Outside, by: Vec::new() });
        }
    }
}
