//! The index of prompts, replies, summaries and commands.
//!
//! It only narrows a search down. It holds no text, and whoever searches checks each candidate's
//! real text, so what was deleted is never found although its pieces stay in the index for a while.
//! Recording never touches it: [`extend`] catches up when someone searches.

mod find;
pub mod grams;

use std::collections::HashMap;

use rusqlite::params;

pub use find::{Filter, Found, Kind, find};

use super::{Db, Statements};
use crate::error::Result;

/// About as much text as one transaction indexes in 100 ms. Each row counts for a little more.
const BYTES_PER_TRANSACTION: usize = 768 << 10;
const BYTES_PER_ROW: usize = 48;

/// At most this many of a turn's steps share one row of the index.
const STEPS_PER_ROW: usize = 32;

/// The tags that follow a row's pieces, so that a filter narrows a search down as words do.
#[derive(Clone, Copy)]
enum Tag<'a> {
    Workspace(i64),
    Agent(&'a str),
    Session(&'a str),
    /// Days since 1970.
    Day(i64),
}

impl std::fmt::Display for Tag<'_> {
    /// No piece holds a section sign.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (letter, name) = match self {
            Self::Workspace(id) => return write!(f, "§w{id}"),
            Self::Day(day) => return write!(f, "§d{}", day.max(&0)),
            Self::Agent(name) => ('a', name),
            Self::Session(id) => ('s', id),
        };
        write!(f, "§{letter}")?;
        name.bytes().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

/// The day of a row. One from the future counts as today's, so that the days to ask for have an end.
macro_rules! day {
    () => {
        "coalesce(min(unixepoch(created_at), unixepoch()) / 86400, 0)"
    };
}

/// Returns how many messages the index has yet to look at, or `None` if it is complete.
pub fn backlog(db: &Db) -> Result<Option<u64>> {
    let sql =
        "SELECT coalesce(max(id), 0) - coalesce((SELECT last_message FROM search_progress), 0) FROM messages";
    let messages = db.value::<i64>(sql, [])?.max(0).cast_unsigned();
    Ok((messages > 0 || !sessions_with_new_steps(db)?.is_empty()).then_some(messages))
}

/// Adds one transaction's worth to the index. Returns whether more remains.
pub fn extend(db: &Db) -> Result<bool> {
    let progress = db.first("SELECT last_message, last_row FROM search_progress", [], |row| {
        Ok((row.get(0)?, row.get(1)?))
    })?;
    let (last_message, last_row) = progress.map_or_else(|| clear(db).map(|()| (0, 0)), Ok)?;
    let mut batch = Batch { db, last_message, last_row, bytes: 0, sessions: HashMap::new() };
    // Steps go in right after their session's messages, so that the rows are roughly in order of time.
    let sql = "SELECT session_id FROM search_sessions WHERE last_active_at IS NULL";
    batch.add_steps(&db.all::<_, Vec<_>>(sql, [], |row| row.get(0))?)?;
    batch.add_messages()?;
    batch.save()?;
    if !batch.is_full() {
        batch.add_steps(&sessions_with_new_steps(db)?)?;
        batch.save()?;
    }
    Ok(batch.is_full())
}

/// Takes deleted messages out of the index. With `for_good`, no trace of changed or deleted text stays in it.
///
/// The FTS5 that a stock sqlite3 can read deletes no row without its text. So the index is emptied,
/// to be built again by the next search: for good, or once a quarter of it is of deleted sessions.
pub fn prune(db: &Db, for_good: bool) -> Result<()> {
    let sql =
        "SELECT (SELECT total(row_count) FROM search_sessions) < 0.75 * total(last_row) FROM search_progress";
    if for_good || db.value(sql, [])? { clear(db) } else { Ok(()) }
}

fn clear(db: &Db) -> Result<()> {
    Ok(db.execute_batch(
        "INSERT INTO search_index (search_index) VALUES ('delete-all');
         DELETE FROM search_rows; DELETE FROM search_sessions; DELETE FROM search_progress;
         INSERT INTO search_progress VALUES (0, 0)",
    )?)
}

/// A step comes with a message or with an event, and either leaves its session's mark behind.
fn sessions_with_new_steps(db: &Db) -> Result<Vec<String>> {
    db.all(
        "SELECT id FROM sessions s LEFT JOIN search_sessions i ON i.session_id = s.id
         WHERE i.last_active_at IS NOT s.last_active_at ORDER BY s.last_active_at",
        [],
        |row| row.get(0),
    )
}

/// What one transaction adds.
struct Batch<'a> {
    db: &'a Db,
    last_message: i64,
    last_row: i64,
    bytes: usize,
    sessions: HashMap<String, Touched>,
}

