//! Reads and writes whole sessions, for the files that carry them between stores.

mod bulk;

use super::{Db, Statements};
use crate::error::Result;
use crate::model::RelPath;

/// Returns the paths that a snapshot left out because git ignored them.
pub fn left_out_as_ignored(db: &Db, workspace: i64) -> Result<Vec<RelPath>> {
    let sql = "SELECT DISTINCT path FROM versions WHERE workspace_id = ? AND left_out = 'ignored'";
    db.all(sql, [workspace], |row| row.get(0))
}
