//! What a file has beside its content and mode, which a new file in its place should keep.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use rustix::fs::{XattrFlags, fsetxattr, lgetxattr, llistxattr};

use super::try_to_set_mode;

/// Linux allows no longer value, nor list of names.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

/// Whatever the system or the volume refuses is passed over, since the content matters more.
pub fn inherit_attributes(file: &File, former: &Path, permissions: u32) -> io::Result<()> {
    let Some(about) = former.symlink_metadata().ok().filter(|about| about.is_file()) else { return Ok(()) };
    let names = attribute_names(former);
    if !names.is_empty() {
        // Only a file that can be written takes attributes, and an ACL changes its mode.
        try_to_set_mode(file, 0o600)?;
        let mut value = vec![0; MAX_ATTRIBUTE_BYTES];
        // Labels and capabilities are given to some content, and not to a path.
        for name in names.split(|byte| *byte == 0).filter(|name| !name.starts_with(b"security.")) {
            let name = OsStr::from_bytes(name);
            if let Ok(length) = lgetxattr(former, name, &mut value[..]) {
                let _ = fsetxattr(file, name, &value[..length], XattrFlags::empty());
            }
        }
        try_to_set_mode(file, permissions)?;
    }
    // Only root may give a file away, but any member may give it to a group.
    let _ =
        fchown(file, Some(about.uid()), Some(about.gid())).or_else(|_| fchown(file, None, Some(about.gid())));
    Ok(())
}

/// Each name ends in a NUL.
fn attribute_names(path: &Path) -> Vec<u8> {
    let mut names = vec![0; MAX_ATTRIBUTE_BYTES];
    let length = llistxattr(path, &mut names[..]).unwrap_or(0);
    names.truncate(length);
    names
}
