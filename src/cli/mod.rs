//! The command line: a file per command, and all printing and asking.

mod args;
mod blame;
mod check;
mod cleanup;
mod completions;
mod config;
mod context;
mod export;
mod forget;
mod fork;
mod hook;
mod import;
mod install;
pub(crate) mod log;
mod menu;
mod record;
mod resume;
mod rewind;
mod run;
mod save;
mod search;
mod sessions;
mod show;
mod sql;
mod status;
mod summarize;

use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;

use args::Cli;
use context::Context;

/// Runs the program.
pub fn main() -> ExitCode {
    // Past a file size limit a write should fail like any other, and not kill the process.
    let _ = signal_hook::flag::register(signal_hook::consts::SIGXFSZ, Arc::default());
    let mut words = std::env::args_os().skip(1);
    // An agent reads clap's exit code for a usage error as "block this prompt".
    if words.next().is_some_and(|word| word == "hook")
        && !std::env::args_os().any(|word| word == "--help" || word == "-h")
    {
        return hook::main(words.next());
    }
    let cli = Cli::parse();
    let mut cx = Context::in_terminal(cli.global);
    let result = Cli::run(cli.command, &mut cx);
    cx.finish(result)
}
