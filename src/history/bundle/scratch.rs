//! A folder inside the store for the one bundle that is being written or read.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Instant;

use crate::base::Base;
use crate::error::{OnPath, Result};
use crate::history::output::Output;
use crate::sys::lock::{self, Access};
use crate::workspace::unfinished::Unfinished;

/// The name of the folder, and of its lock.
const NAME: &str = "bundle";

/// The folder, which goes when this is dropped.
pub struct Scratch {
    pub dir: PathBuf,
    /// Declared before the locks, so that the folder is gone when they are released.
    _folder: Unfinished,
    _own_lock: Option<File>,
    _content_lock: File,
}

impl Scratch {
    /// Waits for any other bundle to be done.
    pub fn new(base: &Base) -> Result<Self> {
        let own_lock = lock::acquire(&base.lock_file(NAME), Access::Exclusive, None)?;
        let content_lock = base.lock_content(Access::Shared, None)?;
        let dir = base.store.dir.join(NAME);
        Output::new(base).tidy_up_on_signals();
        let folder = Unfinished::at(dir.clone()).cannot("create", &dir)?;
        Ok(Self { dir, _folder: folder, _own_lock: own_lock, _content_lock: content_lock })
    }
}

/// Removes the folder, unless it is in use.
pub fn remove_stale(base: &Base) -> Result<()> {
    let Some(_lock) = lock::acquire(&base.lock_file(NAME), Access::Exclusive, Some(Instant::now()))? else {
        return Ok(());
    };
    if let Err(cause) = fs::remove_dir_all(base.store.dir.join(NAME))
        && cause.kind() != io::ErrorKind::NotFound
    {
        tracing::warn!(kind = ?cause.kind(), "cannot remove what an export or import left");
    }
    Ok(())
}
