//! Files that are open or named by path, and volumes.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Seek, SeekFrom};
use std::os::windows::fs::{FileExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf, Prefix};
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_CANNOT_MAKE, ERROR_DIRECTORY, ERROR_FILE_NOT_FOUND, ERROR_LOCK_VIOLATION,
    ERROR_PATH_NOT_FOUND, ERROR_SHARING_VIOLATION, ERROR_STOPPED_ON_SYMLINK, ERROR_WRITE_PROTECT,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_ADD_FILE, FILE_ATTRIBUTE_DIRECTORY, FILE_ATTRIBUTE_OFFLINE, FILE_ATTRIBUTE_READONLY,
    FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS, FILE_ATTRIBUTE_REPARSE_POINT, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_LIST_DIRECTORY, FILE_READ_ATTRIBUTES, FILE_SHARE_DELETE,
    FILE_SHARE_READ, FILE_SHARE_WRITE, FILE_WRITE_ATTRIBUTES, FILE_WRITE_DATA,
};

use super::calls::files::{self as calls, Opening};
use crate::sys::folder::Obstacle;
use crate::sys::metadata::{FileId, FileKind, Metadata};
use crate::sys::volume::Volume;

/// What ckpt has open keeps no other program from anything.
pub(super) const SHARE_ALL: u32 = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

/// How long a change waits for a virus scanner or an indexer to let go of a file.
const TIME_FOR_SCANNERS: Duration = Duration::from_secs(5);

/// Windows counts tenths of microseconds since 1601, and this many until 1970.
const TICKS_UNTIL_1970: i128 = 116_444_736_000_000_000;

/// In a reparse tag, it says that the name stands for something in another place.
const NAME_SURROGATE: u32 = 0x2000_0000;

pub const ROOT_USER: u32 = 0;

/// Owners are not read, so everything counts as this user's.
pub fn current_user() -> u32 {
    1
}

pub(super) fn error(code: u32) -> io::Error {
    io::Error::from_raw_os_error(code as i32)
}

pub(super) fn code_of(error: &io::Error) -> u32 {
    error.raw_os_error().unwrap_or(0) as u32
}

pub fn obstacle(error: &io::Error) -> Obstacle {
    match code_of(error) {
        ERROR_FILE_NOT_FOUND | ERROR_PATH_NOT_FOUND => Obstacle::Missing,
        ERROR_DIRECTORY => Obstacle::NotAFolder,
        ERROR_STOPPED_ON_SYMLINK => Obstacle::Link,
        ERROR_ACCESS_DENIED => Obstacle::NoAccess,
        ERROR_CANNOT_MAKE => Obstacle::NotPermitted,
        ERROR_WRITE_PROTECT => Obstacle::ReadOnlyVolume,
        _ => Obstacle::Other,
    }
}

pub fn busy_error() -> io::Error {
    error(ERROR_SHARING_VIOLATION)
}

/// Tries a rename or a removal again for as long as a scanner may be what holds the file.
pub fn despite_scanners<T>(change: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    retry(&[ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION], TIME_FOR_SCANNERS, change)
}

pub(super) fn retry<T>(
    codes: &[u32],
    time: Duration,
    mut attempt: impl FnMut() -> io::Result<T>,
) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(cause) if codes.contains(&code_of(&cause)) && start.elapsed() < time => {
                std::thread::sleep(Duration::from_millis(2) + start.elapsed() / 4);
            }
            outcome => return outcome,
        }
    }
}

/// Opens a file or a folder.
pub(super) fn open_path(path: &Path, access: u32, sharing: u32, flags: u32) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.access_mode(access | FILE_READ_ATTRIBUTES).share_mode(sharing);
    options.custom_flags(flags | FILE_FLAG_BACKUP_SEMANTICS).open(path)
}

pub(super) fn reopen(file: &File, access: u32) -> io::Result<File> {
    calls::open_in(file, "", Opening { access, sharing: SHARE_ALL, options: 0 })
}

