//! A folder of ckpt's own that an agent loads as it is, so that its settings need no edit.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::Agent;
use super::error::AgentError;
use super::json::read_json;
use super::setup::command::HookCommand;
use super::setup::{HOOK_SECONDS, Hooks, Installed, PROMPT_HOOK_SECONDS};
use crate::error::{OnPath, Result};
use crate::sys;

/// Where such a folder declares its hooks.
const HOOKS: &str = "hooks/hooks.json";

/// What one agent wants of such a folder.
pub struct Plugin {
    pub agent: &'static dyn Agent,
    /// What the agent calls it, such as "an extension".
    pub noun: &'static str,
    /// Its place in the agent's home folder.
    pub folder: &'static str,
    pub manifest: &'static str,
    /// Further files, with their text.
    pub files: &'static [(&'static str, &'static str)],
    pub events: &'static [&'static str],
    pub prompt_event: &'static str,
}

impl Plugin {
    pub fn path(&self) -> Result<PathBuf> {
        Ok(self.agent.home()?.join(self.folder))
    }

    /// What its hooks run, if it has ckpt's.
    pub fn command(&self) -> Result<Option<HookCommand>> {
        let hooks = read_json(&self.path()?.join(HOOKS));
        Ok(HookCommand::in_definition(&hooks["hooks"][self.prompt_event][0]["hooks"][0], self.agent))
    }

    /// Its hooks, if the agent can load the folder. The agent's settings are left to the caller.
    pub fn hooks(&self) -> Result<Option<Hooks>> {
        let folder = self.path()?;
        match self.command()? {
            Some(command) if folder.join(self.manifest).is_file() => {
                Hooks::new(self.agent, &folder.join(HOOKS), &command).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// Writes the folder. `hook` declares the hook for an event, which may take so many seconds.
    pub fn install(&self, hook: impl Fn(&str, u32) -> Value) -> Result<Installed> {
        let folder = self.path()?;
        let manifest = json!({"name": "ckpt", "version": "1.0.0", "description": "Takes a checkpoint before every prompt"});
        let is_ours = self.command()?.is_some() || read_json(&folder.join(self.manifest)) == manifest;
        if !is_ours && self.names().iter().any(|name| folder.join(name).exists()) {
            return Err(AgentError::ForeignPlugin { folder, noun: self.noun }.into());
        }
        let mut hooks = Map::new();
        for &event in self.events {
            let seconds = if event == self.prompt_event { PROMPT_HOOK_SECONDS } else { HOOK_SECONDS };
            hooks.insert(event.to_owned(), json!([{"hooks": [hook(event, seconds)]}]));
        }
        sys::replace_file(&folder.join(self.manifest), format!("{manifest:#}\n").as_bytes())?;
        write_if_different(&folder.join(HOOKS), &format!("{:#}\n", json!({"hooks": hooks})))?;
        for (name, text) in self.files {
            sys::replace_file(&folder.join(name), text.as_bytes())?;
        }
        Ok(Installed { path: folder, needs_restart: true })
    }

    /// Removes the folder's files, and returns where it was.
    pub fn uninstall(&self) -> Result<Option<PathBuf>> {
        if self.command()?.is_none() {
            return Ok(None);
        }
        let folder = self.path()?;
        remove(&folder, &self.names())?;
        Ok(Some(folder))
    }

    /// The hooks come last, so that a removal which was cut short can be run again.
    fn names(&self) -> Vec<&str> {
        self.files.iter().map(|(name, _)| *name).chain([self.manifest, HOOKS]).collect()
    }
}

/// The time of the hooks' file tells since when they have been installed, so it must not move idly.
pub fn write_if_different(path: &Path, text: &str) -> Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    sys::replace_file(path, text.as_bytes())
}

/// Removes these files, and then each folder up to the plugin's parent that this leaves empty.
pub fn remove(folder: &Path, files: &[&str]) -> Result<()> {
    for path in files.iter().map(|name| folder.join(name)) {
        if path.exists() {
            fs::remove_file(&path).cannot("remove", &path)?;
        }
        let within = folder.parent().unwrap_or(folder);
        for above in path.ancestors().skip(1).take_while(|above| above.starts_with(within)) {
            // This fails for a folder that holds anything else, which is to stay.
            let _ = fs::remove_dir(above);
        }
    }
    Ok(())
}
