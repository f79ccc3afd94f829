//! The stat cache: one packed listing per folder.
//!
//! Every name that has a current version is in its folder's listing. That is how a scan
//! notices what is gone.

use std::collections::HashMap;

use rusqlite::{named_params, params};

use super::columns::range_below;
use super::{Db, Statements, Tx};
use crate::error::Result;
use crate::model::{RelPath, WorkspaceId};

/// Returns all of a workspace's listings.
pub fn all(db: &Db, workspace: WorkspaceId) -> Result<HashMap<RelPath, Vec<u8>>> {
    let sql = "SELECT path, data FROM listings WHERE workspace_id = ?";
    db.all(sql, [workspace], |row| Ok((row.get("path")?, row.get("data")?)))
}

/// Returns one folder's listing.
pub fn get(db: &Db, workspace: WorkspaceId, folder: &RelPath) -> Result<Option<Vec<u8>>> {
    db.first(
        "SELECT data FROM listings WHERE workspace_id = ? AND path = ?",
        params![workspace, folder],
        |row| row.get(0),
    )
}

/// Returns the folders that can change without a watcher noticing.
pub fn unsettled(db: &Db, workspace: WorkspaceId) -> Result<Vec<RelPath>> {
    let sql = "SELECT path FROM listings INDEXED BY listings_unsettled WHERE workspace_id = ? AND unsettled";
    db.all(sql, [workspace], |row| row.get(0))
}

/// Replaces a folder's listing.
pub fn put(tx: &Tx, workspace: WorkspaceId, folder: &RelPath, data: &[u8], unsettled: bool) -> Result<()> {
    tx.run(
        "INSERT INTO listings (workspace_id, path, unsettled, data) VALUES (:workspace, :path, :unsettled, :data)
         ON CONFLICT DO UPDATE SET unsettled = excluded.unsettled, data = excluded.data",
        named_params! { ":workspace": workspace, ":path": folder, ":unsettled": unsettled, ":data": data },
    )?;
    Ok(())
}

/// Removes the listings of `folder` and all below it.
pub fn remove_tree(tx: &Tx, workspace: WorkspaceId, folder: &RelPath) -> Result<()> {
    let (after, before) = range_below(folder);
    tx.run("DELETE FROM listings WHERE workspace_id = ? AND path = ?", params![workspace, folder])?;
    tx.run(
        "DELETE FROM listings WHERE workspace_id = ? AND path > ? AND path < ?",
        params![workspace, after, before],
    )?;
    Ok(())
}
