//! Reads Claude Code's transcripts, whose lines form a tree by `parentUuid`.
//!
//! Two things make that tree differ from what the model is shown. The results of parallel
//! calls hang off their own calls, and a compaction only lists the lines that it keeps. Both
//! are straightened out here, so that the path to a line is the conversation before it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hook::TOOLS;
use crate::agents::jsonl::{self, Position, Record};
use crate::agents::{Batch, Identity, list};
use crate::error::{OnPath, Result};
use crate::model::{Hashed, Item, Line, Message, Role, Time, Typed, excerpt};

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
struct Fields {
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

impl Fields {
    fn is_in_conversation(&self) -> bool {
        self.is_sidechain != true
            && (self.uuid.is_string()
                || self.message.is_object() && (self.kind == "user" || self.kind == "assistant"))
    }
}

/// A line, with what gives it its place in the tree.
struct Node {
    uuid: String,
    /// `Some(None)` starts a conversation; `None` says nothing.
    parent: Option<Option<String>>,
    /// The `message.id`, if it is part of a reply.
    reply: Option<String>,
    is_system: bool,
    boundary: Option<Boundary>,
    line: Box<Line>,
}

/// Where a compaction starts.
struct Boundary {
    /// The line that it follows.
    after: Option<String>,
    /// The id of its summary, and the lines that it keeps after that.
    kept: Option<(String, Vec<String>)>,
}

impl Node {
    fn new(Record { bytes, value: fields, .. }: Record<Fields>) -> Self {
        let text = |value: &Value| value.as_str().map(String::from);
        let original = Hashed::new(bytes);
        let uuid = text(&fields.uuid).unwrap_or_else(|| original.hash.to_string());
        let (parent, preserved) =
            (fields.parent_uuid.as_ref().map(text), &fields.compact_metadata["preservedMessages"]);
        Self {
            boundary: (fields.subtype == "compact_boundary").then(|| Boundary {
                after: text(&fields.logical_parent_uuid).or(parent.clone().flatten()),
                kept: text(&preserved["anchorUuid"])
                    .map(|anchor| (anchor, list(&preserved["uuids"]).iter().filter_map(text).collect())),
            }),
            parent,
            reply: text(&fields.message["id"]).filter(|_| fields.kind == "assistant"),
            is_system: fields.kind == "system",
            line: Box::new(Line {
                key: Some(uuid.clone()),
                original: Some(original),
                time: fields.timestamp.as_str().and_then(Time::parse),
                ..describe(&fields)
            }),
            uuid,
        }
    }

