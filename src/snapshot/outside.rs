//! Finds what is at the paths that calls have named outside all workspaces.
//!
//! They belong to one workspace at the root of the file system, which is never scanned. Its timeline has
//! only those paths and the folders above them, all as data.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::CString;
use std::fs;
use std::path::Path;

use super::{Reach, SnapshotOptions};
use crate::base::Base;
use crate::error::{Error, Result};
use crate::locate::{self, Unkept};
use crate::model::{Claim, ClaimKind, Harm, LeftOut, RelPath, State, When, Workspace};
use crate::store::upkeep::{content, forget};
use crate::store::{Tx, versions, workspaces};
use crate::sys::{FileKind, Folder, Metadata, Obstacle};
use crate::workspace::listing::{Listing, Slot};
use crate::workspace::rules::{Exceptions, PathSet, Verdict};
use crate::workspace::scan::{Changed, MAX_DATA_FILES, Unread};
use crate::workspace::{MAX_FILE_BYTES, git, read, rebuildable, whole};

/// The paths that a snapshot looks at.
pub struct Targets {
    /// Each with what a command does to all that is in it, if it is a folder.
    paths: BTreeMap<RelPath, Option<Harm>>,
}

impl Targets {
    pub fn of(claims: &[Claim], options: &SnapshotOptions) -> Self {
        let mut paths = BTreeMap::new();
        for path in claims.iter().flat_map(|claim| claim.paths.iter().flatten()).chain(&options.wanted) {
            paths.insert(path.clone(), None);
        }
        // No snapshot comes here between calls, so what an ended call named would never be dropped.
        let standing = claims.iter().filter(|claim| claim.kind != ClaimKind::Afterwards);
        for named in standing.flat_map(|claim| &claim.named).chain(&options.named) {
            paths.insert(named.path.clone(), Some(named.harm));
        }
        paths.remove(&RelPath::ROOT);
        Self { paths }
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty()
    }
}

#[derive(Clone, Copy)]
enum Found {
    /// A file or symlink of this size.
    Unread(u64),
    Known(State),
}

pub struct Finder<'a> {
    base: &'a Base,
    workspace: &'a Workspace,
    root: &'a Folder,
    exceptions: &'a Exceptions,
    /// It looks at what a rewind has just written.
    follows_a_rewind: bool,
    unkept: Unkept,
    found: BTreeMap<RelPath, Found>,
}

impl<'a> Finder<'a> {
    pub fn new(
        base: &'a Base,
        workspace: &'a Workspace,
        root: &'a Folder,
        exceptions: &'a Exceptions,
        options: &SnapshotOptions,
    ) -> Self {
        let follows_a_rewind = options.reach == Reach::Written;
        Self {
            base,
            workspace,
            root,
            exceptions,
            follows_a_rewind,
            unkept: Unkept::new(base),
            found: BTreeMap::new(),
        }
    }

