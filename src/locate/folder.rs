//! Tells which workspace a folder is. It only reads.
//!
//! A workspace is known by its path and by its folder's identity, which a move keeps and a copy
//! does not. Where the two disagree, the folder has moved here, was made again, or is another project.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::{LocateError, Locator, is_off_limits};
use crate::error::{Error, OnPath, Result};
use crate::model::{BlobId, RelPath, Session, Time, When, Workspace};
use crate::ownership::Ledger;
use crate::store::{Db, changes, reader, sessions, snapshots, versions, workspaces};
use crate::sys::{self, Folder};
use crate::workspace::git::{self, Git};
use crate::workspace::read;
use crate::workspace::rules::Patterns;

/// How many of a workspace's files are compared to tell a copy of it from another project.
const SAMPLED_FILES: usize = 32;

/// What the store knows of a folder.
pub enum Standing {
    Unknown,
    Known(Workspace),
    /// It is this workspace, which is still recorded at its old path, and may replace another.
    MovedHere {
        workspace: Workspace,
        replaces: Option<Workspace>,
    },
    /// It is another project, at the path of this workspace.
    InPlaceOf(Workspace),
}

impl Standing {
    fn into_workspace(self, top: &Path) -> Option<Workspace> {
        match self {
            Self::Known(workspace) => Some(workspace),
            Self::MovedHere { workspace, .. } => Some(Workspace { path: top.to_owned(), ..workspace }),
            Self::Unknown | Self::InPlaceOf(_) => None,
        }
    }
}

impl Locator<'_> {
    /// Returns the top of the workspace that holds `dir`, and its row if it has one.
    /// `dir` need not exist if it is in a workspace that is gone.
    pub fn find_workspace(&self, dir: &Path) -> Result<(PathBuf, Option<Workspace>)> {
        let (top, standing) = find_top(&self.base.store.db, dir)?;
        let workspace = standing.into_workspace(&top);
        Ok((top, workspace))
    }

    /// Returns the workspace that holds `dir`, which must have a history.
    pub fn workspace(&self, dir: &Path) -> Result<Workspace> {
        match self.find_workspace(dir)? {
            (_, Some(workspace)) => Ok(workspace),
            _ => Err(self.nothing_recorded(dir)),
        }
    }

    /// Says why `dir` has no history.
    pub fn nothing_recorded(&self, dir: &Path) -> Error {
        match find_top(&self.base.store.db, dir) {
            Ok((_, Standing::InPlaceOf(former))) => another_folder(&self.base.store.db, &former),
            Ok((top, _)) => LocateError::NothingRecorded(top).into(),
            Err(error) => error,
        }
    }
}

/// Returns the top of the workspace that holds `dir`.
pub fn find_top(db: &Db, dir: &Path) -> Result<(PathBuf, Standing)> {
    let dir = match sys::real_path(dir) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {
            let gone = gone_workspace_around(db, dir)?.ok_or(cause).cannot("work in", dir)?;
            return Ok((gone.path.clone(), Standing::Known(gone)));
        }
        found => sys::resolve(&found.cannot("work in", dir)?),
    };
    let candidates = || dir.ancestors().filter(|folder| !is_off_limits(folder));
    if let Some(top) = candidates().find(|folder| git::is_top(folder)) {
        // An ignored folder in which an agent has started is a workspace of its own.
        for folder in dir.ancestors().take_while(|folder| *folder != top) {
            if let Some((workspace, _)) = workspaces::at(db, folder)?
                && is_ignored_in(top, folder)
            {
                return Ok((workspace.path, standing_of(db, folder)?));
            }
        }
        return Ok((top.to_owned(), standing_of(db, top)?));
    }
    for folder in candidates() {
        let standing = standing_of(db, folder)?;
        let holds_dir = match &standing {
            Standing::Unknown => false,
            _ if folder == dir => true,
            Standing::InPlaceOf(_) => false,
            // A folder that only an imported conversation names does not take in those below it.
            Standing::Known(workspace) | Standing::MovedHere { workspace, .. } => {
                snapshots::at(db, workspace.id, When::Latest)?.is_some()
            }
        };
        if holds_dir {
            return Ok((folder.to_owned(), standing));
        }
    }
    let standing = if is_off_limits(&dir) { standing_of(db, &dir)? } else { Standing::Unknown };
    Ok((dir, standing))
}

