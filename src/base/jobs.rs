//! Starts the jobs that are kept off the prompt's path, each in a process of its own.

use std::path::Path;
use std::process::{Command, ExitStatus};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::Base;
use crate::model::Workspace;
use crate::sys;
use crate::sys::lock::{self, Access};
use crate::workspace::watcher::{self, Address};

/// How long a new watcher is waited for. It takes a few milliseconds, unless the machine is overloaded.
const WATCHER_START_TIME: Duration = Duration::from_secs(5);

/// A job for `ckpt background`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Job {
    /// Takes a full snapshot, which also checks the watcher's answers.
    Scan,
    /// Watches a large workspace, to spare its scans and to observe who writes.
    Watch,
    /// Watches a workspace of any size, and spares its scans only if it turns out to be large.
    Observe,
    /// Lets sessions expire and frees space, in the whole store.
    Cleanup,
    /// Frees the captures that were dropped, and evicts data that is over its limit.
    Sweep,
    /// Reads what an agent writes to its transcript only after the last hook of a turn.
    CatchUp,
}

impl Job {
    /// Starts the job and does not wait. No job is needed for a safe result, so it may fail.
    ///
    /// The thread that it returns ends with the job.
    pub fn start(self, program: &Path, dir: &Path) -> Option<JoinHandle<std::io::Result<ExitStatus>>> {
        let name = clap::ValueEnum::to_possible_value(&self).unwrap_or_default();
        let mut command = Command::new(program);
        command.args(["background", name.get_name()]).arg(dir);
        // The job runs in another folder, where a relative path would mean something else.
        if let Some(home) = std::env::var_os("CKPT_HOME")
            && let Ok(home) = std::path::absolute(home)
        {
            command.env("CKPT_HOME", home);
        }
        let started = sys::spawn_detached(&mut command);
        if let Err(error) = &started {
            tracing::warn!(job = ?self, kind = ?error.kind(), "a job could not be started");
        }
        started.ok()
    }
}

impl Base {
    /// Starts a job for the workspace at `dir`, unless ckpt is a library in another program.
    pub fn start(&self, job: Job, dir: &Path) {
        if let Some(program) = &self.program {
            job.start(program, dir);
        }
    }

    /// Starts a watcher where one can run and none does, and waits until it takes calls.
    /// Returns whether it started one.
    pub fn ensure_watcher(&self, workspace: &Workspace, deadline: Option<Instant>) -> bool {
        let Some(program) = &self.program else { return false };
        let address = self.watcher_address(workspace);
        if !self.settings.capture.watcher
            || address.is_listening()
            || !watcher::can_observe(&workspace.path, &address)
        {
            return false;
        }
        let Some(job) = Job::Observe.start(program, &workspace.path) else { return false };
        let given_up_at = Instant::now() + WATCHER_START_TIME;
        let deadline = deadline.map_or(given_up_at, |deadline| deadline.min(given_up_at));
        while !address.is_listening() && !job.is_finished() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        true
    }

    pub fn watcher_address(&self, workspace: &Workspace) -> Address {
        Address { folder: self.lock_file(""), workspace: workspace.id }
    }

    /// Whether a watcher is running for `workspace`.
    pub fn is_watched(&self, workspace: &Workspace) -> bool {
        let path = self.watcher_address(workspace).lock();
        path.exists() && matches!(lock::acquire(&path, Access::Shared, Some(Instant::now())), Ok(None))
    }
}
