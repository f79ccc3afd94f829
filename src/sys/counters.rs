//! The names, folders and write counters of this user's processes. Reading them needs no privilege.

use std::io::Write;
use std::path::{Path, PathBuf};

use super::system;
use crate::fail_point;

/// Whether a process's counters are as on macOS, where they tell less:
///
/// - It inherits none from its children.
/// - [`Counters::to_disk`] falls when it throws away pages that still waited for the disk.
/// - [`Counters::written`] is a time, and grows whenever it has run at all.
pub fn are_partial() -> bool {
    system::HAS_PARTIAL_COUNTERS || fail_point::pretend("macos")
}

/// How many bytes a process has moved, with those of the children that it has waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    pub read: u64,
    /// To anything: files, pipes or terminals.
    pub written: u64,
    /// The size of the pages that it was the first to change since they were last on disk.
    pub to_disk: u64,
}

impl Counters {
    pub fn plus(self, other: Self) -> Self {
        Self {
            read: self.read + other.read,
            written: self.written + other.written,
            to_disk: self.to_disk + other.to_disk,
        }
    }

    pub fn minus(self, other: Self) -> Self {
        Self {
            read: self.read.saturating_sub(other.read),
            written: self.written.saturating_sub(other.written),
            to_disk: self.to_disk.saturating_sub(other.to_disk),
        }
    }
}

/// What a process is, and where it stands among the others.
#[derive(Clone, Debug)]
pub struct Description {
    pub program: String,
    pub parent: u32,
    pub group: u32,
    pub session: u32,
    pub has_terminal: bool,
    /// It has ended, and its parent has not yet waited for it.
    pub has_ended: bool,
    /// It is a thread of the kernel, or one that another process has started.
    pub is_only_a_thread: bool,
    /// Greater for a process that started later.
    pub started: u64,
    /// Grows whenever it has waited for a child.
    pub children_mark: u64,
}

/// One of this user's processes.
pub struct Process(system::Process);

impl Process {
    /// Returns the ids of this user's processes, and on some systems everybody's.
    pub fn all_ids() -> Vec<u32> {
        system::process_ids()
    }

    /// Returns the id that a process or thread was given last. Ids count up, and start again at a limit.
    pub fn newest_id() -> Option<u32> {
        system::newest_process_id()
    }

    /// Returns `None` if it is gone, another user's, or only a thread.
    pub fn open(pid: u32) -> Option<(Self, Description)> {
        let process = Self(system::Process::open_if_ours(pid)?);
        let about = process.describe()?;
        if about.is_only_a_thread { None } else { Some((process, about)) }
    }

    /// Returns `None` if it is gone or hides them.
    pub fn counters(&self) -> Option<Counters> {
        self.0.counters()
    }

    /// Returns `None` if it is gone.
    pub fn describe(&self) -> Option<Description> {
        self.0.describe()
    }

    /// Its working folder.
    pub fn folder(&self) -> Option<PathBuf> {
        self.0.folder()
    }
}

/// Whether a write in `folder` moves the writer's counters. It tries one, to a file that has no name.
pub fn count_writes_in(folder: &Path) -> bool {
    let try_write = || {
        let (process, _) = Process::open(std::process::id())?;
        let mut file = system::unnamed_file(folder)?;
        let before = process.counters()?;
        file.write_all(b"x").ok()?;
        Some(process.counters()?.minus(before))
    };
    try_write().is_some_and(|moved| moved.written > 0 && moved.to_disk > 0)
}

/// Sends the end of a file on its way to the disk, so that whoever appends to it next is counted.
pub fn start_writeback(path: &Path) {
    system::start_writeback(path);
}

/// Lets this process hold as many files open as the system allows, since each [`Process`] takes one.
pub fn allow_many_open_files() {
    system::allow_many_open_files();
}
