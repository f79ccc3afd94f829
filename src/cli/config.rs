//! `ckpt config`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::Context;
use crate::config::edit::{INCLUDE, SETTINGS, Setting, TTL};
use crate::config::narrowing::Narrowing;
use crate::config::{Locations, Settings};
use crate::error::{Error, Result};
use crate::model::path_to_text;
use crate::render::text::{self, BOLD, DIM, folder, name, paint};
use crate::sys;

/// List the settings, or read or change one
#[derive(Args)]
#[command(
    after_help = "Examples:\n  ckpt config set retention.ttl 90d\n  ckpt config set --workspace retention.ttl never"
)]
pub struct Config {
    #[command(subcommand)]
    action: Option<Action>,
    /// This workspace's own value; only retention.ttl has one
    #[arg(long, global = true)]
    workspace: bool,
}

#[derive(Subcommand)]
enum Action {
    /// Print a setting's value
    Get { key: String },
    /// Change a setting, and keep the file's comments
    Set {
        key: String,
        /// For a list, one word for each item
        #[arg(required = true, allow_negative_numbers = true)]
        value: Vec<String>,
    },
    /// Put a setting back to its default
    Unset { key: String },
}

impl Config {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let path = Locations::of_user()?.settings;
        let Some(action) = &self.action else { return list(cx, &path) };
        let (Action::Get { key } | Action::Set { key, .. } | Action::Unset { key }) = action;
        let setting = Setting::named(key)?;
        let workspace = if self.workspace { Some(workspace_for(cx, setting)?) } else { None };
        let workspace = workspace.as_deref();
        match action {
            Action::Get { .. } => get(cx, &path, setting, workspace),
            Action::Set { value, .. } => change(cx, &path, setting, workspace, Some(setting.parse(value)?)),
            Action::Unset { .. } => change(cx, &path, setting, workspace, None),
        }
    }
}

fn get(cx: &mut Context, path: &Path, setting: &Setting, workspace: Option<&Path>) -> Result<()> {
    let value = value_in_force(&Settings::load(path)?, setting, workspace)?;
    if cx.json { cx.print_json(&describe(setting, value)?) } else { cx.say(shown(&value)) }
}

/// Gives a setting `new_value`, or without one its default.
fn change(
    cx: &mut Context,
    path: &Path,
    setting: &Setting,
    workspace: Option<&Path>,
    new_value: Option<toml_edit::Value>,
) -> Result<()> {
    let included_before = Settings::salvage(path).capture.include;
    sys::replace_file(path, setting.edited(path, workspace, new_value)?.as_bytes())?;
    // The list is in force even while another line of the file is wrong.
    if let Some(narrowing) = Narrowing::between(&included_before, &Settings::salvage(path).capture.include) {
        warn_of(cx, &narrowing)?;
    }
    let settings = Settings::load(path)
        .map_err(|error| error.context(format!("{} was changed, but has no effect yet", setting.key)))?;
    let value = value_in_force(&settings, setting, workspace)?;
    if cx.json {
        return cx.print_json(&describe(setting, value)?);
    }
    let place = workspace.map_or_default(|path| format!(" in {}", folder(path)));
    cx.note(format!("{} is now {}{place}", setting.key, shown_or_unset(&value)))
}

fn warn_of(cx: &mut Context, narrowing: &Narrowing) -> Result<()> {
    cx.warn(format!(
        "ignored files that match these are no longer captured, so a rewind cannot bring them back: {}",
        name(narrowing.lost.join(", "))
    ))?;
    let mut words = vec!["ckpt", "config", "set", INCLUDE];
    if narrowing.list_keeping_all.iter().any(|pattern| pattern.starts_with('-')) {
        words.push("--");
    }
    words.extend(narrowing.list_keeping_all.iter().map(String::as_str));
    cx.hint(format!("to keep them as well, run `{}`", text::command(words)))
}

fn value_in_force(settings: &Settings, setting: &Setting, workspace: Option<&Path>) -> Result<Value> {
    match workspace {
        Some(folder) => Ok(json!(settings.retention.ttl_of(folder))),
        None => setting.value_in(settings),
    }
}

fn workspace_for(cx: &mut Context, setting: &Setting) -> Result<PathBuf> {
    if setting.key != TTL {
        return Err(Error::new(format!("{} is the same for every workspace", setting.key))
            .with_hint("leave out --workspace"));
    }
    let (top, _) = cx.ckpt_quietly()?.locator().find_workspace(&cx.dir)?;
    Ok(top)
}

fn describe(setting: &Setting, value: Value) -> Result<Value> {
    let default = setting.value_in(&Settings::default())?;
    Ok(json!({"key": setting.key, "value": value, "default": default, "meaning": setting.meaning}))
}

fn list(cx: &mut Context, path: &Path) -> Result<()> {
    let settings = Settings::load(path)?;
    let own = &settings.retention.workspaces;
    let mut rows = Vec::new();
    for setting in &SETTINGS {
        let mut row = describe(setting, setting.value_in(&settings)?)?;
        if setting.key == TTL {
            row["workspaces"] = own.iter().map(|(path, ttl)| (path_to_text(path), json!(ttl))).collect();
        }
        rows.push((setting, row));
    }
    if cx.json {
        return cx.print_json(&Vec::from_iter(rows.iter().map(|(_, row)| row)));
    }
    for (setting, row) in &rows {
        let default = if row["value"] == row["default"] {
            "the default".into()
        } else {
            format!("default: {}", shown_or_unset(&row["default"]))
        };
        let key = paint(BOLD, setting.key);
        let value = shown_or_unset(&row["value"]);
        cx.say(format!("{key} = {value}  {}", paint(DIM, format!("({default})"))))?;
        if setting.key == TTL {
            for (path, ttl) in own {
                cx.say(format!("    {ttl} in {}", folder(path)))?;
            }
        }
        cx.say(paint(DIM, format!("    {}", setting.meaning)))?;
    }
    cx.hint(format!("`ckpt config set KEY VALUE` changes one, in {}", folder(path)))
}

fn shown(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => name(text),
        other => name(other),
    }
}

fn shown_or_unset(value: &Value) -> String {
    if value.is_null() { "not set".into() } else { shown(value) }
}
