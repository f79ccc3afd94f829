//! pi.

mod describe;
mod install;
mod read;
mod write;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::abilities::Abilities;
use super::json::{read_json, string};
use super::lines::LineFormat;
use super::script::protocol::{self, Payload};
use super::{Agent, Batch, Hook, Identity, Reply, Seed, ShellPart, Summaries, Transcripts, Written, jsonl};
use crate::error::{OnPath, Result};
use crate::model::Transcript;
use crate::sys;

const LINE_FORMAT: LineFormat = LineFormat {
    inputs: &["arguments", "path", "command", "pattern", "glob"],
    call_ids: &["id"],
    signatures: &[r#""thinkingSignature":"#],
    permissions: &[],
    attachments: &[],
    quotations: &["file"],
    unnamed_files: &[],
};

pub struct Pi;

impl Pi {
    fn settings(&self) -> Result<Value> {
        Ok(read_json(&self.home()?.join("settings.json")))
    }

    /// The one folder that the user has chosen for all sessions, if any. A relative one is a project's.
    fn chosen_sessions_folder(&self) -> Result<Option<PathBuf>> {
        let in_environment =
            std::env::var("PI_CODING_AGENT_SESSION_DIR").ok().filter(|name| !name.is_empty());
        let Some(name) = in_environment.or(string(&self.settings()?["sessionDir"])) else { return Ok(None) };
        Ok(match name.strip_prefix("~/") {
            Some(rest) => std::env::home_dir().map(|home| home.join(rest)),
            None => Some(name.into()),
        })
    }
}

impl Agent for Pi {
    fn name(&self) -> &'static str {
        "pi"
    }

    fn title(&self) -> &'static str {
        "pi"
    }

    fn abilities(&self) -> Abilities {
        Abilities { switches_in_place: true, rewrites_prompts: true, ..Abilities::FULL_AGENT }
    }

    fn transcripts(&self) -> Option<&dyn Transcripts> {
        Some(self)
    }

    fn summaries(&self) -> Option<&dyn Summaries> {
        Some(self)
    }

    fn home(&self) -> Result<PathBuf> {
        super::home_folder("PI_CODING_AGENT_DIR", ".pi/agent")
    }

    /// Another program of that name prints the digits of pi.
    fn is_present(&self) -> bool {
        self.home().is_ok_and(|home| home.is_dir())
    }

    fn calling_session(&self) -> Option<String> {
        std::env::var("PI_SESSION_ID").ok()
    }

    fn parse_hook(&self, payload: &[u8]) -> Result<Option<Hook>> {
        let payload: Payload = jsonl::parse(payload)?;
        let event = payload.event(|key, name, input| describe::TOOLS.call(key, name, input))?;
        Ok(Some(Hook { caller: payload.caller(self.name()), events: Vec::from_iter(event) }))
    }

    fn hooks_share_call_ids(&self) -> bool {
        true
    }

    fn command_word(&self) -> &'static str {
        protocol::COMMAND_WORD
    }

    fn render_reply(&self, reply: &Reply) -> Option<String> {
        protocol::render(reply)
    }

    fn resume_command(&self, transcript: &Transcript, _: Option<&str>) -> Vec<String> {
        // By its id, it would find only a session that began in the very folder where it starts.
        let path = transcript.path.as_deref().and_then(Path::to_str);
        ["pi", "--session", path.unwrap_or(&transcript.key)].map(String::from).into()
    }
}

impl Transcripts for Pi {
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
        let chosen = self.chosen_sessions_folder()?.filter(|folder| folder.is_absolute());
        Ok([self.home()?.join("sessions")].into_iter().chain(chosen).collect())
    }

    fn extensions(&self) -> &'static [&'static str] {
        &["jsonl"]
    }

    fn identify(&self, path: &Path) -> Result<Option<Identity>> {
        let header = jsonl::header(path)?;
        let (Some(key), Some(dir)) = (string(&header["id"]), string(&header["cwd"])) else { return Ok(None) };
        Ok(if header["type"] == "session" { Some(Identity { key, dir: Some(dir.into()) }) } else { None })
    }

    fn can_resume(&self, transcript: &Transcript, dir: &Path) -> bool {
        let Some(path) = &transcript.path else { return false };
        // It goes to the folder that the file names, wherever it is started.
        let named = self.identify(path).ok().flatten().and_then(|identity| identity.dir);
        named.is_some_and(|named| named.is_dir() && sys::resolve(&named).starts_with(dir))
            && jsonl::parse_cursor::<read::Cursor>(transcript.cursor.as_deref()).resumes_whole(path)
    }

    fn write_transcript(&self, seed: &Seed) -> Result<Written> {
        write::transcript(seed)
    }
}

impl Summaries for Pi {
    fn command(&self, scratch: &Path, instructions: &str) -> Result<Command> {
        let system = scratch.join("system.md");
        std::fs::write(&system, instructions).cannot("write", &system)?;
        let mut command = sys::command("pi");
        command.args(["-p", "--no-session", "--no-tools", "--no-extensions", "--no-skills"]);
        command.args(["--no-context-files", "--no-prompt-templates", "--system-prompt"]).arg(system);
        Ok(command)
    }

    fn answer(&self, output: String) -> Result<String> {
        Ok(output)
    }
}
