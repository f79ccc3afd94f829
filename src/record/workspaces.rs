//! Keeps the store's workspaces in step with folders that are new, have moved or were replaced.

use std::path::{Path, PathBuf};

use crate::base::Base;
use crate::error::Result;
use crate::locate::{LocateError, Locator, Standing, find_top, find_top_for_agent};
use crate::model::{Change, Claim, ClaimKind, RelPath, Workspace, shell_path};
use crate::snapshot::LockedWorkspace;
use crate::store::upkeep::Memo;
use crate::store::{Db, Tx, changes, claims, listings, workspaces};
use crate::sys;
use crate::workspace::git;

/// Gives each folder its workspace in the store, also after a move.
pub struct Registry<'a> {
    base: &'a Base,
}

impl<'a> Registry<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Notes the new path of the workspace that holds `dir`, if it has moved.
    pub fn follow_move(&self, dir: &Path) -> Result<()> {
        if let (_, Standing::MovedHere { .. }) = find_top(&self.base.store.db, dir)? {
            self.ensure_workspace(dir)?;
        }
        Ok(())
    }

    /// Returns the workspace that holds `dir`, adding it to the store if it is new.
    pub fn ensure_workspace(&self, dir: &Path) -> Result<Workspace> {
        self.ensure(|db| find_top(db, dir))
    }

    /// Likewise for an agent that starts in `dir`.
    pub fn ensure_for_agent(&self, dir: &Path) -> Result<Workspace> {
        self.ensure(|db| find_top_for_agent(db, dir))
    }

    fn ensure(&self, find: impl Fn(&Db) -> Result<(PathBuf, Standing)>) -> Result<Workspace> {
        if let (_, Standing::Known(workspace)) = find(&self.base.store.db)? {
            return Ok(workspace);
        }
        self.base.store.write(|tx| {
            // Another process may have got here first.
            let (top, standing) = find(tx)?;
            let identity = sys::identity(&top);
            let workspace = match standing {
                Standing::Known(workspace) => Ok(workspace),
                Standing::Unknown => workspaces::ensure(tx, &top, identity.as_deref()),
                Standing::InPlaceOf(former) => {
                    displace(tx, &former, "is a new folder, so its history starts afresh")?;
                    workspaces::ensure(tx, &top, identity.as_deref())
                }
                Standing::MovedHere { workspace, replaces } => {
                    if let Some(former) = replaces {
                        displace(tx, &former, "was moved here with a history of its own")?;
                    }
                    self.strike_deletions_that_were_a_move(tx, &workspace, &top)?;
                    workspaces::relocate(tx, workspace.id, &top, identity.as_deref())
                }
            }?;
            note_if_worktree(tx, &workspace)?;
            Ok(workspace)
        })
    }

    /// A call that moves its own workspace seems to delete all of it, until the folder turns up at `top`.
    fn strike_deletions_that_were_a_move(&self, tx: &Tx, workspace: &Workspace, top: &Path) -> Result<()> {
        let mut moved = changes::of_vanishing(tx, workspace.id)?;
        moved.retain(|deletion| top.join(&deletion.path).symlink_metadata().is_ok());
        let Some(Change { owner, .. }) = moved.first() else { return Ok(()) };
        for deletion in &moved {
            changes::strike_deletion(tx, workspace.id, deletion)?;
        }
        // What differs now may be that call's work too.
        if let Some(session) = &owner.session {
            let gap = Claim::starting_at(self.base.now(), session, ClaimKind::Gap, owner.prompt);
            claims::insert(tx, workspace.id, &gap)?;
        }
        listings::remove_tree(tx, workspace.id, &RelPath::ROOT)
    }

    /// Gives the history of a folder that was at `old` to the workspace that holds `dir`.
    /// Also returns whether that displaced sessions.
    pub fn relink(&self, dir: &Path, old: &Path) -> Result<(Workspace, bool)> {
        let old = sys::resolve(&dir.join(old));
        let (top, here) = Locator::new(self.base).find_workspace(dir)?;
        let Some((workspace, former_identity)) = workspaces::at(&self.base.store.db, &old)? else {
            return Err(LocateError::NoHistoryAt(old).into());
        };
        let _lock = LockedWorkspace::new(self.base, &workspace, None)?;
        self.base.store.write(|tx| {
            let mut displaced = false;
            if let Some(here) = here.filter(|here| here.id != workspace.id)
                && !workspaces::remove_if_unused(tx, here.id)?
            {
                // Sessions recorded here meanwhile have a timeline of their own, so the two trade places.
                displaced = true;
                workspaces::relocate(tx, workspace.id, Path::new(""), None)?;
                workspaces::relocate(tx, here.id, &old, None)?;
            }
            if let Some((stranger, identity)) =
                workspaces::at(tx, &top)?.filter(|(at, _)| at.id != workspace.id)
            {
                workspaces::displace(tx, &stranger, identity.as_deref())?;
            }
            let identity = sys::identity(&top);
            if identity.is_some() && identity == former_identity && top != old {
                self.strike_deletions_that_were_a_move(tx, &workspace, &top)?;
            }
            let moved = workspaces::relocate(tx, workspace.id, &top, identity.as_deref())?;
            Ok((moved, displaced))
        })
    }
}

/// Remembers which repository a linked worktree belongs to, as nothing tells that once it is removed.
pub fn note_if_worktree(tx: &Tx, workspace: &Workspace) -> Result<()> {
    match git::main_folder_of_worktree(&workspace.path) {
        Some(repository) => workspaces::note_worktree(tx, workspace.id, &repository),
        None => Ok(()),
    }
}

/// Frees a workspace's path, and tells the user. It keeps its identity, by which it is found wherever it went.
fn displace(tx: &Tx, former: &Workspace, what_is_here: &str) -> Result<()> {
    let identity = workspaces::at(tx, &former.path)?.and_then(|(_, identity)| identity);
    let kept = workspaces::displace(tx, former, identity.as_deref())?;
    let notice = format!(
        "{} {what_is_here}. `ckpt -C {} relink {}` switches to that of the folder that it replaced.",
        former.path.display(),
        shell_path(&former.path),
        shell_path(&kept.path)
    );
    Memo::add_notice(tx, &notice)
}
