//! Takes in a bundle or a backup, which is someone else's input, and finds a folder for its sessions.
//!
//! All of it is checked before anything is added. Each session then arrives in one transaction,
//! so after a crash the same import adds the rest. No file outside the store is written.

use std::fs::File;
use std::io;
use std::path::Path;

use super::arrive::Destination;
use super::error::ImportError;
use super::examine::{Arrival, examine};
use super::scratch::Scratch;
use super::{Bundler, log_of};
use crate::error::{OnPath, Result};
use crate::locate::{self, Locator};
use crate::model::{SessionId, Workspace, path_to_text};
use crate::record::workspaces::Registry;
use crate::store::{Store, bundle, workspaces};
use crate::sys;
use crate::workspace::scan::MAX_FILE_BYTES;

/// What came of a bundle or a backup.
#[derive(Default)]
pub struct Unbundled {
    /// The sessions that were added.
    pub added: Vec<SessionId>,
    /// How many the store had already.
    pub known: usize,
    /// What the user should be told about where they went.
    pub notes: Vec<String>,
}

impl Bundler<'_> {
    /// Adds a bundle's or a backup's sessions. `dir` is where the command runs, and `workspace` is `--workspace`.
    pub fn import_bundle(&self, path: &Path, dir: &Path, workspace: Option<&Path>) -> Result<Unbundled> {
        // Cleanup would take snapshots whose sessions are still to come for unused.
        let _upkeep = self.base.lock_upkeep()?;
        let scratch = Scratch::new(self.base)?;
        copy_database(path, &Store::file_in(&scratch.dir))?;
        let unusable = |source| ImportError::Unusable { path: path.to_owned(), source };
        let from = Store::open_untrusted(&scratch.dir, MAX_FILE_BYTES).map_err(unusable)?;
        let contents = examine(&from, &self.base.store.db).map_err(unusable)?;

        let (here, _) = Locator::new(self.base).find_workspace(workspace.unwrap_or(dir))?;
        if locate::is_off_limits(&here) && workspace.is_some() {
            return Err(ImportError::OffLimits.into());
        }
        let is_bundle = bundle::is_sealed(&from.db)?;
        let chosen = choose(&contents.arrivals, &here, is_bundle || workspace.is_some());
        let mut outcome = Unbundled { known: contents.known, ..Unbundled::default() };
        for id in &contents.further_along {
            outcome.notes.push(format!(
                "Session {id} is here already and stays as it is. To replace it, first run: ckpt forget {id}"
            ));
        }
        for (index, arrival) in contents.arrivals.into_iter().enumerate() {
            if arrival.sessions.is_empty() {
                continue;
            }
            let workspace = if chosen == Some(index) {
                Registry::new(self.base).ensure_workspace(&here)?
            } else if arrival.is_own {
                self.own_workspace(&arrival.recorded.path)?
            } else {
                self.parked_workspace(&arrival.recorded.path, &mut outcome.notes)?
            };
            outcome.added.extend(arrival.sessions.iter().map(|session| session.id.clone()));
            let destination = Destination { base: self.base, from: &from, workspace: &workspace, is_bundle };
            if let Some(latest) = destination.receive(arrival)? {
                outcome.notes.push(format!(
                    "{} is empty. To fill it with the latest files, run this there: ckpt rewind {}@{}",
                    path_to_text(&workspace.path).escape_debug(),
                    latest.session,
                    latest.checkpoint
                ));
            }
        }
        Ok(outcome)
    }

    fn own_workspace(&self, recorded: &Path) -> Result<Workspace> {
        let identity = sys::identity(recorded);
        self.base.store.write(|tx| workspaces::ensure(tx, recorded, identity.as_deref()))
    }

    /// A workspace with no folder, since the path that a stranger recorded may be anything of the user's.
    fn parked_workspace(&self, recorded: &Path, notes: &mut Vec<String>) -> Result<Workspace> {
        let name = blake3::hash(recorded.as_os_str().as_encoded_bytes()).to_hex();
        let parked = sys::resolve(&self.base.store.dir).join("imported").join(&name[..8]);
        notes.push(format!(
            "The sessions recorded in {} have no folder yet. To give them one, run this in it: ckpt relink {}",
            path_to_text(recorded).escape_debug(),
            shlex::try_quote(&path_to_text(&parked)).unwrap_or_default()
        ));
        self.base.store.write(|tx| workspaces::ensure(tx, &parked, None))
    }
}

/// Copies a database, so that it cannot change once it is checked and SQLite writes nothing beside it.
fn copy_database(from: &Path, to: &Path) -> Result<()> {
    copy_file(from, to)?;
    // A store that was moved aside has its latest commits in its log.
    if log_of(from).is_file() {
        copy_file(&log_of(from), &log_of(to))?;
    }
    Ok(())
}

fn copy_file(from: &Path, to: &Path) -> Result<()> {
    let mut original = File::open(from).cannot("read", from)?;
    io::copy(&mut original, &mut sys::open_private(to)?).cannot("copy", from)?;
    Ok(())
}

/// Returns which of the file's workspaces becomes `here`. A backup, unless `is_meant`, only gives
/// this folder the sessions that name it.
fn choose(arrivals: &[Arrival], here: &Path, is_meant: bool) -> Option<usize> {
    if locate::is_off_limits(here) {
        return None;
    }
    if let Some(index) = only_one(arrivals, |recorded| recorded == here) {
        return Some(index);
    }
    if !is_meant {
        return None;
    }
    if arrivals.len() == 1 {
        return Some(0);
    }
    only_one(arrivals, |recorded| recorded.file_name() == here.file_name())
}

/// The index of the workspace whose recorded path fits, if no other's does.
fn only_one(arrivals: &[Arrival], fits: impl Fn(&Path) -> bool) -> Option<usize> {
    let mut fitting = (0..arrivals.len()).filter(|&index| fits(&arrivals[index].recorded.path));
    let first = fitting.next()?;
    if fitting.next().is_none() { Some(first) } else { None }
}
