//! Why a bundle or a backup is not imported.

use std::path::PathBuf;

use crate::error::{Cause, Error, ErrorKind};
use crate::model::{RelPath, SessionId};

#[derive(Debug, thiserror::Error)]
pub enum ImportError {
    #[error("cannot import {}: {}", path.display(), source.said_of_a_file())]
    Unusable { path: PathBuf, source: Error },
    #[error("ckpt never records the files of / or of the home folder")]
    OffLimits,
}

impl Cause for ImportError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::Unusable { source, .. } if source.kind() == ErrorKind::NewerFormat => {
                ErrorKind::NewerFormat
            }
            Self::Unusable { .. } => ErrorKind::Invalid,
            Self::OffLimits => ErrorKind::Refused,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::Unusable { source, .. } if source.kind() == ErrorKind::NewerFormat => source.hint()?,
            Self::Unusable { .. } => {
                "nothing was imported; make the file again with `ckpt export -o FILE` or `ckpt backup FILE`"
            }
            Self::OffLimits => "give --workspace a project's own folder",
        };
        Some(hint.into())
    }
}

/// Something in the file that ckpt would never have written.
#[derive(Debug, thiserror::Error)]
pub enum Flaw {
    #[error("session \"{session:.40}\" has {flaw}")]
    InSession { session: SessionId, flaw: SessionFlaw },
    #[error("a git commit in it is not hexadecimal")]
    Commit,
    #[error("the files at \"{0}\" do not form a tree")]
    NotATree(RelPath),
    #[error("it holds the path \"{0:.200}\", which ckpt never writes")]
    Path(RelPath),
}

#[derive(Debug, thiserror::Error)]
pub enum SessionFlaw {
    #[error("an id that ckpt never gives")]
    Id,
    #[error("an agent that this ckpt does not know")]
    Agent,
    #[error("a number that is out of range")]
    Number,
    #[error("a conversation that is not a tree")]
    NotATree,
    #[error("a checkpoint whose name cannot be typed")]
    CheckpointName,
}

impl Cause for Flaw {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Invalid
    }

    fn hint(&self) -> Option<String> {
        None
    }
}
