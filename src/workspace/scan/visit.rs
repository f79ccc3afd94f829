//! The folder that a scan is in, and how the names in it are reached.

use std::borrow::Cow;
use std::ffi::CStr;
use std::io::{self, Read};

use super::MAX_FILE_BYTES;
use super::quota::Quota;
use crate::model::RelPath;
use crate::sys::volume::Volume;
use crate::sys::{Folder, Metadata};
use crate::workspace::dirty::Names;
use crate::workspace::listing::{Listing, Slot};
use crate::workspace::read::sqlite::database_of;
use crate::workspace::rules::{Enclosure, Rules, Verdict};

/// The folder that is being scanned.
#[derive(Clone, Copy)]
pub struct Visit<'a> {
    /// This folder, or the nearest above it that is open.
    pub open: &'a Folder,
    /// The way from there to this folder, ending in a slash unless it is empty.
    pub way: &'a [u8],
    pub path: &'a RelPath,
    pub rules: &'a Rules,
    /// Verdicts that depend on git's index must be made again.
    pub recheck: bool,
    /// The verdict on this folder.
    pub verdict: Verdict,
    pub dirty: &'a Names,
    pub enclosure: Option<Enclosure>,
    pub quota: &'a Quota<'a>,
    pub device: u64,
    pub volume: Volume,
}

impl Visit<'_> {
    /// Where a name in this folder lies in the workspace.
    pub fn path_of(&self, slot: &Slot) -> RelPath {
        self.path.join(slot.name.to_bytes())
    }

    /// Whether a name in this folder may have changed, or the database that it goes with.
    pub fn is_dirty(&self, slot: &Slot) -> bool {
        let name = slot.name.to_bytes();
        self.dirty.contains(name) || database_of(name).is_some_and(|database| self.dirty.contains(database))
    }

    /// The path from the open folder to a name in this one.
    pub fn way_to<'a>(&self, name: &'a CStr) -> Cow<'a, [u8]> {
        if self.way.is_empty() { name.to_bytes().into() } else { [self.way, name.to_bytes()].concat().into() }
    }

    pub fn metadata_of(&self, name: &CStr) -> io::Result<Metadata> {
        self.open.metadata_of(&self.way_to(name))
    }

    /// Calls `visit` with each name in it, and whether that is a folder.
    pub fn list(&self, visit: impl FnMut(&CStr, bool)) -> io::Result<()> {
        match self.way.strip_suffix(b"/") {
            Some(way) => self.open.open_folder(way)?.list(visit),
            None => self.open.list(visit),
        }
    }

    /// Whether the volume finds `name` in this folder, which may spell it in another case.
    pub fn has(&self, listing: &Listing, name: &CStr) -> bool {
        let is_alike = |slot: &Slot| slot.name.to_bytes().eq_ignore_ascii_case(name.to_bytes());
        listing.slots.iter().any(is_alike) && (listing.has(name) || self.metadata_of(name).is_ok())
    }

    /// Returns `None` for a file that is a symlink or unreadable.
    pub fn read_file(&self, name: &CStr) -> Option<Vec<u8>> {
        let file = self.open.open_file(self.way_to(name)).ok()?;
        let mut text = Vec::with_capacity(4096);
        file.take(MAX_FILE_BYTES).read_to_end(&mut text).ok()?;
        Some(text)
    }
}
