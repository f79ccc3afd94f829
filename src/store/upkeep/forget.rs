//! Takes paths, content and text out of the rows that hold them.
//!
//! What was forgotten becomes "not captured", so that no rewind takes it for absent.

use std::collections::BTreeSet;

use rusqlite::functions::FunctionFlags;
use rusqlite::{params, params_from_iter};

use super::table::{Key, Table};
use crate::error::Result;
use crate::model::{BlobId, RelPath, State, Workspace, WorkspaceId};
use crate::store::columns::STATE;
use crate::store::workspaces::workspace;
use crate::store::{Db, Statements, Tx};

/// A column that holds what people, models and tools wrote.
struct Text {
    table: &'static str,
    column: &'static str,
    /// It is set to NULL rather than redacted, as a name that was redacted could not be typed.
    is_cleared: bool,
}

impl Text {
    const fn redacted(table: &'static str, column: &'static str) -> Self {
        Self { table, column, is_cleared: false }
    }

    const fn cleared(table: &'static str, column: &'static str) -> Self {
        Self { table, column, is_cleared: true }
    }

    fn find(&'static self, db: &Db) -> Result<Rows> {
        let table = Table::named(db, self.table)?;
        let sql =
            format!("SELECT {} FROM {} WHERE redacted({}) IS NOT NULL", table.key(), self.table, self.column);
        let keys = db.all(&sql, [], |row| table.read_key(row))?;
        Ok(Rows { text: self, table, keys })
    }
}

/// The rows that hold the text in one column.
struct Rows {
    text: &'static Text,
    table: Table,
    keys: Vec<Key>,
}

impl Rows {
    /// Returns how many still held it.
    fn redact(&self, tx: &Tx) -> Result<usize> {
        let Text { table, column, is_cleared } = self.text;
        let value = if *is_cleared { "NULL".to_owned() } else { format!("redacted({column})") };
        let sql = format!(
            "UPDATE {table} SET {column} = {value} WHERE ({}) = ({}) AND redacted({column}) IS NOT NULL",
            self.table.key(),
            self.table.key_parameters()
        );
        self.keys.iter().map(|key| tx.run(&sql, params_from_iter(key))).sum()
    }
}

/// The rows that hold the text. Finding them reads every row, so it is done while nobody waits.
pub struct Holders {
    messages: Rows,
    others: Vec<Rows>,
}

impl Holders {
    pub fn find(db: &Db) -> Result<Self> {
        let others = TEXTS.iter().map(|text| text.find(db)).collect::<Result<_>>()?;
        Ok(Self { messages: MESSAGES.find(db)?, others })
    }

    /// Returns how many are messages, and how many other rows.
    pub fn count(&self) -> (usize, usize) {
        (self.messages.keys.len(), self.others.iter().map(|rows| rows.keys.len()).sum())
    }

    /// Replaces the text in them, and counts as [`Self::count`] does.
    pub fn redact(&self, tx: &Tx) -> Result<(usize, usize)> {
        crate::store::refs::forget_stamps(tx)?;
        let others = self.others.iter().map(|rows| rows.redact(tx)).sum::<Result<_>>()?;
        Ok((self.messages.redact(tx)?, others))
    }
}

static MESSAGES: Text = Text::redacted("messages", "text");

/// All the others.
static TEXTS: [Text; 14] = [
    Text::redacted("prompts", "text"),
    Text::redacted("steps", "summary"),
    Text::redacted("steps", "outside"),
    Text::redacted("sessions", "draft"),
    Text::redacted("sessions", "title"),
    Text::cleared("sessions", "name"),
    Text::cleared("checkpoints", "name"),
    Text::redacted("checkpoints", "problem"),
    Text::redacted("notices", "text"),
    Text::redacted("rewinds", "target"),
    Text::redacted("snapshots", "git_branch"),
    Text::redacted("git_refs", "name"),
    Text::redacted("changes", "writer"),
    Text::redacted("model_requests", "model"),
];

/// A column that identifies something, and so cannot be changed.
struct Name {
    table: &'static str,
    column: &'static str,
    description: &'static str,
}

const NAMES: [Name; 9] = [
    Name { table: "versions", column: "path", description: "the name of a file" },
    Name { table: "workspaces", column: "path", description: "the name of a workspace's folder" },
    Name { table: "transcripts", column: "key", description: "an agent's id for a session" },
    Name {
        table: "transcripts",
        column: "cursor",
        description: "the place up to which a transcript was read",
    },
    Name { table: "steps", column: "key", description: "the id of a tool call" },
    Name { table: "steps", column: "name", description: "the name of a tool" },
    Name { table: "event_ids", column: "id", description: "the id of an event" },
    Name { table: "worktrees", column: "repository", description: "the name of a repository's folder" },
    Name { table: "claims", column: "named_paths", description: "a path that a running command names" },
];

/// Defines what the functions below look for. `redact` returns `None` for a text that is clean.
pub fn look_for(db: &Db, redact: impl Fn(&str) -> Option<String> + Send + 'static) -> Result<()> {
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    Ok(db.create_scalar_function("redacted", 1, flags, move |call| {
        Ok(call.get_raw(0).as_str().ok().and_then(&redact))
    })?)
}

/// Describes the places where the text has to stay.
pub fn names_that_hold_it(db: &Db) -> Result<Vec<&'static str>> {
    let mut holding = Vec::new();
    for Name { table, column, description } in &NAMES {
        if db.value(
            &format!("SELECT EXISTS (SELECT 1 FROM {table} WHERE redacted({column}) IS NOT NULL)"),
            [],
        )? {
            holding.push(*description);
        }
    }
    Ok(holding)
}

