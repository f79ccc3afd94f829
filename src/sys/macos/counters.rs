//! Processes as `libproc` shows them. Their fields are in `sys/resource.h` and `sys/proc_info.h`.

use std::ffi::{OsString, c_char};
use std::fs::File;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use super::calls;
use crate::sys::counters::{Counters, Description};
use crate::sys::unix::{current_user, plain_sync};

const PROC_FLAG_CONTROLT: u32 = 0x80;

pub const HAS_PARTIAL_COUNTERS: bool = true;

pub fn process_ids() -> Vec<u32> {
    calls::processes_of(current_user())
}

pub fn newest_process_id() -> Option<u32> {
    None
}

pub struct Process(u32);

impl Process {
    pub fn open_if_ours(pid: u32) -> Option<Self> {
        (calls::description(pid)?.pbi_uid == current_user()).then_some(Self(pid))
    }

    pub fn counters(&self) -> Option<Counters> {
        let usage = calls::usage(self.0)?;
        Some(Counters {
            read: 0,
            // There is no count of all that it wrote, so the time that it and its children ran stands in.
            written: usage.ri_user_time + usage.ri_system_time + usage.ri_child_elapsed_abstime,
            // The bytes that reached the disk show a synced save, even where the logical writes come out as they were.
            to_disk: usage.ri_logical_writes.saturating_add(usage.ri_diskio_byteswritten),
        })
    }

    pub fn describe(&self) -> Option<Description> {
        let about = calls::description(self.0)?;
        Some(Description {
            program: String::from_utf8_lossy_owned(up_to_zero(&about.pbi_comm)),
            parent: about.pbi_ppid,
            group: about.pbi_pgid,
            // It only serves to place orphans, which is not tried with partial counters.
            session: 0,
            has_terminal: about.pbi_flags & PROC_FLAG_CONTROLT != 0,
            has_ended: about.pbi_status == libc::SZOMB,
            is_only_a_thread: false,
            started: about.pbi_start_tvsec * 1_000_000 + about.pbi_start_tvusec,
            children_mark: calls::usage(self.0).map_or(0, |usage| usage.ri_child_elapsed_abstime),
        })
    }

    pub fn folder(&self) -> Option<PathBuf> {
        let path = calls::folders(self.0)?.pvi_cdir.vip_path;
        Some(OsString::from_vec(up_to_zero(path.as_flattened())).into())
    }
}

fn up_to_zero(text: &[c_char]) -> Vec<u8> {
    text.iter().map(|letter| *letter as u8).take_while(|byte| *byte != 0).collect()
}

/// It waits for the drive to take the file, which is why only a thread of its own does it here.
pub fn write_back(file: &File, _length: u64) {
    let _ = plain_sync(file);
}

/// A [`Process`] holds none here.
pub fn allow_many_open_files() {}
