//! The SQL of cleanup and of `forget`: all that removes rows for good, or moves content.

pub mod content;
#[cfg(test)]
mod cost;
pub mod eviction;
pub mod forget;
pub mod removal;
pub mod reserve;
pub mod rewrite;
pub mod space;
mod table;
pub mod timeline;

use rusqlite::params;
use rusqlite::types::{FromSql, ToSql};

use super::{Db, Statements, Tx};
use crate::error::Result;
use crate::model::WorkspaceId;

/// Something that ckpt remembers from one run to the next, mostly for cleanup.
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
    /// Set while a `forget` writes the tables anew.
    Rewriting,
    /// The oldest blob of the captures that were dropped, until their content is freed.
    Dropped,
    /// The size of the store when a sweep last measured the data in it.
    SweptAtSize,
    /// The last snapshot of a workspace whose changes were turned into deltas.
    Compacted(WorkspaceId),
    /// The snapshot that found a workspace's folder gone, and so took all in it for deleted.
    FoundGone(WorkspaceId),
}

impl Memo {
    fn key(self) -> String {
        match self {
            Self::CleanedAt => "cleaned_at".into(),
            Self::Untold => "untold".into(),
            Self::Notice => "notice".into(),
            Self::Limits => "limits".into(),
            Self::Forgetting => "forgetting".into(),
            Self::Rewriting => "rewriting".into(),
            Self::Dropped => "dropped".into(),
            Self::SweptAtSize => "swept_at_size".into(),
            Self::Compacted(workspace) => format!("compacted {workspace}"),
            Self::FoundGone(workspace) => format!("found_gone {workspace}"),
        }
    }

    pub fn get<T: FromSql>(self, db: &Db) -> Result<Option<T>> {
        db.first("SELECT value FROM upkeep WHERE key = ?", [self.key()], |row| row.get(0))
    }

    pub fn is_set(self, db: &Db) -> Result<bool> {
        Ok(self.get::<rusqlite::types::Value>(db)?.is_some())
    }

    pub fn set(self, tx: &Tx, value: impl ToSql) -> Result<()> {
        tx.run("INSERT OR REPLACE INTO upkeep (key, value) VALUES (?, ?)", params![self.key(), value])?;
        Ok(())
    }

    /// Adds a line to what the user has yet to be told.
    pub fn add_notice(tx: &Tx, text: &str) -> Result<()> {
        let earlier = Self::Notice.get::<String>(tx)?.map_or_default(|earlier| earlier + "\n");
        Self::Notice.set(tx, earlier + text)
    }

    pub fn clear(self, tx: &Tx) -> Result<()> {
        tx.run("DELETE FROM upkeep WHERE key = ?", [self.key()])?;
        Ok(())
    }
}
