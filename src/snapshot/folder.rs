//! A workspace's own folder, which is noted so that it can be recognised and made again.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::error::{OnPath, Result};
use crate::model::Workspace;
use crate::store::{Db, workspaces};
use crate::sys;

/// Remembers the folder that is at a workspace's path as its own.
pub fn note_folder(db: &Db, workspace: &Workspace) -> Result<()> {
    let mode = fs::metadata(&workspace.path).cannot("read", &workspace.path)?.permissions().mode() & 0o777;
    workspaces::describe(db, workspace.id, sys::identity(&workspace.path).as_deref(), mode)
}

/// Makes a workspace's folder, which is gone, with the mode that it had.
pub fn make_folder_again(db: &Db, workspace: &Workspace) -> Result<()> {
    let path = &workspace.path;
    fs::create_dir_all(path).cannot("create", path)?;
    let mode = workspaces::mode(db, workspace.id)?.unwrap_or(0o700);
    // A volume that has no modes can still take the files.
    let _ = fs::set_permissions(path, fs::Permissions::from_mode(mode | 0o700));
    Ok(())
}
