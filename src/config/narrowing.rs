//! What a change of `capture.include` takes protection from.
//!
//! A new list replaces the old one, so that a user can keep `.env` out of the store. One who only
//! meant to add to it has to be told.

use crate::model::RelPath;
use crate::workspace::rules::Patterns;

pub struct Narrowing {
    /// The patterns whose files were captured, and are not any more.
    pub lost: Vec<String>,
    /// The old list, with what the new one adds to it.
    pub list_keeping_all: Vec<String>,
}

impl Narrowing {
    /// `None` if `new` captures all that `old` did.
    pub fn between(old: &[String], new: &[String]) -> Option<Self> {
        let mut lost = Vec::new();
        for pattern in old.iter().filter(|pattern| !pattern.starts_with('!')) {
            // A pattern with a class, such as `[ab]`, does not match its own text.
            let was_dropped = covers(old, pattern) || !new.contains(pattern);
            if was_dropped && !covers(new, pattern) {
                lost.push(pattern.clone());
            }
        }
        let mut list_keeping_all = old.to_vec();
        for pattern in new.iter().filter(|pattern| !old.contains(pattern)) {
            match pattern.strip_prefix('!') {
                Some(excluded) if lost.iter().any(|lost| covers(&[excluded], lost)) => {}
                Some(excluded) if covers(old, excluded) && !covers(new, excluded) => {
                    lost.push(excluded.to_owned());
                }
                _ => list_keeping_all.push(pattern.clone()),
            }
        }
        if lost.is_empty() { None } else { Some(Self { lost, list_keeping_all }) }
    }
}

/// Whether `list` captures what `pattern` does, going by a file whose name is the pattern's text.
fn covers(list: &[impl ToString], pattern: &str) -> bool {
    let sample = if pattern.contains('/') {
        pattern.trim_start_matches('/').to_owned()
    } else {
        // Without a slash, it applies in every folder.
        format!("folder/{pattern}")
    };
    Patterns::from_lines(list.iter().map(ToString::to_string)).selects(&RelPath::from_text(&sample), false)
}
