//! Decides which sessions expire, and carries that out.
//!
//! A plan only reads. Each session in it is looked at again in the transaction that changes it,
//! so one that was used or pinned meanwhile stays.

use std::collections::HashSet;

use super::compact::Compactor;
use super::steps::{Guard, Pacer};
use crate::base::Base;
use crate::config::{Retention, Span};
use crate::error::{Error, Result};
use crate::model::{Session, Time, some_of};
use crate::store::upkeep::{Memo, removal, space};
use crate::store::{Db, sessions};

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Stands in for `retention.ttl`.
    pub ttl: Option<Span>,
    /// Deletes what has expired without waiting out the grace period.
    pub empty_trash: bool,
    /// Nobody is watching, so what it does has to be told later.
    pub unasked: bool,
}

/// What a cleanup will do, or has done. Each list is oldest first.
#[derive(Default)]
pub struct Cleanup {
    /// Idle sessions that go to the trash, or are there without the user knowing.
    pub trashed: Vec<Session>,
    /// Those whose time in the trash is up.
    pub deleted: Vec<Session>,
    /// Those that are deleted to get below `retention.max_size`.
    pub over_limit: Vec<Session>,
    /// Those that leave the trash, because the settings now give them longer.
    pub restored: Vec<Session>,
    /// The bytes that it frees. In a plan this is an estimate.
    pub freed: u64,
    /// About how many more go when the sessions that it trashes are deleted. Only a plan has this.
    pub freed_later: u64,
    /// The size of the store afterwards.
    pub size: u64,
    /// Why it could not do everything.
    pub problem: Option<Error>,
    unasked: bool,
}

/// Moves idle sessions to the trash, and deletes them later.
pub struct Cleaner<'a> {
    base: &'a Base,
}

