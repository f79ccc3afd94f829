//! Three-way merges of text.
//!
//! Changes that lie apart merge as they do in git. Changes that touch are a conflict there. Here they
//! merge too if both only add or remove whole lines, as when two turns each add an import.

use std::borrow::Cow;
use std::collections::HashSet;
use std::ops::Range;

use bstr::ByteSlice;

use super::{Difference, Placing, compare, differences, is_binary, lines};

/// One of the two versions that are merged.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Ours,
    Theirs,
}

pub struct Merged {
    pub bytes: Vec<u8>,
    /// Some changes had no line between them, so the result deserves a look.
    pub is_adjacent: bool,
}

/// Applies the change from `base` to `theirs` onto `ours`. Where the two conflict, the `favoured` side
/// wins. Returns `None` for a conflict that no side wins, and for binary content.
pub fn merge(base: &[u8], ours: &[u8], theirs: &[u8], favoured: Option<Side>) -> Option<Merged> {
    let versions = [base, ours, theirs];
    if versions.into_iter().any(is_binary) {
        return None;
    }
    if !versions.into_iter().any(lacks_last_ending) {
        return merge_lines(base, ours, theirs, favoured);
    }
    if let Some(merged) = merge_lines(base, ours, theirs, None)
        && !merged.is_adjacent
    {
        return Some(merged);
    }
    // Adding a line after one that has no ending changes that one too. So the ending is merged apart.
    let ending = line_ending(&versions);
    let [whole_base, whole_ours, whole_theirs] = versions.map(|text| with_last_ending(text, ending));
    let mut bytes = merge_lines(&whole_base, &whole_ours, &whole_theirs, favoured)?.bytes;
    let decides_ending = if lacks_last_ending(ours) == lacks_last_ending(base) { theirs } else { ours };
    if lacks_last_ending(decides_ending)
        && let Some(shorter) = bytes.strip_suffix(ending)
        && lacks_last_ending(shorter)
    {
        bytes.truncate(shorter.len());
    }
    Some(Merged { bytes, is_adjacent: true })
}

/// Returns both versions in one, with git's conflict markers around each difference.
pub fn with_markers(ours: &[u8], theirs: &[u8], [our_label, their_label]: [&str; 2]) -> Vec<u8> {
    let ending = line_ending(&[ours, theirs]);
    let our_lines = lines(ours);
    let their_lines = lines(theirs);
    let mut marked = Vec::new();
    let mut copied = 0;
    for difference in differences(&our_lines, &their_lines) {
        marked.extend(our_lines[copied..difference.old.start].concat());
        copied = difference.old.end;
        for part in [
            format!("<<<<<<< {our_label}").into_bytes(),
            our_lines[difference.old].concat(),
            b"=======".to_vec(),
            their_lines[difference.new].concat(),
            format!(">>>>>>> {their_label}").into_bytes(),
        ] {
            marked.extend_from_slice(&with_last_ending(&part, ending));
        }
    }
    marked.extend(our_lines[copied..].concat());
    marked
}

fn lacks_last_ending(text: &[u8]) -> bool {
    !text.is_empty() && !text.ends_with(b"\n")
}

fn with_last_ending<'a>(text: &'a [u8], ending: &[u8]) -> Cow<'a, [u8]> {
    if lacks_last_ending(text) { [text, ending].concat().into() } else { text.into() }
}

/// The ending of the first line that has one.
fn line_ending(versions: &[&[u8]]) -> &'static [u8] {
    let mut first_lines = versions.iter().filter_map(|text| text.lines_with_terminator().next());
    match first_lines.find(|line| line.ends_with(b"\n")) {
        Some(line) if line.ends_with(b"\r\n") => b"\r\n",
        _ => b"\n",
    }
}

fn merge_lines(base: &[u8], ours: &[u8], theirs: &[u8], favoured: Option<Side>) -> Option<Merged> {
    let [base, ours, theirs] = [base, ours, theirs].map(lines);
    let our_changes = compare(&base, &ours, Placing::Lowest);
    let their_changes = compare(&base, &theirs, Placing::Lowest);
    let mut merged: Vec<&[u8]> = Vec::new();
    let mut is_adjacent = false;
    let mut copied = 0;
    for region in changed_regions(&our_changes, &their_changes) {
        merged.extend(&base[copied..region.start]);
        copied = region.end;
        let our_lines = &ours[in_place_of(&region, &our_changes)];
        let their_lines = &theirs[in_place_of(&region, &their_changes)];
        let base_lines = &base[region];
        if their_lines == base_lines || their_lines == our_lines {
            merged.extend(our_lines);
        } else if our_lines == base_lines {
            merged.extend(their_lines);
        } else {
            is_adjacent = true;
            match merge_adjacent(base_lines, our_lines, their_lines) {
                Some(both) => merged.extend(both),
                None if favoured? == Side::Ours => merged.extend(our_lines),
                None => merged.extend(their_lines),
            }
        }
    }
    merged.extend(&base[copied..]);
    Some(Merged { bytes: merged.concat(), is_adjacent })
}

