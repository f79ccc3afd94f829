//! Claude Code.

mod describe;
mod hook;
mod install;
mod large_results;
mod read;
mod tools;
mod write;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::abilities::Abilities;
use super::editor::EditorContext;
use super::error::AgentError;
use super::lines::LineFormat;
use super::usage::{SubagentFile, subagents_in_folders};
use super::{Agent, Batch, Hook, Identity, Reply, Seed, ShellPart, Summaries, Transcripts, Written, jsonl};
use crate::error::Result;
use crate::model::{Transcript, Usage};
use crate::sys;

/// Linux refuses a longer argument, and so does the batch file that npm installs on Windows.
const MAX_ARGUMENT_BYTES: usize = if cfg!(windows) { 4 << 10 } else { 120 << 10 };

/// No argument can hold these. A batch file takes only one line.
const NOT_IN_ARGUMENTS: &[char] = if cfg!(windows) { &['\0', '\r', '\n'] } else { &['\0'] };

/// Marks a model's signed reasoning.
const SIGNATURE: &str = r#""signature":"#;

const LINE_FORMAT: LineFormat = LineFormat {
    inputs: &["input", "path", "filename", "filenames", "command", "pattern", "glob"],
    call_ids: &["id"],
    signatures: &[SIGNATURE],
    permissions: &["permission", "sandbox"],
    attachments: &["@"],
    quotations: &[],
    unnamed_files: &[],
};

const EDITOR_CONTEXT: EditorContext = EditorContext {
    elements: &[
        "ide_opened_file",
        "ide_selection",
        "ide_diagnostics",
        "browser_instruction",
        "system-reminder",
        "terminal name=",
        "browser tabGroupId=",
    ],
    headings: &[],
};

pub struct Claude;

impl Agent for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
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

    fn editor_context(&self) -> Option<&'static EditorContext> {
        Some(&EDITOR_CONTEXT)
    }

    fn home(&self) -> Result<PathBuf> {
        super::home_folder("CLAUDE_CONFIG_DIR", ".claude")
    }

    fn calling_session(&self) -> Option<String> {
        std::env::var("CLAUDE_CODE_SESSION_ID").ok()
    }

    fn parse_hook(&self, payload: &[u8]) -> Result<Option<Hook>> {
        if hook::is_from_cursor(payload) {
            return Ok(None);
        }
        hook::parse(payload).map(Some)
    }

    fn hooks_share_call_ids(&self) -> bool {
        true
    }

    fn command_word(&self) -> &'static str {
        "/ckpt"
    }

    fn render_reply(&self, reply: &Reply) -> Option<String> {
        reply.to_json("UserPromptSubmit", "block")
    }

    fn resume_command(&self, transcript: &Transcript, draft: Option<&str>) -> Vec<String> {
        // It refuses a transcript without messages, so an empty conversation only reserves its id.
        let how = if transcript.cursor.is_some() { "--resume" } else { "--session-id" };
        let mut command = vec!["claude", how, &transcript.key];
        if let Some(draft) = draft
            && draft.len() < MAX_ARGUMENT_BYTES
            && !draft.contains(NOT_IN_ARGUMENTS)
        {
            command.extend(["--prefill", draft]);
        }
        command.into_iter().map(String::from).collect()
    }

    fn switch_command(&self, transcript: &Transcript) -> Option<String> {
        if transcript.cursor.is_some() { Some(format!("/resume {}", transcript.key)) } else { None }
    }
}

impl Transcripts for Claude {
    fn line_format(&self) -> &'static LineFormat {
        &LINE_FORMAT
    }

    fn shell_parts(&self, line: &[u8]) -> Vec<ShellPart> {
        describe::shell_parts(line)
    }

    fn usage_in(&self, line: &[u8]) -> Option<Usage> {
        jsonl::parse::<describe::Fields>(line).ok()?.usage()
    }

    fn subagent_files(&self, of: &[Transcript], is_wanted: &dyn Fn(&Path) -> bool) -> Vec<SubagentFile> {
        subagents_in_folders(of, is_wanted, |path, _| path.with_extension("").join("subagents"))
    }

    fn read_transcript(&self, path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
        read::batch(path, cursor)
    }

    fn history_folders(&self) -> Result<Vec<PathBuf>> {
        Ok(vec![self.home()?.join("projects")])
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["jsonl"]
    }

    fn identify(&self, path: &Path) -> Result<Option<Identity>> {
        read::identify(path)
    }

    fn can_resume(&self, transcript: &Transcript, _: &Path) -> bool {
        let (Some(path), Ok(home)) = (&transcript.path, self.home()) else { return false };
        // It looks for a session in every project's folder, by the file's name.
        let is_in_a_project =
            path.ancestors().nth(2).map(sys::resolve) == Some(sys::resolve(&home.join("projects")));
        is_in_a_project
            && path.file_stem() == Some(transcript.key.as_ref())
            && jsonl::parse_cursor::<read::Cursor>(transcript.cursor.as_deref()).resumes_whole(path)
    }

    fn chosen_line(&self, transcript: &Transcript) -> Option<String> {
        jsonl::parse_cursor::<read::Cursor>(transcript.cursor.as_deref()).leaf
    }

    fn write_transcript(&self, seed: &Seed) -> Result<Written> {
        write::transcript(seed)
    }
}

impl Summaries for Claude {
    fn command(&self, _: &Path, instructions: &str) -> Result<Command> {
        let mut command = sys::command("claude");
        command.args([
            "-p",
            "--tools",
            "",
            "--no-session-persistence",
            "--strict-mcp-config",
            "--output-format",
            "json",
        ]);
        command.args(["--settings", r#"{"disableAllHooks":true}"#, "--system-prompt", instructions]);
        // Otherwise an @path in the text would send that file.
        command.env("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
        Ok(command)
    }

    fn answer(&self, output: String) -> Result<String> {
        let answer: Value = jsonl::parse(output.as_bytes())?;
        let text = answer["result"].as_str().unwrap_or_default();
        if answer["is_error"] == true {
            Err(AgentError::SummaryFailed(text.to_owned()).into())
        } else {
            Ok(text.to_owned())
        }
    }
}
