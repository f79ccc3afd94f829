//! Installs ckpt as a plugin folder, which Claude Code loads without any edit to its settings.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::Claude;
use crate::agents::plugin::Plugin;
use crate::agents::setup::{self, Hooks, Installed, Setup};
use crate::agents::{Agent, read_json};
use crate::error::Result;

pub const PLUGIN: Plugin = Plugin {
    agent: &Claude,
    noun: "a skill",
    folder: "skills/ckpt",
    manifest: ".claude-plugin/plugin.json",
    files: &[("SKILL.md", SKILL)],
    events: &[
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PermissionRequest",
        "PostToolUse",
        "PostToolUseFailure",
        "PostToolBatch",
        "Stop",
        "StopFailure",
        "Interrupt",
        "SessionEnd",
    ],
    prompt_event: "UserPromptSubmit",
};

/// Makes `/ckpt` a known command. The hook answers it, so the model sees this only if the hook failed.
const SKILL: &str = "---
name: ckpt
description: List checkpoints, or rewind, undo, diff, save, fork or summarize
argument-hint: '[rewind N [--code] | undo | diff | save NAME | fork-session | summarize --from N]'
disable-model-invocation: true
---
The user typed a ckpt command, but ckpt's hook did not answer it. Do not try to carry it out.
Tell them to run `ckpt status` in a terminal.
";

pub fn install(program: &Path) -> Result<Installed> {
    let command = setup::hook_command(program, &Claude)?;
    PLUGIN.install(|seconds| json!({"type": "command", "command": command, "timeout": seconds}))
}

pub fn hooks() -> Result<Hooks> {
    let Some(program) = PLUGIN.program()? else { return Ok(Hooks::Missing) };
    let path = Claude.home()?.join("settings.json");
    let settings = read_json(&path);
    let plugins = settings["enabledPlugins"].as_object().into_iter().flatten();
    let disabled = plugins
        .filter(|(name, on)| name.starts_with("ckpt@") && **on == false)
        .map(|(name, _)| name.as_str())
        .next();
    Ok(match disabled.or((settings["disableAllHooks"] == true).then_some("disableAllHooks")) {
        Some(key) => Hooks::Blocked {
            problem: "Claude Code's settings turn ckpt's hooks off".into(),
            fix: format!("remove \"{key}\" from {}", path.display()),
        },
        None => Hooks::Ready(program),
    })
}

impl Setup for Claude {
    fn install(&self, program: &Path) -> Result<Installed> {
        install(program)
    }

    fn uninstall(&self) -> Result<Option<PathBuf>> {
        PLUGIN.uninstall()
    }

    fn hooks(&self) -> Result<Hooks> {
        hooks()
    }
}
