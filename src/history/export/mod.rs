//! Gathers a session for people to read, with what is private taken out.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::Path;

use serde::Serialize;

use super::diff::{Differ, FileDiff, Rendering};
use super::log::net;
use super::output::Output;
use super::privacy::{Policy, Screen, Withheld};
use crate::base::Base;
use crate::error::{Error, OnPath, Result};
use crate::model::*;
use crate::store::bundle::conversation::{self, EntryRow};
use crate::store::changes;
use crate::sys;
use crate::workspace::patch::Form;

/// A session, as an export tells it.
#[derive(Serialize)]
pub struct Document {
    pub session: String,
    pub name: Option<String>,
    pub agent: String,
    /// The name of its folder, without the path there.
    pub workspace: String,
    pub created_at: Time,
    pub last_active_at: Time,
    /// The messages that belong to no prompt.
    pub preamble: Vec<Message>,
    pub turns: Vec<Chapter>,
    pub withheld: Withheld,
}

/// A prompt with all that followed it, or a saved checkpoint.
#[derive(Serialize)]
pub struct Chapter {
    pub checkpoint: u32,
    pub kind: CheckpointKind,
    pub name: Option<String>,
    pub created_at: Time,
    /// False if a rewind has abandoned it.
    pub active: bool,
    /// Whether its files were captured.
    pub protected: bool,
    pub prompt: Option<String>,
    /// Those after the prompt. Of a tool's, only the start.
    pub messages: Vec<Message>,
    pub steps: Vec<Step>,
    pub files: Vec<FileDiff>,
}

/// Turns sessions into documents for people.
pub struct Exporter<'a> {
    base: &'a Base,
}

impl<'a> Exporter<'a> {
    pub fn new(base: &'a Base) -> Self {
        Self { base }
    }

    /// Returns a session's turns, with those that rewinds abandoned if asked.
    pub fn document(&self, session: &Session, policy: Policy, abandoned: bool) -> Result<Document> {
        let screen = Screen::new(self.base, &session.workspace, policy)?;
        let (mut rows, log) = self.base.store.read(|db| {
            Ok((conversation::load(db, &session.id)?, changes::of_turns(db, session, 0, u32::MAX)?))
        })?;
        let mut pass = screen.pass(session, &rows);
        self.base.store.with_contents(
            &mut rows.entries,
            |entry| [entry.line().filter(|_| policy.hides_private)],
            |round| {
                round.into_iter().for_each(|(entry, [line])| _ = pass.admits(entry, &line));
                Ok(())
            },
        )?;
        let mut withheld = Withheld { calls: pass.finish(&mut rows), ..Withheld::default() };

        let typed: HashSet<i64> = rows.prompts.iter().filter_map(|prompt| prompt.entry).collect();
        // By text, since a later summary may have carried one over as a copy.
        let in_force: HashSet<String> =
            (rows.entries.iter().filter(|entry| entry.active)).filter_map(summary_in).cloned().collect();
        let said = rows
            .entries
            .into_iter()
            .filter(|entry| !typed.contains(&entry.seq))
            .filter(|entry| abandoned || summary_in(entry).is_none_or(|text| in_force.contains(text)))
            .filter_map(|entry| entry.message);
        let mut messages = grouped(
            said.filter(|row| !row.copied)
                .map(|row| (row.prompt, Message { role: row.role, text: row.text })),
        );
        let mut steps = grouped(rows.steps.into_iter().map(|(_, step)| (Some(step.prompt), step)));
        let mut log = grouped(log.into_iter().map(|change| (change.owner.prompt, change)));
        let mut prompts: BTreeMap<_, _> =
            rows.prompts.into_iter().map(|prompt| (prompt.number, prompt)).collect();

        let masker = &screen.masker;
        let rendering = Rendering {
            form: Form::Readable,
            hides: &|path| screen.hides(path),
            filter: &|bytes| masker.mask(bytes),
        };
        let mut turns = Vec::new();
        for checkpoint in rows.checkpoints {
            let (number, prompt) = (Some(checkpoint.number), prompts.remove(&checkpoint.number));
            if !prompt
                .as_ref()
                .map_or(checkpoint.kind == CheckpointKind::Saved, |prompt| prompt.active || abandoned)
            {
                continue;
            }
            let mut files = Vec::new();
            Differ::new(self.base).each_diff(
                &net(log.remove(&number).unwrap_or_default()),
                &rendering,
                |diff| {
                    withheld.files.extend(diff.private.then(|| diff.file.path.clone()));
                    files.push(diff);
                    Ok(())
                },
            )?;
            turns.push(Chapter {
                checkpoint: checkpoint.number,
                kind: checkpoint.kind,
                name: checkpoint.name,
                created_at: checkpoint.created_at,
                active: prompt.as_ref().is_none_or(|prompt| prompt.active),
                protected: checkpoint.snapshot.is_some(),
                prompt: prompt.map(|prompt| prompt.text),
                messages: messages.remove(&number).unwrap_or_default(),
                steps: steps.remove(&number).unwrap_or_default(),
                files,
            });
        }
        Ok(Document {
            session: session.id.clone(),
            name: session.name.clone(),
            agent: session.agent.clone(),
            workspace: session.workspace.path.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            created_at: session.created_at,
            last_active_at: session.last_active_at,
            preamble: messages.remove(&None).unwrap_or_default(),
            turns,
            withheld: Withheld { masked: masker.has_masked(), ..withheld },
        })
    }

    /// Has `write` fill the file at `path`, which is then owner-only and whole, or as it was.
    pub fn write_export(&self, path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        if fs::metadata(path).is_ok_and(|about| !about.is_file()) {
            // A pipe or a device is written to, and must not be replaced.
            return write(&mut OpenOptions::new().write(true).open(path).cannot("write", path)?);
        }
        let real = sys::resolve(path);
        if real.starts_with(sys::resolve(&self.base.store.dir)) {
            return Err(Error::new(format!("{} is inside the store", path.display()))
                .with_hint("name a file elsewhere"));
        }
        Output::new(self.base).write_unseen(&real, write).cannot("write", &real)
    }
}

/// The text of a summary that ckpt wrote. An agent's own is part of its turn.
fn summary_in(entry: &EntryRow) -> Option<&String> {
    let message = entry.message.as_ref()?;
    (message.role == Role::Summary && entry.original.is_none()).then_some(&message.text)
}

fn grouped<T>(items: impl Iterator<Item = (Option<u32>, T)>) -> BTreeMap<Option<u32>, Vec<T>> {
    let mut groups: BTreeMap<_, Vec<T>> = BTreeMap::new();
    items.for_each(|(turn, item)| groups.entry(turn).or_default().push(item));
    groups
}
