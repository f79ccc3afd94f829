//! Decides what of a session may leave in an export.
//!
//! The agents' original lines are read as plain JSON, in no agent's format: a line is withheld if
//! a field that is named like a path or a command names a private path, or if it holds the id of a
//! call that does. The session stays resumable, because an entry's message stands in for its line.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use serde_json::Value;

use super::Privacy;
use super::mask::{self, Values};
use super::mentions::Mentions;
use crate::agents::abilities::Abilities;
use crate::base::Base;
use crate::error::Result;
use crate::model::{BlobId, RelPath, Role, Session, Workspace};
use crate::store::bundle::conversation::{Conversation, EntryRow};
use crate::store::bundle::timeline;
use crate::store::{Store, reader};
use crate::workspace::text;

/// What stands in for the input or output of a call.
const LEFT_OUT: &str = "[left out: this call names a private path]";

/// A larger private file is no list of settings.
const SETTINGS_BYTES: usize = 64 << 10;

/// How the names of the fields end that hold what a call works on.
const INPUT_FIELDS: [&str; 13] = [
    "path",
    "paths",
    "filename",
    "filenames",
    "dir",
    "command",
    "cmd",
    "pattern",
    "glob",
    "include",
    "input",
    "args",
    "arguments",
];

/// What an export holds back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Policy {
    /// Private files, their values and the calls that name them.
    pub hides_private: bool,
    /// Tokens of well-known shapes.
    pub masks_tokens: bool,
}

impl Policy {
    pub const EVERYTHING: Self = Self { hides_private: false, masks_tokens: false };
}

/// What an export held back.
#[derive(Default, Serialize)]
pub struct Withheld {
    /// The files whose content was left out.
    pub files: BTreeSet<RelPath>,
    /// How many calls lost their input and output.
    pub calls: usize,
    /// Some text was masked.
    pub masked: bool,
}

/// Masks text, on any thread.
pub struct Masker {
    masks_tokens: bool,
    values: Values,
    has_masked: AtomicBool,
}

/// A policy, applied to one workspace.
pub struct Screen {
    policy: Policy,
    mentions: Mentions,
    pub masker: Masker,
}

impl Screen {
    pub fn new(base: &Base, workspace: &Workspace, policy: Policy) -> Result<Screen> {
        let privacy = Privacy::new(base, workspace)?;
        let (mut captured, mut small, mut values) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
        for version in timeline::versions(&base.store.db, workspace.id)? {
            if let Some(blob) =
                version.state.blob().filter(|_| policy.hides_private && privacy.covers(&version.path))
            {
                small.extend((reader::place(&base.store.db, blob)?.size <= SETTINGS_BYTES).then_some(blob));
                captured.insert(version.path);
            }
        }
        base.store.with_contents(
            small,
            |blob| [Some(*blob)],
            |round| {
                values.extend(round.iter().flat_map(|(_, [content])| Values::find_in(content)));
                Ok(())
            },
        )?;
        let masker = Masker {
            masks_tokens: policy.masks_tokens,
            values: Values::new(&values)?,
            has_masked: false.into(),
        };
        Ok(Screen { policy, mentions: Mentions::new(privacy, &captured), masker })
    }
}

impl Masker {
    pub fn mask<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let without_values = self.values.mask(text);
        let masked = match self.masks_tokens.then(|| mask::tokens(&without_values)) {
            Some(Cow::Owned(masked)) => Cow::Owned(masked),
            _ => without_values,
        };
        self.has_masked.fetch_or(matches!(masked, Cow::Owned(_)), Ordering::Relaxed);
        masked
    }

    fn finds(&self, text: &[u8]) -> bool {
        self.masks_tokens && mask::has_token(text) || matches!(self.values.mask(text), Cow::Owned(_))
    }

    /// Masks `text` where it is, and returns whether that changed it.
    pub fn apply(&self, text: &mut String) -> bool {
        let Cow::Owned(masked) = self.mask(text.as_bytes()) else { return false };
        *text = String::from_utf8_lossy(&masked).into_owned();
        true
    }

    fn apply_within(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.apply(text),
            Value::Array(items) => {
                items.iter_mut().filter_map(|item| self.apply_within(item).then_some(())).count() > 0
            }
            Value::Object(fields) => {
                fields.values_mut().filter_map(|item| self.apply_within(item).then_some(())).count() > 0
            }
            _ => false,
        }
    }

    pub fn has_masked(&self) -> bool {
        self.has_masked.load(Ordering::Relaxed)
    }
}

