//! Gathers the latest matches, and orders them from the best down.

use std::cmp::Ordering;
use std::collections::HashMap;

use super::words::Words;
use crate::model::{EntrySeq, SessionId, Time};
use crate::store::search::{Found, Kind};

/// How many of the latest matches are ranked. One that is inside other words counts for less.
const RANKED_MATCHES: usize = 500;

/// What makes two matches the same one. A fork's copies keep their numbers and times.
#[derive(PartialEq, Eq, Hash)]
struct Identity {
    prompt: Option<u32>,
    kind: Kind,
    text: String,
    created_at: String,
}

/// A text that holds all the words, with its copies.
pub struct Match {
    pub prompt: Option<u32>,
    pub step: Option<u32>,
    pub kind: Kind,
    pub text: String,
    pub created_at: Time,
    /// The sessions that hold it, each with its place in the conversation.
    pub entries: HashMap<SessionId, Option<EntrySeq>>,
    score: f32,
}

/// The matches so far.
pub struct Ranking<'a> {
    words: &'a Words,
    matches: HashMap<Identity, Match>,
    /// How many more whole matches it takes.
    room: f32,
}

impl<'a> Ranking<'a> {
    /// `limit` is how many hits are wanted in the end.
    pub fn new(words: &'a Words, limit: usize) -> Self {
        Self { words, matches: HashMap::new(), room: RANKED_MATCHES.max(limit) as f32 }
    }

    /// Takes a text in, if it holds all the words.
    pub fn offer(&mut self, found: Found) {
        let Some(fit) = self.words.fit(&found.text) else { return };
        let Found { session, entry, prompt, step, kind, created_at, text, .. } = found;
        let identity = Identity { prompt, kind, text: text.clone(), created_at: created_at.to_string() };
        let known = self.matches.entry(identity).or_insert_with(|| {
            self.room -= fit.wholeness;
            let score = fit.score * weight(kind);
            Match { prompt, step, kind, text, created_at, entries: HashMap::new(), score }
        });
        known.entries.insert(session, entry);
    }

    pub fn is_full(&self) -> bool {
        self.room <= 0.0
    }

    pub fn into_best_first(self) -> Vec<Match> {
        let mut matches: Vec<Match> = self.matches.into_values().collect();
        matches.sort_by(|a, b| compare(b, a));
        matches
    }
}

/// Of two that fit equally well, the later is the greater.
fn compare(a: &Match, b: &Match) -> Ordering {
    let a_place = (a.created_at, a.prompt, a.step, &a.text);
    let b_place = (b.created_at, b.prompt, b.step, &b.text);
    a.score.total_cmp(&b.score).then(a_place.cmp(&b_place))
}

/// People mostly look for what they asked.
fn weight(kind: Kind) -> f32 {
    match kind {
        Kind::Prompt => 1.5,
        Kind::Reply | Kind::Summary => 1.0,
        Kind::Command => 0.8,
    }
}
