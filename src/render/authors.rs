//! Says who made a change, and how that is known.

use super::text::name;
use crate::model::{Point, Reason, Source};
use crate::rewind::plan::{Author, Plan};

/// A command is named only if it is this short, as a part of one says little.
const MAX_COMMAND_BYTES: usize = 40;

/// Such as "step 2.1, you".
pub fn names(plan: &Plan, authors: &[Author]) -> String {
    distinct(authors.iter().map(|author| who(plan, author))).join(", ")
}

/// Likewise, with the commands that help to decide whose an unsure change is.
pub fn with_commands(plan: &Plan, authors: &[Author]) -> String {
    let describe = |author: &Author| match &author.command {
        Some(command) if command.len() <= MAX_COMMAND_BYTES && !command.contains('\n') => {
            format!("{}: {}", who(plan, author), name(command))
        }
        _ => who(plan, author),
    };
    distinct(authors.iter().map(describe)).join(", ")
}

/// Says whose changes overwriting a file drops.
pub fn dropped(plan: &Plan, authors: &[Author]) -> String {
    match names(plan, authors).as_str() {
        "" => "later changes are dropped".into(),
        "you" => "your changes are dropped".into(),
        names => format!("the changes by {names} are dropped"),
    }
}

/// Explains the owners that a reader might doubt.
pub fn evidence(authors: &[Author]) -> Vec<String> {
    distinct(authors.iter().filter_map(evidence_for))
}

fn evidence_for(author: &Author) -> Option<String> {
    let owner = &author.owner;
    let writer = owner.writer.as_ref().map_or("another program".into(), name);
    match (owner.source, owner.reason?) {
        (Source::User, Reason::OnlyOtherWrote) => Some(format!("saved by {writer} while a command ran")),
        (Source::Unsure, Reason::BothWrote) => Some(format!("{writer} was writing too")),
        (Source::Unsure, Reason::Unobserved) => Some("nobody saw which program wrote it".into()),
        _ => None,
    }
}

fn distinct(all: impl Iterator<Item = String>) -> Vec<String> {
    let mut distinct = Vec::new();
    for words in all {
        if !distinct.contains(&words) {
            distinct.push(words);
        }
    }
    distinct
}

fn who(plan: &Plan, author: &Author) -> String {
    let owner = &author.owner;
    let unsure = if owner.source == Source::Unsure { "you or " } else { "" };
    let shared = if owner.shared { " (shared with another session's command)" } else { "" };
    format!("{unsure}{}{shared}", owner_name(plan, author))
}

fn owner_name(plan: &Plan, author: &Author) -> String {
    let owner = &author.owner;
    let turn = owner.prompt.map(|prompt| Point::Number(prompt, owner.step));
    if owner.source == Source::User {
        return "you".into();
    }
    if author.own {
        return match turn {
            _ if owner.source == Source::Rewind => "an earlier rewind".into(),
            Some(step) if owner.step.is_some() => format!("step {step}"),
            Some(prompt) => format!("prompt {prompt}"),
            None => "this session".into(),
        };
    }
    let other_session = owner.session.as_ref().filter(|id| **id != plan.session.id);
    match (other_session, turn) {
        (Some(session), _) if owner.source == Source::Rewind => {
            format!("a rewind of session {}", name(session))
        }
        (Some(session), Some(turn)) => format!("session {} at {turn}", name(session)),
        (None, _) if owner.source == Source::Rewind => "a rewind".into(),
        _ => "another session".into(),
    }
}
