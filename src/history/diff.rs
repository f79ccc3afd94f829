//! What differs between two moments, and what one turn did.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use serde::Serialize;

use super::log::{ChangedFile, Log, net};
use crate::base::Base;
use crate::error::{Error, Result};
use crate::model::*;
use crate::record::losses::{LossFinder, Losses};
use crate::snapshot::{LockedWorkspace, SnapshotOptions};
use crate::store::{changes, entries, prompts, reader, snapshots, steps, versions};
use crate::workspace::patch::{self, Form, Side};

/// A workspace's files at one moment.
pub struct Moment {
    pub workspace: Workspace,
    pub snapshot: SnapshotId,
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
        self.patch.is_empty().then(|| match self.old_mode.zip(self.new_mode) {
            _ if self.private => format!("{}; it is private, so its content is not shown", self.file.change),
            Some((old, new)) if old != new => {
                format!("permissions changed from {:o} to {:o}", old & 0o777, new & 0o777)
            }
            _ => "only masked text changed".into(),
        })
    }
}

/// What is at `path` in a whole snapshot, which has no rows below a folder that it left out.
pub(super) fn state_in(tree: &BTreeMap<RelPath, State>, path: &RelPath) -> State {
    tree.get(path).copied().unwrap_or_else(|| {
        let nearest = path.ancestors().find_map(|folder| tree.get(&folder));
        nearest.and_then(|state| state.left_out()).map_or(State::Absent, State::LeftOut)
    })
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
        let snapshot =
            LockedWorkspace::new(self.base, workspace, None)?.snapshot(&SnapshotOptions::looking())?;
        Ok(Moment { workspace: workspace.clone(), snapshot })
    }

    /// Returns what leads from one moment to another, at or below `paths` if any are given.
    pub fn compare(&self, from: &Moment, to: &Moment, paths: &[RelPath]) -> Result<Comparison> {
        let mut sides = if from.workspace.id == to.workspace.id {
            self.sides_in_timeline(from.workspace.id, from.snapshot, to.snapshot)?
        } else {
            let tree = |moment: &Moment| {
                versions::below(&self.base.store.db, moment.workspace.id, &RelPath::ROOT, moment.snapshot)
                    .map(BTreeMap::from_iter)
            };
            let (old, new) = (tree(from)?, tree(to)?);
            let all: BTreeSet<&RelPath> = old.keys().chain(new.keys()).collect();
            let sides = |path: &RelPath| Transition {
                path: path.clone(),
                old: state_in(&old, path),
                new: state_in(&new, path),
            };
            all.into_iter().map(sides).collect()
        };
        sides.retain(|side| side.path.is_selected_by(paths));
        for path in paths.iter().filter(|path| !path.is_root()) {
            if !sides.iter().any(|side| side.effect().is_some() && side.path.below(path).is_some()) {
                check_comparable(path, [self.state_of(from, path)?, self.state_of(to, path)?])?;
            }
        }
        let mut comparison = Comparison::default();
        for side @ Transition { old, new, .. } in sides {
            if side.effect().is_some() {
                comparison.changes.push(side);
            } else if old.left_out().or(new.left_out()).is_some() && old.blob().or(new.blob()).is_some() {
                comparison.uncompared.push(side.path);
            }
        }
        Ok(comparison)
    }

    /// Returns both sides of each path that changed between two snapshots, in either order.
    fn sides_in_timeline(&self, workspace: i64, from: SnapshotId, to: SnapshotId) -> Result<Vec<Transition>> {
        let log = changes::between(&self.base.store.db, workspace, from.min(to), from.max(to))?;
        let mut by_path: BTreeMap<RelPath, (State, State)> = BTreeMap::new();
        for change in &log {
            by_path.entry(change.path.clone()).or_insert((change.old, change.new)).1 = change.new;
        }
        by_path.extend(net(log).into_iter().map(|change| (change.path, (change.old, change.new))));
        let in_order = |(path, (earlier, later))| {
            let (old, new) = if from <= to { (earlier, later) } else { (later, earlier) };
            Transition { path, old, new }
        };
        Ok(by_path.into_iter().map(in_order).collect())
    }

    fn state_of(&self, moment: &Moment, path: &RelPath) -> Result<State> {
        versions::state_at(&self.base.store.db, moment.workspace.id, path, moment.snapshot)
    }

    /// Returns what was at `path` at a checkpoint, with its bytes or the link's target.
    pub fn file_at(
        &self,
        session: &Session,
        checkpoint: &Checkpoint,
        path: &RelPath,
    ) -> Result<(State, Vec<u8>)> {
        self.base.store.read(|db| {
            match versions::state_at(db, session.workspace.id, path, checkpoint.files()?)? {
                state @ (State::File(_, blob) | State::Link(blob)) => Ok((state, reader::get(db, blob)?)),
                State::LeftOut(reason) => Err(Error::new(format!(
                    "{path} was not captured at checkpoint {checkpoint}, as it was {}",
                    reason.describe()
                ))
                .with_hint("`ckpt status` lists what is left out")),
                State::Absent if !path.is_root() => {
                    Err(Error::new(format!("{path} did not exist at checkpoint {checkpoint}")).with_hint(
                        "a checkpoint holds the files from just before its prompt; \
                     paths are relative to the current folder",
                    ))
                }
                _ => Err(Error::new(format!("{path}/ was a folder at checkpoint {checkpoint}"))
                    .with_hint("name a file in it")),
            }
        })
    }

    /// Returns the turn, or the step, that follows a checkpoint.
    pub fn turn_after(&self, session: &Session, checkpoint: &Checkpoint) -> Result<TurnDetails> {
        if checkpoint.kind == CheckpointKind::TurnEnd {
            return Ok(TurnDetails::default());
        }
        let (id, number) = (&session.id, checkpoint.number);
        let is_shown = |step: Option<u32>| checkpoint.step.is_none() || checkpoint.step == step;
        self.base.store.read(|db| {
            let (mut steps, mut changes) =
                (steps::of_turn(db, id, number)?, changes::of_turns(db, session, number, number)?);
            steps.retain(|step| is_shown(Some(step.step)));
            changes.retain(|change| is_shown(change.owner.step));
            let messages = entries::messages_of_turn(db, id, number)?;
            let reply = messages.into_iter().rfind(|message| message.role == Role::Assistant);
            let succeeded: Vec<Step> =
                steps.iter().filter(|step| step.failed != Some(true)).cloned().collect();
            Ok(TurnDetails {
                losses: LossFinder::new(db, &session.workspace)?.find(&changes, &|_| true, &succeeded),
                prompt: prompts::get(db, id, number)?,
                steps,
                reply: reply.filter(|_| checkpoint.step.is_none()).map(|message| message.text),
                changes: net(changes),
            })
        })
    }

    /// The form of patch that `git apply` takes in `workspace`.
    pub fn applicable_form(&self, workspace: &Workspace) -> Result<Form> {
        let latest = snapshots::at(&self.base.store.db, workspace.id, SnapshotId::LATEST)?;
        let hash = latest.and_then(|latest| gix_hash::Kind::from_hex_len(latest.head.commit?.len()));
        Ok(Form::Applicable(hash.unwrap_or(gix_hash::Kind::Sha1)))
    }

    /// Describes each of `changes`, which all change a file, without its patch.
    pub fn stat(&self, changes: &[Transition], rendering: &Rendering) -> Result<Vec<FileDiff>> {
        let describe = |(file, change): (ChangedFile, &Transition)| {
            let private = (rendering.hides)(&file.path);
            FileDiff {
                file: if private { ChangedFile { lines_added: 0, lines_removed: 0, ..file } } else { file },
                private,
                old_mode: change.old.mode(),
                new_mode: change.new.mode(),
                patch: Vec::new(),
            }
        };
        Ok(Log::new(self.base).count_lines(changes)?.into_iter().zip(changes).map(describe).collect())
    }

    /// Hands each of `changes` to `visit` with its patch, holding only a few in memory at a time.
    pub fn each_diff(
        &self,
        changes: &[Transition],
        rendering: &Rendering,
        mut visit: impl FnMut(FileDiff) -> Result<()>,
    ) -> Result<()> {
        let Rendering { form, filter, .. } = *rendering;
        let all: Vec<_> = self.stat(changes, rendering)?.into_iter().zip(changes).collect();
        let blobs = |(diff, change): &(FileDiff, &Transition)| {
            [change.old, change.new].map(|state| state.blob().filter(|_| !diff.private))
        };
        self.base.store.with_contents(all, blobs, |round| {
            let with_patch = |((diff, change), [old, new]): ((FileDiff, &Transition), [Vec<u8>; 2])| {
                if diff.private {
                    return diff;
                }
                let (old, new) = (filter(&old), filter(&new));
                let (old, new) = (Side::new(change.old, &old), Side::new(change.new, &new));
                FileDiff { patch: patch::of_file(&change.path, old, new, form), ..diff }
            };
            let diffs: Vec<FileDiff> = round.into_par_iter().map(with_patch).collect();
            diffs.into_iter().try_for_each(&mut visit)
        })
    }
}

/// Refuses a named path about which an empty diff would mislead.
fn check_comparable(path: &RelPath, sides: [State; 2]) -> Result<()> {
    if let Some(reason) = sides.into_iter().find_map(State::left_out) {
        return Err(Error::new(format!(
            "{path} cannot be compared, as it was not captured: it was {}",
            reason.describe()
        ))
        .with_hint("`ckpt status` lists what is left out"));
    }
    if sides == [State::Absent; 2] {
        return Err(Error::new(format!("{path} exists on neither side"))
            .with_hint("check the name; paths are relative to the current folder"));
    }
    Ok(())
}
