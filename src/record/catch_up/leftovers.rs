//! Tells the user what an agent's own rewind left on disk. It restores no changes made by a shell.

use std::collections::BTreeSet;

use crate::error::Result;
use crate::model::{Audience, RelPath, Session, When, some_of};
use crate::store::{Db, Tx, changes, prompts, sessions, versions};

/// Queues a notice about the turns from `newest` back to just after `kept`, which were dropped.
pub fn report(tx: &Tx, session: &Session, newest: Option<u32>, kept: Option<u32>) -> Result<()> {
    let mut turns = Vec::new();
    let mut paths = BTreeSet::new();
    let mut dropped = newest;
    while let Some(number) = dropped
        && dropped > kept
    {
        let left = still_on_disk(tx, session, number)?;
        if !left.is_empty() {
            turns.insert(0, number.to_string());
            paths.extend(left);
        }
        dropped = prompts::get(tx, &session.id, number)?.and_then(|prompt| prompt.parent);
    }
    if paths.is_empty() {
        return Ok(());
    }
    let text = format!(
        "the conversation was rewound, but the dropped turns' changes to {} are still on disk. `ckpt revert {}` takes them back",
        some_of(paths.iter()),
        turns.join(" ")
    );
    sessions::add_notice(tx, &session.id, Audience::User, &text)
}

/// Returns the files that are still as this turn left them.
fn still_on_disk(db: &Db, session: &Session, turn: u32) -> Result<Vec<RelPath>> {
    let mut paths = Vec::new();
    for change in changes::of_turns(db, session, turn..=turn)? {
        let now = versions::state_at(db, session.workspace.id, &change.path, When::Latest)?;
        let is_file = change.old.blob().is_some() || now.blob().is_some();
        if is_file && now == change.new {
            paths.push(change.path);
        }
    }
    Ok(paths)
}
