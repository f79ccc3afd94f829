//! Reads the counters of the user's processes, and tells who did what since the reading before.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::pace::Pace;
use crate::model::{Actor, Moment};
use crate::sys;
use crate::sys::counters::{self, Counters, Description, Process};

/// Programs that write all the time and never in a workspace: those that adopt orphans and so inherit their
/// counters, and the services that keep macOS's settings and search index. The system cuts a name at 15 bytes.
const NO_SUSPECTS: [&str; 7] =
    ["docker-init", "init", "systemd", "tini", "cfprefsd", "mdworker", "mdworker_shared"];

/// They write all the time, at no steady pace, and in a workspace only to save a download.
#[rustfmt::skip]
const BROWSERS: [&str; 19] = [
    "brave", "chrome", "chromium", "chromium-browse", "firefox", "firefox-bin", "firefox-esr", "msedge", "opera",
    "vivaldi-bin",
    // As macOS names them.
    "Brave Browser", "Brave Browser H", "Google Chrome", "Google Chrome H", "Microsoft Edge", "Microsoft Edge ",
    "Safari", "com.apple.WebKi", "plugin-containe",
];

/// For this long, whatever a process does counts as a program having been run.
const YOUTH: Duration = Duration::from_secs(1);

/// A reading spends about 3 µs on each of the user's processes, and listing them 2 µs on each of
/// anybody's. Pauses this long for each keep either near 2% of a core.
const PAUSE_PER_MEMBER: Duration = Duration::from_micros(150);
const PAUSE_PER_LISTED: Duration = Duration::from_micros(100);

/// Unless it has to, it lists all processes this many times less often than it could.
const RARER_LISTING: u32 = 8;

/// Trying up to this many new ids costs less than listing all processes.
const MAX_IDS_TRIED: u32 = 40;

/// One of the user's processes, as it was at the last reading.
struct Member {
    process: Process,
    about: Description,
    first_seen: Instant,
    counters: Counters,
    /// The counters of its children that are gone. It inherits them, but they were reported already.
    inherited: Counters,
    /// The process of the agent that it is, or descends from.
    agent: Option<String>,
    is_agent: bool,
    pace: Pace,
    news: News,
    /// The last reading that found a child of it to have ended.
    reaped_at: Option<Instant>,
}

/// What one reading found out about a process.
#[derive(Clone, Copy, Default)]
struct News {
    moved: Counters,
    is_new: bool,
    is_gone: bool,
    has_reaped: bool,
    /// It, or a child of it, has ended with counters that cannot be read.
    may_have_written: bool,
}

/// Another user's process. It is looked at ever more rarely, since a new one may still become this user's.
struct Stranger {
    first_seen: Instant,
    look_again_at: Instant,
}

pub struct Census<'a> {
    root: &'a Path,
    members: HashMap<u32, Member>,
    strangers: HashMap<u32, Stranger>,
    own_program: Option<String>,
    are_counters_partial: bool,
    /// Tests run side by side as one user, so a debug build can be told to suspect only the
    /// processes that work below one folder.
    neighbourhood: Option<PathBuf>,
    pub read_at: Instant,
    /// The time between the last two readings.
    last_stretch: Duration,
    listed_at: Instant,
    /// When it last looked for new processes.
    searched_at: Instant,
    /// The newest process id at the last two searches, the earlier first.
    newest_ids: [Option<u32>; 2],
}

impl<'a> Census<'a> {
    pub fn new(root: &'a Path) -> Self {
        let neighbourhood =
            if cfg!(debug_assertions) { std::env::var_os("CKPT_NEIGHBOURHOOD") } else { None };
        let mut census = Self {
            root,
            members: HashMap::new(),
            strangers: HashMap::new(),
            own_program: Process::open(std::process::id()).map(|(_, about)| about.program),
            are_counters_partial: counters::are_partial(),
            neighbourhood: neighbourhood.map(PathBuf::from),
            read_at: Instant::now(),
            last_stretch: Duration::ZERO,
            listed_at: Instant::now(),
            searched_at: Instant::now(),
            newest_ids: [None, None],
        };
        census.read(true);
        census
    }

