//! Drops from a timeline what no remaining checkpoint can reach.
//!
//! Every held snapshot keeps its files, and each path's changes still lead from any of them to
//! the present. Between two of them, the changes that no session owns are joined into one.

use super::compact::Compactor;
use super::steps::{Guard, Pacer};
use crate::error::Result;
use crate::model::{Change, Owner, RelPath, Source, Workspace};
use crate::store::Db;
use crate::store::upkeep::removal;
use crate::store::upkeep::timeline::{self, Held};

impl Compactor<'_> {
    /// Trims a workspace's timeline, or removes the workspace if no session needs it.
    pub(super) fn trim(&self, workspace: &Workspace) -> Result<()> {
        let (db, id, guard) = (&self.base.store.db, workspace.id, Guard::Timeline(workspace));
        if removal::is_abandoned(db, id)? {
            Pacer::new(self.base)
                .repeat(guard, |db| removal::retire_if_unused(db, workspace).map(|()| false))?;
        }
        if removal::is_retired(db, id)? {
            Pacer::new(self.base).repeat(Guard::Nobody, |db| removal::dismantle(db, id))?;
            // Ids are never reused, so nobody will take this lock again.
            let _ = std::fs::remove_file(self.base.workspace_lock_file(workspace));
            return Ok(());
        }
        let held = self.base.store.read(|db| Held::of(db, id, &[]))?;
        let paths = Vec::from_iter(held.paths_to_trim(db)?);
        Pacer::new(self.base).in_steps(guard, paths, |db, path| trim_changes(db, id, &held, &path))?;
        let mut unseen = Vec::new();
        timeline::each_version(db, id, |version| unseen.extend(Some(version).filter(|it| !held.shows(it))))?;
        Pacer::new(self.base)
            .in_steps(guard, unseen, |db, version| timeline::delete_version(db, id, &version))?;
        Pacer::new(self.base)
            .in_steps(guard, held.spare_snapshots(db)?, |db, spare| timeline::delete_snapshot(db, id, spare))
    }
}

fn trim_changes(db: &Db, workspace: i64, held: &Held, path: &RelPath) -> Result<()> {
    let history = timeline::ownerless_changes(db, workspace, path)?;
    let (unreachable, rest) = history.split_at(history.partition_point(|it| !held.any_before(it.snapshot)));
    timeline::replace_changes(db, workspace, unreachable, None)?;
    // Joining across a time outside capture would turn what is not known into a change.
    let are_adjacent =
        |a: &Change, b: &Change| a.new.left_out().is_none() && !held.any_in(a.snapshot, b.snapshot);
    rest.chunk_by(are_adjacent)
        .filter(|run| run.len() > 1)
        .try_for_each(|run| timeline::replace_changes(db, workspace, run, join(run)))
}

/// Returns the one change that does what `run` does, unless that is nothing.
fn join(run: &[Change]) -> Option<Change> {
    let (old, last) = (run.first()?.old, run.last()?);
    // A rewind may take back the user's edits, so only what is wholly theirs goes by their name.
    let source = run.iter().map(|change| change.owner.source).find(|source| *source != Source::User);
    let owner = Owner { source: source.unwrap_or(Source::User), ..Owner::USER };
    let is_nothing = old == last.new || old.left_out().and(last.new.left_out()).is_some();
    (!is_nothing).then(|| Change { old, owner, ..last.clone() })
}
