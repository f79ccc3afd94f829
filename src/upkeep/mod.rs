//! Lets idle sessions expire, keeps the store small, and forgets on request.
//!
//! An idle session first goes to the trash. It is deleted a grace period after the user was told
//! so, and never before. While the settings cannot be read, nothing expires.

pub mod check;
pub mod cleanup;
mod compact;
pub mod forget;
pub mod glob;
mod remnants;
mod room;
mod secret;
mod steps;
mod trim;

use std::time::{Duration, Instant};

use crate::base::Base;
use crate::base::jobs::Job;
use crate::error::Result;
use crate::model::{Session, Time, Workspace, path_to_text};
use crate::store::sessions;
use crate::store::upkeep::{Memo, removal};
use crate::sys::lock::{self, Access};
use crate::upkeep::cleanup::Cleaner;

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
        let retention = &self.base.settings.retention;
        match session.trashed_at {
            _ if session.pinned || self.base.settings_problem.is_some() => None,
            Some(_) => session.announced_at.unwrap_or_else(Time::now).plus(retention.grace.0?),
            None => session.idle_since().plus(retention.ttl_of(&session.workspace.path).0?),
        }
    }

    /// Pins a session, which also takes it out of the trash, or unpins it.
    pub fn set_pinned(&self, session: &Session, pinned: bool) -> Result<Session> {
        self.base.store.write_durably(|db| {
            let mut session = Session { pinned, ..sessions::get(db, &session.id)? };
            if pinned {
                (session.trashed_at, session.announced_at) = (None, None);
            }
            sessions::save(db, &session).map(|()| session)
        })
    }

    /// Starts the daily cleanup if it is due, and returns what the user has yet to be told of expiry.
    /// The caller must show it.
    pub fn tend(&self) -> Result<Vec<String>> {
        // A time far ahead was written by a clock that has been put right since.
        let is_recent = |time: Time| time.age() < DAY && Some(time) < self.base.now().plus(DAY);
        let is_due = |db| Memo::CleanedAt.get(db).map(|last| !last.is_some_and(is_recent));
        let db = &self.base.store.db;
        let may_start = self.base.program.is_some();
        if !(may_start && is_due(db)? || self.has_news()?) {
            return Ok(Vec::new());
        }
        let (start, notices) = self.base.store.write(|_| {
            let start = may_start && is_due(db)?;
            // A new store has nothing to clean up.
            let is_new = !Memo::CleanedAt.is_set(db)?;
            if start {
                Memo::CleanedAt.set(db, self.base.now())?;
            }
            Ok((start && !is_new, self.take_news()?))
        })?;
        if start {
            // Kept until this process ends, so that `ckpt resume` rescues a session before it can go.
            let deadline = Some(Instant::now());
            std::mem::forget(lock::acquire(&self.base.lock_file(STARTER_LOCK), Access::Shared, deadline));
            self.base.start(Job::Cleanup, &self.base.store.dir);
        }
        Ok(notices)
    }

    /// Like [`Self::tend`], but starts no cleanup.
    pub fn news(&self) -> Result<Vec<String>> {
        if self.has_news()? { self.base.store.write(|_| self.take_news()) } else { Ok(Vec::new()) }
    }

    fn has_news(&self) -> Result<bool> {
        Ok(Memo::Untold.is_set(&self.base.store.db)? || Memo::Notice.is_set(&self.base.store.db)?)
    }

    /// Returns what the user has yet to be told, and starts the grace period. Needs a transaction.
    fn take_news(&self) -> Result<Vec<String>> {
        let (db, now) = (&self.base.store.db, self.base.now());
        let mut news = Vec::from_iter(Memo::Notice.get::<String>(db)?);
        Memo::Notice.clear(db)?;
        // Without the settings, the date that the notice promises is not known.
        if self.base.settings_problem.is_some() || !Memo::Untold.is_set(db)? {
            return Ok(news);
        }
        let sessions = match removal::announce_trash(db, now)? {
            0 => return Ok(news),
            1 => "1 idle session was".to_owned(),
            count => format!("{count} idle sessions were"),
        };
        let deletion = self.base.settings.retention.grace.0.and_then(|grace| now.plus(grace));
        news.push(format!(
            "{sessions} moved to the trash{}. `ckpt sessions --all --trashed` lists the trash, and \
             `ckpt pin SESSION` keeps a session.",
            deletion.map(|time| format!(", to be deleted on {}", time.local_date())).unwrap_or_default()
        ));
        Ok(news)
    }

    /// The daily cleanup, in its background process.
    pub fn clean_up_unasked(&self) -> Result<()> {
        let starter_ends = Some(Instant::now() + STARTER_TIME);
        drop(lock::acquire(&self.base.lock_file(STARTER_LOCK), Access::Exclusive, starter_ends)?);
        let options = cleanup::Options { unasked: true, ..Default::default() };
        Cleaner::new(self.base)
            .clean_up(Cleaner::new(self.base).plan_cleanup(options)?)?
            .problem
            .map_or(Ok(()), Err)
    }
}

/// The start of a command that works in `workspace`, wherever it is typed.
fn ckpt_in(workspace: &Workspace) -> String {
    format!("ckpt -C {}", quoted(&path_to_text(&workspace.path)))
}

/// One word of a command in a hint.
fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| word.to_owned(), String::from)
}

impl Session {
    /// An imported session is as old as its stay in the store, however long ago it ended.
    fn idle_since(&self) -> Time {
        self.last_active_at.max(self.arrived_at)
    }
}
