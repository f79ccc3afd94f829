//! OpenCode 2.
//!
//! All its sessions are in one database. A transcript's path is that of the database, followed by
//! the session's id as if it were a file in a folder.

mod database;
mod describe;
mod error;
mod install;
mod program;
mod read;
mod write;

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use database::Database;
use serde_json::{Map, Value, json};

use super::abilities::{Abilities, Process};
use super::error::AgentError;
use super::json::{string, text_in};
use super::lines::LineFormat;
use super::script::protocol::{self, Payload};
use super::{
    Agent, Batch, Held, Hook, Identity, Reply, Seed, ShellPart, Summaries, Transcripts, Written, jsonl,
};
use crate::error::Result;
use crate::model::{Call, Caller, Event, Transcript};
use crate::sys;

const LINE_FORMAT: LineFormat = LineFormat {
    inputs: &["input", "path", "command", "pattern", "include", "workdir", "patchtext", "uri"],
    call_ids: &["id"],
    signatures: &[r#""signature":"#],
    permissions: &["permission"],
    attachments: &["@"],
    quotations: &["file", "shell"],
    unnamed_files: &[],
};

/// Holds settings that outrank the files.
const CONFIG_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";

/// No subagent is nested more deeply.
const MAX_DEPTH: usize = 16;

pub struct OpenCode;

impl OpenCode {
    fn database_path(&self) -> Result<PathBuf> {
        let name = env::var_os("OPENCODE_DB").unwrap_or_else(|| "opencode.db".into());
        Ok(super::home_folder("XDG_DATA_HOME", ".local/share")?.join("opencode").join(name))
    }

    fn is_database(&self, file: &Path) -> bool {
        let usual = self.database_path().unwrap_or_default();
        file.file_name().is_some_and(|name| name == "opencode.db" || Some(name) == usual.file_name())
    }

    /// The session in which the user works: this one, or the one whose subagent it is.
    fn main_session(&self, id: &str) -> Result<String> {
        let mut id = id.to_owned();
        let Some(database) = Database::open(&self.database_path()?)? else { return Ok(id) };
        for _ in 0..MAX_DEPTH {
            let Some(parent) = database.session(&id)?.and_then(|session| session.parent) else { break };
            id = parent;
        }
        Ok(id)
    }
}

impl Agent for OpenCode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn title(&self) -> &'static str {
        "OpenCode"
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            process: Process::Serves,
            switches_in_place: true,
            rewrites_prompts: true,
            ..Abilities::FULL_AGENT
        }
    }

    fn transcripts(&self) -> Option<&dyn Transcripts> {
        Some(self)
    }

    fn summaries(&self) -> Option<&dyn Summaries> {
        Some(self)
    }

    fn home(&self) -> Result<PathBuf> {
        if env::var_os("OPENCODE_CONFIG_DIR").is_some_and(|folder| !folder.is_empty()) {
            return super::home_folder("OPENCODE_CONFIG_DIR", "");
        }
        Ok(super::home_folder("XDG_CONFIG_HOME", ".config")?.join("opencode"))
    }

    fn calling_session(&self) -> Option<String> {
        let id = env::var("OPENCODE_SESSION_ID").ok()?;
        Some(self.main_session(&id).unwrap_or(id))
    }

    fn parse_hook(&self, payload: &[u8]) -> Result<Option<Hook>> {
        let payload: Payload = jsonl::parse(payload)?;
        // The files can be protected even if the database cannot be read, which the recorder then reports.
        let key = self.main_session(&payload.session).unwrap_or_else(|_| payload.session.clone());
        let in_subagent = key != payload.session;
        let event = match payload.event(describe::call)? {
            Some(Event::ToolStart(call)) => Some(Event::ToolStart(Call { detached: in_subagent, ..call })),
            Some(Event::Prompt(_) | Event::TurnEnd(_)) if in_subagent => None,
            event => event,
        };
        let caller = payload.caller(self.name());
        let caller = Caller {
            transcript: Some(self.database_path()?.join(&key)),
            command_dir: payload.input["workdir"].as_str().map(|folder| caller.dir.join(folder)),
            key,
            ..caller
        };
        Ok(Some(Hook { caller, events: Vec::from_iter(event) }))
    }

    fn hooks_share_call_ids(&self) -> bool {
        true
    }

    /// A command that exits with an error counts as a success there.
    fn hooks_report_failures(&self) -> bool {
        false
    }

    fn command_word(&self) -> &'static str {
        protocol::COMMAND_WORD
    }

    fn render_reply(&self, reply: &Reply) -> Option<String> {
        protocol::render(reply)
    }

    fn resume_command(&self, transcript: &Transcript, _: Option<&str>) -> Vec<String> {
        ["opencode", "--session", &transcript.key].map(String::from).into()
    }
}

