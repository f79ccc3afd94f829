//! `ckpt rewind`, `revert`, `undo` and `redo`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::args::Consent;
use super::text::{BOLD, DIM, one_line, paint, safe};
use super::{Context, preview};
use crate::error::Result;
use crate::model::{RewindKind, Target};
use crate::ops::locate::Intent;
use crate::ops::plan::{OnConflict, Plan};
use crate::ops::rewind::{Request, Restore, Way};

/// How many paths each part of a preview lists, except in a dry run.
const LISTED_PATHS: usize = 20;

/// Go back to a checkpoint: code, conversation or both
///
/// Takes back the session's own changes since the checkpoint, shell commands and subagents
/// included. Your edits and other sessions' stay. Without a checkpoint it opens a menu.
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt rewind                  choose in a menu
  ckpt rewind 3                to just before prompt 3
  ckpt rewind 3.2 --code       files only, to just before step 2 of turn 3
  ckpt rewind last -- src/a.rs one file, to before the latest prompt")]
pub struct Rewind {
    /// A number, N.S for a step, `last` or a saved name, optionally after SESSION@
    checkpoint: Option<Target>,
    /// Restore only the files
    #[arg(long, requires = "checkpoint")]
    code: bool,
    /// Restore only the conversation
    #[arg(long, requires = "checkpoint", conflicts_with_all = ["code", "paths", "exact", "unsure"])]
    conversation: bool,
    /// Make the whole workspace as it was, taking back everyone's changes
    #[arg(long)]
    exact: bool,
    /// Also take back changes that may be your own
    #[arg(long)]
    unsure: bool,
    /// Finish a rewind that was interrupted
    #[arg(long = "continue", conflicts_with_all = ["checkpoint", "exact", "unsure"])]
    finish: bool,
    #[command(flatten)]
    care: Care,
    /// Restore only these; implies --code
    #[arg(last = true, value_name = "PATH", requires = "checkpoint")]
    paths: Vec<PathBuf>,
}

/// Take back the file changes of one turn or step, and keep later ones
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt revert 3      what prompt 3 changed
  ckpt revert 3.2    what its second tool call changed")]
pub struct Revert {
    /// A prompt's number, N.S for a step, or `last`, optionally after SESSION@
    #[arg(required = true, value_name = "CHECKPOINT")]
    checkpoints: Vec<Target>,
    /// Also take back changes that may be your own
    #[arg(long)]
    unsure: bool,
    #[command(flatten)]
    care: Care,
    /// Revert only these
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// Reverse the latest rewind, revert or summary, keeping later changes
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt undo    again, it reverses the one before")]
pub struct Undo {
    #[command(flatten)]
    care: Care,
}

/// Reverse the latest undo
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt redo --dry-run")]
pub struct Redo {
    #[command(flatten)]
    care: Care,
}

/// The options of every way back.
#[derive(Args, Clone, Copy)]
pub struct Care {
    /// What to do about a file that cannot be merged
    #[arg(long, value_enum, default_value_t, ignore_case = true, value_name = "ACTION")]
    on_conflict: OnConflict,
    /// Go ahead although git's HEAD has moved or a turn is running
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    consent: Consent,
}

impl Care {
    fn request(self, dir: &Path, way: Way) -> Request {
        Request { on_conflict: self.on_conflict, force: self.force, ..Request::new(dir, way) }
    }

    fn go(self, cx: &mut Context, way: Way) -> Result<()> {
        cx.ckpt_quietly()?;
        go(cx, self.request(&cx.dir, way), self.consent).map(drop)
    }
}

impl Rewind {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        if self.finish {
            return self.care.go(cx, Way::Continue);
        }
        let Some(target) = self.checkpoint else {
            cx.ckpt()?;
            let (dir, Self { care, exact, unsure, .. }) = (cx.dir.clone(), self);
            return super::menu::rewind(
                cx,
                move |way| Request { exact, unsure, ..care.request(&dir, way) },
                care.consent,
            );
        };
        let restore = match (self.code || !self.paths.is_empty(), self.conversation) {
            (true, _) => Restore::Code,
            (_, true) => Restore::Conversation,
            _ => Restore::Both,
        };
        let way = Way::Rewind {
            session: cx.session(target.session.as_deref(), Intent::Change)?,
            to: target.point,
            restore,
        };
        go(
            cx,
            Request {
                paths: self.paths,
                exact: self.exact,
                unsure: self.unsure,
                ..self.care.request(&cx.dir, way)
            },
            self.care.consent,
        )
        .map(drop)
    }
}

impl Revert {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let way = Way::Revert {
            session: cx.sole_session(self.checkpoints.iter().map(|target| target.session.as_deref()))?,
            turns: self.checkpoints.into_iter().map(|target| target.point).collect(),
        };
        go(
            cx,
            Request { paths: self.paths, unsure: self.unsure, ..self.care.request(&cx.dir, way) },
            self.care.consent,
        )
        .map(drop)
    }
}

