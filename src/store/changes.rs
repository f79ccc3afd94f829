//! The log of differences between snapshots, each with its owner.

use std::collections::{BTreeSet, HashSet};

use rusqlite::{Row, params};

use super::columns::state;
use super::{Db, Statements};
use crate::error::Result;
use crate::model::{BlobId, Change, Claim, Correction, Owner, RelPath, Session, SnapshotId, Source};

/// The columns that [`change`] reads, from a table called `c`.
macro_rules! select_changes {
    ($rest:literal) => {
        concat!(
            "SELECT c.snapshot_id, c.path, old_mode, old_blob, old_left_out, new_mode, new_blob, new_left_out,
                    source, c.session_id, prompt_number, step, shared, rewind_id ",
            $rest
        )
    };
}
pub(super) use select_changes;

pub(super) fn change(row: &Row) -> rusqlite::Result<Change> {
    let owner = Owner {
        source: row.get(8)?,
        session: row.get(9)?,
        prompt: row.get(10)?,
        step: row.get(11)?,
        shared: row.get(12)?,
        rewind: row.get(13)?,
    };
    Ok(Change { snapshot: row.get(0)?, path: row.get(1)?, old: state(row, 2)?, new: state(row, 5)?, owner })
}

/// Logs a change.
pub fn insert(db: &Db, workspace: i64, change: &Change) -> Result<()> {
    let Change { snapshot, path, old, new, owner } = change;
    db.run(
        "INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            workspace,
            snapshot,
            path,
            old.mode(),
            old.blob(),
            old.left_out(),
            new.mode(),
            new.blob(),
            new.left_out(),
            owner.source,
            owner.session,
            owner.prompt,
            owner.step,
            owner.shared,
            owner.rewind
        ],
    )
    .map(drop)
}

/// Returns the changes that lead from one snapshot to a later one, oldest first.
pub fn between(db: &Db, workspace: i64, from: SnapshotId, to: SnapshotId) -> Result<Vec<Change>> {
    db.all(
        select_changes!(
            "FROM changes c WHERE workspace_id = ? AND snapshot_id > ? AND snapshot_id <= ? ORDER BY 1"
        ),
        params![workspace, from, to],
        change,
    )
}

/// Returns the changes that a session's turns made, a fork's inherited ones included, oldest first.
pub fn of_turns(db: &Db, session: &Session, first: u32, last: u32) -> Result<Vec<Change>> {
    let mut changes: Vec<Change> = db.all(
        select_changes!("FROM changes c WHERE session_id = ? AND prompt_number BETWEEN ? AND ?"),
        params![session.id, first, last],
        change,
    )?;
    changes.extend(db.all::<_, Vec<_>>(
        select_changes!(
            "FROM inherited_changes i CROSS JOIN changes c USING (snapshot_id, path)
             WHERE i.session_id = ? AND in_history AND workspace_id = ? AND prompt_number BETWEEN ? AND ?"
        ),
        params![session.id, session.workspace.id, first, last],
        change,
    )?);
    changes.sort_by_key(|change| change.snapshot);
    Ok(changes)
}

/// Returns the changes after `since` that a fork owns together with its parent.
pub fn inherited(db: &Db, session: &str, since: SnapshotId) -> Result<HashSet<(SnapshotId, RelPath)>> {
    db.all(
        "SELECT snapshot_id, path FROM inherited_changes WHERE session_id = ? AND snapshot_id > ?",
        params![session, since],
        |row| Ok((row.get(0)?, row.get(1)?)),
    )
}

/// Returns the paths that a claim's call has changed.
pub fn paths_of(db: &Db, claim: &Claim) -> Result<BTreeSet<RelPath>> {
    db.all(
        "SELECT path FROM changes WHERE session_id = ? AND prompt_number IS ? AND step IS ?",
        params![claim.session, claim.prompt, claim.step],
        |row| row.get(0),
    )
}

/// Returns the changes that a correction is about.
pub fn credited(db: &Db, correction: &Correction) -> Result<Vec<(SnapshotId, RelPath)>> {
    let (after, until) = correction.period.unzip();
    db.all(
        "SELECT snapshot_id, path FROM changes c
         WHERE session_id = ?1 AND prompt_number IS ?2 AND step IS ?3 AND source = 'agent' AND (?4 IS NULL OR EXISTS
            (SELECT 1 FROM snapshots s WHERE s.workspace_id = c.workspace_id AND s.id = c.snapshot_id
                AND created_at > ?4 AND created_at <= ?5))",
        params![correction.session, correction.prompt, correction.step, after, until],
        |row| Ok((row.get("snapshot_id")?, row.get("path")?)),
    )
}

/// Gives a change another source, as [`Owner::correct`] does.
pub fn correct(db: &Db, workspace: i64, snapshot: SnapshotId, path: &RelPath, source: Source) -> Result<()> {
    db.run(
        "UPDATE changes SET source = ?4, session_id = iif(?4 = 'user', NULL, session_id),
            prompt_number = iif(?4 = 'user', NULL, prompt_number)
         WHERE workspace_id = ?1 AND snapshot_id = ?2 AND path = ?3",
        params![workspace, snapshot, path, source],
    )?;
    Ok(())
}

/// A change's snapshot and path, with the turn and step that made it.
pub type Key = (SnapshotId, RelPath, Option<u32>, Option<u32>);

/// Returns a session's changes after `since` from the index alone, as a witness to the table.
pub fn indexed_for(db: &Db, session: &str, since: SnapshotId) -> Result<HashSet<Key>> {
    db.all(
        "SELECT snapshot_id, path, prompt_number, step FROM changes INDEXED BY changes_by_turn
         WHERE session_id = ? AND snapshot_id > ?",
        params![session, since],
        |row| row.try_into(),
    )
}

/// The two sides of a change; `None` is no file.
pub type Sides = (Option<BlobId>, Option<BlobId>);

/// Returns the lines added and removed between two blobs, if they were counted before.
pub fn line_count(db: &Db, (old, new): Sides) -> Result<Option<(u32, u32)>> {
    db.first(
        "SELECT added, removed FROM line_counts WHERE old_blob = coalesce(?, 0) AND new_blob = coalesce(?, 0)",
        [old, new],
        |row| Ok((row.get(0)?, row.get(1)?)),
    )
}

/// Remembers a count for [`line_count`].
pub fn save_line_count(db: &Db, (old, new): Sides, (added, removed): (u32, u32)) -> Result<()> {
    db.run(
        "INSERT OR IGNORE INTO line_counts VALUES (coalesce(?, 0), coalesce(?, 0), ?, ?)",
        params![old, new, added, removed],
    )
    .map(drop)
}
