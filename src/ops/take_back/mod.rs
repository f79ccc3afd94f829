//! Works out the files that result from taking some changes back and keeping the rest.
//!
//! It reads only the log of changes, never the disk. A path that the store does not hold now
//! is never written, and one that was not captured then is never deleted.

mod fit;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::plan::{Author, Files, Kept, OnConflict, Restored, Why};
use crate::error::Result;
use crate::model::{Change, LeftOut, Owner, RelPath, Session, SnapshotId, Source, State, Transition};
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
    /// The snapshot that the changes follow.
    pub since: SnapshotId,
    pub on_conflict: OnConflict,
    /// The folder that the command runs in, which is spared.
    pub current_dir: Option<RelPath>,
}

/// A change whose two sides are known, and whether it is taken back.
struct Edit {
    change: Change,
    taken: bool,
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
    ignored: Vec<RelPath>,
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
                    draft.ignored.extend((reason == LeftOut::Ignored).then(|| write.path.clone()));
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
        // A name that has no row changes hands with its folder, and that is not logged.
        let now = if last.new.mode().is_none() { self.now(path)? } else { last.new };
        let edits = self.edits(history, now);
        let spans = spans(&edits);
        if let Some(folder) = history.iter().map(|change| change.old).rfind(|state| state.is_folder()) {
            draft.folders.insert(path.clone(), folder);
        }
        let goal = spans.iter().find(|span| span.taken).map(|span| span.old);
        let has_others =
            spans.iter().any(|span| !span.taken && span.old.blob().or(span.new.blob()).is_some());
        let (taken, others) =
            (self.authors(&edits, true)?, if has_others { self.authors(&edits, false)? } else { Vec::new() });

        let took_out = first.old.left_out().is_none() && last.new.left_out().is_some() && (self.takes)(last);
        if now == State::LeftOut(LeftOut::Ignored)
            && (goal.is_some() || took_out && first.old != State::Absent)
        {
            draft.ignored.push(path.clone());
        }
        let passed = history.iter().find_map(|change| change.old.left_out());
        let not_captured = match (now.left_out(), passed) {
            // Whoever hid a path that was captured then, the session may have changed it since.
            (Some(reason), _) if goal.is_some() || took_out || first.old.mode().is_some() => {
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

    /// Returns a path's changes between known states. A time outside capture becomes one of them.
    fn edits(&self, history: &[Change], now: State) -> Vec<Edit> {
        let mut edits = Vec::new();
        let end = Change { old: now, new: now, ..history[history.len() - 1].clone() };
        // The last state that is known, with the last change that showed it.
        let mut known: Option<(State, &Change)> = None;
        for change in history.iter().chain([&end]) {
            let [old, new] =
                [change.old, change.new].map(|state| state.left_out().is_none().then_some(state));
            if let Some(((before, leaving), after)) = known.zip(old.or(new))
                && before != after
            {
                let unseen = self.unseen(leaving, change, before, after);
                // What turned up while it was not captured may have been there all along.
                let turned_up = before == State::Absent && history[0].old.mode().is_none();
                edits.push(Edit { taken: !turned_up && (self.takes)(&unseen), change: unseen });
            }
            if old.is_some() && new.is_some() && old != new {
                edits.push(Edit { taken: (self.takes)(change), change: change.clone() });
            }
            known = new.or(old).map(|state| (state, change)).or(known);
        }
        edits
    }

    /// Returns the change that happened while a path was not captured. Nobody saw who made it,
    /// so it is unsure if the session had a hand in the path's leaving or entering capture.
    fn unseen(&self, leaving: &Change, entering: &Change, old: State, new: State) -> Change {
        let took_out = leaving.new.left_out().is_some() && (self.owns)(leaving);
        let witness = if took_out && !(self.owns)(entering) { leaving } else { entering };
        let mut change = Change { old, new, ..witness.clone() };
        // A rewind's journal says what it wrote, and bringing a deleted file back costs nobody anything.
        let is_sure = entering.owner.rewind.is_some() || new == State::Absent;
        if change.owner.source != Source::User && !is_sure {
            change.owner.source = Source::Unsure;
        }
        change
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
            // A folder's mode is not worth a conflict, so it gives way to any other change.
            return Ok(match [base, ours, theirs].map(State::is_folder) {
                [_, true, true] | [true, false, true] => Some(ours),
                [true, true, false] => Some(theirs),
                _ => None,
            });
        };
        let Some(mode) = pick(base_mode, our_mode, their_mode) else { return Ok(None) };
        if let Some(blob) = pick(base, ours, theirs) {
            return Ok(Some(State::File(mode, blob)));
        }
        let read = |blob| reader::get(&self.store.db, blob);
        let Some(merged) = text::merge(&read(base)?, &read(ours)?, &read(theirs)?) else { return Ok(None) };
        Ok(Some(State::File(mode, self.store.write(|db| content::put(db, merged))?)))
    }

    fn authors(&self, edits: &[Edit], taken: bool) -> Result<Vec<Author>> {
        let mut authors: Vec<Author> = Vec::new();
        let mut changes: Vec<&Change> =
            edits.iter().filter(|edit| edit.taken == taken).map(|edit| &edit.change).collect();
        changes.sort_by_key(|change| !(change.owner.source == Source::Unsure && (self.owns)(change)));
        for change in changes {
            // One session's rewinds are one author, and the user is never crowded out.
            let owner = Owner { rewind: None, ..change.owner.clone() };
            let has_room = authors.len() < AUTHORS || owner == Owner::USER;
            if has_room && authors.iter().all(|author| author.owner != owner) {
                let Owner { session, prompt, step, .. } = &owner;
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
                authors.push(Author { owner, own: (self.owns)(change), command });
            }
        }
        Ok(authors)
    }
}

/// Joins edits into spans, leaving out those that cancel each other.
fn spans(edits: &[Edit]) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    for &Edit { change: Change { old, new, .. }, taken } in edits {
        match spans.last_mut() {
            Some(last) if last.taken == taken && last.old == new => _ = spans.pop(),
            Some(last) if last.taken == taken => last.new = new,
            _ => spans.push(Span { old, new, taken }),
        }
    }
    spans
}

/// The three-way merge of a value that has no parts.
fn pick<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}
