//! What was at each path, as runs of snapshots.

use rusqlite::params;

use super::columns::{range_below, state};
use super::{Db, Statements};
use crate::error::Result;
use crate::model::{RelPath, SnapshotId, State};

/// Returns the row for `path` in a snapshot. Below a left-out folder there is none.
pub fn recorded(db: &Db, workspace: i64, path: &RelPath, at: SnapshotId) -> Result<Option<State>> {
    let latest = db.first(
        "SELECT mode, blob, left_out, to_snapshot FROM versions
         WHERE workspace_id = ? AND path = ? AND from_snapshot <= ? ORDER BY from_snapshot DESC LIMIT 1",
        params![workspace, path, at],
        |row| Ok((state(row, 0)?, row.get::<_, Option<SnapshotId>>(3)?)),
    )?;
    Ok(latest.filter(|(_, to)| to.is_none_or(|to| to > at)).map(|(state, _)| state))
}

/// Returns what a snapshot knows about `path`, telling absent from not captured.
pub fn state_at(db: &Db, workspace: i64, path: &RelPath, at: SnapshotId) -> Result<State> {
    match recorded(db, workspace, path, at)? {
        Some(state) => Ok(state),
        None => unrecorded_in(db, workspace, &path.parent(), at),
    }
}

/// Returns what a name in `folder` counts as if it has no row: absent, or left out with a folder.
pub fn unrecorded_in(db: &Db, workspace: i64, folder: &RelPath, at: SnapshotId) -> Result<State> {
    if folder.is_root() {
        return Ok(State::Absent);
    }
    Ok(state_at(db, workspace, folder, at)?.left_out().map_or(State::Absent, State::LeftOut))
}

/// Returns everything below `folder` in a snapshot, each folder before its contents.
pub fn below(db: &Db, workspace: i64, folder: &RelPath, at: SnapshotId) -> Result<Vec<(RelPath, State)>> {
    let (after, before) = range_below(folder);
    db.all(
        "SELECT path, mode, blob, left_out FROM versions
         WHERE workspace_id = ?1 AND path > ?2 AND path < ?3
           AND from_snapshot <= ?4 AND (to_snapshot IS NULL OR to_snapshot > ?4) ORDER BY path",
        params![workspace, after, before, at],
        |row| Ok((row.get(0)?, state(row, 1)?)),
    )
}

/// Ends the current version of `path`.
pub fn close(db: &Db, workspace: i64, path: &RelPath, at: SnapshotId) -> Result<()> {
    db.run(
        "UPDATE versions SET to_snapshot = ?3 WHERE workspace_id = ?1 AND path = ?2 AND from_snapshot =
            (SELECT max(from_snapshot) FROM versions WHERE workspace_id = ?1 AND path = ?2)",
        params![workspace, path, at],
    )
    .map(drop)
}

/// Starts a version of `path`.
pub fn open(db: &Db, workspace: i64, path: &RelPath, at: SnapshotId, state: State) -> Result<()> {
    db.run(
        "INSERT INTO versions VALUES (?, ?, ?, NULL, ?, ?, ?)",
        params![workspace, path, at, state.mode(), state.blob(), state.left_out()],
    )
    .map(drop)
}

/// Whether any snapshot holds a file at `path`.
pub fn ever_captured(db: &Db, workspace: i64, path: &RelPath) -> Result<bool> {
    let sql =
        "SELECT EXISTS (SELECT 1 FROM versions WHERE workspace_id = ? AND path = ? AND +blob IS NOT NULL)";
    db.value(sql, params![workspace, path])
}

/// Returns the paths at which a captured version began or ended after `since`.
pub fn touched_since(db: &Db, workspace: i64, since: SnapshotId) -> Result<Vec<RelPath>> {
    db.all(
        "SELECT DISTINCT path FROM versions
         WHERE workspace_id = ?1 AND mode IS NOT NULL AND (from_snapshot > ?2 OR to_snapshot > ?2)",
        params![workspace, since],
        |row| row.get("path"),
    )
}
