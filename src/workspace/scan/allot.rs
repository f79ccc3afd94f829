//! Shares out a workspace's room for data, the smallest files and folders first.
//!
//! A folder that does not fit is taken apart, so that a database survives beside a huge data set.
//! But of many new things of like size, all are taken or none: an arbitrary part of a data set is
//! not worth the room.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::{Changed, Folders, Found, Halt, Scan};
use crate::model::{LeftOut, RelPath};
use crate::sys::Folder;
use crate::workspace::listing::Slot;
use crate::workspace::load::Load;
use crate::workspace::rules::{PathSet, Verdict};

/// This many new names in one folder can be a data set.
const MANY: usize = 8;

/// What is this many times smaller than the usual name in a data set is no part of it.
const ODD_ONE_OUT: u64 = 16;

/// Leaves out the data that is over the limit, and notes how much remains in the top folder's listing.
pub fn fit_data(scan: &Scan, root: &Folder, found: &mut Found) -> Result<(), Halt> {
    let Some(limit) = scan.exceptions.data_limit else {
        note_load(&mut found.changed[0], Load::default());
        return Ok(());
    };
    let load = if scan.hints.is_some() { at_most(&found.changed) } else { total(&found.changed) };
    if load.fits_in(limit) {
        note_load(&mut found.changed[0], load);
        return Ok(());
    }
    if scan.hints.is_some() {
        return Err(Halt::HintsFallShort);
    }
    let mut allotment = Allotment::new(Folders(&mut found.changed), limit, &scan.exceptions.restored);
    allotment.share_out();
    let Allotment { mut folders, used, refused, .. } = allotment;
    folders.leave_out(root, &refused, LeftOut::NoRoom);
    found.refused.extend(refused);
    note_load(&mut found.changed[0], used);
    Ok(())
}

fn note_load(top: &mut Changed, load: Load) {
    top.differs |= top.listing.data_load != load;
    top.listing.data_load = load;
}

fn is_counted_file(slot: &Slot) -> bool {
    slot.verdict == Verdict::TakeData && !slot.is_folder
}

fn is_new(slot: &Slot) -> bool {
    slot.earlier_verdict != Verdict::TakeData
}

/// The load after a scan that looked everywhere.
fn total(folders: &[Changed]) -> Load {
    let files = folders.iter().flat_map(|folder| &folder.listing.slots).filter(|slot| is_counted_file(slot));
    files.fold(Load::default(), |load, slot| load + Load::of_file(slot.size))
}

/// A bound on the load after a scan that went by hints. It does not know what has shrunk or gone.
fn at_most(folders: &[Changed]) -> Load {
    let mut load = folders[0].listing.data_load;
    for folder in folders {
        for file in &folder.unread {
            let slot = &folder.listing.slots[file.slot];
            if is_counted_file(slot) {
                load = load + Load { files: is_new(slot).into(), bytes: slot.size };
            }
        }
    }
    load
}

/// A file or folder of data.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Part {
    /// How much of the limit it needs, in files or in bytes, whichever is more.
    weight: u64,
    folder: usize,
    slot: usize,
}

struct Allotment<'f, 'a> {
    folders: Folders<'f, 'a>,
    limit: Load,
    restored: &'f PathSet,
    /// The data in and below each of the folders.
    loads: Vec<Load>,
    /// Whether each of them holds something that is captured whatever the limit.
    is_needed: Vec<bool>,
    waiting: BinaryHeap<Reverse<Part>>,
    used: Load,
    refused: Vec<RelPath>,
}

impl<'f, 'a> Allotment<'f, 'a> {
    fn new(folders: Folders<'f, 'a>, limit: Load, restored: &'f PathSet) -> Self {
        let mut loads = vec![Load::default(); folders.0.len()];
        let mut is_needed = vec![false; folders.0.len()];
        for (index, folder) in folders.0.iter().enumerate().rev() {
            loads[index] = loads[index] + total(std::slice::from_ref(folder));
            is_needed[index] |= restored.has_at_or_below(&folder.path)
                || folder
                    .listing
                    .slots
                    .iter()
                    .any(|slot| matches!(slot.verdict, Verdict::Borrowed | Verdict::Held));
            if let Some(parent) = folders.find(&folder.path.parent()).filter(|parent| *parent != index) {
                loads[parent] = loads[parent] + loads[index];
                is_needed[parent] |= is_needed[index];
            }
        }
        let waiting = BinaryHeap::new();
        Self {
            folders,
            limit,
            restored,
            loads,
            is_needed,
            waiting,
            used: Load::default(),
            refused: Vec::new(),
        }
    }

