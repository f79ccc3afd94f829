//! Reads the files that a scan found changed, and stores their content.
//!
//! It works in rounds of a few megabytes, reading the next while it stores the last, so that
//! memory stays bounded and no transaction keeps another project waiting.

use std::io::Read;
use std::os::fd::BorrowedFd;

use fastcdc::v2020::StreamCDC;
use rayon::prelude::*;
use rustix::fs::Stat;

use super::Ckpt;
use super::snapshot::SnapshotOptions;
use crate::error::{Error, OnPath, Result};
use crate::model::{BlobId, Hashed, RelPath, State, Time};
use crate::store::content::{self, CHUNK_BYTES, CHUNKED_ABOVE, Packed, Unpacked};
use crate::workspace::lock::has_passed;
use crate::workspace::os::{self, ScanStart};
use crate::workspace::read::{self, Reading};
use crate::workspace::scan::Changed;

const ROUND_BYTES: u64 = 8 << 20;

/// After this many rounds the log is folded on the side, before SQLite would stop to do it.
const ROUNDS_PER_FOLD: usize = 4;

/// What a file costs beyond its bytes, so that a round of tiny files stays short too.
const FILE_COST: u64 = 2 << 10;

/// Capture stops before the disk has less free than this.
const SPARE_BYTES: u64 = 1 << 30;

pub struct Capture<'a> {
    pub ckpt: &'a Ckpt,
    pub root: BorrowedFd<'a>,
    pub start: ScanStart,
    pub options: &'a SnapshotOptions,
}

#[derive(Default)]
pub struct Captured {
    /// False if time ran out.
    pub complete: bool,
    /// Files that were written in place, with their new state and the time of the write.
    pub rewritten: Vec<(RelPath, State, Time)>,
}

/// A file to read, and where it is listed.
struct Unread {
    path: RelPath,
    folder: usize,
    slot: usize,
    size: u64,
}

