//! Lists the texts that a search has to look at.

use rusqlite::{Params, params};
use serde::Serialize;

use super::{Tag, grams};
use crate::error::Result;
use crate::model::{Role, Time};
use crate::store::{Db, Statements};

/// A date further back is only checked row by row.
const MAX_DAY_TAGS: i64 = 400;

/// Where and when to search.
#[derive(Default)]
pub struct Filter {
    pub workspace: Option<i64>,
    pub agent: Option<String>,
    pub session: Option<String>,
    pub since: Option<Time>,
    /// The first moment that is too late.
    pub before: Option<Time>,
}

/// What a text is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Prompt,
    Reply,
    Summary,
    Command,
}

/// A text that may be what is looked for.
pub struct Found<'a> {
    pub session: &'a str,
    pub prompt: Option<u32>,
    pub step: Option<u32>,
    pub kind: Kind,
    pub created_at: Time,
    pub text: &'a str,
}

/// The columns that [`Reader::read`] takes.
macro_rules! select_messages {
    ($rest:literal) => {
        concat!(
            "SELECT session_id, prompt_number, NULL, role, created_at, text FROM messages
             WHERE role != 'tool' AND NOT copied AND ",
            $rest
        )
    };
}

macro_rules! select_steps {
    ($rest:literal) => {
        concat!(
            "SELECT session_id, prompt_number, step, 'tool', created_at, summary FROM steps WHERE ",
            $rest
        )
    };
}

/// Hands over each text that passes `filter` and may hold all the folded `words`, the latest
/// first, for as long as `visit` returns true. Without `use_index`, or without a word that is
/// long enough for it, that is every text.
pub fn find(
    db: &Db,
    words: &[String],
    filter: &Filter,
    use_index: bool,
    visit: impl FnMut(Found) -> bool,
) -> Result<()> {
    let mut reader = Reader { db, filter, visit };
    let terms = grams::terms(words);
    if use_index && !terms.is_empty() { reader.look_up(terms) } else { reader.read_all() }
}

struct Reader<'a, V> {
    db: &'a Db,
    filter: &'a Filter,
    visit: V,
}

impl<V: FnMut(Found) -> bool> Reader<'_, V> {
    fn look_up(&mut self, terms: Vec<String>) -> Result<()> {
        let mut statement = self.db.prepare(
            "SELECT message_id, session_id, prompt_number, first_step, last_step
             FROM search_index(?) i CROSS JOIN search_rows r ON r.id = i.rowid ORDER BY i.rowid DESC",
        )?;
        let mut rows = statement.query([self.expression(terms)?])?;
        while let Some(row) = rows.next()? {
            let goes_on = match row.get::<_, Option<i64>>(0)? {
                Some(message) => self.read(select_messages!("id = ?"), [message])?,
                None => self.read(
                    select_steps!("session_id = ? AND prompt_number = ? AND step BETWEEN ? AND ?"),
                    (
                        row.get::<_, String>(1)?,
                        row.get::<_, u32>(2)?,
                        row.get::<_, u32>(3)?,
                        row.get::<_, u32>(4)?,
                    ),
                )?,
            };
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// Adds the filter's tags to the words' `terms`.
    fn expression(&self, mut terms: Vec<String>) -> Result<String> {
        let Filter { workspace, agent, session, since, before } = self.filter;
        let tags = [
            workspace.map(Tag::Workspace),
            agent.as_deref().map(Tag::Agent),
            session.as_deref().map(Tag::Session),
        ];
        terms.extend(tags.into_iter().flatten().map(|tag| format!("\"{tag}\"")));
        let day = |time: Time| self.db.value::<i64>("SELECT coalesce(unixepoch(?) / 86400, 0)", [time]);
        let today = day(Time::now())?;
        let any_day = |first: i64| {
            let tags = (first..=today).map(|day| format!("\"{}\"", Tag::Day(day)));
            (0..MAX_DAY_TAGS).contains(&(today - first)).then(|| tags.collect::<Vec<_>>().join(" OR "))
        };
        terms.extend(since.map(day).transpose()?.and_then(any_day).map(|days| format!("({days})")));
        let too_late = before.map(day).transpose()?.and_then(|day| any_day(day + 1));
        Ok(format!(
            "({}){}",
            terms.join(" AND "),
            too_late.map(|days| format!(" NOT ({days})")).unwrap_or_default()
        ))
    }

    fn read_all(&mut self) -> Result<()> {
        let Filter { workspace, agent, session, .. } = self.filter;
        let sessions: Vec<String> = self.db.all(
            "SELECT id FROM sessions
             WHERE coalesce(workspace_id = ?, 1) AND coalesce(agent = ?, 1) AND coalesce(id = ?, 1)
             ORDER BY last_active_at DESC",
            params![workspace, agent, session],
            |row| row.get(0),
        )?;
        for session in &sessions {
            if !(self.read(select_messages!("session_id = ? ORDER BY seq DESC"), [session])?
                && self.read(select_steps!("session_id = ? ORDER BY prompt_number DESC, step"), [session])?)
            {
                break;
            }
        }
        Ok(())
    }

    /// Visits the rows of a query, and returns whether more are wanted.
    fn read(&mut self, sql: &str, params: impl Params) -> Result<bool> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            let text = |index| rusqlite::Result::<&str>::Ok(row.get_ref(index)?.as_str()?);
            let created_at: Time = row.get(4)?;
            if Some(created_at) < self.filter.since || self.filter.before.is_some_and(|end| created_at >= end)
            {
                continue;
            }
            let kind = match row.get(3)? {
                Role::User => Kind::Prompt,
                Role::Assistant => Kind::Reply,
                Role::Summary => Kind::Summary,
                Role::Tool => Kind::Command,
            };
            // Steps before the first prompt are filed under 0.
            let prompt = row.get::<_, Option<u32>>(1)?.filter(|number| *number > 0);
            if !(self.visit)(Found {
                session: text(0)?,
                prompt,
                step: row.get(2)?,
                kind,
                created_at,
                text: text(5)?,
            }) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
