//! The page that shows one turn: its prompt, steps, answer and diff.

use crate::ckpt::Ckpt;
use crate::error::Result;
use crate::history::edits::Edit;
use crate::history::preview::Compared;
use crate::history::work::{self, TurnDetails, Work};
use crate::history::workspaces::Places;
use crate::model::{Effect, Point, Session};
use crate::render::preview::{self, Line};
use crate::render::text::{self, BOLD, CYAN, DIM, PLAIN, RED, YELLOW, count, name, one_line};
use crate::render::{diff, layout};

/// No file is begun after this many lines of diff, and none gets many more.
const DIFF_LINES: usize = 3000;

/// Of a longer prompt or answer, only the start is shown.
const PROSE_BYTES: usize = 64 << 10;

pub struct TurnPage {
    pub title: String,
    details: TurnDetails,
    diff: Vec<Line>,
    /// The whole page, and the width that it was laid out for.
    laid_out: Option<(usize, Vec<Line>)>,
}

impl TurnPage {
    pub fn new(ckpt: &Ckpt, session: &Session, point: &Point) -> Result<Self> {
        let checkpoint = ckpt.checkpoint(session, point)?;
        let details = work::turn_after(&ckpt.base, session, &checkpoint)?;
        let places = Places::of_session(&ckpt.base, session)?;
        let is_private = places.privacy(&ckpt.base)?;
        let mut diff = Vec::new();
        let mut changes: Vec<_> = details.work.edits.iter().collect();
        // Edits say more than whole files do, so they come first.
        changes.sort_by_key(|Edit { change, .. }| (change.new.blob().is_none(), change.old.blob().is_none()));
        let (written, deleted) =
            changes.split_at(changes.partition_point(|edit| edit.change.new.blob().is_some()));
        for (index, edit @ Edit { change, .. }) in written.iter().enumerate() {
            diff.push(Line::new());
            if diff.len() > DIFF_LINES {
                let rest = count(written.len() - index, "more file");
                diff.push(vec![(
                    DIM,
                    format!("… and {rest}; `ckpt show {}@{point}` prints all", name(&session.id)),
                )]);
                break;
            }
            let mark = change.effect().map_or_default(preview::mark);
            diff.push(vec![mark, (BOLD, text::path(&change.path))]);
            let compared =
                if is_private(&change.path) { Compared::Private } else { edit.compare(&ckpt.base.store.db)? };
            diff.extend(diff::of_file(&compared, DIFF_LINES));
        }
        if !deleted.is_empty() {
            diff.push(Line::new());
        }
        for Edit { change, .. } in deleted {
            diff.push(vec![preview::mark(Effect::Deleted), (BOLD, text::path(&change.path))]);
        }
        let kind = match (checkpoint.step, &details.prompt) {
            (Some(_), _) => "Step",
            (None, Some(_)) => "Turn",
            (None, None) => "Checkpoint",
        };
        Ok(Self { title: format!("{kind} {point}"), details, diff, laid_out: None })
    }

    pub fn lines(&mut self, width: usize) -> &[Line] {
        let laid_out = match self.laid_out.take() {
            Some((earlier, lines)) if earlier == width => lines,
            _ => self.lay_out(width),
        };
        &self.laid_out.insert((width, laid_out)).1
    }

    fn lay_out(&self, width: usize) -> Vec<Line> {
        let TurnDetails { prompt, steps, reply, work: Work { losses, .. }, .. } = &self.details;
        let Some(prompt) = prompt else { return vec![vec![(DIM, "No turn starts here.".into())]] };
        let mut lines = Vec::new();
        for row in prose(&prompt.text, width.saturating_sub(2)) {
            lines.push(vec![(DIM, "> ".into()), (PLAIN, row)]);
        }
        if !steps.is_empty() {
            lines.push(Line::new());
        }
        for step in steps {
            let number = format!("{} ", Point::Number(step.prompt, Some(step.step)));
            let call =
                one_line(&format!("{} {}", step.name, step.summary), width.saturating_sub(number.len()));
            lines.push(vec![(CYAN, number), (if step.failed == Some(true) { RED } else { DIM }, call)]);
        }
        if let Some(reply) = reply {
            lines.push(Line::new());
            lines.extend(prose(reply, width).into_iter().map(|row| vec![(PLAIN, row)]));
        }
        if !losses.lost.is_empty() {
            lines.extend([Line::new(), vec![(YELLOW.bold(), preview::LOST.into())]]);
        }
        for loss in &losses.lost {
            lines.push(vec![(PLAIN, format!("  {}  ", text::path(&loss.path))), (DIM, loss.describe())]);
        }
        for note in losses.notes() {
            lines.extend([Line::new(), vec![(PLAIN, format!("Note: {}", name(note)))]]);
        }
        if self.diff.is_empty() && losses.lost.is_empty() {
            lines.extend([Line::new(), vec![(DIM, "No file changed.".into())]]);
        }
        lines.extend(self.diff.iter().cloned());
        lines.into_iter().flat_map(|line| layout::fold(line, width)).collect()
    }
}

fn prose(text: &str, width: usize) -> Vec<String> {
    let start = &text[..text.floor_char_boundary(PROSE_BYTES)];
    let mut rows = layout::paragraphs(start, width);
    if start.len() < text.len() {
        rows.push("…".into());
    }
    rows
}
