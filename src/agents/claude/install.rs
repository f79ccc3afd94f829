//! Installs ckpt as a plugin folder, which Claude Code loads without any edit to its settings.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Claude;
use crate::agents::plugin::{self, HOOKS};
use crate::agents::{self, Agent, HOOK_SECONDS, Hooks, Installed, PROMPT_HOOK_SECONDS, read_json};
use crate::error::{Error, Result};
use crate::workspace::os;

const EVENTS: [&str; 11] = [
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
];

const MANIFEST: &str = ".claude-plugin/plugin.json";
const SKILL: &str = "SKILL.md";

/// Makes `/ckpt` a known command. The hook answers it, so the model sees this only if the hook failed.
const SKILL_TEXT: &str = "---
name: ckpt
description: List checkpoints, or rewind, undo, diff, save, fork or summarize
argument-hint: '[rewind N [--code] | undo | diff | save NAME | fork-session | summarize --from N]'
disable-model-invocation: true
---
The user typed a ckpt command, but ckpt's hook did not answer it. Do not try to carry it out.
Tell them to run `ckpt status` in a terminal.
";

fn folder() -> Result<PathBuf> {
    Ok(Claude.home()?.join("skills/ckpt"))
}

fn installed_program(folder: &Path) -> Option<PathBuf> {
    plugin::installed_program(folder, "UserPromptSubmit", &Claude)
}

pub fn install(program: &Path) -> Result<Installed> {
    let (folder, command) = (folder()?, agents::hook_command(program, &Claude)?);
    if installed_program(&folder).is_none()
        && [SKILL, MANIFEST].iter().any(|name| folder.join(name).exists())
        && read_json(&folder.join(MANIFEST)) != manifest()
    {
        return Err(Error::new(format!("{} holds a skill that ckpt did not write", folder.display()))
            .with_hint("rename that folder, then install again"));
    }
    let hooks = Value::from_iter(EVENTS.map(|event| {
        let timeout = if event == "UserPromptSubmit" { PROMPT_HOOK_SECONDS } else { HOOK_SECONDS };
        (event, json!([{"hooks": [{"type": "command", "command": command, "timeout": timeout}]}]))
    }));
    for (name, text) in [
        (MANIFEST, format!("{:#}\n", manifest())),
        (HOOKS, format!("{:#}\n", json!({"hooks": hooks}))),
        (SKILL, SKILL_TEXT.into()),
    ] {
        os::replace_file(&folder.join(name), text.as_bytes())?;
    }
    let next_step = match self::hooks()? {
        Hooks::Blocked { problem, fix } => format!("{problem}: {fix}"),
        _ => "Sessions that are open now need a restart.".into(),
    };
    Ok(Installed { path: folder, next_step: Some(next_step) })
}

fn manifest() -> Value {
    json!({"name": "ckpt", "version": "1.0.0", "description": "Takes a checkpoint before every prompt"})
}

pub fn uninstall() -> Result<Option<PathBuf>> {
    let folder = folder()?;
    if installed_program(&folder).is_none() {
        return Ok(None);
    }
    plugin::remove(&folder, &[SKILL, MANIFEST, HOOKS]).map(|()| Some(folder))
}

pub fn hooks() -> Result<Hooks> {
    let Some(program) = installed_program(&folder()?) else { return Ok(Hooks::Missing) };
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
