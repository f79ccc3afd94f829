//! Notices when something is mounted in or over a workspace, of which inotify says nothing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use rustix::event::{PollFd, PollFlags, Timespec};

use crate::error::{OnPath, Result};
use crate::model::RelPath;

const TABLE: &str = "/proc/self/mountinfo";

/// The mounts that bear on one workspace.
pub struct Mounts<'a> {
    root: &'a Path,
    /// Polling it tells whether any mount has come or gone since the last poll.
    table: File,
    /// Where each is mounted, with its line in the table.
    known: Vec<(PathBuf, Vec<u8>)>,
}

impl<'a> Mounts<'a> {
    /// Notes what is mounted now.
    pub fn new(root: &'a Path) -> Result<Self> {
        let table = File::open(TABLE).cannot("open", TABLE)?;
        Ok(Self { root, table, known: read(root)? })
    }

    /// Whether they differ from what they were when this was last asked.
    pub fn have_changed(&mut self) -> Result<bool> {
        let mut table = [PollFd::new(&self.table, PollFlags::PRI)];
        if rustix::event::poll(&mut table, Some(&Timespec::default())) == Ok(0) {
            return Ok(false);
        }
        let current = read(self.root)?;
        let differ = current != self.known;
        self.known = current;
        Ok(differ)
    }

    /// The folders that hold a mounted file. Writes to it are reported only where it came from.
    pub fn folders_of_mounted_files(&self) -> impl Iterator<Item = RelPath> {
        let inside = self.known.iter().filter_map(|(point, _)| RelPath::within(self.root, point));
        inside.filter(|path| !self.root.join(path).is_dir()).map(|path| path.parent())
    }
}

fn read(root: &Path) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    let mut found = Vec::new();
    for line in fs::read(TABLE).cannot("read", TABLE)?.lines() {
        let point = mount_point(line);
        if point.starts_with(root) || root.starts_with(&point) {
            found.push((point, line.to_vec()));
        }
    }
    Ok(found)
}

/// The fifth field of a line, in which the kernel writes four characters in octal.
fn mount_point(line: &[u8]) -> PathBuf {
    let field = line.split_str(" ").nth(4).unwrap_or_default();
    let bytes =
        field.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\");
    bytes.to_path_lossy().into_owned()
}
