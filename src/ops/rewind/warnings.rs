//! What the user should know before saying yes, and what needs `--force`.

use super::some_of;
use crate::error::Result;
use crate::model::*;
use crate::ops::Ckpt;
use crate::ops::plan::Plan;
use crate::store::{claims, reader, sessions, snapshots, versions, workspaces};
use crate::workspace::os;
use crate::workspace::rules::Patterns;

impl Ckpt {
    /// Says so if the session's agent is still at work.
    pub(in crate::ops) fn running_turn(&self, session: &Session) -> Result<Option<String>> {
        // Several `ckpt run`s share a session, which knows only the process that reported last.
        let is_alive =
            |claim: &Claim| session.is_open() || claim.process.as_deref().is_some_and(os::is_alive);
        let calls = claims::on(&self.store.db, session.workspace.id)?
            .iter()
            .any(|claim| claim.session == session.id && claim.is_running() && is_alive(claim));
        Ok((calls || session.is_open() && session.turn.running)
            .then(|| format!("a turn of session {} is still running", session.label())))
    }

    /// Another agent in the same folder goes on from the files as it last read them.
    pub(super) fn check_other_sessions(&self, plan: &mut Plan) -> Result<()> {
        if plan.files.changes.is_empty() {
            return Ok(());
        }
        let all = sessions::list(&self.store.db, Some(plan.session.workspace.id))?;
        let open: Vec<&str> = all
            .iter()
            .filter(|other| other.id != plan.session.id && other.is_open())
            .map(Session::label)
            .collect();
        if !open.is_empty() {
            let warning =
                format!("files change under another session that is open here: {}", some_of(open.iter()));
            plan.warnings.push(warning);
        }
        Ok(())
    }

    /// ckpt never moves git's HEAD, so files from before a move look like a large uncommitted change.
    pub(super) fn check_head(
        &self,
        plan: &mut Plan,
        since: SnapshotId,
        pulled: Option<Change>,
    ) -> Result<()> {
        let head = |id| {
            snapshots::at(&self.store.db, plan.session.workspace.id, id)
                .map(|found| found.map(|found| found.head).unwrap_or_default())
        };
        let (then, now) = (head(since)?, head(SnapshotId::LATEST)?);
        if then == now || then.commit.is_none() && now.commit.is_none() {
            return Ok(());
        }
        let moved = format!("git's HEAD has moved from {then} to {now}");
        if then.branch != now.branch
            && then.commit != now.commit
            && then.commit.is_some()
            && now.commit.is_some()
        {
            plan.dangers.push(format!("{moved}, on another branch"));
        } else if let Some(Owner { prompt: Some(prompt), step, .. }) = pulled.map(|change| change.owner) {
            plan.dangers.push(format!(
                "{moved}, and {} both moved it and changed files, as a pull does",
                Point::Number(prompt, step)
            ));
        } else {
            plan.warnings
                .push(format!("{moved}; it stays there, so restored files show as uncommitted changes"));
        }
        Ok(())
    }

    /// Names what git and the next snapshot will see because an ignore file goes back.
    pub(super) fn check_ignore_rules(&self, plan: &mut Plan) -> Result<()> {
        let (db, mut exposed) = (&self.store.db, Vec::new());
        for Transition { path, old, new } in plan.files.changes.iter().map(|restored| &restored.write) {
            if ![&b".gitignore"[..], b".ckptignore"].contains(&path.name()) {
                continue;
            }
            let rules = |state: &State| {
                reader::get_or_empty(db, state.blob()).map(|text| Patterns::new(path.parent(), text))
            };
            let (old, new) = (rules(old)?, rules(new)?);
            // These are captured already, but a `.env` without its rule is one `git add` from a leak.
            let private = workspaces::marked(db, plan.session.workspace.id, Mark::Ignored)?;
            let is_removed = |inner: &RelPath| {
                let found = plan.files.changes.binary_search_by_key(&inner, |restored| &restored.write.path);
                found.is_ok_and(|index| plan.files.changes[index].write.new == State::Absent)
            };
            for (inner, state) in
                versions::below(db, plan.session.workspace.id, &path.parent(), SnapshotId::LATEST)?
            {
                let is_folder = || plan.session.workspace.path.join(&inner).is_dir();
                if (matches!(state.left_out(), Some(LeftOut::Ignored | LeftOut::Excluded))
                    || private.contains(&inner) && !is_removed(&inner))
                    && old.selects(&inner, is_folder())
                    && !new.selects(&inner, is_folder())
                {
                    exposed.push(inner);
                }
            }
        }
        if !exposed.is_empty() {
            plan.warnings.push(format!(
                "this removes the ignore rule for {}; that stays on disk, where git and later snapshots will see it",
                some_of(exposed.iter())
            ));
        }
        Ok(())
    }
}
