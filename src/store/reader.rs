//! Gets content out of the store. Each piece is checked against its hash before it is handed over.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::io::Write;

use blake3::Hash;
use rayon::prelude::*;
use zstd::zstd_safe::DCtx;

use super::columns::size;
use super::{Db, Statements};
use crate::error::{Error, Result};
use crate::model::BlobId;

/// How many plain bytes are fetched before they are decompressed together.
const ROUND_BYTES: usize = 16 << 20;

/// How many plain bytes a [`Cache`] keeps: twice the longest chain of deltas.
const CACHED_BYTES: usize = 32 << 20;

/// No frame or blob that ckpt writes is larger, so a bigger claim is damage.
const MAX_BYTES: usize = 1 << 30;

/// Longer than any chain of deltas or chunks that ckpt writes.
const MAX_DEPTH: u32 = 128;

/// Where a blob's bytes are.
pub struct BlobPlace {
    pub blob: BlobId,
    pub hash: Hash,
    pub size: usize,
    /// The frame and the offset in it; `None` if it is stored as chunks.
    pub frame: Option<(i64, usize)>,
}

/// A frame as it is stored, with the content that it is a delta against.
struct Fetched {
    size: usize,
    data: Vec<u8>,
    base: Vec<u8>,
}

/// Reads many blobs one by one, keeping the frames that it decompressed last. Without it, each
/// version of a file costs its whole chain of deltas, and each small file its whole frame.
#[derive(Default)]
pub struct Cache {
    frames: HashMap<i64, Vec<u8>>,
    bytes: usize,
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}

impl Cache {
    /// Returns a blob's bytes, or none for no blob.
    pub fn get_or_empty(&mut self, db: &Db, blob: Option<BlobId>) -> Result<Vec<u8>> {
        let Some(blob) = blob else { return Ok(Vec::new()) };
        // Cleanup may move a blob between the look-up of its frame and the frame's.
        super::in_one_view(db, |db| get_nested(db, blob, 0, self))
    }

    /// Returns all of a small blob, and the first chunk of a big one.
    pub fn beginning(&mut self, db: &Db, blob: BlobId) -> Result<Vec<u8>> {
        let sql = "SELECT chunk_id FROM chunks WHERE blob_id = ? AND seq = 0";
        self.get_or_empty(db, db.first(sql, [blob], |row| row.get("chunk_id"))?.or(Some(blob)))
    }

    fn frame(&mut self, db: &Db, frame: i64, depth: u32) -> Result<&[u8]> {
        if !self.frames.contains_key(&frame) {
            let plain = fetch(db, frame, depth, self)?.decompress();
            if self.bytes > CACHED_BYTES {
                *self = Self::default();
            }
            self.bytes += plain.len();
            self.frames.insert(frame, plain);
        }
        Ok(&self.frames[&frame])
    }
}

/// Looks a blob up.
pub fn place(db: &Db, blob: BlobId) -> Result<BlobPlace> {
    let place = db.first("SELECT hash, size, frame_id, start FROM blobs WHERE id = ?", [blob], |row| {
        let frame = row.get::<_, Option<i64>>("frame_id")?.zip(row.get::<_, Option<u32>>("start")?);
        Ok(BlobPlace {
            blob,
            hash: Hash::from_bytes(row.get("hash")?),
            size: size(row, "size")?,
            frame: frame.map(|(id, start)| (id, start as usize)),
        })
    })?;
    place.ok_or_else(|| Error::damaged(format!("blob {blob} is missing")))
}

/// Returns the pieces of a blob that is stored as chunks, in order.
pub fn chunks_of(db: &Db, blob: BlobId) -> Result<Vec<BlobId>> {
    db.all("SELECT chunk_id FROM chunks WHERE blob_id = ? ORDER BY seq", [blob], |row| row.get(0))
}

/// Returns a blob's bytes.
pub fn get(db: &Db, blob: BlobId) -> Result<Vec<u8>> {
    get_or_empty(db, Some(blob))
}

