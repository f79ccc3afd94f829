//! What differs between two moments, and what one turn did.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;

use super::changes::net;
use super::error::HistoryError;
use super::line_counts::{self, ChangedFile};
use crate::base::Base;
use crate::error::Result;
use crate::model::{
    Checkpoint, CheckpointKind, Prompt, RelPath, Role, Session, SnapshotId, State, Step, Transition, When,
    Workspace, WorkspaceId,
};
use crate::record::losses::{LossFinder, Losses};
use crate::snapshot::{LockedWorkspace, SnapshotOptions};
use crate::store::{Db, changes, entries, prompts, reader, snapshots, steps, versions};
use crate::workspace::patch::{self, Form, Side};

/// A workspace's files at one moment.
pub struct Moment {
    pub workspace: Workspace,
    pub snapshot: SnapshotId,
}

impl Moment {
    fn tree(&self, db: &Db) -> Result<BTreeMap<RelPath, State>> {
        let states = versions::below(db, self.workspace.id, &RelPath::ROOT, self.snapshot)?;
        Ok(states.into_iter().collect())
    }

    fn state_of(&self, db: &Db, path: &RelPath) -> Result<State> {
        versions::state_at(db, self.workspace.id, path, self.snapshot)
    }
}

/// What differs between two moments.
#[derive(Default)]
pub struct Comparison {
    /// Each of these changes a file.
    pub changes: Vec<Transition>,
    /// The files that only one side captured.
    pub uncompared: Vec<RelPath>,
}

/// One turn, or one step of it.
#[derive(Default)]
pub struct TurnDetails {
    pub prompt: Option<Prompt>,
    pub steps: Vec<Step>,
    /// The last thing that the model said.
    pub reply: Option<String>,
    pub changes: Vec<Transition>,
    pub losses: Losses,
}

/// How changes are turned into patches.
pub struct Rendering<'a> {
    pub form: Form,
    /// Whether only a path's name may be shown.
    pub hides: &'a dyn Fn(&RelPath) -> bool,
    /// Rewrites each side before they are compared.
    pub filter: &'a (dyn Fn(&[u8]) -> Cow<[u8]> + Sync),
}

/// The change to one file.
#[derive(Serialize)]
pub struct FileDiff {
    #[serde(flatten)]
    pub file: ChangedFile,
    /// Its content is left out.
    pub private: bool,
    pub old_mode: Option<u32>,
    pub new_mode: Option<u32>,
    /// Empty if there is nothing that a patch can, or may, show.
    #[serde(serialize_with = "as_text")]
    pub patch: Vec<u8>,
}

fn as_text<S: serde::Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&String::from_utf8_lossy(bytes))
}

impl FileDiff {
    /// What stands in for an empty patch.
    pub fn remark(&self) -> Option<String> {
        if !self.patch.is_empty() {
            return None;
        }
        if self.private {
            return Some(format!("{}; it is private, so its content is not shown", self.file.change));
        }
        match (self.old_mode, self.new_mode) {
            (Some(old), Some(new)) if old != new => {
                Some(format!("permissions changed from {:o} to {:o}", old & 0o777, new & 0o777))
            }
            _ => Some("only masked text changed".into()),
        }
    }
}

/// What is at `path` in a whole snapshot, which has no rows below a folder that it left out.
pub(super) fn state_in(tree: &BTreeMap<RelPath, State>, path: &RelPath) -> State {
    if let Some(state) = tree.get(path) {
        return *state;
    }
    match path.ancestors().find_map(|folder| tree.get(&folder)) {
        Some(State::LeftOut(reason)) => State::LeftOut(*reason),
        _ => State::Absent,
    }
}

/// Compares a workspace's states.
pub struct Differ<'a> {
    base: &'a Base,
}

