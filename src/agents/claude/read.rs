//! Reads Claude Code's transcripts, whose lines form a tree by `parentUuid`.
//!
//! Two things make that tree differ from what the model is shown. The results of parallel
//! calls hang off their own calls, and a compaction only lists the lines that it keeps. Both
//! are straightened out here, so that the path to a line is the conversation before it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hook;
use crate::agents::jsonl::{self, Position};
use crate::agents::{Batch, Origin, list};
use crate::error::{OnPath, Result};
use crate::model::{Item, Line, Message, Role, Time, Typed, excerpt};

/// How user lines start that no person typed as a prompt.
const NOT_TYPED: [&str; 8] = [
    "<task-notification>",
    "<command-name>",
    "<command-message>",
    "<local-command-",
    "<bash-input>",
    "<bash-stdout>",
    "<bash-stderr>",
    "[Request interrupted",
];

/// Where reading goes on, and what it has to remember.
#[derive(Default, Serialize, Deserialize)]
pub struct Cursor {
    pub position: Position,
    /// The `message.id` of the reply that was read last.
    reply: Option<String>,
    /// The lines of that reply and of its results, or of a compaction. A child of one follows them all.
    group: Vec<String>,
    /// The lines that a compaction keeps after a summary that is still to come, with its id.
    kept: Option<(String, Vec<String>)>,
    /// The file was cut short or rewritten, so its last line may not be the conversation's.
    rewritten: bool,
}

impl Cursor {
    pub fn parse(text: Option<&str>) -> Self {
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Whether the file still holds just what was read from it.
    pub fn ends_at_tip(&self, path: &Path) -> bool {
        !self.rewritten && self.position.holds(path)
    }
}

/// The fields that matter. Each may have any type, since the format changes often.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Record {
    #[serde(rename = "type")]
    kind: Value,
    subtype: Value,
    uuid: Value,
    /// `Some(Null)` starts a conversation; `None` says nothing.
    #[serde(deserialize_with = "present")]
    parent_uuid: Option<Value>,
    logical_parent_uuid: Value,
    session_id: Value,
    cwd: Value,
    timestamp: Value,
    is_sidechain: Value,
    is_meta: Value,
    is_compact_summary: Value,
    origin: Value,
    prompt_source: Value,
    prompt_id: Value,
    /// A fork overwrites `promptId` in the lines that it copies, but not this.
    turn_prompt_id: Value,
    message: Value,
    attachment: Value,
    compact_metadata: Value,
}

fn present<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(from).map(Some)
}

impl Record {
    fn parent(&self) -> Option<&str> {
        self.parent_uuid.as_ref()?.as_str()
    }

    fn is_in_conversation(&self) -> bool {
        self.is_sidechain != true
            && (self.uuid.is_string()
                || self.message.is_object() && (self.kind == "user" || self.kind == "assistant"))
    }
}

pub fn identify(path: &Path) -> Result<Option<Origin>> {
    // The first message mostly comes at once. A file that has none this far in is someone else's.
    const STRETCH_BYTES: u64 = 32 << 10;
    const LATEST_START: u64 = 2 << 20;
    if !path.is_file() {
        return Ok(None);
    }
    let (file, mut position) = (std::fs::File::open(path).cannot("read", path)?, Position::default());
    while let Some(read) =
        jsonl::read_until(&file, &position, position.offset + STRETCH_BYTES).cannot("read", path)?
    {
        let mut records = read.lines.iter().filter_map(|(_, line)| jsonl::parse::<Record>(line).ok());
        if let Some(first) = records.find(|record| {
            record.message["role"].is_string() && (record.kind == "user" || record.kind == "assistant")
        }) {
            // A resumed session's first lines can carry the id of the one before, so the file's name counts.
            let name = path.file_stem().map(|stem| stem.to_string_lossy().into_owned());
            let key = name
                .clone()
                .filter(|name| uuid::Uuid::try_parse(name).is_ok())
                .or(first.session_id.as_str().map(String::from))
                .or(name);
            let dir = first
                .cwd
                .as_str()
                .map(Into::into)
                .or_else(|| records.find_map(|record| record.cwd.as_str().map(Into::into)));
            return Ok(key.filter(|_| first.is_sidechain != true).map(|key| Origin { key, dir }));
        }
        if read.end.offset > LATEST_START || read.restarted {
            break;
        }
        position = read.end;
    }
    Ok(None)
}

