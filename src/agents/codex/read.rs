//! Reads Codex's rollouts.
//!
//! It keeps what the model was shown and what the screen showed of tool calls. Settings, token
//! counts and the context that Codex adds are left out, so that no copy can inherit them.

use std::path::Path;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::describe::{ABOUT, describe, describe_shown, is_context, is_typed, summary_of, text_of};
use super::rollout::{self, Header, Prefix};
use super::usage::Meter;
use crate::agents::dialogue::SUMMARY_PREFACE;
use crate::agents::jsonl::{self, Position, Record};
use crate::agents::{Batch, editor};
use crate::error::Result;
use crate::model::{Hashed, Item, Line, Message, Role, Time, Typed};

/// How a whole line starts, where it follows half of another.
const LINE_STARTS: [&str; 2] = ["{\"timestamp\"", "{\"type\""];

/// Where reading goes on, and what it has to remember.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// A backtrack goes on in a file of another name.
    file: String,
    /// What is still to be read before that file, the earliest last.
    bases: Vec<Prefix>,
    position: Position,
    /// The running turn's id, and whether it has had a prompt.
    turn: Option<(String, bool)>,
    /// How many prompts the conversation has. Older releases roll back by their number.
    prompts: usize,
    /// Each prompt is written twice, for the model and for the screen. One of them has just been read.
    awaits_echo_of: Option<Side>,
    /// The file was rewritten or torn, or it would resume without a sandbox.
    needs_copy: bool,
    /// The last line has no `ordinal`, so Codex cannot number the next.
    lacks_ordinal: bool,
    meter: Meter,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Side {
    Model,
    Screen,
}

impl Cursor {
    /// The end of a new rollout.
    pub fn end_of(path: &Path, content: &[u8], prompts: usize) -> Self {
        Self { file: rollout::name(path), position: Position::end_of(content), prompts, ..Self::default() }
    }

    /// Whether Codex would load just what was read from the file, and in a sandbox.
    pub fn resumes_whole(&self, path: &Path, header: &Header) -> bool {
        if self.needs_copy || (header.is_paginated && self.lacks_ordinal) {
            return false;
        }
        self.file == rollout::name(path) && self.position.holds(path)
    }

    /// How much of the file itself has been read.
    pub fn bytes_read(&self) -> u64 {
        self.position.offset
    }
}

/// The key of a line. Its place is part of it, since old rollouts repeat lines exactly.
pub fn line_key(offset: u64, hash: blake3::Hash) -> String {
    format!("{offset}:{hash}")
}

/// A second key for the conversation's `number`th prompt.
pub fn prompt_key(number: usize) -> String {
    format!("prompt {number}")
}

pub fn batch(path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
    if !path.is_file() {
        return Ok(None);
    }
    let mut cursor: Cursor = jsonl::parse_cursor(cursor);
    let mut batch = Batch::default();
    let file = rollout::name(path);
    if cursor.file != file {
        // Lines that are known are only walked along, which ends where this file branches off.
        let bases = rollout::bases(path)?;
        cursor = Cursor { file, bases: bases.found, ..Cursor::default() };
        batch.skipped += usize::from(bases.is_one_missing);
        batch.items.push(Item::Root);
    }
    cursor.bases.retain(|base| base.path.is_file());
    let in_base = !cursor.bases.is_empty();
    let lines = match cursor.bases.last() {
        Some(base) => rollout::read(&base.path, &cursor.position, Some(base.end))?,
        None => rollout::read(path, &cursor.position, None)?,
    };
    match lines {
        Some(read) if read.restarted && !in_base => {
            let bases = rollout::bases(path)?.found;
            cursor = Cursor { file: cursor.file, bases, needs_copy: true, ..Cursor::default() };
            batch.items = vec![Item::Root];
            batch.more = true;
        }
        Some(mut read) => {
            for record in read.take_records(&LINE_STARTS) {
                cursor.add(record, &mut batch.items);
            }
            cursor.position = read.end;
            batch.more = read.more;
            batch.skipped += read.skipped;
        }
        None if in_base => {}
        None => return Ok(None),
    }
    if in_base && !batch.more {
        cursor.bases.pop();
        cursor.position = Position::default();
        batch.more = true;
    }
    cursor.needs_copy |= batch.skipped > 0;
    batch.cursor = serde_json::to_string(&cursor)?;
    Ok(Some(batch))
}

