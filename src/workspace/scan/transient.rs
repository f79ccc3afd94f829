//! Knows the files that exist only while some program runs, where the name alone does not tell.

use super::visit::Visit;
use crate::model::LeftOut;
use crate::sys::FileKind;
use crate::workspace::listing::{Listing, Slot};
use crate::workspace::read;
use crate::workspace::read::sqlite::database_of;
use crate::workspace::rules::Verdict;

const TRANSIENT: Verdict = Verdict::Skip(LeftOut::Transient);

/// The folder of Claude Code's settings. Its sandbox makes it if need be, with a folder for itself inside.
const SETTINGS_FOLDER: &[u8] = b".claude";
const SANDBOX_FOLDER: &[u8] = b".cc-writes";

/// Names that the sandbox keeps a command from creating, beside those in the folder of settings.
/// The last five would make a folder a bare git repository.
#[rustfmt::skip]
const GUARDED_NAMES: [&str; 17] = [
    ".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".gitconfig", ".gitmodules", ".ripgreprc",
    ".mcp.json", ".vscode", ".idea", ".claude", "HEAD", "objects", "refs", "hooks", "config",
];

/// Whether the verdict on a name has to be made again whenever it is dirty.
pub fn is_in_doubt(visit: &Visit, slot: &Slot) -> bool {
    database_of(slot.name.to_bytes()).is_some() || slot.verdict == TRANSIENT && is_guarded(visit, slot)
}

/// Whether a name that the rules would take is part of a database, or a sandbox's placeholder.
pub fn is_transient(visit: &Visit, listing: &Listing, slot: &Slot) -> bool {
    if slot.is_folder {
        return visit.path.name() == SETTINGS_FOLDER && slot.name.to_bytes() == SANDBOX_FOLDER;
    }
    is_companion(visit, listing, slot) || is_placeholder(visit, slot)
}

/// Whether a folder whose names have been judged is there only for a sandbox's placeholders.
pub fn holds_only_placeholders(visit: &Visit, listing: &Listing) -> bool {
    visit.path.name() == SETTINGS_FOLDER
        && !listing.slots.is_empty()
        && listing.slots.iter().all(|slot| slot.verdict == TRANSIENT)
}

fn is_companion(visit: &Visit, listing: &Listing, slot: &Slot) -> bool {
    let Some(name) = database_of(slot.name.to_bytes()) else { return false };
    // One that outlives its database does not become a file of its own.
    if slot.verdict == TRANSIENT {
        return true;
    }
    let Some(index) = listing.find_bytes(name) else { return false };
    let name = &listing.slots[index].name;
    // A database is empty until its first transaction ends.
    let is_empty = || visit.metadata_of(name).is_ok_and(|file| file.kind == FileKind::File && file.size == 0);
    read::is_database(visit.open, &visit.way_to(name))
        || is_empty() && !visit.rules.tracks(&visit.path_of(slot))
}

fn is_guarded(visit: &Visit, slot: &Slot) -> bool {
    visit.path.name() == SETTINGS_FOLDER
        || GUARDED_NAMES.iter().any(|name| name.as_bytes() == slot.name.to_bytes())
}

/// The sandbox mounts something over each guarded name that is missing. Outside it, that shows as an
/// empty read-only file.
fn is_placeholder(visit: &Visit, slot: &Slot) -> bool {
    let is_captured = slot.verdict != TRANSIENT && slot.note.is_some();
    if is_captured || !is_guarded(visit, slot) {
        return false;
    }
    let Ok(file) = visit.metadata_of(&slot.name) else { return false };
    file.kind == FileKind::File
        && file.size == 0
        && file.permissions() & 0o333 == 0
        && !visit.rules.tracks(&visit.path_of(slot))
}
