//! The conversation tree, its messages, and which branch is active.

use rusqlite::{named_params, params};

use super::{Db, Statements, Tx, reader};
use crate::error::Result;
use crate::model::{BlobId, Entry, EntrySeq, Head, Message, Session, SessionId, Time};

pub(super) const INSERT_ENTRY: &str = "
    INSERT INTO entries (session_id, seq, parent_seq, prompt_number, active, blob, agent)
    VALUES (:session, :seq, :parent, :prompt, :active, :blob, :agent)";

pub(super) const INSERT_MESSAGE: &str = "
    INSERT INTO messages (session_id, seq, prompt_number, role, active, copied, created_at, text)
    VALUES (:session, :seq, :prompt, :role, :active, :copied, :created_at, :text)";

/// An entry to add.
pub struct NewEntry<'a> {
    /// From [`next_seq`].
    pub seq: EntrySeq,
    /// The end that it follows, with the turn that it belongs to.
    pub after: Head,
    pub message: Option<&'a Message>,
    /// The agent that wrote it, and its original line.
    pub original: Option<(&'a str, BlobId)>,
    pub time: Time,
}

/// Returns the number that the session's next entry gets.
pub fn next_seq(db: &Db, session: &SessionId) -> Result<EntrySeq> {
    db.value("SELECT coalesce(max(seq), 0) + 1 FROM entries WHERE session_id = ?", [session])
}

/// Adds an entry off the active branch, and returns the end that it makes.
pub fn add(tx: &Tx, session: &SessionId, entry: &NewEntry) -> Result<Head> {
    insert(tx, session, entry, false)
}

/// Adds an entry that follows the session's head, which it becomes. The caller saves the session.
pub fn extend(tx: &Tx, session: &mut Session, entry: &NewEntry) -> Result<Head> {
    let head = insert(tx, &session.id, entry, true)?;
    session.head.seq = head.seq;
    Ok(head)
}

fn insert(tx: &Tx, session: &SessionId, entry: &NewEntry, active: bool) -> Result<Head> {
    let seq = entry.seq;
    let (agent, blob) = entry.original.unzip();
    let Head { seq: parent, prompt } = entry.after;
    tx.run(
        INSERT_ENTRY,
        named_params! {
            ":session": session,
            ":seq": seq,
            ":parent": parent,
            ":prompt": prompt,
            ":active": active,
            ":blob": blob,
            ":agent": agent,
        },
    )?;
    if let Some(Message { role, text }) = entry.message {
        tx.run(
            INSERT_MESSAGE,
            named_params! {
                ":session": session,
                ":seq": seq,
                ":prompt": prompt,
                ":role": role,
                ":active": active,
                ":copied": false,
                ":created_at": entry.time,
                ":text": text,
            },
        )?;
    }
    Ok(Head { seq: Some(seq), prompt })
}

/// Adds a copy of entry `source` after `after`, and returns the end that it makes.
pub fn copy(tx: &Tx, session: &SessionId, source: EntrySeq, after: Head) -> Result<Head> {
    let seq = next_seq(tx, session)?;
    tx.run(
        "INSERT INTO entries (session_id, seq, parent_seq, prompt_number, active, blob, agent)
         SELECT session_id, :seq, :parent, :prompt, 0, blob, agent
         FROM entries WHERE session_id = :session AND seq = :source",
        named_params! {
            ":session": session,
            ":source": source,
            ":seq": seq,
            ":parent": after.seq,
            ":prompt": after.prompt,
        },
    )?;
    tx.run(
        "INSERT INTO messages (session_id, seq, prompt_number, role, active, copied, created_at, text)
         SELECT session_id, ?3, prompt_number, role, 0, 1, created_at, text
         FROM messages WHERE session_id = ?1 AND seq = ?2",
        params![session, source, seq],
    )?;
    Ok(Head { seq: Some(seq), ..after })
}

/// Retires the entry that stood in for a prompt's line, in favour of the line's own entry.
pub fn replace_stand_in(
    tx: &Tx,
    session: &SessionId,
    prompt: u32,
    stand_in: EntrySeq,
    line: Option<EntrySeq>,
) -> Result<()> {
    let params =
        named_params! { ":session": session, ":prompt": prompt, ":stand_in": stand_in, ":line": line };
    tx.run(
        "UPDATE checkpoints SET entry_seq = :line
         WHERE session_id = :session AND number > :prompt AND entry_seq = :stand_in",
        params,
    )?;
    tx.run(
        "UPDATE steps SET entry_seq = :line
         WHERE session_id = :session AND prompt_number >= :prompt AND entry_seq = :stand_in",
        params,
    )?;
    tx.run("DELETE FROM messages WHERE session_id = ? AND seq = ?", params![session, stand_in])?;
    Ok(())
}

/// Returns the end of the conversation that stops at entry `seq`.
pub fn head_at(db: &Db, session: &SessionId, seq: Option<EntrySeq>) -> Result<Head> {
    let sql = "SELECT prompt_number FROM entries WHERE session_id = ? AND seq = ?";
    Ok(Head { seq, prompt: db.first(sql, params![session, seq], |row| row.get(0))?.flatten() })
}

/// Whether an entry's message is `text`.
pub fn has_text(db: &Db, session: &SessionId, seq: EntrySeq, text: &str) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM messages WHERE session_id = ? AND seq = ? AND text = ?)";
    db.value(sql, params![session, seq, text])
}