/// Whether a blob is a line of an agent's transcript.
pub fn is_line(db: &Db, blob: BlobId) -> Result<bool> {
    db.value("SELECT EXISTS (SELECT 1 FROM entries WHERE blob = ?)", [blob])
}

/// Gives the entries that have line `old` another line, or none.
pub fn replace_line(tx: &Tx, old: BlobId, new: Option<BlobId>) -> Result<()> {
    let sql = "UPDATE entries SET blob = ?2, agent = iif(?2 IS NULL, NULL, agent) WHERE blob = ?1";
    tx.run(sql, params![old, new])?;
    Ok(())
}

/// Returns each place where a blob is, or was, the content of a file.
pub fn files_with(db: &Db, blob: BlobId) -> Result<Vec<(Workspace, RelPath)>> {
    db.all(
        "SELECT workspace_id, w.path AS workspace_path, f.path
         FROM (SELECT workspace_id, path FROM versions WHERE blob = ?1
            UNION SELECT workspace_id, path FROM changes WHERE old_blob = ?1
            UNION SELECT workspace_id, path FROM changes WHERE new_blob = ?1) f
         JOIN workspaces w ON w.id = workspace_id",
        [blob],
        |row| Ok((workspace(row)?, row.get("path")?)),
    )
}

/// Returns the paths in a workspace's timeline that are `wanted`.
pub fn paths(
    db: &Db,
    workspace: WorkspaceId,
    wanted: impl Fn(&RelPath) -> bool,
) -> Result<BTreeSet<RelPath>> {
    let mut found = BTreeSet::new();
    db.each(
        "SELECT DISTINCT path FROM versions WHERE workspace_id = ?1
         UNION ALL SELECT DISTINCT path FROM changes WHERE workspace_id = ?1",
        [workspace],
        |row| {
            found.extend(Some(row.get("path")?).filter(&wanted));
            Ok(())
        },
    )?;
    Ok(found)
}

/// Returns each state that a workspace's timeline has for a path.
pub fn states(db: &Db, workspace: WorkspaceId, path: &RelPath) -> Result<Vec<State>> {
    db.all(
        "SELECT mode, blob, left_out FROM versions WHERE workspace_id = ?1 AND path = ?2
         UNION SELECT old_mode, old_blob, old_left_out FROM changes INDEXED BY changes_by_path
            WHERE workspace_id = ?1 AND path = ?2
         UNION SELECT new_mode, new_blob, new_left_out FROM changes INDEXED BY changes_by_path
            WHERE workspace_id = ?1 AND path = ?2",
        params![workspace, path],
        |row| STATE.read(row),
    )
}

/// Marks a path as forgotten wherever it had this content, or was a folder if there is none.
/// Returns whether that is so now.
pub fn forget_content(tx: &Tx, workspace: WorkspaceId, path: &RelPath, blob: Option<BlobId>) -> Result<bool> {
    let place = params![workspace, path, blob];
    for side in ["old", "new"] {
        tx.run(
            &format!(
                "UPDATE changes INDEXED BY changes_by_path
                 SET {side}_mode = NULL, {side}_blob = NULL, {side}_left_out = 'forgotten'
                 WHERE workspace_id = ? AND path = ? AND {side}_blob IS ? AND {side}_mode IS NOT NULL"
            ),
            place,
        )?;
    }
    // From one reason for being left out to another is no change.
    tx.run(
        "DELETE FROM changes INDEXED BY changes_by_path
         WHERE workspace_id = ? AND path = ? AND old_left_out IS NOT NULL AND new_left_out IS NOT NULL",
        params![workspace, path],
    )?;
    let current: BTreeSet<bool> = tx.all(
        "UPDATE versions SET mode = NULL, blob = NULL, left_out = 'forgotten'
         WHERE workspace_id = ? AND path = ? AND blob IS ? AND mode IS NOT NULL RETURNING to_snapshot IS NULL",
        place,
        |row| row.get(0),
    )?;
    Ok(current.contains(&true))
}

/// Deletes all rows of a path, as befits one below a folder that is left out.
pub fn erase_path(tx: &Tx, workspace: WorkspaceId, path: &RelPath) -> Result<()> {
    for table in ["versions", "changes INDEXED BY changes_by_path"] {
        tx.run(
            &format!("DELETE FROM {table} WHERE workspace_id = ? AND path = ?"),
            params![workspace, path],
        )?;
    }
    Ok(())
}

/// Takes the changes that were deleted away from the forks that had inherited them.
pub fn drop_lost_inheritance(tx: &Tx, workspace: WorkspaceId) -> Result<()> {
    tx.run(
        "DELETE FROM inherited_changes AS i WHERE workspace_id = ?1 AND NOT EXISTS
            (SELECT 1 FROM changes c WHERE c.workspace_id = ?1 AND c.snapshot_id = i.snapshot_id AND c.path = i.path)",
        [workspace],
    )?;
    Ok(())
}

/// Lets scans capture what a forgotten glob matches. Returns whether there was such a glob.
pub fn unmark(tx: &Tx, workspace: WorkspaceId, glob: &RelPath) -> Result<bool> {
    let sql = "DELETE FROM path_marks WHERE workspace_id = ? AND mark = 'forgotten' AND path = ?";
    Ok(tx.run(sql, params![workspace, glob])? > 0)
}
