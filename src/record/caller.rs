//! Finds the session that a caller means, and tells whether it has been left behind.

use std::path::Path;

use super::Recorder;
use super::workspaces::Registry;
use crate::agents::abilities::Process;
use crate::error::Result;
use crate::locate::{self, Standing};
use crate::model::{Event, Session, Transcript, Workspace};
use crate::ownership::Reporter;
use crate::store::{Tx, sessions, transcripts, workspaces};
use crate::sys;
use crate::workspace::git;

impl Recorder<'_> {
    /// Returns the transcript by which the caller knows its session, starting one if the events do.
    pub(super) fn transcript(&self) -> Result<Option<Transcript>> {
        let caller = self.caller;
        let db = &self.base.store.db;
        let latest = transcripts::find(db, caller.agent, &caller.key, None)?;
        let found = Registry::new(self.base)
            .follow_move(&caller.dir)
            .and_then(|()| locate::find_top(db, &caller.dir));
        let (top, workspace) = match found {
            Ok((top, Standing::Known(workspace))) => (top, Some(workspace)),
            Ok((top, _)) => (top, None),
            // The agent has deleted the folder that it was in.
            Err(_) if latest.is_some() && caller.transcript.is_some() => return Ok(latest),
            Err(error) => return Err(error),
        };
        if let Some(workspace) = &workspace
            && let Some(transcript) = transcripts::find(db, caller.agent, &caller.key, Some(workspace.id))?
        {
            return Ok(Some(transcript));
        }
        if let Some(latest) = latest
            && self.has_moved_within(&sessions::get(db, &latest.session)?, &top)?
        {
            return Ok(Some(latest));
        }
        let is_work =
            |event: &Event| matches!(event, Event::Prompt(_) | Event::ToolStart(_) | Event::Message(..));
        if !self.has(is_work) && !self.options.needs_session {
            return Ok(None);
        }
        let workspace = Registry::new(self.base).ensure_for_agent(&caller.dir)?;
        self.base.store.write(|tx| self.start_session(tx, &workspace)).map(Some)
    }

    /// Whether the caller is still in `session`, although it is at `top` and not in that session's own workspace.
    ///
    /// It is not if it was started anew in a folder that is strange to the session, such as a copy.
    fn has_moved_within(&self, session: &Session, top: &Path) -> Result<bool> {
        match self.abilities.process {
            Process::OwnsSession => {}
            // A service has each session in one place, wherever the user starts the agent.
            Process::Serves => return Ok(true),
            Process::SharesSession | Process::Relays => return Ok(false),
        }
        let home = &session.workspace.path;
        let is_nested = top != home && top.starts_with(home) && !locate::is_off_limits(home);
        let is_worktree = git::main_folder_of_worktree(top).as_ref() == Some(home);
        let is_same_process = session.process == self.caller.pid.and_then(sys::process_name);
        let visited = workspaces::of_session(&self.base.store.db, session)?;
        let has_worked_there = visited.iter().skip(1).any(|workspace| workspace.path == top);
        Ok(is_nested || is_worktree || has_worked_there || is_same_process && top != home)
    }

    fn start_session(&self, tx: &Tx, workspace: &Workspace) -> Result<Transcript> {
        let caller = self.caller;
        if let Some(started_meanwhile) = transcripts::find(tx, caller.agent, &caller.key, Some(workspace.id))?
        {
            return Ok(started_meanwhile);
        }
        let is_named = |session: &Session| {
            session.workspace == *workspace && (*session.id == caller.key || session.label() == caller.key)
        };
        let mut session = match sessions::called(tx, &caller.key)?.into_iter().find(is_named) {
            Some(fork) if self.abilities.chooses_keys => fork,
            _ => sessions::create(tx, caller.agent, workspace, self.now)?,
        };
        let transcript = transcripts::create(tx, &session.id, caller.agent, &caller.key)?;
        session.transcript = Some(transcript.id);
        sessions::save(tx, &session)?;
        Ok(transcript)
    }

    /// Stops the first prompt into a conversation that a rewind has left behind. Returns whether it did.
    pub(super) fn hold_back(&self, session: &Session, transcript: &mut Transcript) -> Result<bool> {
        let is_superseded = self.abilities.keeps_own_conversation
            && session.transcript != Some(transcript.id)
            && transcript.tip != session.head.seq;
        if !is_superseded || transcript.held_back {
            return Ok(false);
        }
        transcript.held_back = true;
        self.base.store.write(|tx| transcripts::save(tx, transcript))?;
        Ok(true)
    }

    /// The caller, as the holder of claims.
    pub(super) fn reporter(&self, session: &Session) -> Reporter {
        let pid = if self.abilities.process == Process::Relays { None } else { self.caller.pid };
        Reporter { session: session.id.clone(), process: pid.and_then(sys::process_name) }
    }
}
