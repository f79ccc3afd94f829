//! Gives space back: frees unused content, packs the rest tighter, and shrinks the file.

use std::time::{Duration, Instant};

use super::steps::{self, Guard};
use crate::error::{Error, Result};
use crate::model::{BlobId, SnapshotId};
use crate::ops::Ckpt;
use crate::store::content::FRAME_BYTES;
use crate::store::upkeep::content::{self, Frame, Freed};
use crate::store::upkeep::{Memo, removal, space};
use crate::store::{reader, search, snapshots};
use crate::workspace::os;

/// How many plain bytes are compressed between two writes, which bounds the memory.
const ROUND_BYTES: usize = 8 << 20;

/// Packing needs room before it gives any back, so it waits for this much free disk.
const ROOM_TO_PACK: u64 = 64 << 20;

/// How long `forget` waits for readers to let go of the write-ahead log.
const READER_TIME: Duration = Duration::from_secs(5);

impl Ckpt {
    /// Frees all that no session uses, and finishes a `forget`. The caller holds the upkeep lock.
    pub(super) fn reclaim(&self) -> Result<()> {
        let db = &self.store.db;
        let forgetting = Memo::Forgetting.is_set(db)?;
        // One busy workspace is no reason to leave the others as they are.
        let trimmed: Vec<_> = removal::workspaces(db)?.iter().map(|workspace| self.trim(workspace)).collect();
        let mut damaged = self.free_unused()?;
        self.in_steps(Guard::Nobody, content::stale_line_counts(db)?, content::delete_line_count)?;
        self.store.write(|db| search::prune(db, forgetting))?;
        self.repeat(Guard::Nobody, space::shrink)?;

        let has_room = os::free_bytes(&self.store.dir)? > ROOM_TO_PACK;
        if has_room && !forgetting {
            removal::workspaces(db)?.iter().try_for_each(|workspace| self.make_deltas(workspace.id))?;
        }
        if has_room || forgetting {
            damaged += self.repack(forgetting)?;
            self.repeat(Guard::Nobody, space::shrink)?;
        }
        space::fold_wal(db)?;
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
        let (mut blobs, mut damaged) = (content::unused(&self.store.db)?, 0);
        while !blobs.is_empty() {
            self.in_steps(Guard::Content, std::mem::take(&mut blobs), |db, blob| {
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
        let (db, memo) = (&self.store.db, Memo::Compacted(workspace));
        let since = memo.get(db)?.unwrap_or(SnapshotId(0));
        let Some(until) = snapshots::last_complete(db, workspace)?.filter(|until| *until > since) else {
            return Ok(());
        };
        let replaced = content::replaced_versions(db, workspace, since)?;
        for round in self.rounds(&replaced, |pair| pair.bytes) {
            let blobs: Vec<BlobId> = round.iter().flat_map(|pair| [pair.old, pair.new]).collect();
            // Damage is for `check` to report. These versions just stay whole.
            let Ok(contents) = reader::get_all(db, &blobs) else { continue };
            let deltas = round.iter().zip(contents.as_chunks().0);
            let deltas =
                deltas.map(|(pair, [old, new])| Frame::new(vec![pair.old], old, Some(pair.new), new));
            self.in_steps(Guard::Content, deltas.collect::<Result<_>>()?, |db, delta| {
                delta.store_if_better(db)
            })?;
        }
        self.store.write(|db| memo.set(db, until))
    }

    /// Joins small frames, and leaves dead bytes behind. Returns how many frames cannot be read.
    fn repack(&self, any_dead: bool) -> Result<usize> {
        let (db, mut damaged) = (&self.store.db, 0);
        let loose = content::loose_frames(db, any_dead)?;
        let mut groups = batches(&loose, FRAME_BYTES, |frame| frame.live);
        groups.retain(|group| group.len() > 1 || group[0].has_dead);
        for round in self.rounds(&groups, |group| group.iter().map(|frame| frame.live).sum()) {
            let mut packed = Vec::new();
            for group in round {
                let (mut members, mut plain) = (Vec::new(), Vec::new());
                for frame in *group {
                    let blobs = content::members(db, frame.id)?;
                    match reader::get_all(db, &blobs) {
                        Ok(contents) => (members.extend(blobs), plain.extend(contents.concat())).0,
                        Err(_) => damaged += 1,
                    }
                }
                if !members.is_empty() {
                    packed.push(Frame::new(members, &plain, None, &[])?);
                }
            }
            self.in_steps(Guard::Content, packed, |db, frame| frame.store(db))?;
        }
        Ok(damaged)
    }

    /// Splits work into rounds, and reports progress as each is taken.
    fn rounds<'a, T>(&self, items: &'a [T], bytes: impl Fn(&T) -> usize) -> impl Iterator<Item = &'a [T]> {
        let rounds = batches(items, ROUND_BYTES, bytes);
        let total = rounds.len() as u64;
        rounds.into_iter().zip(1..).map(move |(round, done)| ((self.progress)(done, total), round).1)
    }

    /// Leaves no trace of deleted rows in the database's pages or in its log.
    fn wipe(&self) -> Result<()> {
        let db = &self.store.db;
        let needed = 2 * space::size(db)?;
        if os::free_bytes(&self.store.dir)? < needed {
            return Err(Error::new(format!(
                "traces may be left in the store's file, as rewriting it takes {} of free disk",
                indicatif::DecimalBytes(needed)
            ))
            .with_hint("free that much, then run `ckpt cleanup`"));
        }
        space::rewrite(db)?;
        // Truncating keeps writers out while it waits for readers, so the waiting is done first.
        let start = Instant::now();
        while space::fold_wal(db)? > 0 {
            if start.elapsed() > READER_TIME {
                return Err(steps::held_by_reader());
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        if !self.store.truncate_wal()? {
            return Err(steps::held_by_reader());
        }
        self.store.write(|db| Memo::Forgetting.clear(db))
    }
}

/// Cuts `items` into runs that weigh at most `limit`, or are a single item.
fn batches<T>(items: &[T], limit: usize, weigh: impl Fn(&T) -> usize) -> Vec<&[T]> {
    let (mut batches, mut rest) = (Vec::new(), items);
    while !rest.is_empty() {
        let mut weight = 0;
        let fitting = rest.iter().take_while(|item| (weight += weigh(item), weight <= limit).1).count();
        batches.extend(rest.split_off(..fitting.max(1)));
    }
    batches
}
