//! Takes the snapshots that some events need, in each of a session's workspaces.

use std::time::{Duration, Instant};

use super::Recorder;
use super::needs::Needs;
use super::sites::Site;
use crate::agents::abilities::Process;
use crate::error::Result;
use crate::model::{Session, SnapshotId};
use crate::ownership::Ledger;
use crate::snapshot::{Claims, LockedWorkspace, SnapshotOptions};

/// How long a tool call waits for a snapshot when the one before has failed already.
const RETRY_TIME: Duration = Duration::from_secs(2);

/// A site that is ready for the events to be written.
pub struct Ready<'a> {
    pub site: Site,
    pub needs: Needs,
    /// `None` if the events needed none.
    pub snapshot: Option<Result<SnapshotId>>,
    /// It outlives the events' transaction, so that no scan comes between a snapshot and its claims.
    pub lock: Option<LockedWorkspace<'a>>,
}

impl Ready<'_> {
    pub fn snapshot_taken(&self) -> Option<SnapshotId> {
        self.snapshot.as_ref()?.as_ref().ok().copied()
    }
}

impl<'a> Recorder<'a> {
    /// Takes the snapshots. One that fails does not fail the events.
    pub(super) fn get_ready(
        &self,
        session: &Session,
        sites: Vec<Site>,
        mid_turn: bool,
    ) -> Result<Vec<Ready<'a>>> {
        let needs = Needs::of_each(self, session, &sites, mid_turn)?;
        let mut all = Vec::new();
        for (site, needs) in sites.into_iter().zip(needs) {
            all.push(Ready { site, needs, snapshot: None, lock: None });
        }
        // Everyone locks in one order, so that no two wait for each other.
        let mut in_need: Vec<&mut Ready> = all.iter_mut().filter(|ready| ready.needs.snapshot).collect();
        in_need.sort_by_key(|ready| ready.site.workspace.id);
        for ready in in_need {
            ready.snapshot = Some(self.take_snapshot(ready));
        }
        Ok(all)
    }

    fn take_snapshot(&self, ready: &mut Ready<'a>) -> Result<SnapshotId> {
        let Ready { site, needs, lock, .. } = ready;
        let mut deadline = self.options.deadline;
        if needs.failed_before && !self.has_prompt() {
            deadline = deadline.map(|deadline| deadline.min(Instant::now() + RETRY_TIME));
        }
        let locked = lock.insert(LockedWorkspace::new(self.base, &site.workspace, deadline)?);
        let mut ledger = Ledger::load_checked(&self.base.store.db, &site.workspace, self.now)?;
        for happening in &needs.happenings {
            ledger.apply(happening);
        }
        let stake = site.stake.clone().unwrap_or_default();
        let can_be_observed = stake.is_anywhere && self.abilities.process != Process::Relays;
        locked.snapshot(&SnapshotOptions {
            deadline,
            reach: needs.reach,
            wanted: stake.edited.into_iter().collect(),
            named: stake.named,
            is_prompt: self.has_prompt(),
            observe: if can_be_observed { self.caller.pid } else { None },
            claims: Claims::SettleFrom(ledger),
            ..SnapshotOptions::default()
        })
    }
}
