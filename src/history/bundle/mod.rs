//! Carries sessions between stores: out into a bundle, and in from a bundle or a backup.
//!
//! `pack` writes a bundle. `unpack` takes one in, once `examine` has checked it. Both move the
//! files' `timeline` with `join`, and then each session with `transfer`.

mod arrive;
mod error;
mod examine;
mod join;
mod pack;
mod scratch;
mod timeline;
mod transfer;
mod unpack;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::base::Base;
use crate::error::Result;
use crate::store::Store;

/// Packs sessions into a bundle, and unpacks one into the store.
pub struct Bundler<'a> {
    base: &'a Base,
}

impl<'a> Bundler<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Removes the content that a crashed export or import left in the store's folder.
    pub fn remove_stale_scratch(&self) -> Result<()> {
        scratch::remove_stale(self.base)
    }
}

/// Whether `path` is a bundle, a backup or a store, going by SQLite's header.
pub fn is_bundle(path: &Path) -> bool {
    // As far as the application id.
    let mut header = [0; 72];
    let is_read = File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    // A young store has its application id only in its write-ahead log.
    let is_ours = header.ends_with(b"ckpt") || path == Store::file_in(path.parent().unwrap_or(path));
    is_read && header.starts_with(b"SQLite format 3\0") && is_ours
}

/// Where SQLite keeps the write-ahead log of the database at `path`.
pub fn log_of(path: &Path) -> PathBuf {
    let mut log = path.as_os_str().to_owned();
    log.push("-wal");
    log.into()
}
