//! Reads Codex's rollouts.
//!
//! It keeps what the model was shown and what the screen showed of tool calls. Settings, token
//! counts and the context that Codex adds are left out, so that no copy can inherit them.

use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::hook;
use super::rollout::{self, Prefix};
use crate::agents::jsonl::{self, Position, Record};
use crate::agents::{Batch, SUMMARY_PREFACE, list};
use crate::error::Result;
use crate::model::{Call, Hashed, Item, Line, Message, Role, Time, Typed, excerpt};

/// Where a message says what it holds and which turn it is in.
pub const ABOUT: &str = "internal_chat_message_metadata_passthrough";

/// How the user messages start that Codex writes afresh for each session.
const CONTEXT: [&str; 3] = ["# AGENTS.md instructions", "<environment_context>", "<user_instructions>"];

/// How the other user messages start that no person typed as a prompt.
const NOT_TYPED: [&str; 6] = [
    "<user_shell_command>",
    "<hook_prompt",
    "<subagent_notification>",
    "<turn_aborted>",
    "<user_action>",
    "<skill>",
];

/// Where reading goes on, and what it has to remember.
#[derive(Default, Serialize, Deserialize)]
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
    /// The file was rewritten, or it would resume without a sandbox.
    needs_copy: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Side {
    Model,
    Screen,
}

