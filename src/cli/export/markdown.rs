//! A session as Markdown. Stored text only ever appears as code, which no renderer interprets.

use super::{notice, passages, readable, speaker};
use crate::history::export::{Chapter, Document};
use crate::model::Message;
use crate::render::text::{name, one_line};

pub fn text(document: &Document) -> String {
    let mut parts = vec![format!("# {}", span(&document.title())), span(&document.subtitle())];
    parts.extend(messages(&document.preamble));
    parts.extend(document.turns.iter().flat_map(turn));
    parts.extend(["---".into(), span(&name(notice(&document.withheld)))]);
    parts.join("\n\n") + "\n"
}

fn turn(turn: &Chapter) -> Vec<String> {
    let mut parts = vec![format!("## {}. {}", turn.checkpoint, span(&turn.title())), turn.subtitle()];
    if let Some(prompt) = &turn.prompt {
        parts.push(format!("**Prompt**\n\n{}", block("text", &readable(prompt))));
    }
    parts.extend(messages(&turn.messages));
    if !turn.steps.is_empty() {
        let mut steps = String::from("**Steps**\n");
        for step in &turn.steps {
            let failed = if step.failed == Some(true) { " (failed)" } else { "" };
            let call = one_line(&format!("{}: {}", step.name, step.summary), 400);
            steps += &format!("\n- {}.{} {}{failed}", step.prompt, step.step, span(&call));
        }
        parts.push(steps);
    }
    if !turn.files.is_empty() {
        parts.push("**Changes**".into());
    }
    parts.extend(turn.files.iter().map(|diff| match diff.remark() {
        Some(remark) => format!("File {}: {remark}.", span(&name(&diff.file.path))),
        None => block("diff", &readable(&String::from_utf8_lossy(&diff.patch))),
    }));
    parts
}

fn messages(messages: &[Message]) -> impl Iterator<Item = String> {
    passages(messages).map(|passage| {
        let texts: Vec<String> = passage.iter().map(|message| readable(&message.text)).collect();
        format!("**{}**\n\n{}", speaker(passage[0].role), block("text", &texts.join("\n\n")))
    })
}

/// More backticks than `text` has in a row, so that nothing in it ends the code.
fn fence(text: &str, at_least: usize) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest + 1))
}

fn block(language: &str, text: &str) -> String {
    let fence = fence(text, 3);
    format!("{fence}{language}\n{text}\n{fence}")
}

/// `line` must have no line break.
fn span(line: &str) -> String {
    let fence = fence(line, 1);
    let pad = if line.is_empty() || line.contains('`') { " " } else { "" };
    format!("{fence}{pad}{line}{pad}{fence}")
}
