//! Follows the lines of one path from version to version.

use std::collections::HashSet;
use std::ops::Range;
use std::rc::Rc;

use similar::DiffOp;

use crate::model::BlobId;
use crate::workspace::text;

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
    /// Each run of the next version's lines, with those that it replaced.
    runs: Vec<(Range<usize>, Vec<Line>)>,
}

/// Splits content into lines. A line stays the same one when only its ending or the BOM changes.
pub fn split(content: &[u8]) -> Vec<&[u8]> {
    if text::is_binary(content) {
        return Vec::new();
    }
    bstr::ByteSlice::lines(content.strip_prefix("\u{feff}".as_bytes()).unwrap_or(content)).collect()
}

fn texts(lines: &[Line]) -> Vec<&[u8]> {
    lines.iter().map(|line| &*line.text).collect()
}

/// The runs of lines that two versions share: the start in each, and the length.
fn shared(old: &[&[u8]], new: &[&[u8]]) -> Vec<(usize, usize, usize)> {
    let run = |edit| match edit {
        DiffOp::Equal { old_index, new_index, len } => Some((old_index, new_index, len)),
        _ => None,
    };
    // Most edits touch a small part of a file, and the differ would first hash all of it.
    let head = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let tail =
        old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(old, new)| old == new).count();
    let (old_end, new_end) = (old.len() - tail, new.len() - tail);
    let middle = text::edits(&old[head..old_end], &new[head..new_end]).into_iter().filter_map(run);
    let middle = middle.map(|(old, new, length)| (old + head, new + head, length));
    [(0, 0, head)].into_iter().chain(middle).chain([(old_end, new_end, tail)]).collect()
}

impl Track {
    /// Moves on to a new version, and credits the lines that are new to `change`.
    pub fn write(&mut self, blob: Option<BlobId>, new: &[&[u8]], change: Option<usize>) {
        let shared = shared(&texts(&self.lines), new);
        let mut old = std::mem::replace(&mut self.lines, Vec::with_capacity(new.len())).into_iter();
        let (mut runs, mut old_done) = (Vec::new(), 0);
        for (old_start, new_start, length) in shared {
            let added = self.lines.len()..new_start;
            self.lines.extend(new[added.clone()].iter().map(|text| Line { text: Rc::from(*text), change }));
            runs.push((added, old.by_ref().take(old_start - old_done).collect()));
            self.lines.extend(old.by_ref().take(length));
            old_done = old_start + length;
        }
        self.earlier.push(Earlier { blob: std::mem::replace(&mut self.blob, blob), runs });
    }

    /// Moves on to a version whose lines all have their origins already.
    pub fn adopt(&mut self, blob: Option<BlobId>, lines: Vec<Line>) {
        let runs = vec![(0..lines.len(), std::mem::replace(&mut self.lines, lines))];
        self.earlier.push(Earlier { blob: std::mem::replace(&mut self.blob, blob), runs });
    }

    /// Returns the lines of the latest version that was `blob`.
    pub fn lines_of(&self, blob: BlobId) -> Option<Vec<Line>> {
        if self.blob == Some(blob) {
            return Some(self.lines.clone());
        }
        let index = self.earlier.iter().rposition(|version| version.blob == Some(blob))?;
        let mut lines = self.lines.clone();
        self.earlier[index..].iter().rev().for_each(|version| version.restore(&mut lines));
        Some(lines)
    }

    /// Gives the lines that the merge of a `rewind` has just brought back to whoever wrote them.
    ///
    /// Each goes by the latest version that had it in the same place.
    pub fn credit_restored(&mut self, rewind: usize) {
        let wanted_in = |lines: &[Line]| -> HashSet<Rc<[u8]>> {
            lines.iter().filter(|line| line.change == Some(rewind)).map(|line| line.text.clone()).collect()
        };
        let (mut wanted, mut then) = (wanted_in(&self.lines), self.lines.clone());
        for version in self.earlier.iter().rev() {
            if wanted.is_empty() {
                break;
            }
            version.restore(&mut then);
            if !version.runs.iter().flat_map(|(_, lost)| lost).any(|line| wanted.contains(&line.text)) {
                continue;
            }
            for (old_start, new_start, length) in shared(&texts(&then), &texts(&self.lines)) {
                for (line, old) in self.lines[new_start..][..length].iter_mut().zip(&then[old_start..]) {
                    if line.change == Some(rewind) {
                        line.change = old.change;
                    }
                }
            }
            wanted = wanted_in(&self.lines);
        }
    }
}

impl Earlier {
    /// Turns the next version's lines into this one's.
    fn restore(&self, lines: &mut Vec<Line>) {
        let (mut next, mut done) = (std::mem::take(lines).into_iter(), 0);
        for (added, lost) in &self.runs {
            lines.extend(next.by_ref().take(added.start - done));
            lines.extend_from_slice(lost);
            next.by_ref().take(added.len()).for_each(drop);
            done = added.end;
        }
        lines.extend(next);
    }
}