/// Returns a blob's bytes, or none for no blob.
pub fn get_or_empty(db: &Db, blob: Option<BlobId>) -> Result<Vec<u8>> {
    Cache::default().get_or_empty(db, blob)
}

fn get_nested(db: &Db, blob: BlobId, depth: u32, cache: &mut Cache) -> Result<Vec<u8>> {
    let place = place(db, blob)?;
    if depth > MAX_DEPTH || place.size > MAX_BYTES {
        return Err(place.damaged());
    }
    if let Some((frame, _)) = place.frame {
        return Ok(place.slice_of(cache.frame(db, frame, depth)?)?.to_vec());
    }
    let mut bytes = Vec::with_capacity(place.size);
    write_chunks(db, &place, depth, cache, &mut bytes)?;
    Ok(bytes)
}

/// If this fails, what it has written is not to be used.
fn write_chunks(db: &Db, place: &BlobPlace, depth: u32, cache: &mut Cache, to: &mut dyn Write) -> Result<()> {
    let mut whole = blake3::Hasher::new();
    for chunk in chunks_of(db, place.blob)? {
        let bytes = get_nested(db, chunk, depth + 1, cache)?;
        if whole.update(&bytes).count() > place.size as u64 {
            return Err(place.damaged());
        }
        to.write_all(&bytes)?;
    }
    if whole.finalize() == place.hash { Ok(()) } else { Err(place.damaged()) }
}

/// As [`Cache::beginning`].
pub fn beginning(db: &Db, blob: BlobId) -> Result<Vec<u8>> {
    Cache::default().beginning(db, blob)
}

/// A blob's bytes, which for a big one have not been read yet.
pub enum Content<'a> {
    Checked(&'a [u8]),
    Chunked(&'a Db, BlobPlace),
}

impl<'a> Content<'a> {
    /// Writes it in bounded memory. If this fails, what it has written is not to be used.
    pub fn write_to(self, to: &mut dyn Write) -> Result<()> {
        match self {
            Self::Checked(bytes) => Ok(to.write_all(bytes)?),
            Self::Chunked(db, place) => write_chunks(db, &place, 0, &mut Cache::default(), to),
        }
    }

    /// As [`beginning`].
    pub fn beginning(&self) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Checked(bytes) => Ok((*bytes).into()),
            Self::Chunked(db, place) => Ok(beginning(db, place.blob)?.into()),
        }
    }

    /// Returns all of it at once.
    pub fn into_bytes(self) -> Result<Cow<'a, [u8]>> {
        match self {
            Self::Checked(bytes) => Ok(bytes.into()),
            Self::Chunked(db, place) => Ok(get(db, place.blob)?.into()),
        }
    }
}

/// Like [`each_content`], with all of each blob in memory.
pub fn each<S: Default>(
    db: &Db,
    blobs: &[BlobId],
    visit: impl Fn(&mut S, usize, Result<&[u8]>) -> Result<()> + Sync,
) -> Result<()> {
    each_content(db, blobs, |state, index, content| match content.and_then(Content::into_bytes) {
        Ok(bytes) => visit(state, index, Ok(&bytes)),
        Err(error) => visit(state, index, Err(error)),
    })
}

