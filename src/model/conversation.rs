//! Conversations, in a form that no agent owns.

use serde::Serialize;

use super::{Call, EntrySeq, Hashed, Time, Usage};

/// How much of a tool's input or output is kept as plain text, in bytes.
const EXCERPT_BYTES: usize = 300;

named_enum! {
    /// Who a message is from.
    Role {
        /// A person.
        User = "user",
        /// The model.
        Assistant = "assistant",
        /// A tool call or its result.
        Tool = "tool",
        /// A stand-in for other messages.
        Summary = "summary",
    }
}

/// Something that a person wrote or read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Message {
    /// Who it is from.
    pub role: Role,
    /// Its text.
    pub text: String,
}

impl Message {
    /// A message; of a tool's text only the start is kept.
    pub fn new(role: Role, text: impl Into<String>) -> Self {
        let text = text.into();
        Self { role, text: if role == Role::Tool { excerpt(&text).to_owned() } else { text } }
    }
}

/// The start of a long text.
pub fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(EXCERPT_BYTES)]
}

/// One stored piece of a conversation.
#[derive(Clone, Debug)]
pub struct Entry {
    pub seq: EntrySeq,
    /// The turn that it belongs to.
    pub prompt: Option<u32>,
    pub message: Option<Message>,
    /// The agent that wrote it, and its original line.
    pub original: Option<(String, Vec<u8>)>,
}

/// What a transcript does to its conversation, one piece at a time.
#[derive(Debug)]
pub enum Item {
    /// Adds a line at the end, unless its key is known already.
    Line(Box<Line>),
    /// Makes the line with this key the end. An unknown key changes nothing.
    After(String),
    /// Takes the line with this key off the end, with all that follows it.
    Before(String),
    /// Starts a conversation that has nothing before it.
    Root,
    /// Empties what the model is shown, as a compaction does. Earlier prompts stay active.
    Compact,
    /// Carries the lines with these keys over a compaction, to the end.
    Keep {
        keys: Vec<String>,
        /// The keys mean the copies from then on, and no longer the lines before the compaction.
        moves_keys: bool,
    },
    /// Makes this key mean the present end.
    Name(String),
    /// Counts a request for the turn that the conversation ends in.
    Usage(Usage),
}

/// A line of a transcript.
#[derive(Debug, Default)]
pub struct Line {
    /// What later items call it.
    pub key: Option<String>,
    /// As the agent wrote it, until it is packed for the store.
    pub original: Option<Hashed>,
    pub time: Option<Time>,
    pub message: Option<Message>,
    /// Set if a person typed it as a prompt.
    pub prompt: Option<Typed>,
    /// The calls that it makes.
    pub calls: Vec<Call>,
    /// The keys of the calls that it reports as failed.
    pub failures: Vec<String>,
}

impl Line {
    /// A line with this message, or with none if the text is empty.
    pub fn saying(role: Role, text: String) -> Self {
        let message = if text.is_empty() { None } else { Some(Message::new(role, text)) };
        Self { message, ..Self::default() }
    }
}

/// How a prompt reached the model.
#[derive(Debug, Default)]
pub struct Typed {
    /// The agent's id for the turn.
    pub turn: Option<String>,
    /// It was delivered inside a running turn.
    pub mid_turn: bool,
    /// What was typed, if the message holds more, such as an editor's context.
    pub text: Option<String>,
}
