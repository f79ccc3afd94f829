//! What the system knows about a file, and the fingerprints by which a change shows without reading it.

use std::fs::File;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::system;
use super::volume::Volume;
use crate::model::Time;

/// Times in this file are in nanoseconds since 1970.
pub(super) const SECOND: i128 = 1_000_000_000;

/// The clock that stamps files moves at least this often.
const LONGEST_TICK: i128 = if cfg!(windows) { SECOND / 50 } else { SECOND / 80 };

/// A file's times can be this much earlier than the change, as that clock is also late on a busy machine.
pub const FILE_TIME_LAG: Duration = Duration::from_millis(50);

/// What sort of thing a name stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    Link,
    /// A pipe, a socket or a device.
    #[cfg_attr(windows, expect(dead_code, reason = "no folder holds one"))]
    Special,
    /// A file or folder whose content is not on this machine. Opening it would download that.
    InCloud,
}

/// Tells a file from every other that exists at the same time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileId {
    pub device: u64,
    pub inode: u64,
}

/// The facts about a file, folder or symlink.
#[derive(Clone, Copy, Debug)]
pub struct Metadata {
    pub kind: FileKind,
    pub size: u64,
    pub id: FileId,
    /// It has hard links, through which it can be written too.
    pub has_other_names: bool,
    /// The type and all permission bits, as Unix has them.
    pub(super) mode: u32,
    pub(super) owner: u32,
    /// When its content was last written. Programs can set this.
    pub(super) modified: i128,
    /// When it last changed in any way.
    pub(super) changed: i128,
    /// Stands for the other files that hold part of its content. It is 0 if none were looked for.
    pub(super) companions: u64,
}

impl Metadata {
    /// That of what `path` leads to.
    pub fn at(path: &Path) -> io::Result<Self> {
        system::metadata_at(path)
    }

    /// That of `path` itself, even if it is a symlink.
    pub fn at_link(path: &Path) -> io::Result<Self> {
        system::link_metadata_at(path)
    }

    /// That of an open file.
    pub fn of(file: &File) -> io::Result<Self> {
        system::metadata_of(file)
    }

    /// The nine permission bits.
    pub fn permissions(&self) -> u32 {
        self.mode & 0o777
    }

    /// Whether a name in this folder can be removed only by its owner or the folder's.
    pub fn is_sticky(&self) -> bool {
        self.mode & 0o1000 != 0
    }

    /// Whether it belongs to the user that this process runs as.
    pub fn is_ours(&self) -> bool {
        self.owner == system::current_user()
    }

    /// Whether it belongs to root.
    pub fn is_owned_by_root(&self) -> bool {
        self.owner == system::ROOT_USER
    }

    /// Whether this process may do to it what its owner may.
    pub fn is_ours_to_change(&self) -> bool {
        self.is_ours() || system::current_user() == system::ROOT_USER
    }

    /// When it last changed in any way.
    pub fn changed_at(&self) -> Time {
        chrono::DateTime::from_timestamp_nanos(self.changed as i64).into()
    }

    /// When its content was last written, unless a program has set that.
    pub fn modified_at(&self) -> Time {
        chrono::DateTime::from_timestamp_nanos(self.modified as i64).into()
    }

    /// Changes whenever the file does, unless both happen within one tick of the clock.
    pub fn fingerprint(&self) -> u64 {
        let times = [self.modified as u64, self.changed as u64];
        quick_hash((self.mode, self.size, self.id.inode, times, self.companions))
    }

    /// Returns metadata whose fingerprint and time of change cover `companion` too, or its absence.
    #[must_use]
    pub fn together_with(mut self, companion: Option<&Self>) -> Self {
        self.companions = quick_hash((self.companions, companion.map(Self::fingerprint)));
        if let Some(companion) = companion {
            self.changed = self.changed.max(companion.changed);
        }
        self
    }

    /// Waits until a further write would show in the fingerprint.
    pub fn wait_for_next_tick(&self) {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
        let rest = (self.changed + LONGEST_TICK - now).clamp(0, LONGEST_TICK);
        std::thread::sleep(Duration::from_nanos(rest as u64));
    }

    /// Like [`Self::fingerprint`], but the same after another name of the file was removed.
    pub fn content_fingerprint(&self) -> u64 {
        quick_hash((self.mode, self.size, self.id.inode, self.modified))
    }

    /// Like [`Self::content_fingerprint`], but the same after a change of mode too.
    pub fn write_fingerprint(&self, volume: Volume) -> u64 {
        // Other volumes may number a file anew whenever it has dropped out of the kernel's cache.
        let inode = if volume == Volume::Reliable { self.id.inode } else { 0 };
        quick_hash((self.size, inode, self.modified))
    }
}

/// A quick hash for caches, which is never 0. A new Rust may change it, which costs one slow scan.
pub fn quick_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value).max(1)
}

/// The start of a scan, by the clock that stamps the workspace's files.
#[derive(Clone, Copy)]
pub struct ScanStart {
    /// The device on which the clock was read.
    device: u64,
    /// Right for the files on that device.
    exact: i128,
    /// Safe for any file system.
    cautious: i128,
}

impl ScanStart {
    /// Reads the clock by touching `probe`, one of ckpt's own files.
    pub fn now(probe: &File) -> io::Result<Self> {
        let wall = SystemTime::now();
        probe.set_modified(wall)?;
        let touched = Metadata::of(probe)?;
        let wall = wall.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
        Ok(Self { device: touched.id.device, exact: touched.changed, cautious: wall - 2 * SECOND })
    }

    /// The fingerprint to cache, or `None` if the file could still change without changing it.
    pub fn settled(self, file: &Metadata) -> Option<u64> {
        let start = if file.id.device == self.device { self.exact } else { self.cautious };
        // A time far ahead was set on purpose, and no write will produce it again.
        let is_racy = file.changed >= start || (start..start + 60 * SECOND).contains(&file.modified);
        if is_racy { None } else { Some(file.fingerprint()) }
    }
}

/// What stays the same about a folder when it is moved, and differs in a copy.
pub fn identity(folder: &Path) -> Option<String> {
    system::identity(folder)
}
