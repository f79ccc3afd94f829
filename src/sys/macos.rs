//! What macOS does in its own way.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, StatFs};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

pub use super::no_watch::*;
use super::process::Ancestor;
pub use super::unix::*;
use super::volume::Volume;

pub fn process_name(pid: u32) -> Option<String> {
    rustix::process::test_kill_process(to_pid(pid)?).ok()?;
    Some(pid.to_string())
}

pub fn ancestor(pid: u32) -> Option<Ancestor> {
    let pid = Pid::from_u32(pid);
    let mut table = System::new().ok()?;
    table.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    let process = table.process(pid)?;
    let program = process.name().to_string_lossy().into_owned();
    Some(Ancestor { program, parent: process.parent()?.as_u32() })
}

/// Only unsafe code could ask.
pub fn ignored_signals() -> Option<u64> {
    None
}

/// A priority is the whole process's here.
pub fn lower_thread_priority() {}

pub fn is_mount_point_or_immutable(folder: &File, name: &[u8]) -> bool {
    // UF_IMMUTABLE, UF_APPEND, SF_IMMUTABLE and SF_APPEND, from chflags(2).
    const FIXED: u32 = 0x2 | 0x4 | 0x2_0000 | 0x4_0000;
    let Ok(about) = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { return false };
    about.st_flags & FIXED != 0 || rustix::fs::fstat(folder).is_ok_and(|above| above.st_dev != about.st_dev)
}

pub const CAN_SYNC_VOLUME: bool = false;

pub fn sync_volume(_folder: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn unnamed_file(_folder: &Path) -> Option<File> {
    None
}

pub fn give_name(_file: &File, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Only the watcher has a socket.
pub fn socket_path(_folder: &File, _name: &str) -> io::Result<PathBuf> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn volume_kind(about: &StatFs) -> Volume {
    const MNT_LOCAL: u32 = 0x1000;
    let letters = about.f_fstypename.iter().take_while(|letter| **letter != 0);
    let name: String = letters.map(|letter| char::from(*letter as u8).to_ascii_lowercase()).collect();
    if name.contains("fuse") || name.contains("virtio") {
        Volume::Served
    } else if about.f_flags & MNT_LOCAL == 0 {
        Volume::Network
    } else if name == "apfs" || name == "hfs" {
        Volume::Reliable
    } else {
        Volume::Unknown
    }
}
