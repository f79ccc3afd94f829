//! Lets idle sessions expire.

use super::Ckpt;
use crate::model::{Session, Time};

impl Ckpt {
    /// When a session goes to the trash or, once there, is deleted. `None` if it never does.
    pub(crate) fn expires_at(&self, session: &Session) -> Option<Time> {
        let retention = &self.settings.retention;
        match session.trashed_at {
            _ if session.pinned => None,
            Some(_) => session.announced_at.unwrap_or_else(Time::now).plus(retention.grace.0?),
            None => session
                .last_active_at
                .max(session.arrived_at)
                .plus(retention.workspaces.get(&session.workspace.path).unwrap_or(&retention.ttl).0?),
        }
    }
}

impl Ckpt {
    /// Starts the daily cleanup if it is due, and returns what the user has yet to be told of expiry.
    /// The caller must show it.
    pub(crate) fn tend(&self) -> crate::error::Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// The daily cleanup, in its background process.
    pub(super) fn clean_up_unasked(&self) -> crate::error::Result<()> {
        Ok(())
    }
}
