//! Finds the workspace, session and checkpoint that someone means.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::Ckpt;
use crate::error::{Error, OnPath, Result};
use crate::model::{
    Checkpoint, CheckpointKind, Point, RelPath, Session, SnapshotId, Workspace, path_to_text,
};
use crate::store::upkeep::Memo;
use crate::store::{checkpoints, prompts, sessions, snapshots, steps, transcripts, workspaces};
use crate::workspace::{git, os};

/// Whether a command only looks, or changes something and so must not guess.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Look,
    Change,
}

/// Whether `folder` is `/` or the home folder, whose files are never recorded.
pub fn is_off_limits(folder: &Path) -> bool {
    static HOME: LazyLock<Option<PathBuf>> = LazyLock::new(|| std::env::home_dir()?.canonicalize().ok());
    folder.parent().is_none() || HOME.as_deref() == Some(folder)
}

impl Workspace {
    /// Where `path`, absolute or relative to `dir`, lies in this workspace. It need not exist.
    pub(crate) fn path_of(&self, dir: &Path, path: &Path) -> Result<RelPath> {
        // The last name is kept as it is, so that a symlink means itself.
        let full = dir.join(path);
        let real = match (full.parent(), full.file_name()) {
            (Some(parent), Some(name)) => os::resolve(parent).join(name),
            _ => os::resolve(&full),
        };
        RelPath::within(&self.path, &real).ok_or_else(|| {
            Error::new(format!("{} is outside the workspace {}", path.display(), self.path.display()))
                .with_hint("name a path inside it, or use -C to work in another")
        })
    }
}

impl Ckpt {
    /// Returns the top of the workspace that holds `dir`, and its row if it has one.
    pub(crate) fn find_workspace(&self, dir: &Path) -> Result<(PathBuf, Option<Workspace>)> {
        let dir = dir.canonicalize().cannot("open", dir)?;
        let candidates = || dir.ancestors().filter(|folder| !is_off_limits(folder));
        if let Some(top) = candidates().find(|folder| git::is_top(folder)) {
            return Ok((top.to_owned(), self.workspace_at(top)?));
        }
        for folder in candidates() {
            // A folder that only an imported conversation names does not take in those below it.
            if let Some(workspace) = self.workspace_at(folder)?
                && (folder == dir
                    || snapshots::at(&self.store.db, workspace.id, SnapshotId::LATEST)?.is_some())
            {
                return Ok((folder.to_owned(), Some(workspace)));
            }
        }
        let known = if is_off_limits(&dir) { self.workspace_at(&dir)? } else { None };
        Ok((dir, known))
    }

    /// Returns the workspace whose top is `folder`, following a move where that is certain.
    fn workspace_at(&self, folder: &Path) -> Result<Option<Workspace>> {
        let (db, identity) = (&self.store.db, os::identity(folder));
        let here = match workspaces::at(db, folder)? {
            Some((workspace, known)) if known == identity => return Ok(Some(workspace)),
            other => other,
        };
        let twins =
            identity.as_ref().map_or(Ok(Vec::new()), |identity| workspaces::with_identity(db, identity))?;
        // Still at its old path too, it is mounted twice and has not moved.
        let has_left = |twin: &&Workspace| {
            !twin.path.canonicalize().is_ok_and(|old| old != folder && os::identity(&old) == identity)
        };
        // An agent that replaces its own folder has made a change like any other, which a rewind takes back.
        let own =
            here.as_ref().map_or(Ok(Vec::new()), |(workspace, _)| sessions::list(db, Some(workspace.id)))?;
        let moved =
            twins.first().filter(|_| twins.len() == 1 && !own.iter().any(Session::is_open)).filter(has_left);
        let Some(id) = moved.or(here.as_ref().map(|(workspace, _)| workspace)).map(|workspace| workspace.id)
        else {
            return Ok(None);
        };
        self.store.write(|db| {
            // The folder that was here keeps its identity, by which it is found wherever it went.
            if let Some((former, known)) = here.filter(|(former, _)| former.id != id) {
                let kept = workspaces::displace(db, &former, known.as_deref())?.path;
                let notice = format!(
                    "{} was moved here with a history of its own. `ckpt relink {}` switches to that of the folder that it replaced.",
                    folder.display(),
                    shlex::try_quote(&path_to_text(&kept)).unwrap_or_default()
                );
                Memo::add_notice(db, &notice)?;
            }
            workspaces::relocate(db, id, folder, identity.as_deref()).map(Some)
        })
    }

    /// Returns the workspace that holds `dir`, adding it to the store if it is new.
    pub(crate) fn ensure_workspace(&self, dir: &Path) -> Result<Workspace> {
        match self.find_workspace(dir)? {
            (_, Some(workspace)) => Ok(workspace),
            (top, None) => self.store.write(|db| workspaces::ensure(db, &top, os::identity(&top).as_deref())),
        }
    }

    /// Returns the workspace that holds `dir`, which must have a history.
    pub(crate) fn workspace(&self, dir: &Path) -> Result<Workspace> {
        let (top, known) = self.find_workspace(dir)?;
        known.ok_or_else(|| nothing_recorded(&top))
    }

    /// Returns the sessions of the workspace that holds `dir`, most recently active first.
    pub fn sessions(&self, dir: impl AsRef<Path>) -> Result<Vec<Session>> {
        let known = self.find_workspace(dir.as_ref())?.1;
        known.map_or(Ok(Vec::new()), |workspace| sessions::list(&self.store.db, Some(workspace.id)))
    }

