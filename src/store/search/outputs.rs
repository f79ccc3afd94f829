//! The part of the index that has what commands printed.
//!
//! Output is far longer than all other text, so it has tables of its own, which a search fills only
//! when it needs them.

use std::collections::{BTreeSet, HashMap, HashSet};

use rusqlite::{named_params, params};

use super::fold::fold;
use super::index::{BYTES_PER_TRANSACTION, Index, indexed_form, query_for};
use super::lines::{self, StoredLine};
use super::texts::Filter;
use crate::error::Result;
use crate::model::{EntrySeq, SessionId, Time};
use crate::store::error::StoreError;
use crate::store::{Db, Statements, in_one_view};

/// A long text has nearly any trigram somewhere, so it is indexed in pieces of about this size.
const PIECE_BYTES: usize = 2048;

/// A piece's row is its output's id times this, plus its own number.
const MAX_PIECES: i64 = 1024;

/// Where the store has one output.
pub struct OutputPlace {
    pub session: SessionId,
    pub prompt: Option<u32>,
    /// The entry with the command.
    pub call_entry: EntrySeq,
    /// The entry with the output, which may be the same.
    pub entry: EntrySeq,
    pub created_at: Time,
}

/// Takes one output into the index.
pub type AddOutput<'a> = &'a mut dyn FnMut(&OutputPlace, &str) -> Result<()>;

impl Index {
    /// Adds the new outputs of the sessions that pass `filter`. `read` finds them in a session's lines.
    pub fn catch_up_on_outputs(
        &self,
        store: &Db,
        filter: &Filter,
        progress: impl Fn(u64, u64),
        mut read: impl FnMut(&SessionId, &[StoredLine], AddOutput) -> Result<()>,
    ) -> Result<()> {
        let known: HashMap<SessionId, EntrySeq> =
            self.db.all("SELECT session_id, entry_seq FROM output_progress", [], |row| {
                Ok((row.get("session_id")?, row.get("entry_seq")?))
            })?;
        let grown = in_one_view(store, |store| {
            let mut grown = Vec::new();
            for session in filter.sessions(store)?.into_iter().rev() {
                let newest: Option<EntrySeq> =
                    store.value("SELECT max(seq) FROM entries WHERE session_id = ?", [&session])?;
                if newest > known.get(&session).copied() {
                    grown.push((session, newest));
                }
            }
            Ok(grown)
        })?;
        if grown.is_empty() {
            return Ok(());
        }

        let mut bytes = 0;
        self.db.execute_batch("BEGIN")?;
        for (done, (session, newest)) in (1..).zip(&grown) {
            let known = known.get(session).copied();
            let mut lines = lines::from_turn_of(store, session, known)?;
            lines.retain(|line| Some(line.seq) <= *newest);
            read(session, &lines, &mut |place, text| {
                if Some(place.entry) > known {
                    self.add_output(place, text)?;
                    bytes += text.len();
                }
                Ok(())
            })?;
            let sql = "INSERT OR REPLACE INTO output_progress (session_id, entry_seq) VALUES (?, ?)";
            self.run(sql, params![session, newest])?;
            if bytes > BYTES_PER_TRANSACTION {
                self.db.execute_batch("COMMIT; BEGIN")?;
                bytes = 0;
            }
            progress(done, grown.len() as u64);
        }
        Ok(self.db.execute_batch("COMMIT")?)
    }

    fn add_output(&self, place: &OutputPlace, text: &str) -> Result<()> {
        self.run(
            "INSERT INTO outputs (session_id, prompt_number, call_seq, entry_seq, created_at)
             VALUES (:session, :prompt, :call, :entry, :created_at)",
            named_params! {
                ":session": place.session,
                ":prompt": place.prompt,
                ":call": place.call_entry,
                ":entry": place.entry,
                ":created_at": place.created_at,
            },
        )?;
        let first_row = self.db.last_insert_rowid() * MAX_PIECES;
        for (row, piece) in (first_row..first_row + MAX_PIECES).zip(pieces(&fold(text))) {
            let sql = "INSERT INTO output_trigrams (rowid, text) VALUES (?, ?)";
            self.run(sql, params![row, indexed_form(piece)])?;
        }
        Ok(())
    }

    /// Hands over the outputs that may hold all the folded `words`, the latest first, for as long as
    /// `visit` returns true. There are none if every word is too short for the index.
    pub fn find_outputs(
        &self,
        store: &Db,
        words: &[String],
        filter: &Filter,
        mut visit: impl FnMut(OutputPlace) -> Result<bool>,
    ) -> Result<()> {
        let mut candidates: Option<BTreeSet<i64>> = None;
        // Each word may be in another piece.
        for query in words.chunks(1).filter_map(query_for) {
            let sql = "SELECT rowid / ? FROM output_trigrams(?)";
            let mut found: BTreeSet<i64> = self.db.all(sql, params![MAX_PIECES, query], |row| row.get(0))?;
            if let Some(earlier) = &candidates {
                found.retain(|id| earlier.contains(id));
            }
            if found.is_empty() {
                return Ok(());
            }
            candidates = Some(found);
        }
        let Some(candidates) = candidates else { return Ok(()) };
        let sessions: HashSet<SessionId> = filter.sessions(store)?.into_iter().collect();
        for id in candidates.into_iter().rev() {
            let place = self.place_of(id)?;
            if sessions.contains(&place.session) && filter.covers(place.created_at) && !visit(place)? {
                break;
            }
        }
        Ok(())
    }

    fn place_of(&self, id: i64) -> Result<OutputPlace> {
        let place = self.db.first(
            "SELECT session_id, prompt_number, call_seq, entry_seq, created_at FROM outputs WHERE id = ?",
            [id],
            |row| {
                Ok(OutputPlace {
                    session: row.get("session_id")?,
                    prompt: row.get("prompt_number")?,
                    call_entry: row.get("call_seq")?,
                    entry: row.get("entry_seq")?,
                    created_at: row.get("created_at")?,
                })
            },
        )?;
        Ok(place.ok_or(StoreError::IndexDamaged)?)
    }
}

/// Cuts a text at white space, which no word that is looked for holds.
fn pieces(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let shortest = text.ceil_char_boundary(PIECE_BYTES);
        let end = text[shortest..].find(char::is_whitespace).map_or(text.len(), |space| shortest + space);
        pieces.push(&text[..end]);
        text = &text[end..];
    }
    pieces
}
