//! Keeps track of the calls that will never report their end.

use std::time::Duration;

use super::Ckpt;
use crate::error::Result;
use crate::model::{Claim, ClaimKind, Session, Source, Time, Workspace};
use crate::store::{changes, claims};
use crate::workspace::os;

/// A claim with no process to check is given up after this long.
const LONGEST_CALL: Duration = Duration::from_secs(6 * 60 * 60);

impl Ckpt {
    /// Returns the claims on a workspace, having marked those whose process has died as lost.
    pub(super) fn live_claims(&self, workspace: &Workspace) -> Result<Vec<Claim>> {
        self.lose_claims(workspace, |claim| match &claim.process {
            Some(process) => !os::is_alive(process),
            None => claim.created_at.age() > LONGEST_CALL,
        })
    }

    /// Gives up on what `session` still claims of its last turn, which is over without having said so.
    pub(super) fn abandon_turn(&self, session: &Session) -> Result<()> {
        self.lose_claims(&session.workspace, |claim| claim.session == session.id && !claim.detached).map(drop)
    }

    pub(super) fn lose_claims(
        &self,
        workspace: &Workspace,
        is_lost: impl Fn(&Claim) -> bool,
    ) -> Result<Vec<Claim>> {
        let mut all = claims::on(&self.store.db, workspace.id)?;
        for claim in
            all.iter_mut().filter(|claim| !claim.lost && claim.kind != ClaimKind::Gap && is_lost(claim))
        {
            self.store.write(|db| {
                if claim.is_running() {
                    changes::disown(db, claim, Source::Unsure)?;
                } else if claim.kind == ClaimKind::Afterwards {
                    changes::doubt(db, claim, Time::now())?;
                }
                claims::lose(db, claim)
            })?;
            claim.lost = true;
        }
        Ok(all)
    }
}
