//! What each event does to a session's prompts, steps and claims, inside its transaction.

use super::record::named_paths;
use crate::error::{Error, Result};
use crate::model::*;
use crate::store::entries::{self, NewEntry};
use crate::store::{Db, checkpoints, claims, prompts, sessions, snapshots, steps, transcripts};
use crate::workspace::os;

pub struct Turns<'a> {
    db: &'a Db,
    caller: &'a Caller,
    session: Session,
    transcript: i64,
    /// `None` if these events needed none.
    snapshot: Option<&'a Result<SnapshotId>>,
    /// When they arrived, which is before their snapshot.
    time: Time,
}

impl<'a> Turns<'a> {
    pub fn new(
        db: &'a Db,
        caller: &'a Caller,
        transcript: i64,
        session: &str,
        snapshot: Option<&'a Result<SnapshotId>>,
        time: Time,
    ) -> Result<Self> {
        let mut session = sessions::get(db, session)?;
        session.touch();
        // Commands share the shell session, which stays open for the one that began first.
        if !(caller.agent == SHELL && session.is_open()) {
            session.process = caller.pid.and_then(os::process_name);
        }
        Ok(Self { db, caller, session, transcript, snapshot, time })
    }

    /// Applies one event, and returns its checkpoint if it is a prompt.
    pub fn apply(&mut self, event: &Event, mid_turn: bool) -> Result<Option<u32>> {
        match event {
            Event::Prompt(text) => return self.prompt(text, mid_turn).map(Some),
            Event::Start => {}
            Event::Command => self.session.turn.running &= mid_turn,
            Event::Ask => claims::ask(self.db, &self.session.id)?,
            Event::Wake => self.enter_turn(),
            Event::ToolStart(call) => self.tool_start(call)?,
            Event::ToolEnd { key, failed } => self.tool_end(key, *failed)?,
            Event::CallsOver(keys) => {
                for key in keys {
                    if steps::with_key(self.db, &self.session.id, key)?
                        .is_some_and(|step| step.failed.is_none())
                    {
                        self.tool_end(key, true)?;
                    }
                }
            }
            Event::Message(role, text) => {
                self.add_message(self.session.head, &Message::new(*role, text), true)?;
            }
            Event::TurnEnd(running) => self.turn_end(*running)?,
            Event::End => {
                self.drop_claims(|claim| !claim.lost && claim.kind != ClaimKind::Gap)?;
                (self.session.process, self.session.turn.running) = (None, false);
            }
        }
        Ok(None)
    }

    pub fn finish(self) -> Result<()> {
        if matches!(self.snapshot, Some(Err(_)))
            && !self.claims()?.iter().any(|claim| claim.kind == ClaimKind::Gap)
        {
            claims::insert(self.db, &Claim::new(&self.session.id, ClaimKind::Gap, self.session.turn.prompt))?;
        }
        sessions::save(self.db, &self.session)
    }

