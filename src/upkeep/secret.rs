//! Finds a text however it was escaped or encoded, and takes it out.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Captures, Regex};

use super::pattern::{STAND_IN, compile};
use super::remnants::Remnants;
use crate::agents::lines;
use crate::error::{Cause, ErrorKind, Result};

/// A shorter text turns up by chance, and would take much else with it.
const MIN_CHARS: usize = 4;

const MAX_BYTES: usize = 16 << 10;

/// A string in JSON, with its quotes.
static STRINGS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*""#).expect("a fixed pattern"));

#[derive(Debug, thiserror::Error)]
enum SecretError {
    #[error("the text to forget must be from {MIN_CHARS} characters to 16 KiB long")]
    Length,
    #[error("that is part of {STAND_IN}, which stands for what was forgotten")]
    PartOfStandIn,
}

impl Cause for SecretError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Invalid
    }

    fn hint(&self) -> Option<String> {
        match self {
            Self::Length => {
                Some("give the whole secret, or one line of a long one; --path forgets a file".into())
            }
            Self::PartOfStandIn => Some("give the whole secret".into()),
        }
    }
}

/// A text to forget.
#[derive(Clone)]
pub struct Secret {
    /// The text as it is, or escaped as in JSON any number of times, with either line ending.
    spellings: Regex,
    /// The text in UTF-16, without the byte that tells the two byte orders apart.
    wide: Vec<u8>,
    remnants: Remnants,
}

impl Secret {
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
        if text.chars().count() < MIN_CHARS || text.len() > MAX_BYTES {
            return Err(SecretError::Length.into());
        }
        if STAND_IN.contains(&text) {
            return Err(SecretError::PartOfStandIn.into());
        }
        let characters: Vec<String> = text.chars().map(spellings_of).collect();
        let spellings = compile(&characters.concat())?;
        let mut wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        wide.pop_if(|last| *last == 0);
        Ok(Self { spellings, wide, remnants: Remnants::new(&characters)? })
    }

    /// Whether some content holds it.
    pub fn is_in(&self, content: &[u8]) -> bool {
        self.spellings.is_match(content) || content.contains_str(&self.wide)
    }

    /// Whether this is a line of JSON with a text that was cut in the middle of it.
    pub fn is_cut_in(&self, line: &[u8]) -> bool {
        line.starts_with(b"{")
            && self.remnants.may_be_in(line)
            && STRINGS.find_iter(line).any(|string| self.redact_string(string.as_bytes()).is_some())
    }

    /// Returns plain text without it or its remnants, or `None` if they were not there.
    pub fn redact(&self, text: &str) -> Option<String> {
        if !self.remnants.may_be_in(text.as_bytes()) {
            return None;
        }
        let mut places = self.remnants.places_in(text);
        places.extend(self.spellings.find_iter(text.as_bytes()).map(|found| found.range()));
        if places.is_empty() {
            return None;
        }
        places.sort_by_key(|place| place.start);
        let mut clean = String::new();
        let mut done = 0;
        for place in places {
            if place.start >= done {
                clean += &text[done..place.start];
                clean += STAND_IN;
            }
            done = done.max(place.end);
        }
        Some(clean + &text[done..])
    }

    /// Returns a line of JSON without it, and otherwise byte for byte. `None` if there is no such line.
    pub fn redact_line(&self, line: &[u8]) -> Option<Vec<u8>> {
        if lines::is_signed(line) {
            return None;
        }
        let clean = STRINGS.replace_all(line, |string: &Captures| {
            self.redact_string(&string[0]).unwrap_or_else(|| string[0].to_vec())
        });
        if self.is_in(&clean) { None } else { Some(clean.into_owned()) }
    }

    /// Like [`Self::redact`], for a JSON string with its quotes.
    fn redact_string(&self, string: &[u8]) -> Option<Vec<u8>> {
        if !self.remnants.may_be_in(string) {
            return None;
        }
        let text: String = serde_json::from_slice(string).ok()?;
        serde_json::to_vec(&self.redact(&text)?).ok()
    }
}

