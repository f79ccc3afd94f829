//! The undo history for work with coding agents.
//!
//! This is the library behind the `ckpt` program, for harnesses that want to embed it. It shares
//! the program's store, so `ckpt log` and `ckpt rewind` see what a harness records.
//!
//! ```
//! use ckpt::{Caller, Ckpt, Event, Locations, Point, Request, Restore, Running, Way};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let (store, project) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! # let (store, project) = (store.path(), project.path());
//! let ckpt = Ckpt::open_at(Locations::in_folder(store))?;
//! std::fs::write(project.join("notes.txt"), "precious")?;
//!
//! let caller = Caller::harness("chat-1", project);
//! ckpt.record(&caller, Event::Prompt("Tidy up".into()))?;
//! std::fs::remove_file(project.join("notes.txt"))?;
//! ckpt.record(&caller, Event::TurnEnd(Running::default()))?;
//!
//! let session = ckpt.session(project, "chat-1")?;
//! let way = Way::Rewind { session, to: Point::Last, restore: Restore::Both };
//! ckpt.rewind(&Request::new(project, way))?;
//! assert_eq!(std::fs::read_to_string(project.join("notes.txt"))?, "precious");
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]
#![cfg_attr(target_os = "linux", forbid(unsafe_code))]
#![cfg_attr(not(target_os = "linux"), deny(unsafe_code))]

mod agents;
mod base;
mod ckpt;
#[doc(hidden)]
pub mod cli;
mod config;
mod converse;
mod diagnostics;
mod error;
mod fail_point;
#[cfg(test)]
mod fuzz;
mod history;
mod locate;
mod model;
mod ownership;
mod record;
mod render;
mod rewind;
mod snapshot;
mod status;
mod store;
mod sys;
mod tui;
mod upkeep;
mod workspace;

pub use ckpt::Ckpt;
pub use config::Locations;
pub use error::{Error, ErrorKind, Result};
pub use model::{
    Call, Caller, Checkpoint, CheckpointKind, Event, Message, Point, Role, Running, Session, SessionId,
    SnapshotId, Span, Time, TurnName, Workspace, WorkspaceId, Writes,
};
pub use record::Recorded;
pub use record::losses::Loss;
pub use rewind::fork::{ForkOptions, Place};
pub use rewind::plan::{Files, Kept, OnConflict, Plan, Restored};
pub use rewind::{Request, Restore, Way};
