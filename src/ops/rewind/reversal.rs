//! The ways that start from an earlier rewind: undo, redo and continue.

use std::collections::HashSet;

use super::Request;
use crate::error::{Error, Result};
use crate::model::*;
use crate::ops::Ckpt;
use crate::ops::plan::Plan;
use crate::store::{changes, prompts, rewinds, sessions, transcripts};

impl Ckpt {
    /// Returns what an undo, or a redo, would reverse.
    pub(super) fn latest_reversible(&self, workspace: &Workspace, by: RewindKind) -> Result<Rewind> {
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

    pub(super) fn plan_reversal(&self, request: &Request, kind: RewindKind, rewind: Rewind) -> Result<Plan> {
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
                self.plan_files(&mut plan, request, since, &|change, _| {
                    change.owner.rewind == Some(rewind.id) && change.owner.source == Source::Rewind
                })?;
                plan.files.kept.retain(|kept| written.contains(&kept.path));
                plan.files.narrow_unsure(|_| false);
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
                let offered_prompt =
                    self.reversed_by(&rewind, &plan)?.and_then(|original| original.head?.offered_prompt);
                plan.head = Some(HeadMove {
                    seq: before.entry.max(tip),
                    transcript: rewind.old_transcript,
                    offered_prompt,
                });
            }
        }
        Ok(Plan { prompt: self.offered_prompt(&plan)?, reverses: Some(rewind), ..plan })
    }

    pub(super) fn plan_continue(&self, request: &Request, rewind: Rewind) -> Result<Plan> {
        let db = &self.store.db;
        let mut plan = Plan::new(sessions::get(db, &rewind.session)?, rewind.kind, rewind.target.clone());
        let workspace = plan.session.workspace.id;
        let since = self.checkpoint(&plan.session, &Point::Number(rewind.before, None))?.files()?;
        plan.files = self
            .take_back(&plan.session, request, &|_| false, &|_| false, since)
            .remainder(rewinds::journaled(db, workspace, rewind.id)?)?;
        plan.snapshot = Some(SnapshotId::LATEST);
        plan.head = if self.prompt_followed(&rewind)? { None } else { rewind.head };
        plan.reverses = self.reversed_by(&rewind, &plan)?;
        plan.prompt = self.offered_prompt(&plan)?;
        self.check_head(&mut plan, since, None)?;
        Ok(Plan { continues: Some(rewind), ..plan })
    }

    /// Plans an undo after a crash.
    pub(super) fn plan_rescue(&self, request: &Request, crashed: Rewind) -> Result<Plan> {
        let rest = self.plan_continue(request, crashed.clone())?;
        // Reversing a rescue that crashed too would only lead back to half a rewind.
        if rest.is_rescue() { Ok(rest) } else { self.plan_reversal(request, RewindKind::Undo, crashed) }
    }

    fn reversed_by(&self, rewind: &Rewind, plan: &Plan) -> Result<Option<Rewind>> {
        let all = rewinds::list(&self.store.db, plan.session.workspace.id)?;
        Ok(all.into_iter().find(|other| Some(other.id) == rewind.reverses))
    }

    fn offered_prompt(&self, plan: &Plan) -> Result<Option<String>> {
        let Some(number) = plan.head.and_then(|head| head.offered_prompt) else { return Ok(None) };
        Ok(prompts::get(&self.store.db, &plan.session.id, number)?.map(|prompt| prompt.text))
    }

    fn prompt_followed(&self, rewind: &Rewind) -> Result<bool> {
        Ok(prompts::latest(&self.store.db, &rewind.session)?
            .is_some_and(|prompt| prompt.number > rewind.before))
    }
}
