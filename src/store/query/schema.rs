//! The part of the schema that people's queries may rely on.

use serde::Serialize;

use crate::error::Result;
use crate::store::{Db, Statements};

const PUBLIC: [&str; 10] = [
    "workspaces",
    "sessions",
    "prompts",
    "messages",
    "tool_calls",
    "file_changes",
    "checkpoints",
    "checkpoint_files",
    "rewinds",
    "blobs",
];

/// A public table or view.
#[derive(Serialize)]
pub struct Table {
    pub name: &'static str,
    pub comment: String,
    pub columns: Vec<Column>,
    /// The statement that made it, comments included.
    pub sql: String,
}

#[derive(Serialize)]
pub struct Column {
    pub name: String,
    pub comment: String,
}

/// Describes each public table, from the comments that SQLite keeps with it.
pub fn public(db: &Db) -> Result<Vec<Table>> {
    let describe = |name| {
        let sql: String = db.value("SELECT sql FROM sqlite_schema WHERE name = ?", [name])?;
        // The line that starts with `word`; the table's own starts with the comment.
        let comment = |word: &str| {
            let line = sql.lines().find(|line| line.trim_start().split([' ', ',']).next() == Some(word));
            line.and_then(|line| line.split_once("-- ")).map_or("", |(_, comment)| comment).to_owned()
        };
        let columns = db.all("SELECT name FROM pragma_table_info(?)", [name], |row| {
            row.get(0).map(|name: String| Column { comment: comment(&name), name })
        })?;
        Ok(Table { name, comment: comment("--"), columns, sql })
    };
    PUBLIC.into_iter().map(describe).collect()
}
