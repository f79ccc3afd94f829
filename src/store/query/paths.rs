//! The changes to given paths, across sessions.

use rusqlite::{Row, params};

use crate::error::Result;
use crate::model::{Change, Owner, RelPath, State};
use crate::store::columns::{range_below, state};
use crate::store::{Db, Statements};

/// The columns that [`change`] reads. Left to itself, SQLite would walk the workspace's whole log.
macro_rules! select_by_path {
    ($rest:literal) => {
        concat!(
            "SELECT snapshot_id, path, old_mode, old_blob, old_left_out, new_mode, new_blob, new_left_out,
                    source, session_id, prompt_number, step, shared, rewind_id
             FROM changes INDEXED BY changes_by_path WHERE workspace_id = ? AND ",
            $rest
        )
    };
}

fn change(row: &Row) -> rusqlite::Result<Change> {
    let (source, session, prompt, step) = (row.get(8)?, row.get(9)?, row.get(10)?, row.get(11)?);
    let owner = Owner { source, session, prompt, step, shared: row.get(12)?, rewind: row.get(13)? };
    Ok(Change { snapshot: row.get(0)?, path: row.get(1)?, old: state(row, 2)?, new: state(row, 5)?, owner })
}

/// Returns the changes to one path, oldest first.
pub fn changes_to(db: &Db, workspace: i64, path: &RelPath) -> Result<Vec<Change>> {
    db.all(select_by_path!("path = ? ORDER BY snapshot_id"), params![workspace, path], change)
}

/// Returns the changes below a folder.
pub fn changes_below(db: &Db, workspace: i64, folder: &RelPath) -> Result<Vec<Change>> {
    let (after, before) = range_below(folder);
    db.all(select_by_path!("path > ? AND path < ?"), params![workspace, after, before], change)
}

/// Returns the path that went away just when `change` brought the same content.
pub fn moved_from(db: &Db, workspace: i64, change: &Change) -> Result<Option<RelPath>> {
    let State::File(_, blob) = change.new else { return Ok(None) };
    let gone: Vec<RelPath> = db.all(
        "SELECT path FROM changes INDEXED BY changes_by_old_blob
         WHERE old_blob = ? AND workspace_id = ? AND snapshot_id = ? AND new_mode IS NULL AND new_left_out IS NULL",
        params![blob, workspace, change.snapshot],
        |row| row.get(0),
    )?;
    Ok(gone.into_iter().min_by_key(|path| path.name() != change.path.name()))
}

/// Returns when a change was noticed.
pub fn time_of(db: &Db, workspace: i64, change: &Change) -> Result<crate::model::Time> {
    db.value(
        "SELECT created_at FROM snapshots WHERE workspace_id = ? AND id = ?",
        params![workspace, change.snapshot],
    )
}
