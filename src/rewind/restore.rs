//! Applies a [`Plan`].
//!
//! It first commits, durably, a checkpoint of the present and a journal of its writes, and it
//! touches no file whose content the store lacks. So every plan can be undone. The
//! conversation moves in the transaction that closes the journal. After a crash each file is
//! wholly old or wholly new, and the journal lets `--continue` or `undo` set things right.

use std::collections::{BTreeSet, HashSet};

use super::plan::Plan;
use super::{LockedRewinder, Request, Way, unfinished_writes};
use crate::error::{Error, Result};
use crate::model::{
    Audience, BlobId, CheckpointKind, HeadMove, RelPath, Rewind, RewindKind, RewindState, Session,
    SnapshotId, Time, Transition, Workspace, some_of,
};
use crate::record::save::add_checkpoint;
use crate::snapshot::{Reach, SnapshotOptions};
use crate::store::{Db, Store, checkpoints, entries, prompts, reader, rewinds, sessions, versions};
use crate::workspace::apply::Applier;

/// How many rewound files the model is told by name.
const NAMED_FILES: usize = 50;

impl LockedRewinder<'_> {
    /// Applies a plan whose snapshot has been committed. Returns the files that have changed since it
    /// was made; if there are any, nothing was done.
    pub(super) fn restore(&self, plan: &mut Plan) -> Result<HashSet<RelPath>> {
        let store = &self.base.store;
        let workspace = &self.locked.workspace;
        let mut writes = plan.files.writes();
        if writes.is_empty() && plan.continues.is_none() && !plan.is_rescue() {
            move_only_head(store, plan)?;
            return Ok(HashSet::new());
        }
        let mut stale = store.write(|db| give_stored_ids(db, plan, &mut writes))?;
        if !stale.is_empty() {
            return Ok(stale);
        }
        let hashes = store.read(|db| hashes_of_replaced(db, &writes)).map_err(nothing_changed)?;
        if workspace.is_gone() {
            crate::snapshot::make_folder_again(&store.db, workspace)?;
        }
        let applier = Applier::new(&workspace.path, &writes)?;
        let fingerprints = applier.verify(&hashes);
        for (write, fingerprint) in writes.iter().zip(&fingerprints) {
            if fingerprint.is_none() {
                stale.insert(write.path.clone());
            }
        }
        if stale.is_empty() {
            self.write_files(plan, &applier, &writes, &fingerprints)?;
        }
        Ok(stale)
    }

    fn write_files(
        &self,
        plan: &mut Plan,
        applier: &Applier,
        writes: &[Transition],
        fingerprints: &[Option<u64>],
    ) -> Result<()> {
        let store = &self.base.store;
        let workspace = &self.locked.workspace;
        Applier::new(&workspace.path, &unfinished_writes(&store.db, workspace)?)?.unstage();
        let read_only = applier.read_only_folders().map_err(nothing_changed)?;
        let id = store.write_durably(|db| {
            crate::snapshot::note_folder(db, workspace)?;
            let id = begin(db, plan)?;
            rewinds::journal(db, workspace.id, id, &read_only)?;
            rewinds::journal(db, workspace.id, id, writes)?;
            Ok(id)
        })?;

        let staged = applier.set_modes(&read_only, 0o700).and_then(|()| stage(store, applier, writes));
        if let Err(error) = staged {
            applier.unstage();
            applier.set_modes(&read_only, 0)?;
            if plan.continues.is_none() {
                // On a full disk this fails too. The rewind then counts as interrupted, which is safe.
                let _ = store.write(|db| withdraw(db, plan, id));
            }
            return Err(nothing_changed(error));
        }
        let mut only_opened = read_only;
        only_opened.retain(|folder| writes.binary_search_by(|write| write.path.cmp(&folder.path)).is_err());
        if let Err(error) = applier.commit(fingerprints).and_then(|()| applier.set_modes(&only_opened, 0)) {
            applier.unstage();
            return Err(self.roll_back(plan, error));
        }

        let wanted = writes.iter().chain(&only_opened).map(|write| write.path.clone()).collect();
        let options =
            SnapshotOptions { reach: Reach::Written, wanted, for_rewind: true, ..Default::default() };
        self.locked.snapshot(&options).map_err(interrupted)?;
        store.write(|db| finish(db, plan, id)).map_err(interrupted)?;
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

/// Applies a plan that writes no file.
pub fn move_only_head(store: &Store, plan: &mut Plan) -> Result<()> {
    store.write_durably(|db| {
        let id = begin(db, plan)?;
        finish(db, plan, id)
    })
}

/// Has `writes` name content as the store does. Returns the files that changed before it was stored.
fn give_stored_ids(db: &Db, plan: &Plan, writes: &mut [Transition]) -> Result<HashSet<RelPath>> {
    let mut stale = HashSet::new();
    for write in writes {
        match (plan.unsaved.stored(db, write.old)?, plan.unsaved.stored(db, write.new)?) {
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
    reader::each(db, &replaced, |(), _, bytes| bytes.map(drop))?;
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
    let (indexes, blobs): (Vec<usize>, Vec<BlobId>) =
        writes.iter().enumerate().filter_map(|(index, write)| Some((index, write.new.blob()?))).unzip();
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
        let now = versions::state_at(db, workspace.id, &write.path, SnapshotId::LATEST)?;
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

/// Records the present and the intent, and returns the rewind's id.
fn begin(db: &Db, plan: &mut Plan) -> Result<i64> {
    if let Some(rewind) = &plan.continues {
        plan.undo = Some(rewind.before);
        return Ok(rewind.id);
    }
    let mut session = sessions::get(db, &plan.session.id)?;
    let before =
        add_checkpoint(db, &mut session, CheckpointKind::BeforeRewind, None, plan.snapshot, Time::now())?;
    plan.undo = Some(before.number);
    let rewind = Rewind {
        id: 0,
        session: session.id,
        kind: plan.kind,
        target: plan.target.clone(),
        state: RewindState::Unfinished,
        before: before.number,
        reverses: plan.reverses.as_ref().map(|other| other.id),
        head: plan.head,
        old_transcript: session.transcript,
    };
    rewinds::insert(db, &rewind)
}

/// Takes back [`begin`], for a rewind that has changed nothing.
fn withdraw(db: &Db, plan: &Plan, id: i64) -> Result<()> {
    rewinds::remove(db, id)?;
    plan.undo.map_or(Ok(()), |before| checkpoints::remove(db, &plan.session.id, before))
}

/// Closes the journal, moves the conversation, and tells the models whose files have changed.
fn finish(db: &Db, plan: &Plan, id: i64) -> Result<()> {
    let mut session = sessions::get(db, &plan.session.id)?;
    let workspace = session.workspace.id;
    // The journal also has what was written before a crash.
    let mut written = rewinds::journaled(db, workspace, id)?;
    written.retain(|write| write.effect().is_some());
    // Half a rewind is nothing to come back to, so its undo cannot be redone.
    let state = if plan.is_rescue() { RewindState::Reversed } else { RewindState::Done };
    rewinds::set_state(db, workspace, id, state)?;
    if let Some(other) = &plan.reverses {
        rewinds::set_state(db, workspace, other.id, RewindState::Reversed)?;
    }
    if let Some(head) = plan.head {
        move_conversation(db, &mut session, head)?;
    }
    if !written.is_empty() && !plan.is_rescue() {
        for surprised in sessions_to_tell(plan) {
            sessions::add_notice(db, surprised, Audience::Model, &notice_for_model(plan.kind, &written))?;
        }
    }
    session.turn.running &= session.is_open();
    sessions::save(db, &session)
}

fn move_conversation(db: &Db, session: &mut Session, to: HeadMove) -> Result<()> {
    let head = entries::head_at(db, &session.id, to.seq)?;
    entries::move_head(db, session, head)?;
    session.transcript = to.transcript;
    session.draft = match to.offered_prompt {
        Some(number) => prompts::get(db, &session.id, number)?.map(|prompt| prompt.text),
        None => None,
    };
    Ok(())
}

/// The sessions whose models remember writing what the plan takes back.
fn sessions_to_tell(plan: &Plan) -> BTreeSet<&str> {
    let authors = plan.files.changes.iter().flat_map(|restored| &restored.by);
    let mut sessions: BTreeSet<&str> =
        authors.filter(|by| !by.own).filter_map(|by| by.owner.session.as_deref()).collect();
    if plan.head.is_none() {
        sessions.insert(&plan.session.id);
    }
    sessions
}

fn notice_for_model(kind: RewindKind, changes: &[Transition]) -> String {
    let mut text = format!(
        "The user ran `ckpt {kind}`, which changed these files since your last turn. Read them again before you rely on them."
    );
    for Transition { path, new, .. } in changes.iter().take(NAMED_FILES) {
        let what = if new.blob().is_some() { "restored" } else { "removed" };
        text += &format!("\n- {:?} ({what})", path.to_text());
    }
    if changes.len() > NAMED_FILES {
        text += &format!("\n- and {} more", changes.len() - NAMED_FILES);
    }
    text
}
