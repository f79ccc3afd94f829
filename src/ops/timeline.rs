//! Adds what a scan found to a workspace's timeline, giving each change its owner.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use super::Ckpt;
use crate::error::Result;
use crate::model::{
    self, Change, Claim, ClaimKind, GitHead, LeftOut, Mark, Owner, RelPath, SnapshotId, Source, State, Time,
    Transition, Workspace,
};
use crate::store::snapshots::{self, Snapshot};
use crate::store::{Db, changes, checkpoints, claims, listings, rewinds, sessions, versions, workspaces};
use crate::workspace::rules::{Exceptions, Verdict};
use crate::workspace::scan::Changed;
use crate::workspace::{apply, os};

/// About as many rows as one transaction writes in 100 ms.
const ROWS_PER_TRANSACTION: usize = 20_000;

/// File times lag the wall clock by a tick.
const CLOCK_SLACK: Duration = Duration::from_millis(50);

/// One snapshot on its way into the store.
pub struct Timeline<'a> {
    ckpt: &'a Ckpt,
    workspace: i64,
    root: &'a std::path::Path,
    /// A call that waited for permission, and when it began to run.
    pub late_start: Option<&'a (Claim, Time)>,
    exceptions: &'a Exceptions,
    last: Option<Snapshot>,
    /// The last complete snapshot. Until there is one, nothing counts as a change.
    baseline: Option<SnapshotId>,
    next: Snapshot,
    claims: Vec<Claim>,
    /// The rewind that is being applied, and what it writes.
    rewind: Option<(Owner, HashMap<RelPath, Transition>)>,
    suspects: Vec<(RelPath, State, Time)>,
    /// What a name without a row counted as at the baseline, by folder.
    unrecorded: HashMap<RelPath, State>,
    differs: bool,
}

impl<'a> Timeline<'a> {
    pub fn new(
        ckpt: &'a Ckpt,
        workspace: &'a Workspace,
        last: Option<Snapshot>,
        head: GitHead,
        claims: Vec<Claim>,
        exceptions: &'a Exceptions,
    ) -> Result<Self> {
        let baseline = match &last {
            Some(last) if last.complete => Some(last.id),
            _ => snapshots::last_complete(&ckpt.store.db, workspace.id)?,
        };
        Ok(Self {
            ckpt,
            workspace: workspace.id,
            root: &workspace.path,
            late_start: None,
            exceptions,
            baseline,
            next: Snapshot {
                id: SnapshotId(last.as_ref().map_or(1, |last| last.id.0 + 1)),
                complete: false,
                head,
            },
            differs: last.as_ref().is_none_or(|last| !last.complete),
            last,
            claims,
            rewind: None,
            suspects: Vec::new(),
            unrecorded: HashMap::new(),
        })
    }

    /// Has these writes checked against the times of earlier checkpoints, which trusted a watcher.
    pub fn suspect(&mut self, rewritten: Vec<(RelPath, State, Time)>) {
        self.suspects = rewritten;
    }

    /// Commits each folder together with its listing, and returns the snapshot that is now current.
    pub fn commit(&mut self, changed: &[Changed], complete: bool) -> Result<SnapshotId> {
        let moved_head = self.last.as_ref().is_some_and(|last| last.head != self.next.head);
        let spent: Vec<Claim> = self
            .claims
            .iter()
            .filter(|claim| complete && (claim.lost || claim.kind == ClaimKind::Gap))
            .cloned()
            .collect();
        self.differs |= moved_head || !complete;
        let mut rest = changed;
        while self.differs || !rest.is_empty() || !spent.is_empty() {
            let mut rows = 0;
            let count = rest
                .iter()
                .take_while(|folder| (rows < ROWS_PER_TRANSACTION, rows += folder.states.len() + 1).0)
                .count();
            let batch = rest.split_off(..count).unwrap_or_default();
            let first = batch.len() + rest.len() == changed.len();
            self.differs |= !rest.is_empty();
            self.next.complete = complete && rest.is_empty();
            self.ckpt.store.write(|db| {
                if first && self.baseline.is_some() {
                    self.load_owners(db)?;
                }
                batch.iter().try_for_each(|folder| self.add_folder(db, folder))?;
                if self.differs {
                    snapshots::save(db, self.workspace, &self.next, moved_head)?;
                }
                spent.iter().filter(|_| rest.is_empty()).try_for_each(|claim| claims::remove(db, claim))
            })?;
            if rest.is_empty() {
                break;
            }
        }
        Ok(self.baseline.filter(|_| !self.differs).unwrap_or(self.next.id))
    }

    fn load_owners(&mut self, db: &Db) -> Result<()> {
        for claim in self.claims.iter_mut().filter(|claim| claim.kind == ClaimKind::Afterwards) {
            claim.paths = Some(changes::paths_of(db, claim)?);
        }
        if let Some(rewind) = rewinds::unfinished(db, self.workspace)? {
            let writes = rewinds::journaled(db, self.workspace, rewind.id)?
                .into_iter()
                .map(|write| (write.path.clone(), write));
            let owner = Owner {
                source: Source::Rewind,
                session: Some(rewind.session),
                rewind: Some(rewind.id),
                ..Owner::USER
            };
            self.rewind = Some((owner, writes.collect()));
        }
        self.mark_stale_checkpoints(db)
    }