/// Like [`find_top`], for the folder that an agent starts in. If git ignores that, it is a top itself.
pub fn find_top_for_agent(db: &Db, dir: &Path) -> Result<(PathBuf, Standing)> {
    let (top, standing) = find_top(db, dir)?;
    let dir = sys::resolve(dir);
    if dir != top && dir.is_dir() && git::is_top(&top) && is_ignored_in(&top, &dir) {
        let standing = standing_of(db, &dir)?;
        return Ok((dir, standing));
    }
    Ok((top, standing))
}

/// Whether the repository whose top is `top` ignores `folder` or a folder above it, and tracks nothing there.
fn is_ignored_in(top: &Path, folder: &Path) -> bool {
    let Some(inner) = RelPath::within(top, folder) else { return false };
    let git = Git::at(top);
    let mut layers: Vec<Patterns> = git
        .excludes()
        .into_iter()
        .map(|text| Patterns::new(RelPath::ROOT, text).folding(git.folding))
        .collect();
    let mut path = RelPath::ROOT;
    for name in inner.names() {
        if let Ok(text) = fs::read(top.join(&path).join(".gitignore")) {
            layers.push(Patterns::new(path.clone(), text).folding(git.folding));
        }
        path = path.join(name);
        if layers.iter().any(|rules| rules.selects(&path, true)) {
            return !git.tracks(inner.as_bytes());
        }
    }
    false
}

fn gone_workspace_around(db: &Db, dir: &Path) -> Result<Option<Workspace>> {
    for folder in sys::resolve(dir).ancestors().take_while(|folder| !folder.exists()) {
        if let Some((workspace, _)) = workspaces::at(db, folder)? {
            return Ok(Some(workspace));
        }
    }
    Ok(None)
}

fn standing_of(db: &Db, folder: &Path) -> Result<Standing> {
    let identity = sys::identity(folder);
    let recorded_here = match workspaces::at(db, folder)? {
        Some((workspace, recorded)) if recorded == identity => return Ok(Standing::Known(workspace)),
        other => other,
    };
    let mut is_in_use = false;
    if let Some((workspace, _)) = &recorded_here {
        is_in_use = sessions::working_in(db, workspace.id)?.iter().any(Session::is_open);
    }
    // An agent that moves a folder into the place of its own has made a change like any other.
    if !is_in_use && let Some(workspace) = moved_here(db, folder, identity.as_deref())? {
        return Ok(Standing::MovedHere { workspace, replaces: recorded_here.map(|(former, _)| former) });
    }
    let Some((workspace, recorded)) = recorded_here else { return Ok(Standing::Unknown) };
    let can_tell = recorded.is_some() && identity.is_some();
    if !can_tell || continues_in_new_folder(db, &workspace, is_in_use)? {
        Ok(Standing::Known(workspace))
    } else {
        Ok(Standing::InPlaceOf(workspace))
    }
}

/// Returns the workspace whose folder this is, if that is certain.
fn moved_here(db: &Db, folder: &Path, identity: Option<&str>) -> Result<Option<Workspace>> {
    let Some(identity) = identity else { return Ok(None) };
    let twins = workspaces::with_identity(db, identity)?;
    let [twin] = &twins[..] else { return Ok(None) };
    // Still at its old path too, it is mounted twice and has not moved.
    let old = sys::resolve(&twin.path);
    let is_still_there = old != folder && sys::identity(&old).as_deref() == Some(identity);
    Ok(if is_still_there || was_taken_away_by_a_visitor(db, twin)? { None } else { Some(twin.clone()) })
}

