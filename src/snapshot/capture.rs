//! Reads the files that a scan found changed, and stores their content.
//!
//! It works in rounds of a few megabytes, reading the next while it stores the last, so that
//! memory stays bounded and no transaction keeps another project waiting.

mod chunks;

use std::io;
use std::time::Instant;

use rayon::prelude::*;

use chunks::{Chunker, Stored};

use super::compare::WrittenInPlace;
use super::growth::COSTLY_BYTES;
use super::{LockedWorkspace, SnapshotError};
use crate::base::Base;
use crate::error::{OnPath, Result};
use crate::fail_point;
use crate::model::{BlobId, Hashed, LeftOut, RelPath, State, When, Workspace};
use crate::store::content::{CHUNKED_ABOVE, Packed, Unpacked};
use crate::store::reader::{self, BlobPlace};
use crate::store::{Store, growth, versions};
use crate::sys::lock::has_passed;
use crate::sys::{self, Folder, ScanStart};
use crate::workspace::listing::Note;
use crate::workspace::read::{self, Files, Reading, Source};
use crate::workspace::scan::{Changed, Unread};

const ROUND_BYTES: u64 = 8 << 20;

/// A smaller round is read before other threads would have started.
const PARALLEL_ROUND_BYTES: u64 = ROUND_BYTES / 16;

/// After this many rounds the log is folded on the side, before SQLite would stop to do it.
const ROUNDS_PER_FOLD: usize = 4;

/// What a file costs beyond its bytes, so that a round of tiny files stays short too.
const FILE_COST: u64 = 2 << 10;

/// A smaller file is stored whole again if it was appended to. Cleanup packs such versions.
const APPENDED_ABOVE: u64 = 64 << 10;

/// Capture stops before the disk has less free than this.
const SPARE_BYTES: u64 = 1 << 30;

pub struct Capture<'a> {
    pub base: &'a Base,
    pub workspace: &'a Workspace,
    pub root: &'a Folder,
    pub start: ScanStart,
    pub deadline: Option<Instant>,
    /// It may use the last gigabyte of the store's disk, and have a database's writers wait.
    pub for_rewind: bool,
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
    /// Its last version, if the file is big enough for that to matter.
    former: Option<BlobPlace>,
}

/// The files that are stored in one transaction, with what was read.
type Round<'f, T> = Vec<(&'f FileToRead, Reading<T>)>;

/// The files that are still to be read.
struct Queue<'f> {
    waiting: &'f [FileToRead],
    /// Those that turned out to be big, databases, or only appended to.
    for_chunks: Vec<&'f FileToRead>,
}

