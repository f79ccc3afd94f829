//! What ckpt knows about each agent. Nothing outside an agent's folder knows its formats. No SQL.

pub mod abilities;
mod claude;
mod codex;
mod editor;
mod gemini;
mod jsonl;
mod plugin;
pub mod setup;
mod tools;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use abilities::Abilities;
use setup::Setup;

use crate::error::{Error, Result};
use crate::model::{Caller, Entry, Event, Item, Line, Message, Role, Transcript};
use crate::sys;

/// Every agent that ckpt supports.
pub const ALL: &[&dyn Agent] = &[&claude::Claude, &codex::Codex, &gemini::Gemini];

/// Set for the agents that ckpt starts for its own ends, whose hooks must record nothing.
pub const INTERNAL: &str = "CKPT_INTERNAL";

/// Returns the agent with this name.
pub fn named(name: &str) -> Option<&'static dyn Agent> {
    ALL.iter().copied().find(|agent| agent.name().eq_ignore_ascii_case(name))
}

/// One coding agent.
pub trait Agent: Setup + Sync {
    /// Its name in commands and in SQL, which is also that of its program.
    fn name(&self) -> &'static str;

    /// Its name for people.
    fn title(&self) -> &'static str;

    /// What it can do.
    fn abilities(&self) -> Abilities;

    /// The folder of its user-wide settings, which exists once it has been used.
    fn home(&self) -> Result<PathBuf>;

    /// Whether the user seems to have it.
    fn is_present(&self) -> bool {
        self.home().is_ok_and(|home| home.is_dir()) || sys::on_path(self.name()).next().is_some()
    }

    /// Its id for the session that started this process, if it did.
    fn calling_session(&self) -> Option<String>;

    /// Turns a hook's input into events.
    fn parse_hook(&self, payload: &[u8]) -> Result<Hook>;

    /// Whether a call has the same id in hooks as in the transcript.
    fn hooks_share_call_ids(&self) -> bool;

    /// Whether its hooks say that a call failed. If not, its transcript does, by the hooks' id.
    fn hooks_report_failures(&self) -> bool {
        true
    }

    /// What is typed at its prompt to reach ckpt: `/ckpt`, or plain `ckpt`.
    fn command_word(&self) -> &'static str;

    /// What a hook prints to have `reply` delivered, if anything.
    fn render_reply(&self, reply: &Reply) -> Option<String>;

    /// Reads some megabytes of a transcript from `cursor` on. `None` if it has nothing new or is gone.
    fn read_transcript(&self, path: &Path, cursor: Option<&str>) -> Result<Option<Batch>>;

    /// The files below its home folder that may be transcripts are in these folders.
    fn history_folders(&self) -> Result<Vec<PathBuf>>;

    /// Says whose session a file holds, if it is one of this agent's main transcripts.
    fn identify(&self, path: &Path) -> Result<Option<Identity>>;

    /// Whether it can be started in `dir` on this transcript, which has been read to its end.
    fn can_resume(&self, transcript: &Transcript, dir: &Path) -> bool;

    /// The key of the line whose branch it would resume, if a transcript names one.
    fn chosen_line(&self, _: &Transcript) -> Option<String> {
        None
    }

    /// How many bytes it reads to resume this transcript.
    fn bytes_to_load(&self, transcript: &Transcript) -> u64 {
        transcript.path.as_ref().and_then(|path| path.metadata().ok()).map_or(0, |file| file.len())
    }

    /// A conversation's title, if it keeps those apart from its transcripts.
    fn title_kept_apart(&self, _: &Transcript) -> Option<String> {
        None
    }

    /// Writes a conversation as a new transcript, under a new id.
    fn write_transcript(&self, seed: &Seed) -> Result<Written>;

    /// The command that starts it on a transcript, with `draft` in its input box if it can.
    fn resume_command(&self, transcript: &Transcript, draft: Option<&str>) -> Vec<String>;

    /// What to type at its prompt to switch to a transcript, if it can.
    fn switch_command(&self, transcript: &Transcript) -> Option<String>;

    /// A command that answers the text on its stdin with no tools, no hooks and no leftover
    /// session. `scratch` is an empty folder, which it runs in.
    fn summarizer(&self, scratch: &Path, instructions: &str) -> Result<Command>;

    /// Makes a conversation's text safe to give to [`Self::summarizer`].
    fn summarizer_input(&self, text: String) -> String {
        text
    }

    /// Takes the answer out of what [`Self::summarizer`] printed.
    fn summarizer_answer(&self, output: String) -> Result<String>;
}

/// One call of a hook.
pub struct Hook {
    pub caller: Caller,
    /// Empty for one that ckpt has no use for.
    pub events: Vec<Event>,
}

/// What a hook has to say.
#[derive(Default)]
pub struct Reply {
    /// For the user only.
    pub notice: Option<String>,
    /// For the model, with this prompt.
    pub context: Option<String>,
    /// Shown to the user in place of sending this prompt.
    pub block: Option<String>,
}

