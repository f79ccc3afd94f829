//! `ckpt record`: events from any other harness.

#[cfg(test)]
mod fuzz;

use std::collections::{BTreeMap, HashSet};
use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use clap::Args;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Context;
use crate::diagnostics;
use crate::error::{Error, Result};
use crate::model::{Call, Caller, Event, MAX_EVENT_BYTES, Role, Running, Writes};
use crate::record::RecordOptions;
use crate::render::text::with_hint;

/// Record events from your own harness, as JSON Lines on stdin
///
/// Each prompt is answered with a line of JSON once its checkpoint is taken.
#[derive(Args)]
#[command(after_help = r#"Example input:
  {"event":"prompt","session":"s1","text":"Add a parser"}
  {"event":"tool_start","session":"s1","id":"t1","name":"edit","paths":["src/a.rs"]}
  {"event":"tool_end","session":"s1","id":"t1"}
  {"event":"message","session":"s1","role":"assistant","text":"Done."}
  {"event":"turn_end","session":"s1"}"#)]
pub struct Record {
    /// Answer every event with a line, so that a tool can wait for its snapshot
    #[arg(long)]
    ack: bool,
}

/// Every field that some event has.
const FIELDS: [&str; 9] = ["event", "session", "id", "text", "name", "paths", "input", "failed", "role"];

#[derive(Deserialize)]
struct Input {
    session: String,
    id: Option<String>,
    #[serde(flatten)]
    kind: Kind,
    #[serde(flatten)]
    other_fields: BTreeMap<String, IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
enum Kind {
    Prompt {
        text: String,
    },
    ToolStart {
        name: String,
        paths: Option<Vec<PathBuf>>,
        #[serde(default)]
        input: Value,
    },
    ToolEnd {
        failed: Option<bool>,
    },
    Message {
        role: Role,
        text: String,
    },
    TurnEnd,
}

impl Record {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        cx.ckpt_quietly()?;
        let mut stdin = io::stdin().lock();
        let mut unknown = HashSet::new();
        for number in 1.. {
            let mut line = Vec::new();
            if (&mut stdin).take(MAX_EVENT_BYTES + 1).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            record_line(cx, &line, self.ack, &mut unknown).map_err(|error| {
                let hint = error.hint().unwrap_or("`ckpt record --help` shows each event").to_owned();
                error
                    .context(format!("line {number}"))
                    .with_hint(format!("{hint}; the lines before it are recorded"))
            })?;
        }
        Ok(())
    }
}

impl Kind {
    fn label(&self) -> &'static str {
        match self {
            Self::Prompt { .. } => "prompt",
            Self::ToolStart { .. } => "tool_start",
            Self::ToolEnd { .. } => "tool_end",
            Self::Message { .. } => "message",
            Self::TurnEnd => "turn_end",
        }
    }

    fn into_event(self, id: Option<String>) -> Result<Event> {
        let call_key = id.ok_or_else(|| Error::new("missing field `id`"));
        let event = match self {
            Self::Prompt { text } => Event::Prompt(text),
            Self::ToolStart { name, paths, input } => {
                let paths = paths.unwrap_or_default();
                let listed = paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>().join(" ");
                let summary = input["command"].as_str().or(input.as_str()).unwrap_or(&listed);
                let writes = if paths.is_empty() { Writes::Anything } else { Writes::Paths(paths) };
                let command = input["command"].as_str().or(input.as_str()).map(String::from);
                Event::ToolStart(Call { command, ..Call::new(call_key?, name, summary, writes) })
            }
            Self::ToolEnd { failed } => Event::ToolEnd { key: call_key?, failed: failed.unwrap_or(false) },
            Self::Message { role, text } => Event::Message(role, text),
            Self::TurnEnd => Event::TurnEnd(Running::default()),
        };
        Ok(event)
    }
}

/// Returns `None` for an empty line.
fn parse_line(line: &[u8]) -> Result<Option<Input>> {
    if line.len() as u64 > MAX_EVENT_BYTES {
        return Err(Error::new("the event is over 64 MiB").with_hint("shorten its text or input"));
    }
    let line = str::from_utf8(line)
        .map_err(|_| Error::new("it is not UTF-8 text").with_hint("send UTF-8"))?
        .trim_start_matches('\u{feff}')
        .trim();
    if line.is_empty() {
        return Ok(None);
    }
    let input: Input = serde_json::from_str(line).map_err(|cause| describe_bad_json(&cause))?;
    if input.session.trim().is_empty() {
        return Err(Error::new("its session is empty"));
    }
    Ok(Some(input))
}

/// serde counts lines from this one, and has no way to leave that number out of its message.
fn describe_bad_json(cause: &serde_json::Error) -> Error {
    Error::new(cause.to_string().replace(" at line 1 column", " at column"))
}

fn record_line(
    cx: &mut Context,
    line: &[u8],
    acknowledge: bool,
    unknown: &mut HashSet<String>,
) -> Result<()> {
    let Some(input) = parse_line(line)? else { return Ok(()) };
    for field in input.other_fields.keys().filter(|field| !FIELDS.contains(&field.as_str())) {
        if unknown.insert(field.clone()) {
            cx.warn(format!(
                "the unknown field {field:?} is ignored; `ckpt record --help` shows each event"
            ))?;
        }
    }
    let id = input.id.as_ref().map(|id| format!("{} {id}", input.kind.label()));
    let event = input.kind.into_event(input.id)?;
    let options = RecordOptions { id: id.as_deref(), ..RecordOptions::default() };
    let recorded = cx.ckpt()?.record_all(&Caller::harness(&input.session, &cx.dir), &[event], options)?;
    if recorded.session.is_none() {
        return Err(Error::new(format!("session \"{}\" has not begun in this workspace", input.session))
            .with_hint("send a prompt event first"));
    }
    diagnostics::log_if_unprotected(&recorded);
    let problem = recorded.unprotected.as_ref().map(with_hint);
    if let Some(problem) = &problem {
        cx.warn(format!("this turn is unprotected: {problem}"))?;
    }
    cx.warn_of_each(&recorded.notices)?;
    if let Some(checkpoint) = recorded.checkpoint {
        cx.print_json(&json!({
            "session": recorded.session,
            "checkpoint": checkpoint,
            "unprotected": problem,
            "context": recorded.context,
        }))?;
    } else if acknowledge {
        cx.print_json(&json!({"session": recorded.session, "unprotected": problem}))?;
    }
    Ok(cx.out.flush()?)
}