impl Capture<'_> {
    /// Adds the state of each unread file to its folder.
    pub fn run(&self, changed: &mut [Changed]) -> Result<Captured> {
        let unread =
            changed.iter().enumerate().flat_map(|(folder, Changed { path, listing, unread, .. })| {
                unread.iter().map(move |&(slot, size)| Unread {
                    path: path.join(listing.slots[slot].name.to_bytes()),
                    folder,
                    slot,
                    size,
                })
            });
        let (big, small): (Vec<_>, Vec<_>) = unread.partition(|file| file.size > CHUNKED_ABOVE);
        let total = big.iter().chain(&small).map(|file| file.size).sum();
        let (mut captured, mut done) = (Captured::default(), 0);
        let mut note = |file: &Unread, reading: Reading<BlobId>| {
            let folder = &mut changed[file.folder];
            let state = reading.map_or_else(
                |state| state,
                |(blob, stat): (_, Stat)| {
                    let state = read::state_of(&stat, blob);
                    folder.listing.slots[file.slot].fingerprint = self.start.settled(&stat);
                    if !folder.relisted {
                        captured.rewritten.push((file.path.clone(), state, os::changed_at(&stat)));
                    }
                    state
                },
            );
            folder.states.push((file.path.clone(), state));
            done += file.size;
            (self.ckpt.progress)(done, total);
        };

        if !small.is_empty() && !self.store_small(&small, &mut note)? {
            return Ok(captured);
        }
        for file in &big {
            if has_passed(self.options.deadline) {
                return Ok(captured);
            }
            note(
                file,
                read::steadily(self.root, file.path.as_ref(), |source, _| self.store_chunked(source))
                    .cannot("store", &file.path)?,
            );
        }
        Ok(Captured { complete: true, ..captured })
    }

    /// Stores files in rounds, and tells `note` of each. Returns false if time ran out.
    fn store_small(&self, files: &[Unread], mut note: impl FnMut(&Unread, Reading<BlobId>)) -> Result<bool> {
        let (root, mut rest) = (self.root, files);
        let first = read_round(root, &mut rest);
        let (mut packed, mut files) = (self.unpacked(contents(&first))?.pack()?, without_contents(first));
        let mut next = read_round(root, &mut rest);
        for number in 1.. {
            // Inserting takes only one core, so the next round is compressed and the one after it read meanwhile.
            let (unpacked, mut next_packed, mut later) = (self.unpacked(contents(&next))?, None, Vec::new());
            let work = || {
                if next.is_empty() {
                    return self.insert(packed);
                }
                rayon::in_place_scope(|scope| {
                    scope.spawn(|_| next_packed = Some(unpacked.pack()));
                    scope.spawn(|_| later = read_round(root, &mut rest));
                    self.insert(packed)
                })
            };
            let blobs =
                if number % ROUNDS_PER_FOLD == 0 { self.ckpt.store.while_folding(work) } else { work() };
            let mut blobs = blobs?.into_iter();
            for (file, reading) in files {
                note(file, reading.and_then(|((), stat)| Ok((blobs.next().ok_or(State::Absent)?, stat))));
            }
            let Some(next_packed) = next_packed else { break };
            if has_passed(self.options.deadline) || crate::fail_point::pretend("slow") {
                return Ok(false);
            }
            (packed, files, next) = (next_packed?, without_contents(next), later);
        }
        Ok(true)
    }

    fn unpacked<'p>(&self, pieces: impl IntoIterator<Item = &'p Hashed>) -> Result<Unpacked<'p>> {
        self.ckpt.store.read(|db| Unpacked::new(db, pieces))
    }

    fn insert(&self, packed: Packed) -> Result<Vec<BlobId>> {
        let store = &self.ckpt.store;
        if packed.is_all_known() {
            return packed.insert(&store.db);
        }
        if !self.options.urgent && os::free_bytes(&store.dir)? < SPARE_BYTES + ROUND_BYTES {
            return Err(Error::new("the store's disk has less than 1 GiB free")
                .with_hint("free some space, for instance with `ckpt cleanup`"));
        }
        store.write(|db| packed.insert(db))
    }

    fn store_chunked(&self, source: &mut dyn Read) -> Result<BlobId> {
        let [min, average, max] = CHUNK_BYTES;
        let mut cuts = StreamCDC::new(source, min, average, max);
        let (mut whole, mut chunks) = (blake3::Hasher::new(), Vec::new());
        loop {
            let round = cuts.by_ref().take(ROUND_BYTES as usize / average).map(|cut| cut.map(|cut| cut.data));
            let round: Vec<Vec<u8>> = round.collect::<Result<_, _>>().map_err(std::io::Error::from)?;
            if round.is_empty() {
                return self
                    .ckpt
                    .store
                    .write(|db| content::put_chunked(db, &whole.finalize(), whole.count(), &chunks));
            }
            let hash_whole = || round.iter().for_each(|bytes| _ = whole.update(bytes));
            let ((), hashes) =
                rayon::join(hash_whole, || round.iter().map(|bytes| blake3::hash(bytes)).collect::<Vec<_>>());
            let pieces: Vec<Hashed> =
                hashes.into_iter().zip(round).map(|(hash, bytes)| Hashed { hash, bytes }).collect();
            chunks.extend(self.insert(self.unpacked(&pieces)?.pack()?)?);
        }
    }
}

/// The files that are stored in one transaction, with what was read.
type Round<'f, T> = Vec<(&'f Unread, Reading<T>)>;

fn contents<'a>(round: &'a Round<Hashed>) -> impl Iterator<Item = &'a Hashed> {
    round.iter().filter_map(|(_, reading)| reading.as_ref().ok().map(|(piece, _)| piece))
}

fn without_contents(round: Round<Hashed>) -> Round<()> {
    round.into_iter().map(|(file, reading)| (file, reading.map(|(_, stat)| ((), stat)))).collect()
}

/// Reads and hashes one round's worth from the front of `rest`.
fn read_round<'f>(root: BorrowedFd, rest: &mut &'f [Unread]) -> Round<'f, Hashed> {
    let mut cost = 0;
    let count = rest.iter().take_while(|file| (cost < ROUND_BYTES, cost += file.size + FILE_COST).0).count();
    let files = rest.split_off(..count).unwrap_or_default();
    let read = |file: &'f Unread| {
        (file, read::whole(root, file.path.as_ref()).map(|(bytes, stat)| (Hashed::new(bytes), stat)))
    };
    // A few small files are read before other threads would have started.
    if cost < ROUND_BYTES / 16 {
        files.iter().map(read).collect()
    } else {
        files.par_iter().map(read).collect()
    }
}
