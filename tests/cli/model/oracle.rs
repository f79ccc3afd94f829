//! What going back may and must do. It knows only whole trees and who led from one to the next,
//! and it never merges: it follows single lines.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::disk::{is_ignored, is_well_formed, lines};
use super::spelling::is_forgotten;
use crate::support::{Node, Tree};

/// Someone's act, and whether it is to be taken back.
pub struct Act<'a> {
    pub before: &'a Tree,
    pub after: &'a Tree,
    pub taken: bool,
}

/// One way back, with all acts since its checkpoint.
pub struct Case<'a> {
    pub acts: Vec<Act<'a>>,
    pub then: &'a Tree,
    pub now: &'a Tree,
    pub result: &'a Tree,
    /// The paths that ckpt reported as conflicts, and as kept.
    pub conflicts: Vec<&'a Path>,
    pub kept: Vec<&'a Path>,
    pub overwrites: bool,
    pub forgotten: &'a BTreeSet<PathBuf>,
}

fn is_folder(node: Option<&Node>) -> bool {
    matches!(node, Some(Node::Folder(_)))
}

fn are_related(a: &Path, b: &Path) -> bool {
    a.starts_with(b) || b.starts_with(a)
}

impl Case<'_> {
    fn trees(&self) -> impl Iterator<Item = &Tree> {
        self.acts.iter().map(|act| act.after).chain([self.then, self.result])
    }

    pub(super) fn paths(&self) -> BTreeSet<&Path> {
        self.trees().flat_map(Tree::keys).map(PathBuf::as_path).collect()
    }

    fn acts_on(&self, path: &Path, taken: bool) -> impl Iterator<Item = &Act<'_>> {
        self.acts.iter().filter(move |act| act.taken == taken && act.before.get(path) != act.after.get(path))
    }

    pub(super) fn was_hidden(&self, path: &Path) -> bool {
        self.trees().any(|tree| is_ignored(tree, path)) || is_forgotten(self.forgotten, path)
    }

    /// Whether only the acts that are taken back have a bearing on `path`.
    fn is_undisputed(&self, path: &Path) -> bool {
        let mut related = self.paths().into_iter().filter(|other| are_related(path, other));
        related.all(|other| !self.was_hidden(other) && self.acts_on(other, false).next().is_none())
    }

    /// The slots that acts changed in a file, unless one did more than replace lines.
    fn slots(&self, path: &Path, taken: bool) -> Option<BTreeSet<usize>> {
        let mut slots = BTreeSet::new();
        for act in self.acts_on(path, taken) {
            let (old, new) = (act.before.get(path), act.after.get(path));
            let (Some(Node::File(old_mode, _)), Some(Node::File(new_mode, _))) = (old, new) else {
                return None;
            };
            let (old, new) = (lines(old), lines(new));
            if old_mode != new_mode || old.is_empty() {
                return None;
            }
            slots.extend((0..old.len()).filter(|&slot| old[slot] != new[slot]));
        }
        Some(slots)
    }

    /// Holds even where the way back then stopped.
    pub fn check_conflicts(&self) {
        if self.has_respelling() {
            return;
        }
        for path in &self.conflicts {
            assert!(!self.is_undisputed(path), "a conflict in {path:?}, which nobody else touched");
            let apart =
                self.slots(path, true).zip(self.slots(path, false)).is_some_and(|(a, b)| a.is_disjoint(&b));
            assert!(!apart || self.was_hidden(path), "a conflict in {path:?}, between different lines");
        }
    }

    pub fn check_result(&self) {
        if self.has_respelling() {
            return self.check_across_spellings();
        }
        for (path, node) in self.result {
            assert!(path == Path::new(".gitignore") || is_well_formed(node), "{path:?} is mangled");
        }
        for path in self.paths() {
            let [then, now, result] = [self.then, self.now, self.result].map(|tree| tree.get(path));
            // A folder that the user removed comes back for a file that does.
            let is_needed = now.is_none() && is_folder(result);
            if self.is_undisputed(path) {
                assert_eq!(result, then, "{path:?} is not as it was");
            } else if self.was_hidden(path) {
                self.check_hidden(path);
            } else if self.conflicts.contains(&path) {
                assert!(result == now || is_needed, "{path:?} changed despite its conflict");
            } else if self.acts_on(path, true).next().is_none() {
                assert!(result == now || is_needed, "{path:?} changed, although only others had touched it");
            } else if self.acts_on(path, false).next().is_none() {
                let holds_others =
                    is_folder(result) && self.result.keys().any(|inner| inner.parent() == Some(path));
                assert!(result == then || holds_others, "{path:?} was passed over in silence");
            } else if !self.is_overwritten(path) {
                self.check_lines(path);
                self.check_mode(path);
            }
        }
    }

    /// Whether `path` was put back whole, as it was before an act that is taken back, and that was allowed.
    fn is_overwritten(&self, path: &Path) -> bool {
        let result = self.result.get(path);
        // Where nothing was, a folder is made for a file that comes back.
        let is_put_back = |before: Option<&Node>| before == result || before.is_none() && is_folder(result);
        self.overwrites && self.acts_on(path, true).any(|act| is_put_back(act.before.get(path)))
    }

    fn check_hidden(&self, path: &Path) {
        let [then, now, result] = [self.then, self.now, self.result].map(|tree| tree.get(path));
        let always_there = self.acts.iter().all(|act| act.after.contains_key(path)) && then.is_some();
        assert!(!always_there || result.is_some(), "{path:?} was taken for new, because it had been ignored");
        if self.acts.iter().all(|act| !act.taken) {
            assert_eq!(result, now, "{path:?} changed, with nothing to take back");
        }
        if self.acts_on(path, true).next().is_none() && !lines(now).is_empty() {
            assert_eq!(
                result, now,
                "{path:?} changed, although it was hidden and only others had touched it"
            );
        }
        let is_reported = self.kept.iter().chain(&self.conflicts).any(|named| are_related(path, named));
        let is_forgotten = is_forgotten(self.forgotten, path);
        let was_captured = !is_ignored(self.then, path) && !lines(then).is_empty() && !is_forgotten;
        if was_captured && self.acts.iter().all(|act| act.taken) {
            assert!(
                result == then || is_reported,
                "{path:?} was passed over in silence, having been ignored"
            );
        }
    }

    /// In a file that both sides changed, and that was a file throughout, the mode follows the side that set it.
    fn check_mode(&self, path: &Path) {
        let mode = |tree: &Tree| match tree.get(path) {
            Some(Node::File(mode, _)) => Some(*mode),
            _ => None,
        };
        if self.trees().any(|tree| mode(tree).is_none()) {
            return;
        }
        let was_set = |taken| self.acts_on(path, taken).any(|act| mode(act.before) != mode(act.after));
        if !was_set(true) {
            assert_eq!(mode(self.result), mode(self.now), "the mode of {path:?} is others'");
        } else if !was_set(false) {
            assert_eq!(mode(self.result), mode(self.then), "the mode of {path:?} did not go back");
        }
    }

    /// In a file that both sides changed, each line follows the side that added or removed it.
    fn check_lines(&self, path: &Path) {
        let has = |tree: &Tree, line: &str| lines(tree.get(path)).contains(&line);
        for line in self.trees().flat_map(|tree| lines(tree.get(path))) {
            let moved =
                |taken| self.acts_on(path, taken).any(|act| has(act.before, line) != has(act.after, line));
            match (moved(true), moved(false)) {
                (false, _) => {
                    assert_eq!(has(self.result, line), has(self.now, line), "{line} of {path:?} is others'")
                }
                (true, false) => assert_eq!(
                    has(self.result, line),
                    has(self.then, line),
                    "{line} of {path:?} did not go back"
                ),
                (true, true) => {}
            }
        }
    }
}
