//! All of ckpt's SQL.
//!
//! A function that reads takes a [`Db`]. One that writes takes a [`Tx`], which its caller gets from
//! [`Store::write`]. Commits are not synced: a power cut can lose the latest ones, but never
//! damages the store. What must survive goes through [`Store::write_durably`].

pub mod activity;
pub mod bundle;
pub mod changes;
pub mod check;
pub mod checkpoints;
pub mod claims;
mod columns;
pub mod content;
pub mod entries;
mod error;
pub mod foreign;
pub mod fork;
#[cfg(test)]
mod fuzz;
pub mod growth;
pub mod listings;
mod migration_driver;
mod open;
pub mod prompts;
pub mod query;
pub mod reader;
pub mod refs;
pub mod rewinds;
pub mod search;
pub mod sessions;
pub mod snapshots;
pub mod steps;
pub mod transcripts;
pub mod upkeep;
pub mod usage;
pub mod versions;
pub mod wal;
pub mod workspaces;

use std::ops::Deref;
use std::path::PathBuf;

use rusqlite::{OptionalExtension, Params, Row, Transaction, TransactionBehavior, TransactionState};

pub use rusqlite::Connection as Db;

use crate::error::Result;
use crate::fail_point;
use crate::model::{Clock, Time};

/// A write transaction that is open. Only the store makes one, and whatever changes the store takes one.
pub struct Tx<'a> {
    db: &'a Db,
    clock: Clock,
}

impl Deref for Tx<'_> {
    type Target = Db;

    fn deref(&self) -> &Db {
        self.db
    }
}

impl Tx<'_> {
    fn now(&self) -> Time {
        self.clock.now()
    }

    /// Runs a statement that writes, and returns how many rows it changed.
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }
}

/// An open store.
pub struct Store {
    pub db: Db,
    /// The folder that holds the database and its lock files.
    pub dir: PathBuf,
    pub clock: Clock,
}

impl Store {
    /// Runs `action` in one write transaction, which is the caller's if it has one open.
    pub fn write<T>(&self, action: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        if self.db.transaction_state(None::<&str>)? == TransactionState::Write {
            return action(&Tx { db: &self.db, clock: self.clock });
        }
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        upkeep::rewrite::heed(&transaction)?;
        let value = action(&Tx { db: &transaction, clock: self.clock })?;
        fail_point::reach();
        transaction.commit()?;
        fail_point::reach();
        Ok(value)
    }

    /// Like [`Self::write`], but this commit and all before it survive a power cut.
    pub fn write_durably<T>(&self, action: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.db.execute_batch("PRAGMA synchronous = FULL")?;
        let result = self.write(action);
        self.db.execute_batch("PRAGMA synchronous = NORMAL")?;
        result
    }

    /// Runs `action` on one consistent view. It must be brief, as it keeps the WAL from shrinking.
    pub fn read<T>(&self, action: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        in_one_view(&self.db, action)
    }
}

fn in_one_view<T>(db: &Db, action: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
    if !db.is_autocommit() {
        return action(db);
    }
    let _view = Transaction::new_unchecked(db, TransactionBehavior::Deferred)?;
    action(db)
}

/// The shapes of a statement, each prepared once per connection.
trait Statements {
    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>>;

    fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C>;

    /// Hands over each row, without keeping any.
    fn each(
        &self,
        sql: &str,
        params: impl Params,
        visit: impl FnMut(&Row) -> rusqlite::Result<()>,
    ) -> Result<()> {
        self.all(sql, params, visit)
    }

    /// The single value of a query that always yields a row.
    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        let value = self.first(sql, params, |row| row.get(0))?;
        value.ok_or_else(|| rusqlite::Error::QueryReturnedNoRows.into())
    }
}

impl Statements for Db {
    fn first<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        Ok(self.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    fn all<T, C: FromIterator<T>>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<C> {
        Ok(self.prepare_cached(sql)?.query_map(params, read)?.collect::<rusqlite::Result<C>>()?)
    }
}
