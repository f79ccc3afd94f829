//! Works a request out into a plan for one workspace. It only reads.

use super::plan::{Part, Plan};
use super::{Request, RewindError, Way};
use crate::base::Base;
use crate::error::Result;
use crate::locate;
use crate::model::{Claim, ClaimKind, Rewind, RewindKind, RewindState, Session, SessionId};
use crate::snapshot::View;
use crate::store::{Db, claims, rewinds, sessions};

pub struct Planner<'a> {
    pub base: &'a Base,
    pub db: &'a Db,
    pub request: &'a Request,
    pub view: View<'a>,
    /// The workspace's folder was deleted, so nothing in it can be overwritten.
    pub folder_is_gone: bool,
}

impl<'a> Planner<'a> {
    pub fn new(base: &'a Base, request: &'a Request, view: View<'a>) -> Result<Self> {
        let folder_is_gone = locate::is_made_anew(view.db, view.workspace)?;
        Ok(Self { base, db: view.db, request, view, folder_is_gone })
    }

    /// Returns a session as it is now, seen in this workspace.
    pub(super) fn session(&self, id: &SessionId) -> Result<Session> {
        Ok(sessions::get(self.db, id)?.seen_in(self.view.workspace))
    }

    /// `earlier` is the rewind that an undo, redo or continue starts from.
    pub fn plan(self, earlier: Option<&Rewind>) -> Result<Plan> {
        let unfinished = rewinds::unfinished(self.db, self.view.workspace.id)?;
        if unfinished.is_some_and(|unfinished| earlier.is_none_or(|earlier| earlier.id != unfinished.id)) {
            return Err(RewindError::Unfinished.into());
        }
        let mut plan = match (&self.request.way, earlier.cloned()) {
            (Way::Rewind { session, to, restore }, _) => self.plan_rewind(session, to, *restore)?,
            (Way::Revert { session, turns }, _) => self.plan_revert(session, turns)?,
            (Way::Pick { session, from, turns }, _) => self.plan_pick(session, from, turns.as_ref())?,
            // There is no going on with a bisect.
            (Way::Continue, Some(rewind)) if rewind.kind == RewindKind::Bisect => self.plan_rescue(rewind)?,
            (Way::Continue, Some(rewind)) => self.plan_continue(rewind)?,
            (Way::Undo, Some(rewind)) if rewind.state == RewindState::Unfinished => {
                self.plan_rescue(rewind)?
            }
            (Way::Undo, Some(rewind)) => self.plan_reversal(RewindKind::Undo, rewind)?,
            (Way::Redo, Some(rewind)) => self.plan_reversal(RewindKind::Redo, rewind)?,
            (Way::Continue, None) => return Err(RewindError::NothingToContinue.into()),
            (Way::Undo, None) => return Err(RewindError::NothingToUndo.into()),
            (Way::Redo, None) => return Err(RewindError::NothingToRedo.into()),
        };
        plan.on_conflict = self.request.on_conflict;
        self.note_respelled_folders(&mut plan);
        self.check_running_turn(&mut plan)?;
        if !self.view.workspace.is_outside() {
            self.check_other_sessions(&mut plan)?;
            self.check_background_commands(&mut plan)?;
        }
        self.check_room(&mut plan)?;
        if self.request.force {
            plan.warnings.append(&mut plan.dangers);
        }
        let makes_folder_again =
            plan.kind == RewindKind::Rewind && plan.continues.is_none() && !plan.files.writes_nothing();
        plan.parts.push(Part {
            workspace: self.view.workspace.clone(),
            writes: plan.files.writes(),
            wipe: if makes_folder_again { self.present_wipe()? } else { None },
            unsaved: self.view.unsaved.into_inner().into(),
        });
        Ok(plan)
    }

    fn check_background_commands(&self, plan: &mut Plan) -> Result<()> {
        let may_run = |claim: &Claim| claim.session == plan.session.id && claim.kind == ClaimKind::Background;
        if plan.reads_files
            && plan.session.is_open()
            && claims::on(self.db, self.view.workspace.id)?.iter().any(may_run)
        {
            plan.warnings.push("a command that the agent left running may go on changing files".into());
        }
        Ok(())
    }
}
