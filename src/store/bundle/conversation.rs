//! All of one session's rows, apart from its files.

use rusqlite::params;

use crate::error::Result;
use crate::model::*;
use crate::store::{Db, Statements, checkpoints, prompts, sessions, steps, transcripts};

/// A session's conversation and checkpoints, each list in order.
pub struct Conversation {
    pub checkpoints: Vec<Checkpoint>,
    /// The snapshot at which each turn reported its end.
    pub turn_ends: Vec<(u32, SnapshotId)>,
    pub prompts: Vec<Prompt>,
    /// Each with the agent's id for the call.
    pub steps: Vec<(String, Step)>,
    pub entries: Vec<EntryRow>,
}

/// An entry, active or not.
pub struct EntryRow {
    pub seq: i64,
    pub parent: Option<i64>,
    pub prompt: Option<u32>,
    pub active: bool,
    /// The agent that wrote it, and its original line.
    pub original: Option<(String, BlobId)>,
    pub message: Option<MessageRow>,
}

/// What a person wrote or read in an entry.
pub struct MessageRow {
    pub role: Role,
    pub text: String,
    pub prompt: Option<u32>,
    /// A summary carried it over from an earlier entry.
    pub copied: bool,
    pub created_at: Time,
}

impl EntryRow {
    /// The blob of its original line.
    pub fn line(&self) -> Option<BlobId> {
        self.original.as_ref().map(|(_, blob)| *blob)
    }
}

/// Returns a session's rows.
pub fn load(db: &Db, session: &str) -> Result<Conversation> {
    let sql = "SELECT prompt_number, step, key FROM steps WHERE session_id = ? ORDER BY 1, 2";
    let keys: Vec<(u32, u32, String)> = db.all(sql, [session], |row| row.try_into())?;
    let with_step = |(prompt, number, key)| {
        steps::get(db, session, prompt, number).map(|step| Some((key, step?))).transpose()
    };
    let entries = db.all(
        "SELECT e.seq, parent_seq, e.prompt_number, e.active, agent, blob, role, text, m.prompt_number, copied, created_at
         FROM entries e LEFT JOIN messages m USING (session_id, seq) WHERE session_id = ? ORDER BY e.seq",
        [session],
        |row| {
            let message = |role| -> rusqlite::Result<_> {
                let (text, prompt, copied, created_at) = (row.get(7)?, row.get(8)?, row.get(9)?, row.get(10)?);
                Ok(MessageRow { role, text, prompt, copied, created_at })
            };
            Ok(EntryRow {
                seq: row.get(0)?,
                parent: row.get(1)?,
                prompt: row.get(2)?,
                active: row.get(3)?,
                original: Option::zip(row.get(4)?, row.get(5)?),
                message: Option::map(row.get(6)?, message).transpose()?,
            })
        },
    )?;
    Ok(Conversation {
        checkpoints: checkpoints::list(db, session)?,
        turn_ends: db.all(
            "SELECT number, end_snapshot_id FROM checkpoints WHERE session_id = ? AND end_snapshot_id IS NOT NULL",
            [session],
            |row| row.try_into(),
        )?,
        prompts: prompts::list(db, session)?,
        steps: keys.into_iter().filter_map(with_step).collect::<Result<_>>()?,
        entries,
    })
}

/// Adds a session under the id that it has, with its rows.
pub fn insert(db: &Db, session: &Session, conversation: &Conversation) -> Result<()> {
    let Session { id, name, agent, workspace, parent, .. } = session;
    db.run(
        "INSERT INTO sessions (id, name, agent, workspace_id, parent_id, created_at, last_active_at, arrived_at)
         VALUES (?1, ?2, ?3, ?4, (SELECT id FROM sessions WHERE id = ?5), ?6, ?6, ?6)",
        params![id, name, agent, workspace.id, parent, Time::now()],
    )?;
    sessions::save(db, session)?;
    conversation.checkpoints.iter().try_for_each(|checkpoint| checkpoints::save(db, id, checkpoint))?;
    for (number, snapshot) in &conversation.turn_ends {
        checkpoints::set_turn_end(db, id, *number, *snapshot)?;
    }
    conversation.prompts.iter().try_for_each(|prompt| prompts::save(db, id, prompt))?;
    conversation.steps.iter().try_for_each(|(key, step)| steps::save(db, id, key, step))?;
    for entry @ EntryRow { seq, parent, prompt, active, .. } in &conversation.entries {
        let agent = entry.original.as_ref().map(|(agent, _)| agent);
        db.run(
            "INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![id, seq, parent, prompt, active, entry.line(), agent],
        )?;
        if let Some(MessageRow { role, text, prompt, copied, created_at }) = &entry.message {
            db.run(
                "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
                params![id, seq, prompt, role, active, copied, created_at, text],
            )?;
        }
    }
    Ok(())
}

/// Copies the id by which an agent knows a session, and those of its lines, but not its file's path.
pub fn copy_transcript(from: &Db, to: &Db, transcript: &Transcript) -> Result<i64> {
    let copy = transcripts::create(to, &transcript.session, &transcript.agent, &transcript.key)?;
    let sql = "SELECT key, seq FROM line_keys WHERE transcript_id = ?";
    for (key, seq) in from.all::<(i64, i64), Vec<_>>(sql, [transcript.id], |row| row.try_into())? {
        to.run("INSERT OR IGNORE INTO line_keys VALUES (?, ?, ?)", [copy.id, key, seq])?;
    }
    let id = copy.id;
    transcripts::save(to, &Transcript { tip: transcript.tip, ..copy }).map(|()| id)
}

/// Returns the snapshots that a session's checkpoints and steps refer to.
pub fn snapshots(db: &Db, session: &str) -> Result<Vec<SnapshotId>> {
    db.all(
        "SELECT snapshot_id FROM checkpoints WHERE session_id = ?1 AND snapshot_id IS NOT NULL
         UNION SELECT end_snapshot_id FROM checkpoints WHERE session_id = ?1 AND end_snapshot_id IS NOT NULL
         UNION SELECT snapshot_id FROM steps WHERE session_id = ?1 AND snapshot_id IS NOT NULL",
        [session],
        |row| row.get(0),
    )
}
