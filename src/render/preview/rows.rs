//! What a preview says about each path.

use std::path::Path;

use super::Options;
use crate::model::{Effect, RelPath, RewindKind, Source, shell_path};
use crate::record::losses::Loss;
use crate::render::authors;
use crate::render::text::{self, count, name};
use crate::rewind::plan::{Author, Files, Kept, Method, OnConflict, Plan, Restored, Why};

/// A folder that comes or goes with more files than this is listed in their place.
const FOLDED_ABOVE: usize = 3;

/// One path of a preview.
pub struct Row {
    /// Why it stays or is lost. Paths with the same reason are listed together.
    pub reason: Option<String>,
    /// `None` if the plan leaves it alone.
    pub effect: Option<Effect>,
    pub path: String,
    pub notes: Vec<String>,
    /// The user should look at it before saying yes.
    pub needs_attention: bool,
    /// How many files it stands for.
    pub files: usize,
}

impl Row {
    fn new(plan: &Plan, path: &RelPath) -> Self {
        let notes = if plan.is_outside(path) { vec!["outside the workspace".into()] } else { Vec::new() };
        Self { reason: None, effect: None, path: text::path(path), notes, needs_attention: false, files: 1 }
    }
}

/// What goes back, by path. With `fold`, a folder stands for the files that come or go with it.
pub fn restored(plan: &Plan, fold: bool) -> Vec<Row> {
    let Files { changes, folders, .. } = &plan.files;
    let mut rows = Vec::new();
    let mut is_folded = vec![false; changes.len()];
    let mut folded_folders: Vec<&RelPath> = Vec::new();
    for folder @ Restored { write, .. } in folders {
        let first = changes.partition_point(|file| file.write.path < write.path.join(b""));
        let length = changes[first..].partition_point(|file| file.write.path.below(&write.path).is_some());
        let inside = &changes[first..first + length];
        if write.path.ancestors().any(|above| folded_folders.binary_search(&&above).is_ok()) {
            continue;
        }
        let is_like_folder = |file: &Restored| {
            file.method == Method::Whole && authors::names(plan, &file.by) == authors::names(plan, &folder.by)
        };
        // One that comes or goes with its files needs no line beside theirs.
        if inside.is_empty() || write.old.is_folder() && write.new.is_folder() {
            rows.push(restored_row(plan, folder));
        } else if fold && inside.len() > FOLDED_ABOVE && inside.iter().all(is_like_folder) {
            let mut row = Row { files: inside.len(), ..restored_row(plan, folder) };
            row.notes.insert(0, count(inside.len(), "file"));
            rows.push(row);
            is_folded[first..first + length].fill(true);
            folded_folders.push(&write.path);
        }
    }
    for (file, is_folded) in changes.iter().zip(is_folded) {
        if !is_folded {
            rows.push(restored_row(plan, file));
        }
    }
    // What deserves a look comes first, so that a long list does not hide it.
    rows.sort_by(|a, b| (!a.needs_attention, &a.path).cmp(&(!b.needs_attention, &b.path)));
    rows
}

fn restored_row(plan: &Plan, restored: &Restored) -> Row {
    let Restored { write, by, method, .. } = restored;
    let mut row = Row { effect: Some(restored.effect()), ..Row::new(plan, &write.path) };
    if write.effect().is_none() {
        row.path += "/";
    }
    // The title of an undo says whose changes these are.
    if !by.is_empty() && plan.reverses.is_none() {
        row.notes.push(authors::names(plan, by));
    }
    match method {
        Method::Whole => {}
        Method::Merged => row.notes.push("merged".into()),
        Method::MergedAdjacent => row.notes.push("merged with adjacent lines, so check it".into()),
        Method::Markers(_) => row.notes.push("gets conflict markers".into()),
        Method::Overwritten(others) => row.notes.push(authors::dropped(plan, others)),
    }
    row.needs_attention = !matches!(method, Method::Whole | Method::Merged);
    if restored.is_partial {
        row.notes.push("chosen hunks only".into());
    }
    if restored.is_data {
        row.notes.push("data".into());
    }
    // The bits above the permissions give the kind of file.
    if let (Some(old), Some(new)) = (write.old.mode(), write.new.mode())
        && old != new
        && old >> 9 == new >> 9
    {
        row.notes.push(format!("mode {:o} back to {:o}", old & 0o777, new & 0o777));
    }
    row
}

pub fn lost(plan: &Plan) -> Vec<Row> {
    let row =
        |loss: &Loss| Row { reason: Some(loss.describe()), notes: Vec::new(), ..Row::new(plan, &loss.path) };
    let mut rows: Vec<Row> = plan.files.lost.iter().map(row).collect();
    rows.sort_by(|a, b| a.reason.cmp(&b.reason));
    rows
}

