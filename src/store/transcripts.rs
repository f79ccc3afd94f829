//! The ids and files by which agents know a session.

use rusqlite::{Row, params};

use super::{Db, Statements};
use crate::error::Result;
use crate::model::{Transcript, path_from_text, path_to_text};

macro_rules! select_transcripts {
    ($rest:literal) => {
        concat!(
            "SELECT t.id, session_id, t.agent, t.key, path, cursor, tip_seq, held_back FROM transcripts t ",
            $rest
        )
    };
}

fn transcript(row: &Row) -> rusqlite::Result<Transcript> {
    Ok(Transcript {
        id: row.get(0)?,
        session: row.get(1)?,
        agent: row.get(2)?,
        key: row.get(3)?,
        path: row.get_ref(4)?.as_str_or_null()?.map(path_from_text),
        cursor: row.get(5)?,
        tip: row.get(6)?,
        held_back: row.get(7)?,
    })
}

/// Returns a transcript by its id in the store.
pub fn get(db: &Db, id: i64) -> Result<Option<Transcript>> {
    db.first(select_transcripts!("WHERE id = ?"), [id], transcript)
}

/// Returns the transcript that `agent` calls `key`, in one workspace or the latest in any.
pub fn find(db: &Db, agent: &str, key: &str, workspace: Option<i64>) -> Result<Option<Transcript>> {
    db.first(
        select_transcripts!(
            "CROSS JOIN sessions s ON s.id = session_id
             WHERE t.agent = ?1 AND key = ?2 AND workspace_id = coalesce(?3, workspace_id) ORDER BY t.id DESC LIMIT 1"
        ),
        params![agent, key, workspace],
        transcript,
    )
}

/// Returns a session's transcripts, newest first.
pub fn of_session(db: &Db, session: &str) -> Result<Vec<Transcript>> {
    db.all(select_transcripts!("WHERE session_id = ? ORDER BY id DESC"), [session], transcript)
}

/// Returns a transcript in a workspace that has one of these lines, the earliest in `keys` if it can.
/// Of several, it is the one that ends soonest after that line.
pub fn sharing_lines<'a>(
    db: &Db,
    workspace: i64,
    agent: &str,
    keys: impl Iterator<Item = &'a str>,
) -> Result<Option<Transcript>> {
    for key in keys {
        let found = db.first(
            select_transcripts!(
                "JOIN sessions s ON s.id = session_id CROSS JOIN line_keys k ON k.transcript_id = t.id
                 WHERE workspace_id = ? AND t.agent = ? AND k.key = ? ORDER BY tip_seq - seq, t.id LIMIT 1"
            ),
            params![workspace, agent, short(key)],
            transcript,
        )?;
        if found.is_some() {
            return Ok(found);
        }
    }
    Ok(None)
}

/// Ties an agent's id to a session.
pub fn create(db: &Db, session: &str, agent: &str, key: &str) -> Result<Transcript> {
    db.run("INSERT INTO transcripts (session_id, agent, key) VALUES (?, ?, ?)", [session, agent, key])?;
    Ok(Transcript {
        id: db.last_insert_rowid(),
        session: session.to_owned(),
        agent: agent.to_owned(),
        key: key.to_owned(),
        path: None,
        cursor: None,
        tip: None,
        held_back: false,
    })
}

/// Writes back what can change about a transcript.
pub fn save(db: &Db, transcript: &Transcript) -> Result<()> {
    let Transcript { id, path, cursor, tip, held_back, .. } = transcript;
    db.run(
        "UPDATE transcripts SET path = ?, cursor = ?, tip_seq = ?, held_back = ? WHERE id = ?",
        params![path.as_deref().map(path_to_text), cursor, tip, held_back, id],
    )
    .map(drop)
}

/// Returns the entry that a transcript means by `key`.
pub fn entry_of(db: &Db, transcript: i64, key: &str) -> Result<Option<i64>> {
    db.first(
        "SELECT seq FROM line_keys WHERE transcript_id = ? AND key = ?",
        [transcript, short(key)],
        |row| row.get(0),
    )
}

/// Like [`entry_of`], but makes a key that is new mean entry `seq`.
pub fn entry_of_or_name(db: &Db, transcript: i64, key: &str, seq: i64) -> Result<Option<i64>> {
    let sql = "INSERT OR IGNORE INTO line_keys (transcript_id, key, seq) VALUES (?, ?, ?)";
    let added = db.run(sql, [transcript, short(key), seq])?;
    if added > 0 { Ok(None) } else { entry_of(db, transcript, key) }
}

/// Makes `key` mean entry `seq`.
pub fn name_entry(db: &Db, transcript: i64, key: &str, seq: i64) -> Result<()> {
    let sql = "INSERT INTO line_keys (transcript_id, key, seq) VALUES (?, ?, ?)
               ON CONFLICT DO UPDATE SET seq = excluded.seq";
    db.run(sql, [transcript, short(key), seq]).map(drop)
}

/// Lets a copy of a transcript know the original's lines.
pub fn copy_keys(db: &Db, from: i64, to: i64) -> Result<()> {
    let sql = "INSERT INTO line_keys (transcript_id, key, seq)
               SELECT ?2, key, seq FROM line_keys WHERE transcript_id = ?1";
    db.run(sql, [from, to]).map(drop)
}

/// Keys are stored as the start of their hash.
fn short(key: &str) -> i64 {
    let mut bytes = [0; 8];
    bytes.copy_from_slice(&blake3::hash(key.as_bytes()).as_bytes()[..8]);
    i64::from_le_bytes(bytes)
}
