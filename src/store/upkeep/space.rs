//! Measures the store's file, and gives its free pages back.

use std::collections::HashSet;

use rusqlite::params;

use super::eviction::Footprints;
use super::removal;
use super::timeline::{self, Held};
use crate::error::Result;
use crate::model::{BlobId, SessionId, Workspace, WorkspaceId};
use crate::store::{Db, Statements, Tx};

/// About what a row takes with its index entries, apart from any long text.
const ROW_BYTES: u64 = 100;

/// The size of the database once the write-ahead log is folded into it.
pub fn size(db: &Db) -> Result<u64> {
    bytes(db, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
}

fn bytes(db: &Db, sql: &str) -> Result<u64> {
    db.value(sql, []).map(i64::unsigned_abs)
}

/// Estimates what a cleanup frees if it deletes `sessions` and evicts `evicted`, leaving aside what deltas save.
pub fn freeable(db: &Db, sessions: &[&SessionId], evicted: &[BlobId]) -> Result<u64> {
    let going = serde_json::to_string(sessions)?;
    let mut used: HashSet<BlobId> = db.all(
        "SELECT blob FROM entries WHERE blob IS NOT NULL AND session_id NOT IN (SELECT value FROM json_each(?))",
        [&going],
        |row| row.get(0),
    )?;
    let emptied: HashSet<WorkspaceId> = db.all(
        "SELECT workspace_id
         FROM (SELECT id, workspace_id FROM sessions UNION ALL SELECT session_id, workspace_id FROM session_workspaces)
         GROUP BY workspace_id HAVING min(id IN (SELECT value FROM json_each(?)))",
        [&going],
        |row| row.get(0),
    )?;
    let mut spare_versions = 0;
    for Workspace { id, .. } in removal::workspaces(db)? {
        let goes = emptied.contains(&id) || removal::is_retired(db, id)? || removal::is_abandoned(db, id)?;
        let held = Held::of(db, id, sessions)?;
        timeline::each_version(db, id, |version| {
            if !goes && held.shows(&version) {
                used.extend(version.blob);
            } else {
                spare_versions += 1;
            }
        })?;
    }
    for blob in evicted {
        used.remove(blob);
    }
    let unused = Footprints::measure(db)?.apart_from(&used);
    let content: u64 = unused.iter().map(|bytes| bytes + ROW_BYTES).sum();
    let free = bytes(db, "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")?;
    let freed = content + rows_of(db, &going)? + spare_versions * ROW_BYTES;
    Ok(size(db)?.min(free + freed))
}

/// Estimates the bytes in the rows of `sessions`, a JSON array.
fn rows_of(db: &Db, sessions: &str) -> Result<u64> {
    let bytes: i64 = db.value(
        "WITH going (id) AS (SELECT value FROM json_each(?))
         SELECT coalesce(sum(bytes + ?), 0) FROM (
            SELECT octet_length(text) AS bytes FROM messages WHERE session_id IN going
            UNION ALL SELECT octet_length(text) FROM prompts WHERE session_id IN going
            UNION ALL SELECT octet_length(summary) FROM steps WHERE session_id IN going
            UNION ALL SELECT 0 FROM changes WHERE session_id IN going)",
        params![sessions, ROW_BYTES.cast_signed()],
    )?;
    Ok(bytes.unsigned_abs())
}

/// Cuts a few free pages off the file. Returns whether there may be more.
pub fn shrink(tx: &Tx) -> Result<bool> {
    // It frees one page for each row that is fetched.
    let freed: Vec<()> = tx.all("PRAGMA incremental_vacuum(8)", [], |_| Ok(()))?;
    Ok(!freed.is_empty())
}