impl Undo {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        self.care.go(cx, Way::Undo)
    }
}

impl Redo {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        self.care.go(cx, Way::Redo)
    }
}

/// Shows a plan, asks, and applies just what was shown. No lock is held while it waits.
pub fn go(cx: &mut Context, mut request: Request, consent: Consent) -> Result<Plan> {
    let ckpt = cx.ckpt()?;
    let confirmed = cx.is_confirmed(consent);
    let mut plan = ckpt.apply_if(&request, |_| confirmed)?;
    let mut may_offer_unsure =
        !confirmed && !consent.dry_run && matches!(plan.kind, RewindKind::Rewind | RewindKind::Revert);
    loop {
        show(cx, &plan, consent)?;
        if plan.undo.is_some() {
            break;
        }
        if std::mem::take(&mut may_offer_unsure)
            && plan.files.keeps_unsure()
            && !plan.files.conflicts.iter().any(|conflict| conflict.by.iter().all(|by| !by.own))
            && cx.ask("Take back the unsure changes too?", false)?
        {
            request.unsure = true;
            plan = ckpt.plan(&request)?;
            continue;
        }
        let verdict = match plan.obstacle() {
            Some(obstacle) if consent.dry_run => cx
                .warn(obstacle.to_string().replace("nothing was changed", "this would stop"))
                .map(|()| false),
            Some(obstacle) => Err(obstacle),
            None => cx.confirm(consent, "Go ahead?"),
        };
        if !matches!(verdict, Ok(true)) {
            if cx.json {
                cx.print_json(&plan)?;
            }
            return verdict.map(|_| plan);
        }
        let shown = plan;
        plan = ckpt.apply_if(&request, |fresh| {
            fresh.files.changes == shown.files.changes
                && fresh.files.folders == shown.files.folders
                && fresh.head == shown.head
        })?;
        if plan.undo.is_some() {
            break;
        }
        cx.warn("something changed while you were reading, so here is the plan again")?;
    }
    report(cx, &plan).map(|()| plan)
}

fn show(cx: &mut Context, plan: &Plan, consent: Consent) -> Result<()> {
    let mut lines = vec![
        paint(BOLD, safe(&preview::title(plan)))
            + &paint(DIM, format!(" in session {}", safe(plan.session.label()))),
    ];
    lines.extend(plan.prompt.iter().map(|prompt| paint(DIM, format!("> {}", one_line(prompt, 76)))));
    lines.extend(
        preview::files(plan, (!consent.dry_run).then_some(LISTED_PATHS)).iter().map(preview::painted),
    );
    if plan.undo.is_none() {
        let files = if plan.files.changes.is_empty() && plan.files.folders.is_empty() {
            "No file changes. "
        } else {
            ""
        };
        let conversation = match (plan.head, &plan.reverses) {
            (None, _) => "stays",
            (_, None) => "goes back to that moment",
            _ => "returns to where it was",
        };
        lines.push(format!("{files}The conversation {conversation}."));
    }
    for line in lines {
        match cx.json {
            false => cx.say(line)?,
            true if cx.can_ask && plan.undo.is_none() && !consent.dry_run => cx.note(line)?,
            true => {}
        }
    }
    plan.warnings.iter().try_for_each(|warning| cx.warn(warning))
}

/// Says what was done, and how to go on.
pub fn report(cx: &mut Context, plan: &Plan) -> Result<()> {
    if cx.json {
        return cx.print_json(plan);
    }
    cx.note(format!("Done: {}", preview::outcome(plan)))?;
    how_to_go_on(cx, plan)
}

/// After a plan was applied, says how to reverse it and how to get to its conversation.
pub fn how_to_go_on(cx: &mut Context, plan: &Plan) -> Result<()> {
    let ckpt = cx.ckpt()?;
    let resumable = plan.head.is_some() && ckpt.agent_of(&plan.session)?.is_some();
    if let Some((_, key)) = cx.typed_in.clone().filter(|_| resumable) {
        if !ckpt.is_current_transcript(&plan.session, &key)? {
            cx.note(safe(&ckpt.how_to_switch(&plan.session)?))?;
        }
    } else if resumable {
        cx.hint(format!("`ckpt resume {}` goes on from there", plan.session.id))?;
    }
    match (plan.kind, &plan.reverses) {
        (RewindKind::Undo, Some(other)) if other.state == crate::model::RewindState::Unfinished => Ok(()),
        (RewindKind::Undo, _) => cx.hint("`ckpt redo` reverses this"),
        _ => cx.hint("`ckpt undo` reverses this"),
    }
}
