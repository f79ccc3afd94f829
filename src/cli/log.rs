//! `ckpt log`.

mod timeline;

use std::path::PathBuf;

use clap::Args;

use super::Context;
use super::when::Period;
use crate::error::Result;
use crate::history::log::LogEntry;
use crate::history::timeline::Window;
use crate::locate::Intent;
use crate::model::{Session, Tokens, some_of};
use crate::render::text::{self, BOLD, CYAN, DIM, YELLOW, count, name, one_line, pad, paint};
use crate::render::{preview, turn};

/// How many of a turn's files are named.
const LISTED_FILES: usize = 5;

/// How many checkpoints are listed at an agent's prompt, where nothing can be paged.
const LISTED_IN_AGENT: usize = 15;

/// List a session's prompts and what each changed, the latest first
///
/// With --all, --since or --until, it puts this workspace's sessions into one timeline, with their
/// failed commands and rewinds, and git's commits.
#[derive(Args, Default)]
#[command(after_help = "Examples:
  ckpt log
  ckpt log --since today --until 12:00    this morning, and how to see only the agent's changes
  ckpt log -- src/main.rs                 the turns that changed it, in any session")]
pub struct Log {
    /// By default, the current one
    #[arg(id = "source", value_name = "SESSION")]
    session: Option<String>,
    /// Also list what rewinds have left behind
    #[arg(long)]
    abandoned: bool,
    /// Every session of this workspace and its worktrees, in one timeline
    #[arg(long, conflicts_with = "source")]
    all: bool,
    #[command(flatten)]
    period: Period,
    /// Only the latest N
    #[arg(long, short = 'n', value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// List the turns that changed these, across sessions
    #[arg(last = true, value_name = "PATH", conflicts_with_all = ["since", "until", "limit"])]
    paths: Vec<PathBuf>,
}

impl Log {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        if !self.paths.is_empty() {
            return super::blame::log_paths(cx, self.session.as_deref(), &self.paths);
        }
        if self.all || self.period.is_given() {
            let sessions = self.sessions_of_timeline(cx)?;
            let window =
                Window { since: self.period.since(), before: self.period.before(), limit: self.limit(cx) };
            return timeline::print(cx, &sessions, &window);
        }
        let session = self.session(cx)?;
        self.print(cx, &session)
    }

    fn session(&self, cx: &mut Context) -> Result<Session> {
        cx.session(self.session.as_deref(), Intent::Look).map_err(|error| {
            match self.session.as_deref().and_then(|word| word.parse::<u16>().ok()) {
                Some(number) => error.with_hint(format!(
                    "`ckpt show {number}` shows that turn, and `ckpt sessions --all` lists sessions"
                )),
                None => error,
            }
        })
    }

    fn sessions_of_timeline(&self, cx: &mut Context) -> Result<Vec<Session>> {
        if self.session.is_some() || cx.session.is_some() {
            return Ok(vec![self.session(cx)?]);
        }
        let ckpt = cx.ckpt()?;
        cx.catch_up_on_transcripts()?;
        let sessions = ckpt.locator().sessions_in_and_below(&cx.dir)?;
        if sessions.is_empty() {
            return Err(ckpt.locator().nothing_recorded(&cx.dir));
        }
        Ok(sessions)
    }

    fn limit(&self, cx: &Context) -> usize {
        match self.limit {
            Some(limit) => limit as usize,
            // Whoever names a stretch of time wants all of it.
            None if cx.typed_in.is_some() && self.period.since().is_none() => LISTED_IN_AGENT,
            None => usize::MAX,
        }
    }

    pub fn print(&self, cx: &mut Context, session: &Session) -> Result<()> {
        let ckpt = cx.ckpt()?;
        let is_listed = |entry: &LogEntry| self.abandoned || !entry.is_abandoned();
        let mut entries = ckpt.log_entries(session)?;
        let hidden_prompts = entries.iter().filter(|entry| !is_listed(entry) && entry.text.is_some()).count();
        let listed: Vec<usize> = (0..entries.len()).filter(|&index| is_listed(&entries[index])).collect();
        let earlier = listed.len().saturating_sub(self.limit(cx));
        if earlier > 0 {
            entries.drain(..listed[earlier]);
        }
        let wanted = entries.iter_mut().filter(|entry| is_listed(entry)).collect();
        let tokens = ckpt.log().changed_files_of_each(vec![(session, wanted)])?;
        if cx.json {
            entries.retain(is_listed);
            return cx.print_json(&entries);
        }

        cx.page();
        let width = row_width(cx);
        print_heading(cx, session, tokens, width)?;
        let has_tokens = entries.iter().any(|entry| entry.tokens.is_some());
        for run in entries.chunk_by(|a, b| !is_listed(a) && !is_listed(b)).rev() {
            match run {
                [entry] if is_listed(entry) => print_entry(cx, entry, width, has_tokens)?,
                hidden => cx.say(paint(DIM, text::cut(&describe_gap(hidden), width)))?,
            }
        }
        if earlier > 0 {
            let left_out = count(earlier, "earlier checkpoint");
            cx.say(paint(DIM, format!("     {left_out} not shown; --limit shows more")))?;
        }
        if hidden_prompts > 0 {
            cx.say(paint(
                DIM,
                format!("{} rewound; --abandoned shows them", count(hidden_prompts, "prompt")),
            ))?;
        }
        if cx.typed_in.is_some() {
            cx.hint("`ckpt rewind N` goes back to just before prompt N; `ckpt help` lists the rest")?;
        }
        Ok(())
    }
}

