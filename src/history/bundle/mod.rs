//! Carries sessions between stores: out into a bundle, and in from a bundle or a backup.

mod history;
mod pack;
mod unpack;

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Instant;

use history::Joined;

use super::output::Output;
use crate::base::Base;
use crate::error::{OnPath, Result};
use crate::model::{Session, Transcript, Workspace};
use crate::store::bundle::conversation::{self, Conversation, EntryRow};
use crate::store::{Store, sessions};
use crate::sys::lock::{self, Access};
use crate::workspace::unfinished::Unfinished;

/// The name of [`Scratch`]'s folder, and of its lock.
const SCRATCH: &str = "bundle";

/// Whether `path` is a bundle, a backup or a store, going by SQLite's header.
pub fn is_bundle(path: &Path) -> bool {
    let mut header = [0; 72];
    let is_read = File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    // A young store has its application id only in its write-ahead log.
    let is_ours = header.ends_with(b"ckpt") || path == Store::file_in(path.parent().unwrap_or(path));
    is_read && header.starts_with(b"SQLite format 3\0") && is_ours
}

/// Where SQLite keeps the write-ahead log of the database at `path`.
pub fn log_of(path: &Path) -> PathBuf {
    [path.as_os_str(), "-wal".as_ref()].join("".as_ref()).into()
}

/// A folder inside the store for the one bundle that is being written or read.
struct Scratch {
    dir: PathBuf,
    /// Declared before the locks, so that the folder is gone when they are released.
    _folder: Unfinished,
    _locks: (Option<File>, File),
}

/// Packs sessions into a bundle, and unpacks one into the store.
pub struct Bundler<'a> {
    base: &'a Base,
}

impl<'a> Bundler<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    fn scratch(&self) -> Result<Scratch> {
        let _locks = (
            lock::acquire(&self.base.lock_file(SCRATCH), Access::Exclusive, None)?,
            self.base.lock_content(Access::Shared, None)?,
        );
        let dir = self.base.store.dir.join(SCRATCH);
        Output::new(self.base).tidy_up_on_signals();
        let _folder = Unfinished::at(dir.clone()).cannot("create", &dir)?;
        Ok(Scratch { dir, _folder, _locks })
    }

    /// Removes the content that a crashed export or import left in the store's folder.
    pub fn remove_stale_scratch(&self) -> Result<()> {
        if let Some(_lock) =
            lock::acquire(&self.base.lock_file(SCRATCH), Access::Exclusive, Some(Instant::now()))?
        {
            let _ = fs::remove_dir_all(self.base.store.dir.join(SCRATCH));
        }
        Ok(())
    }
}

/// Sessions of one workspace on their way to another store, where their files are already.
struct Transfer<'a> {
    from: &'a Store,
    to: &'a Store,
    workspace: &'a Workspace,
    files: Joined,
}

impl Transfer<'_> {
    /// Copies the agents' original lines as `filter` returns them. It also sees entries with no line.
    fn copy_lines(
        &self,
        entries: &mut [EntryRow],
        mut filter: impl FnMut(&mut EntryRow, Vec<u8>) -> Option<Vec<u8>>,
    ) -> Result<()> {
        self.from.with_contents(
            entries,
            |entry| [entry.line()],
            |round| {
                let (mut blobs, mut lines) = (Vec::new(), Vec::new());
                for (entry, [line]) in round {
                    let line = filter(entry, line);
                    entry.original.take_if(|_| line.is_none());
                    if let Some((line, (_, blob))) = line.zip(entry.original.as_mut()) {
                        blobs.push(blob);
                        lines.push(line);
                    }
                }
                blobs.into_iter().zip(self.to.put_all(lines)?).for_each(|(blob, copy)| *blob = copy);
                Ok(())
            },
        )
    }

    /// Adds a session whose lines have been copied, all at once. It arrives at rest: not open, not
    /// in the trash, and tied to no file of an agent's.
    fn add(&self, mut session: Session, mut rows: Conversation, transcripts: &[Transcript]) -> Result<()> {
        for checkpoint in &mut rows.checkpoints {
            checkpoint.snapshot = self.files.snapshot(checkpoint.snapshot);
        }
        let renumbered = |(number, snapshot)| Some((number, self.files.snapshot(Some(snapshot))?));
        rows.turn_ends = rows.turn_ends.into_iter().filter_map(renumbered).collect();
        rows.steps.iter_mut().for_each(|(_, step)| step.snapshot = self.files.snapshot(step.snapshot));
        rows.prompts.iter_mut().for_each(|prompt| prompt.awaited = false);
        session.workspace = self.workspace.clone();
        session.turn.end_snapshot = self.files.snapshot(session.turn.end_snapshot);
        (session.process, session.turn.key, session.turn.running) = (None, None, false);
        (session.trashed_at, session.announced_at) = (None, None);
        let followed = session.transcript.take();
        self.to.write(|db| {
            conversation::insert(db, &session, &rows)?;
            for transcript in transcripts.iter().rev() {
                let copy = conversation::copy_transcript(&self.from.db, db, transcript)?;
                session.transcript = session.transcript.or((followed == Some(transcript.id)).then_some(copy));
            }
            sessions::save(db, &session)?;
            self.files.hand_over(db, &session.id)
        })
    }
}
