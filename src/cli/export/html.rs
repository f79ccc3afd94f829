//! A session as one HTML page. It has no script, and its policy forbids fetching anything.

use super::{notice, passages, readable, speaker};
use crate::history::diff::FileDiff;
use crate::history::export::{Chapter, Document};
use crate::model::{Message, Role};
use crate::render::text::{count, name, safe};
use crate::workspace::patch::{self, Line};

/// A turn that changes more lines starts with its diffs folded.
const OPEN_LINES: u32 = 300;

pub fn page(document: &Document) -> String {
    let title = escape(&document.title());
    let subtitle = escape(&document.subtitle());
    let timeline: String = document.turns.iter().map(timeline_item).collect();
    let preamble = messages(&document.preamble);
    let turns: String = document.turns.iter().map(turn).collect();
    let style = include_str!("page.css");
    let notice = escape(&name(notice(&document.withheld)));
    format!(
        r#"<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<header><h1>{title}</h1><p>{subtitle}</p></header>
<nav aria-label="Timeline"><ol>
{timeline}</ol></nav>
<main>
{preamble}{turns}<footer>{notice}</footer>
</main>
</body>
</html>
"#
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn class(turn: &Chapter) -> &'static str {
    if turn.active && turn.prompt.is_some() { "turn" } else { "turn aside" }
}

/// The lines added and removed.
fn totals(files: &[FileDiff]) -> (u32, u32) {
    let added = files.iter().map(|diff| diff.file.lines_added).sum();
    let removed = files.iter().map(|diff| diff.file.lines_removed).sum();
    (added, removed)
}

fn line_counts(files: &[FileDiff]) -> String {
    let (added, removed) = totals(files);
    let mut html = String::new();
    if added > 0 {
        html += &format!(r#" <span class="added">+{added}</span>"#);
    }
    if removed > 0 {
        html += &format!(r#" <span class="removed">−{removed}</span>"#);
    }
    html
}

fn timeline_item(turn: &Chapter) -> String {
    let number = turn.checkpoint;
    let class = class(turn);
    let title = escape(&turn.title());
    let files = if turn.files.is_empty() { String::new() } else { count(turn.files.len(), "file") };
    let lines = line_counts(&turn.files);
    format!(
        "<li class=\"{class}\"><a href=\"#turn-{number}\"><b>{number}</b><span>{title}<small>{files}{lines}</small></span></a></li>\n"
    )
}

fn turn(turn: &Chapter) -> String {
    let number = turn.checkpoint;
    let class = class(turn);
    let subtitle = turn.subtitle();
    let heading = if turn.prompt.is_some() { format!("Turn {number}") } else { escape(&turn.title()) };
    let mut html = format!(
        "<section id=\"turn-{number}\" class=\"{class}\"><h2>{heading} <small>{subtitle}</small></h2>\n"
    );
    if let Some(prompt) = &turn.prompt {
        html += &said(Role::User, prompt);
    }
    html += &messages(&turn.messages);
    if !turn.steps.is_empty() {
        html += &format!("<details><summary>{}</summary><table>\n", count(turn.steps.len(), "step"));
        for step in &turn.steps {
            let tool = escape(&name(&step.name));
            let summary = escape(&readable(&step.summary));
            let failed =
                if step.failed == Some(true) { r#" <span class="removed">failed</span>"# } else { "" };
            html += &format!("<tr><td>{number}.{}<td>{tool}{failed}<td><pre>{summary}</pre>\n", step.step);
        }
        html += "</table></details>\n";
    }
    let (added, removed) = totals(&turn.files);
    html.extend(turn.files.iter().map(|diff| file(diff, added + removed <= OPEN_LINES)));
    html + "</section>\n"
}

fn said(role: Role, text: &str) -> String {
    let label = if role == Role::Summary { "<small>Summary</small>" } else { "" };
    format!(
        "<div class=\"{role}\" title=\"{}\" dir=\"auto\">{label}{}</div>\n",
        speaker(role),
        escape(&readable(text))
    )
}

fn messages(messages: &[Message]) -> String {
    let passage = |passage: &[Message]| match passage {
        [message] if message.role != Role::Tool => said(message.role, &message.text),
        tools => {
            let texts: String = tools
                .iter()
                .map(|message| format!("<pre>{}</pre>", escape(&readable(&message.text))))
                .collect();
            format!(
                "<details class=\"tool\"><summary>{}</summary>{texts}</details>\n",
                count(tools.len(), "tool message")
            )
        }
    };
    passages(messages).map(passage).collect()
}

fn file(diff: &FileDiff, is_open: bool) -> String {
    let path = escape(&name(&diff.file.path));
    if let Some(remark) = diff.remark() {
        return format!("<div class=\"file\"><p><code>{path}</code> <small>{remark}</small></p></div>\n");
    }
    let mut lines = String::new();
    for (kind, text) in patch::lines(&diff.patch) {
        let class = match kind {
            Line::Names => continue,
            Line::Header | Line::Hunk => " class=\"hunk\"",
            Line::Added => " class=\"added\"",
            Line::Removed => " class=\"removed\"",
            Line::Context => "",
        };
        lines += &format!("<span{class}>{}\n</span>", escape(&safe(&text)));
    }
    format!(
        "<details class=\"file\"{}><summary><code>{path}</code> <small>{}{}</small></summary><pre>{}</pre></details>\n",
        if is_open { " open" } else { "" },
        diff.file.change,
        line_counts(std::slice::from_ref(diff)),
        lines,
    )
}
