//! Copies a session's rows. Content is shared, never copied.

use rusqlite::params;

use super::{Db, Statements};
use crate::error::Result;
use crate::model::{Head, Session, SnapshotId, Time};

/// How much of a session a fork gets.
pub struct Extent {
    /// The last checkpoint.
    pub checkpoint: u32,
    /// The last turn, and the last step in it.
    pub step: (u32, u32),
    /// The last entry of the conversation.
    pub entry: i64,
}

impl Extent {
    pub const ALL: Self = Self { checkpoint: u32::MAX, step: (u32::MAX, u32::MAX), entry: i64::MAX };
}

/// Gives `fork` its parent's conversation and checkpoints, with the same branch active.
pub fn copy_conversation(
    db: &Db,
    parent: &Session,
    fork: &str,
    name: Option<&str>,
    extent: &Extent,
) -> Result<()> {
    let (from, Extent { checkpoint, step: (prompt, step), entry }) = (&parent.id, extent);
    db.run("UPDATE sessions SET parent_id = ?, name = ? WHERE id = ?", params![from, name, fork])?;
    db.run(
        "INSERT INTO checkpoints
            (session_id, number, kind, name, snapshot_id, problem, entry_seq, created_at, end_snapshot_id)
         SELECT ?2, number, kind, name, snapshot_id, problem, entry_seq, created_at,
            iif((number, ?6) <= (?4, ?5), end_snapshot_id, NULL)
         FROM checkpoints WHERE session_id = ?1 AND number <= ?3",
        params![from, fork, checkpoint, prompt, step, u32::MAX],
    )?;
    db.run(
        "INSERT INTO prompts
         SELECT ?2, number, parent_number, active, mid_turn, hooked, 0, turn_key, entry_seq, created_at, text
         FROM prompts WHERE session_id = ?1 AND number <= ?3",
        params![from, fork, prompt],
    )?;
    db.run(
        "INSERT INTO steps
         SELECT ?2, prompt_number, step, key, name, failed, snapshot_id, entry_seq, outside, created_at, summary
         FROM steps WHERE session_id = ?1 AND (prompt_number, step) <= (?3, ?4)",
        params![from, fork, prompt, step],
    )?;
    db.run(
        "INSERT INTO entries SELECT ?2, seq, parent_seq, prompt_number, active, blob, agent
         FROM entries WHERE session_id = ?1 AND seq <= ?3",
        params![from, fork, entry],
    )?;
    db.run(
        "INSERT INTO messages SELECT NULL, ?2, seq, prompt_number, role, active, copied, created_at, text
         FROM messages WHERE session_id = ?1 AND seq <= ?3 ORDER BY seq",
        params![from, fork, entry],
    )
    .map(drop)
}

/// Puts all of `parent` in front of a session that has one checkpoint at most, which is renumbered.
/// Returns the session's head by its new numbers, for the caller to set afresh.
pub fn insert_parent(db: &Db, session: &mut Session, parent: &Session) -> Result<Head> {
    let numbers = super::checkpoints::next_number(db, &parent.id)? - 1;
    let seqs: i64 =
        db.value("SELECT coalesce(max(seq), 0) FROM entries WHERE session_id = ?", [&parent.id])?;
    for (table, number, seq) in [
        ("checkpoints", "number", Some("entry_seq")),
        ("prompts", "number", Some("entry_seq")),
        ("steps", "prompt_number", Some("entry_seq")),
        ("entries", "prompt_number", Some("seq")),
        ("messages", "prompt_number", Some("seq")),
        ("changes", "prompt_number", None),
        ("claims", "prompt_number", None),
    ] {
        let also = seq.map(|seq| format!(", {seq} = {seq} + {seqs}")).unwrap_or_default();
        db.run(
            &format!("UPDATE {table} SET {number} = {number} + {numbers}{also} WHERE session_id = ?"),
            [&session.id],
        )?;
    }
    copy_conversation(db, parent, &session.id, session.name.as_deref(), &Extent::ALL)?;
    inherit_changes(db, parent, &session.id, &Extent::ALL)?;
    deactivate(db, &session.id)?;
    session.turn.prompt = session.turn.prompt.map(|number| number + numbers);
    let Head { seq, prompt } = std::mem::take(&mut session.head);
    Ok(Head { seq: seq.map(|seq| seq + seqs), prompt: prompt.map(|number| number + numbers) })
}

/// Marks all of a session's conversation inactive, so that its head can be set afresh.
pub fn deactivate(db: &Db, session: &str) -> Result<()> {
    for table in ["entries", "messages", "prompts"] {
        db.run(&format!("UPDATE {table} SET active = 0 WHERE session_id = ? AND active"), [session])?;
    }
    Ok(())
}

