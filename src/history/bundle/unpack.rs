//! Takes in a bundle or a backup, which is someone else's input.
//!
//! All of it is checked before anything is added. Each session then arrives in one transaction,
//! so after a crash the same import adds the rest. No file outside the store is written.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::hash::Hash;
use std::io;
use std::path::Path;

use serde_json::Value;

use super::history::History;
use super::{Bundler, Transfer};
use crate::error::{Error, OnPath, Result};
use crate::locate::{self, Locator};
use crate::model::*;
use crate::record::save::check_name;
use crate::record::workspaces::Registry;
use crate::snapshot::LockedWorkspace;
use crate::store::bundle::conversation::{self, Conversation, EntryRow};
use crate::store::bundle::{self};
use crate::store::upkeep::Memo;
use crate::store::{Store, sessions, transcripts, workspaces};
use crate::workspace::git;
use crate::workspace::rules::Patterns;
use crate::workspace::scan::MAX_FILE_BYTES;
use crate::{agents, sys};

/// Far above any number that ckpt gives out, and far below any overflow.
const MAX_NUMBER: i64 = 1 << 30;

/// Words in the names of the fields in which agents note what they were allowed to do.
const SETTINGS: [&str; 3] = ["permission", "approval", "sandbox"];

/// What came of a bundle or a backup.
#[derive(Default)]
pub struct Unbundled {
    /// The ids of the sessions that were added.
    pub added: Vec<String>,
    /// How many the store had already.
    pub known: usize,
    /// What the user should be told about where they went.
    pub notes: Vec<String>,
}

/// One of the file's workspaces.
struct Arrival {
    recorded: Workspace,
    /// The folder at its recorded path is the very one that was recorded, which no sender can forge.
    is_own: bool,
    /// Those that are new here, oldest first.
    sessions: Vec<Session>,
    history: History,
}

