//! Workspaces, and what is remembered about their paths.

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::{Row, params};

use super::{Db, Statements};
use crate::error::Result;
use crate::model::{Mark, RelPath, Workspace, path_from_text, path_to_text};

pub(super) fn workspace(row: &Row, at: usize) -> rusqlite::Result<Workspace> {
    Ok(Workspace { id: row.get(at)?, path: path_from_text(row.get_ref(at + 1)?.as_str()?) })
}

/// Returns the workspace at `path`, with the identity that its folder had.
pub fn at(db: &Db, path: &Path) -> Result<Option<(Workspace, Option<String>)>> {
    db.first("SELECT id, path, identity FROM workspaces WHERE path = ?", [path_to_text(path)], |row| {
        Ok((workspace(row, 0)?, row.get(2)?))
    })
}

/// Returns the workspaces whose folder had this identity.
pub fn with_identity(db: &Db, identity: &str) -> Result<Vec<Workspace>> {
    db.all("SELECT id, path FROM workspaces WHERE identity = ?", [identity], |row| workspace(row, 0))
}

/// Returns the workspace at `path`, adding it if it is new.
pub fn ensure(db: &Db, path: &Path, identity: Option<&str>) -> Result<Workspace> {
    let id = db.value(
        "INSERT INTO workspaces (path, identity) VALUES (?, ?)
         ON CONFLICT (path) DO UPDATE SET identity = coalesce(excluded.identity, identity) RETURNING id",
        params![path_to_text(path), identity],
    )?;
    Ok(Workspace { id, path: path.to_owned() })
}

/// Records that a workspace's folder is now at `path`.
pub fn relocate(db: &Db, id: i64, path: &Path, identity: Option<&str>) -> Result<Workspace> {
    db.run(
        "UPDATE workspaces SET path = ?, identity = ?, displaced = 0 WHERE id = ?",
        params![path_to_text(path), identity, id],
    )?;
    Ok(Workspace { id, path: path.to_owned() })
}

/// Frees a workspace's path for another folder. Its history stays, under a path that says so.
pub fn displace(db: &Db, workspace: &Workspace, identity: Option<&str>) -> Result<Workspace> {
    let path = workspace.path.with_added_extension(format!("removed-{}", workspace.id));
    let displaced = relocate(db, workspace.id, &path, identity)?;
    db.run("UPDATE workspaces SET displaced = 1 WHERE id = ?", [workspace.id])?;
    Ok(displaced)
}

/// Whether a workspace's path is only the one that [`displace`] made up.
pub fn is_displaced(db: &Db, id: i64) -> Result<bool> {
    db.value("SELECT EXISTS (SELECT 1 FROM workspaces WHERE id = ? AND displaced)", [id])
}

/// Records the identity and the permission bits of a workspace's folder.
pub fn describe(db: &Db, id: i64, identity: Option<&str>, mode: u32) -> Result<()> {
    db.run(
        "UPDATE workspaces SET identity = ?2, mode = ?3 WHERE id = ?1 AND (identity IS NOT ?2 OR mode IS NOT ?3)",
        params![id, identity, mode],
    )?;
    Ok(())
}

/// Returns the permission bits that a workspace's folder had, if they are known.
pub fn mode(db: &Db, id: i64) -> Result<Option<u32>> {
    db.value("SELECT mode FROM workspaces WHERE id = ?", [id])
}

/// Removes a workspace with its timeline, unless it has a session. Returns whether it did.
pub fn remove_if_unused(db: &Db, id: i64) -> Result<bool> {
    let sql = "DELETE FROM workspaces WHERE id = ?1 AND NOT EXISTS (SELECT 1 FROM sessions WHERE workspace_id = ?1)";
    Ok(db.run(sql, [id])? > 0)
}

/// Remembers a fact about a path.
pub fn mark(db: &Db, workspace: i64, mark: Mark, path: &RelPath) -> Result<()> {
    db.run("INSERT OR IGNORE INTO path_marks VALUES (?, ?, ?)", params![workspace, mark, path]).map(drop)
}

/// Returns the paths that have this mark.
pub fn marked(db: &Db, workspace: i64, mark: Mark) -> Result<BTreeSet<RelPath>> {
    db.all(
        "SELECT path FROM path_marks WHERE workspace_id = ? AND mark = ?",
        params![workspace, mark],
        |row| row.get(0),
    )
}
