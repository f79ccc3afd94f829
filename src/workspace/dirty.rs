//! The names that may have changed since the last scan, folder by folder.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use crate::model::RelPath;

/// With more names than this, all of a folder counts as dirty. That bounds a watcher's memory.
const MOST_NAMES: usize = 1_000;

/// What is dirty in one folder.
#[derive(Clone, Serialize, Deserialize)]
pub enum Names {
    All,
    Only(BTreeSet<RelPath>),
}

impl Names {
    pub fn contains(&self, name: &[u8]) -> bool {
        match self {
            Self::All => true,
            Self::Only(names) => names.contains(name),
        }
    }
}

/// What is dirty in a workspace.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dirty(HashMap<RelPath, Names>);

impl Dirty {
    /// Adds all the names in a folder, but nothing in its subfolders.
    pub fn add_folder(&mut self, folder: RelPath) {
        self.0.insert(folder, Names::All);
    }

    /// Adds one name in one folder.
    pub fn add_path(&mut self, path: &RelPath) {
        if path.is_root() {
            return;
        }
        let names = self.0.entry(path.parent()).or_insert_with(|| Names::Only(BTreeSet::new()));
        if let Names::Only(only) = names {
            only.insert(RelPath::ROOT.join(path.name()));
            if only.len() > MOST_NAMES {
                *names = Names::All;
            }
        }
    }

    pub fn add_all(&mut self, other: &Self) {
        for (folder, names) in other.folders() {
            match names {
                Names::All => self.add_folder(folder.clone()),
                Names::Only(only) => {
                    only.iter().for_each(|name| self.add_path(&folder.join(name.as_bytes())))
                }
            }
        }
    }

    /// Returns `None` if nothing in the folder is dirty.
    pub fn names_in(&self, folder: &RelPath) -> Option<&Names> {
        self.0.get(folder)
    }

    pub fn folders(&self) -> impl Iterator<Item = (&RelPath, &Names)> {
        self.0.iter()
    }
}
