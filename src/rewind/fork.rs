//! Makes an independent copy of a session, in place or in a folder of its own.
//!
//! A new folder is filled under a temporary name and then renamed, so neither a crash nor Ctrl-C
//! leaves a half copy.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::Serialize;

use crate::base::Base;
use crate::error::{Error, OnPath, Result};
use crate::history::output::Output;
use crate::locate::{self, Locator};
use crate::model::{
    BlobId, Checkpoint, CheckpointKind, GitHead, LeftOut, Point, RelPath, Session, SnapshotId, State, Time,
    Transition, Workspace,
};
use crate::record::save::check_name;
use crate::snapshot::{LockedWorkspace, SnapshotError, SnapshotOptions};
use crate::store::fork::{self, Extent};
use crate::store::{Db, checkpoints, entries, prompts, reader, sessions, snapshots, versions, workspaces};
use crate::sys;
use crate::sys::lock::Access;
use crate::workspace::apply::Applier;
use crate::workspace::unfinished::Unfinished;
use crate::workspace::{git, rebuildable};

/// Where a fork works.
#[derive(Clone, Debug, Default)]
pub enum Place {
    /// In its parent's folder. No file changes.
    #[default]
    Here,
    /// In this new folder, which gets the files of the fork's moment.
    Folder(PathBuf),
    /// Likewise, in a linked worktree that git makes.
    Worktree(PathBuf),
}

/// How to fork.
#[derive(Clone, Debug, Default)]
pub struct ForkOptions {
    /// The moment that it starts from; `None` is now.
    pub at: Option<Point>,
    /// Where it works.
    pub place: Place,
    /// What to call it.
    pub name: Option<String>,
}

/// Something that was in the parent's folder, and that a fork's new folder lacks.
#[derive(Serialize)]
pub(crate) struct Lack {
    pub path: RelPath,
    /// Why the store does not hold it. What a bundle withheld counts as ignored.
    pub reason: LeftOut,
    /// A tool can make it again.
    pub rebuildable: bool,
}

/// Starts a session from a checkpoint of another.
pub struct Forker<'a> {
    base: &'a Base,
}

