//! Not built yet.

use std::path::Path;

use super::Ckpt;
use crate::error::{Error, Result};

/// What came of a bundle or a backup.
#[derive(Default)]
pub struct Unbundled {
    /// The ids of the sessions that were added.
    pub added: Vec<String>,
    /// How many the store had already.
    pub known: usize,
}

/// Whether `path` is a bundle or a backup.
pub fn is_bundle(_path: &Path) -> bool {
    false
}

impl Ckpt {
    /// Adds a bundle's or a backup's sessions. `dir` is where the command runs, and `workspace` is `--workspace`.
    pub(crate) fn import_bundle(
        &self,
        _path: &Path,
        _dir: &Path,
        _workspace: Option<&Path>,
    ) -> Result<Unbundled> {
        Err(Error::new("not built yet"))
    }
}
