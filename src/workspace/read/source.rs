//! Content that is hashed as it is read.

use std::fs::File;
use std::io::{self, Read};

use blake3::{Hash, Hasher};

use super::image::Image;
use crate::sys;

/// How much is read at a time.
pub const BLOCK_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum Bytes<'a> {
    File(&'a File),
    Image(&'a Image<'a>),
    Memory(&'a [u8]),
}

/// A file's content, up to the size that it had when it was opened.
pub struct Source<'a> {
    bytes: Bytes<'a>,
    pub size: u64,
    pub is_database: bool,
    /// Has been given all that was read.
    hasher: Hasher,
    /// The hasher as it was at the end of what is known to be no mix of two versions.
    confirmed: Option<Box<Hasher>>,
}

impl<'a> Source<'a> {
    pub(super) fn new(bytes: Bytes<'a>, size: u64, is_database: bool) -> Self {
        Self { bytes, size, is_database, hasher: Hasher::new(), confirmed: None }
    }

    /// The hash of all that has been read.
    pub fn hash(&self) -> Hash {
        self.hasher.finalize()
    }

    /// Reads the next `count` bytes.
    pub fn next_bytes(&mut self, count: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; count as usize];
        self.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads all that is left.
    pub fn rest(&mut self) -> io::Result<Vec<u8>> {
        self.next_bytes(self.size - self.hasher.count())
    }

    /// Reads on up to `offset`, only for the hash.
    pub fn pass_to(&mut self, offset: u64) -> io::Result<()> {
        let mut left = offset.saturating_sub(self.hasher.count()) as usize;
        let mut block = vec![0; left.min(BLOCK_BYTES)];
        while left > 0 {
            let count = left.min(BLOCK_BYTES);
            self.read_exact(&mut block[..count])?;
            left -= count;
        }
        Ok(())
    }

    /// Returns the hash of all of it.
    pub fn hash_to_end(&mut self) -> io::Result<Hash> {
        self.pass_to(self.size)?;
        Ok(self.hash())
    }

    /// Whether all that has been read is the version with this hash. If so, it is not read again.
    pub fn confirm(&mut self, version: &Hash) -> bool {
        let is_that_version = self.hash() == *version;
        if is_that_version {
            self.confirmed = Some(Box::new(self.hasher.clone()));
        }
        is_that_version
    }

    /// Goes back to the start.
    pub fn restart(&mut self) {
        self.hasher.reset();
        self.confirmed = None;
    }

    /// Tells a file that was appended to while it was read from one that was rewritten.
    pub(super) fn reads_the_same_again(&mut self) -> bool {
        let first_time = self.hash();
        let end = self.hasher.count();
        self.hasher = self.confirmed.take().map_or_default(|hasher| *hasher);
        self.pass_to(end).is_ok() && self.hash() == first_time
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let offset = self.hasher.count();
        let count = buffer.len().min((self.size - offset) as usize);
        let buffer = &mut buffer[..count];
        match self.bytes {
            Bytes::File(file) => sys::read_exact_at(file, buffer, offset)?,
            Bytes::Memory(bytes) => buffer.copy_from_slice(&bytes[offset as usize..][..count]),
            // Giving up early spares storing the rest of something that will not be used.
            Bytes::Image(image) if !image.is_undisturbed() => return Err(io::ErrorKind::ResourceBusy.into()),
            Bytes::Image(image) => image.read_exact_at(buffer, offset)?,
        }
        self.hasher.update(buffer);
        Ok(count)
    }
}
