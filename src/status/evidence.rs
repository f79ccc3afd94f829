//! Whether hooks recorded an agent's latest prompt in a workspace.
//!
//! An agent writes a transcript whether or not it runs hooks. A prompt that is only there shows
//! that they did not run, whatever the cause. Nothing that is read here is stored.

use std::path::Path;

use rayon::prelude::{IntoParallelRefIterator, ParallelIterator};
use serde::{Serialize, Serializer};

use super::transcripts::{TranscriptFile, files_changed_after, read_prompts};
use crate::agents::{Agent, Identity};
use crate::base::Base;
use crate::error::Result;
use crate::locate::Locator;
use crate::model::{Line, Prompt, Time, Workspace};
use crate::store::query::evidence::{self, LatestPrompts};
use crate::store::{prompts, transcripts};
use crate::sys;

/// How many files are asked at a time whose they are.
const FILES_AT_A_TIME: usize = 64;

/// What became of an agent's latest prompt in a workspace, and when it was sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// There was none, or it came before the hooks were installed.
    None,
    Recorded(Time),
    Missed(Time),
    /// It is not in the store, but may have been until it was forgotten or expired.
    Unknown(Time),
}

impl Evidence {
    pub fn time(self) -> Option<Time> {
        match self {
            Self::None => None,
            Self::Recorded(time) | Self::Missed(time) | Self::Unknown(time) => Some(time),
        }
    }

    /// No evidence is older than any.
    fn is_older_than(self, time: Time) -> bool {
        self.time().is_none_or(|own| own < time)
    }
}

impl Serialize for Evidence {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(match self {
            Self::None => "none",
            Self::Recorded(_) => "recorded",
            Self::Missed(_) => "missed",
            Self::Unknown(_) => "unknown",
        })
    }
}

/// Where and how far back to look for one agent's evidence.
pub struct Inquiry<'a> {
    pub base: &'a Base,
    pub agent: &'static dyn Agent,
    pub top: &'a Path,
    pub workspace: Option<&'a Workspace>,
    pub stored: LatestPrompts,
    /// A prompt from before this was not missed, and only shows that older evidence is out of date.
    pub since: Time,
}

impl Inquiry<'_> {
    pub fn find_evidence(&self) -> Result<Evidence> {
        let mut latest = self.stored.by_hook.map_or(Evidence::None, Evidence::Recorded);
        if let Some(time) = self.stored.by_transcript_only
            && latest.is_older_than(time)
        {
            latest = Evidence::Missed(time);
        }
        let newest_first = files_changed_after(self.agent, latest.time().unwrap_or(self.since))?;
        for files in newest_first.chunks(FILES_AT_A_TIME) {
            if !latest.is_older_than(files[0].modified) {
                break;
            }
            // A file that cannot be read is evidence of nothing.
            let agent = self.agent;
            let identities: Vec<Option<Identity>> =
                files.par_iter().map(|file| agent.identify(&file.path).ok().flatten()).collect();
            for (file, identity) in files.iter().zip(identities) {
                if let Some(identity) = identity
                    && latest.is_older_than(file.modified)
                    && self.began_here(&identity)
                {
                    let found = self.evidence_in(file, &identity)?;
                    if found.time() > latest.time() {
                        latest = found;
                    }
                }
            }
        }
        match latest {
            Evidence::Missed(time) | Evidence::Unknown(time) if time < self.since => Ok(Evidence::None),
            latest => Ok(latest),
        }
    }

    /// A repository inside the workspace is a workspace of its own.
    fn began_here(&self, identity: &Identity) -> bool {
        let Some(dir) = identity.dir.as_deref().map(sys::resolve) else { return false };
        dir.starts_with(self.top)
            && Locator::new(self.base).find_workspace(&dir).is_ok_and(|(top, _)| top == self.top)
    }

    /// Judges the last prompt in the part of `file` that the store has not read.
    fn evidence_in(&self, file: &TranscriptFile, identity: &Identity) -> Result<Evidence> {
        let agent = self.agent;
        let (known, awaited) = self.base.store.read(|db| {
            let Some(known) = transcripts::find(db, agent.name(), &identity.key, None)? else {
                return Ok((None, Vec::new()));
            };
            let awaited = prompts::awaited(db, &known.session)?;
            Ok((Some(known), awaited))
        })?;
        let mut cursor = None;
        if let Some(known) = &known
            && known.path.as_deref().map(sys::resolve) == Some(sys::resolve(&file.path))
        {
            cursor = known.cursor.clone();
        }
        let read = read_prompts(agent, &file.path, cursor);
        if read.is_partial && known.is_some() {
            return Ok(Evidence::Unknown(file.modified));
        }
        let mut time = file.modified;
        if !read.is_partial {
            let Some(line) = &read.last else { return Ok(Evidence::None) };
            time = line.time.unwrap_or(time).min(time);
            if awaited.iter().any(|prompt| is_line_of(prompt, line)) {
                return Ok(Evidence::Recorded(time));
            }
            if self.is_stored(line)? {
                return Ok(Evidence::None);
            }
        }
        if known.is_none()
            && evidence::may_have_removed(&self.base.store.db, read.first_time.unwrap_or(time))?
        {
            return Ok(Evidence::Unknown(time));
        }
        Ok(Evidence::Missed(time))
    }

    /// Whether the line is a copy of one in the store, as in an agent's own fork.
    fn is_stored(&self, line: &Line) -> Result<bool> {
        let Some(workspace) = self.workspace else { return Ok(false) };
        let keys = line.key.as_deref().into_iter();
        let holder = transcripts::sharing_lines(&self.base.store.db, workspace.id, self.agent.name(), keys)?;
        Ok(holder.is_some())
    }
}

/// Whether `line` is the one that a hook's prompt is waiting for.
fn is_line_of(prompt: &Prompt, line: &Line) -> bool {
    let turn = line.prompt.as_ref().and_then(|typed| typed.turn.as_ref());
    let is_same_text = line.message.as_ref().is_some_and(|message| message.text.trim() == prompt.text.trim());
    match (turn, &prompt.turn_key) {
        // One that was typed during a turn may be delivered in the next.
        (Some(turn), Some(key)) => turn == key || (prompt.mid_turn && is_same_text),
        _ => is_same_text,
    }
}
