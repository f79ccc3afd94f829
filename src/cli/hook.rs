//! `ckpt hook`: what agents call.
//!
//! It always exits 0 and prints only the agent's protocol, so that it can never block or pollute
//! a prompt. What goes wrong becomes a notice for the user.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::{Args, Parser};

use super::args::{Cli, Command};
use super::context::{self, Collected, Context};
use crate::agents::{self, Agent, Reply};
use crate::ckpt::Ckpt;
use crate::error::{Error, Result};
use crate::model::{Caller, Event, MAX_EVENT_BYTES};
use crate::record::RecordOptions;
use crate::render::text::{adapt_commands, safe};

/// A snapshot gets this long, which leaves time to save its progress and record the prompt.
const SNAPSHOT_TIME: Duration = Duration::from_secs(16);

/// After this the process ends, whatever it is stuck in.
const HOOK_TIME: Duration = Duration::from_secs(19);

/// An agent shows no more of a command's output than this many lines.
const SHOWN_LINES: usize = 200;

/// Set by whoever gives the one reply, or needs more time for it.
static SPOKEN_FOR: AtomicBool = AtomicBool::new(false);

/// What agents call; `ckpt install` sets it up
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt hook claude < payload.json")]
pub struct Hook {
    /// The agent whose payload is on stdin
    agent: Option<OsString>,
}

impl Hook {
    pub fn run(self, _: &mut Context) -> Result<()> {
        main(self.agent);
        Ok(())
    }
}

pub fn main(name: Option<OsString>) -> ExitCode {
    let Some(agent) = name.and_then(|name| agents::named(name.to_str()?)) else {
        let names: Vec<_> = agents::ALL.iter().map(|agent| agent.name()).collect();
        let _ = writeln!(
            io::stderr(),
            "ckpt: nothing was recorded; `ckpt hook` needs one of: {}",
            names.join(", ")
        );
        return ExitCode::SUCCESS;
    };
    if std::env::var_os(agents::INTERNAL).is_some() {
        return ExitCode::SUCCESS;
    }
    let deadline = Instant::now() + SNAPSHOT_TIME;
    std::panic::set_hook(Box::new(move |panic| {
        SPOKEN_FOR.store(true, Ordering::SeqCst);
        print(agent, &failure(&Error::new(format!("ckpt has a bug: {panic}"))));
        std::process::exit(0);
    }));
    // Without this thread, a stuck hook is only left to the agent's own timeout.
    let _ = std::thread::Builder::new().spawn(move || give_up_in_time(agent));
    let reply = answer(agent, deadline).unwrap_or_else(|error| failure(&error));
    SPOKEN_FOR.store(true, Ordering::SeqCst);
    print(agent, &reply);
    ExitCode::SUCCESS
}

fn give_up_in_time(agent: &dyn Agent) {
    std::thread::sleep(HOOK_TIME);
    if !SPOKEN_FOR.swap(true, Ordering::SeqCst) {
        let error = Error::new("the hook ran out of time").with_hint("`ckpt status` may say why");
        print(agent, &failure(&error));
        std::process::exit(0);
    }
}

fn print(agent: &dyn Agent, reply: &Reply) {
    if let Some(text) = agent.render_reply(reply) {
        let _ = writeln!(io::stdout(), "{text}");
    }
}

fn unprotected(error: &Error) -> String {
    format!(
        "this turn is unprotected: {error}{}",
        error.hint().map(|hint| format!(" ({hint})")).unwrap_or_default()
    )
}

fn failure(error: &Error) -> Reply {
    Reply { notice: Some(format!("ckpt: {}", safe(&unprotected(error)))), ..Reply::default() }
}

