//! Writes a plan to disk. Every path is reached one name at a time, never through a symlink.
//!
//! All new content is first written beside its place ([`Applier::stage`]), so that a full disk
//! or a damaged blob shows before anything has changed. [`Applier::commit`] then only renames.
//! After a crash each file is wholly old or wholly new.

mod access;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use bstr::ByteSlice;
use rayon::prelude::*;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{Access, AtFlags, OFlags};
use rustix::io::Errno;

pub use access::unwritable;

use super::{git, read};
use crate::error::{Error, OnPath, Result};
use crate::model::{RelPath, State, Transition};
use crate::{fail_point, sys};

/// How the names of staged files start. Scans pass over them.
pub const TEMPORARY_PREFIX: &str = ".ckpt-staged-";

/// Above this many files, one sync of the file system beats one for each.
const SYNCED_SINGLY: usize = 64;

/// The folder that was opened last, since neighbours in a plan mostly share theirs.
#[derive(Default)]
pub struct LastFolder(Option<(RelPath, OwnedFd)>);

/// Applies one list of writes to one workspace.
pub struct Applier<'a> {
    root: OwnedFd,
    /// Sorted by path, so that each folder comes before what is in it.
    writes: &'a [Transition],
    /// Staged files that wait to be synced together, which lets them share the disk's flushes.
    unsynced: Mutex<Vec<File>>,
}

impl<'a> Applier<'a> {
    /// Refuses names that would lead out of the workspace or into a repository.
    pub fn new(root: &Path, writes: &'a [Transition]) -> Result<Self> {
        if let Some(bad) =
            writes.iter().find(|write| write.path.is_root() || write.path.names().any(git::is_reserved))
        {
            return Err(Error::damaged(format!("it holds the unsafe path \"{}\"", bad.path)));
        }
        Ok(Self { root: sys::open_root(root)?, writes, unsynced: Mutex::default() })
    }

    /// Reads each file that is to be replaced. Returns its fingerprint if it is what the plan
    /// says, whose content has the hash in `hashes`.
    pub fn verify(&self, hashes: &[Option<blake3::Hash>]) -> Vec<Option<u64>> {
        let verify = |last: &mut LastFolder, (write, hash): (&Transition, &Option<blake3::Hash>)| {
            let Some(blob) = write.old.blob() else { return Some(0) };
            let folder = self.folder(last, write.path.parent()).ok()?;
            let hash_of = |source: &mut dyn std::io::Read, _| {
                blake3::Hasher::new().update_reader(source).map(|hasher| hasher.finalize())
            };
            let (found, stat) =
                read::steadily(folder, write.path.name().to_path().ok()?, hash_of).ok()?.ok()?;
            (Some(found) == *hash && read::state_of(&stat, blob) == write.old)
                .then(|| sys::content_fingerprint(&stat))
        };
        self.writes.par_iter().zip(hashes).with_min_len(32).map_init(LastFolder::default, verify).collect()
    }

    /// Returns the existing folders that the writes change and that we may not write in.
    pub fn read_only_folders(&self) -> Result<Vec<Transition>> {
        let mut found = Vec::new();
        for path in self.homes() {
            let folder = self.open(&path).cannot("open", &path)?;
            let Err(cause) = rustix::fs::accessat(&folder, c".", Access::WRITE_OK, AtFlags::empty()) else {
                continue;
            };
            let stat = rustix::fs::fstat(&folder)?;
            if cause != Errno::ACCESS || path.is_root() || stat.st_uid != rustix::process::geteuid().as_raw()
            {
                return Err(cause).cannot("write in", Path::new(".").join(&path));
            }
            let state = State::Folder(sys::permissions(&stat));
            found.push(Transition { path, old: state, new: state });
        }
        Ok(found)
    }

    /// Gives each of `folders` its old mode with `extra` bits added.
    pub fn set_modes(&self, folders: &[Transition], extra: u32) -> Result<()> {
        folders
            .iter()
            .try_for_each(|folder| self.set_mode(&folder.path, folder.old.mode().unwrap_or(0) | extra))
    }

    /// Writes the new content of `writes[index]` under a temporary name.
    pub fn stage(&self, last: &mut LastFolder, index: usize, bytes: &[u8]) -> Result<()> {
        let write = &self.writes[index];
        let mut stage = || {
            let folder = self.folder(last, self.home(write))?;
            let file = create(folder, temporary_name(write).as_bytes(), write.new, bytes)?;
            fail_point::reach();
            if self.writes.len() <= SYNCED_SINGLY {
                self.unsynced.lock().unwrap_or_else(PoisonError::into_inner).extend(file);
                return Ok(());
            }
            match file {
                Some(file) if !cfg!(target_os = "linux") => sys::sync(&file),
                _ => Ok(()),
            }
        };
        stage().cannot("write", &write.path)
    }

