//! Makes the writes of single paths fit together as a tree.

use std::collections::BTreeSet;

use super::{Draft, TakeBack};
use crate::error::Result;
use crate::model::{LeftOut, RelPath, SnapshotId, State, Transition};
use crate::ops::plan::{Files, Kept, Restored, Why};
use crate::store::{reader, versions};
use crate::workspace::rules::Patterns;

/// The mode of a folder that has to be made, and whose own is not known.
const PLAIN_FOLDER: State = State::Folder(0o755);

impl TakeBack<'_> {
    /// Makes the writes fit together: no folder goes that still holds something, and each file has one.
    pub(super) fn finish(&self, mut draft: Draft) -> Result<Files> {
        self.spare_what_is_excluded_next(&mut draft)?;
        let leaving = |restored: &Restored| restored.write.old.is_folder() && !restored.write.new.is_folder();
        let folders: Vec<RelPath> = draft
            .writes
            .values()
            .filter(|restored| leaving(restored))
            .map(|restored| restored.write.path.clone())
            .collect();
        for folder in &folders {
            if draft.writes.contains_key(folder)
                && self.now(&folder.join(b".git"))? == State::LeftOut(LeftOut::Repository)
            {
                draft.writes.retain(|path, _| path.below(folder).is_none());
                draft.kept.retain(|kept| kept.path.below(folder).is_none());
                draft.conflicts.retain(|kept| kept.path.below(folder).is_none());
                draft.kept.push(Kept { path: folder.clone(), why: Why::Repository, by: Vec::new() });
            }
        }
        self.spare_folders_in_use(&mut draft, &folders)?;
        self.provide_folders(&mut draft)?;
        draft.kept.sort_by(|a, b| (a.why, &a.path).cmp(&(b.why, &b.path)));
        let (changes, folders) =
            draft.writes.into_values().partition(|restored| restored.write.effect().is_some());
        Ok(Files { changes, folders, kept: draft.kept, conflicts: draft.conflicts, ignored: draft.ignored })
    }

    /// Leaves alone what a restored `.ckptignore` names: no snapshot would see the write, so no
    /// undo could reverse it.
    fn spare_what_is_excluded_next(&self, draft: &mut Draft) -> Result<()> {
        let writes = draft.writes.values().map(|restored| &restored.write);
        let rule_files: Vec<Transition> =
            writes.filter(|write| write.path.name() == b".ckptignore").cloned().collect();
        for file in rule_files {
            let rules =
                Patterns::new(file.path.parent(), reader::get_or_empty(&self.store.db, file.new.blob())?);
            let excluded = draft.writes.extract_if(.., |path, restored| {
                let is_folder = restored.write.old.is_folder() || restored.write.new.is_folder();
                *path != file.path
                    && restored.write.old != State::Absent
                    && (rules.covers(path) || rules.selects(path, is_folder))
            });
            let why = Why::NotCaptured(LeftOut::Excluded);
            draft.kept.extend(excluded.map(|(path, Restored { by, .. })| Kept { path, why, by }));
        }
        Ok(())
    }

    /// Returns what a folder that has to be made again looked like.
    fn former_folder(&self, draft: &Draft, path: &RelPath) -> Result<State> {
        let then = versions::state_at(&self.store.db, self.session.workspace.id, path, self.since)?;
        Ok(draft.folders.get(path).copied().unwrap_or(if then.is_folder() { then } else { PLAIN_FOLDER }))
    }

    fn spare_folders_in_use(&self, draft: &mut Draft, leaving: &[RelPath]) -> Result<()> {
        let goes = |path: &RelPath| {
            draft.writes.get(path).is_some_and(|restored| restored.write.new == State::Absent)
        };
        let mut staying: Vec<RelPath> = draft.writes.keys().filter(|path| !goes(path)).cloned().collect();
        staying.extend(self.current_dir.iter().map(|dir| dir.join(b".")));
        for folder in leaving.iter().filter(|folder| leaving.binary_search(&folder.parent()).is_err()) {
            let inside =
                versions::below(&self.store.db, self.session.workspace.id, folder, SnapshotId::LATEST)?;
            staying.extend(inside.into_iter().map(|(path, _)| path).filter(|path| !goes(path)));
        }
        let in_use: BTreeSet<RelPath> = staying.iter().flat_map(RelPath::ancestors).collect();
        for folder in leaving.iter().filter(|folder| in_use.contains(*folder)) {
            match draft.writes.remove(folder) {
                Some(Restored { write, by, .. }) if write.new != State::Absent => {
                    draft.conflicts.push(Kept { path: write.path, why: Why::InTheWay, by })
                }
                Some(Restored { write, by, .. }) if leaving.binary_search(&folder.parent()).is_err() => {
                    draft.kept.push(Kept { path: write.path, why: Why::InUse, by })
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn provide_folders(&self, draft: &mut Draft) -> Result<()> {
        let arriving =
            draft.writes.values().map(|restored| &restored.write).filter(|write| write.old == State::Absent);
        for path in arriving.map(|write| write.path.clone()).collect::<Vec<_>>() {
            let mut missing = Vec::new();
            for folder in path.ancestors() {
                let planned = draft.writes.get(&folder).map(|restored| restored.write.clone());
                let (old, new) = planned.map_or_else(
                    || self.now(&folder).map(|now| (now, now)),
                    |write| Ok((write.old, write.new)),
                )?;
                match new {
                    State::Folder(_) => break,
                    State::Absent => missing.push(Transition {
                        new: self.former_folder(draft, &folder)?,
                        path: folder,
                        old,
                    }),
                    _ => {
                        missing.clear();
                        draft.conflicts.extend(draft.writes.remove(&path).map(|restored| Kept {
                            path: path.clone(),
                            why: Why::InTheWay,
                            by: restored.by,
                        }));
                        break;
                    }
                }
            }
            draft.writes.extend(
                missing
                    .into_iter()
                    .map(|write| (write.path.clone(), Restored { write, by: Vec::new(), merged: false })),
            );
        }
        Ok(())
    }
}