pub fn batch(path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
    let mut cursor = Cursor::parse(cursor);
    let Some(read) = jsonl::read(path, &cursor.position)? else { return Ok(None) };
    if read.restarted {
        cursor = Cursor { rewritten: true, ..Cursor::default() };
    }
    let parse = |(_, bytes): (u64, Vec<u8>)| records_in(bytes);
    let parsed: Vec<_> = if read.more {
        read.lines.into_par_iter().map(parse).collect()
    } else {
        read.lines.into_iter().map(parse).collect()
    };
    let skipped = read.skipped + parsed.iter().filter(|(_, is_whole)| !is_whole).count();
    let records = parsed
        .into_iter()
        .filter_map(|(record, _)| record)
        .filter(|(record, _)| record.is_in_conversation())
        .collect();
    let mut items = Vec::new();
    for (record, bytes) in parents_first(records) {
        cursor.add(&record, bytes, &mut items);
    }
    cursor.position = read.end;
    Ok(Some(Batch { items, cursor: serde_json::to_string(&cursor)?, more: read.more, skipped }))
}

/// Parses a line, and says whether it was whole. A crash can leave half a line before a whole one.
fn records_in(bytes: Vec<u8>) -> (Option<(Record, Vec<u8>)>, bool) {
    use bstr::ByteSlice;
    if let Ok(record) = jsonl::parse(&bytes) {
        return (Some((record, bytes)), true);
    }
    let starts = bytes.rfind("{\"parentUuid\"").into_iter().chain(bytes.rfind_iter("{\"").take(32));
    (
        starts
            .filter(|start| *start > 0)
            .find_map(|start| Some((jsonl::parse(&bytes[start..]).ok()?, bytes[start..].to_vec()))),
        false,
    )
}

/// Moves each line that comes before its parent to just after it.
fn parents_first(records: Vec<(Record, Vec<u8>)>) -> Vec<(Record, Vec<u8>)> {
    let mut to_come: HashSet<String> =
        records.iter().filter_map(|(record, _)| record.uuid.as_str().map(String::from)).collect();
    let mut waiting: HashMap<String, Vec<_>> = HashMap::new();
    let mut ordered = Vec::with_capacity(records.len());
    for (index, record) in records.into_iter().enumerate() {
        if let Some(parent) = record.0.parent().filter(|parent| to_come.contains(*parent)) {
            waiting.entry(parent.to_owned()).or_default().push((index, record));
            continue;
        }
        let mut ready = vec![record];
        while let Some(record) = ready.pop() {
            let uuid = record.0.uuid.as_str().unwrap_or_default();
            to_come.remove(uuid);
            ready.extend(waiting.remove(uuid).into_iter().flatten().rev().map(|(_, child)| child));
            ordered.push(record);
        }
    }
    // Lines whose parents form a loop keep the order of the file.
    let mut looped: Vec<_> = waiting.into_values().flatten().collect();
    looped.sort_by_key(|(index, _)| *index);
    ordered.extend(looped.into_iter().map(|(_, record)| record));
    ordered
}

impl Cursor {
    fn add(&mut self, record: &Record, bytes: Vec<u8>, items: &mut Vec<Item>) {
        let uuid = record.uuid.as_str().map_or_else(|| blake3::hash(&bytes).to_string(), String::from);
        let line = Line {
            key: Some(uuid.clone()),
            bytes,
            time: record.timestamp.as_str().and_then(Time::parse),
            ..describe(record)
        };
        let reply = record.message["id"].as_str().filter(|_| record.kind == "assistant");
        let in_group = record.parent().is_some_and(|parent| self.group.iter().any(|member| member == parent))
            || reply.is_some() && reply == self.reply.as_deref();
        let is_boundary = record.subtype == "compact_boundary";
        if is_boundary {
            items.extend(
                record
                    .logical_parent_uuid
                    .as_str()
                    .or(record.parent())
                    .map(|parent| Item::After(parent.to_owned())),
            );
            items.push(Item::Compact);
            let preserved = &record.compact_metadata["preservedMessages"];
            let kept = preserved["uuids"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .map(String::from)
                .collect();
            self.kept = preserved["anchorUuid"].as_str().map(|anchor| (anchor.to_owned(), kept));
        } else if !in_group {
            items.extend(
                record.parent_uuid.as_ref().map(|parent| {
                    parent.as_str().map_or(Item::Root, |parent| Item::After(parent.to_owned()))
                }),
            );
        }
        if !in_group
            || is_boundary
            || line.prompt.is_some()
            || reply.is_some() && reply != self.reply.as_deref()
        {
            (self.group, self.reply) = (Vec::new(), reply.map(String::from));
        }
        // Only a reply's lines can have children that are out of order.
        if self.reply.is_some() && record.kind != "system" {
            self.group.push(uuid.clone());
        }
        items.push(Item::Line(Box::new(line)));
        if let Some((anchor, kept)) = self.kept.take_if(|(anchor, _)| *anchor == uuid) {
            items.extend([Item::Keep(kept), Item::Name(anchor)]);
        }
    }
}

fn text_of(content: &Value) -> String {
    let text = |block: &'_ Value| match block["type"].as_str() {
        Some("image") => Some("[image]".to_owned()),
        _ => block["text"].as_str().map(String::from),
    };
    content
        .as_str()
        .map_or_else(|| list(content).iter().filter_map(text).collect::<Vec<_>>().join("\n"), String::from)
}

