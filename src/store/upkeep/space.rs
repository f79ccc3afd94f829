//! Measures the store's file, and gives its free pages back.

use std::collections::HashSet;

use rusqlite::params;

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

/// Estimates what a cleanup frees if it deletes `sessions`, leaving aside what deltas save.
pub fn freeable(db: &Db, sessions: &[&SessionId]) -> Result<u64> {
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
    let free = bytes(db, "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")?;
    let freed = content_apart_from(db, used)? + rows_of(db, &going)? + spare_versions * ROW_BYTES;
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

/// Estimates the stored bytes of all blobs but the `used` ones and their chunks.
fn content_apart_from(db: &Db, mut used: HashSet<BlobId>) -> Result<u64> {
    db.each("SELECT blob_id, chunk_id FROM chunks", [], |row| {
        if used.contains(&row.get("blob_id")?) {
            used.insert(row.get("chunk_id")?);
        }
        Ok(())
    })?;
    let mut bytes = 0;
    db.each(
        "SELECT b.id, b.size * length(data) / max(f.size, 1) AS share FROM blobs b JOIN frames f ON f.id = frame_id",
        [],
        |row| {
            if !used.contains(&row.get("id")?) {
                bytes += row.get::<_, i64>("share")?.unsigned_abs() + ROW_BYTES;
            }
            Ok(())
        },
    )?;
    Ok(bytes)
}

/// Cuts a few free pages off the file. Returns whether there may be more.
pub fn shrink(tx: &Tx) -> Result<bool> {
    // It frees one page for each row that is fetched.
    let freed: Vec<()> = tx.all("PRAGMA incremental_vacuum(8)", [], |_| Ok(()))?;
    Ok(!freed.is_empty())
}

/// Writes the whole database anew. Nothing else rids its pages of rows that once passed through them.
///
/// SQLite does this only outside a transaction.
pub fn rewrite(db: &Db) -> Result<()> {
    // The copy that VACUUM makes would otherwise be held in memory.
    db.execute_batch("PRAGMA temp_store = FILE")?;
    let result = db.execute_batch("VACUUM");
    db.execute_batch("PRAGMA temp_store = MEMORY")?;
    Ok(result?)
}
