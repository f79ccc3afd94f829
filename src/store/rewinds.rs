//! The log that undo and redo read, and the journal of a rewind in progress.

use rusqlite::{Row, params};

use super::{Db, Statements};
use crate::error::Result;
use crate::model::{HeadMove, Rewind, RewindState, State, Time, Transition};

macro_rules! select_rewinds {
    ($rest:literal) => {
        concat!(
            "SELECT r.id, session_id, kind, target, state, before_number, reverses_id, old_transcript_id,
                    moves_head, r.head_seq, r.transcript_id, offered_prompt
             FROM rewinds r JOIN sessions s ON s.id = session_id ",
            $rest
        )
    };
}

fn rewind(row: &Row) -> rusqlite::Result<Rewind> {
    let head = HeadMove { seq: row.get(9)?, transcript: row.get(10)?, offered_prompt: row.get(11)? };
    Ok(Rewind {
        id: row.get(0)?,
        session: row.get(1)?,
        kind: row.get(2)?,
        target: row.get(3)?,
        state: row.get(4)?,
        before: row.get(5)?,
        reverses: row.get(6)?,
        old_transcript: row.get(7)?,
        head: row.get::<_, bool>(8)?.then_some(head),
    })
}

/// Adds a rewind, and returns its id.
pub fn insert(db: &Db, rewind: &Rewind) -> Result<i64> {
    let Rewind { session, kind, target, state, before, reverses, head, old_transcript, .. } = rewind;
    let HeadMove { seq, transcript, offered_prompt } = head.unwrap_or_default();
    db.run(
        "INSERT INTO rewinds VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            session,
            kind,
            target,
            state,
            before,
            reverses,
            head.is_some(),
            seq,
            transcript,
            old_transcript,
            offered_prompt,
            Time::now()
        ],
    )?;
    Ok(db.last_insert_rowid())
}

/// Returns a workspace's rewinds, newest first.
pub fn list(db: &Db, workspace: i64) -> Result<Vec<Rewind>> {
    db.all(select_rewinds!("WHERE workspace_id = ? ORDER BY r.id DESC"), [workspace], rewind)
}

/// Returns the rewind that is being applied in a workspace, or was when it crashed.
pub fn unfinished(db: &Db, workspace: i64) -> Result<Option<Rewind>> {
    // Every prompt asks, and the join is slow to prepare.
    let sql = "SELECT rewind_id FROM unfinished_writes WHERE workspace_id = ? ORDER BY 1 DESC LIMIT 1";
    let Some(id) = db.first(sql, [workspace], |row| row.get::<_, i64>(0))? else { return Ok(None) };
    db.first(select_rewinds!("WHERE r.id = ?"), [id], rewind)
}

/// Sets a rewind's state. One that is no longer unfinished loses its journal.
pub fn set_state(db: &Db, workspace: i64, id: i64, state: RewindState) -> Result<()> {
    db.run("UPDATE rewinds SET state = ? WHERE id = ?", params![state, id])?;
    db.run("DELETE FROM unfinished_writes WHERE workspace_id = ? AND rewind_id = ?", [workspace, id])
        .map(drop)
}

/// Removes a rewind that changed nothing.
pub fn remove(db: &Db, id: i64) -> Result<()> {
    db.run("DELETE FROM rewinds WHERE id = ?", [id]).map(drop)
}

/// Notes what a rewind is about to write.
pub fn journal(db: &Db, workspace: i64, id: i64, writes: &[Transition]) -> Result<()> {
    writes.iter().try_for_each(|Transition { path, old, new }| {
        db.run(
            "INSERT OR REPLACE INTO unfinished_writes VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![workspace, path, id, old.mode(), old.blob(), new.mode(), new.blob()],
        )
        .map(drop)
    })
}

/// Returns what [`journal`] noted.
pub fn journaled(db: &Db, workspace: i64, id: i64) -> Result<Vec<Transition>> {
    db.all(
        "SELECT path, old_mode, old_blob, new_mode, new_blob FROM unfinished_writes WHERE workspace_id = ? AND rewind_id = ?",
        [workspace, id],
        |row| {
            let state = |at| rusqlite::Result::<State>::Ok(State::from_parts(row.get(at)?, row.get(at + 1)?, None));
            Ok(Transition { path: row.get(0)?, old: state(1)?, new: state(3)? })
        },
    )
}
