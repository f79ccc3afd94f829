//! Says what one line of a pi session is.

use serde_json::Value;

use crate::agents::json::{list, string, text_in};
use crate::agents::tools::Tools;
use crate::agents::usage::count;
use crate::agents::{ShellPart, jsonl};
use crate::model::{Call, Line, Role, Time, Tokens, Typed, Usage};

pub const TOOLS: Tools = Tools {
    reading: &["find", "grep", "ls", "read", "tool_search"],
    editing: &["edit", "write"],
    path: &["path"],
    subject: &["pattern", "query", "code"],
    background: "background",
};

pub fn time_of(line: &Value) -> Option<Time> {
    line["timestamp"].as_str().and_then(Time::parse)
}

/// The blocks of a message that are calls.
pub fn call_blocks(message: &Value) -> impl Iterator<Item = &Value> {
    list(&message["content"]).iter().filter(|block| block["type"] == "toolCall")
}

/// `mid_turn` says whether the model was at work when the line was written.
pub fn describe(line: &Value, mid_turn: bool) -> Line {
    let message = &line["message"];
    match line["type"].as_str() {
        Some("message") => describe_message(message, mid_turn),
        Some("compaction" | "branch_summary") => Line::saying(Role::Summary, text_in(&line["summary"])),
        _ => Line::default(),
    }
}

fn describe_message(message: &Value, mid_turn: bool) -> Line {
    let text = text_in(&message["content"]);
    match message["role"].as_str() {
        Some("user") => Line::of_user(text, Typed { mid_turn, ..Typed::default() }),
        Some("assistant") => Line::of_reply(text, call_blocks(message).map(call_in).collect()),
        Some("toolResult") => {
            let failed = if message["isError"] == true { string(&message["toolCallId"]) } else { None };
            Line { failures: Vec::from_iter(failed), ..Line::saying(Role::Tool, text) }
        }
        Some("bashExecution") if message["excludeFromContext"] != true => Line::saying(
            Role::Tool,
            format!("!{}\n{}", text_in(&message["command"]), text_in(&message["output"])),
        ),
        _ => Line::default(),
    }
}

fn call_in(block: &Value) -> Call {
    let name = block["name"].as_str().unwrap_or_default();
    TOOLS.call(string(&block["id"]).unwrap_or_default(), name, &block["arguments"])
}

/// The request that a line reports: a reply, a compaction, or one that a tool or an extension made.
pub fn usage(line: &Value) -> Option<Usage> {
    let about = line.get("message").unwrap_or(line);
    let counts = about.get("usage")?;
    let tokens = Tokens {
        input: count(&counts["input"]),
        output: count(&counts["output"]),
        cache_read: count(&counts["cacheRead"]),
        cache_write: count(&counts["cacheWrite"]),
    };
    let key = format!("{} {}", line["id"], line["timestamp"]);
    Some(Usage { key, model: string(&about["model"]), time: time_of(line), tokens })
}

pub fn shell_parts(line: &[u8]) -> Vec<ShellPart> {
    let Ok(line) = jsonl::parse::<Value>(line) else { return Vec::new() };
    let message = &line["message"];
    let mut parts = Vec::new();
    for call in call_blocks(message) {
        if let (Some(key), Some(command)) = (string(&call["id"]), string(&call["arguments"]["command"])) {
            parts.push(ShellPart::Command { key, command, folder: None });
        }
    }
    if let Some(key) = string(&message["toolCallId"]) {
        parts.push(ShellPart::Output { key, text: text_in(&message["content"]) });
    }
    parts
}
