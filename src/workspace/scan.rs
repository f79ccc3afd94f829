//! Finds what differs from the last scan, with one `stat` per file and no reading.
//!
//! A folder is listed, and its names are judged, only if it or its rules have changed. On a volume
//! where its times may not show that, it is listed every time.
//! Files that need reading are left to the caller.

mod walk;

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::Instant;

use rustix::fs::Stat;

use super::listing::Listing;
use super::rules::Exceptions;
use crate::error::Error;
use crate::model::{LeftOut, RelPath, State};
use crate::sys::ScanStart;

/// A larger file is left out.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
/// A workspace with more files is declined.
pub const MAX_FILES: u64 = 1_000_000;
/// A workspace with more bytes is declined.
pub const MAX_BYTES: u64 = 20 << 30;

/// The folders that can have changed.
#[derive(Default)]
pub struct Hints {
    dirty: HashSet<RelPath>,
    /// The dirty folders, and those that lead to them.
    visit: HashSet<RelPath>,
}

impl Hints {
    /// The folders whose listings a hinted scan needs.
    pub fn folders(&self) -> impl Iterator<Item = &RelPath> {
        self.visit.iter()
    }
}

impl FromIterator<RelPath> for Hints {
    fn from_iter<T: IntoIterator<Item = RelPath>>(dirty: T) -> Self {
        let dirty: HashSet<RelPath> = dirty.into_iter().collect();
        let above = dirty.iter().flat_map(RelPath::ancestors);
        Self { visit: above.chain(dirty.iter().cloned()).chain([RelPath::ROOT]).collect(), dirty }
    }
}

/// What a scan goes by.
pub struct Scan<'a> {
    pub root: &'a Path,
    pub listings: &'a HashMap<RelPath, Vec<u8>>,
    pub exceptions: &'a Exceptions,
    /// `None` looks everywhere.
    pub hints: Option<&'a Hints>,
    /// Files to read whatever their stat says.
    pub reread: &'a HashSet<RelPath>,
    /// The last scan was cut short, so its verdicts may be older than git's index.
    pub recheck: bool,
    /// The store's folder, which must not capture itself.
    pub store: &'a Stat,
    pub start: ScanStart,
    pub deadline: Option<Instant>,
}

/// Why a scan has no result.
pub enum Halt {
    /// Something changed that reaches further than the hints.
    HintsFallShort,
    DamagedListing,
    OutOfTime,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// A folder whose listing has changed.
pub struct Changed<'a> {
    pub path: RelPath,
    pub listing: Listing<'a>,
    /// Names came or went, or it is another folder than before.
    pub relisted: bool,
    /// What is known about names in it without reading them.
    pub states: Vec<(RelPath, State)>,
    /// The slots of the files to read, with their sizes.
    pub unread: Vec<(usize, u64)>,
    /// Files that stay left out, as ignored or too large, and were written since the last scan.
    pub rewritten_unread: Vec<(RelPath, LeftOut)>,
}

/// What a scan found.
#[derive(Default)]
pub struct Found<'a> {
    /// Each folder comes before those inside it.
    pub changed: Vec<Changed<'a>>,
    /// The folders that were looked at, for a watcher to watch.
    pub visited: Vec<RelPath>,
    /// The names in those folders.
    pub names: u64,
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};
    use std::os::fd::AsFd;

    use super::*;
    use crate::sys;
    use crate::workspace::git::Git;
    use crate::workspace::rules::Rules;

    /// Scans `root`, brings `listings` up to date, and returns the files that were rewritten unread.
    fn rewritten_unread(root: &Path, listings: &mut HashMap<RelPath, Vec<u8>>) -> Vec<String> {
        let exceptions = Exceptions::default();
        let probe = tempfile::tempfile().unwrap();
        let earlier = listings.clone();
        let scan = Scan {
            root,
            listings: &earlier,
            exceptions: &exceptions,
            hints: None,
            reread: &HashSet::new(),
            recheck: false,
            store: &rustix::fs::fstat(&probe).unwrap(),
            start: ScanStart::now(&probe).unwrap(),
            deadline: None,
        };
        let rules = Rules::new(Git::at(root), &exceptions);
        let Ok(found) = scan.run(sys::open_root(root).unwrap().as_fd(), &rules) else { panic!("it halted") };
        let mut rewritten = Vec::new();
        for folder in found.changed {
            listings.insert(folder.path, folder.listing.to_bytes());
            rewritten.extend(folder.rewritten_unread.iter().map(|(path, reason)| format!("{path} {reason}")));
        }
        rewritten
    }

    #[test]
    fn a_write_to_a_file_that_is_left_out_is_reported_once() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        let set_size = |name, size| File::create(root.join(name)).unwrap().set_len(size).unwrap();
        let mut listings = HashMap::new();
        fs::write(root.join(".gitignore"), "*.db\n*.log\n").unwrap();
        for name in ["app.db", "app.log", "still.db"] {
            set_size(name, 1);
        }
        set_size("huge", MAX_FILE_BYTES + 1);
        assert_eq!(rewritten_unread(root, &mut listings), [""; 0]);

        for name in ["app.db", "app.log", "new.db"] {
            set_size(name, 2);
        }
        set_size("huge", MAX_FILE_BYTES + 2);
        assert_eq!(rewritten_unread(root, &mut listings), ["app.db ignored", "huge too_large"]);
        assert_eq!(rewritten_unread(root, &mut listings), [""; 0]);
    }
}
