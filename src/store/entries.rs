//! The conversation tree, its messages, and which branch is active.

use rusqlite::params;

use super::{Db, Statements, prompts, reader};
use crate::error::{Error, Result};
use crate::model::{BlobId, Entry, Head, Message, Session, Time};

/// An entry to add.
pub struct NewEntry<'a> {
    /// From [`next_seq`].
    pub seq: i64,
    /// The end that it follows, with the turn that it belongs to.
    pub after: Head,
    pub message: Option<&'a Message>,
    /// The agent that wrote it, and its original line.
    pub original: Option<(&'a str, BlobId)>,
    pub time: Time,
}

/// Returns the number that the session's next entry gets.
pub fn next_seq(db: &Db, session: &str) -> Result<i64> {
    db.value("SELECT coalesce(max(seq), 0) + 1 FROM entries WHERE session_id = ?", [session])
}

/// Adds an entry off the active branch, and returns the end that it makes.
pub fn add(db: &Db, session: &str, entry: &NewEntry) -> Result<Head> {
    insert(db, session, entry, false)
}

/// Adds an entry that follows the session's head, which it becomes. The caller saves the session.
pub fn extend(db: &Db, session: &mut Session, entry: &NewEntry) -> Result<Head> {
    let head = insert(db, &session.id, entry, true)?;
    session.head.seq = head.seq;
    Ok(head)
}

fn insert(db: &Db, session: &str, entry: &NewEntry, active: bool) -> Result<Head> {
    let seq = entry.seq;
    let (agent, blob) = entry.original.unzip();
    let Head { seq: parent, prompt } = entry.after;
    db.run(
        "INSERT INTO entries (session_id, seq, parent_seq, prompt_number, active, blob, agent)
         VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![session, seq, parent, prompt, active, blob, agent],
    )?;
    if let Some(Message { role, text }) = entry.message {
        db.run(
            "INSERT INTO messages (session_id, seq, prompt_number, role, active, copied, created_at, text)
             VALUES (?, ?, ?, ?, ?, 0, ?, ?)",
            params![session, seq, prompt, role, active, entry.time, text],
        )?;
    }
    Ok(Head { seq: Some(seq), prompt })
}

/// Adds a copy of entry `source` after `after`, and returns the end that it makes.
pub fn copy(db: &Db, session: &str, source: i64, after: Head) -> Result<Head> {
    let seq = next_seq(db, session)?;
    db.run(
        "INSERT INTO entries (session_id, seq, parent_seq, prompt_number, active, blob, agent)
         SELECT session_id, ?3, ?4, ?5, 0, blob, agent FROM entries WHERE session_id = ?1 AND seq = ?2",
        params![session, source, seq, after.seq, after.prompt],
    )?;
    db.run(
        "INSERT INTO messages (session_id, seq, prompt_number, role, active, copied, created_at, text)
         SELECT session_id, ?3, prompt_number, role, 0, 1, created_at, text
         FROM messages WHERE session_id = ?1 AND seq = ?2",
        params![session, source, seq],
    )?;
    Ok(Head { seq: Some(seq), ..after })
}

/// Retires the entry that stood in for a prompt's line, in favour of the line's own entry.
pub fn replace_stand_in(db: &Db, session: &str, prompt: u32, stand_in: i64, line: Option<i64>) -> Result<()> {
    let params = params![session, prompt, stand_in, line];
    db.run(
        "UPDATE checkpoints SET entry_seq = ?4 WHERE session_id = ?1 AND number > ?2 AND entry_seq = ?3",
        params,
    )?;
    db.run(
        "UPDATE steps SET entry_seq = ?4 WHERE session_id = ?1 AND prompt_number >= ?2 AND entry_seq = ?3",
        params,
    )?;
    db.run("DELETE FROM messages WHERE session_id = ? AND seq = ?", params![session, stand_in]).map(drop)
}

/// Returns the end of the conversation that stops at entry `seq`.
pub fn head_at(db: &Db, session: &str, seq: Option<i64>) -> Result<Head> {
    let sql = "SELECT prompt_number FROM entries WHERE session_id = ? AND seq = ?";
    Ok(Head { seq, prompt: db.first(sql, params![session, seq], |row| row.get(0))?.flatten() })
}

/// Whether an entry's message is `text`.
pub fn has_text(db: &Db, session: &str, seq: i64, text: &str) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM messages WHERE session_id = ? AND seq = ? AND text = ?)";
    db.value(sql, params![session, seq, text])
}

