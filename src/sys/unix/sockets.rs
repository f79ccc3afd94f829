//! Unix domain sockets.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::SocketAddr;
pub use std::os::unix::net::{UnixListener as Listener, UnixStream as Connection};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};

use crate::sys::system::socket_path;

pub fn can_listen(folder: &File, name: &str) -> bool {
    socket_path(folder, name).and_then(SocketAddr::from_pathname).is_ok()
}

pub fn listen(folder: &File, name: &str) -> io::Result<Listener> {
    let path = socket_path(folder, name)?;
    let listener = Listener::bind(&path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o600))?;
    Ok(listener)
}

pub fn accept_within(listener: &Listener, time: Duration) -> io::Result<Option<Connection>> {
    if !becomes_readable(&[listener.as_fd()], time) {
        return Ok(None);
    }
    let (connection, _address) = listener.accept()?;
    Ok(Some(connection))
}

pub fn connect(folder: &File, name: &str) -> io::Result<Connection> {
    Connection::connect(socket_path(folder, name)?)
}

pub fn set_timeout(connection: &Connection, time: Duration) -> io::Result<()> {
    match connection.set_read_timeout(Some(time)).and_then(|()| connection.set_write_timeout(Some(time))) {
        // macOS refuses once the other end has hung up. What that sent can still be read, and nothing can wait.
        Err(cause) if cause.kind() == io::ErrorKind::InvalidInput => Ok(()),
        outcome => outcome,
    }
}

/// Waits at most `time` for any of `sources` to have something to read.
pub fn becomes_readable(sources: &[BorrowedFd], time: Duration) -> bool {
    let mut sources: Vec<PollFd> = sources.iter().map(|fd| PollFd::new(fd, PollFlags::IN)).collect();
    rustix::event::poll(&mut sources, Timespec::try_from(time).ok().as_ref()).is_ok_and(|ready| ready > 0)
}