/// Makes a fork in the same folder an owner of all that its parent has changed.
pub fn inherit_changes(db: &Db, parent: &Session, fork: &str, extent: &Extent) -> Result<()> {
    db.run(
        "INSERT OR IGNORE INTO inherited_changes
         SELECT ?2, snapshot_id, path, known AND (coalesce(prompt_number, 0), coalesce(step, 1)) <= (?4, ?5)
         FROM (SELECT snapshot_id, path, prompt_number, step, 1 AS known FROM changes WHERE session_id = ?1
               UNION ALL
               SELECT snapshot_id, path, prompt_number, step, in_history
               FROM inherited_changes i CROSS JOIN changes USING (snapshot_id, path)
               WHERE i.session_id = ?1 AND workspace_id = ?3)",
        params![parent.id, fork, parent.workspace.id, extent.step.0, extent.step.1],
    )
    .map(drop)
}

/// Gives a fork's new workspace the parent's timeline, from its first checkpoint up to `end`.
pub fn copy_timeline(
    db: &Db,
    parent: &Session,
    fork: &Session,
    end: SnapshotId,
    is_worktree: bool,
) -> Result<()> {
    let (from, to) = (parent.workspace.id, fork.workspace.id);
    // The new timeline gives these numbers to other snapshots, which must not stand in.
    db.run(
        "UPDATE steps SET snapshot_id = NULL WHERE session_id = ? AND snapshot_id > ?",
        params![fork.id, end],
    )?;
    db.run(
        "UPDATE checkpoints SET snapshot_id = NULL, problem = 'it is later than the files of the fork'
         WHERE session_id = ? AND snapshot_id > ?",
        params![fork.id, end],
    )?;
    db.run(
        "UPDATE checkpoints SET end_snapshot_id = NULL WHERE session_id = ? AND end_snapshot_id > ?",
        params![fork.id, end],
    )?;
    let start: SnapshotId = db.value(
        "SELECT coalesce(min(snapshot_id), ?2) FROM (SELECT snapshot_id FROM checkpoints WHERE session_id = ?1
            UNION ALL SELECT snapshot_id FROM steps WHERE session_id = ?1)",
        params![fork.id, end],
    )?;
    let span = params![from, to, start, end];
    // A plain folder has no HEAD, and a new worktree is on no branch.
    db.run(
        "INSERT INTO snapshots SELECT ?2, id, complete, iif(?5, git_commit, NULL), NULL, ?5 AND moved_head, created_at, head_move
         FROM snapshots WHERE workspace_id = ?1 AND id BETWEEN ?3 AND ?4",
        params![from, to, start, end, is_worktree],
    )?;
    db.run(
        "INSERT INTO versions
         SELECT ?2, path, max(from_snapshot, ?3), iif(to_snapshot > ?4, NULL, to_snapshot), mode, blob, left_out
         FROM versions WHERE workspace_id = ?1 AND from_snapshot <= ?4 AND (to_snapshot IS NULL OR to_snapshot > ?3)",
        span,
    )?;
    db.run(
        "INSERT INTO changes
         SELECT ?2, snapshot_id, path, old_mode, old_blob, old_left_out, new_mode, new_blob, new_left_out, source,
            iif(own, ?6, NULL), iif(own, prompt_number, NULL), iif(own, step, NULL), shared, NULL
         FROM (SELECT *, session_id IS ?5 OR EXISTS (SELECT 1 FROM inherited_changes i
                   WHERE i.session_id = ?5 AND i.snapshot_id = c.snapshot_id AND i.path = c.path) AS own
               FROM changes c WHERE workspace_id = ?1 AND snapshot_id > ?3 AND snapshot_id <= ?4)",
        params![from, to, start, end, parent.id, fork.id],
    )?;
    // What was left out did not come along, and nobody deleted it: one more snapshot says so.
    db.run(
        "INSERT INTO snapshots SELECT workspace_id, id + 1, 1, git_commit, NULL, 0, ?3, NULL
         FROM snapshots WHERE workspace_id = ?1 AND id = ?2",
        params![to, end, Time::now()],
    )?;
    db.run(
        "UPDATE versions SET to_snapshot = ?2 + 1
         WHERE workspace_id = ?1 AND to_snapshot IS NULL AND left_out IS NOT NULL AND NOT (?3 AND path = '.git')",
        params![to, end, is_worktree],
    )?;
    db.run("INSERT INTO path_marks SELECT ?2, mark, path FROM path_marks WHERE workspace_id = ?1", [from, to])
        .map(drop)
}