impl Capture<'_> {
    /// Adds the state of each unread file to its folder.
    pub fn run(&self, changed: &mut [Changed]) -> Result<Captured> {
        let files = self.unread_files(changed)?;
        let total_bytes = files.iter().map(|file| file.size).sum();
        let mut queue = Queue { waiting: &files, for_chunks: Vec::new() };

        let mut written_in_place = Vec::new();
        let mut done_bytes = 0;
        let mut costly = Vec::new();
        let mut note = |file: &FileToRead, reading: Reading<Stored>| {
            let folder = &mut changed[file.folder];
            let state = match reading {
                Ok((Stored { blob, added_bytes }, metadata)) => {
                    if added_bytes >= COSTLY_BYTES && file.former.is_some() {
                        costly.push(blob);
                    }
                    let state = read::state_of(&metadata, blob);
                    folder.listing.slots[file.slot].note = self.start.settled(&metadata).map(Note::of_file);
                    if !folder.has_new_names {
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
        let extent = match self.store_small(&mut queue, &mut note)? {
            Extent::Complete => self.store_as_chunks(&queue.for_chunks, &mut note)?,
            Extent::OutOfTime => Extent::OutOfTime,
        };
        for blob in costly {
            self.base.store.write(|tx| growth::note_costly(tx, self.workspace.id, blob))?;
        }
        Ok(Captured { extent, written_in_place })
    }

    fn unread_files(&self, changed: &[Changed]) -> Result<Vec<FileToRead>> {
        let mut files = Vec::new();
        for (index, folder) in changed.iter().enumerate() {
            for &Unread { slot, size } in &folder.unread {
                let path = folder.path_of(slot);
                let former = if size > APPENDED_ABOVE { self.last_version(&path)? } else { None };
                files.push(FileToRead { path, folder: index, slot, size, former });
            }
        }
        Ok(files)
    }

    fn last_version(&self, path: &RelPath) -> Result<Option<BlobPlace>> {
        let db = &self.base.store.db;
        let state = versions::recorded(db, self.workspace.id, path, When::Latest)?;
        // A version that is damaged must not keep the next one out.
        Ok(state.and_then(State::blob).and_then(|blob| reader::place(db, blob).ok()))
    }

    /// Stores files in rounds, and tells `note` of each.
    ///
    /// Inserting takes only one core. So while one round is inserted, the next is compressed and
    /// the one after that is read.
    fn store_small(
        &self,
        queue: &mut Queue,
        mut note: impl FnMut(&FileToRead, Reading<Stored>),
    ) -> Result<Extent> {
        let root = self.root;
        let first = queue.read_round(root);
        if first.is_empty() {
            return Ok(Extent::Complete);
        }
        let mut packed = self.new_content(contents(&first))?.pack()?;
        let mut current = without_contents(first);
        let mut next = queue.read_round(root);
        let mut rounds_done = 0;
        while !next.is_empty() {
            let unpacked = self.new_content(contents(&next))?;
            let mut next_packed = None;
            let mut after_next = Vec::new();
            let insert_and_prepare = || {
                rayon::in_place_scope(|scope| {
                    scope.spawn(|_| next_packed = Some(unpacked.pack()));
                    scope.spawn(|_| after_next = queue.read_round(root));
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

    /// Stores files one by one.
    fn store_as_chunks(
        &self,
        files: &[&FileToRead],
        mut note: impl FnMut(&FileToRead, Reading<Stored>),
    ) -> Result<Extent> {
        let chunker = Chunker { base: self.base, deadline: self.deadline, may_fill_disk: self.for_rewind };
        let workspace =
            Files { root: self.root, root_path: &self.workspace.path, for_rewind: self.for_rewind };
        for file in files {
            if has_passed(self.deadline) {
                return Ok(Extent::OutOfTime);
            }
            let former = self.last_version(&file.path)?;
            let reading = workspace.read(file.path.as_ref(), |source| chunker.store(source, former.as_ref()));
            match reading.cannot("store", &file.path)? {
                Ok((Some(stored), metadata)) => note(file, Ok((stored, metadata))),
                Ok((None, _)) => return Ok(Extent::OutOfTime),
                Err(state) => note(file, Err(state)),
            }
        }
        Ok(Extent::Complete)
    }

    fn new_content<'p>(&self, pieces: impl IntoIterator<Item = &'p Hashed>) -> Result<Unpacked<'p>> {
        self.base.store.read(|db| Unpacked::new(db, pieces))
    }

    fn insert(&self, packed: Packed) -> Result<Vec<BlobId>> {
        insert(&self.base.store, packed, self.for_rewind)
    }
}

impl LockedWorkspace<'_> {
    /// Stores content that a rewind is about to name in its journal, and that is much like the blob `like`.
    pub fn store_content(&self, source: &mut Source, like: BlobId) -> Result<BlobId> {
        let chunker = Chunker { base: self.base, deadline: None, may_fill_disk: true };
        let stored = chunker.store(source, Some(&reader::place(&self.base.store.db, like)?))?;
        Ok(stored.ok_or(SnapshotError::OutOfTime)?.blob)
    }
}

fn insert(store: &Store, packed: Packed, may_fill_disk: bool) -> Result<Vec<BlobId>> {
    if let Some(blobs) = packed.already_stored() {
        return Ok(blobs);
    }
    if !may_fill_disk {
        check_spare_room(store)?;
    }
    store.write(|tx| packed.insert(tx))
}

pub fn check_spare_room(store: &Store) -> Result<()> {
    if sys::free_bytes(&store.dir)? < SPARE_BYTES + ROUND_BYTES {
        return Err(SnapshotError::DiskNearlyFull.into());
    }
    Ok(())
}

impl<'f> Queue<'f> {
    /// Reads and hashes the next round's worth. It is empty only if no file is waiting any more.
    fn read_round(&mut self, root: &Folder) -> Round<'f, Hashed> {
        let mut round = Vec::new();
        while round.is_empty() && !self.waiting.is_empty() {
            let mut count = 0;
            let mut cost = 0;
            while count < self.waiting.len() && cost < ROUND_BYTES {
                cost += self.waiting[count].size.min(CHUNKED_ABOVE) + FILE_COST;
                count += 1;
            }
            let (files, later) = self.waiting.split_at(count);
            self.waiting = later;
            let read = |file| read_unless_for_chunks(root, file);
            let readings: Vec<_> = if cost < PARALLEL_ROUND_BYTES || count == 1 {
                files.iter().map(read).collect()
            } else {
                files.par_iter().map(read).collect()
            };
            for (file, reading) in files.iter().zip(readings) {
                match reading {
                    Some(reading) => round.push((file, reading)),
                    None => self.for_chunks.push(file),
                }
            }
        }
        round
    }
}

fn read_unless_for_chunks(root: &Folder, file: &FileToRead) -> Option<Reading<Hashed>> {
    let read_whole = |source: &mut Source| -> io::Result<Option<Hashed>> {
        if source.size > CHUNKED_ABOVE {
            return Ok(None);
        }
        let bytes = source.rest()?;
        let is_appended = file.former.as_ref().is_some_and(|former| {
            (1..bytes.len()).contains(&former.size) && blake3::hash(&bytes[..former.size]) == former.hash
        });
        Ok(if is_appended { None } else { Some(Hashed { hash: source.hash(), bytes }) })
    };
    match read::unless_database(root, file.path.as_ref(), read_whole)? {
        Ok(Ok((Some(content), metadata))) => Some(Ok((content, metadata))),
        Ok(Ok((None, _))) => None,
        Ok(Err(state)) => Some(Err(state)),
        Err(_) => Some(Err(State::LeftOut(LeftOut::Unreadable))),
    }
}

fn contents<'a>(round: &'a Round<Hashed>) -> impl Iterator<Item = &'a Hashed> {
    round.iter().filter_map(|(_, reading)| reading.as_ref().ok()).map(|(piece, _)| piece)
}

fn without_contents(round: Round<Hashed>) -> Round<()> {
    round.into_iter().map(|(file, reading)| (file, reading.map(|(_, metadata)| ((), metadata)))).collect()
}

/// Tells `note` of a round's files. There is one of `blobs` for each file that could be read.
fn note_round(round: Round<()>, blobs: Vec<BlobId>, note: &mut impl FnMut(&FileToRead, Reading<Stored>)) {
    let mut blobs = blobs.into_iter();
    for (file, reading) in round {
        let stored = reading.and_then(|((), metadata)| {
            let blob = blobs.next().ok_or(State::Absent)?;
            let is_new = file.former.as_ref().is_none_or(|former| former.blob != blob);
            Ok((Stored { blob, added_bytes: if is_new { metadata.size } else { 0 } }, metadata))
        });
        note(file, stored);
    }
}
