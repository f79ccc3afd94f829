//! Loads and saves a workspace's listings.

use std::collections::{BTreeMap, HashMap};
use std::ffi::CString;

use crate::error::{Error, Result};
use crate::model::{RelPath, When, WorkspaceId};
use crate::store::listings::{self, Pages};
use crate::store::{Store, Tx, versions};
use crate::workspace::listing::{Listing, Paged, Slot};
use crate::workspace::scan::Hints;

/// Returns what a scan needs of the listings: all, unless it has hints.
pub fn load(store: &Store, workspace: WorkspaceId, hints: Option<&Hints>) -> Result<HashMap<RelPath, Pages>> {
    store.read(|db| {
        let Some(hints) = hints else { return listings::all(db, workspace) };
        let mut loaded = HashMap::new();
        for folder in hints.folders() {
            if let Some(pages) = listings::get(db, workspace, folder, || hints.names_needed(folder))? {
                loaded.insert(folder.clone(), pages);
            }
        }
        Ok(loaded)
    })
}

pub fn save(tx: &Tx, workspace: WorkspaceId, folder: &RelPath, listing: &Listing) -> Result<()> {
    // One that was begun anew may find the pages of an earlier one in its way.
    if listing.page_starts.is_empty() {
        listings::remove(tx, workspace, folder)?;
    }
    for paged in listing.to_pages() {
        match paged {
            Paged::Filled { page, is_unsettled } => {
                listings::put(tx, workspace, folder, &page, is_unsettled)?
            }
            Paged::Emptied { start } => listings::remove_page(tx, workspace, folder, start)?,
        }
    }
    Ok(())
}

/// Makes the listings anew, from the names that the last snapshot holds.
pub fn rebuild(store: &Store, workspace: WorkspaceId) -> Result<()> {
    let mut folders: HashMap<RelPath, Listing> = HashMap::new();
    for (path, state) in versions::below(&store.db, workspace, &RelPath::ROOT, When::Latest)? {
        let name = CString::new(path.name()).map_err(Error::damaged)?;
        folders.entry(path.parent()).or_default().slots.push(Slot::new(name, state.is_folder()));
    }
    if folders.is_empty() {
        return Ok(());
    }
    store.write(|tx| {
        for (folder, listing) in &mut folders {
            listing.slots.sort_unstable_by(|a, b| a.name.cmp(&b.name));
            save(tx, workspace, folder, listing)?;
        }
        Ok(())
    })
}

/// Keeps the listings from vouching for versions that are gone. They go on vouching for all other files,
/// so that the next prompt need not read those.
pub fn have_looked_at_again<'a>(
    tx: &Tx,
    workspace: WorkspaceId,
    paths: impl IntoIterator<Item = &'a RelPath>,
) -> Result<()> {
    let mut by_folder: BTreeMap<RelPath, Vec<&RelPath>> = BTreeMap::new();
    for path in paths {
        by_folder.entry(path.parent()).or_default().push(path);
    }
    for (folder, paths) in by_folder {
        let names = || Some(paths.iter().map(|path| path.name().to_vec()).collect());
        let Some(pages) = listings::get(tx, workspace, &folder, names)? else { continue };
        let Some(mut listing) = Listing::of_pages(&pages) else {
            return listings::remove_tree(tx, workspace, &RelPath::ROOT);
        };
        for path in paths {
            if let Some(index) = listing.find_bytes(path.name()) {
                listing.slots[index].note = None;
            }
        }
        save(tx, workspace, &folder, &listing)?;
    }
    Ok(())
}