/// What stays: first the conflicts, then the rest in the order of [`Why`].
pub fn kept(plan: &Plan, options: &Options) -> Vec<Row> {
    let mut all = Vec::new();
    for (list, are_conflicts) in [(&plan.files.conflicts, true), (&plan.files.kept, false)] {
        let mut rows: Vec<(Why, Row)> =
            list.iter().map(|kept| (kept.why, kept_row(plan, kept, options))).collect();
        rows.sort_by(|(a_why, a), (b_why, b)| (a_why, &a.reason).cmp(&(b_why, &b.reason)));
        for (why, row) in rows {
            let needs_attention = are_conflicts || matches!(why, Why::Unsure | Why::ChangedSinceChosen);
            all.push(Row { needs_attention, ..row });
        }
    }
    all
}

fn kept_row(plan: &Plan, kept: &Kept, options: &Options) -> Row {
    let mut row = Row { reason: Some(reason(plan, kept)), ..Row::new(plan, &kept.path) };
    if plan.files.change_to(&kept.path).is_some() {
        row.notes
            .push(if kept.is_data { "only what came later goes back" } else { "those lines only" }.into());
    }
    match kept.why {
        Why::Unsure => row.notes.push(authors::with_commands(plan, &kept.by)),
        Why::Conflict => row.notes.push(also_changed_by(plan, kept)),
        _ => {}
    }
    if matches!(kept.why, Why::Unsure | Why::Conflict | Why::Others) {
        row.notes.extend(authors::evidence(&kept.by));
    }
    if kept.why == Why::ChangedData || kept.is_data && kept.why == Why::Others {
        row.notes.extend(how_to_restore(plan, kept, options));
    }
    row
}

/// Says whom a conflict is with.
pub fn also_changed_by(plan: &Plan, conflict: &Kept) -> String {
    if conflict.by.is_empty() {
        return "changed since".into();
    }
    format!("also changed by {}", authors::names(plan, &conflict.by))
}

fn reason(plan: &Plan, kept: &Kept) -> String {
    let changed_by = || format!("changed by {}", authors::names(plan, &kept.by));
    match kept.why {
        Why::Unsure => "may be your own work (--unsure takes it back)".into(),
        Why::Conflict if plan.on_conflict == OnConflict::Markers => {
            "a conflict that markers cannot show".into()
        }
        Why::Conflict => "a conflict".into(),
        Why::InTheWay => "a conflict: something that stays is in its place".into(),
        Why::NotWritable => {
            "a conflict: you may not write there, as it is someone else's or read-only".into()
        }
        Why::ChangedSinceChosen => "changed since you chose its hunks".into(),
        Why::NotChosen => "not chosen".into(),
        Why::Others if kept.is_data => written_since(plan, kept),
        Why::Others if plan.kind == RewindKind::Rewind => changed_by() + " (--exact takes it too)",
        Why::Others => changed_by(),
        Why::NotPicked => "not picked: data, or not that session's change".into(),
        Why::Outside => "added, and a rewind removes nothing there".into(),
        Why::NotCaptured(reason) if reason.is_ignored() => {
            "ignored by git, so not restored (--on-conflict overwrite restores an earlier version)".into()
        }
        Why::NotCaptured(reason) => format!("not captured, so not restored: {}", reason.describe()),
        Why::NotCapturedThen(reason) => format!("not captured then: {}", reason.describe()),
        Why::AddedData => "data that was added, which a rewind never removes".into(),
        Why::ChangedData => "data that was changed in passing".into(),
        Why::Replaced => "deleted, and another has taken its place".into(),
        Why::OnlyWhole => "a repository or a database server's folder, which comes back only whole".into(),
        Why::NeverRemoved => "a repository or a database server's folder, which ckpt never removes".into(),
        Why::InUse => "a folder that is still in use".into(),
        Why::Repository => "a repository that was made since".into(),
    }
}

/// Says whose change to data stays, and because of whom.
fn written_since(plan: &Plan, kept: &Kept) -> String {
    let (own, others): (Vec<Author>, Vec<Author>) = kept.by.iter().cloned().partition(|by| by.own);
    if own.is_empty() || others.is_empty() {
        return format!("data that was changed by {}", authors::names(plan, &kept.by));
    }
    let program = if others.iter().any(|by| by.owner.source == Source::User) { " or a program" } else { "" };
    format!(
        "data whose change by {} stays, because {}{program} wrote to it since",
        authors::names(plan, &own),
        authors::names(plan, &others)
    )
}

/// Names the command that restores data which stays.
fn how_to_restore(plan: &Plan, kept: &Kept, options: &Options) -> Option<String> {
    let absolute = plan.session.workspace.path.join(&kept.path);
    let typed = match absolute.strip_prefix(options.dir) {
        Ok(relative) if relative != Path::new("") => relative,
        _ => &absolute,
    };
    let session = &plan.session.id;
    let is_unsure = kept.by.iter().any(|by| by.own && by.owner.source == Source::Unsure);
    let target = format!("{session}@{}{}", plan.target, if is_unsure { " --unsure" } else { "" });
    let path = shell_path(typed);
    let words = match plan.kind {
        RewindKind::Rewind => format!("`ckpt rewind {target} -- {path}` restores it"),
        RewindKind::Revert => format!("`ckpt revert {target} -- {path}` restores it"),
        _ => return None,
    };
    Some(name((options.adapt)(&words)))
}
