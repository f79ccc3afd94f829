//! Putting ckpt's hooks into an agent, and telling whether they will run.

use std::path::{Path, PathBuf};

use super::Agent;
use crate::error::{Error, Result};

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

    /// Whether its hooks will run.
    fn hooks(&self) -> Result<Hooks>;
}

/// Where hooks were installed.
pub struct Installed {
    pub path: PathBuf,
    /// What the user still has to do.
    pub next_step: Option<String>,
}

/// Whether an agent's hooks will run.
pub enum Hooks {
    Missing,
    /// They are there, and call this program.
    Ready(PathBuf),
    /// They are there, and the agent will not run them.
    Blocked {
        problem: String,
        fix: String,
    },
}

/// The shell command by which `agent` calls `program` as a hook.
pub(super) fn hook_command(program: &Path, agent: &dyn Agent) -> Result<String> {
    let quoted = program.to_str().and_then(|program| shlex::try_quote(program).ok());
    let quoted = quoted.ok_or_else(|| {
        Error::new(format!("{} is not a UTF-8 path", program.display())).with_hint("move ckpt to one that is")
    })?;
    Ok(format!("{quoted} hook {}", agent.name()))
}

/// The program that `command` calls, if it is one that [`hook_command`] made.
pub(super) fn hooked_program(command: &str, agent: &dyn Agent) -> Option<PathBuf> {
    match &shlex::split(command)?[..] {
        [program, hook, name, ..] if hook == "hook" && name == agent.name() => Some(program.into()),
        _ => None,
    }
}
