//! Removes sessions, and the workspaces that have none left.

use rusqlite::{named_params, params};

use super::Memo;
use super::table::delete_first;
use crate::error::Result;
use crate::model::{Session, SessionId, Time, Workspace, WorkspaceId};
use crate::store::workspaces::{has_no_session, remove_if_unused, select_workspaces, workspace};
use crate::store::{Db, Statements, Tx};

/// How many rows of a retired workspace go at a time.
const ROWS: u32 = 500;

/// Whether one of the session's rewinds is running, or was interrupted.
pub fn is_rewinding(db: &Db, session: &SessionId) -> Result<bool> {
    db.value("SELECT EXISTS (SELECT 1 FROM rewinds WHERE session_id = ? AND state = 'unfinished')", [session])
}

/// Notes that the user is being told what is in the trash. Returns how many sessions are news.
pub fn announce_trash(tx: &Tx, now: Time) -> Result<usize> {
    Memo::Untold.clear(tx)?;
    tx.run(
        "UPDATE sessions SET announced_at = ? WHERE trashed_at IS NOT NULL AND announced_at IS NULL",
        [now],
    )
}

/// Deletes a session. Its changes stay in the timeline, as a fork's or as nobody's.
pub fn delete_session(tx: &Tx, session: &Session) -> Result<()> {
    let id = &session.id;
    let heirs = heirs_in(tx, session)?;
    // A change keeps its turn if any heir has that turn, so those heirs come first.
    for in_history in [true, false] {
        for heir in &heirs {
            hand_over_changes(tx, id, heir, in_history)?;
        }
    }
    tx.run(
        "UPDATE changes SET session_id = NULL, prompt_number = NULL, step = NULL, rewind_id = NULL
         WHERE session_id = ?",
        [id],
    )?;
    tx.run(
        "UPDATE changes SET first_session_id = NULL, first_prompt_number = NULL WHERE first_session_id = ?",
        [id],
    )?;
    let further: Vec<Workspace> = tx.all(
        select_workspaces!("WHERE id IN (SELECT workspace_id FROM session_workspaces WHERE session_id = ?)"),
        [id],
        workspace,
    )?;
    tx.run("DELETE FROM sessions WHERE id = ?", [id])?;
    for workspace in &further {
        retire_if_unused(tx, workspace)?;
    }
    retire_if_unused(tx, &session.workspace)
}

/// Makes `heir` the owner of the changes that it has inherited from `owner`, inside its history or outside.
fn hand_over_changes(tx: &Tx, owner: &SessionId, heir: &SessionId, in_history: bool) -> Result<()> {
    let handed_over = tx.run(
        "UPDATE changes AS c SET session_id = :heir, rewind_id = NULL,
            prompt_number = iif(:in_history, prompt_number, NULL), step = iif(:in_history, step, NULL)
         WHERE session_id = :owner AND EXISTS (
            SELECT 1 FROM inherited_changes i WHERE i.session_id = :heir AND in_history = :in_history
                AND i.snapshot_id = c.snapshot_id AND i.path = c.path AND i.workspace_id = c.workspace_id)",
        named_params! { ":owner": owner, ":heir": heir, ":in_history": in_history },
    )?;
    if handed_over > 0 {
        tx.run(
            "DELETE FROM inherited_changes WHERE session_id = ?1 AND (snapshot_id, path, workspace_id) IN
                (SELECT snapshot_id, path, workspace_id FROM changes WHERE session_id = ?1)",
            [heir],
        )?;
    }
    Ok(())
}

/// Returns the other sessions of the workspace that have inherited changes.
fn heirs_in(db: &Db, session: &Session) -> Result<Vec<SessionId>> {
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
    db.all(select_workspaces!("ORDER BY id"), [], workspace)
}

/// Whether a workspace was last scanned over a day ago, and no session came of it.
pub fn is_abandoned(db: &Db, workspace: WorkspaceId) -> Result<bool> {
    let sql = concat!(
        "SELECT coalesce(
            (SELECT max(created_at) FROM snapshots WHERE workspace_id = ?1) < strftime('%FT%T', 'now', '-1 day'), 0)
         AND ",
        has_no_session!()
    );
    db.value(sql, [workspace])
}

/// Cuts a workspace without sessions off from its folder, so that its rows can go a few at a time.
pub fn retire_if_unused(tx: &Tx, workspace: &Workspace) -> Result<()> {
    let sql =
        concat!("UPDATE workspaces SET retired = 1 WHERE id = ?1 AND NOT retired AND ", has_no_session!());
    if tx.run(sql, [workspace.id])? == 0 {
        return Ok(());
    }
    // What was forgotten in a folder stays out of any later history of it.
    let successors = tx.run(
        "INSERT INTO workspaces (path, identity) SELECT path, identity FROM workspaces
         WHERE id = ?1 AND EXISTS (SELECT 1 FROM path_marks WHERE workspace_id = ?1 AND mark = 'forgotten')",
        [workspace.id],
    )?;
    if successors > 0 {
        tx.run(
            "UPDATE path_marks SET workspace_id = ? WHERE workspace_id = ? AND mark = 'forgotten'",
            params![tx.last_insert_rowid(), workspace.id],
        )?;
    }
    Ok(())
}

/// Whether a workspace was cut off from its folder.
pub fn is_retired(db: &Db, workspace: WorkspaceId) -> Result<bool> {
    let sql =
        concat!("SELECT EXISTS (SELECT 1 FROM workspaces WHERE id = ?1 AND retired) AND ", has_no_session!());
    db.value(sql, [workspace])
}

/// Deletes some rows of a retired workspace, and at last its own. Returns whether any are left.
pub fn dismantle(tx: &Tx, workspace: WorkspaceId) -> Result<bool> {
    let tables = [
        ("changes", "snapshot_id, path"),
        ("listings", "path"),
        ("versions", "path, from_snapshot"),
        ("snapshots", "id"),
    ];
    let is_its_own = format!("workspace_id = {workspace}");
    for (table, key) in tables {
        if delete_first(tx, table, &format!("workspace_id, {key}"), &is_its_own, ROWS)? > 0 {
            return Ok(true);
        }
    }
    Memo::Compacted(workspace).clear(tx)?;
    Memo::FoundGone(workspace).clear(tx)?;
    remove_if_unused(tx, workspace)?;
    Ok(false)
}
