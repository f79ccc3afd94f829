//! Adds ckpt's hooks to Codex's `hooks.json` and removes them, leaving every byte of the user's.
//!
//! Codex ties approval to a hook's place and definition. So ckpt's hooks go last, and no other
//! hook ever moves.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::{Codex, EVENTS, HookEvent};
use crate::agents::codex::error::CodexError;
use crate::agents::json::list;
use crate::agents::setup::command::HookCommand;
use crate::agents::setup::json_edit::Document;
use crate::error::{Error, OnPath, Result};
use crate::sys;

/// Holds the place of a group that was removed.
const EMPTY_GROUP: &str = r#"{"hooks": []}"#;

/// ckpt's hook among those of an event.
pub struct Found {
    pub group: usize,
    /// Its place in that group.
    pub handler: usize,
    pub command: HookCommand,
    command_text: String,
}

pub fn find(file: &Value, event: &str) -> Option<Found> {
    for (group, handlers) in list(&file["hooks"][event]).iter().enumerate() {
        for (handler, hook) in list(&handlers["hooks"]).iter().enumerate() {
            if let Some(text) = hook["command"].as_str()
                && let Some(command) = HookCommand::parse(text, &Codex)
                && is_ckpt(&command.program)
            {
                return Some(Found { group, handler, command, command_text: text.to_owned() });
            }
        }
    }
    None
}

/// Other programs have a `hook codex` command too, and theirs must stay.
fn is_ckpt(program: &Path) -> bool {
    program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("ckpt"))
        || std::env::current_exe().is_ok_and(|own| own == program)
}

/// Makes each event run `command`.
pub fn add_hooks(path: &Path, command: &str) -> Result<()> {
    let before = read(path)?;
    let mut document = Document { text: before.clone() };
    if before.trim().is_empty() {
        document.text += &file_text(command);
        // Only a file that ckpt made ends in a newline, which tells `remove_hooks` to delete it.
        if !path.exists() {
            document.text.push('\n');
        }
    }
    for event in &EVENTS {
        let file = parse(&document.text, path)?;
        add_hook(&mut document, &file, event, command).ok_or_else(|| cannot_edit(path))?;
        // Of two members with one name, the edit goes to the first and Codex reads the last.
        let added = find(&parse(&document.text, path)?, event.name);
        if added.is_none_or(|hook| hook.command_text != command) {
            return Err(cannot_edit(path));
        }
    }
    if document.text != before {
        sys::replace_file(path, document.text.as_bytes())?;
    }
    Ok(())
}

fn add_hook(document: &mut Document, file: &Value, event: &HookEvent, command: &str) -> Option<()> {
    if let Some(found) = find(file, event.name) {
        if found.command_text == command {
            return Some(());
        }
        let place = ["hooks", event.name, &found.group.to_string(), "hooks", &found.handler.to_string()];
        document.set_string(&place, "command", command)
    } else if file["hooks"][event.name].is_array() {
        document.append(&["hooks", event.name], &group_text(command, event))
    } else if file["hooks"].is_object() {
        document.append(&["hooks"], &event_text(command, event))
    } else {
        document.append(&[], &format!("\"hooks\": {}", events_text(command)))
    }
}

/// Returns whether there were any.
pub fn remove_hooks(path: &Path) -> Result<bool> {
    let before = read(path)?;
    let mut document = Document { text: before.clone() };
    for event in &EVENTS {
        // A file without them need not even be valid.
        if !document.text.contains("hook codex") {
            break;
        }
        let file = parse(&document.text, path)?;
        let Some(found) = find(&file, event.name) else { continue };
        let only_ours = file_text(&found.command_text);
        if document.text.strip_suffix('\n') == Some(&only_ours) && !path.is_symlink() {
            fs::remove_file(path).cannot("remove", path)?;
            return Ok(true);
        }
        match document.text.strip_suffix(&only_ours) {
            Some(blank) => document.text = blank.to_owned(),
            None => remove_hook(&mut document, &file, event, &found).ok_or_else(|| cannot_edit(path))?,
        }
    }
    if document.text == before {
        return Ok(false);
    }
    sys::replace_file(path, document.text.as_bytes())?;
    Ok(true)
}

fn remove_hook(document: &mut Document, file: &Value, event: &HookEvent, found: &Found) -> Option<()> {
    let command = &found.command_text;
    let groups = list(&file["hooks"][event.name]);
    let group = found.group.to_string();
    if document.text_at(&["hooks"])? == events_text(command) {
        document.remove(&["hooks"])
    } else if document.text_at(&["hooks", event.name])? == format!("[{}]", group_text(command, event)) {
        document.remove(&["hooks", event.name])
    } else if list(&groups[found.group]["hooks"]).len() > 1 {
        document.remove(&["hooks", event.name, &group, "hooks", &found.handler.to_string()])
    } else if found.group + 1 < groups.len() {
        document.replace(&["hooks", event.name, &group], EMPTY_GROUP)
    } else {
        document.remove(&["hooks", event.name, &group])
    }
}

// What ckpt writes, from the inside out. Finding just this text again shows that it holds nothing else.

fn group_text(command: &str, event: &HookEvent) -> String {
    let hook =
        format!(r#"{{"type": "command", "command": {}, "timeout": {}}}"#, json!(command), event.seconds);
    format!(r#"{{"hooks": [{hook}]}}"#)
}

fn event_text(command: &str, event: &HookEvent) -> String {
    format!(r#""{}": [{}]"#, event.name, group_text(command, event))
}

fn events_text(command: &str) -> String {
    let events = EVENTS.map(|event| event_text(command, &event));
    format!("{{\n    {}\n  }}", events.join(",\n    "))
}

fn file_text(command: &str) -> String {
    format!("{{\n  \"hooks\": {}\n}}", events_text(command))
}

fn read(path: &Path) -> Result<String> {
    if path.exists() { fs::read_to_string(path).cannot("read", path) } else { Ok(String::new()) }
}

/// Parses as strictly as Codex does, which runs no hook from a file that it cannot read.
fn parse(text: &str, path: &Path) -> Result<Value> {
    let file: Value = serde_json::from_str(text)
        .map_err(|source| CodexError::HooksNotJson { path: path.to_owned(), source })?;
    let holds_lists =
        |hooks: &Value| hooks.as_object().is_some_and(|events| events.values().all(Value::is_array));
    if file.is_object() && file.get("hooks").is_none_or(holds_lists) {
        Ok(file)
    } else {
        Err(CodexError::HooksNotLists(path.to_owned()).into())
    }
}

/// A valid file can be edited unless two members of an object have one name.
fn cannot_edit(path: &Path) -> Error {
    CodexError::RepeatedName(path.to_owned()).into()
}
