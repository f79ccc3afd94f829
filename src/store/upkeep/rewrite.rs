//! Writes every table anew, a few rows at a time, while others go on writing.
//!
//! Nothing less rids the pages of rows that once passed through them. Even with `secure_delete`,
//! SQLite leaves a copy of a row behind when it moves rows between pages. VACUUM would keep all
//! writers out until it is done.
//!
//! So each table in turn gets a *twin*. Its rows are copied there in order, and triggers repeat what
//! others write meanwhile. Then the two trade their pages, and the twin is emptied and dropped.
//! While [`Memo::Rewriting`] is set every writer zeroes the pages that it frees, so no old byte gets
//! into a new page. The real table is whole after each step.

use regex::Regex;
use rusqlite::{params, params_from_iter};

use super::table::{Key, Table, delete_first};
use super::{Memo, space};
use crate::error::Result;
use crate::store::{Db, Statements, Tx};

const TWIN: &str = "rewrite_twin";

/// How many rows are copied or deleted at a time.
const ROWS: u32 = 256;

/// A row of these tables can take megabytes.
const BULKY_TABLES: [&str; 2] = ["frames", "listings"];
const BULKY_ROWS: u32 = 4;

/// A rewrite of the whole store. One that was cut short starts again from the first table.
pub struct Rewrite {
    waiting: Vec<String>,
    stage: Stage,
}

enum Stage {
    /// There is no twin.
    Between,
    /// The twin has the rows up to this key.
    Copying(Table, Option<Key>),
    /// The twin has the old pages, and loses this many rows at a time.
    Emptying(Table, u32),
}

impl Rewrite {
    /// Only removes the twin that an earlier rewrite has left, if there is one.
    pub fn of_no_table(tx: &Tx) -> Result<Self> {
        // Zeroing takes room in the log, and the next rewrite starts from the beginning anyway.
        Memo::Rewriting.clear(tx)?;
        let has_twin = tx.value("SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = ?)", [TWIN])?;
        let stage = if has_twin { cut_loose(tx, BULKY_ROWS)? } else { Stage::Between };
        Ok(Self { waiting: Vec::new(), stage })
    }

    /// There must be no twin.
    pub fn of_all_tables(tx: &Tx) -> Result<Self> {
        Memo::Rewriting.set(tx, true)?;
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*'";
        Ok(Self { waiting: tx.all(sql, [], |row| row.get(0))?, stage: Stage::Between })
    }

    /// Does a little of it. Returns whether there is more to do.
    pub fn advance(&mut self, tx: &Tx) -> Result<bool> {
        // Pages that were freed before the rewrite still hold their bytes, so they go before any is reused.
        if space::shrink(tx)? {
            return Ok(true);
        }
        match &mut self.stage {
            Stage::Between => {
                let Some(name) = self.waiting.pop() else { return Ok(false) };
                let table = Table::named(tx, &name)?;
                make_twin(tx, &table)?;
                self.stage = Stage::Copying(table, None);
            }
            Stage::Copying(table, copied) => {
                *copied = copy_some(tx, table, copied.as_ref())?;
                if copied.is_none() {
                    trade_pages(tx, table)?;
                    self.stage = cut_loose(tx, rows_at_a_time(table))?;
                }
            }
            Stage::Emptying(twin, rows) => {
                if delete_first(tx, TWIN, &twin.key(), "true", *rows)? == 0 {
                    tx.execute_batch(&format!("DROP TABLE {TWIN}"))?;
                    self.stage = Stage::Between;
                }
            }
        }
        Ok(true)
    }
}

/// Has a transaction zero the pages that it frees, if a rewrite is under way.
pub(in crate::store) fn heed(db: &Db) -> Result<()> {
    Ok(db.pragma_update(None, "secure_delete", Memo::Rewriting.is_set(db)?)?)
}

fn rows_at_a_time(table: &Table) -> u32 {
    if BULKY_TABLES.contains(&table.name.as_str()) { BULKY_ROWS } else { ROWS }
}

