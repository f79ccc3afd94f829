//! What a command works with: the store, the folder, the session and somewhere to print.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::rc::Rc;
use std::time::{Duration, Instant};

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use serde::Serialize;

use super::args::{Consent, Global};
use crate::agents::{self, Agent};
use crate::ckpt::Ckpt;
use crate::error::{Error, ErrorKind, Result};
use crate::locate::Intent;
use crate::model::{Checkpoint, Session, Target, UNFINISHED_REWIND, shell_path};
use crate::render::text::{self, DIM, RED, YELLOW, paint, safe};
use crate::sys;
use crate::tui::{self, Menu};

/// Work that is done sooner shows no progress bar.
const QUIET_TIME: Duration = Duration::from_millis(400);

const BUFFER_BYTES: usize = 64 << 10;

/// Opens the user's store for this program, which may start itself for background work.
pub fn open() -> Result<Ckpt> {
    let mut ckpt = Ckpt::open()?;
    ckpt.base.program = std::env::current_exe().ok();
    Ok(ckpt)
}

/// Output that is collected, to be shown by an agent.
#[derive(Clone, Default)]
pub struct Collected(pub Rc<RefCell<Vec<u8>>>);

impl Write for Collected {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.borrow_mut().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// A stream whose reader may leave, as `head` does, without cutting the command's work short.
struct Outliving<W>(W);

impl<W: Write> Write for Outliving<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).or_else(|cause| unless_closed(cause).map(|()| bytes.len()))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().or_else(unless_closed)
    }
}

fn unless_closed(cause: io::Error) -> io::Result<()> {
    if cause.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(cause) }
}

pub struct Context {
    /// Where the command runs.
    pub dir: PathBuf,
    pub json: bool,
    /// Set if that is not where the user's shell is, so that hints have to name it.
    is_elsewhere: bool,
    /// The session that `--session` names.
    pub session: Option<String>,
    /// Data goes here, byte for byte. Use [`Self::say`] for text that holds styles.
    pub out: Box<dyn Write>,
    /// A person reads the output as it is printed.
    pub is_terminal: bool,
    /// A person can be asked.
    pub can_ask: bool,
    /// The agent at whose prompt the command was typed, with its id for the session.
    pub typed_in: Option<(&'static dyn Agent, String)>,
    /// What to exit with if the command succeeds.
    pub exit_code: u8,
    /// Set by the commands that record something. One that looks, or may rescue a session, starts none.
    pub starts_cleanup: bool,
    err: Box<dyn Write>,
    /// Whether data, and status, may be coloured.
    colour: [bool; 2],
    ckpt: Option<Rc<Ckpt>>,
    pager: Option<Child>,
}

impl Context {
    pub fn in_terminal(global: Global) -> Self {
        let colour = [AutoStream::choice(&io::stdout()), AutoStream::choice(&io::stderr())]
            .map(|choice| choice != ColorChoice::Never);
        Self {
            is_elsewhere: global.dir.is_some(),
            dir: shells_folder().join(global.dir.unwrap_or_default()),
            json: global.json,
            session: global.session,
            out: Box::new(BufWriter::with_capacity(BUFFER_BYTES, Outliving(io::stdout()))),
            is_terminal: io::stdout().is_terminal(),
            can_ask: io::stdin().is_terminal() && io::stderr().is_terminal(),
            typed_in: None,
            exit_code: 0,
            starts_cleanup: false,
            err: Box::new(Outliving(io::stderr())),
            colour,
            ckpt: None,
            pager: None,
        }
    }

