//! Reads a file so that its bytes and its stat belong together.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::{AtFlags, FileType, Mode, Stat};
use rustix::io::Errno;

use super::scan::MAX_FILE_BYTES;
use crate::model::{LeftOut, State};
use crate::sys;

const ATTEMPTS: usize = 3;

/// What was at a path: content and stat, or a state that has no content.
pub type Reading<T> = Result<(T, Stat), State>;

/// Reads a whole file, or a symlink's target.
pub fn whole(folder: impl AsFd, path: &Path) -> Reading<Vec<u8>> {
    let read = steadily(folder, path, |source, size| {
        let mut bytes = Vec::with_capacity(size as usize + 1);
        source.read_to_end(&mut bytes).map(|_| bytes)
    });
    read.unwrap_or(Err(State::LeftOut(LeftOut::Unreadable)))
}

/// Gives `consume` the content and its size, again if the file changed meanwhile.
pub fn steadily<T, E>(
    folder: impl AsFd,
    path: &Path,
    mut consume: impl FnMut(&mut dyn Read, u64) -> Result<T, E>,
) -> Result<Reading<T>, E> {
    let folder = folder.as_fd();
    for _ in 0..ATTEMPTS {
        let (mut source, before) = match open(folder, path) {
            Ok(opened) => opened,
            Err(state) => return Ok(Err(state)),
        };
        let value = consume(&mut source, before.st_size as u64)?;
        let after = match &source {
            Opened::File(file) => rustix::fs::fstat(file.get_ref()),
            Opened::Link(_) => rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW),
        };
        if after.is_ok_and(|after| sys::fingerprint(&after) == sys::fingerprint(&before)) {
            return Ok(Ok((value, before)));
        }
    }
    Ok(Err(State::LeftOut(LeftOut::Unstable)))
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

fn open(folder: BorrowedFd, path: &Path) -> Result<(Opened, Stat), State> {
    let failed = |cause| match cause {
        Errno::NOENT | Errno::NOTDIR => State::Absent,
        _ => State::LeftOut(LeftOut::Unreadable),
    };
    let fd = match rustix::fs::openat(folder, path, sys::FILE, Mode::empty()) {
        Err(Errno::LOOP) => {
            let stat = rustix::fs::statat(folder, path, AtFlags::SYMLINK_NOFOLLOW).map_err(failed)?;
            let target = rustix::fs::readlinkat(folder, path, Vec::new()).map_err(failed)?;
            return Ok((Opened::Link(io::Cursor::new(target.into_bytes())), stat));
        }
        opened => opened.map_err(failed)?,
    };
    let stat = rustix::fs::fstat(&fd).map_err(failed)?;
    match sys::kind(&stat) {
        FileType::RegularFile if stat.st_size as u64 > MAX_FILE_BYTES => {
            Err(State::LeftOut(LeftOut::TooLarge))
        }
        FileType::RegularFile => Ok((Opened::File(File::from(fd).take(stat.st_size as u64)), stat)),
        _ => Err(State::LeftOut(LeftOut::Special)),
    }
}

/// The state of a file or symlink that had this stat and this content.
pub fn state_of(stat: &Stat, blob: crate::model::BlobId) -> State {
    if sys::kind(stat) == FileType::Symlink {
        State::Link(blob)
    } else {
        State::File(sys::permissions(stat), blob)
    }
}
