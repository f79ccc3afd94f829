//! A background process that tells a scan which folders to look at. It is never needed:
//! whenever it is absent or in doubt, the scan looks everywhere.
//!
//! One connection serves one scan. The scan touches the workspace's lock file, which is the
//! cookie: it arrives on the same queue as the workspace's events, and so after all earlier
//! ones. The watcher then answers with the dirty folders. Once the scan has committed, it
//! confirms with the folders that it visited. Those that are new get a watch, and count as
//! dirty, since they were scanned before they were watched. A scan that stores nothing hangs up
//! instead, which leaves the watcher as it was.

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(target_os = "linux")]
mod mounts;
#[cfg(target_os = "linux")]
mod server;

use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

#[cfg(target_os = "linux")]
pub use server::serve;

use crate::model::{RelPath, SnapshotId};
use crate::sys;
use crate::sys::volume::Volume;

/// Below this many files, a full scan is about as quick as asking.
pub const WORTHWHILE_FILES: u64 = 2_000;

/// A watcher that takes longer to answer is passed over.
const ANSWER_TIME: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
struct Question {
    version: String,
    /// The inode of the workspace's folder.
    root: u64,
    /// A scan in another mount namespace may see other files at the same paths.
    namespace: Option<PathBuf>,
    /// The latest snapshot, which must be the one that was confirmed last.
    snapshot: Option<i64>,
}

#[derive(Serialize, Deserialize)]
struct Confirmation {
    snapshot: i64,
    visited: Vec<String>,
    /// The scan looked everywhere.
    full: bool,
}

/// The files by which a workspace's watcher is found.
pub struct Address {
    /// Owner-only, and outside the workspace.
    pub folder: PathBuf,
    pub workspace: i64,
}

impl Address {
    /// The file that a running watcher keeps locked.
    pub fn lock(&self) -> PathBuf {
        self.folder.join(format!("watcher-{}", self.workspace))
    }

    /// A path to the socket that is short enough for one, valid while the descriptor is open.
    fn socket(&self) -> Option<(OwnedFd, PathBuf)> {
        let folder = sys::open_root(&self.folder).ok()?;
        let path = format!("/proc/self/fd/{}/watcher-{}.sock", folder.as_raw_fd(), self.workspace);
        Some((folder, path.into()))
    }
}

/// One end of a connection, which carries a line of JSON at a time.
struct Channel(BufReader<UnixStream>);

impl Channel {
    fn new(stream: UnixStream, patience: Duration) -> Option<Self> {
        stream.set_read_timeout(Some(patience)).and(stream.set_write_timeout(Some(patience))).ok()?;
        Some(Self(BufReader::new(stream)))
    }

    fn send(&mut self, message: &impl Serialize) -> Option<()> {
        let mut line = serde_json::to_vec(message).ok()?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line).ok()
    }

    fn receive<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).ok()?;
        serde_json::from_slice(&line).ok()
    }
}

/// A scan's connection to the watcher.
pub struct Watcher {
    channel: Channel,
    /// The folders that changed since the last confirmed scan; `None` if that is not certain.
    pub dirty: Option<Vec<RelPath>>,
}

impl Watcher {
    /// Asks what has changed since `snapshot`. The cookie must have been touched just before.
    pub fn ask(address: &Address, root: u64, snapshot: Option<SnapshotId>) -> Option<Self> {
        // Most workspaces never had a watcher, and this is the quickest way to tell.
        let (_folder, socket) = address.lock().exists().then(|| address.socket())??;
        let mut channel = Channel::new(UnixStream::connect(socket).ok()?, ANSWER_TIME)?;
        channel.send(&Question {
            version: env!("CARGO_PKG_VERSION").into(),
            root,
            namespace: mount_namespace(),
            snapshot: snapshot.map(|id| id.0),
        })?;
        let dirty: Option<Vec<String>> = channel.receive()?;
        Some(Self {
            channel,
            dirty: dirty.map(|dirty| dirty.iter().map(|path| RelPath::from_text(path)).collect()),
        })
    }

    /// Says that `snapshot` holds all that was reported. If this is lost, the next scan is full.
    pub fn confirm(mut self, snapshot: SnapshotId, visited: &[RelPath], full: bool) {
        let visited = visited.iter().map(RelPath::to_string).collect();
        self.channel.send(&Confirmation { snapshot: snapshot.0, visited, full });
    }
}

fn mount_namespace() -> Option<PathBuf> {
    std::fs::read_link("/proc/self/ns/mnt").ok()
}

/// Whether every write in `folder` would be reported on this system.
pub fn can_watch(folder: &Path) -> bool {
    cfg!(target_os = "linux") && Volume::at(folder) == Volume::Reliable
}

/// Without inotify there is nothing to serve.
#[cfg(not(target_os = "linux"))]
pub fn serve(_: &Address, _: &Path, _: &Path, _: impl Fn()) -> crate::error::Result<()> {
    Ok(())
}
