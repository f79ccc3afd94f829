//! Works out where a scan has to look.

use super::watching::Watching;
use super::{SnapshotOptions, exceptions};
use crate::error::Result;
use crate::model::{Claim, ClaimKind, RelPath, SnapshotId, Workspace};
use crate::store::{Db, listings, versions};
use crate::sys::Folder;
use crate::workspace::dirty::Dirty;
use crate::workspace::scan::Hints;

/// Where a scan looks.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Reach {
    /// Where the watcher saw changes, or else everywhere.
    #[default]
    Changed,
    Everywhere,
    /// Where the watcher saw changes, or else at the wanted paths, which ckpt has just written itself.
    Written,
    /// Where the watcher saw changes, or else at what an edit tool writes. The rest waits for a later scan.
    Edited,
}

/// Finds the places in which something may have changed.
pub struct Lookout<'a> {
    pub db: &'a Db,
    pub workspace: &'a Workspace,
    pub claims: &'a [Claim],
    pub options: &'a SnapshotOptions,
    /// The latest snapshot, unless it was cut short.
    pub last: Option<SnapshotId>,
}

impl Lookout<'_> {
    /// Returns `None` if the scan has to look everywhere.
    pub fn hints(&self, watching: &mut Watching, root: &Folder) -> Result<Option<Hints>> {
        let Self { db, workspace, options, .. } = self;
        let mut needed = options.wanted.clone();
        needed.extend(exceptions::being_edited(self.claims).into_iter().cloned());
        let mut only_for = None;
        let mut dirty = match (options.reach, watching.ask(root, self.last)?) {
            (Reach::Everywhere, _) => return Ok(None),
            (_, Some(dirty)) => dirty,
            _ if self.last.is_none() => return Ok(None),
            (Reach::Written, None) => Dirty::default(),
            // A watcher that is out of step needs a full scan to be of use again.
            (Reach::Edited, None) if !watching.hears_of_changes() && self.can_rest_wait(&needed) => {
                let mut dirty = Dirty::default();
                let formatted = self.left_to_formatters();
                formatted.iter().for_each(|path| dirty.add_path(path));
                only_for = Some(formatted.into_iter().chain(needed.clone()).collect());
                dirty
            }
            (Reach::Edited | Reach::Changed, None) => return Ok(None),
        };
        for named in &options.named {
            needed.extend(versions::refused_data_around(db, workspace.id, &named.path)?);
        }
        for path in needed {
            dirty.add_path(&path);
            dirty.add_folder(path);
        }
        let mut hints = Hints::new(dirty, &listings::unsettled(db, workspace.id)?);
        hints.only_for = only_for;
        Ok(Some(hints))
    }

    /// Whether a change to anything but the `edited` paths gets the same owner if it is found later.
    fn can_rest_wait(&self, edited: &[RelPath]) -> bool {
        let ends_now = |claim: &&Claim| claim.lost || claim.kind == ClaimKind::Gap;
        self.claims.iter().filter(ends_now).all(Claim::is_edit)
            && !edited.iter().any(|path| self.workspace.path.join(path).is_dir())
    }

    /// What the last call has changed. Its claim to those paths ends when the next call starts.
    fn left_to_formatters(&self) -> Vec<RelPath> {
        let ended = self.claims.iter().filter(|claim| claim.kind == ClaimKind::Afterwards);
        ended.flat_map(|claim| claim.paths.iter().flatten()).cloned().collect()
    }
}
