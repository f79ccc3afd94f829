//! The SQL of cleanup and of `forget`: all that removes rows for good, or moves content.

pub mod content;
pub mod forget;
pub mod removal;
pub mod reserve;
pub mod space;
pub mod timeline;

use rusqlite::params;
use rusqlite::types::{FromSql, ToSql};

use super::{Db, Statements};
use crate::error::Result;

/// Something that cleanup remembers from one run to the next.
#[derive(Clone, Copy)]
pub enum Memo {
    /// When the last cleanup started.
    CleanedAt,
    /// Set while the trash holds sessions that the user has not been told of.
    Untold,
    /// What else the user has yet to be told.
    Notice,
    /// The time limits under which the trash was filled.
    Limits,
    /// Set from the start of a `forget` until no trace is left.
    Forgetting,
    /// The last snapshot of a workspace whose changes were turned into deltas.
    Compacted(i64),
}

impl Memo {
    fn key(self) -> String {
        match self {
            Self::CleanedAt => "cleaned_at".into(),
            Self::Untold => "untold".into(),
            Self::Notice => "notice".into(),
            Self::Limits => "limits".into(),
            Self::Forgetting => "forgetting".into(),
            Self::Compacted(workspace) => format!("compacted {workspace}"),
        }
    }

    pub fn get<T: FromSql>(self, db: &Db) -> Result<Option<T>> {
        db.first("SELECT value FROM upkeep WHERE key = ?", [self.key()], |row| row.get(0))
    }

    pub fn is_set(self, db: &Db) -> Result<bool> {
        Ok(self.get::<rusqlite::types::Value>(db)?.is_some())
    }

    pub fn set(self, db: &Db, value: impl ToSql) -> Result<()> {
        db.run("INSERT OR REPLACE INTO upkeep VALUES (?, ?)", params![self.key(), value]).map(drop)
    }

    /// Adds a line to what the user has yet to be told.
    pub fn add_notice(db: &Db, text: &str) -> Result<()> {
        let earlier = Self::Notice.get::<String>(db)?.map(|earlier| earlier + "\n").unwrap_or_default();
        Self::Notice.set(db, earlier + text)
    }

    pub fn clear(self, db: &Db) -> Result<()> {
        db.run("DELETE FROM upkeep WHERE key = ?", [self.key()]).map(drop)
    }
}
