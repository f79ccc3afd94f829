//! Where output goes: a pipe, a pager, an agent or a progress bar.

use std::cell::RefCell;
use std::io::{self, Write};
use std::process::{Child, Stdio};
use std::rc::Rc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::sys;

/// Work that is done sooner shows no progress bar.
const QUIET_TIME: Duration = Duration::from_millis(400);

/// Output that is collected, to be shown by an agent.
#[derive(Clone, Default)]
pub struct Collected(Rc<RefCell<Vec<u8>>>);

impl Collected {
    pub fn take_text(&self) -> String {
        String::from_utf8_lossy_owned(self.0.take())
    }
}

impl Write for Collected {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A stream whose reader may leave, as `head` does, without cutting the command's work short.
pub struct IgnoreClosedPipe<W>(pub W);

impl<W: Write> Write for IgnoreClosedPipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self.0.write(bytes) {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(bytes.len()),
            other => other,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        match self.0.flush() {
            Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            other => other,
        }
    }
}

/// Starts the user's pager, unless they want none or it cannot be started.
pub fn start_pager() -> Option<Child> {
    let pager = std::env::var("PAGER").unwrap_or_else(|_| sys::DEFAULT_PAGER.into());
    if pager.is_empty() {
        return None;
    }
    let less_options = std::env::var_os("LESS").unwrap_or_else(|| "FRX".into());
    sys::shell_command(&pager).env("LESS", less_options).stdin(Stdio::piped()).spawn().ok()
}

/// Returns what a long job tells of its progress.
pub fn progress_bar() -> Box<dyn Fn(u64, u64) + Send + Sync> {
    let style = ProgressStyle::with_template("{bar:40} {percent}%, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear);
    Box::new(move |done, total| {
        if done >= total {
            return bar.finish_and_clear();
        }
        // Each of a command's jobs has its own quiet time.
        if bar.is_finished() {
            bar.set_draw_target(ProgressDrawTarget::hidden());
            bar.reset();
        }
        if bar.elapsed() > QUIET_TIME {
            if bar.is_hidden() {
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            bar.set_length(total);
            bar.set_position(done);
        }
    })
}
