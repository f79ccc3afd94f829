//! What SQLite says about one of the store's tables, for work that goes through any table row by row.

use rusqlite::Row;
use rusqlite::types::Value;

use crate::error::Result;
use crate::store::{Db, Statements, Tx};

/// The values that tell one row from the others.
pub type Key = Vec<Value>;

pub struct Table {
    pub name: String,
    /// The columns by which its rows are stored in order.
    key: Vec<String>,
    /// With the rowid, if it has one.
    columns: Vec<String>,
}

impl Table {
    pub fn named(db: &Db, name: &str) -> Result<Self> {
        let names = |sql| db.all::<String, Vec<_>>(sql, [name], |row| row.get(0));
        let mut columns = names("SELECT format('\"%w\"', name) FROM pragma_table_info(?)")?;
        let key = if db.value("SELECT wr FROM pragma_table_list(?) WHERE schema = 'main'", [name])? {
            names("SELECT format('\"%w\"', name) FROM pragma_table_info(?) WHERE pk ORDER BY pk")?
        } else {
            columns.insert(0, "rowid".into());
            vec!["rowid".into()]
        };
        Ok(Self { name: name.to_owned(), key, columns })
    }

    pub fn columns(&self) -> String {
        self.columns.join(", ")
    }

    pub fn key(&self) -> String {
        self.key.join(", ")
    }

    /// The key of a trigger's `old` or `new` row.
    pub fn key_of(&self, row: &str) -> String {
        Vec::from_iter(self.key.iter().map(|column| format!("{row}.{column}"))).join(", ")
    }

    /// A parameter for each value of a key.
    pub fn key_parameters(&self) -> String {
        vec!["?"; self.key.len()].join(", ")
    }

    /// Reads a row that starts with [`Self::key`].
    pub fn read_key(&self, row: &Row) -> rusqlite::Result<Key> {
        (0..self.key.len()).map(|index| row.get(index)).collect()
    }
}

/// Deletes the rows of `table` that have the first `count` keys among those that meet `condition`. Returns how many.
pub fn delete_first(tx: &Tx, table: &str, key: &str, condition: &str, count: u32) -> Result<usize> {
    let first = format!("SELECT {key} FROM {table} WHERE {condition} ORDER BY {key} LIMIT ?");
    // With the LIMIT directly under IN, SQLite scans the whole table for a key of several columns.
    tx.run(&format!("DELETE FROM {table} WHERE ({key}) IN (SELECT * FROM ({first}))"), [count])
}
