//! Turns inotify's events into a set of dirty folders.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::rc::Rc;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;

use crate::error::Result;
use crate::fail_point;
use crate::model::RelPath;

/// Watching more would take more memory than a helper should.
const MAX_FOLDERS: usize = 100_000;

/// The watches on one workspace.
pub struct Watches<'a> {
    fd: OwnedFd,
    root: &'a Path,
    cookie: i32,
    folders: HashMap<i32, Rc<RelPath>>,
    descriptors: BTreeMap<Rc<RelPath>, i32>,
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
        let fd = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let cookie = inotify::add_watch(&fd, cookie, WatchFlags::ATTRIB | WatchFlags::MODIFY)?;
        // Only to wake up if the workspace goes. Its own watch says nothing while a shell is in it.
        root.parent()
            .map(|above| inotify::add_watch(&fd, above, WatchFlags::DELETE | WatchFlags::MOVED_FROM));
        Ok(Self {
            fd,
            root,
            cookie,
            folders: HashMap::new(),
            descriptors: BTreeMap::new(),
            dirty: HashSet::new(),
            unwatched: Vec::new(),
            saw_cookie: false,
            overflowed: false,
        })
    }

    /// Watches a folder, unless it is watched already. Returns false at the limit on watches.
    pub fn add(&mut self, folder: RelPath) -> bool {
        if self.descriptors.contains_key(&folder) {
            return true;
        }
        let path = self.root.join(&folder);
        if !super::can_watch(&path) {
            self.unwatched.push(folder);
            return true;
        }
        if self.folders.len() >= MAX_FOLDERS || fail_point::pretend("watch-limit") {
            return false;
        }
        // Closing a written file is the only sign of writes through mmap.
        let events =
            WatchFlags::ALL_EVENTS - WatchFlags::ACCESS - WatchFlags::OPEN - WatchFlags::CLOSE_NOWRITE;
        self.dirty.insert(folder.clone());
        match inotify::add_watch(&self.fd, path, events | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW) {
            Ok(descriptor) => {
                let folder = Rc::new(folder);
                self.descriptors.insert(folder.clone(), descriptor);
                // The same folder under two paths: it moved just now, or is mounted twice.
                self.overflowed |= self.folders.insert(descriptor, folder).is_some();
                true
            }
            Err(cause) => matches!(cause, Errno::NOENT | Errno::NOTDIR | Errno::ACCESS),
        }
    }

    /// Takes in all events that are waiting.
    pub fn drain(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let Ok(fd) = self.fd.try_clone() else {
            self.overflowed = true;
            return;
        };
        let mut reader = inotify::Reader::new(fd, &mut buffer);
        while let Ok(event) = reader.next() {
            let flags = event.events();
            self.overflowed |= flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT);
            self.saw_cookie |= event.wd() == self.cookie;
            let Some(folder) = self.folders.get(&event.wd()).cloned() else { continue };
            let renamed = ReadFlags::CREATE | ReadFlags::DELETE | ReadFlags::MOVED_FROM | ReadFlags::MOVED_TO;
            match event.file_name() {
                Some(name) if flags.contains(ReadFlags::ISDIR) && flags.intersects(renamed) => {
                    self.forget(&folder.join(name.to_bytes()))
                }
                None if flags.contains(ReadFlags::IGNORED) => self.forget(&folder),
                _ => {}
            }
            self.dirty.insert(RelPath::clone(&folder));
        }
    }

    /// Drops the watches at and below a path that now means another folder, or none.
    fn forget(&mut self, top: &RelPath) {
        let inside = self.descriptors.range::<RelPath, _>(top.join(b"")..).map(|(path, _)| path);
        let paths: Vec<RelPath> =
            inside.take_while(|path| path.below(top).is_some()).map(|path| RelPath::clone(path)).collect();
        for path in paths.into_iter().chain([top.clone()]) {
            if let Some(descriptor) = self.descriptors.remove(&path) {
                self.folders.remove(&descriptor);
                let _ = inotify::remove_watch(&self.fd, descriptor);
                self.dirty.insert(path);
            }
        }
    }
}

impl AsFd for Watches<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
