//! Who wrote each line of a file, and which turns changed a path.
//!
//! Blame plays the log of changes forward. A change owns the lines that it adds, unless it is a
//! rewind or a move: those only carry lines, which keep the origin that they had.

mod track;

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::Rc;

use serde::Serialize;

use super::log::{ChangedFile, Log, net};
use crate::base::Base;
use crate::error::{Error, Result};
use crate::model::*;
use crate::snapshot::{LockedWorkspace, SnapshotOptions};
use crate::store::query::paths;
use crate::store::reader::{self, Cache};
use crate::store::{Db, changes, prompts, versions};
use crate::workspace::text;
use track::Track;

/// Who made a change. Everything is `None` for what is older than the record.
#[derive(Default, Serialize)]
pub struct Origin {
    pub source: Option<Source>,
    /// `None` for the user, and once the session is gone.
    pub session: Option<String>,
    /// The turn.
    pub checkpoint: Option<u32>,
    pub step: Option<u32>,
    /// The start of what the user asked.
    pub prompt: Option<String>,
    /// False if a rewind has abandoned the turn.
    pub active: Option<bool>,
    pub created_at: Option<Time>,
}

/// A file's lines, each with the index of its origin.
pub struct Blame {
    pub lines: Vec<(Rc<[u8]>, usize)>,
    pub origins: Vec<Origin>,
    /// Why no snapshot could be taken, so that this is the file as it was last recorded.
    pub problem: Option<Error>,
}

/// What a turn, a rewind or the user did to some paths.
#[derive(Serialize)]
pub struct PathEntry {
    #[serde(flatten)]
    pub origin: Origin,
    pub files: Vec<ChangedFile>,
}

/// A change, with the path that its content was moved from.
type Logged = (Change, Option<RelPath>);

/// Finds the prompt behind each line of a file.
pub struct Blamer<'a> {
    base: &'a Base,
}

impl<'a> Blamer<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Returns who wrote each line of the file as it is now.
    pub fn blame(&self, workspace: &Workspace, path: &RelPath) -> Result<Blame> {
        let lock = LockedWorkspace::new(self.base, workspace, None);
        let problem = match lock {
            Ok(ref lock) => lock.snapshot(&SnapshotOptions::looking()).err(),
            Err(error) => Some(error),
        };
        self.base.store.read(|db| {
            let blob = text_file(db, workspace, path)?;
            let log = log_through_moves(db, workspace.id, path)?;
            let mut cache = Cache::default();
            let mut track = replay(db, &mut cache, &log)?.remove(path).unwrap_or_default();
            catch_up(db, &mut cache, &mut track, Some(blob))?;

            let (mut describer, mut origins, mut indexes) =
                (Describer::new(db, workspace), Vec::new(), HashMap::new());
            for change in track.lines.iter().map(|line| line.change).collect::<BTreeSet<_>>() {
                indexes.insert(change, origins.len());
                origins.push(
                    change.map(|index| describer.origin(&log[index].0)).transpose()?.unwrap_or_default(),
                );
            }
            let lines = track.lines.into_iter().map(|line| (line.text, indexes[&line.change])).collect();
            Ok(Blame { lines, origins, problem })
        })
    }

    /// Returns what changed `paths` or anything below them, oldest first; with a session, only its turns.
    pub fn log_of_paths(
        &self,
        workspace: &Workspace,
        session: Option<&Session>,
        paths: &[RelPath],
    ) -> Result<Vec<PathEntry>> {
        let entries: Vec<(Origin, Vec<Transition>)> = self.base.store.read(|db| {
            let mut log = Vec::new();
            if let Some(session) = session {
                log = changes::of_turns(db, session, 0, u32::MAX)?;
                log.retain(|change| change.path.is_selected_by(paths));
            }
            for path in paths.iter().filter(|_| session.is_none()) {
                log.extend(paths::changes_to(db, workspace.id, path)?);
                log.extend(paths::changes_below(db, workspace.id, path)?);
            }
            log.sort_by(|a, b| (a.snapshot, &a.path).cmp(&(b.snapshot, &b.path)));
            log.dedup_by(|a, b| (a.snapshot, &a.path) == (b.snapshot, &b.path));
            let mut describer = Describer::new(db, workspace);
            let entry = |changes: Vec<Change>| {
                Ok((Origin { step: None, ..describer.origin(&changes[changes.len() - 1])? }, net(changes)))
            };
            by_owner(log).into_iter().map(entry).collect()
        })?;
        let all: Vec<Transition> = entries.iter().flat_map(|(_, files)| files).cloned().collect();
        let mut counted = Log::new(self.base).count_lines(&all)?.into_iter();
        let changed = entries.into_iter().filter(|(_, files)| !files.is_empty());
        Ok(changed
            .map(|(origin, files)| PathEntry { origin, files: counted.by_ref().take(files.len()).collect() })
            .collect())
    }
}

