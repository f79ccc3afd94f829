//! The watcher's main loop.

use std::fs::{self, Permissions};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use super::inotify::Watches;
use super::mounts::Mounts;
use super::{Address, Channel, Confirmation, Question, mount_namespace};
use crate::error::{OnPath, Result};
use crate::model::RelPath;
use crate::sys::lock::{self, Access};

/// It exits after this long without a scan.
const IDLE: Duration = Duration::from_secs(60 * 60);

/// Its answers are checked by a full scan once scans have paused this long,
const PAUSE: Duration = Duration::from_secs(30);
/// or this long after the first unchecked one.
const UNCHECKED: Duration = Duration::from_secs(10 * 60);

/// How long a scan may take before it confirms.
const SCAN_TIME: Duration = Duration::from_secs(120);

/// After events it rests this long, so that the kernel can merge a flood of them.
const REST: Duration = Duration::from_millis(25);

struct Server<'a> {
    root: &'a Path,
    cookie: &'a Path,
    /// The inodes of both, to notice when either is gone.
    inodes: [Option<u64>; 2],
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
    let Some(_lock) = lock::acquire(&address.lock(), Access::Exclusive, Some(Instant::now()))? else {
        return Ok(());
    };
    let Some((_folder, socket)) = address.socket() else { return Ok(()) };
    let mounts = Mounts::new(root)?;
    let watches = Watches::new(root, cookie)?;
    let mut server = Server {
        root,
        cookie,
        inodes: inodes(root, cookie),
        watches,
        mounts,
        confirmed: None,
        gave_up: false,
    };
    let _ = fs::remove_file(&socket);
    let listener = UnixListener::bind(&socket).cannot("listen in", &address.folder)?;
    fs::set_permissions(&socket, Permissions::from_mode(0o600))?;
    check();

    let (mut last_scan, mut unchecked_since) = (Instant::now(), None::<Instant>);
    while inodes(root, cookie) == server.inodes && last_scan.elapsed() < IDLE {
        let check_at = unchecked_since.map(|since| (since + UNCHECKED).min(last_scan + PAUSE));
        if lock::has_passed(check_at) {
            unchecked_since = None;
            check();
            continue;
        }
        let wait = check_at.unwrap_or(last_scan + IDLE).saturating_duration_since(Instant::now());
        wait_for(&[listener.as_fd(), server.watches.as_fd()], wait);
        server.watches.drain();
        if wait_for(&[listener.as_fd()], REST) {
            let Some(channel) = Channel::new(listener.accept()?.0, SCAN_TIME) else { continue };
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
    }
    let _ = fs::remove_file(&socket);
    Ok(())
}

impl Server<'_> {
    /// Serves one scan.
    fn answer(&mut self, mut channel: Channel) -> Result<Served> {
        let Some(question) = channel.receive::<Question>() else { return Ok(Served::Look) };
        if question.version != env!("CARGO_PKG_VERSION") || Some(question.root) != self.inodes[0] {
            return Ok(Served::Stranger);
        }
        if question.namespace != mount_namespace() {
            // What that scan stores may not be what is seen from here.
            self.confirmed = None;
            channel.send(&None::<Vec<String>>);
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
        if visited.iter().all(|folder| self.watches.add(RelPath::from_text(folder))) {
            self.confirmed = Some(snapshot);
        } else {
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

fn inodes(root: &Path, cookie: &Path) -> [Option<u64>; 2] {
    [root, cookie].map(|path| fs::metadata(path).ok().map(|found| found.ino()))
}

/// Returns whether any of `sources` became readable in time.
fn wait_for(sources: &[BorrowedFd], time: Duration) -> bool {
    let mut sources: Vec<PollFd> = sources.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    rustix::event::poll(&mut sources, Timespec::try_from(time).ok().as_ref()).is_ok_and(|ready| ready > 0)
}
