//! `ckpt search`.

use std::ops::Range;
use std::path::PathBuf;

use chrono::{DateTime, Days, Local, NaiveDate, NaiveTime, TimeDelta, Utc};
use clap::Args;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::Context;
use crate::error::Result;
use crate::history::search::{Hit, Results, WayBack, Words};
use crate::model::{Point, Time, path_to_text};
use crate::render::text::{self, BOLD, CYAN, DIM, YELLOW, name, paint};
use crate::store::search::{Filter, Kind};

/// How many characters a snippet has where no terminal sets the width.
const SNIPPET_LENGTH: usize = 160;

/// Find prompts, replies and commands in every session
///
/// Every word must occur, in any order, and may be part of a longer one. Case and accents do not
/// matter, and no character has a special meaning.
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt search retry backoff
  ckpt search --here --since 7d -- --force-with-lease")]
pub struct Search {
    /// What to find
    #[arg(required = true)]
    text: Vec<String>,
    /// Only in this workspace
    #[arg(long, conflicts_with = "workspace")]
    here: bool,
    /// Only in the workspace that holds DIR
    #[arg(long, value_name = "DIR")]
    workspace: Option<PathBuf>,
    /// Only in this agent's sessions
    #[arg(long, ignore_case = true, value_parser = agent_names())]
    agent: Option<String>,
    /// Only from then on: a day (2027-01-31), today, yesterday or an age (12h, 7d)
    #[arg(long, value_name = "WHEN", value_parser = period)]
    since: Option<Range<Time>>,
    /// Only up to then, that day included
    #[arg(long, value_name = "WHEN", value_parser = period)]
    until: Option<Range<Time>>,
    /// How many hits to show
    #[arg(long, short = 'n', default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
}

#[derive(Serialize)]
struct Row<'a> {
    session: &'a str,
    #[serde(flatten)]
    hit: &'a Hit,
    snippet: String,
    agent: &'a str,
    workspace: std::borrow::Cow<'a, str>,
    show: Option<String>,
    resume: Option<String>,
    fork: Option<String>,
}

impl Search {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let words = Words::new(&self.text.join(" "))?;
        let ckpt = cx.ckpt()?;
        let folder = self.workspace.or(self.here.then(PathBuf::new)).map(|folder| cx.dir.join(folder));
        let filter = Filter {
            workspace: folder
                .map(|folder| ckpt.locator().workspace(&folder))
                .transpose()?
                .map(|workspace| workspace.id),
            agent: self.agent.map(|agent| agent.to_lowercase()),
            session: cx
                .session
                .as_ref()
                .map(|name| ckpt.session(&cx.dir, name))
                .transpose()?
                .map(|found| found.id),
            since: self.since.map(|period| period.start),
            before: self.until.map(|period| period.end),
        };
        cx.catch_up_on_transcripts()?;
        let Results { hits, ranked, stopped_early, problem } =
            ckpt.searcher().search(&words, &filter, self.limit as usize)?;
        if let Some(problem) = problem {
            cx.warn(format!("searched without the index, which is slower: {problem}"))?;
        }
        if cx.json {
            cx.print_json(&hits.iter().map(|hit| Row::new(hit, &words, SNIPPET_LENGTH)).collect::<Vec<_>>())?;
        } else if hits.is_empty() {
            cx.note("Nothing found.")?;
            cx.hint("every word must occur in one prompt, reply or command; tool output is not searched")?;
        } else {
            print(cx, &hits, &words)?;
        }
        let (latest, narrow) = if stopped_early {
            ("the latest ", "; more words, --here or --until reach older ones")
        } else {
            ("", "")
        };
        if ranked > hits.len() || stopped_early {
            let note =
                format!("The best {} of {latest}{ranked} matches; --limit shows more{narrow}", hits.len());
            if cx.is_terminal && !cx.json { cx.say(paint(DIM, format!("\n{note}"))) } else { cx.note(note) }?;
        }
        Ok(())
    }
}

