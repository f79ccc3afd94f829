//! Lets refinery migrate a connection. Its own driver takes only an older rusqlite, and brings a URL parser along.

use std::time::SystemTime;

use refinery::Migration;
use refinery_core::traits::sync::{Migrate, Query, Transaction};
use rusqlite::types::FromSqlError;

use super::Db;

pub struct MigrationDriver<'a>(pub &'a mut Db);

impl Transaction for MigrationDriver<'_> {
    type Error = rusqlite::Error;

    fn execute<'a, Scripts: Iterator<Item = &'a str>>(
        &mut self,
        scripts: Scripts,
    ) -> rusqlite::Result<usize> {
        let transaction = self.0.transaction()?;
        let mut count = 0;
        for script in scripts {
            transaction.execute_batch(script)?;
            count += 1;
        }
        transaction.commit()?;
        Ok(count)
    }
}

impl Query<Vec<Migration>> for MigrationDriver<'_> {
    fn query(&mut self, sql: &str) -> rusqlite::Result<Vec<Migration>> {
        self.0.prepare(sql)?.query_map([], applied_migration)?.collect()
    }
}

impl Migrate for MigrationDriver<'_> {}

fn applied_migration(row: &rusqlite::Row) -> rusqlite::Result<Migration> {
    let checksum = row.get::<_, String>("checksum")?.parse().map_err(FromSqlError::other)?;
    // refinery compares only the version, the name and the checksum.
    let unused_time = SystemTime::UNIX_EPOCH.into();
    Ok(Migration::applied(row.get("version")?, row.get("name")?, unused_time, checksum))
}
