//! Why a fork was not made.

use std::io;
use std::path::PathBuf;

use crate::error::{Cause, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub enum ForkError {
    #[error("a session is called \"{0}\" already")]
    NameTaken(String),
    #[error("{} exists and is not an empty folder", .0.display())]
    NotEmpty(PathBuf),
    #[error("{} is inside the workspace {}", folder.display(), workspace.display())]
    InsideWorkspace { folder: PathBuf, workspace: PathBuf },
    #[error("{} had no git commit at that moment", .0.display())]
    NoCommit(PathBuf),
    #[error("cannot run git: {0}")]
    NoGit(#[source] io::Error),
    #[error("git failed: {0}")]
    GitFailed(String),
}

impl Cause for ForkError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::NameTaken(_) => ErrorKind::Invalid,
            Self::NotEmpty(_) | Self::InsideWorkspace { .. } => ErrorKind::Refused,
            Self::NoCommit(_) | Self::NoGit(_) => ErrorKind::NotFound,
            Self::GitFailed(_) => ErrorKind::Other,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NameTaken(_) => "choose another name",
            Self::NotEmpty(_) => "name a new folder",
            Self::InsideWorkspace { .. } => "name a folder outside it, or use --worktree",
            Self::NoCommit(_) => "--into makes a plain folder",
            Self::NoGit(_) | Self::GitFailed(_) => "--into needs no git",
        };
        Some(hint.into())
    }
}
