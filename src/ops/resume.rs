//! Hands a session's current conversation back to an agent.
//!
//! An agent's transcript is never edited. Where none holds the conversation as it stands, a
//! new one is written from the stored lines.

use std::collections::BTreeSet;

use serde::Serialize;

use super::Ckpt;
use super::snapshot::SnapshotOptions;
use crate::agents::{self, Agent, Seed};
use crate::error::{Error, Result};
use crate::model::{Entry, Message, RelPath, Session, SnapshotId, Source, Transcript};
use crate::store::{changes, checkpoints, entries, prompts, sessions, transcripts};

/// How to carry on with a session.
#[derive(Debug, Serialize)]
pub struct Resumption {
    pub session: String,
    /// What the model will be shown.
    pub messages: Vec<Message>,
    /// The rewound prompt, offered again for editing.
    pub prompt: Option<String>,
    pub agent: Option<&'static str>,
    /// The agent's own id for the conversation.
    pub agent_session: Option<String>,
    /// What starts the agent, in the session's workspace.
    pub command: Option<Vec<String>>,
    /// The files that others have changed since the session last worked.
    pub changed_files: BTreeSet<RelPath>,
}

impl Ckpt {
    /// Returns a session's active conversation.
    pub fn messages(&self, session: &Session) -> Result<Vec<Message>> {
        let (db, head) = (&self.store.db, sessions::get(&self.store.db, &session.id)?.head);
        Ok(entries::path_to(db, &session.id, head.seq, false)?
            .into_iter()
            .filter_map(|entry| entry.message)
            .collect())
    }

    /// Gets a session ready for `agent`, if there is one.
    pub(crate) fn resume(&self, session: &Session, agent: Option<&'static dyn Agent>) -> Result<Resumption> {
        let transcript = agent.map(|agent| self.transcript_for(session, agent)).transpose()?;
        let session = self.store.write(|db| {
            let mut session = sessions::get(db, &session.id)?;
            session.touch();
            sessions::save(db, &session).map(|()| session)
        })?;
        Ok(Resumption {
            messages: self.messages(&session)?,
            changed_files: self.changed_since_last_turn(&session)?,
            agent: agent.map(Agent::name),
            command: agent
                .zip(transcript.as_ref())
                .map(|(agent, transcript)| agent.resume_command(transcript, session.draft.as_deref())),
            agent_session: transcript.map(|transcript| transcript.key),
            prompt: session.draft,
            session: session.id,
        })
    }

    /// Returns the agent that a session was last used with.
    pub(crate) fn agent_of(&self, session: &Session) -> Result<Option<&'static dyn Agent>> {
        let used = transcripts::of_session(&self.store.db, &session.id)?
            .into_iter()
            .filter(|transcript| transcript.tip.is_some() || transcript.path.is_some());
        Ok(used
            .map(|transcript| transcript.agent)
            .chain([session.agent.clone()])
            .find_map(|name| agents::named(&name)))
    }

    /// Whether the transcript that an agent calls `key` holds the session's current conversation.
    pub(crate) fn is_current_transcript(&self, session: &Session, key: &str) -> Result<bool> {
        let current = sessions::get(&self.store.db, &session.id)?
            .transcript
            .map(|id| transcripts::get(&self.store.db, id));
        Ok(current.transpose()?.flatten().is_some_and(|transcript| transcript.key == key))
    }

    /// Says how to get to the session's current conversation from inside its agent.
    pub(crate) fn how_to_switch(&self, session: &Session) -> Result<String> {
        let outside = format!("quit and run `ckpt resume {}`", session.id);
        let inside = match self.agent_of(session)? {
            Some(agent) if session.workspace.path.is_dir() => {
                agent.switch_command(&self.transcript_for(session, agent)?)
            }
            _ => None,
        };
        Ok(inside.map_or_else(
            || format!("To go on from there, {outside}."),
            |command| format!("To go on from there, type:\n\n  {command}\n\nOr {outside}."),
        ))
    }

    fn transcript_for(&self, session: &Session, agent: &dyn Agent) -> Result<Transcript> {
        let db = &self.store.db;
        let mut session = sessions::get(db, &session.id)?;
        if !session.workspace.path.is_dir() {
            return Err(Error::new(format!("the session's folder {} is gone", session.workspace.path.display()))
                .with_hint(format!("if it was moved, run `ckpt relink OLD_PATH` there; `ckpt fork-session {} --at last --into DIR` rebuilds it", session.id)));
        }
        let matching = transcripts::of_session(db, &session.id)?.into_iter().find(|transcript| {
            transcript.agent == agent.name()
                && transcript.tip.is_some()
                && transcript.tip == session.head.seq
                && agent.can_resume(transcript, &session.workspace.path)
        });
        if let Some(transcript) = matching {
            session.transcript = Some(transcript.id);
            return self.store.write(|db| sessions::save(db, &session)).map(|()| transcript);
        }
        let conversation: Vec<Entry> =
            self.store.read(|db| entries::path_to(db, &session.id, session.head.seq, true))?;
        let first_prompt = prompts::overview(db, &session.id)?.1.unwrap_or_default();
        let title: String = format!("{}: {}", session.label(), first_prompt.lines().next().unwrap_or(""))
            .chars()
            .take(60)
            .collect();
        let written = agent.write_transcript(&Seed {
            dir: &session.workspace.path,
            title: &title,
            entries: &conversation,
        })?;
        self.store.write(|db| {
            let created = transcripts::create(db, &session.id, agent.name(), &written.key)?;
            let transcript = Transcript {
                path: Some(written.path),
                cursor: written.cursor,
                tip: session.head.seq,
                ..created
            };
            transcripts::save(db, &transcript)?;
            written
                .keys
                .iter()
                .try_for_each(|(key, seq)| transcripts::name_entry(db, transcript.id, key, *seq))?;
            let now = sessions::get(db, &session.id)?;
            if now.head == session.head {
                sessions::save(db, &Session { transcript: Some(transcript.id), ..now })?;
            }
            Ok(transcript)
        })
    }

    fn changed_since_last_turn(&self, session: &Session) -> Result<BTreeSet<RelPath>> {
        let db = &self.store.db;
        let latest = checkpoints::list(db, &session.id)?
            .into_iter()
            .filter_map(|checkpoint| checkpoint.snapshot)
            .chain(session.turn.end_snapshot)
            .max();
        let Some(since) = latest else { return Ok(BTreeSet::new()) };
        // This is only a courtesy, so it must not keep a conversation from being resumed.
        let deadline = Some(std::time::Instant::now() + std::time::Duration::from_secs(2));
        let _ = self
            .lock(&session.workspace, deadline)
            .and_then(|lock| self.snapshot(&lock, &SnapshotOptions { deadline, ..Default::default() }));
        let inherited = changes::inherited(db, &session.id, since)?;
        let mut changes = changes::between(db, session.workspace.id, since, SnapshotId::LATEST)?;
        changes.retain(|change| {
            change.owner.session.as_ref() != Some(&session.id) || change.owner.source == Source::Unsure
        });
        changes.retain(|change| !inherited.contains(&(change.snapshot, change.path.clone())));
        Ok(super::history::net(changes).into_iter().map(|change| change.path).collect())
    }
}
