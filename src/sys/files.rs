//! Files that are named by path: private ones, and those that must be written whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use tempfile::{NamedTempFile, TempDir};

use super::{Folder, Metadata, spelling, system};
use crate::error::{OnPath, Result};

/// Makes a folder, and those that lead to it, for the owner only.
pub fn create_private_folder(path: &Path) -> Result<()> {
    system::private_folder().recursive(true).create(path).cannot("create", path)
}

/// Makes a folder for the owner only. Its parent must exist, and it must not.
pub fn create_private_folder_once(path: &Path) -> io::Result<()> {
    system::private_folder().create(path)
}

/// Makes an owner-only folder among the system's temporary files, which goes when it is dropped.
pub fn temporary_folder(prefix: &str) -> Result<TempDir> {
    Ok(system::private_temporary_folder(prefix)?)
}

/// Opens a file for writing, making it for the owner only if it is missing.
pub fn open_private(path: &Path) -> Result<File> {
    system::private_file().write(true).create(true).truncate(false).open(path).cannot("open", path)
}

/// Opens a file for appending, making it for the owner only if it is missing.
pub fn append_private(path: &Path) -> io::Result<File> {
    system::append_private(path)
}

/// Fills `buffer` from `offset` in a file, without moving the file's position.
pub fn read_exact_at(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    system::read_exact_at(file, buffer, offset)
}

/// Sets the permission bits of what `path` leads to.
pub fn set_permissions(path: &Path, permissions: u32) -> io::Result<()> {
    system::set_permissions(path, permissions)
}

/// Gives `folder` the whole mode of `original`, if that still exists and the volume has modes.
pub fn copy_folder_mode(original: &Path, folder: &Path) -> Result<()> {
    let Ok(original) = Metadata::at(original) else { return Ok(()) };
    let opened = Folder::open(folder)?;
    system::try_to_set_mode(&opened.0, original.mode & 0o7777).cannot("change the mode of", folder)
}

/// Gives a new file with these `permissions` the owner, group and extended attributes of the one at
/// `former`, whose place it will take, as far as this user may. That one is not opened.
pub fn inherit_attributes(file: &File, former: &Path, permissions: u32) -> io::Result<()> {
    system::inherit_attributes(file, former, permissions)
}

/// The absolute path of what exists at `path`, with no symlink in it, and in the form that programs use.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    system::real_path(path)
}

/// Moves a file or folder, waiting a little if a virus scanner holds it.
pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    system::despite_scanners(|| fs::rename(from, to))
}

/// No system finds a longer path.
const LONGEST_PATH_BYTES: usize = 32 << 10;

/// Makes `path` absolute, resolving symlinks and spelling it as on disk as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let mut above = path.ancestors().filter(|part| part.as_os_str().len() <= LONGEST_PATH_BYTES);
    let Some((existing, real)) = above.find_map(|part| Some((part, real_path(part).ok()?))) else {
        return path;
    };
    let mut resolved = spelling::correct(real);
    for name in path.components().skip(existing.components().count()) {
        if name == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(name);
        }
    }
    resolved
}

/// Replaces a file all at once, through any symlink and keeping its mode. A new one is owner-only.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    // A link into a dotfiles folder may lead to no file yet.
    let path = match fs::read_link(path) {
        Ok(target) => resolve(&path.with_file_name(target)),
        Err(_) => resolve(path),
    };
    create_private_folder(path.parent().unwrap_or(&path))?;
    write_whole(&path, |file| {
        file.as_file().write_all(bytes)?;
        if let Ok(old) = fs::metadata(&path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(())
    })?;
    Ok(())
}

/// Has `fill` write an owner-only file beside `path`, which then takes its place, whole and synced.
pub fn write_whole(path: &Path, fill: impl FnOnce(&NamedTempFile) -> Result<()>) -> Result<File> {
    let file = temporary_file_beside(path).cannot("write", path)?;
    fill(&file).cannot("write", path)?;
    sync(file.as_file()).cannot("write", path)?;
    let (file, temporary) = file.keep().map_err(|failure| failure.error).cannot("write", path)?;
    rename(&temporary, path).inspect_err(|_| drop(fs::remove_file(&temporary))).cannot("write", path)?;
    Ok(file)
}

fn temporary_file_beside(path: &Path) -> io::Result<NamedTempFile> {
    // Only the kind of a failure is kept, as the crate's own wording names the temporary file.
    NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(|cause| match cause.kind() {
        io::ErrorKind::NotFound => io::Error::new(cause.kind(), "its folder does not exist"),
        kind => kind.into(),
    })
}

/// Makes an owner-only file in `folder` that has no name until [`give_name`], if the system can.
pub fn unnamed_file(folder: &Path) -> Option<File> {
    system::unnamed_file(folder)
}

/// Makes a file from [`unnamed_file`] appear at `path`, which must not exist.
pub fn give_name(file: &File, path: &Path) -> Result<()> {
    Ok(system::give_name(file, path)?)
}

/// Syncs a file or folder as far as its volume can.
pub fn sync(file: &File) -> io::Result<()> {
    system::sync(file)
}
