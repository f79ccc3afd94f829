//! Sums up the log of changes.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::model::{Change, RelPath, Session, Transition};
use crate::store::{Db, changes};

/// Joins each path's changes into one, and keeps those that change a file.
pub fn net(changes: impl IntoIterator<Item = Change>) -> Vec<Transition> {
    let mut by_path: BTreeMap<RelPath, Transition> = BTreeMap::new();
    for Change { path, old, new, .. } in changes {
        let joined = by_path.entry(path.clone()).or_insert(Transition { path, old, new });
        // A file that entered capture is compared from the first version that is known.
        if joined.old.left_out().is_some() {
            joined.old = old;
        }
        joined.new = new;
    }
    by_path.into_values().filter(|change| change.effect().is_some()).collect()
}

/// Returns the changes of all of a session's turns.
pub(super) fn of_session(db: &Db, session: &Session) -> Result<Vec<Change>> {
    changes::of_turns(db, session, ..)
}

/// Sorts `items` by their turn. `None` has those that belong to no turn.
pub(super) fn by_turn<T>(
    items: impl IntoIterator<Item = T>,
    turn_of: impl Fn(&T) -> Option<u32>,
) -> BTreeMap<Option<u32>, Vec<T>> {
    let mut turns: BTreeMap<_, Vec<T>> = BTreeMap::new();
    for item in items {
        turns.entry(turn_of(&item)).or_default().push(item);
    }
    turns
}
