//! The stat cache: one packed listing per folder, in pages.
//!
//! Every name that has a current version is in its folder's listing. That is how a scan
//! notices what is gone. A page has the names from its start up to that of the next, so that a
//! change in a huge folder is read and written without the rest.

use std::collections::{BTreeSet, HashMap};

use rusqlite::{named_params, params};

use super::columns::range_below;
use super::{Db, Statements, Tx};
use crate::error::Result;
use crate::model::{RelPath, WorkspaceId};

/// Part of one folder's listing.
#[derive(Clone)]
pub struct Page {
    /// Empty for the first page.
    pub start: Vec<u8>,
    pub data: Vec<u8>,
}

/// The pages of one listing that have been read.
#[derive(Clone, Default)]
pub struct Pages {
    /// In order, from the first.
    pub read: Vec<Page>,
    /// The listing has others.
    pub are_partial: bool,
}

/// Returns all of a workspace's listings.
pub fn all(db: &Db, workspace: WorkspaceId) -> Result<HashMap<RelPath, Pages>> {
    let mut listings: HashMap<RelPath, Pages> = HashMap::new();
    let sql = "SELECT path, start, data FROM listings WHERE workspace_id = ? ORDER BY path, start";
    db.each(sql, [workspace], |row| {
        listings.entry(row.get(0)?).or_default().read.push(Page { start: row.get(1)?, data: row.get(2)? });
        Ok(())
    })?;
    Ok(listings)
}

/// Returns a folder's first page and those on which `names` belong, or all if that gives `None`.
pub fn get(
    db: &Db,
    workspace: WorkspaceId,
    folder: &RelPath,
    names: impl FnOnce() -> Option<BTreeSet<Vec<u8>>>,
) -> Result<Option<Pages>> {
    let sql = "SELECT start FROM listings WHERE workspace_id = ? AND path = ? ORDER BY start";
    let starts: Vec<Vec<u8>> = db.all(sql, params![workspace, folder], |row| row.get(0))?;
    if starts.is_empty() {
        return Ok(None);
    }
    let mut needed: BTreeSet<&[u8]> = BTreeSet::from([&starts[0][..]]);
    if starts.len() > 1 {
        let page_of = |name: &Vec<u8>| starts.partition_point(|start| start <= name).saturating_sub(1);
        match names() {
            Some(names) => needed.extend(names.iter().map(|name| &starts[page_of(name)][..])),
            None => needed.extend(starts.iter().map(Vec::as_slice)),
        }
    }
    let mut pages = Pages { read: Vec::new(), are_partial: needed.len() < starts.len() };
    for start in needed {
        let data = page(db, workspace, folder, start)?.unwrap_or_default();
        pages.read.push(Page { start: start.to_vec(), data });
    }
    Ok(Some(pages))
}

/// Returns the data of one page.
pub fn page(db: &Db, workspace: WorkspaceId, folder: &RelPath, start: &[u8]) -> Result<Option<Vec<u8>>> {
    db.first(
        "SELECT data FROM listings WHERE workspace_id = ? AND path = ? AND start = ?",
        params![workspace, folder, start],
        |row| row.get(0),
    )
}

/// Returns the pages with names that can change without a watcher noticing, each with its folder.
pub fn unsettled(db: &Db, workspace: WorkspaceId) -> Result<Vec<(RelPath, Vec<u8>)>> {
    let sql =
        "SELECT path, data FROM listings INDEXED BY listings_unsettled WHERE workspace_id = ? AND unsettled";
    db.all(sql, [workspace], |row| Ok((row.get(0)?, row.get(1)?)))
}

/// Adds or replaces a page.
pub fn put(tx: &Tx, workspace: WorkspaceId, folder: &RelPath, page: &Page, unsettled: bool) -> Result<()> {
    tx.run(
        "INSERT INTO listings (workspace_id, path, start, unsettled, data)
         VALUES (:workspace, :path, :start, :unsettled, :data)
         ON CONFLICT DO UPDATE SET unsettled = excluded.unsettled, data = excluded.data WHERE data != excluded.data",
        named_params! {
            ":workspace": workspace, ":path": folder, ":start": page.start, ":unsettled": unsettled, ":data": page.data
        },
    )?;
    Ok(())
}

pub fn remove_page(tx: &Tx, workspace: WorkspaceId, folder: &RelPath, start: &[u8]) -> Result<()> {
    let sql = "DELETE FROM listings WHERE workspace_id = ? AND path = ? AND start = ?";
    tx.run(sql, params![workspace, folder, start])?;
    Ok(())
}

/// Removes one folder's listing.
pub fn remove(tx: &Tx, workspace: WorkspaceId, folder: &RelPath) -> Result<()> {
    tx.run("DELETE FROM listings WHERE workspace_id = ? AND path = ?", params![workspace, folder])?;
    Ok(())
}

/// Removes the listings of `folder` and all below it.
pub fn remove_tree(tx: &Tx, workspace: WorkspaceId, folder: &RelPath) -> Result<()> {
    let (after, before) = range_below(folder);
    remove(tx, workspace, folder)?;
    tx.run(
        "DELETE FROM listings WHERE workspace_id = ? AND path > ? AND path < ?",
        params![workspace, after, before],
    )?;
    Ok(())
}
