//! Processes as `/proc` shows them. proc_pid_stat(5) and proc_pid_io(5) describe the two files.

use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;

use bstr::ByteSlice;
use rustix::fs::Advice;
use rustix::process::{Resource, Rlimit};

use crate::fail_point;
use crate::sys::counters::{Counters, Description};
use crate::sys::unix::current_user;

pub const HAS_PARTIAL_COUNTERS: bool = false;

/// The flag of a process that is on its way out. It hides its counters already, and on a busy machine that can last.
const PF_EXITING: u64 = 0x4;

/// The flag of a kernel thread.
const PF_KTHREAD: u64 = 0x0020_0000;

/// The `sysinfo` crate cannot stand in here. Stored names hold the start in clock ticks since
/// boot, and it gives whole seconds by the wall clock, which move when that clock is set.
pub fn describe(pid: u32) -> Option<Description> {
    let mut buffer = [0; 2048];
    let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
    let line = buffer[..length].to_str_lossy();
    // A program's name may itself hold brackets and spaces.
    let (before, after) = line.rsplit_once(") ")?;
    let (_pid, program) = before.split_once(" (")?;
    let fields: Vec<&str> = after.split(' ').collect();
    // The manual counts from 1, and the state is its third field.
    let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
    Some(Description {
        program: program.to_owned(),
        has_ended: fields[0] == "Z" || field(9)? & PF_EXITING != 0,
        parent: field(4)? as u32,
        group: field(5)? as u32,
        session: field(6)? as u32,
        has_terminal: field(7) != Some(0),
        // Only a process's first thread has a signal to send when it ends.
        is_only_a_thread: field(9)? & PF_KTHREAD != 0 || fields.get(38 - 3) == Some(&"-1"),
        // The page faults of its children, of which every process has some.
        children_mark: field(11)?,
        started: field(22)?,
    })
}

pub fn process_ids() -> Vec<u32> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

pub fn newest_process_id() -> Option<u32> {
    let mut buffer = [0; 16];
    let length = File::open("/proc/sys/kernel/ns_last_pid").ok()?.read(&mut buffer).ok()?;
    str::from_utf8(&buffer[..length]).ok()?.trim_end().parse().ok()
}

pub struct Process {
    pid: u32,
    /// Kept open, which makes each reading several times cheaper. `None` if the process hides it.
    io: Option<File>,
}

impl Process {
    pub fn open_if_ours(pid: u32) -> Option<Self> {
        if fs::metadata(format!("/proc/{pid}")).ok()?.uid() != current_user() {
            return None;
        }
        Some(Self { pid, io: File::open(format!("/proc/{pid}/io")).ok() })
    }

    pub fn counters(&self) -> Option<Counters> {
        if fail_point::pretend("macos") {
            return self.counters_as_on_macos();
        }
        let mut buffer = [0; 512];
        let length = self.io.as_ref()?.read_at(&mut buffer, 0).ok()?;
        let text = str::from_utf8(&buffer[..length]).ok()?;
        Some(Counters {
            read: value_in(text, "rchar: ")?,
            written: value_in(text, "wchar: ")?,
            to_disk: value_in(text, "write_bytes: ")?,
        })
    }

    /// For tests. The counters of a thread hold nothing from children.
    fn counters_as_on_macos(&self) -> Option<Counters> {
        let mut sum = Counters::default();
        let mut cancelled = 0;
        for thread in fs::read_dir(format!("/proc/{}/task", self.pid)).ok()?.flatten() {
            let io = fs::read_to_string(thread.path().join("io")).ok()?;
            let times = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            sum.written += times.split(' ').next()?.parse::<u64>().ok()?;
            sum.to_disk += value_in(&io, "write_bytes: ")?;
            cancelled += value_in(&io, "cancelled_write_bytes: ")?;
        }
        Some(Counters { to_disk: sum.to_disk.saturating_sub(cancelled), ..sum })
    }

    pub fn describe(&self) -> Option<Description> {
        describe(self.pid)
    }

    pub fn folder(&self) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/cwd", self.pid)).ok()
    }
}

fn value_in(io: &str, name: &str) -> Option<u64> {
    io.lines().find_map(|line| line.strip_prefix(name))?.parse().ok()
}

pub fn write_back(file: &File, length: u64) {
    // Before it drops a page from the cache, the kernel starts to write it, and does not wait.
    let _ = rustix::fs::fadvise(file, length - 1, None, Advice::DontNeed);
}

pub fn allow_many_open_files() {
    let maximum = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
