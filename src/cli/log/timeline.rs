//! `ckpt log --all` and `--since`.

use std::collections::HashMap;

use super::{print_files, row_width, tokens_column};
use crate::cli::Context;
use crate::error::Result;
use crate::history::timeline::{Happened, SessionEntry, Timeline, Window};
use crate::model::{CheckpointKind, Point, Session, SessionId};
use crate::render::text::{BOLD, CYAN, DIM, RED, YELLOW, count, name, one_line, pad, paint};
use crate::render::{preview, turn};

/// How many of a turn's failed calls are named.
const LISTED_FAILURES: usize = 3;

/// For how many sessions the command is given that shows their changes.
const HINTED_SESSIONS: usize = 5;

/// The columns of `SESSION@N`.
const PLACE_WIDTH: usize = 12;

pub fn print(cx: &mut Context, sessions: &[Session], window: &Window) -> Result<()> {
    let Timeline { events, earlier } = cx.ckpt()?.timeline(sessions, window)?;
    if cx.json {
        return cx.print_json(&events);
    }
    if events.is_empty() {
        return cx.note("Nothing was recorded here in that time.");
    }
    cx.page();
    let width = row_width(cx);
    let has_tokens = events
        .iter()
        .any(|event| matches!(event, Happened::Checkpoint(found) if found.entry.tokens.is_some()));
    let mut day = None;
    for event in events.iter().rev() {
        let time = event.time().local();
        if day.replace(time.date()) != Some(time.date()) {
            cx.say(paint(BOLD, time.format("%A %Y-%m-%d")))?;
        }
        let clock = paint(DIM, time.format("%H:%M"));
        match event {
            Happened::Checkpoint(found) => print_entry(cx, &clock, found, width, has_tokens)?,
            Happened::Commit(commit) => {
                let id = paint(YELLOW, pad(&format!("git {:.7}", commit.commit), PLACE_WIDTH));
                cx.say(format!("{clock}  {id} commit: {}", one_line(&commit.subject, width - 28)))?;
            }
        }
    }
    if earlier > 0 {
        cx.say(paint(DIM, format!("{} not shown; --limit shows more", count(earlier, "earlier event"))))?;
    }
    if window.since.is_some() {
        say_how_to_see_changes(cx, &events)?;
    }
    Ok(())
}

fn print_entry(
    cx: &mut Context,
    clock: &str,
    found: &SessionEntry,
    width: usize,
    has_tokens: bool,
) -> Result<()> {
    let SessionEntry { session, entry, failed } = found;
    let number = entry.checkpoint.number;
    let place = paint(CYAN, pad(&name(format!("{session}@{number}")), PLACE_WIDTH));
    if entry.checkpoint.kind == CheckpointKind::BeforeRewind {
        let done = one_line(entry.before.as_deref().unwrap_or("rewind"), width - 20);
        return cx.say(format!("{clock}  {place} {}", paint(YELLOW, done)));
    }
    let tokens = tokens_column(entry, has_tokens);
    let title_width = width - 43 - tokens.len();
    let style = if entry.active && entry.text.is_some() { BOLD } else { DIM };
    let title = paint(style, pad(&one_line(&entry.title(), title_width), title_width));
    let summary = preview::painted(&turn::summary(entry));
    cx.say(format!("{clock}  {place} {title}{}  {summary}", paint(DIM, tokens)))?;
    for failure in failed.iter().take(LISTED_FAILURES) {
        let step = Point::Number(number, Some(failure.step));
        let line = format!("! {step} failed: {}: {}", failure.name, failure.summary);
        cx.say(format!("       {}", paint(RED, one_line(&line, width - 8))))?;
    }
    if failed.len() > LISTED_FAILURES {
        cx.say(paint(DIM, format!("         and {} more failed", failed.len() - LISTED_FAILURES)))?;
    }
    print_files(cx, entry)
}

/// Names the range of each session's listed turns that changed files and are still in its conversation.
fn say_how_to_see_changes(cx: &mut Context, events: &[Happened]) -> Result<()> {
    let mut order: Vec<&SessionId> = Vec::new();
    let mut ranges: HashMap<&SessionId, (u32, u32)> = HashMap::new();
    for event in events.iter().rev() {
        let Happened::Checkpoint(found) = event else { continue };
        if !found.entry.active || found.entry.files.as_ref().is_none_or(Vec::is_empty) {
            continue;
        }
        let number = found.entry.checkpoint.number;
        let (first, last) = ranges.entry(&found.session).or_insert_with(|| {
            order.push(&found.session);
            (number, number)
        });
        *first = number.min(*first);
        *last = number.max(*last);
    }
    for session in order.into_iter().take(HINTED_SESSIONS) {
        let (first, last) = ranges[session];
        let hint =
            cx.adapt(&format!("`ckpt show {session}@{first}..{last}` has only that session's changes"));
        cx.say(paint(DIM, name(hint)))?;
    }
    Ok(())
}