/// What a line of a rollout holds.
pub enum Payload<'a> {
    /// Something that the model was shown or said.
    Item(&'a Value),
    /// Something that happened, or that the screen showed.
    Event(&'a Value),
    Compaction(&'a Value),
    /// The settings that a turn ran with.
    Settings,
    Other,
}

impl<'a> Payload<'a> {
    pub fn of(line: &'a Value) -> Self {
        match (line["type"].as_str(), line.get("payload")) {
            (Some("response_item"), Some(item)) => Self::Item(item),
            (Some("event_msg"), Some(event)) => Self::Event(event),
            (Some("compacted"), Some(compacted)) => Self::Compaction(compacted),
            (Some("turn_context"), Some(_)) => Self::Settings,
            // The first releases wrote what the model is shown bare.
            (Some(_), None) => Self::Item(line),
            _ => Self::Other,
        }
    }
}

impl Cursor {
    fn add(&mut self, record: Record, items: &mut Vec<Item>) {
        self.lacks_ordinal = !record.value["ordinal"].is_u64();
        let place = self.turn.as_ref().map_or(&self.file, |(turn, _)| turn);
        items.extend(self.meter.usage_in(&record.value, place).map(Item::Usage));
        let line = match Payload::of(&record.value) {
            Payload::Item(item) => self.shown_to_model(item),
            Payload::Event(event) => self.event(event, items),
            Payload::Compaction(compacted) => {
                items.push(Item::Compact);
                Some(summary_line(&summary_of(compacted)))
            }
            Payload::Settings => {
                self.needs_copy |= record.bytes.contains_str("danger-full-access");
                None
            }
            Payload::Other => None,
        };
        let Some(line) = line else { return };
        let is_prompt = line.prompt.is_some();
        let original = Hashed::new(record.bytes);
        items.push(Item::Line(Box::new(Line {
            key: Some(line_key(record.offset, original.hash)),
            original: Some(original),
            time: record.value["timestamp"].as_str().and_then(Time::parse),
            ..line
        })));
        if is_prompt {
            items.push(Item::Name(prompt_key(self.prompts)));
        }
    }

    fn shown_to_model(&mut self, item: &Value) -> Option<Line> {
        if is_context(item) {
            return None;
        }
        if item["type"] == "message" && is_typed(item) {
            return self.prompt(Side::Model, text_of(&item["content"]), item[ABOUT]["turn_id"].as_str());
        }
        if item["role"] != "user" && item["role"] != "developer" {
            self.awaits_echo_of = None;
        }
        Some(describe(item))
    }

    fn event(&mut self, event: &Value, items: &mut Vec<Item>) -> Option<Line> {
        let shown = &event["item"];
        match event["type"].as_str()? {
            "user_message" if event["kind"].as_str().is_none_or(|kind| kind == "plain") => {
                self.prompt(Side::Screen, text_of(&event["message"]), None)
            }
            "item_completed" if shown["type"] == "UserMessage" => {
                self.prompt(Side::Screen, text_of(&shown["content"]), event["turn_id"].as_str())
            }
            "item_completed" => describe_shown(shown),
            "task_started" => {
                self.turn = event["turn_id"].as_str().map(|id| (id.to_owned(), false));
                self.awaits_echo_of = None;
                None
            }
            "thread_rolled_back" => {
                let turns = event["num_turns"].as_u64().unwrap_or(0).min(self.prompts as u64) as usize;
                if turns > 0 {
                    self.prompts -= turns;
                    items.push(Item::Before(prompt_key(self.prompts + 1)));
                }
                None
            }
            _ => None,
        }
    }

    /// Takes whichever of a prompt's two lines comes first, so that a torn one loses nothing.
    fn prompt(&mut self, side: Side, text: String, turn: Option<&str>) -> Option<Line> {
        let is_echo = self.awaits_echo_of.take().is_some_and(|first| first != side);
        if is_echo {
            return None;
        }
        self.awaits_echo_of = Some(side);
        if let Some(summary) = text.strip_prefix(SUMMARY_PREFACE) {
            return Some(summary_line(summary));
        }
        let running = self.turn.as_ref().map(|(id, _)| id.as_str());
        let turn = turn.or(running).map(String::from);
        let prompted_turn = turn.clone().map(|id| (id, true));
        let mid_turn = prompted_turn.is_some() && self.turn == prompted_turn;
        self.turn = prompted_turn;
        self.prompts += 1;
        let typed = Typed { turn, mid_turn, text: editor::typed_part(&text).map(String::from) };
        Some(Line { message: Some(Message::new(Role::User, text)), prompt: Some(typed), ..Line::default() })
    }
}

fn summary_line(text: &str) -> Line {
    Line { message: Some(Message::new(Role::Summary, text)), ..Line::default() }
}
