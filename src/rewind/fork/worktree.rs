//! Has git make a fork's folder a linked worktree.

use std::path::Path;
use std::process::{Command, Stdio};

use super::error::ForkError;
use crate::error::Result;
use crate::model::{SnapshotId, Workspace};
use crate::store::{Db, snapshots};

/// Returns the commit that was checked out when a snapshot was taken.
pub fn commit_at(db: &Db, workspace: &Workspace, snapshot: SnapshotId) -> Result<String> {
    let commit = snapshots::at(db, workspace.id, snapshot)?.and_then(|found| found.head.commit);
    match commit {
        // It may come from a bundle, and must not be read as an option.
        Some(commit) if commit.bytes().all(|byte| byte.is_ascii_hexdigit()) => Ok(commit),
        _ => Err(ForkError::NoCommit(workspace.path.clone()).into()),
    }
}

/// Makes an empty linked worktree at `commit`, with an index that matches it.
pub fn add(workspace: &Workspace, commit: &str, folder: &Path) -> Result<()> {
    run(git_in(&workspace.path)
        .args(["worktree", "add", "--no-checkout", "--detach"])
        .arg(folder)
        .arg(commit))?;
    run(git_in(folder).args(["read-tree", "HEAD"]))
}

fn git_in(dir: &Path) -> Command {
    let mut command = Command::new("git");
    command.arg("-C").arg(dir).stdin(Stdio::null());
    // Nothing in a workspace may make ckpt run a command.
    command.args(["-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"]);
    command.env("GIT_NO_LAZY_FETCH", "1");
    // Inside a git hook, these would point `read-tree` at the user's own index.
    for name in ["GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
        command.env_remove(name);
    }
    command
}

fn run(git: &mut Command) -> Result<()> {
    let output = git.output().map_err(ForkError::NoGit)?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        return Err(ForkError::GitFailed(complaint).into());
    }
    Ok(())
}
