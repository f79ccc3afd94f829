//! Measures the store's file, and gives its free pages back.

use std::collections::HashSet;

use super::removal;
use super::timeline::{self, Held};
use crate::error::Result;
use crate::model::BlobId;
use crate::store::{Db, Statements};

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
pub fn freeable(db: &Db, sessions: &[&str]) -> Result<u64> {
    let going = [serde_json::to_string(sessions)?];
    let mut used: HashSet<BlobId> = db.all(
        "SELECT blob FROM entries WHERE blob IS NOT NULL AND session_id NOT IN (SELECT value FROM json_each(?))",
        [&going[0]],
        |row| row.get(0),
    )?;
    let (mut rows, text): (u64, i64) = db
        .first(
            "WITH going (id) AS (SELECT value FROM json_each(?))
             SELECT count(*), coalesce(sum(bytes), 0) FROM (
                SELECT octet_length(text) AS bytes FROM messages WHERE session_id IN going
                UNION ALL SELECT octet_length(text) FROM prompts WHERE session_id IN going
                UNION ALL SELECT octet_length(summary) FROM steps WHERE session_id IN going
                UNION ALL SELECT 0 FROM changes WHERE session_id IN going)",
            [&going[0]],
            |row| Ok((row.get::<_, u32>(0)?.into(), row.get(1)?)),
        )?
        .unwrap_or_default();
    let emptied: HashSet<i64> = db.all(
        "SELECT workspace_id FROM sessions GROUP BY 1 HAVING min(id IN (SELECT value FROM json_each(?)))",
        [&going[0]],
        |row| row.get(0),
    )?;
    for id in removal::workspaces(db)?.into_iter().map(|workspace| workspace.id) {
        let goes = emptied.contains(&id) || removal::is_retired(db, id)? || removal::is_abandoned(db, id)?;
        let held = Held::of(db, id, sessions)?;
        timeline::each_version(db, id, |version| match !goes && held.shows(&version) {
            true => used.extend(version.blob),
            false => rows += 1,
        })?;
    }
    db.all::<_, ()>("SELECT blob_id, chunk_id FROM chunks", [], |row| {
        if used.contains(&row.get(0)?) {
            used.insert(row.get(1)?);
        }
        Ok(())
    })?;
    let mut content = 0;
    db.all::<_, ()>(
        "SELECT b.id, b.size * length(data) / max(f.size, 1) FROM blobs b JOIN frames f ON f.id = frame_id",
        [],
        |row| {
            if !used.contains(&row.get(0)?) {
                content += row.get::<_, i64>(1)?.unsigned_abs() + ROW_BYTES;
            }
            Ok(())
        },
    )?;
    let free = bytes(db, "SELECT freelist_count * page_size FROM pragma_freelist_count, pragma_page_size")?;
    Ok(size(db)?.min(free + content + text.unsigned_abs() + rows * ROW_BYTES))
}

/// Cuts a few free pages off the file. Returns whether there may be more.
pub fn shrink(db: &Db) -> Result<bool> {
    // It frees one page for each row that is fetched.
    let freed: Vec<()> = db.all("PRAGMA incremental_vacuum(8)", [], |_| Ok(()))?;
    Ok(!freed.is_empty())
}

/// Writes the whole database anew. Nothing else rids its pages of rows that once passed through them.
pub fn rewrite(db: &Db) -> Result<()> {
    // The copy that VACUUM makes would otherwise be held in memory.
    db.execute_batch("PRAGMA temp_store = FILE")?;
    let result = db.execute_batch("VACUUM");
    db.execute_batch("PRAGMA temp_store = MEMORY")?;
    Ok(result?)
}
