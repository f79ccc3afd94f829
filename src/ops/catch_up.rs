//! Reads what an agent has added to its transcript, and grows the conversation tree by it.
//!
//! The transcript decides a prompt's parent, so the agent's own rewinds and compactions are
//! followed. Lines that arrive in a transcript which a rewind has left never move the head.

use std::path::Path;
use std::time::{Duration, Instant};

use super::Ckpt;
use crate::agents::{self, Batch};
use crate::error::{Error, Result};
use crate::model::*;
use crate::store::content::Packed;
use crate::store::entries::{self, NewEntry};
use crate::store::fork;
use crate::store::{Db, changes, checkpoints, claims, prompts, sessions, steps, transcripts};
use crate::workspace::lock::{Access, has_passed};

/// A prompt whose line has not shown up after this long was blocked, and never will.
const LONGEST_LAG: Duration = Duration::from_secs(60);

impl Ckpt {
    /// Returns the session as it is once its transcripts have been read to their ends.
    pub(crate) fn caught_up(&self, session: &Session) -> Result<Session> {
        for mut transcript in transcripts::of_session(&self.store.db, &session.id)? {
            // What is stored stays usable if the agent's file cannot be read. Hooks report that.
            let _ = self.catch_up(&mut transcript, None, None);
        }
        sessions::get(&self.store.db, &session.id)
    }

    /// Catches up on every session that may have lines waiting.
    pub(crate) fn catch_up_on_all(&self) -> Result<()> {
        sessions::recently_active(&self.store.db)?
            .iter()
            .try_for_each(|session| self.caught_up(session).map(drop))
    }

    /// Reads a transcript to its end. `path` is where the agent says that it is now.
    pub(super) fn catch_up(
        &self,
        transcript: &mut Transcript,
        path: Option<&Path>,
        deadline: Option<Instant>,
    ) -> Result<()> {
        let Some(agent) = agents::named(&transcript.agent) else { return Ok(()) };
        let Some(path) = path.map(Path::to_owned).or(transcript.path.clone()) else { return Ok(()) };
        loop {
            let batch = agent.read_transcript(&path, transcript.cursor.as_deref())?;
            if batch.is_none() && transcript.path.as_ref() == Some(&path) {
                return Ok(());
            }
            if let Some(first) = batch.as_ref().filter(|_| transcript.tip.is_none()) {
                self.follow_agents_fork(transcript, first)?;
            }
            let more = batch.as_ref().is_some_and(|batch| batch.more);
            let raced = self.add_batch(transcript, &path, batch.map(pack).transpose()?, deadline)?.is_none();
            if !(more || raced) || has_passed(deadline) {
                return Ok(());
            }
        }
    }

    /// Stores what was read from `transcript`'s cursor on, and returns how many lines were new.
    /// Returns `None` if another process got there first.
    pub(super) fn add_batch(
        &self,
        transcript: &mut Transcript,
        path: &Path,
        batch: Option<(Batch, Packed)>,
        deadline: Option<Instant>,
    ) -> Result<Option<usize>> {
        let _content = self.lock_content(Access::Shared, deadline)?;
        self.store.write(|db| {
            let stored = transcripts::get(db, transcript.id)?
                .ok_or_else(|| Error::new("the session was removed meanwhile"))?;
            if std::mem::replace(transcript, stored).cursor != transcript.cursor {
                return Ok(None);
            }
            transcript.path = Some(path.to_owned());
            let added = batch.map_or(Ok(0), |(batch, packed)| {
                Growth::new(db, transcript)?.add_all(batch, packed.insert(db)?)
            })?;
            transcripts::save(db, transcript).map(|()| Some(added))
        })
    }

    /// Makes a new session a fork, if its transcript starts as a copy of another's.
    ///
    /// No hook names the parent, and the copy may not be on disk before the first prompt.
    fn follow_agents_fork(&self, transcript: &Transcript, first: &Batch) -> Result<()> {
        let keys = first.items.iter().filter_map(|item| match item {
            Item::Line(line) => line.key.as_deref(),
            _ => None,
        });
        let keys: Vec<&str> = keys.collect();
        // The last lines tell it from its relatives, and the first is shared with them all.
        let telling = keys.iter().rev().take(8).chain(keys.first()).copied();
        let workspace = sessions::get(&self.store.db, &transcript.session)?.workspace.id;
        let Some(original) =
            transcripts::sharing_lines(&self.store.db, workspace, &transcript.agent, telling)?
        else {
            return Ok(());
        };
        self.store.write(|db| {
            let (mut session, parent) =
                (sessions::get(db, &transcript.session)?, sessions::get(db, &original.session)?);
            if session.id == parent.id
                || session.parent.is_some()
                || checkpoints::next_number(db, &session.id)? > 2
            {
                return Ok(());
            }
            let head = fork::insert_parent(db, &mut session, &parent)?;
            entries::move_head(db, &mut session, head)?;
            transcripts::copy_keys(db, original.id, transcript.id)?;
            sessions::save(db, &session)
        })
    }
}

