//! Whether hooks recorded an agent's latest prompt in a workspace.
//!
//! An agent writes a transcript whether or not it runs hooks. A prompt that is only there shows
//! that they did not run, whatever the cause. Nothing that is read here is stored.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use rayon::prelude::{IntoParallelRefIterator, ParallelIterator};
use serde::{Serialize, Serializer};

use super::Inspector;
use crate::agents::{Agent, Identity};
use crate::error::Result;
use crate::locate::Locator;
use crate::model::{Item, Line, Prompt, Time, Workspace};
use crate::store::query::evidence::{self, LatestPrompts};
use crate::store::{prompts, transcripts};
use crate::sys;

/// How many files are asked at a time whose they are.
const FILES_AT_A_TIME: usize = 64;

/// How much of one transcript is read, in batches of some megabytes.
const MAX_BATCHES: usize = 32;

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

/// Where and how far back to look.
pub struct Search<'a> {
    pub agent: &'static dyn Agent,
    pub top: &'a Path,
    pub workspace: Option<&'a Workspace>,
    pub stored: LatestPrompts,
    /// A prompt from before this was not missed, and only shows that older evidence is out of date.
    pub since: Time,
}

struct TranscriptFile {
    path: PathBuf,
    modified: Time,
}

/// The prompts in a part of a transcript.
#[derive(Default)]
struct PromptsRead {
    first_time: Option<Time>,
    last: Option<Box<Line>>,
    /// The file goes on, past what there was time to read.
    is_partial: bool,
}

impl Inspector<'_> {
    pub(super) fn find_evidence(&self, search: &Search) -> Result<Evidence> {
        let mut latest = search.stored.by_hook.map_or(Evidence::None, Evidence::Recorded);
        if let Some(time) = search.stored.by_transcript_only
            && Some(time) > latest.time()
        {
            latest = Evidence::Missed(time);
        }
        let files = files_changed_after(search.agent, latest.time().unwrap_or(search.since))?;
        for files in files.chunks(FILES_AT_A_TIME) {
            if Some(files[0].modified) <= latest.time() {
                break;
            }
            // A file that cannot be read is evidence of nothing.
            let identities: Vec<Option<Identity>> =
                files.par_iter().map(|file| search.agent.identify(&file.path).ok().flatten()).collect();
            for (file, identity) in files.iter().zip(identities) {
                if let Some(identity) = identity
                    && Some(file.modified) > latest.time()
                    && self.began_in(&identity, search.top)
                {
                    let found = self.evidence_in(file, &identity, search)?;
                    if found.time() > latest.time() {
                        latest = found;
                    }
                }
            }
        }
        match latest {
            Evidence::Missed(time) | Evidence::Unknown(time) if time < search.since => Ok(Evidence::None),
            latest => Ok(latest),
        }
    }

    /// A repository inside the workspace is a workspace of its own.
    fn began_in(&self, identity: &Identity, top: &Path) -> bool {
        let Some(dir) = identity.dir.as_deref().map(sys::resolve) else { return false };
        dir.starts_with(top)
            && Locator::new(self.base).find_workspace(&dir).is_ok_and(|(its_top, _)| its_top == top)
    }

    /// Judges the last prompt in the part of `file` that the store has not read.
    fn evidence_in(&self, file: &TranscriptFile, identity: &Identity, search: &Search) -> Result<Evidence> {
        let agent = search.agent;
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
            if self.is_stored(line, search)? {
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
    fn is_stored(&self, line: &Line, search: &Search) -> Result<bool> {
        let Some(workspace) = search.workspace else { return Ok(false) };
        let key = line.key.as_deref().into_iter();
        Ok(transcripts::sharing_lines(&self.base.store.db, workspace.id, search.agent.name(), key)?.is_some())
    }
}

/// Whether `line` is the one that a hook's prompt is waiting for.
fn is_line_of(prompt: &Prompt, line: &Line) -> bool {
    let turn = line.prompt.as_ref().and_then(|typed| typed.turn.as_ref());
    let is_same_text = line.message.as_ref().is_some_and(|message| message.text.trim() == prompt.text.trim());
    match (turn, &prompt.turn_key) {
        // One that was typed during a turn may be delivered in the next.
        (Some(turn), Some(key)) => turn == key || prompt.mid_turn && is_same_text,
        _ => is_same_text,
    }
}

fn read_prompts(agent: &dyn Agent, path: &Path, mut cursor: Option<String>) -> PromptsRead {
    let mut read = PromptsRead::default();
    for _ in 0..MAX_BATCHES {
        let Ok(Some(batch)) = agent.read_transcript(path, cursor.as_deref()) else { return read };
        for item in batch.items {
            if let Item::Line(line) = item
                && line.prompt.is_some()
            {
                read.first_time = read.first_time.or(line.time);
                read.last = Some(line);
            }
        }
        if !batch.more {
            return read;
        }
        cursor = Some(batch.cursor);
    }
    read.is_partial = true;
    read
}

/// The files that may be transcripts, newest first. The older ones cost one `stat` each.
fn files_changed_after(agent: &dyn Agent, time: Time) -> Result<Vec<TranscriptFile>> {
    let mut files = Vec::new();
    let mut folders = agent.history_folders()?;
    while let Some(folder) = folders.pop() {
        for entry in folder.read_dir().into_iter().flatten().flatten() {
            let Ok(about) = entry.metadata() else { continue };
            let path = entry.path();
            if about.is_dir() {
                folders.push(path);
            } else if about.is_file() && path.extension().is_some_and(|ending| ending == "jsonl") {
                let modified = DateTime::<Utc>::from(about.modified()?).into();
                if modified > time {
                    files.push(TranscriptFile { path, modified });
                }
            }
        }
    }
    files.sort_by_key(|file| Reverse(file.modified));
    Ok(files)
}
