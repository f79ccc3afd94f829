//! What the watcher saw since the last snapshot: which programs were at work whenever a path changed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{RelPath, Time};

/// What one process did in a short stretch of time.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Actor {
    pub program: String,
    /// The agent's process that it is, or descends from.
    pub agent: Option<String>,
    /// It gave the disk something to write. Adding to a page that still waits for the disk does not count.
    pub wrote_to_disk: bool,
    /// It wrote to anything: a file, a pipe or a terminal.
    pub wrote: bool,
    /// It has just started, or a child of it has just ended.
    pub ran_a_program: bool,
    /// It is on a terminal, and its folder is in the workspace, as with an editor or a second shell.
    pub is_at_hand: bool,
    /// It wrote no more than it does while nothing changes in the workspace.
    pub kept_its_pace: bool,
}

/// Everyone who was at work around one change.
pub type Moment = BTreeSet<Actor>;

/// How a path changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Touch {
    /// Its content was written.
    Written,
    /// Something was moved there that nobody was seen to write.
    MovedIn,
    /// It was made or removed, or got another mode or time.
    Other,
}

/// What happened to one path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Touches {
    /// Each with the position of its moment in [`Evidence::moments`].
    pub all: BTreeSet<(Touch, usize)>,
    /// They came in one burst.
    pub are_one_burst: bool,
}

/// What the watcher saw since the last snapshot.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    /// The agents' processes that were observed all that time.
    pub agents: BTreeSet<String>,
    pub moments: Vec<Moment>,
    pub paths: BTreeMap<RelPath, Touches>,
    /// All that time as one moment, for a change of which no event told.
    pub throughout: Moment,
    /// What stands for all of the above on a system without file events.
    pub readings: Option<Readings>,
}

/// Who was at work when. A change finds its moment among them by its file's times.
///
/// Times are in milliseconds since 1970.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Readings {
    /// The agents' processes that were told from the others.
    pub agents: BTreeSet<String>,
    /// When the last snapshot began to look.
    pub since: i64,
    /// Each with the times at which it was at work, oldest first.
    pub actors: Vec<(Actor, Vec<Stint>)>,
    /// For the paths that a command names or implies, when each was last seen to be as in that snapshot.
    pub untouched_at: BTreeMap<RelPath, i64>,
}

/// A time at work, from the start of one reading to the end of a later one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Stint {
    pub from: i64,
    pub until: i64,
}

/// What the file system says about when a path became what it is.
#[derive(Clone, Copy, Debug)]
pub struct FileTimes {
    /// Its last change of any kind.
    pub changed: Time,
    /// The last write to its content.
    pub modified: Time,
}

impl Readings {
    /// How far a file's time may be from the instant at which its write was counted.
    pub const SLACK: i64 = 25;

    /// Returns who may have been at work at some point between two file times.
    pub fn actors_between(&self, from: i64, until: i64) -> Vec<&Actor> {
        let reaches_in = |stints: &[Stint]| {
            let first = stints.partition_point(|stint| stint.until + Self::SLACK < from);
            stints.get(first).is_some_and(|stint| stint.from - Self::SLACK <= until)
        };
        self.actors.iter().filter(|(_, stints)| reaches_in(stints)).map(|(actor, _)| actor).collect()
    }
}
