//! Removes a session, a path or a text for good.
//!
//! One durable transaction takes it out of every row, and notes that traces are left. They go when
//! the content is freed, its frames are repacked and the file is rewritten. If that is cut short,
//! the next cleanup finishes it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Instant;

use serde::Serialize;

use super::glob;
use super::secret::Secret;
use super::steps::PATIENCE;
use crate::error::{Error, Result};
use crate::model::{BlobId, Mark, RelPath, Session, Workspace, path_to_text};
use crate::ops::Ckpt;
use crate::ops::snapshot::SnapshotOptions;
use crate::store::upkeep::{Memo, forget, removal};
use crate::store::{Db, check, content, listings, reader, rewinds, sessions, transcripts, workspaces};
use crate::workspace::lock::Access;
use crate::workspace::rules::Patterns;
use crate::workspace::{os, read};

/// How many blobs are searched in one view of the store.
const BLOBS_PER_ROUND: usize = 4096;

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
    found: BTreeSet<BlobId>,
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

impl Subject {
    pub fn text(text: &str) -> Result<Self> {
        Ok(Self::Text(Search {
            secret: Secret::new(text)?,
            last: BlobId(0),
            found: BTreeSet::new(),
            unreadable: 0,
        }))
    }
}

impl Ckpt {
    /// Works out what forgetting would remove.
    pub(crate) fn plan_forget(&self, subject: &mut Subject) -> Result<Forgotten> {
        let plan = match subject {
            Subject::Session(session) => self.survey_session(session)?,
            Subject::Path(workspace, glob) => self.survey_path(workspace, glob)?,
            Subject::Text(search) => self.survey_text(search)?,
        };
        touched(subject, &plan).iter().try_for_each(|workspace| check_settled(&self.store.db, workspace))?;
        Ok(plan)
    }

    /// Removes it, along with whatever has come to hold it since it was planned.
    pub(crate) fn forget(&self, subject: &mut Subject) -> Result<Forgotten> {
        let _upkeep = self.lock_upkeep()?;
        let done = self.remove_rows(subject)?;
        self.reclaim()
            .map_err(|error| error.context("it is out of the history, but not yet wiped from the disk"))?;
        Ok(done)
    }

    fn remove_rows(&self, subject: &mut Subject) -> Result<Forgotten> {
        let (plan, deadline) = (self.plan_forget(subject)?, Some(Instant::now() + PATIENCE));
        let touched = touched(subject, &plan);
        let locks: Vec<_> =
            touched.iter().map(|workspace| self.lock(workspace, deadline)).collect::<Result<_>>()?;
        let _content = self.lock_content(Access::Shared, deadline)?;
        if let Subject::Session(_) = subject {
            // Otherwise a file that was deleted since would stay, as the workspace's latest state.
            let _ = self.snapshot(&locks[0], &SnapshotOptions { deadline, ..Default::default() });
        }
        self.store.write_durably(|db| {
            touched.iter().try_for_each(|workspace| check_settled(db, workspace))?;
            match subject {
                Subject::Session(session) => removal::delete_session(db, session)?,
                Subject::Path(workspace, glob) => remove_path(db, workspace.id, glob)?,
                Subject::Text(search) => remove_text(db, search, &plan.files)?,
            }
            touched.iter().try_for_each(|workspace| forget::drop_lost_inheritance(db, workspace.id))?;
            Memo::Forgetting.set(db, true)
        })?;
        Ok(plan)
    }

