//! Cuts text into the pieces that the index holds.
//!
//! Each word is indexed by every four letters in a row, and by its last three. So any part of a
//! word that has three letters or more is the start of a piece, or is covered by pieces. Scripts
//! that say a word in fewer characters are indexed by every two, and by the last one.

use std::collections::BTreeSet;

/// The plain letter of each character from U+00C0 on, or a dot if it has none.
const PLAIN_LETTERS: &[u8] = b"\
    aaaaaa.ceeeeiiii.nooooo..uuuuy..aaaaaa.ceeeeiiii.nooooo..uuuuy.yaaaaaaccccccccdd..eeeeeeeeeegggg\
    gggghh..iiiiiiiii...jjkk.llllll....nnnnnn...oooooo..rrrrrrsssssssstttt..uuuuuuuuuuuuwwyyyzzzzzz.";

/// More pieces of one query would cost more time than they save.
const MAX_PIECES: usize = 24;

/// Takes case, Latin accents and full width off a character. A lone accent leaves nothing.
pub fn fold_char(c: char) -> Option<char> {
    let plain = match c {
        '\u{300}'..='\u{36f}' => return None,
        '\u{c0}'..='\u{17f}' if PLAIN_LETTERS[c as usize - 0xc0] != b'.' => {
            PLAIN_LETTERS[c as usize - 0xc0].into()
        }
        '！'..='～' => char::from_u32(c as u32 - 0xfee0)?,
        '‘' | '’' => '\'',
        'ς' => 'σ',
        _ => c,
    };
    plain.to_lowercase().next()
}

/// The form in which text is compared.
pub fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().filter_map(fold_char).collect() }
}

/// Whether this is Chinese, Japanese, Korean or an emoji, where words need no space between them.
pub fn is_wide(c: char) -> bool {
    c >= '\u{2e80}' && (c.is_alphanumeric() || c >= '\u{1f000}')
}

/// How many characters a piece that starts with `c` has at least and at most.
fn piece_lengths(c: char) -> Option<(usize, usize)> {
    if is_wide(c) { Some((1, 2)) } else { c.is_alphanumeric().then_some((3, 4)) }
}

/// Hands over each piece of `folded`, with whether it has the full length and whether it is a whole word.
fn each_piece(folded: &str, mut visit: impl FnMut(&str, bool, bool)) {
    let mut rest = folded;
    while let Some(first) = rest.chars().next() {
        let lengths = piece_lengths(first);
        let word;
        (word, rest) = rest.split_at(rest.find(|c| piece_lengths(c) != lengths).unwrap_or(rest.len()));
        let Some((least, most)) = lengths else { continue };
        for (start, _) in word.char_indices() {
            let chars = word[start..].chars().take(most);
            let (count, bytes) = chars.fold((0, 0), |(count, bytes), c| (count + 1, bytes + c.len_utf8()));
            if count >= least {
                visit(&word[start..start + bytes], count == most, bytes == word.len());
            }
        }
    }
}

/// Appends the pieces of `text`, each followed by a space.
pub fn append(text: &str, to: &mut String) {
    each_piece(&fold(text), |piece, _, _| to.extend([piece, " "]));
}

/// Returns FTS5 terms that match every text which holds all the folded `words`, and few others.
///
/// Pieces have only letters and digits, so nothing that was typed can become query syntax.
pub fn terms(words: &[String]) -> Vec<String> {
    let mut terms = BTreeSet::new();
    for word in words {
        each_piece(word, |piece, is_full, is_whole| {
            if is_full || is_whole {
                terms.insert(format!("\"{piece}\"{}", if is_full { "" } else { "*" }));
            }
        });
    }
    let stride = terms.len().div_ceil(MAX_PIECES).max(1);
    terms.into_iter().step_by(stride).collect()
}
