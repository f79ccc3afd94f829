//! Finds secrets in text: tokens of well-known shapes, and the values that private files hold.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::{Captures, Regex, RegexBuilder};

use crate::error::{Cause, ErrorKind, Result};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct CannotMask(#[source] regex::Error);

impl Cause for CannotMask {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Other
    }

    fn hint(&self) -> Option<String> {
        Some("--everything masks nothing".into())
    }
}

const MASK: &[u8] = b"[masked]";

/// Words in the names of the settings that hold secrets.
const SECRET_NAMES: [&str; 6] = ["secret", "token", "pass", "pwd", "key", "credential"];

/// Each shape, whose one group is the secret, beside a made-up example. A `|` cuts each example in
/// two, so that scanners do not take this file for a leak.
const SHAPES: &[(&str, &str)] = &[
    // Anthropic, OpenAI and others
    (r"\b(sk-[\w-]{20,})", "sk-|ant-api03-0000aaaa0000aaaa0000"),
    // GitHub
    (r"\b(gh[pousr]_[[:alnum:]]{20,})", "ghp_|0000aaaa0000aaaa0000aaaa0000aaaa0000"),
    (r"\b(github_pat_\w{20,})", "github_pat_|0000aaaa0000aaaa_0000aaaa"),
    // GitLab
    (r"\b(gl(?:pat|dt|rt|ptt)-[\w.-]{20,})", "glpat-|0000aaaa0000aaaa0000"),
    // AWS
    (r"\b((?:AKIA|ASIA)[A-Z0-9]{16})\b", "AKIA|0000AAAA0000AAAA"),
    (
        r#"(?i:secret_?access_?key)["']?\s*[=:]\s*["']?([[:alnum:]/+]{30,})"#,
        "aws_secret_access_key = |0000aaaa0000aaaa0000/aaaa0000aaaa0000aaa",
    ),
    // Azure
    (r"AccountKey=([[:alnum:]/+=]{30,})", "AccountKey=|0000aaaa0000aaaa0000aaaa0000aaaa=="),
    // Google
    (r"\b(AIza[\w-]{30,})", "AIza|0000aaaa0000aaaa0000aaaa0000aaaa000"),
    (r"\b((?:ya29\.|GOCSPX-)[\w-]{20,})", "ya29.|0000aaaa0000aaaa0000aaaa"),
    // Slack
    (r"\b((?:xox[a-z]|xapp)-[\w-]{10,})", "xoxb-|0000-0000-aaaa0000aaaa"),
    (
        r"hooks\.slack\.com/services/([\w/]{20,})",
        "https://hooks.slack.com/services/|T0000/B0000/aaaa0000aaaa",
    ),
    // Stripe
    (r"\b((?:[sr]k_(?:live|test)|whsec)_[[:alnum:]]{16,})", "sk_live_|0000aaaa0000aaaa0000aaaa"),
    // npm, Hugging Face and PyPI
    (r"\b((?:npm|hf)_[[:alnum:]]{30,})", "npm_|0000aaaa0000aaaa0000aaaa0000aaaa0000"),
    (r"\b(pypi-AgE[\w-]{20,})", "pypi-|AgE0000aaaa0000aaaa0000aaaa"),
    // SendGrid
    (r"\b(SG\.[\w-]{16,}\.[\w-]{16,})", "SG.|0000aaaa0000aaaa0000.0000aaaa0000aaaa0000"),
    // A JSON Web Token
    (r"\b(eyJ[\w-]{8,}\.eyJ[\w.-]{8,})", "eyJ|0000aaaa0000.eyJ0000aaaa0000.0000aaaa"),
    // An HTTP header
    (
        r#"(?i:authorization["']?\s*[:=]\s*["']?(?:bearer|basic|token) +)([\w.~+/=-]{12,})"#,
        "Authorization: Bearer |0000aaaa0000aaaa",
    ),
    // A password in a URL, unless it is a variable
    (r"://[\w.%+-]*:([\w.%+~!*=^&-][\w.%+~!*=^&$#-]{2,})@[\w\[]", "postgres://app:|0000aaaa@db/app"),
    // A private key, also where its end was cut off
    (
        r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:\s|\\n)*((?:[[:alnum:]+/=\s\\:,]|-[[:alnum:]]){20,})",
        "-----BEGIN OPENSSH |PRIVATE KEY-----\n0000aaaa0000aaaa0000aaaa\n0000aaaa\n",
    ),
];

