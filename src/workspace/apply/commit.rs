//! Checks that the files are what the plan says, and puts the staged ones in their place.

use std::collections::BTreeSet;
use std::fs::File;
use std::sync::PoisonError;

use bstr::ByteSlice;
use rayon::prelude::*;

use super::folders::create_folder;
use super::{
    Applier, ApplyError, LastFolder, SYNCED_SINGLY, is_removed_first, stays_a_folder, temporary_name,
};
use crate::error::{OnPath, Result};
use crate::fail_point;
use crate::model::{RelPath, State, Transition};
use crate::sys::{self, Folder, Obstacle};
use crate::workspace::read;

/// What was found at a path that is to be written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Found {
    /// The plan replaces no file there.
    NoFile,
    /// The file that the plan replaces, with this fingerprint.
    AsPlanned(u64),
    /// The file has changed since the plan was made.
    Stale,
}

impl Found {
    fn fingerprint(self) -> Option<u64> {
        match self {
            Self::AsPlanned(fingerprint) => Some(fingerprint),
            Self::NoFile | Self::Stale => None,
        }
    }
}

impl Applier<'_> {
    /// Reads each file that is to be replaced, whose content should have the hash in `hashes`.
    pub fn verify(&self, hashes: &[Option<blake3::Hash>]) -> Vec<Found> {
        let writes = self.writes.par_iter().zip(hashes).with_min_len(32);
        writes
            .map_init(LastFolder::default, |last, (write, hash)| self.verify_one(last, write, *hash))
            .collect()
    }

    fn verify_one(&self, last: &mut LastFolder, write: &Transition, hash: Option<blake3::Hash>) -> Found {
        let Some(blob) = write.old.blob() else { return Found::NoFile };
        if let Ok(folder) = self.open_unless_last(last, write.path.parent())
            && let Ok(name) = write.path.name().to_path()
            && let Ok((hash_now, file)) = read::hash(folder, name)
            && Some(hash_now) == hash
            && read::state_of(&file, blob) == write.old
        {
            return Found::AsPlanned(file.content_fingerprint());
        }
        Found::Stale
    }

    /// Puts everything in place, unless a file has changed since [`Self::verify`] gave `found`.
    pub fn commit(&self, found: &[Found]) -> Result<()> {
        self.sync_staged()?;
        for (write, found) in self.writes.iter().zip(found).rev() {
            if is_removed_first(write) {
                self.remove(write, found.fingerprint()).cannot("remove", &write.path)?;
                fail_point::reach();
            }
        }
        for (write, found) in self.writes.iter().zip(found) {
            if write.new != State::Absent {
                let replaces_file = write.old.blob().is_some() && !is_removed_first(write);
                let replaced = if replaces_file { found.fingerprint() } else { None };
                self.place(write, replaced).cannot("replace", &write.path)?;
                fail_point::reach();
            }
        }
        self.set_final_modes()?;
        self.sync_changed_folders()
    }

    fn remove(&self, write: &Transition, expected: Option<u64>) -> Result<()> {
        let folder = self.open(&write.path.parent())?;
        let name = write.path.name();
        if write.old.is_folder() {
            return Ok(folder.remove_folder(name)?);
        }
        check_unchanged(&folder, name, expected)?;
        Ok(folder.remove_file(name)?)
    }

    fn place(&self, write: &Transition, replaced: Option<u64>) -> Result<()> {
        if cfg!(debug_assertions) && fail_point::pretend(&format!("busy:{}", write.path)) {
            return Err(sys::busy_error().into());
        }
        let folder = self.open(&write.path.parent())?;
        let name = write.path.name();
        if stays_a_folder(write) {
            return Ok(());
        }
        if let State::Folder(permissions) = write.new {
            return Ok(create_folder(&folder, name, permissions)?);
        }
        let home = self.open(&self.home(write))?;
        check_unchanged(&folder, name, replaced)?;
        Ok(home.rename(&temporary_name(write), &folder, name)?)
    }

    pub(super) fn syncs_whole_volume(&self) -> bool {
        Folder::CAN_SYNC_VOLUME && self.writes.len() > SYNCED_SINGLY
    }

    fn sync_staged(&self) -> Result<()> {
        if self.syncs_whole_volume() {
            return Ok(self.root.sync_volume()?);
        }
        let unsynced = std::mem::take(&mut *self.unsynced.lock().unwrap_or_else(PoisonError::into_inner));
        sys::sync_together(&unsynced).cannot("sync", "the new content")
    }

    fn sync_changed_folders(&self) -> Result<()> {
        if self.syncs_whole_volume() {
            return Ok(self.root.sync_volume()?);
        }
        let changed: BTreeSet<RelPath> = self.writes.iter().map(|write| write.path.parent()).collect();
        for paths in Vec::from_iter(changed).chunks(SYNCED_SINGLY) {
            // One that cannot be opened was removed, which its parent's sync covers.
            let opened = paths.iter().filter_map(|path| self.open(path).ok());
            let folders: Vec<File> = opened.map(Folder::into_file).collect();
            sys::sync_together(&folders).cannot("sync", "the changed folders")?;
        }
        Ok(())
    }
}

/// Fails unless `name` has the fingerprint `expected`, or is absent where that is `None`.
fn check_unchanged(folder: &Folder, name: &[u8], expected: Option<u64>) -> Result<()> {
    let found = match folder.metadata_of(name) {
        Ok(file) => Some(file.content_fingerprint()),
        Err(cause) if Obstacle::of(&cause) == Obstacle::Missing => None,
        Err(cause) => return Err(cause.into()),
    };
    if found == expected { Ok(()) } else { Err(ApplyError::ChangedMeanwhile.into()) }
}
