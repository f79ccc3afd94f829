//! Finds the rules that hold in a folder, and has them judge its names.

use std::path::Path;

use super::ScanError;
use super::visit::Visit;
use crate::model::LeftOut;
use crate::workspace::git::{self, Git};
use crate::workspace::listing::{Listing, Slot};
use crate::workspace::rules::{Exceptions, Rules, Verdict};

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
    !visit.path.is_root() && listing.has(c".git") && git::is_linked_worktree(&root.join(visit.path))
}

/// Reads a folder's ignore files, and its repository's settings if it is the top of one.
pub fn own_rules(root: &Path, visit: &Visit, listing: &Listing) -> Result<OwnRules, ScanError> {
    let mut own = OwnRules::default();
    if visit.path.is_root() {
        own.index = visit.rules.git().index_fingerprint();
    } else if listing.has(c".git") {
        let rules = visit.rules.in_repository(Git::at(&root.join(visit.path)), visit.path);
        own.index = rules.git().index_fingerprint();
        own.rules = Some(rules);
    }
    // As in git, one that is a symlink or unreadable has no rules.
    if listing.has(c".gitignore")
        && let Some(text) = visit.read_file(c".gitignore")
    {
        own.rules.get_or_insert_with(|| visit.rules.clone()).add_gitignore(visit.path, text);
    }
    if listing.has(c".ckptignore") {
        let text = read_ckptignore(visit)?;
        own.rules.get_or_insert_with(|| visit.rules.clone()).add_ckptignore(visit.path, text);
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

/// Brings the verdicts up to date. Returns whether any changed.
pub fn update_verdicts(
    visit: &Visit,
    slots: &mut [Slot],
    exceptions: &Exceptions,
    rules_changed: bool,
) -> bool {
    let leads_to_wanted =
        !exceptions.wanted.is_empty() && (visit.path.is_root() || exceptions.wants(visit.path));
    let is_in_doubt = |slot: &Slot| match slot.verdict {
        _ if rules_changed || slot.note.is_none() => true,
        Verdict::TakeIgnored | Verdict::Skip(LeftOut::Ignored) => {
            visit.recheck || (leads_to_wanted && exceptions.wants(&visit.path_of(slot)))
        }
        _ => false,
    };
    let mut any_changed = false;
    for slot in slots {
        if is_in_doubt(slot) {
            let verdict = visit.rules.judge(&visit.path_of(slot), slot.is_folder, exceptions);
            any_changed |= verdict != slot.verdict;
            slot.verdict = verdict;
        }
    }
    any_changed
}
