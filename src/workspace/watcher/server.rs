//! The watcher's main loop.

use std::collections::HashSet;
use std::fs::File;
use std::path::Path;
use std::time::{Duration, Instant};

use super::mounts::Mounts;
use super::observer::Observer;
use super::watches::Watches;
use super::{Address, Answer, Channel, Claimants, Confirmation, FollowUp, Opening, Question, VERSION};
use crate::error::{OnPath, Result};
use crate::model::RelPath;
use crate::sys::lock::{self, Access};
use crate::sys::socket::Listener;
use crate::sys::{Metadata, watch};
use crate::workspace::dirty::Dirty;

/// It exits after this long without a scan, unless it observes an agent.
pub const IDLE: Duration = Duration::from_secs(60 * 60);

/// Its answers are checked by a full scan once scans have paused this long,
const PAUSE: Duration = Duration::from_secs(30);
/// or this long after the first unchecked one.
const UNCHECKED: Duration = Duration::from_secs(10 * 60);

/// How long a scan may take before it confirms.
pub const SCAN_TIME: Duration = Duration::from_secs(120);

/// After events it rests this long, so that the kernel can merge a flood of them.
const MERGE_TIME: Duration = Duration::from_millis(25);

/// Whoever asks whether a watcher runs holds its lock for an instant.
const LOCK_TIME: Duration = Duration::from_millis(100);

/// When a watcher tells scans where to look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Hinting {
    Always,
    /// Once a scan has found the workspace large. Until then it only observes.
    OnceLarge,
}

struct Server<'a> {
    root: &'a Path,
    cookie: &'a Path,
    /// What they were at the start, to notice when either is gone.
    root_inode: Option<u64>,
    cookie_inode: Option<u64>,
    watches: Watches<'a>,
    mounts: Mounts<'a>,
    /// `None` where counters do not tell of writes.
    observer: Option<Observer<'a>>,
    gives_hints: bool,
    /// The snapshot since which nothing has been missed.
    confirmed: Option<i64>,
    /// Some folder cannot be watched, so every scan has to be full.
    gave_up: bool,
}

/// What a connection turned out to be.
enum Served {
    /// No scan, or one that confirmed nothing. What is dirty stays so.
    Look,
    FullScan,
    HintedScan,
    /// Another version of ckpt, or another folder at this path. The watcher exits.
    Stranger,
}

/// Watches `root` until it is idle, or until `root` or `cookie` is gone.
///
/// It calls `check` to have a full scan made, before and after it gives hints.
pub fn serve(
    address: &Address,
    root: &Path,
    cookie: &Path,
    hinting: Hinting,
    check: impl Fn(),
) -> Result<()> {
    let Some(_lock) = become_the_watcher(address)? else { return Ok(()) };
    let mut server = Server::new(root, cookie, hinting)?;
    let listener =
        Listener::bind(&address.folder, &address.socket_name()).cannot("listen in", &address.folder)?;
    if server.gives_hints {
        check();
    }

    let mut last_scan = Instant::now();
    let mut unchecked_since: Option<Instant> = None;
    while server.has_its_files() && (last_scan.elapsed() < IDLE || server.next_reading().is_some()) {
        let check_at = unchecked_since.map(|since| (since + UNCHECKED).min(last_scan + PAUSE));
        if lock::has_passed(check_at) {
            unchecked_since = None;
            check();
            continue;
        }
        let wake_at = check_at.into_iter().chain(server.next_reading()).min().unwrap_or(last_scan + IDLE);
        server.watches.wait(&listener, time_until(wake_at));
        let rest = server.keep_up();
        let Some(connection) = listener.accept_within(rest)? else { continue };
        let Some(channel) = Channel::new(connection, SCAN_TIME) else { continue };
        match server.serve(channel)? {
            Served::Stranger => break,
            Served::Look => {}
            Served::FullScan => {
                last_scan = Instant::now();
                unchecked_since = None;
            }
            Served::HintedScan => {
                last_scan = Instant::now();
                unchecked_since.get_or_insert(last_scan);
            }
        }
    }
    Ok(())
}

impl<'a> Server<'a> {
    fn new(root: &'a Path, cookie: &'a Path, hinting: Hinting) -> Result<Self> {
        Ok(Self {
            root,
            cookie,
            root_inode: inode_at(root),
            cookie_inode: inode_at(cookie),
            observer: Observer::new(root),
            mounts: Mounts::new(root)?,
            watches: Watches::new(root, cookie)?,
            gives_hints: hinting == Hinting::Always,
            confirmed: None,
            gave_up: false,
        })
    }

    fn has_its_files(&self) -> bool {
        self.root_inode.is_some()
            && inode_at(self.root) == self.root_inode
            && inode_at(self.cookie) == self.cookie_inode
    }

    fn next_reading(&self) -> Option<Instant> {
        self.observer.as_ref()?.next_reading()
    }

    /// Takes in the events, and a reading if one is due. Returns how long to rest.
    fn keep_up(&mut self) -> Duration {
        let had_events = self.take_in_events();
        if lock::has_passed(self.next_reading())
            && let Some(observer) = &mut self.observer
        {
            observer.tick();
            self.take_in_events();
            return Duration::ZERO;
        }
        if !had_events {
            return Duration::ZERO;
        }
        self.next_reading().map_or(MERGE_TIME, time_until).min(MERGE_TIME)
    }