    /// For a command that was typed at an agent's prompt, which counts as saying yes.
    pub fn in_agent(
        global: Global,
        dir: PathBuf,
        typed_in: (&'static dyn Agent, String),
        ckpt: Rc<Ckpt>,
        output: &Collected,
    ) -> Self {
        Self {
            dir: dir.join(global.dir.as_deref().unwrap_or(".".as_ref())),
            out: Box::new(output.clone()),
            err: Box::new(output.clone()),
            is_terminal: false,
            can_ask: false,
            typed_in: Some(typed_in),
            colour: [false; 2],
            ckpt: Some(ckpt),
            ..Self::in_terminal(global)
        }
    }

    /// Opens the store, and says what the user should know whatever the command.
    pub fn ckpt(&mut self) -> Result<Rc<Ckpt>> {
        if self.ckpt.is_none() {
            let ckpt = self.ckpt_quietly()?;
            if let Some(problem) = &ckpt.base.settings_problem {
                self.warn(format!("some settings are not in force, because {problem}"))?;
            }
            if ckpt.rewinder().has_unfinished_rewind(&self.dir)? {
                self.warn(UNFINISHED_REWIND)?;
            }
            self.tell_news()?;
        }
        self.ckpt_quietly()
    }

    /// Prints what the user has yet to be told, such as which sessions have expired.
    pub fn tell_news(&mut self) -> Result<()> {
        let ckpt = self.ckpt_quietly()?;
        let notices = if self.starts_cleanup { ckpt.expiry().tend() } else { ckpt.expiry().news() };
        // Upkeep is no reason to fail a command, as it would on a read-only store.
        for notice in notices.unwrap_or_default() {
            self.note(safe(&self.adapt(&notice)))?;
        }
        Ok(())
    }

    /// Opens the store, for a command that reports such things itself.
    pub fn ckpt_quietly(&mut self) -> Result<Rc<Ckpt>> {
        if let Some(ckpt) = &self.ckpt {
            return Ok(ckpt.clone());
        }
        let mut ckpt = open()?;
        // The folder may be gone, if it is a workspace's.
        self.dir = sys::resolve(&self.dir);
        ckpt.registry().follow_move(&self.dir)?;
        if io::stderr().is_terminal() {
            ckpt.base.progress = progress_bar();
        }
        Ok(self.ckpt.insert(Rc::new(ckpt)).clone())
    }

    /// Returns the session that `name` or `--session` names, or the calling agent's.
    pub fn named_session(&mut self, name: Option<&str>) -> Result<Option<Session>> {
        let ckpt = self.ckpt()?;
        if let Some(name) = name.or(self.session.as_deref()) {
            return ckpt.session(&self.dir, name).map(Some);
        }
        match &self.typed_in {
            Some((agent, key)) => ckpt.session_of_agent(&self.dir, agent.name(), key),
            None => self.calling_session(),
        }
    }

    /// Returns the session whose agent runs this command as a tool, if one does.
    pub fn calling_session(&mut self) -> Result<Option<Session>> {
        let calling = agents::ALL.iter().find_map(|agent| Some((*agent, agent.calling_session()?)));
        match calling {
            Some((agent, key)) if self.typed_in.is_none() => {
                self.ckpt()?.session_of_agent(&self.dir, agent.name(), &key)
            }
            _ => Ok(None),
        }
    }

    /// Goes on as if `-C dir` had been given.
    pub fn work_in(&mut self, dir: &Path) {
        if !self.dir.starts_with(dir) {
            self.dir = dir.to_owned();
            self.is_elsewhere = true;
        }
    }

    /// Returns the session that the command is about.
    pub fn session(&mut self, name: Option<&str>, intent: Intent) -> Result<Session> {
        match self.named_session(name)? {
            Some(session) => Ok(session),
            // Acting on some other session is never what is meant there.
            None if self.typed_in.is_some() && intent == Intent::Change => {
                Err(Error::new("this conversation has no checkpoint yet")
                    .with_hint("name another session with --session"))
            }
            None => self.current_session(intent),
        }
    }

    /// Returns the session that is meant when none is named, asking if several are open.
    pub fn current_session(&mut self, intent: Intent) -> Result<Session> {
        match self.ckpt()?.current(&self.dir, intent) {
            Err(error) if error.kind() == ErrorKind::Ambiguous && self.has_terminal() => {
                self.choose_session()
            }
            current => current,
        }
    }

    /// Whether a menu can be shown.
    pub fn has_terminal(&self) -> bool {
        self.can_ask && self.is_terminal && !self.json
    }

    fn choose_session(&mut self) -> Result<Session> {
        let ckpt = self.ckpt()?;
        let latest = ckpt.current(&self.dir, Intent::Look)?;
        let choice = tui::run(Menu::for_session(ckpt, self.dir.clone(), latest, self.has_colour())?)?;
        choice.map(|choice| choice.session).ok_or_else(|| Error::new("nothing was changed"))
    }

    /// Returns the one session that a command's arguments name, each of which may name it or none.
    pub fn sole_session<'a>(&mut self, names: impl IntoIterator<Item = Option<&'a str>>) -> Result<Session> {
        let mut names = names.into_iter().flatten();
        let session = self.session(names.next(), Intent::Change)?;
        for other in names {
            if self.session(Some(other), Intent::Change)?.id != session.id {
                return Err(Error::new("the arguments name different sessions").with_hint("name one session"));
            }
        }
        Ok(session)
    }

