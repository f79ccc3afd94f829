//! Notes who was at work when, on a system where no event says what has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::Path;
use std::time::Instant;

use super::Claimants;
use super::census::Census;
use super::observer::TICK;
use crate::model::{Actor, Evidence, Readings, RelPath, Stint, Time};
use crate::sys::{FileKind, Metadata};
use crate::workspace::rebuildable::LOCKFILES;

/// Beyond this many, an actor's last stint grows to take in the next.
const MAX_STINTS: usize = 2_000;

/// Keeping more would take more memory than a helper should.
const MAX_ACTORS: usize = 5_000;

/// No more of the paths that commands name are looked at with each reading.
const MAX_NAMED: usize = 100;

pub struct Logbook<'a> {
    root: &'a Path,
    census: Census<'a>,
    agents: BTreeSet<String>,
    is_command_running: bool,
    named: Vec<RelPath>,
    /// When the last reading began. Times are in milliseconds since 1970.
    read_at: i64,
    scan_began: i64,
    /// When the scan of the last snapshot began. `None` if the readings since cannot be relied on.
    since: Option<i64>,
    actors: BTreeMap<Actor, Vec<Stint>>,
    untouched_at: BTreeMap<RelPath, i64>,
}

impl<'a> Logbook<'a> {
    pub fn new(root: &'a Path) -> Self {
        Self {
            root,
            read_at: now(),
            census: Census::new(root),
            agents: BTreeSet::new(),
            is_command_running: false,
            named: Vec::new(),
            scan_began: now(),
            since: None,
            actors: BTreeMap::new(),
            untouched_at: BTreeMap::new(),
        }
    }

    /// When the next reading is due, if any is.
    pub fn next_reading(&self) -> Option<Instant> {
        let is_needed =
            self.is_command_running && self.agents.iter().any(|agent| self.census.has_agent(agent));
        is_needed.then(|| self.census.read_at + TICK.max(self.census.pause_between_readings()))
    }

    /// Reads the counters, and looks at the named paths.
    pub fn read(&mut self) {
        let from = std::mem::replace(&mut self.read_at, now());
        let actors = self.census.read(true);
        let until = now();
        for actor in actors {
            let stints = self.actors.entry(actor).or_default();
            let is_full = stints.len() >= MAX_STINTS;
            match stints.last_mut() {
                Some(last) if last.until >= from || is_full => last.until = until,
                _ => stints.push(Stint { from, until }),
            }
        }
        let was_clock_set_back = ![from, self.read_at, until].is_sorted();
        if was_clock_set_back || self.actors.len() > MAX_ACTORS {
            self.since = None;
            self.actors.clear();
        }
        self.look_at_named();
    }

    fn look_at_named(&mut self) {
        let Some(since) = self.since else { return };
        let time = now();
        for path in &self.named {
            let is_untouched = match Metadata::at_link(&self.root.join(path)) {
                // A folder's times say nothing of the files in it.
                Ok(found) => found.kind != FileKind::Folder && found.changed_at().to_millis() < since,
                Err(cause) => cause.kind() == ErrorKind::NotFound,
            };
            if is_untouched {
                self.untouched_at.insert(path.clone(), time);
            }
        }
    }

    /// A scan begins, which will find all that has happened so far.
    pub fn begin_scan(&mut self) {
        self.read();
        self.scan_began = now();
    }

    /// What was read since the last snapshot, and until now.
    pub fn evidence(&mut self) -> Option<Evidence> {
        if !self.is_command_running {
            return None;
        }
        self.read();
        let readings = Readings {
            agents: self.agents.clone(),
            since: self.since?,
            actors: self.actors.clone().into_iter().collect(),
            untouched_at: self.untouched_at.clone(),
        };
        Some(Evidence { readings: Some(readings), ..Evidence::default() })
    }

    /// A scan that looked everywhere is stored.
    pub fn note_snapshot(&mut self) {
        self.since = Some(self.scan_began);
        self.untouched_at.clear();
        // What happened during the scan may be found only by the next.
        self.actors.retain(|_, stints| {
            stints.retain(|stint| stint.until > self.scan_began);
            !stints.is_empty()
        });
    }

    /// Tells these agents from the other programs from now on.
    pub fn follow(&mut self, claimants: Claimants) {
        let Claimants { mut agents, is_command_running, named } = claimants;
        agents.retain(|agent| self.census.add_agent(agent));
        self.agents = agents;
        self.is_command_running = is_command_running;
        self.named = if is_command_running { self.with_implied(named) } else { Vec::new() };
        self.look_at_named();
    }

    /// Adds the folders that lead to these paths, which may have to be made, and the lockfiles in those.
    fn with_implied(&self, named: BTreeSet<RelPath>) -> Vec<RelPath> {
        let folders: BTreeSet<RelPath> = named.iter().flat_map(RelPath::ancestors).take(MAX_NAMED).collect();
        let lockfiles = [RelPath::ROOT]
            .into_iter()
            .chain(folders.clone())
            .flat_map(|folder| LOCKFILES.iter().map(move |name| folder.join(name.as_bytes())))
            .filter(|lockfile| self.root.join(lockfile).exists());
        named.into_iter().chain(folders).chain(lockfiles).take(MAX_NAMED).collect()
    }
}

fn now() -> i64 {
    Time::now().to_millis()
}
