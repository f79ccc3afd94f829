//! What Windows does in its own way. It has no watcher.
//!
//! A file's mode is 644, or 444 if it is read-only, and a folder's is 755. Junctions count as symlinks.

#[expect(unsafe_code, reason = "std has no safe form of these calls")]
mod calls;
mod counters;
mod files;
mod folders;
mod links;
mod processes;
mod sockets;

pub use super::no_watch::*;
pub use counters::*;
pub use files::*;
pub use folders::*;
pub use links::*;
pub use processes::*;
pub use sockets::*;
