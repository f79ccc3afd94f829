//! Is this folder protected, and what is left out.

mod agent;
mod evidence;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;

pub use agent::AgentStatus;
pub use evidence::Evidence;

use crate::agents::setup::Problem;
use crate::base::Base;
use crate::error::Result;
use crate::locate::{self, Locator};
use crate::model::{LeftOut, RelPath, State, Workspace, serialize_path, some_of};
use crate::snapshot::{LockedWorkspace, SnapshotError, SnapshotOptions, View};
use crate::store::{Store, rewinds, snapshots};

/// How long the trial snapshot may take.
const TRIAL_TIME: Duration = Duration::from_secs(16);

/// A larger WAL means that some reader has not let go for a long time.
const SWOLLEN_WAL_BYTES: u64 = 64 << 20;

#[derive(Serialize)]
pub struct Status {
    /// Snapshots work, and so do the hooks of the agent that was used here last.
    pub protected: bool,
    /// Nothing is known to be wrong, but no recorded prompt shows that hooks run here.
    pub unconfirmed: bool,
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

/// Finds out whether a folder is protected. It never writes.
pub struct Inspector<'a> {
    base: &'a Base,
}

impl<'a> Inspector<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Reports on the workspace that holds `dir`. One that has a history gets a trial snapshot.
    pub fn status(&self, dir: &Path) -> Result<Status> {
        let (top, known) = Locator::new(self.base).find_workspace(dir)?;
        let file = Store::file_in(&self.base.store.dir);
        let mut status = Status {
            protected: !locate::is_off_limits(&top),
            unconfirmed: false,
            workspace: top,
            sessions: Locator::new(self.base).sessions(dir)?.len(),
            files: None,
            left_out: BTreeMap::new(),
            watcher: if self.base.settings.capture.watcher { "not running" } else { "off" },
            agents: Vec::new(),
            store_bytes: file.metadata().map_or(0, |file| file.len()) + self.base.store.wal_bytes(),
            store: file,
            problems: self.base.settings_problem.iter().map(Problem::from).collect(),
        };
        if !status.protected {
            status.problem(
                "ckpt never records the files of / or of the home folder",
                "start in a project's own folder",
            );
        } else if let Some(workspace) = &known {
            self.inspect_workspace(workspace, &mut status)?;
        }
        self.inspect_agents(dir, known.as_ref(), &mut status)?;
        if status.agents.iter().all(|agent| !agent.found) {
            status.problem(
                "no coding agent was found",
                "`ckpt install AGENT` sets one up; `ckpt run -- COMMAND` and `ckpt save` need none",
            );
        }
        if self.base.store.wal_bytes() > SWOLLEN_WAL_BYTES {
            status.problem(
                "the store's write-ahead log cannot shrink",
                "close the program that keeps a query on the store open",
            );
        }
        Ok(status)
    }

    /// Goes through a snapshot without storing it, and returns what it would hold.
    fn try_snapshot(&self, workspace: &Workspace) -> Result<BTreeMap<RelPath, State>> {
        if workspace.is_gone() {
            return Err(SnapshotError::FolderGone(workspace.path.clone()).into());
        }
        let deadline = Some(Instant::now() + TRIAL_TIME);
        let locked = LockedWorkspace::new(self.base, workspace, deadline)?;
        locked.check_store_takes_more()?;
        let survey = locked.survey(&SnapshotOptions { deadline, ..SnapshotOptions::looking() })?;
        survey.look()?.below(&RelPath::ROOT)
    }

    fn inspect_workspace(&self, workspace: &Workspace, status: &mut Status) -> Result<()> {
        let db = &self.base.store.db;
        let all = match self.try_snapshot(workspace) {
            Ok(all) => all,
            Err(error) => {
                status.protected = false;
                status.problems.push(Problem::from(&error.context("snapshots fail")));
                View::of_stored(db, workspace).below(&RelPath::ROOT)?
            }
        };
        if rewinds::unfinished(db, workspace.id)?.is_some() {
            status.problem(
                "a rewind was interrupted",
                "`ckpt rewind --continue` finishes it, and `ckpt undo` takes it back",
            );
        }
        if self.base.is_watched(workspace) && self.base.settings.capture.watcher {
            status.watcher = "running";
        }
        if all.is_empty() && snapshots::last_complete(db, workspace.id)?.is_none() {
            return Ok(());
        }
        status.files = Some(all.iter().filter(|(_, state)| state.blob().is_some()).count());
        for (path, state) in all {
            if let Some(reason) = state.left_out() {
                status.left_out.entry(reason).or_default().push(path);
            }
        }
        if let Some(paths) = status.left_out.get(&LeftOut::Unreadable) {
            let problem = format!("cannot read {}", some_of(paths.iter()));
            status.problem(problem, "make it readable, or name it in a .ckptignore");
        }
        Ok(())
    }
}

impl Status {
    fn problem(&mut self, problem: impl Into<String>, fix: impl Into<String>) {
        self.problems.push(Problem::new(problem, fix));
    }
}
