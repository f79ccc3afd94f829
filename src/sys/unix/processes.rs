//! Users, processes, signals and the terminal.

use std::io::{self, IsTerminal};
pub use std::os::unix::process::parent_id;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::Arc;

use rustix::process::{Pid, Signal};
use rustix::termios::QueueSelector;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXFSZ};
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::iterator::{Signals, SignalsInfo};

use crate::sys::system::ignored_signals;

pub const SHELL: &str = "/bin/sh";
pub const SHELL_RUNS_NEXT_ARGUMENT: &str = "-c";

pub const ROOT_USER: u32 = 0;

pub fn current_user() -> u32 {
    rustix::process::geteuid().as_raw()
}

pub fn detach(command: &mut Command) {
    command.current_dir("/").process_group(0);
}

pub fn replace_process(command: &mut Command) -> io::Error {
    command.exec()
}

pub fn exit_code(status: ExitStatus) -> Option<i32> {
    status.code().or(status.signal().map(|signal| 128 + signal))
}

pub fn to_pid(pid: u32) -> Option<Pid> {
    Pid::from_raw(pid.try_into().ok()?)
}

pub fn kill(pid: u32) {
    if let Some(pid) = to_pid(pid) {
        // It may have ended by itself.
        let _ = rustix::process::kill_process(pid, Signal::KILL);
    }
}

pub fn run_forwarding_signals(command: &mut Command) -> io::Result<ExitStatus> {
    let mut signals =
        SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for sent in signals.wait() {
            // What the terminal sends has reached the command too.
            let is_from_terminal = sent.process.is_none() && sent.signal != SIGHUP;
            if sent.signal != SIGCHLD
                && !is_from_terminal
                && let Some(signal) = Signal::from_named_raw(sent.signal)
            {
                let _ = rustix::process::kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}

pub fn before_fatal_signal<T>(clean_up: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
    let fatal = [SIGINT, SIGTERM, SIGHUP].into_iter().filter(|signal| !is_ignored(*signal));
    let mut signals = Signals::new(fatal)?;
    std::thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let _held = clean_up();
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    });
    Ok(())
}

/// Whether this process was started with `signal` ignored, as `nohup` does with SIGHUP.
fn is_ignored(signal: i32) -> bool {
    match ignored_signals() {
        Some(mask) => mask & (1 << (signal - 1)) != 0,
        // Only unsafe code could ask. `nohup` also takes the terminal away.
        None => signal == SIGHUP && !io::stderr().is_terminal(),
    }
}

pub fn survive_file_size_limit() {
    let _ = signal_hook::flag::register(SIGXFSZ, Arc::default());
}

pub fn terminal_width() -> Option<usize> {
    let size = rustix::termios::tcgetwinsize(io::stdout()).ok()?;
    Some(size.ws_col.into())
}

pub fn discard_typed_ahead() {
    let _ = rustix::termios::tcflush(io::stdin(), QueueSelector::IFlush);
}