    /// Removes whatever was staged for these writes, by this process or one that crashed.
    pub fn unstage(&self) {
        for write in self.writes.iter().filter(|write| write.new.blob().is_some()) {
            // Which folder that was depends on how far earlier attempts had come.
            for folder in write.path.ancestors().chain([RelPath::ROOT]).flat_map(|path| self.open(&path)) {
                let _ = rustix::fs::unlinkat(folder, temporary_name(write), AtFlags::empty());
            }
        }
    }

    /// Puts everything in place, unless a file has changed since [`Self::verify`] gave `fingerprints`.
    pub fn commit(&self, fingerprints: &[Option<u64>]) -> Result<()> {
        let unsynced = std::mem::take(&mut *self.unsynced.lock().unwrap_or_else(PoisonError::into_inner));
        sys::sync_together(&unsynced).cannot("sync", "the new content")?;
        let synced_at_once = self.writes.len() > SYNCED_SINGLY && sys::sync_file_system(&self.root)?;
        let writes = || self.writes.iter().zip(fingerprints);
        for (write, expected) in writes().rev().filter(|(write, _)| is_removed_first(write)) {
            self.remove(write, *expected).cannot("remove", &write.path)?;
            fail_point::reach();
        }
        for (write, expected) in writes().filter(|(write, _)| write.new != State::Absent) {
            let replaced = expected.filter(|_| write.old.blob().is_some() && !is_removed_first(write));
            self.place(write, replaced).cannot("replace", &write.path)?;
            fail_point::reach();
        }
        self.set_final_modes()?;
        if synced_at_once {
            return sys::sync_file_system(&self.root).map(drop);
        }
        let changed: BTreeSet<RelPath> = self.writes.iter().map(|write| write.path.parent()).collect();
        // One that cannot be opened was removed, which its parent's sync covers.
        let changed: Vec<RelPath> = changed.into_iter().collect();
        changed.chunks(SYNCED_SINGLY).try_for_each(|paths| {
            let folders: Vec<File> = paths.iter().flat_map(|path| self.open(path)).map(File::from).collect();
            sys::sync_together(&folders).cannot("sync", "the changed folders")
        })
    }

    /// Makes the folders in a new, empty root, where nothing needs staging.
    pub fn create_folders(&self) -> Result<()> {
        self.for_each_folder(false, |parent, path, bits| {
            create_folder(parent, path.name(), bits).cannot("create", path)
        })
    }

    /// Visits the folders that are written, a level at a time, and those of a large level side by side.
    fn for_each_folder(
        &self,
        innermost_first: bool,
        visit: impl Fn(BorrowedFd, &RelPath, u32) -> Result<()> + Sync,
    ) -> Result<()> {
        let folders = self.writes.iter().filter_map(|write| match write.new {
            State::Folder(bits) => Some((write.path.ancestors().count(), &write.path, bits)),
            _ => None,
        });
        let mut folders: Vec<_> = folders.collect();
        folders.sort_by_key(|(depth, ..)| if innermost_first { usize::MAX - depth } else { *depth });
        folders.chunk_by(|a, b| a.0 == b.0).try_for_each(|level| {
            level.par_iter().with_min_len(16).try_for_each_init(
                LastFolder::default,
                |last, (_, path, bits)| {
                    visit(self.folder(last, path.parent()).cannot("open the folder of", path)?, path, *bits)
                },
            )
        })
    }

    /// Writes `writes[index]` straight to its place in a new root.
    pub fn create_file(&self, last: &mut LastFolder, index: usize, bytes: &[u8]) -> Result<()> {
        let Transition { path, new, .. } = &self.writes[index];
        let folder = self.folder(last, path.parent()).cannot("write", path)?;
        fail_point::reach();
        create(folder, path.name(), *new, bytes).map(drop).cannot("write", path)
    }

    /// Sets the folders' modes, innermost first, since one may forbid writing in it.
    pub fn set_final_modes(&self) -> Result<()> {
        self.for_each_folder(true, |parent, path, bits| {
            sys::open_folder(parent, path.name())
                .and_then(|folder| change_mode(folder, bits))
                .cannot("change the mode of", path)
        })
    }

    fn set_mode(&self, path: &RelPath, bits: u32) -> Result<()> {
        self.open(path).and_then(|folder| change_mode(folder, bits)).cannot("change the mode of", path)
    }

    fn remove(&self, write: &Transition, expected: Option<u64>) -> Result<()> {
        let (folder, name) = (self.open(&write.path.parent())?, write.path.name());
        if write.old.is_folder() {
            return Ok(rustix::fs::unlinkat(folder, name, AtFlags::REMOVEDIR)?);
        }
        expect(folder.as_fd(), name, expected)?;
        Ok(rustix::fs::unlinkat(folder, name, AtFlags::empty())?)
    }

