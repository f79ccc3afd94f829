//! What is asked of the operating system, and where Linux and macOS differ.

pub mod lock;
pub mod volume;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::{IsTerminal, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{SystemTime, UNIX_EPOCH};

use rustix::fd::{AsFd, AsRawFd, OwnedFd};
use rustix::fs::{FileType, Mode, OFlags, Stat};
use rustix::io::Errno;
use rustix::process::Pid;

use crate::error::{Error, OnPath, Result};
use crate::fail_point;
use crate::model::Time;
use crate::sys::volume::Volume;

/// Opens a folder for reading, and never through a symlink.
pub const FOLDER: OFlags =
    OFlags::RDONLY.union(OFlags::DIRECTORY).union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Opens a file for reading, without following a symlink or waiting on a pipe.
pub const FILE: OFlags =
    OFlags::RDONLY.union(OFlags::NOFOLLOW).union(OFlags::NONBLOCK).union(OFlags::CLOEXEC);

const SECOND: i128 = 1_000_000_000;

/// Opens the folder `name` in `parent`.
pub fn open_folder(parent: impl AsFd, name: impl rustix::path::Arg) -> rustix::io::Result<OwnedFd> {
    rustix::fs::openat(parent, name, FOLDER, Mode::empty())
}

/// Opens a workspace's folder.
pub fn open_root(path: &Path) -> Result<OwnedFd> {
    open_folder(rustix::fs::CWD, path).cannot("open", path)
}

/// The type of what was stat'ed.
pub fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// The nine permission bits.
#[allow(clippy::useless_conversion, reason = "mode_t is narrower on macOS")]
pub fn permissions(stat: &Stat) -> u32 {
    u32::from(stat.st_mode) & 0o777
}

/// Permission bits as system calls take them.
pub fn mode(bits: u32) -> Mode {
    Mode::from_bits_truncate(bits as _)
}

/// A quick hash for caches. A new Rust may change it, which costs one slow scan.
pub fn quick_hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value).max(1)
}

/// Changes whenever the file does, unless both happen within one tick of the clock.
pub fn fingerprint(stat: &Stat) -> u64 {
    let [modified, changed] = times(stat);
    quick_hash([stat.st_mode.into(), stat.st_size as u64, stat.st_ino, modified as u64, changed as u64])
}

/// Like [`fingerprint`], but the same after another name of the file was removed.
pub fn content_fingerprint(stat: &Stat) -> u64 {
    quick_hash((stat.st_mode, stat.st_size, stat.st_ino, times(stat)[0]))
}

/// Like [`content_fingerprint`], but the same after a change of mode too.
pub(crate) fn write_fingerprint(stat: &Stat, volume: Volume) -> u64 {
    // Other volumes may number a file anew whenever it has dropped out of the kernel's cache.
    let inode = if volume == Volume::Reliable { stat.st_ino } else { 0 };
    quick_hash((stat.st_size, inode, times(stat)[0]))
}

fn times(stat: &Stat) -> [i128; 2] {
    let nanos = |seconds, rest| i128::from(seconds) * SECOND + i128::from(rest);
    [nanos(stat.st_mtime, stat.st_mtime_nsec), nanos(stat.st_ctime, stat.st_ctime_nsec)]
}

/// When the file last changed in any way.
pub fn changed_at(stat: &Stat) -> Time {
    chrono::DateTime::from_timestamp_nanos(times(stat)[1] as i64).into()
}

/// The start of a scan, by the clock that stamps the workspace's files.
#[derive(Clone, Copy)]
pub struct ScanStart {
    /// Exact, for files on the device where the clock was read.
    exact: (u64, i128),
    /// Safe for any file system.
    cautious: i128,
}

impl ScanStart {
    /// Reads the clock by touching `probe`, one of ckpt's own files.
    pub fn now(probe: &File) -> Result<Self> {
        let wall = SystemTime::now();
        probe.set_modified(wall)?;
        let stat = rustix::fs::fstat(probe)?;
        let wall = wall.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
        Ok(Self { exact: (device(&stat), times(&stat)[1]), cautious: wall - 2 * SECOND })
    }