impl Screen {
    /// Whether only the name of the file at `path` may leave.
    pub fn hides(&self, path: &RelPath) -> bool {
        self.policy.hides_private && self.mentions.privacy.covers(path)
    }

    pub fn is_named_in(&self, text: &str) -> bool {
        self.policy.hides_private && self.mentions.are_in(text)
    }

    /// Returns which of `files` a bundle leaves out. A rewind must never write masked content, so a
    /// file with a secret goes whole, unless git tracks it and so shares it anyway.
    pub fn files_to_leave_out<'a>(
        &self,
        store: &Store,
        files: impl Iterator<Item = (&'a RelPath, BlobId)>,
    ) -> Result<BTreeSet<RelPath>> {
        let (private, mut others): (Vec<_>, Vec<_>) = files.partition(|(path, _)| self.hides(path));
        let mut left_out: BTreeSet<RelPath> = private.into_iter().map(|(path, _)| path.clone()).collect();
        others
            .retain(|(path, _)| self.policy != Policy::EVERYTHING && !self.mentions.privacy.is_tracked(path));
        others.sort_by_key(|(_, blob)| *blob);
        store.with_contents(
            others,
            |(_, blob)| [Some(*blob)],
            |round| {
                let leaking = round
                    .into_iter()
                    .filter(|(_, [bytes])| !text::is_binary(bytes) && self.masker.finds(bytes));
                left_out.extend(leaking.map(|((path, _), _)| path.clone()));
                Ok(())
            },
        )?;
        Ok(left_out)
    }

    /// Masks an original line. `None` if it has to go instead: a vendor refuses signed text that was altered.
    pub fn mask_line(&self, line: Vec<u8>) -> Option<Vec<u8>> {
        if self.policy == Policy::EVERYTHING {
            return Some(line);
        }
        let mut value: Value = serde_json::from_slice(&line).ok()?;
        if !self.masker.apply_within(&mut value) {
            return Some(line);
        }
        Some(value.to_string()).filter(|masked| !masked.contains("\"signature\":")).map(String::into_bytes)
    }

    /// Starts on one conversation.
    pub fn pass(&self, session: &Session, rows: &Conversation) -> Pass<'_> {
        let runs: HashSet<u32> = (rows.steps.iter())
            .filter(|(_, step)| Abilities::of(&session.agent).runs_commands && step.name == "run")
            .map(|(_, step)| step.prompt)
            .collect();
        let commands: HashMap<u32, &String> = (rows.prompts.iter())
            .filter(|prompt| runs.contains(&prompt.number) && self.is_named_in(&prompt.text))
            .map(|prompt| (prompt.number, &prompt.text))
            .collect();
        let private: Vec<_> = (rows.steps.iter())
            .filter(|(_, step)| commands.contains_key(&step.prompt) || self.is_named_in(&step.summary))
            .collect();
        let private_after: HashSet<_> = private.iter().map(|(_, step)| step.entry).collect();
        Pass {
            screen: self,
            calls: rows.steps.iter().map(|(key, _)| key.clone()).collect(),
            hidden: private.iter().map(|(key, _)| key.clone()).collect(),
            after_private_call: private_after.contains(&None),
            private_after,
            commands: commands.into_values().cloned().collect(),
        }
    }
}

/// A screen going through one conversation's entries, in order.
pub struct Pass<'a> {
    screen: &'a Screen,
    /// The ids of all calls, and of those that name a private path.
    calls: HashSet<String>,
    hidden: HashSet<String>,
    /// The entries that such a call followed.
    private_after: HashSet<Option<i64>>,
    /// Output that does not say whose it is counts as that call's, until someone speaks.
    after_private_call: bool,
    /// The prompts that are such a call's input, as those of `ckpt run` are.
    commands: HashSet<String>,
}

