//! What a system without file events uses. Every scan then looks everywhere.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::system::Listener;
use super::watch::{Event, Interest, Mount, WatchId};

pub const CAN_WATCH: bool = false;

pub enum Notifier {}

impl Notifier {
    pub fn new() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn watch(&self, _: &Path, _: Interest) -> io::Result<WatchId> {
        match *self {}
    }

    pub fn unwatch(&self, _: WatchId) {}

    pub fn drain(&self, _: impl FnMut(WatchId, Event)) {}

    pub fn wait(&self, _: &Listener, _: Duration) {}
}

pub enum MountTable {}

impl MountTable {
    pub fn open() -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn may_have_changed(&self) -> bool {
        match *self {}
    }

    pub fn read(&self) -> io::Result<Vec<Mount>> {
        match *self {}
    }
}

pub fn mount_namespace() -> Option<PathBuf> {
    None
}
