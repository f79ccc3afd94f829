use std::collections::HashSet;

use bstr::ByteSlice;

use crate::fuzz;
use crate::model::{BlobId, RelPath, State};
use crate::workspace::patch::{self, Form, Line};
use crate::workspace::text::{self, Side};

const FILES: [&str; 4] = [
    "import os\nimport sys\n\ndef a():\n    return 1\n\ndef b():\n    return 1\n\n\n# 1\n# 2\n# 3\n# 4\nmain()\n",
    "one\r\ntwo\r\n\r\ntwo\r\nthree",
    "--- a\n+++ b\n@@ -1 +1 @@\n}\n}\n}\n\\ No newline\ndiff\n",
    "",
];

/// Applies hunks as strictly as git does. Returns `None` if they do not fit.
fn apply(old: &[u8], hunks: &[u8]) -> Option<Vec<u8>> {
    let old = text::lines(old);
    let mut new: Vec<&[u8]> = Vec::new();
    let mut taken = 0;
    let mut lines = hunks.lines_with_terminator().peekable();
    while let Some(header) = lines.next() {
        let spans = header.to_str().ok()?.strip_circumfix("@@ -", " @@\n")?.split_once(" +")?;
        let range = |span: &str| {
            let (first, count) = span.split_once(',').unwrap_or((span, "1"));
            let (first, count): (usize, usize) = (first.parse().ok()?, count.parse().ok()?);
            let start = if count == 0 { first } else { first - 1 };
            Some(start..start + count)
        };
        let (from, to) = (range(spans.0)?, range(spans.1)?);
        new.extend(old.get(taken..from.start)?);
        taken = from.start;
        while let Some(line) = lines.next_if(|line| line[0] != b'@') {
            let lacks_ending = lines.next_if(|next| next[0] == b'\\').is_some();
            let content = &line[1..line.len() - usize::from(lacks_ending)];
            if line[0] != b'+' {
                old.get(taken).filter(|found| **found == content)?;
                taken += 1;
            }
            if line[0] != b'-' {
                new.push(content);
            }
        }
        if (taken, new.len()) != (from.end, to.end) {
            return None;
        }
    }
    Some([&new, &old[taken..]].concat().concat())
}

#[test]
fn a_patch_turns_the_old_file_into_the_new() {
    fuzz::run("patches", 1_000, |mutator| {
        let old = mutator.text(&FILES).into_bytes();
        let new = mutator.bytes(&old);
        assert_eq!(apply(&old, &text::hunks(&old, &new)).as_ref(), Some(&new));

        let path = RelPath::ROOT.join(&mutator.bytes("src/a b.py"));
        let side = |bytes| patch::Side::new(State::File(0o644, BlobId::Stored(1)), bytes);
        let form = *mutator.pick(&[Form::Readable, Form::Applicable(gix_hash::Kind::Sha1)]);
        let patch = patch::of_file(&path, side(&old), side(&new), form);
        let count = |kind| patch::lines(&patch).filter(|(found, _)| *found == kind).count() as u32;
        assert_eq!((count(Line::Added), count(Line::Removed)), text::count_lines(&old, &new));
    });
}

#[test]
fn a_merge_invents_no_line_and_keeps_each_that_a_side_added() {
    let bare_lines = |bytes: &[u8]| -> HashSet<Vec<u8>> {
        bytes.lines().map(|line| line.trim_end_with(|letter| letter == '\r').to_vec()).collect()
    };
    fuzz::run("merges", 1_000, |mutator| {
        let base = mutator.text(&FILES).into_bytes();
        let (ours, theirs) = (mutator.bytes(&base), mutator.bytes(&base));
        if [&base, &ours, &theirs].iter().any(|bytes| text::is_binary(bytes)) {
            return;
        }
        let merge =
            |ours, theirs, favoured| text::merge(&base, ours, theirs, favoured).map(|merged| merged.bytes);
        for (one, other) in [(&ours, &base), (&base, &ours), (&ours, &ours)] {
            assert_eq!(merge(one, other, None).as_ref(), Some(&ours));
        }
        let either = &bare_lines(&ours) | &bare_lines(&theirs);
        for side in [Side::Ours, Side::Theirs] {
            assert!(bare_lines(&merge(&ours, &theirs, Some(side)).unwrap()).is_subset(&either));
        }
        if let Some(merged) = merge(&ours, &theirs, None) {
            assert!((&either - &bare_lines(&base)).is_subset(&bare_lines(&merged)));
        }
        assert!(either.is_subset(&bare_lines(&text::with_markers(&ours, &theirs, ["ours", "theirs"]))));
    });
}
