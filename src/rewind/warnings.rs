//! What the user should know before saying yes, and what stops a plan.

mod moves;

use std::collections::HashMap;

use super::plan::{Kept, Plan, Why};
use super::planner::Planner;
use crate::error::Result;
use crate::model::{Claim, LeftOut, Mark, Owner, RelPath, RewindKind, Session, State, Transition, some_of};
use crate::record::losses::LossFinder;
use crate::store::versions::Version;
use crate::store::{Db, claims, sessions, steps, workspaces};
use crate::sys;
use crate::sys::spelling::{self, Folding};
use crate::workspace::rebuildable;
use crate::workspace::rules::{Patterns, outermost};
use crate::workspace::whole;

/// Less than this fits on almost any disk, and does no harm where it does not.
const SMALL_BYTES: u64 = 1 << 20;

/// New content is in the write-ahead log and in the database at once, up to about this much.
const LOG_BYTES: u64 = 32 << 20;

/// Says so if the session's agent is still at work.
pub fn running_turn(db: &Db, session: &Session) -> Result<Option<String>> {
    // Several `ckpt run`s share a session, which knows only the process that reported last.
    let is_alive = |claim: &Claim| session.is_open() || claim.process.as_deref().is_some_and(sys::is_alive);
    let has_running_call = claims::on(db, session.workspace.id)?
        .iter()
        .any(|claim| claim.session == session.id && claim.is_running() && is_alive(claim));
    if has_running_call || session.is_open() && session.turn.running {
        return Ok(Some(format!("a turn of session {} is still running", session.label())));
    }
    Ok(None)
}

/// What is installed is never rewound, so it no longer fits a lockfile that is.
pub fn note_lockfiles(plan: &mut Plan) {
    let writes = plan.files.changes.iter().map(|restored| &restored.write);
    let lockfiles: Vec<&RelPath> =
        writes.map(|write| &write.path).filter(|path| rebuildable::is_lockfile(path.name())).collect();
    if !lockfiles.is_empty() {
        let note = format!(
            "installed dependencies do not go back with {}; install again",
            some_of(lockfiles.iter())
        );
        plan.notes.push(note);
    }
}

