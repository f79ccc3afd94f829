//! Hands a session's current conversation back to an agent.
//!
//! An agent's transcript is never edited. Where none holds the conversation as it stands, a
//! new one is written from the stored lines.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::agents::{self, Agent, Seed};
use crate::base::Base;
use crate::error::{Error, Result};
use crate::model::{Entry, Message, RelPath, Session, SnapshotId, Source, Transcript};
use crate::snapshot::{LockedWorkspace, SnapshotOptions};
use crate::store::{changes, checkpoints, entries, prompts, sessions, transcripts};

/// Agents are slow to load a longer transcript, or fail to. Most of one is what compactions dropped.
const LARGE_TRANSCRIPT_BYTES: u64 = 64 << 20;

/// How long a title that ckpt makes up may be.
const STAND_IN_TITLE_CHARS: usize = 60;

/// How long a resume waits to learn which files have changed.
const SNAPSHOT_TIME: Duration = Duration::from_secs(2);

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

impl Session {
    /// Whether ckpt made this title up, for a transcript of a session that had none.
    pub(crate) fn is_stand_in_title(&self, title: &str) -> bool {
        [self.id.as_str(), self.label()].iter().any(|label| title.starts_with(&format!("{label}:")))
    }
}

/// Hands a session's conversation to an agent, to go on with it.
pub struct Resumer<'a> {
    base: &'a Base,
}

