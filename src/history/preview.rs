//! Shows the start of what writing some files would change.

use super::line_counts::MAX_COMPARED_BYTES;
use super::privacy::Privacy;
use crate::base::Base;
use crate::error::Result;
use crate::model::{Effect, State, Transition, Workspace};
use crate::snapshot::Unsaved;
use crate::store::Db;
use crate::workspace::text;

/// No file is begun after this many lines, and none gets more.
const MAX_LINES: usize = 300;

/// Returns the first lines that `writes` would change. A file starts with its path after a `:`.
pub fn first_lines<'a>(
    base: &Base,
    workspace: &Workspace,
    writes: impl Iterator<Item = &'a Transition>,
    unsaved: &Unsaved,
) -> Result<Vec<String>> {
    let privacy = Privacy::new(base, workspace)?;
    let mut writes: Vec<&Transition> = writes.filter(|write| write.old.blob() != write.new.blob()).collect();
    // Edits say more than whole files do, so they come first.
    writes.sort_by_key(|write| write.effect() != Some(Effect::Modified));
    let mut lines = Vec::new();
    for write in writes {
        if lines.len() >= MAX_LINES {
            break;
        }
        lines.push(format!(":{}", write.path));
        if !privacy.covers(&write.path) {
            lines.extend(changed_lines(&base.store.db, write, unsaved)?);
        }
    }
    Ok(lines)
}

/// Returns nothing for a file that is large or binary.
fn changed_lines(db: &Db, write: &Transition, unsaved: &Unsaved) -> Result<Vec<String>> {
    let is_small = |state: State| match state.blob() {
        Some(blob) => unsaved.size(db, blob).is_ok_and(|size| size <= MAX_COMPARED_BYTES as u64),
        None => true,
    };
    if !is_small(write.old) || !is_small(write.new) {
        return Ok(Vec::new());
    }
    let old = unsaved.read(db, write.old.blob())?;
    let new = unsaved.read(db, write.new.blob())?;
    if text::is_binary(&old) || text::is_binary(&new) {
        return Ok(Vec::new());
    }
    let hunks = text::hunks(&old, &new);
    Ok(String::from_utf8_lossy(&hunks).lines().take(MAX_LINES).map(String::from).collect())
}