impl<'a> Forker<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Copies `parent`, which stays as it is.
    pub fn fork(&self, parent: &Session, options: &ForkOptions) -> Result<Session> {
        let (fork, _) = self.fork_with_lacks(parent, options)?;
        Ok(fork)
    }

    /// Forks, and also returns what the new folder lacks.
    pub fn fork_with_lacks(&self, parent: &Session, options: &ForkOptions) -> Result<(Session, Vec<Lack>)> {
        let name = options.name.as_deref();
        if let Some(name) = name {
            check_name(name)?;
            if !sessions::called(&self.base.store.db, name)?.is_empty() {
                return Err(Error::new(format!("a session is called \"{name}\" already"))
                    .with_hint("choose another name"));
            }
        }
        let at =
            options.at.as_ref().map(|point| Locator::new(self.base).checkpoint(parent, point)).transpose()?;
        let (Place::Folder(folder) | Place::Worktree(folder)) = &options.place else {
            let fork = self
                .base
                .store
                .write(|db| in_place(db, &sessions::get(db, &parent.id)?, at.as_ref(), name))?;
            return Ok((fork, Vec::new()));
        };
        let is_worktree = matches!(options.place, Place::Worktree(_));
        let folder = self.vacant_folder(folder, is_worktree)?;
        // No checkpoint points at the present, so only the lock keeps cleanup from trimming it.
        let mut lock = None;
        let snapshot = match &at {
            Some(checkpoint) => checkpoint.files()?,
            None => self.latest_files(
                parent,
                lock.insert(LockedWorkspace::new(self.base, &parent.workspace, None)?),
            )?,
        };
        let _content = self.base.lock_content(Access::Shared, None)?;
        let source = &parent.workspace;
        let head = snapshots::at(&self.base.store.db, source.id, snapshot)?.map(|found| found.head);
        let commit = is_worktree.then(|| commit_of(source, head.unwrap_or_default())).transpose()?;
        let (writes, lacks) = contents(
            source,
            versions::below(&self.base.store.db, source.id, &RelPath::ROOT, snapshot)?,
            is_worktree,
        );

        Output::new(self.base).tidy_up_on_signals();
        let staged = Unfinished::inside(nearest_above(&folder)).cannot("create", &folder)?;
        self.write_content(&writes, staged.path())?;
        let add_session = |db: &Db| {
            let parent = sessions::get(db, &parent.id)?;
            // Any history at this path is of a folder that is gone. It stays, under another name.
            if let Some((old, _)) = workspaces::at(db, &folder)?
                && !workspaces::remove_if_unused(db, old.id)?
            {
                workspaces::displace(db, &old, None)?;
            }
            let workspace = workspaces::ensure(db, &folder, sys::identity(&folder).as_deref())?;
            let (fork, _) = copy(db, &parent, &workspace, at.as_ref(), name)?;
            fork::copy_timeline(db, &parent, &fork, snapshot, is_worktree)?;
            Ok(fork)
        };
        let fork = staged.finish(|staged| {
            move_into_place(staged, &folder, source, commit.as_deref(), &writes)?;
            self.base.store.write(add_session)
        })?;
        Ok((fork, lacks))
    }

    /// Returns a snapshot of a session's folder or, if that is gone, the last one with files that it knew.
    fn latest_files(&self, session: &Session, locked: &LockedWorkspace) -> Result<SnapshotId> {
        let db = &self.base.store.db;
        let workspace = &session.workspace;
        if !locate::is_made_anew(db, workspace)? && locate::check_is_own_folder(db, workspace).is_ok() {
            return locked.snapshot(&SnapshotOptions::default());
        }
        let known = snapshots::last_with_files(db, session)?;
        known.ok_or_else(|| SnapshotError::FolderGone(workspace.path.clone()).into())
    }

    /// Returns `folder` as an absolute path, if a workspace of its own can start there.
    fn vacant_folder(&self, folder: &Path, is_worktree: bool) -> Result<PathBuf> {
        let folder = sys::resolve(folder);
        if fs::symlink_metadata(&folder).is_ok()
            && !fs::read_dir(&folder).is_ok_and(|mut names| names.next().is_none())
        {
            return Err(Error::new(format!("{} exists and is not an empty folder", folder.display()))
                .with_hint("name a new folder"));
        }
        let (top, known) = Locator::new(self.base).find_workspace(nearest_above(&folder))?;
        if !is_worktree && !locate::is_off_limits(&top) && (known.is_some() || git::is_top(&top)) {
            return Err(Error::new(format!(
                "{} is inside the workspace {}",
                folder.display(),
                top.display()
            ))
            .with_hint("name a folder outside it, or use --worktree"));
        }
        Ok(folder)
    }

    fn write_content(&self, writes: &[Transition], folder: &Path) -> Result<()> {
        let applier = Applier::new(folder, writes)?;
        applier.create_folders()?;
        let (indexes, blobs): (Vec<usize>, Vec<BlobId>) =
            writes.iter().enumerate().filter_map(|(index, write)| Some((index, write.new.blob()?))).unzip();
        let (done, progress) = (std::sync::atomic::AtomicU64::new(0), &self.base.progress);
        self.base.store.read(|db| {
            reader::each(db, &blobs, |last, at, bytes| {
                progress(done.fetch_add(1, std::sync::atomic::Ordering::Relaxed) + 1, blobs.len() as u64);
                applier.create_file(last, indexes[at], bytes?)
            })
        })
    }
}

/// The nearest folder above `folder` that exists.
fn nearest_above(folder: &Path) -> &Path {
    folder.ancestors().skip(1).find(|above| above.exists()).unwrap_or(folder)
}

/// Splits a snapshot of `source` into what a new folder gets and what it lacks.
fn contents(
    source: &Workspace,
    snapshot: impl IntoIterator<Item = (RelPath, State)>,
    is_worktree: bool,
) -> (Vec<Transition>, Vec<Lack>) {
    let mut writes = Vec::new();
    let mut lacks = Vec::new();
    for (path, state) in snapshot {
        match state.left_out() {
            None => writes.push(Transition { path, old: State::Absent, new: state }),
            Some(LeftOut::Repository) if is_worktree && path.as_bytes() == b".git" => {}
            Some(reason) => {
                let rebuildable = reason == LeftOut::Ignored
                    && (rebuildable::has_known_name(&path)
                        || rebuildable::has_marker(&source.path.join(&path)));
                lacks.push(Lack { path, reason, rebuildable });
            }
        }
    }
    (writes, lacks)
}

