//! Sessions, and what they have yet to be told.

use rusqlite::{Row, params};

use super::workspaces::workspace;
use super::{Db, Statements};
use crate::error::{Error, Result};
use crate::model::{Audience, Head, Session, Time, Turn, Workspace};

macro_rules! select_sessions {
    ($rest:literal) => {
        concat!(
            "SELECT s.id, name, s.agent, w.id, w.path, parent_id, pinned, created_at, last_active_at, trashed_at,
                    arrived_at, announced_at, head_seq, head_prompt, transcript_id, process,
                    turn_prompt, turn_key, turn_running, turn_snapshot, draft, title
             FROM sessions s JOIN workspaces w ON w.id = workspace_id ",
            $rest
        )
    };
}

fn session(row: &Row) -> rusqlite::Result<Session> {
    Ok(Session {
        id: row.get(0)?,
        name: row.get(1)?,
        agent: row.get(2)?,
        workspace: workspace(row, 3)?,
        parent: row.get(5)?,
        pinned: row.get(6)?,
        created_at: row.get(7)?,
        last_active_at: row.get(8)?,
        trashed_at: row.get(9)?,
        arrived_at: row.get(10)?,
        announced_at: row.get(11)?,
        head: Head { seq: row.get(12)?, prompt: row.get(13)? },
        transcript: row.get(14)?,
        process: row.get(15)?,
        turn: Turn {
            prompt: row.get(16)?,
            key: row.get(17)?,
            running: row.get(18)?,
            end_snapshot: row.get(19)?,
        },
        draft: row.get(20)?,
        title: row.get(21)?,
    })
}

/// Returns the session with this id, if there is one.
pub fn find(db: &Db, id: &str) -> Result<Option<Session>> {
    db.first(select_sessions!("WHERE s.id = ?"), [id], session)
}

/// Returns the session with this id.
pub fn get(db: &Db, id: &str) -> Result<Session> {
    find(db, id)?.ok_or_else(|| {
        Error::new(format!("session {id} was removed")).with_hint("`ckpt sessions` lists those that remain")
    })
}

/// Returns the sessions whose id, name or agent's id is exactly `text`.
pub fn called(db: &Db, text: &str) -> Result<Vec<Session>> {
    db.all(
        select_sessions!(
            "WHERE s.id = ?1 OR name = ?1 OR s.id IN (SELECT session_id FROM transcripts WHERE key = ?1)"
        ),
        [text],
        session,
    )
}

/// Returns the sessions whose id or agent's id starts with `text`, or whose name differs only in case.
pub fn resembling(db: &Db, text: &str) -> Result<Vec<Session>> {
    db.all(
        select_sessions!(
            "WHERE instr(s.id, lower(?1)) = 1 OR name = ?1 COLLATE NOCASE
                OR s.id IN (SELECT session_id FROM transcripts WHERE path IS NOT NULL AND instr(key, lower(?1)) = 1)"
        ),
        [text],
        session,
    )
}

/// Returns one workspace's sessions, or all, most recently active first.
pub fn list(db: &Db, workspace: Option<i64>) -> Result<Vec<Session>> {
    match workspace {
        Some(id) => db.all(
            select_sessions!("WHERE w.id = ? ORDER BY last_active_at DESC, s.rowid DESC"),
            [id],
            session,
        ),
        None => db.all(select_sessions!("ORDER BY last_active_at DESC, s.rowid DESC"), [], session),
    }
}

/// Returns the sessions of the workspaces inside `folder`, most recently active first.
pub fn below(db: &Db, folder: &std::path::Path) -> Result<Vec<Session>> {
    let folder = crate::model::path_to_text(folder);
    let sql =
        select_sessions!("WHERE w.path > ?1 || '/' AND w.path < ?1 || '0' ORDER BY last_active_at DESC");
    db.all(sql, [folder], session)
}

/// Returns the sessions whose transcripts may have grown since their last event.
pub fn recently_active(db: &Db) -> Result<Vec<Session>> {
    db.all(
        select_sessions!("WHERE process IS NOT NULL OR last_active_at > date('now', '-1 day')"),
        [],
        session,
    )
}

