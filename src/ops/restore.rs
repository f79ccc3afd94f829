//! Applies a [`Plan`].
//!
//! It first commits, durably, a checkpoint of the present and a journal of its writes, and it
//! touches no file whose content the store lacks. So every plan can be undone. The
//! conversation moves in the transaction that closes the journal. After a crash each file is
//! wholly old or wholly new, and the journal lets `--continue` or `undo` set things right.

use std::collections::{BTreeSet, HashSet};

use super::plan::Plan;
use super::rewind::{Request, Way};
use super::save::add_checkpoint;
use super::snapshot::{Reach, SnapshotOptions};
use super::{Ckpt, WorkspaceLock};
use crate::error::{Error, Result};
use crate::model::*;
use crate::store::{Db, entries, prompts, reader, rewinds, sessions};
use crate::workspace::apply::Applier;

/// How often a plan is made anew because its files changed under it.
const ATTEMPTS: usize = 3;

/// How many rewound files the model is told by name.
const NAMED_FILES: usize = 50;

impl Ckpt {
    /// Plans `request` and applies it, unless the plan has an obstacle.
    pub fn rewind(&self, request: &Request) -> Result<Plan> {
        let plan = self.apply_if(request, |_| true)?;
        plan.obstacle().map_or(Ok(plan), Err)
    }

    /// Plans `request`, and applies it if it has no obstacle and `approve` agrees.
    /// The plan's `undo` says whether it was.
    pub(crate) fn apply_if(&self, request: &Request, approve: impl Fn(&Plan) -> bool) -> Result<Plan> {
        self.apply_locked(&self.lock_for(request)?, request, &approve)
    }

    fn apply_locked(
        &self,
        lock: &WorkspaceLock,
        request: &Request,
        approve: &dyn Fn(&Plan) -> bool,
    ) -> Result<Plan> {
        let mut stale = HashSet::new();
        for _ in 0..ATTEMPTS {
            let mut plan = self.plan_locked(lock, request, std::mem::take(&mut stale))?;
            if plan.obstacle().is_some() || !approve(&plan) {
                return Ok(plan);
            }
            let writes = plan.files.writes();
            if writes.is_empty() && plan.continues.is_none() && !plan.is_rescue() {
                return self.move_only_head(plan);
            }
            let applier = Applier::new(&lock.workspace.path, &writes)?;
            let fingerprints = applier.verify(
                &self.hashes_of_replaced(&writes).map_err(|error| error.context("nothing was changed"))?,
            );
            stale.extend(
                writes
                    .iter()
                    .zip(&fingerprints)
                    .filter(|(_, found)| found.is_none())
                    .map(|(write, _)| write.path.clone()),
            );
            if stale.is_empty() {
                self.write_files(lock, &mut plan, &applier, &writes, &fingerprints)?;
                return Ok(plan);
            }
        }
        Err(Error::new(format!(
            "nothing was changed, because {} keeps changing",
            super::rewind::some_of(stale.iter())
        ))
        .with_hint("stop the program that writes there, then try again"))
    }

    /// Whether a rewind crashed in the workspace that holds `dir`. One that is still running has not.
    pub(crate) fn has_unfinished_rewind(&self, dir: &std::path::Path) -> Result<bool> {
        let Some(workspace) = self.find_workspace(dir)?.1 else { return Ok(false) };
        Ok(rewinds::unfinished(&self.store.db, workspace.id)?.is_some()
            && self.lock(&workspace, Some(std::time::Instant::now())).is_ok())
    }

    /// Applies a plan that writes no file.
    pub(super) fn move_only_head(&self, mut plan: Plan) -> Result<Plan> {
        self.store.write_durably(|db| {
            let id = begin(db, &mut plan)?;
            finish(db, &plan, id)
        })?;
        Ok(plan)
    }

    /// Returns the hash of what each write replaces, having made sure that the store can give it back.
    fn hashes_of_replaced(&self, writes: &[Transition]) -> Result<Vec<Option<blake3::Hash>>> {
        self.store.read(|db| {
            let blobs: Vec<BlobId> = writes.iter().filter_map(|write| write.old.blob()).collect();
            reader::each(db, &blobs, |(), _, bytes| bytes.map(drop))?;
            // What is written is checked as it is staged, but the journal has to name it first.
            for blob in writes.iter().filter_map(|write| write.new.blob()) {
                reader::place(db, blob)?;
            }
            writes
                .iter()
                .map(|write| write.old.blob().map(|blob| Ok(reader::place(db, blob)?.hash)).transpose())
                .collect()
        })
    }

