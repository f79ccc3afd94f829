//! Reads and compresses transcripts on several threads, while this one stores them in order.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

use super::find::TranscriptFile;
use super::{Imported, Importer};
use crate::agents::Batch;
use crate::base::Base;
use crate::error::{Error, Result};
use crate::model::{Role, Time, Transcript};
use crate::record::catch_up::{TranscriptReader, pack};
use crate::store::content::Packed;
use crate::store::{sessions, transcripts};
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

/// The files of one transcript, which can go on in a second one.
struct Chain<'a> {
    files: Vec<&'a TranscriptFile>,
    /// What the store has of it.
    known: Option<Transcript>,
}

/// What a reader passes on.
enum Read<'a> {
    /// With the cursor that it was read from.
    Batch(&'a TranscriptFile, Option<String>, Box<(Batch, Packed)>),
    Failure(&'a TranscriptFile, Error),
    /// The chain has no prompt, so it makes no session.
    NoConversation,
    EndOfChain,
}

struct Pipeline<'a> {
    base: &'a Base,
    folder_for: &'a dyn Fn(Option<&Path>) -> PathBuf,
    imported: &'a mut Imported,
    chains: &'a [Chain<'a>],
    /// The chain that is being stored, and its transcript once a batch has come.
    at: usize,
    transcript: Option<Transcript>,
    /// Whether each session that was met has grown.
    grown: HashMap<String, bool>,
    /// The bytes of the chains before `at`, and of all.
    progress: (u64, u64),
}

/// Imports `files`. `folder_for` places a new session, given the folder that it names.
pub fn run(
    base: &Base,
    files: &[TranscriptFile],
    folder_for: &dyn Fn(Option<&Path>) -> PathBuf,
    imported: &mut Imported,
) -> Result<()> {
    let chains = &chains(base, files)?[..];
    let readers = rayon::current_num_threads().min(MAX_READERS);
    let progress = (0, files.iter().map(|file| file.bytes).sum());
    let mut importer = Pipeline {
        base,
        folder_for,
        imported,
        chains,
        at: 0,
        transcript: None,
        grown: HashMap::new(),
        progress,
    };
    std::thread::scope(|scope| {
        // The readers take the chains in turn, so each one's queue is known.
        let start = |first| {
            let (send, queue) = mpsc::sync_channel(READ_AHEAD);
            scope.spawn(move || {
                sys::give_way();
                chains.iter().skip(first).step_by(readers).try_for_each(|chain| read(chain, &send))
            });
            queue
        };
        importer.store_all(&(0..readers).map(start).collect::<Vec<_>>())
    })?;
    let Pipeline { imported, mut grown, .. } = importer;
    for new in &imported.sessions {
        grown.remove(new);
    }
    imported.updated += grown.values().filter(|grew| **grew).count();
    imported.unchanged += grown.values().filter(|grew| !**grew).count();
    Ok(())
}

fn chains<'a>(base: &Base, files: &'a [TranscriptFile]) -> Result<Vec<Chain<'a>>> {
    let mut chains = Vec::new();
    let mut indexes = HashMap::new();
    for file in files {
        let agent = file.agent.name();
        let key = &file.identity.key;
        let index = *indexes.entry((agent, key)).or_insert(chains.len());
        if index == chains.len() {
            chains.push(Chain {
                files: Vec::new(),
                known: transcripts::find(&base.store.db, agent, key, None)?,
            });
        }
        chains[index].files.push(file);
    }
    Ok(chains)
}

