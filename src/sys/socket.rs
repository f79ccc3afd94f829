//! Connections between this user's processes, which find each other by a name in a folder.

use std::io::{self, Read, Write};
use std::path::Path;
use std::time::Duration;

use super::{Folder, system};

/// Waits for callers. Its name is removed when it is dropped.
pub struct Listener {
    pub(super) listener: system::Listener,
    folder: Folder,
    name: String,
}

impl Listener {
    /// Whether there can be one at that place. On macOS its path can have only about 100 bytes.
    pub fn is_possible(folder: &Path, name: &str) -> bool {
        system::open_folder(folder).is_ok_and(|folder| system::can_listen(&folder, name))
    }

    /// Listens at `name` in `folder`, in the place of any earlier listener, and for the owner only.
    pub fn bind(folder: &Path, name: &str) -> io::Result<Self> {
        let folder = Folder(system::open_folder(folder)?);
        // There is a name only if the last listener was killed.
        let _ = folder.remove_file(name.as_bytes());
        let listener = system::listen(&folder.0, name)?;
        Ok(Self { listener, folder, name: name.to_owned() })
    }

    /// Returns the next caller, if one comes within `time`.
    pub fn accept_within(&self, time: Duration) -> io::Result<Option<Connection>> {
        Ok(system::accept_within(&self.listener, time)?.map(Connection))
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = self.folder.remove_file(self.name.as_bytes());
    }
}

/// One end of a connection.
pub struct Connection(system::Connection);

impl Connection {
    /// Calls the [`Listener`] at `name` in `folder`.
    pub fn open(folder: &Path, name: &str) -> io::Result<Self> {
        system::connect(&system::open_folder(folder)?, name).map(Self)
    }

    /// Makes each read and write fail once it has waited this long.
    pub fn set_timeout(&self, time: Duration) -> io::Result<()> {
        system::set_timeout(&self.0, time)
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Connection {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
