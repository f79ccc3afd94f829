//! Removes a session, a path or a text for good.
//!
//! One durable transaction takes it out of every row, and notes that traces are left. They go when
//! the content is freed, its frames are repacked and the file is rewritten. If that is cut short,
//! the next cleanup finishes it.
//!
//! Agents go on working meanwhile. So the plan that was shown is not what is applied: that is worked
//! out anew in the transaction, and a text is searched for once more at the very end.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Instant;

use serde::Serialize;

use super::compact::Compactor;
use super::glob;
use super::secret::Secret;
use super::steps::{PATIENCE, Pacer};
use crate::base::Base;
use crate::error::{Error, Result};
use crate::model::{BlobId, Mark, RelPath, Session, Workspace, path_to_text, some_of};
use crate::record::catch_up::TranscriptReader;
use crate::snapshot::{LockedWorkspace, SnapshotOptions};
use crate::store::upkeep::{Memo, forget, removal};
use crate::store::{Db, check, content, listings, reader, rewinds, sessions, transcripts, workspaces};
use crate::sys;
use crate::sys::lock::Access;
use crate::workspace::read;
use crate::workspace::rules::Patterns;

/// How many blobs are searched in one view of the store.
const BLOBS_PER_ROUND: usize = 4096;

/// How many times a text is removed, if it has been recorded again each time.
const MAX_PASSES: usize = 3;

/// What to forget.
pub enum Subject {
    Session(Box<Session>),
    /// A glob, in gitignore syntax and relative to the top of the workspace.
    Path(Workspace, RelPath),
    Text(Search),
}

/// A search of all content, which can be carried on as more arrives.
pub struct Search {
    secret: Secret,
    last: BlobId,
    /// The blobs that hold the text.
    found: BTreeSet<BlobId>,
    /// Those that hold only what a cut left of it, which counts in a transcript's line but not in a file.
    cut: BTreeSet<BlobId>,
    unreadable: usize,
}

/// What `forget` removes, and what it has to leave.
#[derive(Default, Serialize)]
pub struct Forgotten {
    pub session: Option<String>,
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
    #[serde(skip)]
    blobs: BTreeSet<BlobId>,
}

impl Forgotten {
    fn is_empty(&self) -> bool {
        self.files.is_empty() && self.messages + self.lines + self.other_rows == 0
    }

    /// Adds what a further pass has removed.
    fn add(&mut self, more: Self) {
        self.messages += more.messages;
        self.lines += more.lines;
        self.other_rows += more.other_rows;
        for file in more.files {
            match self.files.iter_mut().find(|it| it.workspace == file.workspace && it.path == file.path) {
                Some(known) => {
                    known.versions += file.versions;
                    known.blocked |= file.blocked;
                }
                None => self.files.push(file),
            }
        }
    }
}

impl Subject {
    pub fn text(text: &str) -> Result<Self> {
        Ok(Self::Text(Search {
            secret: Secret::new(text)?,
            last: BlobId(0),
            found: BTreeSet::new(),
            cut: BTreeSet::new(),
            unreadable: 0,
        }))
    }
}

/// Removes a session, a path or a text from the store for good.
pub struct Forgetter<'a> {
    pub(super) base: &'a Base,
}