    /// The least time between readings at which they cost little.
    pub fn pause_between_readings(&self) -> Duration {
        PAUSE_PER_MEMBER * self.members.len() as u32
    }

    /// What has to be added to that for readings that are complete.
    pub fn pause_between_listings(&self) -> Duration {
        PAUSE_PER_LISTED * (self.members.len() + self.strangers.len()) as u32
    }

    /// Whether `agent` was there at the last reading.
    pub fn has_agent(&self, agent: &str) -> bool {
        sys::process_id(agent).and_then(|pid| self.members.get(&pid)).is_some_and(|member| member.is_agent)
    }

    /// From now on, tells `agent` and its descendants from the rest. Returns whether it can.
    pub fn add_agent(&mut self, agent: &str) -> bool {
        if self.has_agent(agent) {
            return true;
        }
        let member = sys::process_id(agent).and_then(|pid| self.members.get_mut(&pid));
        let Some(member) = member else { return false };
        if !sys::is_alive(agent) {
            return false;
        }
        member.is_agent = true;
        member.agent = Some(agent.to_owned());
        for pid in self.youngest_first().into_iter().rev() {
            let member = &self.members[&pid];
            if !member.is_agent && self.agent_of(member.about.parent).as_deref() == Some(agent) {
                self.set_agent(pid, Some(agent.to_owned()));
            }
        }
        true
    }

    /// Returns who was at work since the last reading. Unless it `must_be_complete`,
    /// a new process may be left for a later reading.
    pub fn read(&mut self, must_be_complete: bool) -> Moment {
        let now = Instant::now();
        let elapsed = now - std::mem::replace(&mut self.read_at, now);
        self.last_stretch = elapsed;
        for member in self.members.values_mut() {
            member.news = News::default();
        }
        let searched_before = self.searched_at;
        let is_listing_due = now - self.listed_at >= self.pause_between_listings() * RARER_LISTING;
        if must_be_complete || is_listing_due {
            self.find_newcomers(now, is_listing_due);
        }
        // A child's last writes go to its parent when it ends, so the parent has to be read after it.
        let order = self.youngest_first();
        for pid in &order {
            self.read_member(*pid);
        }
        for pid in order.into_iter().rev() {
            let member = &self.members[&pid];
            if member.news.is_new {
                let agent =
                    self.agent_of(member.about.parent).or_else(|| self.agent_of_orphan(pid, searched_before));
                self.set_agent(pid, agent);
            }
        }
        let actors = self.members.values().filter_map(|member| self.actor(member, elapsed)).collect();
        self.members.retain(|_, member| !member.news.is_gone);
        actors
    }

    /// Takes what the last reading found for each one's pace, since nothing in the workspace changed.
    pub fn learn_paces(&mut self) {
        for member in self.members.values_mut().filter(|member| !member.news.is_new) {
            member.pace.learn(member.news.moved, self.last_stretch);
        }
    }

    fn find_newcomers(&mut self, now: Instant, is_listing_due: bool) {
        self.searched_at = now;
        let newest = Process::newest_id();
        // A process has its id before it can be seen, so each id is tried in two searches.
        let [settled, last] = self.newest_ids;
        self.newest_ids = [last, newest];
        if !is_listing_due
            && let (Some(settled), Some(last), Some(newest)) = (settled, last, newest)
            && [settled, last, newest, settled + MAX_IDS_TRIED].is_sorted()
        {
            for pid in settled + 1..=newest {
                self.admit(pid, now);
            }
        } else {
            self.list_all(now);
        }
    }

    /// Returns whether the process is the user's, and so a member from now on.
    fn admit(&mut self, pid: u32, now: Instant) -> bool {
        if self.members.contains_key(&pid) {
            return true;
        }
        let Some((process, about)) = Process::open(pid) else { return false };
        self.strangers.remove(&pid);
        self.members.insert(pid, Member::new(process, about, now));
        true
    }

