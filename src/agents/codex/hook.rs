//! Turns the input of Codex's hooks into events.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::agents::{Hook, jsonl, list};
use crate::error::{Error, Result};
use crate::model::{Call, Caller, Event, Role, Running, Writes};
use crate::workspace::os;

pub const PROMPT_EVENT: &str = "UserPromptSubmit";

/// Tools that change no file themselves. A subagent's calls are reported one by one.
const READING_TOOLS: &[&str] = &[
    "close_agent",
    "list_agents",
    "list_mcp_resource_templates",
    "list_mcp_resources",
    "read_mcp_resource",
    "request_user_input",
    "spawn_agent",
    "tool_search",
    "update_plan",
    "view_image",
    "wait_agent",
    "web_search",
];

/// How the lines of a patch start that name a file.
const PATCH_HEADINGS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

#[derive(Deserialize)]
struct Payload {
    hook_event_name: String,
    session_id: String,
    /// Null in a session that keeps no rollout.
    transcript_path: Option<PathBuf>,
    cwd: PathBuf,
    turn_id: Option<String>,
    prompt: Option<String>,
    /// Set inside a subagent.
    agent_id: Option<String>,
    last_assistant_message: Option<String>,
    #[serde(default)]
    tool_use_id: String,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
}

pub fn parse(payload: &[u8]) -> Result<Hook> {
    let payload: Payload = jsonl::parse(payload)?;
    let (in_subagent, key) = (payload.agent_id.is_some(), payload.tool_use_id);
    let events = match payload.hook_event_name.as_str() {
        "PreToolUse" => {
            vec![Event::ToolStart(Call {
                detached: in_subagent,
                ..call(key, &payload.tool_name, &payload.tool_input)
            })]
        }
        "PermissionRequest" => vec![Event::Ask],
        // Only the rollout says whether it failed.
        "PostToolUse" => vec![Event::ToolEnd { key, failed: false }],
        _ if in_subagent => vec![],
        "SessionStart" => vec![Event::Start],
        PROMPT_EVENT => {
            vec![Event::Prompt(payload.prompt.ok_or_else(|| Error::new("missing field `prompt`"))?)]
        }
        "Stop" | "Interrupt" => {
            let unrecorded = payload.last_assistant_message.filter(|_| payload.transcript_path.is_none());
            let answer = unrecorded.map(|text| Event::Message(Role::Assistant, text));
            answer.into_iter().chain([Event::TurnEnd(Running::default())]).collect()
        }
        "SessionEnd" => vec![Event::End],
        _ => vec![],
    };
    // A subagent names its own rollout, and an end may name one that a backtrack has left.
    let is_current = !in_subagent && !matches!(events[..], [Event::End]);
    let caller = Caller {
        transcript: payload.transcript_path.filter(|_| is_current),
        pid: os::calling_process(),
        turn: payload.turn_id,
        ..Caller::new("codex", payload.session_id, payload.cwd)
    };
    Ok(Hook { caller, events })
}

/// Describes a call of the tool `name`, whose input is an object or plain text.
pub fn call(key: String, name: &str, input: &Value) -> Call {
    let given = ["command", "cmd", "input"].iter().find_map(|field| input.get(field)).unwrap_or(input);
    let text = match (given.as_str(), list(given)) {
        (Some(text), _) => text.to_owned(),
        (_, [_shell, flag, script]) if flag == "-c" || flag == "-lc" => {
            script.as_str().unwrap_or_default().to_owned()
        }
        (_, words) => words.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" "),
    };
    let named =
        |line| PATCH_HEADINGS.iter().find_map(|heading| str::trim(line).strip_prefix(heading)).map(str::trim);
    let paths: Vec<&str> = text.lines().filter(|_| name == "apply_patch").filter_map(named).collect();
    if !paths.is_empty() {
        return Call::new(
            key,
            name,
            paths.join(", "),
            Writes::Paths(paths.iter().map(PathBuf::from).collect()),
        );
    }
    Call::new(
        key,
        name,
        &text,
        if READING_TOOLS.contains(&name) { Writes::Nothing } else { Writes::Anything },
    )
}
