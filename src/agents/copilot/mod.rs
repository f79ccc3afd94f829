//! GitHub Copilot CLI.

mod describe;
mod hook;
mod install;
mod read;
mod write;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::abilities::Abilities;
use super::error::AgentError;
use super::json::{string, text_in};
use super::lines::LineFormat;
use super::{Agent, Batch, Hook, Identity, Reply, Seed, ShellPart, Summaries, Transcripts, Written, jsonl};
use crate::error::{OnPath, Result};
use crate::model::Transcript;
use crate::sys;

const LINE_FORMAT: LineFormat = LineFormat {
    inputs: &["arguments", "path", "paths", "command", "pattern", "glob"],
    call_ids: &["toolCallId"],
    signatures: &[r#""reasoningOpaque":"#],
    permissions: &["allowedtools", "agentmode"],
    attachments: &["@"],
    quotations: &[],
    unnamed_files: &[r#""session.binary_asset""#],
};

pub struct Copilot;

impl Copilot {
    /// Each session has a folder in this one.
    fn sessions_folder(&self) -> Result<PathBuf> {
        Ok(self.home()?.join("session-state"))
    }

    fn transcript_path(&self, key: &str) -> Result<PathBuf> {
        Ok(self.sessions_folder()?.join(key).join("events.jsonl"))
    }
}

impl Agent for Copilot {
    fn name(&self) -> &'static str {
        "copilot"
    }

    fn title(&self) -> &'static str {
        "Copilot CLI"
    }

    fn abilities(&self) -> Abilities {
        Abilities { rewrites_prompts: true, writes_late: true, ..Abilities::FULL_AGENT }
    }

    fn transcripts(&self) -> Option<&dyn Transcripts> {
        Some(self)
    }

    fn summaries(&self) -> Option<&dyn Summaries> {
        Some(self)
    }

    fn home(&self) -> Result<PathBuf> {
        super::home_folder("COPILOT_HOME", ".copilot")
    }

    /// Another program of that name deploys containers.
    fn is_present(&self) -> bool {
        self.home().is_ok_and(|home| home.is_dir())
    }

    fn calling_session(&self) -> Option<String> {
        std::env::var("COPILOT_AGENT_SESSION_ID").ok()
    }

    fn parse_hook(&self, payload: &[u8]) -> Result<Option<Hook>> {
        hook::parse(payload)
    }

    fn command_word(&self) -> &'static str {
        "ckpt"
    }

    fn render_reply(&self, reply: &Reply) -> Option<String> {
        hook::render(reply)
    }

    fn resume_command(&self, transcript: &Transcript, _: Option<&str>) -> Vec<String> {
        vec!["copilot".into(), format!("--resume={}", transcript.key)]
    }

    fn switch_command(&self, transcript: &Transcript) -> Option<String> {
        Some(format!("/resume {}", transcript.key))
    }
}

impl Transcripts for Copilot {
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
        Ok(vec![self.sessions_folder()?])
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["jsonl"]
    }

    fn identify(&self, path: &Path) -> Result<Option<Identity>> {
        let header = jsonl::header(path)?;
        let dir = string(&header["data"]["context"]["cwd"]).map(PathBuf::from);
        let key = if header["type"] == "session.start" { string(&header["data"]["sessionId"]) } else { None };
        Ok(key.map(|key| Identity { key, dir }))
    }

    fn can_resume(&self, transcript: &Transcript, dir: &Path) -> bool {
        let (Some(path), Ok(expected)) = (&transcript.path, self.transcript_path(&transcript.key)) else {
            return false;
        };
        // It goes to the folder that the session names, wherever it is started.
        let named = self.identify(path).ok().flatten().and_then(|identity| identity.dir);
        sys::resolve(path) == sys::resolve(&expected)
            && named.is_some_and(|named| named.is_dir() && sys::resolve(&named).starts_with(dir))
            && jsonl::parse_cursor::<read::Cursor>(transcript.cursor.as_deref()).resumes_whole(path)
    }

    fn write_transcript(&self, seed: &Seed) -> Result<Written> {
        write::transcript(seed)
    }
}

impl Summaries for Copilot {
    fn command(&self, _: &Path, _: &str) -> Result<Command> {
        let mut command = sys::command("copilot");
        command.args(["--available-tools", "none", "--no-custom-instructions", "--disable-builtin-mcps"]);
        command.args(["--no-remote-export", "--output-format", "json"]);
        Ok(command)
    }

    /// Its own system prompt cannot be replaced.
    fn input(&self, instructions: &str, text: String) -> String {
        format!("{instructions}\n\n{text}")
    }

    fn answer(&self, output: String) -> Result<String> {
        let events: Vec<Value> =
            output.lines().filter_map(|line| jsonl::parse(line.as_bytes()).ok()).collect();
        let last_of = |kind: &str| events.iter().rfind(|event| event["type"] == kind);
        // It cannot be told to keep no session, and this one holds a copy of the conversation.
        if let Some(key) = last_of("result").and_then(|result| result["sessionId"].as_str())
            && uuid::Uuid::try_parse(key).is_ok()
        {
            let folder = self.sessions_folder()?.join(key);
            if folder.exists() {
                fs::remove_dir_all(&folder).cannot("remove", &folder)?;
            }
        }
        match (last_of("assistant.message"), last_of("session.error")) {
            (_, Some(error)) => Err(AgentError::SummaryFailed(text_in(&error["data"]["message"])).into()),
            (answer, None) => Ok(answer.map_or_default(|answer| text_in(&answer["data"]["content"]))),
        }
    }
}
