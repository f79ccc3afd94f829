//! Finds what is left of a secret where a text was cut in the middle of it.
//!
//! ckpt keeps only an excerpt of a tool's text, and quotes excerpts in digests. Agents cut titles and
//! long output. A part of the secret counts only next to such a cut, as elsewhere it is there by chance.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::pattern::{STAND_IN, compile};
use crate::error::Result;
use crate::model::excerpt;

/// How many characters count where an excerpt ends, or half of a secret that is shorter than twice this.
const CHARS_AT_EXCERPT_END: usize = 4;

/// How many count where a text may have been cut: at its start, at its end and beside an ellipsis.
const CHARS_AT_POSSIBLE_CUT: usize = 8;

/// How many bytes one character takes at most, unless it was escaped very many times.
const BYTES_PER_CHAR: usize = 16;

/// The sign that agents put where they left something out.
static ELLIPSIS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\s*[\[<(]?(?:…|\.\.\.)[\]>)]?\s*").expect("a fixed pattern"));

/// The most bytes that an excerpt has. One that would end inside a character has up to three fewer.
static EXCERPT_BYTES: LazyLock<usize> = LazyLock::new(|| excerpt(&" ".repeat(1 << 16)).len());

/// The patterns for the parts of one secret.
#[derive(Clone)]
pub struct Remnants {
    /// Its first or its last few characters, without which a text holds none of it.
    edges: Regex,
    /// Any start of it, at the end of the haystack.
    start: Regex,
    /// Any end of it, at the start of the haystack.
    end: Regex,
    /// How far from a cut a remnant can reach, in bytes.
    reach: usize,
}

impl Remnants {
    /// `characters` has a pattern for each character of the secret.
    pub fn new(characters: &[String]) -> Result<Self> {
        let count = characters.len();
        let (first, after_first) = characters.split_at(CHARS_AT_EXCERPT_END.min(count.div_ceil(2)));
        let (before_last, last) = characters.split_at(count.saturating_sub(CHARS_AT_POSSIBLE_CUT));
        // The cut may fall inside an escape.
        let or_cut_off = |character| format!(r"(?:{character}|(?:\\+(?:r\\*|u[[:xdigit:]]*)?)?\z)");
        let after_first: String = after_first.iter().map(or_cut_off).collect();
        let before_last: String =
            before_last.iter().map(|character| format!(r"(?:\A|{character})")).collect();
        let (first, last) = (first.concat(), last.concat());
        Ok(Self {
            edges: compile(&format!("{first}|{last}"))?,
            start: compile(&format!(r"{first}{after_first}\z"))?,
            end: compile(&format!(r"\A{before_last}{last}"))?,
            reach: count * BYTES_PER_CHAR,
        })
    }

    /// False if `content` surely holds neither the secret nor a remnant. This is quick.
    pub fn may_be_in(&self, content: &[u8]) -> bool {
        self.edges.is_match(content)
    }

    /// Returns where the remnants are. They may overlap.
    pub fn places_in(&self, text: &str) -> Vec<Range<usize>> {
        let line_ends = || text.match_indices('\n').map(|(at, _)| at).chain([text.len()]);
        let excerpt_ends = line_ends().filter(|end| ends_an_excerpt(text, *end));
        let mut places: Vec<_> = excerpt_ends.filter_map(|end| self.start_before(text, end)).collect();

        let mut possible = Vec::new();
        possible.extend(self.end_after(text, 0));
        possible.extend(self.start_before(text, text.len()));
        for ellipsis in ELLIPSIS.find_iter(text.as_bytes()) {
            possible.extend(self.start_before(text, ellipsis.start()));
            possible.extend(self.end_after(text, ellipsis.end()));
        }
        // An earlier `forget` has changed the lengths by which excerpts are known.
        if text.contains(STAND_IN) {
            possible.extend(line_ends().filter_map(|end| self.start_before(text, end)));
        }
        possible.retain(|place| text[place.clone()].chars().count() >= CHARS_AT_POSSIBLE_CUT);
        places.append(&mut possible);
        places
    }

    fn start_before(&self, text: &str, cut: usize) -> Option<Range<usize>> {
        let from = cut.saturating_sub(self.reach);
        let found = self.start.find(&text.as_bytes()[from..cut])?;
        Some(from + found.start()..cut)
    }

    fn end_after(&self, text: &str, cut: usize) -> Option<Range<usize>> {
        let found = self.end.find(&text.as_bytes()[cut..])?;
        Some(cut..cut + found.end())
    }
}

/// Whether an excerpt's length lies between `end` and the start of the text, of a line or of a quotation.
fn ends_an_excerpt(text: &str, end: usize) -> bool {
    let mut starts = (*EXCERPT_BYTES - 3..=*EXCERPT_BYTES).filter_map(|length| end.checked_sub(length));
    starts.any(|start| {
        let before = &text.as_bytes()[..start];
        before.is_empty() || before.ends_with(b"\n") || before.ends_with(b": ")
    })
}