impl Transcripts for OpenCode {
    fn line_format(&self) -> &'static LineFormat {
        &LINE_FORMAT
    }

    fn shell_parts(&self, line: &[u8]) -> Vec<ShellPart> {
        describe::shell_parts(line)
    }

    fn read_transcript(&self, path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
        read::batch(path, cursor)
    }

    fn history_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(vec![self.database_path()?])
    }

    fn held_in(&self, file: &Path) -> Result<Option<Vec<Held>>> {
        let database = if self.is_database(file) { Database::open(file)? } else { None };
        let Some(database) = database else { return Ok(None) };
        let sessions = database.main_sessions()?.into_iter();
        Ok(Some(sessions.map(|(id, modified)| Held { path: file.join(id), modified }).collect()))
    }

    fn extensions(&self) -> &'static [&'static str] {
        &[]
    }

    fn identify(&self, path: &Path) -> Result<Option<Identity>> {
        let Some((database, id)) = read::open(path)? else { return Ok(None) };
        let main = database.session(id)?.filter(|session| session.parent.is_none());
        Ok(main.map(|session| Identity { key: id.to_owned(), dir: Some(session.dir) }))
    }

    fn can_resume(&self, transcript: &Transcript, dir: &Path) -> bool {
        let resumes_whole = || -> Result<bool> {
            let Some(database) = Database::open(&self.database_path()?)? else { return Ok(false) };
            let Some(session) = database.session(&transcript.key)? else { return Ok(false) };
            // It goes to the folder that the session names, wherever it is started.
            let is_here = session.dir.is_dir() && sys::resolve(&session.dir).starts_with(dir);
            let cursor = jsonl::parse_cursor::<read::Cursor>(transcript.cursor.as_deref());
            Ok(is_here && !session.has_undo_pending && cursor.holds_in(&database)?)
        };
        resumes_whole().unwrap_or(false)
    }

    fn write_transcript(&self, seed: &Seed) -> Result<Written> {
        write::transcript(seed)
    }
}

impl Summaries for OpenCode {
    fn command(&self, scratch: &Path, instructions: &str) -> Result<Command> {
        // The user may name their provider there.
        let given = env::var(CONFIG_VARIABLE).ok().and_then(|text| serde_json::from_str(&text).ok());
        let mut settings: Map<String, Value> = given.unwrap_or_default();
        let agent = json!({"mode": "primary", "prompt": instructions, "permission": {"*": "deny"}});
        settings.insert("agent".into(), json!({"ckpt": agent}));
        let mut command = sys::command("opencode");
        command.args(["run", "--standalone", "--agent", "ckpt", "--title", "ckpt", "--format", "json"]);
        command.env(CONFIG_VARIABLE, Value::Object(settings).to_string()).env("PWD", scratch);
        Ok(command)
    }

    fn answer(&self, output: String) -> Result<String> {
        let events: Vec<Value> =
            output.lines().filter_map(|line| jsonl::parse(line.as_bytes()).ok()).collect();
        // It cannot be told to keep no session, and this one holds a copy of the conversation.
        if let Some(id) = events.iter().find_map(|event| string(&event["sessionID"])) {
            program::session_command("delete", id, sys::temporary_folder("ckpt-opencode-")?.path())?;
        }
        if let Some(failure) = events.iter().find(|event| event["type"] == "error") {
            return Err(AgentError::SummaryFailed(text_in(&failure["error"]["message"])).into());
        }
        let answer = events.iter().rfind(|event| event["type"] == "text");
        Ok(answer.map_or_default(|answer| text_in(&answer["part"]["text"])))
    }
}
