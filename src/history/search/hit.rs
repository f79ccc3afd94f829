//! Says where a match is, and how to get back to it.

use serde::Serialize;

use super::ranking::Match;
use crate::error::Result;
use crate::model::{Session, SessionId, Step, Time};
use crate::store::search::{self, Kind};
use crate::store::{Db, prompts, sessions};

/// How to get to a conversation that holds a text.
pub enum WayBack {
    /// Resume its session.
    Resume,
    /// A rewind has left it behind, so fork its session at this checkpoint.
    ForkAt(u32),
    /// The agent's own rewind has, and no checkpoint holds it.
    None,
}

/// A text that holds all the words.
#[derive(Serialize)]
pub struct Hit {
    #[serde(skip)]
    pub session: Session,
    /// Its turn; `None` before the first prompt.
    pub checkpoint: Option<u32>,
    pub step: Option<u32>,
    pub kind: Kind,
    pub text: String,
    pub created_at: Time,
    /// False if a rewind has abandoned its turn.
    pub active: bool,
    /// The forks that hold a copy.
    pub also_in: Vec<SessionId>,
    #[serde(skip)]
    pub way_back: WayBack,
}

impl Hit {
    pub(super) fn new(db: &Db, found: Match) -> Result<Self> {
        let mut holders = holders_of(db, &found)?;
        let session = holders.remove(0);
        let prompt = match found.prompt {
            Some(number) => prompts::get(db, &session.id, number)?,
            None => None,
        };
        let active = prompt.as_ref().is_none_or(|prompt| prompt.active || prompt.awaited);
        // A command's entry is the one before it, which may be before its prompt's.
        let entry = found.entries[&session.id].max(prompt.and_then(|prompt| prompt.entry));
        let checkpoint = match entry {
            Some(entry) => search::checkpoint_holding(
                db,
                &session.id,
                entry,
                found.prompt.unwrap_or(Step::BEFORE_ANY_PROMPT),
            )?,
            None => None,
        };
        let way_back = match checkpoint {
            Some(checkpoint) if !active || checkpoint.is_before_rewind => WayBack::ForkAt(checkpoint.number),
            _ if active => WayBack::Resume,
            _ => WayBack::None,
        };
        Ok(Self {
            session,
            checkpoint: found.prompt,
            step: found.step,
            kind: found.kind,
            text: found.text,
            created_at: found.created_at,
            active,
            way_back,
            also_in: holders.into_iter().map(|fork| fork.id).collect(),
        })
    }
}

/// Returns the sessions that hold a match, starting with the one where it was written.
fn holders_of(db: &Db, found: &Match) -> Result<Vec<Session>> {
    let mut holders = Vec::new();
    for id in found.entries.keys() {
        holders.push(sessions::get(db, id)?);
    }
    holders.sort_by_key(|session| {
        let is_copy = session.parent.as_ref().is_some_and(|parent| found.entries.contains_key(parent));
        (is_copy, session.created_at, session.id.clone())
    });
    Ok(holders)
}
