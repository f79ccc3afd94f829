//! Reads pi's sessions, whose lines form a tree by `parentId`.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::describe::{describe, time_of, usage};
use crate::agents::Batch;
use crate::agents::json::{string, title_in};
use crate::agents::jsonl::{self, Record};
use crate::error::{OnPath, Result};
use crate::model::{Hashed, Item, Line};
use crate::sys;

/// How far back from a compaction its first kept line is looked for at first.
const NEARBY_BYTES: u64 = 1 << 20;

pub type Cursor = jsonl::Cursor<Memory>;

/// What reading has to remember.
#[derive(Default, Serialize, Deserialize)]
pub struct Memory {
    /// The id of the last line, if that is a tool's result. A prompt that follows it joins the running turn.
    open_result: Option<String>,
}

/// The key of a line. Its id alone is so short that another session's line could have it.
pub fn line_key(line: &Value) -> String {
    format!("{} {}", line["id"], line["timestamp"])
}

pub fn batch(path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
    let mut cursor: Cursor = jsonl::parse_cursor(cursor);
    let Some(mut read) = jsonl::read(path, &cursor.position)? else { return Ok(None) };
    if read.restarted {
        cursor = Cursor { needs_copy: true, ..Cursor::default() };
    }
    let mut batch = Batch::default();
    for record in read.take_records::<Value>(&["{\"type\""]) {
        if record.value["type"] == "session_info" {
            batch.title = title_in(&record.value["name"]).or(batch.title);
        }
        if record.value["type"] != "session" {
            cursor.memory.add(record, path, &mut batch.items)?;
        }
    }
    cursor.position = read.end;
    cursor.needs_copy |= read.skipped > 0;
    Ok(Some(Batch {
        cursor: serde_json::to_string(&cursor)?,
        more: read.more,
        skipped: read.skipped,
        ..batch
    }))
}

impl Memory {
    fn add(&mut self, record: Record, path: &Path, items: &mut Vec<Item>) -> Result<()> {
        let Record { offset, bytes, value: line } = record;
        let id = string(&line["id"]);
        let parent = string(&line["parentId"]);
        let mid_turn = parent.is_some() && parent == self.open_result;
        self.open_result = if line["message"]["role"] == "toolResult" { id.clone() } else { None };
        match (parent, line.get("parentId")) {
            (Some(parent), _) => items.push(Item::After(parent)),
            (None, Some(_)) => items.push(Item::Root),
            // The first releases wrote a list.
            (None, None) => {}
        }
        let is_compaction = line["type"] == "compaction";
        if is_compaction {
            items.push(Item::Compact);
        }
        items.push(Item::Line(Box::new(Line {
            key: Some(if id.is_some() { line_key(&line) } else { blake3::hash(&bytes).to_string() }),
            original: Some(Hashed::new(without_system_prompt(&line).unwrap_or(bytes))),
            time: time_of(&line),
            ..describe(&line, mid_turn)
        })));
        items.extend(usage(&line).map(Item::Usage));
        let Some(id) = id else { return Ok(()) };
        if is_compaction {
            let kept =
                File::open(path).and_then(|file| kept_by(&line, &file, offset)).cannot("read", path)?;
            // Where the compaction is known already, only the last of these does anything.
            items.extend([
                Item::Keep { keys: kept, moves_keys: false },
                Item::Name(id.clone()),
                Item::After(id),
            ]);
        } else {
            items.push(Item::Name(id));
        }
        Ok(())
    }
}

/// A line without pi's system prompt, if it has that. It quotes the user's own instructions, which an export must not.
fn without_system_prompt(line: &Value) -> Option<Vec<u8>> {
    let is_system = line["message"]["role"] == "system";
    if !is_system && line.get("systemMessage").is_none() {
        return None;
    }
    let mut fields = line.as_object()?.clone();
    fields.remove("systemMessage");
    if is_system {
        fields.insert("message".into(), json!({"role": "system"}));
    }
    Some(Value::Object(fields).to_string().into())
}

/// What gives a line its place in the tree.
#[derive(Deserialize)]
struct Node {
    r#type: String,
    id: String,
    #[serde(rename = "parentId")]
    parent: Option<String>,
}

/// The ids of the lines that a compaction keeps. It names only the first, so the file is read backwards from `end`.
fn kept_by(compaction: &Value, file: &File, end: u64) -> io::Result<Vec<String>> {
    let first = &compaction["firstKeptEntryId"];
    if !first.is_string() || *first == compaction["id"] {
        return Ok(Vec::new());
    }
    let mut length = NEARBY_BYTES.min(end);
    loop {
        let mut stretch = vec![0; length as usize];
        sys::read_exact_at(file, &mut stretch, end - length)?;
        let nodes = stretch.split(|byte| *byte == b'\n').filter_map(|line| jsonl::parse::<Node>(line).ok());
        let mut nodes: HashMap<String, Node> = nodes.map(|node| (node.id.clone(), node)).collect();
        let mut kept = Vec::new();
        let mut next = string(&compaction["parentId"]);
        while let Some(node) = next.and_then(|id| nodes.remove(&id)) {
            let is_first = *first == *node.id;
            if node.r#type != "compaction" {
                kept.push(node.id);
            }
            if is_first {
                kept.reverse();
                return Ok(kept);
            }
            next = node.parent;
        }
        if length == end {
            return Ok(Vec::new());
        }
        length = (length * 4).min(end);
    }
}
