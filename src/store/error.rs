//! The ways in which the store fails, apart from SQLite's own.

use crate::error::{Cause, ErrorKind};
use crate::model::{BlobId, SessionId};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("it was written by a newer ckpt (format {found}; this one reads up to {supported})")]
    NewerFormat { found: u32, supported: u32 },
    #[error("it is another program's database")]
    ForeignDatabase,
    #[error("{0}")]
    Migration(#[source] refinery::Error),
    #[error("session {0} was removed")]
    SessionRemoved(SessionId),
    #[error("the search index is out of date")]
    IndexOutdated,
    #[error("the search index is damaged")]
    IndexDamaged,
    #[error("it is not a bundle or a backup")]
    NotABundle,
    #[error("its table {0} is not as ckpt makes it")]
    AlteredTable(String),
    /// In SQLite's words.
    #[error("{0}")]
    DamagedTable(String),
    #[error("its content is not laid out as ckpt does it")]
    OddContent,
    #[error("blob {0} is cut short")]
    BlobCutShort(BlobId),
}

impl Cause for StoreError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::NewerFormat { .. } => ErrorKind::NewerFormat,
            Self::SessionRemoved(_) => ErrorKind::NotFound,
            Self::ForeignDatabase | Self::NotABundle | Self::AlteredTable(_) | Self::OddContent => {
                ErrorKind::Invalid
            }
            Self::IndexDamaged | Self::DamagedTable(_) | Self::BlobCutShort(_) => ErrorKind::Damaged,
            Self::Migration(_) | Self::IndexOutdated => ErrorKind::Other,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::NewerFormat { .. } => "upgrade ckpt; nothing was changed",
            Self::ForeignDatabase => "move it away, or set CKPT_HOME to another folder",
            Self::Migration(_) => "nothing was changed; check the free disk space, then try again",
            Self::SessionRemoved(_) => "`ckpt sessions` lists those that remain",
            _ => return None,
        };
        Some(hint.into())
    }
}
