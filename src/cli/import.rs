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
        let workspace = self
            .workspace
            .map(|dir| cx.dir.join(&dir).canonicalize().cannot("import into", dir))
            .transpose()?;
        let imported = ckpt.importer().import(&paths, &cx.dir, workspace.as_deref())?;
        for failure in &imported.failed {
            cx.warn(format!("skipped {}: {}", failure.path.display(), failure.error))?;
        }
        for note in &imported.notes {
            cx.note(safe(note))?;
        }
        if cx.json {
            cx.print_json(&imported)?;
        }
        let counts = [
            (imported.updated, format!("{} updated", imported.updated)),
            (imported.unchanged, format!("{} known already", imported.unchanged)),
            (imported.skipped_lines, format!("{} skipped", count(imported.skipped_lines, "unreadable line"))),
            (
                imported.other_files,
                format!("{} without a conversation skipped", count(imported.other_files, "file")),
            ),
        ];
        let rest: String = counts
            .into_iter()
            .filter(|(number, _)| *number > 0)
            .map(|(_, words)| format!(", {words}"))
            .collect();
        cx.note(format!("Imported {}{rest}", count(imported.sessions.len(), "session")))?;
        match imported.sessions.len() + imported.updated + imported.unchanged {
            0 if !imported.failed.is_empty() => Err(Error::new("no file could be imported")
                .with_hint("`ckpt import` alone looks in the agents' usual places")),
            0 => cx.hint("no transcript was found; `ckpt import PATH` looks elsewhere"),
            _ => cx.hint("`ckpt sessions --all` lists them, and `ckpt search TEXT` looks through them"),
        }
    }
}