    fn survey_session(&self, session: &Session) -> Result<Forgotten> {
        let db = &self.store.db;
        if sessions::get(db, &session.id)?.is_open() {
            return Err(Error::new(format!(
                "session {} is open, and would be recorded again",
                session.label()
            ))
            .with_hint("quit its agent first; `ckpt forget --text` works meanwhile"));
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
        let (db, patterns) = (&self.store.db, Patterns::from_lines([glob]));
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
        let copies =
            (!copies.is_empty()).then(|| crate::ops::rewind::some_of(copies.iter().map(|it| it.display())));
        Ok(Forgotten {
            files: files.into_iter().map(|file| File { blocked: true, ..file }).collect(),
            warnings: Vec::from_iter(
                copies.map(|copies| format!("the same content stays stored as {copies}")),
            ),
            ..Forgotten::default()
        })
    }

    fn survey_text(&self, search: &mut Search) -> Result<Forgotten> {
        let db = &self.store.db;
        // Lines that wait in a transcript would bring it back in.
        self.catch_up_on_all()?;
        self.search_content(search)?;
        let secret = search.secret.clone();
        forget::look_for(db, move |text| secret.redact(text))?;
        let (mut plan, mut places) = (Forgotten::default(), Vec::new());
        for &blob in &search.found {
            plan.lines += usize::from(forget::is_line(db, blob)?);
            places.extend(
                forget::files_with(db, blob)?.into_iter().map(|(workspace, path)| (workspace, path, blob)),
            );
        }
        plan.files = by_file(places);
        for file in &mut plan.files {
            let on_disk =
                os::open_root(&file.workspace.path).map(|root| read::whole(root.as_fd(), file.path.as_ref()));
            file.blocked = matches!(on_disk, Ok(Ok((bytes, _))) if search.secret.is_in(&bytes));
        }
        (plan.messages, plan.other_rows) = forget::count_texts(db)?;
        plan.warnings
            .extend(forget::names_that_hold_it(db)?.iter().map(|name| format!("the text stays in {name}")));
        if search.unreadable > 0 {
            plan.warnings
                .push("some content is damaged and could not be searched; `ckpt check` names it".into());
        }
        Ok(plan)
    }

    /// Searches the blobs that have arrived since the last time. A big file is searched whole.
    fn search_content(&self, search: &mut Search) -> Result<()> {
        let blobs = check::blobs_after(&self.store.db, search.last, u32::MAX)?;
        let (results, mut done) = (Mutex::new((&mut search.found, &mut search.unreadable)), 0);
        for round in blobs.chunks(BLOBS_PER_ROUND) {
            self.store.read(|db| {
                reader::each(db, round, |(), index, bytes| {
                    let holds_it = bytes.map(|bytes| search.secret.is_in(bytes));
                    let mut results = results.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
                    match holds_it {
                        Ok(holds_it) => results.0.extend(holds_it.then_some(round[index])),
                        Err(_) => *results.1 += 1,
                    }
                    Ok(())
                })
            })?;
            done += round.len();
            (self.progress)(done as u64, blobs.len() as u64);
        }
        search.last = blobs.last().copied().unwrap_or(search.last);
        Ok(())
    }
}

/// The workspaces whose timelines change, in the order in which they are locked.
fn touched(subject: &Subject, plan: &Forgotten) -> Vec<Workspace> {
    let mut all: Vec<Workspace> = match subject {
        Subject::Session(session) => vec![session.workspace.clone()],
        Subject::Path(workspace, _) => vec![workspace.clone()],
        Subject::Text(_) => plan.files.iter().map(|file| file.workspace.clone()).collect(),
    };
    all.dedup();
    all
}

/// An interrupted rewind needs every version in its journal.
fn check_settled(db: &Db, workspace: &Workspace) -> Result<()> {
    if rewinds::unfinished(db, workspace.id)?.is_none() {
        return Ok(());
    }
    Err(Error::new(format!(
        "nothing was forgotten, because a rewind in {} is not finished",
        workspace.path.display()
    ))
    .with_hint("run `ckpt rewind --continue` or `ckpt undo` there first"))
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

fn remove_text(db: &Db, search: &Search, files: &[File]) -> Result<()> {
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
        if forget::is_line(db, blob)? {
            // Without its line, an entry is resumed from its message.
            let line = search.secret.redact_line(&reader::get(db, blob)?);
            forget::replace_line(db, blob, line.map(|line| content::put(db, line)).transpose()?)?;
        }
    }
    forget::redact_texts(db)
}
