//! Work that is kept off the prompt's path, each job in a process of its own.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use super::Ckpt;
use crate::error::Result;
use crate::locate;
use crate::model::Workspace;
use crate::snapshot::{Reach, SnapshotOptions};
use crate::sys::lock::{self, Access};
use crate::sys::{self};
use crate::workspace::watcher::{self, Address};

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
    fn start(self, program: &Path, dir: &Path) {
        let name = clap::ValueEnum::to_possible_value(&self).unwrap_or_default();
        let _ = sys::spawn_detached(
            Command::new(program).args(["background", name.get_name()]).arg(dir).envs(
                // The job runs in another folder, where a relative path would mean something else.
                std::env::var_os("CKPT_HOME")
                    .and_then(|home| Some(("CKPT_HOME", std::path::absolute(home).ok()?))),
            ),
        );
    }
}

impl Ckpt {
    /// Starts a job for the workspace at `dir`, unless ckpt is a library in another program.
    pub(crate) fn start(&self, job: Job, dir: &Path) {
        if let Some(program) = &self.program {
            job.start(program, dir);
        }
    }

    /// Does a job here and now.
    pub(crate) fn work(self, job: Job, dir: &Path) -> Result<()> {
        match job {
            Job::Cleanup => self.clean_up_unasked(),
            Job::Scan if locate::is_off_limits(&self.find_workspace(dir)?.0) => Ok(()),
            Job::Scan => {
                let workspace = self.ensure_workspace(dir)?;
                let scan = || {
                    self.snapshot(
                        &self.lock(&workspace, None)?,
                        &SnapshotOptions { reach: Reach::Everywhere, ..Default::default() },
                    )
                };
                scan()?;
                // A new watcher counts each folder as dirty until it has been scanned once more.
                if self.is_watched(&workspace) { scan().map(drop) } else { Ok(()) }
            }
            Job::Watch => {
                let workspace = self.workspace(dir)?;
                let (address, cookie, program) = (
                    self.watcher_address(&workspace),
                    self.workspace_lock_file(&workspace),
                    self.program.clone(),
                );
                drop(self);
                watcher::serve(&address, &workspace.path, &cookie, || {
                    program.iter().for_each(|program| Job::Scan.start(program, &workspace.path))
                })
            }
        }
    }

    pub(crate) fn watcher_address(&self, workspace: &Workspace) -> Address {
        Address { folder: self.lock_file(""), workspace: workspace.id }
    }

    /// Whether a watcher is running for `workspace`.
    pub(crate) fn is_watched(&self, workspace: &Workspace) -> bool {
        let path = self.watcher_address(workspace).lock();
        path.exists() && matches!(lock::acquire(&path, Access::Shared, Some(Instant::now())), Ok(None))
    }
}
