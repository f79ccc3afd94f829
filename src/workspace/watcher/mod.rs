//! A background process that tells a scan which paths to look at, and who was writing when each
//! path changed. Whenever it is absent or in doubt, the scan looks everywhere, and more owners are unsure.
//!
//! One connection serves one scan. The scan touches the workspace's lock file, which is the
//! cookie: it arrives on the same queue as the workspace's events, and so after all earlier
//! ones. The watcher then answers with what is dirty. Once the scan has committed, it
//! confirms with the folders that it visited. Those that are new get a watch, and count as
//! dirty, since they were scanned before they were watched. A scan that stores nothing hangs up
//! instead, which leaves the watcher as it was. Before either, it may ask for the evidence.
//!
//! A connection of the other kind says which agents have a claim, and so are to be observed.

mod census;
mod logbook;
mod mounts;
mod observer;
mod pace;
mod server;
mod trail;
mod trial;
mod watches;
mod without_events;

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use server::{Hinting, serve};
pub use without_events::observe;

use super::dirty::Dirty;
use crate::model::{Evidence, RelPath, SnapshotId, WorkspaceId};
use crate::sys::socket::{Connection, Listener};
use crate::sys::volume::Volume;
use crate::sys::{counters, watch};

/// Below this many files, a full scan is about as quick as asking.
pub const WORTHWHILE_FILES: u64 = 2_000;

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// A watcher that takes longer to answer is passed over.
const ANSWER_TIME: Duration = Duration::from_millis(500);

/// Evidence cannot be had in another way, so one that observes is given longer.
const OBSERVER_TIME: Duration = Duration::from_secs(3);

/// No more files than this are sent to the disk at once.
const MAX_WRITEBACKS: usize = 256;

/// What a connection begins with. It has no tag, so that any version of a watcher can read a question.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Opening {
    Scan(Question),
    Claims(Claimants),
}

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
struct Answer {
    gives_hints: bool,
    /// `None` if the watcher is not certain.
    dirty: Option<Dirty>,
}

/// What a scan says after the answer.
#[derive(Serialize, Deserialize)]
enum FollowUp {
    WhoWrote,
    Confirm(Confirmation),
}

#[derive(Serialize, Deserialize)]
struct Confirmation {
    snapshot: i64,
    visited: Vec<String>,
    /// The scan looked everywhere.
    full: bool,
    /// It found so many files that hints pay.
    is_large: bool,
    /// The files that it found changed, for a watcher that hears no events.
    written: Vec<RelPath>,
}

/// Who has a claim on the workspace.
#[derive(Default, Serialize, Deserialize)]
pub struct Claimants {
    /// The agents' processes.
    pub agents: BTreeSet<String>,
    /// One of them runs a call that may write anywhere.
    pub is_command_running: bool,
    /// The paths at which a watcher that hears no events is to see when they first change.
    pub named: BTreeSet<RelPath>,
}

impl Claimants {
    /// Has the watcher, if there is one, observe these and no others.
    pub fn tell(self, address: &Address) {
        let must_be_ready = self.is_command_running;
        let Some(mut channel) = address.connect(OBSERVER_TIME) else { return };
        if channel.send(&Opening::Claims(self)).is_some() && must_be_ready {
            channel.receive::<()>();
        }
    }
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

    /// The quickest way to tell that there is no watcher, where there never was one.
    pub fn was_ever_used(&self) -> bool {
        self.lock().exists()
    }

    /// Whether a watcher takes calls.
    pub fn is_listening(&self) -> bool {
        self.connect(ANSWER_TIME).is_some()
    }

    fn connect(&self, patience: Duration) -> Option<Channel> {
        Channel::new(Connection::open(&self.folder, &self.socket_name()).ok()?, patience)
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
    /// What has changed since the last confirmed scan; `None` if that is not certain.
    pub dirty: Option<Dirty>,
    /// Scans go by its word whenever it is certain.
    pub gives_hints: bool,
    written: Vec<RelPath>,
}

impl Watcher {
    /// Asks what has changed since `snapshot`. The cookie must have been touched just before.
    pub fn ask_what_changed(
        address: &Address,
        root: u64,
        snapshot: Option<SnapshotId>,
        needs_observer: bool,
    ) -> Option<Self> {
        if !address.was_ever_used() {
            return None;
        }
        let mut channel = address.connect(if needs_observer { OBSERVER_TIME } else { ANSWER_TIME })?;
        channel.send(&Opening::Scan(Question {
            version: VERSION.into(),
            root,
            namespace: watch::mount_namespace(),
            snapshot: snapshot.map(|id| id.0),
        }))?;
        let Some(Answer { gives_hints, dirty }) = channel.receive() else {
            tracing::warn!(workspace = %address.workspace, "the watcher did not answer");
            return None;
        };
        Some(Self { channel, dirty, gives_hints, written: Vec::new() })
    }

    /// Returns what it has seen since the last snapshot and until now, unless it has missed something.
    pub fn evidence(&mut self) -> Option<Evidence> {
        self.channel.send(&FollowUp::WhoWrote)?;
        self.channel.receive()?
    }

    /// Notes that the scan found a file written.
    pub fn note_written(&mut self, file: &RelPath) {
        if !watch::is_supported() && self.written.len() < MAX_WRITEBACKS {
            self.written.push(file.clone());
        }
    }

    /// Says that `snapshot` holds all that was reported. If this is lost, the next scan is full.
    pub fn confirm(&mut self, snapshot: SnapshotId, visited: &[RelPath], full: bool, is_large: bool) {
        let visited = visited.iter().map(RelPath::to_string).collect();
        let written = std::mem::take(&mut self.written);
        let confirmation = Confirmation { snapshot: snapshot.0, visited, full, is_large, written };
        self.channel.send(&FollowUp::Confirm(confirmation));
    }
}

/// Whether every write in `folder` would be reported on this system.
pub fn can_watch(folder: &Path) -> bool {
    watch::is_supported() && Volume::at(folder) == Volume::Reliable
}

/// Whether a watcher at `address` could observe who writes in `folder`, with or without events.
pub fn can_observe(folder: &Path, address: &Address) -> bool {
    (watch::is_supported() || counters::are_partial())
        && Volume::at(folder) == Volume::Reliable
        && Listener::is_possible(&address.folder, &address.socket_name())
}