    /// Returns the checkpoint that an argument names, with its session.
    pub fn checkpoint(&mut self, target: &Target, intent: Intent) -> Result<(Session, Checkpoint)> {
        let session = self.session(target.session.as_deref(), intent)?;
        self.ckpt()?.checkpoint(&session, &target.point).map(|checkpoint| (session, checkpoint))
    }

    /// Whether data is shown in colour.
    pub fn has_colour(&self) -> bool {
        self.colour[0]
    }

    /// Prints a line of data. Stored text in it must have gone through [`super::text`].
    pub fn say(&mut self, line: impl Display) -> Result<()> {
        write_line(&mut self.out, self.colour[0], line)
    }

    /// Prints a line of status, likewise.
    pub fn note(&mut self, line: impl Display) -> Result<()> {
        self.out.flush()?;
        write_line(&mut self.err, self.colour[1], line)
    }

    pub fn warn(&mut self, text: impl Display) -> Result<()> {
        let text = self.adapt(&text.to_string());
        self.note(format!("{} {}", paint(YELLOW, "warning:"), safe(&text)))
    }

    /// Suggests a next step.
    pub fn hint(&mut self, text: impl Display) -> Result<()> {
        let text = self.adapt(&text.to_string());
        self.note(paint(DIM, format!("hint: {}", safe(&text))))
    }

    /// Spells the commands in a text as they have to be typed where the user is.
    pub fn adapt(&self, text: &str) -> String {
        let agent = self.typed_in.as_ref().map(|(agent, _)| *agent);
        text::adapt_commands(text, agent, self.is_elsewhere.then(|| shell_path(&self.dir)).as_deref())
    }

    pub fn report(&mut self, error: &Error) -> Result<()> {
        self.note(format!("{} {}", paint(RED, "error:"), safe(&error.to_string())))?;
        error.hint().map_or(Ok(()), |hint| self.hint(hint))
    }

    /// Prints `value` as one line of JSON.
    pub fn print_json(&mut self, value: &impl Serialize) -> Result<()> {
        self.write_json(value)?;
        Ok(writeln!(self.out)?)
    }

    /// Prints `value` as JSON, and does not end the line.
    pub fn write_json(&mut self, value: &impl Serialize) -> Result<()> {
        Ok(self.out.write_all(text::safe_json(&serde_json::to_string(value)?).as_bytes())?)
    }

    /// Has the command stop once nobody reads its data, which may have no end.
    pub fn stop_with_reader(&mut self) {
        if self.typed_in.is_none() {
            self.out = Box::new(BufWriter::with_capacity(BUFFER_BYTES, io::stdout()));
        }
    }

