//! Putting ckpt's hooks into an agent, and telling whether they will run.

pub(super) mod command;
#[cfg(all(test, unix))]
mod fuzz;
pub(super) mod json_edit;
pub(super) mod layers;
mod powershell;
mod versions;

use std::fs;
use std::path::{Path, PathBuf};

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::Agent;
use crate::error::{Error, OnPath, Result};
use crate::model::Time;
use command::HookCommand;

/// How long an agent should wait for the prompt hook, which may have a summary written.
pub(super) const PROMPT_HOOK_SECONDS: u32 = 600;

/// How long it should wait for any other hook. ckpt gives up by itself before that.
pub(super) const HOOK_SECONDS: u32 = 30;

/// How an agent gets its hooks.
pub trait Setup {
    /// Makes it call `program` as a hook. Doing so again changes nothing.
    fn install(&self, program: &Path) -> Result<Installed>;

    /// Removes what [`Self::install`] added, and returns where that was.
    fn uninstall(&self) -> Result<Option<PathBuf>>;

    /// Its hooks, as it would find them if it were started in `dir` with this process's
    /// environment. `None` if they are not installed. This only reads files.
    fn hooks(&self, dir: &Path) -> Result<Option<Hooks>>;

    /// How to start it so that it does not skip hooks, in words that follow "start".
    fn how_to_start(&self) -> &'static str;

    /// Whether, started with this process's environment, it would keep that from its hooks.
    fn withholds_environment(&self) -> bool {
        false
    }
}

/// Where hooks were installed.
pub struct Installed {
    pub path: PathBuf,
    /// Sessions that are open will not notice them.
    pub needs_restart: bool,
}

/// Hooks that are installed.
pub struct Hooks {
    /// When their file was last written.
    pub installed_at: Time,
    /// All that is known to keep them from recording.
    pub obstacles: Vec<Problem>,
}

/// Something that is wrong, and what puts it right.
#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct Problem {
    pub problem: String,
    pub fix: String,
}

impl Hooks {
    /// The hooks in `file`, with the obstacles that lie in their own command.
    pub(super) fn new(agent: &dyn Agent, file: &Path, command: &HookCommand) -> Result<Self> {
        let modified = fs::metadata(file).and_then(|about| about.modified()).cannot("read", file)?;
        let mut obstacles = Vec::new();
        if !command.finds_program() {
            let program = command.program.display();
            let problem = format!("{}'s hooks call {program}, which is gone", agent.title());
            obstacles.push(Problem::needing_install(agent, problem));
        }
        obstacles.extend(command.other_store(agent));
        Ok(Self { installed_at: DateTime::<Utc>::from(modified).into(), obstacles })
    }
}

impl Problem {
    pub fn new(problem: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { problem: problem.into(), fix: fix.into() }
    }

    /// A problem that installing again puts right.
    pub fn needing_install(agent: &dyn Agent, problem: impl Into<String>) -> Self {
        Self::new(problem, format!("run `ckpt install {}`", agent.name()))
    }
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        Self::new(error.to_string(), error.hint().unwrap_or("remove the cause, then try again"))
    }
}
