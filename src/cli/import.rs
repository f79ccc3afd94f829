//! `ckpt import`.

use std::path::PathBuf;

use clap::Args;

use super::Context;
use crate::error::{Error, OnPath, Result};
use crate::render::text::{count, safe};

/// Bring in the agents' existing transcripts, a bundle or a backup
///
/// Importing again adds only what is new. A transcript holds no files, so its checkpoints
/// restore only the conversation.
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt import                            all that the agents have kept
  ckpt import work.ckpt --workspace .    a bundle, into this folder")]
pub struct Import {
    /// Files or folders; by default, the agents' usual places
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Put the sessions in this workspace, whichever folder they name
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
}

impl Import {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let ckpt = cx.ckpt()?;
        let paths: Vec<PathBuf> = self.paths.iter().map(|path| cx.dir.join(path)).collect();
        let workspace = match &self.workspace {
            Some(dir) => Some(crate::sys::real_path(&cx.dir.join(dir)).cannot("import into", dir)?),
            None => None,
        };
        let imported = ckpt.import(&paths, &cx.dir, workspace.as_deref())?;
        for failure in &imported.failed {
            cx.warn(format!("skipped {}: {}", failure.path.display(), failure.error))?;
        }
        for note in &imported.notes {
            cx.note(safe(note))?;
        }
        if cx.json {
            cx.print_json(&imported)?;
        }
        let mut counts = vec![count(imported.sessions.len(), "session")];
        if imported.updated > 0 {
            counts.push(format!("{} updated", imported.updated));
        }
        if imported.unchanged > 0 {
            counts.push(format!("{} known already", imported.unchanged));
        }
        if imported.skipped_lines > 0 {
            counts.push(format!("{} skipped", count(imported.skipped_lines, "unreadable line")));
        }
        if imported.other_files > 0 {
            counts.push(format!("{} without a conversation skipped", count(imported.other_files, "file")));
        }
        cx.note(format!("Imported {}", counts.join(", ")))?;
        match imported.sessions.len() + imported.updated + imported.unchanged {
            0 if !imported.failed.is_empty() => Err(Error::new("no file could be imported")
                .with_hint("`ckpt import` alone looks in the agents' usual places")),
            0 => cx.hint("no transcript was found; `ckpt import PATH` looks elsewhere"),
            _ => cx.hint("`ckpt sessions --all` lists them, and `ckpt search TEXT` looks through them"),
        }
    }
}