/// Returns when `agent` last reported a prompt or a call in a workspace.
pub fn last_event(db: &Db, workspace: i64, agent: &str) -> Result<Option<Time>> {
    db.value(
        "SELECT max((SELECT max(created_at) FROM (
                SELECT created_at FROM prompts WHERE session_id = s.id AND hooked
                UNION ALL SELECT created_at FROM steps WHERE session_id = s.id AND snapshot_id IS NOT NULL)))
         FROM sessions s WHERE workspace_id = ? AND id IN (SELECT session_id FROM transcripts WHERE agent = ?)",
        params![workspace, agent],
    )
}

/// Adds an empty session that began at `time`.
pub fn create(db: &Db, agent: &str, workspace: &Workspace, time: Time) -> Result<Session> {
    loop {
        // Short enough to type. A letter comes first, so that it never reads as a number.
        let random = uuid::Uuid::new_v4().as_fields().0;
        let id = format!("{:x}{:07x}", 10 + (random >> 28) % 6, random & 0xfff_ffff);
        let added = db.run(
            "INSERT INTO sessions (id, agent, workspace_id, created_at, last_active_at, arrived_at)
             VALUES (?1, ?2, ?3, ?4, ?4, ?5) ON CONFLICT (id) DO NOTHING",
            params![id, agent, workspace.id, time, Time::now()],
        )?;
        if added > 0 {
            return get(db, &id);
        }
    }
}

/// Writes back what can change about a session.
pub fn save(db: &Db, session: &Session) -> Result<()> {
    let Session {
        id, pinned, last_active_at, trashed_at, announced_at, head, transcript, process, turn, ..
    } = session;
    db.run(
        "UPDATE sessions SET created_at = ?, pinned = ?, last_active_at = ?, trashed_at = ?, announced_at = ?, head_seq = ?,
            head_prompt = ?, transcript_id = ?, process = ?, turn_prompt = ?, turn_key = ?, turn_running = ?,
            turn_snapshot = ?, draft = ?, title = ?
         WHERE id = ?",
        params![
            session.created_at, pinned, last_active_at, trashed_at, announced_at, head.seq, head.prompt, transcript, process,
            turn.prompt, turn.key, turn.running, turn.end_snapshot, session.draft, session.title, id
        ],
    )
    .map(drop)
}

/// Sets what a session's agent calls it.
pub fn set_title(db: &Db, session: &str, title: Option<&str>) -> Result<()> {
    db.run("UPDATE sessions SET title = ? WHERE id = ?", params![title, session]).map(drop)
}

/// Queues something to tell at the session's next chance.
pub fn add_notice(db: &Db, session: &str, audience: Audience, text: &str) -> Result<()> {
    let sql = "INSERT INTO notices (session_id, audience, text) VALUES (?, ?, ?)";
    db.run(sql, params![session, audience, text]).map(drop)
}

/// Returns what `audience` has yet to be told, and forgets it.
pub fn take_notices(db: &Db, session: &str, audience: Audience) -> Result<Vec<String>> {
    let sql = "SELECT text FROM notices WHERE session_id = ? AND audience = ? ORDER BY rowid";
    let notices: Vec<String> = db.all(sql, params![session, audience], |row| row.get(0))?;
    if !notices.is_empty() {
        db.run("DELETE FROM notices WHERE session_id = ? AND audience = ?", params![session, audience])?;
    }
    Ok(notices)
}

/// Returns the answer that the event with this id got, if it was recorded before.
pub fn seen_event(db: &Db, session: &str, id: &str) -> Result<Option<Option<u32>>> {
    db.first("SELECT checkpoint FROM event_ids WHERE session_id = ? AND id = ?", [session, id], |row| {
        row.get(0)
    })
}

/// Remembers an event for [`seen_event`].
pub fn remember_event(db: &Db, session: &str, id: &str, checkpoint: Option<u32>) -> Result<()> {
    let sql = "INSERT INTO event_ids (session_id, id, checkpoint) VALUES (?, ?, ?)";
    db.run(sql, params![session, id, checkpoint]).map(drop)
}
