//! The stages that forgetting a session, a path and a text have in common.

use std::collections::BTreeMap;

use crate::base::Base;
use crate::error::Result;
use crate::model::{RelPath, Workspace};
use crate::store::upkeep::{Memo, forget};
use crate::store::{Db, Tx, listings, rewinds};
use crate::upkeep::compact::Compactor;
use crate::upkeep::error::ForgetError;
use crate::workspace::listing::Listing;

/// An interrupted rewind needs every version in its journal.
pub fn check_no_rewind_is_open(db: &Db, workspace: &Workspace) -> Result<()> {
    if rewinds::unfinished(db, workspace.id)?.is_some() {
        return Err(ForgetError::UnfinishedRewind(workspace.clone()).into());
    }
    Ok(())
}

/// Keeps the listings from vouching for versions that are gone. They go on vouching for all other files,
/// so that the next prompt need not read those.
pub fn have_looked_at_again<'a>(
    tx: &Tx,
    workspace: &Workspace,
    paths: impl IntoIterator<Item = &'a RelPath>,
) -> Result<()> {
    let mut by_folder: BTreeMap<RelPath, Vec<&RelPath>> = BTreeMap::new();
    for path in paths {
        by_folder.entry(path.parent()).or_default().push(path);
    }
    for (folder, paths) in by_folder {
        let Some(packed) = listings::get(tx, workspace.id, &folder)? else { continue };
        let Some(mut listing) = Listing::parse(&packed) else {
            return listings::remove_tree(tx, workspace.id, &RelPath::ROOT);
        };
        for path in paths {
            if let Some(index) = listing.find_bytes(path.name()) {
                listing.slots[index].note = None;
            }
        }
        listings::put(tx, workspace.id, &folder, &listing.to_bytes(), listing.is_unsettled())?;
    }
    Ok(())
}

/// Ends a transaction that has taken something out of the timelines of `touched`.
pub fn note_removal(tx: &Tx, touched: &[&Workspace]) -> Result<()> {
    for workspace in touched {
        forget::drop_lost_inheritance(tx, workspace.id)?;
    }
    Memo::Forgetting.set(tx, true)
}

/// Takes off the disk what that transaction took out of the rows.
pub fn wipe_traces(base: &Base) -> Result<()> {
    Compactor::new(base)
        .reclaim()
        .map_err(|error| error.context("it is out of the history, but not yet wiped from the disk"))
}
