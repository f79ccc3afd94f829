//! Several sessions' turns and rewinds, and git's commits, in the order in which they happened.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use bstr::ByteSlice;
use chrono::DateTime;
use serde::Serialize;

use super::changes::by_turn;
use super::log::{Log, LogEntry};
use crate::base::Base;
use crate::error::Result;
use crate::model::{CheckpointKind, Session, SessionId, SnapshotId, Time, Workspace};
use crate::store::activity::{self, Failure};
use crate::store::{Db, snapshots};
use crate::workspace::git::Git;

/// How the reflog's entries start that are about a new commit.
const NEW_COMMITS: [&str; 3] = ["commit", "cherry-pick: ", "revert: "];

/// The reflog counts in seconds.
const REST_OF_A_SECOND: Duration = Duration::from_millis(999);

/// Something that happened.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Happened {
    Commit(Commit),
    /// A turn, a save, or the moment before a rewind.
    Checkpoint(Box<SessionEntry>),
}

#[derive(Serialize)]
pub struct Commit {
    pub commit: String,
    pub subject: String,
    pub created_at: Time,
}

#[derive(Serialize)]
pub struct SessionEntry {
    pub session: SessionId,
    #[serde(flatten)]
    pub entry: LogEntry,
    pub failed: Vec<Failure>,
}

impl Happened {
    pub fn time(&self) -> Time {
        match self {
            Self::Commit(commit) => commit.created_at,
            Self::Checkpoint(found) => found.entry.checkpoint.created_at,
        }
    }
}

/// Which part of a timeline is wanted.
pub struct Window {
    pub since: Option<Time>,
    /// The first moment that is too late.
    pub before: Option<Time>,
    /// How many of the latest events.
    pub limit: usize,
}

impl Window {
    fn has_begun_at(&self, time: Time) -> bool {
        self.since.is_none_or(|since| time >= since)
    }

    fn has_ended_at(&self, time: Time) -> bool {
        self.before.is_some_and(|before| time >= before)
    }
}

pub struct Timeline {
    /// Oldest first.
    pub events: Vec<Happened>,
    /// How many the limit has left out.
    pub earlier: usize,
}

/// Returns what `sessions` did within `window`, and the commits in their workspaces.
pub fn of_sessions(base: &Base, sessions: &[Session], window: &Window) -> Result<Timeline> {
    let log = Log::new(base);
    let mut events = base.store.read(|db| {
        let found = entries_in(db, &log, sessions, window)?;
        let mut events = Vec::new();
        for commit in commits_in(db, sessions, &found, window)? {
            events.push(Happened::Commit(commit));
        }
        events.extend(found.into_iter().map(|found| Happened::Checkpoint(Box::new(found))));
        Ok(events)
    })?;
    // A commit that has a checkpoint's time came before it, and stays there.
    events.sort_by_key(Happened::time);
    let earlier = events.len().saturating_sub(window.limit);
    events.drain(..earlier);

    let mut by_session: HashMap<SessionId, Vec<&mut LogEntry>> = HashMap::new();
    for event in &mut events {
        if let Happened::Checkpoint(found) = event {
            by_session.entry(found.session.clone()).or_default().push(&mut found.entry);
        }
    }
    let wanted = sessions.iter().filter_map(|session| Some((session, by_session.remove(&session.id)?)));
    log.changed_files_of_each(wanted.collect())?;
    Ok(Timeline { events, earlier })
}

