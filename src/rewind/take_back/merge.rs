//! Separates the changes to one path by three-way merges. `None` is a conflict.

use super::history::Span;
use crate::error::Result;
use crate::model::State;
use crate::snapshot::View;
use crate::workspace::text;

/// Returns what is left of a path without the spans that are taken back.
pub fn without_taken(view: &View, spans: &[Span], now: State) -> Result<Option<State>> {
    // One merge over the whole history would lose edits made between two taken spans.
    let undoing = spans.iter().rev().filter(|span| span.taken).map(|span| (span.new, span.old));
    if let Some(state) = apply_all(view, now, undoing)? {
        return Ok(Some(state));
    }
    let Some(first) = spans.first() else { return Ok(None) };
    let redoing = spans.iter().filter(|span| !span.taken).map(|span| (span.old, span.new));
    apply_all(view, first.old, redoing)
}

/// Applies changes, each from one state to another, onto `start`.
fn apply_all(
    view: &View,
    start: State,
    changes: impl Iterator<Item = (State, State)>,
) -> Result<Option<State>> {
    let mut state = start;
    for (from, to) in changes {
        match merge(view, from, state, to)? {
            Some(merged) => state = merged,
            None => return Ok(None),
        }
    }
    Ok(Some(state))
}

/// Applies the change from `base` to `theirs` onto `ours`.
pub fn merge(view: &View, base: State, ours: State, theirs: State) -> Result<Option<State>> {
    if let Some(state) = merge_whole(base, ours, theirs) {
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
    let Some(mode) = merge_whole(base_mode, our_mode, their_mode) else { return Ok(None) };
    if let Some(blob) = merge_whole(base, ours, theirs) {
        return Ok(Some(State::File(mode, blob)));
    }
    let mut unsaved = view.unsaved.borrow_mut();
    let read = |blob| unsaved.read(view.db, Some(blob));
    let Some(merged) = text::merge(&read(base)?, &read(ours)?, &read(theirs)?) else { return Ok(None) };
    Ok(Some(State::File(mode, unsaved.add_bytes(view.db, merged)?)))
}

/// The three-way merge of a value that has no parts.
fn merge_whole<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base {
        Some(theirs)
    } else if theirs == base || theirs == ours {
        Some(ours)
    } else {
        None
    }
}
