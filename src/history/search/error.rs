//! The ways in which a search, or its index, fails.

use crate::error::{Cause, ErrorKind};

#[derive(Debug, thiserror::Error)]
pub enum SearchError {
    #[error("the text to find is over 4 KiB")]
    TooLong,
    #[error("there is no text to find")]
    NoWords,
    #[error("the store's disk is nearly full")]
    NoRoomToIndex,
    #[error("another search is still building its index")]
    IndexLocked,
}

impl Cause for SearchError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::TooLong | Self::NoWords => ErrorKind::Invalid,
            Self::NoRoomToIndex => ErrorKind::NoSpace,
            Self::IndexLocked => ErrorKind::Busy,
        }
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::TooLong => Some("a few words of it will do".into()),
            Self::NoWords => Some("try `ckpt search parser`".into()),
            Self::NoRoomToIndex => None,
            Self::IndexLocked => Some("once it is done, run `ckpt cleanup`".into()),
        }
    }
}
