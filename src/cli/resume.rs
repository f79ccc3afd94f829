//! `ckpt resume`.

use std::os::unix::process::CommandExt;
use std::process::Command;

use clap::Args;

use super::Context;
use super::install::agent_parser;
use crate::agents::Agent;
use crate::error::{Error, OnPath, Result};
use crate::model::{Session, path_to_text, some_of};
use crate::render::text::{self, count, name, safe};
use crate::rewind::fork::ForkOptions;
use crate::sys;

/// Start the agent on a session's current conversation
///
/// It works after a rewind, a summary or a fork, and after the agent has deleted its own
/// transcript. A rewound prompt waits in the input box where the agent allows that.
#[derive(Args, Default)]
#[command(after_help = "Examples:
  ckpt resume
  ckpt resume plan-b -- --model opus    the rest goes to the agent
  ckpt resume --agent codex             go on in another agent")]
pub struct Resume {
    /// By default, the current one
    #[arg(id = "source", value_name = "SESSION")]
    session: Option<String>,
    /// Go on in this agent; the conversation is then sent to its vendor
    #[arg(long, value_parser = agent_parser(), ignore_case = true)]
    agent: Option<&'static dyn Agent>,
    /// Go on in a copy of the session
    #[arg(long)]
    fork_session: bool,
    /// Print the command instead of running it
    #[arg(long)]
    no_launch: bool,
    /// Further arguments for the agent
    #[arg(last = true)]
    args: Vec<String>,
}

impl Resume {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        match super::menu::session_to_resume(cx, self.session.as_deref())? {
            Some(session) => self.resume(cx, session),
            None => Ok(()),
        }
    }

    pub fn resume(self, cx: &mut Context, mut session: Session) -> Result<()> {
        let ckpt = cx.ckpt()?;
        let launches = !(self.no_launch || cx.json || cx.typed_in.is_some());
        let agent = match self.agent {
            Some(agent) => Some(agent),
            None => ckpt.resumer().agent_of(&session)?,
        };
        if agent.is_none() && launches {
            return Err(Error::new(format!("session {} has no agent to start", session.label())).with_hint(
                "`ckpt resume --agent claude` hands it to one, and --json prints its conversation",
            ));
        }
        // Before anything is written, since a new transcript makes its agent the session's.
        if launches
            && let Some(agent) = agent
            && sys::on_path(agent.name()).next().is_none()
        {
            return Err(Error::new(format!("cannot start {}: it is not on your PATH", agent.name()))
                .with_hint("put it on your PATH, or add --no-launch to get the command"));
        }
        if self.fork_session {
            session = ckpt.fork(&session, &ForkOptions::default())?;
        } else if session.is_open() && launches {
            cx.warn("this session may still be open in another terminal; if so, quit it there")?;
        }
        let mut resumption = ckpt.resumer().resume(&session, agent)?;
        if let Some(command) = &mut resumption.command {
            command.extend(self.args);
        }
        if !resumption.changed_files.is_empty() {
            let files = &resumption.changed_files;
            cx.note(format!(
                "{} changed since this session last worked: {}",
                count(files.len(), "file"),
                name(some_of(files.iter()))
            ))?;
        }
        if cx.json {
            return cx.print_json(&resumption);
        }
        let Some(command) = resumption.command else {
            cx.note("This session has no agent, so here is its conversation.")?;
            for message in &resumption.messages {
                cx.say(format!("{}: {}", message.role, safe(&message.text)))?;
            }
            return Ok(());
        };
        if let Some(draft) = resumption.prompt.filter(|draft| !command.contains(draft)) {
            cx.note(format!("The rewound prompt was:\n{}", safe(&draft)))?;
        }
        let dir = &session.workspace.path;
        let line = text::command(command.iter().map(String::as_str));
        if !launches {
            return cx.say(if *dir == cx.dir {
                line
            } else {
                format!("cd {} && {line}", text::command([&*path_to_text(dir)]))
            });
        }
        cx.out.flush()?;
        let cause = Command::new(&command[0]).args(&command[1..]).current_dir(dir).env("PWD", dir).exec();
        Err(cause)
            .cannot("start", &command[0])
            .map_err(|error| error.with_hint(format!("put it on your PATH, or run this yourself: {line}")))
    }
}
