//! Symlinks and junctions.
//!
//! Windows has three kinds of link, and a link's content says which it is. A symlink's is its target with
//! slashes, and one more at the end if it is to a folder. A junction's is its target after `\??\`.

use std::fs::{self, File};
use std::io;
use std::os::windows::fs::{FileTypeExt, symlink_dir, symlink_file};

use windows_sys::Win32::Foundation::{ERROR_INVALID_NAME, ERROR_PRIVILEGE_NOT_HELD};
use windows_sys::Win32::System::SystemServices::IO_REPARSE_TAG_MOUNT_POINT;

use super::calls::files as calls;
use super::files::{code_of, error};
use super::folders::{Pinned, open_itself};

const JUNCTION: &str = r"\??\";

const NO_PRIVILEGE: &str = "Windows makes symlinks only in Developer Mode, or for an administrator";

pub fn read_link_in(folder: &File, name: &[u8]) -> io::Result<Vec<u8>> {
    let link = open_itself(folder, name, 0)?;
    let target = fs::read_link(calls::path_of(&link)?)?;
    let target = target.to_str().ok_or(error(ERROR_INVALID_NAME))?;
    let content = if calls::reparse_tag(&link)? == IO_REPARSE_TAG_MOUNT_POINT {
        format!("{JUNCTION}{}", target.trim_prefix(r"\\?\"))
    } else if link.metadata()?.file_type().is_symlink_dir() {
        format!("{}/", target.replace('\\', "/"))
    } else {
        target.replace('\\', "/")
    };
    Ok(content.into_bytes())
}

pub fn create_link_in(folder: &File, name: &[u8], content: &[u8]) -> io::Result<()> {
    let content = str::from_utf8(content).map_err(|_| error(ERROR_INVALID_NAME))?;
    let place = Pinned::new(folder, name)?;
    if let Some(target) = content.strip_prefix(JUNCTION) {
        return junction::create(format!(r"\\?\{target}"), &place.path);
    }
    let outcome = match content.strip_suffix('/') {
        Some(target) => symlink_dir(target.replace('/', "\\"), &place.path),
        None => symlink_file(content.replace('/', "\\"), &place.path),
    };
    outcome.map_err(|cause| match code_of(&cause) {
        ERROR_PRIVILEGE_NOT_HELD => io::Error::new(io::ErrorKind::PermissionDenied, NO_PRIVILEGE),
        _ => cause,
    })
}
