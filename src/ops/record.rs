//! The one recorder. Agents' hooks, `record` and `run` all end here.
//!
//! An event first catches up on the transcript, then takes a snapshot if files may change
//! hands, and then is written in one transaction. A failed snapshot does not fail the event.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::background::Job;
use super::snapshot::SnapshotOptions;
use super::{Ckpt, locate, turn::Turns};
use crate::error::{Error, Result};
use crate::model::*;
use crate::store::{changes, claims, rewinds, sessions, steps, transcripts};
use crate::workspace::{git, os};

/// How long a tool call waits for a snapshot when the one before has failed already.
const RETRY_TIME: Duration = Duration::from_secs(2);

/// How long a call that waited for permission is taken to have run, if the agent does not say.
const BRIEF_CALL: Duration = Duration::from_secs(3);

/// The time that it can take an agent to start a hook once a call has ended.
const HOOK_DELAY: Duration = Duration::from_secs(1);

/// What came of recording an event.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Recorded {
    /// The session, unless the event was one that starts none.
    pub session: Option<String>,
    /// The checkpoint that a prompt got.
    pub checkpoint: Option<u32>,
    /// Why the files were not captured.
    pub unprotected: Option<Error>,
    /// What the user should be shown.
    pub notices: Vec<String>,
    /// What the model should be told with this prompt.
    pub context: Vec<String>,
    /// Why this prompt should not be sent.
    pub(crate) held_back: Option<String>,
}

/// What only some callers need.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecordOptions<'a> {
    /// Events that were recorded under this id before are not recorded again.
    pub id: Option<&'a str>,
    pub deadline: Option<Instant>,
}

impl Ckpt {
    /// Records something that happened in the caller's session, which its first prompt starts.
    pub fn record(&self, caller: &Caller, event: Event) -> Result<Recorded> {
        self.record_all(caller, &[event], RecordOptions::default())
    }

    /// Records events that happened at one moment, and so share a snapshot.
    pub(crate) fn record_all(
        &self,
        caller: &Caller,
        events: &[Event],
        options: RecordOptions,
    ) -> Result<Recorded> {
        let any = |test: fn(&Event) -> bool| events.iter().any(test);
        let mut recorded = Recorded::default();
        if any(|event| matches!(event, Event::Start)) {
            self.start(Job::Scan, &caller.dir);
        }
        let starts_session =
            any(|event| matches!(event, Event::Prompt(_) | Event::ToolStart(_) | Event::Message(..)));
        let Some(mut transcript) = self.transcript_of(caller, starts_session)? else { return Ok(recorded) };
        recorded.session = Some(transcript.session.clone());
        if let Some(answer) = options
            .id
            .map(|id| sessions::seen_event(&self.store.db, &transcript.session, id))
            .transpose()?
            .flatten()
        {
            return Ok(Recorded { checkpoint: answer, ..recorded });
        }
        // The path that comes with a start can be wrong.
        let path = caller.transcript.as_deref().filter(|_| !any(|event| matches!(event, Event::Start)));
        if let Err(error) = self.catch_up(&mut transcript, path, options.deadline) {
            recorded.notices.push(format!("the conversation is not being recorded: {error}"));
        }

        let session = sessions::get(&self.store.db, &transcript.session)?;
        let mid_turn = session.turn.running && caller.turn.is_some() && caller.turn == session.turn.key;
        let is_prompt = any(|event| matches!(event, Event::Prompt(_)));
        if is_prompt
            && !mid_turn
            && let Some(reason) = self.hold_back(&session, &mut transcript)?
        {
            return Ok(Recorded { held_back: Some(reason), ..recorded });
        }
        let time = Time::now();
        let needs = self.prepare(&session, caller, events, mid_turn)?;
        let deadline = options.deadline.map(|deadline| {
            if needs.failed_before && !is_prompt {
                deadline.min(Instant::now() + RETRY_TIME)
            } else {
                deadline
            }
        });
        // The lock outlives the transaction below, so that no scan comes between a snapshot and its claims.
        let mut lock = None;
        let snapshot = needs.snapshot.then(|| {
            let lock = lock.insert(self.lock(&session.workspace, deadline)?);
            self.snapshot(
                lock,
                &SnapshotOptions {
                    deadline,
                    wanted: needs.wanted,
                    late_start: needs.late_start,
                    ..Default::default()
                },
            )
        });

        self.store.write(|db| {
            let mut turns = Turns::new(db, caller, transcript.id, &session.id, snapshot.as_ref(), time)?;
            for event in events {
                recorded.checkpoint = turns.apply(event, mid_turn)?.or(recorded.checkpoint);
            }
            turns.finish()?;
            if let Some(id) = options.id {
                sessions::remember_event(db, &session.id, id, recorded.checkpoint)?;
            }
            if is_prompt || any(|event| matches!(event, Event::TurnEnd(_) | Event::ToolEnd { .. })) {
                recorded.notices.extend(sessions::take_notices(db, &session.id, Audience::User)?);
            }
            if is_prompt {
                recorded.context = sessions::take_notices(db, &session.id, Audience::Model)?;
                if lock.is_some() && rewinds::unfinished(db, session.workspace.id)?.is_some() {
                    recorded.notices.push(super::rewind::UNFINISHED.to_owned());
                }
            }
            Ok(())
        })?;
        if let Some(problem) = self.settings_problem.as_ref().filter(|_| is_prompt) {
            recorded.notices.push(format!("some settings are not in force, because {problem}"));
        }
        drop(lock);
        self.store.is_pause.set(any(|event| matches!(event, Event::TurnEnd(_))));
        if is_prompt {
            // Upkeep is no reason to fail a prompt that has been recorded.
            recorded.notices.extend(self.tend().unwrap_or_default());
        }
        // Each prompt is told, but a lasting cause is not repeated at every tool call.
        let is_news = if locate::is_off_limits(&session.workspace.path) {
            recorded.checkpoint == Some(1) || caller.transcript.is_none() && is_prompt
        } else {
            is_prompt || !needs.failed_before
        };
        recorded.unprotected = snapshot.and_then(Result::err).filter(|_| is_news);
        Ok(recorded)
    }

