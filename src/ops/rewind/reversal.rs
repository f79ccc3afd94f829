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

    pub(super) fn plan_continue(&self, request: &Request, rewind: Rewind) -> Result<Plan> {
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
}