    fn share_out(&mut self) {
        for index in 0..self.folders.0.len() {
            if !self.is_data_folder(index) {
                self.take_apart(index);
            }
        }
        let mut taken = Vec::new();
        let mut new_and_taken_apart = Vec::new();
        while let Some(Reverse(part)) = self.waiting.pop() {
            let path = self.path_of(part);
            let with_it = self.used + self.load_of(part.folder, part.slot);
            if with_it.fits_in(self.limit) {
                self.used = with_it;
                taken.push(path);
            } else if let Some(inner) = self.folders.find(&path) {
                if is_new(self.slot_of(part)) && !self.is_needed[inner] {
                    new_and_taken_apart.push(path);
                }
                self.take_apart(inner);
            } else if self.restored.contains(&path) {
                self.folders.0[part.folder].listing.slots[part.slot].verdict = Verdict::Held;
                self.folders.0[part.folder].differs = true;
            } else {
                self.refused.push(path);
            }
        }
        let taken: PathSet = taken.into_iter().collect();
        self.refused.extend(new_and_taken_apart.into_iter().filter(|folder| !taken.has_at_or_below(folder)));
    }

    /// Whether a folder is one of the parts of the folder above it.
    fn is_data_folder(&self, index: usize) -> bool {
        let path = &self.folders.0[index].path;
        let Some(parent) = self.folders.find(&path.parent()) else { return false };
        let listing = &self.folders.0[parent].listing;
        listing.find_bytes(path.name()).is_some_and(|slot| listing.slots[slot].verdict == Verdict::TakeData)
    }

    /// Has the data in a folder wait for room name by name, apart from a new data set.
    fn take_apart(&mut self, folder: usize) {
        let mut newcomers = Vec::new();
        for (position, slot) in self.folders.0[folder].listing.slots.iter().enumerate() {
            if slot.verdict != Verdict::TakeData {
                continue;
            }
            let part =
                Part { weight: self.weight_of(self.load_of(folder, position)), folder, slot: position };
            if is_new(slot) && !self.is_part_needed(part) {
                newcomers.push(part);
            } else {
                self.waiting.push(Reverse(part));
            }
        }
        newcomers.sort_unstable();
        let usual = newcomers.get(newcomers.len().saturating_sub(1) / 2).map_or(0, |part| part.weight);
        let room = self.weight_of(self.limit).saturating_sub(self.weight_of(self.used));
        let is_data_set = newcomers.len() >= MANY && usual.saturating_mul(newcomers.len() as u64) > room;
        for part in newcomers {
            if is_data_set && part.weight > usual / ODD_ONE_OUT {
                self.refused.push(self.path_of(part));
            } else {
                self.waiting.push(Reverse(part));
            }
        }
    }

    fn is_part_needed(&self, part: Part) -> bool {
        let path = self.path_of(part);
        self.restored.contains(&path) || self.folders.find(&path).is_some_and(|inner| self.is_needed[inner])
    }

    fn load_of(&self, folder: usize, position: usize) -> Load {
        let folder = &self.folders.0[folder];
        let slot = &folder.listing.slots[position];
        if !slot.is_folder {
            return Load::of_file(slot.size);
        }
        self.folders.find(&folder.path_of(position)).map_or_default(|inner| self.loads[inner])
    }

    /// In billionths of the limit.
    fn weight_of(&self, load: Load) -> u64 {
        let share = |amount: u64, limit: u64| (amount as f64 / limit as f64 * 1e9) as u64;
        share(load.files, self.limit.files).max(share(load.bytes, self.limit.bytes))
    }

    fn slot_of(&self, part: Part) -> &Slot<'a> {
        &self.folders.0[part.folder].listing.slots[part.slot]
    }

    fn path_of(&self, part: Part) -> RelPath {
        self.folders.0[part.folder].path_of(part.slot)
    }
}
