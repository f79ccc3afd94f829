//! Shows the change to a file for a person to read, with the changed words marked.

use std::ops::Range;
use std::sync::LazyLock;

use anstyle::Style;
use regex::Regex;

use super::layout;
use super::preview::Line;
use super::text::{BOLD, DIM, GREEN, PLAIN, RED, count, name, spell_bytes};
use crate::history::preview::{Compared, TextChange};
use crate::model::State;
use crate::rewind::plan::Sides;
use crate::workspace::text::{self, CONTEXT, Difference};

/// In a hunk with more lines than this, no words are marked.
const MAX_MARKED_LINES: usize = 100;

/// Of a line that is longer, as in a minified file, only the start is shown.
const MAX_LINE_BYTES: usize = 1000;

/// Below this many columns, the sides of a conflict go under each other.
const SIDE_BY_SIDE: usize = 56;

/// Returns about `limit` lines at most of a file's diff.
pub fn of_file(compared: &Compared, limit: usize) -> Vec<Line> {
    match compared {
        Compared::Text(change) => of_hunks(change, &change.hunks, limit),
        Compared::Private => remark("It is private, and so not shown."),
        Compared::Binary => remark("It is not text."),
        Compared::TooLarge => remark("It is too large to compare."),
    }
}

/// Likewise, for only some of its hunks.
pub fn of_hunks(change: &TextChange, hunks: &[Difference], limit: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    let mut shown_to = 0;
    for (index, hunk) in hunks.iter().enumerate() {
        if lines.len() >= limit {
            lines.push(vec![(DIM, format!("… and {}", count(hunks.len() - index, "more hunk")))]);
            break;
        }
        let start = hunk.old.start.saturating_sub(CONTEXT).max(shown_to);
        if index == 0 || start > shown_to {
            lines.push(vec![(DIM, format!("@@ line {}", start + 1))]);
        }
        let next = hunks.get(index + 1).map_or(change.old.len(), |next| next.old.start);
        shown_to = next.min(hunk.old.end + CONTEXT);
        let [removed, added] = changed_lines(change, hunk, limit);
        lines.extend(after_sign(DIM, " ", context(change, start..hunk.old.start)));
        lines.extend(after_sign(RED, "-", removed));
        lines.extend(after_sign(GREEN, "+", added));
        lines.extend(after_sign(DIM, " ", context(change, hunk.old.end..shown_to)));
    }
    lines
}

/// The first line that a hunk adds or else removes, to tell it from others in a list.
pub fn gist(change: &TextChange, hunk: &Difference) -> (Style, String) {
    let has_words = |line: &&Vec<u8>| !line.trim_ascii().is_empty();
    let added = change.new[hunk.new.clone()].iter().find(has_words);
    let removed = change.old[hunk.old.clone()].iter().find(has_words);
    match (added, removed) {
        (Some(line), _) => (GREEN, format!("+{}", visible(line.trim_ascii(), false))),
        (None, Some(line)) => (RED, format!("-{}", visible(line.trim_ascii(), false))),
        (None, None) => (DIM, "blank lines".into()),
    }
}

/// Returns about `limit` lines at most that show both sides of a conflict in `width` columns.
pub fn of_conflict(sides: &Sides, compared: &Compared, width: usize, limit: usize) -> Vec<Line> {
    let Compared::Text(change) = compared else { return of_file(compared, limit) };
    let labels = [("now", sides.staying), (sides.label, sides.restored)].map(|(label, state)| {
        let about = match state {
            State::Absent => ": no file".to_owned(),
            State::Folder(_) => ": a folder".to_owned(),
            State::Link(_) => ": a link".to_owned(),
            State::File(mode, _) if change.hunks.is_empty() => format!(": mode {mode:o}"),
            _ => String::new(),
        };
        vec![(BOLD, format!("{label}{about}"))]
    });
    if width < SIDE_BY_SIDE {
        let [now, restored] = labels;
        let legend = [vec![(RED, "-".into())], now, vec![(GREEN, "  +".into())], restored].concat();
        return [vec![legend], of_hunks(change, &change.hunks, limit)].concat();
    }
    let mut lines = columns(labels.map(|label| vec![label]), width);
    for (index, hunk) in change.hunks.iter().enumerate() {
        if lines.len() >= limit {
            lines.push(vec![(DIM, format!("… and {}", count(change.hunks.len() - index, "more place")))]);
            break;
        }
        let before = context(change, hunk.old.start.saturating_sub(1)..hunk.old.start);
        let after = context(change, hunk.old.end..change.old.len().min(hunk.old.end + 1));
        lines.push(vec![(DIM, format!("@@ line {}", hunk.old.start + 1))]);
        lines.extend(columns([before.clone(), before], width));
        lines.extend(columns(changed_lines(change, hunk, limit), width));
        lines.extend(columns([after.clone(), after], width));
    }
    lines
}

/// Fits a diff into `width` columns. All of a changed line shows, and unchanged ones are cut.
pub fn fitted(lines: Vec<Line>, width: usize) -> Vec<Line> {
    let mut rows = Vec::new();
    for line in lines {
        if line.iter().all(|(style, _)| *style == DIM) {
            rows.push(layout::cut(line, width));
        } else {
            rows.extend(layout::fold(line, width));
        }
    }
    rows
}

