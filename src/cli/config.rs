//! `ckpt config`.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::Context;
use super::text::{BOLD, DIM, folder, name, paint};
use crate::config::edit::{SETTINGS, Setting, TTL};
use crate::config::{Locations, Settings};
use crate::error::{Error, Result};
use crate::model::path_to_text;
use crate::workspace::os;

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
        let workspace = self.workspace.then(|| workspace_for(cx, setting)).transpose()?;
        let new_value = match action {
            Action::Get { .. } => None,
            Action::Set { value, .. } => Some(Some(setting.parse(value)?)),
            Action::Unset { .. } => Some(None),
        };
        let is_change = new_value.is_some();
        if let Some(value) = new_value {
            os::replace_file(&path, setting.edited(&path, workspace.as_deref(), value)?.as_bytes())?;
        }
        let settings = Settings::load(&path).map_err(|error| {
            if is_change { error.context(format!("{key} was changed, but has no effect yet")) } else { error }
        })?;
        let value = match &workspace {
            Some(folder) => json!(settings.retention.ttl_of(folder)),
            None => setting.value_in(&settings)?,
        };
        if cx.json {
            return cx.print_json(&describe(setting, value)?);
        }
        if !is_change {
            return cx.say(shown(&value));
        }
        let place = workspace.map(|path| format!(" in {}", folder(&path))).unwrap_or_default();
        cx.note(format!("{} is now {}{place}", setting.key, shown_or_unset(&value)))
    }
}

fn workspace_for(cx: &mut Context, setting: &Setting) -> Result<PathBuf> {
    if setting.key != TTL {
        return Err(Error::new(format!("{} is the same for every workspace", setting.key))
            .with_hint("leave out --workspace"));
    }
    Ok(cx.ckpt_quietly()?.find_workspace(&cx.dir)?.0)
}

fn describe(setting: &Setting, value: Value) -> Result<Value> {
    let default = setting.value_in(&Settings::default())?;
    Ok(json!({"key": setting.key, "value": value, "default": default, "meaning": setting.meaning}))
}

fn list(cx: &mut Context, path: &std::path::Path) -> Result<()> {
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
        let default = match row["value"] == row["default"] {
            true => "the default".into(),
            false => format!("default: {}", shown_or_unset(&row["default"])),
        };
        let (key, value) = (paint(BOLD, setting.key), shown_or_unset(&row["value"]));
        cx.say(format!("{key} = {value}  {}", paint(DIM, format!("({default})"))))?;
        for (path, ttl) in own.iter().filter(|_| setting.key == TTL) {
            cx.say(format!("    {ttl} in {}", folder(path)))?;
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