/// Groups changes by turn and by rewind, and the user's for as long as nothing comes between them.
fn by_owner(log: Vec<Change>) -> Vec<Vec<Change>> {
    let (mut groups, mut indexes) = (Vec::<Vec<Change>>::new(), HashMap::new());
    for change in log {
        let owner = Owner { step: None, shared: false, ..change.owner.clone() };
        let known =
            indexes.get(&owner).filter(|index| owner.session.is_some() || **index + 1 == groups.len());
        let index = known.copied().unwrap_or_else(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        indexes.insert(owner, index);
        groups[index].push(change);
    }
    groups
}

/// Returns the content that `path` has now, or says why it has no lines to blame.
fn text_file(db: &Db, workspace: &Workspace, path: &RelPath) -> Result<BlobId> {
    let state = versions::state_at(db, workspace.id, path, SnapshotId::LATEST)?;
    let what = match state {
        _ if path.is_root() => {
            return Err(Error::new("the workspace is a folder").with_hint("name a file in it"));
        }
        State::File(_, blob) | State::Link(blob) if !text::is_binary(&reader::get(db, blob)?) => {
            return Ok(blob);
        }
        State::File(..) | State::Link(_) => "has no lines to compare: it is binary, UTF-16 or over 16 MiB",
        State::Folder(_) => "is a folder",
        State::Absent if versions::ever_captured(db, workspace.id, path)? => "was deleted",
        State::Absent => {
            return Err(
                Error::new(format!("there is no file {path} in the workspace")).with_hint("check the name")
            );
        }
        State::LeftOut(reason) => {
            return Err(Error::new(format!("{path} is not captured: it is {}", reason.describe()))
                .with_hint("`ckpt status` lists what is left out"));
        }
    };
    Err(Error::new(format!("{path} {what}")).with_hint("`ckpt log -- PATH` lists the turns that changed it"))
}

/// Returns the changes to `path` and to each path that it was moved from, oldest first.
fn log_through_moves(db: &Db, workspace: i64, path: &RelPath) -> Result<Vec<Logged>> {
    let (mut log, mut seen, mut waiting) = (Vec::new(), HashSet::from([path.clone()]), vec![path.clone()]);
    while let Some(path) = waiting.pop() {
        for change in paths::changes_to(db, workspace, &path)? {
            let is_new = change.old.left_out().is_none() && change.old.blob() != change.new.blob();
            let from = if is_new { paths::moved_from(db, workspace, &change)? } else { None };
            waiting.extend(from.clone().filter(|from| seen.insert(from.clone())));
            log.push((change, from));
        }
    }
    // A file leaves its old path before it arrives at the new one.
    log.sort_by_key(|(change, _)| (change.snapshot, change.new != State::Absent));
    Ok(log)
}

/// Plays `log` forward. The lines' origins are indexes into it.
fn replay(db: &Db, cache: &mut Cache, log: &[Logged]) -> Result<HashMap<RelPath, Track>> {
    let mut tracks: HashMap<RelPath, Track> = HashMap::new();
    for (index, (change, from)) in log.iter().enumerate() {
        let (blob, is_rewind) = (change.new.blob(), change.owner.source == Source::Rewind);
        let moved = from.as_ref().and_then(|from| tracks.get(from)?.lines_of(blob?));
        let track = tracks.entry(change.path.clone()).or_default();
        if change.old.left_out().is_none() {
            catch_up(db, cache, track, change.old.blob())?;
        }
        if change.new.left_out().is_some() || blob == track.blob {
            continue;
        }
        if let Some(lines) = blob.filter(|_| is_rewind).and_then(|blob| track.lines_of(blob)) {
            track.adopt(blob, lines);
            continue;
        }
        let content = cache.get_or_empty(db, blob)?;
        // Nobody knows who wrote what a file holds when it enters capture.
        track.write(blob, &track::split(&content), change.old.left_out().is_none().then_some(index));
        // Lines that the path had already keep their origin, as after `sed … > tmp` and `mv tmp file`.
        for (line, moved) in track.lines.iter_mut().zip(moved.unwrap_or_default()) {
            if line.change == Some(index) {
                line.change = moved.change;
            }
        }
        if is_rewind {
            track.credit_restored(index);
        }
    }
    Ok(tracks)
}

/// Brings a track to a version that no logged change led to, such as the first.
fn catch_up(db: &Db, cache: &mut Cache, track: &mut Track, blob: Option<BlobId>) -> Result<()> {
    if track.blob != blob {
        track.write(blob, &track::split(&cache.get_or_empty(db, blob)?), None);
    }
    Ok(())
}

/// Looks up what is shown about changes, and each turn's prompt only once.
struct Describer<'a> {
    db: &'a Db,
    workspace: i64,
    prompts: HashMap<(String, u32), Option<(String, bool)>>,
}

impl<'a> Describer<'a> {
    fn new(db: &'a Db, workspace: &Workspace) -> Self {
        Self { db, workspace: workspace.id, prompts: HashMap::new() }
    }

    fn origin(&mut self, change: &Change) -> Result<Origin> {
        let Owner { source, session, prompt, step, .. } = change.owner.clone();
        // Steps before the first prompt are filed under 0.
        let turn = session.clone().zip(prompt.filter(|number| *number > 0));
        if let Some(turn) = turn.clone().filter(|turn| !self.prompts.contains_key(turn)) {
            let found = prompts::get(self.db, &turn.0, turn.1)?;
            self.prompts.insert(
                turn,
                found.map(|prompt| (excerpt(&prompt.text).to_owned(), prompt.active || prompt.awaited)),
            );
        }
        let (prompt, active) = turn.as_ref().and_then(|turn| self.prompts[turn].clone()).unzip();
        Ok(Origin {
            source: Some(source),
            session,
            step: step.filter(|_| turn.is_some()),
            checkpoint: turn.map(|(_, number)| number),
            prompt,
            active,
            created_at: Some(paths::time_of(self.db, self.workspace, change)?),
        })
    }
}
