//! A background process that tells a scan which folders to look at. It is never needed:
//! whenever it is absent or in doubt, the scan looks everywhere.
//!
//! One connection serves one scan. The scan touches the workspace's lock file, which is the
//! cookie: it arrives on the same queue as the workspace's events, and so after all earlier
//! ones. The watcher then answers with the dirty folders. Once the scan has committed, it
//! confirms with the folders that it visited. Those that are new get a watch, and count as
//! dirty, since they were scanned before they were watched. A scan that stores nothing hangs up
//! instead, which leaves the watcher as it was.

mod mounts;
mod server;
mod watches;

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use server::serve;

use crate::model::{RelPath, SnapshotId, WorkspaceId};
use crate::sys::socket::Connection;
use crate::sys::volume::Volume;
use crate::sys::watch;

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

/// The dirty folders in their text form, or `None` if the watcher is not certain.
type Answer = Option<Vec<String>>;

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
    pub workspace: WorkspaceId,
}

impl Address {
    /// The file that a running watcher keeps locked.
    pub fn lock(&self) -> PathBuf {
        self.folder.join(format!("watcher-{}", self.workspace))
    }

    fn socket_name(&self) -> String {
        format!("watcher-{}.sock", self.workspace)
    }
}

/// One end of a connection, which carries a line of JSON at a time.
struct Channel(BufReader<Connection>);

impl Channel {
    fn new(connection: Connection, patience: Duration) -> Option<Self> {
        connection.set_timeout(patience).ok()?;
        Some(Self(BufReader::new(connection)))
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
    pub fn ask_what_changed(address: &Address, root: u64, snapshot: Option<SnapshotId>) -> Option<Self> {
        // Most workspaces never had a watcher, and this is the quickest way to tell.
        if !address.lock().exists() {
            return None;
        }
        let connection = Connection::open(&address.folder, &address.socket_name()).ok()?;
        let mut channel = Channel::new(connection, ANSWER_TIME)?;
        channel.send(&Question {
            version: env!("CARGO_PKG_VERSION").into(),
            root,
            namespace: watch::mount_namespace(),
            snapshot: snapshot.map(|id| id.0),
        })?;
        let Some(answer) = channel.receive::<Answer>() else {
            tracing::warn!(workspace = %address.workspace, "the watcher did not answer");
            return None;
        };
        let dirty = answer.map(|folders| folders.iter().map(|path| RelPath::from_text(path)).collect());
        Some(Self { channel, dirty })
    }

    /// Says that `snapshot` holds all that was reported. If this is lost, the next scan is full.
    pub fn confirm(mut self, snapshot: SnapshotId, visited: &[RelPath], full: bool) {
        let visited = visited.iter().map(RelPath::to_string).collect();
        self.channel.send(&Confirmation { snapshot: snapshot.0, visited, full });
    }
}

/// Whether every write in `folder` would be reported on this system.
pub fn can_watch(folder: &Path) -> bool {
    watch::IS_SUPPORTED && Volume::at(folder) == Volume::Reliable
}