/// Returns `None` once nobody takes what it reads.
fn read<'a>(chain: &Chain<'a>, send: &SyncSender<Read<'a>>) -> Option<()> {
    let mut cursor = chain.known.as_ref().and_then(|known| known.cursor.clone());
    // Batches wait here until the chain has shown itself to be a conversation.
    let mut waiting = Vec::new();
    let mut is_conversation = chain.known.is_some();
    let mut has_failed = false;
    for &file in &chain.files {
        loop {
            let read = file.agent.read_transcript(&file.path, cursor.as_deref());
            let (batch, packed) = match read.and_then(|batch| batch.map(pack).transpose()) {
                Ok(Some(packed)) => packed,
                Ok(None) => break,
                Err(error) => {
                    has_failed = true;
                    send.send(Read::Failure(file, error)).ok()?;
                    break;
                }
            };
            let has_more = batch.more;
            is_conversation = is_conversation || starts_conversation(&batch);
            let read_from = cursor.replace(batch.cursor.clone());
            waiting.push(Read::Batch(file, read_from, Box::new((batch, packed))));
            if is_conversation {
                for batch in waiting.drain(..) {
                    send.send(batch).ok()?;
                }
            }
            if !has_more {
                break;
            }
        }
    }
    if !is_conversation && !has_failed {
        send.send(Read::NoConversation).ok()?;
    }
    send.send(Read::EndOfChain).ok()
}

/// Whether it has a prompt, or a summary that stands for some.
fn starts_conversation(batch: &Batch) -> bool {
    batch.lines().any(|line| {
        line.prompt.is_some() || line.message.as_ref().is_some_and(|message| message.role == Role::Summary)
    })
}

impl Pipeline<'_> {
    fn store_all(&mut self, queues: &[Receiver<Read>]) -> Result<()> {
        let queue = |at: usize| &queues[at % queues.len()];
        while let Ok(first) = queue(self.at).recv() {
            let _content = self.base.lock_content(Access::Shared, None)?;
            let start = Instant::now();
            // Each commit rewrites much of the index of hashes, so one takes all that is ready in time.
            self.base.store.write_in_bulk(|_| {
                self.store(first)?;
                while let Some(left) = TRANSACTION_TIME.checked_sub(start.elapsed())
                    && let Ok(next) = queue(self.at).recv_timeout(left)
                {
                    self.store(next)?;
                }
                Ok(())
            })?;
            std::thread::sleep(TURN_FOR_HOOKS);
        }
        Ok(())
    }

    fn store(&mut self, read: Read) -> Result<()> {
        let chain = &self.chains[self.at];
        match read {
            Read::Batch(file, cursor, packed) => {
                let mut transcript = match self.transcript.take().or_else(|| chain.known.clone()) {
                    Some(transcript) => transcript,
                    None => self.start_session(file, &packed.0)?,
                };
                self.imported.skipped_lines += packed.0.skipped;
                // If a hook has read on meanwhile, it has stored these lines itself.
                transcript.cursor = cursor;
                let added = TranscriptReader::new(self.base).add_batch(
                    &mut transcript,
                    &file.path,
                    Some(*packed),
                    None,
                )?;
                *self.grown.entry(transcript.session.clone()).or_default() |=
                    added.is_some_and(|lines| lines > 0);
                self.transcript = Some(transcript);
            }
            Read::Failure(file, error) => self.imported.fail(&file.path, &error),
            Read::NoConversation => self.imported.other_files += chain.files.len(),
            Read::EndOfChain => {
                if let Some(known) = &chain.known {
                    self.grown.entry(known.session.clone()).or_default();
                }
                self.at += 1;
                self.transcript = None;
                self.progress.0 += chain.files.iter().map(|file| file.bytes).sum::<u64>();
                (self.base.progress)(self.progress.0, self.progress.1);
            }
        }
        Ok(())
    }

    fn start_session(&mut self, file: &TranscriptFile, first: &Batch) -> Result<Transcript> {
        let db = &self.base.store.db;
        let agent = file.agent.name();
        let key = &file.identity.key;
        if let Some(started_by_a_hook) = transcripts::find(db, agent, key, None)? {
            return Ok(started_by_a_hook);
        }
        let workspace = Importer::new(self.base)
            .workspace_for_import(&(self.folder_for)(file.identity.dir.as_deref()))?;
        let now = Time::now();
        let began = first.lines().find_map(|line| line.time).unwrap_or(now).min(now);
        let mut session = sessions::create(db, agent, &workspace, began)?;
        let transcript = transcripts::create(db, &session.id, agent, key)?;
        session.transcript = Some(transcript.id);
        sessions::save(db, &session)?;
        self.imported.sessions.push(session.id);
        Ok(transcript)
    }
}
