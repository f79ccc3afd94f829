//! What the search for a whole secret and the search for its remnants share.

use regex::bytes::{Regex, RegexBuilder};

use crate::error::{Cause, ErrorKind, Result};

/// What stands where the text was.
pub const STAND_IN: &str = "[forgotten]";

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadPattern(#[source] regex::Error);

impl Cause for BadPattern {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Invalid
    }

    fn hint(&self) -> Option<String> {
        None
    }
}

/// Compiles a pattern that may be as long as the longest secret makes it.
pub fn compile(pattern: &str) -> Result<Regex> {
    let compiled = RegexBuilder::new(pattern).size_limit(256 << 20).build();
    Ok(compiled.map_err(BadPattern)?)
}
