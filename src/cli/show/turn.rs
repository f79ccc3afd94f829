//! What `ckpt show` prints above a turn's diff.

use crate::cli::Context;
use crate::error::Result;
use crate::history::diff::TurnDetails;
use crate::model::{Checkpoint, Point, Session, Step};
use crate::render::text::{self, BOLD, CYAN, DIM, PLAIN, RED, YELLOW, name, one_line, paint, safe};

pub fn print(cx: &mut Context, session: &Session, checkpoint: &Checkpoint, turn: &TurnDetails) -> Result<()> {
    let kind = match (checkpoint.step, &turn.prompt) {
        (Some(_), _) => "Step",
        (None, Some(_)) => "Turn",
        (None, None) => "Checkpoint",
    };
    let mut about = Vec::new();
    if let Some(given) = &checkpoint.name {
        about.push(format!("saved as {given}"));
    }
    about.push(format!("session {}", session.label()));
    about.push(text::ago(checkpoint.created_at, cx.now()));
    if turn.prompt.as_ref().is_some_and(|prompt| !prompt.active) {
        about.push("abandoned".into());
    }
    let about = name(about.join(", "));
    cx.say(format!("{}  {}", paint(YELLOW, format!("{kind} {checkpoint}")), paint(DIM, about)))?;
    match &turn.prompt {
        Some(prompt) if checkpoint.step.is_none() => print_text(cx, "Prompt", &prompt.text)?,
        None if checkpoint.step.is_none() => {
            let command = cx.adapt(&format!("`ckpt diff {}@{checkpoint}`", session.id));
            cx.say(format!("\nNo turn starts here. {} compares its files with now.", name(command)))?;
        }
        _ => {}
    }
    match &turn.steps[..] {
        [] => {}
        [step] if checkpoint.step.is_some() => print_text(cx, &tool(step), &step.summary)?,
        steps => {
            cx.say(paint(BOLD, "\nSteps"))?;
            for step in steps {
                let number = paint(CYAN, format!("{:<5}", Point::Number(step.prompt, Some(step.step))));
                let call = one_line(&format!("{}: {}", tool(step), step.summary), text::width() - 12);
                let style = if step.failed == Some(true) { RED } else { PLAIN };
                cx.say(format!("    {number} {}", paint(style, call)))?;
            }
        }
    }
    if let Some(reply) = &turn.reply {
        print_text(cx, "Reply", reply)?;
    }
    if !turn.losses.lost.is_empty() {
        cx.say(paint(YELLOW.bold(), "\nCannot be brought back"))?;
    }
    for loss in &turn.losses.lost {
        cx.say(format!("    {}  {}", name(&loss.path), paint(DIM, loss.describe())))?;
    }
    for note in turn.losses.notes() {
        cx.say(format!("\nNote: {}", name(note)))?;
    }
    let did_nothing =
        turn.changes.is_empty() && turn.losses.lost.is_empty() && turn.losses.rebuildable.is_empty();
    match (&checkpoint.problem, checkpoint.snapshot) {
        (Some(problem), None) => cx.say(paint(YELLOW, format!("\nUnprotected: {}", name(problem))))?,
        _ if did_nothing && turn.prompt.is_some() => cx.say(paint(DIM, "\nNo file changed."))?,
        _ => {}
    }
    if !turn.changes.is_empty() {
        cx.say("")?;
    }
    Ok(())
}

fn tool(step: &Step) -> String {
    format!("{}{}", step.name, if step.failed == Some(true) { " (failed)" } else { "" })
}

/// Indents stored text, so that `git apply` never takes it for part of the patch.
fn print_text(cx: &mut Context, title: &str, text: &str) -> Result<()> {
    cx.say(format!("\n{}", paint(BOLD, name(title))))?;
    for line in text.trim_end().lines() {
        cx.say(format!("    {}", safe(line)))?;
    }
    Ok(())
}