impl<'a> Forgetter<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Works out what forgetting would remove.
    pub fn plan_forget(&self, subject: &mut Subject) -> Result<Forgotten> {
        let plan = match subject {
            Subject::Session(session) => self.survey_session(session)?,
            Subject::Path(workspace, glob) => self.survey_path(workspace, glob)?,
            Subject::Text(search) => self.survey_text(search)?,
        };
        let touched = match subject {
            Subject::Session(session) => vec![&session.workspace],
            Subject::Path(workspace, _) => vec![&*workspace],
            Subject::Text(_) => workspaces_of(&plan.files),
        };
        for workspace in touched {
            check_settled(&self.base.store.db, workspace)?;
        }
        Ok(plan)
    }

    /// Removes it, along with whatever has come to hold it since it was planned.
    pub fn forget(&self, subject: &mut Subject) -> Result<Forgotten> {
        let _upkeep = self.base.lock_upkeep()?;
        Pacer::new(self.base).with_room_to_work(|| match subject {
            Subject::Session(session) => self.forget_session(session),
            Subject::Path(workspace, glob) => self.forget_path(workspace, glob),
            Subject::Text(search) => self.forget_text(search),
        })
    }

    fn forget_session(&self, session: &Session) -> Result<Forgotten> {
        let deadline = Some(Instant::now() + PATIENCE);
        let lock = LockedWorkspace::new(self.base, &session.workspace, deadline)?;
        check_settled(&self.base.store.db, &session.workspace)?;
        // Otherwise a file that was deleted since would stay, as the workspace's latest state.
        let _ = lock.snapshot(&SnapshotOptions { deadline, ..Default::default() });
        let done = self.base.store.write_durably(|db| {
            let done = self.survey_session(session)?;
            removal::delete_session(db, session)?;
            note_removal(db, &[&session.workspace])?;
            Ok(done)
        })?;
        drop(lock);
        self.wipe_traces()?;
        Ok(done)
    }

    fn forget_path(&self, workspace: &Workspace, glob: &RelPath) -> Result<Forgotten> {
        let lock = LockedWorkspace::new(self.base, workspace, Some(Instant::now() + PATIENCE))?;
        check_settled(&self.base.store.db, workspace)?;
        let done = self.survey_path(workspace, glob)?;
        self.base.store.write_durably(|db| {
            remove_path(db, workspace.id, glob)?;
            note_removal(db, &[workspace])
        })?;
        drop(lock);
        self.wipe_traces()?;
        Ok(done)
    }

    fn forget_text(&self, search: &mut Search) -> Result<Forgotten> {
        let mut done = Forgotten::default();
        // Most of the searching is done before anyone has to wait for it.
        self.search_everything(search)?;
        for _ in 0..MAX_PASSES {
            done.add(self.remove_text_under_lock(search)?);
            self.wipe_traces()?;
            let left = self.survey_text(search)?;
            if left.is_empty() {
                done.warnings = left.warnings;
                return Ok(done);
            }
        }
        Err(Error::new(format!(
            "the text was removed {MAX_PASSES} times, and each time it was recorded again"
        ))
        .with_hint("stop the agent that prints or writes it, then repeat this command"))
    }

    fn remove_text_under_lock(&self, search: &mut Search) -> Result<Forgotten> {
        // This keeps out the scans and rewinds of every workspace, as any may have gained the text.
        let _content = self.base.lock_content(Access::Exclusive, Some(Instant::now() + PATIENCE))?;
        self.search_content(search)?;
        self.base.store.as_long_write(|| self.base.store.write_durably(|db| remove_text(db, search)))
    }

    fn wipe_traces(&self) -> Result<()> {
        Compactor::new(self.base)
            .reclaim()
            .map_err(|error| error.context("it is out of the history, but not yet wiped from the disk"))
    }

    fn survey_session(&self, session: &Session) -> Result<Forgotten> {
        let db = &self.base.store.db;
        if sessions::get(db, &session.id)?.is_open() {
            return Err(Error::new(format!(
                "session {} is open, and would be recorded again",
                session.label()
            ))
            .with_hint("quit its agent first; a secret can be forgotten meanwhile, with --text"));
        }
        let relatives = sessions::list(db, None)?.into_iter().filter_map(|other| {
            let kinship = match (
                other.parent.as_ref() == Some(&session.id),
                session.parent.as_ref() == Some(&other.id),
            ) {
                (true, _) => "fork",
                (_, true) => "parent",
                _ => return None,
            };
            Some(format!(
                "its {kinship} {} stays, with the conversation and files that they share",
                other.label()
            ))
        });
        let files =
            transcripts::of_session(db, &session.id)?.into_iter().filter_map(|transcript| transcript.path);
        Ok(Forgotten {
            session: Some(session.id.clone()),
            warnings: relatives.collect(),
            transcripts: files
                .filter(|path| path.exists())
                .map(|path| path_to_text(&path).into_owned())
                .collect(),
            ..Forgotten::default()
        })
    }

    fn survey_path(&self, workspace: &Workspace, glob: &RelPath) -> Result<Forgotten> {
        let (db, patterns) = (&self.base.store.db, Patterns::from_lines([glob]));
        let covered = forget::states(db, workspace.id, |path| patterns.covers(path))?;
        let is_known =
            !covered.is_empty() || workspaces::marked(db, workspace.id, Mark::Forgotten)?.contains(glob);
        let files = by_file(
            covered.into_iter().filter_map(|(path, state)| Some((workspace.clone(), path, state.blob()?))),
        );
        if !is_known {
            return Err(Error::new(format!("no stored file of {} matches {glob}", workspace.path.display()))
                .with_hint(
                    "check the name and its letter case; a .ckptignore keeps a file from being captured",
                ));
        }
        let mut copies: BTreeSet<PathBuf> = BTreeSet::new();
        for &blob in files.iter().flat_map(|file| &file.blobs) {
            if reader::place(db, blob)?.size > 0 {
                let others = forget::files_with(db, blob)?.into_iter();
                let others =
                    others.filter(|(other, path)| other.id != workspace.id || !patterns.covers(path));
                copies.extend(others.map(|(other, path)| other.path.join(path)));
            }
        }
        let copies = (!copies.is_empty()).then(|| some_of(copies.iter().map(|it| it.display())));
        Ok(Forgotten {
            files: files.into_iter().map(|file| File { blocked: true, ..file }).collect(),
            warnings: Vec::from_iter(
                copies.map(|copies| format!("the same content stays stored as {copies}")),
            ),
            ..Forgotten::default()
        })
    }

    fn survey_text(&self, search: &mut Search) -> Result<Forgotten> {
        let db = &self.base.store.db;
        self.search_everything(search)?;
        let mut plan = survey_content(db, search)?;
        (plan.messages, plan.other_rows) = forget::count_texts(db)?;
        plan.warnings
            .extend(forget::names_that_hold_it(db)?.iter().map(|name| format!("the text stays in {name}")));
        if search.unreadable > 0 {
            plan.warnings
                .push("some content is damaged and could not be searched; `ckpt check` names it".into());
        }
        Ok(plan)
    }

    /// Searches all content, and sets what the queries of rows look for.
    fn search_everything(&self, search: &mut Search) -> Result<()> {
        // Lines that wait in a transcript would bring it back in.
        TranscriptReader::new(self.base).catch_up_on_all()?;
        self.search_content(search)?;
        let secret = search.secret.clone();
        forget::look_for(&self.base.store.db, move |text| secret.redact(text))
    }

    /// Searches the blobs that have arrived since the last time. A big file is searched whole.
    fn search_content(&self, search: &mut Search) -> Result<()> {
        let blobs = check::blobs_after(&self.base.store.db, search.last, u32::MAX)?;
        let mut done = 0;
        for round in blobs.chunks(BLOBS_PER_ROUND) {
            let (report, reports) = mpsc::channel();
            self.base.store.read(|db| {
                reader::each(db, round, |(), index, bytes| {
                    let verdict = match bytes {
                        Ok(bytes) if search.secret.is_in(bytes) => Verdict::Whole,
                        Ok(bytes) if search.secret.is_cut_in(bytes) => Verdict::Cut,
                        Ok(_) => return Ok(()),
                        Err(_) => Verdict::Unreadable,
                    };
                    report.send((round[index], verdict)).map_err(Error::new)
                })
            })?;
            for (blob, verdict) in reports.try_iter() {
                match verdict {
                    Verdict::Whole => search.found.extend([blob]),
                    Verdict::Cut => search.cut.extend([blob]),
                    Verdict::Unreadable => search.unreadable += 1,
                }
            }
            done += round.len();
            (self.base.progress)(done as u64, blobs.len() as u64);
        }
        search.last = blobs.last().copied().unwrap_or(search.last);
        Ok(())
    }
}

