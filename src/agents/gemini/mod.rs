//! Gemini CLI.

mod chat;
mod hook;
mod install;
mod message;
mod read;
mod tools;
mod write;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::abilities::Abilities;
use super::error::AgentError;
use super::lines::LineFormat;
use super::usage::{SubagentFile, subagents_in_folders};
use super::{Agent, Batch, Hook, Identity, Reply, Seed, ShellPart, Summaries, Transcripts, Written, jsonl};
use crate::error::{OnPath, Result};
use crate::model::{Transcript, Usage};
use crate::sys;

const LINE_FORMAT: LineFormat = LineFormat {
    inputs: &["args", "path", "paths", "dir", "command", "pattern", "include"],
    call_ids: &["id", "callId"],
    signatures: &[],
    permissions: &["approval"],
    attachments: &["@"],
    quotations: &[],
    unnamed_files: &[],
};

pub struct Gemini;

impl Gemini {
    /// Where summaries are written. Gemini CLI remembers every folder that it ran in, so there is just one.
    fn summaries_folder(&self) -> Result<PathBuf> {
        Ok(sys::resolve(&self.home()?.join("ckpt-summaries")))
    }
}

impl Agent for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn abilities(&self) -> Abilities {
        Abilities::FULL_AGENT
    }

    fn transcripts(&self) -> Option<&dyn Transcripts> {
        Some(self)
    }

    fn summaries(&self) -> Option<&dyn Summaries> {
        Some(self)
    }

    fn home(&self) -> Result<PathBuf> {
        Ok(super::home_folder("GEMINI_CLI_HOME", "")?.join(".gemini"))
    }

    fn parse_hook(&self, payload: &[u8]) -> Result<Option<Hook>> {
        hook::parse(payload).map(Some)
    }

    fn command_word(&self) -> &'static str {
        "ckpt"
    }

    fn render_reply(&self, reply: &Reply) -> Option<String> {
        reply.to_json(hook::PROMPT_EVENT, "deny")
    }

    fn resume_command(&self, transcript: &Transcript, _: Option<&str>) -> Vec<String> {
        // It refuses a chat without messages, so an empty conversation only reserves its id.
        let how = if transcript.cursor.is_some() { "--resume" } else { "--session-id" };
        ["gemini", how, &transcript.key].map(String::from).into()
    }
}

impl Transcripts for Gemini {
    fn line_format(&self) -> &'static LineFormat {
        &LINE_FORMAT
    }

    fn shell_parts(&self, line: &[u8]) -> Vec<ShellPart> {
        message::shell_parts(line)
    }

    fn usage_in(&self, line: &[u8]) -> Option<Usage> {
        message::usage(&jsonl::parse(line).ok()?)
    }

    fn subagent_files(&self, of: &[Transcript], is_wanted: &dyn Fn(&Path) -> bool) -> Vec<SubagentFile> {
        subagents_in_folders(of, is_wanted, |path, key| path.with_file_name(key))
    }

    fn read_transcript(&self, path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
        read::batch(path, cursor)
    }

    fn history_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(vec![self.home()?.join(chat::PROJECTS)])
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["jsonl", "json"]
    }

    fn identify(&self, path: &Path) -> Result<Option<Identity>> {
        let Some(identity) = chat::identify(path)? else { return Ok(None) };
        let is_a_summarizers = identity.dir.is_some() && identity.dir == self.summaries_folder().ok();
        Ok(if is_a_summarizers { None } else { Some(identity) })
    }

    fn can_resume(&self, transcript: &Transcript, dir: &Path) -> bool {
        // It looks only among the chats of the very folder that it starts in.
        let (Some(path), Some(chats)) = (&transcript.path, chat::folder_of(dir)) else { return false };
        path.parent().map(sys::resolve) == Some(sys::resolve(&chats))
            && jsonl::parse_cursor::<read::Cursor>(transcript.cursor.as_deref()).resumes_whole(path)
    }

    fn write_transcript(&self, seed: &Seed) -> Result<Written> {
        write::transcript(seed)
    }
}

impl Summaries for Gemini {
    fn command(&self, scratch: &Path, instructions: &str) -> Result<Command> {
        let folder = self.summaries_folder()?;
        let system = scratch.join("system.md");
        let settings = json!({"hooksConfig": {"enabled": false}, "tools": {"core": []}, "context": {"includeDirectoryTree": false}});
        sys::replace_file(&folder.join(".gemini/settings.json"), settings.to_string().as_bytes())?;
        fs::write(&system, instructions).cannot("write", &system)?;
        let mut command = sys::command("gemini");
        command.args([
            "-e",
            "none",
            "--allowed-mcp-server-names",
            "none",
            "-o",
            "json",
            "-p",
            "Write the summary.",
        ]);
        // A folder's settings count only if it is trusted.
        command.current_dir(folder).env("GEMINI_CLI_TRUST_WORKSPACE", "true").env("GEMINI_SYSTEM_MD", system);
        Ok(command)
    }

    fn input(&self, _: &str, text: String) -> String {
        // Otherwise an @path in the text would send that file.
        text.replace('@', "\\@")
    }

    fn answer(&self, output: String) -> Result<String> {
        let answer: Value = jsonl::parse(output.as_bytes())?;
        // It cannot be told to keep no chat, and this one holds a copy of the conversation.
        if let Some(key) = answer["session_id"].as_str() {
            chat::remove(&self.summaries_folder()?, key)?;
        }
        match answer["error"]["message"].as_str() {
            Some(cause) => Err(AgentError::SummaryFailed(cause.to_owned()).into()),
            None => Ok(answer["response"].as_str().unwrap_or_default().to_owned()),
        }
    }
}
