//! Reads Copilot CLI's sessions, which are lists of events.
//!
//! Its own rewind replaces the file with a shorter one. That is read again from its start, and the
//! events that are known lead to where the conversation now ends.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::describe::{describe, time_of, usage};
use crate::agents::Batch;
use crate::agents::json::{string, title_in};
use crate::agents::jsonl::{self, Record};
use crate::error::Result;
use crate::model::{Hashed, Item, Line};

/// How the types start of the events that are no part of the conversation. Some of them repeat all of it,
/// or hold a prompt that was never sent.
const PASSED_OVER: [&str; 17] = [
    "assistant.turn_",
    "hook.",
    "model.",
    "permission.",
    "session.compaction_",
    "session.error",
    "session.info",
    "session.mode_changed",
    "session.model_",
    "session.permission",
    "session.resume",
    "session.shutdown",
    "session.start",
    "session.usage_",
    "session.warning",
    "subagent.",
    "system.message",
];

pub type Cursor = jsonl::Cursor<Memory>;

/// What reading has to remember.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    /// While a compaction is under way, the ids of the events since its start. It keeps those.
    since_compaction_began: Option<Vec<String>>,
}

impl Memory {
    fn add(&mut self, record: Record, items: &mut Vec<Item>) {
        let Record { bytes, value: event, .. } = record;
        let kind = event["type"].as_str().unwrap_or_default();
        items.extend(usage(&event).map(Item::Usage));
        if event["agentId"].is_string() {
            return;
        }
        let kept = match kind {
            "session.compaction_start" => {
                self.since_compaction_began = Some(Vec::new());
                return;
            }
            "session.compaction_complete" => {
                let kept = self.since_compaction_began.take();
                if event["data"]["success"] != true || !event["data"]["summaryContent"].is_string() {
                    return;
                }
                items.push(Item::Compact);
                kept
            }
            "session.context_cleared" => {
                items.push(Item::Compact);
                None
            }
            _ if PASSED_OVER.iter().any(|start| kind.starts_with(start)) => return,
            _ => None,
        };
        let key = string(&event["id"]).unwrap_or_else(|| blake3::hash(&bytes).to_string());
        if let Some(meanwhile) = &mut self.since_compaction_began {
            meanwhile.push(key.clone());
        }
        let original = Some(Hashed::new(bytes));
        let line = Line { key: Some(key.clone()), original, time: time_of(&event), ..describe(&event) };
        items.push(Item::Line(Box::new(line)));
        if let Some(kept) = kept {
            items.extend([Item::Keep { keys: kept, moves_keys: false }, Item::Name(key)]);
        }
    }
}

pub fn batch(path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
    let mut cursor: Cursor = jsonl::parse_cursor(cursor);
    let Some(mut read) = jsonl::read(path, &cursor.position)? else { return Ok(None) };
    let mut items = Vec::new();
    if read.restarted {
        cursor = Cursor::default();
        items.push(Item::Root);
    }
    for record in read.take_records::<Value>(&["{\"type\""]) {
        cursor.memory.add(record, &mut items);
    }
    cursor.position = read.end;
    cursor.needs_copy |= read.skipped > 0;
    let cursor = serde_json::to_string(&cursor)?;
    Ok(Some(Batch { items, title: name_beside(path), cursor, more: read.more, skipped: read.skipped }))
}

/// The session's name, if it is on one line of the file that describes the session.
fn name_beside(transcript: &Path) -> Option<String> {
    let about = std::fs::read_to_string(transcript.with_file_name("workspace.yaml")).ok()?;
    let name = about.lines().find_map(|line| line.strip_prefix("name:"))?.trim();
    let name = match name.chars().next()? {
        '"' => serde_json::from_str(name).ok()?,
        '\'' => name[1..].strip_suffix('\'')?.replace("''", "'").into(),
        '|' | '>' => return None,
        _ => name.into(),
    };
    title_in(&name)
}
