//! Hearing of changes to folders and to mounts, on a system that reports them all.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::socket::Listener;
use super::system;
use crate::fail_point;

/// Whether this system can watch at all. If not, nothing in this file can be made.
pub fn is_supported() -> bool {
    system::CAN_WATCH && !fail_point::pretend("macos")
}

/// One watched file or folder.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct WatchId(pub(super) i32);

/// What is heard from a watch.
#[derive(Clone, Copy)]
pub enum Interest {
    /// A file is written, or its times are set.
    Touches,
    /// A name leaves a folder.
    Removals,
    /// Anything in a folder changes. The path must not be a symlink.
    AllChanges,
}

/// What happened at a watch.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Event<'a> {
    /// Something happened to a name in the folder.
    Entry { name: &'a [u8], is_folder: bool, action: Action },
    /// A file in the folder was closed, and may have been written through a memory map.
    Closed { name: &'a [u8] },
    /// A change to what is watched itself.
    Changed,
    /// What was watched is gone.
    Ended,
    /// Events were dropped, here or at any other watch.
    Overflow,
}

/// What happened to a name. The two halves of a move have the same number.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub enum Action {
    Created,
    Removed,
    MovedOut(u32),
    MovedIn(u32),
    Written,
    /// It got another mode, owner or time.
    Described,
}

/// A set of watches, whose events arrive in order on one queue.
pub struct Notifier(system::Notifier);

impl Notifier {
    /// Starts with nothing watched.
    pub fn new() -> io::Result<Self> {
        system::Notifier::new().map(Self)
    }

    /// Starts a watch. One file or folder has one id, by whatever path it is reached.
    pub fn watch(&self, path: &Path, interest: Interest) -> io::Result<WatchId> {
        self.0.watch(path, interest)
    }

    /// Ends a watch, unless it has ended by itself.
    pub fn unwatch(&self, watch: WatchId) {
        self.0.unwatch(watch);
    }

    /// Calls `take` with each event that is waiting.
    pub fn drain(&self, take: impl FnMut(WatchId, Event)) {
        self.0.drain(take);
    }

    /// Waits at most `time` for an event, or for a caller at `listener`.
    pub fn wait(&self, listener: &Listener, time: Duration) {
        self.0.wait(&listener.listener, time);
    }
}

/// Something that is mounted.
#[derive(PartialEq, Eq)]
pub struct Mount {
    pub point: PathBuf,
    /// Differs if something else is mounted at the same point.
    pub(super) description: Vec<u8>,
}

/// The system's list of mounts.
pub struct MountTable(system::MountTable);

impl MountTable {
    /// Starts to listen for changes to it.
    pub fn open() -> io::Result<Self> {
        system::MountTable::open().map(Self)
    }

    /// Whether a mount may have come or gone since this was last asked.
    pub fn may_have_changed(&self) -> bool {
        self.0.may_have_changed()
    }

    /// What is mounted now.
    pub fn read(&self) -> io::Result<Vec<Mount>> {
        self.0.read()
    }
}

/// Differs between processes that may see other files at the same paths.
pub fn mount_namespace() -> Option<PathBuf> {
    system::mount_namespace()
}
