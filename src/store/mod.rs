//! All of ckpt's SQL.
//!
//! Queries take a connection and leave the transaction to the caller, who gets one from
//! [`Store::write`]. Commits are not synced: a power cut can lose the latest ones, but never
//! damages the store. What must survive goes through [`Store::write_durably`].

pub mod bundle;
pub mod changes;
pub mod check;
pub mod checkpoints;
pub mod claims;
mod columns;
pub mod content;
pub mod entries;
pub mod fork;
pub mod listings;
mod open;
pub mod prompts;
pub mod query;
pub mod reader;
pub mod rewinds;
pub mod search;
pub mod sessions;
pub mod snapshots;
pub mod steps;
pub mod transcripts;
pub mod upkeep;
pub mod versions;
pub mod wal;
pub mod workspaces;

use std::path::PathBuf;

use rusqlite::{OptionalExtension, Params, Row, Transaction, TransactionBehavior, TransactionState};

pub use rusqlite::Connection as Db;

use crate::error::Result;
use crate::fail_point;

/// A write transaction. Whatever changes the store takes one.
pub type Tx = Db;

/// An open store.
pub struct Store {
    pub db: Db,
    /// The folder that holds the database and its lock files.
    pub dir: PathBuf,
}

impl Store {
    /// Runs `work` in one write transaction, which is the caller's if it has one open.
    pub fn write<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        if self.db.transaction_state(None::<&str>)? == TransactionState::Write {
            return work(&self.db);
        }
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let value = work(&transaction)?;
        fail_point::reach();
        transaction.commit()?;
        fail_point::reach();
        Ok(value)
    }

    /// Like [`Self::write`], but this commit and all before it survive a power cut.
    pub fn write_durably<T>(&self, work: impl FnOnce(&Tx) -> Result<T>) -> Result<T> {
        self.db.execute_batch("PRAGMA synchronous = FULL")?;
        let result = self.write(work);
        self.db.execute_batch("PRAGMA synchronous = NORMAL")?;
        result
    }

    /// Runs `work` on one consistent view. It must be brief, as it keeps the WAL from shrinking.
    pub fn read<T>(&self, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
        in_one_view(&self.db, work)
    }
}

fn in_one_view<T>(db: &Db, work: impl FnOnce(&Db) -> Result<T>) -> Result<T> {
    let begin = || Transaction::new_unchecked(db, TransactionBehavior::Deferred);
    let _view = db.is_autocommit().then(begin).transpose()?;
    work(db)
}

/// The three shapes of a statement, each prepared once per connection.
trait Statements {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize>;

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

    /// The single value of a query that always yields a row.
    fn value<T: rusqlite::types::FromSql>(&self, sql: &str, params: impl Params) -> Result<T> {
        let value = self.first(sql, params, |row| row.get(0))?;
        value.ok_or_else(|| rusqlite::Error::QueryReturnedNoRows.into())
    }
}

impl Statements for Db {
    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.prepare_cached(sql)?.execute(params)?)
    }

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
