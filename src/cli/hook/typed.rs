//! Commands that are typed at an agent's prompt, such as `/ckpt rewind 3`.

use std::rc::Rc;

use clap::Parser;

use crate::agents::{Agent, Switch};
use crate::ckpt::Ckpt;
use crate::cli::args::{Cli, Command};
use crate::cli::context::{Collected, Context, TypedIn};
use crate::cli::usage;
use crate::error::{Error, Result};
use crate::model::Caller;

/// An agent shows no more of a command's output than this many lines.
const SHOWN_LINES: usize = 200;

/// Returns the command that a prompt is, if it is one.
///
/// A slash command is always meant for ckpt. Where there are none, a prompt is only taken if it
/// is exactly a valid command, so that "ckpt is slow, why?" reaches the model.
pub fn parse(agent: &dyn Agent, prompt: &str) -> Option<Result<Cli>> {
    let command_word = agent.command_word();
    let arguments = prompt.trim().strip_prefix(command_word)?;
    if !arguments.is_empty() && !arguments.starts_with(char::is_whitespace) {
        return None;
    }
    let is_slash = command_word.starts_with('/');
    if !is_slash && arguments.contains('\n') {
        return None;
    }
    let refuse = |error: Error| if is_slash { Some(Err(error)) } else { None };
    let Some(mut words) = crate::model::shell_words(arguments) else {
        return refuse(Error::new("a quote is not closed").with_hint("words are split as in a shell"));
    };
    if words.is_empty() {
        words.push("log".into());
    }
    words.insert(0, "ckpt".into());
    match Cli::try_parse_from(words) {
        Ok(cli) if needs_terminal(&cli) => {
            let error = Error::new("that command needs a terminal");
            refuse(error.with_hint("type it in one, without the slash"))
        }
        Ok(cli) => Some(Ok(cli)),
        Err(slip) if slip.use_stderr() => refuse(Error::new(usage::with_suggestion(slip).render())),
        // clap gives the help and the version as errors.
        Err(help) => Some(Err(Error::new(help.render()))),
    }
}

fn needs_terminal(cli: &Cli) -> bool {
    matches!(
        cli.command,
        Some(
            Command::Hook(_)
                | Command::Record(_)
                | Command::Run(_)
                | Command::Bisect(_)
                | Command::Background(_)
        )
    )
}

/// Whether the command takes a checkpoint in the conversation that it was typed in.
pub fn saves_in_own_session(cli: &Cli) -> bool {
    matches!(cli.command, Some(Command::Save(_))) && cli.global.session.is_none()
}

/// Runs the command. Returns what the agent should show, and the conversation that it should switch to.
pub fn run(agent: &'static dyn Agent, ckpt: Ckpt, caller: &Caller, cli: Cli) -> (String, Option<Switch>) {
    // What such a command has done, and how to go on, comes last and cannot be asked for again.
    let changes_something = matches!(
        cli.command,
        Some(
            Command::Rewind(_)
                | Command::Revert(_)
                | Command::Pick(_)
                | Command::Undo(_)
                | Command::Redo(_)
                | Command::Summarize(_)
        )
    );
    let output = Collected::default();
    let switch = Rc::default();
    let typed_in = TypedIn {
        agent,
        session_key: caller.key.clone(),
        dir: caller.dir.clone(),
        switch: Rc::clone(&switch),
    };
    let mut cx = Context::in_agent(cli.global, &caller.dir, typed_in, Rc::new(ckpt), &output);
    let result = Cli::run(cli.command, &mut cx);
    // A failure is told in the output. The hook's own status says only that it took the prompt.
    let _status = cx.finish(result);

    let output = output.take_text();
    let mut lines: Vec<&str> = output.lines().collect();
    if lines.len() > SHOWN_LINES && !changes_something {
        lines.truncate(SHOWN_LINES);
        lines.push("… run it in a terminal to see the rest");
    }
    let shown = if lines.is_empty() { "Nothing to show.".into() } else { lines.join("\n") };
    (shown, switch.take())
}