impl Reply {
    /// The JSON that all the agents read. They differ in what they call the prompt's event, and a refusal.
    fn to_json(&self, prompt_event: &str, refusal: &str) -> Option<String> {
        let mut fields = serde_json::Map::new();
        if let Some(notice) = &self.notice {
            fields.insert("systemMessage".into(), json!(notice));
        }
        if let Some(context) = &self.context {
            let output = json!({"hookEventName": prompt_event, "additionalContext": context});
            fields.insert("hookSpecificOutput".into(), output);
        }
        if let Some(reason) = &self.block {
            fields.insert("decision".into(), json!(refusal));
            fields.insert("reason".into(), json!(reason));
        }
        if fields.is_empty() { None } else { Some(Value::Object(fields).to_string()) }
    }
}

/// A stretch of a transcript.
#[derive(Default)]
pub struct Batch {
    pub items: Vec<Item>,
    /// The last title that it gives the conversation.
    pub title: Option<String>,
    /// Where the next stretch starts.
    pub cursor: String,
    /// The file goes on.
    pub more: bool,
    /// How many lines were unreadable.
    pub skipped: usize,
}

impl Batch {
    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        self.items.iter().filter_map(|item| match item {
            Item::Line(line) => Some(&**line),
            _ => None,
        })
    }
}

/// Whose session a transcript holds.
pub struct Identity {
    /// The agent's own id for it, as hooks would give it.
    pub key: String,
    /// The folder that the agent worked in.
    pub dir: Option<PathBuf>,
}

/// A conversation to write as a transcript.
pub struct Seed<'a> {
    /// The folder that the agent will work in.
    pub dir: &'a Path,
    pub title: &'a str,
    /// The agent or the user gave the title. Otherwise ckpt made it up.
    pub is_titled: bool,
    pub entries: &'a [Entry],
}

/// A transcript that was just written.
pub struct Written {
    pub key: String,
    /// For an empty conversation, the file may be left to the agent to make.
    pub path: PathBuf,
    /// Its end.
    pub cursor: Option<String>,
    /// The entry that each of its line keys stands for.
    pub keys: Vec<(String, i64)>,
}

/// What a model is told before a summary.
const SUMMARY_PREFACE: &str = "Part of this conversation was replaced by the following summary.\n\n";

/// What a model says after a summary, so that the user's next prompt starts a turn of its own.
const ACKNOWLEDGEMENT: &str = "Understood. I will carry on from that summary.";

impl Entry {
    /// Its original line, if `agent` wrote it.
    fn line_of(&self, agent: &dyn Agent) -> Option<&[u8]> {
        self.original.as_ref().filter(|(author, _)| author == agent.name()).map(|(_, line)| &line[..])
    }

    /// What it says, by [`Message::for_any_agent`]. A summary is followed by its acknowledgement.
    fn as_dialogue(&self) -> Vec<(bool, String)> {
        let mut dialogue = Vec::new();
        if let Some(message) = self.message.as_ref().filter(|message| !message.text.trim().is_empty()) {
            dialogue.push(message.for_any_agent());
            if message.role == Role::Summary {
                dialogue.push((false, ACKNOWLEDGEMENT.to_owned()));
            }
        }
        dialogue
    }
}

impl Message {
    /// Whether it is the user's part of a dialogue, and its text for an agent that did not write it.
    ///
    /// Tool calls cross as text, since a vendor may refuse tools that it was not told of.
    fn for_any_agent(&self) -> (bool, String) {
        match self.role {
            Role::User => (true, self.text.clone()),
            Role::Assistant => (false, self.text.clone()),
            Role::Tool => (false, format!("[tool] {}", self.text)),
            Role::Summary => (true, format!("{SUMMARY_PREFACE}{}", self.text)),
        }
    }
}

/// The folder that `variable` names, or else `name` in the home folder.
fn home_folder(variable: &str, name: &str) -> Result<PathBuf> {
    match (std::env::var_os(variable).filter(|folder| !folder.is_empty()), std::env::home_dir()) {
        (Some(folder), _) => Ok(std::path::absolute(folder)?),
        (None, Some(home)) => Ok(home.join(name)),
        (None, None) => {
            Err(Error::new("there is no home folder").with_hint(format!("set HOME or {variable}")))
        }
    }
}

/// The JSON in a file, or null if there is none.
fn read_json(path: &Path) -> Value {
    std::fs::read(path).ok().and_then(|json| jsonl::parse(&json).ok()).unwrap_or_default()
}

/// The items of a JSON list, or none if it is anything else.
fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The title in a JSON value, if it is one.
fn title_in(value: &Value) -> Option<String> {
    value.as_str().map(str::trim).filter(|title| !title.is_empty()).map(String::from)
}

/// The hash by which agents name things, in hexadecimal.
fn sha256(bytes: &[u8]) -> String {
    let mut hasher = gix_hash::hasher(gix_hash::Kind::Sha256);
    hasher.update(bytes);
    hasher.try_finalize().map(|hash| hash.to_string()).unwrap_or_default()
}
