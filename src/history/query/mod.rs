//! Answers the user's own SQL.

mod encoding;
mod spool;

pub use spool::Rows;

use crate::base::Base;
use crate::error::Result;
use crate::store::query::schema::{self, Table};
use crate::store::query::{Query, Value};
use crate::workspace::text;

/// Runs people's SQL, which can only read.
pub struct Querier<'a> {
    base: &'a Base,
}

impl<'a> Querier<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Checks a query, which can then say what parameters it needs.
    pub fn prepare(&self, sql: &str) -> Result<Query> {
        Query::new(&self.base.store.dir, sql, diff)
    }

    /// Starts a query, with a value for each of its parameters.
    pub fn run(&self, query: Query, values: Vec<Value>) -> Result<Rows> {
        Rows::start(query, values, self.base.store.dir.clone())
    }

    /// Describes the tables that queries may rely on.
    pub fn public_schema(&self) -> Result<Vec<Table>> {
        schema::public(&self.base.store.db)
    }
}

fn diff(old: &[u8], new: &[u8]) -> Vec<u8> {
    if old != new && (text::is_binary(old) || text::is_binary(new)) {
        return b"Binary files differ\n".to_vec();
    }
    text::hunks(old, new)
}
