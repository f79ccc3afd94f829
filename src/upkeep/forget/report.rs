//! What `forget` tells the user, before and after.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::model::{BlobId, RelPath, SessionId, Workspace};

/// What `forget` removes, and what it has to leave.
#[derive(Default, Serialize)]
pub struct Forgotten {
    pub session: Option<SessionId>,
    pub files: Vec<File>,
    /// The messages that hold the text.
    pub messages: usize,
    /// The agents' original lines that do.
    pub lines: usize,
    /// The prompts, commands, names and notices that do.
    pub other_rows: usize,
    /// Where it stays in the store.
    pub warnings: Vec<String>,
    /// The agents' own files for a forgotten session, which ckpt never touches.
    pub transcripts: Vec<String>,
}

/// A file that loses versions.
#[derive(Serialize)]
pub struct File {
    pub workspace: Workspace,
    pub path: RelPath,
    pub versions: usize,
    /// It is not captured from now on.
    pub blocked: bool,
}

impl Forgotten {
    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty() && self.messages + self.lines + self.other_rows == 0
    }

    /// Adds what a further pass has removed.
    pub(super) fn add(&mut self, more: Self) {
        self.messages += more.messages;
        self.lines += more.lines;
        self.other_rows += more.other_rows;
        for file in more.files {
            let is_same = |known: &&mut File| known.workspace == file.workspace && known.path == file.path;
            match self.files.iter_mut().find(is_same) {
                Some(known) => {
                    known.versions += file.versions;
                    known.blocked |= file.blocked;
                }
                None => self.files.push(file),
            }
        }
    }
}

/// One content that a file has had.
pub(super) struct Version {
    pub workspace: Workspace,
    pub path: RelPath,
    pub blob: BlobId,
}

/// Counts each file's distinct versions. The files come in the order of their workspaces and paths.
pub(super) fn by_file(versions: Vec<Version>) -> Vec<File> {
    let mut files = BTreeMap::new();
    let mut counted = BTreeSet::new();
    for Version { workspace, path, blob } in versions {
        let key = (workspace.id, path.clone());
        if counted.insert((key.clone(), blob)) {
            let file = files.entry(key).or_insert(File { workspace, path, versions: 0, blocked: false });
            file.versions += 1;
        }
    }
    files.into_values().collect()
}
