//! What Linux does in its own way.

mod counters;
#[cfg(test)]
mod fuzz;
mod watch;

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags, Stat, StatFs, StatxAttributes, StatxFlags};

use counters::describe;
pub use counters::{
    HAS_PARTIAL_COUNTERS, Process, allow_many_open_files, newest_process_id, process_ids, write_back,
};
pub use watch::*;

use super::counters::Description;
use super::process::Ancestor;
pub use super::unix::*;
use super::volume::Volume;
use crate::fail_point;

pub fn process_name(pid: u32) -> Option<String> {
    let process = describe(pid)?;
    if process.has_ended { None } else { Some(format!("{pid}:{}", process.started)) }
}

pub fn ancestor(pid: u32) -> Option<Ancestor> {
    let Description { program, parent, .. } = describe(pid)?;
    Some(Ancestor { program, parent })
}

/// The signals that this process ignores, with the lowest bit for signal 1.
pub fn ignored_signals() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

pub fn lower_thread_priority() {
    let _ = rustix::process::nice(10);
}

pub fn is_mount_point_or_immutable(folder: &File, name: &[u8]) -> bool {
    let fixed = StatxAttributes::MOUNT_ROOT | StatxAttributes::IMMUTABLE | StatxAttributes::APPEND;
    rustix::fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
        .is_ok_and(|about| about.stx_attributes.intersects(fixed))
}

/// Linux marks no such files. A test that stands in for macOS does, with the sticky bit on what not
/// everyone may write.
pub fn is_in_cloud(about: &Stat) -> bool {
    about.st_mode & 0o1002 == 0o1000 && fail_point::pretend("macos")
}

pub const CAN_SYNC_VOLUME: bool = true;

pub fn sync_volume(folder: &File) -> io::Result<()> {
    Ok(rustix::fs::syncfs(folder)?)
}

pub fn unnamed_file(folder: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, Mode::RUSR | Mode::WUSR).ok()?);
    // Without /proc it could never be given a name.
    short_path(&file).exists().then_some(file)
}

pub fn give_name(file: &File, path: &Path) -> io::Result<()> {
    Ok(rustix::fs::linkat(CWD, short_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

/// A socket's path must be short, however long that of its folder is.
pub fn socket_path(folder: &File, name: &str) -> io::Result<PathBuf> {
    Ok(short_path(folder).join(name))
}

/// A short path that leads to a file or folder while it is open.
fn short_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// Most of the numbers are in statfs(2).
pub fn volume_kind(about: &StatFs) -> Volume {
    match about.f_type as u32 {
        0xef53 // ext2, ext3 and ext4
        | 0x5846_5342 // XFS
        | 0x9123_683e // Btrfs
        | 0x2fc1_2fc1 // ZFS
        | 0xf2f5_2010 // F2FS
        | 0xca45_1a4e // bcachefs
        | 0x0102_1994 // tmpfs
        | 0x794c_7630 // overlayfs
        => Volume::Reliable,
        0x6969 // NFS
        | 0x517b | 0xfe53_4d42 | 0xff53_4d42 // SMB
        | 0x0102_1997 // 9P
        | 0x5346_414f | 0x6b41_4653 // AFS
        | 0x00c3_6400 // Ceph
        | 0x0bd0_0bd0 // Lustre
        => Volume::Network,
        0x6573_5546 // FUSE, and so virtiofs
        | 0x6a65_6a63 // Docker Desktop's "fakeowner"
        | 0x786f_4256 // VirtualBox
        | 0x7c7c_6673 // Parallels
        | 0xbacb_acbc // VMware
        => Volume::Served,
        _ => Volume::Unknown,
    }
}
