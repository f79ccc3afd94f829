//! The log of differences between snapshots, each with its owner.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeBounds;

use rusqlite::{Row, named_params, params};

use super::columns::{self, NEW_STATE, OLD_STATE};
use super::upkeep::Memo;
use super::{Db, Statements, Tx, snapshots};
use crate::error::Result;
use crate::model::{
    BlobId, Change, Claim, Correction, Owner, RelPath, Session, SnapshotId, Source, When, WorkspaceId,
};

/// The columns that [`change`] reads, from a table called `c`.
macro_rules! select_changes {
    ($clauses:literal) => {
        concat!(
            "SELECT c.snapshot_id, c.path, old_mode, old_blob, old_left_out, new_mode, new_blob, new_left_out,
                    source, c.session_id, prompt_number, step, shared, reason, writer, rewind_id, is_data ",
            $clauses
        )
    };
}
pub(super) use select_changes;

pub(super) fn change(row: &Row) -> rusqlite::Result<Change> {
    Ok(Change {
        snapshot: row.get("snapshot_id")?,
        path: row.get("path")?,
        old: OLD_STATE.read(row)?,
        new: NEW_STATE.read(row)?,
        owner: Owner {
            source: row.get("source")?,
            session: row.get("session_id")?,
            prompt: row.get("prompt_number")?,
            step: row.get("step")?,
            shared: row.get("shared")?,
            reason: row.get("reason")?,
            writer: row.get("writer")?,
            rewind: row.get("rewind_id")?,
        },
        is_data: row.get("is_data")?,
    })
}

/// Logs a change.
pub fn insert(tx: &Tx, workspace: WorkspaceId, change: &Change) -> Result<()> {
    let Change { snapshot, path, old, new, owner, is_data } = change;
    tx.run(
        "INSERT INTO changes (
            workspace_id, snapshot_id, path, old_mode, old_blob, old_left_out, new_mode, new_blob, new_left_out,
            source, session_id, prompt_number, step, shared, reason, writer, rewind_id, is_data)
         VALUES (
            :workspace, :snapshot, :path, :old_mode, :old_blob, :old_left_out, :new_mode, :new_blob, :new_left_out,
            :source, :session, :prompt, :step, :shared, :reason, :writer, :rewind, :is_data)",
        named_params! {
            ":workspace": workspace,
            ":snapshot": snapshot,
            ":path": path,
            ":old_mode": old.mode(),
            ":old_blob": old.blob(),
            ":old_left_out": old.left_out(),
            ":new_mode": new.mode(),
            ":new_blob": new.blob(),
            ":new_left_out": new.left_out(),
            ":source": owner.source,
            ":session": owner.session,
            ":prompt": owner.prompt,
            ":step": owner.step,
            ":shared": owner.shared,
            ":reason": owner.reason,
            ":writer": owner.writer,
            ":rewind": owner.rewind,
            ":is_data": is_data,
        },
    )?;
    Ok(())
}

/// Returns the changes that lead from one snapshot to a later one, oldest first.
pub fn between(
    db: &Db,
    workspace: WorkspaceId,
    from: impl Into<When>,
    to: impl Into<When>,
) -> Result<Vec<Change>> {
    db.all(
        select_changes!(
            "FROM changes c WHERE workspace_id = ? AND snapshot_id > ? AND snapshot_id <= ?
             ORDER BY snapshot_id"
        ),
        params![workspace, from.into(), to.into()],
        change,
    )
}

/// Returns the deletions that were recorded because a workspace's folder was gone, unless it has been back since.
pub fn of_vanishing(db: &Db, workspace: WorkspaceId) -> Result<Vec<Change>> {
    let sql = "SELECT EXISTS (SELECT 1 FROM versions WHERE workspace_id = ? AND to_snapshot IS NULL)";
    let has_something: bool = db.value(sql, [workspace])?;
    if has_something {
        return Ok(Vec::new());
    }
    let last = snapshots::last_with_deletion(db, workspace)?;
    match Memo::FoundGone(workspace).get::<SnapshotId>(db)?.filter(|gone| Some(*gone) == last) {
        Some(gone) => between(db, workspace, gone.previous(), gone),
        None => Ok(Vec::new()),
    }
}

/// Strikes out a path's last change, a deletion, so that its version goes on.
pub fn strike_deletion(tx: &Tx, workspace: WorkspaceId, deletion: &Change) -> Result<()> {
    for sql in [
        "UPDATE versions SET to_snapshot = NULL WHERE workspace_id = ? AND path = ? AND to_snapshot = ?",
        "DELETE FROM changes WHERE workspace_id = ? AND path = ? AND snapshot_id = ?",
        "DELETE FROM inherited_changes WHERE workspace_id = ? AND path = ? AND snapshot_id = ?",
    ] {
        tx.run(sql, params![workspace, deletion.path, deletion.snapshot])?;
    }
    Ok(())
}

