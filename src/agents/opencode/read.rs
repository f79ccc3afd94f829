//! Reads a session's messages from OpenCode's database.
//!
//! Its own undo deletes the last of them. The conversation then goes on from the last that is left.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::database::{Database, Row};
use super::describe::{created_at, is_compaction, is_unfinished, keys_of, lines_of, usage};
use crate::agents::Batch;
use crate::agents::json::string;
use crate::agents::jsonl::{self, BATCH_BYTES};
use crate::error::Result;
use crate::model::Item;

/// Where reading goes on, and what it has to remember.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// The place and the id of the last message that was read.
    last: Option<(i64, String)>,
    /// The model is waiting for its calls' results, so a prompt joins the running turn.
    is_in_turn: bool,
    /// Its subagents' requests are counted up to this time.
    counted_until: i64,
}

/// The database that a transcript's path leads into, and the session's id there.
pub fn open(path: &Path) -> Result<Option<(Database, &str)>> {
    let (Some(file), Some(id)) = (path.parent(), path.file_name().and_then(|name| name.to_str())) else {
        return Ok(None);
    };
    Ok(Database::open(file)?.map(|database| (database, id)))
}

impl Cursor {
    /// The end of a new session.
    pub fn after(last: Option<Row>) -> Self {
        Self { last: last.as_ref().map(place_of), ..Self::default() }
    }

    /// Whether the database still has all that was read.
    pub fn holds_in(&self, database: &Database) -> Result<bool> {
        self.last.as_ref().map_or(Ok(true), |(_, id)| database.has_message(id))
    }

    fn seq(&self) -> i64 {
        self.last.as_ref().map_or(i64::MIN, |(seq, _)| *seq)
    }

    fn add(&mut self, row: &Row, database: &Database, session: &str, items: &mut Vec<Item>) -> Result<()> {
        let message = &row.message;
        if is_compaction(message) {
            items.push(Item::Compact);
        }
        items.extend(lines_of(message, self.is_in_turn).into_iter().map(Box::new).map(Item::Line));
        items.extend(usage(message).map(Item::Usage));
        if is_compaction(message)
            && let Some(first) = message["metadata"]["keepID"].as_str()
        {
            let mut kept = database.messages_from(session, first, row.seq)?;
            kept.retain(|kept| kept.message["type"] != "compaction");
            let keys = kept.iter().flat_map(|kept| keys_of(&kept.message)).collect();
            items.push(Item::Keep { keys, moves_keys: false });
            items.extend(keys_of(message).into_iter().map(Item::Name));
        }
        match message["type"].as_str() {
            Some("assistant") => self.is_in_turn = message["finish"] == "tool-calls",
            Some("idle") => {
                self.is_in_turn = false;
                let subagents =
                    database.subagents_messages(session, self.counted_until, created_at(message))?;
                items.extend(subagents.iter().filter_map(|row| usage(&row.message)).map(Item::Usage));
                self.counted_until = created_at(message);
            }
            _ => {}
        }
        self.last = Some(place_of(row));
        Ok(())
    }
}

fn place_of(row: &Row) -> (i64, String) {
    (row.seq, string(&row.message["id"]).unwrap_or_default())
}

pub fn batch(path: &Path, cursor: Option<&str>) -> Result<Option<Batch>> {
    let Some((database, id)) = open(path)? else { return Ok(None) };
    let Some(session) = database.session(id)? else { return Ok(None) };
    let mut cursor: Cursor = jsonl::parse_cursor(cursor);
    let mut items = Vec::new();
    if !cursor.holds_in(&database)? {
        let last_left = database.message_up_to(id, cursor.seq())?;
        items.push(
            last_left.as_ref().and_then(|row| keys_of(&row.message).pop()).map_or(Item::Root, Item::After),
        );
        cursor = Cursor { counted_until: cursor.counted_until, ..Cursor::after(last_left) };
    }
    let mut bytes = 0;
    for row in database.messages_after(id, cursor.seq(), BATCH_BYTES as usize)? {
        if is_unfinished(&row.message) && !database.has_gone_on_after(id, row.seq)? {
            break;
        }
        bytes += row.bytes as u64;
        cursor.add(&row, &database, id, &mut items)?;
    }
    if items.is_empty() {
        return Ok(None);
    }
    let cursor = serde_json::to_string(&cursor)?;
    Ok(Some(Batch { items, title: session.title, cursor, more: bytes >= BATCH_BYTES, skipped: 0 }))
}
