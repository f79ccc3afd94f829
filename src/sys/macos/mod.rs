//! What macOS does in its own way.

#[expect(
    unsafe_code,
    reason = "the crates with a safe form of these calls lack the counters, or need bindgen"
)]
mod calls;
mod counters;

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, Stat, StatFs};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

pub use counters::*;

pub use super::no_watch::*;
use super::process::Ancestor;
pub use super::unix::*;
use super::volume::Volume;

/// The start is in whole seconds, and stays when the clock is set. For another user's process it is 0.
pub fn process_name(pid: u32) -> Option<String> {
    describe(pid, |process| {
        let has_ended = process.status() == ProcessStatus::Zombie;
        if has_ended { None } else { Some(format!("{pid}:{}", process.start_time())) }
    })
}

pub fn ancestor(pid: u32) -> Option<Ancestor> {
    describe(pid, |process| {
        let program = process.name().to_string_lossy().into_owned();
        Some(Ancestor { program, parent: process.parent()?.as_u32() })
    })
}

/// Asks `proc_pidinfo` about one process.
fn describe<T>(pid: u32, read: impl FnOnce(&sysinfo::Process) -> Option<T>) -> Option<T> {
    let pid = Pid::from_u32(pid);
    let mut table = System::new().ok()?;
    table.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, ProcessRefreshKind::nothing());
    read(table.process(pid)?)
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

/// Apple's technical note TN3150 describes the flag.
pub fn is_in_cloud(about: &Stat) -> bool {
    const SF_DATALESS: u32 = 0x4000_0000;
    about.st_flags & SF_DATALESS != 0
}

/// It may wait in the drive's cache. By fcntl(2), one full sync of any file on that device then makes it last.
pub fn send_to_drive(file: &File) -> io::Result<()> {
    plain_sync(file)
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

pub fn socket_path(folder: &File, name: &str) -> io::Result<PathBuf> {
    Ok(PathBuf::from(OsString::from_vec(rustix::fs::getpath(folder)?.into_bytes())).join(name))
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
