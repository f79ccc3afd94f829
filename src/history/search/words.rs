//! What was typed, how well a text fits it, and where.

use std::ops::Range;

use crate::error::{Error, Result};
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
            return Err(Error::new("the text to find is over 4 KiB").with_hint("a few words of it will do"));
        }
        let folded: Vec<String> = fold(typed).split_whitespace().map(String::from).collect();
        if folded.is_empty() {
            return Err(Error::new("there is no text to find").with_hint("try `ckpt search parser`"));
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
            let (times, best) = places(&text, word).fold((0.0, 0.0_f32), |(times, best), (_, wholeness)| {
                (times + wholeness, best.max(wholeness))
            });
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
        let folded = fold(&text);
        let best = |word: &String| places(&folded, word).reduce(|a, b| if b.1 > a.1 { b } else { a });
        let longest = self.folded.iter().max_by_key(|word| word.len());
        let at = folded.find(&self.phrase).filter(|_| self.folded.len() > 1);
        let at = at.or_else(|| Some(best(longest?)?.0)).map_or(0, |at| unfolded(&text, at));
        let shown_after = text[at..].chars().take(length).count();
        let lead_in = LEAD_IN.min(length / 4).max(length.saturating_sub(shown_after + 1));
        let start = text[..at].char_indices().nth_back(lead_in).map_or(0, |(start, _)| {
            // At a word's start, if one is near.
            start
                + text[start..at]
                    .bytes()
                    .take(LEAD_IN / 2)
                    .position(|byte| byte == b' ')
                    .map_or(0, |space| space + 1)
        });
        let mut chars = (start > 0).then_some('…').into_iter().chain(text[start..].chars());
        let snippet: String = chars.by_ref().take(length).collect();
        if chars.next().is_some() { snippet + "…" } else { snippet }
    }

    /// Returns the parts of a short `text` that are one of the words, in order.
    pub fn marks(&self, text: &str) -> Vec<Range<usize>> {
        let folded = fold(text);
        let found = self.folded.iter().flat_map(|word| folded.match_indices(word));
        let mut marks: Vec<_> =
            found.map(|(at, word)| unfolded(text, at)..unfolded(text, at + word.len())).collect();
        marks.sort_by_key(|mark| mark.start);
        marks.dedup_by(|next, mark| {
            let touches = next.start <= mark.end;
            mark.end = if touches { mark.end.max(next.end) } else { mark.end };
            touches
        });
        marks
    }
}

/// Where `word` is in `text`, each time with how much of a whole word it is there.
fn places<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = (usize, f32)> + 'a {
    let joins = |c: char| c.is_alphanumeric() && !is_wide(c);
    text.match_indices(word).take(WEIGHED_PLACES).map(move |(at, _)| {
        let joined_before = word.starts_with(joins) && text[..at].ends_with(joins);
        let joined_after = word.ends_with(joins) && text[at + word.len()..].starts_with(joins);
        (at, [1.0, 0.6, 0.3][usize::from(joined_before) + usize::from(joined_after)])
    })
}

/// The place in `text` that becomes `at` once it is folded.
fn unfolded(text: &str, at: usize) -> usize {
    let mut length = 0;
    let mut kept = text.char_indices().filter_map(|(index, c)| Some((index, fold_char(c)?)));
    let found = kept.find(|(_, folded)| {
        length += folded.len_utf8();
        length > at
    });
    found.map_or(text.len(), |(index, _)| index)
}
