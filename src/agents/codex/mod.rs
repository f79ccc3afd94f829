//! Codex CLI.

mod describe;
mod error;
mod hook;
mod install;
mod read;
mod rollout;
mod titles;
mod usage;
mod write;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use error::CodexError;

use super::abilities::Abilities;
use super::editor::{EditorContext, Heading};
use super::lines::LineFormat;
use super::usage::SubagentFile;
use super::{Agent, Batch, Hook, Identity, Reply, Seed, ShellPart, Summaries, Transcripts, Written, jsonl};
use crate::error::{OnPath, Result};
use crate::model::Transcript;
use crate::sys;

const LINE_FORMAT: LineFormat = LineFormat {
    inputs: &["input", "arguments", "path", "dir", "command", "cmd"],
    call_ids: &["id", "call_id"],
    signatures: &[],
    permissions: &["approval", "permission", "sandbox"],
    attachments: &[],
    quotations: &[],
    unnamed_files: &[],
};

const EDITOR_CONTEXT: EditorContext = EditorContext {
    elements: &[],
    headings: &[
        Heading { text: "## My request for Codex:", context_starts: &["#", "<"] },
        // Newer clients write this. A person might too, so the context has to start in a known way.
        Heading {
            text: "## My request:",
            context_starts: &[
                "# Context from my IDE setup:",
                "# Files mentioned by the user:",
                "# Selected text:",
                "# Diff comments:",
                "# Review findings:",
                "# Response annotations:",
                "<in-app-browser-context",
            ],
        },
    ],
};

pub struct Codex;

impl Codex {
    /// The user's settings, which ckpt only ever reads.
    fn settings(&self) -> Result<Value> {
        let path = self.home()?.join("config.toml");
        if path.exists() { read_toml(&path) } else { Ok(Value::Null) }
    }
}

fn read_toml(path: &Path) -> Result<Value> {
    let text = std::fs::read_to_string(path).cannot("read", path)?;
    match toml_edit::de::from_str(&text) {
        Ok(settings) => Ok(settings),
        Err(cause) => {
            Err(CodexError::SettingsNotToml { path: path.to_owned(), source: Box::new(cause) }.into())
        }
    }
}

impl Agent for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn title(&self) -> &'static str {
        "Codex"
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
        super::home_folder("CODEX_HOME", ".codex")
    }

    fn calling_session(&self) -> Option<String> {
        std::env::var("CODEX_THREAD_ID").ok()
    }

    fn parse_hook(&self, payload: &[u8]) -> Result<Option<Hook>> {
        hook::parse(payload).map(Some)
    }

    fn hooks_report_failures(&self) -> bool {
        false
    }

    fn command_word(&self) -> &'static str {
        "ckpt"
    }

    fn render_reply(&self, reply: &Reply) -> Option<String> {
        reply.to_json(hook::PROMPT_EVENT, "block")
    }

    fn resume_command(&self, transcript: &Transcript, _: Option<&str>) -> Vec<String> {
        ["codex", "resume", &transcript.key].map(String::from).into()
    }

    fn switch_command(&self, transcript: &Transcript) -> Option<String> {
        Some(format!("/resume {}", transcript.key))
    }
}

impl Transcripts for Codex {
    fn line_format(&self) -> &'static LineFormat {
        &LINE_FORMAT
    }

    fn shell_parts(&self, line: &[u8]) -> Vec<ShellPart> {
        describe::shell_parts(line)
    }

    fn subagent_files(&self, of: &[Transcript], is_wanted: &dyn Fn(&Path) -> bool) -> Vec<SubagentFile> {
        usage::subagent_files(of, is_wanted)
    }

    fn read_transcript(&self, path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
        read::batch(path, cursor)
    }

    fn history_folders(&self) -> Result<Vec<PathBuf>> {
        let home = self.home()?;
        Ok(rollout::FOLDERS.map(|name| home.join(name)).into())
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["jsonl", "zst"]
    }

    fn identify(&self, path: &Path) -> Result<Option<Identity>> {
        let header = rollout::header(path)?.filter(|header| !header.is_subagent);
        Ok(header.map(|header| Identity { key: header.id, dir: header.cwd }))
    }

    fn can_resume(&self, transcript: &Transcript, dir: &Path) -> bool {
        let (Some(path), Ok(home)) = (&transcript.path, self.home()) else { return false };
        // It takes a thread's newest file, and goes on in the folder that the file names.
        let newest = rollout::find(&home.join(rollout::FOLDERS[0]), |name| name.contains(&transcript.key));
        let Ok(Some(header)) = rollout::header(path) else { return false };
        let is_newest = newest.is_some_and(|newest| sys::resolve(&newest) == sys::resolve(path));
        let is_in_dir =
            header.cwd.as_ref().is_some_and(|cwd| sys::real_path(cwd).is_ok_and(|cwd| cwd == dir));
        is_newest
            && is_in_dir
            && jsonl::parse_cursor::<read::Cursor>(transcript.cursor.as_deref()).resumes_whole(path, &header)
    }

    fn bytes_to_load(&self, transcript: &Transcript) -> u64 {
        let Some(path) = &transcript.path else { return 0 };
        let bases = rollout::bases(path).map_or_default(|bases| bases.found);
        // The file may be compressed, so its length says too little.
        let own = jsonl::parse_cursor::<read::Cursor>(transcript.cursor.as_deref()).bytes_read();
        bases.iter().fold(own, |sum, base| sum.saturating_add(base.end))
    }

    fn titles_kept_apart(&self) -> HashMap<String, String> {
        titles::by_thread()
    }

    fn write_transcript(&self, seed: &Seed) -> Result<Written> {
        write::transcript(seed)
    }
}

impl Summaries for Codex {
    fn command(&self, scratch: &Path, instructions: &str) -> Result<Command> {
        let mut command = sys::command("codex");
        command.args(["exec", "--ephemeral", "--skip-git-repo-check", "-s", "read-only", "-C"]).arg(scratch);
        for feature in ["hooks", "shell_tool", "apps", "plugins"] {
            command.args(["--disable", feature]);
        }
        command.args(["-c", "approval_policy=\"never\"", "-c", "web_search=\"disabled\""]);
        // The switch that stops all servers would also drop the user's model provider.
        if let Some(servers) = self.settings()?["mcp_servers"].as_object() {
            for server in servers.keys() {
                command.args(["-c", &format!("mcp_servers.{server}.enabled=false")]);
            }
        }
        command.args(["--", instructions]);
        Ok(command)
    }

    fn answer(&self, output: String) -> Result<String> {
        Ok(output)
    }
}
