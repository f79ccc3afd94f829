//! A database that was restored while it was open differs from its old version in the counters of its header.

use super::TakeBack;
use super::history::History;
use crate::error::Result;
use crate::model::{BlobId, Source, State};
use crate::store::{Db, foreign, reader};
use crate::workspace::read::sqlite::{self, HEADER_BYTES};

impl TakeBack<'_> {
    /// Whether an earlier rewind has given a database the very pages that this one would.
    pub(super) fn is_database_back_already(&self, history: &History) -> Result<bool> {
        let (Some(State::File(goal_mode, goal)), State::File(mode, now)) = (history.goal(), history.now)
        else {
            return Ok(false);
        };
        let is_as_a_rewind_left_it = history.last().owner.source == Source::Rewind;
        if !is_as_a_rewind_left_it
            || goal == now
            || goal_mode != mode
            || goal.is_unsaved()
            || now.is_unsaved()
        {
            return Ok(false);
        }
        differ_only_in_counters(self.view.db, goal, now)
    }
}

fn differ_only_in_counters(db: &Db, one: BlobId, other: BlobId) -> Result<bool> {
    if reader::place(db, one)?.size != reader::place(db, other)?.size {
        return Ok(false);
    }
    let (Some(one_header), Some(other_header)) = (header_of(db, one)?, header_of(db, other)?) else {
        return Ok(false);
    };
    let with_other_counters = |header| foreign::header_after_overwrite(header, &other_header);
    Ok(with_other_counters(&one_header) == with_other_counters(&other_header)
        && hash_after_header(db, one)? == hash_after_header(db, other)?)
}

fn header_of(db: &Db, blob: BlobId) -> Result<Option<sqlite::Header>> {
    let start = reader::beginning(db, blob)?;
    Ok(if sqlite::starts_a_database(&start) { start.first_chunk().copied() } else { None })
}

fn hash_after_header(db: &Db, database: BlobId) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    hasher.update(&reader::beginning(db, database)?[HEADER_BYTES..]);
    let mut cache = reader::Cache::default();
    for chunk in reader::chunks_of(db, database)?.into_iter().skip(1) {
        hasher.update(&cache.get_or_empty(db, Some(chunk))?);
    }
    Ok(hasher.finalize())
}