    /// Returns whether there were any.
    fn take_in_events(&mut self) -> bool {
        let had_events = self.watches.drain();
        let Some(observer) = &mut self.observer else {
            self.watches.take_sightings(false);
            return had_events;
        };
        observer.see(self.watches.take_sightings(observer.is_observing()));
        if self.watches.overflowed {
            observer.lose_trail();
        }
        had_events
    }

    fn serve(&mut self, mut channel: Channel) -> Result<Served> {
        match channel.receive() {
            Some(Opening::Scan(question)) => self.serve_scan(channel, &question),
            Some(Opening::Claims(claimants)) => {
                self.follow(channel, claimants);
                Ok(Served::Look)
            }
            None => Ok(Served::Look),
        }
    }

    fn follow(&mut self, mut channel: Channel, claimants: Claimants) {
        if let Some(observer) = &mut self.observer {
            observer.follow(claimants);
        }
        channel.send(&());
        if let Some(observer) = &mut self.observer
            && observer.is_observing()
        {
            observer.start_writebacks();
        }
    }

    fn serve_scan(&mut self, mut channel: Channel, question: &Question) -> Result<Served> {
        if question.version != VERSION || Some(question.root) != self.root_inode {
            return Ok(Served::Stranger);
        }
        self.take_in_events();
        if let Some(observer) = &mut self.observer {
            observer.begin_scan();
            self.take_in_events();
        }
        if question.namespace != watch::mount_namespace() {
            // What that scan stores may not be what is seen from here.
            self.confirmed = None;
            channel.send(&Answer { gives_hints: self.gives_hints, dirty: None });
            self.await_confirmation(&mut channel);
            return Ok(Served::Look);
        }
        let mounts_changed = self.mounts.have_changed()?;
        if self.watches.overflowed || mounts_changed {
            self.start_over()?;
        }
        let in_step = self.confirmed.is_some() && self.confirmed == question.snapshot;
        let certain = std::mem::take(&mut self.watches.saw_cookie) && in_step && self.gives_hints;
        channel
            .send(&Answer { gives_hints: self.gives_hints, dirty: certain.then(|| self.paths_to_look_at()) });
        // The scan will not see to what becomes dirty from here on.
        let reported = std::mem::take(&mut self.watches.dirty);
        let Some(confirmation) = self.await_confirmation(&mut channel) else {
            self.watches.dirty.add_all(&reported);
            return Ok(Served::Look);
        };
        self.confirm(&confirmation, certain)
    }

    /// Hands out the evidence whenever the scan asks for it. Returns `None` if the scan hangs up.
    fn await_confirmation(&mut self, channel: &mut Channel) -> Option<Confirmation> {
        loop {
            match channel.receive()? {
                FollowUp::Confirm(confirmation) => return Some(confirmation),
                FollowUp::WhoWrote => {
                    self.take_in_events();
                    channel.send(&self.observer.as_mut().and_then(Observer::evidence));
                }
            }
        }
    }

    fn confirm(&mut self, confirmation: &Confirmation, was_certain: bool) -> Result<Served> {
        let Confirmation { snapshot, visited, full, is_large, .. } = confirmation;
        // Those that still exist were visited, and so are added again.
        self.watches.unwatched.clear();
        self.confirmed = None;
        self.take_in_events();
        if self.gave_up || !(was_certain || *full) {
            // Having lost step, it makes the next scan a full one.
            return Ok(Served::FullScan);
        }
        let visited: HashSet<RelPath> = visited.iter().map(|folder| RelPath::from_text(folder)).collect();
        let folder_count = visited.len();
        if self.watches.settle_on(visited).is_ok() {
            self.confirmed = Some(*snapshot);
            self.gives_hints |= is_large;
            if let Some(observer) = &mut self.observer {
                observer.note_snapshot();
            }
        } else {
            tracing::warn!(folders = folder_count, "the watcher cannot watch all folders");
            // The watches go back to other programs. Staying alive keeps scans from starting another.
            self.gave_up = true;
            self.start_over()?;
        }
        Ok(if *full { Served::FullScan } else { Served::HintedScan })
    }

    fn paths_to_look_at(&self) -> Dirty {
        let mut dirty = self.watches.dirty.clone();
        for folder in self.watches.unwatched.iter().cloned().chain(self.mounts.folders_of_mounted_files()) {
            dirty.add_folder(folder);
        }
        dirty
    }

    fn start_over(&mut self) -> Result<()> {
        self.confirmed = None;
        self.watches = Watches::new(self.root, self.cookie)?;
        if let Some(observer) = &mut self.observer {
            observer.lose_trail();
        }
        Ok(())
    }
}

/// Returns the lock that makes this process the workspace's watcher, unless another has it.
pub fn become_the_watcher(address: &Address) -> Result<Option<File>> {
    lock::acquire(&address.lock(), Access::Exclusive, Some(Instant::now() + LOCK_TIME))
}

pub fn time_until(time: Instant) -> Duration {
    time.saturating_duration_since(Instant::now())
}

pub fn inode_at(path: &Path) -> Option<u64> {
    Some(Metadata::at(path).ok()?.id.inode)
}