/// What matters about one original line.
#[derive(Default)]
struct Facts {
    names_private: bool,
    /// The ids of the calls that it makes, and every id in it.
    calls: Vec<String>,
    ids: Vec<String>,
}

impl Pass<'_> {
    /// Screens an entry's message, and returns whether its original `line` may leave.
    pub fn admits(&mut self, entry: &mut EntryRow, line: &[u8]) -> bool {
        let (screen, mut facts) = (self.screen, Facts::default());
        if screen.policy.hides_private {
            // Half a character is the one thing that agents write and that JSON does not allow.
            let parsed = serde_json::from_slice(line)
                .or_else(|_| serde_json::from_str(&String::from_utf8_lossy(line).replace("\\ud", "\\u0")));
            self.inspect("", &parsed.unwrap_or_default(), &mut facts);
        }
        self.calls.extend(facts.calls.iter().cloned());
        let mut is_hidden = facts.names_private || facts.ids.iter().any(|id| self.hidden.contains(id));
        if let Some(message) = &mut entry.message {
            if message.role == Role::User && self.commands.contains(&message.text) {
                (message.text, is_hidden) = (LEFT_OUT.into(), true);
            } else if message.role != Role::Tool {
                self.after_private_call = false;
            } else {
                is_hidden |= !facts.ids.iter().any(|id| self.calls.contains(id))
                    && (self.after_private_call || screen.is_named_in(&message.text));
                if is_hidden {
                    message.text = LEFT_OUT.into();
                }
            }
            screen.masker.apply(&mut message.text);
        }
        self.after_private_call |= is_hidden || self.private_after.contains(&Some(entry.seq));
        self.hidden.extend(facts.calls.into_iter().filter(|_| is_hidden));
        // An agent may put the file that a prompt calls `@path` into that prompt's line.
        let attaches = entry.message.as_ref().is_some_and(|message| {
            message.role == Role::User
                && message
                    .text
                    .split_whitespace()
                    .any(|word| word.starts_with('@') && screen.is_named_in(word))
        });
        !is_hidden && !attaches
    }

    fn inspect(&self, field: &str, value: &Value, facts: &mut Facts) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.inspect(field, item, facts)),
            Value::Object(fields) => {
                let ids =
                    ["id", "call_id", "callId"].into_iter().filter_map(|name| fields.get(name)?.as_str());
                facts.calls.extend(ids.filter(|_| fields.contains_key("name")).map(String::from));
                // A list of changes may be keyed by path.
                facts.names_private |=
                    fields.keys().any(|name| name.contains(['/', '.']) && self.screen.is_named_in(name));
                fields.iter().for_each(|(name, item)| self.inspect(&name.to_lowercase(), item, facts));
            }
            Value::String(id) if field.ends_with("id") && !id.is_empty() => facts.ids.push(id.clone()),
            Value::String(text) if INPUT_FIELDS.iter().any(|name| field.ends_with(name)) => {
                match serde_json::from_str(text) {
                    Ok(inner @ Value::Object(_)) => self.inspect(field, &inner, facts),
                    _ => facts.names_private |= self.screen.is_named_in(text),
                }
            }
            _ => {}
        }
    }

    /// Screens what is not an entry, and returns how many calls were hidden.
    pub fn finish(self, rows: &mut Conversation) -> usize {
        let mut hidden = 0;
        for (_, step) in rows.steps.iter_mut().filter(|(key, _)| self.hidden.contains(key)) {
            (step.summary, hidden) = (LEFT_OUT.into(), hidden + 1);
        }
        for prompt in rows.prompts.iter_mut().filter(|prompt| self.commands.contains(&prompt.text)) {
            prompt.text = LEFT_OUT.into();
        }
        let texts = (rows.steps.iter_mut().map(|(_, step)| &mut step.summary))
            .chain(rows.prompts.iter_mut().map(|prompt| &mut prompt.text));
        texts.for_each(|text| _ = self.screen.masker.apply(text));
        hidden
    }
}
