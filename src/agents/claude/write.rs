//! Writes a conversation as a new Claude Code transcript: one chain, every call with its result.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use uuid::Uuid;

use super::Claude;
use super::large_results::{self, Copies};
use super::read::Cursor;
use crate::agents::dialogue::{ACKNOWLEDGEMENT, Speaker, Speech};
use crate::agents::json::list;
use crate::agents::{Agent, Seed, Written, jsonl};
use crate::error::Result;
use crate::model::{Entry, EntrySeq, Role, Time};
use crate::sys;

/// The longest folder name that Claude Code makes of a path.
const SLUG_UNITS: usize = 200;

/// The fields that tie a line to the session that it came from.
const OLD_TIES: [&str; 3] = ["session_id", "forkedFrom", "logicalParentUuid"];

/// A JSON object whose values stay byte for byte, as signatures and numbers must.
type RawFields = BTreeMap<String, Box<RawValue>>;

/// A line to write, and the entry that it stands for.
struct Draft {
    seq: EntrySeq,
    /// The entry that holds the files which its results were saved in.
    large_results: Option<EntrySeq>,
    fields: RawFields,
    /// The same, parsed.
    value: Value,
}

impl Draft {
    fn parse(seq: EntrySeq, json: &[u8]) -> Option<Self> {
        let fields = jsonl::parse(json).ok()?;
        let value = jsonl::parse(json).ok()?;
        Some(Self { seq, large_results: None, fields, value })
    }

    fn made_up(seq: EntrySeq, role: &str, content: Value, is_summary: bool) -> Option<Self> {
        let mut line =
            json!({"type": role, "isSidechain": false, "message": {"role": role, "content": content}});
        if is_summary {
            line["isCompactSummary"] = true.into();
        }
        Self::parse(seq, line.to_string().as_bytes())
    }

    fn reply(seq: EntrySeq, text: &str) -> Option<Self> {
        Self::made_up(seq, "assistant", json!([{"type": "text", "text": text}]), false)
    }

    fn interrupted_result(seq: EntrySeq, call: &str) -> Option<Self> {
        let text = "The call was interrupted.";
        let result = json!({"type": "tool_result", "tool_use_id": call, "is_error": true, "content": text});
        Self::made_up(seq, "user", json!([result]), false)
    }

    fn of(entry: &Entry, copies: &Copies) -> Option<Self> {
        if let Some(line) = entry.line_of(&Claude)
            && let Some(draft) = Self::parse(entry.seq, &copies.relink(line))
        {
            return if draft.value["subtype"] == "compact_boundary" { None } else { Some(draft) };
        }
        let message = entry.message.as_ref()?;
        let Speech { speaker, text } = Speech::of(message)?;
        match speaker {
            Speaker::User => Self::made_up(entry.seq, "user", text.into(), message.role == Role::Summary),
            Speaker::Model => Self::reply(entry.seq, &text),
        }
    }

    /// The `field` of each block whose type ends with `kind`, which takes in a server's tools.
    fn ids(&self, kind: &str, field: &str) -> Vec<String> {
        let all = list(&self.value["message"]["content"]).iter();
        let matching = all.filter(|block| block["type"].as_str().is_some_and(|found| found.ends_with(kind)));
        matching.filter_map(|block| block[field].as_str().map(String::from)).collect()
    }

    fn calls(&self) -> Vec<String> {
        self.ids("tool_use", "id")
    }

    fn results(&self) -> Vec<String> {
        self.ids("tool_result", "tool_use_id")
    }

    fn is_message(&self) -> bool {
        self.value["message"].is_object()
    }

    fn is_reply(&self) -> bool {
        self.value["type"] == "assistant"
    }

    fn time(&self) -> Option<Time> {
        self.value["timestamp"].as_str().and_then(Time::parse)
    }

    fn set(&mut self, name: &str, value: impl Serialize) -> Result<()> {
        self.fields.insert(name.to_owned(), to_raw_value(&value)?);
        Ok(())
    }

    /// Stale token counts would set off a compaction at the first prompt.
    fn remove_usage(&mut self) -> Result<()> {
        let Some(message) = self.fields.get("message") else { return Ok(()) };
        let Ok(mut message) = serde_json::from_str::<RawFields>(message.get()) else { return Ok(()) };
        message.remove("usage");
        self.set("message", message)
    }
}

pub fn transcript(seed: &Seed) -> Result<Written> {
    let key = Uuid::new_v4().to_string();
    let path = Claude.home()?.join("projects").join(slug(seed.dir)).join(format!("{key}.jsonl"));
    let mut copies = Copies::beside(&path);
    let lines = acknowledge_summaries(pair_calls(drafts(seed.entries, &mut copies)?));
    if !lines.iter().any(Draft::is_message) {
        return Ok(Written { key, path, cursor: None, keys: Vec::new() });
    }
    let mut content = Vec::new();
    let mut keys = Vec::new();
    let mut used_uuids = HashSet::new();
    let mut parent = None;
    let mut time = lines.iter().find_map(Draft::time).unwrap_or(seed.now);
    for mut line in lines {
        // Some releases drop whatever is older than a summary in front of it.
        time = line.time().max(time.plus(Duration::from_millis(1))).unwrap_or(time);
        let uuid = match line.value["uuid"].as_str() {
            Some(own) if !used_uuids.contains(own) => own.to_owned(),
            _ => Uuid::new_v4().to_string(),
        };
        line.set("uuid", &uuid)?;
        line.set("parentUuid", &parent)?;
        line.set("sessionId", &key)?;
        line.set("timestamp", time)?;
        line.set("cwd", seed.dir.to_string_lossy())?;
        line.fields.retain(|name, _| !OLD_TIES.contains(&name.as_str()));
        line.remove_usage()?;
        jsonl::push(&mut content, &line.fields)?;

        if let Some(seq) = line.large_results {
            keys.push((large_results::key_for(&uuid), seq));
        }
        keys.push((uuid.clone(), line.seq));
        used_uuids.insert(uuid.clone());
        parent = Some(uuid);
    }
    if seed.is_titled {
        // This one shows at the input box, and the next in the list of sessions.
        jsonl::push(&mut content, &json!({"type": "agent-name", "agentName": seed.title, "sessionId": key}))?;
    }
    jsonl::push(&mut content, &json!({"type": "custom-title", "customTitle": seed.title, "sessionId": key}))?;
    sys::replace_file(&path, &content)?;
    let cursor = serde_json::to_string(&Cursor::end_of(&content, copies.references))?;
    Ok(Written { key, path, cursor: Some(cursor), keys })
}

