//! Sending a file to the disk early.

use std::fs::File;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

use crate::sys::system::write_back;

pub fn start_writeback(path: &Path) {
    let Ok(about) = path.symlink_metadata() else { return };
    if !about.is_file() || about.len() == 0 {
        return;
    }
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    if let Ok(file) = rustix::fs::open(path, flags, Mode::empty()) {
        write_back(&File::from(file), about.len());
    }
}
