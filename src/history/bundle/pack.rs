//! Writes a bundle: a new store into which only what may leave is ever copied.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;

use super::history::History;
use super::{Bundler, Transfer};
use crate::error::{OnPath, Result};
use crate::history::privacy::{Policy, Privacy, Screen, Withheld};
use crate::model::{LeftOut, Mark, RECORD, RelPath, Session};
use crate::record::catch_up::TranscriptReader;
use crate::store::bundle::conversation;
use crate::store::{Store, sessions, transcripts, workspaces};
use crate::sys;

impl Bundler<'_> {
    /// Returns every session that is not in the trash.
    pub fn live_sessions(&self) -> Result<Vec<Session>> {
        TranscriptReader::new(self.base).catch_up_on_all()?;
        let mut all = sessions::list(&self.base.store.db, None)?;
        all.retain(|session| session.trashed_at.is_none());
        Ok(all)
    }

    /// Returns a bundle of `sessions`, as an open file that has no name.
    pub fn bundle(&self, sessions: &[Session], policy: Policy) -> Result<(File, Withheld)> {
        let scratch = self.scratch()?;
        let bundle = Store::open(&scratch.dir, sys::open_private)?;
        let mut by_workspace: BTreeMap<i64, Vec<Session>> = BTreeMap::new();
        for session in sessions {
            by_workspace.entry(session.workspace.id).or_default().push(session.clone());
        }
        let mut withheld = Withheld::default();
        for mut sessions in by_workspace.into_values() {
            // A fork keeps its parent only if that is there before it.
            sessions.sort_by_key(|session| session.created_at);
            self.pack_workspace(&bundle, sessions, policy, &mut withheld)?;
        }
        bundle.seal()?;
        let path = Store::file_in(&scratch.dir);
        Ok((File::open(&path).cannot("read", &path)?, withheld))
    }

    fn pack_workspace(
        &self,
        bundle: &Store,
        sessions: Vec<Session>,
        policy: Policy,
        withheld: &mut Withheld,
    ) -> Result<()> {
        let (from, source) = (&self.base.store, sessions[0].workspace.clone());
        let screen = Screen::new(self.base, &source, policy)?;
        let mut history = from.read(|db| History::read(db, source.id, &sessions))?;
        let left_out = screen.files_to_leave_out(from, history.files())?;
        history.leave_out(&left_out, LeftOut::Ignored);
        withheld.files.extend(left_out);

        // What proves a folder to be the user's own is not for other people.
        let identity = sys::identity(&source.path).filter(|_| policy == Policy::EVERYTHING);
        let held: BTreeSet<RelPath> =
            history.files().flat_map(|(path, _)| path.ancestors().chain([path.clone()])).collect();
        let marks = [
            (Mark::Ignored, Privacy::new(self.base, &source)?.ignored),
            (Mark::Wanted, workspaces::marked(&from.db, source.id, Mark::Wanted)?),
        ];
        let workspace = bundle.write(|db| {
            let workspace = workspaces::ensure(db, &source.path, identity.as_deref())?;
            for (mark, paths) in &marks {
                paths
                    .intersection(&held)
                    .try_for_each(|path| workspaces::mark(db, workspace.id, *mark, path))?;
            }
            Ok(workspace)
        })?;
        let files = history.join(from, bundle, workspace.id, false)?;
        let transfer = Transfer { from, to: bundle, workspace: &workspace, files };
        for Session { id, .. } in &sessions {
            // Read together, as the session may be going on.
            let (mut session, mut rows) =
                from.read(|db| Ok((sessions::get(db, id)?, conversation::load(db, id)?)))?;
            let mut pass = screen.pass(&session, &rows);
            transfer.copy_lines(&mut rows.entries, |entry, line| {
                pass.admits(entry, &line).then(|| screen.mask_line(line))?
            })?;
            withheld.calls += pass.finish(&mut rows);
            let mut keys = transcripts::of_session(&from.db, &session.id)?;
            keys.retain(|transcript| transcript.agent == RECORD || policy == Policy::EVERYTHING);
            if policy != Policy::EVERYTHING {
                session.draft = None;
                session.title = None;
            }
            transfer.add(session, rows, &keys)?;
        }
        withheld.masked |= screen.masker.has_masked();
        Ok(())
    }
}
