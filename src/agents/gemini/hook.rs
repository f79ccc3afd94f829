//! Turns the input of Gemini CLI's hooks into events.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;

use super::message;
use crate::agents::error::AgentError;
use crate::agents::tools::Tools;
use crate::agents::{Hook, jsonl};
use crate::error::Result;
use crate::model::{Call, Caller, Event, Running};
use crate::sys;

pub const PROMPT_EVENT: &str = "BeforeAgent";

pub const TOOLS: Tools = Tools {
    reading: &[
        "activate_skill",
        "ask_user",
        "complete_task",
        "enter_plan_mode",
        "exit_plan_mode",
        "get_internal_docs",
        "glob",
        "google_web_search",
        "grep_search",
        "invoke_agent",
        "list_directory",
        "list_mcp_resources",
        "read_file",
        "read_many_files",
        "read_mcp_resource",
        "search_file_content",
        "update_topic",
        "web_fetch",
        "write_todos",
    ],
    editing: &["replace", "write_file"],
    path: &["file_path", "absolute_path"],
    subject: &["pattern", "query", "dir_path", "prompt"],
    background: "is_background",
};

#[derive(Deserialize)]
struct Payload {
    hook_event_name: String,
    #[serde(default)]
    notification_type: Value,
    session_id: String,
    transcript_path: Option<PathBuf>,
    cwd: PathBuf,
    prompt: Option<String>,
    #[serde(default)]
    tool_name: String,
    #[serde(default)]
    tool_input: Value,
    #[serde(default)]
    tool_response: Value,
}

pub fn parse(payload: &[u8]) -> Result<Hook> {
    let payload: Payload = jsonl::parse(payload)?;
    // Calls have no id here, so an end is paired with the open start that did the same.
    let call = TOOLS.call(String::new(), &payload.tool_name, &payload.tool_input);
    let key = blake3::hash(format!("{} {}", call.name, call.summary).as_bytes()).to_hex()[..16].to_owned();
    let event = match payload.hook_event_name.as_str() {
        "SessionStart" => Some(Event::Start),
        PROMPT_EVENT => {
            let prompt = payload.prompt.ok_or(AgentError::NoPrompt)?;
            if prompt.trim() == message::RETRY {
                Some(Event::Wake)
            } else {
                Some(Event::Prompt(message::as_typed(&prompt).to_owned()))
            }
        }
        "BeforeTool" => Some(Event::ToolStart(Call { key, ..call })),
        "AfterTool" => Some(Event::ToolEnd { key, failed: message::reports_failure(&payload.tool_response) }),
        "Notification" if payload.notification_type == "ToolPermission" => Some(Event::Ask),
        "AfterAgent" => Some(Event::TurnEnd(Running::default())),
        "SessionEnd" => Some(Event::End),
        _ => None,
    };
    let caller = Caller {
        transcript: payload.transcript_path.filter(|path| !path.as_os_str().is_empty()),
        pid: sys::calling_process(),
        ..Caller::new("gemini", payload.session_id, payload.cwd)
    };
    Ok(Hook { caller, events: Vec::from_iter(event) })
}