impl<'a> Differ<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Returns the workspace as it is now.
    pub fn present(&self, workspace: &Workspace) -> Result<Moment> {
        let locked = LockedWorkspace::new(self.base, workspace, None)?;
        let snapshot = locked.snapshot(&SnapshotOptions::looking())?;
        Ok(Moment { workspace: workspace.clone(), snapshot })
    }

    /// Returns what leads from one moment to another, at or below `paths` if any are given.
    pub fn compare(&self, from: &Moment, to: &Moment, paths: &[RelPath]) -> Result<Comparison> {
        let db = &self.base.store.db;
        let mut candidates = if from.workspace.id == to.workspace.id {
            within_timeline(db, from.workspace.id, from.snapshot, to.snapshot)?
        } else {
            across_workspaces(db, from, to)?
        };
        candidates.retain(|candidate| candidate.path.is_selected_by(paths));

        let mut comparison = Comparison::default();
        for candidate in candidates {
            let sides = [candidate.old, candidate.new];
            let one_is_left_out = sides.iter().any(|side| side.left_out().is_some());
            let one_has_content = sides.iter().any(|side| side.blob().is_some());
            if candidate.effect().is_some() {
                comparison.changes.push(candidate);
            } else if one_is_left_out && one_has_content {
                comparison.uncompared.push(candidate.path);
            }
        }
        for path in paths {
            if !path.is_root() && !comparison.changes.iter().any(|change| change.path.below(path).is_some()) {
                check_comparable(db, path, from, to)?;
            }
        }
        Ok(comparison)
    }

    /// Returns what was at `path` at a checkpoint, with its bytes or the link's target.
    pub fn file_at(
        &self,
        session: &Session,
        checkpoint: &Checkpoint,
        path: &RelPath,
    ) -> Result<(State, Vec<u8>)> {
        self.base.store.read(|db| {
            let state = versions::state_at(db, session.workspace.id, path, checkpoint.files()?)?;
            if let State::File(_, blob) | State::Link(blob) = state {
                return Ok((state, reader::get(db, blob)?));
            }
            let path = path.clone();
            let checkpoint = checkpoint.to_string();
            let error = match state {
                State::LeftOut(reason) => HistoryError::LeftOutThen { path, checkpoint, reason },
                State::Absent if !path.is_root() => HistoryError::AbsentThen { path, checkpoint },
                _ => HistoryError::FolderThen { path, checkpoint },
            };
            Err(error.into())
        })
    }

    /// Returns the turn, or the step, that follows a checkpoint.
    pub fn turn_after(&self, session: &Session, checkpoint: &Checkpoint) -> Result<TurnDetails> {
        if checkpoint.kind == CheckpointKind::TurnEnd {
            return Ok(TurnDetails::default());
        }
        let number = checkpoint.number;
        self.base.store.read(|db| {
            let mut steps = steps::of_turn(db, &session.id, number)?;
            let mut changes = changes::of_turns(db, session, number..=number)?;
            let mut reply = None;
            if let Some(only) = checkpoint.step {
                steps.retain(|step| step.step == only);
                changes.retain(|change| change.owner.step == Some(only));
            } else {
                let messages = entries::messages_of_turn(db, &session.id, number)?;
                reply = messages.into_iter().rfind(|message| message.role == Role::Assistant);
            }
            let succeeded: Vec<Step> =
                steps.iter().filter(|step| step.failed != Some(true)).cloned().collect();
            Ok(TurnDetails {
                losses: LossFinder::new(db, &session.workspace)?.find(&changes, &|_| true, &succeeded),
                prompt: prompts::get(db, &session.id, number)?,
                steps,
                reply: reply.map(|message| message.text),
                changes: net(changes),
            })
        })
    }

    /// The form of patch that `git apply` takes in `workspace`.
    pub fn applicable_form(&self, workspace: &Workspace) -> Result<Form> {
        let latest = snapshots::at(&self.base.store.db, workspace.id, When::Latest)?;
        let hash = latest.and_then(|latest| gix_hash::Kind::from_hex_len(latest.head.commit?.len()));
        Ok(Form::Applicable(hash.unwrap_or(gix_hash::Kind::Sha1)))
    }

    /// Describes each of `changes`, which all change a file, without its patch.
    pub fn stat(&self, changes: &[Transition], rendering: &Rendering) -> Result<Vec<FileDiff>> {
        let mut diffs = Vec::new();
        for (mut file, change) in line_counts::count(&self.base.store, changes)?.into_iter().zip(changes) {
            let private = (rendering.hides)(&file.path);
            if private {
                file.lines_added = 0;
                file.lines_removed = 0;
            }
            diffs.push(FileDiff {
                file,
                private,
                old_mode: change.old.mode(),
                new_mode: change.new.mode(),
                patch: Vec::new(),
            });
        }
        Ok(diffs)
    }

    /// Hands each of `changes` to `visit` with its patch, holding only a few in memory at a time.
    pub fn each_diff(
        &self,
        changes: &[Transition],
        rendering: &Rendering,
        mut visit: impl FnMut(FileDiff) -> Result<()>,
    ) -> Result<()> {
        let Rendering { form, filter, .. } = *rendering;
        let described = self.stat(changes, rendering)?.into_iter().zip(changes);
        let blobs = |(diff, change): &(FileDiff, &Transition)| {
            if diff.private { [None, None] } else { [change.old.blob(), change.new.blob()] }
        };
        self.base.store.with_contents(described, blobs, |round| {
            let diffs: Vec<FileDiff> = round
                .into_par_iter()
                .map(|((mut diff, change), [old, new])| {
                    if !diff.private {
                        diff.patch = patch_of(change, &filter(&old), &filter(&new), form);
                    }
                    diff
                })
                .collect();
            diffs.into_iter().try_for_each(&mut visit)
        })
    }
}

