//! Brings in the transcripts that agents wrote before ckpt was there.
//!
//! A transcript is caught up on just as a hook would, so one that is known adds only what is new.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use rayon::prelude::*;
use serde::Serialize;

use super::catch_up::pack;
use super::{Ckpt, bundle};
use crate::agents::{self, Agent, Batch, Origin};
use crate::error::{Error, OnPath, Result};
use crate::model::{Item, Time, Transcript, Workspace, serialize_path};
use crate::store::content::Packed;
use crate::store::{sessions, transcripts, workspaces};
use crate::workspace::lock::Access;
use crate::workspace::os;

/// How many batches may wait, compressed, to be stored.
const READ_AHEAD: usize = 16;

/// How long a transaction takes in more batches.
const TRANSACTION_TIME: Duration = Duration::from_millis(80);

/// The pause after it, in which a waiting hook gets to write.
const TURN_FOR_HOOKS: Duration = Duration::from_millis(2);

/// What an import did.
#[derive(Default, Serialize)]
pub struct Imported {
    /// The sessions that are new.
    pub sessions: Vec<String>,
    /// How many known sessions grew.
    pub updated: usize,
    /// How many were known and complete.
    pub unchanged: usize,
    /// How many lines could not be read.
    pub skipped_lines: usize,
    /// How many files hold no conversation, or only a subagent's.
    pub other_files: usize,
    /// The files that could not be imported.
    pub failed: Vec<Failure>,
    /// Where a bundle's sessions went, and what is left to do.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Failure {
    #[serde(serialize_with = "serialize_path")]
    pub path: PathBuf,
    pub error: String,
}

/// A transcript on disk.
struct Source {
    path: PathBuf,
    bytes: u64,
    agent: &'static dyn Agent,
    origin: Origin,
}

impl Imported {
    fn fail(&mut self, path: &Path, error: &Error) {
        self.failed.push(Failure { path: path.to_owned(), error: error.to_string() });
    }
}

impl Ckpt {
    /// Imports files and folders, or else the agents' usual places. `workspace` overrides the folder
    /// that each session names, and `dir` serves for one that names none.
    pub(crate) fn import(&self, paths: &[PathBuf], dir: &Path, workspace: Option<&Path>) -> Result<Imported> {
        let (mut imported, mut roots) = (Imported::default(), Vec::new());
        for path in paths {
            path.metadata().cannot("import", path)?;
        }
        if paths.is_empty() {
            for agent in agents::ALL {
                roots.extend(agent.history_folders()?.into_iter().filter(|folder| folder.is_dir()));
            }
        }
        for path in paths {
            if !path.is_file() || !bundle::is_bundle(path) {
                roots.push(path.clone());
                continue;
            }
            match self.import_bundle(path, dir, workspace) {
                Ok(unbundled) => {
                    imported.sessions.extend(unbundled.added);
                    imported.unchanged += unbundled.known;
                    imported.notes.extend(unbundled.notes);
                }
                Err(error) if paths.len() == 1 => return Err(error),
                Err(error) => imported.fail(path, &error),
            }
        }
        let sources = find_sources(&roots, &mut imported);
        self.import_sources(&sources, dir, workspace, &mut imported)?;
        Ok(imported)
    }

    /// Stores one batch while another thread reads the next.
    fn import_sources(
        &self,
        sources: &[Source],
        dir: &Path,
        workspace: Option<&Path>,
        imported: &mut Imported,
    ) -> Result<()> {
        let known = |source: &Source| {
            transcripts::find(&self.store.db, source.agent.name(), &source.origin.key, None)
        };
        let cursors: Vec<Option<String>> = sources
            .iter()
            .map(|source| Ok(known(source)?.and_then(|known| known.cursor)))
            .collect::<Result<_>>()?;
        let (total, mut done) = (sources.iter().map(|source| source.bytes).sum(), 0);
        let mut grown: HashMap<String, bool> = HashMap::new();
        let (mut index, mut transcript) = (0, None);
        let mut store = |read: Read| {
            let source = &sources[index];
            if transcript.is_none() {
                transcript = known(source)?;
            }
            match read {
                Some(Ok((cursor, (batch, packed)))) => {
                    let transcript = match &mut transcript {
                        Some(transcript) => transcript,
                        None => {
                            let created =
                                transcript.insert(self.start_imported(source, &batch, dir, workspace)?);
                            imported.sessions.push(created.session.clone());
                            created
                        }
                    };
                    imported.skipped_lines += batch.skipped;
                    // If a hook has read on meanwhile, it has stored these lines itself.
                    transcript.cursor = cursor;
                    let added = self.add_batch(transcript, &source.path, Some((batch, packed)), None)?;
                    *grown.entry(transcript.session.clone()).or_default() |=
                        added.is_some_and(|lines| lines > 0);
                }
                Some(Err(error)) => imported.fail(&source.path, &error),
                None => {
                    transcript.take().map(|transcript| grown.entry(transcript.session).or_default());
                    (index, done) = (index + 1, done + source.bytes);
                    (self.progress)(done, total);
                }
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let (send, reads) = mpsc::sync_channel(READ_AHEAD);
            scope.spawn(move || read_all(sources, cursors, &send));
            // Each commit rewrites much of the index of hashes, so one takes all that is ready in time.
            reads.iter().try_for_each(|first| {
                let (_content, start) = (self.lock_content(Access::Shared, None)?, Instant::now());
                let next = || reads.recv_timeout(TRANSACTION_TIME.checked_sub(start.elapsed())?).ok();
                self.store.write(|_| {
                    [first].into_iter().chain(std::iter::from_fn(next)).try_for_each(&mut store)
                })?;
                std::thread::sleep(TURN_FOR_HOOKS);
                Result::<()>::Ok(())
            })
        })?;
        imported.sessions.iter().for_each(|new| _ = grown.remove(new));
        imported.updated += grown.values().filter(|grew| **grew).count();
        imported.unchanged += grown.values().filter(|grew| !**grew).count();
        Ok(())
    }

