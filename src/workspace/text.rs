//! Compares and merges content, line by line.

mod merge;

use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use bstr::ByteSlice;
use gix_imara_diff::{Algorithm, Diff, InternedInput};

pub use merge::{Side, merge, with_markers};

use crate::fail_point;

/// Anything larger is treated like a binary file.
pub const MAX_TEXT_BYTES: usize = 16 << 20;

/// How many unchanged lines a hunk has on each side.
pub const CONTEXT: usize = 3;

/// Up to this many lines are matched up in a moment, whatever their order.
const ALWAYS_QUICK_LINES: usize = 20_000;

/// Matching up more may take minutes. After this long, they count as rewritten.
const MATCHING_TIME: Duration = Duration::from_secs(2);

/// Whether `bytes` should not be split into lines. The test is git's: a NUL near the start.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes.len() > MAX_TEXT_BYTES || bytes[..bytes.len().min(8000)].contains(&0)
}

/// Splits at `\n` only, as git does, and keeps the endings.
pub fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.lines_with_terminator().collect()
}

/// A run of lines that gives way to another. Either may be empty.
#[derive(Clone, Debug)]
pub struct Difference {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// Where a difference goes that would be as true a few lines higher or lower.
#[derive(Clone, Copy)]
enum Placing {
    /// Around whole blocks of code, as in git's diffs.
    ByIndent,
    /// As in git's merges.
    Lowest,
}

/// Returns where `old` and `new` differ. Two differences have at least one line between them.
pub fn differences(old: &[&[u8]], new: &[&[u8]]) -> Vec<Difference> {
    compare(old, new, Placing::ByIndent)
}

fn compare(old: &[&[u8]], new: &[&[u8]], placing: Placing) -> Vec<Difference> {
    let mut input = InternedInput::default();
    input.reserve(old.len() as u32, new.len() as u32);
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    let Some(mut diff) = match_up(&input) else {
        return if old == new { Vec::new() } else { vec![first_to_last_difference(old, new)] };
    };
    match placing {
        Placing::ByIndent => diff.postprocess_lines(&input),
        Placing::Lowest => diff.postprocess_no_heuristic(&input),
    }
    let widen = |lines: Range<u32>| lines.start as usize..lines.end as usize;
    diff.hunks().map(|hunk| Difference { old: widen(hunk.before), new: widen(hunk.after) }).collect()
}

/// Returns `None` if it takes too long.
fn match_up(input: &InternedInput<&[u8]>) -> Option<Diff> {
    if input.before.len() + input.after.len() <= ALWAYS_QUICK_LINES {
        return Some(Diff::compute(Algorithm::Myers, input));
    }
    let before = input.before.clone();
    let after = input.after.clone();
    let distinct_lines = input.interner.num_tokens();
    let (sender, receiver) = mpsc::channel();
    // The library cannot be interrupted, so a thread that is late is left to finish alone.
    std::thread::spawn(move || {
        let mut diff = Diff::default();
        diff.compute_with(Algorithm::Myers, &before, &after, distinct_lines);
        let _ = sender.send(diff);
    });
    let limit = if fail_point::pretend("impatient") { Duration::ZERO } else { MATCHING_TIME };
    receiver.recv_timeout(limit).ok()
}

/// Returns all that lies between the lines which `old` and `new` both start with, and those they both end with.
pub fn first_to_last_difference(old: &[&[u8]], new: &[&[u8]]) -> Difference {
    let head = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    let tail =
        old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(old, new)| old == new).count();
    Difference { old: head..old.len() - tail, new: head..new.len() - tail }
}

/// Returns how many lines were added and removed; none for a binary file.
pub fn count_lines(old: &[u8], new: &[u8]) -> (u32, u32) {
    if is_binary(old) || is_binary(new) {
        return (0, 0);
    }
    let mut added = 0;
    let mut removed = 0;
    for difference in differences(&lines(old), &lines(new)) {
        added += difference.new.len() as u32;
        removed += difference.old.len() as u32;
    }
    (added, removed)
}

/// Returns the hunks of a unified diff, without the lines that name the files.
pub fn hunks(old: &[u8], new: &[u8]) -> Vec<u8> {
    let old = lines(old);
    let new = lines(new);
    let mut patch = Vec::new();
    let share_a_hunk = |one: &Difference, next: &Difference| next.old.start - one.old.end <= 2 * CONTEXT;
    for hunk in differences(&old, &new).chunk_by(share_a_hunk) {
        let first = &hunk[0];
        let last = &hunk[hunk.len() - 1];
        let before = CONTEXT.min(first.old.start);
        let after = CONTEXT.min(old.len() - last.old.end);
        let old_span = span(first.old.start - before..last.old.end + after);
        let new_span = span(first.new.start - before..last.new.end + after);
        patch.extend(format!("@@ -{old_span} +{new_span} @@\n").bytes());
        let mut shown_until = first.old.start - before;
        for difference in hunk {
            add_lines(&mut patch, b' ', &old[shown_until..difference.old.start]);
            add_lines(&mut patch, b'-', &old[difference.old.clone()]);
            add_lines(&mut patch, b'+', &new[difference.new.clone()]);
            shown_until = difference.old.end;
        }
        add_lines(&mut patch, b' ', &old[shown_until..shown_until + after]);
    }
    patch
}

/// The lines that a hunk covers on one side, as its header gives them.
fn span(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        length => format!("{},{length}", lines.start + 1),
    }
}

fn add_lines(patch: &mut Vec<u8>, sign: u8, lines: &[&[u8]]) {
    for line in lines {
        patch.push(sign);
        patch.extend_from_slice(line);
        if !line.ends_with(b"\n") {
            patch.extend_from_slice(b"\n\\ No newline at end of file\n");
        }
    }
}
