//! The facade. It holds no logic of its own: it hands each request to the type that owns the job.
//!
//! Look-ups only read. What happened while no hook ran, a folder that moved or lines that an agent
//! added to its transcript, is recorded here first.

mod counted;
mod jobs;
mod rooms;

use std::path::Path;

use crate::base::Base;
use crate::config::Locations;
use crate::error::Result;
use crate::locate::Intent;
use crate::model::{Caller, Checkpoint, Event, Message, Point, Session};
use crate::record::{self, RecordOptions, Recorded};
use crate::rewind::Request;
use crate::rewind::fork::ForkOptions;
use crate::rewind::plan::Plan;
use crate::upkeep::sweep;

/// An open store, with the user's settings.
pub struct Ckpt {
    pub(crate) base: Base,
}

impl Ckpt {
    /// Opens the user's store, making it on first use.
    pub fn open() -> Result<Self> {
        Self::open_at(Locations::of_user()?)
    }

    /// Opens the store in the given place, making it on first use.
    pub fn open_at(locations: Locations) -> Result<Self> {
        Ok(Self { base: Base::open(&locations)? })
    }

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
        let mut recorded = record::record(&self.base, caller, events, options)?;
        if let Some(session) = &recorded.moved_on {
            recorded.held_back = Some(self.resumer().why_held_back(session)?);
        }
        if recorded.took_prompt {
            // Upkeep is no reason to fail a prompt that has been recorded.
            match self.expiry().start_cleanup_if_due() {
                Ok(news) => recorded.notices.extend(news),
                Err(error) => tracing::warn!(kind = ?error.kind(), "the daily cleanup could not be started"),
            }
        }
        if let Err(error) = sweep::start_if_due(&self.base, recorded.took_prompt) {
            tracing::warn!(kind = ?error.kind(), "a sweep could not be started");
        }
        Ok(recorded)
    }

    /// Takes a checkpoint now. A name also pins the session.
    pub fn save(&self, session: &Session, name: Option<&str>) -> Result<Checkpoint> {
        self.saver().save(session, name)
    }

    /// Returns the session that `ckpt run` uses in the workspace that holds `dir`, starting it if need be.
    pub fn shell_session(&self, dir: impl AsRef<Path>) -> Result<Session> {
        self.saver().shell_session(dir.as_ref())
    }

    /// Returns the sessions of the workspace that holds `dir`, most recently active first.
    pub fn sessions(&self, dir: impl AsRef<Path>) -> Result<Vec<Session>> {
        self.registry().follow_move(dir.as_ref())?;
        self.locator().sessions(dir.as_ref())
    }

    /// Returns the session with this id, unique prefix, name or agent's id.
    ///
    /// Where several match, one in the workspace that holds `dir` wins.
    pub fn session(&self, dir: impl AsRef<Path>, name: &str) -> Result<Session> {
        let session = self.locator().session(dir.as_ref(), name)?;
        self.transcript_reader().caught_up(&session)
    }

    /// Reads the lines that any session's transcript may have waiting.
    pub(crate) fn catch_up_on_all(&self) -> Result<()> {
        self.transcript_reader().catch_up_on_all()
    }

    /// Returns the session that `agent` calls `key` in the workspace that holds `dir`.
    pub(crate) fn session_of_agent(&self, dir: &Path, agent: &str, key: &str) -> Result<Option<Session>> {
        let found = self.locator().session_of_agent(dir, agent, key)?;
        found.map(|session| self.transcript_reader().caught_up(&session)).transpose()
    }

    /// Returns the session that a command in `dir` means when it names none, if there is any.
    pub(crate) fn find_current(&self, dir: &Path, intent: Intent) -> Result<Option<Session>> {
        self.registry().follow_move(dir)?;
        let found = self.locator().find_current(dir, intent)?;
        found.map(|session| self.transcript_reader().caught_up(&session)).transpose()
    }

    /// Like [`Self::find_current`], where there has to be one.
    pub(crate) fn current(&self, dir: &Path, intent: Intent) -> Result<Session> {
        self.find_current(dir, intent)?.ok_or_else(|| self.locator().nothing_recorded(dir))
    }

    /// Returns one of a session's checkpoints.
    pub fn checkpoint(&self, session: &Session, point: &Point) -> Result<Checkpoint> {
        self.locator().checkpoint(session, point)
    }

    /// Returns a session's active conversation.
    pub fn messages(&self, session: &Session) -> Result<Vec<Message>> {
        self.resumer().messages(session)
    }

    /// Works out what `request` would do now, and changes nothing.
    pub fn plan(&self, request: &Request) -> Result<Plan> {
        self.rewinder().plan(request)
    }

    /// Plans `request` and applies it, unless the plan has an obstacle.
    pub fn rewind(&self, request: &Request) -> Result<Plan> {
        self.rewinder().rewind(request)
    }

    /// Copies `parent`, which stays as it is.
    pub fn fork(&self, parent: &Session, options: &ForkOptions) -> Result<Session> {
        let (fork, _lacks) = self.forker().fork_with_lacks(parent, options)?;
        Ok(fork)
    }
}
