//! Gathers the changes since a snapshot, and has those that are chosen taken back.

use super::Request;
use crate::error::{Error, Result};
use crate::model::*;
use crate::ops::Ckpt;
use crate::ops::plan::Plan;
use crate::ops::take_back::TakeBack;
use crate::store::{changes, snapshots, versions};

impl Ckpt {
    pub(super) fn take_back<'a>(
        &'a self,
        session: &'a Session,
        request: &Request,
        owns: &'a dyn Fn(&Change) -> bool,
        takes: &'a dyn Fn(&Change) -> bool,
        since: SnapshotId,
    ) -> TakeBack<'a> {
        let current_dir =
            RelPath::within(&session.workspace.path, &crate::workspace::os::resolve(&request.dir));
        TakeBack {
            store: &self.store,
            session,
            owns,
            takes,
            since,
            on_conflict: request.on_conflict,
            current_dir,
        }
    }

    /// Plans taking back those changes after `since` that `takes`, which is told if they are the session's.
    pub(super) fn plan_files(
        &self,
        plan: &mut Plan,
        request: &Request,
        since: SnapshotId,

        takes: &dyn Fn(&Change, bool) -> bool,
    ) -> Result<()> {
        let (db, session) = (&self.store.db, plan.session.clone());
        let workspace = &session.workspace;
        let paths: Vec<RelPath> =
            request.paths.iter().map(|path| workspace.path_of(&request.dir, path)).collect::<Result<_>>()?;
        let mut changes = changes::between(db, workspace.id, since, SnapshotId::LATEST)?;
        changes.retain(|change| change.path.is_selected_by(&paths));
        for path in paths
            .iter()
            .filter(|path| !path.is_root() && !changes.iter().any(|change| change.path.below(path).is_some()))
        {
            match versions::state_at(db, workspace.id, path, SnapshotId::LATEST)? {
                State::Absent => {
                    return Err(Error::new(format!(
                        "{path} exists neither now nor at checkpoint {}",
                        plan.target
                    ))
                    .with_hint("check the name; paths are relative to the current folder"));
                }
                State::LeftOut(reason) => {
                    return Err(Error::new(format!(
                        "{path} was never captured, as it is {}",
                        reason.describe()
                    ))
                    .with_hint("`ckpt status` lists what is left out"));
                }
                _ => {}
            }
        }
        let inherited = changes::inherited(db, &session.id, since)?;
        let owns = |change: &Change| {
            change.owner.session.as_ref() == Some(&session.id)
                || !inherited.is_empty() && inherited.contains(&(change.snapshot, change.path.clone()))
        };
        let takes = |change: &Change| takes(change, owns(change));

        let moves = snapshots::that_moved_head(db, workspace.id, since)?;
        let pulled = changes
            .iter()
            .find(|change| {
                moves.contains(&change.snapshot)
                    && matches!(change.owner.source, Source::Agent | Source::Unsure)
                    && change.old.left_out().or(change.new.left_out()).is_none()
                    && takes(change)
            })
            .cloned();
        plan.files = self.take_back(&session, request, &owns, &takes, since).files(changes)?;
        plan.snapshot = Some(SnapshotId::LATEST);
        self.check_head(plan, since, pulled)?;
        self.check_ignore_rules(plan)
    }
}
