//! The system's own types, until their last users have moved to `Folder` and `Metadata`.

use std::fs::File;
use std::io::IsTerminal;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{FileType, Mode, OFlags, Stat};
use rustix::io::Errno;

pub use super::metadata::quick_hash;
pub use super::system::is_ignored;
use crate::error::{OnPath, Result};
use crate::model::Time;
use crate::sys::volume::Volume;

/// Opens a folder for reading, and never through a symlink.
pub const FOLDER: OFlags =
    OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Opens a file for reading, without following a symlink or waiting on a pipe.
pub const FILE: OFlags =
    OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

const SECOND: i128 = 1_000_000_000;

/// Opens the folder `name` in `parent`.
pub fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> rustix::io::Result<OwnedFd> {
    rustix::fs::openat(parent, name, FOLDER, Mode::empty())
}

/// Opens a workspace's folder.
pub fn open_root(path: &Path) -> Result<OwnedFd> {
    open_folder(rustix::fs::CWD, path).cannot("open", path)
}

/// The type of what was stat'ed.
pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// The nine permission bits.
#[allow(clippy::useless_conversion, reason = "mode_t is narrower on macOS")]
pub fn permissions(stat: &Stat) -> u32 {
    u32::from(stat.st_mode) & 0o777
}

/// Permission bits as system calls take them.
pub fn mode(bits: u32) -> Mode {
    Mode::from_bits_truncate(bits as _)
}

/// Changes whenever the file does, unless both happen within one tick of the clock.
pub fn fingerprint(stat: &Stat) -> u64 {
    let [modified, changed] = times(stat);
    quick_hash([stat.st_mode.into(), stat.st_size as u64, stat.st_ino, modified as u64, changed as u64])
}

/// Like [`fingerprint`], but the same after another name of the file was removed.
pub fn content_fingerprint(stat: &Stat) -> u64 {
    quick_hash((stat.st_mode, stat.st_size, stat.st_ino, times(stat)[0]))
}

/// Like [`content_fingerprint`], but the same after a change of mode too.
pub(crate) fn write_fingerprint(stat: &Stat, volume: Volume) -> u64 {
    // Other volumes may number a file anew whenever it has dropped out of the kernel's cache.
    let inode = if volume == Volume::Reliable { stat.st_ino } else { 0 };
    quick_hash((stat.st_size, inode, times(stat)[0]))
}

fn times(stat: &Stat) -> [i128; 2] {
    let nanos = |seconds, rest| i128::from(seconds) * SECOND + i128::from(rest);
    [nanos(stat.st_mtime, stat.st_mtime_nsec), nanos(stat.st_ctime, stat.st_ctime_nsec)]
}

/// When the file last changed in any way.
pub fn changed_at(stat: &Stat) -> Time {
    chrono::DateTime::from_timestamp_nanos(times(stat)[1] as i64).into()
}

/// The start of a scan, by the clock that stamps the workspace's files.
#[derive(Clone, Copy)]
pub struct ScanStart {
    /// Exact, for files on the device where the clock was read.
    exact: (u64, i128),
    /// Safe for any file system.
    cautious: i128,
}

impl ScanStart {
    /// Reads the clock by touching `probe`, one of ckpt's own files.
    pub fn now(probe: &File) -> Result<Self> {
        let wall = SystemTime::now();
        probe.set_modified(wall)?;
        let stat = rustix::fs::fstat(probe)?;
        let wall = wall.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
        Ok(Self { exact: (device(&stat), times(&stat)[1]), cautious: wall - 2 * SECOND })
    }

    /// The fingerprint to cache, or 0 if the file could still change without changing it.
    pub fn settled(self, stat: &Stat) -> u64 {
        let start = if device(stat) == self.exact.0 { self.exact.1 } else { self.cautious };
        let [modified, changed] = times(stat);
        // A time far ahead was set on purpose, and no write will produce it again.
        let racy = changed >= start || (start..start + 60 * SECOND).contains(&modified);
        if racy { 0 } else { fingerprint(stat) }
    }
}

/// The device that holds what was stat'ed.
#[allow(clippy::unnecessary_cast, reason = "dev_t is signed on macOS")]
pub fn device(stat: &Stat) -> u64 {
    stat.st_dev as u64
}

/// Whether `name` is something that not even root can remove or replace.
#[cfg(target_os = "linux")]
pub fn is_mount_point_or_immutable(folder: impl AsFd, name: &[u8]) -> bool {
    use rustix::fs::{AtFlags, StatxAttributes, StatxFlags};
    let fixed = StatxAttributes::MOUNT_ROOT | StatxAttributes::IMMUTABLE | StatxAttributes::APPEND;
    rustix::fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
        .is_ok_and(|about| about.stx_attributes.intersects(fixed))
}

/// Whether `name` is something that not even root can remove or replace.
#[cfg(not(target_os = "linux"))]
pub fn is_mount_point_or_immutable(folder: impl AsFd, name: &[u8]) -> bool {
    // UF_IMMUTABLE, UF_APPEND, SF_IMMUTABLE and SF_APPEND, from chflags(2).
    const FIXED: u32 = 0x2 | 0x4 | 0x2_0000 | 0x4_0000;
    let Ok(about) = rustix::fs::statat(&folder, name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW) else {
        return false;
    };
    about.st_flags & FIXED != 0 || rustix::fs::fstat(&folder).is_ok_and(|above| above.st_dev != about.st_dev)
}

/// Whether `cause` says that the volume does not do such a thing at all.
fn is_unsupported(cause: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::PERM, Errno::ACCESS]
        .contains(&cause)
}

/// Sets a mode, unless the volume refuses to, as FAT and many shared folders do.
pub fn try_to_set_mode(file: impl AsFd, mode: Mode) -> rustix::io::Result<()> {
    match rustix::fs::fchmod(file, mode) {
        Err(cause) if is_unsupported(cause) => Ok(()),
        outcome => outcome,
    }
}

/// Syncs the whole file system that holds `file`, where the system can. Returns whether it did.
pub fn sync_file_system(file: impl AsFd) -> Result<bool> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&file)?;
    let _ = file;
    Ok(cfg!(target_os = "linux"))
}