/// What a batch has done for one session.
struct Touched {
    tags: String,
    rows: i64,
    has_all_steps: bool,
}

struct NewStep {
    prompt: u32,
    step: u32,
    day: i64,
    summary: String,
}

impl Batch<'_> {
    fn is_full(&self) -> bool {
        self.bytes >= BYTES_PER_TRANSACTION
    }

    fn touch(&mut self, session: &str) -> Result<&mut Touched> {
        use std::collections::hash_map::Entry;
        Ok(match self.sessions.entry(session.to_owned()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => {
                let tags = self.db.first(
                    "SELECT workspace_id, agent FROM sessions WHERE id = ?",
                    [session],
                    |row| {
                        let (workspace, agent) =
                            (Tag::Workspace(row.get(0)?), Tag::Agent(row.get_ref(1)?.as_str()?));
                        Ok(format!("{workspace} {agent} {} ", Tag::Session(session)))
                    },
                )?;
                slot.insert(Touched { tags: tags.unwrap_or_default(), rows: 0, has_all_steps: false })
            }
        })
    }

    /// Indexes `texts` as one row, and returns its id.
    fn add_row<'t>(&mut self, session: &str, day: i64, texts: impl Iterator<Item = &'t str>) -> Result<i64> {
        let touched = self.touch(session)?;
        touched.rows += 1;
        let mut pieces = format!("{}{} ", touched.tags, Tag::Day(day));
        for text in texts {
            grams::append(text, &mut pieces);
            self.bytes += text.len() + BYTES_PER_ROW;
        }
        self.last_row += 1;
        self.db
            .run("INSERT INTO search_index (rowid, grams) VALUES (?, ?)", params![self.last_row, pieces])?;
        Ok(self.last_row)
    }

    fn add_messages(&mut self) -> Result<()> {
        let mut statement = self.db.prepare_cached(concat!(
            "SELECT id, session_id, iif(role = 'tool' OR copied, NULL, text), ",
            day!(),
            " FROM messages WHERE id > ? ORDER BY id"
        ))?;
        let mut rows = statement.query([self.last_message])?;
        while !self.is_full()
            && let Some(row) = rows.next()?
        {
            let (id, session, text): (i64, String, Option<String>) = (row.get(0)?, row.get(1)?, row.get(2)?);
            self.touch(&session)?.has_all_steps = false;
            (self.last_message, self.bytes) = (id, self.bytes + BYTES_PER_ROW / 4);
            if let Some(text) = text {
                let added = self.add_row(&session, row.get(3)?, [&text[..]].into_iter())?;
                self.db.run("INSERT INTO search_rows (id, message_id) VALUES (?, ?)", [added, id])?;
            }
        }
        Ok(())
    }

    fn add_steps(&mut self, sessions: &[String]) -> Result<()> {
        for session in sessions {
            let steps: Vec<NewStep> = self.db.all(
                concat!(
                    "SELECT prompt_number, step, ",
                    day!(),
                    ", summary FROM steps s WHERE session_id = ?1 AND NOT EXISTS (SELECT 1 FROM search_rows r
                        WHERE r.session_id = ?1 AND r.prompt_number = s.prompt_number AND last_step >= step)
                     ORDER BY 1, 2"
                ),
                [session],
                |row| {
                    Ok(NewStep {
                        prompt: row.get(0)?,
                        step: row.get(1)?,
                        day: row.get(2)?,
                        summary: row.get(3)?,
                    })
                },
            )?;
            let turns = steps.chunk_by(|a, b| (a.prompt, a.day) == (b.prompt, b.day));
            for steps in turns.flat_map(|turn| turn.chunks(STEPS_PER_ROW)) {
                if self.is_full() {
                    return Ok(());
                }
                let (first, last) = (&steps[0], &steps[steps.len() - 1]);
                let added = self.add_row(session, first.day, steps.iter().map(|step| &step.summary[..]))?;
                self.db.run(
                    "INSERT INTO search_rows VALUES (?, NULL, ?, ?, ?, ?)",
                    params![added, session, first.prompt, first.step, last.step],
                )?;
            }
            self.touch(session)?.has_all_steps = true;
        }
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        for (session, touched) in self.sessions.drain() {
            self.db.run(
                "INSERT INTO search_sessions SELECT id, ?2, iif(?3, last_active_at, NULL) FROM sessions WHERE id = ?1
                 ON CONFLICT DO UPDATE SET row_count = row_count + ?2, last_active_at = excluded.last_active_at",
                params![session, touched.rows, touched.has_all_steps],
            )?;
        }
        let sql = "UPDATE search_progress SET last_message = ?, last_row = ?";
        self.db.run(sql, [self.last_message, self.last_row]).map(drop)
    }
}
