//! The shell command by which an agent calls ckpt.
//!
//! A hook does not always get the user's environment: Gemini CLI empties it in GitHub Actions,
//! Codex's daemon keeps that of its first start, and an editor may never have read the shell's
//! profile. So the command repeats the variables that moved the store or the settings at the time
//! of installing. A value that the hook does get comes first.

pub mod launch;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::versions::Versions;
use super::{Problem, powershell};
use crate::agents::Agent;
use crate::agents::error::AgentError;
use crate::config::locations::{self, HOME_VARIABLE};
use crate::error::Result;

pub struct HookCommand {
    pub program: PathBuf,
    /// Where the hook looks for other versions of it.
    versions: Option<Versions>,
    /// The folder for each variable that the hook is not given.
    fallbacks: BTreeMap<String, PathBuf>,
}

impl HookCommand {
    /// The command that calls `program` on the store that this process uses.
    pub fn new(program: &Path) -> Self {
        let versions = Versions::of(program);
        Self { program: program.to_owned(), versions, fallbacks: locations::variables_in_force() }
    }

    /// Whether it has a program to run.
    pub fn finds_program(&self) -> bool {
        self.program.is_file() || self.versions.as_ref().is_some_and(Versions::exist)
    }

    /// The command for the shell that runs hooks: PowerShell on Windows, and a POSIX shell elsewhere.
    pub fn to_text(&self, agent: &dyn Agent) -> Result<String> {
        if cfg!(windows) {
            return powershell::write(&self.program, self.versions.as_ref(), &self.fallbacks, agent.name());
        }
        let mut text = String::new();
        for (name, folder) in &self.fallbacks {
            text += &format!("{name}=${{{name}:-{}}} ", quote(folder)?);
        }
        for word in self.versions.iter().flat_map(Versions::to_words) {
            text += &format!("{} ", quote(word.as_ref())?);
        }
        Ok(format!("{text}{} hook {}", quote(&self.program)?, agent.name()))
    }

    /// Like [`Self::to_text`], for an agent at which a hook that fails blocks the prompt.
    pub fn to_unfailing_text(&self, agent: &dyn Agent) -> Result<String> {
        Ok(self.to_text(agent)? + if cfg!(windows) { "" } else { " || true" })
    }

    /// A hook's definition in Claude Code's form. On Windows a shell is slow to start, so it has none if it can.
    pub fn to_definition(&self, agent: &dyn Agent) -> Result<Value> {
        let text = self.to_text(agent)?;
        Ok(if !cfg!(windows) {
            json!({"type": "command", "command": text})
        } else if self.versions.is_none() && self.fallbacks.is_empty() {
            json!({"type": "command", "command": self.program, "args": ["hook", agent.name()]})
        } else {
            json!({"type": "command", "command": text, "shell": "powershell"})
        })
    }

    /// Reads a hook's definition, whose command is a text or has its arguments beside it.
    pub fn in_definition(hook: &Value, agent: &dyn Agent) -> Option<Self> {
        let command = hook["command"].as_str()?;
        if hook["args"] == json!(["hook", agent.name()]) {
            return Some(Self { program: command.into(), versions: None, fallbacks: BTreeMap::new() });
        }
        Self::parse(command, agent)
    }

    /// Reads what [`Self::to_text`] wrote.
    pub fn parse(text: &str, agent: &dyn Agent) -> Option<Self> {
        if cfg!(windows) {
            let (program, fallbacks) = powershell::read(text, agent.name())?;
            return Some(Self { versions: Versions::of(&program), program, fallbacks });
        }
        let words = shlex::split(text)?;
        let mut fallbacks = BTreeMap::new();
        let mut remaining = &words[..];
        while let Some((name, folder)) = parse_fallback(remaining.first()?) {
            fallbacks.insert(name.to_owned(), folder.into());
            remaining = &remaining[1..];
        }
        let (versions, remaining) = Versions::split_off(remaining);
        match remaining {
            [program, hook, name, ..] if hook == "hook" && name == agent.name() => {
                Some(Self { program: program.into(), versions, fallbacks })
            }
            _ => None,
        }
    }

    /// The problem, if the hook would not use the store and the settings that this process does.
    pub fn other_store(&self, agent: &dyn Agent) -> Option<Problem> {
        let here = locations::variables_in_force();
        let mut in_hook = self.fallbacks.clone();
        if !agent.withholds_environment() {
            in_hook.retain(|name, _| std::env::var_os(name).is_none_or(|value| value.is_empty()));
            in_hook.extend(here.clone());
        }
        let differs = |name: &&str| here.get(*name) != in_hook.get(*name);
        let name = locations::VARIABLES.into_iter().find(differs)?;
        if name != HOME_VARIABLE && here.contains_key(HOME_VARIABLE) {
            // That one outranks the others, and is the same for both.
            return None;
        }
        let value = match in_hook.get(name) {
            Some(folder) => format!("with {name}={}", folder.display()),
            None => format!("without {name}"),
        };
        let problem = format!("{}'s hooks run {value}, unlike this command", agent.title());
        Some(Problem::needing_install(agent, problem))
    }
}

/// Splits `NAME=${NAME:-folder}`.
fn parse_fallback(word: &str) -> Option<(&str, &str)> {
    let (name, value) = word.split_once('=')?;
    let folder = value.strip_circumfix(&format!("${{{name}:-"), '}')?;
    Some((name, folder))
}

fn quote(path: &Path) -> Result<String> {
    match path.to_str().map(shlex::try_quote) {
        Some(Ok(quoted)) => Ok(quoted.into_owned()),
        _ => Err(AgentError::PathNotUtf8(path.to_owned()).into()),
    }
}
