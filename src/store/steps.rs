//! The tool calls of each turn.

use rusqlite::{Row, params};

use super::{Db, Statements};
use crate::error::Result;
use crate::model::{Claim, OutsideFile, Step};

macro_rules! select_steps {
    ($rest:literal) => {
        concat!("SELECT prompt_number, step, name, summary, failed, outside, snapshot_id, entry_seq, created_at FROM steps ", $rest)
    };
}

fn step(row: &Row) -> rusqlite::Result<Step> {
    Ok(Step {
        prompt: row.get(0)?,
        step: row.get(1)?,
        name: row.get(2)?,
        summary: row.get(3)?,
        failed: row.get(4)?,
        outside: outside_files(row.get_ref(5)?.as_str_or_null()?),
        snapshot: row.get(6)?,
        entry: row.get(7)?,
        created_at: row.get(8)?,
    })
}

/// `forget` rewrites this text like any other, and may leave it unreadable.
fn outside_files(json: Option<&str>) -> Vec<OutsideFile> {
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// Returns the number that a turn's next step gets.
pub fn next_number(db: &Db, session: &str, prompt: u32) -> Result<u32> {
    let sql = "SELECT coalesce(max(step), 0) + 1 FROM steps WHERE session_id = ? AND prompt_number = ?";
    db.value(sql, params![session, prompt])
}

/// Adds a step, or replaces the one with its numbers.
pub fn save(db: &Db, session: &str, key: &str, step: &Step) -> Result<()> {
    let Step { prompt, step, name, summary, failed, outside, snapshot, entry, created_at } = step;
    let outside = if outside.is_empty() { None } else { Some(serde_json::to_string(outside)?) };
    db.run(
        "INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![session, prompt, step, key, name, failed, snapshot, entry, outside, created_at, summary],
    )
    .map(drop)
}

/// Returns one step.
pub fn get(db: &Db, session: &str, prompt: u32, number: u32) -> Result<Option<Step>> {
    db.first(
        select_steps!("WHERE session_id = ? AND prompt_number = ? AND step = ?"),
        params![session, prompt, number],
        step,
    )
}

/// Returns the step that the agent calls `key`. Of several, the latest that has not ended.
pub fn with_key(db: &Db, session: &str, key: &str) -> Result<Option<Step>> {
    let sql = select_steps!("INDEXED BY steps_by_key WHERE session_id = ? AND key = ?");
    let steps: Vec<Step> = db.all(sql, [session, key], step)?;
    Ok(steps.into_iter().max_by_key(|step| (step.failed.is_none(), step.prompt, step.step)))
}

/// Returns a turn's steps in order.
pub fn of_turn(db: &Db, session: &str, prompt: u32) -> Result<Vec<Step>> {
    db.all(
        select_steps!("WHERE session_id = ? AND prompt_number = ? ORDER BY step"),
        params![session, prompt],
        step,
    )
}

/// Returns the steps of some turns that wrote outside the workspace, in order.
pub fn that_wrote_outside(db: &Db, session: &str, first: u32, last: u32) -> Result<Vec<Step>> {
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
pub fn end(db: &Db, claim: &Claim) -> Result<()> {
    db.run(
        "UPDATE steps SET failed = 0 WHERE session_id = ? AND prompt_number = ? AND step = ? AND failed IS NULL",
        params![claim.session, claim.prompt, claim.step],
    )
    .map(drop)
}
