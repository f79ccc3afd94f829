//! The look-ups that show tokens. Some requests are counted only when someone looks, so these count them first.

use std::path::{Path, PathBuf};

use super::Ckpt;
use crate::error::Result;
use crate::history::import::Imported;
use crate::history::log::{LogEntry, Overview};
use crate::history::timeline::{self, Timeline, Window};
use crate::history::usage::UsageCounter;
use crate::model::Session;
use crate::store::query::Query;

impl Ckpt {
    pub(super) fn usage_counter(&self) -> UsageCounter<'_> {
        UsageCounter::new(&self.base)
    }

    pub(crate) fn overviews(&self, sessions: Vec<Session>) -> Result<Vec<Overview>> {
        self.usage_counter().count(&sessions);
        self.log().overviews(sessions)
    }

    /// Returns a session's checkpoints, oldest first, without their files.
    pub(crate) fn log_entries(&self, session: &Session) -> Result<Vec<LogEntry>> {
        self.usage_counter().count(std::slice::from_ref(session));
        self.log().entries(session)
    }

    pub(crate) fn timeline(&self, sessions: &[Session], window: &Window) -> Result<Timeline> {
        self.usage_counter().count(sessions);
        timeline::of_sessions(&self.base, sessions, window)
    }

    pub(crate) fn prepare_query(&self, sql: &str) -> Result<Query> {
        let query = self.querier().prepare(sql)?;
        if query.reads_usage {
            self.usage_counter().count_all();
        }
        Ok(query)
    }

    /// It counts at once, since agents delete their subagents' files after a time.
    pub(crate) fn import(&self, paths: &[PathBuf], dir: &Path, workspace: Option<&Path>) -> Result<Imported> {
        let imported = self.importer().import(paths, dir, workspace);
        self.usage_counter().count_all();
        imported
    }
}
