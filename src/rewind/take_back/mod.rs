//! Works out the files that result from taking some changes back and keeping the rest.
//!
//! It goes by the log of changes. A path that is not captured now is never written, and one
//! that was not captured then is never deleted.

mod carry;
mod chosen;
mod data;
mod database;
mod evicted;
mod fit;
mod history;
mod merge;
mod spelling;
mod whole;

use std::collections::{BTreeMap, BTreeSet, HashMap};

pub use evicted::pass_over_evicted;
pub use whole::Wholes;

use history::History;
use merge::{Merged, Patch};

use super::choices::Choices;
use super::plan::{Author, Files, Kept, Method, OnConflict, Restored, Why};
use crate::error::Result;
use crate::model::{Change, LeftOut, RelPath, SnapshotId, State, Transition};
use crate::record::losses::Loss;
use crate::snapshot::View;
use crate::workspace::apply;
use crate::workspace::rules::PathSet;
use crate::workspace::whole::made_by;

/// What decides a plan's files.
pub struct TakeBack<'a> {
    pub view: &'a View<'a>,
    /// Whether the session is one of a change's owners.
    pub owns: &'a dyn Fn(&Change) -> bool,
    pub takes: &'a dyn Fn(&Change) -> bool,
    /// The snapshot that the changes follow.
    pub since: SnapshotId,
    pub on_conflict: OnConflict,
    pub choices: &'a Choices,
    /// The rules for data hold. They do not for an undo, which puts back just what was there.
    pub spares_data: bool,
    /// The paths that the user named, if any.
    pub named: Vec<RelPath>,
    /// The folder that the command runs in, which is spared.
    pub current_dir: Option<RelPath>,
    /// The paths that this user may not write.
    pub unwritable: BTreeSet<RelPath>,
}

/// A plan's files while they are worked out.
#[derive(Default)]
struct Draft {
    writes: BTreeMap<RelPath, Restored>,
    kept: Vec<Kept>,
    conflicts: Vec<Kept>,
    /// The folders that the log shows were there, with their last mode.
    folders: HashMap<RelPath, State>,
    /// What is reported as not captured, so that the paths below it need not be.
    uncaptured: BTreeSet<RelPath>,
    /// What was left out at the start and then deleted. Whatever is there now has taken its place.
    replaced: BTreeMap<RelPath, LeftOut>,
    ignored: Vec<RelPath>,
    /// The wholes that are written, each with all of its paths.
    wholes: BTreeMap<RelPath, Vec<RelPath>>,
    /// The removals that were given up: of folders that still hold something, and of data that only the
    /// session has added. Either can be in the way of another spelling of its name.
    spared: HashMap<RelPath, Restored>,
    added_data: HashMap<RelPath, Restored>,
    lost: Vec<Loss>,
    /// The changes are applied, and not taken back.
    is_pick: bool,
}

impl Draft {
    /// Adds a write, unless it changes nothing.
    fn add(&mut self, restored: Restored) {
        if restored.write.new != restored.write.old {
            self.writes.insert(restored.write.path.clone(), restored);
        }
    }

    /// Adds what a merge has made of `whole`, which would restore an earlier state as it was.
    fn add_merged(&mut self, mut whole: Restored, merged: Merged) {
        if merged.state != whole.write.new {
            whole.write.new = merged.state;
            whole.method = if merged.is_adjacent { Method::MergedAdjacent } else { Method::Merged };
        }
        self.add(whole);
    }

    /// Lists a path that stays for not being captured.
    fn keep_uncaptured(&mut self, path: &RelPath, why: Why, by: Vec<Author>) {
        self.kept.push(Kept::new(path.clone(), why, by));
        self.uncaptured.insert(path.clone());
    }

    /// Likewise, unless a folder above it has been listed and stands for it.
    fn keep_uncaptured_once(&mut self, path: &RelPath, why: Why, by: Vec<Author>) {
        if !path.ancestors().any(|folder| self.uncaptured.contains(&folder)) {
            self.keep_uncaptured(path, why, by);
        }
    }

    /// Why what `path` has replaced, alone or with its folder, was left out.
    fn replaced_by(&self, path: &RelPath) -> Option<LeftOut> {
        let mut enclosing = [path.clone()].into_iter().chain(path.ancestors());
        enclosing.find_map(|path| self.replaced.get(&path).copied())
    }
}