    fn prompt(&mut self, text: &str, mid_turn: bool) -> Result<u32> {
        let (db, id) = (self.db, self.session.id.clone());
        let after = self.follow_transcript()?;
        // An agent may write a prompt's line before it runs the hook.
        let early = prompts::latest(db, &id)?.filter(|prompt| {
            !prompt.hooked
                && prompt.turn_key.is_some()
                && prompt.turn_key == self.caller.turn
                && prompt.text == text
        });
        let (prompt, entry) = match early {
            Some(prompt) => (
                Prompt { hooked: true, ..prompt.clone() },
                checkpoints::get(db, &id, prompt.number)?.and_then(|found| found.entry),
            ),
            None => {
                let number = checkpoints::next_number(db, &id)?;
                // Where there is a transcript, this entry stands in until the prompt's line shows up.
                let active = !mid_turn && after == self.session.head;
                let message = Message::new(Role::User, text);
                let head = self.add_message(Head { prompt: Some(number), ..after }, &message, active)?;
                let prompt = Prompt {
                    number,
                    parent: after.prompt,
                    active,
                    mid_turn,
                    hooked: true,
                    awaited: self.caller.transcript.is_some(),
                    turn_key: self.caller.turn.clone(),
                    entry: head.seq,
                    created_at: self.time,
                    text: text.to_owned(),
                };
                (prompt, after.seq)
            }
        };
        let number = prompt.number;
        prompts::save(db, &id, &prompt)?;
        let problem = self.snapshot.and_then(|snapshot| snapshot.as_ref().err()).map(Error::to_string);
        let checkpoint = Checkpoint {
            number,
            step: None,
            kind: CheckpointKind::Prompt,
            name: None,
            snapshot: self.taken(),
            problem,
            entry,
            created_at: self.time,
        };
        checkpoints::save(db, &id, &checkpoint)?;
        self.session.draft = None;
        if !mid_turn {
            entries::move_head(db, &mut self.session, Head { seq: prompt.entry, prompt: Some(number) })?;
            self.session.turn.prompt = Some(number);
            self.enter_turn();
        }
        if self.caller.agent == RECORD {
            claims::insert(db, &Claim::new(&id, ClaimKind::Turn, Some(number)))?;
        }
        Ok(number)
    }

    /// Makes the caller's transcript the one that the head follows, and returns where it ends.
    fn follow_transcript(&mut self) -> Result<Head> {
        if self.session.transcript.replace(self.transcript) == Some(self.transcript) {
            return Ok(self.session.head);
        }
        match transcripts::get(self.db, self.transcript)?.filter(|transcript| transcript.path.is_some()) {
            Some(transcript) => {
                let head = entries::head_at(self.db, &self.session.id, transcript.tip)?;
                transcripts::save(self.db, &Transcript { held_back: false, ..transcript }).map(|()| head)
            }
            None => Ok(self.session.head),
        }
    }

    fn enter_turn(&mut self) {
        (self.session.turn.key, self.session.turn.running) = (self.caller.turn.clone(), true);
    }

    fn tool_start(&mut self, call: &Call) -> Result<()> {
        let (db, id) = (self.db, self.session.id.clone());
        if !call.detached {
            // A queued prompt's turn can begin before its line is on disk.
            let queued = if self.session.turn.running { None } else { prompts::awaited(db, &id)?.pop() };
            self.session.turn.prompt = queued
                .filter(|prompt| prompt.mid_turn)
                .map(|prompt| prompt.number)
                .max(self.session.turn.prompt);
            self.enter_turn();
        }
        let prompt = self.session.turn.prompt.unwrap_or(0);
        let known = steps::with_key(db, &id, &call.key)?
            .filter(|step| step.prompt == prompt && step.snapshot.is_none() && step.failed.is_none());
        let (paths, outside) = named_paths(&self.session.workspace, self.caller, call);
        let unchanged = || {
            snapshots::at(db, self.session.workspace.id, SnapshotId::LATEST)
                .map(|last| last.filter(|last| last.complete).map(|last| last.id))
        };
        let has_gap = || self.claims().map(|claims| claims.iter().any(|claim| claim.kind == ClaimKind::Gap));
        let step = Step {
            prompt,
            step: known.as_ref().map_or_else(|| steps::next_number(db, &id, prompt), |step| Ok(step.step))?,
            name: call.name.clone(),
            summary: self.session.workspace.shorten(&call.summary),
            failed: None,
            outside,
            snapshot: if self.snapshot.is_some() || has_gap()? { self.taken() } else { unchanged()? },
            entry: known.map_or(self.session.head.seq, |step| step.entry),
            created_at: self.time,
        };
        steps::save(db, &id, &call.key, &step)?;
        if call.writes == Writes::Nothing {
            return Ok(());
        }
        self.drop_claims(|claim| claim.kind == ClaimKind::Afterwards)?;
        let claim = Claim { paths, detached: call.detached, ..self.claim(ClaimKind::Call, &step) };
        if call.background {
            claims::insert(db, &Claim { detached: true, ..self.claim(ClaimKind::Background, &step) })?;
        }
        claims::insert(db, &claim)
    }