    /// Returns the session with this id, unique prefix, name or agent's id.
    ///
    /// Where several match, one in the workspace that holds `dir` wins.
    pub fn session(&self, dir: impl AsRef<Path>, name: &str) -> Result<Session> {
        let mut found = sessions::called(&self.store.db, name)?;
        if found.is_empty() && !name.is_empty() {
            found = sessions::resembling(&self.store.db, name)?;
        }
        if found.len() > 1 {
            let (here, _) = self.find_workspace(dir.as_ref())?;
            if found.iter().any(|session| session.workspace.path == here) {
                found.retain(|session| session.workspace.path == here);
            }
        }
        match &found[..] {
            [] => Err(Error::new(format!("there is no session \"{name}\""))
                .with_hint("`ckpt sessions --all` lists them")),
            [only] => self.caught_up(only),
            several => Err(Error::new(format!("\"{name}\" matches several sessions: {}", labels(several)))
                .with_hint("use a whole id")),
        }
    }

    /// Returns the session that `agent` calls `key` in the workspace that holds `dir`.
    pub(crate) fn session_of_agent(&self, dir: &Path, agent: &str, key: &str) -> Result<Option<Session>> {
        let Some(workspace) = self.find_workspace(dir)?.1 else { return Ok(None) };
        let transcript = transcripts::find(&self.store.db, agent, key, Some(workspace.id))?;
        transcript
            .map(|transcript| self.caught_up(&sessions::get(&self.store.db, &transcript.session)?))
            .transpose()
    }

    /// Returns the session that a command in `dir` means when it names none, if there is any.
    pub(crate) fn find_current(&self, dir: &Path, intent: Intent) -> Result<Option<Session>> {
        let mut all = self.sessions(dir)?;
        let open: Vec<Session> = all.iter().filter(|session| session.is_open()).cloned().collect();
        if intent == Intent::Change && open.len() > 1 {
            return Err(Error::new(format!("several sessions are open here: {}", labels(&open)))
                .with_hint("say which with --session; `ckpt sessions` describes them"));
        }
        all.sort_by_key(|session| session.trashed_at.is_some());
        all.first().map(|session| self.caught_up(session)).transpose()
    }

    /// Like [`Self::find_current`], where there has to be one.
    pub(crate) fn current(&self, dir: &Path, intent: Intent) -> Result<Session> {
        self.find_current(dir, intent)?.ok_or_else(|| nothing_recorded(dir))
    }

    /// Returns one of a session's checkpoints.
    pub fn checkpoint(&self, session: &Session, point: &Point) -> Result<Checkpoint> {
        let (db, id) = (&self.store.db, &session.id);
        let found = match point {
            Point::Number(number, None) => checkpoints::get(db, id, *number)?,
            Point::Number(number, Some(step)) => steps::get(db, id, *number, *step)?.map(|step| Checkpoint {
                number: step.prompt,
                step: Some(step.step),
                kind: CheckpointKind::Prompt,
                name: None,
                snapshot: step.snapshot,
                problem: step.snapshot.is_none().then(|| "no files were captured at that step".into()),
                entry: step.entry,
                created_at: step.created_at,
            }),
            Point::Last => match session.head.prompt.or(prompts::latest(db, id)?.map(|prompt| prompt.number))
            {
                Some(number) => checkpoints::get(db, id, number)?,
                None => None,
            },
            Point::Name(name) => checkpoints::named(db, id, name)?,
        };
        found.ok_or_else(|| {
            let hint = match point {
                Point::Number(number, Some(_)) => {
                    format!("`ckpt show {}@{number}` lists that turn's steps", session.id)
                }
                _ => format!("`ckpt log {} --abandoned` lists its checkpoints", session.id),
            };
            Error::new(format!("session {} has no checkpoint {point}", session.label())).with_hint(hint)
        })
    }

    /// Gives the history of a folder that was at `old` to the workspace that holds `dir`.
    /// Also returns whether that displaced sessions.
    pub(crate) fn relink(&self, dir: &Path, old: &Path) -> Result<(Workspace, bool)> {
        let old = os::resolve(&dir.join(old));
        let (top, here) = self.find_workspace(dir)?;
        let Some((workspace, _)) = workspaces::at(&self.store.db, &old)? else {
            return Err(Error::new(format!("no history was recorded at {}", old.display()))
                .with_hint("`ckpt sessions --all` shows each session's folder"));
        };
        let _lock = self.lock(&workspace, None)?;
        self.store.write(|db| {
            // Sessions recorded here meanwhile have a timeline of their own, so the two trade places.
            let mut displaced = false;
            if let Some(here) = here.filter(|here| here.id != workspace.id)
                && !workspaces::remove_if_unused(db, here.id)?
            {
                displaced = true;
                workspaces::relocate(db, workspace.id, Path::new(""), None)?;
                workspaces::relocate(db, here.id, &old, None)?;
            }
            workspaces::relocate(db, workspace.id, &top, os::identity(&top).as_deref())
                .map(|moved| (moved, displaced))
        })
    }
}

impl Checkpoint {
    /// Returns its snapshot, or says that it has none.
    pub(crate) fn files(&self) -> Result<SnapshotId> {
        self.snapshot.ok_or_else(|| {
            let why = self.problem.as_deref().unwrap_or("its snapshot failed");
            Error::new(format!("checkpoint {self} is unprotected, so no files were captured for it: {why}"))
                .with_hint(format!("`ckpt rewind {self} --conversation` needs no files; `ckpt log` shows which checkpoints have them"))
        })
    }
}

fn labels(sessions: &[Session]) -> String {
    sessions.iter().take(8).map(Session::label).collect::<Vec<_>>().join(", ")
}

fn nothing_recorded(folder: &Path) -> Error {
    Error::new(format!("nothing has been recorded in {}", folder.display())).with_hint(
        "`ckpt install` records your agent's sessions and `ckpt save` takes a checkpoint now; \
         if the folder was moved, run `ckpt relink OLD_PATH`",
    )
}
