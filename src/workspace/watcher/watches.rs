//! Turns the system's events into a set of dirty folders.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use crate::error::Result;
use crate::fail_point;
use crate::model::RelPath;
use crate::sys::Obstacle;
use crate::sys::socket::Listener;
use crate::sys::watch::{Event, Interest, Notifier, WatchId};

/// Watching more would take more memory than a helper should.
const MAX_FOLDERS: usize = 100_000;

/// No more folders can be watched.
pub struct AtLimit;

/// The watches on one workspace.
pub struct Watches<'a> {
    notifier: Rc<Notifier>,
    root: &'a Path,
    cookie: WatchId,
    folders: HashMap<WatchId, Rc<RelPath>>,
    ids: BTreeMap<Rc<RelPath>, WatchId>,
    pub dirty: HashSet<RelPath>,
    /// Folders on volumes that may not report every write, which each scan has to look at.
    pub unwatched: Vec<RelPath>,
    pub saw_cookie: bool,
    /// Events were dropped, so even the paths of the watches may be wrong.
    pub overflowed: bool,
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
            dirty: HashSet::new(),
            unwatched: Vec::new(),
            saw_cookie: false,
            overflowed: false,
        })
    }

    /// Watches a folder, unless it is watched already.
    pub fn add(&mut self, folder: RelPath) -> Result<(), AtLimit> {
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
        self.dirty.insert(folder.clone());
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

    /// Takes in all events that are waiting.
    pub fn drain(&mut self) {
        let notifier = Rc::clone(&self.notifier);
        notifier.drain(|id, event| self.take_in(id, event));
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
            Event::Subfolder(name) => self.forget(&folder.join(name)),
            Event::Ended => self.forget(&folder),
            Event::Changed | Event::Overflow => {}
        }
        self.dirty.insert(RelPath::clone(&folder));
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
                self.dirty.insert(path);
            }
        }
    }
}