impl Cursor {
    pub fn parse(text: Option<&str>) -> Self {
        text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// The end of a new rollout.
    pub fn end_of(path: &Path, content: &[u8], prompts: usize) -> Self {
        Self { file: rollout::name(path), position: Position::end_of(content), prompts, ..Self::default() }
    }

    /// Whether Codex would load just what was read from the file, and in a sandbox.
    pub fn is_safe_to_resume(&self, path: &Path) -> bool {
        !self.needs_copy && self.file == rollout::name(path) && self.position.holds(path)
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
    let (mut cursor, mut items, mut skipped) = (Cursor::parse(cursor), Vec::new(), 0);
    let file = rollout::name(path);
    if cursor.file != file {
        // Lines that are known are only walked along, which ends where this file branches off.
        let (bases, are_all) = rollout::bases(path)?;
        cursor = Cursor { file, bases, needs_copy: !are_all, ..Cursor::default() };
        skipped += usize::from(!are_all);
        items.push(Item::Root);
    }
    cursor.bases.retain(|base| base.path.is_file());
    let (source, end) = cursor.bases.last().map_or((path, u64::MAX), |base| (&base.path, base.end));
    let (mut more, in_base) = (false, !cursor.bases.is_empty());
    match rollout::read(source, &cursor.position, end)? {
        Some(read) if read.restarted && !in_base => {
            let afresh = Cursor {
                file: cursor.file,
                bases: rollout::bases(path)?.0,
                needs_copy: true,
                ..Cursor::default()
            };
            return Ok(Some(Batch {
                items: vec![Item::Root],
                cursor: serde_json::to_string(&afresh)?,
                more: true,
                skipped,
            }));
        }
        Some(mut read) => {
            for record in read.take_records(&["{\"timestamp\"", "{\"type\""]) {
                cursor.add(record, &mut items);
            }
            (cursor.position, more, skipped) = (read.end, read.more, skipped + read.skipped);
        }
        None if !in_base => return Ok(None),
        None => {}
    }
    if in_base && !more {
        cursor.bases.pop();
        cursor.position = Position::default();
    }
    Ok(Some(Batch { items, cursor: serde_json::to_string(&cursor)?, more: more || in_base, skipped }))
}

/// A line's type and payload. The first releases wrote what the model is shown bare.
pub fn unwrap(line: &Value) -> (&str, &Value) {
    match line.get("payload") {
        Some(payload) => (line["type"].as_str().unwrap_or_default(), payload),
        None if line["type"].is_string() => ("response_item", line),
        None => ("", line),
    }
}

impl Cursor {
    fn add(&mut self, record: Record, items: &mut Vec<Item>) {
        let (kind, payload) = unwrap(&record.value);
        let shown = &payload["item"];
        let line = match (kind, payload["type"].as_str().unwrap_or_default()) {
            ("response_item", _) if is_context(payload) => None,
            ("response_item", "message") if is_typed(payload) => {
                self.prompt(Side::Model, text_of(&payload["content"]), &payload[ABOUT]["turn_id"])
            }
            ("response_item", _) => {
                self.awaits_echo_of.take_if(|_| payload["role"] != "user" && payload["role"] != "developer");
                Some(describe(payload))
            }
            ("event_msg", "user_message") if payload["kind"].as_str().is_none_or(|kind| kind == "plain") => {
                self.prompt(Side::Screen, text_of(&payload["message"]), &Value::Null)
            }
            ("event_msg", "item_completed") => match shown["type"].as_str().unwrap_or_default() {
                "UserMessage" => self.prompt(Side::Screen, text_of(&shown["content"]), &payload["turn_id"]),
                "CommandExecution" | "FileChange" | "McpToolCall" => {
                    let failed = shown["id"]
                        .as_str()
                        .filter(|_| shown["status"] == "failed" || shown["status"] == "declined");
                    Some(Line { failures: Vec::from_iter(failed.map(String::from)), ..Line::default() })
                }
                _ => None,
            },
            ("event_msg", "task_started") => {
                (self.turn, self.awaits_echo_of) =
                    (payload["turn_id"].as_str().map(|id| (id.to_owned(), false)), None);
                None
            }
            ("event_msg", "thread_rolled_back") => {
                let turns = payload["num_turns"].as_u64().unwrap_or(0).min(self.prompts as u64) as usize;
                self.prompts -= turns;
                items.extend((turns > 0).then(|| Item::Before(prompt_key(self.prompts + 1))));
                None
            }
            ("compacted", _) => {
                items.push(Item::Compact);
                Some(Line {
                    message: Some(Message::new(Role::Summary, summary_of(payload))),
                    ..Line::default()
                })
            }
            ("turn_context", _) => {
                self.needs_copy |= record.bytes.contains_str("danger-full-access");
                None
            }
            _ => None,
        };
        let Some(line) = line else { return };
        let name = line.prompt.as_ref().map(|_| Item::Name(prompt_key(self.prompts)));
        let (original, time) =
            (Hashed::new(record.bytes), record.value["timestamp"].as_str().and_then(Time::parse));
        let key = Some(line_key(record.offset, original.hash));
        items.push(Item::Line(Box::new(Line { key, original: Some(original), time, ..line })));
        items.extend(name);
    }

    /// Takes whichever of a prompt's two lines comes first, so that a torn one loses nothing.
    fn prompt(&mut self, side: Side, text: String, turn: &Value) -> Option<Line> {
        if self.awaits_echo_of.take().is_some_and(|first| first != side) {
            return None;
        }
        self.awaits_echo_of = Some(side);
        if let Some(summary) = text.strip_prefix(SUMMARY_PREFACE) {
            return Some(Line { message: Some(Message::new(Role::Summary, summary)), ..Line::default() });
        }
        let turn = turn.as_str().or(self.turn.as_ref().map(|(id, _)| id.as_str())).map(String::from);
        let prompted = turn.clone().map(|id| (id, true));
        let mid_turn = prompted.is_some() && self.turn == prompted;
        (self.turn, self.prompts) = (prompted, self.prompts + 1);
        Some(Line {
            message: Some(Message::new(Role::User, text)),
            prompt: Some(Typed { turn, mid_turn }),
            ..Line::default()
        })
    }
}

fn has_kind(message: &Value, start: &str) -> bool {
    list(&message[ABOUT]["content_item_kinds"])
        .iter()
        .filter_map(Value::as_str)
        .any(|kind| kind.starts_with(start))
}

fn starts_with_any(message: &Value, starts: &[&str]) -> bool {
    let text = message["content"][0]["text"].as_str().unwrap_or_default().trim_start();
    starts.iter().any(|start| text.starts_with(start))
}

/// Whether Codex supplies this item afresh in each session. What a hook told the model, it does not.
pub fn is_context(item: &Value) -> bool {
    match item["role"].as_str() {
        Some("developer" | "system") => !has_kind(item, "hooks."),
        Some("user") => !has_kind(item, "user.") && starts_with_any(item, &CONTEXT),
        _ => false,
    }
}

fn is_typed(message: &Value) -> bool {
    let is_marked = has_kind(message, "") && !has_kind(message, "unknown");
    message["role"] == "user"
        && (has_kind(message, "user.") || !is_marked && !starts_with_any(message, &NOT_TYPED))
}

fn text_of(content: &Value) -> String {
    let text = |part: &'_ Value| match part["text"].as_str() {
        // Codex puts these around an image.
        Some(text)
            if text == "</image>"
                || text.starts_with("<image") && text.ends_with('>') && !text.contains('\n') =>
        {
            None
        }
        None if part["type"].as_str().is_some_and(|kind| kind.ends_with("image")) => {
            Some("[image]".to_owned())
        }
        text => text.map(String::from),
    };
    content
        .as_str()
        .map_or_else(|| list(content).iter().filter_map(text).collect::<Vec<_>>().join("\n"), String::from)
}

/// Where the summary itself is encrypted, the prompts that the compaction kept are all that can be read.
fn summary_of(compacted: &Value) -> String {
    let summary = text_of(&compacted["message"]);
    if !summary.is_empty() {
        return summary;
    }
    let kept =
        list(&compacted["replacement_history"]).iter().filter(|item| !is_context(item) && is_typed(item));
    let kept: Vec<String> = kept.map(|prompt| text_of(&prompt["content"])).collect();
    format!("Only Codex can read its summary. These were the user's prompts:\n\n{}", kept.join("\n\n"))
}

/// Says what an item that is no prompt means to a person.
fn describe(item: &Value) -> Line {
    let (mut line, kind) = (Line::default(), item["type"].as_str().unwrap_or_default());
    let key = item["call_id"].as_str().or(item["id"].as_str()).unwrap_or_default().to_owned();
    let (role, text) = if kind == "message" && item["role"] != "developer" {
        (if item["role"] == "assistant" { Role::Assistant } else { Role::Tool }, text_of(&item["content"]))
    } else if kind.ends_with("_call") {
        let call = call_of(key, item["name"].as_str().unwrap_or(kind), item);
        let text = format!("{}: {}", call.name, call.summary);
        line.calls.push(call);
        (Role::Tool, text)
    } else if kind.ends_with("_call_output") {
        static FAILURE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^(Process exited with code|Exit code:) -?[1-9]|\A(Script failed|aborted)")
                .expect("a fixed pattern")
        });
        let text = text_of(&item["output"]);
        // What follows is the command's own output.
        line.failures.extend(
            FAILURE.is_match(excerpt(&text).split("Output:").next().unwrap_or_default()).then_some(key),
        );
        (Role::Tool, text)
    } else {
        return line;
    };
    Line { message: (!text.is_empty()).then(|| Message::new(role, text)), ..line }
}

fn call_of(key: String, name: &str, item: &Value) -> Call {
    // Current models reach every tool through one that runs JavaScript. Most often it holds one command.
    static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"exec_command\(\{\s*"?cmd"?:\s*("(?:[^"\\]|\\.)*")"#).expect("a fixed pattern")
    });
    let script =
        item["input"].as_str().filter(|script| name == "exec" && script.matches("tools.").count() == 1);
    let command =
        script.and_then(|script| jsonl::parse::<Value>(COMMAND.captures(script)?[1].as_bytes()).ok());
    let arguments = item["arguments"].as_str().and_then(|json| jsonl::parse::<Value>(json.as_bytes()).ok());
    hook::call(key, name, command.or(arguments).as_ref().or(item.get("action")).unwrap_or(&item["input"]))
}
