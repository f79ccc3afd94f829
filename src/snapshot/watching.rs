//! A locked workspace's dealings with its watcher.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Instant;

use super::owners::Owners;
use super::{LockedWorkspace, SnapshotOptions};
use crate::base::Base;
use crate::base::jobs::Job;
use crate::error::Result;
use crate::model::{Claim, Harm, RelPath, SnapshotId, State, Workspace};
use crate::store::claims;
use crate::sys::Folder;
use crate::workspace::dirty::Dirty;
use crate::workspace::scan::Changed;
use crate::workspace::watcher::{self, Claimants, Watcher};

/// What a scan looked at.
#[derive(Default)]
pub struct Coverage {
    pub visited: Vec<RelPath>,
    /// How many files those folders hold.
    pub file_count: u64,
    pub looked_everywhere: bool,
}

pub struct Watching<'a> {
    base: &'a Base,
    workspace: &'a Workspace,
    deadline: Option<Instant>,
    is_before_command: bool,
    /// Shared with each [`Owners`], which asks for the evidence only once the files have been read.
    watcher: Option<Rc<RefCell<Watcher>>>,
}

impl<'a> Watching<'a> {
    pub fn new(base: &'a Base, workspace: &'a Workspace, options: &SnapshotOptions) -> Self {
        let is_before_command = options.observe.is_some();
        Self { base, workspace, deadline: options.deadline, is_before_command, watcher: None }
    }

    /// Returns what has changed since `snapshot`, if a watcher is certain of it.
    pub fn ask(&mut self, root: &Folder, snapshot: Option<SnapshotId>) -> Result<Option<Dirty>> {
        if !self.base.settings.capture.watcher {
            return Ok(None);
        }
        let needs_observer =
            self.is_before_command || !claimants(self.base, self.workspace)?.agents.is_empty();
        let address = self.base.watcher_address(self.workspace);
        let inode = root.metadata()?.id.inode;
        let ask = || Watcher::ask_what_changed(&address, inode, snapshot, needs_observer);
        let mut watcher = ask();
        if watcher.is_none() && needs_observer && self.base.ensure_watcher(self.workspace, self.deadline) {
            watcher = ask();
        }
        let Some(mut watcher) = watcher else { return Ok(None) };
        let dirty = watcher.dirty.take();
        self.watcher = Some(Rc::new(RefCell::new(watcher)));
        Ok(dirty)
    }

    /// Whether a watcher has answered that the system tells of each change.
    pub fn hears_of_changes(&self) -> bool {
        self.watcher.is_some() && watcher::can_watch(&self.workspace.path)
    }

    /// Whether earlier snapshots may have gone by a watcher's word.
    pub fn was_trusted(&self) -> bool {
        self.watcher.as_ref().is_some_and(|watcher| watcher.borrow().gives_hints)
    }

    /// Returns what tells the owners of the changes since `baseline`.
    pub fn owners(&self, baseline: Option<SnapshotId>, claims: &[Claim]) -> Result<Owners<'a>> {
        Owners::new(&self.base.store.db, self.workspace, baseline, claims, self.watcher.clone())
    }

    /// Tells the watcher that `snapshot` is stored, or starts one where that pays.
    pub fn finish(self, snapshot: SnapshotId, coverage: &Coverage, changed: &[Changed]) {
        let is_large = coverage.file_count >= watcher::WORTHWHILE_FILES;
        if let Some(watcher) = self.watcher {
            let mut watcher = watcher.borrow_mut();
            for (path, state) in changed.iter().flat_map(|folder| &folder.states) {
                if matches!(state, State::File(..)) {
                    watcher.note_written(path);
                }
            }
            watcher.confirm(snapshot, &coverage.visited, coverage.looked_everywhere, is_large);
        } else if self.base.settings.capture.watcher && is_large && watcher::can_watch(&self.workspace.path) {
            self.base.start(Job::Watch, &self.workspace.path);
        }
    }
}

/// Claims begin and end under the lock, after the snapshot. So this is when the watcher learns whom to observe.
impl Drop for LockedWorkspace<'_> {
    fn drop(&mut self) {
        let address = self.base.watcher_address(&self.workspace);
        if !address.was_ever_used() {
            return;
        }
        let is_turned_on = self.base.settings.capture.watcher;
        let claimants = if is_turned_on { claimants(self.base, &self.workspace).ok() } else { None };
        claimants.unwrap_or_default().tell(&address);
    }
}

fn claimants(base: &Base, workspace: &Workspace) -> Result<Claimants> {
    let mut claimants = Claimants::default();
    for claim in claims::on(&base.store.db, workspace.id)? {
        let is_command = claim.is_running_command();
        // What is moved to a path brings along writes that no look at that path can show.
        if is_command && claim.named.iter().all(|named| named.harm != Harm::Deletes) {
            claimants.named.extend(claim.paths_written().cloned());
        }
        if let Some(process) = claim.process {
            claimants.agents.insert(process);
            claimants.is_command_running |= is_command;
        }
    }
    Ok(claimants)
}
