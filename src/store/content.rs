//! Puts content into the store, once per hash.
//!
//! Small pieces are compressed together in solid frames, which is both faster and smaller
//! than compressing each. Big ones are cut into chunks, so that an edit stores only its own.
//! [`Packed::new`] does the slow part without the write lock.

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::hash_map::Entry;

use blake3::Hash;
use rayon::prelude::*;
use rusqlite::{named_params, params};

use super::{Db, Statements, Tx};
use crate::error::Result;
use crate::model::{BlobId, Hashed};

/// A frame is closed at this many plain bytes. Reading one blob decompresses its whole frame.
pub const FRAME_BYTES: usize = 256 << 10;

/// Content above this size is stored as chunks.
pub const CHUNKED_ABOVE: u64 = 4 << 20;

/// The smallest, average and largest chunk. Changing them stops old chunks from being reused.
pub const CHUNK_BYTES: [usize; 3] = [32 << 10, 128 << 10, 512 << 10];

const LEVEL: i32 = 1;

/// Compressed content that waits for a transaction.
pub struct Packed {
    /// The hash of each piece, in the caller's order.
    hashes: Vec<Hash>,
    known: HashMap<Hash, Option<BlobId>>,
    frames: Vec<NewFrame>,
}

struct NewFrame {
    data: Vec<u8>,
    /// The hash and size of each piece in it.
    members: Vec<(Hash, usize)>,
}

/// Content whose new pieces have been grouped into frames, and that needs no store to be compressed.
pub struct Unpacked<'a> {
    hashes: Vec<Hash>,
    known: HashMap<Hash, Option<BlobId>>,
    groups: Vec<Vec<&'a Hashed>>,
}

impl<'a> Unpacked<'a> {
    /// Takes those of `pieces` that the store does not hold yet.
    pub fn new(db: &Db, pieces: impl IntoIterator<Item = &'a Hashed>) -> Result<Self> {
        Self::unless(pieces, |hash| find(db, hash))
    }

    fn unless(
        pieces: impl IntoIterator<Item = &'a Hashed>,
        stored: impl Fn(&Hash) -> Result<Option<BlobId>>,
    ) -> Result<Self> {
        let mut hashes = Vec::new();
        let mut known = HashMap::new();
        let mut groups: Vec<Vec<&Hashed>> = Vec::new();
        let mut filled = 0;
        for piece in pieces {
            hashes.push(piece.hash);
            let Entry::Vacant(slot) = known.entry(piece.hash) else { continue };
            if slot.insert(stored(&piece.hash)?).is_some() {
                continue;
            }
            filled += piece.bytes.len();
            match groups.last_mut() {
                Some(group) if filled <= FRAME_BYTES => group.push(piece),
                _ => {
                    filled = piece.bytes.len();
                    groups.push(vec![piece]);
                }
            }
        }
        Ok(Self { hashes, known, groups })
    }

    pub fn pack(self) -> Result<Packed> {
        let Self { hashes, known, groups } = self;
        let frames = match &groups[..] {
            // Not worth starting threads for.
            [] | [_] => groups.iter().map(|group| NewFrame::new(group)).collect::<Result<_>>()?,
            _ => groups.par_iter().map(|group| NewFrame::new(group)).collect::<Result<_>>()?,
        };
        Ok(Packed { hashes, known, frames })
    }
}

