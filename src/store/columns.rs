//! How the model's types are written in columns.

use rusqlite::Row;
use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ToSql, ToSqlOutput, Value, ValueRef};

use crate::model::{
    Audience, BlobId, CheckpointKind, ClaimKind, GitMove, LeftOut, Mark, RelPath, RewindKind, RewindState,
    Role, SnapshotId, Source, State, Time,
};

macro_rules! text_columns {
    ($text:ident: $($name:ty),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                Ok(self.$text().into())
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                Self::parse(value.as_str()?).ok_or(FromSqlError::InvalidType)
            }
        }
    )*};
}

text_columns!(as_str: Audience, CheckpointKind, ClaimKind, GitMove, LeftOut, Mark, RewindKind, RewindState, Role, Source);
text_columns!(to_text: Time);

macro_rules! id_columns {
    ($($name:ty),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                Ok(self.0.into())
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    )*};
}

id_columns!(BlobId, SnapshotId);

impl ToSql for RelPath {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(match self.to_text() {
            std::borrow::Cow::Borrowed(text) => text.into(),
            std::borrow::Cow::Owned(text) => ToSqlOutput::Owned(Value::Text(text)),
        })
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

/// The bounds of the paths below `folder`, for `path > ? AND path < ?`.
pub fn range_below(folder: &RelPath) -> (String, String) {
    if folder.is_root() {
        // No name starts with a noncharacter.
        return (String::new(), char::MAX.to_string());
    }
    (format!("{folder}/"), format!("{folder}0"))
}
