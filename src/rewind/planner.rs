//! Works a request out into a plan. It only reads.

use super::plan::Plan;
use super::{Request, RewindError, Way};
use crate::base::Base;
use crate::error::Result;
use crate::locate;
use crate::model::RewindKind;
use crate::snapshot::View;
use crate::store::{Db, rewinds};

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

    pub fn plan(self) -> Result<Plan> {
        let unfinished = rewinds::unfinished(self.db, self.view.workspace.id)?;
        let mut plan = match (&self.request.way, unfinished) {
            (Way::Continue, Some(rewind)) => self.plan_continue(rewind)?,
            (Way::Continue, None) => return Err(RewindError::NothingToContinue.into()),
            (Way::Undo, Some(rewind)) => self.plan_rescue(rewind)?,
            (_, Some(_)) => return Err(RewindError::Unfinished.into()),
            (Way::Rewind { session, to, restore }, None) => self.plan_rewind(session, to, *restore)?,
            (Way::Revert { session, turns }, None) => self.plan_revert(session, turns)?,
            (Way::Undo, None) => self.plan_reversal(RewindKind::Undo, self.latest_to_undo()?)?,
            (Way::Redo, None) => self.plan_reversal(RewindKind::Redo, self.latest_to_redo()?)?,
        };
        plan.on_conflict = self.request.on_conflict;
        self.check_running_turn(&mut plan)?;
        self.check_other_sessions(&mut plan)?;
        self.check_room(&mut plan)?;
        if self.request.force {
            plan.warnings.append(&mut plan.dangers);
        }
        plan.unsaved = self.view.unsaved.into_inner().into();
        Ok(plan)
    }
}
