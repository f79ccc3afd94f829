//! Follows the lines of one path from version to version.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use crate::model::BlobId;
use crate::workspace::text;

/// How many versions back a file's missing lines are looked for, unless it returns as a whole.
const RECENT_VERSIONS: usize = 50;

/// A line, without its ending.
#[derive(Clone)]
pub struct Line {
    pub text: Rc<[u8]>,
    /// The change that wrote it, if one is known.
    pub change: Option<usize>,
}

/// A path's lines, with the way back to each of its earlier versions.
#[derive(Default)]
pub struct Track {
    pub blob: Option<BlobId>,
    pub lines: Vec<Line>,
    /// Oldest first.
    earlier: Vec<Earlier>,
}

/// A version, as its difference from the next, so that memory grows only with what was changed.
struct Earlier {
    blob: Option<BlobId>,
    edits: Vec<Edit>,
    /// A rewind made the next version.
    was_rewound: bool,
}

/// A run of the next version's lines, with those that it replaced.
struct Edit {
    added: Range<usize>,
    lost: Vec<Line>,
}

/// A run of lines that two versions share.
struct SharedRun {
    old_start: usize,
    new_start: usize,
    length: usize,
}

/// Splits content into lines. A line stays the same one when only its ending or the BOM changes.
pub fn split(content: &[u8]) -> Vec<&[u8]> {
    if text::is_binary(content) {
        return Vec::new();
    }
    bstr::ByteSlice::lines(content.trim_prefix("\u{feff}".as_bytes())).collect()
}

pub fn texts(lines: &[Line]) -> Vec<&[u8]> {
    lines.iter().map(|line| &*line.text).collect()
}

/// The runs that two versions share. The last one ends where they do, and may be empty.
fn shared(old: &[&[u8]], new: &[&[u8]]) -> Vec<SharedRun> {
    // Most edits touch a small part of a file, and the differ would first hash all of it.
    let middle = text::first_to_last_difference(old, new);
    // The differences count their lines from here.
    let head = middle.old.start;
    let mut runs = Vec::new();
    let mut old_start = 0;
    let mut new_start = 0;
    for difference in text::differences(&old[middle.old], &new[middle.new]) {
        runs.push(SharedRun { old_start, new_start, length: head + difference.old.start - old_start });
        old_start = head + difference.old.end;
        new_start = head + difference.new.end;
    }
    runs.push(SharedRun { old_start, new_start, length: old.len() - old_start });
    runs
}

impl Track {
    /// Moves on to a new version, and credits the lines that are new to `change`.
    pub fn write(&mut self, blob: Option<BlobId>, new: &[&[u8]], change: Option<usize>) {
        let shared = shared(&texts(&self.lines), new);
        let mut old = std::mem::replace(&mut self.lines, Vec::with_capacity(new.len())).into_iter();
        let mut edits = Vec::new();
        let mut old_done = 0;
        for run in shared {
            let added = self.lines.len()..run.new_start;
            self.lines.extend(new[added.clone()].iter().map(|text| Line { text: Rc::from(*text), change }));
            edits.push(Edit { added, lost: old.by_ref().take(run.old_start - old_done).collect() });
            self.lines.extend(old.by_ref().take(run.length));
            old_done = run.old_start + run.length;
        }
        self.earlier.push(Earlier { blob: self.blob, edits, was_rewound: false });
        self.blob = blob;
    }

    /// Moves on to a version whose lines all have their origins already.
    pub fn adopt(&mut self, blob: Option<BlobId>, lines: Vec<Line>) {
        let added = 0..lines.len();
        let lost = std::mem::replace(&mut self.lines, lines);
        self.earlier.push(Earlier { blob: self.blob, edits: vec![Edit { added, lost }], was_rewound: false });
        self.blob = blob;
    }

    /// Notes that a rewind made the present version.
    pub fn note_rewind(&mut self) {
        if let Some(last) = self.earlier.last_mut() {
            last.was_rewound = true;
        }
    }

