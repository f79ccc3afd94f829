//! Gives space back: frees unused content, packs the rest tighter, and shrinks the file.

use std::sync::OnceLock;

use super::error::UpkeepError;
use super::pacer::{Guard, Pacer};
use super::{room, trim};
use crate::base::Base;
use crate::error::{Error, Result};
use crate::history::bundle::Bundler;
use crate::history::search;
use crate::model::{BlobId, SnapshotId, When, WorkspaceId};
use crate::store::content::FRAME_BYTES;
use crate::store::upkeep::content::{self, Frame, Freed};
use crate::store::upkeep::rewrite::Rewrite;
use crate::store::upkeep::{Memo, removal, space};
use crate::store::{Tx, reader, snapshots};
use crate::sys;

/// How many plain bytes are compressed between two writes, which bounds the memory.
const ROUND_BYTES: usize = 8 << 20;

/// Packing needs room before it gives any back, so it waits for this much free disk.
const ROOM_TO_PACK: u64 = 64 << 20;

/// Frees what no session needs, and packs the rest more tightly.
pub struct Compactor<'a> {
    base: &'a Base,
    pacer: Pacer<'a>,
}

impl<'a> Compactor<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base, pacer: Pacer::new(base) }
    }

    /// Frees all that no session uses, and finishes a `forget`. The caller holds the upkeep lock.
    pub fn reclaim(&self) -> Result<()> {
        let store = &self.base.store;
        Bundler::new(self.base).remove_stale_scratch()?;
        let is_forgetting = Memo::Forgetting.is_set(&store.db)?;
        if is_forgetting {
            self.rewrite(Rewrite::of_no_table)?;
        }

        // One busy workspace is no reason to leave the others as they are.
        let mut trimmed = Ok(());
        for workspace in removal::workspaces(&store.db)? {
            let outcome = trim::trim(self.base, &workspace);
            trimmed = trimmed.and(outcome);
        }
        let mut damaged = self.free(content::unused(&store.db)?)?;
        let stale = content::stale_line_counts(&store.db)?;
        self.pacer.for_each(Guard::Nobody, stale, content::delete_line_count)?;
        self.shrink_file()?;

        let has_room = sys::free_bytes(&store.dir)? > ROOM_TO_PACK;
        if has_room && !is_forgetting {
            for workspace in removal::workspaces(&store.db)? {
                self.make_deltas(workspace.id)?;
            }
        }
        if has_room || is_forgetting {
            damaged += self.repack(is_forgetting)?;
            self.shrink_file()?;
        }
        room::fold_log(store)?;
        if is_forgetting {
            search::index::discard(self.base)?;
        } else {
            search::index::prune(self.base)?;
        }

        trimmed?;
        if is_forgetting {
            self.wipe()?;
        }
        if damaged > 0 {
            return Err(Error::damaged("some content cannot be read, and was left as it is"));
        }
        Ok(())
    }

    fn shrink_file(&self) -> Result<()> {
        self.pacer.repeat(Guard::Nobody, space::shrink)
    }

    /// Frees the unused content from blob `oldest` on, and no more. The caller holds the upkeep lock.
    pub fn free_from(&self, oldest: BlobId) -> Result<()> {
        self.free(content::unused_from(&self.base.store.db, oldest)?)?;
        self.shrink_file()
    }

    /// Returns how many blobs have to stay because of damage.
    fn free(&self, mut unused: Vec<BlobId>) -> Result<usize> {
        let mut damaged = 0;
        while !unused.is_empty() {
            let mut their_chunks = Vec::new();
            self.pacer.for_each(Guard::Content, unused, |tx, blob| {
                match content::free(tx, blob)? {
                    Freed::Done(chunks) => their_chunks.extend(chunks),
                    Freed::Damaged => damaged += 1,
                }
                Ok(())
            })?;
            unused = their_chunks;
        }
        Ok(damaged)
    }

    /// Turns each version that was replaced since the last time into a delta against its successor.
    fn make_deltas(&self, workspace: WorkspaceId) -> Result<()> {
        let db = &self.base.store.db;
        let memo = Memo::Compacted(workspace);
        let compacted: Option<SnapshotId> = memo.get(db)?;
        let Some(latest) = snapshots::last_complete(db, workspace)? else { return Ok(()) };
        if compacted.is_some_and(|compacted| compacted >= latest) {
            return Ok(());
        }
        let replaced = content::replaced_versions(db, workspace, compacted.map_or(When::Start, When::At))?;
        self.in_rounds(
            &replaced,
            |pair| pair.bytes,
            |round| {
                let blobs: Vec<BlobId> = round.iter().flat_map(|pair| [pair.old, pair.new]).collect();
                let contents = self.read_undamaged(&blobs)?;
                let mut deltas = Vec::new();
                for (pair, sides) in round.iter().zip(contents.chunks(2)) {
                    // Damage is for `check` to report. Such a version just stays as it is.
                    if let [Some(old), Some(new)] = sides {
                        deltas.push(Frame::new(vec![pair.old], old, Some(pair.new), new)?);
                    }
                }
                self.pacer.for_each(Guard::Content, deltas, |tx, delta| delta.store_if_better(tx))
            },
        )?;
        self.base.store.write(|tx| memo.set(tx, latest))
    }

    /// Joins small frames, and leaves dead bytes behind. Returns how many blobs cannot be read.
    fn repack(&self, any_dead: bool) -> Result<usize> {
        let loose = content::loosely_packed(&self.base.store.db, any_dead)?;
        let groups = batches(&loose, FRAME_BYTES, |(_, size)| *size);
        let mut damaged = 0;
        self.in_rounds(
            &groups,
            |group| group.iter().map(|(_, size)| size).sum(),
            |round| {
                let blobs: Vec<BlobId> = round.iter().copied().flatten().map(|(blob, _)| *blob).collect();
                let mut contents = self.read_undamaged(&blobs)?.into_iter();
                let mut frames = Vec::new();
                for group in round {
                    let mut members = Vec::new();
                    let mut plain = Vec::new();
                    for (blob, _) in *group {
                        match contents.next().flatten() {
                            Some(bytes) => {
                                members.push(*blob);
                                plain.extend(bytes);
                            }
                            None => damaged += 1,
                        }
                    }
                    if !members.is_empty() {
                        frames.push(Frame::new(members, &plain, None, &[])?);
                    }
                }
                self.pacer.for_each(Guard::Content, frames, |tx, frame| frame.store(tx))
            },
        )?;
        Ok(damaged)
    }

    /// Returns the bytes of each blob, or `None` for one that is damaged.
    fn read_undamaged(&self, blobs: &[BlobId]) -> Result<Vec<Option<Vec<u8>>>> {
        let slots: Vec<_> = blobs.iter().map(|_| OnceLock::new()).collect();
        self.base.store.read(|db| {
            reader::each(db, blobs, |(), index, bytes| {
                if let Ok(bytes) = bytes {
                    slots[index].get_or_init(|| bytes.to_vec());
                }
                Ok(())
            })
        })?;
        Ok(slots.into_iter().map(OnceLock::into_inner).collect())
    }

    /// Hands `items` to `pack` in rounds that fit in memory, and reports the progress.
    fn in_rounds<T>(
        &self,
        items: &[T],
        bytes: impl Fn(&T) -> usize,
        mut pack: impl FnMut(&[T]) -> Result<()>,
    ) -> Result<()> {
        let rounds = batches(items, ROUND_BYTES, bytes);
        for (index, round) in rounds.iter().enumerate() {
            (self.base.progress)(index as u64 + 1, rounds.len() as u64);
            pack(round)?;
        }
        Ok(())
    }

    /// Leaves no trace of deleted rows in the database's pages or in its log.
    fn wipe(&self) -> Result<()> {
        let store = &self.base.store;
        let size = space::size(&store.db)?;
        let needed = size + size.min(ROOM_TO_PACK);
        if sys::free_bytes(&store.dir)? < needed {
            return Err(UpkeepError::NoRoomToWipe { needed }.into());
        }
        self.rewrite(Rewrite::of_all_tables)?;
        if !store.truncate_wal()? {
            return Err(UpkeepError::HeldByReader.into());
        }
        store.write(|tx| {
            Memo::Rewriting.clear(tx)?;
            Memo::Forgetting.clear(tx)
        })
    }

    fn rewrite(&self, start: fn(&Tx) -> Result<Rewrite>) -> Result<()> {
        let mut rewrite = self.base.store.write(start)?;
        self.pacer.repeat(Guard::Nobody, |tx| rewrite.advance(tx))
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
