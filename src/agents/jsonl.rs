//! Reads and writes the JSON Lines files that agents keep appending to.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::{Captures, Regex};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::{OnPath, Result};
use crate::model::MAX_EVENT_BYTES;
use crate::sys;

/// About how much is read at a time.
pub const BATCH_BYTES: u64 = 2 << 20;

/// How much of what was read last is compared, to notice a file that was rewritten.
const TAIL_BYTES: u64 = 256;

/// How far a file has been read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Position {
    pub offset: u64,
    tail: String,
}

/// Some whole lines.
pub struct Lines {
    /// Each with its offset in the file, and without its line ending. None is blank.
    pub lines: Vec<(u64, Vec<u8>)>,
    pub end: Position,
    /// The file goes on.
    pub more: bool,
    /// The file was not as it had been, so these lines are from its start.
    pub restarted: bool,
    /// How many lines were too long to take.
    pub skipped: usize,
}

impl Position {
    /// The end of a file with this content.
    pub fn end_of(content: &[u8]) -> Self {
        let tail = &content[content.len().saturating_sub(TAIL_BYTES as usize)..];
        Self { offset: content.len() as u64, tail: digest(tail) }
    }

    /// This offset in a file.
    pub fn in_file(file: &File, offset: u64) -> io::Result<Self> {
        let mut tail = vec![0; offset.min(TAIL_BYTES) as usize];
        sys::read_exact_at(file, &mut tail, offset - offset.min(TAIL_BYTES))?;
        Ok(Self { offset, tail: digest(&tail) })
    }

    /// Whether `file` still starts with what was read.
    pub fn holds_in(&self, file: &File) -> bool {
        self.offset == 0 || Self::in_file(file, self.offset).is_ok_and(|found| found.tail == self.tail)
    }

    /// Whether the file at `path` still starts with what was read.
    pub fn holds(&self, path: &Path) -> bool {
        path.is_file() && File::open(path).is_ok_and(|file| self.holds_in(&file))
    }
}

/// Where reading goes on in a conversation that is one file, and what its reader has to remember.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor<M> {
    pub position: Position,
    /// The agent may refuse the file as it is, or load another conversation from it.
    pub needs_copy: bool,
    #[serde(flatten)]
    pub memory: M,
}

impl<M: Default> Cursor<M> {
    /// The end of a new file.
    pub fn end_of(content: &[u8]) -> Self {
        Self { position: Position::end_of(content), ..Self::default() }
    }

    /// Whether the agent would load just what was read from the file.
    pub fn resumes_whole(&self, path: &Path) -> bool {
        !self.needs_copy && self.position.holds(path)
    }
}

/// Reads any agent's stored cursor. One that is missing or unreadable stands at the start.
pub fn parse_cursor<C: Default + DeserializeOwned>(text: Option<&str>) -> C {
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

/// Not blake3, which takes longer to start than a hook with no new lines can spare.
fn digest(bytes: &[u8]) -> String {
    format!("{:016x}", siphasher::sip::SipHasher13::new().hash(bytes))
}

/// Reads on from `from`. Returns `None` if there is no such file, or no new line in it.
///
/// A last line that is still being written is left for later.
pub fn read(path: &Path, from: &Position) -> Result<Option<Lines>> {
    if !path.is_file() {
        return Ok(None);
    }
    File::open(path).and_then(|file| read_until(&file, from, None)).cannot("read", path)
}

/// Like [`read`], but takes no line that starts at `end` or later.
pub fn read_until(file: &File, from: &Position, end: Option<u64>) -> io::Result<Option<Lines>> {
    let restarted = !from.holds_in(file);
    if !restarted && file.metadata()?.len() == from.offset {
        return Ok(None);
    }
    let start = if restarted { 0 } else { from.offset };
    let mut reader = BufReader::with_capacity(64 << 10, file);
    reader.seek(SeekFrom::Start(start))?;
    let mut lines = Vec::new();
    let mut offset = start;
    let mut skipped = 0;
    while offset - start < BATCH_BYTES && end.is_none_or(|end| offset < end) {
        let mut line = Vec::new();
        let mut length = (&mut reader).take(MAX_EVENT_BYTES).read_until(b'\n', &mut line)? as u64;
        if length == MAX_EVENT_BYTES && !line.ends_with(b"\n") {
            length += reader.skip_until(b'\n')? as u64;
            line.clear();
            skipped += 1;
        } else if !is_whole(&line) {
            break;
        }
        line.truncate(line.trim_ascii_end().len());
        if !line.is_empty() {
            lines.push((offset, line));
        }
        offset += length;
    }
    if offset == start && !restarted {
        return Ok(None);
    }
    let more = offset - start >= BATCH_BYTES;
    Ok(Some(Lines { lines, end: Position::in_file(file, offset)?, more, restarted, skipped }))
}

/// The object in a file's first line, or null if there is none.
pub fn header(path: &Path) -> Result<Value> {
    if !path.is_file() {
        return Ok(Value::Null);
    }
    let file = File::open(path).cannot("read", path)?;
    let read = read_until(&file, &Position::default(), Some(1)).cannot("read", path)?;
    Ok(read.and_then(|mut read| Some(read.take_records(&[]).next()?.value)).unwrap_or_default())
}

/// Whether a line has been written to its end. A file's last one may lack its newline.
fn is_whole(line: &[u8]) -> bool {
    line.ends_with(b"\n") || object::<IgnoredAny>(line.trim_ascii_end()).is_some()
}

/// Adds a line to the content of a new file.
pub fn push(content: &mut Vec<u8>, line: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *content, line)?;
    content.push(b'\n');
    Ok(())
}

/// A line that holds an object.
pub struct Record<T = Value> {
    pub offset: u64,
    pub bytes: Vec<u8>,
    pub value: T,
}

impl Lines {
    /// Takes the lines out as objects, and counts the torn ones as skipped. Each is parsed as it is
    /// asked for, so that it can be used and freed while it is still in the processor's cache.
    ///
    /// A crash can leave half a line before a whole one, which then starts with one of `starts`.
    pub fn take_records<T: DeserializeOwned>(&mut self, starts: &[&str]) -> impl Iterator<Item = Record<T>> {
        std::mem::take(&mut self.lines).into_iter().filter_map(move |(offset, bytes)| {
            if let Some(value) = object(&bytes) {
                return Some(Record { offset, bytes, value });
            }
            self.skipped += 1;
            whole_end_of(offset, &bytes, starts)
        })
    }
}

/// Finds the whole line that follows half of another.
fn whole_end_of<T: DeserializeOwned>(offset: u64, torn: &[u8], starts: &[&str]) -> Option<Record<T>> {
    const MAX_TRIES: usize = 32;
    for start in starts {
        for at in torn.rfind_iter(start).take(MAX_TRIES) {
            if let Some(value) = object(&torn[at..]) {
                return Some(Record { offset, bytes: torn[at..].to_vec(), value });
            }
        }
    }
    None
}

fn object<T: DeserializeOwned>(json: &[u8]) -> Option<T> {
    if json.ends_with(b"}") { parse(json).ok() } else { None }
}

/// Parses JSON as JavaScript writes it, which may have cut a character in half.
pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})|\\\\")
            .expect("a fixed pattern")
    });
    serde_json::from_slice(json).or_else(|error| {
        if error.is_eof() {
            return Err(error);
        }
        let text = json.to_str_lossy();
        let whole = |escape: &Captures| {
            if escape.get(1).is_some() { "\u{fffd}".to_owned() } else { escape[0].to_owned() }
        };
        serde_json::from_str(ESCAPES.replace_all(&text, whole).trim_start_matches('\u{feff}'))
    })
}