    /// Returns the transcript by which the caller knows its session, starting a session if asked.
    fn transcript_of(&self, caller: &Caller, start: bool) -> Result<Option<Transcript>> {
        let db = &self.store.db;
        let latest = transcripts::find(db, caller.agent, &caller.key, None)?;
        let (top, workspace) = match self.find_workspace(&caller.dir) {
            // The agent has deleted the folder that it was in.
            Err(_) if latest.is_some() && caller.transcript.is_some() => return Ok(latest),
            found => found?,
        };
        let find =
            |workspace: &Workspace| transcripts::find(db, caller.agent, &caller.key, Some(workspace.id));
        if let Some(transcript) = workspace.as_ref().map(find).transpose()?.flatten() {
            return Ok(Some(transcript));
        }
        // An agent that steps into a nested repository is still in its workspace.
        if let Some(latest) = latest.filter(|_| caller.transcript.is_some() && !git::is_linked_worktree(&top))
        {
            let home = sessions::get(db, &latest.session)?.workspace.path;
            if top.starts_with(&home) && !locate::is_off_limits(&home) {
                return Ok(Some(latest));
            }
        }
        if !start {
            return Ok(None);
        }
        let workspace = self.ensure_workspace(&top)?;
        self.store.write(|db| {
            if let Some(transcript) = find(&workspace)? {
                return Ok(Some(transcript));
            }
            // A harness carries on in a fork by using the fork's id or name as its key.
            let named = sessions::called(db, &caller.key)?.into_iter().find(|session| {
                caller.agent == RECORD
                    && session.workspace == workspace
                    && [Some(&session.id), session.name.as_ref()].contains(&Some(&caller.key))
            });
            let create = || sessions::create(db, caller.agent, &workspace, Time::now());
            let mut session = named.map_or_else(create, Ok)?;
            let transcript = transcripts::create(db, &session.id, caller.agent, &caller.key)?;
            session.transcript = Some(transcript.id);
            sessions::save(db, &session).map(|()| Some(transcript))
        })
    }

    /// Stops the first prompt into a transcript that a rewind has left behind.
    fn hold_back(&self, session: &Session, transcript: &mut Transcript) -> Result<Option<String>> {
        let superseded = transcript.path.is_some()
            && session.transcript != Some(transcript.id)
            && transcript.tip != session.head.seq;
        if !superseded || transcript.held_back {
            return Ok(None);
        }
        transcript.held_back = true;
        self.store.write(|db| transcripts::save(db, transcript))?;
        let how = self.how_to_switch(session)?;
        Ok(Some(format!(
            "This conversation was rewound or continued elsewhere, so the prompt was not sent.\n{how}\nTo stay on this branch instead, send the prompt again."
        )))
    }