    /// The fingerprint to cache, or 0 if the file could still change without changing it.
    pub fn settled(self, stat: &Stat) -> u64 {
        let start = if device(stat) == self.exact.0 { self.exact.1 } else { self.cautious };
        let [modified, changed] = times(stat);
        // A time far ahead was set on purpose, and no write will produce it again.
        let racy = changed >= start || (start..start + 60 * SECOND).contains(&modified);
        if racy { 0 } else { fingerprint(stat) }
    }
}

/// The device that holds what was stat'ed.
#[allow(clippy::unnecessary_cast, reason = "dev_t is signed on macOS")]
pub fn device(stat: &Stat) -> u64 {
    stat.st_dev as u64
}

/// What stays the same about a folder when it is moved, and differs in a copy.
pub fn identity(folder: &Path) -> Option<String> {
    let metadata = fs::metadata(folder).ok()?;
    let born = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(format!("{}:{}", metadata.ino(), born.as_nanos()))
}

/// Names a living process. On Linux, one that reuses its pid gets another name.
pub fn process_name(pid: u32) -> Option<String> {
    if cfg!(target_os = "linux") {
        let fields = process_fields(pid)?;
        let fields: Vec<&str> = fields.split(' ').collect();
        let started = fields.get(19).filter(|_| fields[0] != "Z")?;
        return Some(format!("{pid}:{started}"));
    }
    let pid = Pid::from_raw(pid.try_into().ok()?)?;
    rustix::process::test_kill_process(pid).ok().map(|()| pid.as_raw_nonzero().to_string())
}

/// The fields of `/proc/PID/stat` that follow the program's name.
fn process_fields(pid: u32) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    Some(String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.to_owned())
}

/// Whether the process that [`process_name`] named still lives.
pub fn is_alive(name: &str) -> bool {
    let pid = name.split(':').next().and_then(|pid| pid.parse().ok());
    pid.and_then(process_name).is_some_and(|now| now == name)
}

/// Refuses a place where SQLite cannot keep a store safe, as its locks and shared memory fail there.
pub fn check_store_volume(folder: &Path) -> Result<()> {
    let place = match Volume::at(folder) {
        Volume::Network => "a network file system",
        Volume::Served => "a FUSE file system or a virtual machine's shared folder",
        Volume::Reliable | Volume::Unknown => return Ok(()),
    };
    Err(Error::new(format!("{} is on {place}, where SQLite cannot keep a store safe", folder.display()))
        .with_hint("set CKPT_HOME to a folder on a local disk, or in a container to one on a named volume"))
}

/// Whether `name` is something that not even root can remove or replace.
#[cfg(target_os = "linux")]
pub fn is_mount_point_or_immutable(folder: impl AsFd, name: &[u8]) -> bool {
    use rustix::fs::{AtFlags, StatxAttributes, StatxFlags};
    let fixed = StatxAttributes::MOUNT_ROOT | StatxAttributes::IMMUTABLE | StatxAttributes::APPEND;
    rustix::fs::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, StatxFlags::empty())
        .is_ok_and(|about| about.stx_attributes.intersects(fixed))
}

/// Whether `name` is something that not even root can remove or replace.
#[cfg(not(target_os = "linux"))]
pub fn is_mount_point_or_immutable(folder: impl AsFd, name: &[u8]) -> bool {
    // UF_IMMUTABLE, UF_APPEND, SF_IMMUTABLE and SF_APPEND, from chflags(2).
    const FIXED: u32 = 0x2 | 0x4 | 0x2_0000 | 0x4_0000;
    let Ok(about) = rustix::fs::statat(&folder, name, rustix::fs::AtFlags::SYMLINK_NOFOLLOW) else {
        return false;
    };
    about.st_flags & FIXED != 0 || rustix::fs::fstat(&folder).is_ok_and(|above| above.st_dev != about.st_dev)
}