impl TakeBack<'_> {
    /// Plans from all the changes since some snapshot: those in `wholes`, and the other `changes`, oldest first.
    pub fn files(&self, changes: &[Change], wholes: &Wholes) -> Result<Files> {
        let mut by_path: BTreeMap<&RelPath, Vec<&Change>> = BTreeMap::new();
        for change in changes {
            by_path.entry(&change.path).or_default().push(change);
        }
        let mut draft = Draft::default();
        for (path, changes) in by_path {
            self.plan_path(&mut draft, path, &History::new(self, changes)?)?;
        }
        for (top, changes) in &wholes.changes {
            self.plan_whole(&mut draft, top, changes)?;
        }
        self.fit_together(draft)
    }

    /// Plans what is left of `writes`, of which a crash has applied only some.
    pub fn remainder(&self, writes: &[Transition]) -> Result<Files> {
        let mut draft = Draft::default();
        // A whole arrives at once, so one that is there has nothing left to be done.
        let mut in_place = Vec::new();
        for top in made_by(writes) {
            if self.view.now(&top)? != State::Absent {
                in_place.push(top);
            }
        }
        let in_place: PathSet = in_place.into_iter().collect();
        for write in writes.iter().filter(|write| !in_place.has_at_or_above(&write.path)) {
            let path = write.path.clone();
            let now = self.view.now(&path)?;
            if let Some(reason) = now.left_out() {
                if reason.is_ignored() {
                    draft.ignored.push(path.clone());
                }
                draft.kept.push(Kept::new(path, Why::NotCaptured(reason), Vec::new()));
                continue;
            }
            let patches = [Patch { from: write.old, to: write.new }];
            let merged = if apply::can_leave(write, now) {
                Some(Merged::clean(write.new))
            } else {
                merge::apply_all(self.view, now, &patches, None)?
            };
            let whole = Restored::plain(Transition { path, old: now, new: write.new }, Vec::new());
            match merged {
                Some(merged) => draft.add_merged(whole, merged),
                None => self.plan_conflict(&mut draft, whole, &patches, Vec::new())?,
            }
        }
        self.fit_together(draft)
    }

    fn plan_path(&self, draft: &mut Draft, path: &RelPath, history: &History) -> Result<()> {
        let first = history.first();
        if let Some(folder) = history.last_folder() {
            draft.folders.insert(path.clone(), folder);
        }
        if let (Some(reason), State::Absent) = (first.old.left_out(), first.new) {
            draft.replaced.insert(path.clone(), reason);
        }
        let taken = history.authors(self, true)?;
        if let Some(reason) = history.now.left_out() {
            self.plan_left_out_path(draft, path, history, reason, taken);
            return Ok(());
        }
        if let Some(reason) = why_past_is_unknown(draft, path, history) {
            draft.keep_uncaptured_once(path, Why::NotCapturedThen(reason), taken);
            return Ok(());
        }

        if self.spares_data && self.is_database_back_already(history)? {
            return Ok(());
        }
        if history.is_data {
            return self.plan_data_path(draft, path, history);
        }

        let goal = history.goal();
        let others =
            if history.others_changed_content() { history.authors(self, false)? } else { Vec::new() };
        if !others.is_empty() && (goal.is_some() || first.old != history.now) {
            draft.kept.push(Kept::new(path.clone(), Why::of_others(&others), others.clone()));
        }
        // Whatever was written there would be out of date before it was in place.
        if goal.is_some() && !others.is_empty() && self.is_log(path, history)? {
            return Ok(());
        }
        if let Some(goal) = goal {
            let whole =
                Restored::plain(Transition { path: path.clone(), old: history.now, new: goal }, taken);
            match merge::without_taken(self.view, &history.spans, history.now)? {
                Some(merged) => draft.add_merged(whole, merged),
                None => self.plan_conflict(draft, whole, &merge::undoing(&history.spans), others)?,
            }
        }
        Ok(())
    }

    /// Whether a file is only ever added to, and the user has not asked for it by name.
    fn is_log(&self, path: &RelPath, history: &History) -> Result<bool> {
        if self.named.contains(path) {
            return Ok(false);
        }
        let states: Vec<State> = history.spans.iter().flat_map(|span| [span.old, span.new]).collect();
        self.view.unsaved.borrow().is_log(self.view.db, path, &states)
    }

    /// A path that is not captured now is never written, and only listed.
    fn plan_left_out_path(
        &self,
        draft: &mut Draft,
        path: &RelPath,
        history: &History,
        reason: LeftOut,
        taken: Vec<Author>,
    ) {
        let at_start = history.first().old;
        let last = history.last();
        let would_be_restored = history.goal().is_some();
        let was_hidden_by_a_taken_change =
            at_start.left_out().is_none() && last.new.left_out().is_some() && (self.takes)(last);
        if reason.is_ignored()
            && (would_be_restored || was_hidden_by_a_taken_change && at_start != State::Absent)
        {
            draft.ignored.push(path.clone());
        }
        if would_be_restored {
            draft.keep_uncaptured(path, Why::NotCaptured(reason), taken);
        } else if was_hidden_by_a_taken_change || at_start.mode().is_some() {
            // Whoever hid a path that was captured then, the session may have changed it since.
            draft.keep_uncaptured_once(path, Why::NotCaptured(reason), taken);
        }
    }

    /// Plans a path where `patches` conflict with what `others` did. `whole` is what overwriting gives.
    fn plan_conflict(
        &self,
        draft: &mut Draft,
        mut whole: Restored,
        patches: &[Patch],
        others: Vec<Author>,
    ) -> Result<()> {
        draft.kept.pop_if(|kept| kept.path == whole.write.path);
        let label = if draft.is_pick { "picked" } else { "restored" };
        let sides = merge::sides(self.view, &whole.write, patches, label)?;
        match self.action_for(&whole.write.path, &sides)? {
            OnConflict::Overwrite => draft.add(Restored { method: Method::Overwritten(others), ..whole }),
            OnConflict::Markers if sides.are_lines => {
                whole.write.new = merge::with_markers(self.view, &sides)?;
                draft.add(Restored { method: Method::Markers(sides), ..whole });
            }
            _ => {
                let conflict = Kept::new(whole.write.path, Why::Conflict, others);
                draft.conflicts.push(Kept { sides: Some(sides), ..conflict });
            }
        }
        Ok(())
    }
}

/// Returns why a path that exists now was left out at the start, if that leaves nothing to go back to.
fn why_past_is_unknown(draft: &Draft, path: &RelPath, history: &History) -> Option<LeftOut> {
    if history.now == State::Absent {
        return None;
    }
    match history.goal() {
        Some(State::Absent) => draft.replaced_by(path),
        None if history.first().old.mode().is_none() => history.was_left_out(),
        _ => None,
    }
}
