//! The ways in which cleanup, `forget` and backups fail.

use std::path::PathBuf;

use indicatif::DecimalBytes;

use super::commands::{ckpt_in, command_to_capture_again};
use crate::error::{Cause, ErrorKind};
use crate::model::{RelPath, Workspace};

#[derive(Debug, thiserror::Error)]
pub enum UpkeepError {
    #[error("nothing is cleaned up while {problem}")]
    UnreadableSettings { problem: String, fix: Option<String> },
    #[error("another program keeps reading the store, so its log cannot be emptied")]
    HeldByReader,
    #[error(
        "traces may be left in the store's file, as rewriting it takes {} of free disk",
        DecimalBytes(*needed)
    )]
    NoRoomToWipe { needed: u64 },
    #[error("{} exists, and is not an earlier backup", .0.display())]
    NotABackup(PathBuf),
    #[error("{} has been used as a store, and its log is still beside it", .0.display())]
    BackupHasLog(PathBuf),
}

impl Cause for UpkeepError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::UnreadableSettings { .. } => ErrorKind::Invalid,
            Self::HeldByReader => ErrorKind::Busy,
            Self::NoRoomToWipe { .. } => ErrorKind::NoSpace,
            Self::NotABackup(_) | Self::BackupHasLog(_) => ErrorKind::Refused,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::UnreadableSettings { fix, .. } => fix.as_deref().unwrap_or("correct the settings file"),
            Self::HeldByReader => {
                "let a backup or a query finish, or close a sqlite3 shell that has a transaction open; \
                 then run `ckpt cleanup`"
            }
            Self::NoRoomToWipe { .. } => "free that much, then run `ckpt cleanup`",
            Self::NotABackup(_) => "name a new file",
            Self::BackupHasLog(_) => "name a new file, or delete it together with its -wal and -shm files",
        };
        Some(hint.into())
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ForgetError {
    #[error("session {label} is open, and would be recorded again")]
    SessionOpen { label: String },
    #[error("nothing was forgotten, because a rewind in {} is not finished", .0.path.display())]
    UnfinishedRewind(Workspace),
    #[error("the text was removed {times} times, and each time it was recorded again")]
    RecordedAgain { times: usize },
    #[error("{0:?} names no file in the workspace")]
    NotAGlob(String),
    #[error("no stored file of {} matches {glob}", workspace.display())]
    NoMatch { workspace: PathBuf, glob: RelPath },
    #[error("{glob} is not among the forgotten paths")]
    NotForgotten { workspace: Workspace, glob: RelPath, forgotten: Vec<RelPath> },
}

impl Cause for ForgetError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::SessionOpen { .. } | Self::UnfinishedRewind(_) => ErrorKind::Refused,
            Self::RecordedAgain { .. } => ErrorKind::Busy,
            Self::NotAGlob(_) => ErrorKind::Invalid,
            Self::NoMatch { .. } | Self::NotForgotten { .. } => ErrorKind::NotFound,
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::SessionOpen { .. } => {
                "quit its agent first; a secret can be forgotten meanwhile, with --text".into()
            }
            Self::UnfinishedRewind(workspace) => {
                let ckpt = ckpt_in(workspace);
                format!("first run `{ckpt} rewind --continue` or `{ckpt} undo`")
            }
            Self::RecordedAgain { .. } => {
                "stop the agent that prints or writes it, then repeat this command".into()
            }
            Self::NotAGlob(_) => {
                "give a name such as .env, a path such as config/keys/, or a glob such as '*.pem'".into()
            }
            Self::NoMatch { .. } => {
                "check the name and its letter case; a .ckptignore keeps a file from being captured".into()
            }
            Self::NotForgotten { forgotten, .. } if forgotten.is_empty() => {
                "this workspace has none; `ckpt status` lists what else is left out".into()
            }
            Self::NotForgotten { workspace, forgotten, .. } => {
                let commands: Vec<String> = forgotten
                    .iter()
                    .map(|glob| format!("`{}`", command_to_capture_again(workspace, glob)))
                    .collect();
                format!("for those that are, run {}", commands.join(" or "))
            }
        })
    }
}
