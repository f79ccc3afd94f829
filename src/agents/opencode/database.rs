//! Reads OpenCode's database, and never writes to it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, params};
use serde_json::{Value, json};

use super::error::OpenCodeError;
use crate::agents::jsonl;
use crate::error::Result;
use crate::model::Time;

/// How long to wait while OpenCode has the database to itself.
const PATIENCE: Duration = Duration::from_secs(2);

/// The database as it was at one moment.
pub struct Database {
    connection: Connection,
    path: PathBuf,
}

pub struct Session {
    pub dir: PathBuf,
    pub title: Option<String>,
    /// The session that started it, if it is a subagent's.
    pub parent: Option<String>,
    /// The user has undone turns, which go for good with the next prompt.
    pub has_undo_pending: bool,
}

/// A message, with its place in its session.
pub struct Row {
    pub seq: i64,
    /// As OpenCode exports it.
    pub message: Value,
    pub bytes: usize,
}

macro_rules! select_messages {
    ($clauses:literal) => {
        concat!(
            "SELECT seq, id, type, data,
                    (SELECT '[' || group_concat(p.data, ',' ORDER BY ordinal) || ']'
                     FROM session_part p WHERE p.message_id = m.id) AS parts
             FROM session_message m ",
            $clauses
        )
    };
}

/// JavaScript can cut a text in the middle of a character, and SQLite stores that too.
fn lossy_text(row: &rusqlite::Row, column: &str) -> rusqlite::Result<Option<String>> {
    Ok(row.get_ref(column)?.as_bytes_or_null()?.map(|bytes| String::from_utf8_lossy(bytes).into_owned()))
}

fn row(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    let data = row.get_ref("data")?.as_bytes()?;
    let parts = row.get_ref("parts")?.as_bytes_or_null()?.unwrap_or_default();
    let mut message = jsonl::parse(data).ok().filter(Value::is_object).unwrap_or_else(|| json!({}));
    message["id"] = row.get::<_, String>("id")?.into();
    message["type"] = lossy_text(row, "type")?.into();
    // A reply's content is either in the message or in rows of its own.
    if let Ok(parts) = jsonl::parse(parts) {
        message["content"] = parts;
    }
    Ok(Row { seq: row.get("seq")?, message, bytes: data.len() + parts.len() })
}

impl Database {
    /// `None` if there is no such file.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        if !path.is_file() {
            return Ok(None);
        }
        let opened =
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).and_then(|connection| {
                connection.busy_timeout(PATIENCE)?;
                connection.execute_batch("BEGIN")?;
                Ok((connection.table_exists(None, "session_v2")?, connection))
            });
        match opened {
            Ok((true, connection)) => Ok(Some(Self { connection, path: path.to_owned() })),
            Ok((false, _)) => Err(OpenCodeError::DatabaseTooOld.into()),
            Err(source) => Err(OpenCodeError::Unreadable { path: path.to_owned(), source }.into()),
        }
    }

    fn read<T>(&self, query: impl FnOnce(&Connection) -> rusqlite::Result<T>) -> Result<T> {
        query(&self.connection)
            .map_err(|source| OpenCodeError::Unreadable { path: self.path.clone(), source }.into())
    }

    fn rows(&self, sql: &str, params: impl Params) -> Result<Vec<Row>> {
        self.read(|db| db.prepare(sql)?.query_map(params, row)?.collect())
    }

    /// Returns the ids of the sessions that are no subagent's, and when each last changed.
    pub fn main_sessions(&self) -> Result<Vec<(String, Time)>> {
        let sql = "SELECT id, time_updated FROM session_v2 WHERE parent_id IS NULL ORDER BY time_created";
        let found: Vec<(String, i64)> =
            self.read(|db| db.prepare(sql)?.query_map([], |row| row.try_into())?.collect())?;
        Ok(found.into_iter().filter_map(|(id, millis)| Some((id, Time::of_millis(millis)?))).collect())
    }

    pub fn session(&self, id: &str) -> Result<Option<Session>> {
        let sql =
            "SELECT directory, title, parent_id, revert IS NOT NULL AS has_undo FROM session_v2 WHERE id = ?";
        let session = |row: &rusqlite::Row| {
            Ok(Session {
                dir: row.get::<_, String>("directory")?.into(),
                title: lossy_text(row, "title")?,
                parent: row.get("parent_id")?,
                has_undo_pending: row.get("has_undo")?,
            })
        };
        self.read(|db| db.query_row(sql, [id], session).optional())
    }

    /// Returns the messages after `seq`, and stops once they are about `limit` bytes.
    pub fn messages_after(&self, session: &str, seq: i64, limit: usize) -> Result<Vec<Row>> {
        let sql = select_messages!("WHERE session_id = ? AND seq > ? ORDER BY seq");
        self.read(|db| {
            let mut rows = Vec::new();
            let mut bytes = 0;
            for found in db.prepare(sql)?.query_map(params![session, seq], row)? {
                let found = found?;
                bytes += found.bytes;
                rows.push(found);
                if bytes >= limit {
                    break;
                }
            }
            Ok(rows)
        })
    }

    /// Returns the last message that is not after `seq`.
    pub fn message_up_to(&self, session: &str, seq: i64) -> Result<Option<Row>> {
        let sql = select_messages!("WHERE session_id = ? AND seq <= ? ORDER BY seq DESC LIMIT 1");
        Ok(self.rows(sql, params![session, seq])?.pop())
    }

    /// Returns the messages from the one with the id `first` to just before `seq`.
    pub fn messages_from(&self, session: &str, first: &str, seq: i64) -> Result<Vec<Row>> {
        let sql = select_messages!(
            "WHERE session_id = ?1 AND seq < ?3
               AND seq >= (SELECT seq FROM session_message WHERE id = ?2 AND session_id = ?1) ORDER BY seq"
        );
        self.rows(sql, params![session, first, seq])
    }

    pub fn has_message(&self, id: &str) -> Result<bool> {
        self.read(|db| db.prepare("SELECT 1 FROM session_message WHERE id = ?")?.exists([id]))
    }

    /// Whether the model has begun another request since `seq`, or has stopped.
    pub fn has_gone_on_after(&self, session: &str, seq: i64) -> Result<bool> {
        let sql = "SELECT 1 FROM session_message WHERE session_id = ? AND seq > ? AND type IN ('assistant', 'idle')";
        self.read(|db| db.prepare(sql)?.exists(params![session, seq]))
    }

    /// Returns what a session's subagents, at any depth, have changed or added between two times.
    pub fn subagents_messages(&self, session: &str, from: i64, to: i64) -> Result<Vec<Row>> {
        let sql = select_messages!(
            "WHERE time_updated >= ?2 AND time_created <= ?3 AND session_id IN (
                WITH RECURSIVE below (id) AS (
                    SELECT id FROM session_v2 WHERE parent_id = ?1
                    UNION SELECT s.id FROM session_v2 s JOIN below ON s.parent_id = below.id)
                SELECT id FROM below)"
        );
        self.rows(sql, params![session, from, to])
    }
}