pub fn metadata_at(path: &Path) -> io::Result<Metadata> {
    metadata_of(&open_path(path, 0, SHARE_ALL, 0)?)
}

pub fn link_metadata_at(path: &Path) -> io::Result<Metadata> {
    metadata_of(&open_path(path, 0, SHARE_ALL, FILE_FLAG_OPEN_REPARSE_POINT)?)
}

pub fn metadata_of(file: &File) -> io::Result<Metadata> {
    let (facts, times) = (calls::general_facts(file)?, calls::times(file)?);
    let has = |attribute: u32| facts.dwFileAttributes & attribute != 0;
    let (kind, mode) = if has(FILE_ATTRIBUTE_REPARSE_POINT) && calls::reparse_tag(file)? & NAME_SURROGATE != 0
    {
        (FileKind::Link, 0o120_777)
    } else if has(FILE_ATTRIBUTE_DIRECTORY) {
        (FileKind::Folder, 0o040_755)
    } else if has(FILE_ATTRIBUTE_RECALL_ON_DATA_ACCESS | FILE_ATTRIBUTE_OFFLINE) {
        (FileKind::InCloud, 0o100_644)
    } else if has(FILE_ATTRIBUTE_READONLY) {
        (FileKind::File, 0o100_444)
    } else {
        (FileKind::File, 0o100_644)
    };
    let join = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    let nanoseconds = |ticks: i64| (i128::from(ticks) - TICKS_UNTIL_1970) * 100;
    Ok(Metadata {
        kind,
        size: join(facts.nFileSizeHigh, facts.nFileSizeLow),
        id: FileId {
            device: facts.dwVolumeSerialNumber.into(),
            inode: join(facts.nFileIndexHigh, facts.nFileIndexLow),
        },
        has_other_names: facts.nNumberOfLinks > 1,
        mode,
        owner: current_user(),
        modified: nanoseconds(times.LastWriteTime),
        // FAT keeps no time of change.
        changed: nanoseconds(if times.ChangeTime == 0 { times.LastWriteTime } else { times.ChangeTime }),
        companions: 0,
    })
}

/// NTFS never gives a number to a second file. A time of birth would add nothing: a new folder inherits
/// that of one which had its name a moment ago.
pub fn identity(folder: &Path) -> Option<String> {
    let folder = open_path(folder, 0, SHARE_ALL, 0).ok()?;
    let FileId { device, inode } = metadata_of(&folder).ok()?.id;
    (calls::file_system_of(&folder).ok()? == "NTFS").then(|| format!("{inode}:{device}"))
}

