//! What goes back of one path that is data.
//!
//! Data is often the only record of something that happened elsewhere, such as a deployment or a
//! login. So it is never merged, never removed, and only replaced where that is plainly meant.

use super::history::{Edit, History};
use super::{Draft, TakeBack};
use crate::error::Result;
use crate::model::{Change, Reason, RelPath, Source, State, Transition};
use crate::rewind::plan::{Author, Kept, Method, Restored, Why};

impl Draft {
    /// Lists data that stays. A folder that was added stands for all that is in it.
    fn keep_data(&mut self, path: &RelPath, why: Why, by: Vec<Author>) {
        if why == Why::AddedData && path.ancestors().any(|folder| self.uncaptured.contains(&folder)) {
            return;
        }
        self.kept.push(Kept { is_data: true, ..Kept::new(path.clone(), why, by) });
        self.uncaptured.insert(path.clone());
    }
}

impl TakeBack<'_> {
    /// Whether a change to data may be taken back. Of others' changes, only a deletion can be.
    pub(super) fn may_take_data(&self, change: &Change) -> bool {
        (self.owns)(change) || change.new == State::Absent
    }

    pub(super) fn plan_data_path(&self, draft: &mut Draft, path: &RelPath, history: &History) -> Result<()> {
        let Some(at_start) = history.goal() else { return self.list_unsure_data(draft, path, history) };
        let edits = &history.edits[history.edits.iter().take_while(|edit| !edit.taken).count()..];
        let by = History::authors_among(edits, self, true)?;
        let others = History::authors_among(edits, self, false)?;
        let harm = self.start_of_harm(edits)?;
        let write = |new| Transition { path: path.clone(), old: history.now, new };
        // What the session made is worth bringing back only with what others have put into it.
        if at_start == State::Absent && (others.is_empty() || harm.is_none()) {
            if others.is_empty() && history.now.blob().is_some() {
                let removal = Restored { is_data: true, ..Restored::plain(write(State::Absent), by.clone()) };
                draft.added_data.insert(path.clone(), removal);
            }
            if history.now != State::Absent {
                draft.keep_data(path, Why::AddedData, by);
            }
            return Ok(());
        }
        if at_start == history.now && at_start != State::Absent {
            return Ok(());
        }
        let is_asked_for = self.named.iter().any(|named| !named.is_root() && path.below(named).is_some());
        if is_asked_for && at_start != State::Absent {
            let method = if others.is_empty() { Method::Whole } else { Method::Overwritten(others) };
            draft.add(Restored { is_data: true, method, ..Restored::plain(write(at_start), by) });
            return Ok(());
        }

        let (staying, going) = edits.split_at(harm.unwrap_or(edits.len()));
        if let Some(Edit { change, .. }) = going.first() {
            let by = History::authors_among(going, self, true)?;
            draft.add(Restored { is_data: true, ..Restored::plain(write(change.old), by) });
            if change.old == at_start || at_start == State::Absent {
                return Ok(());
            }
        }
        if at_start.is_folder() {
            return Ok(());
        }
        let by = History::authors_among(staying, self, true)?;
        if others.is_empty() || harm.is_none() && edits.last().is_some_and(|last| last.taken) {
            draft.keep_data(path, Why::ChangedData, by);
        } else {
            draft.keep_data(path, self.why_data_stays(edits)?, [others, by].concat());
        }
        Ok(())
    }

    /// Lists a file of which nothing is taken back, if the session may have changed it.
    fn list_unsure_data(&self, draft: &mut Draft, path: &RelPath, history: &History) -> Result<()> {
        let Some(first) = history.edits.iter().find(|edit| self.may_be_own(&edit.change)) else {
            return Ok(());
        };
        if first.change.old.blob().is_some() && first.change.old != history.now {
            draft.keep_data(path, self.why_data_stays(&history.edits)?, history.authors(self, false)?);
        }
        Ok(())
    }

    fn may_be_own(&self, change: &Change) -> bool {
        change.owner.source == Source::Unsure && (self.owns)(change)
    }

    /// Data is offered as unsure only where `--unsure` is enough to bring it back.
    fn why_data_stays(&self, edits: &[Edit]) -> Result<Why> {
        let Some(Edit { change, .. }) = edits.iter().rfind(|edit| !edit.taken) else {
            return Ok(Why::Others);
        };
        let would_go_back = self.may_be_own(change) && change.old != State::Absent && self.is_harm(change)?;
        Ok(if would_go_back { Why::Unsure } else { Why::Others })
    }

    /// Returns the position of the edit from which the session deleted a path or overwrote it on purpose,
    /// if it did and nobody else has changed the path since.
    fn start_of_harm(&self, edits: &[Edit]) -> Result<Option<usize>> {
        let after_others = edits.iter().rposition(|edit| !edit.taken).map_or(0, |index| index + 1);
        // Whatever came after a deletion has only taken the path's place.
        let deletion = (after_others..edits.len()).find(|index| edits[*index].change.new == State::Absent);
        let mut start = None;
        for index in (after_others..deletion.map_or(edits.len(), |index| index + 1)).rev() {
            let change = &edits[index].change;
            if change.old == State::Absent || !self.is_harm(change)? {
                break;
            }
            start = Some(index);
        }
        Ok(start)
    }

    fn is_harm(&self, change: &Change) -> Result<bool> {
        let is_deliberate =
            change.owner.reason == Some(Reason::Named) || change.owner.source == Source::Rewind;
        if is_deliberate || change.new == State::Absent || change.old.is_folder() != change.new.is_folder() {
            return Ok(true);
        }
        match change.old {
            State::File(_, blob) => self.view.unsaved.borrow().is_database(self.view.db, blob),
            _ => Ok(false),
        }
    }
}
