//! Writes a conversation as a new Gemini CLI chat: a header, and each message once.

use std::collections::HashMap;

use serde_json::{Value, json};
use uuid::Uuid;

use super::read::Cursor;
use super::{Gemini, chat, message};
use crate::agents::dialogue::{Speaker, Speech};
use crate::agents::{Seed, Written, jsonl};
use crate::error::Result;
use crate::model::{Entry, Time};
use crate::sys;

pub fn transcript(seed: &Seed) -> Result<Written> {
    let key = Uuid::new_v4().to_string();
    let now = seed.now;
    // Gemini CLI's clean-up deletes all chats whose names end in the same "-" and 8 characters.
    let path = chat::ensure_folder_of(seed.dir)?.join(format!("session-ckpt-{key}.jsonl"));
    let mut messages: Vec<Value> = Vec::new();
    let mut keys = Vec::new();
    let mut places: HashMap<String, usize> = HashMap::new();
    for entry in seed.entries {
        for mut message in messages_of(entry, now) {
            let id = message["id"].as_str().map_or_else(|| Uuid::new_v4().to_string(), String::from);
            message["id"] = id.as_str().into();
            match places.get(&id) {
                Some(place) => messages[*place] = message,
                None => {
                    places.insert(id.clone(), messages.len());
                    messages.push(message);
                    keys.push((id, entry.seq));
                }
            }
        }
    }
    if messages.is_empty() {
        return Ok(Written { key, path, cursor: None, keys });
    }
    let header = json!({
        "sessionId": key,
        "projectHash": chat::project_hash(seed.dir),
        "startTime": now,
        "lastUpdated": now,
        "kind": "main",
        "summary": seed.title,
    });
    let mut content = Vec::new();
    jsonl::push(&mut content, &header)?;
    for message in &messages {
        jsonl::push(&mut content, message)?;
    }
    sys::replace_file(&path, &content)?;
    let cursor = Cursor::end_of(&path, &content, keys.iter().map(|(id, _)| id.clone()));
    Ok(Written { key, path, cursor: Some(serde_json::to_string(&cursor)?), keys })
}

fn messages_of(entry: &Entry, now: Time) -> Vec<Value> {
    let made_up = |speech: Speech| {
        let author = match speech.speaker {
            Speaker::User => "user",
            Speaker::Model => "gemini",
        };
        json!({"timestamp": now, "type": author, "content": speech.text})
    };
    let own = entry.line_of(&Gemini).and_then(|line| jsonl::parse(line).ok()).filter(Value::is_object);
    let mut messages = match own {
        Some(own) => vec![own],
        None => entry.as_dialogue().into_iter().map(made_up).collect(),
    };
    for message in messages.iter_mut().filter(|message| message["type"] == "user") {
        // The context names the old folder and day.
        message["content"] = message::parts(message).into();
        if message::is_forgotten(message) {
            let text = &mut message["content"][0]["text"];
            *text = format!("{}{}", message::KEEPER, text.as_str().unwrap_or_default()).into();
        }
    }
    messages
}
