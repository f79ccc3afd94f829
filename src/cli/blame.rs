//! `ckpt blame`, and `ckpt log -- PATH`.

use std::borrow::Cow;
use std::path::PathBuf;

use anstyle::Style;
use clap::Args;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::Context;
use crate::error::Result;
use crate::history::blame::Origin;
use crate::model::{RelPath, Source, Time};
use crate::render::text::{self, BOLD, CYAN, DIM, GREEN, YELLOW, name, one_line, pad, paint, safe};
use crate::render::turn;

/// How many columns of a prompt stand beside its lines, at most.
const PROMPT_COLUMNS: usize = 32;

/// Name the prompt that wrote each line of a file
///
/// A line that a rewind or git brought back, or that was moved with its file, belongs to whoever
/// first wrote it.
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt blame src/main.rs    and `ckpt show SESSION@N` for the whole turn")]
pub struct Blame {
    /// The file
    path: PathBuf,
}

#[derive(Serialize)]
struct Line<'a> {
    line: usize,
    text: Cow<'a, str>,
    #[serde(flatten)]
    origin: &'a Origin,
}

impl Blame {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let ckpt = cx.ckpt()?;
        let workspace = ckpt.locator().workspace(&cx.dir)?;
        let blame = ckpt.blamer().blame(&workspace, &workspace.path_of(&cx.dir, &self.path)?)?;
        if let Some(problem) = &blame.problem {
            cx.warn(format!("this is the file as it was last recorded: {problem}"))?;
        }
        let lines = (1..).zip(&blame.lines).map(|(line, (text, origin))| Line {
            line,
            text: text::spell_bytes(text),
            origin: &blame.origins[*origin],
        });
        if cx.json {
            return cx.print_json(&lines.collect::<Vec<_>>());
        }
        let room = (text::width() / 5).min(PROMPT_COLUMNS);
        let prompt = |origin: &Origin| one_line(origin.prompt.as_deref().unwrap_or_default(), room);
        let who_width = widest_author(blame.origins.iter());
        let digits = blame.lines.len().to_string().len();
        let prompt_width = blame.origins.iter().map(|origin| prompt(origin).width()).max().unwrap_or(0);
        let margin = |origin: &Origin| {
            format!(
                "{}  {}",
                author_and_age(origin, who_width, cx.now()),
                paint(DIM, pad(&prompt(origin), prompt_width))
            )
        };
        let margins: Vec<String> = blame.origins.iter().map(margin).collect();
        cx.page();
        for (Line { line, text, .. }, (_, origin)) in lines.zip(&blame.lines) {
            // The margin would shift a tab's stops.
            let text = if cx.is_terminal { text.replace('\t', "    ").into() } else { text };
            cx.say(format!(
                "{} {} {}",
                margins[*origin],
                paint(DIM, format!("{line:digits$} │")),
                safe(&text)
            ))?;
        }
        Ok(())
    }
}

/// Lists the turns that changed `paths`: in every session, or in the one that is named.
pub fn log_paths(cx: &mut Context, session: Option<&str>, paths: &[PathBuf]) -> Result<()> {
    let ckpt = cx.ckpt()?;
    let session = session.or(cx.session.as_deref()).map(|name| ckpt.session(&cx.dir, name)).transpose()?;
    let workspace = match &session {
        Some(named) => named.workspace.clone(),
        None => ckpt.locator().workspace(&cx.dir)?,
    };
    // For a session that works elsewhere, paths start at its top.
    let dir = if cx.dir.starts_with(&workspace.path) { &cx.dir } else { &workspace.path };
    let paths: Vec<RelPath> = paths.iter().map(|path| workspace.path_of(dir, path)).collect::<Result<_>>()?;
    let entries = ckpt.blamer().log_of_paths(&workspace, session.as_ref(), &paths)?;
    if cx.json {
        return cx.print_json(&entries);
    }
    if entries.is_empty() {
        cx.note("No change has been recorded there.")?;
        return cx.hint("check the name; `ckpt status` lists what is left out");
    }
    cx.page();
    let width = widest_author(entries.iter().map(|entry| &entry.origin));
    let room = text::width().min(120).saturating_sub(width + 20);
    for entry in &entries {
        let Origin { prompt, active, .. } = &entry.origin;
        let title = prompt.as_ref().map_or_default(|prompt| format!("  {}", one_line(prompt, room)));
        let title =
            if *active == Some(false) { paint(DIM, title + " (abandoned)") } else { paint(BOLD, title) };
        cx.say(format!("{}{title}", author_and_age(&entry.origin, width, cx.now())))?;
        for file in &entry.files {
            cx.say(format!("    {}", turn::file_line(file)))?;
        }
    }
    Ok(())
}

/// Who it was. A turn is spelled as `ckpt show` takes it.
fn author(origin: &Origin) -> (Style, String) {
    let turn = origin.checkpoint.map_or_default(|number| format!("@{number}"));
    match (origin.source, origin.session.as_ref().map(|session| name(session) + &turn)) {
        (None, _) => (DIM, "before ckpt".into()),
        (Some(Source::User), _) => (GREEN, "you".into()),
        (Some(Source::Rewind), _) => (DIM, "a rewind".into()),
        (Some(Source::Agent), Some(turn)) => (CYAN, turn),
        (Some(Source::Agent), None) => (DIM, "a deleted session".into()),
        (Some(Source::Unsure), turn) => (YELLOW, format!("you or {}", turn.as_deref().unwrap_or("an agent"))),
    }
}

fn widest_author<'a>(origins: impl Iterator<Item = &'a Origin>) -> usize {
    origins.map(|origin| author(origin).1.width()).max().unwrap_or(0)
}

fn author_and_age(origin: &Origin, width: usize, now: Time) -> String {
    let (style, who) = author(origin);
    let age = origin.created_at.map_or_default(|time| text::age(time, now));
    format!("{} {age:>4}", paint(style, pad(&who, width)))
}
