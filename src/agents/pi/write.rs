//! Writes a conversation as a new pi session: a header, and one chain of lines.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use uuid::Uuid;

use super::Pi;
use super::describe::call_blocks;
use super::read::{Cursor, line_key};
use crate::agents::dialogue::{Speaker, Speech};
use crate::agents::json::string;
use crate::agents::{Agent, Seed, Written, jsonl};
use crate::error::Result;
use crate::model::{Entry, EntrySeq, Time};
use crate::sys;

/// Stands for the provider and the model of a reply that pi did not get itself.
const NO_MODEL: &str = "ckpt";

pub fn transcript(seed: &Seed) -> Result<Written> {
    let key = Uuid::new_v4().to_string();
    let now = seed.now;
    let path = folder_for(seed.dir)?.join(format!("{}_{key}.jsonl", now.to_text().replace([':', '.'], "-")));
    let mut lines = lines_of(seed.entries, now);
    if let Some(&(last, _)) = lines.last() {
        lines.extend(model_to_go_on_with(&lines)?.map(|line| (last, line)));
        // It lists a session without a name by its first prompt.
        if seed.is_titled {
            lines.push((last, json!({"type": "session_info", "name": seed.title})));
        }
    }

    let mut content = Vec::new();
    let header = json!({"type": "session", "version": 3, "id": key, "timestamp": now, "cwd": seed.dir.to_string_lossy()});
    jsonl::push(&mut content, &header)?;
    let mut keys = Vec::new();
    let mut used_ids = HashSet::new();
    let mut parent = None;
    for (seq, mut line) in lines {
        let own_id = string(&line["id"]).filter(|id| !used_ids.contains(id));
        let id = own_id.unwrap_or_else(|| Uuid::new_v4().to_string());
        line["id"] = json!(id);
        line["parentId"] = json!(parent);
        if !line["timestamp"].is_string() {
            line["timestamp"] = json!(now);
        }
        if line["type"] == "compaction" {
            // What it keeps comes after it here.
            line["firstKeptEntryId"] = json!(id);
        }
        jsonl::push(&mut content, &line)?;
        keys.extend([(line_key(&line), seq), (id.clone(), seq)]);
        used_ids.insert(id.clone());
        parent = Some(id);
    }
    sys::replace_file(&path, &content)?;
    Ok(Written { key, path, cursor: Some(serde_json::to_string(&Cursor::end_of(&content))?), keys })
}

/// The folder in which pi lists the sessions of `dir`.
fn folder_for(dir: &Path) -> Result<PathBuf> {
    if let Some(chosen) = Pi.chosen_sessions_folder()? {
        return Ok(dir.join(chosen));
    }
    let dir = dir.to_string_lossy();
    let name = dir.trim_prefix(['/', '\\']).replace(['/', '\\', ':'], "-");
    Ok(Pi.home()?.join("sessions").join(format!("--{name}--")))
}

/// pi makes up the result of a call that has none, but a vendor refuses a result without its call.
fn lines_of(entries: &[Entry], now: Time) -> Vec<(EntrySeq, Value)> {
    let mut lines = Vec::new();
    let mut calls = HashSet::new();
    for entry in entries {
        let own = entry.line_of(&Pi).and_then(|line| jsonl::parse::<Value>(line).ok()).filter(|line| {
            let answered = string(&line["message"]["toolCallId"]);
            line.is_object() && answered.is_none_or(|call| calls.contains(&call))
        });
        match own {
            // pi states its prompt and tools afresh, for the folder that it is in then.
            Some(line) if line["message"]["role"] == "system" || line["type"] == "usage" => {}
            Some(line) => {
                calls.extend(call_blocks(&line["message"]).filter_map(|call| string(&call["id"])));
                lines.push((entry.seq, without_what_is_stale(line)));
            }
            None => {
                lines.extend(entry.as_dialogue().into_iter().map(|speech| (entry.seq, made_up(speech, now))))
            }
        }
    }
    lines
}

/// Old counts of tokens would set off a compaction at the first prompt.
fn without_what_is_stale(mut line: Value) -> Value {
    if let Some(fields) = line.as_object_mut() {
        fields.remove("usage");
    }
    if let Some(usage) = line.pointer_mut("/message/usage") {
        *usage = no_usage();
    }
    line
}

fn no_usage() -> Value {
    let cost = json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0});
    json!({"input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 0, "cost": cost})
}

fn made_up(speech: Speech, now: Time) -> Value {
    let content = json!([{"type": "text", "text": speech.text}]);
    let timestamp = now.to_millis();
    let message = match speech.speaker {
        Speaker::User => json!({"role": "user", "content": content, "timestamp": timestamp}),
        Speaker::Model => json!({
            "role": "assistant",
            "content": content,
            "api": NO_MODEL,
            "provider": NO_MODEL,
            "model": NO_MODEL,
            "usage": no_usage(),
            "stopReason": "stop",
            "timestamp": timestamp,
        }),
    };
    json!({"type": "message", "message": message})
}

/// pi goes on with the model that a session names last. If that is none, this line names a real one.
fn model_to_go_on_with(lines: &[(EntrySeq, Value)]) -> Result<Option<Value>> {
    let mut named = lines.iter().rev().filter_map(|(_, line)| match line["type"].as_str() {
        Some("model_change") => Some((line.get("provider")?, line.get("modelId")?)),
        _ => Some((line["message"].get("provider")?, line["message"].get("model")?)),
    });
    if named.next().is_none_or(|(provider, _)| provider != NO_MODEL) {
        return Ok(None);
    }
    let settings = Pi.settings()?;
    let default = settings.get("defaultProvider").zip(settings.get("defaultModel"));
    let real = named.find(|(provider, _)| *provider != NO_MODEL).or(default);
    Ok(real.map(|(provider, model)| json!({"type": "model_change", "provider": provider, "modelId": model})))
}
