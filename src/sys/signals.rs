//! Signals, such as the one that Ctrl-C sends.

use std::io;
use std::process::{Command, ExitStatus};

use super::system;

/// Runs a command to its end. Signals that are sent to this process meanwhile go to the command.
pub fn run_forwarding(command: &mut Command) -> io::Result<ExitStatus> {
    system::run_forwarding_signals(command)
}

/// From now on, Ctrl-C, a request to end or a closed terminal first has `clean_up` called.
///
/// What that returns is held until the process has ended, so it can be a lock's guard.
pub fn before_fatal<T>(clean_up: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
    system::before_fatal_signal(clean_up)
}

/// Makes a write beyond the limit on a file's size fail, where it would have ended the process.
pub fn survive_file_size_limit() {
    system::survive_file_size_limit();
}