    fn place(&self, write: &Transition, replaced: Option<u64>) -> Result<()> {
        if cfg!(debug_assertions) && fail_point::pretend(&format!("busy:{}", write.path)) {
            return Err(Errno::BUSY.into());
        }
        let (folder, name) = (self.open(&write.path.parent())?, write.path.name());
        match (write.old.is_folder(), write.new.is_folder()) {
            (true, true) => Ok(()),
            (false, true) => Ok(create_folder(folder.as_fd(), name, write.new.mode().unwrap_or(0))?),
            (_, false) => {
                let home = self.open(&self.home(write))?;
                expect(folder.as_fd(), name, replaced)?;
                Ok(rustix::fs::renameat(home, temporary_name(write), folder, name)?)
            }
        }
    }

    /// The nearest folder above a write that exists before the plan is applied.
    fn home(&self, write: &Transition) -> RelPath {
        let is_new = |folder: &RelPath| {
            let planned = self.writes.binary_search_by(|other| other.path.cmp(folder));
            planned.is_ok_and(|index| !self.writes[index].old.is_folder())
        };
        write.path.ancestors().find(|folder| !is_new(folder)).unwrap_or_default()
    }

    /// The existing folders in which names come or go.
    fn homes(&self) -> BTreeSet<RelPath> {
        let renames = self.writes.iter().filter(|write| !(write.old.is_folder() && write.new.is_folder()));
        renames.map(|write| self.home(write)).collect()
    }

    fn open(&self, folder: &RelPath) -> rustix::io::Result<OwnedFd> {
        let mut names = folder.names();
        let first = sys::open_folder(&self.root, names.next().unwrap_or(b"."))?;
        names.try_fold(first, sys::open_folder)
    }

    fn folder<'f>(&self, last: &'f mut LastFolder, path: RelPath) -> rustix::io::Result<BorrowedFd<'f>> {
        let fd = match last.0.take() {
            Some((known, fd)) if known == path => fd,
            _ => self.open(&path)?,
        };
        let (_, fd) = &*last.0.insert((path, fd));
        Ok(fd.as_fd())
    }
}

/// Whether the old thing has to go before the new can come. A rename replaces only a file.
fn is_removed_first(write: &Transition) -> bool {
    write.old != State::Absent
        && (write.new == State::Absent || write.old.is_folder() != write.new.is_folder())
}

/// Whether a crash in the middle of `write` can leave `found` at its path.
pub fn can_leave(write: &Transition, found: State) -> bool {
    // A volume may refuse to give a file its mode.
    let has_content =
        matches!((found, write.new), (State::File(_, is), State::File(_, wanted)) if is == wanted);
    found == write.new
        || has_content
        || found.is_folder() && (write.new.is_folder() || write.old.is_folder())
        || found == State::Absent && is_removed_first(write)
}

fn temporary_name(write: &Transition) -> String {
    format!("{TEMPORARY_PREFIX}{:.16}", blake3::hash(write.path.as_bytes()).to_hex())
}

/// Fails unless `name` has the fingerprint `expected`, or is absent where that is `None`.
fn expect(folder: BorrowedFd, name: &[u8], expected: Option<u64>) -> Result<()> {
    let found = match rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => None,
        stat => Some(sys::content_fingerprint(&stat?)),
    };
    if found == expected {
        return Ok(());
    }
    Err(Error::new("another program changed it just now, or a name that differs only in case is in the way")
        .with_hint("stop whatever writes there, then try again"))
}

/// Sets the nine permission bits, keeping a folder's setgid and sticky bits.
fn change_mode(folder: OwnedFd, bits: u32) -> rustix::io::Result<()> {
    let special = rustix::fs::Mode::from_raw_mode(rustix::fs::fstat(&folder)?.st_mode) & !sys::mode(0o777);
    sys::try_to_set_mode(folder, special | sys::mode(bits & 0o777))
}

/// Makes a folder that its owner can fill. It has nearly its final mode, in case that cannot be set.
fn create_folder(parent: BorrowedFd, name: &[u8], bits: u32) -> rustix::io::Result<()> {
    rustix::fs::mkdirat(parent, name, sys::mode(bits & 0o755 | 0o700))
}

/// Makes a file or symlink that must not exist yet. It is never more open than its final mode.
fn create(folder: BorrowedFd, name: &[u8], state: State, bytes: &[u8]) -> std::io::Result<Option<File>> {
    let State::File(bits, _) = state else {
        rustix::fs::symlinkat(bytes, folder, name)?;
        return Ok(None);
    };
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(rustix::fs::openat(folder, name, flags, sys::mode(bits))?);
    file.write_all(bytes)?;
    // The umask may have taken bits away.
    sys::try_to_set_mode(&file, sys::mode(bits))?;
    Ok(Some(file))
}
