//! Finds the rules that hold in a folder, and has them judge its names.

use std::path::Path;

use super::visit::Visit;
use super::{Scan, ScanError, transient};
use crate::model::{LeftOut, RelPath};
use crate::sys::spelling;
use crate::workspace::git::{self, Git};
use crate::workspace::listing::{Listing, Note, Slot};
use crate::workspace::rules::{self, Enclosure, Exceptions, Rules, Verdict};
use crate::workspace::{rebuildable, whole};

const NO_ROOM: Verdict = Verdict::Skip(LeftOut::NoRoom);

/// What a folder brings to the rules of its parent.
#[derive(Default)]
pub struct OwnRules {
    /// `None` if it adds nothing.
    pub rules: Option<Rules>,
    /// At the top of a repository, the fingerprint of git's index.
    pub index: Option<u64>,
}

/// Whether a folder below `root` is another worktree, which is a workspace of its own.
pub fn is_other_worktree(root: &Path, visit: &Visit, listing: &Listing) -> bool {
    !visit.path.is_root() && visit.has(listing, c".git") && git::is_linked_worktree(&root.join(visit.path))
}

/// Reads a folder's ignore files, and its repository's settings if it is the top of one.
pub fn own_rules(root: &Path, visit: &Visit, listing: &Listing) -> Result<OwnRules, ScanError> {
    let mut own = OwnRules::default();
    if visit.path.is_root() {
        own.index = visit.rules.git().index_fingerprint();
    } else if visit.has(listing, c".git") && !visit.verdict.is_data() {
        let rules = visit.rules.in_repository(Git::at(&root.join(visit.path)), visit.path);
        own.index = rules.git().index_fingerprint();
        own.rules = Some(rules);
    }
    // As in git, one that is a symlink or unreadable has no rules.
    if !visit.verdict.is_data()
        && visit.has(listing, c".gitignore")
        && let Some(text) = visit.read_file(c".gitignore")
    {
        own.rules.get_or_insert_with(|| visit.rules.clone()).add_gitignore(visit.path, text);
    }
    if visit.has(listing, c".ckptignore") {
        let text = read_ckptignore(visit)?;
        let ignores_case = spelling::ignores_case(&root.join(visit.path));
        own.rules.get_or_insert_with(|| visit.rules.clone()).add_ckptignore(visit.path, text, ignores_case);
    }
    Ok(own)
}

/// Refuses a file that would match nothing, as that would capture just what the user meant to keep out.
fn read_ckptignore(visit: &Visit) -> Result<Vec<u8>, ScanError> {
    let path = || visit.path.join(b".ckptignore");
    let text = match visit.read_file(c".ckptignore") {
        Some(text) if !text.contains(&0) => text,
        _ => return Err(ScanError::RulesNotText(path())),
    };
    if text.windows(2).any(|pair| pair[0] == b'\r' && !b"\r\n".contains(&pair[1])) {
        return Err(ScanError::RulesEndInCr(path()));
    }
    Ok(text)
}

/// Whether a folder is a database server's.
pub fn is_server(visit: &Visit, listing: &Listing) -> bool {
    !visit.path.is_root()
        && whole::SERVER_MARKERS.iter().any(|marker| listing.find_bytes(marker.as_bytes()).is_some())
}

/// Finds what the ignored names in a folder have in common, given the folder's own rules.
pub fn enclosure(root: &Path, visit: &Visit, listing: &Listing) -> Option<Enclosure> {
    if whole::is_repository(visit.path) {
        return Some(Enclosure::Repository);
    }
    if visit.enclosure.is_some() || visit.path.is_root() {
        return visit.enclosure;
    }
    if is_server(visit, listing) {
        return Some(Enclosure::Server);
    }
    // Many tools have their folder ignored by a `*` in a `.gitignore` inside it.
    let is_rebuildable = !visit.verdict.is_data()
        && visit.rules.ignores_all_in(visit.path)
        && (rules::is_rebuildable_by_own_name(visit.path) || rebuildable::has_marker(&root.join(visit.path)));
    if is_rebuildable { Some(Enclosure::Rebuildable) } else { None }
}

/// Judges the names in one folder.
pub struct Judge<'a> {
    pub scan: &'a Scan<'a>,
    pub visit: &'a Visit<'a>,
    pub rules_changed: bool,
}

