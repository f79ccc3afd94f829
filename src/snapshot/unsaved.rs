//! Content that a preview works with, and that the store does not hold: new files, and merges.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::Instant;

use blake3::Hash;
use rayon::prelude::*;

use super::SnapshotError;
use super::compare::WrittenInPlace;
use crate::error::{OnPath, Result};
use crate::model::{BlobId, LeftOut, RelPath, State};
use crate::store::{Db, content, reader};
use crate::sys;
use crate::sys::lock::has_passed;
use crate::workspace::read;
use crate::workspace::scan::Changed;

/// Each piece of such content, by the id that stands for it in states.
#[derive(Clone, Debug, Default)]
pub struct Unsaved {
    root: PathBuf,
    pieces: HashMap<BlobId, Piece>,
}

#[derive(Clone, Debug)]
struct Piece {
    hash: Hash,
    size: u64,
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
        Self { root, pieces: HashMap::new() }
    }

    /// Reads the files that a scan found changed, and keeps only their hashes.
    pub(super) fn hash_files(
        &mut self,
        db: &Db,
        root: BorrowedFd,
        changed: &[Changed],
        deadline: Option<Instant>,
    ) -> Result<HashedFiles> {
        let mut files = Vec::new();
        for folder in changed {
            for (slot, _) in &folder.unread {
                files.push((folder.path.join(folder.listing.slots[*slot].name.to_bytes()), folder.relisted));
            }
        }
        let hash_file = |(path, _): &(RelPath, bool)| {
            if has_passed(deadline) {
                return Err(SnapshotError::OutOfTime);
            }
            let reading = read::steadily(root, path.as_ref(), |source, _| hash_of(source));
            Ok(reading.unwrap_or(Err(State::LeftOut(LeftOut::Unreadable))))
        };
        let readings: Vec<_> = files.par_iter().with_min_len(32).map(hash_file).collect::<Result<_, _>>()?;

        let mut hashed = HashedFiles::default();
        for ((path, is_relisted), reading) in files.into_iter().zip(readings) {
            let state = match reading {
                Ok(((hash, size), stat)) => {
                    let blob = self.add(db, Piece { hash, size, place: Place::File(path.clone()) })?;
                    let state = read::state_of(&stat, blob);
                    if !is_relisted {
                        hashed.written_in_place.push((path.clone(), state, sys::changed_at(&stat)));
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
        self.add(
            db,
            Piece { hash: blake3::hash(&bytes), size: bytes.len() as u64, place: Place::Memory(bytes) },
        )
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
            return reader::get_or_empty(db, blob);
        };
        match &piece.place {
            Place::Memory(bytes) => Ok(bytes.clone()),
            Place::File(path) => match read::whole(sys::open_root(&self.root)?.as_fd(), path.as_ref()) {
                Ok((bytes, _)) if blake3::hash(&bytes) == piece.hash => Ok(bytes),
                _ => Err(SnapshotError::ChangedMeanwhile(path.clone()).into()),
            },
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
                    let file = File::open(self.root.join(path)).cannot("read", path)?;
                    content::compressed_size(file.take(piece.size)).cannot("read", path)?
                }
                _ => piece.size,
            };
        }
        Ok(total)
    }

    /// Returns `state` with the store's id for its content, storing a merge first.
    /// Returns `None` for a file that changed before the snapshot could store it.
    pub fn stored(&self, db: &Db, state: State) -> Result<Option<State>> {
        let Some(piece) = state.blob().and_then(|blob| self.pieces.get(&blob)) else {
            return Ok(Some(state));
        };
        let blob = match &piece.place {
            Place::Memory(bytes) => Some(content::put(db, bytes.clone())?),
            Place::File(_) => content::find(db, &piece.hash)?,
        };
        Ok(blob.map(|blob| State::from_parts(state.mode(), Some(blob), None)))
    }
}

fn hash_of(source: &mut dyn Read) -> io::Result<(Hash, u64)> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(source)?;
    Ok((hasher.finalize(), hasher.count()))
}
