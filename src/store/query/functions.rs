//! `content` and `diff`, the functions that ckpt adds to SQL.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::functions::{Context, FunctionFlags};

use super::Value;
use crate::error::{Error, Result};
use crate::model::BlobId;
use crate::store::{Db, Statements, reader};

/// How much decompressed content is kept for later rows.
const KEPT_BYTES: usize = 32 << 20;

/// Makes the diff from old content to new.
pub type Differ = fn(&[u8], &[u8]) -> Vec<u8>;

/// Reads blobs. It keeps the others in each frame, or a query over a whole checkpoint would
/// decompress each frame once for every file in it.
struct Contents {
    db: Db,
    kept: HashMap<BlobId, Vec<u8>>,
    kept_bytes: usize,
}

impl Contents {
    fn get(&mut self, blob: BlobId) -> Result<Vec<u8>> {
        if let Some(bytes) = self.kept.get(&blob) {
            return Ok(bytes.clone());
        }
        let db = self.db.transaction()?;
        let sql =
            "SELECT id FROM blobs WHERE id = ?1 OR frame_id = (SELECT frame_id FROM blobs WHERE id = ?1)";
        let together: Vec<BlobId> = db.all(sql, [blob], |row| row.get(0))?;
        if together.is_empty() {
            return Err(Error::new(format!("there is no blob {}", blob.0)));
        }
        // A damaged neighbour is no reason to withhold this one.
        let all = (together.len() > 1).then(|| reader::get_all(&db, &together).ok()).flatten();
        let Some(all) = all else { return reader::get(&db, blob) };
        if self.kept_bytes > KEPT_BYTES {
            (self.kept, self.kept_bytes) = Default::default();
        }
        self.kept_bytes += all.iter().map(Vec::len).sum::<usize>();
        self.kept.extend(together.into_iter().zip(all));
        Ok(self.kept[&blob].clone())
    }
}

/// Adds the functions to `db`. They read through `source`.
pub fn add(db: &Db, source: Db, differ: Differ) -> Result<()> {
    let contents = Arc::new(Mutex::new(Contents { db: source, kept: HashMap::new(), kept_bytes: 0 }));
    let read = move |call: &Context, index: usize| {
        let get = |blob| contents.lock().unwrap_or_else(PoisonError::into_inner).get(blob);
        call.get::<Option<BlobId>>(index)
            .map_err(|_| {
                Error::new("content() and diff() take the id of a blob, such as file_changes.new_blob")
            })
            .and_then(|blob| blob.map(get).transpose())
            .map_err(|error| rusqlite::Error::UserFunctionError(error.into()))
    };
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    let read_too = read.clone();
    db.create_scalar_function("content", 1, flags, move |call| {
        Ok(read_too(call, 0)?.map_or(Value::Null, text_or_blob))
    })?;
    Ok(db.create_scalar_function("diff", 2, flags, move |call| {
        let (old, new) = (read(call, 0)?.unwrap_or_default(), read(call, 1)?.unwrap_or_default());
        Ok(text_or_blob(differ(&old, &new)))
    })?)
}

/// SQLite's text functions stop at a NUL, so only what has none can be text.
fn text_or_blob(bytes: Vec<u8>) -> Value {
    if bytes.contains(&0) { Value::Blob(bytes) } else { Value::Text(bytes) }
}
