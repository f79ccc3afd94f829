//! Turns each way back into a [`Plan`]: rewind, revert, undo, redo and continue.

mod files;
mod request;
mod reversal;
mod turns;
mod warnings;

use std::collections::HashSet;
use std::fmt::Display;

pub use request::{Request, Restore, Way};

use super::plan::{OnConflict, Plan};
use super::snapshot::SnapshotOptions;
use super::{Ckpt, WorkspaceLock};
use crate::error::{Error, Result};
use crate::model::*;
use crate::store::{rewinds, sessions};

/// What every command says while a rewind is half done.
pub const UNFINISHED: &str = "a rewind was interrupted, so only some of its files are restored. \
    `ckpt rewind --continue` finishes it, and `ckpt undo` takes it back";

impl Ckpt {
    /// Works out what `request` would do now, and changes no file.
    pub fn plan(&self, request: &Request) -> Result<Plan> {
        self.plan_locked(&self.lock_for(request)?, request, HashSet::new())
    }

    pub(super) fn lock_for(&self, request: &Request) -> Result<WorkspaceLock> {
        let (Way::Rewind { session, .. } | Way::Revert { session, .. }) = &request.way else {
            return self.lock(&self.workspace(&request.dir)?, None);
        };
        let (here, known) = self.find_workspace(&request.dir)?;
        if request.writes_files() && known.as_ref().map(|known| known.id) != Some(session.workspace.id) {
            let there = session.workspace.path.display();
            if !session.workspace.path.exists() {
                let point = match &request.way {
                    Way::Rewind { to, .. } => to.to_string(),
                    _ => "N".into(),
                };
                let path = path_to_text(&session.workspace.path);
                let dir = shlex::try_quote(&path).map_err(Error::new)?;
                return Err(Error::new(format!(
                    "the folder of session {}, {there}, is gone",
                    session.label()
                ))
                .with_hint(format!(
                    "`mkdir -p {dir} && ckpt -C {dir} rewind {}@{point} --exact` brings its files back; \
                         if it was moved here, run `ckpt relink {dir}`",
                    session.id
                )));
            }
            return Err(Error::new(format!(
                "session {} belongs to {there}, not to {}",
                session.label(),
                here.display()
            ))
            .with_hint(format!(
                "run it there, or add `-C {there}`; if that folder was moved here, run `ckpt relink {there}`"
            )));
        }
        self.lock(
            &known
                .filter(|known| known.id == session.workspace.id)
                .unwrap_or_else(|| session.workspace.clone()),
            None,
        )
    }

    /// Takes a snapshot, and plans from it.
    pub(super) fn plan_locked(
        &self,
        lock: &WorkspaceLock,
        request: &Request,
        reread: HashSet<RelPath>,
    ) -> Result<Plan> {
        if let Way::Rewind { session, .. } | Way::Revert { session, .. } = &request.way {
            let session = sessions::get(&self.store.db, &session.id)?;
            if !session.is_open() {
                self.abandon_turn(&session)?;
            }
        }
        let mut wanted: Vec<RelPath> = reread.iter().cloned().collect();
        // A rewind that crashed may have restored a rule that hides its other files.
        wanted.extend(self.unfinished_writes(&lock.workspace)?.into_iter().map(|write| write.path));
        let mut options = SnapshotOptions { urgent: true, wanted, reread, ..Default::default() };
        let (snapshot, mut plan) = match self.snapshot(lock, &options) {
            Ok(snapshot) => (Some(snapshot), self.plan_from_last_snapshot(&lock.workspace, request)?),
            // Where no file is written, the conversation can go back without one.
            Err(error) => match self.plan_from_last_snapshot(&lock.workspace, request) {
                Ok(plan) if plan.snapshot.is_none() => (None, plan),
                Err(unprotected) if matches!(request.way, Way::Rewind { .. }) => return Err(unprotected),
                _ => {
                    return Err(
                        error.context("nothing was changed, because the present could not be saved first")
                    );
                }
            },
        };
        plan.snapshot = snapshot;
        // An ignored path can be written once the store holds it, or knows it to be absent.
        let may_overwrite = request.on_conflict == OnConflict::Overwrite
            || !matches!(request.way, Way::Rewind { .. } | Way::Revert { .. });
        let is_absent = |path: &RelPath| lock.workspace.path.join(path).symlink_metadata().is_err();
        let known = options.wanted.len();
        options.wanted.extend(plan.files.ignored.drain(..).filter(|path| may_overwrite || is_absent(path)));
        if options.wanted.len() > known {
            let snapshot = self.snapshot(lock, &options)?;
            plan =
                Plan { snapshot: Some(snapshot), ..self.plan_from_last_snapshot(&lock.workspace, request)? };
        }
        Ok(plan)
    }

    /// Returns the journal of the workspace's unfinished rewind, sorted by path.
    pub(super) fn unfinished_writes(&self, workspace: &Workspace) -> Result<Vec<Transition>> {
        let Some(rewind) = rewinds::unfinished(&self.store.db, workspace.id)? else { return Ok(Vec::new()) };
        let mut writes = rewinds::journaled(&self.store.db, workspace.id, rewind.id)?;
        writes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(writes)
    }

    /// Plans without looking at the disk. The plan has a snapshot only if it depends on one.
    pub(crate) fn plan_from_last_snapshot(&self, workspace: &Workspace, request: &Request) -> Result<Plan> {
        let unfinished = rewinds::unfinished(&self.store.db, workspace.id)?;
        let mut plan = match (&request.way, unfinished) {
            (Way::Continue, Some(rewind)) => self.plan_continue(request, rewind)?,
            (Way::Continue, None) => {
                return Err(Error::new("no rewind is waiting to be finished")
                    .with_hint("`ckpt log` shows where the session stands"));
            }
            (Way::Undo, Some(rewind)) => self.plan_rescue(request, rewind)?,
            (_, Some(_)) => {
                return Err(Error::new("an earlier rewind was interrupted")
                    .with_hint("`ckpt rewind --continue` finishes it, and `ckpt undo` takes it back"));
            }
            (Way::Rewind { session, to, restore }, None) => {
                self.plan_rewind(request, session, to, *restore)?
            }
            (Way::Revert { session, turns }, None) => self.plan_revert(request, session, turns)?,
            (Way::Undo, None) => self.plan_reversal(
                request,
                RewindKind::Undo,
                self.latest_reversible(workspace, RewindKind::Undo)?,
            )?,
            (Way::Redo, None) => self.plan_reversal(
                request,
                RewindKind::Redo,
                self.latest_reversible(workspace, RewindKind::Redo)?,
            )?,
        };
        plan.on_conflict = request.on_conflict;
        plan.dangers.extend(self.running_turn(&plan.session)?);
        self.check_other_sessions(&mut plan)?;
        if request.force {
            plan.warnings.append(&mut plan.dangers);
        }
        Ok(plan)
    }
}

/// Names the first few of a list, and counts the rest.
pub fn some_of(items: impl ExactSizeIterator<Item = impl Display>) -> String {
    const SHOWN: usize = 5;
    let rest = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    if rest == 0 { shown } else { format!("{shown} and {rest} more") }
}
