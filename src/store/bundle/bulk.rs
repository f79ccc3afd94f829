//! Reads a great deal of content in bounded memory.

use crate::error::Result;
use crate::model::BlobId;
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
            let (mut round, mut wanted, mut bytes) = (Vec::new(), Vec::new(), 0);
            let contents = self.read(|db| {
                while let Some(item) = items.next_if(|_| bytes < ROUND_BYTES && round.len() < ROUND_ITEMS) {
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
}
