//! Notices when something is mounted in or over a workspace, of which watches on folders say nothing.

use std::path::Path;

use crate::error::{OnPath, Result};
use crate::model::RelPath;
use crate::sys::watch::{Mount, MountTable};

/// The mounts that bear on one workspace.
pub struct Mounts<'a> {
    root: &'a Path,
    table: MountTable,
    known: Vec<Mount>,
}

impl<'a> Mounts<'a> {
    /// Notes what is mounted now.
    pub fn new(root: &'a Path) -> Result<Self> {
        let table = MountTable::open().cannot("open", "the table of mounts")?;
        let known = in_or_over(root, &table)?;
        Ok(Self { root, table, known })
    }

    /// Whether they differ from what they were when this was last asked.
    pub fn have_changed(&mut self) -> Result<bool> {
        if !self.table.may_have_changed() {
            return Ok(false);
        }
        let current = in_or_over(self.root, &self.table)?;
        let differ = current != self.known;
        self.known = current;
        Ok(differ)
    }

    /// The folders that hold a mounted file. Writes to it are reported only where it came from.
    pub fn folders_of_mounted_files(&self) -> impl Iterator<Item = RelPath> {
        let inside = self.known.iter().filter_map(|mount| RelPath::within(self.root, &mount.point));
        inside.filter(|path| !self.root.join(path).is_dir()).map(|path| path.parent())
    }
}

fn in_or_over(root: &Path, table: &MountTable) -> Result<Vec<Mount>> {
    let mut mounts = table.read().cannot("read", "the table of mounts")?;
    mounts.retain(|mount| mount.point.starts_with(root) || root.starts_with(&mount.point));
    Ok(mounts)
}
