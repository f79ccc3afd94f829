//! What was at each path, as runs of snapshots.

use rusqlite::{named_params, params};

use super::columns::{STATE, range_below};
use super::{Db, Statements, Tx};
use crate::error::Result;
use crate::model::{RelPath, SnapshotId, State, When, WorkspaceId};

/// Returns the row for `path` in a snapshot. Below a left-out folder there is none.
pub fn recorded(
    db: &Db,
    workspace: WorkspaceId,
    path: &RelPath,
    at: impl Into<When>,
) -> Result<Option<State>> {
    let at = at.into();
    let latest = db.first(
        "SELECT mode, blob, left_out, to_snapshot FROM versions
         WHERE workspace_id = ? AND path = ? AND from_snapshot <= ? ORDER BY from_snapshot DESC LIMIT 1",
        params![workspace, path, at],
        |row| {
            let end: Option<SnapshotId> = row.get("to_snapshot")?;
            if end.is_some_and(|end| When::At(end) <= at) {
                return Ok(None);
            }
            Ok(Some(STATE.read(row)?))
        },
    )?;
    Ok(latest.flatten())
}

/// Returns what a snapshot knows about `path`, telling absent from not captured.
pub fn state_at(db: &Db, workspace: WorkspaceId, path: &RelPath, at: impl Into<When>) -> Result<State> {
    let at = at.into();
    match recorded(db, workspace, path, at)? {
        Some(state) => Ok(state),
        None => unrecorded_in(db, workspace, &path.parent(), at),
    }
}

/// Returns what a name in `folder` counts as if it has no row: absent, or left out with a folder.
pub fn unrecorded_in(
    db: &Db,
    workspace: WorkspaceId,
    folder: &RelPath,
    at: impl Into<When>,
) -> Result<State> {
    let at = at.into();
    if folder.is_root() {
        return Ok(State::Absent);
    }
    Ok(state_at(db, workspace, folder, at)?.left_out().map_or(State::Absent, State::LeftOut))
}

/// Returns everything below `folder` in a snapshot, each folder before its contents.
pub fn below(
    db: &Db,
    workspace: WorkspaceId,
    folder: &RelPath,
    at: impl Into<When>,
) -> Result<Vec<(RelPath, State)>> {
    let at = at.into();
    let (after, before) = range_below(folder);
    db.all(
        "SELECT path, mode, blob, left_out FROM versions
         WHERE workspace_id = :workspace AND path > :after AND path < :before
           AND from_snapshot <= :at AND (to_snapshot IS NULL OR to_snapshot > :at) ORDER BY path",
        named_params! { ":workspace": workspace, ":after": after, ":before": before, ":at": at },
        |row| Ok((row.get("path")?, STATE.read(row)?)),
    )
}

/// Ends the current version of `path`.
pub fn close(tx: &Tx, workspace: WorkspaceId, path: &RelPath, at: SnapshotId) -> Result<()> {
    tx.run(
        "UPDATE versions SET to_snapshot = ?3 WHERE workspace_id = ?1 AND path = ?2 AND from_snapshot =
            (SELECT max(from_snapshot) FROM versions WHERE workspace_id = ?1 AND path = ?2)",
        params![workspace, path, at],
    )?;
    Ok(())
}

/// Starts a version of `path`.
pub fn open(tx: &Tx, workspace: WorkspaceId, path: &RelPath, at: SnapshotId, state: State) -> Result<()> {
    insert(tx, workspace, path, at, None, state)
}

/// Adds a version that lasts until snapshot `to`, or is the current one.
pub(super) fn insert(
    tx: &Tx,
    workspace: WorkspaceId,
    path: &RelPath,
    from: SnapshotId,
    to: Option<SnapshotId>,
    state: State,
) -> Result<()> {
    tx.run(
        "INSERT INTO versions (workspace_id, path, from_snapshot, to_snapshot, mode, blob, left_out)
         VALUES (:workspace, :path, :from, :to, :mode, :blob, :left_out)",
        named_params! {
            ":workspace": workspace,
            ":path": path,
            ":from": from,
            ":to": to,
            ":mode": state.mode(),
            ":blob": state.blob(),
            ":left_out": state.left_out(),
        },
    )?;
    Ok(())
}

/// Whether any snapshot holds a file at `path`.
pub fn ever_captured(db: &Db, workspace: WorkspaceId, path: &RelPath) -> Result<bool> {
    let sql =
        "SELECT EXISTS (SELECT 1 FROM versions WHERE workspace_id = ? AND path = ? AND +blob IS NOT NULL)";
    db.value(sql, params![workspace, path])
}

/// Returns the paths at which a captured version began or ended after `since`.
pub fn touched_since(db: &Db, workspace: WorkspaceId, since: SnapshotId) -> Result<Vec<RelPath>> {
    db.all(
        "SELECT DISTINCT path FROM versions
         WHERE workspace_id = ?1 AND mode IS NOT NULL AND (from_snapshot > ?2 OR to_snapshot > ?2)",
        params![workspace, since],
        |row| row.get("path"),
    )
}
