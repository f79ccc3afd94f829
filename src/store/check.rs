//! Verifies the store, and copies it.

use std::path::Path;

use rusqlite::types::ValueRef;

use super::{Db, Statements};
use crate::error::Result;
use crate::model::BlobId;

/// Returns what is wrong with the database itself, in SQLite's words and then in ckpt's.
pub fn faults(db: &Db) -> Result<Vec<String>> {
    let mut faults: Vec<String> = db.all("PRAGMA integrity_check(20)", [], |row| row.get(0))?;
    faults.retain(|fault| fault != "ok");
    let queries = [
        "SELECT format('%d rows of %s refer to missing rows of %s', count(*), \"table\", parent)
         FROM pragma_foreign_key_check GROUP BY \"table\", parent",
        "SELECT format('checkpoint %s@%d has lost its snapshot', session_id, number)
         FROM checkpoints c JOIN sessions s ON s.id = session_id WHERE snapshot_id IS NOT NULL AND NOT EXISTS
            (SELECT 1 FROM snapshots p WHERE p.workspace_id = s.workspace_id AND p.id = snapshot_id AND complete)",
        "SELECT format('checkpoint %s@%d has lost its snapshot of workspace %d', session_id, number, workspace_id)
         FROM checkpoint_snapshots c WHERE snapshot_id IS NOT NULL AND NOT EXISTS
            (SELECT 1 FROM snapshots p WHERE p.workspace_id = c.workspace_id AND p.id = snapshot_id AND complete)",
        "SELECT format('session %s has rows in workspace %d, where it does not work', session_id, workspace_id)
         FROM (SELECT session_id, workspace_id FROM claims WHERE workspace_id IS NOT NULL
            UNION SELECT session_id, workspace_id FROM inherited_changes
            EXCEPT SELECT session_id, workspace_id FROM session_workspaces
            EXCEPT SELECT id, workspace_id FROM sessions)",
        "SELECT DISTINCT format('session %s has lost part of its conversation', session_id) FROM entries e
         WHERE parent_seq IS NOT NULL AND NOT EXISTS
            (SELECT 1 FROM entries p WHERE p.session_id = e.session_id AND p.seq = e.parent_seq)",
        "SELECT format('%s has two versions at once', path) FROM
            (SELECT path, to_snapshot, lead(from_snapshot) OVER (PARTITION BY workspace_id, path ORDER BY from_snapshot) AS next
             FROM versions)
         WHERE next IS NOT NULL AND (to_snapshot IS NULL OR to_snapshot > next)",
    ];
    for query in queries {
        let found: Vec<String> = db.all(query, [], |row| row.get(0))?;
        faults.extend(found);
    }
    Ok(faults)
}

/// Returns how many blobs there are.
pub fn blob_count(db: &Db) -> Result<u64> {
    db.value::<i64>("SELECT count(*) FROM blobs", []).map(|count| count as u64)
}

/// Returns the blobs in order, from the one that follows `after`, and at most `limit`.
pub fn blobs_after(db: &Db, after: Option<BlobId>, limit: Option<u32>) -> Result<Vec<BlobId>> {
    db.all(
        "SELECT id FROM blobs WHERE id > coalesce(?, 0) ORDER BY id LIMIT coalesce(?, -1)",
        (after, limit),
        |row| row.get(0),
    )
}

/// Returns the blobs that files or conversations need and that have no row.
pub fn missing_blobs(db: &Db) -> Result<Vec<BlobId>> {
    db.all(
        "SELECT blob FROM versions WHERE blob IS NOT NULL UNION SELECT blob FROM entries WHERE blob IS NOT NULL
         EXCEPT SELECT id FROM blobs",
        [],
        |row| row.get(0),
    )
}

/// Names the files and conversations that need `blob`.
pub fn users_of(db: &Db, blob: BlobId) -> Result<Vec<String>> {
    db.all(
        "SELECT w.path || '/' || v.path FROM versions v JOIN workspaces w ON w.id = workspace_id WHERE blob = ?1
         UNION SELECT 'the conversation of session ' || session_id FROM entries WHERE blob = ?1",
        [blob],
        |row| row.get(0),
    )
}

/// Writes a consistent copy of the store to `path`, which must be an empty file.
pub fn copy_to(db: &Db, path: &Path) -> Result<()> {
    let name = ValueRef::Text(path.as_os_str().as_encoded_bytes());
    db.execute("VACUUM INTO ?", [name])?;
    Ok(())
}
