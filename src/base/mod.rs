//! What a user can do, a file for each. These own the transactions, and never print.

pub mod jobs;

use std::fs::File;
use std::path::PathBuf;
use std::time::Instant;

use crate::snapshot::{LockedWorkspace, SnapshotOptions};

use crate::config::{Locations, Settings};
use crate::error::{Error, Result};
use crate::model::{Session, SnapshotId, Workspace};
use crate::store::Store;
use crate::sys::lock::{self, Access};
use crate::sys::{self};

/// An open store, with the user's settings.
pub struct Ckpt {
    pub(crate) store: Store,
    pub(crate) settings: Settings,
    /// Why some settings are not in force. Nothing is deleted meanwhile.
    pub(crate) settings_problem: Option<Error>,
    /// The ckpt program, if background work may be started with it.
    pub(crate) program: Option<PathBuf>,
    /// Told how many of how many bytes or files a long job has done.
    pub(crate) progress: Box<dyn Fn(u64, u64) + Send + Sync>,
}

impl Ckpt {
    /// Opens the user's store, making it on first use.
    pub fn open() -> Result<Self> {
        Self::open_at(Locations::of_user()?)
    }

    /// Opens the store in the given place, making it on first use.
    pub fn open_at(locations: Locations) -> Result<Self> {
        let locks = locations.store.join("locks");
        if !locks.is_dir() {
            sys::create_private_folder(&locks)?;
        }
        sys::check_store_volume(&locations.store)?;
        let store = Store::open(&locations.store, sys::open_private)?;
        let (settings, settings_problem) = match Settings::load(&locations.settings) {
            Ok(settings) => (settings, None),
            Err(problem) => (Settings::salvage(&locations.settings), Some(problem)),
        };
        Ok(Self { store, settings, settings_problem, program: None, progress: Box::new(|_, _| {}) })
    }

    pub(crate) fn lock_file(&self, name: impl AsRef<std::path::Path>) -> PathBuf {
        self.store.dir.join("locks").join(name)
    }

    pub(crate) fn workspace_lock_file(&self, workspace: &Workspace) -> PathBuf {
        self.lock_file(format!("workspace-{}", workspace.id))
    }

    /// Waits until no other scan or rewind is at work in `workspace`.
    pub(crate) fn lock(
        &self,
        workspace: &Workspace,
        deadline: Option<Instant>,
    ) -> Result<LockedWorkspace<'_>> {
        LockedWorkspace::new(self, workspace, deadline)
    }

    /// Returns the snapshot that holds a workspace as it is now.
    pub(crate) fn snapshot(&self, locked: &LockedWorkspace, options: &SnapshotOptions) -> Result<SnapshotId> {
        locked.snapshot(options)
    }

    /// Shared, this keeps cleanup from freeing blobs that no row refers to yet.
    pub(crate) fn lock_content(&self, access: Access, deadline: Option<Instant>) -> Result<File> {
        lock::acquire(&self.lock_file("content"), access, deadline)?.ok_or_else(|| {
            Error::new("another ckpt is busy with the store").with_hint("try again in a moment")
        })
    }
}

impl Session {
    /// Whether its agent's process lives.
    pub fn is_open(&self) -> bool {
        self.process.as_deref().is_some_and(sys::is_alive)
    }

    /// Notes that it is in use, which also takes it out of the trash.
    pub(crate) fn touch(&mut self) {
        (self.last_active_at, self.trashed_at, self.announced_at) = (crate::model::Time::now(), None, None);
    }
}
