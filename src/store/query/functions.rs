//! `content` and `diff`, the functions that ckpt adds to SQL.

use std::sync::{Arc, Mutex, PoisonError};

use rusqlite::functions::{Context, FunctionFlags};

use super::Value;
use super::error::QueryError;
use crate::error::Result;
use crate::model::BlobId;
use crate::store::{Db, Statements, reader};

/// Makes the diff from old content to new.
pub type Differ = fn(&[u8], &[u8]) -> Vec<u8>;

/// Reads blobs for the functions.
struct Contents {
    db: Db,
    cache: reader::Cache,
}

impl Contents {
    /// Returns the bytes of the blob that a function's argument names, or `None` for NULL.
    fn of_argument(&mut self, call: &Context, index: usize) -> Result<Option<Vec<u8>>> {
        let blob: Option<BlobId> = call.get(index).map_err(|_| QueryError::NotABlobId)?;
        blob.map(|blob| self.get(blob)).transpose()
    }

    fn get(&mut self, blob: BlobId) -> Result<Vec<u8>> {
        let db = self.db.transaction()?;
        if !db.value::<bool>("SELECT EXISTS (SELECT 1 FROM blobs WHERE id = ?)", [blob])? {
            return Err(QueryError::NoBlob(blob).into());
        }
        self.cache.get_or_empty(&db, Some(blob))
    }
}

/// Adds the functions to `db`. They read through `source`.
pub fn add(db: &Db, source: Db, differ: Differ) -> Result<()> {
    let contents = Arc::new(Mutex::new(Contents { db: source, cache: reader::Cache::default() }));
    let read = move |call: &Context, index: usize| {
        let mut contents = contents.lock().unwrap_or_else(PoisonError::into_inner);
        contents.of_argument(call, index).map_err(|error| rusqlite::Error::UserFunctionError(error.into()))
    };
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC;
    let read_too = read.clone();
    db.create_scalar_function("content", 1, flags, move |call| {
        Ok(read_too(call, 0)?.map_or(Value::Null, text_or_blob))
    })?;
    Ok(db.create_scalar_function("diff", 2, flags, move |call| {
        let old = read(call, 0)?.unwrap_or_default();
        let new = read(call, 1)?.unwrap_or_default();
        Ok(text_or_blob(differ(&old, &new)))
    })?)
}

/// SQLite's text functions stop at a NUL, so only what has none can be text.
fn text_or_blob(bytes: Vec<u8>) -> Value {
    if bytes.contains(&0) { Value::Blob(bytes) } else { Value::Text(bytes) }
}
