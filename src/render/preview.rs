//! Puts a plan into words, for the command line and the menu alike.

use anstyle::Style;

use super::text::{self, BOLD, DIM, GREEN, PLAIN, RED, YELLOW, count, name, one_line};
use crate::model::{Effect, LeftOut, Point, RelPath, RewindKind, Source, State, some_of};
use crate::record::losses::Loss;
use crate::rewind::plan::{Author, Files, Kept, OnConflict, Plan, Restored, Why};

/// One line of a preview, in styled pieces.
pub type Line = Vec<(Style, String)>;

/// A folder that comes or goes with more files than this is listed in their place.
const FOLDED_ABOVE: usize = 3;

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
            RewindKind::Summary => format!("Undo the summary {}", other.target),
            kind => format!("Undo the {kind}"),
        },
        (RewindKind::Redo, _) => "Redo what was undone".into(),
        (RewindKind::Revert, _) => format!("Revert {}", plan.target),
        _ => format!("Rewind to checkpoint {}", plan.target),
    }
}

/// Describes what happens to files. With a `limit` on each part's lines, whole folders take one.
pub fn files(plan: &Plan, limit: Option<usize>) -> Vec<Line> {
    let files = &plan.files;
    let kept = |test: fn(Why) -> bool| {
        files.kept.iter().filter(|kept| test(kept.why)).map(|kept| kept_row(plan, kept)).collect::<Vec<_>>()
    };
    let conflicts =
        if plan.on_conflict == OnConflict::Keep { "Kept, because of a conflict" } else { "Conflicts" };
    let others = if plan.kind == RewindKind::Rewind { "Kept (--exact takes it back too)" } else { "Kept" };
    let parts = [
        (
            YELLOW.bold(),
            "Kept, as it may be your own work (--unsure takes it back)",
            kept(|why| why == Why::Unsure),
        ),
        (RED.bold(), conflicts, files.conflicts.iter().map(|kept| kept_row(plan, kept)).collect()),
        (BOLD, "Restore", restored_rows(plan, limit.is_some())),
        (YELLOW.bold(), "Cannot be brought back", files.lost.iter().map(lost_row).collect()),
        (BOLD, others, kept(|why| why == Why::Others)),
        (BOLD, "Left alone", kept(|why| why > Why::Others)),
    ];
    let mut lines = Vec::new();
    for (style, heading, mut rows) in parts.into_iter().filter(|(.., rows)| !rows.is_empty()) {
        lines.push(vec![(style, heading.to_owned())]);
        rows.sort_by(|a, b| (a.turn, &a.cause).cmp(&(b.turn, &b.cause)));
        let more: usize =
            rows.drain(limit.unwrap_or(usize::MAX).min(rows.len())..).map(|row| row.files).sum();
        for group in rows.chunk_by(|a, b| a.cause == b.cause) {
            let cause = Some(group[0].cause.clone()).filter(|cause| !cause.is_empty());
            lines.extend(cause.map(|cause| vec![(PLAIN, "  ".into()), (DIM, cause)]));
            lines.extend(group.iter().map(|row| {
                let note = if row.note.is_empty() { String::new() } else { format!("  {}", row.note) };
                vec![(PLAIN, "    ".into()), row.mark.clone(), (PLAIN, row.path.clone()), (DIM, note)]
            }));
        }
        lines.extend((more > 0).then(|| vec![(DIM, format!("  and {more} more; --dry-run lists all"))]));
    }
    lines.extend(plan.notes.iter().map(|note| vec![(PLAIN, format!("Note: {}", name(note)))]));
    lines
}