/// Returns the entry before `seq`.
pub fn parent_of(db: &Db, session: &SessionId, seq: EntrySeq) -> Result<Option<EntrySeq>> {
    let sql = "SELECT parent_seq FROM entries WHERE session_id = ? AND seq = ?";
    Ok(db.first(sql, params![session, seq], |row| row.get(0))?.flatten())
}

/// Makes `head` the end of the active conversation. The caller saves the session.
///
/// It touches only the entries and prompts between the old end and the new.
pub fn move_head(tx: &Tx, session: &mut Session, head: Head) -> Result<()> {
    let id = &session.id;
    switch_branch(session.head.seq, head.seq, |seq, active| flag_entry(tx, id, seq, active))?;
    switch_branch(session.head.prompt, head.prompt, |number, active| flag_prompt(tx, id, number, active))?;
    session.head = head;
    Ok(())
}

/// A node of a tree whose `active` flag has just changed.
struct Flagged<Node> {
    parent: Option<Node>,
}

/// Moves the active path of a tree. `flag` returns `None` if a node's flag was so already.
fn switch_branch<Node: Copy + Eq>(
    old: Option<Node>,
    new: Option<Node>,
    flag: impl Fn(Node, bool) -> Result<Option<Flagged<Node>>>,
) -> Result<()> {
    if old == new {
        return Ok(());
    }
    // Going up from the new end, the first node that is active already is where the two paths meet.
    let mut shared = new;
    while let Some(node) = shared
        && let Some(flagged) = flag(node, true)?
    {
        shared = flagged.parent;
    }
    let mut left = old;
    while left != shared
        && let Some(node) = left
    {
        left = flag(node, false)?.and_then(|flagged| flagged.parent);
    }
    Ok(())
}

fn flag_entry(
    tx: &Tx,
    session: &SessionId,
    seq: EntrySeq,
    active: bool,
) -> Result<Option<Flagged<EntrySeq>>> {
    let params = params![session, seq, active];
    let sql = "SELECT parent_seq FROM entries WHERE session_id = ?1 AND seq = ?2 AND active != ?3";
    let flagged = tx.first(sql, params, |row| Ok(Flagged { parent: row.get("parent_seq")? }))?;
    if flagged.is_some() {
        tx.run("UPDATE entries SET active = ?3 WHERE session_id = ?1 AND seq = ?2", params)?;
        tx.run("UPDATE messages SET active = ?3 WHERE session_id = ?1 AND seq = ?2", params)?;
    }
    Ok(flagged)
}

fn flag_prompt(tx: &Tx, session: &SessionId, number: u32, active: bool) -> Result<Option<Flagged<u32>>> {
    tx.first(
        "UPDATE prompts SET active = ?3 WHERE session_id = ?1 AND number = ?2 AND active != ?3
         RETURNING parent_number",
        params![session, number, active],
        |row| Ok(Flagged { parent: row.get("parent_number")? }),
    )
}

/// Returns the conversation that ends at `end`, from its start. The agents' lines are optional.
pub fn path_to(
    db: &Db,
    session: &SessionId,
    end: Option<EntrySeq>,
    with_originals: bool,
) -> Result<Vec<Entry>> {
    let rows: Vec<(Entry, Option<(String, BlobId)>)> = db.all(
        "WITH RECURSIVE path (seq, parent_seq, prompt_number, agent, blob) AS (
            SELECT seq, parent_seq, prompt_number, agent, blob FROM entries WHERE session_id = ?1 AND seq = ?2
            UNION ALL
            SELECT e.seq, e.parent_seq, e.prompt_number, e.agent, e.blob
            FROM path p JOIN entries e ON e.session_id = ?1 AND e.seq = p.parent_seq AND e.seq < p.seq
         )
         SELECT p.seq AS seq, coalesce(m.prompt_number, p.prompt_number) AS prompt, role, text, agent, blob
         FROM path p LEFT JOIN messages m ON m.session_id = ?1 AND m.seq = p.seq ORDER BY p.seq",
        params![session, end],
        |row| {
            let message = match row.get("role")? {
                Some(role) => Some(Message { role, text: row.get("text")? }),
                None => None,
            };
            let entry = Entry { seq: row.get("seq")?, prompt: row.get("prompt")?, message, original: None };
            let original =
                if with_originals { Option::zip(row.get("agent")?, row.get("blob")?) } else { None };
            Ok((entry, original))
        },
    )?;
    let blobs: Vec<BlobId> = rows.iter().filter_map(|(_, original)| Some(original.as_ref()?.1)).collect();
    let lines = reader::get_all(db, &blobs).map_err(|error| error.context("cannot read the conversation"))?;
    let mut lines = lines.into_iter();
    let mut entries = Vec::with_capacity(rows.len());
    for (mut entry, original) in rows {
        if let Some((agent, _)) = original {
            entry.original = lines.next().map(|line| (agent, line));
        }
        entries.push(entry);
    }
    Ok(entries)
}

/// Returns the messages of one turn, without the copies that summaries made.
pub fn messages_of_turn(db: &Db, session: &SessionId, prompt: u32) -> Result<Vec<Message>> {
    db.all(
        "SELECT role, text FROM messages WHERE session_id = ? AND prompt_number = ? AND NOT copied ORDER BY seq",
        params![session, prompt],
        |row| Ok(Message { role: row.get("role")?, text: row.get("text")? }),
    )
}
