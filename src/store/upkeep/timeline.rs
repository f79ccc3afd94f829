//! Cuts a workspace's timeline down to what its sessions can still reach.

use std::collections::BTreeSet;

use rusqlite::params;

use crate::error::Result;
use crate::model::{BlobId, Change, Owner, RelPath, SnapshotId};
use crate::store::columns::state;
use crate::store::{Db, Statements, changes, snapshots};

/// The snapshots of one workspace that must stay as they are.
///
/// A session only ever comes to point at a new snapshot, or at one that another points at. So
/// this stays true while the workspace is in use.
pub struct Held {
    workspace: i64,
    ids: BTreeSet<SnapshotId>,
    /// This one is held, and so is each later one.
    horizon: SnapshotId,
}

/// A run of snapshots in which a path stayed the same. A current one has no end.
pub struct Version {
    pub path: RelPath,
    pub from: SnapshotId,
    pub to: Option<SnapshotId>,
    pub blob: Option<BlobId>,
}

impl Held {
    /// What the workspace's sessions hold, as if those in `without` were gone.
    ///
    /// Both sides of a change that has an owner are held, so only ownerless ones are ever joined.
    pub fn of(db: &Db, workspace: i64, without: &[&str]) -> Result<Self> {
        let mut ids: BTreeSet<SnapshotId> = db.all(
            "WITH staying AS (SELECT id, turn_snapshot FROM sessions
                    WHERE workspace_id = ?1 AND id NOT IN (SELECT value FROM json_each(?2))),
                owned (id) AS (SELECT snapshot_id FROM staying CROSS JOIN changes ON session_id = id
                    UNION SELECT snapshot_id FROM staying CROSS JOIN inherited_changes ON session_id = id)
             SELECT id FROM (SELECT id FROM owned
                UNION SELECT id - 1 FROM owned
                UNION SELECT turn_snapshot FROM staying
                UNION SELECT snapshot_id FROM staying CROSS JOIN checkpoints ON session_id = id
                UNION SELECT end_snapshot_id FROM staying CROSS JOIN checkpoints ON session_id = id
                UNION SELECT snapshot_id FROM staying CROSS JOIN steps ON session_id = id)
             WHERE id IS NOT NULL",
            params![workspace, serde_json::to_string(without)?],
            |row| row.get(0),
        )?;
        let latest = snapshots::at(db, workspace, SnapshotId::LATEST)?.map(|latest| latest.id);
        let horizon = snapshots::last_complete(db, workspace)?.or(latest).unwrap_or(SnapshotId(0));
        ids.insert(horizon);
        Ok(Self { workspace, ids, horizon })
    }

    /// Whether any snapshot from `from` up to, but not including, `to` is held.
    pub fn any_in(&self, from: SnapshotId, to: SnapshotId) -> bool {
        to > self.horizon || self.ids.range(from..).next().is_some_and(|id| *id < to)
    }

    /// Whether a held snapshot comes before `id`, so that a rewind can pass it.
    pub fn any_before(&self, id: SnapshotId) -> bool {
        self.any_in(SnapshotId(i64::MIN), id)
    }

    /// Whether a held snapshot shows this version.
    pub fn shows(&self, version: &Version) -> bool {
        version.to.is_none_or(|to| self.any_in(version.from, to))
    }

    /// Returns the paths that have changes which can be dropped or joined.
    pub fn paths_to_trim(&self, db: &Db) -> Result<BTreeSet<RelPath>> {
        let mut statement = db.prepare_cached(
            "SELECT path, snapshot_id, lag(iif(new_left_out IS NULL, snapshot_id, NULL)) OVER history
             FROM changes WHERE workspace_id = ? AND session_id IS NULL
             WINDOW history AS (PARTITION BY path ORDER BY snapshot_id)",
        )?;
        let (mut rows, mut paths) = (statement.query([self.workspace])?, BTreeSet::new());
        while let Some(row) = rows.next()? {
            let (id, previous): (SnapshotId, Option<SnapshotId>) = (row.get(1)?, row.get(2)?);
            if !self.any_before(id) || previous.is_some_and(|previous| !self.any_in(previous, id)) {
                paths.insert(row.get(0)?);
            }
        }
        Ok(paths)
    }

    /// Returns the snapshots that are not held and have no change left.
    pub fn spare_snapshots(&self, db: &Db) -> Result<Vec<SnapshotId>> {
        let mut ids: Vec<SnapshotId> = db.all(
            "SELECT id FROM snapshots s WHERE workspace_id = ?1 AND id < ?2
                AND NOT EXISTS (SELECT 1 FROM changes WHERE workspace_id = ?1 AND snapshot_id = s.id)",
            params![self.workspace, self.horizon],
            |row| row.get(0),
        )?;
        ids.retain(|id| !self.ids.contains(id));
        Ok(ids)
    }
}

/// Hands each of a workspace's versions to `visit`.
pub fn each_version(db: &Db, workspace: i64, mut visit: impl FnMut(Version)) -> Result<()> {
    let sql = "SELECT path, from_snapshot, to_snapshot, blob FROM versions WHERE workspace_id = ?";
    db.all(sql, [workspace], |row| {
        visit(Version { path: row.get(0)?, from: row.get(1)?, to: row.get(2)?, blob: row.get(3)? });
        Ok(())
    })
}

pub fn delete_version(db: &Db, workspace: i64, version: &Version) -> Result<()> {
    let sql = "DELETE FROM versions WHERE workspace_id = ? AND path = ? AND from_snapshot = ?";
    db.run(sql, params![workspace, version.path, version.from]).map(drop)
}

pub fn delete_snapshot(db: &Db, workspace: i64, id: SnapshotId) -> Result<()> {
    db.run("DELETE FROM snapshots WHERE workspace_id = ? AND id = ?", params![workspace, id]).map(drop)
}

/// Returns the changes to a path that no session made or that lost theirs, oldest first.
pub fn ownerless_changes(db: &Db, workspace: i64, path: &RelPath) -> Result<Vec<Change>> {
    db.all(
        "SELECT snapshot_id, source, old_mode, old_blob, old_left_out, new_mode, new_blob, new_left_out
         FROM changes INDEXED BY changes_by_path
         WHERE path = ? AND workspace_id = ? AND session_id IS NULL ORDER BY snapshot_id",
        params![path, workspace],
        |row| {
            let owner = Owner { source: row.get(1)?, ..Owner::USER };
            Ok(Change {
                snapshot: row.get(0)?,
                path: path.clone(),
                old: state(row, 2)?,
                new: state(row, 5)?,
                owner,
            })
        },
    )
}

/// Replaces a run of changes by one, or by none.
pub fn replace_changes(db: &Db, workspace: i64, run: &[Change], by: Option<Change>) -> Result<()> {
    for change in run {
        let sql = "DELETE FROM changes WHERE workspace_id = ? AND snapshot_id = ? AND path = ?";
        db.run(sql, params![workspace, change.snapshot, change.path])?;
    }
    by.map_or(Ok(()), |change| changes::insert(db, workspace, &change))
}
