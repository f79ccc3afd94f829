//! A workspace that is locked, and the snapshots that are taken of it.
//!
//! A snapshot starts as a [`Survey`], which only finds what differs. Committing the survey stores the
//! new content and the differences. Looking at it instead gives a [`View`], and stores nothing.
//!
//! A snapshot that is cut short keeps its progress, but is not complete, and no checkpoint
//! ever points at it.

mod announce;
mod cache;
mod capture;
mod compare;
mod data;
mod exceptions;
mod folder;
pub mod growth;
mod outside;
mod owners;
mod reach;
mod refs;
mod survey;
mod timeline;
mod unsaved;
mod view;
mod watching;

use std::collections::HashSet;
use std::fs::File;
use std::path::PathBuf;
use std::time::Instant;

pub use announce::take_data_news;
pub use cache::have_looked_at_again;
pub use folder::{make_folder_again, note_folder};
pub use outside::drop_untouched;
pub use reach::Reach;
pub use survey::Survey;
pub use unsaved::Unsaved;
pub use view::View;

use crate::base::Base;
use crate::error::{Cause, ErrorKind, Result};
use crate::model::{Named, RelPath, SnapshotId, Workspace};
use crate::ownership::Ledger;
use crate::sys::lock::{self, Access};

#[derive(Debug, thiserror::Error)]
pub enum SnapshotError {
    #[error("ckpt never records the files of / or of the home folder")]
    OffLimits,
    #[error("another snapshot or rewind of this workspace is still running")]
    Locked,
    #[error("the folder {} is gone", .0.display())]
    FolderGone(PathBuf),
    #[error("the snapshot ran out of time")]
    OutOfTime,
    #[error("the store's disk has less than 1 GiB free")]
    DiskNearlyFull,
    #[error("{0} changed just now")]
    ChangedMeanwhile(RelPath),
}

impl Cause for SnapshotError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::OffLimits => ErrorKind::Refused,
            Self::FolderGone(_) => ErrorKind::NotFound,
            Self::DiskNearlyFull => ErrorKind::NoSpace,
            Self::Locked | Self::OutOfTime | Self::ChangedMeanwhile(_) => ErrorKind::Busy,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::OffLimits => "start in a project's own folder",
            Self::Locked => "checkpoints go on once it is done",
            Self::FolderGone(_) => "if it was moved, go on in its new place",
            Self::OutOfTime => "it goes on in the background; a .ckptignore leaves bulky folders out",
            Self::DiskNearlyFull => "free some space, for instance with `ckpt cleanup`",
            Self::ChangedMeanwhile(_) => "stop the program that writes there, then try again",
        };
        Some(hint.into())
    }
}

/// What a snapshot does about the workspace's claims.
#[derive(Clone, Default)]
pub enum Claims {
    /// It gives up on those whose process has ended, and ends those that it has served.
    #[default]
    Settle,
    /// Likewise, starting from these.
    SettleFrom(Ledger),
    /// It leaves them as they are, so that every change gets the owner that it would have got anyway.
    Leave,
}

#[derive(Clone, Default)]
pub struct SnapshotOptions {
    pub deadline: Option<Instant>,
    pub reach: Reach,
    /// Paths to capture even if they are ignored: an edit tool's as source, a rewind's as what they are.
    pub wanted: Vec<RelPath>,
    /// What a command that is about to run names. It is captured even beyond the limits on data.
    pub named: Vec<Named<RelPath>>,
    /// Someone waits at a prompt, so most of any new data is left to a background job.
    pub is_prompt: bool,
    /// A call that may write anywhere begins after this snapshot, in the agent with this process id.
    pub observe: Option<u32>,
    /// Files to read whatever their stat says.
    pub reread: HashSet<RelPath>,
    /// It serves a rewind, which may be how the user frees a full disk or gets a folder back.
    pub for_rewind: bool,
    pub claims: Claims,
}

impl SnapshotOptions {
    /// For a command that needs the present in the store only to show it.
    pub fn looking() -> Self {
        Self { claims: Claims::Leave, ..Self::default() }
    }
}

/// The right to scan and to write one workspace.
pub struct LockedWorkspace<'a> {
    base: &'a Base,
    pub workspace: Workspace,
    file: File,
    _content: File,
}

impl<'a> LockedWorkspace<'a> {
    /// Waits until no other scan or rewind is at work in `workspace`.
    pub fn new(base: &'a Base, workspace: &Workspace, deadline: Option<Instant>) -> Result<Self> {
        let path = base.workspace_lock_file(workspace);
        let file = lock::acquire(&path, Access::Exclusive, deadline)?.ok_or(SnapshotError::Locked)?;
        let content = base.lock_content(Access::Shared, deadline)?;
        Ok(Self { base, workspace: workspace.clone(), file, _content: content })
    }

    /// Fails as storing a snapshot would, if the store cannot be written or its disk is nearly full.
    pub fn check_store_takes_more(&self) -> Result<()> {
        capture::check_spare_room(&self.base.store)?;
        self.base.store.write(|_| Ok(()))
    }

    /// Finds what differs from the last snapshot.
    pub fn survey(&self, options: &SnapshotOptions) -> Result<Survey<'_>> {
        Survey::new(self, options)
    }

    /// Returns the snapshot that holds the workspace as it is now.
    pub fn snapshot(&self, options: &SnapshotOptions) -> Result<SnapshotId> {
        self.survey(options)?.commit()
    }
}
