//! The part of a conversation that a summary would replace.

use std::ops::Range;

use super::error::SummaryError;
use super::model::in_parts;
use crate::error::Result;
use crate::model::{Checkpoint, Entry, EntrySeq, Message, Role, Session};

/// The usual rule of thumb.
pub const BYTES_PER_TOKEN: usize = 4;

/// About how much of a transcript's line is not shown to the model.
const LINE_OVERHEAD_BYTES: usize = 1000;

pub struct Selection {
    pub session: Session,
    /// Such as "from 3".
    pub label: String,
    /// The turns in it.
    pub prompts: Vec<u32>,
    pub messages: usize,
    /// About how many the model is shown for it now.
    pub tokens: usize,
    /// How many requests the summary takes.
    pub parts: usize,
    conversation: Vec<Entry>,
    range: Range<usize>,
}

impl Selection {
    /// Selects from one checkpoint up to another. `None` is the conversation's start, or its end.
    pub(super) fn new(
        session: Session,
        conversation: Vec<Entry>,
        from: Option<Checkpoint>,
        up_to: Option<Checkpoint>,
    ) -> Result<Self> {
        let mut range = 0..conversation.len();
        let mut words = Vec::new();
        if let Some(from) = from {
            range.start = position(&conversation, &from)?;
            words.push(format!("from {from}"));
        }
        if let Some(up_to) = up_to {
            range.end = position(&conversation, &up_to)?.max(range.start);
            words.push(format!("up to {up_to}"));
        }
        let label = words.join(" ");
        let entries = &conversation[range.clone()];
        let messages = messages_in(entries).count();
        if messages == 0 {
            return Err(SummaryError::NothingSelected(label).into());
        }
        Ok(Self {
            session,
            label,
            prompts: entries
                .iter()
                .filter(|entry| is_prompt(entry))
                .filter_map(|entry| entry.prompt)
                .collect(),
            messages,
            tokens: entries.iter().map(shown_bytes).sum::<usize>() / BYTES_PER_TOKEN,
            parts: in_parts(&texts_of(entries)).len(),
            conversation,
            range,
        })
    }

    pub(super) fn selected_messages(&self) -> impl DoubleEndedIterator<Item = &Message> {
        messages_in(&self.conversation[self.range.clone()])
    }

    /// The text to summarize, a message a piece.
    pub(super) fn texts(&self) -> Vec<String> {
        texts_of(&self.conversation[self.range.clone()])
    }

    /// The entry just before the selection, unless that starts the conversation.
    pub(super) fn entry_before(&self) -> Option<EntrySeq> {
        self.conversation[..self.range.start].last().map(|entry| entry.seq)
    }

    pub(super) fn entries_after(&self) -> &[Entry] {
        &self.conversation[self.range.end..]
    }

    /// Whether `conversation` has the same messages as the one that this was selected from.
    pub(super) fn is_of(&self, conversation: &[Entry]) -> bool {
        fn seqs(entries: &[Entry]) -> impl Iterator<Item = EntrySeq> {
            entries.iter().filter(|entry| entry.message.is_some()).map(|entry| entry.seq)
        }
        seqs(conversation).eq(seqs(&self.conversation))
    }
}

fn messages_in(entries: &[Entry]) -> impl DoubleEndedIterator<Item = &Message> {
    entries.iter().filter_map(|entry| entry.message.as_ref())
}

fn texts_of(entries: &[Entry]) -> Vec<String> {
    messages_in(entries).map(|message| format!("[{}]\n{}\n\n", message.role, message.text)).collect()
}

fn is_prompt(entry: &Entry) -> bool {
    entry.message.as_ref().is_some_and(|message| message.role == Role::User)
}

/// Returns how many entries of the conversation come before a checkpoint.
fn position(conversation: &[Entry], checkpoint: &Checkpoint) -> Result<usize> {
    let found = if checkpoint.starts_turn() {
        // An earlier summary may have copied the prompt, so it is looked for by its number.
        conversation.iter().position(|entry| entry.prompt == Some(checkpoint.number) && is_prompt(entry))
    } else if let Some(seq) = checkpoint.entry {
        conversation.iter().position(|entry| entry.seq == seq).map(|index| index + 1)
    } else {
        Some(0)
    };
    found.ok_or_else(|| SummaryError::NotActive(checkpoint.to_string()).into())
}

/// About how much of an entry the model is shown.
fn shown_bytes(entry: &Entry) -> usize {
    match (&entry.message, &entry.original) {
        // Only the start of a tool's text is at hand. Its line holds all of it, often twice.
        (Some(message), Some((_, line))) if message.role == Role::Tool => {
            message.text.len().max(line.len().saturating_sub(LINE_OVERHEAD_BYTES) / 2)
        }
        (message, _) => message.as_ref().map_or(0, |message| message.text.len()),
    }
}
