//! A folder of ckpt's own that an agent loads as it is, so that its settings need no edit.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Agent, hooked_program, read_json};
use crate::error::{OnPath, Result};

/// Where such a folder declares its hooks.
pub const HOOKS: &str = "hooks/hooks.json";

/// The program that the folder has `agent` call at `event`.
pub fn installed_program(folder: &Path, event: &str, agent: &dyn Agent) -> Option<PathBuf> {
    hooked_program(read_json(&folder.join(HOOKS))["hooks"][event][0]["hooks"][0]["command"].as_str()?, agent)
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