/// Takes a batch's lines out and compresses them, which needs no store.
pub(super) fn pack(mut batch: Batch) -> Result<(Batch, Packed)> {
    let lines = batch.items.iter_mut().filter_map(|item| match item {
        Item::Line(line) => line.original.take(),
        _ => None,
    });
    let packed = Packed::all(&lines.collect::<Vec<_>>())?;
    Ok((batch, packed))
}

/// One batch of a transcript on its way into the tree.
struct Growth<'a> {
    db: &'a Db,
    session: Session,
    transcript: &'a mut Transcript,
    tip: Head,
    next_seq: i64,
    /// The key of the last line, which is most often the next one's parent.
    tip_key: Option<String>,
    awaited: Vec<Prompt>,
    /// The last line was stored before, and so was what a compaction does after it.
    replaying: bool,
    /// The turn whose prompt a hook reported, so that hooks report its calls too.
    hooked_turn: Option<(u32, bool)>,
    added: usize,
}

impl<'a> Growth<'a> {
    fn new(db: &'a Db, transcript: &'a mut Transcript) -> Result<Self> {
        let session = sessions::get(db, &transcript.session)?;
        let (tip, awaited) =
            (entries::head_at(db, &session.id, transcript.tip)?, prompts::awaited(db, &session.id)?);
        Ok(Self {
            db,
            next_seq: entries::next_seq(db, &session.id)?,
            session,
            transcript,
            tip,
            tip_key: None,
            awaited,
            replaying: false,
            hooked_turn: None,
            added: 0,
        })
    }

    fn add_all(mut self, batch: Batch, blobs: Vec<BlobId>) -> Result<usize> {
        let is_new_copy = self.transcript.tip.is_none();
        let mut blobs = blobs.into_iter();
        for item in batch.items {
            match item {
                Item::Line(line) => self.add_line(*line, blobs.next())?,
                item => self.move_tip(item)?,
            }
        }
        let waits = self
            .awaited
            .iter()
            .any(|prompt| prompt.entry == self.session.head.seq && prompt.created_at.age() < LONGEST_LAG);
        // A file that was only cut short and read again takes nothing away.
        let grew = self.added > 0 || is_new_copy && self.tip.seq.is_some();
        if self.session.transcript == Some(self.transcript.id) && grew && !waits {
            entries::move_head(self.db, &mut self.session, self.tip)?;
        }
        (self.transcript.tip, self.transcript.cursor) = (self.tip.seq, Some(batch.cursor));
        sessions::save(self.db, &self.session).map(|()| self.added)
    }

    fn entry_of(&self, key: &str) -> Result<Option<i64>> {
        transcripts::entry_of(self.db, self.transcript.id, key)
    }

    fn name_tip(&self, key: &str) -> Result<()> {
        self.tip.seq.map_or(Ok(()), |seq| transcripts::name_entry(self.db, self.transcript.id, key, seq))
    }

    fn move_tip(&mut self, item: Item) -> Result<()> {
        let (db, id) = (self.db, &self.session.id);
        match &item {
            Item::After(key) if self.tip_key.as_ref() == Some(key) => return Ok(()),
            Item::After(key) | Item::Before(key) => {
                if let Some(seq) = self.entry_of(key)? {
                    let seq = if matches!(item, Item::After(_)) {
                        Some(seq)
                    } else {
                        entries::parent_of(db, id, seq)?
                    };
                    self.tip = entries::head_at(db, id, seq)?;
                }
            }
            Item::Root => self.tip = Head::default(),
            Item::Compact => self.tip.seq = None,
            Item::Keep(keys) if !self.replaying => {
                for key in keys {
                    if let Some(seq) = self.entry_of(key)? {
                        self.tip = entries::copy(db, id, seq, self.tip)?;
                        self.next_seq += 1;
                        self.name_tip(key)?;
                    }
                }
            }
            Item::Name(key) if !self.replaying => self.name_tip(key)?,
            _ => {}
        }
        self.tip_key = None;
        Ok(())
    }

