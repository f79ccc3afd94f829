//! What events need in one workspace before they are written: a snapshot, and claims that can be trusted in it.
//! It only reads.

use super::Recorder;
use super::sites::Site;
use crate::agents::abilities::ToolHooks;
use crate::error::Result;
use crate::model::{Claim, ClaimKind, Event, Session, Step, Writes};
use crate::ownership::{CallNumber, Happening};
use crate::snapshot::Reach;
use crate::store::{claims, steps, workspaces};

#[derive(Default)]
pub struct Needs {
    pub snapshot: bool,
    /// Where that snapshot has to look.
    pub reach: Reach,
    /// What the events say about the claims that stand.
    pub happenings: Vec<Happening>,
    /// The session's last snapshot failed.
    pub failed_before: bool,
}

impl Needs {
    /// Returns the needs of each of `sites`.
    pub fn of_each(
        recorder: &Recorder,
        session: &Session,
        sites: &[Site],
        mid_turn: bool,
    ) -> Result<Vec<Self>> {
        let mut held = Vec::new();
        for site in sites {
            let mut claims = claims::on(&recorder.base.store.db, site.workspace.id)?;
            claims.retain(|claim| claim.session == session.id);
            held.push(claims);
        }
        let everywhere = held.concat();
        let events = Events { recorder, session, mid_turn, claims_everywhere: &everywhere };
        sites.iter().zip(&held).map(|(site, claims)| events.needs_in(site, claims)).collect()
    }

    /// Adds a happening that calls for a snapshot.
    fn add(&mut self, happening: Happening) {
        self.happenings.push(happening);
        self.snapshot = true;
    }
}

struct Events<'a> {
    recorder: &'a Recorder<'a>,
    session: &'a Session,
    mid_turn: bool,
    /// The session's claims in all of its workspaces.
    claims_everywhere: &'a [Claim],
}

impl Events<'_> {
    /// `own` are the session's claims in `site`.
    fn needs_in(&self, site: &Site, own: &[Claim]) -> Result<Needs> {
        let Self { recorder, session, .. } = self;
        let db = &recorder.base.store.db;
        let reporter = recorder.reporter(session);
        let by = || reporter.clone();
        let is_among = |claims: &[Claim], step: &Step| {
            claims.iter().any(|claim| reporter.holds_call(claim, step.into()))
        };
        let has = |kind: ClaimKind| own.iter().any(|claim| claim.kind == kind);
        // A folder that the session has left may be gone, and nothing is wrong with that.
        let is_watched_over = if site.workspace.is_outside() && !site.is_current {
            own.iter().any(|claim| claim.paths.is_some())
        } else {
            site.is_current || !site.workspace.is_gone()
        };

        let mut needs =
            Needs { snapshot: site.is_new, failed_before: has(ClaimKind::Gap), ..Needs::default() };
        for event in recorder.events {
            match event {
                Event::Prompt(_) | Event::Command => {
                    if !self.mid_turn {
                        needs.happenings.push(Happening::TurnAbandoned { by: by() });
                    }
                    needs.snapshot |= matches!(event, Event::Prompt(_)) && is_watched_over;
                }
                Event::End => {
                    needs.happenings.push(Happening::TurnAbandoned { by: by() });
                    needs.snapshot |= !own.is_empty() && is_watched_over;
                }
                Event::ToolStart(call) => {
                    needs.happenings.push(Happening::TurnReportsCalls { by: by() });
                    let ends_a_claim = call.writes != Writes::Nothing && has(ClaimKind::Afterwards);
                    needs.snapshot |= site.stake.is_some()
                        || ends_a_claim && is_watched_over && !site.workspace.is_outside();
                }
                Event::ToolEnd { key, .. } => match steps::with_key(db, &session.id, key)? {
                    Some(step) if is_among(own, &step) => {
                        let duration = recorder.caller.call_time;
                        needs.add(Happening::CallRan { by: by(), call: (&step).into(), duration });
                    }
                    Some(step) if is_among(self.claims_everywhere, &step) => {}
                    // It only read, or wrote where nothing is recorded.
                    Some(step) if step.failed.is_none() && step.snapshot.is_some() => {}
                    _ if recorder.abilities.tool_hooks == ToolHooks::Optional || !site.is_current => {}
                    // Its start was missed, so what it changed cannot be told from the user's edits.
                    _ => needs.add(Happening::Missed { by: by(), prompt: session.turn.prompt }),
                },
                Event::CallsOver(keys) => {
                    for key in keys {
                        if let Some(step) =
                            steps::with_key(db, &session.id, key)?.filter(|step| is_among(own, step))
                        {
                            needs.add(Happening::CallRefused { by: by(), call: (&step).into() });
                        }
                    }
                }
                Event::TurnEnd(running) => {
                    needs.happenings.push(Happening::TurnEnding { by: by(), running: *running });
                    let is_own = site.workspace.id == session.workspace.id;
                    needs.snapshot |= site.is_current || is_watched_over && (is_own || !own.is_empty());
                }
                Event::Start | Event::Wake | Event::Ask | Event::LeftRunning(_) | Event::Message(..) => {}
            }
        }
        if !site.is_new && self.are_only_of_edits(own, &needs.happenings) {
            needs.reach = Reach::Edited;
        }
        // To remove a worktree is not to delete its files: its work stays as it was last seen, to be picked.
        if site.workspace.id != session.workspace.id
            && site.workspace.is_gone()
            && workspaces::repository_of(db, site.workspace.id)?.is_some()
        {
            needs.snapshot = false;
        }
        Ok(needs)
    }

    fn are_only_of_edits(&self, own: &[Claim], happenings: &[Happening]) -> bool {
        let reaches_further = |event: &Event| match event {
            Event::ToolStart(call) => call.writes == Writes::Anything,
            _ => matches!(event, Event::Prompt(_) | Event::Command | Event::TurnEnd(_) | Event::End),
        };
        let ends_a_command = |happening: &Happening| match happening {
            Happening::CallRan { by, call, .. } => {
                own.iter().any(|claim| by.holds_call(claim, *call) && !claim.is_edit())
            }
            _ => false,
        };
        !self.recorder.events.iter().any(reaches_further) && !happenings.iter().any(ends_a_command)
    }
}

impl From<&Step> for CallNumber {
    fn from(step: &Step) -> Self {
        Self { prompt: step.prompt, step: step.step }
    }
}