/// Makes `folder` out of `staged`, which holds `writes`. With a `commit` it becomes a worktree.
fn move_into_place(
    staged: &Path,
    folder: &Path,
    source: &Workspace,
    commit: Option<&str>,
    writes: &[Transition],
) -> Result<()> {
    let is_new = !folder.exists();
    let above = folder.parent().unwrap_or(folder);
    fs::create_dir_all(above).cannot("create", above)?;
    if let Some(commit) = commit {
        add_worktree(source, commit, folder)?;
    }
    if folder.exists() {
        // The folder itself stays, as a shell may be in it.
        for entry in fs::read_dir(staged)? {
            let entry = entry?;
            fs::rename(entry.path(), folder.join(entry.file_name())).cannot("fill", folder)?;
        }
    } else {
        fs::rename(staged, folder).cannot("create", folder)?;
    }
    // Last, because a read-only folder can be neither moved nor emptied.
    Applier::new(folder, writes)?.set_final_modes()?;
    if is_new && let Ok(original) = rustix::fs::stat(&source.path) {
        let mode = rustix::fs::Mode::from_raw_mode(original.st_mode);
        sys::try_to_set_mode(sys::open_root(folder)?, mode).cannot("change the mode of", folder)?;
    }
    Ok(())
}

fn commit_of(workspace: &Workspace, head: GitHead) -> Result<String> {
    head.commit.filter(|commit| commit.bytes().all(|byte| byte.is_ascii_hexdigit())).ok_or_else(|| {
        Error::new(format!("{} had no git commit at that moment", workspace.path.display()))
            .with_hint("--into makes a plain folder")
    })
}

/// Has git make an empty linked worktree at `commit`, with an index that matches it.
fn add_worktree(workspace: &Workspace, commit: &str, folder: &Path) -> Result<()> {
    let git = |dir: &Path, configure: &dyn Fn(&mut Command) -> &mut Command| {
        // Nothing in a workspace may make ckpt run a command.
        let mut command = Command::new("git");
        command
            .arg("-C")
            .arg(dir)
            .args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"])
            .env("GIT_NO_LAZY_FETCH", "1")
            .stdin(Stdio::null());
        // Inside a git hook, these would point `read-tree` at the user's own index.
        for name in ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            command.env_remove(name);
        }
        let output = configure(&mut command)
            .output()
            .cannot("run", "git")
            .map_err(|error| error.with_hint("--into needs no git"))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        if output.status.success() {
            Ok(())
        } else {
            Err(Error::new(format!("git failed: {}", complaint.trim())).with_hint("--into needs no git"))
        }
    };
    git(&workspace.path, &|git| {
        git.args(["worktree", "add", "--no-checkout", "--detach"]).arg(folder).arg(commit)
    })?;
    git(folder, &|git| git.args(["read-tree", "HEAD"]))
}

/// Forks a session within its own folder.
fn in_place(db: &Db, parent: &Session, at: Option<&Checkpoint>, name: Option<&str>) -> Result<Session> {
    let (fork, extent) = copy(db, parent, &parent.workspace, at, name)?;
    fork::inherit_changes(db, parent, &fork.id, &extent).map(|()| fork)
}

fn copy(
    db: &Db,
    parent: &Session,
    workspace: &Workspace,
    at: Option<&Checkpoint>,
    name: Option<&str>,
) -> Result<(Session, Extent)> {
    let extent = match at {
        None => Extent::ALL,
        Some(at) => {
            let earlier = checkpoints::list(db, &parent.id)?
                .into_iter()
                .filter(|checkpoint| checkpoint.number < at.number);
            Extent {
                checkpoint: at.number,
                step: match at.step {
                    Some(step) => (at.number, step - 1),
                    None if at.kind == CheckpointKind::TurnEnd => (at.number, u32::MAX),
                    None => (at.number - 1, u32::MAX),
                },
                entry: earlier.filter_map(|checkpoint| checkpoint.entry).chain(at.entry).max().unwrap_or(0),
            }
        }
    };
    let id = sessions::create(db, &parent.agent, workspace, Time::now())?.id;
    fork::copy_conversation(db, parent, &id, name, &extent)?;
    let mut fork = sessions::get(db, &id)?;
    fork.title.clone_from(&parent.title);
    match at {
        None => (fork.head, fork.draft) = (parent.head, parent.draft.clone()),
        Some(at) => {
            fork::deactivate(db, &id)?;
            let head = entries::head_at(db, &id, at.entry)?;
            entries::move_head(db, &mut fork, head)?;
            fork.draft = prompts::get(db, &parent.id, at.number)?
                .filter(|_| at.starts_turn())
                .map(|prompt| prompt.text);
        }
    }
    sessions::save(db, &fork).map(|()| (fork, extent))
}
