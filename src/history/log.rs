//! What happened in a session, for lists and menus.

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::Serialize;

use super::privacy::Privacy;
use crate::base::Base;
use crate::error::Result;
use crate::model::*;
use crate::record::losses::{Loss, LossFinder};
use crate::store::{changes, checkpoints, prompts, reader, rewinds, sessions, steps};
use crate::workspace::text;

/// How many changed files are compared at a time, which bounds the memory.
const FILES_PER_ROUND: usize = 128;

/// A larger file's lines are not counted.
const COUNTED_BYTES: usize = 1 << 20;

/// A checkpoint with the turn that followed it.
#[derive(Clone, Debug, Serialize)]
pub struct LogEntry {
    #[serde(flatten)]
    pub checkpoint: Checkpoint,
    /// The prompt.
    pub text: Option<String>,
    /// False if a rewind has abandoned it.
    pub active: bool,
    pub mid_turn: bool,
    /// What was done just after a `before_rewind` checkpoint, such as "rewind 2".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// What the turn changed; `None` until [`Base::changed_files`] has been asked.
    pub files: Option<Vec<ChangedFile>>,
    /// What it changed or deleted that cannot be brought back; filled in with `files`.
    pub lost: Vec<Loss>,
}

/// What a turn did to one file.
#[derive(Clone, Debug, Serialize)]
pub struct ChangedFile {
    pub path: RelPath,
    pub change: Effect,
    pub lines_added: u32,
    pub lines_removed: u32,
}

/// Joins each path's changes into one, and keeps those that change a file.
pub fn net(changes: impl IntoIterator<Item = Change>) -> Vec<Transition> {
    let mut by_path: BTreeMap<RelPath, (State, State)> = BTreeMap::new();
    for Change { path, old, new, .. } in changes {
        let sides = by_path.entry(path).or_insert((old, new));
        // A file that entered capture is compared from the first version that is known.
        *sides = (if sides.0.left_out().is_some() { old } else { sides.0 }, new);
    }
    by_path
        .into_iter()
        .map(|(path, (old, new))| Transition { path, old, new })
        .filter(|change| change.effect().is_some())
        .collect()
}

/// A session, with what tells it from others in a list.
pub struct Overview {
    pub session: Session,
    /// How many are active.
    pub prompts: u32,
    /// Its start.
    pub first_prompt: Option<String>,
}

/// Lists sessions, their turns and what each changed.
pub struct Log<'a> {
    base: &'a Base,
}