/// Returns the paths that change between two snapshots.
pub fn paths_between(
    db: &Db,
    workspace: WorkspaceId,
    from: SnapshotId,
    to: impl Into<When>,
) -> Result<BTreeSet<RelPath>> {
    db.all(
        "SELECT path FROM changes WHERE workspace_id = ? AND snapshot_id > ? AND snapshot_id <= ?",
        params![workspace, from, to.into()],
        |row| row.get("path"),
    )
}

/// Returns the changes to one path after a snapshot, oldest first.
pub fn of_path_since(
    db: &Db,
    workspace: WorkspaceId,
    path: &RelPath,
    since: SnapshotId,
) -> Result<Vec<Change>> {
    db.all(
        select_changes!(
            "FROM changes c INDEXED BY changes_by_path WHERE path = ? AND workspace_id = ? AND snapshot_id > ?
             ORDER BY snapshot_id"
        ),
        params![path, workspace, since],
        change,
    )
}

/// Returns the changes that a session's turns made, a fork's inherited ones included, oldest first.
pub fn of_turns(db: &Db, session: &Session, turns: impl RangeBounds<u32>) -> Result<Vec<Change>> {
    let (first, last) = columns::bounds(&turns);
    let turns = named_params! {
        ":session": session.id,
        ":workspace": session.workspace.id,
        ":first": first,
        ":last": last,
    };
    let mut changes: Vec<Change> = db.all(
        select_changes!(
            "FROM changes c INDEXED BY changes_by_turn
             WHERE session_id = :session AND +workspace_id = :workspace AND prompt_number BETWEEN :first AND :last"
        ),
        turns,
        change,
    )?;
    let inherited: Vec<Change> = db.all(
        select_changes!(
            "FROM inherited_changes i CROSS JOIN changes c USING (workspace_id, snapshot_id, path)
             WHERE i.session_id = :session AND in_history AND workspace_id = :workspace
                AND prompt_number BETWEEN :first AND :last"
        ),
        turns,
        change,
    )?;
    changes.extend(inherited);
    changes.sort_by_key(|change| change.snapshot);
    Ok(changes)
}

/// Returns the changes after `since` that a fork owns together with its parent.
pub fn inherited(db: &Db, session: &Session, since: SnapshotId) -> Result<HashSet<(SnapshotId, RelPath)>> {
    db.all(
        "SELECT snapshot_id, path FROM inherited_changes WHERE session_id = ? AND workspace_id = ? AND snapshot_id > ?",
        params![session.id, session.workspace.id, since],
        |row| Ok((row.get("snapshot_id")?, row.get("path")?)),
    )
}

/// Returns the paths that a claim's call has changed.
pub fn paths_of(db: &Db, workspace: WorkspaceId, claim: &Claim) -> Result<BTreeSet<RelPath>> {
    db.all(
        "SELECT path FROM changes WHERE session_id = ? AND prompt_number IS ? AND step IS ? AND +workspace_id = ?",
        params![claim.session, claim.prompt, claim.step, workspace],
        |row| row.get(0),
    )
}

/// Returns the changes that a correction is about. It does not overrule what was observed.
pub fn credited(
    db: &Db,
    workspace: WorkspaceId,
    correction: &Correction,
) -> Result<Vec<(SnapshotId, RelPath)>> {
    let (after, until) = correction.period.unzip();
    db.all(
        "SELECT snapshot_id, path FROM changes c
         WHERE session_id = :session AND prompt_number IS :prompt AND step IS :step AND source = 'agent'
            AND +workspace_id = :workspace AND reason IS NOT 'only_call_wrote'
            AND (:after IS NULL OR EXISTS (
                SELECT 1 FROM snapshots s WHERE s.workspace_id = c.workspace_id AND s.id = c.snapshot_id
                    AND created_at > :after AND created_at <= :until))",
        named_params! {
            ":workspace": workspace,
            ":session": correction.session,
            ":prompt": correction.prompt,
            ":step": correction.step,
            ":after": after,
            ":until": until,
        },
        |row| Ok((row.get("snapshot_id")?, row.get("path")?)),
    )
}

/// Gives a change another source, as [`Owner::correct`] does. The owner that it had first stays on record.
pub fn correct(
    tx: &Tx,
    workspace: WorkspaceId,
    snapshot: SnapshotId,
    path: &RelPath,
    source: Source,
) -> Result<()> {
    tx.run(
        "UPDATE changes SET first_source = source, first_session_id = session_id, first_prompt_number = prompt_number
         WHERE workspace_id = :workspace AND snapshot_id = :snapshot AND path = :path AND first_source IS NULL",
        named_params! { ":workspace": workspace, ":snapshot": snapshot, ":path": path },
    )?;
    tx.run(
        "UPDATE changes SET source = :source, session_id = iif(:source = 'user', NULL, session_id),
            prompt_number = iif(:source = 'user', NULL, prompt_number)
         WHERE workspace_id = :workspace AND snapshot_id = :snapshot AND path = :path",
        named_params! { ":workspace": workspace, ":snapshot": snapshot, ":path": path, ":source": source },
    )?;
    Ok(())
}

