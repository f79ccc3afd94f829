//! How the model's types are written in columns.

use std::ops::{Bound, RangeBounds};

use rusqlite::Row;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ToSql, ValueRef};

use crate::model::{
    Audience, BlobId, CheckpointKind, ClaimId, ClaimKind, EntrySeq, GitMove, LeftOut, Mark, Reason, RelPath,
    RewindId, RewindKind, RewindState, Role, SessionId, SnapshotId, Source, State, Time, TranscriptId, When,
    WorkspaceId,
};

macro_rules! text_columns {
    ($text:ident: $($name:ty),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
                self.$text().to_sql(parameter)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                Self::parse(value.as_str()?).ok_or(FromSqlError::InvalidType)
            }
        }
    )*};
}

text_columns!(as_str: Audience, CheckpointKind, ClaimKind, GitMove, LeftOut, Mark, Reason, RewindKind, RewindState, Role, Source);
text_columns!(to_text: Time);

macro_rules! id_columns {
    ($($name:ty),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(parameter)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    )*};
}

id_columns!(ClaimId, EntrySeq, RewindId, SnapshotId, TranscriptId, WorkspaceId);

impl ToSql for BlobId {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Stored(id) => id.to_sql(parameter),
            Self::Unsaved(_) => {
                Err(rusqlite::Error::ToSqlConversionFailure("that content is not in the store".into()))
            }
        }
    }
}

impl FromSql for BlobId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_i64().map(Self::Stored)
    }
}

impl ToSql for SessionId {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.as_str().to_sql(parameter)
    }
}

impl FromSql for SessionId {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str().map(Self::from)
    }
}

/// Queries only compare it with snapshot ids, so each end is a bound that no id reaches.
impl ToSql for When {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        let bound = match self {
            Self::Start => i64::MIN,
            Self::At(snapshot) => snapshot.0,
            Self::Latest => i64::MAX,
        };
        bound.to_sql(parameter)
    }
}

impl ToSql for RelPath {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        self.to_text().to_sql(parameter)
    }
}

impl FromSql for RelPath {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        value.as_str().map(Self::from_text)
    }
}

/// The three columns that hold a [`State`].
pub struct StateColumns {
    mode: &'static str,
    blob: &'static str,
    left_out: &'static str,
}

pub const STATE: StateColumns = StateColumns { mode: "mode", blob: "blob", left_out: "left_out" };
pub const OLD_STATE: StateColumns =
    StateColumns { mode: "old_mode", blob: "old_blob", left_out: "old_left_out" };
pub const NEW_STATE: StateColumns =
    StateColumns { mode: "new_mode", blob: "new_blob", left_out: "new_left_out" };

impl StateColumns {
    pub fn read(&self, row: &Row) -> rusqlite::Result<State> {
        Ok(State::from_parts(row.get(self.mode)?, row.get(self.blob)?, row.get(self.left_out)?))
    }
}

/// Reads a size in bytes, which SQLite keeps as a signed number.
pub fn size(row: &Row, column: &str) -> rusqlite::Result<usize> {
    Ok(row.get::<_, u32>(column)? as usize)
}

/// The first and last number of a range, for `BETWEEN ? AND ?`.
pub fn bounds(range: &impl RangeBounds<u32>) -> (i64, i64) {
    let first = match range.start_bound() {
        Bound::Included(first) => i64::from(*first),
        Bound::Excluded(before) => i64::from(*before) + 1,
        Bound::Unbounded => i64::MIN,
    };
    let last = match range.end_bound() {
        Bound::Included(last) => i64::from(*last),
        Bound::Excluded(after) => i64::from(*after) - 1,
        Bound::Unbounded => i64::MAX,
    };
    (first, last)
}

/// The bounds of the paths below `folder`, for `path > ? AND path < ?`.
pub fn range_below(folder: &RelPath) -> (String, String) {
    if folder.is_root() {
        // No name starts with a noncharacter.
        return (String::new(), char::MAX.to_string());
    }
    (format!("{folder}/"), format!("{folder}0"))
}
