//! Folders of half-written copies. They hold private content, so none may outlive its command.
//!
//! One goes when it is dropped, and also when Ctrl-C, SIGTERM or SIGHUP ends the program. One that
//! SIGKILL or a power cut left is removed by the next command that makes one beside it.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::apply::TEMPORARY_PREFIX;
use crate::error::{Error, Result};
use crate::sys;

/// Those that exist. While this is held, no signal ends the program.
static FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn folders() -> MutexGuard<'static, Vec<PathBuf>> {
    FOLDERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An owner-only folder that is removed with all that is in it.
pub struct Unfinished {
    path: PathBuf,
    /// Tells other processes that it is not abandoned.
    _lock: Option<File>,
}

impl Unfinished {
    /// Makes the folder `path`, in the place of any other. The caller keeps other processes away.
    pub fn at(path: PathBuf) -> Result<Self> {
        let mut folders = folders();
        remove(&path);
        DirBuilder::new().mode(0o700).create(&path).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => Error::new("its folder does not exist").with_hint("check the name"),
            _ => cause.into(),
        })?;
        folders.push(path.clone());
        Ok(Self { path, _lock: None })
    }

    /// Makes a folder in `parent`, under a name that scans pass over.
    pub fn inside(parent: &Path) -> Result<Self> {
        remove_abandoned(parent);
        loop {
            let mut folder = Self::at(parent.join(format!("{TEMPORARY_PREFIX}{}", uuid::Uuid::new_v4())))?;
            // On a volume without such locks, nobody can take it for abandoned either.
            folder._lock = File::open(&folder.path).ok().filter(|lock| lock.lock().is_ok());
            // Another process may have done so just before it was locked.
            if folder.path.try_exists()? {
                return Ok(folder);
            }
        }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Has `publish` move the finished copy to its place. A signal waits until that is done.
    pub fn finish<T>(self, publish: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
        let _folders = folders();
        publish(&self.path)
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let mut folders = folders();
        remove(&self.path);
        folders.retain(|path| *path != self.path);
    }
}

/// From now on, a signal that ends this process first removes its unfinished folders.
pub fn remove_on_signals() {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        let fatal = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| !sys::is_ignored(*signal));
        let Ok(mut signals) = Signals::new(fatal) else { return };
        std::thread::spawn(move || {
            let Some(signal) = signals.forever().next() else { return };
            // Held to the end, so that a thread whose folder vanishes waits and reports no error.
            let folders = folders();
            folders.iter().for_each(|path| remove(path));
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        });
    });
}

fn remove(folder: &Path) {
    // Other threads may still be adding files. They stop once a folder of theirs is gone.
    for _ in 0..1000 {
        if !fs::remove_dir_all(folder).is_err_and(|cause| cause.kind() == ErrorKind::DirectoryNotEmpty) {
            return;
        }
    }
}

/// Removes this user's unfinished folders in `parent` whose process has died.
fn remove_abandoned(parent: &Path) {
    let Ok(entries) = fs::read_dir(parent) else { return };
    let user = rustix::process::geteuid().as_raw();
    for entry in entries.flatten() {
        // What a rewind stages under such a name is never a folder.
        if entry.file_name().as_encoded_bytes().starts_with(TEMPORARY_PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|about| about.is_dir() && about.uid() == user)
            && let Ok(folder) = File::open(entry.path())
            && folder.try_lock().is_ok()
        {
            remove(&entry.path());
        }
    }
}