    /// Sends the data that follows through the user's pager, on a terminal.
    pub fn page(&mut self) {
        let pager = std::env::var("PAGER")
            .unwrap_or_else(|_| "if command -v less >/dev/null; then exec less; else exec cat; fi".into());
        if !self.is_terminal || self.json || pager.is_empty() {
            return;
        }
        let less = std::env::var_os("LESS").unwrap_or_else(|| "FRX".into());
        self.pager =
            Command::new("/bin/sh").args(["-c", &pager]).env("LESS", less).stdin(Stdio::piped()).spawn().ok();
        if let Some(input) = self.pager.as_mut().and_then(|pager| pager.stdin.take()) {
            self.out = Box::new(BufWriter::new(input));
        }
    }

    /// Whether the command may go ahead without being asked.
    pub fn is_confirmed(&self, consent: Consent) -> bool {
        !consent.dry_run && (consent.yes || self.typed_in.is_some())
    }

    /// Returns whether to carry out a plan that has just been shown. Without a yes, it fails.
    pub fn confirm(&mut self, consent: Consent, question: &str) -> Result<bool> {
        if consent.dry_run || self.is_confirmed(consent) {
            return Ok(!consent.dry_run);
        }
        if !self.can_ask {
            return Err(Error::new("nothing was changed, because there is no terminal to ask in")
                .with_hint("add --yes to go ahead"));
        }
        if self.ask(question, false)? { Ok(true) } else { Err(Error::new("nothing was changed")) }
    }

    /// Asks a yes-or-no question. Without a terminal the answer is no.
    pub fn ask(&mut self, question: &str, default: bool) -> Result<bool> {
        if !self.can_ask {
            return Ok(false);
        }
        self.out.flush()?;
        // What was typed before the question was there is no answer to it.
        let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
        write!(self.err, "{question} {} ", if default { "[Y/n]" } else { "[y/N]" })?;
        let mut answer = String::new();
        let ended = io::stdin().read_line(&mut answer)? == 0;
        Ok(!ended
            && if answer.trim().is_empty() {
                default
            } else {
                ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
            })
    }

    /// Reports how the command went, and waits for the pager.
    pub fn finish(mut self, result: Result<()>) -> ExitCode {
        let result = result.and_then(|()| Ok(self.out.flush()?));
        self.out = Box::new(io::sink());
        // A pager may stay open for hours, and the store need not.
        self.ckpt = None;
        let _ = self.pager.take().map(|mut pager| pager.wait());
        match result {
            Err(error) if !error.is_closed_pipe() => {
                let _ = self.report(&error);
                ExitCode::FAILURE
            }
            _ => self.exit_code.into(),
        }
    }
}

/// The current folder. Only the shell still knows the path of one that was deleted.
fn shells_folder() -> PathBuf {
    std::env::current_dir()
        .ok()
        .or_else(|| std::env::var_os("PWD").map(PathBuf::from))
        .unwrap_or_else(|| ".".into())
}

fn write_line(to: &mut dyn Write, colour: bool, line: impl Display) -> Result<()> {
    let line = format!("{line}\n");
    if colour {
        return Ok(to.write_all(line.as_bytes())?);
    }
    Ok(write!(to, "{}", anstream::adapter::strip_str(&line))?)
}

fn progress_bar() -> Box<dyn Fn(u64, u64) + Send + Sync> {
    let style = ProgressStyle::with_template("{bar:40} {percent}%, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let (bar, start) = (
        ProgressBar::hidden().with_style(style).with_finish(indicatif::ProgressFinish::AndClear),
        Instant::now(),
    );
    Box::new(move |done, total| {
        if done >= total {
            bar.finish_and_clear();
        } else if start.elapsed() > QUIET_TIME {
            if bar.is_hidden() || bar.is_finished() {
                bar.reset();
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            bar.set_length(total);
            bar.set_position(done);
        }
    })
}
