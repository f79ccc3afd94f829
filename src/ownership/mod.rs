//! Keeps a workspace's claims. The [`rule`] decides, and a [`Ledger`] carries its decisions to the store.

mod claims;
mod file_times;
mod moments;
mod rule;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use claims::{CallNumber, CallReach, Happening, Reporter};
pub use rule::{Facts, owner_of};

use crate::error::Result;
use crate::model::{Claim, ClaimKind, Correction, RelPath, SnapshotId, Source, Time, Workspace, WorkspaceId};
use crate::store::{self, Db, Tx, changes};
use crate::sys;

/// A workspace's claims in memory. Nothing is written until it is saved, so a preview can use it too.
#[derive(Clone)]
pub struct Ledger {
    workspace: WorkspaceId,
    stored: Vec<Claim>,
    claims: Vec<Claim>,
    corrections: Vec<Correction>,
    now: Time,
}

impl Ledger {
    /// Reads the claims as they are stored.
    pub fn load(db: &Db, workspace: &Workspace, now: Time) -> Result<Self> {
        let stored = store::claims::on(db, workspace.id)?;
        Ok(Self { workspace: workspace.id, claims: stored.clone(), stored, corrections: Vec::new(), now })
    }

    /// Reads the claims, and gives up on those whose process has ended.
    pub fn load_checked(db: &Db, workspace: &Workspace, now: Time) -> Result<Self> {
        let mut ledger = Self::load(db, workspace, now)?;
        let processes = ledger.claims.iter().filter_map(|claim| claim.process.clone());
        let dead = processes.filter(|process| !sys::is_alive(process)).collect();
        ledger.apply(&Happening::ProcessesChecked { dead });
        Ok(ledger)
    }

    /// The claims that stand, oldest first.
    pub fn claims(&self) -> &[Claim] {
        &self.claims
    }

    /// The same, where the claim of a call that has ended has the paths which that call changed.
    pub fn claims_with_paths(&self, db: &Db) -> Result<Vec<Claim>> {
        let mut claims = self.claims.clone();
        for claim in claims.iter_mut().filter(|claim| claim.kind == ClaimKind::Afterwards) {
            claim.paths = Some(changes::paths_of(db, self.workspace, claim)?);
        }
        Ok(claims)
    }

    pub fn apply(&mut self, happening: &Happening) {
        let outcome = claims::advance(std::mem::take(&mut self.claims), happening, self.now);
        self.claims = outcome.claims;
        self.corrections.extend(outcome.corrections);
    }

    /// Whether saving it would write anything.
    pub fn has_news(&self) -> bool {
        self.claims != self.stored || !self.corrections.is_empty()
    }

    /// Returns the stored changes that get another source when it is saved.
    pub fn corrected_changes(&self, db: &Db) -> Result<HashMap<(SnapshotId, RelPath), Source>> {
        let mut corrected = HashMap::new();
        for correction in &self.corrections {
            for change in changes::credited(db, self.workspace, correction)? {
                corrected.entry(change).or_insert(correction.source);
            }
        }
        Ok(corrected)
    }

    /// Writes what differs from when it was loaded. Claims that others have added since stay.
    pub fn save(&self, tx: &Tx) -> Result<()> {
        for ((snapshot, path), source) in self.corrected_changes(tx)? {
            changes::correct(tx, self.workspace, snapshot, &path, source)?;
        }
        for stored in &self.stored {
            match self.claims.iter().find(|claim| claim.id == stored.id) {
                None => store::claims::remove(tx, stored)?,
                Some(claim) if claim != stored => store::claims::update(tx, claim)?,
                Some(_) => {}
            }
        }
        for claim in self.claims.iter().filter(|claim| claim.id.is_none()) {
            store::claims::insert(tx, self.workspace, claim)?;
        }
        Ok(())
    }
}