    fn write_files(
        &self,
        lock: &WorkspaceLock,
        plan: &mut Plan,
        applier: &Applier,
        writes: &[Transition],
        fingerprints: &[Option<u64>],
    ) -> Result<()> {
        let workspace = &lock.workspace;
        Applier::new(&workspace.path, &self.unfinished_writes(workspace)?)?.unstage();
        let read_only = applier.read_only_folders().map_err(|error| error.context("nothing was changed"))?;
        let id = self.store.write_durably(|db| {
            let id = begin(db, plan)?;
            rewinds::journal(db, workspace.id, id, &read_only)?;
            rewinds::journal(db, workspace.id, id, writes).map(|()| id)
        })?;
        let unplanned: Vec<Transition> = read_only
            .iter()
            .filter(|folder| writes.binary_search_by(|write| write.path.cmp(&folder.path)).is_err())
            .cloned()
            .collect();

        let (indexes, blobs): (Vec<usize>, Vec<BlobId>) =
            writes.iter().enumerate().filter_map(|(index, write)| Some((index, write.new.blob()?))).unzip();
        let staged = applier.set_modes(&read_only, 0o700).and_then(|()| {
            self.store.read(|db| {
                reader::each(db, &blobs, |last, at, bytes| {
                    let bytes = bytes.map_err(|error| {
                        error.context(format!("cannot restore {}", writes[indexes[at]].path))
                    })?;
                    applier.stage(last, indexes[at], bytes)
                })
            })
        });
        if let Err(error) = staged {
            applier.unstage();
            applier.set_modes(&read_only, 0)?;
            if plan.continues.is_none() {
                // On a full disk this fails too. The rewind then counts as interrupted, which is safe.
                let _ = self.store.write(|db| rewinds::remove(db, id));
            }
            return Err(error.context("nothing was changed"));
        }
        if let Err(error) = applier.commit(fingerprints).and_then(|()| applier.set_modes(&unplanned, 0)) {
            applier.unstage();
            return Err(self.roll_back(lock, plan, error));
        }
        let wanted = writes.iter().chain(&unplanned).map(|write| write.path.clone()).collect();
        self.snapshot(
            lock,
            &SnapshotOptions { reach: Reach::Written, wanted, urgent: true, ..Default::default() },
        )
        .and_then(|_| self.store.write(|db| finish(db, plan, id)))
        .map_err(interrupted)
    }

    /// Puts back what a plan wrote before it failed, so that files and conversation still agree.
    fn roll_back(&self, lock: &WorkspaceLock, plan: &Plan, error: Error) -> Error {
        let is_rescue = plan.continues.is_some() || plan.is_rescue();
        let undo = Request { force: true, ..Request::new(&lock.workspace.path, Way::Undo) };
        if !is_rescue && self.apply_locked(lock, &undo, &|_| true).is_ok_and(|undone| undone.undo.is_some()) {
            return error.context("the files are as they were, and the conversation too");
        }
        interrupted(error)
    }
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
        add_checkpoint(db, &mut session, CheckpointKind::BeforeRewind, None, plan.snapshot, Time::now())?
            .number;
    plan.undo = Some(before);
    let rewind = Rewind {
        id: 0,
        session: session.id,
        kind: plan.kind,
        target: plan.target.clone(),
        state: RewindState::Unfinished,
        before,
        reverses: plan.reverses.as_ref().map(|other| other.id),
        head: plan.head,
        old_transcript: session.transcript,
    };
    rewinds::insert(db, &rewind)
}

fn finish(db: &Db, plan: &Plan, id: i64) -> Result<()> {
    let mut session = sessions::get(db, &plan.session.id)?;
    let workspace = session.workspace.id;
    // The journal also has what was written before a crash.
    let mut written = rewinds::journaled(db, workspace, id)?;
    written.retain(|write| write.effect().is_some());
    // Half a rewind is nothing to come back to, so its undo cannot be redone.
    let is_rescue = plan.is_rescue();
    rewinds::set_state(db, workspace, id, if is_rescue { RewindState::Reversed } else { RewindState::Done })?;
    if let Some(other) = &plan.reverses {
        rewinds::set_state(db, workspace, other.id, RewindState::Reversed)?;
    }
    let authors = plan.files.changes.iter().flat_map(|restored| &restored.by);
    let mut surprised: BTreeSet<&str> =
        authors.filter(|by| !by.own).filter_map(|by| by.owner.session.as_deref()).collect();
    match plan.head {
        Some(HeadMove { seq, transcript, offered_prompt }) => {
            let head = entries::head_at(db, &session.id, seq)?;
            entries::move_head(db, &mut session, head)?;
            session.transcript = transcript;
            session.draft = offered_prompt
                .map(|number| prompts::get(db, &session.id, number))
                .transpose()?
                .flatten()
                .map(|prompt| prompt.text);
        }
        None => _ = surprised.insert(&plan.session.id),
    }
    for id in surprised.into_iter().filter(|_| !written.is_empty() && !is_rescue) {
        sessions::add_notice(db, id, Audience::Model, &notice_for_model(plan.kind, &written))?;
    }
    session.turn.running &= session.is_open();
    sessions::save(db, &session)
}

/// The model remembers writing these files, and has to learn that they differ now.
fn notice_for_model(kind: RewindKind, changes: &[Transition]) -> String {
    let mut text = format!(
        "The user ran `ckpt {kind}`, which changed these files since your last turn. Read them again before you rely on them."
    );
    for Transition { path, new, .. } in changes.iter().take(NAMED_FILES) {
        text += &format!(
            "\n- {:?} ({})",
            path.to_text(),
            if new.blob().is_some() { "restored" } else { "removed" }
        );
    }
    if changes.len() > NAMED_FILES {
        text += &format!("\n- and {} more", changes.len() - NAMED_FILES);
    }
    text
}
