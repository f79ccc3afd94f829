//! Runs OpenCode itself, which alone writes to its database.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};

use super::error::OpenCodeError;
use crate::error::{OnPath, Result};
use crate::model::excerpt;
use crate::sys;

/// What OpenCode prints for these arguments, or nothing if it cannot be started.
fn answer_to(arguments: &[&str]) -> String {
    let Some(program) = sys::on_path("opencode").next() else { return String::new() };
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output();
    output.map_or_default(|output| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Fails if the `opencode` on the path says that it is release 1. Release 2 says its name first.
pub fn require_release_2() -> Result<()> {
    let version = answer_to(&["--version"]);
    if version.starts_with("1.") {
        return Err(OpenCodeError::TooOld(excerpt(&version).to_owned()).into());
    }
    Ok(())
}

/// Runs `opencode session COMMAND ARGUMENT` in `dir`.
pub fn session_command(command: &'static str, argument: impl AsRef<OsStr>, dir: &Path) -> Result<()> {
    let failure = |cause: &str| OpenCodeError::CommandFailed { command, cause: excerpt(cause).to_owned() };
    let program = sys::on_path("opencode").next().ok_or_else(|| failure("it is not on your PATH"))?;
    let mut opencode = Command::new(&program);
    opencode.args(["session", command]).arg(argument);
    // Its service answers ten times sooner than a server that has to start. But one that this started would stay.
    if !answer_to(&["service", "status"]).starts_with("http") {
        opencode.arg("--standalone");
    }
    opencode.current_dir(dir).env("PWD", dir).stdin(Stdio::null());
    let output = opencode.output().cannot("start", &program)?;
    if output.status.success() {
        return Ok(());
    }
    let complaint = String::from_utf8_lossy(&output.stderr);
    Err(failure(complaint.trim().lines().next().unwrap_or("it gave no reason")).into())
}