impl Bundler<'_> {
    /// Adds a bundle's or a backup's sessions. `dir` is where the command runs, and `workspace` is `--workspace`.
    pub fn import_bundle(&self, path: &Path, dir: &Path, workspace: Option<&Path>) -> Result<Unbundled> {
        // Cleanup would take snapshots whose sessions are still to come for unused.
        let _upkeep = self.base.lock_upkeep()?;
        let scratch = self.scratch()?;
        copy_database(path, &Store::file_in(&scratch.dir))?;
        let mut done = Unbundled::default();
        let refuse = |error: Error| {
            let hint = error.hint().filter(|hint| hint.starts_with("upgrade"));
            Error::new(error.to_string().replace("the store ", "it "))
                .context(format!("cannot import {}", path.display()))
                .with_hint(hint.unwrap_or(
                    "nothing was imported; make the file again with `ckpt export -o FILE` or `ckpt backup FILE`",
                ))
        };
        let from = Store::open_untrusted(&scratch.dir, MAX_FILE_BYTES).map_err(refuse)?;
        let arrivals = self.examine(&from, &mut done).map_err(refuse)?;

        let here = Locator::new(self.base).find_workspace(workspace.unwrap_or(dir))?.0;
        if locate::is_off_limits(&here) && workspace.is_some() {
            return Err(Error::new("ckpt never records the files of / or of the home folder")
                .with_hint("give --workspace a project's own folder"));
        }
        let is_bundle = bundle::is_sealed(&from.db)?;
        let chosen = choose(&arrivals, &here, is_bundle || workspace.is_some());
        for (index, arrival) in
            arrivals.into_iter().enumerate().filter(|(_, arrival)| !arrival.sessions.is_empty())
        {
            let (recorded, ids) =
                (&arrival.recorded.path, arrival.sessions.iter().map(|session| session.id.clone()));
            done.added.extend(ids);
            let workspace = if chosen == Some(index) {
                Registry::new(self.base).ensure_workspace(&here)?
            } else if arrival.is_own {
                self.base
                    .store
                    .write(|db| workspaces::ensure(db, recorded, sys::identity(recorded).as_deref()))?
            } else {
                let name = blake3::hash(recorded.as_os_str().as_encoded_bytes()).to_hex();
                let parked = sys::resolve(&self.base.store.dir).join("imported").join(&name[..8]);
                done.notes.push(format!(
                    "The sessions recorded in {} have no folder yet. To give them one, run this in it: ckpt relink {}",
                    path_to_text(recorded).escape_debug(),
                    shlex::try_quote(&path_to_text(&parked)).unwrap_or_default()
                ));
                self.base.store.write(|db| workspaces::ensure(db, &parked, None))?
            };
            done.notes.extend(self.unpack(&from, arrival, &workspace, is_bundle)?);
        }
        Ok(done)
    }

    /// Reads and checks all that is new in the file.
    fn examine(&self, from: &Store, done: &mut Unbundled) -> Result<Vec<Arrival>> {
        let (mut arrivals, mut blobs) = (Vec::new(), BTreeSet::new());
        for (recorded, identity) in bundle::workspaces_in_use(&from.db)? {
            let mut sessions = Vec::new();
            for session in sessions::list(&from.db, Some(recorded.id))? {
                let rows = conversation::load(&from.db, &session.id)?;
                check_session(&session, &rows)?;
                transcripts::of_session(&from.db, &session.id)?;
                if let Some(known) = sessions::find(&self.base.store.db, &session.id)? {
                    done.known += 1;
                    done.notes.extend((known.head.seq < session.head.seq).then(|| {
                        format!("Session {0} is here already and stays as it is. To replace it, first run: ckpt forget {0}", known.id)
                    }));
                    continue;
                }
                blobs.extend(rows.entries.iter().filter_map(EntryRow::line));
                sessions.push(session);
            }
            sessions.sort_by_key(|session| session.created_at);
            let history = History::read(&from.db, recorded.id, &sessions)?;
            history.validate()?;
            blobs.extend(history.files().map(|(_, blob)| blob));
            let is_own = identity.is_some()
                && identity == sys::identity(&recorded.path)
                && recorded.path.canonicalize().is_ok_and(|real| real.as_os_str() == recorded.path);
            arrivals.push(Arrival { recorded, is_own, sessions, history });
        }
        from.verify(&blobs).map(|()| arrivals)
    }

    /// Adds one workspace's sessions. Returns what to tell the user, if the folder is empty.
    fn unpack(
        &self,
        from: &Store,
        arrival: Arrival,
        workspace: &Workspace,
        is_bundle: bool,
    ) -> Result<Option<String>> {
        let (Arrival { recorded, is_own, sessions, mut history }, to) = (arrival, &self.base.store);
        let _lock = LockedWorkspace::new(self.base, workspace, None)?;
        let held: HashSet<&RelPath> = history.files().map(|(path, _)| path).collect();
        for mark in [Mark::Ignored, Mark::Rebuildable, Mark::Wanted, Mark::Forgotten] {
            let mut paths = workspaces::marked(&from.db, recorded.id, mark)?;
            paths.retain(|path| match mark {
                Mark::Ignored | Mark::Rebuildable => true,
                // A rewind restores an ignored file only if it is captured here too.
                Mark::Wanted => held.contains(path),
                // This stops capture, so it is taken from nobody else.
                Mark::Forgotten => is_own,
            });
            to.write(|db| paths.iter().try_for_each(|path| workspaces::mark(db, workspace.id, mark, path)))?;
        }
        let globs = Patterns::from_lines(workspaces::marked(&to.db, workspace.id, Mark::Forgotten)?);
        let forgotten = held.into_iter().filter(|path| globs.covers(path)).cloned().collect();
        history.leave_out(&forgotten, LeftOut::Forgotten);

        let is_vacant = fs::read_dir(&workspace.path).is_ok_and(|mut names| {
            names.all(|name| name.is_ok_and(|name| git::is_reserved(name.file_name().as_encoded_bytes())))
        });
        // No checkpoint follows a session's last turn, and an empty folder has no other way to its result.
        let mut end = history.end().filter(|_| is_vacant);
        let latest =
            sessions.iter().max_by_key(|session| session.last_active_at).map(|session| session.id.clone());
        let transfer =
            Transfer { from, to, workspace, files: history.join(from, to, workspace.id, is_vacant)? };
        let mut note = None;
        for mut session in sessions {
            let mut rows = conversation::load(&from.db, &session.id)?;
            if let Some(snapshot) = end.take_if(|_| latest.as_ref() == Some(&session.id)) {
                let number = rows.checkpoints.last().map_or(1, |last| last.number + 1);
                rows.checkpoints.push(saved(number, snapshot, &session));
                note = Some(format!(
                    "{} is empty. To fill it with the latest files, run this there: ckpt rewind {}@{number}",
                    path_to_text(&workspace.path).escape_debug(),
                    session.id
                ));
            }
            transfer.copy_lines(&mut rows.entries, |entry, line| {
                if is_own { Some(line) } else { without_settings(entry, line) }
            })?;
            let is_free = |word: &str, anywhere: bool| {
                let clashes = |other: &Session| {
                    anywhere
                        || other.workspace.id == workspace.id
                        || other.label() == word
                        || other.id == word
                };
                sessions::called(&to.db, word).is_ok_and(|others| !others.iter().any(clashes))
            };
            let mut keys = transcripts::of_session(&from.db, &session.id)?;
            keys.retain(|transcript| {
                (is_own || transcript.agent == RECORD) && is_free(&transcript.key, false)
            });
            session.name.take_if(|name| check_name(name).is_err() || !is_free(name, true));
            session.draft.take_if(|_| !is_own);
            session.pinned &= is_own || !is_bundle;
            session.last_active_at = session.last_active_at.min(self.base.now());
            transfer.add(session, rows, &keys)?;
        }
        // The next cleanup then compacts what has arrived.
        to.write(|db| Memo::Compacted(workspace.id).clear(db))?;
        Ok(note)
    }
}

