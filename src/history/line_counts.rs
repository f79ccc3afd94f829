//! Counts the lines that changes add and remove. The store keeps the counts as a cache.

use rayon::prelude::*;
use serde::Serialize;

use crate::error::Result;
use crate::model::{BlobId, Effect, RelPath, Transition};
use crate::store::{Db, Store, changes, reader};
use crate::workspace::text;

/// How many changed files are compared at a time, which bounds the memory.
const FILES_PER_ROUND: usize = 128;

/// How many counts are cached in one transaction.
const COUNTS_PER_WRITE: usize = 10_000;

/// A larger file's lines are not counted.
pub const MAX_COMPARED_BYTES: usize = 1 << 20;

/// What a turn did to one file.
#[derive(Clone, Debug, Serialize)]
pub struct ChangedFile {
    pub path: RelPath,
    pub change: Effect,
    pub lines_added: u32,
    pub lines_removed: u32,
}

/// A file's old content and its new.
type Sides = (Option<BlobId>, Option<BlobId>);

/// The lines that were added, and those that were removed.
type Count = (u32, u32);

/// Counts the lines that each of `changes`, which all change a file, adds and removes.
pub fn count(store: &Store, changes: &[Transition]) -> Result<Vec<ChangedFile>> {
    let sides: Vec<Sides> = changes.iter().map(|change| (change.old.blob(), change.new.blob())).collect();
    let mut counts: Vec<Option<Count>> =
        store.read(|db| sides.iter().map(|sides| changes::line_count(db, *sides)).collect())?;

    let missing: Vec<usize> = (0..counts.len()).filter(|&index| counts[index].is_none()).collect();
    let mut fresh = Vec::new();
    for round in missing.chunks(FILES_PER_ROUND) {
        let wanted: Vec<Sides> = round.iter().map(|&index| sides[index]).collect();
        let contents = match store.read(|db| read_sides(db, &wanted)) {
            Ok(contents) => contents,
            Err(error) => {
                // Damage is for `check` and for rewinds to report. A list stays usable.
                tracing::warn!(kind = ?error.kind(), "changed lines could not be counted");
                continue;
            }
        };
        let found: Vec<Count> = contents.par_iter().map(|(old, new)| text::count_lines(old, new)).collect();
        for (&index, count) in round.iter().zip(found) {
            counts[index] = Some(count);
            fresh.push((sides[index], count));
        }
    }
    cache(store, &fresh);

    let mut files = Vec::new();
    for (change, count) in changes.iter().zip(counts) {
        if let Some(effect) = change.effect() {
            let (lines_added, lines_removed) = count.unwrap_or_default();
            files.push(ChangedFile { path: change.path.clone(), change: effect, lines_added, lines_removed });
        }
    }
    Ok(files)
}

/// Like [`count`] for each of several lists, but in one go.
pub fn count_each(store: &Store, lists: &[Vec<Transition>]) -> Result<Vec<Vec<ChangedFile>>> {
    let mut counted = count(store, &lists.concat())?.into_iter();
    Ok(lists.iter().map(|list| counted.by_ref().take(list.len()).collect()).collect())
}

/// Returns the old and the new bytes of each file. Both are empty if either is too large.
fn read_sides(db: &Db, files: &[Sides]) -> Result<Vec<(Vec<u8>, Vec<u8>)>> {
    let is_small = |blob| reader::place(db, blob).is_ok_and(|place| place.size <= MAX_COMPARED_BYTES);
    let mut compared = Vec::new();
    for &(old, new) in files {
        let fits = old.is_none_or(is_small) && new.is_none_or(is_small);
        compared.push(if fits { [old, new] } else { [None, None] });
    }
    let blobs: Vec<BlobId> = compared.iter().flatten().flatten().copied().collect();
    let mut contents = reader::get_all(db, &blobs)?.into_iter();
    let mut content_of = |side: Option<BlobId>| match side {
        Some(_) => contents.next().unwrap_or_default(),
        None => Vec::new(),
    };
    Ok(compared.into_iter().map(|[old, new]| (content_of(old), content_of(new))).collect())
}

fn cache(store: &Store, counts: &[(Sides, Count)]) {
    for batch in counts.chunks(COUNTS_PER_WRITE) {
        // A read-only store does without.
        let _ = store.write(|tx| {
            for &(sides, count) in batch {
                changes::save_line_count(tx, sides, count)?;
            }
            Ok(())
        });
    }
}