/// Makes an empty table with the same layout and indexes, and the triggers that keep it up to date.
fn make_twin(tx: &Tx, table: &Table) -> Result<()> {
    // Foreign keys take no part in the layout, and the rows that wait to be deleted must not hold others.
    let foreign_key = r"(,\s*FOREIGN KEY \([^)]*\))? REFERENCES \w+( ON (DELETE|UPDATE) (CASCADE|SET NULL))*";
    let foreign_key = Regex::new(foreign_key).expect("it is valid");
    let definitions: Vec<(String, String)> = tx.all(
        "SELECT name, sql FROM sqlite_schema WHERE tbl_name = ? AND type IN ('table', 'index') AND sql IS NOT NULL
         ORDER BY type = 'index'",
        [&table.name],
        |row| Ok((row.get("name")?, row.get("sql")?)),
    )?;
    for (name, sql) in definitions {
        let head = if name == table.name {
            format!("CREATE TABLE {TWIN}")
        } else {
            let unique = if sql.starts_with("CREATE UNIQUE") { "UNIQUE" } else { "" };
            format!("CREATE {unique} INDEX {} ON {TWIN}", twin_of(table, &name))
        };
        let body = sql.find('(').map_or("", |start| &sql[start..]);
        tx.execute_batch(&format!("{head} {}", foreign_key.replace_all(body, "")))?;
    }

    let name = &table.name;
    let remove_old = format!("DELETE FROM {TWIN} WHERE ({}) = ({})", table.key(), table.key_of("old"));
    let add_new = copy_where(table, &format!("({}) = ({})", table.key(), table.key_of("new")));
    Ok(tx.execute_batch(&format!(
        "CREATE TRIGGER {TWIN}_on_insert AFTER INSERT ON {name} BEGIN {add_new}; END;
         CREATE TRIGGER {TWIN}_on_update AFTER UPDATE ON {name} BEGIN {remove_old}; {add_new}; END;
         CREATE TRIGGER {TWIN}_on_delete AFTER DELETE ON {name} BEGIN {remove_old}; END"
    ))?)
}

/// The twin's name for `table` itself, or for one of its indexes.
fn twin_of(table: &Table, name: &str) -> String {
    if name == table.name {
        return TWIN.to_owned();
    }
    match name.strip_prefix(&format!("sqlite_autoindex_{}", table.name)) {
        Some(number) => format!("sqlite_autoindex_{TWIN}{number}"),
        None => format!("{TWIN}_of_{name}"),
    }
}

fn copy_where(table: &Table, condition: &str) -> String {
    let columns = table.columns();
    format!(
        "INSERT OR REPLACE INTO {TWIN} ({columns}) SELECT {columns} FROM {} WHERE {condition}",
        table.name
    )
}

/// Copies some of the rows that follow `copied`. Returns the key of the last, or `None` if that was all.
fn copy_some(tx: &Tx, table: &Table, copied: Option<&Key>) -> Result<Option<Key>> {
    let (key, parameters) = (table.key(), table.key_parameters());
    let follows = if copied.is_some() { format!("({key}) > ({parameters})") } else { "true".to_owned() };
    let next = format!("{follows} ORDER BY {key} LIMIT");
    let after = || params_from_iter(copied.into_iter().flatten());
    let rows = rows_at_a_time(table);
    tx.run(&copy_where(table, &format!("{next} {rows}")), after())?;
    let last = format!("SELECT {key} FROM {} WHERE {next} 1 OFFSET {}", table.name, rows - 1);
    tx.first(&last, after(), |row| table.read_key(row))
}

/// Gives a table and its indexes the pages of the twin's, and the other way round.
///
/// Renaming cannot do that: indexes keep their names, and a table's definition would change.
fn trade_pages(tx: &Tx, table: &Table) -> Result<()> {
    let roots: Vec<(String, u32)> = tx.all(
        "SELECT name, rootpage FROM sqlite_schema WHERE tbl_name = ? AND rootpage",
        [&table.name],
        |row| Ok((row.get("name")?, row.get("rootpage")?)),
    )?;
    // This changes the schema's version, which makes every other connection read the new roots.
    drop_triggers(tx)?;
    tx.execute_batch("PRAGMA writable_schema = ON")?;
    let traded = roots.iter().try_for_each(|(name, root)| {
        let twin = twin_of(table, name);
        let twins_root: u32 = tx.value("SELECT rootpage FROM sqlite_schema WHERE name = ?", [&twin])?;
        let sql = "UPDATE sqlite_schema SET rootpage = ? WHERE name = ?";
        tx.run(sql, params![twins_root, name])?;
        tx.run(sql, params![root, twin]).map(drop)
    });
    tx.execute_batch("PRAGMA writable_schema = RESET")?;
    traded
}

