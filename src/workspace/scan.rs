//! Finds what differs from the last scan, with one `stat` per file and no reading.
//!
//! A folder is listed, and its names are judged, only if it or its rules have changed. On a volume
//! where its times may not show that, it is listed every time.
//! Files that need reading are left to the caller.

mod allot;
mod borrowed;
mod examine;
mod folders;
mod hints;
mod judge;
mod names;
mod quota;
mod transient;
mod visit;
mod walk;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

pub use folders::Folders;
pub use hints::Hints;

pub use super::MAX_FILE_BYTES;
use super::listing::Listing;
use super::rules::Exceptions;
use crate::error::{Cause, Error, ErrorKind};
use crate::model::{LeftOut, RelPath, State};
use crate::store::listings::Pages;
use crate::sys::volume::Volume;
use crate::sys::{FileId, ScanStart};

/// No more files of a workspace's data are captured.
pub const MAX_DATA_FILES: u64 = 50_000;
/// A workspace with more files of source is declined.
pub const MAX_FILES: u64 = 1_000_000;
/// A workspace with more bytes of source is declined.
pub const MAX_BYTES: u64 = 20 << 30;

#[derive(Debug, thiserror::Error)]
enum ScanError {
    #[error("{} is {}", root.display(), reason.describe())]
    RootLeftOut { root: PathBuf, reason: LeftOut },
    #[error("{0} is not a readable file of UTF-8 text")]
    RulesNotText(RelPath),
    #[error("{0} has lines that end in CR alone")]
    RulesEndInCr(RelPath),
    #[error("the workspace holds more than a million files")]
    TooManyFiles,
    #[error("the workspace holds more than 20 GiB")]
    TooManyBytes,
}

impl Cause for ScanError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::RootLeftOut { .. } => ErrorKind::Permission,
            Self::RulesNotText(_) | Self::RulesEndInCr(_) => ErrorKind::Invalid,
            Self::TooManyFiles | Self::TooManyBytes => ErrorKind::Refused,
        }
    }

    fn hint(&self) -> Option<String> {
        let hint = match self {
            Self::RootLeftOut { .. } => "check its permissions",
            Self::RulesNotText(_) => "save it as UTF-8, and not as a symlink",
            Self::RulesEndInCr(_) => "save it with LF or CRLF line ends",
            Self::TooManyFiles | Self::TooManyBytes => {
                "name its bulky folders in a .ckptignore, or start in a smaller folder"
            }
        };
        Some(hint.into())
    }
}

/// What a scan goes by.
pub struct Scan<'a> {
    pub root: &'a Path,
    pub listings: &'a HashMap<RelPath, Pages>,
    pub exceptions: &'a Exceptions,
    /// `None` looks everywhere.
    pub hints: Option<&'a Hints>,
    /// Files to read whatever their stat says.
    pub reread: &'a HashSet<RelPath>,
    /// The last scan was cut short, so its verdicts may be older than git's index.
    pub recheck: bool,
    /// Data that had no room is measured again.
    pub reconsiders_room: bool,
    /// The store's folder, which must not capture itself.
    pub store: FileId,
    pub start: ScanStart,
    pub deadline: Option<Instant>,
}

/// Why a scan has no result.
pub enum Halt {
    /// Something changed that reaches further than the hints.
    HintsFallShort,
    /// The hints would do if they had all of this folder.
    NamesFallShort(RelPath),
    DamagedListing,
    OutOfTime,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<ScanError> for Halt {
    fn from(error: ScanError) -> Self {
        Self::Failed(error.into())
    }
}

/// A file that may have new content.
pub struct Unread {
    /// Its position in its folder's listing.
    pub slot: usize,
    pub size: u64,
}

/// A folder whose listing has changed.
pub struct Changed<'a> {
    pub path: RelPath,
    pub listing: Listing<'a>,
    /// Names came or went, or it is another folder than before.
    pub has_new_names: bool,
    /// `false` while a scan keeps it only to count its data.
    differs: bool,
    volume: Volume,
    /// What is known about names in it without reading them.
    pub states: Vec<(RelPath, State)>,
    pub unread: Vec<Unread>,
    /// Files that stay left out, unread, and were written since the last scan.
    pub rewritten_unread: Vec<(RelPath, LeftOut)>,
}

impl<'a> Changed<'a> {
    /// A folder in which nothing has been found yet.
    pub fn new(path: RelPath, listing: Listing<'a>) -> Self {
        Self {
            path,
            listing,
            has_new_names: false,
            differs: true,
            volume: Volume::Unknown,
            states: Vec::new(),
            unread: Vec::new(),
            rewritten_unread: Vec::new(),
        }
    }

    /// Where the name at a position in the listing lies in the workspace.
    pub fn path_of(&self, slot: usize) -> RelPath {
        self.path.join(self.listing.slots[slot].name.to_bytes())
    }

    /// Whether `path`, which is listed in this folder, is data.
    pub fn is_data(&self, path: &RelPath) -> bool {
        self.listing.find_bytes(path.name()).is_some_and(|slot| self.listing.slots[slot].verdict.is_data())
    }

    /// Frees it from the cached listing that its names point into.
    pub fn into_owned(self) -> Changed<'static> {
        let Self { path, listing, has_new_names, differs, volume, states, unread, rewritten_unread } = self;
        Changed {
            path,
            listing: listing.into_owned(),
            has_new_names,
            differs,
            volume,
            states,
            unread,
            rewritten_unread,
        }
    }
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
    /// The data that has turned out to have no room.
    pub refused: Vec<RelPath>,
    /// The folders of data that are left out, perhaps after some of their subfolders were scanned.
    given_up: Vec<RelPath>,
    /// The repositories and database servers' folders that are taken.
    pub wholes: Vec<RelPath>,
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;
    use crate::sys::{Folder, Metadata};
    use crate::workspace::git::Git;
    use crate::workspace::listing::Paged;
    use crate::workspace::rules::Rules;

    /// Scans `root`, brings `listings` up to date, and returns the files that were rewritten unread.
    fn rewritten_unread(root: &Path, listings: &mut HashMap<RelPath, Pages>) -> Vec<String> {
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
            reconsiders_room: false,
            store: Metadata::of(&probe).unwrap().id,
            start: ScanStart::now(&probe).unwrap(),
            deadline: None,
        };
        let rules = Rules::new(Git::at(root), &exceptions);
        let Ok(found) = scan.run(&Folder::open(root).unwrap(), &rules) else { panic!("it halted") };
        let mut rewritten = Vec::new();
        for folder in found.changed {
            let Some(Paged::Filled { page, .. }) = folder.listing.to_pages().pop() else { panic!("no page") };
            listings.insert(folder.path, Pages { read: vec![page], are_partial: false });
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
        assert_eq!(rewritten_unread(root, &mut listings), ["app.db turned_off", "huge too_large"]);
        assert_eq!(rewritten_unread(root, &mut listings), [""; 0]);
    }
}
