//! Puts a plan into words, for the command line and the menu alike.

use anstyle::Style;

use super::text::{self, BOLD, DIM, GREEN, RED, YELLOW, count, name, one_line, pad};
use crate::model::{Effect, Point, RewindKind, Source, State};
use crate::ops::plan::{Author, Kept, OnConflict, Plan, Restored, Why};

/// One line of a preview, in styled pieces.
pub type Line = Vec<(Style, String)>;

/// A longer path does not push the other lines' authors aside.
const PATH_COLUMNS: usize = 36;

const PLAIN: Style = Style::new();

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
        (RewindKind::Undo, Some(other)) if other.reverses.is_none() => {
            format!("Undo the {} {}", other.kind, other.target)
        }
        (RewindKind::Undo, _) => "Undo again".into(),
        (RewindKind::Redo, _) => "Redo what was undone".into(),
        (RewindKind::Revert, _) => format!("Revert {}", plan.target),
        _ => format!("Rewind to checkpoint {}", plan.target),
    }
}

/// Describes what happens to files, with at most `limit` paths in each part.
pub fn files(plan: &Plan, limit: usize) -> Vec<Line> {
    let files = &plan.files;
    let mut lines = Vec::new();
    let kept = |test: fn(Why) -> bool| {
        files.kept.iter().filter(|kept| test(kept.why)).map(|kept| kept_row(plan, kept)).collect::<Vec<_>>()
    };
    // A folder that comes or goes with its files needs no line of its own.
    let holds_changes = |folder: &Restored| {
        let first_inside =
            files.changes.partition_point(|file| file.write.path < folder.write.path.join(b""));
        !(folder.write.old.is_folder() && folder.write.new.is_folder())
            && files
                .changes
                .get(first_inside)
                .is_some_and(|file| file.write.path.below(&folder.write.path).is_some())
    };
    let mut restored: Vec<&Restored> =
        files.changes.iter().chain(files.folders.iter().filter(|folder| !holds_changes(folder))).collect();
    restored.sort_by_key(|restored| &restored.write.path);
    let conflicts =
        if plan.on_conflict == OnConflict::Keep { "Kept, because of a conflict" } else { "Conflicts" };
    let parts = [
        (
            YELLOW.bold(),
            "Kept, because it may be your own work (--unsure takes it back)",
            kept(|why| why == Why::Unsure),
        ),
        (RED.bold(), conflicts, files.conflicts.iter().map(|kept| kept_row(plan, kept)).collect()),
        (BOLD, "Restore", restored.into_iter().map(|restored| restored_row(plan, restored)).collect()),
        (YELLOW.bold(), "Cannot be brought back", kept(|why| matches!(why, Why::Lost(_) | Why::Outside))),
        (
            BOLD,
            if plan.kind == RewindKind::Rewind { "Kept (--exact takes it back too)" } else { "Kept" },
            kept(|why| why == Why::Others),
        ),
        (BOLD, "Left alone", kept(|why| why > Why::Others)),
    ];
    for (style, heading, rows) in parts.into_iter().filter(|(.., rows)| !rows.is_empty()) {
        lines.push(vec![(style, heading.to_owned())]);
        let width = rows
            .iter()
            .take(limit)
            .map(|row| unicode_width::UnicodeWidthStr::width(row.path.as_str()))
            .filter(|width| *width <= PATH_COLUMNS)
            .max()
            .unwrap_or(0);
        let more = rows.len().saturating_sub(limit);
        lines.extend(rows.into_iter().take(limit).map(|row| {
            vec![
                (PLAIN, "  ".into()),
                row.mark,
                (PLAIN, pad(&row.path, width)),
                (DIM, format!("  {}", row.about)),
            ]
        }));
        lines.extend((more > 0).then(|| vec![(DIM, format!("    and {more} more"))]));
    }
    lines
}

/// What has been done, such as "3 files restored, 1 removed".
pub fn outcome(plan: &Plan) -> String {
    let removed = plan.files.changes.iter().filter(|restored| restored.write.new.blob().is_none()).count();
    let parts = [
        Some(plan.files.changes.len() - removed)
            .filter(|n| *n > 0)
            .map(|n| format!("{} restored", count(n, "file"))),
        Some(removed).filter(|n| *n > 0).map(|n| format!("{} removed", count(n, "file"))),
        plan.files.changes.is_empty().then(|| {
            if plan.files.folders.is_empty() {
                "no file changed".into()
            } else {
                format!("{} restored", count(plan.files.folders.len(), "folder"))
            }
        }),
        Some(plan.files.conflicts.len())
            .filter(|n| *n > 0)
            .map(|n| format!("{} not restored", count(n, "conflict"))),
        plan.head.map(|_| "conversation restored".into()),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

struct Row {
    mark: (Style, String),
    path: String,
    about: String,
}

fn restored_row(plan: &Plan, restored: &Restored) -> Row {
    let write = &restored.write;
    let mut about = authors(plan, &restored.by);
    if let (Some(old), Some(new)) = (write.old.mode(), write.new.mode())
        && old != new
        && old >> 9 == new >> 9
    {
        about = format!("mode {:o} back to {:o}; {about}", old & 0o777, new & 0o777);
    }
    if restored.merged {
        about = format!("merged; {about}");
    }
    let effect = match (write.old, write.new) {
        (State::Absent, _) => Effect::Added,
        (_, State::Absent) => Effect::Deleted,
        _ => Effect::Modified,
    };
    Row {
        mark: mark(effect),
        path: name(&write.path) + if write.effect().is_none() { "/" } else { "" },
        about,
    }
}

fn kept_row(plan: &Plan, kept: &Kept) -> Row {
    let about = match kept.why {
        Why::Unsure | Why::Others => authors(plan, &kept.by),
        Why::Conflict if kept.by.is_empty() => "changed since".into(),
        Why::Conflict => format!("also changed by {}", authors(plan, &kept.by)),
        Why::InTheWay => "something that stays is in its place".into(),
        Why::Lost(reason) => format!("never captured: {}", reason.describe()),
        Why::Outside => "outside the workspace".into(),
        Why::NotCaptured(reason) => format!("not captured: {}", reason.describe()),
        Why::NotCapturedThen(reason) => format!("not captured then: {}", reason.describe()),
        Why::InUse => "the folder is still in use".into(),
        Why::Repository => "a repository that was made since".into(),
    };
    Row { mark: (DIM, "  ".into()), path: name(&kept.path), about }
}

fn authors(plan: &Plan, authors: &[Author]) -> String {
    let describe = |Author { owner, own, command }: &Author| {
        let turn = owner.prompt.map(|prompt| Point::Number(prompt, owner.step));
        let mut who = match (
            owner.source,
            owner.session.as_deref().filter(|id| !own && *id != plan.session.id),
            turn,
        ) {
            (Source::User, ..) => "you".to_owned(),
            (Source::Rewind, None, _) if *own => "an earlier rewind".into(),
            (Source::Rewind, Some(session), _) => format!("a rewind of session {session}"),
            (_, Some(session), Some(turn)) => format!("session {session} at {turn}"),
            (_, None, Some(turn)) if *own => {
                format!("{} {turn}", if owner.step.is_some() { "step" } else { "prompt" })
            }
            _ if *own => "this session".into(),
            _ => "another session".into(),
        };
        if owner.source == Source::Unsure {
            who = format!("you or {who}");
        }
        if let Some(command) = command {
            who += &format!(": {}", one_line(command, 40));
        }
        if owner.shared { who + " (shared with another session's command)" } else { who }
    };
    authors.iter().map(describe).collect::<Vec<_>>().join("; ")
}
