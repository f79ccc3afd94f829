//! Why a summary was not put in place.

use std::process::ExitStatus;

use crate::error::{Cause, ErrorKind};

/// What to do when the summarizer does not work.
pub const TRY_ANOTHER_WAY: &str = "try again, give --summary, or set summarizer.command";

#[derive(Debug, thiserror::Error)]
pub enum SummaryError {
    #[error("nothing was changed, because {0}")]
    BadSettings(String),
    #[error("{0}")]
    TurnRunning(String),
    #[error("there is no message {0} to summarize")]
    NothingSelected(String),
    #[error("checkpoint {0} is not in the active conversation: it was rewound or summarized")]
    NotActive(String),
    #[error("nothing was changed, because the conversation moved on while the summary was written")]
    MovedOn,
    #[error("the summarizer gave no answer in time")]
    OutOfTime,
    #[error("the summarizer failed ({status}): {cause}")]
    Failed { status: ExitStatus, cause: String },
    #[error("the summary is empty")]
    Empty,
}

impl Cause for SummaryError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::BadSettings(_) | Self::Empty => ErrorKind::Invalid,
            Self::TurnRunning(_) | Self::MovedOn | Self::OutOfTime => ErrorKind::Busy,
            Self::NothingSelected(_) | Self::NotActive(_) => ErrorKind::NotFound,
            Self::Failed { .. } => ErrorKind::Other,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::BadSettings(_) => "correct the settings, or give --summary",
            Self::TurnRunning(_) => "wait for its end, or interrupt it",
            Self::NothingSelected(_) => "checkpoint N is the moment just before prompt N",
            Self::NotActive(_) => "name a later one, or `ckpt undo` first",
            Self::MovedOn => "run it again",
            Self::OutOfTime => "raise summarizer.timeout, or give --summary",
            Self::Failed { .. } => TRY_ANOTHER_WAY,
            Self::Empty => "try again, or give one with --summary",
        };
        Some(hint.into())
    }
}
