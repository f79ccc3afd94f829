//! A workspace's whole timeline: reading one, and putting one in front of another.

use rusqlite::params;

use crate::error::Result;
use crate::model::{GitHead, RelPath, SnapshotId, State, Time};
use crate::store::columns::state;
use crate::store::{Db, Statements};

/// A complete snapshot, without its files.
#[derive(Clone)]
pub struct Stamp {
    pub head: GitHead,
    pub moved_head: bool,
    pub created_at: Time,
}

/// What was at a path during a run of snapshots.
pub struct Version {
    pub path: RelPath,
    pub from: SnapshotId,
    pub to: Option<SnapshotId>,
    pub state: State,
}

/// Returns the complete snapshots.
pub fn stamps<C: FromIterator<(SnapshotId, Stamp)>>(db: &Db, workspace: i64) -> Result<C> {
    db.all(
        "SELECT id, git_commit, git_branch, moved_head, created_at FROM snapshots WHERE workspace_id = ? AND complete",
        [workspace],
        |row| {
            let head = GitHead { commit: row.get(1)?, branch: row.get(2)? };
            Ok((row.get(0)?, Stamp { head, moved_head: row.get(3)?, created_at: row.get(4)? }))
        },
    )
}

/// Returns the first complete snapshot.
pub fn first_complete(db: &Db, workspace: i64) -> Result<Option<SnapshotId>> {
    db.value("SELECT min(id) FROM snapshots WHERE workspace_id = ? AND complete", [workspace])
}

/// Returns every version of every path.
pub fn versions(db: &Db, workspace: i64) -> Result<Vec<Version>> {
    db.all(
        "SELECT path, from_snapshot, to_snapshot, mode, blob, left_out FROM versions WHERE workspace_id = ?",
        [workspace],
        |row| Ok(Version { path: row.get(0)?, from: row.get(1)?, to: row.get(2)?, state: state(row, 3)? }),
    )
}

/// Returns the changes that a fork owns with its parent, and whether each is in its history.
pub fn inherited(db: &Db, session: &str) -> Result<Vec<(SnapshotId, RelPath, bool)>> {
    let sql = "SELECT snapshot_id, path, in_history FROM inherited_changes WHERE session_id = ?";
    db.all(sql, [session], |row| row.try_into())
}

/// Removes what an interrupted import left before the first snapshot, and returns the lowest id in use.
pub fn clear_front(db: &Db, workspace: i64) -> Result<SnapshotId> {
    let first: SnapshotId = db.value("SELECT min(id) FROM snapshots WHERE workspace_id = ?", [workspace])?;
    db.run("DELETE FROM changes WHERE workspace_id = ? AND snapshot_id < ?", params![workspace, first])?;
    db.run("DELETE FROM versions WHERE workspace_id = ? AND to_snapshot <= ?", params![workspace, first])?;
    db.value(
        "SELECT min(coalesce(min(from_snapshot), ?2), ?2) FROM versions WHERE workspace_id = ?1",
        params![workspace, first],
    )
}

/// Empties a timeline that has no complete snapshot, and keeps the ids up to `end` from any scan.
pub fn reserve(db: &Db, workspace: i64, end: SnapshotId) -> Result<()> {
    for table in ["changes", "versions", "snapshots", "listings"] {
        db.run(&format!("DELETE FROM {table} WHERE workspace_id = ?"), [workspace])?;
    }
    db.run(
        "INSERT INTO snapshots VALUES (?, ?, 0, NULL, NULL, 0, ?, NULL)",
        params![workspace, end, Time::now()],
    )
    .map(drop)
}

/// Ends what [`reserve`] began: the versions that lasted until `end` are the current ones.
pub fn release(db: &Db, workspace: i64, end: SnapshotId) -> Result<()> {
    let params = params![workspace, end];
    db.run("UPDATE versions SET to_snapshot = NULL WHERE workspace_id = ? AND to_snapshot = ?", params)?;
    db.run("DELETE FROM snapshots WHERE workspace_id = ? AND id = ?", params).map(drop)
}

/// Adds a version.
pub fn insert_version(db: &Db, workspace: i64, Version { path, from, to, state }: &Version) -> Result<()> {
    db.run(
        "INSERT INTO versions VALUES (?, ?, ?, ?, ?, ?, ?)",
        params![workspace, path, from, to, state.mode(), state.blob(), state.left_out()],
    )
    .map(drop)
}

/// Adds a complete snapshot.
pub fn insert_stamp(db: &Db, workspace: i64, id: SnapshotId, stamp: &Stamp) -> Result<()> {
    let Stamp { head, moved_head, created_at } = stamp;
    db.run(
        "INSERT INTO snapshots VALUES (?, ?, 1, ?, ?, ?, ?, NULL)",
        params![workspace, id, head.commit, head.branch, moved_head, created_at],
    )
    .map(drop)
}

/// Makes `session` the owner of a change, if there is one.
pub fn own(db: &Db, workspace: i64, session: &str, snapshot: SnapshotId, path: &RelPath) -> Result<()> {
    db.run(
        "UPDATE changes SET session_id = ? WHERE workspace_id = ? AND snapshot_id = ? AND path = ?",
        params![session, workspace, snapshot, path],
    )
    .map(drop)
}

/// Makes `session` a further owner of a change, if there is one.
pub fn inherit(
    db: &Db,
    workspace: i64,
    session: &str,
    snapshot: SnapshotId,
    path: &RelPath,
    in_history: bool,
) -> Result<()> {
    db.run(
        "INSERT OR IGNORE INTO inherited_changes
         SELECT ?, snapshot_id, path, ? FROM changes WHERE workspace_id = ? AND snapshot_id = ? AND path = ?",
        params![session, in_history, workspace, snapshot, path],
    )
    .map(drop)
}