impl<'a> Row<'a> {
    fn new(hit: &'a Hit, words: &Words, length: usize) -> Self {
        let session = &hit.session;
        let (resume, fork) = match hit.way_back {
            WayBack::Resume => (Some(format!("ckpt resume {}", session.id)), None),
            WayBack::ForkAt(number) => {
                (None, Some(format!("ckpt fork-session {} --at {number}", session.id)))
            }
            WayBack::None => (None, None),
        };
        Self {
            session: &session.id,
            hit,
            snippet: words.snippet(&hit.text, length),
            agent: &session.agent,
            workspace: path_to_text(&session.workspace.path),
            show: hit.checkpoint.map(|number| format!("ckpt show {}@{number}", session.id)),
            resume,
            fork,
        }
    }
}

fn print(cx: &mut Context, hits: &[Hit], words: &Words) -> Result<()> {
    cx.page();
    let room = text::width().min(SNIPPET_LENGTH) - 4;
    for (index, hit) in hits.iter().enumerate() {
        let mut row = Row::new(hit, words, room);
        if row.snippet.width() > room + 1 {
            // Some characters take two columns.
            row.snippet = words.snippet(&hit.text, room / 2);
        }
        let place = hit.checkpoint.map(|number| format!("@{}", Point::Number(number, hit.step)));
        let kind = match hit.kind {
            Kind::Prompt => "prompt",
            Kind::Reply => "reply",
            Kind::Summary => "summary",
            Kind::Command => "command",
        };
        let about = [
            Some(name(row.agent)),
            Some(hit.created_at.local_date()),
            Some(text::folder(&hit.session.workspace.path)),
            (!hit.active).then(|| "abandoned".into()),
            hit.session.trashed_at.map(|_| "in the trash".into()),
            (!hit.also_in.is_empty()).then(|| format!("also in {}", text::count(hit.also_in.len(), "fork"))),
        ];
        cx.say(format!(
            "{}{}  {}  {}",
            if index == 0 { "" } else { "\n" },
            paint(CYAN, name(format!("{}{}", hit.session.label(), place.unwrap_or_default()))),
            paint(BOLD, kind),
            paint(DIM, about.into_iter().flatten().collect::<Vec<_>>().join(", "))
        ))?;
        cx.say(format!("  {}", highlighted(&row.snippet, words)))?;
        let commands =
            [row.show, row.resume, row.fork].into_iter().flatten().collect::<Vec<_>>().join("    ");
        cx.say(format!("  {}", paint(DIM, name(commands))))?;
    }
    Ok(())
}

fn highlighted(snippet: &str, words: &Words) -> String {
    let (mut line, mut done) = (String::new(), 0);
    for mark in words.marks(snippet) {
        line += &name(&snippet[done..mark.start]);
        done = mark.end;
        line += &paint(YELLOW.bold(), name(&snippet[mark]));
    }
    line + &name(&snippet[done..])
}

fn agent_names() -> Vec<&'static str> {
    let agents = crate::agents::ALL.iter().map(|agent| agent.name());
    agents.chain([crate::model::SHELL, crate::model::RECORD]).collect()
}

/// Reads a day in the user's time zone, or a moment, which starts and ends at once.
fn period(text: &str) -> Result<Range<Time>, &'static str> {
    let (text, today) = (text.trim(), Local::now().date_naive());
    let day = match text.to_lowercase().as_str() {
        "today" => Some(today),
        "yesterday" => today.pred_opt(),
        _ => text.parse::<NaiveDate>().ok(),
    };
    let start_of = |day: NaiveDate| {
        // Where the clocks skip midnight, the day starts an hour later.
        let at =
            |hour| day.and_time(NaiveTime::from_hms_opt(hour, 0, 0)?).and_local_timezone(Local).earliest();
        at(0).or_else(|| at(1)).as_ref().map(DateTime::to_utc).map(Time::from)
    };
    let ago =
        || Utc::now().checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    let period = match day {
        Some(day) => start_of(day).zip(day.checked_add_days(Days::new(1)).and_then(start_of)),
        None => Time::parse(text).or_else(|| ago().map(Time::from)).map(|moment| (moment, moment)),
    };
    let (start, end) =
        period.ok_or("expected a day such as 2027-01-31, today, yesterday, or an age such as 7d")?;
    Ok(start..end)
}
