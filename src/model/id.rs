//! The ids of rows in the store. Each has its own type, so that one cannot be passed for another.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;

use serde::Serialize;

macro_rules! numeric_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub struct $name(pub i64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

numeric_id! {
    /// A workspace. No id is given out twice.
    WorkspaceId
}
numeric_id! {
    /// A snapshot's place in its workspace's timeline.
    SnapshotId
}
numeric_id! {
    /// An entry's place among those of its session.
    EntrySeq
}
numeric_id!(TranscriptId);
numeric_id!(RewindId);
numeric_id!(ClaimId);

impl SnapshotId {
    /// The place just before it in the timeline.
    pub(crate) fn previous(self) -> Self {
        Self(self.0 - 1)
    }
}

impl EntrySeq {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

/// The moment in a workspace's timeline that a look-up asks about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum When {
    /// Before the first snapshot.
    Start,
    At(SnapshotId),
    /// The latest snapshot.
    Latest,
}

impl From<SnapshotId> for When {
    fn from(snapshot: SnapshotId) -> Self {
        Self::At(snapshot)
    }
}

/// A session's id, which people type. It can be used wherever a `&str` can.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct SessionId(String);

impl SessionId {
    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<String> for SessionId {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for SessionId {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl From<SessionId> for String {
    fn from(id: SessionId) -> Self {
        id.0
    }
}

impl Deref for SessionId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for SessionId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for SessionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
