//! The ways in which Codex's own files can be unusable.

use std::path::PathBuf;

use crate::error::{Cause, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub enum CodexError {
    #[error("{} is not valid TOML: {}", path.display(), source.message())]
    SettingsNotToml { path: PathBuf, source: Box<toml_edit::de::Error> },
    #[error("{} is not a hooks file that Codex can read: {source}", path.display())]
    HooksNotJson { path: PathBuf, source: serde_json::Error },
    #[error("{} is not a hooks file that Codex can read: \"hooks\" must hold a list for each event", .0.display())]
    HooksNotLists(PathBuf),
    #[error("{} names something twice", .0.display())]
    RepeatedName(PathBuf),
}

impl Cause for CodexError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Invalid
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::SettingsNotToml { .. } => "correct it; Codex cannot start either",
            Self::HooksNotJson { .. } | Self::HooksNotLists(_) => {
                "correct it, or move it aside; it must be JSON without comments or a byte order mark"
            }
            Self::RepeatedName(_) => "merge the two, then try again",
        };
        Some(hint.into())
    }
}
