//! Applies a [`Plan`].
//!
//! It first commits, durably, a checkpoint of the present and a journal of its writes, and it
//! touches no file whose content the store lacks. So every plan can be undone. The
//! conversation moves in the transaction that closes the journal. After a crash each file is
//! wholly old or wholly new, and the journal lets `--continue` or `undo` set things right.

use std::collections::HashSet;

use super::plan::Plan;
use super::{LockedRewinder, Request, Way, journal};
use crate::error::{Error, Result};
use crate::model::{BlobId, RelPath, Transition, When, Workspace, some_of};
use crate::snapshot::{self, Reach, SnapshotOptions};
use crate::store::{Db, Store, Tx, reader, rewinds, versions};
use crate::workspace::apply::{Applier, Found};

impl LockedRewinder<'_> {
    /// Applies a plan whose snapshot has been committed. Returns the files that have changed since it
    /// was made; if there are any, nothing was done.
    pub(super) fn restore(&self, plan: &mut Plan) -> Result<HashSet<RelPath>> {
        let store = &self.base.store;
        let workspace = &self.locked.workspace;
        let mut writes = plan.files.writes();
        if writes.is_empty() && plan.continues.is_none() && !plan.is_rescue() {
            journal::move_only_head(self.base, plan)?;
            return Ok(HashSet::new());
        }
        let mut stale = store.write(|tx| give_stored_ids(tx, plan, &mut writes))?;
        if !stale.is_empty() {
            return Ok(stale);
        }
        let hashes = store.read(|db| hashes_of_replaced(db, &writes)).map_err(nothing_changed)?;
        if workspace.is_gone() {
            snapshot::make_folder_again(&store.db, workspace)?;
        }
        let applier = Applier::new(&workspace.path, &writes)?;
        let found = applier.verify(&hashes);
        for (write, found) in writes.iter().zip(&found) {
            if *found == Found::Stale {
                stale.insert(write.path.clone());
            }
        }
        if stale.is_empty() {
            self.write_files(plan, &applier, &writes, &found)?;
        }
        Ok(stale)
    }

    fn write_files(
        &self,
        plan: &mut Plan,
        applier: &Applier,
        writes: &[Transition],
        found: &[Found],
    ) -> Result<()> {
        let store = &self.base.store;
        let workspace = &self.locked.workspace;
        // A rewind that crashed may have left content staged.
        let crashed_writes = journal::unfinished_writes(&store.db, workspace)?;
        Applier::new(&workspace.path, &crashed_writes)?.unstage();
        let read_only = applier.read_only_folders().map_err(nothing_changed)?;
        let id = store.write_durably(|tx| {
            snapshot::note_folder(tx, workspace)?;
            let id = journal::begin(tx, plan, self.base.now())?;
            rewinds::journal(tx, workspace.id, id, &read_only)?;
            rewinds::journal(tx, workspace.id, id, writes)?;
            Ok(id)
        })?;

        let staged = applier.open_up(&read_only).and_then(|()| stage(store, applier, writes));
        if let Err(error) = staged {
            applier.unstage();
            applier.close_again(&read_only)?;
            if plan.continues.is_none() {
                // On a full disk this fails too. The rewind then counts as interrupted, which is safe.
                let _ = store.write(|tx| journal::withdraw(tx, plan, id));
            }
            return Err(nothing_changed(error));
        }
        // A folder that the plan writes gets its mode from the commit.
        let mut only_opened = read_only;
        only_opened.retain(|folder| writes.binary_search_by(|write| write.path.cmp(&folder.path)).is_err());
        if let Err(error) = applier.commit(found).and_then(|()| applier.close_again(&only_opened)) {
            applier.unstage();
            return Err(self.roll_back(plan, error));
        }

        let wanted = writes.iter().chain(&only_opened).map(|write| write.path.clone()).collect();
        let options =
            SnapshotOptions { reach: Reach::Written, wanted, for_rewind: true, ..Default::default() };
        self.locked.snapshot(&options).map_err(interrupted)?;
        store.write(|tx| journal::finish(tx, plan, id)).map_err(interrupted)?;
        let refused = store.read(|db| refused_modes(db, workspace, writes))?;
        if !refused.is_empty() {
            plan.warnings
                .push(format!("this volume did not take the permissions of {}", some_of(refused.iter())));
        }
        Ok(())
    }

    /// Puts back what a plan wrote before it failed, so that files and conversation still agree.
    fn roll_back(&self, plan: &Plan, error: Error) -> Error {
        if plan.continues.is_some() || plan.is_rescue() {
            return interrupted(error);
        }
        let undo = Request { force: true, ..Request::new(&self.locked.workspace.path, Way::Undo) };
        match self.apply_if(&undo, &|_| true) {
            Ok(undone) if undone.is_applied => {
                error.context("the files are as they were, and the conversation too")
            }
            _ => interrupted(error),
        }
    }
}

/// Has `writes` name content as the store does. Returns the files that changed before it was stored.
fn give_stored_ids(tx: &Tx, plan: &Plan, writes: &mut [Transition]) -> Result<HashSet<RelPath>> {
    let mut stale = HashSet::new();
    for write in writes {
        match (plan.unsaved.stored(tx, write.old)?, plan.unsaved.stored(tx, write.new)?) {
            (Some(old), Some(new)) => {
                write.old = old;
                write.new = new;
            }
            _ => {
                stale.insert(write.path.clone());
            }
        }
    }
    Ok(stale)
}

/// Returns the hash of what each write replaces, having made sure that the store can give it back.
fn hashes_of_replaced(db: &Db, writes: &[Transition]) -> Result<Vec<Option<blake3::Hash>>> {
    let replaced: Vec<BlobId> = writes.iter().filter_map(|write| write.old.blob()).collect();
    reader::each(db, &replaced, |(), _, bytes| {
        bytes?;
        Ok(())
    })?;
    let mut hashes = Vec::new();
    for write in writes {
        // What is written is checked as it is staged, but the journal has to name it first.
        if let Some(blob) = write.new.blob() {
            reader::place(db, blob)?;
        }
        hashes.push(match write.old.blob() {
            Some(blob) => Some(reader::place(db, blob)?.hash),
            None => None,
        });
    }
    Ok(hashes)
}

/// Writes all new content beside its place.
fn stage(store: &Store, applier: &Applier, writes: &[Transition]) -> Result<()> {
    let (indexes, blobs): (Vec<usize>, Vec<BlobId>) = Transition::new_content(writes).unzip();
    store.read(|db| {
        reader::each(db, &blobs, |last_folder, at, bytes| {
            let index = indexes[at];
            let bytes =
                bytes.map_err(|error| error.context(format!("cannot restore {}", writes[index].path)))?;
            applier.stage(last_folder, index, bytes)
        })
    })
}

/// Returns the written paths that have the right content, and not the right mode.
fn refused_modes(db: &Db, workspace: &Workspace, writes: &[Transition]) -> Result<Vec<RelPath>> {
    let mut refused = Vec::new();
    for write in writes.iter().filter(|write| write.new.mode().is_some()) {
        let now = versions::state_at(db, workspace.id, &write.path, When::Latest)?;
        if now.mode().is_some() && now.blob() == write.new.blob() && now != write.new {
            refused.push(write.path.clone());
        }
    }
    Ok(refused)
}

fn nothing_changed(error: Error) -> Error {
    error.context("nothing was changed")
}

fn interrupted(error: Error) -> Error {
    error
        .context("the rewind stopped part way")
        .with_hint("fix the cause, then run `ckpt rewind --continue`, or `ckpt undo` to go back")
}