fn answer(agent: &'static dyn Agent, deadline: Instant) -> Result<Reply> {
    let mut payload = Vec::new();
    io::stdin().take(MAX_EVENT_BYTES + 1).read_to_end(&mut payload)?;
    if payload.len() as u64 > MAX_EVENT_BYTES {
        // The agent may take a pipe that closes early for a failure of its own.
        io::copy(&mut io::stdin(), &mut io::sink())?;
        return Err(Error::new("the event is over 64 MiB"));
    }
    let hook = agent.parse_hook(&payload).map_err(|error| {
        error.context("the hook's input is malformed").with_hint("a newer ckpt may know it")
    })?;
    if hook.events.is_empty() {
        return Ok(Reply::default());
    }
    let options = RecordOptions { deadline: Some(deadline), ..Default::default() };
    if let [Event::Prompt(text)] = &hook.events[..]
        && let Some(typed) = typed_command(agent, text)
    {
        let run = || {
            let ckpt = context::open()?;
            ckpt.record_all(&hook.caller, &[Event::Command], options)?;
            SPOKEN_FOR.store(true, Ordering::SeqCst);
            Result::<String>::Ok(run_typed(agent, ckpt, &hook.caller, typed?))
        };
        let output = run().unwrap_or_else(|error| {
            [error.to_string()]
                .into_iter()
                .chain(error.hint().map(String::from))
                .collect::<Vec<_>>()
                .join("\n")
        });
        return Ok(Reply { block: Some(safe(output.trim_end()).into_owned()), ..Reply::default() });
    }
    let ckpt = context::open()?;
    let recorded = ckpt.record_all(&hook.caller, &hook.events, options)?;
    let notices = recorded
        .unprotected
        .iter()
        .map(unprotected)
        .chain(recorded.notices)
        .map(|notice| format!("ckpt: {}", safe(&adapt_commands(&notice, Some(agent), None))));
    let joined = |lines: Vec<String>| (!lines.is_empty()).then(|| lines.join("\n"));
    Ok(Reply {
        notice: joined(notices.collect()),
        context: joined(recorded.context),
        block: recorded.held_back,
    })
}

/// Returns the command that a prompt is, if it is one.
///
/// A slash command is always meant for ckpt. Where there are none, a prompt is only taken if it
/// is exactly a valid command, so that "ckpt is slow, why?" reaches the model.
fn typed_command(agent: &dyn Agent, prompt: &str) -> Option<Result<Cli>> {
    let word = agent.command_word();
    let rest = prompt
        .trim()
        .strip_prefix(word)
        .filter(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace))?;
    let is_slash = word.starts_with('/');
    let Some(mut words) = shlex::split(rest).filter(|_| is_slash || !rest.contains('\n')) else {
        return is_slash
            .then(|| Err(Error::new("a quote is not closed").with_hint("words are split as in a shell")));
    };
    if words.is_empty() {
        words.push("log".into());
    }
    match Cli::try_parse_from(["ckpt".into()].into_iter().chain(words)) {
        Ok(cli)
            if !matches!(
                cli.command,
                Some(Command::Hook(_) | Command::Record(_) | Command::Run(_) | Command::Background { .. })
            ) =>
        {
            Some(Ok(cli))
        }
        Ok(_) => is_slash.then(|| Err(Error::new("that command needs a terminal"))),
        Err(usage) => (is_slash || !usage.use_stderr()).then(|| Err(Error::new(usage.render()))),
    }
}

fn run_typed(agent: &'static dyn Agent, ckpt: Ckpt, caller: &Caller, cli: Cli) -> String {
    let output = Collected::default();
    let mut cx = Context::in_agent(
        cli.global,
        caller.dir.clone(),
        (agent, caller.key.clone()),
        Rc::new(ckpt),
        &output,
    );
    // What such a command has done, and how to go on, comes last and cannot be asked for again.
    let changes_something = matches!(
        cli.command,
        Some(
            Command::Rewind(_)
                | Command::Revert(_)
                | Command::Undo(_)
                | Command::Redo(_)
                | Command::Summarize(_)
        )
    );
    let result = Cli::run(cli.command, &mut cx);
    cx.finish(result);
    let output = output.0.take();
    let output = String::from_utf8_lossy(&output);
    let mut lines: Vec<&str> = output.lines().collect();
    if lines.len() > SHOWN_LINES && !changes_something {
        lines.truncate(SHOWN_LINES);
        lines.push("… run it in a terminal to see the rest");
    }
    if lines.is_empty() { "Nothing to show.".into() } else { lines.join("\n") }
}
