//! `ckpt rewind`, `revert`, `undo` and `redo`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::options::Consent;
use super::{Context, dialogue, menu};
use crate::error::Result;
use crate::history::turns;
use crate::locate::Intent;
use crate::model::{Target, Turns};
use crate::rewind::plan::OnConflict;
use crate::rewind::{Request, Restore, Way};

/// Go back to a checkpoint: code, conversation or both
///
/// Takes back the session's own changes since the checkpoint, shell commands and subagents
/// included. Your edits and other sessions' stay. Without a checkpoint it opens a menu.
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt rewind                  choose in a menu
  ckpt rewind 3                to just before prompt 3
  ckpt rewind 3.2 --code       files only, to just before step 2 of turn 3
  ckpt rewind 3.end            keep turn 3, and take back all after it
  ckpt rewind last -- src/a.rs one file, to before the latest prompt
  ckpt rewind last -p          choose which files and hunks go back

To take back one turn and keep those after it, use revert.")]
pub struct Rewind {
    /// A number, N.S for a step, N.end, `last` or a saved name, optionally after SESSION@
    checkpoint: Option<Target>,
    /// Restore only the files
    #[arg(long, requires = "checkpoint")]
    code: bool,
    /// Restore only the conversation
    #[arg(long, requires = "checkpoint", conflicts_with_all = ["code", "paths", "exact", "unsure"])]
    conversation: bool,
    /// Choose the files and hunks to restore; implies --code
    #[arg(long, short, requires = "checkpoint", conflicts_with = "conversation")]
    patch: bool,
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
    common: CommonOptions,
    /// Restore only these; implies --code
    #[arg(last = true, value_name = "PATH", requires = "checkpoint")]
    paths: Vec<PathBuf>,
}

/// Take back the file changes of some turns or steps, and keep later ones
#[derive(Args)]
#[command(after_help = "Examples:
  ckpt revert 2       what prompt 2 changed; turn 3 stays, even in the same files
  ckpt revert 3.2     what the second tool call of turn 3 changed
  ckpt revert 3..5    turns 3 to 5; `..` alone is the whole session
  ckpt revert 3 -p    choose which of its files and hunks go back")]
pub struct Revert {
    /// A prompt's number, N.S for a step, `last` or a range N..M, optionally after SESSION@
    #[arg(required = true, value_name = "TURNS")]
    turns: Vec<Turns>,
    /// Choose the files and hunks to take back
    #[arg(long, short)]
    patch: bool,
    /// Also take back changes that may be your own
    #[arg(long)]
    unsure: bool,
    #[command(flatten)]
    common: CommonOptions,
    /// Revert only these
    #[arg(last = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
}

/// Reverse the latest rewind, revert, pick or summary, keeping later changes
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt undo    again, it reverses the one before")]
pub struct Undo {
    #[command(flatten)]
    common: CommonOptions,
}

/// Reverse the latest undo
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt redo --dry-run")]
pub struct Redo {
    #[command(flatten)]
    common: CommonOptions,
}

/// The options of every way back.
#[derive(Args, Clone, Copy)]
pub struct CommonOptions {
    /// What to do about a file that cannot be merged
    #[arg(long, value_enum, default_value_t, ignore_case = true, value_name = "ACTION")]
    on_conflict: OnConflict,
    /// Go ahead although it mixes two lines of work in git, or a turn is running
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    pub(super) consent: Consent,
}

impl CommonOptions {
    pub(super) fn request(self, dir: &Path, way: Way) -> Request {
        Request { on_conflict: self.on_conflict, force: self.force, ..Request::new(dir, way) }
    }

    fn carry_out(self, cx: &mut Context, request: Request, chooses_hunks: bool) -> Result<()> {
        if chooses_hunks {
            dialogue::choose_and_carry_out(cx, request, self.consent)?;
        } else {
            dialogue::carry_out(cx, request, self.consent)?;
        }
        Ok(())
    }

    fn run(self, cx: &mut Context, way: Way) -> Result<()> {
        // Opening the store resolves `cx.dir`.
        cx.ckpt_quietly()?;
        dialogue::carry_out(cx, self.request(&cx.dir, way), self.consent)?;
        Ok(())
    }
}

impl Rewind {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let Self { common, exact, unsure, .. } = self;
        if self.finish {
            return common.run(cx, Way::Continue);
        }
        let Some(target) = self.checkpoint else {
            cx.ckpt()?;
            let dir = cx.dir.clone();
            let request_for = move |way| Request { exact, unsure, ..common.request(&dir, way) };
            return menu::rewind(cx, request_for, common.consent);
        };
        let restore = if self.code || self.patch || !self.paths.is_empty() {
            Restore::Code
        } else if self.conversation {
            Restore::Conversation
        } else {
            Restore::Both
        };
        let session = cx.session(target.session.as_deref(), Intent::Change)?;
        let way = Way::Rewind { session, to: target.point, restore };
        let request = Request { paths: self.paths, exact, unsure, ..common.request(&cx.dir, way) };
        common.carry_out(cx, request, self.patch)
    }
}

impl Revert {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let session = cx.sole_session(self.turns.iter().map(|named| named.session.as_deref()))?;
        let mut turns = Vec::new();
        for named in &self.turns {
            turns.extend(turns::resolve(&cx.ckpt()?.base, &session, &named.span)?);
        }
        let way = Way::Revert { session, turns };
        let request = Request { paths: self.paths, unsure: self.unsure, ..self.common.request(&cx.dir, way) };
        self.common.carry_out(cx, request, self.patch)
    }
}

impl Undo {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        self.common.run(cx, Way::Undo)
    }
}

impl Redo {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        self.common.run(cx, Way::Redo)
    }
}
