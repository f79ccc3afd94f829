//! Takes paths, content and text out of the rows that hold them.
//!
//! What was forgotten becomes "not captured", so that no rewind takes it for absent.

use std::collections::BTreeSet;

use rusqlite::functions::FunctionFlags;
use rusqlite::params;

use crate::error::Result;
use crate::model::{BlobId, RelPath, State, Workspace};
use crate::store::columns::state;
use crate::store::workspaces::workspace;
use crate::store::{Db, Statements};

/// The columns that hold what people, models and tools wrote, each with its new value.
const TEXTS: [(&str, &str, &str); 12] = [
    ("messages", "text", "redacted(text)"),
    ("prompts", "text", "redacted(text)"),
    ("steps", "summary", "redacted(summary)"),
    ("steps", "outside", "redacted(outside)"),
    ("sessions", "draft", "redacted(draft)"),
    ("sessions", "title", "redacted(title)"),
    ("sessions", "name", "NULL"),
    ("checkpoints", "name", "NULL"),
    ("checkpoints", "problem", "redacted(problem)"),
    ("notices", "text", "redacted(text)"),
    ("rewinds", "target", "redacted(target)"),
    ("snapshots", "git_branch", "redacted(git_branch)"),
];

/// The columns that identify something, and so cannot be changed, each with what to call it.
const NAMES: [(&str, &str, &str); 7] = [
    ("versions", "path", "the name of a file"),
    ("workspaces", "path", "the name of a workspace's folder"),
    ("transcripts", "key", "an agent's id for a session"),
    ("transcripts", "cursor", "the place up to which a transcript was read"),
    ("steps", "key", "the id of a tool call"),
    ("steps", "name", "the name of a tool"),
    ("event_ids", "id", "the id of an event"),
];

/// Defines what the functions below look for. `redact` returns `None` for a text that is clean.
pub fn look_for(db: &Db, redact: impl Fn(&str) -> Option<String> + Send + 'static) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    Ok(db.create_scalar_function("redacted", 1, flags, move |call| {
        Ok(call.get_raw(0).as_str().ok().and_then(&redact))
    })?)
}

/// Returns how many messages hold the text, and how many other rows.
pub fn count_texts(db: &Db) -> Result<(usize, usize)> {
    let counts = TEXTS.iter().map(|(table, column, _)| count(db, table, column));
    let counts: Vec<usize> = counts.collect::<Result<_>>()?;
    Ok((counts[0], counts[1..].iter().sum()))
}

/// Describes the places where the text has to stay.
pub fn names_that_hold_it(db: &Db) -> Result<Vec<&'static str>> {
    let holding = |&(table, column, what)| count(db, table, column).map(|rows| (rows > 0).then_some(what));
    NAMES.iter().filter_map(|name| holding(name).transpose()).collect()
}

fn count(db: &Db, table: &str, column: &str) -> Result<usize> {
    db.value::<u32>(&format!("SELECT count(redacted({column})) FROM {table}"), []).map(|rows| rows as usize)
}

/// Replaces the text in every row that holds it, and counts them as [`count_texts`] does.
pub fn redact_texts(db: &Db) -> Result<(usize, usize)> {
    let mut counts = Vec::new();
    for (table, column, value) in TEXTS {
        let sql = format!("UPDATE {table} SET {column} = {value} WHERE redacted({column}) IS NOT NULL");
        counts.push(db.run(&sql, [])?);
    }
    Ok((counts[0], counts[1..].iter().sum()))
}

/// Whether a blob is a line of an agent's transcript.
pub fn is_line(db: &Db, blob: BlobId) -> Result<bool> {
    db.value("SELECT EXISTS (SELECT 1 FROM entries WHERE blob = ?)", [blob])
}

/// Gives the entries that have line `old` another line, or none.
pub fn replace_line(db: &Db, old: BlobId, new: Option<BlobId>) -> Result<()> {
    let sql = "UPDATE entries SET blob = ?2, agent = iif(?2 IS NULL, NULL, agent) WHERE blob = ?1";
    db.run(sql, params![old, new]).map(drop)
}

