//! Turns the input of Gemini CLI's hooks into events.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::message;
use super::tools::TOOLS;
use crate::agents::error::AgentError;
use crate::agents::{Hook, jsonl};
use crate::error::Result;
use crate::model::{Call, Caller, Event, Running, Writes};
use crate::sys;

pub const PROMPT_EVENT: &str = "BeforeAgent";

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
    let mut call = TOOLS.call(String::new(), &payload.tool_name, &payload.tool_input);
    // Given a name that leads nowhere, `replace` searches the workspace for such a file.
    if call.name == "replace"
        && Path::new(&call.summary).is_relative()
        && !payload.cwd.join(&call.summary).exists()
    {
        call.writes = Writes::Anything;
    }
    let shell_dir = call.command.as_ref().and(payload.tool_input["dir_path"].as_str());
    let command_dir = shell_dir.map(|folder| payload.cwd.join(folder));
    let key = call.key_by_content();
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
        transcript: payload.transcript_path.filter(|path| !path.is_empty()),
        command_dir,
        pid: sys::calling_process(),
        ..Caller::new("gemini", payload.session_id, payload.cwd)
    };
    Ok(Hook { caller, events: Vec::from_iter(event) })
}
