//! Installs ckpt as a plugin folder, which Claude Code loads without any edit to its settings.

mod switches;

use std::path::{Path, PathBuf};

use super::Claude;
use crate::agents::plugin::Plugin;
use crate::agents::setup::command::HookCommand;
use crate::agents::setup::{Hooks, Installed, Setup};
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

impl Setup for Claude {
    fn install(&self, program: &Path) -> Result<Installed> {
        let definition = HookCommand::new(program).to_definition(self)?;
        PLUGIN.install(|event, seconds| {
            let mut hook = definition.clone();
            hook["timeout"] = seconds.into();
            // It only closes the calls that were refused, so the model need not wait for it.
            if event == "PostToolBatch" {
                hook["async"] = true.into();
            }
            hook
        })
    }

    fn uninstall(&self) -> Result<Option<PathBuf>> {
        PLUGIN.uninstall()
    }

    fn hooks(&self, dir: &Path) -> Result<Option<Hooks>> {
        let Some(mut hooks) = PLUGIN.hooks()? else { return Ok(None) };
        hooks.obstacles.extend(switches::obstacles(dir)?);
        Ok(Some(hooks))
    }

    fn how_to_start(&self) -> &'static str {
        "`claude` here without --bare, --safe-mode, --settings or --setting-sources"
    }
}
