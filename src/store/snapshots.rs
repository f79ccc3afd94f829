//! A workspace's timeline.

use std::collections::HashSet;

use rusqlite::{Row, params};

use super::{Db, Statements};
use crate::error::Result;
use crate::model::{GitHead, SnapshotId, Time};

/// One moment in a timeline.
#[derive(Clone, Debug)]
pub struct Snapshot {
    pub id: SnapshotId,
    pub complete: bool,
    pub head: GitHead,
}

fn snapshot(row: &Row) -> rusqlite::Result<Snapshot> {
    Ok(Snapshot {
        id: row.get(0)?,
        complete: row.get(1)?,
        head: GitHead { commit: row.get(2)?, branch: row.get(3)? },
    })
}

/// Returns the last snapshot that is no later than `id`.
pub fn at(db: &Db, workspace: i64, id: SnapshotId) -> Result<Option<Snapshot>> {
    db.first(
        "SELECT id, complete, git_commit, git_branch FROM snapshots
         WHERE workspace_id = ? AND id <= ? ORDER BY id DESC LIMIT 1",
        params![workspace, id],
        snapshot,
    )
}

/// Returns the last snapshot whose scan ran to its end.
pub fn last_complete(db: &Db, workspace: i64) -> Result<Option<SnapshotId>> {
    let sql = "SELECT id FROM snapshots WHERE workspace_id = ? AND complete ORDER BY id DESC LIMIT 1";
    db.first(sql, [workspace], |row| row.get(0))
}

/// Adds a snapshot, or completes one whose rows took several transactions.
pub fn save(db: &Db, workspace: i64, snapshot: &Snapshot, moved_head: bool) -> Result<()> {
    let Snapshot { id, complete, head } = snapshot;
    db.run(
        "INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?, ?, ?, ?, NULL)",
        params![workspace, id, complete, head.commit, head.branch, moved_head, Time::now()],
    )
    .map(drop)
}

/// Returns the snapshots after `since` that found HEAD moved.
pub fn that_moved_head(db: &Db, workspace: i64, since: SnapshotId) -> Result<HashSet<SnapshotId>> {
    let sql = "SELECT id FROM snapshots WHERE workspace_id = ? AND id > ? AND moved_head";
    db.all(sql, params![workspace, since], |row| row.get(0))
}
