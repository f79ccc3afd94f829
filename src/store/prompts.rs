//! Prompts, which form a tree: each names the one that it followed.

use rusqlite::{Row, named_params, params};

use super::{Db, Statements, Tx};
use crate::error::Result;
use crate::model::{Prompt, SessionId};

macro_rules! select_prompts {
    ($clauses:literal) => {
        concat!(
            "SELECT number, parent_number, active, mid_turn, hooked, awaited, turn_key, entry_seq, created_at, text
             FROM prompts WHERE session_id = ? ",
            $clauses
        )
    };
}

fn prompt(row: &Row) -> rusqlite::Result<Prompt> {
    Ok(Prompt {
        number: row.get("number")?,
        parent: row.get("parent_number")?,
        active: row.get("active")?,
        mid_turn: row.get("mid_turn")?,
        hooked: row.get("hooked")?,
        awaited: row.get("awaited")?,
        turn_key: row.get("turn_key")?,
        entry: row.get("entry_seq")?,
        created_at: row.get("created_at")?,
        text: row.get("text")?,
    })
}

/// Adds a prompt, or replaces the one with its number.
pub fn save(tx: &Tx, session: &SessionId, prompt: &Prompt) -> Result<()> {
    tx.run(
        "INSERT OR REPLACE INTO prompts (
            session_id, number, parent_number, active, mid_turn, hooked, awaited, turn_key, entry_seq, created_at, text)
         VALUES (
            :session, :number, :parent, :active, :mid_turn, :hooked, :awaited, :turn_key, :entry, :created_at, :text)",
        named_params! {
            ":session": session,
            ":number": prompt.number,
            ":parent": prompt.parent,
            ":active": prompt.active,
            ":mid_turn": prompt.mid_turn,
            ":hooked": prompt.hooked,
            ":awaited": prompt.awaited,
            ":turn_key": prompt.turn_key,
            ":entry": prompt.entry,
            ":created_at": prompt.created_at,
            ":text": prompt.text,
        },
    )?;
    Ok(())
}

/// Returns the prompt with this number.
pub fn get(db: &Db, session: &SessionId, number: u32) -> Result<Option<Prompt>> {
    db.first(select_prompts!("AND number = ?"), params![session, number], prompt)
}

/// Returns the prompt that was sent last, active or not.
pub fn latest(db: &Db, session: &SessionId) -> Result<Option<Prompt>> {
    db.first(select_prompts!("ORDER BY number DESC LIMIT 1"), [session], prompt)
}

/// Returns a session's prompts, oldest first.
pub fn list(db: &Db, session: &SessionId) -> Result<Vec<Prompt>> {
    db.all(select_prompts!("ORDER BY number"), [session], prompt)
}

/// Returns the prompts whose lines have not shown up in a transcript, oldest first.
pub fn awaited(db: &Db, session: &SessionId) -> Result<Vec<Prompt>> {
    db.all(select_prompts!("AND awaited ORDER BY number"), [session], prompt)
}

/// Returns how many prompts are active, and the start of the first.
pub fn overview(db: &Db, session: &SessionId) -> Result<(u32, Option<String>)> {
    let found = db.first(
        "SELECT (SELECT count(*) FROM prompts WHERE session_id = ?1 AND active) AS active_count,
                substr(text, 1, 200) AS start
         FROM prompts WHERE session_id = ?1 ORDER BY number LIMIT 1",
        [session],
        |row| Ok((row.get("active_count")?, row.get("start")?)),
    )?;
    Ok(found.unwrap_or_default())
}
