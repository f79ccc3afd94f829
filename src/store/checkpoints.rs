//! Checkpoints.

use rusqlite::{Row, params};

use super::{Db, Statements};
use crate::error::Result;
use crate::model::{Checkpoint, Time};

macro_rules! select_checkpoints {
    ($rest:literal) => {
        concat!(
            "SELECT number, kind, name, snapshot_id, problem, entry_seq, created_at
             FROM checkpoints WHERE session_id = ? ",
            $rest
        )
    };
}

fn checkpoint(row: &Row) -> rusqlite::Result<Checkpoint> {
    Ok(Checkpoint {
        number: row.get(0)?,
        step: None,
        kind: row.get(1)?,
        name: row.get(2)?,
        snapshot: row.get(3)?,
        problem: row.get(4)?,
        entry: row.get(5)?,
        created_at: row.get(6)?,
    })
}

/// Returns the number that the session's next checkpoint gets.
pub fn next_number(db: &Db, session: &str) -> Result<u32> {
    db.value("SELECT coalesce(max(number), 0) + 1 FROM checkpoints WHERE session_id = ?", [session])
}

/// Adds a checkpoint, or replaces the one with its number.
pub fn save(db: &Db, session: &str, checkpoint: &Checkpoint) -> Result<()> {
    let Checkpoint { number, kind, name, snapshot, problem, entry, created_at, .. } = checkpoint;
    db.run(
        "INSERT OR REPLACE INTO checkpoints
            (session_id, number, kind, name, snapshot_id, problem, entry_seq, created_at)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
        params![session, number, kind, name, snapshot, problem, entry, created_at],
    )
    .map(drop)
}

/// Returns the checkpoint with this number.
pub fn get(db: &Db, session: &str, number: u32) -> Result<Option<Checkpoint>> {
    db.first(select_checkpoints!("AND number = ?"), params![session, number], checkpoint)
}

/// Returns the checkpoint saved under this name, in any letter case.
pub fn named(db: &Db, session: &str, name: &str) -> Result<Option<Checkpoint>> {
    db.first(select_checkpoints!("AND name = ? COLLATE NOCASE"), [session, name], checkpoint)
}

/// Returns a session's checkpoints, oldest first.
pub fn list(db: &Db, session: &str) -> Result<Vec<Checkpoint>> {
    db.all(select_checkpoints!("ORDER BY number"), [session], checkpoint)
}

/// Marks the workspace's checkpoints that were taken after `since` as stale. Returns their sessions.
pub fn mark_stale(db: &Db, workspace: i64, since: Time, problem: &str) -> Result<Vec<String>> {
    db.all(
        "UPDATE checkpoints SET problem = ?3 WHERE created_at > ?2 AND snapshot_id IS NOT NULL
            AND session_id IN (SELECT id FROM sessions WHERE workspace_id = ?1 AND last_active_at > ?2)
         RETURNING session_id",
        params![workspace, since, problem],
        |row| row.get(0),
    )
}
