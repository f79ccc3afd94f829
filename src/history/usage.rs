//! Counts the requests that reading a session's transcript does not: its subagents', and those
//! of history that was stored without them.
//!
//! No hook waits for this. It is done when someone looks, and by the daily cleanup.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::agents::{self, Transcripts};
use crate::base::Base;
use crate::error::Result;
use crate::model::{Item, Session, SessionId, Time, Transcript};
use crate::store::usage::{self, Counted, Request};
use crate::store::{entries, prompts, sessions, transcripts};

/// Some file systems round a file's time down by this much.
const COARSEST_FILE_TIME: Duration = Duration::from_secs(2);

/// How many sessions are saved in one transaction.
const SESSIONS_PER_WRITE: usize = 50;

/// Brings the view `usage` up to date.
pub struct UsageCounter<'a> {
    base: &'a Base,
}

/// A session that may have requests which are not counted.
struct Due {
    session: Session,
    counted: Counted,
}

impl<'a> UsageCounter<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    pub fn count_all(&self) {
        match sessions::list(&self.base.store.db, None) {
            Ok(all) => self.count(&all),
            Err(error) => tracing::warn!(kind = ?error.kind(), "sessions could not be listed"),
        }
    }

    /// What is stored can be looked at even if nothing can be added to it, so this does not fail.
    pub fn count(&self, sessions: &[Session]) {
        if let Err(error) = self.try_to_count(sessions) {
            tracing::warn!(kind = ?error.kind(), "usage could not be counted");
        }
    }

    fn try_to_count(&self, sessions: &[Session]) -> Result<()> {
        let started = self.base.now();
        let due = self.due_among(sessions)?;
        let mut subagents = self.subagent_files(&due)?;
        for (index, round) in due.chunks(SESSIONS_PER_WRITE).enumerate() {
            let mut found = Vec::new();
            for Due { session, counted } in round {
                let mut requests = Vec::new();
                if *counted == Counted::Nothing {
                    requests = self.own_requests(&session.id)?;
                }
                for (files, path) in subagents.remove(&session.id).unwrap_or_default() {
                    requests.extend(self.subagents_requests(&session.id, files, &path)?);
                }
                found.push((&session.id, requests));
            }
            self.base.store.write(|tx| {
                for (session, requests) in &found {
                    for request in requests {
                        usage::save(tx, session, request)?;
                    }
                    usage::set_counted(tx, session, Some(started))?;
                }
                Ok(())
            })?;
            (self.base.progress)((index * SESSIONS_PER_WRITE + round.len()) as u64, due.len() as u64);
        }
        Ok(())
    }

    /// It adds each parent that is still to be counted, whose requests would otherwise be taken for its fork's.
    fn due_among(&self, sessions: &[Session]) -> Result<Vec<Due>> {
        let db = &self.base.store.db;
        let progress = usage::progress(db)?;
        let mut due: BTreeMap<SessionId, Due> = BTreeMap::new();
        let mut waiting = sessions.to_vec();
        while let Some(session) = waiting.pop() {
            let counted = progress.get(&session.id).copied().unwrap_or(Counted::OwnRequests);
            let is_due = match counted {
                Counted::Nothing => true,
                _ if agents::named(&session.agent).is_none() => false,
                Counted::OwnRequests => true,
                Counted::All(time) => time <= session.last_active_at || session.is_open(),
            };
            if !is_due || due.contains_key(&session.id) {
                continue;
            }
            if let Some(parent) = &session.parent
                && progress.get(parent) == Some(&Counted::Nothing)
            {
                waiting.push(sessions::get(db, parent)?);
            }
            due.insert(session.id.clone(), Due { session, counted });
        }
        let mut due: Vec<Due> = due.into_values().collect();
        due.sort_by_key(|due| (due.session.arrived_at, due.session.parent.is_some()));
        Ok(due)
    }

    /// Returns the subagents' files that may have changed since their sessions were counted.
    fn subagent_files(&self, due: &[Due]) -> Result<SubagentFiles> {
        let mut by_agent: BTreeMap<String, Vec<Transcript>> = BTreeMap::new();
        let mut earliest = self.base.now();
        for Due { session, counted } in due {
            earliest =
                earliest.min(if let Counted::All(time) = counted { *time } else { session.created_at });
            for transcript in transcripts::of_session(&self.base.store.db, &session.id)? {
                by_agent.entry(transcript.agent.clone()).or_default().push(transcript);
            }
        }
        let has_changed = |path: &Path| {
            let modified = path.metadata().and_then(|file| file.modified());
            modified.is_ok_and(|time| {
                earliest.since(Time::from(chrono::DateTime::from(time))) <= COARSEST_FILE_TIME
            })
        };
        let mut found = SubagentFiles::new();
        for (agent, transcripts) in by_agent {
            let Some(files) = transcripts_of(&agent) else { continue };
            for file in files.subagent_files(&transcripts, &has_changed) {
                found.entry(file.session).or_default().push((files, file.path));
            }
        }
        Ok(found)
    }

    /// Each counts for the turn during which it was made.
    fn subagents_requests(
        &self,
        session: &SessionId,
        files: &dyn Transcripts,
        path: &Path,
    ) -> Result<Vec<Request>> {
        let turns = prompts::list(&self.base.store.db, session)?;
        let mut requests = Vec::new();
        each_item(files, path, |item| {
            if let Item::Usage(usage) = item {
                let turn = turns.iter().rfind(|turn| usage.time.is_none_or(|time| turn.created_at <= time));
                requests.push(Request::new(usage, turn.map(|turn| turn.number)));
            }
            Ok(())
        })?;
        Ok(requests)
    }

    /// Takes them from the stored lines, or from the agent's files if it keeps them in other lines.
    fn own_requests(&self, session: &SessionId) -> Result<Vec<Request>> {
        let store = &self.base.store;
        let mut requests = Vec::new();
        let lines = usage::stored_lines(&store.db, session)?;
        store.with_contents(
            lines,
            |line| [Some(line.blob)],
            |round| {
                for (line, [bytes]) in round {
                    let usage = transcripts_of(&line.agent).and_then(|files| files.usage_in(&bytes));
                    requests.extend(usage.map(|usage| Request::new(usage, line.prompt)));
                }
                Ok(())
            },
        )?;
        if requests.is_empty() {
            for transcript in transcripts::of_session(&store.db, session)? {
                requests.extend(self.requests_in_file(&transcript)?);
            }
        }
        Ok(requests)
    }

    /// Reads a transcript again. Each request counts for the turn of the last prompt before it.
    fn requests_in_file(&self, transcript: &Transcript) -> Result<Vec<Request>> {
        let db = &self.base.store.db;
        let mut requests = Vec::new();
        let (Some(files), Some(path)) = (transcripts_of(&transcript.agent), &transcript.path) else {
            return Ok(requests);
        };
        let mut turn = None;
        each_item(files, path, |item| {
            match item {
                Item::Line(line) if line.prompt.is_some() => {
                    let entry = transcripts::entry_of(db, transcript.id, &line.key.unwrap_or_default())?;
                    turn = entries::head_at(db, &transcript.session, entry)?.prompt;
                }
                // One whose prompt is not stored yet is counted when that is.
                Item::Usage(usage) if turn.is_some() => requests.push(Request::new(usage, turn)),
                _ => {}
            }
            Ok(())
        })?;
        Ok(requests)
    }
}

/// Each session's subagents' files, with who can read them.
type SubagentFiles = HashMap<SessionId, Vec<(&'static dyn Transcripts, PathBuf)>>;

fn transcripts_of(agent: &str) -> Option<&'static dyn Transcripts> {
    agents::named(agent)?.transcripts()
}

/// Goes through a whole file, or as much of it as can be read.
fn each_item(files: &dyn Transcripts, path: &Path, mut visit: impl FnMut(Item) -> Result<()>) -> Result<()> {
    let mut cursor = None;
    while let Ok(Some(batch)) = files.read_transcript(path, cursor.as_deref()) {
        for item in batch.items {
            visit(item)?;
        }
        if !batch.more {
            break;
        }
        cursor = Some(batch.cursor);
    }
    Ok(())
}
