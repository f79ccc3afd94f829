//! What a scan looks at, when it need not look everywhere.

use std::collections::BTreeSet;

use super::Changed;
use crate::model::{RelPath, State};
use crate::workspace::dirty::{Dirty, Names};
use crate::workspace::listing::Listing;
use crate::workspace::read::sqlite::{SIDECARS, database_of};
use crate::workspace::rules::{PathSet, Verdict};
use crate::workspace::whole::SERVER_MARKERS;

/// Beside a server's markers, these names bear on all that is in their folder.
const RULE_NAMES: [&str; 3] = [".git", ".gitignore", ".ckptignore"];

static NO_NAMES: Names = Names::Only(BTreeSet::new());

/// The dirty names, with the folders that lead to them and the databases that they are part of.
pub struct Hints {
    dirty: Dirty,
    /// Set if more may have changed than is dirty. These are the paths that the scan is for.
    pub only_for: Option<PathSet>,
}

impl Hints {
    /// `unsettled` are the pages of listings with names that can change although a watcher sees nothing.
    pub fn new(mut dirty: Dirty, unsettled: &[(RelPath, Vec<u8>)]) -> Self {
        for (folder, page) in unsettled {
            add_unsettled(&mut dirty, folder, page);
        }
        let mut implied = Vec::new();
        for (folder, names) in dirty.folders() {
            implied.push(folder.clone());
            implied.extend(folder.ancestors());
            if let Names::Only(names) = names {
                let databases = names.iter().filter_map(|name| database_of(name.as_bytes()));
                implied.extend(databases.map(|name| folder.join(name)));
            }
        }
        for path in &implied {
            dirty.add_path(path);
        }
        Self { dirty, only_for: None }
    }

    /// The folders whose listings the scan needs.
    pub fn folders(&self) -> impl Iterator<Item = &RelPath> {
        let below_top = self.dirty.folders().map(|(folder, _)| folder).filter(|folder| !folder.is_root());
        below_top.chain([const { &RelPath::ROOT }])
    }

    /// The only names that the scan needs of a folder's listing, or `None` if it needs all.
    pub fn names_needed(&self, folder: &RelPath) -> Option<BTreeSet<Vec<u8>>> {
        let Names::Only(dirty) = self.names_in(folder) else { return None };
        let mut needed: BTreeSet<Vec<u8>> =
            RULE_NAMES.iter().chain(&SERVER_MARKERS).map(|name| name.as_bytes().to_vec()).collect();
        for name in dirty.iter().map(RelPath::as_bytes) {
            needed.insert(name.to_vec());
            needed.extend(SIDECARS.map(|ending| [name, ending.as_bytes()].concat()));
        }
        Some(needed)
    }

    /// Has the scan look at all of a folder that it visits already.
    pub fn widen(&mut self, folder: RelPath) {
        self.dirty.add_folder(folder);
    }

    /// Whether something has gone that may have moved to where the scan does not look.
    pub(super) fn may_miss_a_move(&self, changed: &[Changed]) -> bool {
        let Some(expected) = &self.only_for else { return false };
        let mut states = changed.iter().flat_map(|folder| &folder.states);
        states.any(|(path, state)| *state == State::Absent && !expected.has_at_or_below(path))
    }

    pub(super) fn visits(&self, folder: &RelPath) -> bool {
        self.dirty.names_in(folder).is_some()
    }

    pub(super) fn names_in(&self, folder: &RelPath) -> &Names {
        self.dirty.names_in(folder).unwrap_or(&NO_NAMES)
    }
}

fn add_unsettled(dirty: &mut Dirty, folder: &RelPath, page: &[u8]) {
    match Listing::parse(page) {
        // What becomes of borrowed data depends on all of its folder.
        Some(listing) if listing.slots.iter().all(|slot| slot.verdict != Verdict::Borrowed) => {
            for slot in listing.slots.iter().filter(|slot| slot.is_unsettled()) {
                dirty.add_path(&folder.join(slot.name.to_bytes()));
            }
        }
        _ => dirty.add_folder(folder.clone()),
    }
}
