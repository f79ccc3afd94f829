//! Foresees which writes the system would refuse, so that a preview can name them. It only reads.

use std::collections::BTreeSet;
use std::path::Path;

use rustix::fd::{AsFd, BorrowedFd};
use rustix::fs::{Access, AtFlags, Mode, Stat};
use rustix::io::Errno;

use super::{Applier, LastFolder, is_removed_first};
use crate::model::{RelPath, State, Transition};
use crate::sys;

/// Returns the paths of the `writes` that someone else's folder or file, or a mount, stands in the
/// way of. `writes` are sorted by path, and so is the result.
///
/// The user's own read-only folders are no obstacle, since the applier opens them. Nor is a `root`
/// that cannot be written, which the applier reports as an error.
pub fn unwritable(root: &Path, writes: &[Transition]) -> Vec<RelPath> {
    let Ok(applier) = Applier::new(root, writes) else { return Vec::new() };
    if write_access(applier.root.as_fd()) == Err(Errno::ROFS) {
        return Vec::new();
    }
    let mut last = LastFolder::default();
    let mut refused = BTreeSet::new();
    for write in writes {
        // What is inside a folder that cannot be made cannot be made either.
        let home = applier.home(write);
        let lacks_folder = home != write.path.parent() && refused.contains(&write.path.parent());
        if lacks_folder || is_refused(&applier, &mut last, write, home) {
            refused.insert(write.path.clone());
        }
    }
    // A folder cannot go while something stays in it.
    let holding: BTreeSet<RelPath> = refused.iter().flat_map(RelPath::ancestors).collect();
    for write in writes {
        if write.old.is_folder() && is_removed_first(write) && holding.contains(&write.path) {
            refused.insert(write.path.clone());
        }
    }
    refused.into_iter().collect()
}

fn is_refused(applier: &Applier, last: &mut LastFolder, write: &Transition, home: RelPath) -> bool {
    let changes_only_mode = write.old.is_folder() && write.new.is_folder();
    let place = if changes_only_mode { write.path.clone() } else { home };
    let is_root = place.is_root();
    let folder = match applier.folder(last, place) {
        Ok(folder) => folder,
        Err(cause) => return cause == Errno::ACCESS,
    };
    let Ok(about_folder) = rustix::fs::fstat(folder) else { return false };
    let access = write_access(folder);
    if changes_only_mode {
        let may_change = acts_as_owner(&about_folder) && !matches!(access, Err(Errno::ROFS | Errno::PERM));
        return write.old != write.new && !may_change;
    }
    match access {
        Ok(()) => {}
        Err(Errno::ACCESS) if is_own(&about_folder) => {}
        Err(_) => return !is_root,
    }
    write.old != State::Absent && is_held_in_place(folder, &about_folder, write.path.name())
}

/// Whether `name` can be neither removed nor replaced, although its folder can be written.
fn is_held_in_place(folder: BorrowedFd, about_folder: &Stat, name: &[u8]) -> bool {
    let Ok(about) = rustix::fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else { return false };
    let is_sticky = Mode::from_raw_mode(about_folder.st_mode).contains(Mode::SVTX);
    let is_anothers = !acts_as_owner(about_folder) && !acts_as_owner(&about);
    is_sticky && is_anothers || sys::is_mount_point_or_immutable(folder, name)
}

fn write_access(folder: BorrowedFd) -> rustix::io::Result<()> {
    rustix::fs::accessat(folder, c".", Access::WRITE_OK, AtFlags::empty())
}

fn is_own(stat: &Stat) -> bool {
    stat.st_uid == rustix::process::geteuid().as_raw()
}

fn acts_as_owner(stat: &Stat) -> bool {
    is_own(stat) || rustix::process::geteuid().is_root()
}
