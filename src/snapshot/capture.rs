//! Reads the files that a scan found changed, and stores their content.
//!
//! It works in rounds of a few megabytes, reading the next while it stores the last, so that
//! memory stays bounded and no transaction keeps another project waiting.

use std::io::{self, Read};
use std::time::Instant;

use fastcdc::v2020::StreamCDC;
use rayon::prelude::*;

use super::SnapshotError;
use super::compare::WrittenInPlace;
use crate::base::Base;
use crate::error::{OnPath, Result};
use crate::fail_point;
use crate::model::{BlobId, Hashed, RelPath, State};
use crate::store::Store;
use crate::store::content::{self, CHUNK_BYTES, CHUNKED_ABOVE, Packed, Unpacked};
use crate::sys::lock::has_passed;
use crate::sys::{self, Folder, ScanStart};
use crate::workspace::listing::Note;
use crate::workspace::read::{self, Reading};
use crate::workspace::scan::{Changed, Unread};

const ROUND_BYTES: u64 = 8 << 20;

/// A smaller round is read before other threads would have started.
const PARALLEL_ROUND_BYTES: u64 = ROUND_BYTES / 16;

/// After this many rounds the log is folded on the side, before SQLite would stop to do it.
const ROUNDS_PER_FOLD: usize = 4;

/// What a file costs beyond its bytes, so that a round of tiny files stays short too.
const FILE_COST: u64 = 2 << 10;

/// Capture stops before the disk has less free than this.
const SPARE_BYTES: u64 = 1 << 30;

pub struct Capture<'a> {
    pub base: &'a Base,
    pub root: &'a Folder,
    pub start: ScanStart,
    pub deadline: Option<Instant>,
    /// It may use the last gigabyte of the store's disk.
    pub may_fill_disk: bool,
}

/// How far a capture came.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Complete,
    OutOfTime,
}

pub struct Captured {
    pub extent: Extent,
    pub written_in_place: Vec<WrittenInPlace>,
}

/// A file to read, and where it is listed.
struct FileToRead {
    path: RelPath,
    folder: usize,
    slot: usize,
    size: u64,
}

/// The files that are stored in one transaction, with what was read.
type Round<'f, T> = Vec<(&'f FileToRead, Reading<T>)>;

impl Capture<'_> {
    /// Adds the state of each unread file to its folder.
    pub fn run(&self, changed: &mut [Changed]) -> Result<Captured> {
        let files = unread_files(changed);
        let total_bytes = files.iter().map(|file| file.size).sum();
        let (big, small): (Vec<_>, Vec<_>) = files.into_iter().partition(|file| file.size > CHUNKED_ABOVE);

        let mut written_in_place = Vec::new();
        let mut done_bytes = 0;
        let mut note = |file: &FileToRead, reading: Reading<BlobId>| {
            let folder = &mut changed[file.folder];
            let state = match reading {
                Ok((blob, metadata)) => {
                    let state = read::state_of(&metadata, blob);
                    folder.listing.slots[file.slot].note = self.start.settled(&metadata).map(Note::of_file);
                    if !folder.relisted {
                        let written_at = metadata.changed_at();
                        written_in_place.push(WrittenInPlace { path: file.path.clone(), state, written_at });
                    }
                    state
                }
                Err(state) => state,
            };
            folder.states.push((file.path.clone(), state));
            done_bytes += file.size;
            (self.base.progress)(done_bytes, total_bytes);
        };
        let extent = match self.store_small(&small, &mut note)? {
            Extent::Complete => self.store_big(&big, &mut note)?,
            Extent::OutOfTime => Extent::OutOfTime,
        };
        Ok(Captured { extent, written_in_place })
    }

    /// Stores files in rounds, and tells `note` of each.
    ///
    /// Inserting takes only one core. So while one round is inserted, the next is compressed and
    /// the one after that is read.
    fn store_small(
        &self,
        files: &[FileToRead],
        mut note: impl FnMut(&FileToRead, Reading<BlobId>),
    ) -> Result<Extent> {
        if files.is_empty() {
            return Ok(Extent::Complete);
        }
        let root = self.root;
        let mut waiting = files;
        let first = read_round(root, &mut waiting);
        let mut packed = self.new_content(contents(&first))?.pack()?;
        let mut current = without_contents(first);
        let mut next = read_round(root, &mut waiting);
        let mut rounds_done = 0;
        while !next.is_empty() {
            let unpacked = self.new_content(contents(&next))?;
            let mut next_packed = None;
            let mut after_next = Vec::new();
            let insert_and_prepare = || {
                rayon::in_place_scope(|scope| {
                    scope.spawn(|_| next_packed = Some(unpacked.pack()));
                    scope.spawn(|_| after_next = read_round(root, &mut waiting));
                    self.insert(packed)
                })
            };
            rounds_done += 1;
            let is_time_to_fold = rounds_done % ROUNDS_PER_FOLD == 0;
            let blobs = if is_time_to_fold {
                self.base.store.while_folding(insert_and_prepare)?
            } else {
                insert_and_prepare()?
            };
            note_round(current, blobs, &mut note);
            if has_passed(self.deadline) || fail_point::pretend("slow") {
                return Ok(Extent::OutOfTime);
            }
            packed = next_packed.expect("a scope waits for its tasks")?;
            current = without_contents(next);
            next = after_next;
        }
        note_round(current, self.insert(packed)?, &mut note);
        Ok(Extent::Complete)
    }

    /// Stores files one by one, as chunks.
    fn store_big(
        &self,
        files: &[FileToRead],
        mut note: impl FnMut(&FileToRead, Reading<BlobId>),
    ) -> Result<Extent> {
        for file in files {
            if has_passed(self.deadline) {
                return Ok(Extent::OutOfTime);
            }
            let stored = read::steadily(self.root, file.path.as_ref(), |source, _| self.store_chunks(source));
            note(file, stored.cannot("store", &file.path)?);
        }
        Ok(Extent::Complete)
    }

    fn store_chunks(&self, source: &mut dyn Read) -> Result<BlobId> {
        let [min, average, max] = CHUNK_BYTES;
        let mut cuts = StreamCDC::new(source, min, average, max);
        let mut whole = blake3::Hasher::new();
        let mut chunks = Vec::new();
        loop {
            let mut round = Vec::new();
            for cut in cuts.by_ref().take(ROUND_BYTES as usize / average) {
                round.push(cut.map_err(io::Error::from)?.data);
            }
            if round.is_empty() {
                break;
            }
            let hash_whole = || {
                for bytes in &round {
                    whole.update(bytes);
                }
            };
            let hash_each = || round.iter().map(|bytes| blake3::hash(bytes)).collect::<Vec<_>>();
            let ((), hashes) = rayon::join(hash_whole, hash_each);
            let pieces: Vec<Hashed> =
                hashes.into_iter().zip(round).map(|(hash, bytes)| Hashed { hash, bytes }).collect();
            chunks.extend(self.insert(self.new_content(&pieces)?.pack()?)?);
        }
        self.base.store.write(|tx| content::put_chunked(tx, &whole.finalize(), whole.count(), &chunks))
    }

    fn new_content<'p>(&self, pieces: impl IntoIterator<Item = &'p Hashed>) -> Result<Unpacked<'p>> {
        self.base.store.read(|db| Unpacked::new(db, pieces))
    }

    fn insert(&self, packed: Packed) -> Result<Vec<BlobId>> {
        let store = &self.base.store;
        if let Some(blobs) = packed.already_stored() {
            return Ok(blobs);
        }
        if !self.may_fill_disk {
            check_spare_room(store)?;
        }
        store.write(|tx| packed.insert(tx))
    }
}

