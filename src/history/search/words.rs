//! What was typed, how well a text fits it, and where.

use std::ops::Range;

use super::error::SearchError;
use crate::error::Result;
use crate::store::search::fold::{fold, fold_char, is_wide};

const MAX_BYTES: usize = 4096;

/// BM25's constants, and the length in bytes of a usual text.
const SATURATION: f32 = 1.2;
const LENGTH_BIAS: f32 = 0.5;
const USUAL_BYTES: f32 = 300.0;

/// What a text gains by holding the words in a row.
const PHRASE_BONUS: f32 = 2.0;

/// How many of a word's places in one text are weighed.
const WEIGHED_PLACES: usize = 64;

/// How many characters a snippet shows before the match.
const LEAD_IN: usize = 24;

/// The words to look for. Each may be any part of a word, punctuation included.
pub struct Words {
    folded: Vec<String>,
    phrase: String,
}

/// How well a text fits.
pub struct Fit {
    pub score: f32,
    /// 1 if each word is there as a whole word, and less the more one is buried in others.
    pub wholeness: f32,
}

impl Words {
    pub fn new(typed: &str) -> Result<Self> {
        if typed.len() > MAX_BYTES {
            return Err(SearchError::TooLong.into());
        }
        let folded: Vec<String> = fold(typed).split_whitespace().map(String::from).collect();
        if folded.is_empty() {
            return Err(SearchError::NoWords.into());
        }
        Ok(Self { phrase: folded.join(" "), folded })
    }

    pub(super) fn folded(&self) -> &[String] {
        &self.folded
    }

    /// Returns `None` unless `text` holds every word.
    pub(super) fn fit(&self, text: &str) -> Option<Fit> {
        let text = fold(text);
        if !self.folded.iter().all(|word| text.contains(word)) {
            return None;
        }
        let damping = SATURATION * (1.0 - LENGTH_BIAS + LENGTH_BIAS * text.len() as f32 / USUAL_BYTES);
        let mut fit = Fit { score: 0.0, wholeness: 1.0 };
        for word in &self.folded {
            let mut times = 0.0;
            let mut best = 0.0_f32;
            for place in places(&text, word) {
                times += place.wholeness;
                best = best.max(place.wholeness);
            }
            fit.score += best * times / (times + damping);
            fit.wholeness = fit.wholeness.min(best);
        }
        if self.folded.len() > 1 && text.contains(&self.phrase) {
            fit.score *= PHRASE_BONUS;
        }
        Some(fit)
    }

    /// Returns one line of `text`, at most `length` characters from around the best match.
    pub fn snippet(&self, text: &str, length: usize) -> String {
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let at = self.best_place(&text).unwrap_or(0);
        // A match near the end leaves room for more of what comes before it.
        let shown_after = text[at..].chars().take(length).count();
        let lead_in = LEAD_IN.min(length / 4).max(length.saturating_sub(shown_after + 1));
        let start = start_of_lead_in(&text[..at], lead_in);

        let ellipsis = if start > 0 { "…" } else { "" };
        let mut chars = ellipsis.chars().chain(text[start..].chars());
        let mut snippet: String = chars.by_ref().take(length).collect();
        if chars.next().is_some() {
            snippet.push('…');
        }
        snippet
    }

    /// Where `text` has the words in a row, or else where the longest of them is most whole.
    fn best_place(&self, text: &str) -> Option<usize> {
        let folded = fold(text);
        if self.folded.len() > 1
            && let Some(at) = folded.find(&self.phrase)
        {
            return Some(unfolded(text, at));
        }
        let longest = self.folded.iter().max_by_key(|word| word.len())?;
        let best = places(&folded, longest)
            .reduce(|best, place| if place.wholeness > best.wholeness { place } else { best })?;
        Some(unfolded(text, best.at))
    }

    /// Returns the parts of a short `text` that are one of the words, in order.
    pub fn marks(&self, text: &str) -> Vec<Range<usize>> {
        let folded = fold(text);
        let mut found = Vec::new();
        for word in &self.folded {
            for (at, _) in folded.match_indices(word) {
                found.push(unfolded(text, at)..unfolded(text, at + word.len()));
            }
        }
        found.sort_by_key(|mark| mark.start);
        let mut marks: Vec<Range<usize>> = Vec::new();
        for mark in found {
            match marks.last_mut() {
                Some(last) if mark.start <= last.end => last.end = last.end.max(mark.end),
                _ => marks.push(mark),
            }
        }
        marks
    }
}

/// Where about the last `length` characters of `before` start: at a word's start, if one is near.
fn start_of_lead_in(before: &str, length: usize) -> usize {
    let Some((start, _)) = before.char_indices().nth_back(length) else { return 0 };
    match before[start..].bytes().take(LEAD_IN / 2).position(|byte| byte == b' ') {
        Some(space) => start + space + 1,
        None => start,
    }
}

/// One place where a text has a word.
struct Place {
    at: usize,
    /// How much of a whole word it is there.
    wholeness: f32,
}

fn places<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = Place> + 'a {
    let joins = |c: char| c.is_alphanumeric() && !is_wide(c);
    text.match_indices(word).take(WEIGHED_PLACES).map(move |(at, _)| {
        let joined_before = word.starts_with(joins) && text[..at].ends_with(joins);
        let joined_after = word.ends_with(joins) && text[at + word.len()..].starts_with(joins);
        let wholeness = match (joined_before, joined_after) {
            (false, false) => 1.0,
            (true, false) | (false, true) => 0.6,
            (true, true) => 0.3,
        };
        Place { at, wholeness }
    })
}

/// The place in `text` that becomes `at` once it is folded.
fn unfolded(text: &str, at: usize) -> usize {
    let mut length = 0;
    for (index, c) in text.char_indices() {
        length += fold_char(c).map_or(0, char::len_utf8);
        if length > at {
            return index;
        }
    }
    text.len()
}
