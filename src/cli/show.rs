//! `ckpt show` and `ckpt diff`.

mod turn;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};
use serde_json::json;

use super::Context;
use crate::error::{Error, Result};
use crate::history::diff::{FileDiff, Moment, Rendering};
use crate::history::privacy::Privacy;
use crate::locate::Intent;
use crate::model::{Checkpoint, Point, RelPath, Session, Target, Transition, Workspace, some_of};
use crate::render::preview;
use crate::render::text::{self, BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW, count, name, paint, safe};
use crate::render::turn::{file_line, totals};
use crate::workspace::patch::{self, Form};
use crate::workspace::text::is_binary;

/// Show a turn, one of its steps, or a file as it was
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt show 3                 the prompt, its steps, the reply and the diff
  ckpt show 3.2               only the second step
  ckpt show 3:src/a.rs        that file just before prompt 3; exact bytes when piped")]
pub struct Show {
    /// A number, N.S, N.end, `last` or a saved name, optionally after SESSION@
    #[arg(
        value_name = "CHECKPOINT[:PATH]",
        default_value = "last",
        value_parser = OsStringValueParser::new().try_map(|text| target_and_path(text.as_encoded_bytes()))
    )]
    what: (Target, Option<PathBuf>),
    #[command(flatten)]
    view: View,
}

/// Compare the files of two checkpoints, or of one and now
///
/// Piped, the output is a patch that `git apply` accepts.
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt diff                          since the latest prompt
  ckpt diff 2 5 -- src
  ckpt diff plan-a@now plan-b@now    two forks, each in its own folder")]
pub struct Diff {
    /// A number, N.S, N.end, `last`, a saved name or `now`, optionally after SESSION@
    #[arg(default_value = "last")]
    from: Target,
    /// Likewise
    #[arg(default_value = "now")]
    to: Target,
    #[command(flatten)]
    view: View,
}

/// Which changes are printed, and how.
#[derive(Args)]
struct View {
    /// Only list the files, with the lines added and removed
    #[arg(long)]
    stat: bool,
    /// Only these; a private file's content is shown if it is named here
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

fn target_and_path(text: &[u8]) -> Result<(Target, Option<PathBuf>), String> {
    match text.split_once_str(":") {
        Some((target, path)) => Ok((target.to_str_lossy().parse()?, Some(path.to_path_lossy().into_owned()))),
        None => Ok((text.to_str_lossy().parse()?, None)),
    }
}

impl Show {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let (target, path) = &self.what;
        let (session, checkpoint) = cx.checkpoint(target, Intent::Look)?;
        if let Some(path) = path {
            return show_file(cx, &session, &checkpoint, path);
        }
        let workspaces = [&session.workspace];
        let paths = self.view.paths_in(cx, &workspaces)?;
        let mut turn = cx.ckpt()?.differ().turn_after(&session, &checkpoint)?;
        turn.changes.retain(|change| change.path.is_selected_by(&paths));
        cx.page();
        if !cx.json {
            turn::print(cx, &session, &checkpoint, &turn)?;
        }
        let files = self.view.print(cx, &workspaces, &turn.changes)?;
        if !cx.json {
            return Ok(());
        }
        cx.print_json(&json!({
            "session": session.id,
            "checkpoint": checkpoint,
            "prompt": turn.prompt.map(|prompt| prompt.text),
            "steps": turn.steps,
            "reply": turn.reply,
            "files": files,
            "lost": turn.losses.lost,
        }))
    }
}

impl Diff {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let from = moment(cx, &self.from, None)?;
        let here = if self.from.session.is_none() { Some(&from.workspace) } else { None };
        let to = moment(cx, &self.to, here)?;
        let workspaces = [&from.workspace, &to.workspace];
        let paths = self.view.paths_in(cx, &workspaces)?;
        let comparison = cx.ckpt()?.differ().compare(&from, &to, &paths)?;
        if !comparison.uncompared.is_empty() {
            cx.note(format!(
                "{} captured on one side only, and so not compared: {}",
                count(comparison.uncompared.len(), "file"),
                name(some_of(comparison.uncompared.iter()))
            ))?;
        }
        if comparison.changes.is_empty() && !cx.json {
            return cx.note("No file differs.");
        }
        cx.page();
        let files = self.view.print(cx, &workspaces, &comparison.changes)?;
        if cx.json {
            cx.print_json(&json!({"files": files, "uncompared": comparison.uncompared}))?;
        }
        Ok(())
    }
}

/// Returns the files that `target` names. A bare `now` means `here`, if that is given.
fn moment(cx: &mut Context, target: &Target, here: Option<&Workspace>) -> Result<Moment> {
    let ckpt = cx.ckpt()?;
    if !matches!(&target.point, Point::Name(name) if name.eq_ignore_ascii_case("now")) {
        let (session, checkpoint) =
            cx.checkpoint(target, Intent::Look).map_err(|error| match &target.point {
                Point::Name(path) if cx.dir.join(path).exists() => error.with_hint(format!(
                    "a path goes after two dashes: `ckpt diff -- {}`",
                    text::command([path.as_str()])
                )),
                _ => error,
            })?;
        return Ok(Moment { snapshot: checkpoint.files()?, workspace: session.workspace });
    }
    match here {
        Some(workspace) if target.session.is_none() => ckpt.differ().present(workspace),
        _ => {
            let session = cx.session(target.session.as_deref(), Intent::Look)?;
            ckpt.differ().present(&session.workspace)
        }
    }
}

