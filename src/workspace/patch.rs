//! Writes the change to one file in git's patch format.

use std::borrow::Cow;

use bstr::ByteSlice;

use super::text;
use crate::model::{RelPath, State};

const LINK: u32 = 0o120_000;

/// How many compressed bytes one line of a binary patch holds.
const BINARY_LINE_BYTES: usize = 52;

/// Who a patch is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// A person, who is spared object ids and binary data.
    Readable,
    /// `git apply`, in a repository that names its objects by this hash.
    Applicable(gix_hash::Kind),
}

/// A file or symlink before or after a change.
#[derive(Clone, Copy)]
pub struct Side<'a> {
    mode: u32,
    bytes: &'a [u8],
}

impl<'a> Side<'a> {
    /// `None` if `state` is neither. Of the permission bits, git knows only "executable".
    pub fn new(state: State, bytes: &'a [u8]) -> Option<Self> {
        let mode = match state {
            State::Link(_) => LINK,
            State::File(bits, _) if bits & 0o100 == 0 => 0o100_644,
            State::File(..) => 0o100_755,
            _ => return None,
        };
        Some(Self { mode, bytes })
    }
}

/// Returns the patch from `old` to `new`, which is empty if git would see no difference.
pub fn of_file(path: &RelPath, old: Option<Side>, new: Option<Side>, form: Form) -> Vec<u8> {
    let modes = match (old, new) {
        (Some(from), Some(to)) if (from.mode == LINK) != (to.mode == LINK) => {
            return [of_file(path, old, None, form), of_file(path, None, new, form)].concat();
        }
        (Some(from), Some(to)) if from.mode != to.mode => {
            format!("old mode {:o}\nnew mode {:o}\n", from.mode, to.mode)
        }
        (Some(from), Some(to)) if from.bytes != to.bytes => String::new(),
        (None, Some(to)) => format!("new file mode {:o}\n", to.mode),
        (Some(from), None) => format!("deleted file mode {:o}\n", from.mode),
        _ => return Vec::new(),
    };
    let mut patch = format!("diff --git {} {}\n{modes}", quote("a/", path), quote("b/", path));
    let [before, after] = [old, new].map(|side| side.map_or(&[][..], |side| side.bytes));
    if before == after {
        return patch.into();
    }
    if let Form::Applicable(hash) = form {
        patch += &format!("index {}..{}", object_id(old, hash), object_id(new, hash));
        if let Some(side) = old
            && modes.is_empty()
        {
            patch += &format!(" {:o}", side.mode);
        }
        patch.push('\n');
    }
    if text::is_binary(before) || text::is_binary(after) {
        patch += &match form {
            Form::Readable => format!("Binary file: {} bytes before, {} after\n", before.len(), after.len()),
            // The second part lets `git apply --reverse` work.
            Form::Applicable(_) => format!("GIT binary patch\n{}{}", literal(after), literal(before)),
        };
        return patch.into();
    }
    let name =
        |side: Option<Side>, prefix| if side.is_some() { quote(prefix, path) } else { "/dev/null".into() };
    patch += &format!("--- {}\n+++ {}\n", name(old, "a/"), name(new, "b/"));
    [patch.into(), text::hunks(before, after)].concat()
}

/// What a line of a patch is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Line {
    /// It only says which file this is.
    Names,
    /// Anything else before the first hunk.
    Header,
    Hunk,
    Added,
    Removed,
    Context,
}

/// Splits a patch into lines to show.
pub fn lines(patch: &[u8]) -> impl Iterator<Item = (Line, Cow<'_, str>)> {
    let mut in_hunk = false;
    patch.lines_with_terminator().map(move |line| {
        match line[0] {
            b'@' => in_hunk = true,
            // The next file starts with `diff`.
            b'd' => in_hunk = false,
            _ => {}
        }
        let kind = match line[0] {
            b'@' => Line::Hunk,
            b'+' if in_hunk => Line::Added,
            b'-' if in_hunk => Line::Removed,
            _ if in_hunk => Line::Context,
            b'+' | b'-' => Line::Names,
            _ if line.starts_with(b"diff ") => Line::Names,
            _ => Line::Header,
        };
        (kind, line.trim_suffix(b"\n").to_str_lossy())
    })
}

/// Spells a name so that git reads back the same bytes, and it stays on one line.
pub fn quote(prefix: &str, path: &RelPath) -> String {
    let is_plain = |c: char| !(c.is_control() || c.is_whitespace() || c == '"' || c == '\\');
    if let Some(name) = str::from_utf8(path.as_bytes()).ok().filter(|name| name.chars().all(is_plain)) {
        return format!("{prefix}{name}");
    }
    let octal = |bytes: &[u8]| bytes.iter().map(|byte| format!("\\{byte:03o}")).collect::<String>();
    let mut quoted = format!("\"{prefix}");
    for part in path.as_bytes().utf8_chunks() {
        for c in part.valid().chars() {
            if is_plain(c) || c == ' ' {
                quoted.push(c);
            } else {
                quoted += &octal(c.to_string().as_bytes());
            }
        }
        quoted += &octal(part.invalid());
    }
    quoted + "\""
}

/// What git calls this content.
fn object_id(side: Option<Side>, hash: gix_hash::Kind) -> gix_hash::ObjectId {
    let id = side.and_then(|side| {
        let mut hasher = gix_hash::hasher(hash);
        hasher.update(format!("blob {}\0", side.bytes.len()).as_bytes());
        hasher.update(side.bytes);
        hasher.try_finalize().ok()
    });
    id.unwrap_or(hash.null())
}

/// Whole content, deflated and in base 85. A letter gives each line's length.
fn literal(bytes: &[u8]) -> String {
    let mut text = format!("literal {}\n", bytes.len());
    for line in miniz_oxide::deflate::compress_to_vec_zlib(bytes, 1).chunks(BINARY_LINE_BYTES) {
        let mut padded = line.to_vec();
        padded.resize(line.len().next_multiple_of(4), 0);
        text.extend(('A'..='Z').chain('a'..='z').nth(line.len() - 1));
        text += &base85::encode(&padded);
        text.push('\n');
    }
    text + "\n"
}
