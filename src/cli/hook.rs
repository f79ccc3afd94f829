//! `ckpt hook`: what agents call.
//!
//! It always exits 0 and prints only the agent's protocol, so that it can never block or pollute
//! a prompt. What goes wrong becomes a notice for the user, and a line in the log.

#[cfg(test)]
mod fuzz;
mod typed;

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::args::Cli;
use super::context;
use crate::agents::{self, Agent, Reply};
use crate::ckpt::Ckpt;
use crate::error::{Error, Result};
use crate::model::{Caller, Event, MAX_EVENT_BYTES};
use crate::record::{RecordOptions, Recorded};
use crate::render::text::{adapt_commands, safe, with_hint};
use crate::{diagnostics, fail_point};

/// A snapshot gets this long, which leaves time to save its progress and record the prompt.
const SNAPSHOT_TIME: Duration = Duration::from_secs(16);

/// After this the process ends, whatever it is stuck in.
const HOOK_TIME: Duration = Duration::from_secs(19);

/// Set by whoever gives the one reply, or needs more time for it.
static REPLY_IS_CLAIMED: AtomicBool = AtomicBool::new(false);

/// What the hook is doing, for the log. The thread that watches the time reads it too.
static STAGE: Mutex<&str> = Mutex::new("starting");

pub fn main(agent_name: Option<OsString>) -> ExitCode {
    let Some(agent) = agent_name.and_then(|name| agents::named(name.to_str()?)) else {
        diagnostics::start_logging("hook".into());
        report_unknown_agent();
        return ExitCode::SUCCESS;
    };
    if std::env::var_os(agents::INTERNAL).is_some() {
        return ExitCode::SUCCESS;
    }
    let deadline = Instant::now() + SNAPSHOT_TIME;
    diagnostics::start_logging(format!("hook {}", agent.name()));
    std::panic::set_hook(Box::new(move |panic| {
        claim_reply();
        diagnostics::log_panic(panic);
        print(agent, &failure(&Error::new(format!("ckpt has a bug: {panic}"))));
        std::process::exit(0);
    }));
    // Without this thread, a stuck hook is only left to the agent's own timeout.
    if let Err(cause) = std::thread::Builder::new().spawn(move || give_up_in_time(agent)) {
        tracing::warn!(error = diagnostics::describe(&cause.into()), "the hook has no time limit");
    }
    let answered = answer(agent, deadline);
    claim_reply();
    let reply = answered.unwrap_or_else(|error| {
        log_failure(&error);
        failure(&error)
    });
    print(agent, &reply);
    ExitCode::SUCCESS
}

fn report_unknown_agent() {
    tracing::error!("the hook's command names no agent that this ckpt knows");
    let names: Vec<_> = agents::ALL.iter().map(|agent| agent.name()).collect();
    let names = names.join(", ");
    let _ = writeln!(io::stderr(), "ckpt: nothing was recorded; `ckpt hook` needs one of: {names}");
}

/// Returns whether nobody had claimed the reply yet.
fn claim_reply() -> bool {
    !REPLY_IS_CLAIMED.swap(true, Ordering::SeqCst)
}

fn enter_stage(stage: &'static str) {
    *STAGE.lock().unwrap_or_else(PoisonError::into_inner) = stage;
}

fn stage() -> &'static str {
    *STAGE.lock().unwrap_or_else(PoisonError::into_inner)
}

fn log_failure(error: &Error) {
    tracing::error!(stage = stage(), error = diagnostics::describe(error), "the hook failed");
}

fn give_up_in_time(agent: &dyn Agent) {
    let limit = if fail_point::pretend("impatient") { Duration::from_secs(1) } else { HOOK_TIME };
    std::thread::sleep(limit);
    if claim_reply() {
        let error = Error::new("the hook ran out of time").with_hint("`ckpt status` may say why");
        // The reply goes first, as the disk may be what the hook is stuck on.
        print(agent, &failure(&error));
        tracing::error!(stage = stage(), limit_s = limit.as_secs(), "the hook ran out of time");
        std::process::exit(0);
    }
}

fn print(agent: &dyn Agent, reply: &Reply) {
    if let Some(text) = agent.render_reply(reply)
        && let Err(cause) = writeln!(io::stdout(), "{text}")
    {
        tracing::warn!(error = diagnostics::describe(&cause.into()), "the agent did not take the reply");
    }
}