/// Returns the runs of the base's lines that either side changes. Two have a line between them that both keep.
fn changed_regions(ours: &[Difference], theirs: &[Difference]) -> Vec<Range<usize>> {
    let mut changes: Vec<&Difference> = ours.iter().chain(theirs).collect();
    changes.sort_by_key(|change| change.old.start);
    let mut regions: Vec<Range<usize>> = Vec::new();
    for change in changes {
        match regions.last_mut() {
            Some(region) if change.old.start <= region.end => region.end = region.end.max(change.old.end),
            _ => regions.push(change.old.clone()),
        }
    }
    regions
}

/// Returns the lines that a side with these `changes` has where the base has a changed `region`.
fn in_place_of(region: &Range<usize>, changes: &[Difference]) -> Range<usize> {
    let shifted = |line: usize, earlier: &[Difference]| match earlier.last() {
        Some(last) => last.new.end + (line - last.old.end),
        None => line,
    };
    let before_it = changes.partition_point(|change| change.old.start < region.start);
    let up_to_its_end = changes.partition_point(|change| change.old.start <= region.end);
    shifted(region.start, &changes[..before_it])..shifted(region.end, &changes[..up_to_its_end])
}

/// What a side that replaces no line has done to the base.
struct WholeLines<'a, 'text> {
    /// What it adds before each line of the base, and after the last.
    added: Vec<&'a [&'text [u8]]>,
    removed: Vec<Range<usize>>,
}

impl<'a, 'text> WholeLines<'a, 'text> {
    fn new(base: &[&[u8]], side: &'a [&'text [u8]]) -> Option<Self> {
        let mut changes = Self { added: vec![&[]; base.len() + 1], removed: Vec::new() };
        for difference in differences(base, side) {
            if difference.old.is_empty() {
                changes.added[difference.old.start] = &side[difference.new];
            } else if difference.new.is_empty() {
                changes.removed.push(difference.old);
            } else {
                return None;
            }
        }
        Some(changes)
    }

    /// Lines in the middle of a block that goes, such as a function's body, would be left without it.
    fn adds_inside(&self, blocks: &[Range<usize>]) -> bool {
        blocks.iter().flat_map(|block| &self.added[block.start + 1..block.end]).any(|added| !added.is_empty())
    }
}

/// Merges changes that touch, if both sides only add or remove whole lines.
fn merge_adjacent<'text>(
    base: &[&'text [u8]],
    ours: &[&'text [u8]],
    theirs: &[&'text [u8]],
) -> Option<Vec<&'text [u8]>> {
    let ours = WholeLines::new(base, ours)?;
    let theirs = WholeLines::new(base, theirs)?;
    if ours.adds_inside(&theirs.removed) || theirs.adds_inside(&ours.removed) {
        return None;
    }
    let removed: HashSet<usize> = ours.removed.into_iter().chain(theirs.removed).flatten().collect();
    let mut merged = Vec::new();
    for (index, (we_add, they_add)) in ours.added.into_iter().zip(theirs.added).enumerate() {
        merged.extend(we_add);
        if we_add != they_add {
            if would_repeat(we_add, they_add) {
                return None;
            }
            merged.extend(they_add);
        }
        if !removed.contains(&index) {
            merged.extend(base.get(index));
        }
    }
    Some(merged)
}

/// Whether two additions in one place are in part the same. Blank lines and brackets alone do not make them so.
fn would_repeat(ours: &[&[u8]], theirs: &[&[u8]]) -> bool {
    let ours: HashSet<&[u8]> = ours.iter().copied().collect();
    let theirs: HashSet<&[u8]> = theirs.iter().copied().collect();
    let one_holds_the_other = ours.is_subset(&theirs) || theirs.is_subset(&ours);
    ours.intersection(&theirs).any(|line| one_holds_the_other || line.chars().any(char::is_alphanumeric))
}
