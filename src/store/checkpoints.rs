//! Checkpoints.

use rusqlite::{Row, named_params, params};

use super::{Db, Statements, Tx};
use crate::error::Result;
use crate::model::{Checkpoint, EntrySeq, SessionId, SnapshotId, Time, WorkspaceId};

macro_rules! select_checkpoints {
    ($clauses:literal) => {
        concat!(
            "SELECT number, kind, name, snapshot_id, problem, entry_seq, created_at
             FROM checkpoints WHERE session_id = ? ",
            $clauses
        )
    };
}

fn checkpoint(row: &Row) -> rusqlite::Result<Checkpoint> {
    Ok(Checkpoint {
        number: row.get("number")?,
        step: None,
        kind: row.get("kind")?,
        name: row.get("name")?,
        snapshot: row.get("snapshot_id")?,
        problem: row.get("problem")?,
        entry: row.get("entry_seq")?,
        created_at: row.get("created_at")?,
    })
}

/// Returns the number that the session's next checkpoint gets.
pub fn next_number(db: &Db, session: &SessionId) -> Result<u32> {
    db.value("SELECT coalesce(max(number), 0) + 1 FROM checkpoints WHERE session_id = ?", [session])
}

/// Adds a checkpoint, or replaces the one with its number.
pub fn save(tx: &Tx, session: &SessionId, checkpoint: &Checkpoint) -> Result<()> {
    let Checkpoint { number, kind, name, snapshot, problem, entry, created_at, .. } = checkpoint;
    tx.run(
        "INSERT INTO checkpoints (session_id, number, kind, name, snapshot_id, problem, entry_seq, created_at)
         VALUES (:session, :number, :kind, :name, :snapshot, :problem, :entry, :created_at)
         ON CONFLICT DO UPDATE SET kind = :kind, name = :name, snapshot_id = :snapshot, problem = :problem,
            entry_seq = :entry, created_at = :created_at",
        named_params! {
            ":session": session,
            ":number": number,
            ":kind": kind,
            ":name": name,
            ":snapshot": snapshot,
            ":problem": problem,
            ":entry": entry,
            ":created_at": created_at,
        },
    )?;
    Ok(())
}

/// Returns the checkpoint with this number.
pub fn get(db: &Db, session: &SessionId, number: u32) -> Result<Option<Checkpoint>> {
    db.first(select_checkpoints!("AND number = ?"), params![session, number], checkpoint)
}

/// Returns the checkpoint saved under this name, in any letter case.
pub fn named(db: &Db, session: &SessionId, name: &str) -> Result<Option<Checkpoint>> {
    db.first(select_checkpoints!("AND name = ? COLLATE NOCASE"), params![session, name], checkpoint)
}

/// Returns a session's checkpoints, oldest first.
pub fn list(db: &Db, session: &SessionId) -> Result<Vec<Checkpoint>> {
    db.all(select_checkpoints!("ORDER BY number"), [session], checkpoint)
}

/// Removes a checkpoint that nobody has been told of.
pub fn remove(tx: &Tx, session: &SessionId, number: u32) -> Result<()> {
    tx.run("DELETE FROM checkpoints WHERE session_id = ? AND number = ?", params![session, number])?;
    Ok(())
}

/// Returns the snapshot at which a turn reported its end, if it did.
pub fn turn_end(db: &Db, session: &SessionId, number: u32) -> Result<Option<SnapshotId>> {
    let sql = "SELECT end_snapshot_id FROM checkpoints WHERE session_id = ? AND number = ?";
    Ok(db.first(sql, params![session, number], |row| row.get("end_snapshot_id"))?.flatten())
}

/// Notes the snapshot at which a turn ended.
pub fn set_turn_end(tx: &Tx, session: &SessionId, number: u32, snapshot: SnapshotId) -> Result<()> {
    let sql = "UPDATE checkpoints SET end_snapshot_id = ? WHERE session_id = ? AND number = ?";
    tx.run(sql, params![snapshot, session, number])?;
    Ok(())
}

/// Returns the entry with which a turn's conversation ends. A later summary's entries are not the turn's.
pub fn last_entry_of_turn(db: &Db, session: &SessionId, number: u32) -> Result<Option<EntrySeq>> {
    db.value(
        "WITH turn AS (SELECT seq, blob FROM entries WHERE session_id = ?1 AND prompt_number = ?2),
            summary AS (SELECT min(turn.seq) AS seq FROM turn CROSS JOIN messages m
                        ON m.session_id = ?1 AND m.seq = turn.seq WHERE role = 'summary' AND blob IS NULL)
         SELECT max(turn.seq) FROM turn, summary WHERE summary.seq IS NULL OR turn.seq < summary.seq",
        params![session, number],
    )
}

/// Returns the session and the time of the latest checkpoint of a workspace's files.
pub fn latest_in(db: &Db, workspace: WorkspaceId) -> Result<Option<(SessionId, Time)>> {
    db.first(
        "SELECT c.session_id, c.created_at FROM sessions s CROSS JOIN checkpoints c ON c.session_id = s.id
            AND number = (SELECT number FROM checkpoints WHERE session_id = s.id AND snapshot_id IS NOT NULL
                          ORDER BY number DESC LIMIT 1)
         WHERE workspace_id = ? ORDER BY c.created_at DESC LIMIT 1",
        [workspace],
        |row| Ok((row.get("session_id")?, row.get("created_at")?)),
    )
}

/// Marks the workspace's checkpoints that were taken after `since` as stale.
pub fn mark_stale(tx: &Tx, workspace: WorkspaceId, since: Time, problem: &str) -> Result<()> {
    tx.run(
        "UPDATE checkpoints SET problem = ?3 WHERE created_at > ?2 AND snapshot_id IS NOT NULL
            AND session_id IN (SELECT id FROM sessions WHERE workspace_id = ?1 AND last_active_at > ?2)",
        params![workspace, since, problem],
    )?;
    Ok(())
}