impl Judge<'_> {
    /// Brings the verdicts up to date. Returns whether any changed.
    pub fn update_verdicts(&self, listing: &mut Listing) -> bool {
        let Exceptions { wanted, restored, about_to_go, .. } = self.scan.exceptions;
        let folder = self.visit.path;
        let has_exception = wanted.has_at_or_below(folder)
            || restored.has_at_or_below(folder)
            || about_to_go.overlaps(folder);
        let mut any_changed = false;
        for index in 0..listing.slots.len() {
            if !self.is_in_doubt(&listing.slots[index], has_exception) {
                continue;
            }
            let verdict = self.verdict_on(listing, &listing.slots[index]);
            let slot = &mut listing.slots[index];
            // Its version has to say whether it is data, although the file is the same.
            if verdict.is_data() != slot.verdict.is_data() && slot.unread_reason().is_none() {
                slot.note = None;
            }
            any_changed |= verdict != slot.verdict;
            slot.verdict = verdict;
        }
        any_changed
    }

    fn is_in_doubt(&self, slot: &Slot, folder_has_exception: bool) -> bool {
        if self.rules_changed
            || slot.note.is_none()
            || transient::is_in_doubt(self.visit, slot) && self.visit.is_dirty(slot)
        {
            return true;
        }
        match slot.verdict {
            Verdict::Take | Verdict::Skip(LeftOut::Excluded | LeftOut::Forgotten) => false,
            Verdict::Skip(LeftOut::Repository) => folder_has_exception && self.is_exception(slot),
            Verdict::Borrowed => true,
            NO_ROOM if self.scan.reconsiders_room => true,
            _ => self.visit.recheck || folder_has_exception && self.is_exception(slot),
        }
    }

    fn is_exception(&self, slot: &Slot) -> bool {
        let Exceptions { wanted, restored, about_to_go, refused, .. } = self.scan.exceptions;
        let path = self.visit.path_of(slot);
        wanted.has_at_or_below(&path)
            || restored.has_at_or_below(&path)
            || (matches!(slot.verdict, Verdict::Skip(_)) || refused.contains(&path))
                && about_to_go.overlaps(&path)
    }

    fn verdict_on(&self, listing: &Listing, slot: &Slot) -> Verdict {
        let Self { scan, visit, .. } = self;
        let path = visit.path_of(slot);
        let is_restored = || scan.exceptions.restored.has_at_or_below(&path);
        match visit.rules.judge(&path, slot.is_folder, visit.enclosure, scan.exceptions) {
            verdict @ Verdict::Skip(reason) if !reason.is_data() => verdict,
            _ if transient::is_transient(visit, listing, slot) => Verdict::Skip(LeftOut::Transient),
            Verdict::TakeData => self.verdict_on_data(slot, &path),
            Verdict::Skip(_) if is_restored() => Verdict::Borrowed,
            Verdict::Skip(LeftOut::TurnedOff)
                if slot.is_folder && rebuildable::has_marker(&scan.root.join(&path)) =>
            {
                Verdict::Skip(LeftOut::Rebuildable)
            }
            Verdict::Skip(LeftOut::Server)
                if visit.verdict.is_data()
                    && scan.exceptions.named_for_deletion.has_at_or_above(visit.path) =>
            {
                Verdict::Borrowed
            }
            verdict => verdict,
        }
    }

    /// What has been refused for lack of room stays refused, so that no prompt measures it again.
    fn verdict_on_data(&self, slot: &Slot, path: &RelPath) -> Verdict {
        let exceptions = self.scan.exceptions;
        if matches!(slot.verdict, Verdict::Held | Verdict::Borrowed) {
            return slot.verdict;
        }
        let is_beyond_limit = self.visit.verdict == Verdict::Borrowed || exceptions.refused.contains(path);
        if !is_beyond_limit && slot.verdict != NO_ROOM {
            Verdict::TakeData
        } else if exceptions.restored.has_at_or_below(path) || exceptions.about_to_go.overlaps(path) {
            Verdict::Borrowed
        } else if !is_beyond_limit
            && (self.rules_changed || self.scan.reconsiders_room)
            && !self.was_written(slot)
        {
            Verdict::TakeData
        } else {
            NO_ROOM
        }
    }

    /// Whether a file that is left out was written since the last scan. That may be a loss, which
    /// would not show if it entered capture just then.
    fn was_written(&self, slot: &Slot) -> bool {
        let (Some(earlier), Some(reason)) = (slot.note, slot.unread_reason()) else { return false };
        let Ok(file) = self.visit.metadata_of(&slot.name) else { return false };
        Note::of_unread(reason, file.write_fingerprint(self.visit.volume)).shows_write_since(earlier)
    }
}