fn entries_in(db: &Db, log: &Log, sessions: &[Session], window: &Window) -> Result<Vec<SessionEntry>> {
    let mut sessions: Vec<&Session> = sessions.iter().collect();
    sessions.sort_by_key(|session| (session.created_at, session.parent.is_some()));
    let mut seen = BTreeSet::new();
    let mut found = Vec::new();
    for (session, entries) in sessions.iter().zip(log.entries_of_each(&sessions)?) {
        let mut failures = by_turn(activity::failures(db, &session.id)?, |failure| Some(failure.prompt));
        let at_work = match window.since {
            Some(since) => activity::turns_at_work(db, &session.id, since)?,
            None => Vec::new(),
        };
        for entry in entries {
            let number = entry.checkpoint.number;
            let time = entry.checkpoint.created_at;
            // A fork's copies keep their numbers and times.
            let is_copy = !seen.insert((number, time)) && session.parent.is_some();
            let starts_fork = entry.checkpoint.kind == CheckpointKind::Prompt && entry.text.is_none();
            let is_in_window = (window.has_begun_at(time) || at_work.binary_search(&number).is_ok())
                && !window.has_ended_at(time);
            if is_in_window && !is_copy && !starts_fork {
                let failed = failures.remove(&Some(number)).unwrap_or_default();
                found.push(SessionEntry { session: session.id.clone(), entry, failed });
            }
        }
    }
    Ok(found)
}

fn commits_in(db: &Db, sessions: &[Session], found: &[SessionEntry], window: &Window) -> Result<Vec<Commit>> {
    let homes: HashMap<&SessionId, &Workspace> =
        sessions.iter().map(|session| (&session.id, &session.workspace)).collect();
    let workspaces: BTreeMap<_, &Workspace> = homes.values().map(|home| (home.id, *home)).collect();
    let start = window.since.or(sessions.iter().map(|session| session.created_at).min());
    let mut commits = Vec::new();
    for workspace in workspaces.into_values() {
        let mut checkpoints = Vec::new();
        for SessionEntry { entry, .. } in
            found.iter().filter(|found| homes[&found.session].id == workspace.id)
        {
            checkpoints
                .extend(entry.checkpoint.snapshot.map(|snapshot| (snapshot, entry.checkpoint.created_at)));
        }
        checkpoints.sort();
        commits.extend(commits_of(db, workspace, &checkpoints)?);
    }
    commits.retain(|commit| Some(commit.created_at) >= start && !window.has_ended_at(commit.created_at));
    Ok(commits)
}

/// Returns the commits in a workspace's reflog, oldest first. None is later than a checkpoint that has it.
fn commits_of(db: &Db, workspace: &Workspace, checkpoints: &[(SnapshotId, Time)]) -> Result<Vec<Commit>> {
    let mut first_seen: HashMap<String, SnapshotId> = HashMap::new();
    for snapshot in snapshots::that_moved_head(db, workspace.id, SnapshotId(0))? {
        if let Some(commit) = snapshot.head.commit {
            first_seen.entry(commit).or_insert(snapshot.id);
        }
    }
    let first_checkpoint = checkpoints.first().map(|(snapshot, _)| *snapshot);
    if let Some(id) = first_checkpoint
        && let Some(commit) = snapshots::at(db, workspace.id, id)?.and_then(|snapshot| snapshot.head.commit)
    {
        first_seen.entry(commit).or_insert(id);
    }

    let mut commits: Vec<Commit> = Vec::new();
    for entry in Git::at(&workspace.path).head_log().unwrap_or_default() {
        let is_new = NEW_COMMITS.iter().any(|start| entry.message.starts_with_str(start));
        let (true, Some(id), Some(second)) = (is_new, entry.to, DateTime::from_timestamp(entry.time, 0))
        else {
            continue;
        };
        let commit = id.to_string();
        let second = Time::from(second);
        let mut time = second.plus(REST_OF_A_SECOND).unwrap_or(second);
        let next_checkpoint = first_seen
            .get(&commit)
            .and_then(|seen| checkpoints.get(checkpoints.partition_point(|(snapshot, _)| snapshot < seen)));
        let next_commit = commits.last().map(|next| next.created_at);
        for later in next_checkpoint.map(|(_, time)| *time).into_iter().chain(next_commit) {
            time = time.min(later.max(second));
        }
        let subject = entry.message.split_once_str(": ").map_or_default(|(_, subject)| subject);
        commits.push(Commit {
            commit,
            subject: subject.trim().to_str_lossy().into_owned(),
            created_at: time,
        });
    }
    commits.reverse();
    Ok(commits)
}
