//! Says what one of OpenCode's messages is.

use serde_json::{Value, json};

use crate::agents::json::{list, string, text_in};
use crate::agents::tools::Tools;
use crate::agents::usage::count;
use crate::agents::{ShellPart, jsonl};
use crate::model::{Call, Hashed, Line, Role, Time, Tokens, Typed, Usage, excerpt};

const TOOLS: Tools = Tools {
    reading: &["glob", "grep", "question", "read", "skill", "subagent", "webfetch", "websearch"],
    editing: &["edit", "write"],
    // The second is that of release 1, whose sessions release 2 takes over.
    path: &["path", "filePath"],
    subject: &["pattern", "query", "url", "description", "code"],
    background: "background",
};

pub fn call(key: String, name: &str, input: &Value) -> Call {
    let patch = if name.ends_with("patch") { input["patchText"].as_str() } else { None };
    patch.and_then(|patch| Call::of_patch(&key, name, patch)).unwrap_or_else(|| TOOLS.call(key, name, input))
}

pub fn created_at(message: &Value) -> i64 {
    message["time"]["created"].as_i64().unwrap_or(0)
}

/// Whether OpenCode is still adding to it, or was when it crashed.
pub fn is_unfinished(message: &Value) -> bool {
    message["status"] == "running" || message["type"] == "assistant" && message["time"]["completed"].is_null()
}

pub fn is_compaction(message: &Value) -> bool {
    message["type"] == "compaction" && message["status"] == "completed"
}

/// The items of a reply that are calls. Each holds its result.
fn call_items(message: &Value) -> impl Iterator<Item = &Value> {
    list(&message["content"]).iter().filter(|item| item["type"] == "tool")
}

/// The keys of a message's lines. A fork gives its copies new ids, so they are made of what it says and when.
pub fn keys_of(message: &Value) -> Vec<String> {
    let calls: Vec<&Value> = call_items(message).map(|call| &call["id"]).collect();
    let said = text_in(&message["content"]);
    let all = json!([message["type"], created_at(message), message["text"], message["summary"], said, calls]);
    let key = blake3::hash(all.to_string().as_bytes()).to_string();
    if calls.is_empty() || said.trim().is_empty() {
        vec![key]
    } else {
        vec![format!("{key} before its calls"), key]
    }
}

/// A reply that speaks and calls tools is two lines, so that a rewind can stop before the calls.
pub fn lines_of(message: &Value, mid_turn: bool) -> Vec<Line> {
    let keys = keys_of(message);
    let mut before_calls = None;
    if keys.len() > 1 {
        let mut spoken = message.clone();
        spoken["content"] =
            list(&message["content"]).iter().filter(|item| item["type"] != "tool").cloned().collect();
        before_calls = Some(spoken);
    }
    // OpenCode's own words to the model quote the user's instructions, which an export must not.
    let bare = json!({"type": "system"});
    let versions = before_calls.iter().chain([if message["type"] == "system" { &bare } else { message }]);
    let line_of = |(key, version): (String, &Value)| Line {
        key: Some(key),
        original: Some(Hashed::new(version.to_string().into())),
        time: Time::of_millis(created_at(message)),
        ..describe(version, mid_turn)
    };
    keys.into_iter().zip(versions).map(line_of).collect()
}

fn describe(message: &Value, mid_turn: bool) -> Line {
    match message["type"].as_str().unwrap_or_default() {
        "user" => Line::of_user(text_in(&message["text"]), Typed { mid_turn, ..Typed::default() }),
        "assistant" if call_items(message).next().is_some() => describe_calls(message),
        "assistant" => Line::saying(Role::Assistant, text_in(&message["content"])),
        "shell" => {
            let (command, output) = (text_in(&message["command"]), text_in(&message["output"]["output"]));
            Line::saying(Role::Tool, format!("!{command}\n{output}"))
        }
        _ if is_compaction(message) => Line::saying(Role::Summary, text_in(&message["summary"])),
        _ => Line::default(),
    }
}

fn describe_calls(message: &Value) -> Line {
    let mut calls = Vec::new();
    let mut failures = Vec::new();
    for item in call_items(message) {
        let key = string(&item["id"]).unwrap_or_default();
        let state = &item["state"];
        if state["status"] == "error" || state["metadata"]["exit"].as_i64().unwrap_or(0) != 0 {
            failures.push(key.clone());
        }
        calls.push(call(key, item["name"].as_str().unwrap_or_default(), &state["input"]));
    }
    let results = call_items(message).map(|item| excerpt(&output_of(item)).to_owned());
    let text: Vec<String> = calls.iter().map(Call::label).chain(results).collect();
    Line { calls, failures, ..Line::saying(Role::Tool, text.join("\n")) }
}

fn output_of(item: &Value) -> String {
    string(&item["state"]["error"]["message"]).unwrap_or_else(|| text_in(&item["state"]["content"]))
}

/// The request that gave a reply or a compaction.
pub fn usage(message: &Value) -> Option<Usage> {
    let counts = message.get("tokens")?;
    let tokens = Tokens {
        input: count(&counts["input"]),
        output: count(&counts["output"]) + count(&counts["reasoning"]),
        cache_read: count(&counts["cache"]["read"]),
        cache_write: count(&counts["cache"]["write"]),
    };
    let time = Time::of_millis(created_at(message));
    Some(Usage { key: keys_of(message).pop()?, model: string(&message["model"]["id"]), time, tokens })
}

pub fn shell_parts(line: &[u8]) -> Vec<ShellPart> {
    let Ok(message) = jsonl::parse::<Value>(line) else { return Vec::new() };
    let mut parts = Vec::new();
    for item in call_items(&message) {
        let input = &item["state"]["input"];
        if let (Some(key), Some(command)) = (string(&item["id"]), string(&input["command"])) {
            parts.push(ShellPart::Command { key: key.clone(), command, folder: string(&input["workdir"]) });
            parts.push(ShellPart::Output { key, text: output_of(item) });
        }
    }
    parts
}
