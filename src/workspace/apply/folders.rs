//! Makes folders and sets their modes. One that is read-only is opened for as long as it is written in.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use rayon::prelude::*;

use super::{Applier, LastFolder, stays_a_folder};
use crate::error::{OnPath, Result};
use crate::model::{RelPath, State, Transition};
use crate::sys::{Folder, Obstacle};

/// A folder as the writes leave it.
struct Planned<'a> {
    path: &'a RelPath,
    permissions: u32,
}

impl Applier<'_> {
    /// Returns the existing folders that the writes change and that we may not write in.
    pub fn read_only_folders(&self) -> Result<Vec<Transition>> {
        let renames = self.writes.iter().filter(|write| !stays_a_folder(write));
        let homes: BTreeSet<RelPath> = renames.map(|write| self.home(write)).collect();
        let mut read_only = Vec::new();
        for path in homes {
            let folder = self.open(&path).cannot("open", &path)?;
            let Err(cause) = folder.check_writable() else { continue };
            let metadata = folder.metadata()?;
            let may_open =
                Obstacle::of(&cause) == Obstacle::NoAccess && metadata.is_ours() && !path.is_root();
            if !may_open {
                return Err(cause).cannot("write in", Path::new(".").join(&path));
            }
            let state = State::Folder(metadata.permissions());
            read_only.push(Transition { path, old: state, new: state });
        }
        Ok(read_only)
    }

    /// Lets the owner write in folders that are read-only.
    pub fn open_up(&self, folders: &[Transition]) -> Result<()> {
        self.set_modes(folders, 0o700)
    }

    /// Takes back [`Self::open_up`].
    pub fn close_again(&self, folders: &[Transition]) -> Result<()> {
        self.set_modes(folders, 0)
    }

    /// Gives each of `folders` its old mode with `extra` bits added.
    fn set_modes(&self, folders: &[Transition], extra: u32) -> Result<()> {
        for Transition { path, old, .. } in folders {
            let folder = self.open(path).cannot("change the mode of", path)?;
            folder.set_permissions(old.mode().unwrap_or(0) | extra).cannot("change the mode of", path)?;
        }
        Ok(())
    }

    /// Makes the folders in a new, empty root, where nothing needs staging.
    pub fn create_folders(&self) -> Result<()> {
        for level in self.folders_by_depth().values() {
            self.side_by_side(level, |parent, Planned { path, permissions }| {
                create_folder(parent, path.name(), *permissions).cannot("create", path)
            })?;
        }
        Ok(())
    }

    /// Sets the folders' modes, innermost first, since one may forbid writing in it.
    pub fn set_final_modes(&self) -> Result<()> {
        for level in self.folders_by_depth().values().rev() {
            self.side_by_side(level, |parent, Planned { path, permissions }| {
                let folder = parent.open_folder(path.name()).cannot("change the mode of", path)?;
                folder.set_permissions(*permissions).cannot("change the mode of", path)
            })?;
        }
        Ok(())
    }

    fn folders_by_depth(&self) -> BTreeMap<usize, Vec<Planned<'_>>> {
        let mut levels: BTreeMap<usize, Vec<Planned>> = BTreeMap::new();
        for Transition { path, new, .. } in self.writes {
            if let State::Folder(permissions) = *new {
                levels.entry(path.names().count()).or_default().push(Planned { path, permissions });
            }
        }
        levels
    }

    /// Calls `visit` with each folder's parent and the folder, on several cores if there are many.
    fn side_by_side(
        &self,
        level: &[Planned],
        visit: impl Fn(&Folder, &Planned) -> Result<()> + Sync,
    ) -> Result<()> {
        level.par_iter().with_min_len(16).try_for_each_init(LastFolder::default, |last, planned| {
            let path = planned.path;
            let parent = self.open_unless_last(last, path.parent()).cannot("open the folder of", path)?;
            visit(parent, planned)
        })
    }
}

/// Makes a folder that its owner can fill. It has nearly its final mode, in case that cannot be set.
pub fn create_folder(parent: &Folder, name: &[u8], permissions: u32) -> io::Result<()> {
    parent.create_folder(name, (permissions & 0o755) | 0o700)
}
