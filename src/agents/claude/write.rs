//! Writes a conversation as a new Claude Code transcript: one chain, every call with its result.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Duration;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::Claude;
use super::read::Cursor;
use crate::agents::jsonl::{self, Position};
use crate::agents::{ACKNOWLEDGEMENT, Agent, Seed, Written, list};
use crate::error::Result;
use crate::model::{Entry, Role, Time};
use crate::workspace::os;

/// The longest folder name that Claude Code makes of a path.
const SLUG_UNITS: usize = 200;

/// A JSON object whose values stay byte for byte, as signatures and numbers must.
type Fields = BTreeMap<String, Box<RawValue>>;

/// A line to write, and the entry that it stands for.
struct Draft {
    seq: i64,
    fields: Fields,
    /// The same, parsed.
    value: Value,
}

impl Draft {
    fn parse(seq: i64, json: &[u8]) -> Option<Self> {
        Some(Self { seq, fields: jsonl::parse(json).ok()?, value: jsonl::parse(json).ok()? })
    }

    fn made_up(seq: i64, role: &str, content: Value, is_summary: bool) -> Option<Self> {
        let mut line =
            json!({"type": role, "isSidechain": false, "message": {"role": role, "content": content}});
        if is_summary {
            line["isCompactSummary"] = true.into();
        }
        Self::parse(seq, line.to_string().as_bytes())
    }

