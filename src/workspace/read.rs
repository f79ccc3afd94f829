//! Reads a file so that its bytes and its metadata belong together.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::MAX_FILE_BYTES;
use crate::model::{BlobId, LeftOut, State};
use crate::sys::{FileKind, Folder, Metadata, Obstacle};

const ATTEMPTS: usize = 3;

const UNREADABLE: State = State::LeftOut(LeftOut::Unreadable);

/// What was at a path: content and metadata, or a state that has no content.
pub type Reading<T> = Result<(T, Metadata), State>;

/// Reads a whole file, or a symlink's target.
pub fn whole(folder: &Folder, path: &Path) -> Reading<Vec<u8>> {
    let read_all = |source: &mut dyn Read, size: u64| -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        source.read_to_end(&mut bytes)?;
        Ok(bytes)
    };
    steadily(folder, path, read_all).unwrap_or(Err(UNREADABLE))
}

/// Hashes a file, or a symlink's target.
pub fn hash(folder: &Folder, path: &Path) -> Reading<blake3::Hash> {
    let hash_all = |source: &mut dyn Read, _size| -> io::Result<blake3::Hash> {
        Ok(blake3::Hasher::new().update_reader(source)?.finalize())
    };
    steadily(folder, path, hash_all).unwrap_or(Err(UNREADABLE))
}

/// Gives `consume` the content and its size, again if the file changed meanwhile.
pub fn steadily<T, E>(
    folder: &Folder,
    path: &Path,
    mut consume: impl FnMut(&mut dyn Read, u64) -> Result<T, E>,
) -> Result<Reading<T>, E> {
    let name = path.as_os_str().as_encoded_bytes();
    for _ in 0..ATTEMPTS {
        let (mut source, before) = match open(folder, name) {
            Ok(opened) => opened,
            Err(state) => return Ok(Err(state)),
        };
        let value = consume(&mut source, before.size)?;
        let after = match &source {
            Opened::File(file) => Metadata::of(file.get_ref()),
            Opened::Link(_) => folder.metadata_of(name),
        };
        if after.is_ok_and(|after| after.fingerprint() == before.fingerprint()) {
            return Ok(Ok((value, before)));
        }
    }
    Ok(Err(State::LeftOut(LeftOut::Unstable)))
}

/// The state of a file or symlink that had this metadata and this content.
pub fn state_of(file: &Metadata, blob: BlobId) -> State {
    if file.kind == FileKind::Link { State::Link(blob) } else { State::File(file.permissions(), blob) }
}

enum Opened {
    File(io::Take<File>),
    Link(io::Cursor<Vec<u8>>),
}

impl Read for Opened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read(buffer),
            Self::Link(target) => target.read(buffer),
        }
    }

    fn read_to_end(&mut self, buffer: &mut Vec<u8>) -> io::Result<usize> {
        match self {
            Self::File(file) => file.read_to_end(buffer),
            Self::Link(target) => target.read_to_end(buffer),
        }
    }
}

fn open(folder: &Folder, name: &[u8]) -> Reading<Opened> {
    let file = match folder.open_file(name) {
        Ok(file) => file,
        Err(cause) if Obstacle::of(&cause) == Obstacle::Link => return open_link(folder, name),
        Err(cause) => return Err(state_after(cause)),
    };
    let metadata = Metadata::of(&file).map_err(state_after)?;
    match metadata.kind {
        FileKind::File if metadata.size > MAX_FILE_BYTES => Err(State::LeftOut(LeftOut::TooLarge)),
        FileKind::File => Ok((Opened::File(file.take(metadata.size)), metadata)),
        _ => Err(State::LeftOut(LeftOut::Special)),
    }
}

fn open_link(folder: &Folder, name: &[u8]) -> Reading<Opened> {
    let metadata = folder.metadata_of(name).map_err(state_after)?;
    let target = folder.read_link(name).map_err(state_after)?;
    Ok((Opened::Link(io::Cursor::new(target)), metadata))
}

/// What a path counts as when opening it has failed.
fn state_after(failure: io::Error) -> State {
    match Obstacle::of(&failure) {
        Obstacle::Missing | Obstacle::NotAFolder => State::Absent,
        _ => UNREADABLE,
    }
}
