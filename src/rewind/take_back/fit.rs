//! Makes the writes of single paths fit together as a tree.

use std::collections::BTreeSet;

use super::{Draft, TakeBack};
use crate::error::Result;
use crate::model::{LeftOut, RelPath, State, Transition};
use crate::rewind::plan::{Files, Kept, Restored, Why};
use crate::sys::spelling::{self, Folding};
use crate::workspace::rules::Patterns;

/// The mode of a folder that has to be made, and whose own is not known.
const PLAIN_FOLDER: State = State::Folder(0o755);

impl TakeBack<'_> {
    /// No folder goes that still holds something, and each file has a folder.
    pub(super) fn fit_together(&self, mut draft: Draft) -> Result<Files> {
        self.narrow_to_chosen(&mut draft)?;
        self.spare_what_is_excluded_next(&mut draft)?;
        let writes = draft.writes.values().map(|restored| &restored.write);
        let leaving: Vec<RelPath> = writes
            .filter(|write| write.old.is_folder() && !write.new.is_folder())
            .map(|write| write.path.clone())
            .collect();
        self.spare_new_repositories(&mut draft, &leaving)?;
        for path in &self.unwritable {
            if let Some(restored) = draft.writes.remove(path) {
                draft.conflicts.push(restored.given_up(Why::NotWritable));
            }
        }
        self.spare_folders_in_use(&mut draft, &leaving)?;
        self.provide_folders(&mut draft)?;
        draft.drop_partial_wholes();
        self.fit_spellings(&mut draft)?;
        draft.kept.sort_by(|a, b| (a.why, &a.path).cmp(&(b.why, &b.path)));
        let (changes, folders) =
            draft.writes.into_values().partition(|restored| restored.write.effect().is_some());
        Ok(Files {
            changes,
            folders,
            kept: draft.kept,
            conflicts: draft.conflicts,
            lost: draft.lost,
            ignored: draft.ignored,
        })
    }

    /// Leaves alone what a restored `.ckptignore` names: no snapshot would see the write, so no
    /// undo could reverse it.
    fn spare_what_is_excluded_next(&self, draft: &mut Draft) -> Result<()> {
        let writes = draft.writes.values().map(|restored| &restored.write);
        let rule_files: Vec<Transition> =
            writes.filter(|write| write.path.name().eq_ignore_ascii_case(b".ckptignore")).cloned().collect();
        for file in rule_files {
            let case = spelling::ignores_case(&self.view.workspace.path.join(file.path.parent()));
            if !case && file.path.name() != b".ckptignore" {
                continue;
            }
            let text = self.view.unsaved.borrow().read(self.view.db, file.new.blob())?;
            let rules = Patterns::new(file.path.parent(), text).folding(Folding { case, form: true });
            let excluded = draft.writes.extract_if(.., |path, restored| {
                let is_folder = restored.write.old.is_folder() || restored.write.new.is_folder();
                *path != file.path
                    && restored.write.old != State::Absent
                    && (rules.covers(path) || rules.selects(path, is_folder))
            });
            draft
                .kept
                .extend(excluded.map(|(_, restored)| restored.given_up(Why::NotCaptured(LeftOut::Excluded))));
        }
        Ok(())
    }

    fn spare_new_repositories(&self, draft: &mut Draft, leaving: &[RelPath]) -> Result<()> {
        for folder in leaving {
            let is_repository = self.view.now(&folder.join(b".git"))? == State::LeftOut(LeftOut::Repository);
            if is_repository && draft.writes.contains_key(folder) {
                draft.writes.retain(|path, _| path.below(folder).is_none());
                draft.kept.retain(|kept| kept.path.below(folder).is_none());
                draft.conflicts.retain(|kept| kept.path.below(folder).is_none());
                draft.kept.push(Kept::new(folder.clone(), Why::Repository, Vec::new()));
            }
        }
        Ok(())
    }

    fn spare_folders_in_use(&self, draft: &mut Draft, leaving: &[RelPath]) -> Result<()> {
        let goes = |path: &RelPath| {
            draft.writes.get(path).is_some_and(|restored| restored.write.new == State::Absent)
        };
        let is_outermost = |folder: &RelPath| leaving.binary_search(&folder.parent()).is_err();
        let mut staying: Vec<RelPath> = draft.writes.keys().filter(|path| !goes(path)).cloned().collect();
        staying.extend(self.current_dir.iter().map(|dir| dir.join(b".")));
        for folder in leaving.iter().filter(|folder| is_outermost(folder)) {
            staying.extend(self.view.below(folder)?.into_keys().filter(|path| !goes(path)));
        }
        let in_use: BTreeSet<RelPath> = staying.iter().flat_map(RelPath::ancestors).collect();
        for folder in leaving.iter().filter(|folder| in_use.contains(*folder)) {
            let Some(restored) = draft.writes.remove(folder) else { continue };
            if restored.write.new != State::Absent {
                draft.conflicts.push(restored.given_up(Why::InTheWay));
                continue;
            }
            draft.spared.insert(folder.clone(), restored.clone());
            if is_outermost(folder) {
                draft.kept.push(restored.given_up(Why::InUse));
            }
        }
        Ok(())
    }

    fn provide_folders(&self, draft: &mut Draft) -> Result<()> {
        let writes = draft.writes.values().map(|restored| &restored.write);
        let arriving: Vec<RelPath> =
            writes.filter(|write| write.old == State::Absent).map(|write| write.path.clone()).collect();
        for path in arriving {
            let Some(missing) = self.missing_folders(draft, &path)? else {
                let restored = draft.writes.remove(&path);
                draft.conflicts.extend(restored.map(|restored| restored.given_up(Why::InTheWay)));
                continue;
            };
            for write in missing {
                // A file that was to go makes way for the folder, and still says whose work goes with it.
                let restored = match draft.writes.remove(&write.path) {
                    Some(removal) if removal.write.effect().is_some() => Restored { write, ..removal },
                    _ => Restored::plain(write, Vec::new()),
                };
                draft.writes.insert(restored.write.path.clone(), restored);
            }
        }
        Ok(())
    }

    /// Returns the folders that have to be made for `path`, or `None` if something is in their way.
    fn missing_folders(&self, draft: &Draft, path: &RelPath) -> Result<Option<Vec<Transition>>> {
        let mut missing = Vec::new();
        for folder in path.ancestors() {
            let (old, new) = match draft.writes.get(&folder) {
                Some(planned) => (planned.write.old, planned.write.new),
                None => {
                    let now = self.view.now(&folder)?;
                    (now, now)
                }
            };
            match new {
                State::Folder(_) => break,
                State::Absent if !self.unwritable.contains(&folder) => {
                    let new = self.former_folder(draft, &folder)?;
                    missing.push(Transition { path: folder, old, new });
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(missing))
    }

    /// Returns what a folder that has to be made again looked like.
    fn former_folder(&self, draft: &Draft, path: &RelPath) -> Result<State> {
        if let Some(folder) = draft.folders.get(path) {
            return Ok(*folder);
        }
        let then = self.view.then(path, self.since)?;
        Ok(if then.is_folder() { then } else { PLAIN_FOLDER })
    }
}
