//! Adds one batch of a transcript to the conversation tree.

use std::time::Duration;

use crate::agents::Batch;
use crate::error::Result;
use crate::model::{BlobId, EntrySeq, Head, Item, Line, Prompt, Session, Time, Transcript};
use crate::store::entries::{self, NewEntry};
use crate::store::usage::{self, Request};
use crate::store::{Tx, prompts, sessions, transcripts};

/// A prompt whose line has not shown up after this long was blocked, and never will.
pub(super) const LONGEST_LAG: Duration = Duration::from_secs(60);

/// One batch on its way into the tree.
pub struct Growth<'a> {
    pub(super) tx: &'a Tx<'a>,
    pub(super) session: Session,
    pub(super) transcript: &'a mut Transcript,
    /// Where the transcript's conversation ends, as far as it has been read.
    pub(super) tip: Head,
    /// The prompts that hooks reported, and whose lines have not shown up.
    pub(super) awaited: Vec<Prompt>,
    next_seq: EntrySeq,
    /// The key of the last line, which is most often the next one's parent.
    tip_key: Option<String>,
    /// The last line was stored before, and so was what a compaction does after it.
    replaying: bool,
    /// How many lines were new.
    added: usize,
    pub(super) now: Time,
}

impl<'a> Growth<'a> {
    pub fn new(tx: &'a Tx<'a>, transcript: &'a mut Transcript, now: Time) -> Result<Self> {
        let session = sessions::get(tx, &transcript.session)?;
        Ok(Self {
            tx,
            tip: entries::head_at(tx, &session.id, transcript.tip)?,
            awaited: prompts::awaited(tx, &session.id)?,
            next_seq: entries::next_seq(tx, &session.id)?,
            session,
            transcript,
            tip_key: None,
            replaying: false,
            added: 0,
            now,
        })
    }

    /// Returns how many lines were new. `blobs` are their originals. The caller saves the transcript.
    pub fn add_all(mut self, batch: Batch, blobs: Vec<BlobId>) -> Result<usize> {
        let was_empty = self.transcript.tip.is_none();
        let mut blobs = blobs.into_iter();
        for item in batch.items {
            match item {
                Item::Line(line) => self.add_line(*line, blobs.next())?,
                item => self.apply(item)?,
            }
        }
        // A file that was only cut short and read again takes nothing away.
        let has_grown = self.added > 0 || (was_empty && self.tip.seq.is_some());
        if has_grown && self.is_current_transcript() && !self.head_awaits_its_line() {
            entries::move_head(self.tx, &mut self.session, self.tip)?;
        }
        if let Some(title) = batch.title {
            self.take_title(title);
        }
        self.transcript.tip = self.tip.seq;
        self.transcript.cursor = Some(batch.cursor);
        sessions::save(self.tx, &self.session)?;
        Ok(self.added)
    }

    /// Whether the session's head follows this transcript.
    fn is_current_transcript(&self) -> bool {
        self.session.transcript == Some(self.transcript.id)
    }

    /// Whether the head stands in for a prompt whose line is still to come.
    fn head_awaits_its_line(&self) -> bool {
        self.awaited.iter().any(|prompt| {
            prompt.entry == self.session.head.seq && self.now.since(prompt.created_at) < LONGEST_LAG
        })
    }

    fn take_title(&mut self, title: String) {
        // An agent repeats its title, even in a transcript that the session has left.
        let is_outdated = self.session.title.is_some()
            && self.session.transcript.is_some_and(|current| current != self.transcript.id);
        if !is_outdated && !self.session.is_stand_in_title(&title) {
            self.session.title = Some(title);
        }
    }

    fn entry_of(&self, key: &str) -> Result<Option<EntrySeq>> {
        transcripts::entry_of(self.tx, self.transcript.id, key)
    }

    fn name_tip(&self, key: &str) -> Result<()> {
        match self.tip.seq {
            Some(seq) => transcripts::name_entry(self.tx, self.transcript.id, key, seq),
            None => Ok(()),
        }
    }

