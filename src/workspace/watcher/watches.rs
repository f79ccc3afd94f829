//! Turns the system's events into the paths that are dirty, and into sightings for the observer.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use super::trail::Sighting;
use crate::error::Result;
use crate::fail_point;
use crate::model::{RelPath, Touch};
use crate::sys::socket::Listener;
use crate::sys::watch::{Action, Event, Interest, Notifier, WatchId};
use crate::sys::{Folder, Obstacle};
use crate::workspace::dirty::Dirty;
use crate::workspace::rebuildable;

/// Watching more would take more memory than a helper should.
const MAX_FOLDERS: usize = 100_000;

/// No more new folders than this are watched before a scan has said that they are captured.
const MAX_ON_TRIAL: usize = 2_000;

/// No more folders can be watched.
pub struct AtLimit;

/// The watches on one workspace.
pub struct Watches<'a> {
    notifier: Rc<Notifier>,
    root: &'a Path,
    cookie: WatchId,
    folders: HashMap<WatchId, Rc<RelPath>>,
    ids: BTreeMap<Rc<RelPath>, WatchId>,
    pub dirty: Dirty,
    /// Folders on volumes that may not report every write, which each scan has to look at.
    pub unwatched: Vec<RelPath>,
    pub saw_cookie: bool,
    /// Events were dropped, so even the paths of the watches may be wrong.
    pub overflowed: bool,
    sightings: Vec<Sighting>,
    /// The first half of the latest move.
    moved_out: Option<(u32, RelPath)>,
    /// The folders that have appeared, each with how its files came to be there.
    appeared: Vec<(RelPath, Touch)>,
    /// New folders that are watched although they may be ignored.
    on_trial: Vec<RelPath>,
}

impl<'a> Watches<'a> {
    /// Starts with no folder watched.
    pub fn new(root: &'a Path, cookie: &Path) -> Result<Self> {
        let notifier = Notifier::new()?;
        let cookie = notifier.watch(cookie, Interest::Touches)?;
        if let Some(above) = root.parent() {
            // Only to wake up if the workspace goes. Its own watch says nothing while a shell is in it.
            let _ = notifier.watch(above, Interest::Removals);
        }
        Ok(Self {
            notifier: Rc::new(notifier),
            root,
            cookie,
            folders: HashMap::new(),
            ids: BTreeMap::new(),
            dirty: Dirty::default(),
            unwatched: Vec::new(),
            saw_cookie: false,
            overflowed: false,
            sightings: Vec::new(),
            moved_out: None,
            appeared: Vec::new(),
            on_trial: Vec::new(),
        })
    }

    /// Watches the folders that a scan has visited, and no longer those on trial that it passed over.
    pub fn settle_on(&mut self, visited: HashSet<RelPath>) -> Result<(), AtLimit> {
        for folder in std::mem::take(&mut self.on_trial) {
            if !visited.contains(&folder) {
                self.forget(&folder);
            }
        }
        visited.into_iter().try_for_each(|folder| self.add(folder))
    }

    /// Watches a folder, unless it is watched already.
    fn add(&mut self, folder: RelPath) -> Result<(), AtLimit> {
        if self.ids.contains_key(&folder) {
            return Ok(());
        }
        let path = self.root.join(&folder);
        if !super::can_watch(&path) {
            self.unwatched.push(folder);
            return Ok(());
        }
        if self.folders.len() >= MAX_FOLDERS || fail_point::pretend("watch-limit") {
            return Err(AtLimit);
        }
        self.dirty.add_folder(folder.clone());
        match self.notifier.watch(&path, Interest::AllChanges).map_err(|cause| Obstacle::of(&cause)) {
            Ok(id) => {
                let folder = Rc::new(folder);
                self.ids.insert(Rc::clone(&folder), id);
                if self.folders.insert(id, folder).is_some() {
                    // The same folder under two paths: it moved just now, or is mounted twice.
                    self.overflowed = true;
                }
                Ok(())
            }
            Err(Obstacle::Missing | Obstacle::NotAFolder | Obstacle::NoAccess) => Ok(()),
            Err(_) => Err(AtLimit),
        }
    }

    /// Waits at most `time` for an event, or for a caller at `listener`.
    pub fn wait(&self, listener: &Listener, time: Duration) {
        self.notifier.wait(listener, time);
    }