fn unprotected(error: &Error) -> String {
    format!("this turn is unprotected: {}", with_hint(error))
}

fn failure(error: &Error) -> Reply {
    Reply { notice: Some(format!("ckpt: {}", safe(&unprotected(error)))), ..Reply::default() }
}

fn answer(agent: &'static dyn Agent, deadline: Instant) -> Result<Reply> {
    let payload = read_payload()?;
    enter_stage("parsing the input");
    assert!(!fail_point::pretend("bug"), "cannot cope with {}", payload.escape_ascii());
    let hook = agent.parse_hook(&payload).map_err(|error| {
        error.context("the hook's input is malformed").with_hint("a newer ckpt may know it")
    })?;
    let hook = match hook {
        Some(hook) if !hook.events.is_empty() => hook,
        _ => return Ok(Reply::default()),
    };
    if let [Event::Prompt(text)] = &hook.events[..]
        && let Some(command) = typed::parse(agent, text)
    {
        return Ok(answer_command(agent, &hook.caller, command, deadline));
    }
    let options = RecordOptions { deadline: Some(deadline), ..RecordOptions::default() };
    let (_ckpt, recorded) = record(&hook.caller, &hook.events, options)?;
    let mut notices = Vec::new();
    for notice in recorded.unprotected.iter().map(unprotected).chain(recorded.notices) {
        notices.push(format!("ckpt: {}", safe(&adapt_commands(&notice, Some(agent), None))));
    }
    Ok(Reply {
        notice: joined(&notices),
        context: joined(&recorded.context),
        block: recorded.held_back,
        switch: None,
    })
}

fn read_payload() -> Result<Vec<u8>> {
    enter_stage("reading the input");
    let mut payload = Vec::new();
    io::stdin().take(MAX_EVENT_BYTES + 1).read_to_end(&mut payload)?;
    if payload.len() as u64 > MAX_EVENT_BYTES {
        enter_stage("refusing an input over 64 MiB");
        // The agent may take a pipe that closes early for a failure of its own.
        io::copy(&mut io::stdin(), &mut io::sink())?;
        return Err(Error::new("the event is over 64 MiB"));
    }
    Ok(payload)
}

fn record(caller: &Caller, events: &[Event], options: RecordOptions) -> Result<(Ckpt, Recorded)> {
    enter_stage("opening the store");
    let ckpt = context::open()?;
    enter_stage(match events.last() {
        Some(Event::Prompt(_)) => "recording a prompt",
        Some(Event::ToolStart(_)) => "recording the start of a tool call",
        Some(Event::ToolEnd { .. }) => "recording the end of a tool call",
        Some(Event::TurnEnd(_)) => "recording the end of a turn",
        _ => "recording an event",
    });
    let recorded = ckpt.record_all(caller, events, options)?;
    diagnostics::log_if_unprotected(&recorded);
    Ok((ckpt, recorded))
}

/// Runs a command that was typed as a prompt. Whatever comes of it, the model never gets the prompt.
fn answer_command(
    agent: &'static dyn Agent,
    caller: &Caller,
    command: Result<Cli>,
    deadline: Instant,
) -> Reply {
    // A checkpoint that is saved before the first prompt has to be in the session that follows.
    let needs_session = !caller.key.is_empty() && command.as_ref().is_ok_and(typed::saves_in_own_session);
    let options = RecordOptions { deadline: Some(deadline), needs_session, ..RecordOptions::default() };
    let (output, mut switch) = match record(caller, &[Event::Command], options) {
        Ok((ckpt, _)) => {
            claim_reply();
            match command {
                Ok(cli) => typed::run(agent, ckpt, caller, cli),
                Err(error) => (above_its_hint(&error), None),
            }
        }
        Err(error) => {
            log_failure(&error);
            (above_its_hint(&error), None)
        }
    };
    if let Some(draft) = switch.as_mut().and_then(|switch| switch.draft.as_mut()) {
        *draft = safe(draft).into_owned();
    }
    Reply { block: Some(safe(output.trim_end()).into_owned()), switch, ..Reply::default() }
}

fn above_its_hint(error: &Error) -> String {
    match error.hint() {
        Some(hint) => format!("{error}\n{hint}"),
        None => error.to_string(),
    }
}

fn joined(lines: &[String]) -> Option<String> {
    if lines.is_empty() { None } else { Some(lines.join("\n")) }
}