    /// A write that is older than a checkpoint, and is only found now, escaped the watcher.
    fn mark_stale_checkpoints(&mut self, db: &Db) -> Result<()> {
        if self.suspects.is_empty() {
            return Ok(());
        }
        let newest = sessions::last_activity(db, self.workspace)?;
        for (path, state, written) in std::mem::take(&mut self.suspects) {
            let Some(since) = written.plus(CLOCK_SLACK).filter(|since| Some(*since) < newest) else {
                continue;
            };
            let recorded = versions::recorded(db, self.workspace, &path, SnapshotId::LATEST)?;
            if recorded.is_some_and(|old| old != state && old.left_out().is_none()) {
                let problem = format!(
                    "it holds an older version of {path}, which was written in a way that the watcher cannot see"
                );
                if let Some(session) = checkpoints::mark_stale(db, self.workspace, since, &problem)?.pop() {
                    self.claims.push(Claim {
                        paths: Some(BTreeSet::from([path])),
                        ..Claim::new(&session, ClaimKind::Gap, None)
                    });
                }
            }
        }
        Ok(())
    }

    fn add_folder(&mut self, db: &Db, folder: &Changed) -> Result<()> {
        listings::put(
            db,
            self.workspace,
            &folder.path,
            &folder.listing.to_bytes(),
            folder.listing.is_unsettled(),
        )?;
        for slot in folder.listing.slots.iter().filter(|slot| slot.verdict == Verdict::TakeIgnored) {
            let path = folder.path.join(slot.name.to_bytes());
            workspaces::mark(db, self.workspace, Mark::Ignored, &path)?;
            if self.exceptions.wanted.contains(&path) {
                workspaces::mark(db, self.workspace, Mark::Wanted, &path)?;
            }
        }
        folder.states.iter().try_for_each(|(path, state)| self.add(db, path, *state))
    }

    fn add(&mut self, db: &Db, path: &RelPath, new: State) -> Result<()> {
        let (workspace, id) = (self.workspace, self.next.id);
        let recorded = if self.last.is_some() {
            versions::recorded(db, workspace, path, SnapshotId::LATEST)?
        } else {
            None
        };
        if recorded.unwrap_or(State::Absent) == new {
            return Ok(());
        }
        self.differs = true;
        if let Some(old) = recorded {
            versions::close(db, workspace, path, id)?;
            if old.is_folder() && !new.is_folder() {
                listings::remove_tree(db, workspace, path)?;
                for (inner, old) in versions::below(db, workspace, path, SnapshotId::LATEST)? {
                    versions::close(db, workspace, &inner, id)?;
                    self.log(db, inner, old, new.left_out().map_or(State::Absent, State::LeftOut))?;
                }
            }
            // It is private from now on, even once the rule and these versions are gone.
            if [old, new].contains(&State::LeftOut(LeftOut::Ignored)) && old.mode().or(new.mode()).is_some() {
                workspaces::mark(db, workspace, Mark::Ignored, path)?;
            }
        }
        if new != State::Absent {
            versions::open(db, workspace, path, id, new)?;
        }
        let Some(baseline) = self.baseline else { return Ok(()) };
        let folder = path.parent();
        let old = match recorded.or_else(|| self.unrecorded.get(&folder).copied()) {
            Some(old) => old,
            None => {
                let old = versions::unrecorded_in(db, workspace, &folder, baseline)?;
                *self.unrecorded.entry(folder).or_insert(old)
            }
        };
        self.log(db, path.clone(), old, new)
    }

    fn log(&self, db: &Db, path: RelPath, old: State, new: State) -> Result<()> {
        if self.baseline.is_none() || old.left_out().is_some() && new.left_out().is_some() {
            return Ok(());
        }
        // A rewind that crashed may have restored a rule that hides its other files.
        let is_hidden = new == State::LeftOut(LeftOut::Ignored);
        let mut owner = match &self.rewind {
            Some((owner, writes))
                if writes.get(&path).is_some_and(|write| is_hidden || apply::can_leave(write, new)) =>
            {
                owner.clone()
            }
            _ => model::owner_of(&path, &self.claims),
        };
        if let Some((claim, began)) = self.late_start
            && (owner.source, owner.session.as_ref(), owner.prompt, owner.step)
                == (Source::Agent, Some(&claim.session), claim.prompt, claim.step)
            && self.changed_before(db, &path, *began)?
        {
            owner.source = Source::Unsure;
        }
        changes::insert(db, self.workspace, &Change { snapshot: self.next.id, path, old, new, owner })
    }

    /// Whether the file system's own times show that `path` had become what it is by `time`.
    fn changed_before(&self, db: &Db, path: &RelPath, time: Time) -> Result<bool> {
        let changed_at =
            |path: &RelPath| rustix::fs::lstat(self.root.join(path)).ok().map(|stat| os::changed_at(&stat));
        // A removal shows in the folder above, and so does the move of a whole folder.
        let mut latest = changed_at(path);
        for folder in path.ancestors().chain([RelPath::ROOT]) {
            let before =
                self.baseline.map(|id| versions::recorded(db, self.workspace, &folder, id)).transpose()?;
            if latest.is_some() && (folder.is_root() || before.flatten().is_some()) {
                break;
            }
            latest = latest.max(changed_at(&folder));
        }
        Ok(latest.is_some_and(|latest| latest < time))
    }
}