    fn list_all(&mut self, now: Instant) {
        self.listed_at = now;
        let listed: HashSet<u32> = Process::all_ids().into_iter().collect();
        self.strangers.retain(|pid, _| listed.contains(pid));
        for pid in listed {
            let is_known_stranger = self.strangers.get(&pid).is_some_and(|known| now < known.look_again_at);
            if !is_known_stranger && !self.admit(pid, now) {
                let stranger =
                    self.strangers.entry(pid).or_insert(Stranger { first_seen: now, look_again_at: now });
                stranger.look_again_at = now + (now - stranger.first_seen);
            }
        }
    }

    fn youngest_first(&self) -> Vec<u32> {
        let mut order: Vec<(u64, u32)> =
            self.members.iter().map(|(pid, member)| (member.about.started, *pid)).collect();
        order.sort_unstable_by_key(|place| Reverse(*place));
        order.into_iter().map(|(_, pid)| pid).collect()
    }

    fn read_member(&mut self, pid: u32) {
        let Some(member) = self.members.get_mut(&pid) else { return };
        member.read(self.are_counters_partial);
        if member.news.has_reaped {
            member.reaped_at = Some(self.read_at);
        }
        if member.news.is_gone {
            let reported = member.counters.plus(member.inherited);
            let parent = member.about.parent;
            if let Some(parent) = self.members.get_mut(&parent) {
                parent.inherited = parent.inherited.plus(reported);
            }
        }
    }

    fn agent_of(&self, pid: u32) -> Option<String> {
        self.members.get(&pid)?.agent.clone()
    }

    fn set_agent(&mut self, pid: u32, agent: Option<String>) {
        if let Some(member) = self.members.get_mut(&pid) {
            member.agent = agent;
        }
    }

    /// Finds the agent of a new process whose parent has ended already, as after `nohup server &`.
    fn agent_of_orphan(&self, pid: u32, born_after: Instant) -> Option<String> {
        // On macOS every program of the desktop is a child of the first process.
        if self.are_counters_partial {
            return None;
        }
        let orphan = &self.members[&pid].about;
        let adopter = self.members.get(&orphan.parent);
        let was_adopted =
            orphan.parent == 1 || adopter.is_some_and(|parent| parent.about.session != orphan.session);
        // A desktop starts its programs in sessions of their own, and so do editors that leave their terminal.
        if !was_adopted || orphan.session == pid {
            return None;
        }
        let of_agents = || self.members.iter().filter(|(_, member)| member.agent.is_some());
        let relative = of_agents().find(|(pid, member)| {
            member.about.group == orphan.group || (**pid == orphan.session && !member.is_agent)
        });
        if let Some((_, relative)) = relative {
            return relative.agent.clone();
        }
        // Agents give each command's shell a session, and that shell may have come and gone between two readings.
        if orphan.has_terminal
            || self.members.contains_key(&orphan.session)
            || self.strangers.contains_key(&orphan.session)
        {
            return None;
        }
        let (_, agent) =
            of_agents().find(|(_, member)| member.is_agent && member.reaped_at >= Some(born_after))?;
        agent.agent.clone()
    }