/// A pattern for the ways in which one character is written.
fn spellings_of(c: char) -> String {
    let plain = regex::escape(c.encode_utf8(&mut [0; 4]));
    let numbered: String =
        c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\+u(?i:{unit:04x})")).collect();
    match c {
        _ if c.is_ascii_alphanumeric() => plain,
        '\n' => r"(?:\r?\n|(?:\\+r)?\\+n)".into(),
        '\r' => r"(?:\r|\\+r)".into(),
        '\t' => r"(?:\t|\\+t)".into(),
        '\u{8}' => format!(r"(?:{plain}|\\+b|{numbered})"),
        '\u{c}' => format!(r"(?:{plain}|\\+f|{numbered})"),
        '\\' => r"\\+".into(),
        '"' | '/' => format!(r"(?:\\*{plain}|{numbered})"),
        _ => format!("(?:{plain}|{numbered})"),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_line_stays_json_however_deeply_the_text_was_escaped() {
        for text in
            ["plain-token", "quo\"te\\back/slash", "two\nlines\tapart", "пароль🔑", "back\u{8}and\u{c}feed"]
        {
            let secret = Secret::new(text).unwrap();
            let nested = json!({"key": format!("<{text}>")}).to_string();
            let line = json!({"text": format!("<{text}>"), "arguments": nested}).to_string();
            let clean: Value = serde_json::from_slice(&secret.redact_line(line.as_bytes()).unwrap()).unwrap();
            assert_eq!(clean, json!({"text": "<[forgotten]>", "arguments": r#"{"key":"<[forgotten]>"}"#}));
        }
    }

    #[test]
    fn the_rest_of_a_line_stays_byte_for_byte() {
        let clean =
            Secret::new("clé/1").unwrap().redact_line(br#"{"n": 1.50, "a": "\u00e9", "b": "cl\u00E9\/1"}"#);
        assert_eq!(clean.unwrap().as_bstr(), r#"{"n": 1.50, "a": "\u00e9", "b": "[forgotten]"}"#);
    }

    #[test]
    fn a_line_that_cannot_be_mended_is_given_up() {
        let secret = Secret::new("12345678").unwrap();
        assert_eq!(secret.redact_line(br#"{"pin":12345678}"#), None);
        assert_eq!(secret.redact_line(br#"{"thinking":"12345678","signature":"x"}"#), None);
    }

    #[test]
    fn what_a_cut_left_goes_but_a_like_word_stays() {
        let secret = Secret::new("password=\"hunter2-and-then-some\"").unwrap();
        for (text, clean) in [
            ("a title: password=\"hun", Some("a title: [forgotten]")),
            (r"escaped: password=\", Some("escaped: [forgotten]")),
            (
                "password=\"hu…9 chars truncated…then-some\" ok",
                Some("[forgotten]…9 chars truncated…[forgotten] ok"),
            ),
            (
                "password=\"h\n\n... [2 lines] ...\n\nthen-some\"",
                Some("[forgotten]\n\n... [2 lines] ...\n\n[forgotten]"),
            ),
            ("type your password\nand then-some\" more", None),
            ("this test will pass", None),
        ] {
            assert_eq!(secret.redact(text).as_deref(), clean, "{text}");
        }
    }

    #[test]
    fn the_longest_text_is_found_whole_and_cut() {
        let text: String = (0..MAX_BYTES / 8).map(|number| format!("{number:06}/\"")).collect();
        let secret = Secret::new(&text).unwrap();
        assert_eq!(secret.redact(&format!("<{text}>")).unwrap(), "<[forgotten]>");
        assert_eq!(secret.redact(&format!("<{}", &text[..299])).unwrap(), "<[forgotten]");
    }

    #[test]
    fn other_line_endings_and_utf_16_are_found() {
        assert!(Secret::new("first\nsecond\n").unwrap().is_in(b"first\r\nsecond"));
        let secret = Secret::new("hunter2").unwrap();
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert!(secret.is_in(&"pw=hunter2".encode_utf16().flat_map(order).collect::<Vec<_>>()));
        }
        assert!(!secret.is_in(b"hunter3"));
    }
}
