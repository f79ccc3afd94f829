//! Is this folder protected, and what is left out.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::snapshot::SnapshotOptions;
use super::{Ckpt, locate};
use crate::agents::setup::Hooks;
use crate::agents::{self, Agent};
use crate::error::{Error, Result};
use crate::model::{LeftOut, RelPath, SnapshotId, Time, Workspace, serialize_path};
use crate::store::{Store, rewinds, sessions, snapshots, versions};

/// How long the trial snapshot may take.
const TRIAL_TIME: Duration = Duration::from_secs(16);

/// A larger WAL means that some reader has not let go for a long time.
const SWOLLEN_WAL_BYTES: u64 = 64 << 20;

#[derive(Serialize)]
pub struct Status {
    /// Some agent's prompts are checkpointed here, and snapshots work.
    pub protected: bool,
    #[serde(serialize_with = "serialize_path")]
    pub workspace: PathBuf,
    pub sessions: usize,
    /// How many the latest snapshot holds; `None` before the first.
    pub files: Option<usize>,
    pub left_out: BTreeMap<LeftOut, Vec<RelPath>>,
    pub watcher: &'static str,
    pub agents: Vec<AgentStatus>,
    #[serde(serialize_with = "serialize_path")]
    pub store: PathBuf,
    pub store_bytes: u64,
    pub problems: Vec<Problem>,
}

#[derive(Serialize)]
pub struct AgentStatus {
    pub agent: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    /// The user seems to have it.
    pub found: bool,
    pub installed: bool,
    /// It will run the hooks.
    pub trusted: bool,
    /// In this workspace.
    pub last_event: Option<Time>,
}

#[derive(Serialize)]
pub struct Problem {
    pub problem: String,
    pub fix: String,
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        Self {
            problem: error.to_string(),
            fix: error.hint().unwrap_or("remove the cause, then try again").to_owned(),
        }
    }
}

impl Ckpt {
    /// Reports on the workspace that holds `dir`. One that has a history gets a trial snapshot.
    pub(crate) fn status(&self, dir: &Path) -> Result<Status> {
        let (top, known) = self.find_workspace(dir)?;
        let file = Store::file_in(&self.store.dir);
        let mut status = Status {
            protected: !locate::is_off_limits(&top),
            workspace: top,
            sessions: self.sessions(dir)?.len(),
            files: None,
            left_out: BTreeMap::new(),
            watcher: if self.settings.capture.watcher { "not running" } else { "off" },
            agents: Vec::new(),
            store_bytes: file.metadata().map_or(0, |file| file.len()) + self.store.wal_bytes(),
            store: file,
            problems: self.settings_problem.iter().map(Problem::from).collect(),
        };
        if !status.protected {
            status.problem(
                "ckpt never records the files of / or of the home folder",
                "start in a project's own folder",
            );
        } else if let Some(workspace) = &known {
            self.inspect_workspace(workspace, &mut status)?;
        }
        for agent in agents::ALL {
            let last_event = known
                .as_ref()
                .map(|workspace| sessions::last_event(&self.store.db, workspace.id, agent.name()))
                .transpose()?;
            status.add_agent(*agent, last_event.flatten());
        }
        if status.agents.iter().all(|agent| !agent.found) {
            status.problem(
                "no coding agent was found",
                "`ckpt install AGENT` sets one up; `ckpt run` and `ckpt save` need none",
            );
        }
        if self.store.wal_bytes() > SWOLLEN_WAL_BYTES {
            status.problem(
                "the store's write-ahead log cannot shrink",
                "close the program that keeps a query on the store open",
            );
        }
        status.protected &= status.agents.iter().any(|agent| agent.trusted);
        Ok(status)
    }

    fn inspect_workspace(&self, workspace: &Workspace, status: &mut Status) -> Result<()> {
        let db = &self.store.db;
        let deadline = Some(Instant::now() + TRIAL_TIME);
        let trial = self
            .lock(workspace, deadline)
            .and_then(|lock| self.snapshot(&lock, &SnapshotOptions { deadline, ..Default::default() }));
        if let Err(error) = trial {
            status.protected = false;
            status.problems.push(Problem::from(&error.context("snapshots fail")));
        }
        if rewinds::unfinished(db, workspace.id)?.is_some() {
            status.problem(
                "a rewind was interrupted",
                "`ckpt rewind --continue` finishes it, and `ckpt undo` takes it back",
            );
        }
        if self.is_watched(workspace) && self.settings.capture.watcher {
            status.watcher = "running";
        }
        if snapshots::last_complete(db, workspace.id)?.is_none() {
            return Ok(());
        }
        let all = versions::below(db, workspace.id, &RelPath::ROOT, SnapshotId::LATEST)?;
        status.files = Some(all.iter().filter(|(_, state)| state.blob().is_some()).count());
        for (path, reason) in all.into_iter().filter_map(|(path, state)| Some((path, state.left_out()?))) {
            status.left_out.entry(reason).or_default().push(path);
        }
        if let Some(paths) = status.left_out.get(&LeftOut::Unreadable) {
            let problem = format!("cannot read {}", super::rewind::some_of(paths.iter()));
            status.problem(problem, "make it readable, or name it in a .ckptignore");
        }
        Ok(())
    }
}

impl Status {
    fn problem(&mut self, problem: impl Into<String>, fix: impl Into<String>) {
        self.problems.push(Problem { problem: problem.into(), fix: fix.into() });
    }

    fn add_agent(&mut self, agent: &dyn Agent, last_event: Option<Time>) {
        let (found, install) = (agent.is_present(), format!("run `ckpt install {}`", agent.name()));
        let hooks = agent.hooks();
        match &hooks {
            Ok(Hooks::Missing) if found => {
                self.problem(format!("{} has no hooks of ckpt", agent.title()), install)
            }
            Ok(Hooks::Ready(program)) if !program.is_file() => self.problem(
                format!("{}'s hooks call {}, which is gone", agent.title(), program.display()),
                install,
            ),
            Ok(Hooks::Blocked { problem, fix }) => self.problem(problem, fix),
            Err(error) => self.problems.push(error.into()),
            Ok(_) => {}
        }
        let (installed, trusted) = (
            matches!(hooks, Ok(Hooks::Ready(_) | Hooks::Blocked { .. })),
            matches!(&hooks, Ok(Hooks::Ready(program)) if program.is_file()),
        );
        self.agents.push(AgentStatus {
            agent: agent.name(),
            title: agent.title(),
            found,
            installed,
            trusted,
            last_event,
        });
    }
}
