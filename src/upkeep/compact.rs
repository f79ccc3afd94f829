//! Gives space back: frees unused content, packs the rest tighter, and shrinks the file.

use std::sync::OnceLock;

use super::room;
use super::steps::{Guard, Pacer};
use crate::base::Base;
use crate::error::{Error, Result};
use crate::history::bundle::Bundler;
use crate::history::search::Searcher;
use crate::model::{BlobId, SnapshotId};
use crate::store::content::FRAME_BYTES;
use crate::store::upkeep::content::{self, Frame, Freed};
use crate::store::upkeep::{Memo, removal, space};
use crate::store::{reader, snapshots};
use crate::sys;

/// How many plain bytes are compressed between two writes, which bounds the memory.
const ROUND_BYTES: usize = 8 << 20;

/// Packing needs room before it gives any back, so it waits for this much free disk.
const ROOM_TO_PACK: u64 = 64 << 20;

/// Frees what no session needs, and packs the rest more tightly.
pub struct Compactor<'a> {
    pub(super) base: &'a Base,
}

impl<'a> Compactor<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Frees all that no session uses, and finishes a `forget`. The caller holds the upkeep lock.
    pub(super) fn reclaim(&self) -> Result<()> {
        let db = &self.base.store.db;
        Bundler::new(self.base).remove_stale_scratch()?;
        let forgetting = Memo::Forgetting.is_set(db)?;
        // One busy workspace is no reason to leave the others as they are.
        let trimmed: Vec<_> = removal::workspaces(db)?.iter().map(|workspace| self.trim(workspace)).collect();
        let mut damaged = self.free_unused()?;
        Pacer::new(self.base).in_steps(
            Guard::Nobody,
            content::stale_line_counts(db)?,
            content::delete_line_count,
        )?;
        Pacer::new(self.base).repeat(Guard::Nobody, space::shrink)?;

        let has_room = sys::free_bytes(&self.base.store.dir)? > ROOM_TO_PACK;
        if has_room && !forgetting {
            removal::workspaces(db)?.iter().try_for_each(|workspace| self.make_deltas(workspace.id))?;
        }
        if has_room || forgetting {
            damaged += self.repack(forgetting)?;
            Pacer::new(self.base).repeat(Guard::Nobody, space::shrink)?;
        }
        Pacer::new(self.base).fold_log()?;
        if forgetting {
            Searcher::new(self.base).discard_search_index()?;
        } else {
            Searcher::new(self.base).prune_search_index()?;
        }
        trimmed.into_iter().collect::<Result<()>>()?;
        if forgetting {
            self.wipe()?;
        }
        if damaged > 0 {
            return Err(Error::damaged("some content cannot be read, and was left as it is"));
        }
        Ok(())
    }

    /// Returns how many blobs have to stay because of damage.
    fn free_unused(&self) -> Result<usize> {
        let (mut blobs, mut damaged) = (content::unused(&self.base.store.db)?, 0);
        while !blobs.is_empty() {
            Pacer::new(self.base).in_steps(Guard::Content, std::mem::take(&mut blobs), |db, blob| {
                match content::free(db, blob)? {
                    Freed::Done(chunks) => blobs.extend(chunks),
                    Freed::Damaged => damaged += 1,
                }
                Ok(())
            })?;
        }
        Ok(damaged)
    }

    /// Turns each version that was replaced since the last time into a delta against its successor.
    fn make_deltas(&self, workspace: i64) -> Result<()> {
        let (db, memo) = (&self.base.store.db, Memo::Compacted(workspace));
        let since = memo.get(db)?.unwrap_or(SnapshotId(i64::MIN));
        let Some(until) = snapshots::last_complete(db, workspace)?.filter(|until| *until > since) else {
            return Ok(());
        };
        let replaced = content::replaced_versions(db, workspace, since)?;
        for round in self.rounds(&replaced, |pair| pair.bytes) {
            let blobs: Vec<BlobId> = round.iter().flat_map(|pair| [pair.old, pair.new]).collect();
            let mut deltas = Vec::new();
            for (pair, contents) in round.iter().zip(self.read_readable(&blobs)?.as_chunks().0) {
                // Damage is for `check` to report. Such a version just stays as it is.
                if let [Some(old), Some(new)] = contents {
                    deltas.push(Frame::new(vec![pair.old], old, Some(pair.new), new)?);
                }
            }
            Pacer::new(self.base).in_steps(Guard::Content, deltas, |db, delta| delta.store_if_better(db))?;
        }
        self.base.store.write(|db| memo.set(db, until))
    }

    /// Joins small frames, and leaves dead bytes behind. Returns how many blobs cannot be read.
    fn repack(&self, any_dead: bool) -> Result<usize> {
        let (db, mut damaged) = (&self.base.store.db, 0);
        let loose = content::loosely_packed(db, any_dead)?;
        let groups = batches(&loose, FRAME_BYTES, |(_, size)| *size);
        for round in self.rounds(&groups, |group| group.iter().map(|(_, size)| size).sum()) {
            let blobs: Vec<BlobId> = round.iter().copied().flatten().map(|(blob, _)| *blob).collect();
            let mut contents = blobs.iter().zip(self.read_readable(&blobs)?);
            let mut packed = Vec::new();
            for group in round {
                let readable =
                    contents.by_ref().take(group.len()).filter_map(|(blob, bytes)| Some((*blob, bytes?)));
                let (members, plain): (Vec<_>, Vec<_>) = readable.unzip();
                damaged += group.len() - members.len();
                if !members.is_empty() {
                    packed.push(Frame::new(members, &plain.concat(), None, &[])?);
                }
            }
            Pacer::new(self.base).in_steps(Guard::Content, packed, |db, frame| frame.store(db))?;
        }
        Ok(damaged)
    }

    /// Returns the bytes of each blob, or `None` for one that is damaged.
    fn read_readable(&self, blobs: &[BlobId]) -> Result<Vec<Option<Vec<u8>>>> {
        let slots: Vec<_> = blobs.iter().map(|_| OnceLock::new()).collect();
        self.base.store.read(|db| {
            reader::each(db, blobs, |(), index, bytes| {
                let _ = bytes.map(|bytes| slots[index].set(bytes.to_vec()));
                Ok(())
            })
        })?;
        Ok(slots.into_iter().map(OnceLock::into_inner).collect())
    }

    /// Splits work into rounds, and reports progress as each is taken.
    fn rounds<'b, T>(&self, items: &'b [T], bytes: impl Fn(&T) -> usize) -> impl Iterator<Item = &'b [T]> {
        let rounds = batches(items, ROUND_BYTES, bytes);
        let total = rounds.len() as u64;
        rounds.into_iter().zip(1..).map(move |(round, done)| {
            (self.base.progress)(done, total);
            round
        })
    }

    /// Leaves no trace of deleted rows in the database's pages or in its log.
    fn wipe(&self) -> Result<()> {
        let db = &self.base.store.db;
        let needed = 2 * space::size(db)?;
        if sys::free_bytes(&self.base.store.dir)? < needed {
            return Err(Error::new(format!(
                "traces may be left in the store's file, as rewriting it takes {} of free disk",
                indicatif::DecimalBytes(needed)
            ))
            .with_hint("free that much, then run `ckpt cleanup`"));
        }
        self.base.store.as_long_write(|| space::rewrite(db))?;
        if !self.base.store.truncate_wal()? {
            return Err(room::held_by_reader());
        }
        self.base.store.write(|db| Memo::Forgetting.clear(db))
    }
}

/// Cuts `items` into runs that weigh at most `limit`, or are a single item.
fn batches<T>(items: &[T], limit: usize, weigh: impl Fn(&T) -> usize) -> Vec<&[T]> {
    let mut batches = Vec::new();
    let mut start = 0;
    let mut weight = 0;
    for (index, item) in items.iter().enumerate() {
        if index > start && weight + weigh(item) > limit {
            batches.push(&items[start..index]);
            start = index;
            weight = 0;
        }
        weight += weigh(item);
    }
    if start < items.len() {
        batches.push(&items[start..]);
    }
    batches
}