/// A checkpoint at the end of a session's conversation.
fn saved(number: u32, snapshot: SnapshotId, session: &Session) -> Checkpoint {
    let (kind, snapshot, entry) = (CheckpointKind::Saved, Some(snapshot), session.head.seq);
    Checkpoint {
        number,
        step: None,
        kind,
        name: None,
        snapshot,
        problem: None,
        entry,
        created_at: Time::now(),
    }
}

/// Copies a database, so that it cannot change once it is checked and SQLite writes nothing beside it.
fn copy_database(from: &Path, to: &Path) -> Result<()> {
    // A store that was moved aside has its latest commits in its log.
    let log = Some((super::log_of(from), super::log_of(to))).filter(|(log, _)| log.is_file());
    for (from, to) in [(from.to_owned(), to.to_owned())].into_iter().chain(log) {
        io::copy(&mut File::open(&from).cannot("read", &from)?, &mut sys::open_private(&to)?)
            .cannot("copy", &from)?;
    }
    Ok(())
}

/// Returns which of the file's workspaces becomes `here`. A backup, unless `is_meant`, only gives
/// this folder the sessions that name it.
fn choose(arrivals: &[Arrival], here: &Path, is_meant: bool) -> Option<usize> {
    let only = |test: &dyn Fn(&Arrival) -> bool| {
        let mut matching = (0..arrivals.len()).filter(|&index| test(&arrivals[index]));
        matching.next().filter(|_| matching.next().is_none() && !locate::is_off_limits(here))
    };
    only(&|arrival| arrival.recorded.path == here)
        .or_else(|| only(&|_| is_meant))
        .or_else(|| only(&|arrival| is_meant && arrival.recorded.path.file_name() == here.file_name()))
}

fn check_session(session: &Session, rows: &Conversation) -> Result<()> {
    let refuse = |what: &str| Err(Error::new(format!("session \"{:.40}\" has {what}", session.id)));
    let is_id = |id: &str| (4..=40).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    if !is_id(&session.id) {
        return refuse("an id that ckpt never gives");
    }
    let is_agent = |name: &str| {
        agents::ALL.iter().map(|agent| agent.name()).chain([SHELL, RECORD]).any(|known| known == name)
    };
    let authors = rows.entries.iter().filter_map(|entry| Some(entry.original.as_ref()?.0.as_str()));
    if !authors.chain([session.agent.as_str()]).all(is_agent) {
        return refuse("an agent that this ckpt does not know");
    }
    let numbers = (rows.checkpoints.iter().map(|checkpoint| checkpoint.number))
        .chain(rows.prompts.iter().map(|prompt| prompt.number))
        .chain(rows.steps.iter().flat_map(|(_, step)| [step.prompt.max(1), step.step]));
    if !numbers
        .map(i64::from)
        .chain(rows.entries.iter().map(|entry| entry.seq))
        .all(|number| (1..MAX_NUMBER).contains(&number))
    {
        return refuse("a number that is out of range");
    }
    let entries: HashMap<_, _> = rows.entries.iter().map(|entry| (entry.seq, entry.parent)).collect();
    let is_entry = |seq: Option<i64>| seq.is_none_or(|seq| entries.contains_key(&seq));
    if !is_entry(session.head.seq)
        || !rows.entries.iter().all(|entry| is_entry(entry.parent) && entry.parent < Some(entry.seq))
        || has_loop(&rows.prompts.iter().map(|prompt| (prompt.number, prompt.parent)).collect())
    {
        return refuse("a conversation that is not a tree");
    }
    if rows
        .checkpoints
        .iter()
        .filter_map(|checkpoint| checkpoint.name.as_deref())
        .any(|name| check_name(name).is_err())
    {
        return refuse("a checkpoint whose name cannot be typed");
    }
    Ok(())
}

fn has_loop<T: Copy + Eq + Hash>(parents: &HashMap<T, Option<T>>) -> bool {
    let mut cleared = HashSet::new();
    parents.keys().any(|&start| {
        let mut walked = HashSet::new();
        let line = std::iter::successors(Some(start), |node| *parents.get(node)?);
        let looped = line.take_while(|node| !cleared.contains(node)).any(|node| !walked.insert(node));
        cleared.extend(walked);
        looped
    })
}

/// Takes the sender's permissions out of an original line, as an agent may resume with them.
fn without_settings(entry: &EntryRow, line: Vec<u8>) -> Option<Vec<u8>> {
    let is_setting = |name: &String| SETTINGS.iter().any(|word| name.to_lowercase().contains(word));
    let mut value: Value = serde_json::from_slice(&line).ok()?;
    let fields = value.as_object_mut()?;
    let mut found = fields.keys().any(is_setting);
    fields.retain(|name, _| !is_setting(name));
    for inner in fields.values_mut().filter_map(Value::as_object_mut) {
        found |= inner.keys().any(is_setting);
        inner.retain(|name, _| !is_setting(name));
    }
    if found { entry.message.as_ref().map(|_| value.to_string().into()) } else { Some(line) }
}
