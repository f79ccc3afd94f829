//! Reads and copies a great deal of content in bounded memory.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;

use crate::error::Result;
use crate::model::{BlobId, Hashed};
use crate::store::content::{self, Packed};
use crate::store::error::StoreError;
use crate::store::{Store, reader};

/// About how many plain bytes are in memory at a time.
const ROUND_BYTES: usize = 8 << 20;

/// How many items are, however small.
const ROUND_ITEMS: usize = 4096;

impl Store {
    /// Hands `items` to `visit` in order, a round at a time, each with the bytes of its `blobs`.
    /// No read is open meanwhile, so `visit` may wait for a pager or write to a store.
    pub fn with_contents<T, const N: usize>(
        &self,
        items: impl IntoIterator<Item = T>,
        blobs: impl Fn(&T) -> [Option<BlobId>; N],
        mut visit: impl FnMut(Vec<(T, [Vec<u8>; N])>) -> Result<()>,
    ) -> Result<()> {
        let mut items = items.into_iter().peekable();
        while items.peek().is_some() {
            let mut round = Vec::new();
            let mut wanted = Vec::new();
            let mut bytes = 0;
            let contents = self.read(|db| {
                while bytes < ROUND_BYTES
                    && round.len() < ROUND_ITEMS
                    && let Some(item) = items.next()
                {
                    for blob in blobs(&item).into_iter().flatten() {
                        bytes += reader::place(db, blob)?.size;
                        wanted.push(blob);
                    }
                    round.push(item);
                }
                reader::get_all(db, &wanted)
            })?;
            let mut contents = contents.into_iter();
            let with_bytes = |item| {
                let bytes = blobs(&item).map(|blob| blob.and_then(|_| contents.next()).unwrap_or_default());
                (item, bytes)
            };
            visit(round.into_iter().map(with_bytes).collect())?;
        }
        Ok(())
    }

    /// Checks each of `blobs` against its hash and its size.
    pub fn verify(&self, blobs: &BTreeSet<BlobId>) -> Result<()> {
        self.with_contents(
            blobs,
            |blob| [Some(**blob)],
            |round| {
                for (&blob, [bytes]) in round {
                    if reader::place(&self.db, blob)?.size != bytes.len() {
                        return Err(StoreError::BlobCutShort(blob).into());
                    }
                }
                Ok(())
            },
        )
    }

    /// Stores `pieces` in one transaction, and returns their blobs.
    pub fn put_all(&self, pieces: Vec<Vec<u8>>) -> Result<Vec<BlobId>> {
        let pieces: Vec<Hashed> = pieces.into_par_iter().map(Hashed::new).collect();
        let packed = self.read(|db| Packed::new(db, &pieces))?;
        self.write(|tx| packed.insert(tx))
    }

    /// Copies `blobs` from another store, and returns the id that each has here.
    pub fn copy_content(&self, from: &Self, blobs: BTreeSet<BlobId>) -> Result<HashMap<BlobId, BlobId>> {
        let mut pieces = BTreeSet::new();
        let mut chunked = Vec::new();
        for blob in blobs {
            let place = reader::place(&from.db, blob)?;
            if place.frame.is_some() {
                pieces.insert(blob);
                continue;
            }
            let chunks = reader::chunks_of(&from.db, blob)?;
            pieces.extend(&chunks);
            chunked.push((place, chunks));
        }
        let mut copies = HashMap::new();
        from.with_contents(
            pieces,
            |blob| [Some(*blob)],
            |round| {
                let (blobs, contents): (Vec<_>, _) =
                    round.into_iter().map(|(blob, [bytes])| (blob, bytes)).unzip();
                copies.extend(blobs.into_iter().zip(self.put_all(contents)?));
                Ok(())
            },
        )?;
        for (place, chunks) in chunked {
            let chunks: Vec<BlobId> = chunks.iter().map(|chunk| copies[chunk]).collect();
            let copy = self.write(|tx| content::put_chunked(tx, &place.hash, place.size as u64, &chunks))?;
            copies.insert(place.blob, copy);
        }
        Ok(copies)
    }
}
