//! Answers the user's own SQL.

mod spool;

pub use spool::Rows;

use crate::base::Ckpt;
use crate::error::Result;
use crate::store::query::schema::{self, Table};
use crate::store::query::{Query, Value};
use crate::workspace::text;

impl Ckpt {
    /// Checks a query, which can then say what parameters it needs.
    pub(crate) fn prepare_query(&self, sql: &str) -> Result<Query> {
        // What is stored can be asked about even if nothing can be added to it.
        let _ = self.catch_up_on_all();
        Query::new(&self.store.dir, sql, diff)
    }

    /// Starts a query, with a value for each of its parameters.
    pub(crate) fn run_query(&self, query: Query, values: Vec<Value>) -> Result<Rows> {
        Rows::start(query, values, self.store.dir.clone())
    }

    /// Describes the tables that queries may rely on.
    pub(crate) fn public_schema(&self) -> Result<Vec<Table>> {
        schema::public(&self.store.db)
    }
}

fn diff(old: &[u8], new: &[u8]) -> Vec<u8> {
    if old != new && (text::is_binary(old) || text::is_binary(new)) {
        return b"Binary files differ\n".to_vec();
    }
    text::hunks(old, new)
}
