//! Everything that ckpt asks of the operating system. No other folder names a system's own calls or types.
//!
//! The files named for a subject are the interface, and are the same everywhere. They get what
//! they need from `system`, which is one file chosen below. A port to another system adds a file
//! with the same functions as `linux.rs` and the `unix` folder that it builds on.

#![allow(dead_code, unused_imports)]

mod files;
mod folder;
mod legacy;
pub mod lock;
mod metadata;
mod process;
pub mod signals;
pub mod terminal;
pub mod volume;

#[cfg(unix)]
mod unix;

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod system;

pub use files::{
    append_private, copy_folder_mode, create_private_folder, create_private_folder_once, give_name,
    open_private, read_exact_at, replace_file, resolve, sync, sync_together, temporary_folder, unnamed_file,
    write_whole,
};
pub use folder::{Folder, Obstacle};
pub use legacy::*;
pub use metadata::{FileKind, Metadata, identity};
pub use process::{
    calling_process, exit_code, give_way, is_alive, kill_with_descendants, on_path, process_name,
    replace_process, spawn_detached,
};
pub use volume::{check_store_volume, free_bytes};