    /// Takes in all events that are waiting, and returns whether there were any.
    pub fn drain(&mut self) -> bool {
        let notifier = Rc::clone(&self.notifier);
        let mut had_events = false;
        notifier.drain(|id, event| {
            had_events = true;
            self.take_in(id, event);
        });
        had_events
    }

    /// Returns what has happened since it was last asked. If it `enters_new_folders`, those are
    /// watched at once, and what is in them by then counts as seen.
    pub fn take_sightings(&mut self, enters_new_folders: bool) -> Vec<Sighting> {
        while let Some((folder, touch)) = self.appeared.pop() {
            if enters_new_folders && self.watch_on_trial(&folder) {
                self.note_contents(&folder, touch);
            }
        }
        std::mem::take(&mut self.sightings)
    }

    /// Returns whether it has begun to watch the folder.
    fn watch_on_trial(&mut self, folder: &RelPath) -> bool {
        let is_hardly_captured = rebuildable::has_known_name(folder) || folder.name() == b".git";
        if is_hardly_captured || self.on_trial.len() >= MAX_ON_TRIAL || self.ids.contains_key(folder) {
            return false;
        }
        let path = self.root.join(folder);
        if !super::can_watch(&path) {
            return false;
        }
        let Ok(id) = self.notifier.watch(&path, Interest::AllChanges) else { return false };
        // It has moved just now, and the event is still to come.
        if self.folders.contains_key(&id) {
            return false;
        }
        self.dirty.add_folder(folder.clone());
        self.on_trial.push(folder.clone());
        let folder = Rc::new(folder.clone());
        self.ids.insert(Rc::clone(&folder), id);
        self.folders.insert(id, folder);
        true
    }

    fn note_contents(&mut self, folder: &RelPath, touch: Touch) {
        let Ok(open) = Folder::open(&self.root.join(folder)) else { return };
        // What cannot be listed is judged like any change of which no event told.
        let _ = open.list(|name, is_folder| {
            let path = folder.join(name.to_bytes());
            if is_folder {
                self.appeared.push((path.clone(), touch));
            }
            self.sightings.push(Sighting::Touched(path, if is_folder { Touch::Other } else { touch }));
        });
    }

    fn take_in(&mut self, id: WatchId, event: Event) {
        if matches!(event, Event::Overflow) {
            self.overflowed = true;
        }
        if id == self.cookie {
            self.saw_cookie = true;
        }
        let Some(folder) = self.folders.get(&id).cloned() else { return };
        match event {
            Event::Entry { name, is_folder, action } => {
                let path = folder.join(name);
                if is_folder {
                    self.follow_subfolder(&path, action);
                }
                self.dirty.add_path(&path);
                let sighting = self.sighting(path, action);
                self.sightings.push(sighting);
            }
            Event::Closed { name } => self.dirty.add_path(&folder.join(name)),
            Event::Ended => self.forget(&folder),
            Event::Changed | Event::Overflow => self.dirty.add_folder(RelPath::clone(&folder)),
        }
    }

    fn follow_subfolder(&mut self, path: &RelPath, action: Action) {
        match action {
            Action::Written | Action::Described => return,
            Action::Created => self.appeared.push((path.clone(), Touch::Written)),
            Action::MovedIn(_) => self.appeared.push((path.clone(), Touch::MovedIn)),
            Action::Removed | Action::MovedOut(_) => {}
        }
        self.forget(path);
    }

    fn sighting(&mut self, path: RelPath, action: Action) -> Sighting {
        match action {
            Action::Written => Sighting::Touched(path, Touch::Written),
            Action::Created | Action::Removed | Action::Described => Sighting::Touched(path, Touch::Other),
            Action::MovedOut(number) => {
                self.moved_out = Some((number, path.clone()));
                Sighting::Touched(path, Touch::Other)
            }
            Action::MovedIn(number) => match self.moved_out.take() {
                Some((first_half, from)) if first_half == number => Sighting::Renamed { from, to: path },
                _ => Sighting::Arrived(path),
            },
        }
    }

    /// Drops the watches at and below a path that now means another folder, or none.
    fn forget(&mut self, top: &RelPath) {
        let following = self.ids.range::<RelPath, _>(top.join(b"")..).map(|(path, _)| RelPath::clone(path));
        let mut paths: Vec<RelPath> = following.take_while(|path| path.below(top).is_some()).collect();
        paths.push(top.clone());
        for path in paths {
            if let Some(id) = self.ids.remove(&path) {
                self.folders.remove(&id);
                self.notifier.unwatch(id);
                self.dirty.add_folder(path);
            }
        }
    }
}
