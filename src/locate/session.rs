//! Finds the session that someone means.

use std::path::Path;

use super::{Intent, LocateError, is_off_limits};
use crate::base::Ckpt;
use crate::error::Result;
use crate::model::{SHELL, Session};
use crate::store::{sessions, transcripts};

impl Ckpt {
    /// Returns the sessions of the workspace that holds `dir`, most recently active first.
    pub fn sessions(&self, dir: impl AsRef<Path>) -> Result<Vec<Session>> {
        self.follow_move(dir.as_ref())?;
        match self.find_workspace(dir.as_ref())?.1 {
            Some(workspace) => sessions::list(&self.store.db, Some(workspace.id)),
            None => Ok(Vec::new()),
        }
    }

    /// Like [`Self::sessions`], followed by those of the workspaces inside this one, such as its worktrees.
    pub(crate) fn sessions_in_and_below(&self, dir: &Path) -> Result<Vec<Session>> {
        let mut found = self.sessions(dir)?;
        let (top, _) = self.find_workspace(dir)?;
        if !is_off_limits(&top) {
            found.extend(sessions::below(&self.store.db, &top)?);
        }
        Ok(found)
    }

    /// Returns the session with this id, unique prefix, name or agent's id.
    ///
    /// Where several match, one in the workspace that holds `dir` wins.
    pub fn session(&self, dir: impl AsRef<Path>, name: &str) -> Result<Session> {
        let mut found = sessions::called(&self.store.db, name)?;
        if found.is_empty() && !name.is_empty() {
            found = sessions::resembling(&self.store.db, name)?;
        }
        if found.len() > 1
            && let Some(here) = self.find_workspace(dir.as_ref())?.1
            && found.iter().any(|session| session.workspace.id == here.id)
        {
            found.retain(|session| session.workspace.id == here.id);
        }
        match &found[..] {
            [] => Err(LocateError::NoSession(name.to_owned()).into()),
            [only] => self.caught_up(only),
            several => {
                Err(LocateError::SeveralMatch { name: name.to_owned(), labels: labels(several) }.into())
            }
        }
    }

    /// Returns the session that `agent` calls `key` in the workspace that holds `dir`.
    pub(crate) fn session_of_agent(&self, dir: &Path, agent: &str, key: &str) -> Result<Option<Session>> {
        let db = &self.store.db;
        let Some(workspace) = self.find_workspace(dir)?.1 else { return Ok(None) };
        let Some(transcript) = transcripts::find(db, agent, key, Some(workspace.id))? else {
            return Ok(None);
        };
        self.caught_up(&sessions::get(db, &transcript.session)?).map(Some)
    }

    /// Returns the session that a command in `dir` means when it names none, if there is any.
    pub(crate) fn find_current(&self, dir: &Path, intent: Intent) -> Result<Option<Session>> {
        let mut all = self.sessions(dir)?;
        let open: Vec<Session> = all.iter().filter(|session| session.is_open()).cloned().collect();
        if intent == Intent::Change && open.len() > 1 {
            return Err(LocateError::SeveralOpen(labels(&open)).into());
        }
        // A command that was run on the side does not take the place of a conversation that goes on.
        let steps_aside =
            |session: &Session| session.agent == SHELL && open.iter().any(|other| other.id != session.id);
        all.sort_by_key(|session| (session.trashed_at.is_some(), steps_aside(session)));
        all.first().map(|session| self.caught_up(session)).transpose()
    }

    /// Like [`Self::find_current`], where there has to be one.
    pub(crate) fn current(&self, dir: &Path, intent: Intent) -> Result<Session> {
        self.find_current(dir, intent)?.ok_or_else(|| self.nothing_recorded(dir))
    }
}

fn labels(sessions: &[Session]) -> String {
    sessions.iter().take(8).map(Session::label).collect::<Vec<_>>().join(", ")
}