/// Says what a line means to a person.
fn describe(record: &Record) -> Line {
    let content = &record.message["content"];
    let of_type = |kind: &'static str| list(content).iter().filter(move |block| block["type"] == kind);
    let (mut line, mut text) = (Line::default(), text_of(content));
    let role = if record.kind == "assistant" {
        let call = |block: &Value| {
            hook::call(
                block["id"].as_str().unwrap_or_default().into(),
                block["name"].as_str().unwrap_or_default(),
                &block["input"],
            )
        };
        line.calls = of_type("tool_use").map(call).collect();
        if text.is_empty() {
            text = line
                .calls
                .iter()
                .map(|call| format!("{}: {}", call.name, call.summary))
                .collect::<Vec<_>>()
                .join("\n");
            Role::Tool
        } else {
            Role::Assistant
        }
    } else if record.attachment["type"] == "queued_command" {
        let queued = &record.attachment;
        text = text_of(&queued["prompt"]);
        let is_typed = queued["origin"]["kind"]
            .as_str()
            .map_or(!text.starts_with(NOT_TYPED[0]), |origin| origin == "human");
        line.prompt = is_typed.then_some(Typed { turn: None, mid_turn: true });
        if is_typed { Role::User } else { Role::Tool }
    } else if record.kind != "user" || record.is_meta == true && record.is_compact_summary != true {
        return line;
    } else if record.is_compact_summary == true {
        Role::Summary
    } else if of_type("tool_result").next().is_some() {
        let failed = of_type("tool_result").filter(|result| result["is_error"] == true);
        line.failures =
            failed.filter_map(|result| result["tool_use_id"].as_str()).map(String::from).collect();
        text = of_type("tool_result")
            .map(|result| &result["content"])
            .map(|output| output.as_str().map_or_else(|| text_of(output), |text| excerpt(text).to_owned()))
            .collect::<Vec<_>>()
            .join("\n");
        Role::Tool
    } else if is_typed(record, &text) {
        text = as_typed(text);
        line.prompt = Some(Typed {
            turn: record.turn_prompt_id.as_str().or(record.prompt_id.as_str()).map(String::from),
            mid_turn: false,
        });
        Role::User
    } else {
        Role::Tool
    };
    line.message = (!text.is_empty() || line.prompt.is_some()).then(|| Message::new(role, text));
    line
}

fn is_typed(record: &Record, text: &str) -> bool {
    match record.origin["kind"].as_str() {
        Some(origin) => origin == "human",
        // A custom command starts with its message, and a built-in one with its name.
        None => {
            record.prompt_source == "sdk" && !text.starts_with(NOT_TYPED[0])
                || text.starts_with("<command-message>")
                || !NOT_TYPED.iter().any(|start| text.starts_with(start))
        }
    }
}

/// Turns the markup of a slash command back into what was typed.
fn as_typed(text: String) -> String {
    let inside =
        |tag: &str| Some(text.split_once(&format!("<{tag}>"))?.1.rsplit_once(&format!("</{tag}>"))?.0);
    match inside("command-name").filter(|_| text.starts_with("<command-")) {
        Some(name) => format!("{name} {}", inside("command-args").unwrap_or_default()).trim_end().to_owned(),
        None => text,
    }
}
