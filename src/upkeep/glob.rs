//! The globs that keep forgotten paths out of snapshots: gitignore syntax, from the top of a workspace.

use std::path::Path;

pub use super::commands::command_to_capture_again;
use super::error::ForgetError;
use crate::error::Result;
use crate::model::{RelPath, Workspace};
use crate::store::{Db, versions};

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// Reads a glob that was typed in `dir`.
pub(super) fn parse(db: &Db, workspace: &Workspace, dir: &Path, typed: &str) -> Result<RelPath> {
    let typed = &*crate::model::with_slashes(typed);
    let bare = typed.trim_suffix('/');
    let path = workspace.path_of(dir, bare.as_ref())?;
    if path.is_root() || bare.trim().is_empty() || bare.contains('\n') {
        return Err(ForgetError::NotAGlob(typed.to_owned()).into());
    }
    let is_known = workspace.path.join(&path).symlink_metadata().is_ok()
        || versions::ever_captured(db, workspace.id, &path)?;
    let mut glob = if bare.contains(WILDCARDS) && is_known {
        // A name such as [id].tsx means itself.
        literal(&path)
    } else if bare.contains('/') || bare == "." || bare == ".." {
        anchored(&path, &workspace.path_of(dir, ".".as_ref()).unwrap_or_default())
    } else if bare.starts_with(['!', '#']) {
        format!("\\{bare}")
    } else {
        bare.to_owned()
    };
    if typed.ends_with('/') {
        glob.push('/');
    }
    Ok(RelPath::ROOT.join(glob.as_bytes()))
}

/// Spells `pattern` from the top. The folders that lead to `here` were not typed, so they mean themselves.
fn anchored(pattern: &RelPath, here: &RelPath) -> String {
    let shared = here.join(b".").ancestors().find(|above| pattern.below(above).is_some()).unwrap_or_default();
    let typed = String::from_utf8_lossy(pattern.below(&shared).unwrap_or_default());
    format!("{}/{typed}", literal(&shared)).trim_end_matches('/').to_owned()
}

/// The glob that matches this path.
pub fn of_path(path: &RelPath) -> RelPath {
    RelPath::ROOT.join(literal(path).as_bytes())
}

/// Spells a path with a slash before each name. What a pattern cannot hold becomes a wildcard.
fn literal(path: &RelPath) -> String {
    let mut glob = String::new();
    for name in path.names() {
        glob.push('/');
        for part in name.utf8_chunks() {
            for c in part.valid().chars() {
                if WILDCARDS.contains(&c) {
                    glob.push('\\');
                }
                glob.push(if matches!(c, '\\' | '\n' | '\r') { '?' } else { c });
            }
            glob += &"?".repeat(part.invalid().len());
        }
    }
    // A pattern loses the spaces at its end.
    if glob.ends_with(' ') {
        glob.insert(glob.len() - 1, '\\');
    }
    glob
}
