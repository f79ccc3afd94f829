//! Works out the files that result from taking some changes back and keeping the rest.
//!
//! It reads only the log of changes, never the disk. A path that the store does not hold now
//! is never written, and one that was not captured then is never deleted.

mod fit;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::plan::{Author, Files, Kept, OnConflict, Restored, Why};
use crate::error::Result;
use crate::model::{Change, Owner, RelPath, Session, SnapshotId, Source, State, Transition};
use crate::store::{Store, content, reader, steps, versions};
use crate::workspace::text;

/// How many of a path's authors a plan names.
const AUTHORS: usize = 3;

/// What decides a plan's files.
pub struct TakeBack<'a> {
    pub store: &'a Store,
    pub session: &'a Session,
    /// Whether the session is one of a change's owners.
    pub owns: &'a dyn Fn(&Change) -> bool,
    pub takes: &'a dyn Fn(&Change) -> bool,
    /// The user's edits go too, and so does whatever happened to a file while it was not captured.
    pub takes_edits: bool,
    pub on_conflict: OnConflict,
    /// The folder that the command runs in, which is spared.
    pub current_dir: Option<RelPath>,
}

/// Consecutive changes to one path that are all taken back, or all kept.
#[derive(Clone, Copy)]
struct Span {
    old: State,
    new: State,
    taken: bool,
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
}

