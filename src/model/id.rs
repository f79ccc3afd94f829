//! The ids of rows in the store.

pub type SessionId = String;
pub type WorkspaceId = i64;
pub type TranscriptId = i64;
pub type RewindId = i64;
pub type ClaimId = i64;
/// An entry's place among those of its session.
pub type EntrySeq = i64;