/// Whether `cause` says that the volume does not do such a thing at all.
fn is_unsupported(cause: Errno) -> bool {
    [Errno::INVAL, Errno::NOSYS, Errno::NOTSUP, Errno::OPNOTSUPP, Errno::NOTTY, Errno::PERM, Errno::ACCESS]
        .contains(&cause)
}

/// Sets a mode, unless the volume refuses to, as FAT and many shared folders do.
pub fn try_to_set_mode(file: impl AsFd, mode: Mode) -> rustix::io::Result<()> {
    match rustix::fs::fchmod(file, mode) {
        Err(cause) if is_unsupported(cause) => Ok(()),
        outcome => outcome,
    }
}

/// Syncs a file or folder as far as its volume can.
pub fn sync(file: &File) -> std::io::Result<()> {
    match file.sync_all() {
        Err(cause) if Errno::from_io_error(&cause).is_some_and(is_unsupported) => {}
        outcome => return outcome,
    }
    // On macOS that was a stronger kind of sync, which fewer volumes have.
    match rustix::fs::fsync(file) {
        Err(cause) if is_unsupported(cause) => Ok(()),
        outcome => Ok(outcome?),
    }
}

/// Syncs files at the same time, so that they share the disk's flushes. The threads only wait.
pub fn sync_together(files: &[File]) -> std::io::Result<()> {
    std::thread::scope(|scope| {
        let start =
            |file| std::thread::Builder::new().stack_size(64 << 10).spawn_scoped(scope, move || sync(file));
        let threads: Vec<_> = files.iter().map(start).collect::<Result<_, _>>()?;
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

/// Syncs the whole file system that holds `file`, where the system can. Returns whether it did.
pub fn sync_file_system(file: impl AsFd) -> Result<bool> {
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(&file)?;
    let _ = file;
    Ok(cfg!(target_os = "linux"))
}

/// Lets other threads go before this one. Elsewhere than on Linux, a priority is the whole process's.
pub fn give_way() {
    if cfg!(target_os = "linux") {
        let _ = rustix::process::nice(10);
    }
}

/// The bytes that can still be written beside `path`.
pub fn free_bytes(path: &Path) -> Result<u64> {
    let about = rustix::fs::statvfs(path).cannot("inspect", path)?;
    Ok(if fail_point::pretend("full") { 0 } else { about.f_bavail.saturating_mul(about.f_frsize) })
}

/// Makes a folder, and those that lead to it, for the owner only.
pub fn create_private_folder(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).cannot("create", path)
}

/// Opens a file for writing, making it for the owner only if it is missing.
pub fn open_private(path: &Path) -> Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path).cannot("open", path)
}

/// Replaces a file all at once, through any symlink and keeping its mode. A new one is owner-only.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    // A link into a dotfiles folder may lead to no file yet.
    let path =
        &resolve(&fs::read_link(path).map_or_else(|_| path.to_owned(), |target| path.with_file_name(target)));
    let folder = path.parent().unwrap_or(path);
    create_private_folder(folder)?;
    let fill = |file: &tempfile::NamedTempFile| {
        file.as_file().write_all(bytes)?;
        Ok(fs::metadata(path).map_or(Ok(()), |old| file.as_file().set_permissions(old.permissions()))?)
    };
    write_whole(path, fill).map(drop)
}

/// Makes `path` absolute, resolving symlinks as far as it exists.
pub fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    if let Ok(real) = path.canonicalize() {
        return real;
    }
    match (path.parent().map(resolve), path.components().next_back()) {
        (Some(parent), Some(Component::ParentDir)) => parent.parent().unwrap_or(&parent).to_owned(),
        (Some(parent), Some(name)) => parent.join(name),
        _ => path,
    }
}

/// Starts a program that outlives us and holds none of our streams, nor our folder.
pub fn spawn_detached(command: &mut Command) -> Result<()> {
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .current_dir("/")
        .process_group(0);
    let mut child = command.spawn()?;
    // A caller that lives on, as `ckpt record` does, must not collect zombies.
    std::thread::spawn(move || child.wait());
    Ok(())
}

