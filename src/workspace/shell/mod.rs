//! Finds what a shell command plainly says that it will delete or overwrite. Nothing is run.
//!
//! `syntax` parses the text. `statements` follows it as a shell would, keeping track of the folder and
//! the variables, and `words` expands the arguments. `programs` and `copies` know what each program does
//! with them. `powershell` reads that language. What cannot be known without running something is left out.

mod copies;
mod findings;
#[cfg(test)]
mod fuzz;
mod glob;
mod options;
mod powershell;
mod programs;
mod scope;
mod statements;
mod syntax;
mod words;
mod wrappers;

use std::path::{Path, PathBuf};

use crate::model::Named;
use findings::Findings;
use scope::Scope;
use wrappers::FollowScript;

/// What a command says about itself.
#[derive(Debug, Default)]
pub struct Intentions {
    /// Absolute and without `..`, with globs expanded. They need not exist.
    pub named: Vec<Named<PathBuf>>,
    /// The folders that it changes into before it runs something there.
    pub folders: Vec<PathBuf>,
}

/// Reads a command that starts in `dir`. What cannot be parsed names nothing, nor does what follows it.
pub fn read(command: &str, dir: &Path, home: Option<&Path>) -> Intentions {
    // On Windows a tool's name does not tell whether Git Bash or PowerShell runs it, so both readings count.
    let shells: &[FollowScript] =
        if cfg!(windows) { &[statements::follow, powershell::follow] } else { &[statements::follow] };
    read_as(shells, command, dir, home)
}

fn read_as(shells: &[FollowScript], command: &str, dir: &Path, home: Option<&Path>) -> Intentions {
    let mut findings = Findings::new();
    for follow in shells {
        findings.start_again();
        follow(command.as_bytes(), &mut Scope::new(dir, home), &mut findings);
    }
    let mut intentions = findings.into_intentions();
    intentions.folders.retain(|folder| folder != dir);
    intentions
}

#[cfg(test)]
mod tests;
