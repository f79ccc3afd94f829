//! The watcher's main loop.

use std::path::Path;
use std::time::{Duration, Instant};

use super::mounts::Mounts;
use super::watches::Watches;
use super::{Address, Answer, Channel, Confirmation, Question};
use crate::error::{OnPath, Result};
use crate::model::RelPath;
use crate::sys::lock::{self, Access};
use crate::sys::socket::Listener;
use crate::sys::{Metadata, watch};

/// It exits after this long without a scan.
const IDLE: Duration = Duration::from_secs(60 * 60);

/// Its answers are checked by a full scan once scans have paused this long,
const PAUSE: Duration = Duration::from_secs(30);
/// or this long after the first unchecked one.
const UNCHECKED: Duration = Duration::from_secs(10 * 60);

/// How long a scan may take before it confirms.
const SCAN_TIME: Duration = Duration::from_secs(120);

/// After events it rests this long, so that the kernel can merge a flood of them.
const MERGE_TIME: Duration = Duration::from_millis(25);

struct Server<'a> {
    root: &'a Path,
    cookie: &'a Path,
    /// What they were at the start, to notice when either is gone.
    root_inode: Option<u64>,
    cookie_inode: Option<u64>,
    watches: Watches<'a>,
    mounts: Mounts<'a>,
    /// The snapshot since which nothing has been missed.
    confirmed: Option<i64>,
    /// Some folder cannot be watched, so every scan has to be full.
    gave_up: bool,
}

/// What a connection turned out to be.
enum Served {
    /// A scan that confirmed nothing. The dirty folders stay dirty.
    Look,
    FullScan,
    HintedScan,
    /// Another version of ckpt, or another folder at this path. The watcher exits.
    Stranger,
}

/// Watches `root` until it is idle, or until `root` or `cookie` is gone.
///
/// It calls `check` to have a full scan made, when it has started and after it has given hints.
pub fn serve(address: &Address, root: &Path, cookie: &Path, check: impl Fn()) -> Result<()> {
    if !watch::IS_SUPPORTED {
        return Ok(());
    }
    let Some(_lock) = lock::acquire(&address.lock(), Access::Exclusive, Some(Instant::now()))? else {
        return Ok(());
    };
    let mut server = Server::new(root, cookie)?;
    let listener =
        Listener::bind(&address.folder, &address.socket_name()).cannot("listen in", &address.folder)?;
    check();

    let mut last_scan = Instant::now();
    let mut unchecked_since: Option<Instant> = None;
    while server.has_its_files() && last_scan.elapsed() < IDLE {
        let check_at = unchecked_since.map(|since| (since + UNCHECKED).min(last_scan + PAUSE));
        if lock::has_passed(check_at) {
            unchecked_since = None;
            check();
            continue;
        }
        let wake_at = check_at.unwrap_or(last_scan + IDLE);
        server.watches.wait(&listener, wake_at.saturating_duration_since(Instant::now()));
        server.watches.drain();
        let Some(connection) = listener.accept_within(MERGE_TIME)? else { continue };
        let Some(channel) = Channel::new(connection, SCAN_TIME) else { continue };
        match server.answer(channel)? {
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
    fn new(root: &'a Path, cookie: &'a Path) -> Result<Self> {
        Ok(Self {
            root,
            cookie,
            mounts: Mounts::new(root)?,
            watches: Watches::new(root, cookie)?,
            root_inode: inode_at(root),
            cookie_inode: inode_at(cookie),
            confirmed: None,
            gave_up: false,
        })
    }

    fn has_its_files(&self) -> bool {
        inode_at(self.root) == self.root_inode && inode_at(self.cookie) == self.cookie_inode
    }

    /// Serves one scan.
    fn answer(&mut self, mut channel: Channel) -> Result<Served> {
        let Some(question) = channel.receive::<Question>() else { return Ok(Served::Look) };
        if question.version != env!("CARGO_PKG_VERSION") || Some(question.root) != self.root_inode {
            return Ok(Served::Stranger);
        }
        if question.namespace != watch::mount_namespace() {
            // What that scan stores may not be what is seen from here.
            self.confirmed = None;
            channel.send(&Answer::None);
            return Ok(Served::Look);
        }
        self.watches.drain();
        let mounts_changed = self.mounts.have_changed()?;
        if self.watches.overflowed || mounts_changed {
            self.start_over()?;
        }
        let in_step = self.confirmed.is_some() && self.confirmed == question.snapshot;
        let certain = std::mem::take(&mut self.watches.saw_cookie) && in_step;
        channel.send(&certain.then(|| self.folders_to_look_at()));
        let Some(Confirmation { snapshot, visited, full }) = channel.receive() else {
            return Ok(Served::Look);
        };
        // No event was read since the answer, so these are just the folders that it named.
        self.watches.dirty.clear();
        // Those that still exist were visited, and so are added again.
        self.watches.unwatched.clear();
        self.confirmed = None;
        self.watches.drain();
        if self.gave_up || !(certain || full) {
            // Having lost step, it makes the next scan a full one.
            return Ok(Served::FullScan);
        }
        let added = visited.iter().try_for_each(|folder| self.watches.add(RelPath::from_text(folder)));
        if added.is_ok() {
            self.confirmed = Some(snapshot);
        } else {
            tracing::warn!(folders = visited.len(), "the watcher cannot watch all folders");
            // The watches go back to other programs. Staying alive keeps scans from starting another.
            self.gave_up = true;
            self.start_over()?;
        }
        Ok(if full { Served::FullScan } else { Served::HintedScan })
    }

    fn folders_to_look_at(&self) -> Vec<String> {
        let reported = self.watches.dirty.iter().chain(&self.watches.unwatched).cloned();
        reported.chain(self.mounts.folders_of_mounted_files()).map(|folder| folder.to_string()).collect()
    }

    fn start_over(&mut self) -> Result<()> {
        self.confirmed = None;
        self.watches = Watches::new(self.root, self.cookie)?;
        Ok(())
    }
}

fn inode_at(path: &Path) -> Option<u64> {
    Some(Metadata::at(path).ok()?.id.inode)
}
