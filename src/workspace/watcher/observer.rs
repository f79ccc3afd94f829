//! Matches the workspace's events with readings of the processes' counters, while an agent has a claim.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;
use std::time::{Duration, Instant};

use super::census::Census;
use super::trail::{Sighting, Trail};
use super::{Claimants, MAX_WRITEBACKS};
use crate::fail_point;
use crate::model::{Evidence, Moment, RelPath, Touch};
use crate::sys::counters;
use crate::workspace::rebuildable;

/// A reading follows an event after this long, so that one covers a burst of them.
const AFTER_EVENT: Duration = Duration::from_millis(5);

/// The least time between readings. With many processes it grows.
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

/// The time between readings while a command runs and no event comes.
pub const TICK: Duration = Duration::from_millis(20);

/// With no command running, a claim can stand for hours, so pauses are this many times longer.
const SLOWER_AFTER_EVENT: u32 = 5;
const SLOWER_TICK: u32 = 25;

/// A write is counted before its event is sent, so a moment reaches this far back.
const MOMENT_REACH: Duration = Duration::from_millis(25);
/// A file that is moved in from elsewhere is taken to have been written within this time.
const ARRIVAL_REACH: Duration = Duration::from_secs(1);

/// Who was at work between two readings.
struct Stretch {
    ended: Instant,
    actors: Moment,
    /// Nothing changed in the workspace, as far as was known at its end.
    was_quiet: bool,
}

pub struct Observer<'a> {
    root: &'a Path,
    census: Census<'a>,
    /// The agents with a claim, and whether each was observed ever since the last snapshot.
    agents: BTreeMap<String, bool>,
    is_command_running: bool,
    /// What was seen since the last reading, and when the first of it was.
    pending: Vec<Sighting>,
    pending_since: Option<Instant>,
    was_quiet: bool,
    recent: VecDeque<Stretch>,
    /// The events that came during the last reading have not been fetched yet.
    has_just_read: bool,
    /// `None` if events may have been missed since the last snapshot.
    trail: Option<Trail>,
    since_snapshot: Moment,
    since_scan_began: Moment,
    scan_began: Instant,
    /// The last thing that it heard of was a snapshot, so a claim that is new has missed nothing.
    follows_snapshot: bool,
    written: BTreeSet<RelPath>,
}

impl<'a> Observer<'a> {
    /// Returns `None` if counters do not tell of writes in `root`.
    pub fn new(root: &'a Path) -> Option<Self> {
        if !counters::count_writes_in(root) || fail_point::pretend("no-counters") {
            return None;
        }
        counters::allow_many_open_files();
        Some(Self {
            root,
            census: Census::new(root),
            agents: BTreeMap::new(),
            is_command_running: false,
            pending: Vec::new(),
            pending_since: None,
            was_quiet: true,
            recent: VecDeque::new(),
            has_just_read: false,
            trail: None,
            since_snapshot: Moment::new(),
            since_scan_began: Moment::new(),
            scan_began: Instant::now(),
            follows_snapshot: false,
            written: BTreeSet::new(),
        })
    }

    pub fn is_observing(&self) -> bool {
        !self.agents.is_empty()
    }

    /// When the next reading is due, if any is.
    pub fn next_reading(&self) -> Option<Instant> {
        let read_at = self.census.read_at;
        let pause = SHORTEST_PAUSE.max(self.census.pause_between_readings());
        if let Some(seen_at) = self.pending_since {
            let pause = pause + self.census.pause_between_listings();
            let pause = if self.is_command_running { pause } else { pause * SLOWER_AFTER_EVENT };
            return Some((seen_at + AFTER_EVENT).max(read_at + pause));
        }
        if !self.agents.keys().any(|agent| self.census.has_agent(agent)) {
            return None;
        }
        Some(read_at + if self.is_command_running { pause.max(TICK) } else { pause * SLOWER_TICK })
    }

    /// Takes note of events. The next reading closes their moment.
    pub fn see(&mut self, sightings: Vec<Sighting>) {
        for sighting in &sightings {
            let (Sighting::Touched(path, _) | Sighting::Renamed { to: path, .. } | Sighting::Arrived(path)) =
                sighting;
            // A server's log is no sign of somebody at work here, as an editor's swap file is.
            if rebuildable::has_known_name(path) && !rebuildable::is_transient(path.name()) {
                continue;
            }
            self.was_quiet = false;
            if !matches!(sighting, Sighting::Touched(_, Touch::Other)) && self.written.len() < MAX_WRITEBACKS
            {
                self.written.insert(path.clone());
            }
        }
        let now = Instant::now();
        // The last reading may have counted these writes, however long the watcher was held up since.
        if std::mem::take(&mut self.has_just_read)
            && let Some(stretch) = self.recent.back_mut()
        {
            if stretch.was_quiet && self.was_quiet {
                self.census.learn_paces();
            }
            if !sightings.is_empty() {
                stretch.ended = now;
            }
        }
        if self.is_observing() && !sightings.is_empty() {
            self.pending.extend(sightings);
            self.pending_since.get_or_insert(now);
        }
    }

