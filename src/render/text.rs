//! Puts stored text and numbers into words that are safe for a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::path::Path;

use anstyle::{AnsiColor, Style};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::agents::Agent;
use crate::error::Error;
use crate::model::{RelPath, Time, is_unsafe_to_show, shell_word, with_slashes};
use crate::sys;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Wraps text in a style, which printing takes off again where colour is not wanted.
pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

fn spell_out(text: &str, is_spelled: impl Fn(char) -> bool, spell: fn(char) -> String) -> Cow<'_, str> {
    if !text.contains(&is_spelled) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if is_spelled(c) { spell(c) } else { c.to_string() }).collect()
}

fn escaped(c: char) -> String {
    c.escape_default().to_string()
}

/// JSON escapes most control characters, but not all that a terminal obeys.
pub fn safe_json(json: &str) -> Cow<'_, str> {
    spell_out(json, |c| is_unsafe_to_show(c) && c != '\n', |c| format!("\\u{:04x}", c as u32))
}

/// Spells out control characters, apart from line breaks and tabs.
pub fn safe(text: &str) -> Cow<'_, str> {
    spell_out(text, |c| is_unsafe_to_show(c) && c != '\n' && c != '\t', escaped)
}

/// Spells out every control character, for a name that has to stay on one line.
pub fn name(name: impl Display) -> String {
    spell_out(&name.to_string(), is_unsafe_to_show, escaped).into_owned()
}

/// Text in which each byte that is not UTF-8 is written `\xNN`.
pub fn spell_bytes(bytes: &[u8]) -> Cow<'_, str> {
    match str::from_utf8(bytes) {
        Ok(text) => text.into(),
        Err(_) => bytes
            .utf8_chunks()
            .map(|part| format!("{}{}", part.valid(), part.invalid().escape_ascii()))
            .collect(),
    }
}

/// A folder's path, with `~` for the home folder.
pub fn folder(path: &Path) -> String {
    let mut shown = path.to_owned();
    if let Some(home) = std::env::home_dir()
        && home.parent().is_some()
        && let Ok(inside) = path.strip_prefix(home)
    {
        shown = Path::new("~").join(inside);
    }
    // This drops a slash at the end.
    name(with_slashes(&shown.components().as_path().to_string_lossy()))
}

/// A path of a plan or a turn, which is absolute if it is not in the session's own workspace.
pub fn path(path: &RelPath) -> String {
    let text = path.to_text();
    if Path::new(&*text).has_root() { folder(Path::new(&*text)) } else { name(text) }
}

/// Makes one line of `text`, at most `width` columns wide.
pub fn one_line(text: &str, width: usize) -> String {
    // However long the text, only its start can show.
    let text = text.trim_start();
    let start = &text[..text.floor_char_boundary(width.saturating_mul(32))];
    let words: Vec<&str> = start.split_whitespace().collect();
    let mut line = name(words.join(" "));
    if start.len() < text.trim_end().len() {
        line += " …";
    }
    cut(&line, width)
}

/// Shortens a line to at most `width` columns, and shows that it did.
pub fn cut(line: &str, width: usize) -> String {
    if line.width() <= width {
        return line.to_owned();
    }
    if width == 0 {
        return String::new();
    }
    let mut start = String::new();
    let mut room = width - 1;
    for grapheme in line.graphemes(true) {
        if grapheme.width() > room {
            break;
        }
        room -= grapheme.width();
        start += grapheme;
    }
    start + "…"
}

/// Fills `text` with spaces up to `width` columns.
pub fn pad(text: &str, width: usize) -> String {
    format!("{text}{}", " ".repeat(width.saturating_sub(text.width())))
}

/// A large number in at most four columns, such as "950", "1.2k" or "34M".
pub fn rounded(number: i64) -> String {
    let mut scaled = number as f64;
    let mut unit = "";
    for larger in ["k", "M", "B", "T"] {
        if scaled < 999.5 {
            break;
        }
        scaled /= 1000.0;
        unit = larger;
    }
    let decimals = usize::from(!unit.is_empty() && scaled < 9.95);
    format!("{scaled:.decimals$}{unit}")
}

/// Such as "1 file" or "3 files".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as "now", "5m" or "3d".
pub fn age(time: Time, now: Time) -> String {
    match now.since(time).as_secs() / 60 {
        0 => "now".into(),
        minutes @ ..60 => format!("{minutes}m"),
        minutes @ ..1440 => format!("{}h", minutes / 60),
        minutes => format!("{}d", minutes / 1440),
    }
}

/// Such as "just now" or "5m ago".
pub fn ago(time: Time, now: Time) -> String {
    if now.since(time).as_secs() < 60 {
        return "just now".into();
    }
    format!("{} ago", age(time, now))
}

/// An error with its hint, where both have to fit one line.
pub fn with_hint(error: &Error) -> String {
    match error.hint() {
        Some(hint) => format!("{error} ({hint})"),
        None => error.to_string(),
    }
}

/// Such as "1.2 MB".
pub fn bytes(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}

/// The columns that output may use.
pub fn width() -> usize {
    sys::terminal::width().unwrap_or(100).max(60)
}

/// A command, quoted so that a shell would run just that.
pub fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().map(shell_word).collect::<Vec<_>>().join(" ")
}

/// Rewrites the commands that `text` has in backticks: for the prompt of `agent`, and to run in `folder`,
/// which is quoted already.
pub fn adapt_commands(text: &str, agent: Option<&dyn Agent>, folder: Option<&str>) -> String {
    let place = folder.map_or_default(|folder| format!("-C {folder} "));
    let mut parts = Vec::new();
    for (index, part) in text.split('`').enumerate() {
        let is_in_backticks = index % 2 == 1;
        parts.push(if is_in_backticks { adapt_command(part, agent, &place) } else { part.to_owned() });
    }
    parts.join("`")
}

/// `place` is the option that names a folder, or nothing.
fn adapt_command(command: &str, agent: Option<&dyn Agent>, place: &str) -> String {
    if let Some(arguments) = command.strip_prefix("git ") {
        return format!("git {place}{}", arguments.replace("&& git ", &format!("&& git {place}")));
    }
    let Some(arguments) = command.strip_prefix("ckpt ") else { return command.to_owned() };
    if arguments.starts_with("-C ") {
        return command.to_owned();
    }
    let needs_terminal = ["resume", "run", "record"].iter().any(|start| arguments.starts_with(start));
    let word = match agent {
        Some(agent) if !needs_terminal => agent.command_word(),
        _ => "ckpt",
    };
    format!("{word} {place}{arguments}")
}
