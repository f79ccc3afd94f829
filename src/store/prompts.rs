//! Prompts, which form a tree: each names the one that it followed.

use rusqlite::{Row, params};

use super::{Db, Statements};
use crate::error::Result;
use crate::model::Prompt;

macro_rules! select_prompts {
    ($rest:literal) => {
        concat!(
            "SELECT number, parent_number, active, mid_turn, hooked, awaited, turn_key, entry_seq, created_at, text
             FROM prompts WHERE session_id = ? ",
            $rest
        )
    };
}

fn prompt(row: &Row) -> rusqlite::Result<Prompt> {
    Ok(Prompt {
        number: row.get(0)?,
        parent: row.get(1)?,
        active: row.get(2)?,
        mid_turn: row.get(3)?,
        hooked: row.get(4)?,
        awaited: row.get(5)?,
        turn_key: row.get(6)?,
        entry: row.get(7)?,
        created_at: row.get(8)?,
        text: row.get(9)?,
    })
}

/// Adds a prompt, or replaces the one with its number.
pub fn save(db: &Db, session: &str, prompt: &Prompt) -> Result<()> {
    let Prompt { number, parent, active, mid_turn, hooked, awaited, turn_key, entry, created_at, text } =
        prompt;
    db.run(
        "INSERT OR REPLACE INTO prompts
            (session_id, number, parent_number, active, mid_turn, hooked, awaited, turn_key, entry_seq, created_at, text)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            session, number, parent, active, mid_turn, hooked, awaited, turn_key, entry, created_at, text
        ],
    )
    .map(drop)
}

/// Returns the prompt with this number.
pub fn get(db: &Db, session: &str, number: u32) -> Result<Option<Prompt>> {
    db.first(select_prompts!("AND number = ?"), params![session, number], prompt)
}

/// Returns the prompt that was sent last, active or not.
pub fn latest(db: &Db, session: &str) -> Result<Option<Prompt>> {
    db.first(select_prompts!("ORDER BY number DESC LIMIT 1"), [session], prompt)
}

/// Returns a session's prompts, oldest first.
pub fn list(db: &Db, session: &str) -> Result<Vec<Prompt>> {
    db.all(select_prompts!("ORDER BY number"), [session], prompt)
}

/// Returns the prompts whose lines have not shown up in a transcript, oldest first.
pub fn awaited(db: &Db, session: &str) -> Result<Vec<Prompt>> {
    db.all(select_prompts!("AND awaited ORDER BY number"), [session], prompt)
}

/// Returns how many prompts are active, and the start of the first.
pub fn overview(db: &Db, session: &str) -> Result<(u32, Option<String>)> {
    let found = db.first(
        "SELECT (SELECT count(*) FROM prompts WHERE session_id = ?1 AND active), substr(text, 1, 200)
         FROM prompts WHERE session_id = ?1 ORDER BY number LIMIT 1",
        [session],
        |row| Ok((row.get(0)?, row.get(1)?)),
    )?;
    Ok(found.unwrap_or_default())
}

/// Sets a prompt's flag, and returns its parent if the flag was not so already.
pub(super) fn set_active(db: &Db, session: &str, number: i64, active: bool) -> Result<Option<Option<i64>>> {
    db.first(
        "UPDATE prompts SET active = ?3 WHERE session_id = ?1 AND number = ?2 AND active != ?3 RETURNING parent_number",
        params![session, number, active],
        |row| row.get(0),
    )
}
