//! A workspace's own folder, which is noted so that it can be recognised and made again.

use std::fs;

use crate::error::{OnPath, Result};
use crate::model::Workspace;
use crate::store::{Db, Tx, workspaces};
use crate::sys::{self, Metadata};

/// Remembers the folder that is at a workspace's path as its own.
pub fn note_folder(tx: &Tx, workspace: &Workspace) -> Result<()> {
    let mode = Metadata::at(&workspace.path).cannot("read", &workspace.path)?.permissions();
    workspaces::describe(tx, workspace.id, sys::identity(&workspace.path).as_deref(), mode)
}

/// Makes a workspace's folder, which is gone, with the mode that it had.
pub fn make_folder_again(db: &Db, workspace: &Workspace) -> Result<()> {
    let path = &workspace.path;
    fs::create_dir_all(path).cannot("create", path)?;
    let mode = workspaces::mode(db, workspace.id)?.unwrap_or(0o700);
    // A volume that has no modes can still take the files.
    if let Err(cause) = sys::set_permissions(path, mode | 0o700) {
        tracing::warn!(workspace = %workspace.id, kind = ?cause.kind(), "cannot give a folder its mode");
    }
    Ok(())
}
