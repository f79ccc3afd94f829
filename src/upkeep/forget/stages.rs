//! The stages that forgetting a session, a path and a text have in common.

use crate::base::Base;
use crate::error::Result;
use crate::model::Workspace;
use crate::store::upkeep::{Memo, forget};
use crate::store::{Db, Tx, rewinds};
use crate::upkeep::compact::Compactor;
use crate::upkeep::error::ForgetError;

/// An interrupted rewind needs every version in its journal.
pub fn check_no_rewind_is_open(db: &Db, workspace: &Workspace) -> Result<()> {
    if rewinds::unfinished(db, workspace.id)?.is_some() {
        return Err(ForgetError::UnfinishedRewind(workspace.clone()).into());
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
