//! Reads Gemini CLI's chats, which are logs of operations on a list of messages.
//!
//! A compression has no marker. It appends copies of what it keeps, under new ids, and only then
//! removes the originals. So messages wait here until the next answer shows that they are no copies.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chat::Chat;
use super::message;
use crate::agents::Batch;
use crate::agents::json::{list, title_in};
use crate::agents::jsonl::{self, Lines, Position, Record};
use crate::error::{OnPath, Result};
use crate::model::{Hashed, Item, Line};

/// How many of the last ids are remembered, to tell a change at the end from one further up.
const RECENT_IDS: usize = 8;

/// How many reads one batch may take to get past a run of copies.
const MAX_READS: usize = 16;

/// Where reading goes on, and what it has to remember.
#[derive(Default, Serialize, Deserialize)]
pub struct Cursor {
    /// A chat that was one document goes on in a file of another name.
    file: String,
    position: Position,
    /// The id that the conversation starts with.
    first: Option<String>,
    /// The id of the session's context, which stands before that wherever it was written.
    context: Option<String>,
    /// The ids that it ends with, and whether each [`message::counts`].
    recent: VecDeque<(String, bool)>,
    /// The file was rewritten or torn, or it has a prompt that a resume would forget.
    needs_copy: bool,
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Cursor {
    /// The end of a new chat with these messages.
    pub fn end_of(path: &Path, content: &[u8], ids: impl Iterator<Item = String>) -> Self {
        let mut cursor =
            Self { file: file_name(path), position: Position::end_of(content), ..Self::default() };
        for id in ids {
            cursor.push(id, true);
        }
        cursor
    }

    /// Whether Gemini CLI would load all that was read from the file.
    pub fn resumes_whole(&self, path: &Path) -> bool {
        !self.needs_copy
            && self.file == file_name(path)
            && self.file.starts_with("session-")
            && self.position.holds(path)
    }

    fn push(&mut self, id: String, counts: bool) {
        if counts {
            self.first.get_or_insert_with(|| id.clone());
        }
        self.recent.push_back((id, counts));
        if self.recent.len() > RECENT_IDS {
            self.recent.pop_front();
        }
    }
}

pub fn batch(path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
    if !path.is_file() {
        return Ok(None);
    }
    let mut cursor: Cursor = jsonl::parse_cursor(cursor);
    let file = file_name(path);
    if cursor.file != file {
        cursor = Cursor { file: file.clone(), ..Cursor::default() };
    }
    let chat = Chat::open(path).cannot("read", path)?;
    let Some(read) = chat.read(&cursor.position).cannot("read", path)? else { return Ok(None) };
    if read.restarted {
        cursor = Cursor { file, needs_copy: true, ..Cursor::default() };
    }
    let items = if cursor.position.offset == 0 { vec![Item::Root] } else { Vec::new() };
    let is_document = chat.is_document();
    let mut replay = Replay { cursor, items, title: None, waiting: Vec::new(), is_document };
    let read = read_to_an_answer(&chat, read, |record| replay.apply(record)).cannot("read", path)?;
    replay.flush();
    replay.cursor.position = read.end;
    replay.cursor.needs_copy |= read.skipped > 0;
    let title = if is_document && !read.more { chat.title_of_document() } else { replay.title };
    let cursor = serde_json::to_string(&replay.cursor)?;
    Ok(Some(Batch { items: replay.items, title, cursor, more: read.more, skipped: read.skipped }))
}

/// Reads to the end of the file or else to an answer, so that copies stay with the removal after them.
fn read_to_an_answer(chat: &Chat, mut read: Lines, mut apply: impl FnMut(Record)) -> io::Result<Lines> {
    let mut unanswered = Vec::new();
    let mut has_answer = false;
    for reads in 1.. {
        for record in read.take_records(&["{\"id\"", "{\"$"]) {
            let is_answer = message::is_answer(&record.value);
            unanswered.push(record);
            if is_answer {
                has_answer = true;
                unanswered.drain(..).for_each(&mut apply);
            }
        }
        if !read.more || chat.is_document() || reads == MAX_READS {
            break;
        }
        if has_answer {
            if let Some(next) = unanswered.first() {
                read.end = chat.position(next.offset)?;
            }
            return Ok(read);
        }
        let Some(next) = chat.read(&read.end)? else { break };
        read = Lines { skipped: read.skipped + next.skipped, ..next };
    }
    unanswered.into_iter().for_each(apply);
    Ok(read)
}

fn id_of(message: &Value) -> &str {
    message["id"].as_str().unwrap_or_default()
}

struct Replay {
    cursor: Cursor,
    items: Vec<Item>,
    title: Option<String>,
    /// The messages since the last answer.
    waiting: Vec<Record>,
    is_document: bool,
}

impl Replay {
    fn apply(&mut self, mut record: Record) {
        let line = &mut record.value;
        let about = if line["sessionId"].is_string() { &*line } else { &line["$set"] };
        if let Some(title) = title_in(&about["summary"]) {
            self.title = Some(title);
        }
        if let Some(id) = line["$rewindTo"].as_str() {
            self.flush();
            self.rewind_to(id);
        } else if let Some(patch) = line.get("$patch") {
            // Its updates only restate messages in another form.
            self.remove(&list(&patch["removeIds"]).iter().filter_map(Value::as_str).collect::<Vec<_>>());
        } else if line["type"].is_string() {
            if !line["id"].is_string() {
                line["id"] = format!("at-{}", record.offset).into();
                self.cursor.needs_copy = true;
            }
            let is_answer = message::is_answer(line);
            self.waiting.push(record);
            if is_answer {
                self.flush();
            }
        } else if let Some(Value::Array(messages)) = line.pointer_mut("/$set/messages").map(Value::take) {
            let as_record =
                |value: Value| Record { offset: record.offset, bytes: value.to_string().into(), value };
            self.replace_all(messages.into_iter().filter(message::counts).map(as_record).collect());
        }
    }