/// Hands each of `blobs` to `visit` with its index, on all cores, decompressing each frame once.
///
/// `visit` also gets a value that lasts for one frame's blobs, which come in the caller's order.
pub fn each_content<S: Default>(
    db: &Db,
    blobs: &[BlobId],
    visit: impl Fn(&mut S, usize, Result<Content>) -> Result<()> + Sync,
) -> Result<()> {
    if db.is_autocommit() {
        return super::in_one_view(db, |db| each_content(db, blobs, visit));
    }
    let mut by_frame: BTreeMap<i64, Vec<(usize, BlobPlace)>> = BTreeMap::new();
    for (index, &blob) in blobs.iter().enumerate() {
        match place(db, blob) {
            Ok(place @ BlobPlace { frame: Some((frame, _)), .. }) => {
                by_frame.entry(frame).or_default().push((index, place))
            }
            found => visit(&mut S::default(), index, found.map(|place| Content::Chunked(db, place)))?,
        }
    }
    let mut frames = by_frame.into_iter().peekable();
    let mut bases = Cache::default();
    while frames.peek().is_some() {
        let mut round = Vec::new();
        let mut bytes = 0;
        while bytes < ROUND_BYTES
            && let Some((frame, places)) = frames.next()
        {
            // A frame that cannot be fetched shows up below as damage to each of its blobs.
            let fetched = fetch(db, frame, 0, &mut bases).ok();
            bytes += fetched.as_ref().map_or(0, |frame| frame.size + frame.base.len());
            round.push((fetched, places));
        }
        round.into_par_iter().try_for_each(|(fetched, places)| {
            let plain = fetched.map_or_default(Fetched::decompress);
            let mut state = S::default();
            for (index, place) in &places {
                visit(&mut state, *index, place.slice_of(&plain).map(Content::Checked))?;
            }
            Result::<()>::Ok(())
        })?;
    }
    Ok(())
}

/// Returns the bytes of all `blobs`, in order.
pub fn get_all(db: &Db, blobs: &[BlobId]) -> Result<Vec<Vec<u8>>> {
    let slots: Vec<_> = blobs.iter().map(|_| std::sync::OnceLock::new()).collect();
    each(db, blobs, |(), index, bytes| {
        let bytes = bytes?;
        slots[index].get_or_init(|| bytes.to_vec());
        Ok(())
    })?;
    Ok(slots.into_iter().filter_map(std::sync::OnceLock::into_inner).collect())
}

fn fetch(db: &Db, frame: i64, depth: u32, cache: &mut Cache) -> Result<Fetched> {
    let found = db.first("SELECT size, data, base_blob FROM frames WHERE id = ?", [frame], |row| {
        Ok((size(row, "size")?, row.get("data")?, row.get("base_blob")?))
    })?;
    let (size, data, base) = found.ok_or_else(|| Error::damaged(format!("frame {frame} is missing")))?;
    let base = Option::map(base, |base| get_nested(db, base, depth + 1, cache)).transpose()?;
    Ok(Fetched { size: size.min(MAX_BYTES), data, base: base.unwrap_or_default() })
}

impl Fetched {
    /// A damaged frame yields nothing, and so fails the hash of each blob in it.
    fn decompress(self) -> Vec<u8> {
        thread_local! {
            static CONTEXT: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
        }
        let mut plain = Vec::with_capacity(self.size);
        let _ = if self.base.is_empty() {
            CONTEXT.with_borrow_mut(|context| context.decompress(&mut plain, &self.data))
        } else {
            let mut context = DCtx::create();
            context.ref_prefix(&self.base).and_then(|_| context.decompress(&mut plain, &self.data))
        };
        plain
    }
}

impl BlobPlace {
    fn slice_of<'a>(&self, frame: &'a [u8]) -> Result<&'a [u8]> {
        let start = self.frame.map_or(0, |(_, start)| start);
        let bytes = frame.get(start..start + self.size).ok_or_else(|| self.damaged())?;
        self.verify(bytes)?;
        Ok(bytes)
    }

    fn verify(&self, bytes: &[u8]) -> Result<()> {
        if blake3::hash(bytes) == self.hash { Ok(()) } else { Err(self.damaged()) }
    }

    fn damaged(&self) -> Error {
        Error::damaged(format!("blob {} does not match its hash", self.blob))
    }
}

/// Fails unless each of `blobs` can be read back.
pub fn verify(db: &Db, blobs: &[BlobId]) -> Result<()> {
    each_content(db, blobs, |(), _, content| content?.write_to(&mut std::io::sink()))
}