    /// Returns the lines of the latest version that was `blob`.
    pub fn lines_of(&self, blob: BlobId) -> Option<Vec<Line>> {
        if self.blob == Some(blob) {
            return Some(self.lines.clone());
        }
        let index = self.earlier.iter().rposition(|version| version.blob == Some(blob))?;
        let mut lines = self.lines.clone();
        for version in self.earlier[index..].iter().rev() {
            version.restore(&mut lines);
        }
        Some(lines)
    }

    /// Gives the lines that the merge of a `rewind` has just brought back to whoever wrote them.
    ///
    /// Each goes by the latest version that had it in the same place.
    pub fn credit_restored(&mut self, rewind: usize) {
        let mut wanted = written_by(&self.lines, rewind);
        let mut then = self.lines.clone();
        for version in self.earlier.iter().rev() {
            if wanted.is_empty() {
                break;
            }
            version.restore(&mut then);
            if !version.lost().any(|line| wanted.contains(&line.text)) {
                continue;
            }
            take_origins(&mut self.lines, rewind, &then);
            wanted = written_by(&self.lines, rewind);
        }
    }

    /// Gives the lines that `change` has only put back to whoever wrote them.
    ///
    /// It has put lines back if the file is one that it was before, or if they are at least half of what
    /// one recent change removed. A stray `}` that was there once proves nothing.
    pub fn credit_returned(&mut self, change: usize, includes_rewound: bool) {
        let added = written_by(&self.lines, change);
        if added.is_empty() {
            return;
        }
        let counts = |version: &Earlier| includes_rewound || !version.was_rewound;
        // The last of the earlier versions is the one that this change replaced.
        let older = &self.earlier[..self.earlier.len().saturating_sub(1)];
        let same = older.iter().rposition(|version| version.blob == self.blob);
        let sources: Vec<usize> = match same {
            Some(index) if counts(&older[index]) => vec![index],
            _ => {
                let recent = older.len().saturating_sub(RECENT_VERSIONS)..older.len();
                recent.filter(|&index| counts(&older[index]) && older[index].is_put_back_by(&added)).collect()
            }
        };
        let Some(&oldest) = sources.first() else { return };
        let mut then = self.lines.clone();
        for (index, version) in self.earlier.iter().enumerate().skip(oldest).rev() {
            version.restore(&mut then);
            if sources.contains(&index) {
                take_origins(&mut self.lines, change, &then);
                if !self.lines.iter().any(|line| line.change == Some(change)) {
                    break;
                }
            }
        }
    }
}

fn written_by(lines: &[Line], change: usize) -> HashSet<Rc<[u8]>> {
    lines.iter().filter(|line| line.change == Some(change)).map(|line| line.text.clone()).collect()
}

/// Gives each line of `change` the origin that it has `then`, if it is in the same place there.
fn take_origins(lines: &mut [Line], change: usize, then: &[Line]) {
    for SharedRun { old_start, new_start, length } in shared(&texts(then), &texts(lines)) {
        for (line, old) in lines[new_start..][..length].iter_mut().zip(&then[old_start..]) {
            if line.change == Some(change) {
                line.change = old.change;
            }
        }
    }
}

impl Earlier {
    /// The lines that the next version lacks.
    fn lost(&self) -> impl Iterator<Item = &Line> {
        self.edits.iter().flat_map(|edit| &edit.lost)
    }

    fn is_put_back_by(&self, added: &HashSet<Rc<[u8]>>) -> bool {
        let telling = || {
            self.lost()
                .filter(|line| line.text.iter().any(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii()))
        };
        let back = telling().filter(|line| added.contains(&line.text)).count();
        back > 0 && 2 * back >= telling().count()
    }

    /// Turns the next version's lines into this one's.
    fn restore(&self, lines: &mut Vec<Line>) {
        let mut next = std::mem::take(lines).into_iter();
        let mut done = 0;
        for Edit { added, lost } in &self.edits {
            lines.extend(next.by_ref().take(added.start - done));
            lines.extend_from_slice(lost);
            for _ in added.clone() {
                next.next();
            }
            done = added.end;
        }
        lines.extend(next);
    }
}
