//! What ckpt knows about each agent. Nothing outside an agent's folder knows its formats. Nothing here
//! uses the store.
//!
//! A new agent is a folder that implements [`Agent`] and [`Setup`], and an entry in [`ALL`]. It
//! implements [`Transcripts`] and [`Summaries`] only if it has those abilities. The other files
//! here are what the folders share.

pub mod abilities;
mod claude;
mod codex;
mod copilot;
mod dialogue;
mod editor;
mod error;
#[cfg(all(test, unix))]
mod fuzz;
mod gemini;
mod hook;
mod json;
mod jsonl;
pub mod lines;
mod opencode;
mod pi;
mod plugin;
mod script;
pub mod setup;
mod summarizer;
mod tools;
mod transcript;
pub mod usage;

use std::path::PathBuf;

pub use hook::{Hook, Reply, Switch};
pub use summarizer::Summaries;
pub use transcript::{Batch, Held, Identity, Seed, ShellPart, Transcripts, Written};

use abilities::Abilities;
use editor::EditorContext;
use error::AgentError;
use setup::Setup;

use crate::error::Result;
use crate::model::{RECORD, SHELL, Transcript};
use crate::sys;

/// Every agent that ckpt supports.
pub const ALL: &[&dyn Agent] =
    &[&claude::Claude, &codex::Codex, &gemini::Gemini, &copilot::Copilot, &opencode::OpenCode, &pi::Pi];

/// Set for the agents that ckpt starts for its own ends, whose hooks must record nothing.
pub const INTERNAL: &str = "CKPT_INTERNAL";

/// Returns the agent with this name.
pub fn named(name: &str) -> Option<&'static dyn Agent> {
    ALL.iter().copied().find(|agent| agent.name().eq_ignore_ascii_case(name))
}

/// Whether `name` is, to the letter, one that this ckpt stores for a source of turns.
pub fn is_known_source(name: &str) -> bool {
    name == RECORD || name == SHELL || ALL.iter().any(|agent| agent.name() == name)
}

/// One coding agent.
pub trait Agent: Setup + Sync {
    /// Its name in commands and in SQL, which is also that of its program.
    fn name(&self) -> &'static str;

    /// Its name for people.
    fn title(&self) -> &'static str;

    /// What it can do.
    fn abilities(&self) -> Abilities;

    /// Its transcripts. An agent without any reports its replies as events.
    fn transcripts(&self) -> Option<&dyn Transcripts> {
        None
    }

    /// How it is asked for a summary, if it can be.
    fn summaries(&self) -> Option<&dyn Summaries> {
        None
    }

    /// What its editors and desktop apps add to a prompt, if anything.
    fn editor_context(&self) -> Option<&'static EditorContext> {
        None
    }

    /// The folder of its user-wide settings, which exists once it has been used.
    fn home(&self) -> Result<PathBuf>;

    /// Whether the user seems to have it.
    fn is_present(&self) -> bool {
        self.home().is_ok_and(|home| home.is_dir()) || sys::on_path(self.name()).next().is_some()
    }

    /// Its id for the session that started this process, if it did.
    fn calling_session(&self) -> Option<String> {
        None
    }

    /// Turns a hook's input into events. `None` if another program has sent it.
    fn parse_hook(&self, payload: &[u8]) -> Result<Option<Hook>>;

    /// Whether a call has the same id in hooks as in the transcript.
    fn hooks_share_call_ids(&self) -> bool {
        false
    }

    /// Whether its hooks say that a call failed. If not, its transcript does, by the hooks' id.
    fn hooks_report_failures(&self) -> bool {
        true
    }

    /// What is typed at its prompt to reach ckpt: `/ckpt`, or plain `ckpt`.
    fn command_word(&self) -> &'static str;

    /// What a hook prints to have `reply` delivered, if anything.
    fn render_reply(&self, reply: &Reply) -> Option<String>;

    /// The command that starts it on a transcript, with `draft` in its input box if it can.
    fn resume_command(&self, transcript: &Transcript, draft: Option<&str>) -> Vec<String>;

    /// What to type at its prompt to switch to a transcript, if it has a command of its own for that.
    fn switch_command(&self, _: &Transcript) -> Option<String> {
        None
    }
}

/// The folder that `variable` names, or else `name` in the home folder.
fn home_folder(variable: &'static str, name: &str) -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os(variable)
        && !folder.is_empty()
    {
        return Ok(std::path::absolute(folder)?);
    }
    let home = std::env::home_dir().ok_or(AgentError::NoHome { variable })?;
    Ok(home.join(name))
}

/// The hash by which agents name things, in hexadecimal.
fn sha256(bytes: &[u8]) -> String {
    let mut hasher = gix_hash::hasher(gix_hash::Kind::Sha256);
    hasher.update(bytes);
    hasher.try_finalize().map_or_default(|hash| hash.to_string())
}
