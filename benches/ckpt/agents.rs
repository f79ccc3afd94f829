//! Generates transcripts in each agent's format. Like real ones they are mostly tool output, which
//! every agent writes at least twice.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};
use uuid::Uuid;

use crate::trees::code;

const TIME: &str = "2026-01-01T00:00:00.000Z";
const FOLDER: &str = "/home/dev/app";
const ANSWER: &str = "I will look at how the handler parses its requests, and then change it.";

#[derive(Clone, Copy, Debug)]
pub enum Agent {
    Claude,
    Codex,
    Gemini,
}

/// Appends to one transcript.
pub struct Writer {
    agent: Agent,
    file: BufWriter<File>,
    /// The line before, or for Codex the turn.
    parent: Option<Uuid>,
    bytes: usize,
}

impl Writer {
    pub fn open(agent: Agent, path: &Path) -> Self {
        let file = BufWriter::new(File::options().create(true).append(true).open(path).unwrap());
        Self { agent, file, parent: None, bytes: 0 }
    }

    /// Writes a whole session of about this size.
    pub fn fill(mut self, bytes: usize, random: &mut fastrand::Rng) {
        let id = Uuid::new_v4().to_string();
        match self.agent {
            Agent::Claude => {}
            Agent::Codex => self.codex("session_meta", json!({"id": id, "cwd": FOLDER})),
            Agent::Gemini => self.line(json!({"sessionId": id, "projectHash": id, "startTime": TIME})),
        }
        while self.bytes < bytes {
            self.short_turn(&random.u64(..).to_string(), &format!("Please fix {}", code(random, 2)));
            for _ in 0..random.usize(2..14) {
                let (id, lines) = (format!("toolu_{:x}", random.u128(..)), random.usize(1..130));
                self.call(&id, &format!("cat src/file{lines}.js"), &code(random, lines));
            }
        }
    }

    /// A prompt and its answer.
    pub fn short_turn(&mut self, turn: &str, prompt: &str) {
        match self.agent {
            Agent::Claude => {
                self.claude("user", prompt.into(), json!({"promptId": turn, "origin": {"kind": "human"}}));
                self.claude("assistant", json!([{"type": "text", "text": ANSWER}]), json!({}));
            }
            Agent::Codex => {
                self.parent = None;
                self.codex("event_msg", json!({"type": "task_started"}));
                for (role, kind, text) in
                    [("user", "input_text", prompt), ("assistant", "output_text", ANSWER)]
                {
                    let content = json!([{"type": kind, "text": text}]);
                    self.codex("response_item", json!({"type": "message", "role": role, "content": content}));
                }
            }
            Agent::Gemini => {
                self.gemini(Uuid::new_v4(), json!({"type": "user", "content": [{"text": prompt}]}));
                self.gemini(Uuid::new_v4(), json!({"type": "gemini", "content": ANSWER}));
            }
        }
    }

    fn call(&mut self, id: &str, command: &str, output: &str) {
        let tokens = self.bytes % 9000;
        let usage = json!({"input_tokens": tokens, "cached_input_tokens": 0, "cache_write_input_tokens": 0, "output_tokens": 80, "reasoning_output_tokens": 0, "total_tokens": tokens + 80});
        match self.agent {
            Agent::Claude => {
                let call =
                    json!([{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": command}}]);
                self.claude("assistant", call, json!({}));
                let result = json!([{"type": "tool_result", "tool_use_id": id, "content": output}]);
                self.claude("user", result, json!({"toolUseResult": {"stdout": output}}));
            }
            Agent::Codex => {
                let arguments = json!({"cmd": command}).to_string();
                let call = json!({"type": "function_call", "name": "exec_command", "arguments": arguments, "call_id": id});
                self.codex("response_item", call);
                let totals = json!({"usage": usage, "turn_token_usage": usage, "thread_token_usage": usage});
                self.codex("token_usage_record", totals);
                let shown = json!({"type": "CommandExecution", "id": id, "status": "completed", "aggregated_output": output});
                self.codex("event_msg", json!({"type": "item_completed", "item": shown}));
                self.codex(
                    "response_item",
                    json!({"type": "function_call_output", "call_id": id, "output": output}),
                );
                self.codex("event_msg", json!({"type": "token_count", "info": {"total_token_usage": usage, "last_token_usage": usage}}));
            }
            Agent::Gemini => {
                let (message, name) = (Uuid::new_v4(), "run_shell_command");
                let result =
                    json!([{"functionResponse": {"id": id, "name": name, "response": {"output": output}}}]);
                let call = json!({"id": id, "name": name, "args": {"command": command}, "status": "success", "result": result, "resultDisplay": output});
                self.gemini(message, json!({"type": "gemini", "content": "", "tokens": usage}));
                self.gemini(
                    message,
                    json!({"type": "gemini", "content": "", "tokens": usage, "toolCalls": [call]}),
                );
                self.gemini(Uuid::new_v4(), json!({"type": "user", "content": result}));
            }
        }
    }

    fn claude(&mut self, role: &str, content: Value, mut line: Value) {
        let uuid = Uuid::new_v4();
        if let Some(parent) = self.parent.replace(uuid) {
            line["parentUuid"] = parent.to_string().into();
        }
        let message = json!({"id": format!("msg_{uuid}"), "role": role, "content": content, "usage": {"input_tokens": self.bytes % 9000, "output_tokens": 80}});
        let fields = json!({"type": role, "uuid": uuid.to_string(), "message": message, "isSidechain": false, "cwd": FOLDER, "version": "2.1.0", "timestamp": TIME});
        self.line(joined(line, fields));
    }

    /// Each of its lines says which turn it is in.
    fn codex(&mut self, kind: &str, payload: Value) {
        let turn = json!({"turn_id": self.parent.get_or_insert_with(Uuid::new_v4).to_string()});
        let line = json!({"timestamp": TIME, "ordinal": self.bytes, "type": kind});
        self.line(joined(line, if kind == "response_item" {
            let metadata = json!({"history_sequence": self.bytes, "sampled_through_sequence": 0, "client_authored": false});
            json!({"payload": joined(payload, json!({"internal_chat_message_metadata_passthrough": turn})), "metadata": metadata})
        } else {
            json!({"payload": joined(payload, turn)})
        }));
    }

    fn gemini(&mut self, id: Uuid, message: Value) {
        self.line(joined(json!({"id": id.to_string(), "timestamp": TIME}), message));
        self.line(json!({"$set": {"lastUpdated": TIME}}));
    }

    fn line(&mut self, line: Value) {
        let text = format!("{line}\n");
        self.bytes += text.len();
        self.file.write_all(text.as_bytes()).unwrap();
    }
}

fn joined(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}
