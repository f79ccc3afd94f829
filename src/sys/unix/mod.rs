//! What Linux and macOS do alike. Their own files add the rest.

mod attributes;
mod files;
mod processes;
mod programs;
mod sockets;
mod writeback;

pub use attributes::*;
pub use files::*;
pub use processes::*;
pub use programs::*;
pub use sockets::*;
pub use writeback::*;
