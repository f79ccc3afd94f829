//! Finds prompts, replies and commands in every session.

mod words;

use std::collections::HashMap;
use std::fs::File;
use std::time::{Duration, Instant};

use serde::Serialize;

pub use words::Words;

use crate::base::Base;
use crate::error::{Error, Result};
use crate::model::{Session, Time};
use crate::record::catch_up::TranscriptReader;
use crate::store::search::{self, Filter, Found, Index, Kind};
use crate::store::{Db, prompts, sessions};
use crate::sys::lock::{self, Access};
use crate::sys::{self};

/// How many of the latest matches are ranked. One that is inside other words counts for less.
const RANKED_MATCHES: usize = 500;

/// How long one process waits for another that is building the index.
const INDEX_TIME: Duration = Duration::from_secs(60);

/// With less free disk than this, the index is done without.
const ROOM_TO_INDEX: u64 = 64 << 20;

/// What makes two matches the same one. A fork's copies keep their numbers and times.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    prompt: Option<u32>,
    kind: Kind,
    text: String,
    created_at: String,
}

struct Match {
    score: f32,
    step: Option<u32>,
    created_at: Time,
    /// The sessions that hold it, each with its place in the conversation.
    entries: HashMap<String, Option<i64>>,
}

/// How to get to a conversation that holds a text.
pub enum WayBack {
    /// Resume its session.
    Resume,
    /// A rewind has left it behind, so fork its session at this checkpoint.
    ForkAt(u32),
    /// The agent's own rewind has, and no checkpoint holds it.
    None,
}

/// A text that holds all the words.
#[derive(Serialize)]
pub struct Hit {
    #[serde(skip)]
    pub session: Session,
    /// Its turn; `None` before the first prompt.
    pub checkpoint: Option<u32>,
    pub step: Option<u32>,
    pub kind: Kind,
    pub text: String,
    pub created_at: Time,
    /// False if a rewind has abandoned its turn.
    pub active: bool,
    /// The forks that hold a copy.
    pub also_in: Vec<String>,
    #[serde(skip)]
    pub way_back: WayBack,
}

/// The outcome of a search.
pub struct Results {
    /// The best first.
    pub hits: Vec<Hit>,
    /// How many matches they were chosen from.
    pub ranked: usize,
    /// Whether older texts were not looked at.
    pub stopped_early: bool,
    /// Why the index could not be brought up to date, so that it was done without.
    pub problem: Option<Error>,
}

/// Finds words in conversations.
pub struct Searcher<'a> {
    base: &'a Base,
}