impl<'a> Resumer<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Returns a session's active conversation.
    pub fn messages(&self, session: &Session) -> Result<Vec<Message>> {
        let head = sessions::get(&self.base.store.db, &session.id)?.head;
        let conversation = entries::path_to(&self.base.store.db, &session.id, head.seq, false)?;
        Ok(conversation.into_iter().filter_map(|entry| entry.message).collect())
    }

    /// Gets a session ready for `agent`, if there is one.
    pub fn resume(&self, session: &Session, agent: Option<&'static dyn Agent>) -> Result<Resumption> {
        let transcript = agent.map(|agent| self.transcript_for(session, agent)).transpose()?;
        let session = self.base.store.write(|db| {
            let mut session = sessions::get(db, &session.id)?;
            session.touch(self.base.now());
            sessions::save(db, &session)?;
            Ok(session)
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
    pub fn agent_of(&self, session: &Session) -> Result<Option<&'static dyn Agent>> {
        for transcript in transcripts::of_session(&self.base.store.db, &session.id)? {
            let was_used = transcript.tip.is_some() || transcript.path.is_some();
            if was_used && let Some(agent) = agents::named(&transcript.agent) {
                return Ok(Some(agent));
            }
        }
        Ok(agents::named(&session.agent))
    }

    /// Whether the transcript that an agent calls `key` holds the session's current conversation.
    pub fn is_current_transcript(&self, session: &Session, key: &str) -> Result<bool> {
        let db = &self.base.store.db;
        let Some(current) = sessions::get(db, &session.id)?.transcript else { return Ok(false) };
        Ok(transcripts::get(db, current)?.is_some_and(|transcript| transcript.key == key))
    }

    /// Says how to get to the session's current conversation from inside its agent.
    pub fn how_to_switch(&self, session: &Session) -> Result<String> {
        let outside = format!("quit and run `ckpt resume {}`", session.id);
        let inside = match self.agent_of(session)? {
            Some(agent) if session.workspace.path.is_dir() => {
                agent.switch_command(&self.transcript_for(session, agent)?)
            }
            _ => None,
        };
        Ok(match inside {
            Some(command) => format!("To go on from there, type:\n\n  {command}\n\nOr {outside}."),
            None => format!("To go on from there, {outside}."),
        })
    }

    /// Returns a transcript of the session's conversation for `agent`, and makes the head follow it.
    fn transcript_for(&self, session: &Session, agent: &dyn Agent) -> Result<Transcript> {
        let session = sessions::get(&self.base.store.db, &session.id)?;
        if !session.workspace.path.is_dir() {
            let hint = format!(
                "if it was moved, run ckpt in its new place; if it was deleted, `ckpt fork-session {} --into DIR` rebuilds it",
                session.id
            );
            let folder = session.workspace.path.display();
            return Err(Error::new(format!("the session's folder {folder} is gone")).with_hint(hint));
        }
        let transcript = match self.reusable_transcript(&session, agent)? {
            Some(transcript) => transcript,
            None => self.write_transcript(&session, agent)?,
        };
        self.base.store.write(|db| {
            let now = sessions::get(db, &session.id)?;
            if now.head == session.head {
                sessions::save(db, &Session { transcript: Some(transcript.id), ..now })?;
            }
            Ok(())
        })?;
        Ok(transcript)
    }

    /// Returns a transcript that ends at the session's head, and is sound and small.
    fn reusable_transcript(&self, session: &Session, agent: &dyn Agent) -> Result<Option<Transcript>> {
        for transcript in transcripts::of_session(&self.base.store.db, &session.id)? {
            let ends_at_head = transcript.tip.is_some() && transcript.tip == session.head.seq;
            if transcript.agent == agent.name()
                && ends_at_head
                && agent.can_resume(&transcript, &session.workspace.path)
                && !self.opens_on_another_branch(&transcript, agent)?
                && !self.is_bloated(session, agent.bytes_to_load(&transcript))?
            {
                return Ok(Some(transcript));
            }
        }
        Ok(None)
    }

    /// Of two copies of an agent that shared a transcript, the one that quit last chooses the branch.
    fn opens_on_another_branch(&self, transcript: &Transcript, agent: &dyn Agent) -> Result<bool> {
        let db = &self.base.store.db;
        let Some(key) = agent.chosen_line(transcript) else { return Ok(false) };
        let Some(seq) = transcripts::entry_of(db, transcript.id, &key)? else { return Ok(false) };
        let Some(turn) = entries::head_at(db, &transcript.session, Some(seq))?.prompt else {
            return Ok(false);
        };
        Ok(prompts::get(db, &transcript.session, turn)?.is_some_and(|prompt| !prompt.active))
    }

    /// Whether a transcript of this length is large, and a copy would be less than half as long.
    fn is_bloated(&self, session: &Session, bytes: u64) -> Result<bool> {
        if bytes <= LARGE_TRANSCRIPT_BYTES {
            return Ok(false);
        }
        let mut needed = 0;
        for entry in self.conversation_with_originals(session)? {
            needed += entry.original.map_or(0, |(_, line)| line.len());
            needed += entry.message.map_or(0, |message| message.text.len());
        }
        Ok((needed as u64) < bytes / 2)
    }

    fn conversation_with_originals(&self, session: &Session) -> Result<Vec<Entry>> {
        self.base.store.read(|db| entries::path_to(db, &session.id, session.head.seq, true))
    }

    fn write_transcript(&self, session: &Session, agent: &dyn Agent) -> Result<Transcript> {
        let given_title = self.given_title(session)?;
        let title = match &given_title {
            Some(title) => title.clone(),
            None => self.stand_in_title(session)?,
        };
        let written = agent.write_transcript(&Seed {
            dir: &session.workspace.path,
            title: &title,
            is_titled: given_title.is_some(),
            entries: &self.conversation_with_originals(session)?,
        })?;
        self.base.store.write(|db| {
            let transcript = Transcript {
                path: Some(written.path),
                cursor: written.cursor,
                tip: session.head.seq,
                ..transcripts::create(db, &session.id, agent.name(), &written.key)?
            };
            transcripts::save(db, &transcript)?;
            for (key, seq) in &written.keys {
                transcripts::name_entry(db, transcript.id, key, *seq)?;
            }
            sessions::set_title(db, &session.id, given_title.as_deref())?;
            Ok(transcript)
        })
    }

    /// Returns the title that the agent or the user gave a session, or else the one that it was forked from.
    fn given_title(&self, session: &Session) -> Result<Option<String>> {
        let db = &self.base.store.db;
        let mut seen = BTreeSet::new();
        let mut next = Some(session.clone());
        while let Some(session) = next.filter(|session| seen.insert(session.id.clone())) {
            let newest = transcripts::of_session(db, &session.id)?.into_iter().next();
            let kept_apart =
                newest.and_then(|newest| agents::named(&newest.agent)?.title_kept_apart(&newest));
            if let Some(title) = kept_apart.or(session.title) {
                return Ok(Some(title));
            }
            next = match &session.parent {
                Some(parent) => sessions::find(db, parent)?,
                None => None,
            };
        }
        Ok(None)
    }

    fn stand_in_title(&self, session: &Session) -> Result<String> {
        let (_, first_prompt) = prompts::overview(&self.base.store.db, &session.id)?;
        let first_line = first_prompt.as_deref().and_then(|prompt| prompt.lines().next()).unwrap_or_default();
        let room = STAND_IN_TITLE_CHARS.saturating_sub(session.label().chars().count() + 2);
        Ok(format!("{}: {first_line:.room$}", session.label()))
    }

    fn changed_since_last_turn(&self, session: &Session) -> Result<BTreeSet<RelPath>> {
        let db = &self.base.store.db;
        let latest = checkpoints::list(db, &session.id)?
            .into_iter()
            .filter_map(|checkpoint| checkpoint.snapshot)
            .chain(session.turn.end_snapshot)
            .max();
        let Some(since) = latest else { return Ok(BTreeSet::new()) };
        // This is only a courtesy, so it must not keep a conversation from being resumed.
        let deadline = Some(Instant::now() + SNAPSHOT_TIME);
        let _ = LockedWorkspace::new(self.base, &session.workspace, deadline)
            .and_then(|lock| lock.snapshot(&SnapshotOptions { deadline, ..Default::default() }));
        let inherited = changes::inherited(db, &session.id, since)?;
        let mut changes = changes::between(db, session.workspace.id, since, SnapshotId::LATEST)?;
        changes.retain(|change| {
            change.owner.session.as_ref() != Some(&session.id) || change.owner.source == Source::Unsure
        });
        changes.retain(|change| !inherited.contains(&(change.snapshot, change.path.clone())));
        Ok(crate::history::log::net(changes).into_iter().map(|change| change.path).collect())
    }
}
