//! Spells the commands that hints offer, so that they work wherever they are typed.

use crate::model::{RelPath, Workspace, path_to_text};

/// The start of a command that works in `workspace`.
pub fn ckpt_in(workspace: &Workspace) -> String {
    format!("ckpt -C {}", quoted(&path_to_text(&workspace.path)))
}

/// The command that lifts a forgotten glob.
pub fn command_to_capture_again(workspace: &Workspace, glob: &RelPath) -> String {
    let glob = quoted(&String::from_utf8_lossy(glob.as_bytes()));
    format!("{} forget --capture-again {glob}", ckpt_in(workspace))
}

fn quoted(word: &str) -> String {
    match shlex::try_quote(word) {
        Ok(quoted) => quoted.into_owned(),
        Err(_) => word.to_owned(),
    }
}
