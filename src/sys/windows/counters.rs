//! No counters are read here, so no command is observed.

use std::path::{Path, PathBuf};

use crate::sys::counters::{Counters, Description};

pub const HAS_PARTIAL_COUNTERS: bool = false;

pub enum Process {}

impl Process {
    pub fn open_if_ours(_: u32) -> Option<Self> {
        None
    }

    pub fn counters(&self) -> Option<Counters> {
        match *self {}
    }

    pub fn describe(&self) -> Option<Description> {
        match *self {}
    }

    pub fn folder(&self) -> Option<PathBuf> {
        match *self {}
    }
}

pub fn newest_process_id() -> Option<u32> {
    None
}

pub fn process_ids() -> Vec<u32> {
    Vec::new()
}

pub fn start_writeback(_: &Path) {}

pub fn allow_many_open_files() {}