    /// Returns the folders that hold the targets, in the form that a scan gives them.
    pub fn find(mut self, targets: &Targets) -> Result<Vec<Changed<'static>>> {
        for (path, harm) in &targets.paths {
            if !self.look_along(path) {
                continue;
            }
            match harm {
                Some(harm) => self.look_inside(path, *harm)?,
                None => self.note_strangers_in(path)?,
            }
        }
        let mut folders: BTreeMap<RelPath, Changed> = BTreeMap::new();
        for (path, found) in self.found {
            let folder = folders
                .entry(path.parent())
                .or_insert_with(|| Changed::new(path.parent(), Listing::default()));
            folder.has_new_names = true;
            let name = CString::new(path.name()).map_err(Error::damaged)?;
            match found {
                Found::Unread(size) => folder.unread.push(Unread { slot: folder.listing.slots.len(), size }),
                Found::Known(state) => folder.states.push((path, state)),
            }
            let is_folder = matches!(found, Found::Known(State::Folder(_)));
            folder.listing.slots.push(Slot { verdict: Verdict::Borrowed, ..Slot::new(name, is_folder) });
        }
        Ok(folders.into_values().collect())
    }

    /// Looks at `path` and the folders that lead to it. Returns whether it is a folder.
    fn look_along(&mut self, path: &RelPath) -> bool {
        let mut reached = RelPath::ROOT;
        for name in path.names() {
            reached = reached.join(name);
            let found = match self.look_at(&reached) {
                // What has taken the place of a folder was never named, so it is not read.
                Found::Unread(_) if reached != *path => Found::Known(State::LeftOut(LeftOut::Unnamed)),
                found => found,
            };
            if reached == *path || !self.found.contains_key(&reached) {
                self.found.insert(reached.clone(), found);
            }
            if !matches!(found, Found::Known(State::Folder(_))) {
                return false;
            }
        }
        true
    }

    fn look_at(&self, path: &RelPath) -> Found {
        let left_out = |reason| Found::Known(State::LeftOut(reason));
        let file = match Metadata::at_link(&self.workspace.path.join(path)) {
            Ok(file) => file,
            Err(cause) if Obstacle::of(&cause) == Obstacle::Missing => return Found::Known(State::Absent),
            Err(_) => return left_out(LeftOut::Unreadable),
        };
        let is_folder = file.kind == FileKind::Folder;
        let is_of_repository = whole::repository_around(path).is_some();
        match file.kind {
            _ if git::is_reserved(path.name()) && !self.takes_repository(path) => {
                left_out(LeftOut::Repository)
            }
            _ if self.exceptions.forgotten.selects(path, is_folder) => left_out(LeftOut::Forgotten),
            FileKind::File if is_of_repository && whole::is_lock(path) => left_out(LeftOut::Transient),
            _ if !is_of_repository && self.unkept.is_excluded(path, is_folder) => left_out(LeftOut::Excluded),
            FileKind::Folder => Found::Known(State::Folder(file.permissions())),
            FileKind::Special => left_out(LeftOut::Special),
            FileKind::InCloud => left_out(LeftOut::InCloud),
            _ if file.size > MAX_FILE_BYTES => left_out(LeftOut::TooLarge),
            FileKind::File | FileKind::Link => Found::Unread(file.size),
        }
    }

    /// Whether `path` is a `.git` that a command is about to delete, or that a rewind has just made.
    fn takes_repository(&self, path: &RelPath) -> bool {
        let is_in_danger = self.exceptions.named_for_deletion.has_at_or_above(path);
        whole::repository_around(path).as_ref() == Some(path)
            && (is_in_danger || self.follows_a_rewind)
            && !self.unkept.is_named_by_rules(path, true)
    }

    /// Looks at all that is in a folder, the outermost first, as far as the limit goes.
    fn look_inside(&mut self, top: &RelPath, harm: Harm) -> Result<()> {
        let mut inside: BTreeMap<RelPath, Found> = BTreeMap::new();
        let mut waiting = VecDeque::from([top.clone()]);
        while let Some(folder) = waiting.pop_front() {
            let Some(names) = self.names_in(&folder)? else {
                inside.insert(folder, Found::Known(State::LeftOut(LeftOut::Unreadable)));
                continue;
            };
            if (inside.len() + names.len()) as u64 > MAX_DATA_FILES {
                // Nobody knows which few of so many files such a command means.
                if harm == Harm::Thins {
                    return Ok(());
                }
                inside.insert(folder, Found::Known(State::LeftOut(LeftOut::NoRoom)));
                continue;
            }
            for path in names {
                let found = self.look_at(&path);
                if matches!(found, Found::Known(State::Folder(_))) {
                    waiting.push_back(path.clone());
                }
                inside.insert(path, found);
            }
        }
        for (path, _) in versions::below(&self.base.store.db, self.workspace.id, top, When::Latest)? {
            let folder = path.parent();
            let was_listed = match inside.get(&folder) {
                Some(found) => matches!(found, Found::Known(State::Folder(_))),
                None => folder == *top,
            };
            if was_listed && matches!(self.look_at(&path), Found::Known(State::Absent)) {
                inside.insert(path, Found::Known(State::Absent));
            }
        }
        self.found.extend(inside);
        Ok(())
    }

    /// Returns the paths in a folder that are worth keeping and belong to no workspace, if it can be read.
    fn names_in(&self, folder: &RelPath) -> Result<Option<Vec<RelPath>>> {
        let Ok(entries) = fs::read_dir(self.workspace.path.join(folder)) else { return Ok(None) };
        let is_of_repository = whole::repository_around(folder).is_some();
        let mut paths = Vec::new();
        for entry in entries.flatten() {
            let full = entry.path();
            let path = folder.join(entry.file_name().as_encoded_bytes());
            let is_folder = entry.file_type().is_ok_and(|kind| kind.is_dir());
            let is_passed_over = if is_folder {
                rebuildable::has_marker(&full) || self.is_a_workspace(&full)?
            } else {
                self.is_part_of_a_database(&path)
            };
            if is_of_repository || !is_passed_over && !self.unkept.is_scratch_itself(&full) {
                paths.push(path);
            }
        }
        Ok(Some(paths))
    }

    fn is_a_workspace(&self, folder: &Path) -> Result<bool> {
        Ok(!locate::is_off_limits(folder) && workspaces::at(&self.base.store.db, folder)?.is_some())
    }

    fn is_part_of_a_database(&self, path: &RelPath) -> bool {
        read::sqlite::database_of(path.as_bytes())
            .is_some_and(|database| read::is_database(self.root, database))
    }

    /// An undo may remove a folder that a rewind has made again, so it has to know if others use it now.
    fn note_strangers_in(&mut self, folder: &RelPath) -> Result<()> {
        let Ok(entries) = fs::read_dir(self.workspace.path.join(folder)) else { return Ok(()) };
        for entry in entries.flatten() {
            let path = folder.join(entry.file_name().as_encoded_bytes());
            if versions::recorded(&self.base.store.db, self.workspace.id, &path, When::Latest)?.is_none() {
                self.found.entry(path).or_insert(Found::Known(State::LeftOut(LeftOut::Unnamed)));
                break;
            }
        }
        Ok(())
    }
}

/// Forgets what was captured for calls that were refused or left it as it was, and for sessions that are gone.
/// `claims` are those that stand.
pub fn drop_untouched(tx: &Tx, workspace: &Workspace, claims: &[Claim]) -> Result<()> {
    let named: PathSet = Targets::of(claims, &SnapshotOptions::default()).paths.into_keys().collect();
    let mut touched = Vec::new();
    let mut untouched = Vec::new();
    for (path, is_touched) in versions::paths_and_whether_touched(tx, workspace.id)? {
        if is_touched { touched.push(path) } else { untouched.push(path) }
    }
    let wholes = whole::among(touched.iter().chain(&untouched));
    let touched: PathSet = touched.into_iter().collect();
    // What has taken the place of a whole has many of the same files, and the old one needs those too.
    let touched_wholes: PathSet = wholes.into_iter().filter(|top| touched.has_at_or_below(top)).collect();
    for path in untouched {
        if !touched.has_at_or_below(&path) && !touched_wholes.has_at_or_above(&path) && !named.overlaps(&path)
        {
            content::note_dropped(tx, workspace.id, &path)?;
            forget::erase_path(tx, workspace.id, &path)?;
        }
    }
    Ok(())
}