/// Whether a session of another workspace has moved this one. Its rewind puts the files back at the
/// old path, so the history stays there.
fn was_taken_away_by_a_visitor(db: &Db, workspace: &Workspace) -> Result<bool> {
    match changes::of_vanishing(db, workspace.id)?.pop().and_then(|deletion| deletion.owner.session) {
        Some(session) => Ok(sessions::get(db, &session)?.workspace.id != workspace.id),
        None => Ok(false),
    }
}

/// Whether the new folder at a workspace's path is still that project.
fn continues_in_new_folder(db: &Db, workspace: &Workspace, is_in_use: bool) -> Result<bool> {
    if is_vacant(&workspace.path) || snapshots::last_complete(db, workspace.id)?.is_none() {
        return Ok(true);
    }
    // A call that replaces its own folder has made a change like any other, which a rewind takes back.
    if Ledger::load_checked(db, workspace, Time::now())?.claims().iter().any(|claim| claim.is_running()) {
        return Ok(true);
    }
    let recorded = versions::below(db, workspace.id, &RelPath::ROOT, When::Latest)?;
    let files: Vec<(RelPath, BlobId)> =
        recorded.into_iter().filter_map(|(path, state)| Some((path, state.blob()?))).collect();
    if files.is_empty() {
        return Ok(is_in_use);
    }
    // Two projects from one template differ in little but their commits.
    let last_commit = snapshots::at(db, workspace.id, When::Latest)?.and_then(|last| last.head.commit);
    if last_commit.is_some() && Git::at(&workspace.path).head().commit != last_commit {
        return Ok(false);
    }
    has_mostly_these_files(db, &workspace.path, &files)
}

fn has_mostly_these_files(db: &Db, folder: &Path, files: &[(RelPath, BlobId)]) -> Result<bool> {
    let root = Folder::open(folder)?;
    let mut sampled = 0;
    let mut same = 0;
    for (path, blob) in files.iter().step_by(files.len().div_ceil(SAMPLED_FILES)) {
        sampled += 1;
        if let Ok((hash, _)) = read::hash(&root, path.as_ref())
            && hash == reader::place(db, *blob)?.hash
        {
            same += 1;
        }
    }
    Ok(same * 4 >= sampled * 3)
}

/// Whether a folder holds no project. Agents and editors put hidden folders wherever they are opened.
fn is_vacant(folder: &Path) -> bool {
    let is_clutter = |entry: io::Result<fs::DirEntry>| {
        entry.is_ok_and(|entry| {
            let name = entry.file_name();
            name.as_encoded_bytes().starts_with(b".") && !git::is_reserved(name.as_encoded_bytes())
        })
    };
    fs::read_dir(folder).is_ok_and(|mut entries| entries.all(is_clutter))
}

/// Whether a workspace's folder is gone, or has only been made again.
pub fn is_made_anew(db: &Db, workspace: &Workspace) -> Result<bool> {
    if workspace.is_gone() {
        return Ok(true);
    }
    let recorded = workspaces::at(db, &workspace.path)?.and_then(|(_, identity)| identity);
    Ok(recorded.is_some() && recorded != sys::identity(&workspace.path) && is_vacant(&workspace.path))
}

/// Fails if another project has taken a workspace's path, as that must be neither scanned nor written.
pub fn check_is_own_folder(db: &Db, workspace: &Workspace) -> Result<()> {
    let is_own = if workspace.is_gone() {
        !workspaces::is_displaced(db, workspace.id)?
    } else {
        standing_of(db, &workspace.path)?
            .into_workspace(&workspace.path)
            .is_some_and(|own| own.id == workspace.id)
    };
    if is_own { Ok(()) } else { Err(another_folder(db, workspace)) }
}

fn another_folder(db: &Db, former: &Workspace) -> Error {
    let latest = sessions::list(db, Some(former.id)).ok().and_then(|all| all.into_iter().next());
    let session = latest.map(|session| session.id);
    if former.is_gone() {
        return LocateError::Displaced { session }.into();
    }
    LocateError::AnotherFolder { folder: former.path.clone(), session }.into()
}