fn patch_of(change: &Transition, old: &[u8], new: &[u8], form: Form) -> Vec<u8> {
    patch::of_file(&change.path, Side::new(change.old, old), Side::new(change.new, new), form)
}

/// Returns both sides of each path that changed between two snapshots, in either order.
fn within_timeline(
    db: &Db,
    workspace: WorkspaceId,
    from: SnapshotId,
    to: SnapshotId,
) -> Result<Vec<Transition>> {
    let log = changes::between(db, workspace, from.min(to), from.max(to))?;
    let mut by_path: BTreeMap<RelPath, Transition> = BTreeMap::new();
    for change in &log {
        let first = Transition { path: change.path.clone(), old: change.old, new: change.new };
        by_path.entry(change.path.clone()).or_insert(first).new = change.new;
    }
    for change in net(log) {
        by_path.insert(change.path.clone(), change);
    }
    let mut transitions: Vec<Transition> = by_path.into_values().collect();
    if from > to {
        for transition in &mut transitions {
            std::mem::swap(&mut transition.old, &mut transition.new);
        }
    }
    Ok(transitions)
}

/// Returns both sides of every path that either moment has.
fn across_workspaces(db: &Db, from: &Moment, to: &Moment) -> Result<Vec<Transition>> {
    let old = from.tree(db)?;
    let new = to.tree(db)?;
    let paths: BTreeSet<&RelPath> = old.keys().chain(new.keys()).collect();
    let mut transitions = Vec::new();
    for path in paths {
        transitions.push(Transition {
            path: path.clone(),
            old: state_in(&old, path),
            new: state_in(&new, path),
        });
    }
    Ok(transitions)
}

/// Refuses a named path about which an empty diff would mislead.
fn check_comparable(db: &Db, path: &RelPath, from: &Moment, to: &Moment) -> Result<()> {
    let sides = [from.state_of(db, path)?, to.state_of(db, path)?];
    if let Some(reason) = sides.into_iter().find_map(State::left_out) {
        return Err(HistoryError::Incomparable { path: path.clone(), reason }.into());
    }
    if sides == [State::Absent; 2] {
        return Err(HistoryError::OnNeitherSide(path.clone()).into());
    }
    Ok(())
}