    fn set_tip(&mut self, seq: Option<EntrySeq>) -> Result<()> {
        self.tip = entries::head_at(self.tx, &self.session.id, seq)?;
        Ok(())
    }

    fn apply(&mut self, item: Item) -> Result<()> {
        match item {
            Item::After(key) if self.tip_key.as_ref() == Some(&key) => return Ok(()),
            Item::After(key) => {
                if let Some(seq) = self.entry_of(&key)? {
                    self.set_tip(Some(seq))?;
                }
            }
            Item::Before(key) => {
                if let Some(seq) = self.entry_of(&key)? {
                    self.set_tip(entries::parent_of(self.tx, &self.session.id, seq)?)?;
                }
            }
            Item::Usage(usage) => {
                return usage::save(self.tx, &self.session.id, &Request::new(usage, self.tip.prompt));
            }
            Item::Root => self.tip = Head::default(),
            Item::Compact => self.tip.seq = None,
            Item::Keep { keys, moves_keys } if !self.replaying => {
                for key in &keys {
                    if self.copy_to_tip(key)? && moves_keys {
                        self.name_tip(key)?;
                    }
                }
            }
            Item::Name(key) if !self.replaying => self.name_tip(&key)?,
            Item::Keep { .. } | Item::Name(_) | Item::Line(_) => {}
        }
        self.tip_key = None;
        Ok(())
    }

    /// Returns whether the key is known.
    fn copy_to_tip(&mut self, key: &str) -> Result<bool> {
        let Some(seq) = self.entry_of(key)? else { return Ok(false) };
        self.tip = entries::copy(self.tx, &self.session.id, seq, self.tip)?;
        self.next_seq = self.next_seq.next();
        Ok(true)
    }

    fn add_line(&mut self, line: Line, blob: Option<BlobId>) -> Result<()> {
        let known = match &line.key {
            Some(key) => transcripts::entry_of_or_name(self.tx, self.transcript.id, key, self.next_seq)?,
            None => None,
        };
        self.replaying = match (known, &line.prompt, &line.message) {
            // A prompt is never dropped for having an id that another line had.
            (Some(seq), Some(_), Some(message)) => {
                entries::has_text(self.tx, &self.session.id, seq, &message.text)?
            }
            _ => known.is_some(),
        };
        self.tip_key.clone_from(&line.key);
        if self.replaying {
            return self.set_tip(known);
        }

        let before = self.tip;
        let time = line.time.unwrap_or(self.now);
        let prompt = self.prompt_of(&line, time)?;
        self.add_entry(&line, blob, prompt.as_ref(), time)?;
        if let Some(key) = &line.key
            && known.is_some()
        {
            self.name_tip(key)?;
        }
        if let (Some(prompt), Some(typed)) = (prompt, &line.prompt) {
            self.bind(prompt, typed, before)?;
        }
        if line.time.is_some() && time < self.now {
            self.session.created_at = self.session.created_at.min(time);
            self.session.last_active_at = self.session.last_active_at.max(time);
        }
        self.add_calls(&line, before, time)?;
        self.mark_failures(&line)
    }

    /// Stores a line after the tip, which it becomes.
    fn add_entry(
        &mut self,
        line: &Line,
        blob: Option<BlobId>,
        prompt: Option<&Prompt>,
        time: Time,
    ) -> Result<()> {
        let turn = prompt.map(|prompt| prompt.number).or(self.tip.prompt);
        let entry = NewEntry {
            seq: self.next_seq,
            after: Head { seq: self.tip.seq, prompt: turn },
            message: line.message.as_ref(),
            original: blob.map(|blob| (self.transcript.agent.as_str(), blob)),
            time,
        };
        let follows_head = self.is_current_transcript() && self.tip.seq == self.session.head.seq;
        let has_stand_in = prompt.is_some_and(|prompt| prompt.hooked);
        self.tip = if follows_head && !has_stand_in {
            entries::extend(self.tx, &mut self.session, &entry)?
        } else {
            entries::add(self.tx, &self.session.id, &entry)?
        };
        self.added += 1;
        self.next_seq = self.next_seq.next();
        Ok(())
    }
}
