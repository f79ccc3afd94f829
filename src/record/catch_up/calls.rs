//! Makes steps of a transcript's tool calls, or completes those that hooks reported.

use super::growth::Growth;
use crate::agents;
use crate::agents::abilities::Abilities;
use crate::error::Result;
use crate::model::{Call, Head, Line, Step, Time};
use crate::store::{prompts, steps};

impl Growth<'_> {
    /// Records the calls of the line just added, which follows `before`.
    pub(super) fn add_calls(&self, line: &Line, before: Head, time: Time) -> Result<()> {
        let id = &self.session.id;
        let prompt = self.tip.prompt.unwrap_or(Step::BEFORE_ANY_PROMPT);
        for call in &line.calls {
            let step = match steps::with_key(self.tx, id, &call.key)? {
                Some(step) => Step { entry: before.seq, ..step },
                None if self.hooks_report_calls_by_other_ids(prompt)? => {
                    if let Some(step) = self.step_that_came_early(call, prompt, time)? {
                        let hooks_key = steps::key_of(self.tx, id, &step)?;
                        steps::save(self.tx, id, &hooks_key, &Step { entry: before.seq, ..step })?;
                    }
                    continue;
                }
                None => Step {
                    prompt,
                    step: steps::next_number(self.tx, id, prompt)?,
                    name: call.name.clone(),
                    summary: self.session.workspace.shorten(&call.summary),
                    failed: None,
                    outside: Vec::new(),
                    snapshot: None,
                    entry: before.seq,
                    created_at: time,
                },
            };
            steps::save(self.tx, id, &call.key, &step)?;
        }
        Ok(())
    }

    /// The step that a hook made of a call before the call's line, made at `time`, was on disk.
    fn step_that_came_early(&self, call: &Call, prompt: u32, time: Time) -> Result<Option<Step>> {
        if !Abilities::of(&self.transcript.agent).writes_late {
            return Ok(None);
        }
        let summary = self.session.workspace.shorten(&call.summary);
        let is_it =
            |step: &Step| step.created_at >= time && step.name == call.name && step.summary == summary;
        Ok(steps::of_turn(self.tx, &self.session.id, prompt)?.into_iter().find(is_it))
    }

    /// Whether a step made from the transcript would double one that a hook makes in that turn.
    fn hooks_report_calls_by_other_ids(&self, prompt: u32) -> Result<bool> {
        if agents::named(&self.transcript.agent).is_some_and(|agent| agent.hooks_share_call_ids()) {
            return Ok(false);
        }
        Ok(prompts::get(self.tx, &self.session.id, prompt)?.is_some_and(|prompt| prompt.hooked))
    }

    /// Marks the calls that a line reports as failed, unless a hook has said how they ended.
    pub(super) fn mark_failures(&self, line: &Line) -> Result<()> {
        for key in &line.failures {
            let Some(step) = steps::with_key(self.tx, &self.session.id, key)? else { continue };
            let hook_has_said = step.snapshot.is_some()
                && agents::named(&self.transcript.agent).is_some_and(|agent| agent.hooks_report_failures());
            if !hook_has_said {
                steps::save(self.tx, &self.session.id, key, &Step { failed: Some(true), ..step })?;
            }
        }
        Ok(())
    }
}
