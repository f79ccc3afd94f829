//! The stat cache: one packed listing per folder.
//!
//! Every name that has a current version is in its folder's listing. That is how a scan
//! notices what is gone.

use std::collections::HashMap;

use rusqlite::params;

use super::columns::range_below;
use super::{Db, Statements};
use crate::error::Result;
use crate::model::RelPath;

/// Returns all of a workspace's listings.
pub fn all(db: &Db, workspace: i64) -> Result<HashMap<RelPath, Vec<u8>>> {
    let sql = "SELECT path, data FROM listings WHERE workspace_id = ?";
    db.all(sql, [workspace], |row| Ok((row.get(0)?, row.get(1)?)))
}

/// Returns one folder's listing.
pub fn get(db: &Db, workspace: i64, folder: &RelPath) -> Result<Option<Vec<u8>>> {
    db.first(
        "SELECT data FROM listings WHERE workspace_id = ? AND path = ?",
        params![workspace, folder],
        |row| row.get(0),
    )
}

/// Returns the folders that can change without a watcher noticing.
pub fn unsettled(db: &Db, workspace: i64) -> Result<Vec<RelPath>> {
    let sql = "SELECT path FROM listings INDEXED BY listings_unsettled WHERE workspace_id = ? AND unsettled";
    db.all(sql, [workspace], |row| row.get(0))
}

/// Replaces a folder's listing.
pub fn put(db: &Db, workspace: i64, folder: &RelPath, data: &[u8], unsettled: bool) -> Result<()> {
    db.run(
        "INSERT INTO listings VALUES (?, ?, ?, ?)
         ON CONFLICT DO UPDATE SET unsettled = excluded.unsettled, data = excluded.data",
        params![workspace, folder, unsettled, data],
    )
    .map(drop)
}

/// Removes the listings of `folder` and all below it.
pub fn remove_tree(db: &Db, workspace: i64, folder: &RelPath) -> Result<()> {
    let (after, before) = range_below(folder);
    db.run("DELETE FROM listings WHERE workspace_id = ? AND path = ?", params![workspace, folder])?;
    db.run(
        "DELETE FROM listings WHERE workspace_id = ? AND path > ? AND path < ?",
        params![workspace, after, before],
    )
    .map(drop)
}