/// What a plan could not bring back, if anything.
pub fn losses(plan: &Plan) -> Option<String> {
    let paths = plan.files.lost.iter().map(|loss| name(&loss.path));
    if plan.files.lost.is_empty() { None } else { Some(format!("{} cannot be brought back", some_of(paths))) }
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

/// A path, which is listed under its cause.
struct Row {
    /// The first step that changed it.
    turn: Option<(Option<u32>, Option<u32>)>,
    cause: String,
    mark: (Style, String),
    path: String,
    note: String,
    /// How many it stands for.
    files: usize,
}

fn restored_rows(plan: &Plan, fold: bool) -> Vec<Row> {
    let Files { changes, folders, .. } = &plan.files;
    let (mut rows, mut folded) = (Vec::new(), vec![false; changes.len()]);
    let mut folded_folders: Vec<&RelPath> = Vec::new();
    for folder @ Restored { write, .. } in folders {
        let first = changes.partition_point(|file| file.write.path < write.path.join(b""));
        let inside = &changes[first
            ..first + changes[first..].partition_point(|file| file.write.path.below(&write.path).is_some())];
        if write.path.ancestors().any(|above| folded_folders.binary_search(&&above).is_ok()) {
            continue;
        }
        // One that comes or goes with its files needs no line beside theirs.
        if inside.is_empty() || write.old.is_folder() && write.new.is_folder() {
            rows.push(restored_row(plan, folder));
        } else if fold && inside.len() > FOLDED_ABOVE && inside.iter().all(|file| file.by == folder.by) {
            rows.push(Row {
                note: count(inside.len(), "file"),
                files: inside.len(),
                ..restored_row(plan, folder)
            });
            folded[first..first + inside.len()].fill(true);
            folded_folders.push(&write.path);
        }
    }
    rows.extend(
        changes.iter().zip(folded).filter(|(_, folded)| !folded).map(|(file, _)| restored_row(plan, file)),
    );
    rows.sort_by(|a, b| a.path.cmp(&b.path));
    rows
}

fn restored_row(plan: &Plan, Restored { write, by, merged }: &Restored) -> Row {
    let modes =
        write.old.mode().zip(write.new.mode()).filter(|(old, new)| old != new && old >> 9 == new >> 9);
    let notes = [
        merged.then(|| "merged".to_owned()),
        modes.map(|(old, new)| format!("mode {:o} back to {:o}", old & 0o777, new & 0o777)),
    ];
    let effect = match (write.old, write.new) {
        (State::Absent, _) => Effect::Added,
        (_, State::Absent) => Effect::Deleted,
        _ => Effect::Modified,
    };
    Row {
        turn: turn(by),
        // The title of an undo says whose changes these are.
        cause: if by.is_empty() || plan.reverses.is_some() {
            String::new()
        } else {
            format!("changed by {}", authors(plan, by))
        },
        mark: mark(effect),
        path: name(&write.path) + if write.effect().is_none() { "/" } else { "" },
        note: notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
        files: 1,
    }
}

fn lost_row(loss: &Loss) -> Row {
    let mark = (PLAIN, String::new());
    Row { turn: None, cause: loss.describe(), mark, path: name(&loss.path), note: String::new(), files: 1 }
}

fn kept_row(plan: &Plan, kept: &Kept) -> Row {
    let cause = match kept.why {
        Why::Unsure | Why::Others => format!("changed by {}", authors(plan, &kept.by)),
        Why::Conflict if kept.by.is_empty() => "changed since".into(),
        Why::Conflict => format!("also changed by {}", authors(plan, &kept.by)),
        Why::InTheWay => "something that stays is in its place".into(),
        Why::NotWritable => "you may not write there: it is someone else's, or read-only".into(),
        Why::Outside => "written outside the workspace".into(),
        Why::NotCaptured(LeftOut::Ignored) => {
            "ignored by git, so not restored (--on-conflict overwrite restores an earlier version)".into()
        }
        Why::NotCaptured(reason) => format!("not captured, so not restored: {}", reason.describe()),
        Why::NotCapturedThen(reason) => format!("not captured then: {}", reason.describe()),
        Why::InUse => "a folder that is still in use".into(),
        Why::Repository => "a repository that was made since".into(),
    };
    let turn = turn(&kept.by).filter(|_| matches!(kept.why, Why::Unsure | Why::Others));
    let is_merged = plan.files.change_to(&kept.path).is_some();
    let note = if is_merged { "those lines only" } else { "" }.into();
    Row { turn, cause, mark: (PLAIN, String::new()), path: name(&kept.path), note, files: 1 }
}

fn turn(authors: &[Author]) -> Option<(Option<u32>, Option<u32>)> {
    authors.first().map(|author| (author.owner.prompt, author.owner.step))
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
            who += &format!(": {}", one_line(command, if authors.len() > 1 { 20 } else { 54 }));
        }
        if owner.shared { who + " (shared with another session's command)" } else { who }
    };
    authors.iter().map(describe).collect::<Vec<_>>().join("; ")
}
