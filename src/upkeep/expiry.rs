//! Says when sessions expire, tells the user what has, and starts the daily cleanup.

use std::time::{Duration, Instant};

use super::cleanup::{Cleaner, Options, idle_since};
use crate::base::Base;
use crate::base::jobs::Job;
use crate::error::Result;
use crate::model::{Session, Time};
use crate::store::upkeep::{Memo, removal};
use crate::store::{Db, Tx, sessions};
use crate::sys::lock::{self, Access};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Held by a process that has started the daily cleanup, which waits for it to end.
const STARTER_LOCK: &str = "cleanup-starter";

/// How long it waits, as a harness may keep one process for hours.
const STARTER_TIME: Duration = Duration::from_secs(10);

/// Says when sessions expire, and starts the daily cleanup.
pub struct Expiry<'a> {
    base: &'a Base,
}

impl<'a> Expiry<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// When a session goes to the trash or, once there, is deleted. `None` if it never does.
    pub fn expires_at(&self, session: &Session) -> Option<Time> {
        if session.pinned || self.base.settings_problem.is_some() {
            return None;
        }
        if session.trashed_at.is_some() {
            return self.end_of_grace(session.announced_at.unwrap_or_else(|| self.base.now()));
        }
        let ttl = self.base.settings.retention.ttl_of(&session.workspace.path).0?;
        idle_since(session).plus(ttl)
    }

    fn end_of_grace(&self, announced_at: Time) -> Option<Time> {
        announced_at.plus(self.base.settings.retention.grace.0?)
    }

    /// Pins a session, which also takes it out of the trash, or unpins it.
    pub fn set_pinned(&self, session: &Session, pinned: bool) -> Result<Session> {
        self.base.store.write_durably(|tx| {
            let mut session = sessions::get(tx, &session.id)?;
            session.pinned = pinned;
            if pinned {
                session.trashed_at = None;
                session.announced_at = None;
            }
            sessions::save(tx, &session)?;
            Ok(session)
        })
    }

    /// Starts the daily cleanup if it is due, and returns what the user has yet to be told of expiry.
    /// The caller must show it.
    pub fn start_cleanup_if_due(&self) -> Result<Vec<String>> {
        if !self.is_cleanup_due(&self.base.store.db)? {
            return self.news();
        }
        let (should_start, news) = self.base.store.write(|tx| {
            let mut should_start = false;
            // Another process may have got here first.
            if self.is_cleanup_due(tx)? {
                // A new store has nothing to clean up.
                should_start = Memo::CleanedAt.is_set(tx)?;
                Memo::CleanedAt.set(tx, self.base.now())?;
            }
            Ok((should_start, self.take_news(tx)?))
        })?;
        if should_start {
            self.start_cleanup();
        }
        Ok(news)
    }

    fn is_cleanup_due(&self, db: &Db) -> Result<bool> {
        if self.base.program.is_none() {
            return Ok(false);
        }
        let Some(last) = Memo::CleanedAt.get::<Time>(db)? else { return Ok(true) };
        let now = self.base.now();
        // A time far ahead was written by a clock that has been put right since.
        Ok(now.since(last) >= DAY || last.since(now) >= DAY)
    }

    fn start_cleanup(&self) {
        let lock = lock::acquire(&self.base.lock_file(STARTER_LOCK), Access::Shared, Some(Instant::now()));
        // Kept until this process ends, so that `ckpt resume` rescues a session before it can go.
        std::mem::forget(lock);
        self.base.start(Job::Cleanup, &self.base.store.dir);
    }

    /// Returns what the user has yet to be told of expiry. The caller must show it.
    pub fn news(&self) -> Result<Vec<String>> {
        let db = &self.base.store.db;
        if !Memo::Untold.is_set(db)? && !Memo::Notice.is_set(db)? {
            return Ok(Vec::new());
        }
        self.base.store.write(|tx| self.take_news(tx))
    }

    /// Returns what the user has yet to be told, and starts the grace period.
    fn take_news(&self, tx: &Tx) -> Result<Vec<String>> {
        let mut news = Vec::new();
        if let Some(notice) = Memo::Notice.get::<String>(tx)? {
            news.push(notice);
            Memo::Notice.clear(tx)?;
        }
        // Without the settings, the date that the notice promises is not known.
        if self.base.settings_problem.is_none() && Memo::Untold.is_set(tx)? {
            let now = self.base.now();
            let count = removal::announce_trash(tx, now)?;
            if count > 0 {
                news.push(trash_notice(count, self.end_of_grace(now)));
            }
        }
        Ok(news)
    }

    /// The daily cleanup, in its background process.
    pub fn clean_up_unasked(&self) -> Result<()> {
        let deadline = Instant::now() + STARTER_TIME;
        drop(lock::acquire(&self.base.lock_file(STARTER_LOCK), Access::Exclusive, Some(deadline))?);
        let cleaner = Cleaner::new(self.base);
        let plan = cleaner.plan_cleanup(Options { unasked: true, ..Options::default() })?;
        match cleaner.clean_up(plan)?.problem {
            Some(problem) => Err(problem),
            None => Ok(()),
        }
    }
}

fn trash_notice(count: usize, deleted_at: Option<Time>) -> String {
    let sessions = match count {
        1 => "1 idle session was".to_owned(),
        _ => format!("{count} idle sessions were"),
    };
    let deletion = match deleted_at {
        Some(time) => format!(", to be deleted on {}", time.local_date()),
        None => String::new(),
    };
    format!(
        "{sessions} moved to the trash{deletion}. `ckpt sessions --all --trashed` lists the trash, and \
         `ckpt pin SESSION` keeps a session."
    )
}
