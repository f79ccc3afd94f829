//! Finds the session that a caller means, and tells whether it has been left behind.

use std::collections::BTreeSet;

use super::Recorder;
use super::workspaces::Registry;
use crate::agents::abilities::Process;
use crate::error::Result;
use crate::locate::{self, Locator};
use crate::model::{Call, Event, OutsideFile, RelPath, Session, Transcript, Workspace, Writes, path_to_text};
use crate::ownership::Reporter;
use crate::store::{Tx, sessions, transcripts};
use crate::sys;
use crate::workspace::git;

/// The paths that a call says it writes.
#[derive(Default)]
pub struct NamedPaths {
    /// `None` if it can write any.
    pub inside: Option<BTreeSet<RelPath>>,
    pub outside: Vec<OutsideFile>,
}

impl Recorder<'_> {
    /// Returns the transcript by which the caller knows its session, starting one if the events do.
    pub(super) fn transcript(&self) -> Result<Option<Transcript>> {
        let caller = self.caller;
        let db = &self.base.store.db;
        let latest = transcripts::find(db, caller.agent, &caller.key, None)?;
        let found = Registry::new(self.base)
            .follow_move(&caller.dir)
            .and_then(|()| Locator::new(self.base).find_workspace(&caller.dir));
        let (top, workspace) = match found {
            // The agent has deleted the folder that it was in.
            Err(_) if latest.is_some() && caller.transcript.is_some() => return Ok(latest),
            found => found?,
        };
        if let Some(workspace) = &workspace
            && let Some(transcript) = transcripts::find(db, caller.agent, &caller.key, Some(workspace.id))?
        {
            return Ok(Some(transcript));
        }
        // An agent that steps into a nested repository is still in its workspace.
        if let Some(latest) = latest
            && caller.transcript.is_some()
            && !git::is_linked_worktree(&top)
        {
            let home = sessions::get(db, &latest.session)?.workspace.path;
            if top != home && top.starts_with(&home) && !locate::is_off_limits(&home) {
                return Ok(Some(latest));
            }
        }
        if !self.has(|event| matches!(event, Event::Prompt(_) | Event::ToolStart(_) | Event::Message(..))) {
            return Ok(None);
        }
        let workspace = Registry::new(self.base).ensure_workspace(&top)?;
        self.base.store.write(|tx| self.start_session(tx, &workspace)).map(Some)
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
        let is_superseded = self.abilities.keeps_own_conversation()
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

    pub(super) fn named_paths(&self, workspace: &Workspace, call: &Call) -> NamedPaths {
        let Writes::Paths(paths) = &call.writes else { return NamedPaths::default() };
        let mut inside = BTreeSet::new();
        let mut outside = Vec::new();
        for path in paths {
            // A tool may replace a symlink, or write through it.
            inside.extend(workspace.path_of(&self.caller.dir, path));
            let real = sys::resolve(&self.caller.dir.join(path));
            if let Some(path) = RelPath::within(&workspace.path, &real) {
                inside.insert(path);
            } else {
                outside.push(OutsideFile { path: path_to_text(&real).into_owned(), existed: real.exists() });
            }
        }
        NamedPaths { inside: Some(inside), outside }
    }
}
