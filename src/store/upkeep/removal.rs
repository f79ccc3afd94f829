//! Removes sessions, and the workspaces that have none left.

use rusqlite::params;

use super::Memo;
use crate::error::Result;
use crate::model::{Session, Time, Workspace};
use crate::store::workspaces::workspace;
use crate::store::{Db, Statements};

/// How many rows of a retired workspace go at a time.
const ROWS: i64 = 500;

/// Whether one of the session's rewinds is running, or was interrupted.
pub fn is_rewinding(db: &Db, session: &str) -> Result<bool> {
    db.value("SELECT EXISTS (SELECT 1 FROM rewinds WHERE session_id = ? AND state = 'unfinished')", [session])
}

/// Notes that the user is being told what is in the trash. Returns how many sessions are news.
pub fn announce_trash(db: &Db, now: Time) -> Result<usize> {
    Memo::Untold.clear(db)?;
    db.run(
        "UPDATE sessions SET announced_at = ? WHERE trashed_at IS NOT NULL AND announced_at IS NULL",
        [now],
    )
}

/// Deletes a session. Its changes stay in the timeline, as a fork's or as nobody's.
pub fn delete_session(db: &Db, session: &Session) -> Result<()> {
    let (id, heirs) = (&session.id, heirs_in(db, session)?);
    // A change keeps its turn if any heir has that turn, so those heirs come first.
    for (in_history, heir) in
        [true, false].into_iter().flat_map(|flag| heirs.iter().map(move |heir| (flag, heir)))
    {
        let handed_over = db.run(
            "UPDATE changes SET session_id = ?2, rewind_id = NULL,
                prompt_number = iif(?3, prompt_number, NULL), step = iif(?3, step, NULL)
             WHERE session_id = ?1 AND EXISTS (SELECT 1 FROM inherited_changes i WHERE i.session_id = ?2
                AND i.snapshot_id = changes.snapshot_id AND i.path = changes.path AND in_history = ?3)",
            params![id, heir, in_history],
        )?;
        if handed_over > 0 {
            db.run(
                "DELETE FROM inherited_changes WHERE session_id = ?1
                    AND (snapshot_id, path) IN (SELECT snapshot_id, path FROM changes WHERE session_id = ?1)",
                [heir],
            )?;
        }
    }
    db.run(
        "UPDATE changes SET session_id = NULL, prompt_number = NULL, step = NULL, rewind_id = NULL
         WHERE session_id = ?",
        [id],
    )?;
    db.run("DELETE FROM sessions WHERE id = ?", [id])?;
    retire_if_unused(db, &session.workspace)
}

/// Returns the other sessions of the workspace that have inherited changes.
fn heirs_in(db: &Db, session: &Session) -> Result<Vec<String>> {
    // It hops from heir to heir, so that neither their rows nor all sessions are read.
    db.all(
        "WITH RECURSIVE heirs (id) AS (
            SELECT min(session_id) FROM inherited_changes
            UNION ALL
            SELECT (SELECT min(session_id) FROM inherited_changes WHERE session_id > id) FROM heirs WHERE id IS NOT NULL
         )
         SELECT id FROM heirs CROSS JOIN sessions USING (id) WHERE workspace_id = ? AND id != ?",
        params![session.workspace.id, session.id],
        |row| row.get(0),
    )
}

/// Returns every workspace, the retired ones included.
pub fn workspaces(db: &Db) -> Result<Vec<Workspace>> {
    db.all("SELECT id, path FROM workspaces ORDER BY id", [], |row| workspace(row, 0))
}

/// Whether a workspace was last scanned over a day ago, and no session came of it.
pub fn is_abandoned(db: &Db, workspace: i64) -> Result<bool> {
    db.value(
        "SELECT NOT EXISTS (SELECT 1 FROM sessions WHERE workspace_id = ?1) AND coalesce(
            (SELECT max(created_at) FROM snapshots WHERE workspace_id = ?1) < strftime('%FT%T', 'now', '-1 day'), 0)",
        [workspace],
        )
}

/// Cuts a workspace without sessions off from its folder, so that its rows can go a few at a time.
pub fn retire_if_unused(db: &Db, workspace: &Workspace) -> Result<()> {
    let unused = db.first(
        "SELECT path, identity FROM workspaces
         WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM sessions WHERE workspace_id = ?1)",
        [workspace.id],
        |row| Ok((row.get::<_, String>(0)?, row.get::<_, Option<String>>(1)?)),
    )?;
    let Some((path, identity)) = unused else { return Ok(()) };
    db.run("UPDATE workspaces SET path = 'removed ' || id, identity = NULL WHERE id = ?", [workspace.id])?;
    // What was forgotten in a folder stays out of any later history of it.
    let succeeded = db.run(
        "INSERT INTO workspaces (path, identity) SELECT ?2, ?3
         WHERE EXISTS (SELECT 1 FROM path_marks WHERE workspace_id = ?1 AND mark = 'forgotten')",
        params![workspace.id, path, identity],
    )?;
    if succeeded > 0 {
        db.run(
            "UPDATE path_marks SET workspace_id = ? WHERE workspace_id = ? AND mark = 'forgotten'",
            [db.last_insert_rowid(), workspace.id],
        )?;
    }
    Ok(())
}

/// Whether a workspace was cut off from its folder.
pub fn is_retired(db: &Db, workspace: i64) -> Result<bool> {
    db.value(
        "SELECT EXISTS (SELECT 1 FROM workspaces WHERE id = ?1 AND path = 'removed ' || id)
            AND NOT EXISTS (SELECT 1 FROM sessions WHERE workspace_id = ?1)",
        [workspace],
    )
}

/// Deletes some rows of a retired workspace, and at last its own. Returns whether any are left.
pub fn dismantle(db: &Db, workspace: i64) -> Result<bool> {
    let tables = [
        ("changes", "snapshot_id, path"),
        ("listings", "path"),
        ("versions", "path, from_snapshot"),
        ("snapshots", "id"),
    ];
    for (table, key) in tables {
        let sql = format!(
            "DELETE FROM {table} WHERE (workspace_id, {key}) IN
                (SELECT workspace_id, {key} FROM {table} WHERE workspace_id = ? ORDER BY {key} LIMIT ?)"
        );
        if db.run(&sql, [workspace, ROWS])? > 0 {
            return Ok(true);
        }
    }
    Memo::Compacted(workspace).clear(db)?;
    crate::store::workspaces::remove_if_unused(db, workspace).map(|_| false)
}
