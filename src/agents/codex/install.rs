//! Installs ckpt in Codex's `hooks.json`, where the user then has to approve it.

mod approval;
#[cfg(test)]
mod fuzz;
mod hooks_file;
mod switches;

use std::path::{Path, PathBuf};

use super::Codex;
use super::hook::PROMPT_EVENT;
use crate::agents::Agent;
use crate::agents::json::read_json;
use crate::agents::setup::command::HookCommand;
use crate::agents::setup::{HOOK_SECONDS, Hooks, Installed, PROMPT_HOOK_SECONDS, Setup};
use crate::error::Result;

/// The most that Codex allows a hook that runs as it stops.
const PARTING_SECONDS: u32 = 3;

/// An event that ckpt has a hook for.
struct HookEvent {
    name: &'static str,
    /// Its name where Codex records approvals.
    key: &'static str,
    seconds: u32,
}

const EVENTS: [HookEvent; 8] = [
    HookEvent { name: "SessionStart", key: "session_start", seconds: HOOK_SECONDS },
    HookEvent { name: PROMPT_EVENT, key: "user_prompt_submit", seconds: PROMPT_HOOK_SECONDS },
    HookEvent { name: "PreToolUse", key: "pre_tool_use", seconds: HOOK_SECONDS },
    HookEvent { name: "PermissionRequest", key: "permission_request", seconds: HOOK_SECONDS },
    HookEvent { name: "PostToolUse", key: "post_tool_use", seconds: HOOK_SECONDS },
    HookEvent { name: "Stop", key: "stop", seconds: HOOK_SECONDS },
    HookEvent { name: "Interrupt", key: "interrupt", seconds: PARTING_SECONDS },
    HookEvent { name: "SessionEnd", key: "session_end", seconds: PARTING_SECONDS },
];

fn hooks_path() -> Result<PathBuf> {
    Ok(Codex.home()?.join("hooks.json"))
}

impl Setup for Codex {
    fn install(&self, program: &Path) -> Result<Installed> {
        let path = hooks_path()?;
        hooks_file::add_hooks(&path, &HookCommand::new(program).to_text(self)?)?;
        Ok(Installed { path, needs_restart: false })
    }

    fn uninstall(&self) -> Result<Option<PathBuf>> {
        let path = hooks_path()?;
        if hooks_file::remove_hooks(&path)? { Ok(Some(path)) } else { Ok(None) }
    }

    fn hooks(&self, dir: &Path) -> Result<Option<Hooks>> {
        let path = hooks_path()?;
        let file = read_json(&path);
        let Some(found) = hooks_file::find(&file, PROMPT_EVENT) else { return Ok(None) };
        let mut hooks = Hooks::new(self, &path, &found.command)?;
        hooks.obstacles.extend(switches::obstacles(dir)?);
        hooks.obstacles.extend(approval::obstacle(&path, &file)?);
        Ok(Some(hooks))
    }

    fn how_to_start(&self) -> &'static str {
        "`codex` here without --disable hooks, --ignore-user-config or --profile"
    }
}