    /// Returns what `member` did, unless that says nothing about the workspace.
    fn actor(&self, member: &Member, elapsed: Duration) -> Option<Actor> {
        let Member { about, news, .. } = member;
        let is_young_and_busy = self.read_at - member.first_seen < YOUTH && news.moved != Counters::default();
        let ran_a_program =
            news.has_reaped || !member.is_agent && (news.is_new || news.is_gone || is_young_and_busy);
        let is_of_agent = member.agent.is_some();
        let may_have_written =
            news.may_have_written && (is_of_agent || about.has_terminal || self.are_counters_partial);
        let wrote_to_disk = news.moved.to_disk > 0 || may_have_written;
        // An agent draws its screen all the time. What its children wrote shows when it has waited for one.
        let wrote = news.moved.written > 0 && (!member.is_agent || news.has_reaped);
        if !(wrote_to_disk || wrote || ran_a_program) {
            return None;
        }
        let is_ckpt = !member.is_agent && Some(&about.program) == self.own_program.as_ref();
        let is_browser = !is_of_agent && BROWSERS.contains(&about.program.as_str());
        // With partial counters no pace excuses a program, so a browser would make every change unsure.
        let is_no_suspect =
            NO_SUSPECTS.contains(&about.program.as_str()) || is_browser && self.are_counters_partial;
        if is_ckpt || !is_of_agent && is_no_suspect {
            return None;
        }
        let works_in = |member: &Member, top: &Path| {
            member.process.folder().is_some_and(|folder| folder.starts_with(top))
        };
        let is_at_hand = about.has_terminal && works_in(member, self.root);
        if !is_of_agent {
            // A process that has just ended has no folder any more.
            let is_neighbour = self.neighbourhood.as_deref().is_none_or(|top| {
                works_in(member, top)
                    || self.members.get(&about.parent).is_some_and(|parent| works_in(parent, top))
            });
            if !is_neighbour || !(wrote_to_disk || is_at_hand) {
                return None;
            }
        }
        Some(Actor {
            program: about.program.clone(),
            agent: member.agent.clone(),
            wrote_to_disk,
            wrote,
            ran_a_program,
            is_at_hand,
            kept_its_pace: is_browser || self.kept_its_pace(member, elapsed, is_at_hand),
        })
    }

    fn kept_its_pace(&self, member: &Member, elapsed: Duration, is_at_hand: bool) -> bool {
        // A script does its steady writing through children that hardly live.
        let model = match self.members.get(&member.about.parent) {
            Some(parent) if !member.pace.is_known() => parent,
            _ => member,
        };
        let writes_only_files = !is_at_hand && model.counters.to_disk >= model.counters.written / 2;
        model.pace.covers(member.news.moved, elapsed, writes_only_files)
    }
}

impl Member {
    fn new(process: Process, about: Description, now: Instant) -> Self {
        Self {
            process,
            about,
            first_seen: now,
            counters: Counters::default(),
            inherited: Counters::default(),
            agent: None,
            is_agent: false,
            pace: Pace::default(),
            news: News { is_new: true, ..News::default() },
            reaped_at: None,
        }
    }

    fn read(&mut self, are_counters_partial: bool) {
        let (before, had_ended) = (self.counters, self.about.has_ended);
        let are_counters_known = self.read_counters();
        if are_counters_partial {
            // What a process wrote last is gone with it, and starting another program may reset its counters.
            let News { is_new, is_gone, has_reaped, .. } = self.news;
            let is_hidden = !are_counters_known && !had_ended;
            self.news.may_have_written =
                is_new || is_gone || has_reaped || is_hidden || self.counters.to_disk < before.to_disk;
        }
    }

    /// Returns whether they could be read.
    fn read_counters(&mut self) -> bool {
        let counters = self.process.counters();
        // Most processes sleep, and cost no more than this.
        if counters == Some(self.counters) && !self.is_agent {
            self.inherited = Counters::default();
            return true;
        }
        let Some(about) = self.process.describe().filter(|about| about.started == self.about.started) else {
            self.news.is_gone = true;
            return false;
        };
        self.news.has_reaped = about.children_mark != self.about.children_mark;
        let inherited = std::mem::take(&mut self.inherited);
        if let Some(counters) = counters {
            self.news.moved = counters.minus(self.counters);
            if self.news.has_reaped {
                self.news.moved = self.news.moved.minus(inherited);
            }
            self.counters = counters;
        } else {
            let has_just_ended = about.has_ended && (self.news.is_new || !self.about.has_ended);
            self.news.may_have_written = has_just_ended || self.news.has_reaped;
        }
        self.about = about;
        counters.is_some()
    }
}
