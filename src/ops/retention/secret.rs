//! Finds a text however it was escaped or encoded, and takes it out.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Captures, NoExpand, Regex, RegexBuilder};

use crate::error::{Error, Result};

/// What stands where the text was.
const STAND_IN: &str = "[forgotten]";

/// A shorter text turns up by chance, and would take much else with it.
const MIN_CHARS: usize = 4;

const MAX_BYTES: usize = 16 << 10;

/// Of a tool's text only the start is kept, which can end in the middle of the secret. A text of
/// this length may be such a start.
const EXCERPT_BYTES: usize = 400;

/// How much of the secret has to be at the end of an excerpt to count.
const MIN_CUT_BYTES: usize = 8;

/// A text to forget.
#[derive(Clone)]
pub struct Secret {
    text: String,
    /// The text as it is, or escaped as in JSON any number of times, with either line ending.
    spellings: Regex,
    /// The text in UTF-16, without the byte that tells the two byte orders apart.
    wide: Vec<u8>,
}

impl Secret {
    pub fn new(text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n");
        if text.chars().count() < MIN_CHARS || text.len() > MAX_BYTES {
            return Err(Error::new(format!(
                "the text to forget must be from {MIN_CHARS} characters to 16 KiB long"
            ))
            .with_hint("give the whole secret, or one line of a long one; --path forgets a file"));
        }
        let pattern: String = text.chars().map(spellings_of).collect();
        let spellings = RegexBuilder::new(&pattern).size_limit(256 << 20).build().map_err(Error::new)?;
        let mut wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        wide.pop_if(|last| *last == 0);
        Ok(Self { text, spellings, wide })
    }

    /// Whether some content holds it.
    pub fn is_in(&self, content: &[u8]) -> bool {
        self.spellings.is_match(content) || content.contains_str(&self.wide)
    }

    /// Returns plain text without it, or `None` if it was not there.
    pub fn redact(&self, text: &str) -> Option<String> {
        let mut clean = self.spellings.replace_all(text.as_bytes(), NoExpand(STAND_IN.as_bytes()));
        if text.len() >= EXCERPT_BYTES {
            let mut starts =
                (MIN_CUT_BYTES..self.text.len().min(text.len())).rev().filter_map(|end| self.text.get(..end));
            if let Some(rest) = starts.find_map(|start| clean.strip_suffix(start.as_bytes())) {
                clean = [rest, STAND_IN.as_bytes()].concat().into();
            }
        }
        (*clean != *text.as_bytes()).then(|| clean.to_str_lossy().into_owned())
    }

    /// Returns a line of JSON without it, and otherwise byte for byte. `None` if there is no such line.
    pub fn redact_line(&self, line: &[u8]) -> Option<Vec<u8>> {
        static STRINGS: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?s-u)"(?:[^"\\]|\\.)*""#).expect("a fixed pattern"));
        // A model's provider refuses reasoning that no longer matches its signature.
        if line.contains_str(r#""signature":"#) {
            return None;
        }
        let clean = STRINGS.replace_all(line, |string: &Captures| {
            let text = Some(&string[0]).filter(|string| self.is_in(string));
            let text = text.and_then(|string| serde_json::from_slice::<String>(string).ok());
            let clean = text.and_then(|text| serde_json::to_vec(&self.redact(&text)?).ok());
            clean.unwrap_or_else(|| string[0].to_vec())
        });
        (!self.is_in(&clean)).then(|| clean.into_owned())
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
        '\t' => r"(?:\t|\\+t)".into(),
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
        for text in ["plain-token", "quo\"te\\back/slash", "two\nlines\tapart", "пароль🔑"] {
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
    fn other_line_endings_and_utf_16_are_found() {
        assert!(Secret::new("first\nsecond\n").unwrap().is_in(b"first\r\nsecond"));
        let secret = Secret::new("hunter2").unwrap();
        for order in [u16::to_le_bytes, u16::to_be_bytes] {
            assert!(secret.is_in(&"pw=hunter2".encode_utf16().flat_map(order).collect::<Vec<_>>()));
        }
        assert!(!secret.is_in(b"hunter3"));
    }
}