    fn of(entry: &Entry) -> Option<Self> {
        if let Some(line) = entry.line_of(&Claude).and_then(|line| Self::parse(entry.seq, line)) {
            return Some(line).filter(|line| line.value["subtype"] != "compact_boundary");
        }
        let message = entry.message.as_ref().filter(|message| !message.text.trim().is_empty())?;
        match message.for_any_agent() {
            (true, text) => Self::made_up(entry.seq, "user", text.into(), message.role == Role::Summary),
            (false, text) => {
                Self::made_up(entry.seq, "assistant", json!([{"type": "text", "text": text}]), false)
            }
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
}

pub fn transcript(seed: &Seed) -> Result<Written> {
    let key = uuid::Uuid::new_v4().to_string();
    let path = Claude.home()?.join("projects").join(slug(seed.dir)).join(format!("{key}.jsonl"));
    let lines = acknowledge_summaries(pair_calls(seed.entries.iter().filter_map(Draft::of).collect()));
    if !lines.iter().any(Draft::is_message) {
        return Ok(Written { key, path, cursor: None, keys: Vec::new() });
    }
    let time_of = |line: &Draft| line.value["timestamp"].as_str().and_then(Time::parse);
    let mut time = lines.iter().find_map(time_of).unwrap_or_else(Time::now);
    let (mut content, mut keys, mut used) = (Vec::new(), Vec::<(String, i64)>::new(), HashSet::new());
    for mut line in lines {
        // Some releases drop whatever is older than a summary in front of it.
        time = time_of(&line).max(time.plus(Duration::from_millis(1))).unwrap_or(time);
        let own = line.value["uuid"].as_str().filter(|uuid| used.insert(uuid.to_string()));
        let uuid = own.map_or_else(|| uuid::Uuid::new_v4().to_string(), String::from);
        let parent = keys.last().map(|(uuid, _)| uuid);
        let set = json!({"uuid": uuid, "parentUuid": parent, "sessionId": key, "timestamp": time, "cwd": seed.dir.to_string_lossy()});
        for (name, value) in set.as_object().into_iter().flatten() {
            line.fields.insert(name.clone(), to_raw_value(value)?);
        }
        line.fields
            .retain(|name, _| !["session_id", "forkedFrom", "logicalParentUuid"].contains(&name.as_str()));
        if let Some(mut message) =
            line.fields.get("message").and_then(|message| serde_json::from_str::<Fields>(message.get()).ok())
        {
            // Stale token counts would set off a compaction at the first prompt.
            message.remove("usage");
            line.fields.insert("message".into(), to_raw_value(&message)?);
        }
        serde_json::to_writer(&mut content, &line.fields)?;
        content.push(b'\n');
        keys.push((uuid, line.seq));
    }
    content.extend(
        format!("{}\n", json!({"type": "custom-title", "customTitle": seed.title, "sessionId": key})).bytes(),
    );
    os::replace_file(&path, &content)?;
    let mut cursor = Cursor::default();
    cursor.position = Position::end_of(&content);
    Ok(Written { key, path, cursor: Some(serde_json::to_string(&cursor)?), keys })
}

/// Puts each result right after its call, makes up those that are missing, and drops strays.
fn pair_calls(lines: Vec<Draft>) -> Vec<Draft> {
    let answered: HashSet<String> = lines.iter().flat_map(Draft::results).collect();
    let (mut paired, mut deferred, mut open) = (Vec::<Draft>::new(), Vec::new(), Vec::<String>::new());
    let mut reply = Value::Null;
    let close = |paired: &mut Vec<Draft>, open: &mut Vec<String>| {
        let (seq, unanswered) =
            (paired.last().map_or(0, |line| line.seq), open.extract_if(.., |id| !answered.contains(id)));
        let result = |id| json!([{"type": "tool_result", "tool_use_id": id, "is_error": true, "content": "The call was interrupted."}]);
        paired.extend(unanswered.filter_map(|id| Draft::made_up(seq, "user", result(id), false)));
    };
    for line in lines {
        let (calls, results) = (line.calls(), line.results());
        let is_stray =
            !results.is_empty() && !results.iter().any(|id| open.contains(id) || calls.contains(id));
        // Only the server can answer a call of its own.
        if is_stray || line.ids("server_tool_use", "id").iter().any(|id| !answered.contains(id)) {
            continue;
        }
        if results.is_empty() && !(line.value["type"] == "assistant" && line.value["message"]["id"] == reply)
        {
            close(&mut paired, &mut open);
            if !open.is_empty() {
                open.extend(calls);
                deferred.push(line);
                continue;
            }
        }
        if line.value["type"] == "assistant" {
            reply = line.value["message"]["id"].clone();
        }
        open.extend(calls);
        open.retain(|id| !results.contains(id));
        paired.push(line);
        if deferred.iter().any(|line: &Draft| !line.calls().is_empty()) || open.is_empty() {
            paired.append(&mut deferred);
        }
    }
    paired.append(&mut deferred);
    close(&mut paired, &mut open);
    paired
}

/// Has the model answer each summary that it did not answer.
fn acknowledge_summaries(lines: Vec<Draft>) -> Vec<Draft> {
    let (mut all, mut next_is_reply) = (Vec::new(), false);
    for line in lines.into_iter().rev() {
        if line.value["isCompactSummary"] == true && !next_is_reply {
            all.extend(Draft::made_up(
                line.seq,
                "assistant",
                json!([{"type": "text", "text": ACKNOWLEDGEMENT}]),
                false,
            ));
        }
        if line.is_message() {
            next_is_reply = line.value["type"] == "assistant";
        }
        all.push(line);
    }
    all.reverse();
    all
}

/// The name of the folder in which Claude Code keeps the transcripts of `dir`.
fn slug(dir: &Path) -> String {
    let units: Vec<u16> = dir.to_string_lossy().encode_utf16().collect();
    let plain =
        |unit: &u16| u8::try_from(*unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    let slug: String = units.iter().take(SLUG_UNITS).map(plain).collect();
    if units.len() <= SLUG_UNITS {
        return slug;
    }
    let hash = units
        .iter()
        .fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(i32::from(*unit)))
        .unsigned_abs();
    let digits: Vec<char> =
        std::iter::successors(Some(hash), |rest| Some(rest / 36).filter(|rest| *rest > 0))
            .filter_map(|rest| char::from_digit(rest % 36, 36))
            .collect();
    format!("{slug}-{}", String::from_iter(digits.into_iter().rev()))
}
