//! Puts a plan into words, for the command line and the menu alike.

mod rows;

use std::path::Path;

use anstyle::Style;
use unicode_width::UnicodeWidthStr;

use rows::Row;
pub use rows::also_changed_by;

use super::text::{self, BOLD, DIM, GREEN, PLAIN, RED, YELLOW, count, name};
use crate::model::{Effect, RewindKind, some_of};
use crate::rewind::plan::{Files, Method, Plan};

/// One line of a preview, in styled pieces.
pub type Line = Vec<(Style, String)>;

/// The heading above losses.
pub const LOST: &str = "Cannot be brought back";

/// Notes start in one column, except after a path that is wider than this.
const ALIGNED_WIDTH: usize = 32;

/// How a preview is shown.
pub struct Options<'a> {
    /// How many paths are listed for each reason. With a limit, a whole folder takes one line.
    pub limit: Option<usize>,
    /// The folder that the reader types commands in.
    pub dir: &'a Path,
    /// Spells the commands in a text as they have to be typed there.
    pub adapt: &'a dyn Fn(&str) -> String,
}

/// The line as it is printed.
pub fn painted(line: &Line) -> String {
    line.iter().map(|(style, text)| text::paint(*style, text)).collect::<String>()
}

/// The letter and colour of what happens to a file.
pub fn mark(effect: Effect) -> (Style, String) {
    match effect {
        Effect::Added => (GREEN, "+ ".into()),
        Effect::Modified => (YELLOW, "~ ".into()),
        Effect::Deleted => (RED, "- ".into()),
    }
}

/// What the plan is, such as "Rewind to checkpoint 2".
pub fn title(plan: &Plan) -> String {
    match (plan.kind, &plan.reverses) {
        _ if plan.continues.is_some() => format!("Finish the interrupted {}", plan.kind),
        (RewindKind::Undo, Some(other)) => match other.kind {
            RewindKind::Rewind => format!("Undo the rewind to checkpoint {}", other.target),
            RewindKind::Revert => format!("Undo the revert of {}", other.target),
            RewindKind::Pick => format!("Undo the pick of {}", other.target),
            RewindKind::Summary => format!("Undo the summary {}", other.target),
            kind => format!("Undo the {kind}"),
        },
        (RewindKind::Redo, _) => "Redo what was undone".into(),
        (RewindKind::Pick, _) => format!("Pick {}", plan.target),
        (RewindKind::Revert, _) => format!("Revert {}", plan.target),
        _ => format!("Rewind to checkpoint {}", plan.target),
    }
}

/// Describes what goes back, what stays and why, and what is lost. The plan's notes follow.
pub fn files(plan: &Plan, options: &Options) -> Vec<Line> {
    let parts = [
        (
            BOLD,
            if plan.kind == RewindKind::Pick { "Apply" } else { "Restore" },
            rows::restored(plan, options.limit.is_some()),
        ),
        (BOLD, "Keep", rows::kept(plan, options)),
        (YELLOW.bold(), LOST, rows::lost(plan)),
    ];
    let mut lines = Vec::new();
    for (style, heading, rows) in parts {
        if !rows.is_empty() {
            lines.push(vec![(style, heading.to_owned())]);
        }
        for group in rows.chunk_by(|a, b| a.reason == b.reason) {
            lines.extend(group_lines(group, options.limit));
        }
    }
    for note in &plan.notes {
        lines.push(vec![(PLAIN, format!("Note: {}", name((options.adapt)(note))))]);
    }
    lines
}

/// Lists rows that have the same reason, or none.
fn group_lines(rows: &[Row], limit: Option<usize>) -> Vec<Line> {
    let (listed, unlisted) = rows.split_at(limit.map_or(rows.len(), |limit| limit.min(rows.len())));
    let mut lines = Vec::new();
    let mut indent = "  ";
    if let Some(reason) = &rows[0].reason {
        lines.push(vec![
            (PLAIN, indent.into()),
            (if rows[0].needs_attention { YELLOW } else { DIM }, reason.clone()),
        ]);
        indent = "    ";
    }
    let widths = listed.iter().filter(|row| !row.notes.is_empty()).map(|row| row.path.width());
    let column = widths.filter(|width| *width <= ALIGNED_WIDTH).max().unwrap_or(0);
    for row in listed {
        let mark = row.effect.map_or_default(mark);
        let mut line = vec![(PLAIN, indent.into()), mark, (PLAIN, row.path.clone())];
        if !row.notes.is_empty() {
            let style = if row.needs_attention && row.reason.is_none() { YELLOW } else { DIM };
            let gap = " ".repeat(column.saturating_sub(row.path.width()) + 2);
            line.push((style, gap + &row.notes.join("; ")));
        }
        lines.push(line);
    }
    let more: usize = unlisted.iter().map(|row| row.files).sum();
    if more > 0 {
        lines.push(vec![(DIM, format!("{indent}and {more} more; --dry-run lists all"))]);
    }
    lines
}

/// What a plan could not bring back or has left to the user, if anything.
pub fn shortfall(plan: &Plan) -> Option<String> {
    let lost: Vec<String> = plan.files.lost.iter().map(|loss| text::path(&loss.path)).collect();
    let marked = plan.files.changes.iter().filter(|file| matches!(file.method, Method::Markers(_)));
    let marked: Vec<String> = marked.map(|file| text::path(&file.write.path)).collect();
    let mut parts = Vec::new();
    if !lost.is_empty() {
        parts.push(format!("{} cannot be brought back", some_of(lost.iter())));
    }
    if !marked.is_empty() {
        parts.push(format!("there are conflict markers to resolve in {}", some_of(marked.iter())));
    }
    if parts.is_empty() { None } else { Some(parts.join(", and ")) }
}

/// What has been done, such as "3 files restored, 1 removed".
pub fn outcome(plan: &Plan) -> String {
    let Files { changes, folders, conflicts, .. } = &plan.files;
    let removed = changes.iter().filter(|restored| restored.write.new.blob().is_none()).count();
    let restored = changes.len() - removed;
    let (done, not_done) =
        if plan.kind == RewindKind::Pick { ("changed", "not applied") } else { ("restored", "not restored") };
    let mut parts = Vec::new();
    if restored > 0 {
        parts.push(format!("{} {done}", count(restored, "file")));
    }
    if removed > 0 {
        parts.push(format!("{} removed", count(removed, "file")));
    }
    if changes.is_empty() && folders.is_empty() {
        parts.push("no file changed".into());
    } else if changes.is_empty() {
        parts.push(format!("{} {done}", count(folders.len(), "folder")));
    }
    if !conflicts.is_empty() {
        parts.push(format!("{} {not_done}", count(conflicts.len(), "conflict")));
    }
    if plan.head.is_some() {
        parts.push("conversation restored".into());
    }
    parts.join(", ")
}
