//! Finds prompts, replies and commands in every session.

mod words;

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

pub use words::Words;

use super::Ckpt;
use crate::error::{Error, Result};
use crate::model::{Session, Time};
use crate::store::search::{self, Filter, Found, Kind};
use crate::store::{Db, prompts, sessions};

/// How many of the latest matches are ranked. One that is inside other words counts for less.
const RANKED_MATCHES: usize = 500;

/// Long enough for a hook that waits for the store to get it.
const BETWEEN_TRANSACTIONS: Duration = Duration::from_millis(3);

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
    sessions: Vec<String>,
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

impl Ckpt {
    /// Adds what is new to the search index, in short transactions.
    fn index_for_search(&self) -> Result<()> {
        let Some(total) = self.store.read(search::backlog)? else { return Ok(()) };
        let work = || {
            while self.store.write(search::extend)? {
                let left = self.store.read(search::backlog)?.unwrap_or(0);
                (self.progress)(total.saturating_sub(left), total);
                std::thread::sleep(BETWEEN_TRANSACTIONS);
            }
            Ok(())
        };
        let result = work();
        (self.progress)(total, total);
        result
    }

    /// Returns the best `limit` texts that hold all of `words`.
    pub(crate) fn search(&self, words: &Words, filter: &Filter, limit: usize) -> Result<Results> {
        // What is stored can be searched even if nothing can be added to it.
        let _ = self.catch_up_on_all();
        let problem = self.index_for_search().err();
        self.store.read(|db| {
            let mut matches: HashMap<Identity, Match> = HashMap::new();
            let mut room = RANKED_MATCHES.max(limit) as f32;
            search::find(db, words.folded(), filter, problem.is_none(), |found| {
                let Some(fit) = words.fit(found.text) else { return true };
                let Found { session, prompt, step, kind, created_at, text } = found;
                let identity =
                    Identity { prompt, kind, text: text.to_owned(), created_at: created_at.to_string() };
                let known = matches.entry(identity).or_insert_with(|| {
                    room -= fit.wholeness;
                    Match { score: fit.score * weight(kind), step, created_at, sessions: Vec::new() }
                });
                known.sessions.push(session.to_owned());
                room > 0.0
            })?;
            let mut ranked: Vec<(Identity, Match)> = matches.into_iter().collect();
            ranked.sort_by(|(a_is, a), (b_is, b)| {
                let later = (b.created_at, b_is.prompt, b.step, &b_is.text).cmp(&(
                    a.created_at,
                    a_is.prompt,
                    a.step,
                    &a_is.text,
                ));
                b.score.total_cmp(&a.score).then(later)
            });
            let count = ranked.len();
            let hits = ranked.into_iter().take(limit).map(|(identity, found)| hit(db, identity, found));
            Ok(Results {
                hits: hits.collect::<Result<_>>()?,
                ranked: count,
                stopped_early: room <= 0.0,
                problem,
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

fn hit(db: &Db, identity: Identity, mut found: Match) -> Result<Hit> {
    found.sessions.sort();
    found.sessions.dedup();
    let mut holders: Vec<Session> =
        found.sessions.iter().map(|id| sessions::get(db, id)).collect::<Result<_>>()?;
    holders.sort_by_key(|session| {
        (session.parent.as_ref().is_some_and(|parent| found.sessions.contains(parent)), session.created_at)
    });
    let session = holders.remove(0);
    let prompt = identity.prompt.map(|number| prompts::get(db, &session.id, number)).transpose()?.flatten();
    Ok(Hit {
        session,
        checkpoint: identity.prompt,
        step: found.step,
        kind: identity.kind,
        text: identity.text,
        created_at: found.created_at,
        active: prompt.is_none_or(|prompt| prompt.active || prompt.awaited),
        also_in: holders.into_iter().map(|fork| fork.id).collect(),
    })
}