    fn parent(&self) -> Option<&String> {
        self.parent.as_ref()?.as_ref()
    }
}

pub fn identify(path: &Path) -> Result<Option<Identity>> {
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
        let mut records = read.lines.iter().filter_map(|(_, line)| jsonl::parse::<Fields>(line).ok());
        if let Some(first) = records.find(|fields| {
            fields.message["role"].is_string() && (fields.kind == "user" || fields.kind == "assistant")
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
                .or_else(|| records.find_map(|fields| fields.cwd.as_str().map(Into::into)));
            return Ok(key.filter(|_| first.is_sidechain != true).map(|key| Identity { key, dir }));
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
    let Some(mut read) = jsonl::read(path, &cursor.position)? else { return Ok(None) };
    if read.restarted {
        cursor = Cursor { rewritten: true, ..Cursor::default() };
    }
    let records = read.take_records::<Fields>(&["{\"parentUuid\"", "{\""]);
    let nodes = records.filter(|record| record.value.is_in_conversation()).map(Node::new).collect();
    let mut items = Vec::new();
    parents_first(nodes).into_iter().for_each(|node| cursor.add(node, &mut items));
    cursor.position = read.end;
    Ok(Some(Batch { items, cursor: serde_json::to_string(&cursor)?, more: read.more, skipped: read.skipped }))
}

/// Moves each line that comes before its parent to just after it.
fn parents_first(nodes: Vec<Node>) -> Vec<Node> {
    let mut to_come: HashSet<String> = nodes.iter().map(|node| node.uuid.clone()).collect();
    let mut waiting: HashMap<String, Vec<_>> = HashMap::new();
    let mut ordered = Vec::with_capacity(nodes.len());
    for (index, node) in nodes.into_iter().enumerate() {
        if let Some(parent) = node.parent().filter(|parent| to_come.contains(*parent)) {
            waiting.entry(parent.clone()).or_default().push((index, node));
            continue;
        }
        let mut ready = vec![node];
        while let Some(node) = ready.pop() {
            to_come.remove(&node.uuid);
            ready.extend(waiting.remove(&node.uuid).into_iter().flatten().rev().map(|(_, child)| child));
            ordered.push(node);
        }
    }
    // Lines whose parents form a loop keep the order of the file.
    let mut looped: Vec<_> = waiting.into_values().flatten().collect();
    looped.sort_by_key(|(index, _)| *index);
    ordered.extend(looped.into_iter().map(|(_, node)| node));
    ordered
}

impl Cursor {
    fn add(&mut self, node: Node, items: &mut Vec<Item>) {
        let in_group = node.parent().is_some_and(|parent| self.group.contains(parent))
            || node.reply.is_some() && node.reply == self.reply;
        let Node { uuid, parent, reply, is_system, boundary, line } = node;
        if !in_group || boundary.is_some() || line.prompt.is_some() || reply.is_some() && reply != self.reply
        {
            (self.group, self.reply) = (Vec::new(), reply);
        }
        if let Some(Boundary { after, kept }) = boundary {
            items.extend(after.map(Item::After).into_iter().chain([Item::Compact]));
            self.kept = kept;
        } else if !in_group {
            items.extend(parent.map(|parent| parent.map_or(Item::Root, Item::After)));
        }
        items.push(Item::Line(line));
        if let Some((anchor, kept)) = self.kept.take_if(|(anchor, _)| *anchor == uuid) {
            items.extend([Item::Keep(kept), Item::Name(anchor)]);
        }
        // Only a reply's lines can have children that are out of order.
        if self.reply.is_some() && !is_system {
            self.group.push(uuid);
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
fn describe(fields: &Fields) -> Line {
    let content = &fields.message["content"];
    let of_type = |kind: &'static str| list(content).iter().filter(move |block| block["type"] == kind);
    let (mut line, mut text) = (Line::default(), text_of(content));
    let role = if fields.kind == "assistant" {
        let call = |block: &Value| {
            TOOLS.call(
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
    } else if fields.attachment["type"] == "queued_command" {
        let queued = &fields.attachment;
        text = text_of(&queued["prompt"]);
        let is_typed = queued["origin"]["kind"]
            .as_str()
            .map_or(!text.starts_with(NOT_TYPED[0]), |origin| origin == "human");
        line.prompt = is_typed.then_some(Typed { turn: None, mid_turn: true });
        if is_typed { Role::User } else { Role::Tool }
    } else if fields.kind != "user" || fields.is_meta == true && fields.is_compact_summary != true {
        return line;
    } else if fields.is_compact_summary == true {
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
    } else if is_typed(fields, &text) {
        text = as_typed(text);
        line.prompt = Some(Typed {
            turn: fields.turn_prompt_id.as_str().or(fields.prompt_id.as_str()).map(String::from),
            mid_turn: false,
        });
        Role::User
    } else {
        Role::Tool
    };
    line.message = (!text.is_empty() || line.prompt.is_some()).then(|| Message::new(role, text));
    line
}

fn is_typed(fields: &Fields, text: &str) -> bool {
    match fields.origin["kind"].as_str() {
        Some(origin) => origin == "human",
        // A custom command starts with its message, and a built-in one with its name.
        None => {
            fields.prompt_source == "sdk" && !text.starts_with(NOT_TYPED[0])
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