    fn flush(&mut self) {
        for record in std::mem::take(&mut self.waiting) {
            self.add(record, false);
        }
    }

    /// Adds a message. A new version of the last one takes the place of the calls that followed it.
    fn add(&mut self, record: Record, is_copy: bool) {
        let Record { bytes, value, .. } = record;
        let id = id_of(&value).to_owned();
        let counts = message::counts(&value);
        let recent = &self.cursor.recent;
        let known = recent.iter().position(|(known, _)| *known == id);
        let is_last = known.is_none_or(|index| recent.iter().skip(index + 1).all(|(_, counts)| !counts));
        if known.is_none() {
            self.cursor.push(id.clone(), counts);
        }
        if !counts && value["type"] == "user" && message::is_forgotten(&value) {
            self.cursor.context = Some(id.clone());
        }
        if !is_copy {
            self.items.extend(message::usage(&value).map(Item::Usage));
        }
        if !counts || !is_last {
            return;
        }
        self.cursor.needs_copy |= message::is_forgotten(&value);
        let original = Some(Hashed::new(bytes));
        let calls = message::describe_calls(&value, self.is_document).map(|calls| Line {
            key: Some(format!("{id} with {} calls", calls.calls.len())),
            original: original.clone(),
            ..calls
        });
        let line = Line { key: Some(id), original, ..message::describe(&value, is_copy) };
        self.items.push(Item::Line(Box::new(line)));
        self.items.extend(calls.map(Box::new).map(Item::Line));
    }

    fn rewind_to(&mut self, id: &str) {
        let is_to_context = self.cursor.context.as_deref() == Some(id);
        let start = if is_to_context { self.cursor.first.clone() } else { None };
        let id = start.as_deref().unwrap_or(id);
        let recent = &mut self.cursor.recent;
        let kept = recent.iter().position(|(known, _)| known == id).unwrap_or(0);
        // The id may be a notice's, which is not stored. Then the message after it is the first to go.
        self.items.extend(recent.drain(kept..).rev().map(|(dropped, _)| Item::Before(dropped)));
        self.items.push(Item::Before(id.to_owned()));
        self.cursor.first.take_if(|first| first == id);
    }

    fn remove(&mut self, ids: &[&str]) {
        let removed: HashSet<&str> = ids.iter().copied().collect();
        let is_removed =
            |record: &Record| message::counts(&record.value) && removed.contains(id_of(&record.value));
        let after_last_removed = self.waiting.iter().rposition(is_removed).map_or(0, |last| last + 1);
        let copies = self.waiting.split_off(after_last_removed);
        self.flush();
        let is_first_removed = self.cursor.first.as_deref().is_some_and(|first| removed.contains(first));
        if is_first_removed && copies.iter().any(|copy| copy.value["type"] == "gemini") {
            self.start_again(copies);
        } else {
            self.waiting = copies;
            self.flush();
            self.remove_from_end(ids, &removed);
        }
    }

    /// What goes from further up is what a resume forgets, and the conversation keeps that.
    fn remove_from_end(&mut self, ids: &[&str], removed: &HashSet<&str>) {
        let recent = &self.cursor.recent;
        let gone =
            recent.iter().rev().take_while(|(id, counts)| !counts || removed.contains(id.as_str())).count();
        let from =
            recent.iter().skip(recent.len() - gone).find(|(_, counts)| *counts).map(|(id, _)| id.clone());
        let Some(from) = from else { return };
        self.rewind_to(&from);
        // More may have gone than is remembered.
        if gone == RECENT_IDS {
            let earlier = ids.split(|id| *id == from).next().unwrap_or_default();
            for id in earlier.iter().rev() {
                self.rewind_to(id);
            }
        }
    }

    /// Older releases write the whole list where newer ones remove from it.
    fn replace_all(&mut self, messages: Vec<Record>) {
        // A resume first empties the list, and then fills it again.
        let Some(first) = messages.first().map(|first| id_of(&first.value).to_owned()) else { return };
        if self.cursor.first.is_some()
            && let Some(first_copy) = self.waiting.iter().position(|record| id_of(&record.value) == first)
        {
            self.waiting.truncate(first_copy);
        }
        self.flush();
        if self.cursor.first.as_ref().is_some_and(|known| *known != first) {
            self.start_again(messages);
            return;
        }
        self.cursor.recent.clear();
        for record in messages {
            self.add(record, false);
        }
    }

    /// Replaces all that the model is shown.
    fn start_again(&mut self, copies: Vec<Record>) {
        self.items.push(Item::Compact);
        self.cursor.first = None;
        self.cursor.recent.clear();
        for copy in copies {
            self.add(copy, true);
        }
    }
}
