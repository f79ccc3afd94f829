//! The tool calls of each turn.

use std::ops::RangeBounds;

use rusqlite::{Row, named_params, params};

use super::{Db, Statements, Tx, columns};
use crate::error::Result;
use crate::model::{Claim, OutsideFile, SessionId, Step, Time};

macro_rules! select_steps {
    ($clauses:literal) => {
        concat!(
            "SELECT prompt_number, step, name, summary, failed, outside, snapshot_id, entry_seq, created_at
             FROM steps ",
            $clauses
        )
    };
}

pub(super) fn step(row: &Row) -> rusqlite::Result<Step> {
    Ok(Step {
        prompt: row.get("prompt_number")?,
        step: row.get("step")?,
        name: row.get("name")?,
        summary: row.get("summary")?,
        failed: row.get("failed")?,
        outside: outside_files(row.get_ref("outside")?.as_str_or_null()?),
        snapshot: row.get("snapshot_id")?,
        entry: row.get("entry_seq")?,
        created_at: row.get("created_at")?,
    })
}

/// `forget` rewrites this text like any other, and may leave it unreadable.
fn outside_files(json: Option<&str>) -> Vec<OutsideFile> {
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// Returns the number that a turn's next step gets.
pub fn next_number(db: &Db, session: &SessionId, prompt: u32) -> Result<u32> {
    let sql = "SELECT coalesce(max(step), 0) + 1 FROM steps WHERE session_id = ? AND prompt_number = ?";
    db.value(sql, params![session, prompt])
}

/// Adds a step, or replaces the one with its numbers.
pub fn save(tx: &Tx, session: &SessionId, key: &str, step: &Step) -> Result<()> {
    let Step { prompt, step, name, summary, failed, outside, snapshot, entry, created_at } = step;
    let outside = if outside.is_empty() { None } else { Some(serde_json::to_string(outside)?) };
    tx.run(
        "INSERT INTO steps (
            session_id, prompt_number, step, key, name, failed, snapshot_id, entry_seq, outside, created_at, summary)
         VALUES (:session, :prompt, :step, :key, :name, :failed, :snapshot, :entry, :outside, :created_at, :summary)
         ON CONFLICT DO UPDATE SET key = :key, name = :name, failed = :failed, snapshot_id = :snapshot,
            entry_seq = :entry, outside = :outside, created_at = :created_at, summary = :summary",
        named_params! {
            ":session": session,
            ":prompt": prompt,
            ":step": step,
            ":key": key,
            ":name": name,
            ":failed": failed,
            ":snapshot": snapshot,
            ":entry": entry,
            ":outside": outside,
            ":created_at": created_at,
            ":summary": summary,
        },
    )?;
    Ok(())
}

/// Returns what the agent calls a step.
pub fn key_of(db: &Db, session: &SessionId, step: &Step) -> Result<String> {
    let sql = "SELECT key FROM steps WHERE session_id = ? AND prompt_number = ? AND step = ?";
    db.value(sql, params![session, step.prompt, step.step])
}

/// Returns one step.
pub fn get(db: &Db, session: &SessionId, prompt: u32, number: u32) -> Result<Option<Step>> {
    db.first(
        select_steps!("WHERE session_id = ? AND prompt_number = ? AND step = ?"),
        params![session, prompt, number],
        step,
    )
}

/// Returns the step that the agent calls `key`. Of several, the latest that has not ended.
pub fn with_key(db: &Db, session: &SessionId, key: &str) -> Result<Option<Step>> {
    let sql = select_steps!("INDEXED BY steps_by_key WHERE session_id = ? AND key = ?");
    let steps: Vec<Step> = db.all(sql, params![session, key], step)?;
    Ok(steps.into_iter().max_by_key(|step| (step.failed.is_none(), step.prompt, step.step)))
}

/// Returns a session's last step.
pub fn latest(db: &Db, session: &SessionId) -> Result<Option<Step>> {
    db.first(
        select_steps!("WHERE session_id = ? ORDER BY prompt_number DESC, step DESC LIMIT 1"),
        [session],
        step,
    )
}

/// Returns the last step that had begun at `time`, unless its turn is known to have been over by then.
pub fn under_way_at(db: &Db, session: &SessionId, time: Time) -> Result<Option<Step>> {
    let sql = select_steps!(
        "WHERE session_id = ? AND created_at <= ? ORDER BY prompt_number DESC, step DESC LIMIT 1"
    );
    let Some(begun) = db.first(sql, params![session, time], step)? else { return Ok(None) };
    let was_over: bool = db.value(
        "SELECT (NOT turn_running AND last_active_at < :time) OR coalesce((
            SELECT max(created_at) BETWEEN :begun AND :time FROM messages
            WHERE session_id = :session AND prompt_number = :prompt), 0)
         FROM sessions WHERE id = :session",
        named_params! { ":session": session, ":prompt": begun.prompt, ":begun": begun.created_at, ":time": time },
    )?;
    Ok(if was_over { None } else { Some(begun) })
}

/// Returns the steps that began after one time and up to another, in order.
pub fn begun_between(db: &Db, session: &SessionId, after: Time, until: Time) -> Result<Vec<Step>> {
    db.all(
        select_steps!(
            "WHERE session_id = ? AND created_at > ? AND created_at <= ? ORDER BY prompt_number, step"
        ),
        params![session, after, until],
        step,
    )
}

/// Returns a turn's steps in order.
pub fn of_turn(db: &Db, session: &SessionId, prompt: u32) -> Result<Vec<Step>> {
    db.all(
        select_steps!("WHERE session_id = ? AND prompt_number = ? ORDER BY step"),
        params![session, prompt],
        step,
    )
}

/// Returns the steps of some turns that wrote outside the workspace, in order.
pub fn that_wrote_outside(db: &Db, session: &SessionId, turns: impl RangeBounds<u32>) -> Result<Vec<Step>> {
    let (first, last) = columns::bounds(&turns);
    db.all(
        select_steps!(
            "WHERE session_id = ? AND prompt_number BETWEEN ? AND ? AND outside IS NOT NULL AND failed IS NOT 1
             ORDER BY prompt_number, step"
        ),
        params![session, first, last],
        step,
    )
}

/// Notes that a claim's call is over, although it never said how it went.
pub fn end(tx: &Tx, claim: &Claim) -> Result<()> {
    tx.run(
        "UPDATE steps SET failed = 0 WHERE session_id = ? AND prompt_number = ? AND step = ? AND failed IS NULL",
        params![claim.session, claim.prompt, claim.step],
    )?;
    Ok(())
}