/// What the search of one blob found.
enum Verdict {
    Whole,
    Cut,
    Unreadable,
}

/// Returns the files and the transcript lines that use the content which was found.
fn survey_content(db: &Db, search: &Search) -> Result<Forgotten> {
    let mut places = Vec::new();
    for &blob in &search.found {
        places.extend(
            forget::files_with(db, blob)?.into_iter().map(|(workspace, path)| (workspace, path, blob)),
        );
    }
    let mut plan = Forgotten { files: by_file(places), ..Forgotten::default() };
    for file in &mut plan.files {
        let on_disk =
            sys::open_root(&file.workspace.path).map(|root| read::whole(root.as_fd(), file.path.as_ref()));
        file.blocked = matches!(on_disk, Ok(Ok((bytes, _))) if search.secret.is_in(&bytes));
    }
    for &blob in search.found.union(&search.cut) {
        plan.lines += usize::from(forget::is_line(db, blob)?);
    }
    Ok(plan)
}

fn workspaces_of(files: &[File]) -> Vec<&Workspace> {
    let mut all: Vec<&Workspace> = files.iter().map(|file| &file.workspace).collect();
    all.dedup();
    all
}

/// Ends a transaction that has taken something out of the timelines of `touched`.
fn note_removal(db: &Db, touched: &[&Workspace]) -> Result<()> {
    for workspace in touched {
        forget::drop_lost_inheritance(db, workspace.id)?;
    }
    Memo::Forgetting.set(db, true)
}

