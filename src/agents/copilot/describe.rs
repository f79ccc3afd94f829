//! Says what one of Copilot CLI's events is.

use serde_json::Value;

use crate::agents::json::{list, string, text_in};
use crate::agents::tools::Tools;
use crate::agents::usage::count;
use crate::agents::{ShellPart, jsonl};
use crate::model::{Call, Line, Message, Role, Time, Tokens, Typed, Usage};

const TOOLS: Tools = Tools {
    reading: &[
        "ask_user",
        "exit_plan_mode",
        "fetch_copilot_cli_documentation",
        "glob",
        "grep",
        "list_agents",
        "list_bash",
        "list_powershell",
        "read_agent",
        "report_intent",
        "rg",
        "session_store_sql",
        "skill",
        "sql",
        "task",
        "task_complete",
        "view",
        "web_fetch",
        "web_search",
        "write_agent",
    ],
    editing: &["create", "edit"],
    path: &["path"],
    subject: &["pattern", "query", "url", "description"],
    background: "detach",
};

/// Describes a call of the tool `name`, whose input is an object or a patch.
pub fn call(key: String, name: &str, input: &Value) -> Call {
    let patch = if name == "apply_patch" { input.as_str().or(input["input"].as_str()) } else { None };
    patch.and_then(|patch| Call::of_patch(&key, name, patch)).unwrap_or_else(|| TOOLS.call(key, name, input))
}

/// How a command ended, by the note that follows its output. `None` if it has not.
pub fn exit_code_in(result: &str) -> Option<i64> {
    let (_, code) = result.trim_end().lines().last()?.rsplit_once(" exit code ")?;
    code.strip_suffix('>')?.parse().ok()
}

pub fn time_of(event: &Value) -> Option<Time> {
    event["timestamp"].as_str().and_then(Time::parse)
}

pub fn describe(event: &Value) -> Line {
    let data = &event["data"];
    match event["type"].as_str().unwrap_or_default() {
        "user.message" => describe_users_side(data),
        "assistant.message" => Line::of_reply(
            text_in(&data["content"]),
            list(&data["toolRequests"]).iter().map(call_in).collect(),
        ),
        "tool.execution_complete" => {
            let has_failed =
                data["success"] == false || data["shellExecution"]["exitCode"].as_i64().unwrap_or(0) != 0;
            let failed = if has_failed { string(&data["toolCallId"]) } else { None };
            Line { failures: Vec::from_iter(failed), ..Line::saying(Role::Tool, output_of(data)) }
        }
        "tool.user_requested" => {
            Line::saying(Role::Tool, format!("!{}", text_in(&data["arguments"]["command"])))
        }
        "system.notification" => Line::saying(Role::Tool, text_in(&data["content"])),
        "session.compaction_complete" => Line::saying(Role::Summary, text_in(&data["summaryContent"])),
        _ => Line::default(),
    }
}

fn describe_users_side(data: &Value) -> Line {
    let text = text_in(&data["content"]);
    let is_typed = data["source"].as_str().is_none_or(|source| source == "user");
    if !is_typed || data["isAutopilotContinuation"] == true {
        Line::saying(Role::Tool, text)
    } else if data["delivery"] == "steering" {
        // No hook reports what is typed during a turn, so it can have no checkpoint, and is part of that turn.
        Line { message: Some(Message::new(Role::User, text)), ..Line::default() }
    } else {
        Line::of_user(text, Typed::default())
    }
}

fn call_in(request: &Value) -> Call {
    let name = request["name"].as_str().unwrap_or_default();
    call(string(&request["toolCallId"]).unwrap_or_default(), name, &request["arguments"])
}

fn output_of(completion: &Value) -> String {
    let output = completion["result"]["content"].as_str().or(completion["error"]["message"].as_str());
    output.unwrap_or_default().to_owned()
}

/// The request that an event reports, a subagent's included.
pub fn usage(event: &Value) -> Option<Usage> {
    let counts = match event["type"].as_str()? {
        "session.usage_record" => &event["data"]["usage"],
        "session.compaction_complete" => &event["data"]["compactionTokensUsed"],
        _ => return None,
    };
    let tokens = Tokens {
        input: count(&counts["inputTokens"]),
        output: count(&counts["outputTokens"]),
        cache_read: count(&counts["cacheReadTokens"]),
        cache_write: count(&counts["cacheWriteTokens"]),
    };
    Some(Usage {
        key: string(&event["id"])?,
        model: string(&counts["model"]),
        time: time_of(event),
        tokens: tokens.with_cached_taken_from_input(),
    })
}

pub fn shell_parts(line: &[u8]) -> Vec<ShellPart> {
    let Ok(event) = jsonl::parse::<Value>(line) else { return Vec::new() };
    let data = &event["data"];
    let mut parts = Vec::new();
    for request in list(&data["toolRequests"]) {
        if let (Some(key), Some(command)) =
            (string(&request["toolCallId"]), string(&request["arguments"]["command"]))
        {
            parts.push(ShellPart::Command { key, command, folder: None });
        }
    }
    if event["type"] == "tool.execution_complete"
        && let Some(key) = string(&data["toolCallId"])
    {
        parts.push(ShellPart::Output { key, text: output_of(data) });
    }
    parts
}
