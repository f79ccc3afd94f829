//! `ckpt log`.

use std::path::PathBuf;

use clap::Args;

use super::Context;
use crate::error::Result;
use crate::history::log::LogEntry;
use crate::locate::Intent;
use crate::model::{Session, some_of};
use crate::render::text::{self, BOLD, CYAN, DIM, YELLOW, count, name, one_line, pad, paint};
use crate::render::{preview, turn};

/// How many of a turn's files are named.
const LISTED_FILES: usize = 5;

/// How many checkpoints are listed at an agent's prompt, where nothing can be paged.
const LISTED_IN_AGENT: usize = 15;

/// List a session's prompts, and what each changed
#[derive(Args, Default)]
#[command(
    after_help = "Examples:\n  ckpt log\n  ckpt log -- src/main.rs    the turns that changed it, in any session"
)]
pub struct Log {
    /// By default, the current one
    #[arg(id = "source", value_name = "SESSION")]
    session: Option<String>,
    /// Also list what rewinds have left behind
    #[arg(long)]
    abandoned: bool,
    /// List the turns that changed these, across sessions
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

impl Log {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        if !self.paths.is_empty() {
            return super::blame::log_paths(cx, self.session.as_deref(), &self.paths);
        }
        let session = cx.session(self.session.as_deref(), Intent::Look).map_err(|error| {
            match self.session.as_deref().and_then(|word| word.parse::<u16>().ok()) {
                Some(number) => error.with_hint(format!(
                    "`ckpt show {number}` shows that turn, and `ckpt sessions --all` lists sessions"
                )),
                None => error,
            }
        })?;
        self.print(cx, &session)
    }

    pub fn print(&self, cx: &mut Context, session: &Session) -> Result<()> {
        let ckpt = cx.ckpt()?;
        let mut entries = ckpt.log().entries(session)?;
        let mut hidden_prompts = 0;
        if !self.abandoned {
            hidden_prompts =
                entries.iter().filter(|entry| entry.is_abandoned() && entry.text.is_some()).count();
            entries.retain(|entry| !entry.is_abandoned());
        }
        let earlier = if cx.typed_in.is_some() { entries.len().saturating_sub(LISTED_IN_AGENT) } else { 0 };
        let entries = &mut entries[earlier..];
        ckpt.log().changed_files(session, entries)?;
        if cx.json {
            return cx.print_json(&entries);
        }
        cx.page();
        cx.say(paint(
            DIM,
            format!(
                "Session {}, {}, in {}",
                name(session.label()),
                name(&session.agent),
                text::folder(&session.workspace.path)
            ),
        ))?;
        if earlier > 0 {
            cx.say(paint(DIM, format!("     {} not shown", count(earlier, "earlier checkpoint"))))?;
        }
        let width = if cx.typed_in.is_some() { 72 } else { text::width().min(120) };
        for entry in entries.iter() {
            print_entry(cx, entry, width)?;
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

fn print_entry(cx: &mut Context, entry: &LogEntry, width: usize) -> Result<()> {
    let number = paint(CYAN, format!("{:>3}", entry.checkpoint.number));
    let title_width = width - 32;
    let title_style = if entry.active && entry.text.is_some() { BOLD } else { DIM };
    let title = paint(title_style, pad(&one_line(&entry.title(), title_width), title_width));
    let age = text::age(entry.checkpoint.created_at, cx.now());
    let summary = preview::painted(&turn::summary(entry));
    cx.say(format!("{number}  {title} {age:>4}  {summary}"))?;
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