impl Packed {
    /// Compresses those of `pieces` that the store does not hold yet.
    pub fn new<'a>(db: &Db, pieces: impl IntoIterator<Item = &'a Hashed>) -> Result<Self> {
        Unpacked::new(db, pieces)?.pack()
    }

    /// Compresses all of `pieces`, of which the store is not expected to hold many.
    pub fn all(pieces: &[Hashed]) -> Result<Self> {
        Unpacked::unless(pieces, |_| Ok(None))?.pack()
    }

    /// Returns each piece's blob, if the store has them all and so nothing has to be written.
    pub fn already_stored(&self) -> Option<Vec<BlobId>> {
        if self.frames.is_empty() { Some(self.blobs()) } else { None }
    }

    fn blobs(&self) -> Vec<BlobId> {
        self.hashes.iter().filter_map(|hash| self.known[hash]).collect()
    }

    /// Stores the frames, and returns each piece's blob.
    pub fn insert(mut self, tx: &Tx) -> Result<Vec<BlobId>> {
        for frame in &self.frames {
            let size = frame.members.iter().map(|(_, size)| size).sum();
            let mut frame_id = None;
            let mut start = 0;
            for (hash, length) in &frame.members {
                // Another process may have stored it since it was packed.
                let blob = match find(tx, hash)? {
                    Some(blob) => blob,
                    None => {
                        if frame_id.is_none() {
                            frame_id = Some(insert_frame(tx, size, None, &frame.data)?);
                        }
                        insert_blob(tx, hash, *length as u64, frame_id.map(|id| (id, start)))?
                    }
                };
                self.known.insert(*hash, Some(blob));
                start += *length as i64;
            }
        }
        Ok(self.blobs())
    }
}

impl NewFrame {
    fn new(pieces: &[&Hashed]) -> Result<Self> {
        let parts: Vec<&[u8]> = pieces.iter().map(|piece| &piece.bytes[..]).collect();
        let data = if let [only] = parts[..] { compress(only)? } else { compress(&parts.concat())? };
        Ok(Self { data, members: pieces.iter().map(|piece| (piece.hash, piece.bytes.len())).collect() })
    }
}

/// Compresses one frame.
pub fn compress(plain: &[u8]) -> Result<Vec<u8>> {
    thread_local! {
        static CONTEXT: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    }
    Ok(CONTEXT.with_borrow_mut(|context| {
        context.set_compression_level(LEVEL)?;
        context.compress(plain)
    })?)
}

/// Returns how many bytes some content takes once it is compressed.
pub fn compressed_size(plain: impl std::io::Read) -> std::io::Result<u64> {
    std::io::copy(&mut zstd::stream::read::Encoder::new(plain, LEVEL)?, &mut std::io::sink())
}

/// Stores one piece of content.
pub fn put(tx: &Tx, bytes: Vec<u8>) -> Result<BlobId> {
    Ok(Packed::new(tx, [&Hashed::new(bytes)])?.insert(tx)?[0])
}

/// Stores the blob that consists of `chunks`.
pub fn put_chunked(tx: &Tx, hash: &Hash, size: u64, chunks: &[BlobId]) -> Result<BlobId> {
    if let Some(blob) = find(tx, hash)? {
        return Ok(blob);
    }
    let blob = insert_blob(tx, hash, size, None)?;
    for (seq, chunk) in (0..).zip(chunks) {
        tx.run("INSERT INTO chunks (blob_id, seq, chunk_id) VALUES (?, ?, ?)", params![blob, seq, chunk])?;
    }
    Ok(blob)
}

/// Returns the blob with this hash.
pub fn find(db: &Db, hash: &Hash) -> Result<Option<BlobId>> {
    db.first(
        "SELECT id FROM blobs WHERE substr(hash, 1, 8) = ? AND hash = ?",
        [&hash.as_bytes()[..8], hash.as_bytes()],
        |row| row.get(0),
    )
}

pub(super) fn insert_frame(tx: &Tx, size: usize, base: Option<BlobId>, data: &[u8]) -> Result<i64> {
    tx.run("INSERT INTO frames (size, base_blob, data) VALUES (?, ?, ?)", params![size as i64, base, data])?;
    Ok(tx.last_insert_rowid())
}

fn insert_blob(tx: &Tx, hash: &Hash, size: u64, place: Option<(i64, i64)>) -> Result<BlobId> {
    let (frame, start) = place.unzip();
    tx.run(
        "INSERT INTO blobs (hash, size, frame_id, start) VALUES (:hash, :size, :frame, :start)",
        named_params! { ":hash": hash.as_bytes(), ":size": size as i64, ":frame": frame, ":start": start },
    )?;
    Ok(BlobId::Stored(tx.last_insert_rowid()))
}
