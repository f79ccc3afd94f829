//! Has several threads read and compress transcripts, while this one stores them in order.

use std::collections::HashSet;
use std::path::Path;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use super::Imported;
use super::chain::{self, Chain, Piece, Read};
use super::find::TranscriptFile;
use crate::agents::Batch;
use crate::base::Base;
use crate::error::Result;
use crate::model::{SessionId, Transcript, Workspace};
use crate::record::catch_up::TranscriptReader;
use crate::record::workspaces::Registry;
use crate::store::{Tx, sessions, transcripts, workspaces};
use crate::sys;
use crate::sys::lock::Access;

/// More would only wait for the thread that stores.
const MAX_READERS: usize = 3;

/// How many batches each reader may have waiting, compressed, to be stored.
const READ_AHEAD: usize = 12;

/// How long a transaction takes in more batches.
const TRANSACTION_TIME: Duration = Duration::from_millis(80);

/// The pause after it, in which a waiting hook gets to write.
const TURN_FOR_HOOKS: Duration = Duration::from_millis(2);

/// Which folder a new session belongs to.
pub struct Placement<'a> {
    /// Overrides the folder that a transcript names.
    pub forced: Option<&'a Path>,
    /// Serves for one that names none.
    pub fallback: &'a Path,
}

impl Placement<'_> {
    fn folder_for<'b>(&'b self, file: &'b TranscriptFile) -> &'b Path {
        let named = file.identity.dir.as_deref().filter(|dir| dir.is_absolute());
        self.forced.or(named).unwrap_or(self.fallback)
    }
}

/// The storing end of an import.
struct Pipeline<'a> {
    base: &'a Base,
    placement: Placement<'a>,
    imported: &'a mut Imported,
    chains: &'a [Chain<'a>],
    /// The index of the chain that is being stored.
    current: usize,
    /// Its transcript, once a piece has come.
    transcript: Option<Transcript>,
    /// The sessions that the files belong to.
    met: HashSet<SessionId>,
    /// Those of them that have gained lines.
    grown: HashSet<SessionId>,
    /// The size of the chains before the current one.
    bytes_done: u64,
    bytes_in_all: u64,
}

/// Imports `files`, and adds what became of them to `imported`.
pub fn run(
    base: &Base,
    files: &[TranscriptFile],
    placement: Placement,
    imported: &mut Imported,
) -> Result<()> {
    let chains = &chain::chains(&base.store.db, files)?;
    let readers = rayon::current_num_threads().min(MAX_READERS);
    let mut pipeline = Pipeline {
        base,
        placement,
        imported,
        chains,
        current: 0,
        transcript: None,
        met: HashSet::new(),
        grown: HashSet::new(),
        bytes_done: 0,
        bytes_in_all: chains.iter().map(Chain::bytes).sum(),
    };
    std::thread::scope(|scope| {
        // The readers take the chains in turn, so each one's queue is known.
        let mut queues = Vec::new();
        for first in 0..readers {
            let (send, queue) = mpsc::sync_channel(READ_AHEAD);
            queues.push(queue);
            scope.spawn(move || {
                sys::give_way();
                for chain in chains.iter().skip(first).step_by(readers) {
                    if chain.read(&send).is_err() {
                        break;
                    }
                }
            });
        }
        pipeline.store_all(&queues)
    })?;
    pipeline.count_known_sessions();
    Ok(())
}

impl Pipeline<'_> {
    fn store_all(&mut self, queues: &[Receiver<Read>]) -> Result<()> {
        let queue_of = |chain: usize| &queues[chain % queues.len()];
        while let Ok(first) = queue_of(self.current).recv() {
            let _content = self.base.lock_content(Access::Shared, None)?;
            let start = Instant::now();
            // Each commit rewrites much of the index of hashes, so one takes all that is ready in time.
            self.base.store.write_in_bulk(|tx| {
                self.store(tx, first)?;
                while let Some(left) = TRANSACTION_TIME.checked_sub(start.elapsed())
                    && let Ok(next) = queue_of(self.current).recv_timeout(left)
                {
                    self.store(tx, next)?;
                }
                Ok(())
            })?;
            std::thread::sleep(TURN_FOR_HOOKS);
        }
        Ok(())
    }

    fn store(&mut self, tx: &Tx, read: Read) -> Result<()> {
        match read {
            Read::Piece(piece) => self.store_piece(tx, *piece)?,
            Read::Failure(file, error) => self.imported.fail(&file.path, &error),
            Read::NoConversation => self.imported.other_files += self.chains[self.current].files.len(),
            Read::EndOfChain => self.end_chain(),
        }
        Ok(())
    }

    fn store_piece(&mut self, tx: &Tx, piece: Piece) -> Result<()> {
        let Piece { file, read_from, batch, packed } = piece;
        let known = self.transcript.take().or_else(|| self.chains[self.current].known.clone());
        let mut transcript = match known {
            Some(transcript) => transcript,
            None => self.start_session(tx, file, &batch)?,
        };
        self.imported.skipped_lines += batch.skipped;
        // If a hook has read on meanwhile, it has stored these lines itself.
        transcript.cursor = read_from;
        let reader = TranscriptReader::new(self.base);
        let added = reader.add_batch(&mut transcript, &file.path, Some((batch, packed)), None)?;
        self.met.insert(transcript.session.clone());
        if added.is_some_and(|lines| lines > 0) {
            self.grown.insert(transcript.session.clone());
        }
        self.transcript = Some(transcript);
        Ok(())
    }

    fn end_chain(&mut self) {
        let chain = &self.chains[self.current];
        if let Some(known) = &chain.known {
            self.met.insert(known.session.clone());
        }
        self.current += 1;
        self.transcript = None;
        self.bytes_done += chain.bytes();
        (self.base.progress)(self.bytes_done, self.bytes_in_all);
    }

    fn start_session(&mut self, tx: &Tx, file: &TranscriptFile, first: &Batch) -> Result<Transcript> {
        let agent = file.agent.name();
        let key = &file.identity.key;
        if let Some(started_by_a_hook) = transcripts::find(tx, agent, key, None)? {
            return Ok(started_by_a_hook);
        }
        let workspace = self.ensure_workspace(tx, self.placement.folder_for(file))?;
        let now = self.base.now();
        let began = first.lines().find_map(|line| line.time).unwrap_or(now).min(now);
        let mut session = sessions::create(tx, agent, &workspace, began)?;
        let transcript = transcripts::create(tx, &session.id, agent, key)?;
        session.transcript = Some(transcript.id);
        sessions::save(tx, &session)?;
        self.imported.sessions.push(session.id);
        Ok(transcript)
    }

    /// A folder that is gone keeps its path, so that `relink` can find it.
    fn ensure_workspace(&self, tx: &Tx, dir: &Path) -> Result<Workspace> {
        if dir.is_dir() {
            Registry::new(self.base).ensure_workspace(dir)
        } else {
            workspaces::ensure(tx, &sys::resolve(dir), None)
        }
    }

    fn count_known_sessions(mut self) {
        for new in &self.imported.sessions {
            self.met.remove(new);
        }
        let updated = self.met.intersection(&self.grown).count();
        self.imported.updated += updated;
        self.imported.unchanged += self.met.len() - updated;
    }
}