    fn add_line(&mut self, line: Line, blob: Option<BlobId>) -> Result<()> {
        let claim = |key| transcripts::entry_of_or_name(self.db, self.transcript.id, key, self.next_seq);
        let known = line.key.as_deref().map(claim).transpose()?.flatten();
        // A prompt is never dropped for having an id that another line had.
        let typed = line.message.as_ref().filter(|_| line.prompt.is_some());
        self.replaying = match known.zip(typed) {
            Some((seq, typed)) => entries::has_text(self.db, &self.session.id, seq, &typed.text)?,
            None => known.is_some(),
        };
        self.tip_key.clone_from(&line.key);
        if self.replaying {
            self.tip = entries::head_at(self.db, &self.session.id, known)?;
            return Ok(());
        }
        let (before, time) = (self.tip, line.time.unwrap_or_else(Time::now));
        let typed = line.prompt.as_ref().zip(line.message.as_ref());
        let prompt = typed.map(|(typed, message)| self.prompt_for(typed, &message.text, time)).transpose()?;
        let after = Head { prompt: prompt.as_ref().map(|prompt| prompt.number).or(before.prompt), ..before };
        let original = blob.map(|blob| (self.transcript.agent.as_str(), blob));
        let entry = NewEntry { seq: self.next_seq, after, message: line.message.as_ref(), original, time };
        let follows =
            self.session.transcript == Some(self.transcript.id) && before.seq == self.session.head.seq;
        self.tip = if follows && prompt.as_ref().is_none_or(|prompt| !prompt.hooked) {
            entries::extend(self.db, &mut self.session, &entry)?
        } else {
            entries::add(self.db, &self.session.id, &entry)?
        };
        (self.added, self.next_seq) = (self.added + 1, self.next_seq + 1);
        if let Some(key) = line.key.as_ref().filter(|_| known.is_some()) {
            self.name_tip(key)?;
        }
        if let Some((prompt, (typed, _))) = prompt.zip(typed) {
            self.bind(prompt, typed, before)?;
        }
        if let Some(time) = line.time.filter(|time| *time < Time::now()) {
            self.session.created_at = self.session.created_at.min(time);
            self.session.last_active_at = self.session.last_active_at.max(time);
        }
        self.add_calls(&line, before, time)
    }

    /// Returns the prompt that a hook reported for this line, or else a new one.
    fn prompt_for(&mut self, typed: &Typed, text: &str, time: Time) -> Result<Prompt> {
        let likeness = |prompt: &Prompt| {
            let same_turn =
                typed.turn.is_some() && prompt.turn_key == typed.turn && prompt.mid_turn == typed.mid_turn;
            // A prompt that was sent twice had been blocked the first time; queued ones arrive in order.
            let order = i64::from(prompt.number) * if prompt.mid_turn { -1 } else { 1 };
            let other_turn =
                !prompt.mid_turn && !same_turn && prompt.turn_key.is_some() && typed.turn.is_some();
            let same_text = prompt.text.trim() == text.trim();
            (same_turn || same_text && !other_turn).then_some((same_text, same_turn, order))
        };
        let best = self
            .awaited
            .iter()
            .enumerate()
            .filter_map(|(index, prompt)| Some((likeness(prompt)?, index)))
            .max();
        if let Some((_, index)) = best {
            return Ok(self.awaited.remove(index));
        }
        let (db, id) = (self.db, &self.session.id);
        // Hooks were running, and missed this prompt. They may have missed its calls too.
        if prompts::latest(db, id)?.is_some_and(|latest| latest.hooked) {
            claims::insert(db, &Claim::new(id, ClaimKind::Gap, Some(checkpoints::next_number(db, id)?)))?;
        }
        Ok(Prompt {
            number: checkpoints::next_number(db, id)?,
            parent: None,
            active: false,
            mid_turn: typed.mid_turn,
            hooked: false,
            awaited: false,
            turn_key: typed.turn.clone(),
            entry: None,
            created_at: time,
            text: text.to_owned(),
        })
    }

