//! Foresees which writes the system would refuse, so that a preview can name them. It only reads.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Applier, LastFolder, is_removed_first, stays_a_folder};
use crate::model::{RelPath, State, Transition};
use crate::sys::{Folder, Metadata, Obstacle};

/// Returns the paths of the `writes` that someone else's folder or file, or a mount, stands in the
/// way of. `writes` are sorted by path, and so is the result.
///
/// The user's own read-only folders are no obstacle, since the applier opens them. Nor is a `root`
/// that cannot be written, which the applier reports as an error.
pub fn unwritable(root: &Path, writes: &[Transition]) -> Vec<RelPath> {
    let Ok(applier) = Applier::new(root, writes) else { return Vec::new() };
    if obstacle_to_writing(&applier.root) == Some(Obstacle::ReadOnlyVolume) {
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
    let changed_folder = if stays_a_folder(write) { write.path.clone() } else { home };
    let is_root = changed_folder.is_root();
    let folder = match applier.open_unless_last(last, changed_folder) {
        Ok(folder) => folder,
        Err(cause) => return Obstacle::of(&cause) == Obstacle::NoAccess,
    };
    let Ok(about_folder) = folder.metadata() else { return false };
    let obstacle = obstacle_to_writing(folder);
    if stays_a_folder(write) {
        let is_frozen = matches!(obstacle, Some(Obstacle::ReadOnlyVolume | Obstacle::NotPermitted));
        let may_change_mode = about_folder.is_ours_to_change() && !is_frozen;
        return write.old != write.new && !may_change_mode;
    }
    match obstacle {
        None => {}
        Some(Obstacle::NoAccess) if about_folder.is_ours() => {}
        Some(_) => return !is_root,
    }
    write.old != State::Absent && is_held_in_place(folder, &about_folder, write.path.name())
}

/// Whether `name` can be neither removed nor replaced, although its folder can be written.
fn is_held_in_place(folder: &Folder, about_folder: &Metadata, name: &[u8]) -> bool {
    let Ok(about) = folder.metadata_of(name) else { return false };
    let is_anothers = !about_folder.is_ours_to_change() && !about.is_ours_to_change();
    (about_folder.is_sticky() && is_anothers) || folder.is_mount_point_or_immutable(name)
}

fn obstacle_to_writing(folder: &Folder) -> Option<Obstacle> {
    folder.check_writable().err().map(|cause| Obstacle::of(&cause))
}
