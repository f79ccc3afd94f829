//! What Linux and macOS do alike. Their own files add the rest.

mod files;
mod processes;

pub use files::*;
pub use processes::*;
