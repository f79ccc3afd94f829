//! Installs ckpt as an extension, which Gemini CLI loads without any edit to its settings.

use std::fs;
use std::path::{Path, PathBuf};

use jsonc_parser::JsonValue;
use serde_json::{Value, json};

use super::Gemini;
use super::hook::PROMPT_EVENT;
use crate::agents::plugin::{self, HOOKS};
use crate::agents::{self, Agent, HOOK_SECONDS, Hooks, Installed, PROMPT_HOOK_SECONDS, list, read_json};
use crate::error::{Error, Result};
use crate::workspace::os;

const EVENTS: [&str; 7] =
    ["SessionStart", PROMPT_EVENT, "BeforeTool", "Notification", "AfterTool", "AfterAgent", "SessionEnd"];

const MANIFEST: &str = "gemini-extension.json";

fn folder() -> Result<PathBuf> {
    Ok(Gemini.home()?.join("extensions/ckpt"))
}

fn manifest() -> Value {
    json!({"name": "ckpt", "version": "1.0.0", "description": "Takes a checkpoint before every prompt"})
}

fn installed_program(folder: &Path) -> Option<PathBuf> {
    plugin::installed_program(folder, PROMPT_EVENT, &Gemini)
}

pub fn install(program: &Path) -> Result<Installed> {
    let folder = folder()?;
    if installed_program(&folder).is_none()
        && [MANIFEST, HOOKS].iter().any(|name| folder.join(name).exists())
        && read_json(&folder.join(MANIFEST)) != manifest()
    {
        return Err(Error::new(format!("{} holds an extension that ckpt did not write", folder.display()))
            .with_hint("rename that folder, then install again"));
    }
    // A hook that fails, as when ckpt has been removed, would otherwise swallow the prompt.
    let command = format!("{} || true", agents::hook_command(program, &Gemini)?);
    let hooks = Value::from_iter(EVENTS.map(|event| {
        let seconds = if event == PROMPT_EVENT { PROMPT_HOOK_SECONDS } else { HOOK_SECONDS };
        (event, json!([{"hooks": [{"type": "command", "name": "ckpt", "command": command, "timeout": seconds * 1000}]}]))
    }));
    for (name, content) in [(MANIFEST, manifest()), (HOOKS, json!({"hooks": hooks}))] {
        os::replace_file(&folder.join(name), format!("{content:#}\n").as_bytes())?;
    }
    let next_step = match self::hooks()? {
        Hooks::Blocked { problem, fix } => format!("{problem}: {fix}"),
        _ => "Sessions that are open now need a restart.".into(),
    };
    Ok(Installed { path: folder, next_step: Some(next_step) })
}

pub fn uninstall() -> Result<Option<PathBuf>> {
    let folder = folder()?;
    if installed_program(&folder).is_none() {
        return Ok(None);
    }
    plugin::remove(&Gemini.summaries_folder()?.join(".gemini"), &["settings.json"])?;
    plugin::remove(&folder, &[MANIFEST, HOOKS]).map(|()| Some(folder))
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
    let (folder, path) = (folder()?, Gemini.home()?.join("settings.json"));
    let Some(program) = installed_program(&folder).filter(|_| folder.join(MANIFEST).exists()) else {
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