impl<'a> Cleaner<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Works out what a cleanup would do now.
    pub fn plan_cleanup(&self, options: Options) -> Result<Cleanup> {
        if let Some(problem) = &self.base.settings_problem {
            return Err(Error::new(format!("nothing is cleaned up while {problem}"))
                .with_hint(problem.hint().unwrap_or("correct the settings file")));
        }
        let settings = &self.base.settings.retention;
        let retention = Retention { ttl: options.ttl.unwrap_or(settings.ttl), ..settings.clone() };
        let is_over = |since: Time, span: Span| span.0.is_some_and(|span| since.age() >= span);
        self.base.store.read(|db| {
            let limits_changed =
                Memo::Limits.get(db)?.unwrap_or_else(|| limits(&Retention::default())) != limits(settings);
            let mut plan = Cleanup { unasked: options.unasked, ..Cleanup::default() };
            let mut all = sessions::list(db, None)?;
            all.reverse();
            all.sort_by_key(Session::idle_since);
            let (newest, mut removable) = (all.last().map(|session| session.id.clone()), Vec::new());
            for session in all {
                if is_spared(db, &session)? {
                    continue;
                }
                let is_idle = is_over(session.idle_since(), retention.ttl_of(&session.workspace.path));
                let in_trash = session.trashed_at.is_some();
                if in_trash && limits_changed && !is_idle {
                    plan.restored.push(session.clone());
                } else if (in_trash || is_idle) && options.empty_trash
                    || in_trash && session.announced_at.is_some_and(|told| is_over(told, retention.grace))
                {
                    plan.deleted.push(session);
                    continue;
                } else if (in_trash || is_idle) && session.announced_at.is_none() {
                    plan.trashed.push(session.clone());
                }
                removable.extend(Some(session).filter(|session| Some(&session.id) != newest.as_ref()));
            }
            plan.over_limit = self.over_limit(db, &plan.deleted, removable)?;
            if !options.unasked {
                let going = ids(&plan.deleted, &plan.over_limit);
                plan.freed = space::freeable(db, &going)?;
                if !plan.trashed.is_empty() {
                    let all = [going, ids(&plan.trashed, &[])].concat();
                    plan.freed_later = space::freeable(db, &all)?.saturating_sub(plan.freed);
                }
                plan.size = space::size(db)? - plan.freed;
            }
            Ok(plan)
        })
    }

    /// Returns as few of the first `candidates` as have to go for the store to fit its limit.
    fn over_limit(&self, db: &Db, going: &[Session], mut candidates: Vec<Session>) -> Result<Vec<Session>> {
        let limit = self.base.settings.retention.max_size.0.unwrap_or(u64::MAX);
        let excess = space::size(db)?.saturating_sub(limit);
        let (mut low, mut high) = (0, if excess == 0 { 0 } else { candidates.len() });
        while low < high {
            let middle = (low + high) / 2;
            if space::freeable(db, &ids(going, &candidates[..middle]))? >= excess {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        candidates.truncate(high);
        Ok(candidates)
    }

    /// Carries out a plan, and returns what was done.
    pub fn clean_up(&self, plan: Cleanup) -> Result<Cleanup> {
        let _upkeep = self.base.lock_upkeep()?;
        Pacer::new(self.base).with_room_to_work(|| self.carry_out(plan))
    }

    fn carry_out(&self, plan: Cleanup) -> Result<Cleanup> {
        let before = space::size(&self.base.store.db)?;
        let mut done = Cleanup::default();
        Pacer::new(self.base).in_steps(Guard::Nobody, plan.restored, |db, planned| {
            let Some(session) = if_unchanged(db, &planned)? else { return Ok(()) };
            let session = Session { trashed_at: None, announced_at: None, ..session };
            sessions::save(db, &session).map(|()| done.restored.push(session))
        })?;
        self.base.store.write(|db| {
            Memo::CleanedAt.set(db, self.base.now())?;
            Memo::Limits.set(db, limits(&self.base.settings.retention))
        })?;
        Pacer::new(self.base).in_steps(Guard::Nobody, plan.trashed, |db, planned| {
            let Some(mut session) = if_unchanged(db, &planned)? else { return Ok(()) };
            session.trashed_at.get_or_insert_with(Time::now);
            if plan.unasked {
                Memo::Untold.set(db, true)?;
            } else {
                session.announced_at = Some(self.base.now());
            }
            sessions::save(db, &session).map(|()| done.trashed.push(session))
        })?;
        let deleted = self.delete_sessions(plan.deleted, &mut done.deleted, |_, _| Ok(()));
        let reclaimed = Compactor::new(self.base).reclaim();
        // A store that could not be compacted looks larger than it is.
        let limited = reclaimed.and_then(|()| self.enforce_limit(plan.over_limit, plan.unasked, &mut done));
        done.problem = deleted.and(limited).err();
        done.size = space::size(&self.base.store.db)?;
        done.freed = before.saturating_sub(done.size);
        Ok(done)
    }

    /// Deletes those of `planned` that still have to go, now that compaction has done what it can.
    fn enforce_limit(&self, mut planned: Vec<Session>, unasked: bool, done: &mut Cleanup) -> Result<()> {
        for session in &mut planned {
            // This very cleanup may have moved it into the trash, or out.
            if let Some(moved) = done.trashed.iter().chain(&done.restored).find(|it| it.id == session.id) {
                session.trashed_at = moved.trashed_at;
            }
        }
        let earlier =
            Memo::Notice.get::<String>(&self.base.store.db)?.map(|text| text + "\n").unwrap_or_default();
        loop {
            let going = self.base.store.read(|db| self.over_limit(db, &[], planned.clone()))?;
            if going.is_empty() {
                return Ok(());
            }
            planned.drain(..going.len());
            // The notice is part of the transaction that deletes, so that no crash loses it.
            self.delete_sessions(going, &mut done.over_limit, |db, gone| match unasked {
                true => Memo::Notice.set(db, format!("{earlier}{}", self.limit_notice(gone))),
                false => Ok(()),
            })?;
            let gone: HashSet<&String> = done.over_limit.iter().map(|session| &session.id).collect();
            done.trashed.retain(|session| !gone.contains(&session.id));
            Compactor::new(self.base).reclaim()?;
        }
    }

    fn limit_notice(&self, gone: &[Session]) -> String {
        format!(
            "The store was over retention.max_size ({}), so its oldest sessions were deleted: {}. \
             `ckpt pin SESSION` keeps a session.",
            self.base.settings.retention.max_size,
            some_of(gone.iter().map(Session::label))
        )
    }

    /// Deletes sessions and adds them to `gone`. After each, `note` gets that list in its transaction.
    fn delete_sessions(
        &self,
        mut planned: Vec<Session>,
        gone: &mut Vec<Session>,
        note: impl Fn(&Db, &[Session]) -> Result<()>,
    ) -> Result<()> {
        planned.sort_by_key(|session| session.workspace.id);
        let mut result = Ok(());
        for neighbours in planned.chunk_by(|a, b| a.workspace.id == b.workspace.id) {
            let guard = Guard::Timeline(&neighbours[0].workspace);
            let deleted =
                Pacer::new(self.base).in_steps(guard, neighbours.iter().collect(), |db, planned| {
                    let Some(session) = if_unchanged(db, planned)? else { return Ok(()) };
                    removal::delete_session(db, &session)?;
                    gone.push(session);
                    note(db, gone)
                });
            if deleted.is_err() {
                // The step that failed was rolled back.
                gone.retain(|session| matches!(sessions::find(&self.base.store.db, &session.id), Ok(None)));
            }
            result = result.and(deleted);
        }
        gone.sort_by_key(Session::idle_since);
        result
    }
}

fn is_spared(db: &Db, session: &Session) -> Result<bool> {
    Ok(session.pinned || session.is_open() || removal::is_rewinding(db, &session.id)?)
}

/// Returns a session as it is now, unless it was used, pinned or removed since it was planned for.
fn if_unchanged(db: &Db, planned: &Session) -> Result<Option<Session>> {
    let standing = |session: &Session| (session.last_active_at, session.trashed_at.is_some());
    match sessions::find(db, &planned.id)? {
        Some(now) if standing(&now) == standing(planned) && !is_spared(db, &now)? => Ok(Some(now)),
        _ => Ok(None),
    }
}

/// Differs whenever the settings that fill the trash do.
fn limits(retention: &Retention) -> String {
    let own = retention.workspaces.iter().map(|(folder, ttl)| format!(", {ttl} in {}", folder.display()));
    [retention.ttl.to_string()].into_iter().chain(own).collect()
}

fn ids<'a>(some: &'a [Session], more: &'a [Session]) -> Vec<&'a str> {
    some.iter().chain(more).map(|session| session.id.as_str()).collect()
}
