//! Who owns the changes that the next snapshot finds.

use rusqlite::params;

use super::{Db, Statements};
use crate::error::Result;
use crate::model::{Claim, RelPath};

/// Returns the claims on a workspace, oldest first.
pub fn on(db: &Db, workspace: i64) -> Result<Vec<Claim>> {
    db.all(
        "SELECT c.id, session_id, kind, prompt_number, step, paths, detached, lost, c.process, c.created_at, asked
         FROM claims c CROSS JOIN sessions s ON s.id = session_id WHERE workspace_id = ? ORDER BY c.id",
        [workspace],
        |row| {
            let paths = row
                .get_ref(5)?
                .as_str_or_null()?
                .and_then(|json| serde_json::from_str::<Vec<String>>(json).ok());
            Ok(Claim {
                id: row.get(0)?,
                session: row.get(1)?,
                kind: row.get(2)?,
                prompt: row.get(3)?,
                step: row.get(4)?,
                paths: paths.map(|paths| paths.iter().map(|path| RelPath::from_text(path)).collect()),
                detached: row.get(6)?,
                lost: row.get(7)?,
                process: row.get(8)?,
                created_at: row.get(9)?,
                asked: row.get(10)?,
 began_at: None,
            })
        },
    )
}

/// Adds a claim.
pub fn insert(db: &Db, claim: &Claim) -> Result<()> {
    let Claim { session, kind, prompt, step, detached, lost, process, created_at, .. } = claim;
    let paths = claim.paths.as_ref().map(serde_json::to_string).transpose()?;
    db.run(
        "INSERT INTO claims VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, 0)",
        params![session, kind, prompt, step, paths, detached, lost, process, created_at],
    )
    .map(drop)
}

/// Writes back what can change about a claim.
pub fn update(db: &Db, claim: &Claim) -> Result<()> {
    db.run("UPDATE claims SET lost = ?, asked = ? WHERE id = ?", params![claim.lost, claim.asked, claim.id])?;
    Ok(())
}

/// Ends a claim.
pub fn remove(db: &Db, claim: &Claim) -> Result<()> {
    db.run("DELETE FROM claims WHERE id = ?", [claim.id]).map(drop)
}
