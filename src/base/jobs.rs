//! Starts the jobs that are kept off the prompt's path, each in a process of its own.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use super::Base;
use crate::model::Workspace;
use crate::sys;
use crate::sys::lock::{self, Access};
use crate::workspace::watcher::Address;

/// A job for `ckpt background`.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Job {
    /// Takes a full snapshot, which also checks the watcher's answers.
    Scan,
    /// Watches a workspace.
    Watch,
    /// Lets sessions expire and frees space, in the whole store.
    Cleanup,
}

impl Job {
    /// Starts the job and does not wait. No job is needed for a right result, so it may fail.
    pub fn start(self, program: &Path, dir: &Path) {
        let name = clap::ValueEnum::to_possible_value(&self).unwrap_or_default();
        let mut command = Command::new(program);
        command.args(["background", name.get_name()]).arg(dir);
        // The job runs in another folder, where a relative path would mean something else.
        if let Some(home) = std::env::var_os("CKPT_HOME")
            && let Ok(home) = std::path::absolute(home)
        {
            command.env("CKPT_HOME", home);
        }
        if let Err(error) = sys::spawn_detached(&mut command) {
            tracing::warn!(job = ?self, kind = ?error.kind(), "a job could not be started");
        }
    }
}

impl Base {
    /// Starts a job for the workspace at `dir`, unless ckpt is a library in another program.
    pub fn start(&self, job: Job, dir: &Path) {
        if let Some(program) = &self.program {
            job.start(program, dir);
        }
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