impl Planner<'_> {
    /// Says how to get at each whole that is stored, and whose place is taken.
    pub(super) fn explain_replaced(&self, plan: &mut Plan) -> Result<()> {
        for kept in plan.files.kept.iter().filter(|kept| kept.why == Why::Replaced) {
            let path = plan.session.shown_path(&kept.path);
            let first = if whole::is_repository(&kept.path) { "" } else { "stop its server, " };
            let mut warning = format!(
                "the {path} that was deleted is not restored over the one that is there now; to have it here, \
                 {first}move that one away and do this again"
            );
            if let Some(checkpoint) = self.checkpoint_that_holds(&plan.session, kept)? {
                warning +=
                    &format!("; `ckpt fork --at {checkpoint} --into ../recovered` gives it in a new folder");
            }
            plan.warnings.push(warning);
        }
        Ok(())
    }

    /// Returns the checkpoint just before the call that deleted a whole, if a fork from there would have it.
    fn checkpoint_that_holds(&self, session: &Session, kept: &Kept) -> Result<Option<String>> {
        let owner = kept.by.first().map(|by| &by.owner);
        let Some(Owner { session: Some(id), prompt: Some(prompt), step: Some(step), .. }) = owner else {
            return Ok(None);
        };
        if *id != session.id || session.own_workspace.is_some() {
            return Ok(None);
        }
        let Some(snapshot) = steps::get(self.db, id, *prompt, *step)?.and_then(|call| call.snapshot) else {
            return Ok(None);
        };
        let is_held = self.view.then(&kept.path, snapshot)?.is_folder();
        Ok(if is_held { Some(format!("{id}@{prompt}.{step}")) } else { None })
    }

    /// Where two spellings are one name, a folder that goes and comes back is renamed, which moves kept files too.
    pub(super) fn note_respelled_folders(&self, plan: &mut Plan) {
        let folded = |write: &Transition| Folding::ALL.apply(write.path.as_bytes()).into_owned();
        let writes = || plan.files.folders.iter().map(|folder| &folder.write);
        let arriving: HashMap<Vec<u8>, &RelPath> = writes()
            .filter(|write| write.old == State::Absent)
            .map(|write| (folded(write), &write.path))
            .collect();
        for leaving in writes().filter(|write| write.new == State::Absent) {
            if let Some(path) = arriving.get(&folded(leaving))
                && path.name() != leaving.path.name()
                && spelling::ignores_case(&self.view.workspace.path.join(path.parent()))
            {
                let [from, to] = [&leaving.path, path].map(|path| plan.session.shown_path(path));
                plan.notes.push(format!("{from} is renamed to {to}, with all that stays in it"));
            }
        }
    }

    /// "No file changed" holds only for what ckpt looks at.
    pub(super) fn check_unseen_folders(&self, plan: &mut Plan, loss_finder: &LossFinder) -> Result<()> {
        let goes_by_turns = matches!(plan.kind, RewindKind::Rewind | RewindKind::Revert);
        if !goes_by_turns || !plan.files.writes_nothing() || !self.request.paths.is_empty() {
            return Ok(());
        }
        let mut unseen = Vec::new();
        for (path, reason) in self.view.left_out()? {
            let may_matter = match reason {
                LeftOut::Ignored | LeftOut::Excluded => !loss_finder.is_rebuildable(&path),
                _ => reason.is_data(),
            };
            let is_listed = plan.files.kept.iter().any(|kept| kept.why == Why::Replaced && kept.path == path);
            if may_matter && !is_listed && self.view.workspace.path.join(&path).is_dir() {
                unseen.push(path);
            }
        }
        if !unseen.is_empty() {
            plan.notes.push(format!(
                "ckpt does not look inside {}, so what was changed there is neither listed nor restored",
                some_of(unseen.iter())
            ));
        }
        Ok(())
    }

    /// An agent that runs ckpt waits for it, so its turn is no danger to the files.
    pub(super) fn check_running_turn(&self, plan: &mut Plan) -> Result<()> {
        let Some(running) = running_turn(self.db, &plan.session)? else { return Ok(()) };
        if !self.request.is_from_turn_of(&plan.session) {
            plan.dangers.push(running);
        } else if plan.head.is_some() {
            plan.dangers.push(format!("{running}, and from inside it only files can go back (--code)"));
        }
        Ok(())
    }

    /// Another agent in the same folder goes on from the files as it last read them.
    pub(super) fn check_other_sessions(&self, plan: &mut Plan) -> Result<()> {
        if plan.files.changes.is_empty() {
            return Ok(());
        }
        let mut open = sessions::working_in(self.db, plan.session.workspace.id)?;
        open.retain(|other| other.id != plan.session.id && other.is_open());
        if !open.is_empty() {
            let labels = some_of(open.iter().map(Session::label));
            plan.warnings.push(format!("files change under another session that is open here: {labels}"));
        }
        Ok(())
    }

    /// The present is saved first, which must not be what fills the disk.
    pub(super) fn check_room(&self, plan: &mut Plan) -> Result<()> {
        let unsaved = self.view.unsaved.borrow();
        let room_for = |bytes: u64| bytes + bytes.min(LOG_BYTES);
        let free = sys::free_bytes(&self.base.store.dir)?;
        if unsaved.total_bytes() < SMALL_BYTES || room_for(unsaved.total_bytes()) < free {
            return Ok(());
        }
        let needed = room_for(unsaved.compressed_bytes()?);
        if needed > free.max(SMALL_BYTES) {
            plan.missing_room = Some((needed, free));
        }
        Ok(())
    }

    /// Names what git and the next snapshot will see because an ignore file goes back, and what
    /// is out of step because a lockfile does.
    pub(super) fn check_ignore_rules(&self, plan: &mut Plan) -> Result<()> {
        let mut exposed = Vec::new();
        for restored in &plan.files.changes {
            if matches!(&restored.write.path.name().to_ascii_lowercase()[..], b".gitignore" | b".ckptignore")
            {
                exposed.extend(self.exposed_by(plan, &restored.write)?);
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

    fn exposed_by(&self, plan: &Plan, ignore_file: &Transition) -> Result<Vec<RelPath>> {
        let workspace = self.view.workspace;
        let folder = ignore_file.path.parent();
        let rules_in = |state: State| {
            let text = self.view.unsaved.borrow().read(self.db, state.blob())?;
            Result::<Patterns>::Ok(Patterns::new(folder.clone(), text))
        };
        let rules_now = rules_in(ignore_file.old)?;
        let rules_next = rules_in(ignore_file.new)?;
        // These are captured already, but a `.env` without its rule is one `git add` from a leak.
        let private = workspaces::marked(self.db, workspace.id, Mark::Ignored)?;
        let is_removed =
            |path: &RelPath| plan.files.change_to(path).is_some_and(|file| file.write.new == State::Absent);

        let mut exposed = Vec::new();
        for (path, Version { state, is_data }) in self.view.versions_below(&folder)? {
            let is_hidden =
                state.left_out().is_some_and(|reason| reason.is_ignored() || reason == LeftOut::Excluded);
            let is_private =
                is_data || private.contains(&path) || state.blob().is_some_and(|blob| blob.is_unsaved());
            if !is_hidden && (is_removed(&path) || !is_private) {
                continue;
            }
            let is_folder = workspace.path.join(&path).is_dir();
            if rules_now.selects(&path, is_folder) && !rules_next.selects(&path, is_folder) {
                exposed.push(path);
            }
        }
        Ok(outermost(exposed))
    }
}