impl<'a> Searcher<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Returns the best `limit` texts that hold all of `words`.
    pub fn search(&self, words: &Words, filter: &Filter, limit: usize) -> Result<Results> {
        // What is stored can be searched even if nothing can be added to it.
        let _ = TranscriptReader::new(self.base).catch_up_on_all();
        self.search_with_index(words, filter, limit).or_else(|problem| {
            Ok(Results { problem: Some(problem), ..self.best_matches(None, words, filter, limit)? })
        })
    }

    fn search_with_index(&self, words: &Words, filter: &Filter, limit: usize) -> Result<Results> {
        let dir = &self.base.store.dir;
        if sys::free_bytes(dir)? < ROOM_TO_INDEX {
            return Err(Error::new("the store's disk is nearly full"));
        }
        let _lock = self.lock_search_index()?;
        let attempt = || {
            sys::open_private(&Index::file_in(dir))?;
            let index = Index::open(dir, &self.base.store.db)?;
            index.catch_up(&self.base.store.db, &self.base.progress)?;
            self.best_matches(Some(&index), words, filter, limit)
        };
        if let Ok(results) = attempt() {
            return Ok(results);
        }
        // It is only a cache. Whatever is wrong with it, a new one is right.
        Index::remove(dir)?;
        let results = attempt();
        if results.is_err() {
            Index::remove(dir)?;
        }
        results
    }

    fn lock_search_index(&self) -> Result<File> {
        let lock = lock::acquire(
            &self.base.lock_file("search"),
            Access::Exclusive,
            Some(Instant::now() + INDEX_TIME),
        )?;
        lock.ok_or_else(|| {
            Error::new("another search is still building its index")
                .with_hint("once it is done, run `ckpt cleanup`")
        })
    }

    /// Deletes the search index, with all pieces of what it was built from.
    pub fn discard_search_index(&self) -> Result<()> {
        let _lock = self.lock_search_index()?;
        Index::remove(&self.base.store.dir)
    }

    /// Deletes the search index if much of it is of deleted sessions, or if it is of no use.
    pub fn prune_search_index(&self) -> Result<()> {
        let dir = &self.base.store.dir;
        let lock = lock::acquire(&self.base.lock_file("search"), Access::Exclusive, Some(Instant::now()))?;
        if lock.is_none() || !Index::file_in(dir).exists() {
            return Ok(());
        }
        let db = &self.base.store.db;
        if Index::open(dir, db).and_then(|index| index.has_many_deleted(db)).unwrap_or(true) {
            Index::remove(dir)?;
        }
        Ok(())
    }

    fn best_matches(
        &self,
        index: Option<&Index>,
        words: &Words,
        filter: &Filter,
        limit: usize,
    ) -> Result<Results> {
        self.base.store.read(|db| {
            let mut matches: HashMap<Identity, Match> = HashMap::new();
            let mut room = RANKED_MATCHES.max(limit) as f32;
            let visit = |found: Found| {
                let Some(fit) = words.fit(&found.text) else { return true };
                let Found { session, entry, prompt, step, kind, created_at, text, .. } = found;
                let identity = Identity { prompt, kind, text, created_at: created_at.to_string() };
                let known = matches.entry(identity).or_insert_with(|| {
                    room -= fit.wholeness;
                    Match { score: fit.score * weight(kind), step, created_at, entries: HashMap::new() }
                });
                known.entries.insert(session, entry);
                room > 0.0
            };
            match index {
                Some(index) => index.find(db, words.folded(), filter, visit)?,
                None => search::read_all(db, filter, visit)?,
            }
            let mut ranked: Vec<(Identity, Match)> = matches.into_iter().collect();
            ranked.sort_by(|(a_is, a), (b_is, b)| {
                let a_order = (a.created_at, a_is.prompt, a.step, &a_is.text);
                let b_order = (b.created_at, b_is.prompt, b.step, &b_is.text);
                b.score.total_cmp(&a.score).then(b_order.cmp(&a_order))
            });
            let count = ranked.len();
            let hits = ranked.into_iter().take(limit).map(|(identity, found)| hit(db, identity, &found));
            Ok(Results {
                hits: hits.collect::<Result<_>>()?,
                ranked: count,
                stopped_early: room <= 0.0,
                problem: None,
            })
        })
    }
}

/// People mostly look for what they asked.
fn weight(kind: Kind) -> f32 {
    match kind {
        Kind::Prompt => 1.5,
        Kind::Reply | Kind::Summary => 1.0,
        Kind::Command => 0.8,
    }
}

fn hit(db: &Db, identity: Identity, found: &Match) -> Result<Hit> {
    let mut holders: Vec<Session> =
        found.entries.keys().map(|id| sessions::get(db, id)).collect::<Result<_>>()?;
    holders.sort_by_key(|session| {
        let is_copy = session.parent.as_ref().is_some_and(|parent| found.entries.contains_key(parent));
        (is_copy, session.created_at, session.id.clone())
    });
    let session = holders.remove(0);
    let prompt = identity.prompt.map(|number| prompts::get(db, &session.id, number)).transpose()?.flatten();
    let active = prompt.as_ref().is_none_or(|prompt| prompt.active || prompt.awaited);
    // A command's entry is the one before it, which may be before its prompt's.
    let entry = found.entries[&session.id].max(prompt.and_then(|prompt| prompt.entry));
    let holder = match entry {
        Some(entry) => search::checkpoint_holding(db, &session.id, entry, identity.prompt.unwrap_or(0))?,
        None => None,
    };
    let way_back = match holder {
        Some(holder) if !active || holder.is_before_rewind => WayBack::ForkAt(holder.number),
        _ if active => WayBack::Resume,
        _ => WayBack::None,
    };
    Ok(Hit {
        session,
        checkpoint: identity.prompt,
        step: found.step,
        kind: identity.kind,
        text: identity.text,
        created_at: found.created_at,
        active,
        way_back,
        also_in: holders.into_iter().map(|fork| fork.id).collect(),
    })
}
