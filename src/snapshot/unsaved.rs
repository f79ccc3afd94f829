//! Content that a preview works with, and that the store does not hold: new files, and merges.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use blake3::Hash;
use rayon::prelude::*;

use super::SnapshotError;
use super::compare::WrittenInPlace;
use crate::error::{OnPath, Result};
use crate::model::{BlobId, LeftOut, RelPath, State};
use crate::store::{Db, Tx, content, reader};
use crate::sys::Folder;
use crate::sys::lock::has_passed;
use crate::workspace::read::{self, Files, Source, sqlite};
use crate::workspace::scan::Changed;

/// A file that is only appended to is taken for a log from this size on, whatever its name.
const LOG_BYTES: u64 = 4 << 20;

/// A smaller one is watched this long, to see whether it grows.
const LOG_WATCH: Duration = Duration::from_millis(200);

/// Each piece of such content, by the id that stands for it in states.
#[derive(Clone, Debug, Default)]
pub struct Unsaved {
    root: PathBuf,
    pieces: HashMap<BlobId, Piece>,
    /// Files that were stored together share a frame, and a plan reads one after the other.
    frames: Arc<Mutex<reader::Cache>>,
    /// Set once [`LOG_WATCH`] has passed, which is then true of every file.
    watched: OnceLock<()>,
}

#[derive(Clone, Debug)]
struct Piece {
    hash: Hash,
    size: u64,
    is_database: bool,
    place: Place,
}

#[derive(Clone, Debug)]
enum Place {
    File(RelPath),
    Memory(Vec<u8>),
}

/// The files that a scan found changed, once they have been read.
#[derive(Default)]
pub struct HashedFiles {
    pub states: Vec<(RelPath, State)>,
    pub written_in_place: Vec<WrittenInPlace>,
}

impl Unsaved {
    pub(super) fn in_workspace(root: PathBuf) -> Self {
        Self { root, ..Self::default() }
    }

    /// Reads the files that a scan found changed, and keeps only their hashes.
    pub(super) fn hash_files(
        &mut self,
        db: &Db,
        root: &Folder,
        changed: &[Changed],
        deadline: Option<Instant>,
        for_rewind: bool,
    ) -> Result<HashedFiles> {
        let workspace = Files { root, root_path: &self.root, for_rewind };
        let mut files = Vec::new();
        for folder in changed {
            for file in &folder.unread {
                files.push((folder.path_of(file.slot), folder.has_new_names));
            }
        }
        let hash_file = |(path, _): &(RelPath, bool)| {
            if has_passed(deadline) {
                return Err(SnapshotError::OutOfTime);
            }
            let reading = workspace.read(path.as_ref(), |source| -> io::Result<Piece> {
                let hash = source.hash_to_end()?;
                let place = Place::File(path.clone());
                Ok(Piece { hash, size: source.size, is_database: source.is_database, place })
            });
            Ok(reading.unwrap_or(Err(State::LeftOut(LeftOut::Unreadable))))
        };
        let readings: Vec<_> = files.par_iter().with_min_len(32).map(hash_file).collect::<Result<_, _>>()?;

        let mut hashed = HashedFiles::default();
        for ((path, has_new_names), reading) in files.into_iter().zip(readings) {
            let state = match reading {
                Ok((piece, metadata)) => {
                    let blob = self.add(db, piece)?;
                    let state = read::state_of(&metadata, blob);
                    if !has_new_names {
                        let written_at = metadata.changed_at();
                        hashed.written_in_place.push(WrittenInPlace {
                            path: path.clone(),
                            state,
                            written_at,
                        });
                    }
                    state
                }
                Err(state) => state,
            };
            hashed.states.push((path, state));
        }
        Ok(hashed)
    }

    /// Returns the id of some content, which is the store's if that holds it.
    pub fn add_bytes(&mut self, db: &Db, bytes: Vec<u8>) -> Result<BlobId> {
        let hash = blake3::hash(&bytes);
        let is_database = sqlite::starts_a_database(&bytes);
        self.add(db, Piece { hash, size: bytes.len() as u64, is_database, place: Place::Memory(bytes) })
    }

    fn add(&mut self, db: &Db, piece: Piece) -> Result<BlobId> {
        if let Some(stored) = content::find(db, &piece.hash)? {
            return Ok(stored);
        }
        let blob = BlobId::unsaved(&piece.hash);
        self.pieces.insert(blob, piece);
        Ok(blob)
    }

