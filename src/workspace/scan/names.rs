//! Brings the names in a folder's listing up to date.

use std::ffi::CString;
use std::io;

use bstr::ByteSlice;

use super::visit::Visit;
use super::{Changed, Halt, Scan};
use crate::model::State;
use crate::sys::{FileKind, Obstacle, spelling};
use crate::workspace::TEMPORARY_PREFIX;
use crate::workspace::dirty::Names;
use crate::workspace::listing::{Listing, Slot};

/// Reads all of the folder's names anew.
pub fn list_all(visit: &Visit, folder: &mut Changed) -> io::Result<()> {
    let mut slots = Vec::new();
    visit.list(|name, is_folder| slots.push(Slot::new(name.to_owned(), is_folder)))?;
    replace(visit, folder, slots);
    Ok(())
}

/// Asks only for the names that the hints have, in a folder that is too large to list for them.
pub fn look_up_hinted(scan: &Scan, visit: &Visit, folder: &mut Changed) -> Result<(), Halt> {
    let falls_short = || Halt::NamesFallShort(visit.path.clone());
    let asked = scan.hints.and_then(|hints| hints.names_needed(visit.path)).ok_or_else(falls_short)?;
    let mut slots = folder.listing.slots.clone();
    slots.retain(|slot| !asked.contains(slot.name.to_bytes()));
    for name in asked.into_iter().filter_map(|name| CString::new(name).ok()) {
        let kind = match visit.metadata_of(&name) {
            Ok(found) if found.kind != FileKind::InCloud => found.kind,
            Err(cause) if Obstacle::of(&cause) == Obstacle::Missing => continue,
            _ => return Err(falls_short()),
        };
        // Only a list tells whether a new name is another spelling of an old one.
        let has_other_spelling = || {
            let name = name.to_bytes().to_os_str_lossy();
            spelling::finds_a_variant(&scan.root.join(visit.path), &name)
        };
        if !folder.listing.has(&name) && has_other_spelling() {
            return Err(falls_short());
        }
        slots.push(Slot::new(name, kind == FileKind::Folder));
    }
    replace(visit, folder, slots);
    Ok(())
}

/// Whether a name in a small folder is gone again. It may have been a hard link, through which one of
/// the others was written.
pub fn may_have_had_a_link(visit: &Visit, listing: &Listing) -> bool {
    let Names::Only(dirty) = visit.dirty else { return false };
    let is_gone = |name: &[u8]| listing.find_bytes(name).is_none() && !is_staged(name);
    listing.page_starts.len() == 1 && !listing.is_partial && dirty.iter().any(|name| is_gone(name.as_bytes()))
}

fn is_staged(name: &[u8]) -> bool {
    name.starts_with(TEMPORARY_PREFIX.as_bytes())
}

/// Gives the listing these names, and keeps what is known of those that stay.
fn replace<'a>(visit: &Visit, folder: &mut Changed<'a>, mut slots: Vec<Slot<'a>>) {
    slots.retain(|slot| !is_staged(slot.name.to_bytes()));
    slots.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    slots.dedup_by(|a, b| a.name == b.name);
    let listing = &mut folder.listing;
    for old in std::mem::replace(&mut listing.slots, slots) {
        match listing.find(&old.name) {
            Some(index) if listing.slots[index].is_folder == old.is_folder => listing.slots[index] = old,
            Some(_) => {}
            None => folder.states.push((visit.path_of(&old), State::Absent)),
        }
    }
}