impl TakeBack<'_> {
    /// Plans from `changes`, which are all those since some snapshot, oldest first.
    pub fn files(&self, changes: Vec<Change>) -> Result<Files> {
        let mut by_path: BTreeMap<RelPath, Vec<Change>> = BTreeMap::new();
        for change in changes {
            by_path.entry(change.path.clone()).or_default().push(change);
        }
        let mut draft = Draft::default();
        for (path, history) in &by_path {
            self.plan_path(&mut draft, path, history)?;
        }
        self.finish(draft)
    }

    /// Plans what is left of `writes`, of which a crash has applied only some.
    pub fn remainder(&self, writes: Vec<Transition>) -> Result<Files> {
        let mut draft = Draft::default();
        for write in writes {
            let now = self.now(&write.path)?;
            let result = if crate::workspace::apply::can_leave(&write, now) {
                Some(write.new)
            } else {
                self.merge(write.old, now, write.new)?
            };
            match now.left_out() {
                Some(reason) => {
                    draft.kept.push(Kept { path: write.path, why: Why::NotCaptured(reason), by: Vec::new() })
                }
                None => {
                    self.decide(&mut draft, Transition { old: now, ..write }, result, Vec::new(), Vec::new())
                }
            }
        }
        self.finish(draft)
    }

    fn now(&self, path: &RelPath) -> Result<State> {
        versions::state_at(&self.store.db, self.session.workspace.id, path, SnapshotId::LATEST)
    }

    fn plan_path(&self, draft: &mut Draft, path: &RelPath, history: &[Change]) -> Result<()> {
        let (Some(first), Some(last)) = (history.first(), history.last()) else { return Ok(()) };
        let now = if last.new.left_out().is_some() { self.now(path)? } else { last.new };
        let spans = self.spans(history, now);
        if let Some(folder) = history.iter().map(|change| change.old).rfind(|state| state.is_folder()) {
            draft.folders.insert(path.clone(), folder);
        }
        let goal = spans.iter().find(|span| span.taken).map(|span| span.old);
        let has_others =
            spans.iter().any(|span| !span.taken && span.old.blob().or(span.new.blob()).is_some());
        let (taken, others) = (
            self.authors(history, true)?,
            if has_others { self.authors(history, false)? } else { Vec::new() },
        );

        let passed = history.iter().find_map(|change| change.old.left_out());
        let not_captured = match (now.left_out(), passed) {
            (Some(reason), _) if first.old.left_out().is_none() && (goal.is_some() || (self.takes)(last)) => {
                Some(Why::NotCaptured(reason))
            }
            (None, Some(reason))
                if now == State::Absent && first.old.left_out().is_some() && (self.takes)(last) =>
            {
                Some(Why::Lost(reason))
            }
            (None, Some(reason)) if now != State::Absent && goal.is_none() && first.old.mode().is_none() => {
                Some(Why::NotCapturedThen(reason))
            }
            _ => None,
        };
        if let Some(why) = not_captured {
            if goal.is_some() || !path.ancestors().any(|folder| draft.uncaptured.contains(&folder)) {
                draft.kept.push(Kept { path: path.clone(), why, by: taken.clone() });
            }
            draft.uncaptured.insert(path.clone());
        } else if !others.is_empty() && now.left_out().is_none() && (goal.is_some() || first.old != now) {
            let unsure = others.iter().any(|by| by.own && by.owner.source == Source::Unsure);
            draft.kept.push(Kept {
                path: path.clone(),
                why: if unsure { Why::Unsure } else { Why::Others },
                by: others.clone(),
            });
        }
        if let Some(goal) = goal.filter(|_| now.left_out().is_none()) {
            let result = self.separate(&spans, now)?;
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
        by: Vec<Author>,
        others: Vec<Author>,
    ) {
        if result.is_none() {
            draft.kept.pop_if(|kept| kept.path == write.path);
        }
        match result.or((self.on_conflict == OnConflict::Overwrite).then_some(write.new)) {
            None => draft.conflicts.push(Kept { path: write.path, why: Why::Conflict, by: others }),
            Some(new) if new == write.old => {}
            Some(new) => {
                let by = if result.is_none() { [by, others].concat() } else { by };
                draft.writes.insert(
                    write.path.clone(),
                    Restored { merged: new != write.new, write: Transition { new, ..write }, by },
                );
            }
        }
    }

    /// Joins a path's history into spans. A time outside capture becomes a change of its own.
    fn spans(&self, history: &[Change], now: State) -> Vec<Span> {
        let mut spans: Vec<Span> = Vec::new();
        let mut push = |old: State, new: State, taken: bool| match spans.last_mut() {
            _ if old == new => {}
            Some(last) if last.taken == taken && last.old == new => _ = spans.pop(),
            Some(last) if last.taken == taken => last.new = new,
            _ => spans.push(Span { old, new, taken }),
        };
        let start = history[0].old;
        let (mut known, mut took_last) = (None::<State>, false);
        let end = Change { old: now, new: now, ..history[history.len() - 1].clone() };
        for change in history.iter().chain([&end]) {
            let takes = (self.takes)(change);
            let captured = [change.old, change.new].map(|state| state.left_out().is_none().then_some(state));
            if let Some((before, after)) = known.zip(captured[0].or(captured[1])) {
                // What turned up while it was not captured may have been there all along.
                let turned_up = before == State::Absent && start.mode().is_none();
                push(
                    before,
                    after,
                    takes && !turned_up && (self.takes_edits || took_last && after == State::Absent),
                );
            }
            if let [Some(old), Some(new)] = captured {
                push(old, new, takes);
            }
            (known, took_last) = (captured[1].or(captured[0]).or(known), takes);
        }
        spans
    }

    /// Returns what is left of a path without the taken spans, or `None` on a conflict.
    fn separate(&self, spans: &[Span], now: State) -> Result<Option<State>> {
        // One merge over the whole history would lose edits made between two taken spans.
        let mut state = Some(now);
        for span in spans.iter().rev().filter(|span| span.taken) {
            state = state.map(|state| self.merge(span.new, state, span.old)).transpose()?.flatten();
        }
        if state.is_some() {
            return Ok(state);
        }
        state = spans.first().map(|span| span.old);
        for span in spans.iter().filter(|span| !span.taken) {
            state = state.map(|state| self.merge(span.old, state, span.new)).transpose()?.flatten();
        }
        Ok(state)
    }

    /// Applies the change from `base` to `theirs` onto `ours`.
    fn merge(&self, base: State, ours: State, theirs: State) -> Result<Option<State>> {
        if let Some(state) = pick(base, ours, theirs) {
            return Ok(Some(state));
        }
        let (State::File(base_mode, base), State::File(our_mode, ours), State::File(their_mode, theirs)) =
            (base, ours, theirs)
        else {
            // Two modes for one folder are not worth a conflict.
            return Ok((ours.is_folder() && (base.is_folder() || theirs.is_folder())).then_some(ours));
        };
        let Some(mode) = pick(base_mode, our_mode, their_mode) else { return Ok(None) };
        if let Some(blob) = pick(base, ours, theirs) {
            return Ok(Some(State::File(mode, blob)));
        }
        let read = |blob| reader::get(&self.store.db, blob);
        let Some(merged) = text::merge(&read(base)?, &read(ours)?, &read(theirs)?) else { return Ok(None) };
        Ok(Some(State::File(mode, self.store.write(|db| content::put(db, merged))?)))
    }

    fn authors(&self, history: &[Change], taken: bool) -> Result<Vec<Author>> {
        let mut authors: Vec<Author> = Vec::new();
        let mut changes: Vec<&Change> =
            history.iter().filter(|change| (self.takes)(change) == taken).collect();
        changes.sort_by_key(|change| change.owner.source != Source::Unsure);
        for change in changes {
            if authors.len() < AUTHORS && authors.iter().all(|author| author.owner != change.owner) {
                let Owner { session, prompt, step, .. } = &change.owner;
                let call = match (session, prompt, step) {
                    (Some(session), Some(prompt), Some(step)) => {
                        steps::get(&self.store.db, session, *prompt, *step)?
                    }
                    _ => None,
                };
                let command = call.map(|call| {
                    if call.summary == change.path.to_text() || call.summary.is_empty() {
                        call.name
                    } else {
                        call.summary
                    }
                });
                authors.push(Author { owner: change.owner.clone(), own: (self.owns)(change), command });
            }
        }
        Ok(authors)
    }
}

/// The three-way merge of a value that has no parts.
fn pick<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}
