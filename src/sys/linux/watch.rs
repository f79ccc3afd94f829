//! Watching, by inotify and the table of mounts in `/proc`.

#[cfg(test)]
mod fuzz;

use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

use bstr::ByteSlice;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::sys::unix::{Listener, becomes_readable};
use crate::sys::watch::{Action, Event, Interest, Mount, WatchId};

pub const CAN_WATCH: bool = true;

const MOUNT_TABLE: &str = "/proc/self/mountinfo";

pub struct Notifier(OwnedFd);

impl Notifier {
    pub fn new() -> io::Result<Self> {
        Ok(Self(inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    pub fn watch(&self, path: &Path, interest: Interest) -> io::Result<WatchId> {
        let flags = match interest {
            Interest::Touches => WatchFlags::ATTRIB | WatchFlags::MODIFY,
            Interest::Removals => WatchFlags::DELETE | WatchFlags::MOVED_FROM,
            Interest::AllChanges => {
                // Closing a written file stays in, as the only sign of writes through mmap.
                let reads = WatchFlags::ACCESS | WatchFlags::OPEN | WatchFlags::CLOSE_NOWRITE;
                (WatchFlags::ALL_EVENTS - reads) | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW
            }
        };
        Ok(WatchId(inotify::add_watch(&self.0, path, flags)?))
    }

    pub fn unwatch(&self, watch: WatchId) {
        let _ = inotify::remove_watch(&self.0, watch.0);
    }

    pub fn drain(&self, mut take: impl FnMut(WatchId, Event)) {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.0, &mut buffer);
        while let Ok(raw) = reader.next() {
            take(WatchId(raw.wd()), event(&raw));
        }
    }

    pub fn wait(&self, listener: &Listener, time: Duration) {
        becomes_readable(&[listener.as_fd(), self.0.as_fd()], time);
    }
}

fn event<'a>(raw: &'a inotify::Event) -> Event<'a> {
    let flags = raw.events();
    if flags.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) {
        return Event::Overflow;
    }
    let Some(name) = raw.file_name() else {
        return if flags.contains(ReadFlags::IGNORED) { Event::Ended } else { Event::Changed };
    };
    let actions = [
        (ReadFlags::CREATE, Action::Created),
        (ReadFlags::DELETE, Action::Removed),
        (ReadFlags::MOVED_FROM, Action::MovedOut(raw.cookie())),
        (ReadFlags::MOVED_TO, Action::MovedIn(raw.cookie())),
        (ReadFlags::MODIFY, Action::Written),
        (ReadFlags::ATTRIB, Action::Described),
    ];
    match actions.into_iter().find(|(flag, _)| flags.contains(*flag)) {
        Some((_, action)) => {
            Event::Entry { name: name.to_bytes(), is_folder: flags.contains(ReadFlags::ISDIR), action }
        }
        None => Event::Closed { name: name.to_bytes() },
    }
}

/// Polling the file tells whether any mount has come or gone since the last poll.
pub struct MountTable(File);

impl MountTable {
    pub fn open() -> io::Result<Self> {
        File::open(MOUNT_TABLE).map(Self)
    }

    pub fn may_have_changed(&self) -> bool {
        let mut table = [PollFd::new(&self.0, PollFlags::PRI)];
        rustix::event::poll(&mut table, Some(&Timespec::default())) != Ok(0)
    }

    pub fn read(&self) -> io::Result<Vec<Mount>> {
        let table = fs::read(MOUNT_TABLE)?;
        Ok(table.lines().map(|line| Mount { point: mount_point(line), description: line.to_vec() }).collect())
    }
}

/// The fifth field of a line, in which the kernel writes four characters in octal.
fn mount_point(line: &[u8]) -> PathBuf {
    let field = line.split_str(" ").nth(4).unwrap_or_default();
    let bytes =
        field.replace(r"\040", " ").replace(r"\011", "\t").replace(r"\012", "\n").replace(r"\134", r"\");
    bytes.to_path_lossy().into_owned()
}

pub fn mount_namespace() -> Option<PathBuf> {
    fs::read_link("/proc/self/ns/mnt").ok()
}
