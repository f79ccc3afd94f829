//! Takes a snapshot: scans, stores what is new, and commits the differences.
//!
//! A snapshot that is cut short keeps its progress, but is not complete, and no checkpoint
//! ever points at it.

use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::os::fd::AsFd;
use std::time::Instant;

use super::background::Job;
use super::capture::Capture;
use super::timeline::Timeline;
use super::{Ckpt, WorkspaceLock, locate};
use crate::error::{Error, OnPath, Result};
use crate::model::{Claim, ClaimKind, Mark, RelPath, SnapshotId, Time};
use crate::store::{listings, snapshots, versions, workspaces};
use crate::workspace::git::Git;
use crate::workspace::listing::{Listing, Slot};
use crate::workspace::os::{self, ScanStart};
use crate::workspace::rules::{Exceptions, Patterns, Rules};
use crate::workspace::scan::{Halt, Hints, Scan};
use crate::workspace::watcher::{self, Watcher};

/// Where a scan looks.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Reach {
    /// Where the watcher saw changes, or else everywhere.
    #[default]
    Changed,
    Everywhere,
    /// Only at the wanted paths, which ckpt has just written itself.
    Written,
}

#[derive(Default)]
pub struct SnapshotOptions {
    pub deadline: Option<Instant>,
    pub reach: Reach,
    /// Paths to capture even if they are ignored.
    pub wanted: Vec<RelPath>,
    /// Files to read whatever their stat says.
    pub reread: HashSet<RelPath>,
    /// It serves a rewind, which may be how the user frees a full disk.
    pub urgent: bool,
    /// A call that waited for permission, and when it began to run. What changed earlier is unsure.
    pub late_start: Option<(Claim, Time)>,
}

impl Ckpt {
    /// Returns the snapshot that holds the workspace as it is now.
    pub(crate) fn snapshot(&self, lock: &WorkspaceLock, options: &SnapshotOptions) -> Result<SnapshotId> {
        let (db, workspace) = (&self.store.db, &lock.workspace);
        if locate::is_off_limits(&workspace.path) {
            return Err(Error::new("ckpt never records the files of / or of the home folder")
                .with_hint("start in a project's own folder"));
        }
        let root = os::open_root(&workspace.path).map_err(|error| {
            error.with_hint("if it was moved, run `ckpt relink OLD_PATH` in its new place")
        })?;
        let claims = self.live_claims(workspace)?;
        let named = claims
            .iter()
            .filter(|claim| claim.kind == ClaimKind::Call)
            .filter_map(|claim| claim.paths.as_ref())
            .flatten();
        let wanted: Vec<RelPath> = named.chain(&options.wanted).cloned().collect();
        let mut exceptions = Exceptions {
            include: Patterns::from_lines(&self.settings.capture.include),
            forgotten: Patterns::from_lines(workspaces::marked(db, workspace.id, Mark::Forgotten)?),
            wanted: workspaces::marked(db, workspace.id, Mark::Wanted)?,
        };
        exceptions.wanted.extend(wanted.iter().cloned());

        let last = snapshots::at(db, workspace.id, SnapshotId::LATEST)?;
        let settled = last.as_ref().filter(|last| last.complete).map(|last| last.id);
        let start = ScanStart::now(&lock.file).cannot("write in", &self.store.dir)?;
        let mut watcher = (self.settings.capture.watcher.then_some(rustix::fs::fstat(&root)?.st_ino))
            .and_then(|inode| Watcher::ask(&self.watcher_address(workspace), inode, settled));
        let reported = watcher.as_mut().and_then(|watcher| watcher.dirty.take());
        let mut hints = match options.reach {
            Reach::Changed => reported,
            Reach::Everywhere => None,
            Reach::Written => settled.map(|_| reported.unwrap_or_default()),
        }
        .map(|dirty| {
            let touched = wanted.iter().flat_map(|path| [path.parent(), path.clone()]);
            Result::<Hints>::Ok(
                dirty.into_iter().chain(touched).chain(listings::unsettled(db, workspace.id)?).collect(),
            )
        })
        .transpose()?;

        let git = Git::at(&workspace.path);
        let head = git.head();
        let rules = Rules::new(git, &exceptions);
        let store = rustix::fs::stat(&self.store.dir)?;
        let mut timeline = Timeline::new(self, workspace, last, head, claims, &exceptions)?;
        timeline.late_start = options.late_start.as_ref();
        loop {
            let listings = self.listings(workspace.id, &mut hints)?;
            let scan = Scan {
                root: &workspace.path,
                listings: &listings,
                exceptions: &exceptions,
                hints: hints.as_ref(),
                reread: &options.reread,
                recheck: settled.is_none(),
                store: &store,
                start,
                deadline: options.deadline,
            };
            let mut found = match scan.run(root.as_fd(), &rules) {
                Ok(found) => found,
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::OutOfTime) => return Err(self.out_of_time(lock)),
                Err(halt) => {
                    if matches!(halt, Halt::DamagedListing) {
                        self.store.write(|db| listings::remove_tree(db, workspace.id, &RelPath::ROOT))?;
                    }
                    hints = None;
                    continue;
                }
            };
            let capture =
                Capture { ckpt: self, root: root.as_fd(), start, options }.run(&mut found.changed)?;
            if watcher.is_some() {
                timeline.suspect(capture.rewritten);
            }
            let id = timeline.commit(&found.changed, capture.complete)?;
            if !capture.complete {
                return Err(self.out_of_time(lock));
            }
            match watcher {
                Some(watcher) => watcher.confirm(id, &found.visited, hints.is_none()),
                None if self.settings.capture.watcher
                    && found.names >= watcher::WORTHWHILE_FILES
                    && watcher::can_watch(&workspace.path) =>
                {
                    self.start(Job::Watch, &workspace.path);
                }
                None => {}
            }
            return Ok(id);
        }
    }

    fn out_of_time(&self, lock: &WorkspaceLock) -> Error {
        self.start(Job::Scan, &lock.workspace.path);
        Error::new("the snapshot ran out of time")
            .with_hint("it goes on in the background; a .ckptignore leaves bulky folders out")
    }

    /// Loads the listings that a scan needs. If they have to be rebuilt, the hints are void.
    fn listings(&self, workspace: i64, hints: &mut Option<Hints>) -> Result<HashMap<RelPath, Vec<u8>>> {
        let loaded: HashMap<RelPath, Vec<u8>> = self.store.read(|db| match hints {
            None => listings::all(db, workspace),
            Some(hints) => {
                let load = |folder: &RelPath| {
                    listings::get(db, workspace, folder).map(|data| Some((folder.clone(), data?))).transpose()
                };
                hints.folders().filter_map(load).collect()
            }
        })?;
        if loaded.contains_key(&RelPath::ROOT) {
            return Ok(loaded);
        }
        *hints = None;
        let mut folders: HashMap<RelPath, Listing> = HashMap::new();
        for (path, state) in versions::below(&self.store.db, workspace, &RelPath::ROOT, SnapshotId::LATEST)? {
            let name = CString::new(path.name()).map_err(Error::damaged)?;
            folders.entry(path.parent()).or_default().slots.push(Slot::new(name, state.is_folder()));
        }
        let rebuilt: HashMap<_, _> =
            folders.into_iter().map(|(path, listing)| (path, listing.to_bytes())).collect();
        if !rebuilt.is_empty() {
            self.store.write(|db| {
                rebuilt.iter().try_for_each(|(path, data)| listings::put(db, workspace, path, data, true))
            })?;
        }
        Ok(rebuilt)
    }
}
