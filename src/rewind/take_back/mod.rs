//! Works out the files that result from taking some changes back and keeping the rest.
//!
//! It goes by the log of changes. A path that is not captured now is never written, and one
//! that was not captured then is never deleted.

mod fit;
mod history;
mod merge;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use history::History;

use super::plan::{Author, Files, Kept, OnConflict, Restored, Why};
use crate::error::Result;
use crate::model::{Change, LeftOut, RelPath, SnapshotId, Source, State, Transition};
use crate::snapshot::View;
use crate::workspace::apply;

/// What decides a plan's files.
pub struct TakeBack<'a> {
    pub view: &'a View<'a>,
    /// Whether the session is one of a change's owners.
    pub owns: &'a dyn Fn(&Change) -> bool,
    pub takes: &'a dyn Fn(&Change) -> bool,
    /// The snapshot that the changes follow.
    pub since: SnapshotId,
    pub on_conflict: OnConflict,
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
}

impl Draft {
    /// Lists a path that stays for not being captured, unless a folder above it stands for it.
    fn keep_uncaptured(&mut self, path: &RelPath, why: Why, by: Vec<Author>, in_any_case: bool) {
        if in_any_case || !path.ancestors().any(|folder| self.uncaptured.contains(&folder)) {
            self.kept.push(Kept { path: path.clone(), why, by });
        }
        self.uncaptured.insert(path.clone());
    }

    /// Why what `path` has replaced, alone or with its folder, was left out.
    fn replaced_by(&self, path: &RelPath) -> Option<LeftOut> {
        let mut enclosing = [path.clone()].into_iter().chain(path.ancestors());
        enclosing.find_map(|path| self.replaced.get(&path).copied())
    }
}

impl TakeBack<'_> {
    /// Plans from `changes`, which are all those since some snapshot, oldest first.
    pub fn files(&self, changes: &[Change]) -> Result<Files> {
        let mut by_path: BTreeMap<&RelPath, Vec<&Change>> = BTreeMap::new();
        for change in changes {
            by_path.entry(&change.path).or_default().push(change);
        }
        let mut draft = Draft::default();
        for (path, changes) in by_path {
            self.plan_path(&mut draft, path, &History::new(self, changes)?)?;
        }
        self.fit_together(draft)
    }

    /// Plans what is left of `writes`, of which a crash has applied only some.
    pub fn remainder(&self, writes: &[Transition]) -> Result<Files> {
        let mut draft = Draft::default();
        for write in writes {
            let path = write.path.clone();
            let now = self.view.now(&path)?;
            if let Some(reason) = now.left_out() {
                if reason == LeftOut::Ignored {
                    draft.ignored.push(path.clone());
                }
                draft.kept.push(Kept { path, why: Why::NotCaptured(reason), by: Vec::new() });
                continue;
            }
            let is_untouched = apply::can_leave(write, now);
            let result = if is_untouched {
                Some(write.new)
            } else {
                merge::merge(self.view, write.old, now, write.new)?
            };
            self.decide(
                &mut draft,
                Transition { path, old: now, new: write.new },
                result,
                Vec::new(),
                Vec::new(),
            );
        }
        self.fit_together(draft)
    }

    fn plan_path(&self, draft: &mut Draft, path: &RelPath, history: &History) -> Result<()> {
        let (first, last, now) = (history.first(), history.last(), history.now);
        let goal = history.goal();
        if let Some(folder) = history.last_folder() {
            draft.folders.insert(path.clone(), folder);
        }
        if let (Some(reason), State::Absent) = (first.old.left_out(), first.new) {
            draft.replaced.insert(path.clone(), reason);
        }
        let taken = history.authors(self, true)?;
        let others =
            if history.others_changed_content() { history.authors(self, false)? } else { Vec::new() };

        let was_taken_out =
            first.old.left_out().is_none() && last.new.left_out().is_some() && (self.takes)(last);
        if let Some(reason) = now.left_out() {
            if reason == LeftOut::Ignored && (goal.is_some() || was_taken_out && first.old != State::Absent) {
                draft.ignored.push(path.clone());
            }
            // Whoever hid a path that was captured then, the session may have changed it since.
            if goal.is_some() || was_taken_out || first.old.mode().is_some() {
                draft.keep_uncaptured(path, Why::NotCaptured(reason), taken, goal.is_some());
            }
            return Ok(());
        }

        let has_nothing_to_go_back_to = match goal {
            None => first.old.mode().is_none(),
            Some(goal) => goal == State::Absent && draft.replaced_by(path).is_some(),
        };
        let reason = if goal.is_some() { draft.replaced_by(path) } else { history.was_left_out() };
        if now != State::Absent
            && has_nothing_to_go_back_to
            && let Some(reason) = reason
        {
            draft.keep_uncaptured(path, Why::NotCapturedThen(reason), taken, false);
            return Ok(());
        }

        if !others.is_empty() && (goal.is_some() || first.old != now) {
            let may_be_the_sessions = others.iter().any(|by| by.own && by.owner.source == Source::Unsure);
            let why = if may_be_the_sessions { Why::Unsure } else { Why::Others };
            draft.kept.push(Kept { path: path.clone(), why, by: others.clone() });
        }
        if let Some(goal) = goal {
            let result = merge::without_taken(self.view, &history.spans, now)?;
            self.decide(draft, Transition { path: path.clone(), old: now, new: goal }, result, taken, others);
        }
        Ok(())
    }

    /// Adds a write, or a conflict if there is no `result`. `write.new` is what overwriting gives.
    fn decide(
        &self,
        draft: &mut Draft,
        write: Transition,
        result: Option<State>,
        mut by: Vec<Author>,
        others: Vec<Author>,
    ) {
        let new = match result {
            Some(state) => state,
            None => {
                draft.kept.pop_if(|kept| kept.path == write.path);
                if self.on_conflict != OnConflict::Overwrite {
                    draft.conflicts.push(Kept { path: write.path, why: Why::Conflict, by: others });
                    return;
                }
                by.extend(others);
                write.new
            }
        };
        if new != write.old {
            let merged = new != write.new;
            draft
                .writes
                .insert(write.path.clone(), Restored { write: Transition { new, ..write }, by, merged });
        }
    }
}
