//! Installs ckpt as an extension, which Gemini CLI loads without any edit to its settings.

mod switches;

use std::env;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::Gemini;
use super::hook::PROMPT_EVENT;
use crate::agents::plugin::{self, Plugin};
use crate::agents::setup::command::HookCommand;
use crate::agents::setup::{Hooks, Installed, Setup};
use crate::error::Result;

const PLUGIN: Plugin = Plugin {
    agent: &Gemini,
    noun: "an extension",
    folder: "extensions/ckpt",
    manifest: "gemini-extension.json",
    files: &[],
    events: &[
        "SessionStart",
        PROMPT_EVENT,
        "BeforeTool",
        "Notification",
        "AfterTool",
        "AfterAgent",
        "SessionEnd",
    ],
    prompt_event: PROMPT_EVENT,
};

impl Setup for Gemini {
    fn install(&self, program: &Path) -> Result<Installed> {
        // A hook that fails, as when ckpt has been removed, would otherwise swallow the prompt.
        let command = HookCommand::new(program).to_unfailing_text(self)?;
        PLUGIN.install(
            |_, seconds| json!({"type": "command", "name": "ckpt", "command": command, "timeout": seconds * 1000}),
        )
    }

    fn uninstall(&self) -> Result<Option<PathBuf>> {
        if PLUGIN.command()?.is_some() {
            plugin::remove(&self.summaries_folder()?.join(".gemini"), &["settings.json"])?;
        }
        PLUGIN.uninstall()
    }

    fn hooks(&self, dir: &Path) -> Result<Option<Hooks>> {
        let Some(mut hooks) = PLUGIN.hooks()? else { return Ok(None) };
        hooks.obstacles.extend(switches::obstacles(dir)?);
        Ok(Some(hooks))
    }

    fn how_to_start(&self) -> &'static str {
        "`gemini` here without --extensions or --sandbox"
    }

    fn withholds_environment(&self) -> bool {
        env::var_os("GITHUB_SHA").is_some_and(|commit| !commit.is_empty())
            || env::var_os("SURFACE").is_some_and(|surface| surface == "Github")
    }
}