/// Returns each place where a blob is, or was, the content of a file.
pub fn files_with(db: &Db, blob: BlobId) -> Result<Vec<(Workspace, RelPath)>> {
    db.all(
        "SELECT w.id, w.path, f.path FROM (SELECT workspace_id, path FROM versions WHERE blob = ?1
            UNION SELECT workspace_id, path FROM changes WHERE old_blob = ?1
            UNION SELECT workspace_id, path FROM changes WHERE new_blob = ?1) f
         JOIN workspaces w ON w.id = workspace_id",
        [blob],
        |row| Ok((workspace(row, 0)?, row.get(2)?)),
    )
}

/// Returns each state that a workspace's timeline has for the paths that are `wanted`.
pub fn states(db: &Db, workspace: i64, wanted: impl Fn(&RelPath) -> bool) -> Result<Vec<(RelPath, State)>> {
    let mut found = Vec::new();
    db.all::<_, ()>(
        "SELECT path, mode, blob, left_out FROM versions WHERE workspace_id = ?1
         UNION SELECT path, old_mode, old_blob, old_left_out FROM changes WHERE workspace_id = ?1
         UNION SELECT path, new_mode, new_blob, new_left_out FROM changes WHERE workspace_id = ?1",
        [workspace],
        |row| {
            let path = row.get(0)?;
            if wanted(&path) {
                found.push((path, state(row, 1)?));
            }
            Ok(())
        },
    )?;
    Ok(found)
}

/// Marks a path as forgotten wherever it had this content, or was a folder if there is none.
/// Returns whether that is so now.
pub fn forget_content(db: &Db, workspace: i64, path: &RelPath, blob: Option<BlobId>) -> Result<bool> {
    let place = params![workspace, path, blob];
    for side in ["old", "new"] {
        db.run(
            &format!(
                "UPDATE changes INDEXED BY changes_by_path
                 SET {side}_mode = NULL, {side}_blob = NULL, {side}_left_out = 'forgotten'
                 WHERE workspace_id = ? AND path = ? AND {side}_blob IS ? AND {side}_mode IS NOT NULL"
            ),
            place,
        )?;
    }
    // From one reason for being left out to another is no change.
    db.run(
        "DELETE FROM changes INDEXED BY changes_by_path
         WHERE workspace_id = ? AND path = ? AND old_left_out IS NOT NULL AND new_left_out IS NOT NULL",
        params![workspace, path],
    )?;
    let current: BTreeSet<bool> = db.all(
        "UPDATE versions SET mode = NULL, blob = NULL, left_out = 'forgotten'
         WHERE workspace_id = ? AND path = ? AND blob IS ? AND mode IS NOT NULL RETURNING to_snapshot IS NULL",
        place,
        |row| row.get(0),
    )?;
    Ok(current.contains(&true))
}

/// Deletes all rows of a path, as befits one below a folder that is left out.
pub fn erase_path(db: &Db, workspace: i64, path: &RelPath) -> Result<()> {
    for table in ["versions", "changes INDEXED BY changes_by_path"] {
        db.run(
            &format!("DELETE FROM {table} WHERE workspace_id = ? AND path = ?"),
            params![workspace, path],
        )?;
    }
    Ok(())
}

/// Takes the changes that were deleted away from the forks that had inherited them.
pub fn drop_lost_inheritance(db: &Db, workspace: i64) -> Result<()> {
    db.run(
        "DELETE FROM inherited_changes AS i WHERE session_id IN (SELECT id FROM sessions WHERE workspace_id = ?1)
            AND NOT EXISTS (SELECT 1 FROM changes c
                WHERE workspace_id = ?1 AND c.snapshot_id = i.snapshot_id AND c.path = i.path)",
        [workspace],
    )
    .map(drop)
}

/// Lets scans capture what a forgotten glob matches. Returns whether there was such a glob.
pub fn unmark(db: &Db, workspace: i64, glob: &RelPath) -> Result<bool> {
    let sql = "DELETE FROM path_marks WHERE workspace_id = ? AND mark = 'forgotten' AND path = ?";
    Ok(db.run(sql, params![workspace, glob])? > 0)
}
