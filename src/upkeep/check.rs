//! Verifies everything that is stored, and makes backups.

use std::path::Path;
use std::sync::mpsc;

use serde::Serialize;

use crate::base::Base;
use crate::error::{Error, OnPath, Result};
use crate::history::bundle;
use crate::history::output::Output;
use crate::model::BlobId;
use crate::record::catch_up::TranscriptReader;
use crate::store::{Store, check, reader};
use crate::sys;

/// How many blobs are verified in one read, which is brief so that the WAL can shrink.
const BLOBS_PER_READ: u32 = 2_000;

/// What `check` found.
#[derive(Serialize)]
pub struct Findings {
    /// How many were verified.
    pub blobs: u64,
    /// What is wrong with the database.
    pub faults: Vec<String>,
    pub damaged: Vec<Damaged>,
}

/// Content that cannot be read back.
#[derive(Serialize)]
pub struct Damaged {
    pub blob: BlobId,
    /// The files and conversations that need it.
    pub used_by: Vec<String>,
}

/// Verifies the store, and copies it.
pub struct Checker<'a> {
    base: &'a Base,
}

impl<'a> Checker<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Verifies the database and the hash of every blob.
    pub fn check(&self) -> Result<Findings> {
        let (faults, mut bad, total) = self
            .base
            .store
            .read(|db| Ok((check::faults(db)?, check::missing_blobs(db)?, check::blob_count(db)?)))?;
        let (mut last, mut blobs) = (Some(BlobId(0)), 0);
        let (report, reported) = mpsc::channel();
        while let Some(after) = last {
            last = self.base.store.read(|db| {
                let page = check::blobs_after(db, after, BLOBS_PER_READ)?;
                reader::each(db, &page, |(), index, bytes| {
                    let _ = bytes.map_err(|_| report.send(page[index]));
                    Ok(())
                })?;
                blobs += page.len() as u64;
                Ok(page.last().copied())
            })?;
            (self.base.progress)(if last.is_some() { blobs } else { total }, total);
        }
        bad.extend(reported.try_iter());
        bad.sort();
        let damaged = bad
            .into_iter()
            .map(|blob| Ok(Damaged { blob, used_by: check::users_of(&self.base.store.db, blob)? }));
        Ok(Findings { blobs, faults, damaged: damaged.collect::<Result<_>>()? })
    }

    /// Writes a consistent, owner-only copy of the store to `path`, and returns its size.
    pub fn backup(&self, path: &Path) -> Result<u64> {
        let path = &sys::resolve(path);
        if *path == sys::resolve(&Store::file_in(&self.base.store.dir))
            || path.exists() && !bundle::is_bundle(path)
        {
            return Err(Error::new(format!("{} exists, and is not an earlier backup", path.display()))
                .with_hint("name a new file"));
        }
        // SQLite would replay the old file's log onto the new one.
        if bundle::log_of(path).metadata().is_ok_and(|log| log.len() > 0) {
            return Err(Error::new(format!(
                "{} has been used as a store, and its log is still beside it",
                path.display()
            ))
            .with_hint("name a new file, or delete it together with its -wal and -shm files"));
        }
        TranscriptReader::new(self.base).catch_up_on_all()?;
        let copy = |staged: &Path| {
            let file = sys::open_private(staged)?;
            check::copy_to(&self.base.store.db, staged)?;
            Ok(file)
        };
        Output::new(self.base).write_staged(path, copy).cannot("write", path)?;
        Ok(path.metadata()?.len())
    }
}
