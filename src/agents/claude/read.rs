//! Reads Claude Code's transcripts, whose lines form a tree by `parentUuid`.
//!
//! Two things make that tree differ from what the model is shown. The results of parallel
//! calls hang off their own calls, and a compaction only lists the lines that it keeps. Both
//! are straightened out here, so that the path to a line is the conversation before it.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::describe::Fields;
use super::large_results::{self, References};
use crate::agents::json::{list, string, title_in};
use crate::agents::jsonl::{self, Position, Record};
use crate::agents::{Batch, Identity};
use crate::error::{OnPath, Result};
use crate::model::{Hashed, Item, Line, Time, Usage};

/// How a whole line starts, where it follows half of another.
const LINE_STARTS: [&str; 2] = ["{\"parentUuid\"", "{\""];

/// How many replies that other lines broke into are remembered.
const INTERRUPTED_REPLIES: usize = 3;

/// Where reading goes on, and what it has to remember.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    position: Position,
    /// The reply that was read last.
    #[serde(flatten)]
    current: Group,
    /// Earlier ones that may go on. Two copies of the agent can write to one file at once.
    interrupted: Vec<Group>,
    /// The lines that a compaction keeps after a summary that is still to come, with its id.
    kept: Option<(String, Vec<String>)>,
    /// The file was cut short, rewritten or torn, so Claude Code may load another conversation from it.
    #[serde(alias = "rewritten")]
    needs_copy: bool,
    /// The user has given a title, which outranks the model's.
    is_named: bool,
    large_results: References,
    /// The line that the file last named as the one to resume at.
    pub leaf: Option<String>,
}

/// The lines of a reply and of its results. A child of one follows them all.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Group {
    /// The reply's `message.id`.
    reply: Option<String>,
    #[serde(rename = "group")]
    lines: Vec<String>,
}

impl Group {
    fn is_reply_of(&self, node: &Node) -> bool {
        node.reply.is_some() && node.reply == self.reply
    }

    fn leads_to(&self, node: &Node) -> bool {
        self.is_reply_of(node) || node.parent().is_some_and(|parent| self.lines.contains(parent))
    }
}

impl Cursor {
    /// The end of a new transcript.
    pub fn end_of(content: &[u8], large_results: References) -> Self {
        Self { position: Position::end_of(content), large_results, ..Self::default() }
    }

    /// Whether Claude Code would load just what was read from the file, and find all that it refers to.
    pub fn resumes_whole(&self, path: &Path) -> bool {
        !self.needs_copy && self.position.holds(path) && self.large_results.all_exist()
    }
}

/// A line, with what gives it its place in the tree.
struct Node {
    uuid: String,
    parent: Parent,
    /// The `message.id`, if it is part of a reply.
    reply: Option<String>,
    is_system: bool,
    boundary: Option<Boundary>,
    line: Box<Line>,
    /// The line that holds the files which its results were saved in.
    large_results: Option<Box<Line>>,
    usage: Option<Usage>,
}

/// What a line says comes before it.
enum Parent {
    Line(String),
    /// It starts a conversation.
    Nothing,
    Unsaid,
}

/// Where a compaction starts.
struct Boundary {
    /// The line that it follows.
    after: Option<String>,
    /// The id of its summary, and the lines that it keeps after that.
    kept: Option<(String, Vec<String>)>,
}

impl Boundary {
    fn of(fields: &Fields) -> Option<Self> {
        if fields.subtype != "compact_boundary" {
            return None;
        }
        let preserved = &fields.compact_metadata["preservedMessages"];
        let uuids = list(&preserved["uuids"]).iter().filter_map(string).collect();
        Some(Self {
            after: string(&fields.logical_parent_uuid).or(fields.parent_uuid.as_ref().and_then(string)),
            kept: string(&preserved["anchorUuid"]).map(|anchor| (anchor, uuids)),
        })
    }
}

impl Node {
    fn parent(&self) -> Option<&String> {
        match &self.parent {
            Parent::Line(uuid) => Some(uuid),
            Parent::Nothing | Parent::Unsaid => None,
        }
    }
}

pub fn identify(path: &Path) -> Result<Option<Identity>> {
    // The first message mostly comes at once. A file that has none this far in is someone else's.
    const STRETCH_BYTES: u64 = 32 << 10;
    const LATEST_START: u64 = 2 << 20;
    if !path.is_file() {
        return Ok(None);
    }
    let file = File::open(path).cannot("read", path)?;
    let mut position = Position::default();
    while position.offset <= LATEST_START {
        let read = jsonl::read_until(&file, &position, Some(position.offset + STRETCH_BYTES));
        let Some(mut read) = read.cannot("read", path)? else { break };
        if read.restarted {
            break;
        }
        position = read.end.clone();
        let mut lines = read.take_records::<Fields>(&[]).map(|record| record.value);
        let Some(first) = lines.find(|line| line.is_message() && line.message["role"].is_string()) else {
            continue;
        };
        if first.is_sidechain == true {
            break;
        }
        let dir = string(&first.cwd).or_else(|| lines.find_map(|line| string(&line.cwd)));
        return Ok(Some(Identity { key: session_key(path, &first), dir: dir.map(PathBuf::from) }));
    }
    Ok(None)
}

