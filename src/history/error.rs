//! The ways in which looking at a file's past, or exporting it, fails.

use std::path::PathBuf;

use crate::error::{Cause, ErrorKind};
use crate::model::{LeftOut, RelPath};

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("{path} was not captured at checkpoint {checkpoint}, as it was {}", reason.describe())]
    LeftOutThen { path: RelPath, checkpoint: String, reason: LeftOut },
    #[error("{path} did not exist at checkpoint {checkpoint}")]
    AbsentThen { path: RelPath, checkpoint: String },
    #[error("{path}/ was a folder at checkpoint {checkpoint}")]
    FolderThen { path: RelPath, checkpoint: String },
    #[error("{path} cannot be compared, as it was not captured: it was {}", reason.describe())]
    Incomparable { path: RelPath, reason: LeftOut },
    #[error("{0} exists on neither side")]
    OnNeitherSide(RelPath),
    #[error("the workspace is a folder")]
    WholeWorkspace,
    #[error("{0} has no lines to compare: it is binary, UTF-16 or over 16 MiB")]
    NotText(RelPath),
    #[error("{0} is a folder")]
    Folder(RelPath),
    #[error("{0} was deleted")]
    Deleted(RelPath),
    #[error("there is no file {0} in the workspace")]
    NoFile(RelPath),
    #[error("{path} is not captured: it is {}", reason.describe())]
    LeftOut { path: RelPath, reason: LeftOut },
    #[error("{} is inside the store", .0.display())]
    InsideStore(PathBuf),
}

impl Cause for HistoryError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::LeftOutThen { .. }
            | Self::AbsentThen { .. }
            | Self::Incomparable { .. }
            | Self::OnNeitherSide(_)
            | Self::Deleted(_)
            | Self::NoFile(_)
            | Self::LeftOut { .. } => ErrorKind::NotFound,
            Self::FolderThen { .. } | Self::WholeWorkspace | Self::NotText(_) | Self::Folder(_) => {
                ErrorKind::Invalid
            }
            Self::InsideStore(_) => ErrorKind::Refused,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::LeftOutThen { .. } | Self::Incomparable { .. } | Self::LeftOut { .. } => {
                "`ckpt status` lists what is left out"
            }
            Self::AbsentThen { .. } => {
                "a checkpoint holds the files from just before its prompt; \
                 paths are relative to the current folder"
            }
            Self::FolderThen { .. } | Self::WholeWorkspace => "name a file in it",
            Self::OnNeitherSide(_) => "check the name; paths are relative to the current folder",
            Self::NotText(_) | Self::Folder(_) | Self::Deleted(_) => {
                "`ckpt log -- PATH` lists the turns that changed it"
            }
            Self::NoFile(_) => "check the name",
            Self::InsideStore(_) => "name a file elsewhere",
        };
        Some(hint.into())
    }
}
