//! Searches all stored content for a text that is to be forgotten.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use crate::base::Base;
use crate::error::Result;
use crate::model::BlobId;
use crate::store::{Db, check, reader};
use crate::upkeep::secret::Secret;

/// How many blobs are searched in one view of the store.
const BLOBS_PER_ROUND: usize = 4096;

/// A search of all content, which can be carried on as more arrives.
pub struct Search {
    secret: Secret,
    /// The last blob that has been searched.
    last: Option<BlobId>,
    whole: BTreeSet<BlobId>,
    cut: BTreeSet<BlobId>,
    met_damage: bool,
}

/// What the search of one blob found, if anything.
enum Finding {
    Whole,
    Cut,
    Unreadable,
}

impl Search {
    pub(super) fn new(secret: Secret) -> Self {
        Self { secret, last: None, whole: BTreeSet::new(), cut: BTreeSet::new(), met_damage: false }
    }

    pub(super) fn secret(&self) -> &Secret {
        &self.secret
    }

    /// The blobs that hold the text.
    pub(super) fn whole(&self) -> impl Iterator<Item = BlobId> {
        self.whole.iter().copied()
    }

    /// Also those that hold only what a cut left of it, which counts in a transcript's line but not in a file.
    pub(super) fn whole_or_cut(&self) -> impl Iterator<Item = BlobId> {
        self.whole.union(&self.cut).copied()
    }

    /// Whether some content could not be searched.
    pub(super) fn met_damage(&self) -> bool {
        self.met_damage
    }

    /// Searches the blobs that have arrived since the last time. A big file is searched whole.
    pub(super) fn carry_on(&mut self, base: &Base) -> Result<()> {
        let blobs = check::blobs_after(&base.store.db, self.last, None)?;
        let mut done = 0;
        for round in blobs.chunks(BLOBS_PER_ROUND) {
            let findings = base.store.read(|db| self.look_into(db, round))?;
            for (&blob, finding) in round.iter().zip(findings) {
                match finding {
                    Some(Finding::Whole) => {
                        self.whole.insert(blob);
                    }
                    Some(Finding::Cut) => {
                        self.cut.insert(blob);
                    }
                    Some(Finding::Unreadable) => self.met_damage = true,
                    None => {}
                }
                self.last = Some(blob);
            }
            done += round.len();
            (base.progress)(done as u64, blobs.len() as u64);
        }
        Ok(())
    }

    fn look_into(&self, db: &Db, blobs: &[BlobId]) -> Result<Vec<Option<Finding>>> {
        let slots: Vec<_> = blobs.iter().map(|_| OnceLock::new()).collect();
        reader::each(db, blobs, |(), index, bytes| {
            let finding = match bytes {
                Ok(bytes) if self.secret.is_in(bytes) => Finding::Whole,
                Ok(bytes) if self.secret.is_cut_in(bytes) => Finding::Cut,
                Ok(_) => return Ok(()),
                Err(_) => Finding::Unreadable,
            };
            slots[index].get_or_init(|| finding);
            Ok(())
        })?;
        Ok(slots.into_iter().map(OnceLock::into_inner).collect())
    }
}
