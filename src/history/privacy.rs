//! Which paths are private: those that git does not track, and that match `capture.include`
//! or were ever ignored in their workspace, as data is, or were given data's content. What is rebuildable is not private.

#[cfg(test)]
mod fuzz;
mod mask;
mod masker;
mod mentions;
mod outside;
mod pass;
mod screen;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

pub use mentions::Mentions;
pub use outside::OutsideMentions;
pub use screen::{Policy, Screen, Withheld};

use crate::base::Base;
use crate::error::Result;
use crate::model::{Mark, RelPath, Workspace};
use crate::store::query::paths;
use crate::store::{versions, workspaces};
use crate::workspace::git::{self, Git};
use crate::workspace::rules::{self, Patterns};

/// The private paths of one workspace.
pub struct Privacy {
    root: PathBuf,
    include: Patterns,
    /// What git's rules ignored at some time, folders included.
    pub(super) ignored: BTreeSet<RelPath>,
    /// The repository, if any, whose top is each folder that was asked about.
    repositories: RefCell<HashMap<RelPath, Option<Git>>>,
}

impl Privacy {
    /// Returns what is private in `workspace`.
    pub fn new(base: &Base, workspace: &Workspace) -> Result<Self> {
        let mut ignored = workspaces::marked(&base.store.db, workspace.id, Mark::Ignored)?;
        // Older stores have rebuildable paths down as ignored.
        let made_by_tools = workspaces::marked(&base.store.db, workspace.id, Mark::Rebuildable)?;
        let mut has_data = false;
        for (path, is_data) in versions::ever_data_or_ignored(&base.store.db, workspace.id)? {
            has_data |= is_data;
            let is_rebuildable =
                !is_data && (rules::is_rebuildable_by_own_name(&path) || made_by_tools.contains(&path));
            if !is_rebuildable && !path.ancestors().any(|folder| ignored.contains(&folder)) {
                ignored.insert(path);
            }
        }
        if has_data {
            ignored.extend(paths::with_content_of_data(&base.store.db, workspace.id)?);
        }
        Ok(Self {
            root: workspace.path.clone(),
            include: Patterns::from_lines(&base.settings.capture.include),
            ignored,
            repositories: RefCell::default(),
        })
    }

    /// Whether the content at `path` is kept out of diffs and exports.
    pub fn covers(&self, path: &RelPath) -> bool {
        if self.root.parent().is_none() {
            return true;
        }
        let was_ignored =
            self.ignored.contains(path) || path.ancestors().any(|folder| self.ignored.contains(&folder));
        (was_ignored || self.include.covers(path)) && !self.is_tracked(path)
    }

    /// Whether the nearest repository above `path` tracks it.
    fn is_tracked(&self, path: &RelPath) -> bool {
        let mut repositories = self.repositories.borrow_mut();
        for folder in path.ancestors().chain([RelPath::ROOT]) {
            let Some(below) = path.below(&folder) else { continue };
            let top = self.root.join(&folder);
            let repository = repositories.entry(folder).or_insert_with(|| repository_at(&top));
            if let Some(git) = repository {
                return git.tracks(below);
            }
        }
        false
    }
}

fn repository_at(top: &Path) -> Option<Git> {
    if git::is_top(top) { Some(Git::at(top)) } else { None }
}