fn drop_triggers(tx: &Tx) -> Result<()> {
    for event in ["insert", "update", "delete"] {
        tx.execute_batch(&format!("DROP TRIGGER IF EXISTS {TWIN}_on_{event}"))?;
    }
    Ok(())
}

/// Readies the twin for being emptied. Dropping an index is far quicker than deleting from it.
fn cut_loose(tx: &Tx, rows: u32) -> Result<Stage> {
    drop_triggers(tx)?;
    let sql = "SELECT name FROM sqlite_schema WHERE type = 'index' AND tbl_name = ? AND sql IS NOT NULL";
    for index in tx.all::<String, Vec<_>>(sql, [TWIN], |row| row.get(0))? {
        tx.execute_batch(&format!("DROP INDEX {index}"))?;
    }
    Ok(Stage::Emptying(Table::named(tx, TWIN)?, rows))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::Store;
    use crate::sys;

    const TABLES: &str = "
        CREATE TABLE owners (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, text TEXT) STRICT;
        CREATE TABLE pets (
            owner INTEGER REFERENCES owners ON DELETE CASCADE ON UPDATE CASCADE, name TEXT, text TEXT,
            PRIMARY KEY (name, owner)) STRICT, WITHOUT ROWID;
        CREATE INDEX pets_by_owner ON pets (owner) WHERE owner % 2;
        WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2000)
        INSERT INTO owners SELECT n, n, 'first' FROM numbers;
        INSERT INTO pets SELECT id, id % 50, 'first' FROM owners";

    const WRITES: [&str; 8] = [
        "INSERT OR REPLACE INTO owners (name, text) VALUES (?1, ?2)",
        "INSERT INTO owners (name, text) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET text = ?2",
        "INSERT OR IGNORE INTO pets SELECT id, ?2 % 50, ?2 FROM owners WHERE id = ?1",
        "UPDATE OR IGNORE owners SET id = ?2 WHERE id = ?1",
        "UPDATE OR REPLACE owners SET name = ?2 WHERE id = ?1",
        "UPDATE OR REPLACE pets SET name = ?2 % 50, text = ?2 WHERE owner = ?1",
        "UPDATE pets SET text = ?2 WHERE name = ?1 % 50",
        "DELETE FROM owners WHERE id IN (?1, ?2)",
    ];

    fn everything(db: &Db) -> Vec<String> {
        let sql = "SELECT concat_ws(' ', id, name, text) FROM owners
            UNION ALL SELECT concat_ws(' ', owner, name, text) FROM pets
            UNION ALL SELECT concat_ws(' ', name, sql) FROM sqlite_schema
            UNION ALL SELECT concat_ws(' ', name, seq) FROM sqlite_sequence ORDER BY 1";
        db.all(sql, [], |row| row.get(0)).unwrap()
    }

    #[test]
    fn whatever_another_connection_writes_between_any_two_steps_is_kept() {
        let folders = [tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap()];
        let [rewriter, writer, untouched] =
            [0, 0, 1].map(|folder| Store::open(folders[folder].path(), sys::open_private).unwrap());
        for store in [&writer, &untouched] {
            store.db.execute_batch(TABLES).unwrap();
        }
        let mut random = fastrand::Rng::with_seed(1);
        let mut rewrite = rewriter.write(Rewrite::of_all_tables).unwrap();
        while rewriter.write(|tx| rewrite.advance(tx)).unwrap() {
            for sql in WRITES {
                let numbers = [random.u32(..2000), random.u32(..2000)];
                for store in [&writer, &untouched] {
                    store.write(|tx| tx.run(sql, numbers)).unwrap();
                }
            }
        }
        assert_eq!(everything(&writer.db), everything(&untouched.db));
        assert_eq!(writer.db.value::<String>("PRAGMA integrity_check", []).unwrap(), "ok");
    }
}