/// Drops the `\\?\` that std puts first, which no agent's path has. std adds it again where it is needed.
pub fn real_path(path: &Path) -> io::Result<PathBuf> {
    let real = path.canonicalize()?;
    let mut parts = real.components();
    let Some(Component::Prefix(prefix)) = parts.next() else { return Ok(real) };
    let start = match prefix.kind() {
        Prefix::VerbatimDisk(letter) => OsString::from(format!(r"{}:\", char::from(letter))),
        Prefix::VerbatimUNC(server, share) => {
            [r"\\".as_ref(), server, r"\".as_ref(), share].into_iter().collect()
        }
        _ => return Ok(real),
    };
    Ok(Path::new(&start).join(parts.as_path()))
}

pub fn try_lock_all_bytes(file: &File) -> bool {
    file.try_lock().is_ok()
}

pub fn unlock_all_bytes(file: &File) -> io::Result<()> {
    file.unlock()
}

/// Such a lock keeps others from reading the byte.
pub fn is_locked_for_writing(file: &File, byte: u64) -> bool {
    read_exact_at(file, &mut [0], byte).is_err_and(|cause| code_of(&cause) == ERROR_LOCK_VIOLATION)
}

/// A folder cannot be locked, but whoever has it open for writing keeps [`take_unheld_folder`] out.
pub fn hold_folder(path: &Path) -> io::Result<File> {
    despite_scanners(|| open_path(path, FILE_ADD_FILE, SHARE_ALL, 0))
}

pub fn take_unheld_folder(path: &Path) -> io::Result<File> {
    open_path(path, FILE_LIST_DIRECTORY, SHARE_ALL & !FILE_SHARE_WRITE, 0)
}

/// A lock belongs to one handle here, so closing another drops none.
pub fn inodes_open_apart_from(_known: &[File]) -> io::Result<Vec<u64>> {
    Ok(Vec::new())
}

pub fn each_open_file(_visit: impl FnMut(u32, PathBuf, bool)) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn set_permissions(path: &Path, permissions: u32) -> io::Result<()> {
    try_to_set_mode(&open_path(path, 0, SHARE_ALL, 0)?, permissions)
}

/// Makes a file read-only unless its owner may write. A folder has no such mode.
pub fn try_to_set_mode(file: &File, bits: u32) -> io::Result<()> {
    let about = file.metadata()?;
    let mut permissions = about.permissions();
    permissions.set_readonly(bits & 0o200 == 0);
    if !about.is_file() || permissions == about.permissions() {
        return Ok(());
    }
    reopen(file, FILE_WRITE_ATTRIBUTES)?.set_permissions(permissions)
}

/// Only a handle that may write can sync, and not every volume gives one for a folder.
pub fn sync(file: &File) -> io::Result<()> {
    let reopened = || reopen(file, FILE_WRITE_DATA)?.sync_all();
    if file.metadata()?.is_dir() {
        return reopened().or(Ok(()));
    }
    match file.sync_all() {
        Err(cause) if code_of(&cause) == ERROR_ACCESS_DENIED => reopened(),
        outcome => outcome,
    }
}

pub const CAN_SYNC_VOLUME: bool = false;

pub fn sync_volume(_folder: &File) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn read_exact_at(mut file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
    let position = file.stream_position()?;
    let mut filled = 0;
    let outcome = loop {
        if filled == buffer.len() {
            break Ok(());
        }
        match file.seek_read(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(count) => filled += count,
            Err(cause) => break Err(cause),
        }
    };
    file.seek(SeekFrom::Start(position))?;
    outcome
}

/// What is made gets the rights of its folder, which in a user's profile are that user's alone.
pub fn private_file() -> OpenOptions {
    OpenOptions::new()
}

/// A handle that may only append can neither lock its file nor shorten it.
pub fn append_private(path: &Path) -> io::Result<File> {
    let mut file = private_file().write(true).create(true).truncate(false).open(path)?;
    file.seek(SeekFrom::End(0))?;
    Ok(file)
}

pub fn private_folder() -> DirBuilder {
    DirBuilder::new()
}

pub fn private_temporary_folder(prefix: &str) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new().prefix(prefix).tempdir()
}

pub fn unnamed_file(_folder: &Path) -> Option<File> {
    None
}

/// A new file gets the rights of its folder.
pub fn inherit_attributes(_file: &File, _former: &Path, _permissions: u32) -> io::Result<()> {
    Ok(())
}

pub fn give_name(_file: &File, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn volume_at(path: &Path) -> io::Result<Volume> {
    volume_of(&open_path(path, 0, SHARE_ALL, 0)?)
}

/// No volume counts as reliable, since Windows may put off moving a folder's times.
pub fn volume_of(file: &File) -> io::Result<Volume> {
    let is_share = calls::path_of(file)?.as_os_str().as_encoded_bytes().starts_with(br"\\?\UNC\");
    Ok(if is_share { Volume::Network } else { Volume::Unknown })
}

pub fn free_bytes(path: &Path) -> io::Result<u64> {
    calls::free_bytes_in(if fs::metadata(path)?.is_dir() { path } else { path.parent().unwrap_or(path) })
}
