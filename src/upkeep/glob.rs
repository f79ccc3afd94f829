//! The globs that keep forgotten paths out of snapshots: gitignore syntax, from the top of a workspace.

use std::path::Path;

use super::forget::Forgetter;
use crate::error::{Error, Result};
use crate::locate::Locator;
use crate::model::{Mark, RelPath, Workspace};
use crate::snapshot::LockedWorkspace;
use crate::store::upkeep::forget;
use crate::store::{versions, workspaces};

const WILDCARDS: [char; 3] = ['*', '?', '['];

impl Forgetter<'_> {
    /// Reads a glob that was typed in `dir`. As in a `.gitignore`, one without a slash matches at any depth.
    pub fn glob(&self, dir: &Path, typed: &str) -> Result<(Workspace, RelPath)> {
        let workspace = Locator::new(self.base).workspace(dir)?;
        let (bare, slash) = typed.strip_suffix('/').map_or((typed, ""), |bare| (bare, "/"));
        let path = workspace.path_of(dir, bare.as_ref())?;
        if path.is_root() || bare.trim().is_empty() || bare.contains('\n') {
            return Err(Error::new(format!("{typed:?} names no file in the workspace")).with_hint(
                "give a name such as .env, a path such as config/keys/, or a glob such as '*.pem'",
            ));
        }
        let is_known = workspace.path.join(&path).symlink_metadata().is_ok()
            || versions::ever_captured(&self.base.store.db, workspace.id, &path)?;
        let glob = if bare.contains(WILDCARDS) && is_known {
            // A name such as [id].tsx means itself.
            literal(&path)
        } else if bare.contains('/') || bare == "." || bare == ".." {
            // So do the folders that lead here.
            let here = workspace.path_of(dir, ".".as_ref())?;
            let shared =
                here.join(b".").ancestors().find(|above| path.below(above).is_some()).unwrap_or_default();
            let rest = String::from_utf8_lossy(path.below(&shared).unwrap_or_default());
            format!("{}/{rest}", literal(&shared)).trim_end_matches('/').to_owned()
        } else if bare.starts_with(['!', '#']) {
            format!("\\{bare}")
        } else {
            bare.to_owned()
        };
        Ok((workspace, RelPath::ROOT.join(format!("{glob}{slash}").as_bytes())))
    }

    /// Lets scans capture a forgotten glob again, and returns it. What was removed does not come back.
    ///
    /// `typed` is read as [`Self::glob`] does, unless it is spelled just as the store has it.
    pub fn capture_again(&self, dir: &Path, typed: &str) -> Result<RelPath> {
        let workspace = Locator::new(self.base).workspace(dir)?;
        let _lock = LockedWorkspace::new(self.base, &workspace, None)?;
        self.base.store.write(|db| {
            let forgotten = workspaces::marked(db, workspace.id, Mark::Forgotten)?;
            let glob = match forgotten.iter().find(|glob| glob.as_bytes() == typed.as_bytes()) {
                Some(glob) => glob.clone(),
                None => self.glob(dir, typed)?.1,
            };
            // A file that was blocked for a text has its whole path as its glob.
            let anchored = RelPath::ROOT.join(&[b"/", glob.as_bytes()].concat());
            if forget::unmark(db, workspace.id, &glob)? | forget::unmark(db, workspace.id, &anchored)? {
                return Ok(glob);
            }
            let commands: Vec<String> = forgotten
                .iter()
                .map(|glob| format!("`{}`", command_to_capture_again(&workspace, glob)))
                .collect();
            let hint = if commands.is_empty() {
                "this workspace has none; `ckpt status` lists what else is left out".to_owned()
            } else {
                format!("for those that are, run {}", commands.join(" or "))
            };
            Err(Error::new(format!("{glob} is not among the forgotten paths")).with_hint(hint))
        })
    }
}

/// The command that lifts a forgotten glob, wherever it is typed.
pub fn command_to_capture_again(workspace: &Workspace, glob: &RelPath) -> String {
    let glob = super::quoted(&String::from_utf8_lossy(glob.as_bytes()));
    format!("{} forget --capture-again {glob}", super::ckpt_in(workspace))
}

/// The glob that matches this path.
pub fn of_path(path: &RelPath) -> RelPath {
    RelPath::ROOT.join(literal(path).as_bytes())
}

/// Spells a path with a slash before each name. What a pattern cannot hold becomes a wildcard.
fn literal(path: &RelPath) -> String {
    let mut glob = String::new();
    for part in path.names().flat_map(|name| [b"/", name]).flat_map(<[u8]>::utf8_chunks) {
        for c in part.valid().chars() {
            glob.extend(WILDCARDS.contains(&c).then_some('\\'));
            glob.push(if matches!(c, '\\' | '\n' | '\r') { '?' } else { c });
        }
        glob += &"?".repeat(part.invalid().len());
    }
    // A pattern loses the spaces at its end.
    glob.strip_suffix(' ').map_or_else(|| glob.clone(), |start| format!("{start}\\ "))
}
