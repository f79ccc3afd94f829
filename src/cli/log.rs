//! `ckpt log`.

use std::path::PathBuf;

use clap::Args;

use super::Context;
use crate::error::Result;
use crate::history::log::{ChangedFile, LogEntry};
use crate::locate::Intent;
use crate::model::{CheckpointKind, Session, some_of};
use crate::render::preview;
use crate::render::text::{self, BOLD, CYAN, DIM, GREEN, RED, YELLOW, count, name, one_line, pad, paint};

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
        let mut entries = ckpt.log().log(session)?;
        let hidden = entries
            .extract_if(.., |entry| !self.abandoned && entry.is_abandoned())
            .filter(|entry| entry.text.is_some())
            .count();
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
            let files = entry.files.as_deref().unwrap_or_default();
            let title = pad(&one_line(&entry.title(), width - 32), width - 32);
            let title = paint(if entry.active && entry.text.is_some() { BOLD } else { DIM }, title);
            let number = paint(CYAN, format!("{:>3}", entry.checkpoint.number));
            cx.say(format!(
                "{number}  {title} {:>4}  {}",
                text::age(entry.checkpoint.created_at),
                preview::painted(&summary(entry))
            ))?;
            for file in files.iter().take(if cx.typed_in.is_some() { 0 } else { LISTED_FILES }) {
                cx.say(format!("       {}", file_line(file)))?;
            }
            if files.len() > LISTED_FILES && cx.typed_in.is_none() {
                cx.say(paint(DIM, format!("         and {} more", files.len() - LISTED_FILES)))?;
            }
            if !entry.lost.is_empty() {
                let paths = some_of(entry.lost.iter().map(|loss| name(&loss.path)));
                cx.say(paint(YELLOW, format!("       ! cannot be brought back: {paths}")))?;
            }
        }
        if hidden > 0 {
            cx.say(paint(DIM, format!("{} rewound; --abandoned shows them", count(hidden, "prompt"))))?;
        }
        if cx.typed_in.is_some() {
            cx.hint("`ckpt rewind N` goes back to just before prompt N; `ckpt help` lists the rest")
        } else {
            Ok(())
        }
    }
}

impl LogEntry {
    /// Whether it is only listed on request.
    pub(crate) fn is_abandoned(&self) -> bool {
        !self.active || self.checkpoint.kind == CheckpointKind::BeforeRewind
    }

    /// Its prompt, or why it was taken.
    pub(crate) fn title(&self) -> std::borrow::Cow<'_, str> {
        match (&self.text, self.checkpoint.kind, &self.checkpoint.name) {
            (Some(text), ..) => text.into(),
            (_, CheckpointKind::Saved, Some(given)) => format!("(saved as {given})").into(),
            (_, CheckpointKind::Saved, None) => "(saved)".into(),
            (_, CheckpointKind::BeforeRewind, _) => {
                format!("(before {})", self.before.as_deref().unwrap_or("a rewind")).into()
            }
            (_, CheckpointKind::Prompt | CheckpointKind::TurnEnd, _) => "(where this fork starts)".into(),
        }
    }
}

/// How much a turn changed, and what is special about it.
pub fn summary(entry: &LogEntry) -> preview::Line {
    let mut line = totals(entry.files.as_deref().unwrap_or_default());
    let flags = [
        (entry.checkpoint.snapshot.is_none(), YELLOW, "unprotected"),
        (entry.checkpoint.snapshot.is_some() && entry.checkpoint.problem.is_some(), YELLOW, "stale"),
        (!entry.lost.is_empty(), YELLOW, "loss"),
        (entry.mid_turn, DIM, "mid-turn"),
        (!entry.active, DIM, "abandoned"),
    ];
    for (_, style, flag) in flags.into_iter().filter(|(holds, ..)| *holds) {
        line.push((style, format!("{}{flag}", if line.is_empty() { "" } else { " " })));
    }
    line
}

/// Such as "3 files +10 -2".
pub fn totals(files: &[ChangedFile]) -> preview::Line {
    let (added, removed) = files
        .iter()
        .fold((0, 0), |(added, removed), file| (added + file.lines_added, removed + file.lines_removed));
    (!files.is_empty())
        .then(|| (anstyle::Style::new(), count(files.len(), "file")))
        .into_iter()
        .chain(line_counts(added, removed))
        .collect()
}

/// One file, with what happened to it.
pub fn file_line(file: &ChangedFile) -> String {
    let line = [preview::mark(file.change), (anstyle::Style::new(), name(&file.path))];
    preview::painted(&line.into_iter().chain(line_counts(file.lines_added, file.lines_removed)).collect())
}

fn line_counts(added: u32, removed: u32) -> impl Iterator<Item = (anstyle::Style, String)> {
    [(GREEN, '+', added), (RED, '-', removed)]
        .into_iter()
        .filter(|(.., lines)| *lines > 0)
        .map(|(style, sign, lines)| (style, format!(" {sign}{lines}")))
}