    /// Takes the reading that is due.
    pub fn tick(&mut self) {
        self.read(self.pending_since.is_some());
    }

    /// Reads the counters, and gives the events since the last reading their moment.
    fn read(&mut self, must_be_complete: bool) {
        pretend_to_stall();
        let actors = self.census.read(must_be_complete);
        self.since_snapshot.extend(actors.iter().cloned());
        self.since_scan_began.extend(actors.iter().cloned());
        let now = Instant::now();
        let was_quiet = std::mem::replace(&mut self.was_quiet, true);
        self.recent.push_back(Stretch { ended: now, actors, was_quiet });
        self.has_just_read = true;
        if let Some(seen_at) = self.pending_since.take() {
            let sightings = std::mem::take(&mut self.pending);
            let around = self.actors_since(seen_at, MOMENT_REACH);
            let lately = self.actors_since(seen_at, ARRIVAL_REACH);
            if let Some(trail) = &mut self.trail {
                trail.add(sightings, seen_at, around, lately);
            }
            self.trail.take_if(|trail| trail.is_too_long());
        }
        self.recent.retain(|stretch| now - stretch.ended <= ARRIVAL_REACH);
        pretend_to_stall();
    }

    fn actors_since(&self, time: Instant, reach: Duration) -> Moment {
        let stretches = self.recent.iter().filter(|stretch| stretch.ended + reach >= time);
        stretches.flat_map(|stretch| stretch.actors.iter().cloned()).collect()
    }

    /// A scan begins, which will find all that has happened so far.
    pub fn begin_scan(&mut self) {
        self.read(true);
        self.scan_began = Instant::now();
        self.since_scan_began.clear();
        self.follows_snapshot = false;
    }

    /// What was seen since the last snapshot.
    pub fn evidence(&mut self) -> Option<Evidence> {
        // The scan began with a reading, which serves unless something has happened since.
        if self.pending_since.is_some() || self.census.read_at.elapsed() > TICK {
            self.read(true);
        }
        let observed = self.agents.iter().filter(|(_, is_observed)| **is_observed);
        let agents = observed.map(|(agent, _)| agent.clone()).collect();
        Some(self.trail.as_ref()?.to_evidence(agents, self.since_snapshot.clone()))
    }

    /// The scan is stored, and all its folders are watched.
    pub fn note_snapshot(&mut self) {
        // What happened during the scan may be found only by the next.
        self.trail.get_or_insert_default().forget_until(self.scan_began);
        self.since_snapshot = self.since_scan_began.clone();
        self.follows_snapshot = true;
        self.agents.values_mut().for_each(|is_observed| *is_observed = true);
    }

    /// Events were dropped, so there is no evidence until the next snapshot.
    pub fn lose_trail(&mut self) {
        self.trail = None;
    }

    /// Observes these agents from now on, and no others.
    pub fn follow(&mut self, claimants: Claimants) {
        let follows_snapshot = std::mem::take(&mut self.follows_snapshot);
        if claimants.is_command_running && !self.is_command_running {
            // The stretch that ended with the scan was a long one, and is no part of the command's first moment.
            self.recent.retain(|stretch| stretch.ended > self.scan_began);
        }
        self.is_command_running = claimants.is_command_running;
        self.agents.retain(|agent, _| claimants.agents.contains(agent));
        for agent in claimants.agents {
            if self.census.add_agent(&agent) {
                self.agents.entry(agent).or_insert(follows_snapshot);
            }
        }
    }

    /// Makes sure that the next write to a file that was written lately moves its writer's counter.
    pub fn start_writebacks(&mut self) {
        for path in std::mem::take(&mut self.written) {
            counters::start_writeback(&self.root.join(path));
        }
    }
}

/// Lets a test hold the watcher up, as an overloaded machine does.
fn pretend_to_stall() {
    if fail_point::pretend("stalling") {
        std::thread::sleep(MOMENT_REACH * 2);
    }
}