pub fn check_spare_room(store: &Store) -> Result<()> {
    if sys::free_bytes(&store.dir)? < SPARE_BYTES + ROUND_BYTES {
        return Err(SnapshotError::DiskNearlyFull.into());
    }
    Ok(())
}

fn unread_files(changed: &[Changed]) -> Vec<FileToRead> {
    let mut files = Vec::new();
    for (index, folder) in changed.iter().enumerate() {
        for &Unread { slot, size } in &folder.unread {
            let path = folder.path_of(slot);
            files.push(FileToRead { path, folder: index, slot, size });
        }
    }
    files
}

/// Reads and hashes one round's worth from the front of `waiting`.
fn read_round<'f>(root: &Folder, waiting: &mut &'f [FileToRead]) -> Round<'f, Hashed> {
    let mut count = 0;
    let mut cost = 0;
    while count < waiting.len() && cost < ROUND_BYTES {
        cost += waiting[count].size + FILE_COST;
        count += 1;
    }
    let (files, later) = waiting.split_at(count);
    *waiting = later;
    let read = |file: &'f FileToRead| {
        let reading = read::whole(root, file.path.as_ref());
        (file, reading.map(|(bytes, metadata)| (Hashed::new(bytes), metadata)))
    };
    if cost < PARALLEL_ROUND_BYTES {
        files.iter().map(read).collect()
    } else {
        files.par_iter().map(read).collect()
    }
}

fn contents<'a>(round: &'a Round<Hashed>) -> impl Iterator<Item = &'a Hashed> {
    round.iter().filter_map(|(_, reading)| reading.as_ref().ok()).map(|(piece, _)| piece)
}

fn without_contents(round: Round<Hashed>) -> Round<()> {
    round.into_iter().map(|(file, reading)| (file, reading.map(|(_, metadata)| ((), metadata)))).collect()
}

/// Tells `note` of a round's files. There is one of `blobs` for each file that could be read.
fn note_round(round: Round<()>, blobs: Vec<BlobId>, note: &mut impl FnMut(&FileToRead, Reading<BlobId>)) {
    let mut blobs = blobs.into_iter();
    for (file, reading) in round {
        match reading {
            Ok(((), metadata)) => note(file, blobs.next().map(|blob| (blob, metadata)).ok_or(State::Absent)),
            Err(state) => note(file, Err(state)),
        }
    }
}