/// A change's snapshot and path, with the turn and step that made it.
pub type Key = (SnapshotId, RelPath, Option<u32>, Option<u32>);

/// Returns a session's changes after `since` from the index alone, as a witness to the table.
///
/// It does not vouch for a change whose row has lost the rewind that wrote it.
pub fn indexed_for(db: &Db, session: &Session, since: SnapshotId) -> Result<HashSet<Key>> {
    let mut keys: HashSet<Key> = db.all(
        "SELECT snapshot_id, path, prompt_number, step FROM changes INDEXED BY changes_by_turn
         WHERE session_id = ? AND +workspace_id = ? AND snapshot_id > ?",
        params![session.id, session.workspace.id, since],
        |row| Ok((row.get("snapshot_id")?, row.get("path")?, row.get("prompt_number")?, row.get("step")?)),
    )?;
    let damaged: HashSet<(SnapshotId, RelPath)> = db.all(
        "SELECT snapshot_id, path FROM rewinds r
            CROSS JOIN changes witness INDEXED BY changes_by_rewind ON witness.rewind_id = r.id
            CROSS JOIN changes c USING (workspace_id, snapshot_id, path)
         WHERE r.session_id = ? AND +witness.workspace_id = ? AND witness.snapshot_id > ?
            AND c.rewind_id IS NOT r.id",
        params![session.id, session.workspace.id, since],
        |row| Ok((row.get("snapshot_id")?, row.get("path")?)),
    )?;
    if !damaged.is_empty() {
        keys.retain(|(snapshot, path, ..)| !damaged.contains(&(*snapshot, path.clone())));
    }
    Ok(keys)
}

/// The two sides of a change; `None` is no file.
pub type Sides = (Option<BlobId>, Option<BlobId>);

/// Returns the lines added and removed between two blobs, if they were counted before.
pub fn line_count(db: &Db, (old, new): Sides) -> Result<Option<(u32, u32)>> {
    let sql = "SELECT added, removed FROM line_counts WHERE old_blob IS ? AND new_blob IS ?";
    db.first(sql, [old, new], |row| Ok((row.get("added")?, row.get("removed")?)))
}

/// Remembers a count for [`line_count`].
pub fn save_line_count(tx: &Tx, (old, new): Sides, (added, removed): (u32, u32)) -> Result<()> {
    tx.run(
        "INSERT INTO line_counts (old_blob, new_blob, added, removed) SELECT :old, :new, :added, :removed
         WHERE NOT EXISTS (SELECT 1 FROM line_counts WHERE old_blob IS :old AND new_blob IS :new)",
        named_params! { ":old": old, ":new": new, ":added": added, ":removed": removed },
    )?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Clock, State, Time};
    use crate::store::upkeep::removal;
    use crate::store::{open, sessions, workspaces};

    #[test]
    fn corrections_keep_the_first_owner_for_as_long_as_its_session() -> Result<()> {
        let connection = open::genuine(open::VERSION)?;
        let db = &Tx { db: &connection, clock: Clock::System };
        let workspace = workspaces::ensure(db, "/project".as_ref(), None)?;
        let session = sessions::create(db, "record", &workspace, Time::now())?;
        let owner = Owner {
            source: Source::Agent,
            session: Some(session.id.clone()),
            prompt: Some(3),
            step: Some(2),
            ..Owner::USER
        };
        let snapshot = SnapshotId(2);
        let path = RelPath::from_text("folder");
        let change = Change {
            snapshot,
            path: path.clone(),
            old: State::Absent,
            new: State::Folder(0o755),
            owner,
            is_data: false,
        };
        insert(db, workspace.id, &change)?;
        let owners = || -> Result<String> {
            let sql = "SELECT concat_ws(' ', source, session_id, prompt_number,
                'was', first_source, first_session_id, first_prompt_number) FROM changes";
            db.value(sql, [])
        };
        let id = &session.id;
        assert_eq!(owners()?, format!("agent {id} 3 was"));

        correct(db, workspace.id, snapshot, &path, Source::Unsure)?;
        assert_eq!(owners()?, format!("unsure {id} 3 was agent {id} 3"));
        correct(db, workspace.id, snapshot, &path, Source::User)?;
        assert_eq!(owners()?, format!("user was agent {id} 3"));
        removal::delete_session(db, &session)?;
        assert_eq!(owners()?, "user was agent");
        Ok(())
    }
}
