//! What events need before they are written: a snapshot, and claims that can be trusted in it. It only reads.

use super::Recorder;
use crate::agents::abilities::ToolHooks;
use crate::error::Result;
use crate::model::{Claim, ClaimKind, Event, RelPath, Session, Step, Writes};
use crate::ownership::{CallNumber, Happening};
use crate::store::{claims, steps};

#[derive(Default)]
pub struct Needs {
    pub snapshot: bool,
    /// What the events say about the claims that stand.
    pub happenings: Vec<Happening>,
    /// The paths that a call is about to write.
    pub wanted: Vec<RelPath>,
    /// The session's last snapshot failed.
    pub failed_before: bool,
}

impl Needs {
    pub fn of(recorder: &Recorder, session: &Session, mid_turn: bool) -> Result<Self> {
        let db = &recorder.base.store.db;
        let reporter = recorder.reporter(session);
        let by = || reporter.clone();
        let mut own: Vec<Claim> = claims::on(db, session.workspace.id)?;
        own.retain(|claim| claim.session == session.id);
        let is_claimed = |step: &Step| own.iter().any(|claim| reporter.holds_call(claim, step.into()));

        let mut needs =
            Self { failed_before: own.iter().any(|claim| claim.kind == ClaimKind::Gap), ..Self::default() };
        for event in recorder.events {
            match event {
                Event::Prompt(_) | Event::Command => {
                    if !mid_turn {
                        needs.happenings.push(Happening::TurnAbandoned { by: by() });
                    }
                    needs.snapshot |= matches!(event, Event::Prompt(_));
                }
                Event::End => {
                    needs.happenings.push(Happening::TurnAbandoned { by: by() });
                    needs.snapshot |= !own.is_empty();
                }
                Event::ToolStart(call) => {
                    needs.happenings.push(Happening::TurnReportsCalls { by: by() });
                    needs.snapshot |= call.writes != Writes::Nothing;
                    needs
                        .wanted
                        .extend(recorder.named_paths(&session.workspace, call).inside.into_iter().flatten());
                }
                Event::ToolEnd { key, .. } => match steps::with_key(db, &session.id, key)? {
                    Some(step) if is_claimed(&step) => {
                        let duration = recorder.caller.call_time;
                        needs.add(Happening::CallRan { by: by(), call: (&step).into(), duration });
                    }
                    // It only read.
                    Some(step) if step.failed.is_none() && step.snapshot.is_some() => {}
                    _ if recorder.abilities.tool_hooks == ToolHooks::Optional => {}
                    // Its start was missed, so what it changed cannot be told from the user's edits.
                    _ => needs.add(Happening::Missed { by: by(), prompt: session.turn.prompt }),
                },
                Event::CallsOver(keys) => {
                    for key in keys {
                        if let Some(step) = steps::with_key(db, &session.id, key)?.filter(is_claimed) {
                            needs.add(Happening::CallRefused { by: by(), call: (&step).into() });
                        }
                    }
                }
                Event::TurnEnd(running) => needs.add(Happening::TurnEnding { by: by(), running: *running }),
                Event::Start | Event::Wake | Event::Ask | Event::Message(..) => {}
            }
        }
        Ok(needs)
    }

    /// Adds a happening that calls for a snapshot.
    fn add(&mut self, happening: Happening) {
        self.happenings.push(happening);
        self.snapshot = true;
    }
}

impl From<&Step> for CallNumber {
    fn from(step: &Step) -> Self {
        Self { prompt: step.prompt, step: step.step }
    }
}
