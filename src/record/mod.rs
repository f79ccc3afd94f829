//! The one recorder. Agents' hooks, `record`, `run` and the library all end here.
//!
//! An event first catches up on the transcript, then takes a snapshot if files may change
//! hands, and then is written in one transaction. A failed snapshot does not fail the event.

mod caller;
pub mod catch_up;
mod error;
pub mod losses;
mod needs;
mod notices;
mod readiness;
pub mod save;
mod sites;
mod turn;
pub mod workspaces;

use std::time::Instant;

use readiness::Ready;
use sites::Sites;
use turn::Turns;

use crate::agents::abilities::Abilities;
use crate::base::Base;
use crate::base::jobs::Job;
use crate::error::{Error, Result};
use crate::locate;
use crate::model::{
    Audience, Caller, Event, RewindKind, Session, SessionId, Time, Transcript, UNFINISHED_BISECT,
    UNFINISHED_REWIND,
};
use crate::record::catch_up::TranscriptReader;
use crate::store::{rewinds, sessions};

/// What came of recording an event.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Recorded {
    /// The session, unless the event was one that starts none.
    pub session: Option<SessionId>,
    /// The checkpoint that a prompt got.
    pub checkpoint: Option<u32>,
    /// Why the files were not captured.
    pub unprotected: Option<Error>,
    /// What the user should be shown.
    pub notices: Vec<String>,
    /// What the model should be told with this prompt.
    pub context: Vec<String>,
    /// A prompt has been recorded.
    pub(crate) took_prompt: bool,
    /// The session, if it has left the conversation that this prompt was typed in.
    pub(crate) moved_on: Option<Session>,
    /// Why this prompt should not be sent.
    pub(crate) held_back: Option<String>,
}

/// What only some callers need.
#[derive(Clone, Copy, Default)]
pub(crate) struct RecordOptions<'a> {
    /// Events that were recorded under this id before are not recorded again.
    pub id: Option<&'a str>,
    pub deadline: Option<Instant>,
    /// The events start a session if the caller has none, whatever they are.
    pub needs_session: bool,
}

/// Records events that happened at one moment, and so share a snapshot.
pub fn record(base: &Base, caller: &Caller, events: &[Event], options: RecordOptions) -> Result<Recorded> {
    let mut recorder =
        Recorder { base, caller, abilities: Abilities::of(caller.agent), events, options, now: base.now() };
    if recorder.is_start() {
        base.start(Job::Scan, &caller.dir);
    }
    let Some(transcript) = recorder.transcript()? else { return Ok(Recorded::default()) };
    // No event is older than its session.
    recorder.now = base.now();
    recorder.record(transcript)
}

/// The events of one moment on their way into the store.
struct Recorder<'a> {
    base: &'a Base,
    caller: &'a Caller,
    abilities: Abilities,
    events: &'a [Event],
    options: RecordOptions<'a>,
    now: Time,
}

impl<'a> Recorder<'a> {
    fn has(&self, test: fn(&Event) -> bool) -> bool {
        self.events.iter().any(test)
    }

    fn has_prompt(&self) -> bool {
        self.has(|event| matches!(event, Event::Prompt(_)))
    }

    fn is_start(&self) -> bool {
        self.has(|event| matches!(event, Event::Start))
    }

    fn record(&self, mut transcript: Transcript) -> Result<Recorded> {
        let base = self.base;
        let db = &base.store.db;
        let mut recorded = Recorded { session: Some(transcript.session.clone()), ..Recorded::default() };
        if let Some(id) = self.options.id
            && let Some(checkpoint) = sessions::seen_event(db, &transcript.session, id)?
        {
            return Ok(Recorded { checkpoint, ..recorded });
        }
        // The path that comes with a start can be wrong.
        let path = if self.is_start() { None } else { self.caller.transcript.as_deref() };
        if let Err(error) = TranscriptReader::new(base).catch_up(&mut transcript, path, self.options.deadline)
        {
            recorded.notices.push(format!("the conversation is not being recorded: {error}"));
        }

        let session = sessions::get(db, &transcript.session)?;
        let names_running_turn = self.caller.turn.is_some() && self.caller.turn == session.turn.key;
        let mid_turn = session.turn.running && (names_running_turn || self.caller.is_busy);
        if self.has_prompt() && !mid_turn && self.hold_back(&session, &mut transcript)? {
            return Ok(Recorded { moved_on: Some(session), ..recorded });
        }
        let Sites { all: sites, outside } = Sites::of(self, &session)?;
        let mut ready = self.get_ready(&session, sites, mid_turn)?;
        base.store.write(|tx| {
            let mut turns = Turns::new(tx, self, transcript.id, &session.id, &ready, &outside)?;
            for event in self.events {
                recorded.checkpoint = turns.apply(event, mid_turn)?.or(recorded.checkpoint);
            }
            turns.finish()?;
            if let Some(id) = self.options.id {
                sessions::remember_event(tx, &session.id, id, recorded.checkpoint)?;
            }
            if self.has(can_show_notices) {
                recorded.notices.extend(sessions::take_notices(tx, &session.id, Audience::User)?);
            }
            if self.has_prompt() {
                recorded.context = sessions::take_notices(tx, &session.id, Audience::Model)?;
                if ready[0].lock.is_some()
                    && let Some(rewind) = rewinds::unfinished_nearby(tx, session.workspace.id)?
                {
                    let is_bisect = rewind.kind == RewindKind::Bisect;
                    recorded
                        .notices
                        .push(if is_bisect { UNFINISHED_BISECT } else { UNFINISHED_REWIND }.to_owned());
                }
            }
            Ok(())
        })?;
        for one in &mut ready {
            one.lock = None;
        }

        if self.has(|event| matches!(event, Event::TurnEnd(_))) {
            // The user is reading now, so this is when to wait for the disk. The turn is recorded either way.
            if let Err(error) = base.store.settle() {
                tracing::warn!(kind = ?error.kind(), "the store's log was not folded at the end of a turn");
            }
        }
        if self.abilities.writes_late && self.has(|event| matches!(event, Event::TurnEnd(_) | Event::End)) {
            base.start(Job::CatchUp, &self.caller.dir);
        }
        if self.has_prompt() {
            if let Some(problem) = &base.settings_problem {
                recorded.notices.push(format!("some settings are not in force, because {problem}"));
            }
            recorded.took_prompt = true;
        }
        for one in ready {
            if self.is_failure_news(&one, recorded.checkpoint)
                && let Some(Err(error)) = one.snapshot
            {
                let workspace = &one.site.workspace;
                let is_own = workspace.id == session.workspace.id;
                let error =
                    if is_own { error } else { error.context(format!("in {}", workspace.path.display())) };
                recorded.unprotected.get_or_insert(error);
            }
        }
        Ok(recorded)
    }

    /// Each prompt is told that its snapshot failed, but a lasting cause is not repeated at every call.
    fn is_failure_news(&self, ready: &Ready, checkpoint: Option<u32>) -> bool {
        let workspace = &ready.site.workspace;
        if locate::is_off_limits(&workspace.path) {
            return checkpoint == Some(1) || self.caller.transcript.is_none() && self.has_prompt();
        }
        self.has_prompt() || !ready.needs.failed_before
    }
}

/// Whether an agent shows what the hook for this event says.
fn can_show_notices(event: &Event) -> bool {
    matches!(event, Event::Prompt(_) | Event::ToolStart(_) | Event::ToolEnd { .. } | Event::TurnEnd(_))
}
