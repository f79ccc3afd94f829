//! Where branches and stashes pointed, and in which snapshots a session's turns ran.

use rusqlite::params;

use super::listings::{self, Page};
use super::{Db, Statements, Tx};
use crate::error::Result;
use crate::model::{GitRef, RelPath, Session, SnapshotId, WorkspaceId};

/// The stamp is kept with the other cached fingerprints, under a path that git never makes.
const STAMP_PATH: &str = ".git/.refs";

/// Where a ref pointed during a run of snapshots.
pub struct RefVersion {
    pub git_ref: GitRef,
    pub from: SnapshotId,
    /// The first snapshot in which it no longer did.
    pub to: Option<SnapshotId>,
}

/// The row of a version that has not ended.
pub struct OpenRow(i64);

/// The snapshots after `start`, up to and with `end`, found what happened during a turn.
pub struct TurnSpan {
    pub number: u32,
    pub start: SnapshotId,
    /// `None` if it has reported no end and no prompt has followed.
    pub end: Option<SnapshotId>,
}

/// Returns the refs of the last snapshot.
pub fn current(db: &Db, workspace: WorkspaceId) -> Result<Vec<(GitRef, OpenRow)>> {
    let sql = "SELECT rowid, name, git_commit FROM git_refs WHERE workspace_id = ? AND to_snapshot IS NULL";
    db.all(sql, [workspace], |row| {
        Ok((GitRef { name: row.get("name")?, commit: row.get("git_commit")? }, OpenRow(row.get("rowid")?)))
    })
}

/// Returns the versions that still held in `snapshot` or began later, oldest first.
pub fn since(db: &Db, workspace: WorkspaceId, snapshot: SnapshotId) -> Result<Vec<RefVersion>> {
    db.all(
        "SELECT name, git_commit, from_snapshot, to_snapshot FROM git_refs
         WHERE workspace_id = ?1 AND to_snapshot > ?2 OR workspace_id = ?1 AND to_snapshot IS NULL
         ORDER BY from_snapshot, rowid",
        params![workspace, snapshot],
        |row| {
            Ok(RefVersion {
                git_ref: GitRef { name: row.get("name")?, commit: row.get("git_commit")? },
                from: row.get("from_snapshot")?,
                to: row.get("to_snapshot")?,
            })
        },
    )
}

pub fn open(tx: &Tx, workspace: WorkspaceId, git_ref: &GitRef, snapshot: SnapshotId) -> Result<()> {
    tx.run(
        "INSERT INTO git_refs (workspace_id, name, git_commit, from_snapshot) VALUES (?, ?, ?, ?)",
        params![workspace, git_ref.name, git_ref.commit, snapshot],
    )?;
    Ok(())
}

pub fn close(tx: &Tx, row: &OpenRow, snapshot: SnapshotId) -> Result<()> {
    tx.run("UPDATE git_refs SET to_snapshot = ? WHERE rowid = ?", params![snapshot, row.0])?;
    Ok(())
}

/// Returns what vouches that the current refs are still git's.
pub fn stamp(db: &Db, workspace: WorkspaceId) -> Result<Option<Vec<u8>>> {
    listings::page(db, workspace, &RelPath::from_text(STAMP_PATH), b"")
}

pub fn set_stamp(tx: &Tx, workspace: WorkspaceId, stamp: Option<&[u8]>) -> Result<()> {
    let path = RelPath::from_text(STAMP_PATH);
    match stamp {
        Some(stamp) => {
            listings::put(tx, workspace, &path, &Page { start: Vec::new(), data: stamp.to_vec() }, false)
        }
        None => listings::remove(tx, workspace, &path),
    }
}

/// Removes every workspace's stamp. It names the folders that branches are in.
pub fn forget_stamps(tx: &Tx) -> Result<()> {
    tx.run(
        "DELETE FROM listings WHERE workspace_id IN (SELECT id FROM workspaces) AND path = ?",
        [STAMP_PATH],
    )?;
    Ok(())
}

/// Returns the spans of a session's protected turns in the workspace that it is seen in, oldest first.
/// One whose end is not known, as in any further workspace, lasts until the next prompt.
pub fn turn_spans(db: &Db, session: &Session) -> Result<Vec<TurnSpan>> {
    db.all(
        "SELECT number, snapshot_id, coalesce(end_snapshot_id, lead(snapshot_id) OVER (ORDER BY number)) AS end_id
         FROM (SELECT number, snapshot_id, end_snapshot_id FROM checkpoints
               WHERE session_id = ?1 AND kind = 'prompt' AND ?2 IS NULL
               UNION ALL SELECT number, s.snapshot_id, NULL
               FROM checkpoint_snapshots s JOIN checkpoints USING (session_id, number)
               WHERE session_id = ?1 AND kind = 'prompt' AND workspace_id = ?2)
         WHERE snapshot_id IS NOT NULL ORDER BY number",
        params![session.id, further_workspace(session)],
        |row| Ok(TurnSpan { number: row.get("number")?, start: row.get("snapshot_id")?, end: row.get("end_id")? }),
    )
}

/// Returns the snapshots just before a step and before the next. Steps have none of a further workspace.
pub fn step_starts(db: &Db, session: &Session, prompt: u32, step: u32) -> Result<Vec<SnapshotId>> {
    if session.own_workspace.is_some() {
        return Ok(Vec::new());
    }
    let starts: Vec<(u32, SnapshotId)> = db.all(
        "SELECT step, snapshot_id FROM steps
         WHERE session_id = ? AND prompt_number = ? AND step >= ? AND snapshot_id IS NOT NULL
         ORDER BY step LIMIT 2",
        params![session.id, prompt, step],
        |row| Ok((row.get("step")?, row.get("snapshot_id")?)),
    )?;
    if starts.first().is_some_and(|(first, _)| *first != step) {
        return Ok(Vec::new());
    }
    Ok(starts.into_iter().map(|(_, snapshot)| snapshot).collect())
}

fn further_workspace(session: &Session) -> Option<WorkspaceId> {
    session.own_workspace.as_ref().map(|_| session.workspace.id)
}