    /// Returns a blob's bytes, whether it is stored or not. No blob has none.
    pub fn read(&self, db: &Db, blob: Option<BlobId>) -> Result<Vec<u8>> {
        let Some(piece) = blob.and_then(|blob| self.pieces.get(&blob)) else {
            return self.frames().get_or_empty(db, blob);
        };
        match &piece.place {
            Place::Memory(bytes) => Ok(bytes.clone()),
            Place::File(path) => {
                // It may have been appended to since.
                let read_as_far = |source: &mut Source| source.next_bytes(piece.size);
                match read::steadily(&Folder::open(&self.root)?, path.as_ref(), read_as_far) {
                    Ok(Ok((bytes, _))) if blake3::hash(&bytes) == piece.hash => Ok(bytes),
                    _ => Err(SnapshotError::ChangedMeanwhile(path.clone()).into()),
                }
            }
        }
    }

    fn frames(&self) -> MutexGuard<'_, reader::Cache> {
        self.frames.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a blob is a SQLite database.
    pub fn is_database(&self, db: &Db, blob: BlobId) -> Result<bool> {
        match self.pieces.get(&blob) {
            Some(piece) => Ok(piece.is_database),
            None => Ok(sqlite::starts_a_database(&self.frames().beginning(db, blob)?)),
        }
    }

    /// Whether a blob is a SQLite database that the store does not hold.
    pub fn has_database(&self, blob: BlobId) -> bool {
        self.pieces.get(&blob).is_some_and(|piece| piece.is_database)
    }

    /// Whether the file at `path`, which has been through `states`, is a log: all that happened to it
    /// is that it was added to, and it is named like one, is big, or is growing right now.
    pub fn is_log(&self, db: &Db, path: &RelPath, states: &[State]) -> Result<bool> {
        let mut versions = Vec::new();
        for state in states.iter().skip_while(|state| **state == State::Absent) {
            let State::File(_, blob) = *state else { return Ok(false) };
            versions.push((self.size(db, blob)?, self.hash(db, blob)?));
        }
        let Some(&(size, _)) = versions.last() else { return Ok(false) };
        if !versions.is_sorted_by_key(|(size, _)| *size) {
            return Ok(false);
        }
        let root = Folder::open(&self.root)?;
        let starts_with_each = |source: &mut Source| -> io::Result<bool> {
            for (size, hash) in &versions {
                source.pass_to(*size)?;
                if !source.confirm(hash) {
                    return Ok(false);
                }
            }
            Ok(true)
        };
        if !matches!(read::unless_database(&root, path.as_ref(), starts_with_each), Some(Ok(Ok((true, _))))) {
            return Ok(false);
        }
        if size >= LOG_BYTES || path.name().ends_with(b".log") {
            return Ok(true);
        }
        let is_longer = || root.metadata_of(path.as_bytes()).is_ok_and(|now| now.size > size);
        if !is_longer() {
            self.watched.get_or_init(|| std::thread::sleep(LOG_WATCH));
        }
        Ok(is_longer())
    }

    /// Returns a blob's hash, whether it is stored or not.
    pub fn hash(&self, db: &Db, blob: BlobId) -> Result<Hash> {
        match self.pieces.get(&blob) {
            Some(piece) => Ok(piece.hash),
            None => Ok(reader::place(db, blob)?.hash),
        }
    }

    /// Returns a blob's size, whether it is stored or not.
    pub fn size(&self, db: &Db, blob: BlobId) -> Result<u64> {
        match self.pieces.get(&blob) {
            Some(piece) => Ok(piece.size),
            None => Ok(reader::place(db, blob)?.size as u64),
        }
    }

    /// The plain size of all of it.
    pub fn total_bytes(&self) -> u64 {
        self.pieces.values().map(|piece| piece.size).sum()
    }

    /// Returns about how much room it would take in the store. This compresses all of it.
    pub fn compressed_bytes(&self) -> Result<u64> {
        let mut total = 0;
        for piece in self.pieces.values() {
            total += match &piece.place {
                Place::File(path) if piece.size > content::FRAME_BYTES as u64 => {
                    let compress = |source: &mut Source| content::compressed_size(source);
                    let reading = read::steadily(&Folder::open(&self.root)?, path.as_ref(), compress);
                    reading.cannot("read", path)?.map_or(piece.size, |(bytes, _)| bytes)
                }
                _ => piece.size,
            };
        }
        Ok(total)
    }

    /// Returns `state` with the store's id for its content, storing a merge first.
    /// Returns `None` for a file that changed before the snapshot could store it.
    pub fn stored(&self, tx: &Tx, state: State) -> Result<Option<State>> {
        let Some(piece) = state.blob().and_then(|blob| self.pieces.get(&blob)) else {
            return Ok(Some(state));
        };
        let blob = match &piece.place {
            Place::Memory(bytes) => Some(content::put(tx, bytes.clone())?),
            Place::File(_) => content::find(tx, &piece.hash)?,
        };
        Ok(blob.map(|blob| State::from_parts(state.mode(), Some(blob), None)))
    }
}
