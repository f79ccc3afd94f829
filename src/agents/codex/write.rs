//! Writes a conversation as a new rollout that stands alone.
//!
//! It holds no settings, so Codex takes the model and the sandbox from the user's configuration
//! of today. What the screen shows of prompts and answers is made anew from the messages.

use chrono::Local;
use serde_json::{Value, json};
use uuid::Uuid;

use super::describe::{ABOUT, is_context};
use super::read::{self, Cursor, Payload};
use super::{Codex, rollout};
use crate::agents::dialogue::Speaker;
use crate::agents::{Agent, Seed, Written, jsonl};
use crate::error::Result;
use crate::model::{Entry, EntrySeq, Role, Time};
use crate::sys;

struct Rollout {
    thread: String,
    now: Time,
    content: Vec<u8>,
    lines: usize,
    turn: Option<String>,
    prompts: usize,
    keys: Vec<(String, EntrySeq)>,
}

pub fn transcript(seed: &Seed) -> Result<Written> {
    let thread = Uuid::new_v4().to_string();
    let now = seed.now;
    let name = format!("{}-{thread}.jsonl", Local::now().format("%Y/%m/%d/rollout-%Y-%m-%dT%H-%M-%S"));
    let path = Codex.home()?.join(rollout::FOLDERS[0]).join(name);
    let meta = json!({
        "id": thread,
        "timestamp": now,
        "cwd": seed.dir.to_string_lossy(),
        "originator": "ckpt",
        "cli_version": "0.0.0",
        "source": "cli",
        "model_provider": model_provider()?,
        "history_mode": "paginated",
    });
    let mut rollout =
        Rollout { thread, now, content: Vec::new(), lines: 0, turn: None, prompts: 0, keys: Vec::new() };
    rollout.line("session_meta", &meta);
    for entry in seed.entries {
        rollout.entry(entry);
    }
    rollout.end_turn();
    sys::replace_file(&path, &rollout.content)?;
    let cursor = serde_json::to_string(&Cursor::end_of(&path, &rollout.content, rollout.prompts))?;
    Ok(Written { key: rollout.thread, path, cursor: Some(cursor), keys: rollout.keys })
}

/// The provider that the user's settings choose.
fn model_provider() -> Result<String> {
    let settings = Codex.settings()?;
    let profile = &settings["profiles"][settings["profile"].as_str().unwrap_or_default()];
    let chosen = profile["model_provider"].as_str().or(settings["model_provider"].as_str());
    Ok(chosen.unwrap_or("openai").to_owned())
}

impl Rollout {
    /// Adds a line, and returns its key.
    fn line(&mut self, kind: &str, payload: &Value) -> String {
        let line = json!({"timestamp": self.now, "ordinal": self.lines, "type": kind, "payload": payload})
            .to_string();
        let key = read::line_key(self.content.len() as u64, blake3::hash(line.as_bytes()));
        self.content.extend(line.bytes().chain(*b"\n"));
        self.lines += 1;
        key
    }

    /// Adds a line that stands for the entry `seq`.
    fn entry_line(&mut self, seq: EntrySeq, kind: &str, payload: &Value) {
        let key = self.line(kind, payload);
        self.keys.push((key, seq));
    }

    /// The id of the turn, which starts here if none is running.
    fn turn(&mut self) -> String {
        if let Some(turn) = &self.turn {
            return turn.clone();
        }
        let turn = Uuid::new_v4().to_string();
        self.line("event_msg", &json!({"type": "task_started", "turn_id": turn}));
        self.turn = Some(turn.clone());
        turn
    }

    fn end_turn(&mut self) {
        if let Some(turn) = self.turn.take() {
            self.line("event_msg", &json!({"type": "task_complete", "turn_id": turn}));
        }
    }

    fn on_screen(&mut self, item: &Value) -> Value {
        json!({"type": "item_completed", "turn_id": self.turn(), "thread_id": self.thread, "item": item})
    }

    /// Adds a message, for the model and for the screen.
    fn message(&mut self, seq: EntrySeq, speaker: Speaker, text: &str, original: Option<&Value>) {
        if speaker == Speaker::User {
            self.end_turn();
        }
        let [role, part, shown, shown_part] = match speaker {
            Speaker::User => ["user", "input_text", "UserMessage", "text"],
            Speaker::Model => ["assistant", "output_text", "AgentMessage", "Text"],
        };
        let for_model = match original {
            Some(item) => item.clone(),
            None => json!({"type": "message", "role": role, "content": [{"type": part, "text": text}]}),
        };
        self.item(seq, for_model);
        let item = json!({"type": shown, "id": Uuid::new_v4().to_string(), "content": [{"type": shown_part, "text": text}]});
        let event = self.on_screen(&item);
        self.line("event_msg", &event);
    }

    fn item(&mut self, seq: EntrySeq, mut item: Value) {
        let turn = self.turn();
        if let Some(old) = item.get_mut(ABOUT).and_then(|about| about.get_mut("turn_id")) {
            *old = turn.into();
        }
        self.entry_line(seq, "response_item", &item);
    }

    fn entry(&mut self, entry: &Entry) {
        let seq = entry.seq;
        let line: Value = entry.line_of(&Codex).and_then(|line| jsonl::parse(line).ok()).unwrap_or_default();
        match (Payload::of(&line), &entry.message) {
            (Payload::Item(item), Some(message)) if message.role != Role::Tool => {
                self.message(seq, Speaker::of(message.role), &message.text, Some(item));
            }
            (Payload::Item(item), _) => self.item(seq, item.clone()),
            (Payload::Event(event), None) => {
                let event = self.on_screen(&event["item"]);
                self.entry_line(seq, "event_msg", &event);
            }
            (Payload::Compaction(compacted), _) => {
                let mut kept = json!({"message": compacted["message"].as_str().unwrap_or_default()});
                if let Some(history) = compacted["replacement_history"].as_array() {
                    kept["replacement_history"] =
                        history.iter().filter(|item| !is_context(item)).cloned().collect();
                }
                self.turn();
                self.entry_line(seq, "compacted", &kept);
            }
            _ => {
                for speech in entry.as_dialogue() {
                    self.message(seq, speech.speaker, &speech.text, None);
                }
            }
        }
        if entry.message.as_ref().is_some_and(|message| message.role == Role::User) {
            self.prompts += 1;
            self.keys.push((read::prompt_key(self.prompts), entry.seq));
        }
    }
}