/// Returns the entries' lines. An entry that holds large results is written as files instead.
fn drafts(entries: &[Entry], copies: &mut Copies) -> Result<Vec<Draft>> {
    let mut drafts = Vec::new();
    let mut files_entry = None;
    for entry in entries {
        if let Some(line) = entry.line_of(&Claude).filter(|line| large_results::is_own(line)) {
            copies.write(line)?;
            files_entry = Some(entry.seq);
        } else if let Some(draft) = Draft::of(entry, copies) {
            drafts.push(Draft { large_results: files_entry.take(), ..draft });
        }
    }
    Ok(drafts)
}

/// Puts each result right after its call, makes up those that are missing, and drops strays.
fn pair_calls(lines: Vec<Draft>) -> Vec<Draft> {
    let answered = lines.iter().flat_map(Draft::results).collect();
    let mut pairing = Pairing { answered, ..Pairing::default() };
    for line in lines {
        pairing.add(line);
    }
    pairing.paired.append(&mut pairing.deferred);
    pairing.close_unanswered();
    pairing.paired
}

#[derive(Default)]
struct Pairing {
    /// The calls that have a result anywhere in the conversation.
    answered: HashSet<String>,
    paired: Vec<Draft>,
    /// The lines that stood between a call and its result.
    deferred: Vec<Draft>,
    /// The calls whose results have not been placed.
    open: Vec<String>,
    /// The `message.id` of the last reply.
    reply: Value,
}

impl Pairing {
    fn add(&mut self, line: Draft) {
        let calls = line.calls();
        let results = line.results();
        let is_stray =
            !results.is_empty() && !results.iter().any(|id| self.open.contains(id) || calls.contains(id));
        // Only the server can answer a call of its own.
        let is_unanswerable = line.ids("server_tool_use", "id").iter().any(|id| !self.answered.contains(id));
        if is_stray || is_unanswerable {
            return;
        }
        let continues_reply = line.is_reply() && line.value["message"]["id"] == self.reply;
        if results.is_empty() && !continues_reply {
            self.close_unanswered();
            if !self.open.is_empty() {
                self.open.extend(calls);
                self.deferred.push(line);
                return;
            }
        }
        if line.is_reply() {
            self.reply = line.value["message"]["id"].clone();
        }
        self.open.extend(calls);
        self.open.retain(|id| !results.contains(id));
        self.paired.push(line);
        if self.open.is_empty() || self.deferred.iter().any(|line| !line.calls().is_empty()) {
            self.paired.append(&mut self.deferred);
        }
    }

    /// Makes up a result for each open call that will never get one.
    fn close_unanswered(&mut self) {
        let Some(seq) = self.paired.last().map(|line| line.seq) else { return };
        for call in self.open.extract_if(.., |call| !self.answered.contains(call)) {
            self.paired.extend(Draft::interrupted_result(seq, &call));
        }
    }
}

/// Has the model answer each summary that it did not answer.
fn acknowledge_summaries(lines: Vec<Draft>) -> Vec<Draft> {
    let mut all = Vec::new();
    let mut next_is_reply = false;
    for line in lines.into_iter().rev() {
        if line.value["isCompactSummary"] == true && !next_is_reply {
            all.extend(Draft::reply(line.seq, ACKNOWLEDGEMENT));
        }
        if line.is_message() {
            next_is_reply = line.is_reply();
        }
        all.push(line);
    }
    all.reverse();
    all
}

/// The name of the folder in which Claude Code keeps the transcripts of `dir`.
fn slug(dir: &Path) -> String {
    let units: Vec<u16> = dir.to_string_lossy().encode_utf16().collect();
    let plain = |unit: &u16| match u8::try_from(*unit) {
        Ok(byte) if byte.is_ascii_alphanumeric() => char::from(byte),
        _ => '-',
    };
    let slug: String = units.iter().take(SLUG_UNITS).map(plain).collect();
    if units.len() <= SLUG_UNITS {
        return slug;
    }
    let hash = units.iter().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(i32::from(*unit)));
    format!("{slug}-{}", base_36(hash.unsigned_abs()))
}

fn base_36(mut number: u32) -> String {
    let mut digits = Vec::new();
    loop {
        digits.extend(char::from_digit(number % 36, 36));
        number /= 36;
        if number == 0 {
            return digits.into_iter().rev().collect();
        }
    }
}
