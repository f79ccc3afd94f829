//! What each source of turns can do. The recorder goes by this, and never by a name.

use crate::model::{RECORD, SHELL};

/// Where a source keeps the conversation that its model is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum History {
    /// In a transcript file, which ckpt reads and can write anew.
    TranscriptFile,
    /// Somewhere that ckpt does not read, such as a database. Its messages arrive as events.
    Elsewhere,
    /// Nowhere: it goes on from whatever conversation ckpt holds.
    None,
}

/// How a source tells of its tool calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolHooks {
    /// It reports every call. A hook can fail, so an end may come without its start.
    Always,
    /// It may report none, so a turn owns all changes until its first call. An end without its start is a mistake.
    Optional,
}

/// What the process behind an event says about the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Process {
    /// It is the agent. The session is open, and its calls can be running, only while it lives.
    OwnsSession,
    /// Likewise, but several share the session, which stays open for the one that began first.
    SharesSession,
    /// It may be started anew for each event, so calls outlive it.
    Relays,
}

/// What a source of turns can do.
#[derive(Clone, Copy, Debug)]
pub struct Abilities {
    pub history: History,
    pub tool_hooks: ToolHooks,
    pub process: Process,
    /// It chooses its sessions' keys, so it goes on in a fork by using the fork's id or name.
    pub chooses_keys: bool,
    /// It can be asked for a summary.
    pub summarizes: bool,
    /// Its prompts are shell commands.
    pub runs_commands: bool,
}

impl Abilities {
    /// An agent with hooks around every call, a transcript file and a one-shot mode for summaries.
    pub const FULL_AGENT: Self = Self {
        history: History::TranscriptFile,
        tool_hooks: ToolHooks::Always,
        process: Process::OwnsSession,
        chooses_keys: false,
        summarizes: true,
        runs_commands: false,
    };

    /// `ckpt record` and the library.
    const HARNESS: Self = Self {
        history: History::None,
        tool_hooks: ToolHooks::Optional,
        process: Process::Relays,
        chooses_keys: true,
        summarizes: false,
        runs_commands: false,
    };

    /// `ckpt run` and `ckpt save`.
    const SHELL: Self = Self {
        history: History::None,
        tool_hooks: ToolHooks::Always,
        process: Process::SharesSession,
        chooses_keys: false,
        summarizes: false,
        runs_commands: true,
    };

    /// An agent that only a later release knows, in a session that was imported.
    const UNKNOWN: Self = Self { history: History::Elsewhere, summarizes: false, ..Self::FULL_AGENT };

    /// Returns what the source with this name in the store can do.
    pub fn of(name: &str) -> Self {
        match name {
            RECORD => Self::HARNESS,
            SHELL => Self::SHELL,
            _ => super::named(name).map_or(Self::UNKNOWN, |agent| agent.abilities()),
        }
    }

    /// Whether its model goes on seeing turns that ckpt has rewound.
    pub fn keeps_own_conversation(self) -> bool {
        self.history != History::None
    }
}
