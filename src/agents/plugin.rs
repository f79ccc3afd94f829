//! A folder of ckpt's own that an agent loads as it is, so that its settings need no edit.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::{Agent, read_json};
use crate::agents::setup::{HOOK_SECONDS, Hooks, Installed, PROMPT_HOOK_SECONDS, hooked_program};
use crate::error::{Error, OnPath, Result};
use crate::workspace::os;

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

    /// The program that its hooks call, if it is installed.
    pub fn program(&self) -> Result<Option<PathBuf>> {
        let hooks = read_json(&self.path()?.join(HOOKS));
        let command = hooks["hooks"][self.prompt_event][0]["hooks"][0]["command"].as_str();
        Ok(command.and_then(|command| hooked_program(command, self.agent)))
    }

    /// Writes the folder. `hook` declares a hook that may take so many seconds.
    pub fn install(&self, hook: impl Fn(u32) -> Value) -> Result<Installed> {
        let folder = self.path()?;
        let manifest = json!({"name": "ckpt", "version": "1.0.0", "description": "Takes a checkpoint before every prompt"});
        if self.program()?.is_none()
            && self.names().iter().any(|name| folder.join(name).exists())
            && read_json(&folder.join(self.manifest)) != manifest
        {
            return Err(Error::new(format!(
                "{} holds {} that ckpt did not write",
                folder.display(),
                self.noun
            ))
            .with_hint("rename that folder, then install again"));
        }
        let hooks = Value::from_iter(self.events.iter().map(|&event| {
            let seconds = if event == self.prompt_event { PROMPT_HOOK_SECONDS } else { HOOK_SECONDS };
            (event, json!([{"hooks": [hook(seconds)]}]))
        }));
        for (name, content) in [(self.manifest, manifest), (HOOKS, json!({"hooks": hooks}))] {
            os::replace_file(&folder.join(name), format!("{content:#}\n").as_bytes())?;
        }
        for (name, text) in self.files {
            os::replace_file(&folder.join(name), text.as_bytes())?;
        }
        let next_step = match self.agent.hooks()? {
            Hooks::Blocked { problem, fix } => format!("{problem}: {fix}"),
            _ => "Sessions that are open now need a restart.".into(),
        };
        Ok(Installed { path: folder, next_step: Some(next_step) })
    }

    /// Removes the folder's files, and returns where it was.
    pub fn uninstall(&self) -> Result<Option<PathBuf>> {
        let folder = self.path()?;
        self.program()?.map(|_| remove(&folder, &self.names()).map(|()| folder)).transpose()
    }

    /// The hooks come last, so that a removal which was cut short can be run again.
    fn names(&self) -> Vec<&str> {
        self.files.iter().map(|(name, _)| *name).chain([self.manifest, HOOKS]).collect()
    }
}

/// Removes these files, and then each folder up to the plugin's parent that this leaves empty.
pub fn remove(folder: &Path, files: &[&str]) -> Result<()> {
    for path in files.iter().map(|name| folder.join(name)) {
        if path.exists() {
            fs::remove_file(&path).cannot("remove", &path)?;
        }
        let within = folder.parent().unwrap_or(folder);
        for above in path.ancestors().skip(1).take_while(|above| above.starts_with(within)) {
            let _ = fs::remove_dir(above);
        }
    }
    Ok(())
}