/// A resumed session's first lines can carry the id of the one before, so the file's name counts.
fn session_key(path: &Path, first: &Fields) -> String {
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    match string(&first.session_id) {
        Some(id) if uuid::Uuid::try_parse(&name).is_err() => id,
        _ => name,
    }
}

pub fn batch(path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
    let mut cursor: Cursor = jsonl::parse_cursor(cursor);
    let Some(mut read) = jsonl::read(path, &cursor.position)? else { return Ok(None) };
    if read.restarted {
        cursor = Cursor { needs_copy: true, ..Cursor::default() };
    }
    let mut nodes = Vec::new();
    let mut title = None;
    let mut subagents_usage = Vec::new();
    for record in read.take_records::<Fields>(&LINE_STARTS) {
        if record.value.is_in_conversation() {
            nodes.push(cursor.node_of(record, path));
        } else if let Some(usage) = record.value.usage() {
            subagents_usage.push(usage);
        } else if record.value.kind == "last-prompt" {
            cursor.leaf = string(&record.value.leaf_uuid);
        } else if let Some(given) = title_in(&record.value.custom_title) {
            cursor.is_named = true;
            title = Some(given);
        } else if !cursor.is_named {
            title = title_in(&record.value.ai_title).or(title);
        }
    }
    let mut items = Vec::new();
    for node in parents_first(nodes) {
        cursor.add(node, &mut items);
    }
    items.extend(subagents_usage.into_iter().map(Item::Usage));
    cursor.position = read.end;
    cursor.needs_copy |= read.skipped > 0;
    let cursor = serde_json::to_string(&cursor)?;
    Ok(Some(Batch { items, title, cursor, more: read.more, skipped: read.skipped }))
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
            let children = waiting.remove(&node.uuid).unwrap_or_default();
            ready.extend(children.into_iter().rev().map(|(_, child)| child));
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
    fn node_of(&mut self, record: Record<Fields>, transcript: &Path) -> Node {
        let fields = record.value;
        let uuid = string(&fields.uuid).unwrap_or_else(|| blake3::hash(&record.bytes).to_string());
        let references = large_results::references_in(&fields.message);
        for reference in &references {
            self.large_results.add(reference);
        }
        let parent = match &fields.parent_uuid {
            Some(Value::String(uuid)) => Parent::Line(uuid.clone()),
            Some(_) => Parent::Nothing,
            None => Parent::Unsaid,
        };
        Node {
            parent,
            reply: if fields.kind == "assistant" { string(&fields.message["id"]) } else { None },
            is_system: fields.kind == "system",
            boundary: Boundary::of(&fields),
            usage: fields.usage(),
            large_results: large_results::line_for(transcript, &uuid, &record.bytes, &references)
                .map(Box::new),
            line: Box::new(Line {
                key: Some(uuid.clone()),
                original: Some(Hashed::new(record.bytes)),
                time: fields.timestamp.as_str().and_then(Time::parse),
                ..fields.describe()
            }),
            uuid,
        }
    }

    /// Makes the group that a line belongs to the current one, and returns whether it has one.
    fn enter_group(&mut self, node: &Node, items: &mut Vec<Item>) -> bool {
        if self.current.leads_to(node) {
            return true;
        }
        let mut resumed = None;
        if node.line.prompt.is_none()
            && let Some(index) = self.interrupted.iter().position(|group| group.leads_to(node))
        {
            resumed = Some(self.interrupted.remove(index));
        }
        let left = std::mem::take(&mut self.current);
        if !left.lines.is_empty() {
            self.interrupted.insert(0, left);
            self.interrupted.truncate(INTERRUPTED_REPLIES);
        }
        let Some(resumed) = resumed else { return false };
        items.extend(resumed.lines.last().cloned().map(Item::After));
        self.current = resumed;
        true
    }

    fn add(&mut self, node: Node, items: &mut Vec<Item>) {
        let in_group = self.enter_group(&node, items);
        let starts_reply = node.reply.is_some() && !self.current.is_reply_of(&node);
        if starts_reply || node.boundary.is_some() || node.line.prompt.is_some() {
            self.current = Group { reply: node.reply, lines: Vec::new() };
        }
        match (node.boundary, node.parent) {
            (Some(Boundary { after, kept }), _) => {
                items.extend(after.map(Item::After));
                items.push(Item::Compact);
                self.kept = kept;
                self.interrupted.clear();
            }
            (None, Parent::Line(parent)) if !in_group => items.push(Item::After(parent)),
            (None, Parent::Nothing) if !in_group => items.push(Item::Root),
            (None, _) => {}
        }
        items.extend(node.large_results.map(Item::Line));
        items.push(Item::Line(node.line));
        items.extend(node.usage.map(Item::Usage));
        if let Some((anchor, kept)) = self.kept.take_if(|(anchor, _)| *anchor == node.uuid) {
            let keys = kept.into_iter().flat_map(|uuid| [large_results::key_for(&uuid), uuid]);
            items.push(Item::Keep { keys: keys.collect(), moves_keys: true });
            items.push(Item::Name(anchor));
        }
        // Only a reply's lines can have children that are out of order.
        if self.current.reply.is_some() && !node.is_system {
            self.current.lines.push(node.uuid);
        }
    }
}