/// Whether this process was started with `signal` ignored, as `nohup` does with SIGHUP.
pub fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    match mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()) {
        Some(mask) => mask & (1 << (signal - 1)) != 0,
        // Only unsafe code could ask. `nohup` also takes the terminal away.
        None => signal == signal_hook::consts::SIGHUP && !std::io::stderr().is_terminal(),
    }
}

/// Kills a child and, on Linux, all that it started. A process group would do that too, but would
/// keep Ctrl-C from them.
pub fn kill_with_descendants(pid: u32) {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    if let Some(pid) = pid.try_into().ok().and_then(Pid::from_raw) {
        let _ = rustix::process::kill_process(pid, rustix::process::Signal::KILL);
    }
    children.split_whitespace().filter_map(|child| child.parse().ok()).for_each(kill_with_descendants);
}

/// Returns the files called `program` in the folders of `PATH`.
pub fn on_path(program: &str) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<PathBuf> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    folders
        .into_iter()
        .map(move |folder| folder.join(program))
        .filter(|path| path.is_absolute() && path.is_file())
}

/// The process that had this one started: the nearest above it that is no shell.
pub fn calling_process() -> Option<u32> {
    const SHELLS: [&str; 8] = ["sh", "bash", "dash", "zsh", "fish", "ksh", "tcsh", "nu"];
    let mut pid = std::os::unix::process::parent_id();
    loop {
        let (program, parent) = program_and_parent(pid)?;
        if !SHELLS.contains(&program.trim()) {
            // The first process adopts one whose caller has gone.
            return Some(pid).filter(|pid| *pid > 1);
        }
        pid = parent;
    }
}

fn program_and_parent(pid: u32) -> Option<(String, u32)> {
    if cfg!(target_os = "linux") {
        let program = fs::read(format!("/proc/{pid}/comm")).ok()?;
        let parent = process_fields(pid)?.split(' ').nth(1)?.parse().ok()?;
        return Some((String::from_utf8_lossy(&program).into_owned(), parent));
    }
    let listed =
        Command::new("/bin/ps").args(["-co", "ppid=,comm=", "-p", &pid.to_string()]).output().ok()?;
    let (parent, program) = str::from_utf8(&listed.stdout).ok()?.trim().split_once(' ')?;
    Some((program.to_owned(), parent.parse().ok()?))
}

/// Makes an owner-only folder among the system's temporary files, which goes when it is dropped.
pub fn temporary_folder(prefix: &str) -> Result<tempfile::TempDir> {
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    Ok(tempfile::Builder::new().prefix(prefix).permissions(private).tempdir()?)
}

/// Has `fill` write an owner-only file beside `path`, which then takes its place, whole and synced.
pub fn write_whole(path: &Path, fill: impl FnOnce(&tempfile::NamedTempFile) -> Result<()>) -> Result<File> {
    let write = || {
        // Only the kind is kept, as the crate's own wording names the temporary file.
        let file =
            tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path)).map_err(|cause| {
                match cause.kind() {
                    std::io::ErrorKind::NotFound => {
                        std::io::Error::new(cause.kind(), "its folder does not exist")
                    }
                    kind => kind.into(),
                }
            })?;
        fill(&file)?;
        sync(file.as_file())?;
        Result::<File>::Ok(file.persist(path).map_err(|failure| failure.error)?)
    };
    write().cannot("write", path)
}

/// Makes an owner-only file in `folder` that has no name until [`give_name`], if the system can.
#[cfg(target_os = "linux")]
pub fn unnamed_file(folder: &Path) -> Option<File> {
    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(folder, flags, mode(0o600)).ok()?);
    descriptor_path(&file).exists().then_some(file)
}

/// Makes an owner-only file in `folder` that has no name until [`give_name`], if the system can.
#[cfg(not(target_os = "linux"))]
pub fn unnamed_file(_folder: &Path) -> Option<File> {
    None
}

/// Makes a file from [`unnamed_file`] appear at `path`, which must not exist.
pub fn give_name(file: &File, path: &Path) -> Result<()> {
    use rustix::fs::{AtFlags, CWD};
    Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
}

fn descriptor_path(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}
