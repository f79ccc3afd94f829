//! Turns the input of Claude Code's hooks into events.

use std::env;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use crate::agents::tools::Tools;
use crate::agents::{Hook, jsonl};
use crate::error::{Error, Result};
use crate::model::{Call, Caller, Event, Running};
use crate::workspace::git;

pub const TOOLS: Tools = Tools {
    reading: &[
        "Agent",
        "AskUserQuestion",
        "EnterPlanMode",
        "ExitPlanMode",
        "Glob",
        "Grep",
        "LS",
        "LSP",
        "Read",
        "Task",
        "TaskCreate",
        "TaskGet",
        "TaskList",
        "TaskOutput",
        "TaskUpdate",
        "TodoWrite",
        "ToolSearch",
        "WebFetch",
        "WebSearch",
    ],
    editing: &["Edit", "MultiEdit", "NotebookEdit", "Write"],
    path: &["file_path", "notebook_path"],
    subject: &["pattern", "url", "query", "description"],
    background: "run_in_background",
};

#[derive(Deserialize)]
struct Payload {
    hook_event_name: String,
    session_id: String,
    transcript_path: Option<PathBuf>,
    cwd: PathBuf,
    prompt_id: Option<String>,
    prompt: Option<String>,
    /// Set inside a subagent.
    agent_id: Option<String>,
    #[serde(flatten)]
    call: ToolCall,
    #[serde(default)]
    tool_calls: Vec<ToolCall>,
    duration_ms: Option<f64>,
    background_tasks: Option<Vec<Value>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ToolCall {
    tool_use_id: String,
    tool_name: String,
    tool_input: Value,
}

pub fn parse(payload: &[u8]) -> Result<Hook> {
    let payload: Payload = jsonl::parse(payload)?;
    let in_subagent = payload.agent_id.is_some();
    let ToolCall { tool_use_id: key, tool_name, tool_input } = payload.call;
    let event = match payload.hook_event_name.as_str() {
        "SessionStart" => Some(Event::Start),
        "UserPromptSubmit" if in_subagent => None,
        "UserPromptSubmit" => match payload.prompt.ok_or_else(|| Error::new("missing field `prompt`"))? {
            text if text.starts_with("<task-notification>") => Some(Event::Wake),
            text => Some(Event::Prompt(text)),
        },
        "PreToolUse" => {
            Some(Event::ToolStart(Call { detached: in_subagent, ..TOOLS.call(key, &tool_name, &tool_input) }))
        }
        name @ ("PostToolUse" | "PostToolUseFailure") => {
            Some(Event::ToolEnd { key, failed: name != "PostToolUse" })
        }
        "PermissionRequest" => Some(Event::Ask),
        "PostToolBatch" => {
            Some(Event::CallsOver(payload.tool_calls.into_iter().map(|call| call.tool_use_id).collect()))
        }
        "Stop" | "StopFailure" | "Interrupt" if !in_subagent => {
            let has = |subagent: bool| {
                Some(
                    payload
                        .background_tasks
                        .as_ref()?
                        .iter()
                        .any(|task| (task["type"] == "subagent") == subagent),
                )
            };
            Some(Event::TurnEnd(Running { subagents: has(true).unwrap_or(false), commands: has(false) }))
        }
        "SessionEnd" => Some(Event::End),
        _ => None,
    };
    // `cwd` follows the agent's `cd`, which changes the workspace only if it enters a worktree.
    let worktree = payload
        .cwd
        .ancestors()
        .find(|folder| git::is_top(folder))
        .filter(|top| !in_subagent && git::is_linked_worktree(top));
    let dir = worktree
        .map(PathBuf::from)
        .or(env::var_os("CLAUDE_PROJECT_DIR").map(PathBuf::from))
        .unwrap_or(payload.cwd);
    let caller = Caller {
        transcript: payload.transcript_path,
        pid: env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok()),
        turn: payload.prompt_id,
        call_time: payload.duration_ms.map(|ms| std::time::Duration::from_millis((ms as u32).into())),
        ..Caller::new("claude", payload.session_id, dir)
    };
    Ok(Hook { caller, events: Vec::from_iter(event) })
}
