//! A file beside the store that holds nothing but disk space.
//!
//! SQLite needs room in its log even to delete, so a cleanup on a full disk gives this up first.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::space;
use crate::error::Result;
use crate::store::Store;
use crate::sys;

/// The reserve grows with the store, between these sizes.
const MIN_BYTES: u64 = 4 << 20;
pub const MAX_BYTES: u64 = 16 << 20;

/// Enough for the index of a log of 128 MB.
pub const BYTES_TO_OPEN: u64 = 256 << 10;

fn open(dir: &Path) -> io::Result<File> {
    sys::append_private(&dir.join("reserve"))
}

impl Store {
    /// Brings the reserve to its size, or leaves it as it is if the disk has no room for that.
    pub fn fill_reserve(&self) -> Result<()> {
        let wanted = (space::size(&self.db)? / 8).next_multiple_of(MIN_BYTES).clamp(MIN_BYTES, MAX_BYTES);
        let mut file = open(&self.dir)?;
        if file.try_lock().is_err() {
            // Another process is filling it.
            return Ok(());
        }
        let length = file.metadata()?.len();
        // Zeros would take no room on a file system that compresses.
        let noise = blake3::Hasher::new().update(&length.to_le_bytes()).finalize_xof();
        let mut missing = io::BufReader::with_capacity(1 << 20, noise.take(wanted.saturating_sub(length)));
        if io::copy(&mut missing, &mut file).is_err() {
            file.set_len(length)?;
        }
        Ok(())
    }

    /// Frees the reserve. No other process fills it again until the result is dropped.
    pub fn give_up_reserve(&self) -> Result<File> {
        let file = open(&self.dir)?;
        file.lock()?;
        file.set_len(0)?;
        Ok(file)
    }
}

/// Frees enough of the reserve in `dir` to open the store. Returns false if there is none.
pub fn give_a_little(dir: &Path) -> bool {
    let shorten = || -> io::Result<bool> {
        let file = open(dir)?;
        let length = file.metadata()?.len();
        file.set_len(length.saturating_sub(BYTES_TO_OPEN))?;
        Ok(length > 0)
    };
    shorten().unwrap_or(false)
}
