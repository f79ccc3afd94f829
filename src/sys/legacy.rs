//! The system's own types, until their last users have moved to `Folder`.

use std::os::fd::BorrowedFd;
use std::path::Path;

use rustix::fs::Mode;

use super::{Folder, system};
use crate::error::Result;

pub fn open_root(path: &Path) -> Result<Folder> {
    Folder::open(path)
}

pub fn open_folder(parent: Folder, name: &str) -> std::io::Result<Folder> {
    parent.open_folder(name)
}

pub fn try_to_set_mode(folder: Folder, mode: Mode) -> std::io::Result<()> {
    system::try_to_set_mode(&folder.0, mode.bits() as _)
}

/// A folder, or the descriptor of one.
pub trait AsFolder {
    fn lend<R>(self, borrower: impl FnOnce(&Folder) -> R) -> std::io::Result<R>;
}

impl AsFolder for &Folder {
    fn lend<R>(self, borrower: impl FnOnce(&Folder) -> R) -> std::io::Result<R> {
        Ok(borrower(self))
    }
}

impl AsFolder for BorrowedFd<'_> {
    fn lend<R>(self, borrower: impl FnOnce(&Folder) -> R) -> std::io::Result<R> {
        Ok(borrower(&Folder(self.try_clone_to_owned()?.into())))
    }
}