    fn tool_end(&mut self, key: &str, failed: bool) -> Result<()> {
        let Some(step) = steps::with_key(self.db, &self.session.id, key)? else {
            let unknown = Error::new(format!("no tool_start has the id \"{key}\""))
                .with_hint("send tool_start before the tool runs, with the same id");
            return if self.caller.agent == RECORD { Err(unknown) } else { Ok(()) };
        };
        let ended = self.drop_claims(|claim| claim.is_of(&step))?;
        if !ended.is_empty() && self.session.turn.running {
            claims::insert(self.db, &self.claim(ClaimKind::Afterwards, &step))?;
        }
        // The transcript may have reported a failure already.
        steps::save(self.db, &self.session.id, key, &Step { failed: step.failed.max(Some(failed)), ..step })
    }

    fn turn_end(&mut self, running: Running) -> Result<()> {
        let ended = self.drop_claims(|claim| match claim.kind {
            ClaimKind::Call => !(claim.detached && running.subagents),
            ClaimKind::Background => running.commands == Some(false),
            kind => kind != ClaimKind::Gap,
        })?;
        ended
            .iter()
            .filter(|claim| claim.kind == ClaimKind::Call)
            .try_for_each(|claim| steps::end(self.db, claim))?;
        if running.commands == Some(true)
            && !self.claims()?.iter().any(|claim| claim.kind == ClaimKind::Background)
        {
            let claim = Claim::new(&self.session.id, ClaimKind::Background, self.session.turn.prompt);
            claims::insert(
                self.db,
                &Claim { detached: true, process: self.session.process.clone(), ..claim },
            )?;
        }
        (self.session.turn.running, self.session.turn.end_snapshot) = (false, self.taken());
        Ok(())
    }

    fn taken(&self) -> Option<SnapshotId> {
        self.snapshot.and_then(|snapshot| snapshot.as_ref().ok().copied())
    }

    /// Adds a message. An active one must follow the head, which it becomes.
    fn add_message(&mut self, after: Head, message: &Message, active: bool) -> Result<Head> {
        let seq = entries::next_seq(self.db, &self.session.id)?;
        let entry = NewEntry { seq, after, message: Some(message), original: None, time: self.time };
        if !active {
            return entries::add(self.db, &self.session.id, &entry);
        }
        entries::extend(self.db, &mut self.session, &entry).inspect(|head| self.session.head = *head)
    }

    fn claim(&self, kind: ClaimKind, step: &Step) -> Claim {
        // A harness may start `ckpt record` anew for each event, so that process says nothing.
        let process = self.session.process.clone().filter(|_| self.caller.agent != RECORD);
        Claim { step: Some(step.step), process, ..Claim::new(&self.session.id, kind, Some(step.prompt)) }
    }

    fn claims(&self) -> Result<Vec<Claim>> {
        let all = claims::on(self.db, self.session.workspace.id)?;
        Ok(all.into_iter().filter(|claim| claim.session == self.session.id).collect())
    }

    fn drop_claims(&self, is_over: impl Fn(&Claim) -> bool) -> Result<Vec<Claim>> {
        let over: Vec<Claim> = self.claims()?.into_iter().filter(is_over).collect();
        over.iter().try_for_each(|claim| claims::remove(self.db, claim)).map(|()| over)
    }
}

impl Workspace {
    /// Returns a call's summary, relative to this workspace if it is a path in it.
    pub(super) fn shorten(&self, summary: &str) -> String {
        let inside = summary.strip_prefix(&*path_to_text(&self.path)).and_then(|rest| rest.strip_prefix('/'));
        inside.unwrap_or(summary).to_owned()
    }
}