/// An interrupted rewind needs every version in its journal.
fn check_settled(db: &Db, workspace: &Workspace) -> Result<()> {
    if rewinds::unfinished(db, workspace.id)?.is_none() {
        return Ok(());
    }
    let there = super::ckpt_in(workspace);
    Err(Error::new(format!(
        "nothing was forgotten, because a rewind in {} is not finished",
        workspace.path.display()
    ))
    .with_hint(format!("first run `{there} rewind --continue` or `{there} undo`")))
}

fn by_file(places: impl IntoIterator<Item = (Workspace, RelPath, BlobId)>) -> Vec<File> {
    let mut files = BTreeMap::new();
    for (workspace, path, blob) in places {
        let key = (workspace.id, path.clone());
        let file = files.entry(key).or_insert(File {
            workspace,
            path,
            versions: 0,
            blocked: false,
            blobs: BTreeSet::new(),
        });
        file.versions += usize::from(file.blobs.insert(blob));
    }
    files.into_values().collect()
}

fn remove_path(db: &Db, workspace: i64, glob: &RelPath) -> Result<()> {
    let patterns = Patterns::from_lines([glob]);
    for (path, state) in
        forget::states(db, workspace, |path| patterns.covers(path) || patterns.selects(path, true))?
    {
        if path.ancestors().any(|folder| patterns.selects(&folder, true)) {
            forget::erase_path(db, workspace, &path)?;
        } else if state.mode().is_some() && patterns.selects(&path, state.is_folder()) {
            forget::forget_content(db, workspace, &path, state.blob())?;
        }
    }
    workspaces::mark(db, workspace, Mark::Forgotten, glob)?;
    listings::remove_tree(db, workspace, &RelPath::ROOT)
}

/// Takes the text out of every row, and returns where it was.
fn remove_text(db: &Db, search: &Search) -> Result<Forgotten> {
    let mut done = survey_content(db, search)?;
    let touched = workspaces_of(&done.files);
    for workspace in &touched {
        check_settled(db, workspace)?;
    }
    remove_content(db, search, &done.files)?;
    note_removal(db, &touched)?;
    (done.messages, done.other_rows) = forget::redact_texts(db)?;
    Ok(done)
}

fn remove_content(db: &Db, search: &Search, files: &[File]) -> Result<()> {
    for File { workspace, path, blocked, .. } in files {
        if *blocked {
            let glob = glob::of_path(path);
            workspaces::mark(db, workspace.id, Mark::Forgotten, &glob)?;
        }
    }
    for &blob in &search.found {
        for (workspace, path) in forget::files_with(db, blob)? {
            // The stat cache vouches for the current version, which is gone.
            if forget::forget_content(db, workspace.id, &path, Some(blob))? {
                listings::remove_tree(db, workspace.id, &RelPath::ROOT)?;
            }
        }
    }
    for &blob in search.found.union(&search.cut) {
        if forget::is_line(db, blob)? {
            // Without its line, an entry is resumed from its message.
            let line = search.secret.redact_line(&reader::get(db, blob)?);
            forget::replace_line(db, blob, line.map(|line| content::put(db, line)).transpose()?)?;
        }
    }
    Ok(())
}