impl<'a> Log<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Returns the sessions of every workspace, most recently active first.
    pub fn all_sessions(&self) -> Result<Vec<Session>> {
        sessions::list(&self.base.store.db, None)
    }

    pub fn overviews(&self, sessions: impl IntoIterator<Item = Session>) -> Result<Vec<Overview>> {
        self.base.store.read(|db| {
            let overview = |session: Session| {
                let (prompts, first_prompt) = prompts::overview(db, &session.id)?;
                Ok(Overview { session, prompts, first_prompt })
            };
            sessions.into_iter().map(overview).collect()
        })
    }

    /// Returns a turn's steps in order.
    pub fn steps(&self, session: &Session, prompt: u32) -> Result<Vec<Step>> {
        steps::of_turn(&self.base.store.db, &session.id, prompt)
    }

    /// Returns a session's checkpoints, oldest first, without their files.
    pub fn log(&self, session: &Session) -> Result<Vec<LogEntry>> {
        self.base.store.read(|db| {
            let mut prompts: BTreeMap<u32, Prompt> =
                prompts::list(db, &session.id)?.into_iter().map(|prompt| (prompt.number, prompt)).collect();
            let own = rewinds::list(db, session.workspace.id)?
                .into_iter()
                .filter(|rewind| rewind.session == session.id);
            let mut rewinds: BTreeMap<u32, Rewind> = own.map(|rewind| (rewind.before, rewind)).collect();
            let entry = |checkpoint: Checkpoint| {
                let prompt = prompts.remove(&checkpoint.number);
                // One that is queued has not been answered yet, but was not abandoned either.
                let is_queued = |prompt: &Prompt| prompt.awaited && prompt.mid_turn && session.is_open();
                let before = rewinds.remove(&checkpoint.number).map(|rewind| match rewind.kind {
                    RewindKind::Undo | RewindKind::Redo => rewind.kind.to_string(),
                    kind => format!("{kind} {}", rewind.target),
                });
                LogEntry {
                    active: prompt.as_ref().is_none_or(|prompt| prompt.active || is_queued(prompt)),
                    mid_turn: prompt.as_ref().is_some_and(|prompt| prompt.mid_turn),
                    text: prompt.map(|prompt| prompt.text),
                    before,
                    checkpoint,
                    files: None,
                    lost: Vec::new(),
                }
            };
            Ok(checkpoints::list(db, &session.id)?.into_iter().map(entry).collect())
        })
    }

    /// Fills in what each of `entries` changed.
    pub fn changed_files(&self, session: &Session, entries: &mut [LogEntry]) -> Result<()> {
        let numbers = || entries.iter().map(|entry| entry.checkpoint.number);
        let (Some(first), Some(last)) = (numbers().min(), numbers().max()) else { return Ok(()) };
        let mut by_turn: BTreeMap<Option<u32>, Vec<Change>> = BTreeMap::new();
        for change in changes::of_turns(&self.base.store.db, session, first, last)? {
            by_turn.entry(change.owner.prompt).or_default().push(change);
        }
        let finder = LossFinder::new(&self.base.store.db, &session.workspace)?;
        let outside = steps::that_wrote_outside(&self.base.store.db, &session.id, first, last)?;
        let mut turns = Vec::new();
        for entry in entries.iter_mut() {
            let number = entry.checkpoint.number;
            let changes = by_turn.remove(&Some(number)).unwrap_or_default();
            let steps: Vec<Step> = outside.iter().filter(|step| step.prompt == number).cloned().collect();
            entry.lost = finder.find(&changes, &|_| true, &steps).lost;
            turns.push(net(changes));
        }
        let mut counted = self.count_lines(&turns.concat())?.into_iter();
        for (entry, turn) in entries.iter_mut().zip(turns) {
            entry.files = Some(counted.by_ref().take(turn.len()).collect());
        }
        Ok(())
    }

    /// Counts the lines that each of `changes`, which all change a file, adds and removes.
    pub fn count_lines(&self, changes: &[Transition]) -> Result<Vec<ChangedFile>> {
        let sides = |change: &Transition| (change.old.blob(), change.new.blob());
        let mut counts: Vec<Option<(u32, u32)>> = self
            .base
            .store
            .read(|db| changes.iter().map(|change| changes::line_count(db, sides(change))).collect())?;
        let missing: Vec<usize> = (0..changes.len()).filter(|&index| counts[index].is_none()).collect();
        for round in missing.chunks(FILES_PER_ROUND) {
            let pairs = self.base.store.read(|db| {
                let pairs = round.iter().map(|&index| sides(&changes[index]));
                let pairs: Vec<_> = pairs
                    .map(|(old, new)| {
                        if old.into_iter().chain(new).all(|blob| is_small(db, blob)) {
                            (old, new)
                        } else {
                            (None, None)
                        }
                    })
                    .collect();
                let blobs: Vec<BlobId> = pairs.iter().flat_map(|(old, new)| [*old, *new]).flatten().collect();
                // Damage is for `check` and for rewinds to report. A list stays usable.
                let Ok(contents) = reader::get_all(db, &blobs) else { return Ok(Vec::new()) };
                let mut contents = contents.into_iter();
                let mut next = |blob: Option<BlobId>| blob.and_then(|_| contents.next()).unwrap_or_default();
                Ok(pairs.into_iter().map(|(old, new)| (next(old), next(new))).collect())
            })?;
            let found: Vec<(u32, u32)> =
                pairs.par_iter().map(|(old, new)| text::count_lines(old, new)).collect();
            round.iter().zip(found).for_each(|(&index, count)| counts[index] = Some(count));
        }
        for batch in missing.chunks(10_000) {
            // Only a cache, which a read-only store does without.
            let _ = self.base.store.write(|db| {
                batch.iter().try_for_each(|&index| {
                    counts[index]
                        .map_or(Ok(()), |count| changes::save_line_count(db, sides(&changes[index]), count))
                })
            });
        }
        let counted = |(change, count): (&Transition, Option<(u32, u32)>)| {
            let (lines_added, lines_removed) = count.unwrap_or_default();
            Some(ChangedFile {
                path: change.path.clone(),
                change: change.effect()?,
                lines_added,
                lines_removed,
            })
        };
        Ok(changes.iter().zip(counts).filter_map(counted).collect())
    }
}

impl Log<'_> {
    /// Returns the first lines that a plan would change. A file starts with its path after a `:`.
    pub fn patch_of(&self, plan: &crate::rewind::plan::Plan) -> Result<Vec<String>> {
        const MAX_LINES: usize = 300;
        let (db, privacy, mut lines) =
            (&self.base.store.db, Privacy::new(self.base, &plan.session.workspace)?, Vec::new());
        let writes = plan
            .files
            .changes
            .iter()
            .map(|restored| &restored.write)
            .filter(|write| write.old.blob() != write.new.blob());
        // Edits say more than whole files do.
        let (edits, whole): (Vec<_>, Vec<_>) =
            writes.partition(|write| write.effect() == Some(Effect::Modified));
        let mut writes = edits.into_iter().chain(whole);
        while let Some(Transition { path, old, new }) = writes.next().filter(|_| lines.len() < MAX_LINES) {
            lines.push(format!(":{path}"));
            if privacy.covers(path)
                || !old
                    .blob()
                    .into_iter()
                    .chain(new.blob())
                    .all(|blob| plan.unsaved.size(db, blob).is_ok_and(|size| size <= COUNTED_BYTES as u64))
            {
                continue;
            }
            let (old, new) = (plan.unsaved.read(db, old.blob())?, plan.unsaved.read(db, new.blob())?);
            if !text::is_binary(&old) && !text::is_binary(&new) {
                lines.extend(
                    String::from_utf8_lossy(&text::hunks(&old, &new))
                        .lines()
                        .take(MAX_LINES)
                        .map(String::from),
                );
            }
        }
        Ok(lines)
    }
}

fn is_small(db: &crate::store::Db, blob: BlobId) -> bool {
    reader::place(db, blob).is_ok_and(|place| place.size <= COUNTED_BYTES)
}
