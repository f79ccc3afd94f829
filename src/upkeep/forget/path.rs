//! Forgets the files that a glob matches, and keeps them out of later snapshots.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::report::{self, Forgotten, Version};
use super::stages;
use crate::base::Base;
use crate::error::Result;
use crate::model::{BlobId, Mark, RelPath, Workspace, WorkspaceId, some_of};
use crate::snapshot::{self, LockedWorkspace};
use crate::store::upkeep::forget;
use crate::store::{Db, Tx, listings, reader, workspaces};
use crate::upkeep::error::ForgetError;
use crate::upkeep::glob;
use crate::upkeep::pacer::LOCK_TIME;
use crate::workspace::rules::Patterns;

/// Whether a glob matches a path that the store knows, or was forgotten before.
pub fn is_known(db: &Db, workspace: &Workspace, glob: &RelPath) -> Result<bool> {
    let patterns = Patterns::from_lines([glob]).for_names_in(&workspace.path);
    Ok(!forget::paths(db, workspace.id, |path| patterns.covers(path))?.is_empty()
        || workspaces::marked(db, workspace.id, Mark::Forgotten)?.contains(glob))
}

/// Works out which files would lose their versions.
pub fn survey(db: &Db, workspace: &Workspace, glob: &RelPath) -> Result<Forgotten> {
    if !is_known(db, workspace, glob)? {
        return Err(ForgetError::NoMatch { workspace: workspace.path.clone(), glob: glob.clone() }.into());
    }
    let patterns = Patterns::from_lines([glob]).for_names_in(&workspace.path);
    describe(db, workspace, &patterns, &paths_to_forget(db, workspace, &patterns)?)
}

/// Returns the paths that `patterns` cover, and those that they would if they were folders.
fn paths_to_forget(db: &Db, workspace: &Workspace, patterns: &Patterns) -> Result<BTreeSet<RelPath>> {
    forget::paths(db, workspace.id, |path| patterns.covers(path) || patterns.selects(path, true))
}

fn describe(
    db: &Db,
    workspace: &Workspace,
    patterns: &Patterns,
    paths: &BTreeSet<RelPath>,
) -> Result<Forgotten> {
    let mut versions = Vec::new();
    for path in paths.iter().filter(|path| patterns.covers(path)) {
        for blob in forget::states(db, workspace.id, path)?.into_iter().filter_map(|state| state.blob()) {
            versions.push(Version { workspace: workspace.clone(), path: path.clone(), blob });
        }
    }
    let blobs = versions.iter().map(|version| version.blob).collect();
    let copies = copies_elsewhere(db, workspace.id, patterns, blobs)?;

    let mut plan = Forgotten { files: report::by_file(versions), ..Forgotten::default() };
    for file in &mut plan.files {
        file.blocked = true;
    }
    if !copies.is_empty() {
        let copies = some_of(copies.iter().map(|path| path.display()));
        plan.warnings.push(format!("the same content stays stored as {copies}"));
    }
    Ok(plan)
}

/// Returns the files that have held one of `blobs`, and that `patterns` do not cover.
fn copies_elsewhere(
    db: &Db,
    workspace: WorkspaceId,
    patterns: &Patterns,
    blobs: BTreeSet<BlobId>,
) -> Result<BTreeSet<PathBuf>> {
    let mut copies = BTreeSet::new();
    for blob in blobs {
        if reader::place(db, blob)?.size == 0 {
            continue;
        }
        for (holder, path) in forget::files_with(db, blob)? {
            if holder.id != workspace || !patterns.covers(&path) {
                copies.insert(holder.path.join(path));
            }
        }
    }
    Ok(copies)
}

pub fn forget(base: &Base, workspace: &Workspace, glob: &RelPath) -> Result<Forgotten> {
    let locked = LockedWorkspace::new(base, workspace, Some(Instant::now() + LOCK_TIME))?;
    stages::check_no_rewind_is_open(&base.store.db, workspace)?;
    let patterns = Patterns::from_lines([glob]).for_names_in(&workspace.path);
    let paths = paths_to_forget(&base.store.db, workspace, &patterns)?;
    let done = describe(&base.store.db, workspace, &patterns, &paths)?;
    base.store.write_durably(|tx| {
        remove(tx, workspace, &patterns, &paths)?;
        workspaces::mark(tx, workspace.id, Mark::Forgotten, glob)?;
        stages::note_removal(tx, &[workspace])
    })?;
    drop(locked);
    stages::wipe_traces(base)?;
    Ok(done)
}

fn remove(tx: &Tx, workspace: &Workspace, patterns: &Patterns, paths: &BTreeSet<RelPath>) -> Result<()> {
    for path in paths {
        if patterns.selects(path, true) {
            listings::remove_tree(tx, workspace.id, path)?;
        }
        if path.ancestors().any(|folder| patterns.selects(&folder, true)) {
            forget::erase_path(tx, workspace.id, path)?;
            continue;
        }
        for state in forget::states(tx, workspace.id, path)? {
            if state.mode().is_some() && patterns.selects(path, state.is_folder()) {
                forget::forget_content(tx, workspace.id, path, state.blob())?;
            }
        }
    }
    if workspace.is_outside() {
        // Its folders have no versions, so the listings of those that are forgotten were not found.
        return listings::remove_tree(tx, workspace.id, &RelPath::ROOT);
    }
    snapshot::have_looked_at_again(tx, workspace.id, paths)
}

/// Lifts the glob that was typed in `dir`, and returns it.
pub fn capture_again(base: &Base, workspace: &Workspace, dir: &Path, typed: &str) -> Result<RelPath> {
    let _locked = LockedWorkspace::new(base, workspace, None)?;
    base.store.write(|tx| {
        let forgotten = workspaces::marked(tx, workspace.id, Mark::Forgotten)?;
        let glob = match forgotten.iter().find(|glob| glob.as_bytes() == typed.as_bytes()) {
            Some(glob) => glob.clone(),
            None => glob::parse(tx, workspace, dir, typed)?,
        };
        // A file that was blocked for a text has its whole path as its glob.
        let anchored = RelPath::ROOT.join(&[b"/", glob.as_bytes()].concat());
        let lifted_glob = forget::unmark(tx, workspace.id, &glob)?;
        let lifted_anchored = forget::unmark(tx, workspace.id, &anchored)?;
        if lifted_glob || lifted_anchored {
            return Ok(glob);
        }
        let forgotten = forgotten.into_iter().collect();
        Err(ForgetError::NotForgotten { workspace: workspace.clone(), glob, forgotten }.into())
    })
}