    /// Ties a prompt and its checkpoint to the line just added, which follows `before`.
    fn bind(&mut self, prompt: Prompt, typed: &Typed, before: Head) -> Result<()> {
        let (db, id, number) = (self.db, self.session.id.clone(), prompt.number);
        let mut checkpoint = checkpoints::get(db, &id, number)?.unwrap_or_else(|| Checkpoint {
            number,
            step: None,
            kind: CheckpointKind::Prompt,
            name: None,
            snapshot: None,
            problem: Some("ckpt was not recording when that prompt was sent".into()),
            entry: None,
            created_at: prompt.created_at,
        });
        checkpoint.entry = before.seq;
        // It waited in the queue, so the state before it is the end of the turn that it was typed in.
        if prompt.mid_turn && !typed.mid_turn {
            checkpoint.snapshot = checkpoint
                .snapshot
                .max(self.session.turn.end_snapshot.filter(|_| checkpoint.snapshot.is_some()));
        }
        checkpoints::save(db, &id, &checkpoint)?;

        // Its parent may change, so it leaves the active branch first and comes back by the new one.
        let head = self.session.head;
        let was_active = prompts::get(db, &id, number)?.is_some_and(|stored| stored.active);
        if was_active {
            entries::move_head(db, &mut self.session, before)?;
        }
        let bound = Prompt {
            parent: before.prompt,
            active: false,
            awaited: false,
            mid_turn: typed.mid_turn,
            entry: self.tip.seq,
            ..prompt.clone()
        };
        prompts::save(db, &id, &bound)?;
        if let Some(stand_in) = prompt.entry {
            entries::replace_stand_in(db, &id, number, stand_in, self.tip.seq)?;
        }
        if was_active {
            entries::move_head(
                db,
                &mut self.session,
                if head.seq == prompt.entry { self.tip } else { head },
            )?;
        }
        self.session.turn.prompt = self.session.turn.prompt.max(Some(number));
        if prompt.hooked && !prompt.mid_turn && prompt.parent != before.prompt {
            self.report_leftovers(prompt.parent, before.prompt)?;
        }
        Ok(())
    }

    /// The agent's own rewind has dropped the turns from `newest` back to `kept`. It restores no
    /// shell changes, so the user is told of those that are still on disk.
    fn report_leftovers(&self, mut newest: Option<u32>, kept: Option<u32>) -> Result<()> {
        let (db, session) = (self.db, &self.session);
        let (mut turns, mut paths) = (Vec::new(), std::collections::BTreeSet::new());
        while let Some(number) = newest.filter(|number| Some(*number) > kept) {
            for change in changes::of_turns(db, session, number, number)? {
                let now = crate::store::versions::state_at(
                    db,
                    session.workspace.id,
                    &change.path,
                    SnapshotId::LATEST,
                )?;
                if now == change.new && change.old.blob().or(now.blob()).is_some() {
                    paths.insert(change.path);
                    turns.push(number.to_string());
                }
            }
            newest = prompts::get(db, &session.id, number)?.and_then(|prompt| prompt.parent);
        }
        turns.dedup();
        turns.reverse();
        if paths.is_empty() {
            return Ok(());
        }
        let text = format!(
            "the conversation was rewound, but the dropped turns' changes to {} are still on disk. `ckpt revert {}` takes them back",
            super::rewind::some_of(paths.iter()),
            turns.join(" ")
        );
        sessions::add_notice(db, &session.id, Audience::User, &text)
    }

    fn add_calls(&mut self, line: &Line, before: Head, time: Time) -> Result<()> {
        let (db, id, prompt) = (self.db, &self.session.id, self.tip.prompt.unwrap_or(0));
        for call in &line.calls {
            if self.hooked_turn.is_none_or(|(number, _)| number != prompt) {
                self.hooked_turn =
                    Some((prompt, prompts::get(db, id, prompt)?.is_some_and(|prompt| prompt.hooked)));
            }
            let step = match steps::with_key(db, id, &call.key)? {
                Some(step) => Step { entry: before.seq, ..step },
                None if self.hooked_turn == Some((prompt, true))
                    && !agents::named(&self.transcript.agent)
                        .is_some_and(|agent| agent.hooks_share_call_ids()) =>
                {
                    continue;
                }
                None => Step {
                    prompt,
                    step: steps::next_number(db, id, prompt)?,
                    name: call.name.clone(),
                    summary: self.session.workspace.shorten(&call.summary),
                    failed: None,
                    outside: Vec::new(),
                    snapshot: None,
                    entry: before.seq,
                    created_at: time,
                },
            };
            steps::save(db, id, &call.key, &step)?;
        }
        // Not every agent's hooks say whether a call failed.
        let hooks_tell =
            agents::named(&self.transcript.agent).is_some_and(|agent| agent.hooks_report_failures());
        for key in &line.failures {
            if let Some(step) =
                steps::with_key(db, id, key)?.filter(|step| step.snapshot.is_none() || !hooks_tell)
            {
                steps::save(db, id, key, &Step { failed: Some(true), ..step })?;
            }
        }
        Ok(())
    }
}
