//! Lists what happened, where there is no model to write a summary.

use super::Selection;
use crate::agents::abilities::Abilities;
use crate::base::Base;
use crate::error::Result;
use crate::history::changes::net;
use crate::history::privacy::{Policy, Screen};
use crate::model::{Role, excerpt, some_of};
use crate::store::{changes, prompts, steps};

/// Lists the prompts, commands, files and last answer.
pub fn of(base: &Base, selection: &Selection) -> Result<String> {
    let db = &base.store.db;
    let session = &selection.session;
    let mut lines = vec!["This is a digest, not a summary: a list of what happened.".to_owned()];
    for earlier in selection.selected_messages().filter(|message| message.role == Role::Summary) {
        lines.push(format!("\nEarlier: {}", earlier.text));
    }
    let screen = Screen::new(base, &session.workspace, Policy { hides_private: true, masks_tokens: false })?;
    let prompts_are_commands = Abilities::of(&session.agent).runs_commands;
    let mut numbers = selection.prompts.clone();
    numbers.dedup();
    for number in numbers {
        if let Some(prompt) = prompts::get(db, &session.id, number)? {
            let text = if prompts_are_commands {
                quote_command(&screen, &prompt.text)
            } else {
                excerpt(&prompt.text)
            };
            lines.push(format!("\nPrompt {number}: {text}"));
        }
        for step in steps::of_turn(db, &session.id, number)? {
            lines.push(format!("- {}: {}", step.name, quote_command(&screen, &step.summary)));
        }
        let files = net(changes::of_turns(db, session, number..=number)?);
        if !files.is_empty() {
            lines.push(format!("- Changed: {}", some_of(files.iter().map(|file| &file.path))));
        }
    }
    if let Some(answer) = selection.selected_messages().rfind(|message| message.role == Role::Assistant) {
        lines.push(format!("\nLast answer: {}", answer.text));
    }
    Ok(lines.join("\n"))
}

/// Exports leave out a call that names a private path, and could not tell it inside a summary.
fn quote_command<'a>(screen: &Screen, command: &'a str) -> &'a str {
    if screen.is_named_in(command) { "(names a private path)" } else { excerpt(command) }
}