    fn start_imported(
        &self,
        source: &Source,
        first: &Batch,
        dir: &Path,
        workspace: Option<&Path>,
    ) -> Result<Transcript> {
        let workspace = self.workspace_for_import(
            workspace.or(source.origin.dir.as_deref().filter(|dir| dir.is_absolute())).unwrap_or(dir),
        )?;
        let time = first.items.iter().find_map(|item| match item {
            Item::Line(line) => line.time,
            _ => None,
        });
        let (agent, key) = (source.agent.name(), &source.origin.key);
        self.store.write(|db| {
            if let Some(transcript) = transcripts::find(db, agent, key, None)? {
                return Ok(transcript);
            }
            let mut session =
                sessions::create(db, agent, &workspace, time.unwrap_or_else(Time::now).min(Time::now()))?;
            let transcript = transcripts::create(db, &session.id, agent, key)?;
            session.transcript = Some(transcript.id);
            sessions::save(db, &session).map(|()| transcript)
        })
    }

    /// A folder that is gone keeps its path, so that `relink` can find it.
    fn workspace_for_import(&self, dir: &Path) -> Result<Workspace> {
        if dir.is_dir() {
            self.ensure_workspace(dir)
        } else {
            self.store.write(|db| workspaces::ensure(db, &os::resolve(dir), None))
        }
    }
}

/// A batch with the cursor that it was read from. `None` ends a file.
type Read = Option<Result<(Option<String>, (Batch, Packed))>>;

fn read_all(sources: &[Source], cursors: Vec<Option<String>>, send: &mpsc::SyncSender<Read>) -> Option<()> {
    // One session can go on in a second file.
    let mut latest: HashMap<(&str, &str), Option<String>> = HashMap::new();
    for (source, stored) in sources.iter().zip(cursors) {
        let cursor = latest.entry((source.agent.name(), &source.origin.key)).or_insert(stored);
        while let Some(read) = source.agent.read_transcript(&source.path, cursor.as_deref()).transpose() {
            let more = read.as_ref().is_ok_and(|batch| batch.more);
            send.send(Some(read.and_then(|batch| Ok((cursor.replace(batch.cursor.clone()), pack(batch)?)))))
                .ok()?;
            if !more {
                break;
            }
        }
        send.send(None).ok()?;
    }
    Some(())
}

/// Returns the transcripts at and below `roots`, in the order of their names.
fn find_sources(roots: &[PathBuf], imported: &mut Imported) -> Vec<Source> {
    let (mut files, mut pending) = (Vec::new(), roots.to_vec());
    while let Some(path) = pending.pop() {
        let is_root = roots.contains(&path);
        if path.is_dir() && (is_root || !path.is_symlink()) {
            match path.read_dir().cannot("read", &path) {
                Ok(entries) => pending.extend(entries.flatten().map(|entry| entry.path())),
                Err(error) => imported.fail(&path, &error),
            }
        } else if is_root
            || path.extension().is_some_and(|ending| {
                ["jsonl", "json", "zst"].iter().any(|known| ending.eq_ignore_ascii_case(known))
            })
        {
            files.push(os::resolve(&path));
        }
    }
    files.sort();
    files.dedup();
    let identify = |path: &PathBuf| {
        agents::ALL
            .iter()
            .find_map(|agent| Some(agent.identify(path).transpose()?.map(|origin| (*agent, origin))))
            .transpose()
    };
    let identified: Vec<_> = files.par_iter().map(identify).collect();
    let mut sources = Vec::new();
    for (path, found) in files.into_iter().zip(identified) {
        match found {
            Ok(Some((agent, origin))) => sources.push(Source {
                bytes: path.metadata().map_or(0, |file| file.len()),
                path,
                agent,
                origin,
            }),
            Ok(None) if roots.iter().any(|root| os::resolve(root) == path) => {
                imported.fail(
                    &path,
                    &Error::new(
                        "it is neither a bundle nor the UTF-8 transcript of an agent's main conversation",
                    ),
                );
            }
            Ok(None) => imported.other_files += 1,
            Err(error) => imported.fail(&path, &error),
        }
    }
    sources
}