static TOKENS: LazyLock<Regex> = LazyLock::new(|| {
    let shapes: Vec<&str> = SHAPES.iter().map(|(shape, _)| *shape).collect();
    Regex::new(&format!("(?-u){}", shapes.join("|"))).expect("fixed patterns")
});

/// A line with one value, such as `export KEY="value"` or `"key": "value",`.
static SETTING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m-u)^[ \t]*(?:export +)?(?:["']?([\w.-]+)["']?[ \t]*[=:][ \t]*)?["']?([!#-&(-~]{8,}?)["']?[,;]?(?:[ \t]+#.*)?[ \t\r]*$"#)
        .expect("a fixed pattern")
});

/// Whether `text` holds a token of a well-known shape.
pub fn has_token(text: &[u8]) -> bool {
    TOKENS.is_match(text)
}

/// Masks the tokens of well-known shapes.
pub fn tokens(text: &[u8]) -> Cow<'_, [u8]> {
    TOKENS.replace_all(text, |found: &Captures| {
        let whole = found.get_match();
        let secret = found.iter().flatten().last().unwrap_or(whole);
        [&text[whole.start()..secret.start()], MASK, &text[secret.end()..whole.end()]].concat()
    })
}

/// The secret-looking values of private files, which a reply or another command may repeat.
#[derive(Default)]
pub struct Values(Option<Regex>);

impl Values {
    /// Returns the values in a private file that are worth masking. `localhost` or `production` is not.
    pub fn find_in(content: &[u8]) -> impl Iterator<Item = String> {
        let content = content.trim_prefix("\u{feff}".as_bytes());
        SETTING.captures_iter(content).filter_map(|setting| {
            let name = setting.get(1).map_or_default(|name| name.as_bytes());
            let value = setting[2].to_str().ok()?;
            if looks_secret(name, value) { Some(value.to_owned()) } else { None }
        })
    }

    pub fn new(values: &BTreeSet<String>) -> Result<Self> {
        if values.is_empty() {
            return Ok(Self(None));
        }
        // In reverse, so that a value comes before its own start.
        let literals: Vec<String> = values.iter().rev().map(|value| regex::escape(value)).collect();
        let any = RegexBuilder::new(&literals.join("|")).size_limit(usize::MAX).build();
        Ok(Self(Some(any.map_err(CannotMask)?)))
    }

    pub fn mask<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.0.as_ref().map_or(Cow::Borrowed(text), |any| any.replace_all(text, MASK))
    }
}

fn looks_secret(name: &[u8], value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let has_telling_name = SECRET_NAMES.iter().any(|word| name.contains_str(word));
    let is_word = value.len() < 12 && value.bytes().all(|byte| byte.is_ascii_lowercase());
    let is_random = value.len() >= 12
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(|c: char| c.is_ascii_alphabetic())
        && (value.contains('@') || !value.contains("//"));
    (has_telling_name && !is_word) || is_random
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_shape_masks_its_example() {
        for (shape, example) in SHAPES {
            let example = format!("before {}", example.replace('|', ""));
            assert!(Regex::new(shape).unwrap().is_match(example.as_bytes()), "{shape}");
            let masked = tokens(example.as_bytes()).to_str_lossy().to_lowercase();
            assert!(
                masked.starts_with("before ") && !masked.contains("0000") && !masked.contains("aaaa"),
                "{masked}"
            );
        }
    }

    #[test]
    fn ordinary_text_is_not_masked() {
        for text in [
            "task-runner-with-a-rather-long-name",
            "https://example.com:8080/a@b",
            "postgres://app:${PASSWORD}@db",
            "Authorization: Bearer $TOKEN",
            "if line == \"-----BEGIN PRIVATE KEY-----\" { return parse(rest) }",
        ] {
            assert!(!has_token(text.as_bytes()), "{text}");
        }
    }

    #[test]
    fn only_values_that_look_secret_are_taken_from_a_private_file() {
        let file = "\u{feff}DB_PASS=Hunter-two\r\nHOST=localhost\nURL=http://localhost:3000\n\
                    export ID='a1b2c3d4e5f6' # ours\n  \"token\": \"correcthorsebattery\",\nPASSWORD=postgres\n";
        let found: Vec<String> = Values::find_in(file.as_bytes()).collect();
        assert_eq!(found, ["Hunter-two", "a1b2c3d4e5f6", "correcthorsebattery"]);
    }
}