/// Where `path` lies: relative to the current folder in one of `workspaces`, or else to the top.
fn locate(cx: &Context, workspaces: &[&Workspace], path: &Path) -> Result<RelPath> {
    match workspaces.iter().find(|workspace| cx.dir.starts_with(&workspace.path)) {
        Some(here) => here.path_of(&cx.dir, path),
        None => workspaces[0].path_of(&workspaces[0].path, path),
    }
}

fn is_read_by_person(cx: &Context) -> bool {
    cx.is_terminal || cx.typed_in.is_some()
}

fn show_file(cx: &mut Context, session: &Session, checkpoint: &Checkpoint, path: &Path) -> Result<()> {
    let path = locate(cx, &[&session.workspace], path)?;
    let (state, bytes) = cx.ckpt()?.differ().file_at(session, checkpoint, &path)?;
    if cx.json {
        let text = str::from_utf8(&bytes).ok();
        return cx
            .print_json(&json!({"path": path, "mode": state.mode(), "size": bytes.len(), "text": text}));
    }
    if !is_read_by_person(cx) {
        return Ok(cx.out.write_all(&bytes)?);
    }
    if is_binary(&bytes) {
        return Err(Error::new(format!(
            "{path} is binary or too large to show ({})",
            text::bytes(bytes.len() as u64)
        ))
        .with_hint("in a terminal, add `> FILE` to get its exact bytes"));
    }
    cx.page();
    for line in bytes.lines() {
        cx.say(safe(&line.to_str_lossy()))?;
    }
    Ok(())
}

impl View {
    fn paths_in(&self, cx: &Context, workspaces: &[&Workspace]) -> Result<Vec<RelPath>> {
        self.paths.iter().map(|path| locate(cx, workspaces, path)).collect()
    }

    /// Prints `changes`, or returns them for --json.
    fn print(
        &self,
        cx: &mut Context,
        workspaces: &[&Workspace],
        changes: &[Transition],
    ) -> Result<Vec<FileDiff>> {
        let ckpt = cx.ckpt()?;
        let mut distinct = workspaces.to_vec();
        distinct.dedup();
        let rules: Vec<_> =
            distinct.iter().map(|workspace| Privacy::new(&ckpt.base, workspace)).collect::<Result<_>>()?;
        let is_private = |path: &RelPath| rules.iter().any(|privacy| privacy.covers(path));
        // Naming a folder that merely holds a private file is not asking for it.
        let mut asked = self.paths_in(cx, workspaces)?;
        asked.retain(is_private);
        let rendering = Rendering {
            form: if is_read_by_person(cx) && !cx.json {
                Form::Readable
            } else {
                ckpt.differ().applicable_form(workspaces[0])?
            },
            hides: &|path| is_private(path) && !asked.iter().any(|named| path.below(named).is_some()),
            filter: &|bytes| Cow::Borrowed(bytes),
        };
        let mut files = Vec::new();
        if self.stat {
            files = ckpt.differ().stat(changes, &rendering)?;
            if !cx.json && !files.is_empty() {
                print_stat(cx, &files)?;
            }
        } else {
            ckpt.differ().each_diff(changes, &rendering, |diff| {
                if !cx.json {
                    return print_patch(cx, &diff);
                }
                files.push(diff);
                Ok(())
            })?;
        }
        Ok(files)
    }
}

fn print_stat(cx: &mut Context, diffs: &[FileDiff]) -> Result<()> {
    for diff in diffs {
        cx.say(file_line(&diff.file) + &paint(DIM, if diff.private { " (private)" } else { "" }))?;
    }
    let files: Vec<_> = diffs.iter().map(|diff| diff.file.clone()).collect();
    cx.say(preview::painted(&totals(&files)))
}

fn print_patch(cx: &mut Context, diff: &FileDiff) -> Result<()> {
    if let Some(remark) = diff.remark() {
        // `git apply` passes over such a line.
        return cx.say(paint(YELLOW, format!("# {}: {remark}", name(patch::quote("", &diff.file.path)))));
    }
    if !is_read_by_person(cx) {
        return Ok(cx.out.write_all(&diff.patch)?);
    }
    for (kind, line) in patch::lines(&diff.patch) {
        let style = match kind {
            patch::Line::Names | patch::Line::Header => BOLD,
            patch::Line::Hunk => CYAN,
            patch::Line::Added => GREEN,
            patch::Line::Removed => RED,
            patch::Line::Context => PLAIN,
        };
        cx.say(paint(style, safe(&line)))?;
    }
    Ok(())
}
