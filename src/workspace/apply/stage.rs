//! Writes new content: beside its place in a workspace, or straight to its place in a new folder.

use std::fs::File;
use std::sync::PoisonError;

use super::{Applier, LastFolder, temporary_name};
use crate::error::{OnPath, Result};
use crate::fail_point;
use crate::model::{RelPath, State, Transition};
use crate::store::reader::Content;
use crate::sys::{self, Folder, Obstacle};
use crate::workspace::read::sqlite;

impl Applier<'_> {
    /// Writes the new content of `writes[index]` under a temporary name.
    pub fn stage(&self, last: &mut LastFolder, index: usize, content: Content) -> Result<()> {
        let write = &self.writes[index];
        let home = self.open_unless_last(last, self.home(write)).cannot("write", &write.path)?;
        if matches!(write.new, State::File(..)) && sqlite::starts_a_database(&content.beginning()?) {
            self.staged_databases.lock().unwrap_or_else(PoisonError::into_inner).insert(write.path.clone());
        }
        let staged = create(home, &temporary_name(write), write.new, content).cannot("write", &write.path)?;
        if let (Some(file), State::File(..), State::File(permissions, _)) = (&staged, write.old, write.new) {
            let former = self.root_path.join(&write.path);
            sys::inherit_attributes(file, &former, permissions).cannot("write", &write.path)?;
        }
        fail_point::reach();
        if let Some(file) = staged
            && !self.syncs_whole_volume()
        {
            self.unsynced.add(file).cannot("sync", "the new content")?;
        }
        Ok(())
    }

    /// Removes whatever was staged for these writes, by this process or one that crashed.
    pub fn unstage(&self) {
        self.unstage_wholes();
        for write in self.writes.iter().filter(|write| write.new.blob().is_some()) {
            // Which folder that was depends on how far earlier attempts had come.
            for path in write.path.ancestors().chain([RelPath::ROOT]) {
                if let Ok(folder) = self.open(&path)
                    && let Err(cause) = folder.remove_file(&temporary_name(write))
                    && Obstacle::of(&cause) != Obstacle::Missing
                {
                    tracing::warn!(kind = ?cause.kind(), "cannot remove a staged file");
                }
            }
        }
    }

    /// Writes `writes[index]` straight to its place in a new root.
    pub fn create_file(&self, last: &mut LastFolder, index: usize, content: Content) -> Result<()> {
        let Transition { path, new, .. } = &self.writes[index];
        let folder = self.open_unless_last(last, path.parent()).cannot("write", path)?;
        fail_point::reach();
        create(folder, path.name(), *new, content).cannot("write", path)?;
        Ok(())
    }
}

/// Makes a file or symlink that must not exist yet. Returns the file, if it is one.
fn create(folder: &Folder, name: &[u8], state: State, content: Content) -> Result<Option<File>> {
    if let State::File(permissions, _) = state {
        let mut file = folder.create_file(name, permissions)?;
        content.write_to(&mut file)?;
        return Ok(Some(file));
    }
    folder.create_link(name, &content.into_bytes()?)?;
    Ok(None)
}
