//! Only the watcher has a socket, so none is ever made here.

use std::fs::File;
use std::io;
use std::time::Duration;

pub enum Listener {}

pub type Connection = io::Empty;

pub fn can_listen(_folder: &File, _name: &str) -> bool {
    false
}

pub fn listen(_folder: &File, _name: &str) -> io::Result<Listener> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn accept_within(listener: &Listener, _time: Duration) -> io::Result<Option<Connection>> {
    match *listener {}
}

pub fn connect(_folder: &File, _name: &str) -> io::Result<Connection> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn set_timeout(_connection: &Connection, _time: Duration) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