/// Returns the entry before `seq`.
pub fn parent_of(db: &Db, session: &str, seq: i64) -> Result<Option<i64>> {
    let sql = "SELECT parent_seq FROM entries WHERE session_id = ? AND seq = ?";
    Ok(db.first(sql, params![session, seq], |row| row.get(0))?.flatten())
}

/// Makes `head` the end of the active conversation. The caller saves the session.
///
/// It touches only the entries and prompts between the old end and the new.
pub fn move_head(db: &Db, session: &mut Session, head: Head) -> Result<()> {
    let id = &session.id;
    let old = session.head;
    switch_branch(old.seq, head.seq, |seq, active| set_active(db, id, seq, active))?;
    switch_branch(old.prompt.map(i64::from), head.prompt.map(i64::from), |number, active| {
        prompts::set_active(db, id, number, active)
    })?;
    session.head = head;
    Ok(())
}

/// Moves the active path of a tree. `set` returns a node's parent if its flag changed.
fn switch_branch(
    old: Option<i64>,
    new: Option<i64>,
    set: impl Fn(i64, bool) -> Result<Option<Option<i64>>>,
) -> Result<()> {
    if old == new {
        return Ok(());
    }
    // Going up from the new end, the first node that is active already is where the two paths meet.
    let mut shared = new;
    while let Some(node) = shared
        && let Some(parent) = set(node, true)?
    {
        shared = parent;
    }
    let mut left = old;
    while left != shared
        && let Some(node) = left
    {
        left = set(node, false)?.flatten();
    }
    Ok(())
}

fn set_active(db: &Db, session: &str, seq: i64, active: bool) -> Result<Option<Option<i64>>> {
    let params = params![session, seq, active];
    let sql = "SELECT parent_seq FROM entries WHERE session_id = ?1 AND seq = ?2 AND active != ?3";
    let parent = db.first(sql, params, |row| row.get(0))?;
    if parent.is_some() {
        db.run("UPDATE entries SET active = ?3 WHERE session_id = ?1 AND seq = ?2", params)?;
        db.run("UPDATE messages SET active = ?3 WHERE session_id = ?1 AND seq = ?2", params)?;
    }
    Ok(parent)
}

/// Returns the conversation that ends at `end`, from its start. The agents' lines are optional.
pub fn path_to(db: &Db, session: &str, end: Option<i64>, with_originals: bool) -> Result<Vec<Entry>> {
    let rows: Vec<(Entry, Option<(String, BlobId)>)> = db.all(
        "WITH RECURSIVE path AS (
            SELECT * FROM entries WHERE session_id = ?1 AND seq = ?2
            UNION ALL
            SELECT e.* FROM path p JOIN entries e ON e.session_id = ?1 AND e.seq = p.parent_seq AND e.seq < p.seq
         )
         SELECT p.seq, coalesce(m.prompt_number, p.prompt_number), role, text, agent, blob
         FROM path p LEFT JOIN messages m ON m.session_id = ?1 AND m.seq = p.seq ORDER BY p.seq",
        params![session, end],
        |row| {
            let message = Option::zip(row.get(2)?, row.get(3)?).map(|(role, text)| Message { role, text });
            let entry = Entry { seq: row.get(0)?, prompt: row.get(1)?, message, original: None };
            let original = if with_originals { Option::zip(row.get(4)?, row.get(5)?) } else { None };
            Ok((entry, original))
        },
    )?;
    let blobs: Vec<BlobId> = rows.iter().filter_map(|(_, original)| Some(original.as_ref()?.1)).collect();
    let mut lines = reader::get_all(db, &blobs)
        .map_err(|error: Error| error.context("cannot read the conversation"))?
        .into_iter();
    let with_line = |(entry, original): (Entry, Option<(String, BlobId)>)| Entry {
        original: original.and_then(|(agent, _)| Some((agent, lines.next()?))),
        ..entry
    };
    Ok(rows.into_iter().map(with_line).collect())
}

/// Returns the messages of one turn, without the copies that summaries made.
pub fn messages_of_turn(db: &Db, session: &str, prompt: u32) -> Result<Vec<Message>> {
    db.all(
        "SELECT role, text FROM messages WHERE session_id = ? AND prompt_number = ? AND NOT copied ORDER BY seq",
        params![session, prompt],
        |row| Ok(Message { role: row.get(0)?, text: row.get(1)? }),
    )
}