/// Puts two lists of lines beside each other.
fn columns(sides: [Vec<Line>; 2], width: usize) -> Vec<Line> {
    const RULE: &str = " │ ";
    let column = (width - RULE.chars().count()) / 2;
    let [left, right]: [Vec<Line>; 2] = sides.map(|lines| fitted(lines, column));
    let mut rows = Vec::new();
    for index in 0..left.len().max(right.len()) {
        let mut row = left.get(index).cloned().unwrap_or_default();
        row.push((PLAIN, " ".repeat(column.saturating_sub(layout::width_of(&row)))));
        row.push((DIM, RULE.into()));
        row.extend(right.get(index).cloned().unwrap_or_default());
        rows.push(row);
    }
    rows
}

fn remark(words: &str) -> Vec<Line> {
    vec![vec![(DIM, words.into())]]
}

fn after_sign(style: Style, sign: &str, mut lines: Vec<Line>) -> Vec<Line> {
    for line in &mut lines {
        line.insert(0, (style, sign.into()));
    }
    lines
}

fn context(change: &TextChange, range: Range<usize>) -> Vec<Line> {
    change.old[range].iter().map(|line| vec![(DIM, visible(line, false))]).collect()
}

/// Returns the lines that a hunk removes and those that it adds, at most `limit` of each.
fn changed_lines(change: &TextChange, hunk: &Difference, limit: usize) -> [Vec<Line>; 2] {
    let sides = [&change.old[hunk.old.clone()], &change.new[hunk.new.clone()]];
    // Line endings are noise, unless they are what changes.
    let [old_is_crlf, new_is_crlf] = sides.map(|lines| lines.first().map(|line| line.ends_with(b"\r\n")));
    let shows_cr = old_is_crlf.zip(new_is_crlf).is_some_and(|(old, new)| old != new);
    let [old, new]: [Vec<String>; 2] =
        sides.map(|lines| lines.iter().take(limit).map(|line| visible(line, shows_cr)).collect());
    let mut shown = with_words_marked(&old, &new);
    for (shown, all) in shown.iter_mut().zip(sides) {
        if all.len() > limit {
            shown.push(vec![(DIM, format!("… and {}", count(all.len() - limit, "more line")))]);
        } else if all.last().is_some_and(|line| !line.ends_with(b"\n"))
            && let Some(last) = shown.last_mut()
        {
            last.push((DIM, " (no newline)".into()));
        }
    }
    shown
}

fn with_words_marked(old: &[String], new: &[String]) -> [Vec<Line>; 2] {
    let unmarked = || {
        [(RED, old), (GREEN, new)]
            .map(|(style, lines)| lines.iter().map(|line| vec![(style, line.clone())]).collect())
    };
    if old.is_empty() || new.is_empty() || old.len() + new.len() > MAX_MARKED_LINES {
        return unmarked();
    }
    let old_words = words(old);
    let new_words = words(new);
    let [old_bytes, new_bytes] =
        [&old_words, &new_words].map(|words| words.iter().map(|word| word.as_bytes()).collect::<Vec<_>>());
    let differences = text::differences(&old_bytes, &new_bytes);
    let changed: usize = differences.iter().map(|words| words.old.len() + words.new.len()).sum();
    // Lines that have little in common would be marked all over.
    if 2 * changed > old_words.len() + new_words.len() {
        return unmarked();
    }
    [
        marked(&old_words, differences.iter().map(|words| words.old.clone()), RED),
        marked(&new_words, differences.iter().map(|words| words.new.clone()), GREEN),
    ]
}

/// Puts `words` together into lines again, with the `changed` ones inverted.
fn marked(words: &[&str], changed: impl Iterator<Item = Range<usize>>, style: Style) -> Vec<Line> {
    let mut styled: Line = words.iter().map(|word| (style, (*word).to_owned())).collect();
    for index in changed.flatten() {
        styled[index].0 = style.invert();
    }
    styled.split(|(_, word)| word == "\n").map(<[_]>::to_vec).collect()
}

/// Splits lines into names, numbers and single other characters, with a line break between two lines.
/// Code has too few spaces to be split at those.
fn words(lines: &[String]) -> Vec<&str> {
    static WORD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\w+|.").expect("the pattern is valid"));
    let mut words = Vec::new();
    for line in lines {
        words.extend(WORD.find_iter(line).map(|word| word.as_str()));
        words.push("\n");
    }
    words.pop();
    words
}

/// A line of a file, without its ending, as it is safe to show.
fn visible(line: &[u8], shows_cr: bool) -> String {
    let mut line = line.trim_suffix(b"\n");
    if !shows_cr {
        line = line.trim_suffix(b"\r");
    }
    let text = spell_bytes(line);
    let start = &text[..text.floor_char_boundary(MAX_LINE_BYTES)];
    let rest = if start.len() < text.len() { "…" } else { "" };
    name(start.replace('\t', "    ")) + rest
}
