//! `ckpt run`: any command as one turn.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use clap::Args;
use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::Context;
use crate::error::{OnPath, Result};
use crate::locate::Intent;
use crate::model::{Call, Caller, Event, Running, SHELL, Writes};
use crate::record::Recorded;
use crate::render::text;

/// Run a command so that it can be rewound
///
/// It becomes one turn of the workspace's shell session, and keeps its terminal, signals and
/// exit code.
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt run -- ./codemod.sh src    and `ckpt rewind last` if it went wrong")]
pub struct Run {
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let words: Vec<_> = self.command.iter().map(|word| word.to_string_lossy()).collect();
        let (line, key) = (text::command(words.iter().map(AsRef::as_ref)), uuid::Uuid::new_v4().to_string());
        // Detached, since another `run` may start and end in this session meanwhile.
        let call = Call { detached: true, ..Call::new(&key, "run", &line, Writes::Anything) };
        let started = record(cx, &[Event::Prompt(line), Event::ToolStart(call)])?;
        let status = self.spawn_and_wait(cx);
        let failed = !status.as_ref().is_ok_and(ExitStatus::success);
        if let Err(error) = record(
            cx,
            &[Event::ToolEnd { key, failed }, Event::TurnEnd(Running { subagents: true, commands: None })],
        ) {
            cx.warn(error)?;
        }
        if let (Some(session), Some(number)) = (started.session, started.checkpoint)
            && cx
                .ckpt_quietly()?
                .find_current(&cx.dir, Intent::Look)
                .is_ok_and(|current| current.is_some_and(|current| current.id != session))
        {
            cx.hint(format!(
                "another session is open here, so `ckpt rewind {session}@{number}` takes this back"
            ))?;
        }
        cx.exit_code = match status {
            Ok(status) => status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
            Err(cause) => {
                // As a shell does.
                let code = if cause.kind() == ErrorKind::NotFound { 127 } else { 126 };
                Err::<(), _>(cause).cannot("run", &self.command[0]).or_else(|error| cx.report(&error))?;
                code
            }
        };
        Ok(())
    }

    fn spawn_and_wait(&self, cx: &Context) -> std::io::Result<ExitStatus> {
        let mut signals =
            SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
        let mut child =
            Command::new(&self.command[0]).args(&self.command[1..]).current_dir(&cx.dir).spawn()?;
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(status);
            }
            // What the terminal sends has reached the command too.
            for sent in signals
                .wait()
                .filter(|sent| sent.signal != SIGCHLD && (sent.process.is_some() || sent.signal == SIGHUP))
            {
                Signal::from_named_raw(sent.signal)
                    .map(|signal| rustix::process::kill_process(Pid::from_child(&child), signal));
            }
        }
    }
}

fn record(cx: &mut Context, events: &[Event]) -> Result<Recorded> {
    let ckpt = cx.ckpt_quietly()?;
    let caller = Caller { pid: Some(std::process::id()), ..Caller::new(SHELL, SHELL.into(), cx.dir.clone()) };
    let recorded = ckpt.record_all(&caller, events, Default::default())?;
    recorded.notices.iter().try_for_each(|notice| cx.warn(notice))?;
    if let Some(error) = &recorded.unprotected {
        cx.warn(format!("this command is unprotected: {error}"))?;
    }
    Ok(recorded)
}
