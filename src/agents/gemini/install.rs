//! Installs ckpt as an extension, which Gemini CLI loads without any edit to its settings.

use std::fs;
use std::path::{Path, PathBuf};

use jsonc_parser::JsonValue;
use serde_json::{Value, json};

use super::Gemini;
use super::hook::PROMPT_EVENT;
use crate::agents::plugin::{self, Plugin};
use crate::agents::setup::{self, Hooks, Installed, Setup};
use crate::agents::{Agent, list, read_json};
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

pub fn install(program: &Path) -> Result<Installed> {
    // A hook that fails, as when ckpt has been removed, would otherwise swallow the prompt.
    let command = format!("{} || true", setup::hook_command(program, &Gemini)?);
    PLUGIN.install(
        |seconds| json!({"type": "command", "name": "ckpt", "command": command, "timeout": seconds * 1000}),
    )
}

pub fn uninstall() -> Result<Option<PathBuf>> {
    if PLUGIN.program()?.is_some() {
        plugin::remove(&Gemini.summaries_folder()?.join(".gemini"), &["settings.json"])?;
    }
    PLUGIN.uninstall()
}

/// The setting that turns ckpt's hooks off, if one does. Settings may have comments.
fn disabling_setting(path: &Path) -> Option<&'static str> {
    let text = fs::read_to_string(path).ok()?;
    let JsonValue::Object(settings) = jsonc_parser::parse_to_value(&text, &Default::default()).ok()?? else {
        return None;
    };
    let switches = settings.get_object("hooksConfig")?;
    if switches.get_boolean("enabled") == Some(false) {
        return Some("hooksConfig.enabled");
    }
    let is_ours = |name: &JsonValue| *name == JsonValue::String("ckpt".into());
    switches.get_array("disabled")?.iter().any(is_ours).then_some("\"ckpt\" in hooksConfig.disabled")
}

/// Whether the last of the extension's rules that covers this folder disables it.
fn is_disabled_here(folder: &Path) -> bool {
    let here = format!("{}/", std::env::current_dir().unwrap_or_default().display());
    let rules = read_json(&folder.with_file_name("extension-enablement.json"));
    let covers = |rule: &&str| {
        let pattern = rule.trim_start_matches('!');
        pattern.strip_suffix('*').map_or(here == pattern, |above| here.starts_with(above))
    };
    list(&rules["ckpt"]["overrides"])
        .iter()
        .filter_map(Value::as_str)
        .rfind(covers)
        .is_some_and(|rule| rule.starts_with('!'))
}

pub fn hooks() -> Result<Hooks> {
    let (folder, path) = (PLUGIN.path()?, Gemini.home()?.join("settings.json"));
    let Some(program) = PLUGIN.program()?.filter(|_| folder.join(PLUGIN.manifest).exists()) else {
        return Ok(Hooks::Missing);
    };
    let fix = if let Some(setting) = disabling_setting(&path) {
        format!("remove {setting} from {}", path.display())
    } else if is_disabled_here(&folder) {
        "run `gemini extensions enable ckpt`".into()
    } else {
        return Ok(Hooks::Ready(program));
    };
    Ok(Hooks::Blocked { problem: "Gemini CLI's settings turn ckpt's hooks off".into(), fix })
}

impl Setup for Gemini {
    fn install(&self, program: &Path) -> Result<Installed> {
        install(program)
    }

    fn uninstall(&self) -> Result<Option<PathBuf>> {
        uninstall()
    }

    fn hooks(&self) -> Result<Hooks> {
        hooks()
    }
}
