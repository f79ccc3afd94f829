//! The names of Codex's threads. They are in no rollout, but in one log for all, where the last line counts.
//!
//! Codex itself takes them from its database, so a new rollout cannot be given one.

use bstr::ByteSlice;
use serde_json::Value;

use super::Codex;
use crate::agents::json::title_in;
use crate::agents::{Agent, jsonl};

pub fn of(thread: &str) -> Option<String> {
    let log = std::fs::read(Codex.home().ok()?.join("session_index.jsonl")).ok()?;
    let mentions = log.lines().rev().filter(|line| line.contains_str(thread));
    let last =
        mentions.filter_map(|line| jsonl::parse::<Value>(line).ok()).find(|line| line["id"] == thread)?;
    title_in(&last["thread_name"])
}