    /// Settles the claims that must not stand at the events' snapshot, and says whether they need one.
    fn prepare(&self, session: &Session, caller: &Caller, events: &[Event], mid_turn: bool) -> Result<Needs> {
        let db = &self.store.db;
        let mut own = claims::on(db, session.workspace.id)?;
        own.retain(|claim| claim.session == session.id);
        let mut needs =
            Needs { failed_before: own.iter().any(|claim| claim.kind == ClaimKind::Gap), ..Needs::default() };
        let claim_of = |step: &Step| own.iter().find(|claim| claim.is_of(step));
        let lose = |lost: &Claim| self.lose_claims(&session.workspace, |claim| claim.id == lost.id).map(drop);
        for event in events {
            match event {
                Event::Prompt(_) | Event::Command | Event::End => {
                    if !mid_turn || matches!(event, Event::End) {
                        self.abandon_turn(session)?;
                    }
                    needs.snapshot |=
                        matches!(event, Event::Prompt(_)) || matches!(event, Event::End) && !own.is_empty();
                }
                Event::ToolStart(call) => {
                    // The turn reports its calls after all, so it does not stand for one itself.
                    for claim in own.iter().filter(|claim| claim.kind == ClaimKind::Turn && !claim.lost) {
                        self.store.write(|db| {
                            changes::disown(db, claim, Source::User).and_then(|()| claims::remove(db, claim))
                        })?;
                    }
                    needs.snapshot |= call.writes != Writes::Nothing;
                    needs
                        .wanted
                        .extend(named_paths(&session.workspace, caller, call).0.into_iter().flatten());
                }
                Event::ToolEnd { key, .. } => match steps::with_key(db, &session.id, key)? {
                    Some(step) if let Some(claim) = claim_of(&step) => {
                        needs.snapshot = true;
                        let ran_for = caller.call_time.map_or(BRIEF_CALL, |time| time + HOOK_DELAY);
                        if let Some(began) =
                            Time::ago(ran_for).filter(|began| claim.asked && *began > claim.created_at)
                        {
                            self.store.write(|db| changes::doubt(db, claim, began))?;
                            needs.late_start = Some((claim.clone(), began));
                        }
                    }
                    Some(step) if step.failed.is_none() && step.snapshot.is_some() => {}
                    _ if caller.agent == RECORD => {}
                    // Its start was missed, so what it changed cannot be told from the user's edits.
                    _ => {
                        needs.snapshot = true;
                        self.store.write(|db| {
                            claims::insert(db, &Claim::new(&session.id, ClaimKind::Gap, session.turn.prompt))
                        })?;
                    }
                },
                // One that is still claimed was refused, so what changed meanwhile is not its work.
                Event::CallsOver(keys) => {
                    for key in keys {
                        let refused = steps::with_key(db, &session.id, key)?.and_then(|step| claim_of(&step));
                        needs.snapshot |= refused.map(lose).transpose()?.is_some();
                    }
                }
                Event::TurnEnd(running) => {
                    let may_be_refused =
                        |claim: &&Claim| claim.asked && !(claim.detached && running.subagents);
                    own.iter().filter(may_be_refused).try_for_each(lose)?;
                    needs.snapshot = true;
                }
                Event::Start | Event::Wake | Event::Ask | Event::Message(..) => {}
            }
        }
        Ok(needs)
    }
}

#[derive(Default)]
struct Needs {
    snapshot: bool,
    /// The paths that a call is about to write.
    wanted: Vec<RelPath>,
    failed_before: bool,
    late_start: Option<(Claim, Time)>,
}

/// Returns the paths in the workspace that a call names, and those outside it.
pub(super) fn named_paths(
    workspace: &Workspace,
    caller: &Caller,
    call: &Call,
) -> (Option<BTreeSet<RelPath>>, Vec<OutsideFile>) {
    let Writes::Paths(paths) = &call.writes else { return (None, Vec::new()) };
    let (mut inside, mut outside) = (BTreeSet::new(), Vec::new());
    for path in paths {
        // A tool may write through a symlink, or replace it.
        let real = os::resolve(&caller.dir.join(path));
        inside.extend(workspace.path_of(&caller.dir, path));
        match RelPath::within(&workspace.path, &real) {
            Some(path) => _ = inside.insert(path),
            None => {
                outside.push(OutsideFile { path: path_to_text(&real).into_owned(), existed: real.exists() })
            }
        }
    }
    (Some(inside), outside)
}
