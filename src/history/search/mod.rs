//! Finds prompts, replies, commands and their output in every session.

mod error;
#[cfg(test)]
mod fuzz;
mod hit;
pub mod index;
mod outputs;
mod ranking;
mod words;

pub use hit::{Hit, WayBack};
pub use words::Words;

use crate::base::Base;
use crate::error::{Error, Result};
use crate::store::search::{self, Filter, Index};
use ranking::Ranking;

/// The outcome of a search.
pub struct Results {
    /// The best first, one for each turn.
    pub hits: Vec<Hit>,
    /// How many matching turns they were chosen from.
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

    /// Returns the best `limit` turns with a text that holds all of `words`.
    pub fn search(&self, words: &Words, filter: &Filter, limit: usize) -> Result<Results> {
        match index::with_current(self.base, |index| self.best_matches(Some(index), words, filter, limit)) {
            Ok(results) => Ok(results),
            Err(problem) => {
                let results = self.best_matches(None, words, filter, limit)?;
                Ok(Results { problem: Some(problem), ..results })
            }
        }
    }

    fn best_matches(
        &self,
        index: Option<&Index>,
        words: &Words,
        filter: &Filter,
        limit: usize,
    ) -> Result<Results> {
        let mut ranking = Ranking::new(words, limit);
        self.base.store.read(|db| {
            let wants_more = |found| {
                ranking.offer(found);
                !ranking.is_full()
            };
            match index {
                Some(index) => index.find(db, words.folded(), filter, wants_more),
                None => search::read_all(db, filter, wants_more),
            }
        })?;
        let mut stopped_early = ranking.is_full();
        // Output ranks last, so it costs nothing where other texts fill the list.
        if let Some(index) = index
            && !ranking.has_enough_turns()
        {
            outputs::search(self.base, index, words, filter, &mut ranking)?;
            stopped_early = ranking.has_enough_turns();
        }
        let matches = ranking.into_best_first();
        let ranked = matches.len();
        let best = matches.into_iter().take(limit);
        let hits = self.base.store.read(|db| best.map(|found| Hit::new(db, found)).collect())?;
        Ok(Results { hits, ranked, stopped_early, problem: None })
    }
}