fn row_width(cx: &Context) -> usize {
    if cx.typed_in.is_some() { 72 } else { text::width().min(120) }
}

fn print_heading(cx: &mut Context, session: &Session, tokens: Option<Tokens>, width: usize) -> Result<()> {
    let folder = text::folder(&session.workspace.path);
    cx.say(paint(DIM, format!("Session {}, {}, in {folder}", name(session.label()), name(&session.agent))))?;
    if let Some(title) = cx.ckpt()?.log().title(session)? {
        cx.say(one_line(&title, width))?;
    }
    if let Some(Tokens { input, output, cache_read, cache_write }) = tokens {
        let [input, output, read, written] = [input, output, cache_read, cache_write].map(text::rounded);
        let sums =
            format!("Tokens: {input} in, {output} out, {read} read from the cache, {written} written to it");
        cx.say(paint(DIM, sums))?;
    }
    Ok(())
}

/// A turn's tokens as a column, which is empty unless some listed turn has any.
fn tokens_column(entry: &LogEntry, has_tokens: bool) -> String {
    match entry.tokens {
        Some(tokens) => format!(" {:>4} tok", text::rounded(tokens.total())),
        None if has_tokens => " ".repeat(9),
        None => String::new(),
    }
}

/// Says what has taken the numbers of some entries in a row that are not listed.
fn describe_gap(hidden: &[LogEntry]) -> String {
    let mut numbers = format!("{:>3}", hidden[hidden.len() - 1].checkpoint.number);
    if hidden.len() > 1 {
        numbers += &format!("-{}", hidden[0].checkpoint.number);
    }
    let rewinds = hidden.iter().rev().filter(|entry| entry.text.is_none());
    let mut causes: Vec<String> =
        rewinds.map(|entry| name(entry.before.as_deref().unwrap_or("a rewind"))).collect();
    let prompts = hidden.len() - causes.len();
    if prompts > 0 {
        causes.push(count(prompts, "abandoned prompt"));
    }
    format!("{numbers}  ({})", some_of(causes.iter()))
}

fn print_entry(cx: &mut Context, entry: &LogEntry, width: usize, has_tokens: bool) -> Result<()> {
    let number = paint(CYAN, format!("{:>3}", entry.checkpoint.number));
    let tokens = tokens_column(entry, has_tokens);
    let title_width = width - 32 - tokens.len();
    let title_style = if entry.active && entry.text.is_some() { BOLD } else { DIM };
    let title = paint(title_style, pad(&one_line(&entry.title(), title_width), title_width));
    let age = text::age(entry.checkpoint.created_at, cx.now());
    let summary = preview::painted(&turn::summary(entry));
    cx.say(format!("{number}  {title}{} {age:>4}  {summary}", paint(DIM, tokens)))?;
    print_files(cx, entry)
}

/// Prints what a turn changed and lost, below its row.
fn print_files(cx: &mut Context, entry: &LogEntry) -> Result<()> {
    if cx.typed_in.is_none() {
        let files = entry.files.as_deref().unwrap_or_default();
        for file in files.iter().take(LISTED_FILES) {
            cx.say(format!("       {}", turn::file_line(file)))?;
        }
        if files.len() > LISTED_FILES {
            cx.say(paint(DIM, format!("         and {} more", files.len() - LISTED_FILES)))?;
        }
    }
    if !entry.lost.is_empty() {
        let paths = some_of(entry.lost.iter().map(|loss| name(&loss.path)));
        cx.say(paint(YELLOW, format!("       ! cannot be brought back: {paths}")))?;
    }
    Ok(())
}
