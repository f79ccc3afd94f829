//! What each background job does.

use std::path::Path;

use super::Ckpt;
use crate::base::jobs::Job;
use crate::error::Result;
use crate::locate;
use crate::snapshot::{LockedWorkspace, Reach, SnapshotOptions};
use crate::sys::watch;
use crate::upkeep::sweep;
use crate::workspace::watcher::{self, Hinting};

impl Ckpt {
    /// Does a job here and now.
    pub(crate) fn run_job(self, job: Job, dir: &Path) -> Result<()> {
        match job {
            Job::Cleanup => {
                let outcome = self.expiry().clean_up_unasked();
                // Agents delete their subagents' files after a time.
                self.usage_counter().count_all();
                outcome
            }
            Job::Sweep => sweep::run(&self.base),
            Job::CatchUp => self.transcript_reader().catch_up_on_late_lines(),
            Job::Scan => self.scan(dir),
            Job::Watch => self.watch(dir, Hinting::Always),
            Job::Observe => self.watch(dir, Hinting::OnceLarge),
        }
    }

    fn scan(&self, dir: &Path) -> Result<()> {
        let (top, _) = self.locator().find_workspace(dir)?;
        if locate::is_off_limits(&top) {
            return Ok(());
        }
        let workspace = self.registry().ensure_workspace(dir)?;
        let options = SnapshotOptions { reach: Reach::Everywhere, ..SnapshotOptions::default() };
        let locked = LockedWorkspace::new(&self.base, &workspace, None)?;
        // A session begins with this scan, so its first call finds the watcher ready.
        self.base.ensure_watcher(&workspace, None);
        locked.snapshot(&options)?;
        drop(locked);
        // A new watcher counts each folder as dirty until it has been scanned once more.
        if watch::is_supported() && self.base.is_watched(&workspace) {
            LockedWorkspace::new(&self.base, &workspace, None)?.snapshot(&options)?;
        }
        Ok(())
    }

    fn watch(self, dir: &Path, hinting: Hinting) -> Result<()> {
        let workspace = self.locator().workspace(dir)?;
        let address = self.base.watcher_address(&workspace);
        let cookie = self.base.workspace_lock_file(&workspace);
        let program = self.base.program.clone();
        // A watcher lives for hours, and must not keep the store open.
        drop(self);
        if !watch::is_supported() {
            return watcher::observe(&address, &workspace.path, &cookie);
        }
        let start_scan = || {
            if let Some(program) = &program {
                Job::Scan.start(program, &workspace.path);
            }
        };
        watcher::serve(&address, &workspace.path, &cookie, hinting, start_scan)
    }
}
