//! Everything that ckpt asks of the operating system. No other folder names a system's own calls or types.
//!
//! The files named for a subject are the interface, and are the same everywhere. They get what
//! they need from `system`, which is one folder chosen below. A port to another system adds one
//! with the functions of the `windows` folder, or builds on `unix` as `macos` does. It can start
//! without file events, as both of those do.

pub mod counters;
mod files;
mod folder;
pub mod lock;
mod metadata;
mod process;
pub mod shared_file;
pub mod signals;
pub mod socket;
pub mod spelling;
mod sync;
pub mod terminal;
pub mod volume;
pub mod watch;

#[cfg(not(target_os = "linux"))]
mod no_watch;
#[cfg(unix)]
mod unix;

#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

pub use files::{
    append_private, copy_folder_mode, create_private_folder, create_private_folder_once, give_name,
    inherit_attributes, open_private, read_exact_at, real_path, rename, replace_file, resolve,
    set_permissions, sync, temporary_folder, unnamed_file,
};
pub use folder::{Folder, Obstacle, busy_error};
pub use metadata::{FILE_TIME_LAG, FileId, FileKind, Metadata, ScanStart, identity, quick_hash};
pub use process::{
    DEFAULT_PAGER, calling_process, command, exit_code, give_way, is_alive, kill_with_descendants, on_path,
    process_id, process_name, replace_process, shell_command, spawn_detached,
};
pub use sync::SyncBatch;
pub use volume::{check_store_volume, free_bytes};
