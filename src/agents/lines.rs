//! Answers what exports, imports and `forget` need to know about the agents' original lines.
//!
//! Each agent describes its lines in a [`LineFormat`]. Every line is read by all of these at once,
//! whoever wrote it: a bundle can name a false author, content has none once it is stored, and an
//! MCP server names its fields alike in every agent. So no line is trusted for being a stranger's.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

use bstr::ByteSlice;
use serde_json::{Map, Value};

/// What one agent's lines hold.
pub struct LineFormat {
    /// How the names of the fields end that hold what a call works on, in lower case.
    pub inputs: &'static [&'static str],
    /// The fields that hold a call's id, beside its `name`.
    pub call_ids: &'static [&'static str],
    /// What shows that a line holds signed text, which a vendor refuses once it is altered.
    pub signatures: &'static [&'static str],
    /// Words in the names of the fields that note what the agent was allowed to do, in lower case.
    pub permissions: &'static [&'static str],
    /// How a word of a prompt starts that has the file which it names put into the prompt's line.
    pub attachments: &'static [&'static str],
    /// The elements in which a text quotes a file or an output. Their attributes say which.
    pub quotations: &'static [&'static str],
    /// What shows that a line holds a file's content, and does not say which file's.
    pub unnamed_files: &'static [&'static str],
}

type Words = LazyLock<BTreeSet<&'static str>>;

static INPUTS: Words = LazyLock::new(|| of_all_agents(|format| format.inputs));
static CALL_IDS: Words = LazyLock::new(|| of_all_agents(|format| format.call_ids));
static SIGNATURES: Words = LazyLock::new(|| of_all_agents(|format| format.signatures));
static PERMISSIONS: Words = LazyLock::new(|| of_all_agents(|format| format.permissions));
static ATTACHMENTS: Words = LazyLock::new(|| of_all_agents(|format| format.attachments));
static QUOTATIONS: Words = LazyLock::new(|| of_all_agents(|format| format.quotations));
static UNNAMED_FILES: Words = LazyLock::new(|| of_all_agents(|format| format.unnamed_files));

fn of_all_agents(words_of: fn(&LineFormat) -> &'static [&'static str]) -> BTreeSet<&'static str> {
    let mut words = BTreeSet::new();
    for transcripts in super::ALL.iter().filter_map(|agent| agent.transcripts()) {
        words.extend(words_of(transcripts.line_format()));
    }
    words
}

/// Whether a line is of no use to its agent once any text in it is altered.
pub fn is_signed(line: &[u8]) -> bool {
    SIGNATURES.iter().any(|signature| line.contains_str(signature))
}

/// The words of a prompt that name a file whose content may be in the prompt's line.
pub fn attachments_in(prompt: &str) -> impl Iterator<Item = &str> {
    prompt.split_whitespace().filter(|word| ATTACHMENTS.iter().any(|start| word.starts_with(start)))
}

/// Whether a line holds a file of which nobody can tell whether it is private.
pub fn holds_unnamed_file(line: &[u8]) -> bool {
    UNNAMED_FILES.iter().any(|mark| line.contains_str(mark))
}

/// A file or an output that a text quotes.
pub struct Quotation<'a> {
    /// The values of its attributes, which name the file or the command.
    pub source: &'a str,
    /// It reaches to the last closing tag, since the content may hold one.
    pub content: Range<usize>,
}

pub fn quotations_in(text: &str) -> Vec<Quotation<'_>> {
    let mut found = Vec::new();
    for name in QUOTATIONS.iter() {
        let opening = format!("<{name} ");
        let mut last_closing = None;
        let mut tag_end = 0;
        for (start, _) in text.match_indices(&opening) {
            if start < tag_end {
                continue;
            }
            let Some(length) = text[start..].find("\">") else { break };
            tag_end = start + length + 2;
            let closing = *last_closing.get_or_insert_with(|| text.rfind(&format!("</{name}>")));
            let end = closing.filter(|end| *end >= tag_end).unwrap_or(text.len());
            let source = text[start..tag_end].split_once('=').map_or("", |(_, values)| values);
            found.push(Quotation { source, content: tag_end..end });
        }
    }
    found
}

/// What one line says about tool calls.
#[derive(Default)]
pub struct Calls {
    /// The ids of the calls that it makes.
    pub made: Vec<String>,
    /// Every id in it, which takes in those of the calls that it answers.
    pub mentioned: Vec<String>,
    /// The paths, patterns and commands that calls work on.
    pub inputs: Vec<String>,
}

impl Calls {
    pub fn in_line(line: &[u8]) -> Self {
        // Half a character is the one thing that agents write and that JSON does not allow.
        let parsed = serde_json::from_slice(line)
            .or_else(|_| serde_json::from_str(&String::from_utf8_lossy(line).replace("\\ud", "\\u0")));
        let mut calls = Self::default();
        if let Ok(value) = parsed {
            calls.add_field("line", value);
        }
        calls
    }

    fn add_object(&mut self, fields: Map<String, Value>) {
        if fields.contains_key("name") {
            let ids = CALL_IDS.iter().filter_map(|name| fields.get(*name)?.as_str());
            self.made.extend(ids.map(String::from));
        }
        for (name, value) in fields {
            self.add_field(&name.to_lowercase(), value);
            // A list of changes may be keyed by path.
            if name.contains(['/', '.']) {
                self.inputs.push(name);
            }
        }
    }

    fn add_field(&mut self, name: &str, value: Value) {
        match value {
            Value::Array(items) => {
                for item in items {
                    self.add_field(name, item);
                }
            }
            Value::Object(fields) => self.add_object(fields),
            Value::String(id) if name.ends_with("id") && !id.is_empty() => self.mentioned.push(id),
            Value::String(text) if INPUTS.iter().any(|ending| name.ends_with(ending)) => {
                match serde_json::from_str(&text) {
                    Ok(Value::Object(fields)) => self.add_object(fields),
                    _ => self.inputs.push(text),
                }
            }
            Value::String(text) => {
                self.inputs.extend(quotations_in(&text).iter().map(|quotation| quotation.source.to_owned()));
            }
            _ => {}
        }
    }
}

/// What came of taking the permissions out of a line.
#[derive(Debug)]
pub enum Permissions {
    /// It notes none.
    Absent,
    /// The line without them.
    Removed(Vec<u8>),
    /// It cannot be read, so it may note any.
    Unknown,
}

/// Takes out of a line what its agent was allowed to do, since an agent may resume with that.
pub fn remove_permissions(line: &[u8]) -> Permissions {
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(line) else { return Permissions::Unknown };
    let mut had_any = remove_permission_fields(&mut fields);
    for inner in fields.values_mut().filter_map(Value::as_object_mut) {
        had_any |= remove_permission_fields(inner);
    }
    if had_any { Permissions::Removed(Value::Object(fields).to_string().into()) } else { Permissions::Absent }
}

/// Returns whether there were any.
fn remove_permission_fields(fields: &mut Map<String, Value>) -> bool {
    let count_before = fields.len();
    fields.retain(|name, _| {
        let name = name.to_lowercase();
        !PERMISSIONS.iter().any(|word| name.contains(word))
    });
    fields.len() < count_before
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use serde_json::json;

    use super::*;

    #[test]
    fn every_field_that_can_name_a_file_is_an_input() {
        let names = "file_path paths filename filenames workdir command cmd pattern glob include input args arguments";
        for name in names.split(' ') {
            let line = json!({"message": [{name: ".env", "text": "other"}]}).to_string();
            assert_eq!(Calls::in_line(line.as_bytes()).inputs, [".env"], "{name}");
        }
    }

    #[test]
    fn a_call_is_found_by_any_agents_id() {
        for name in ["id", "call_id", "callId"] {
            let line = json!({"name": "shell", name: "c1", "arguments": r#"{"cmd": "ls"}"#}).to_string();
            let calls = Calls::in_line(line.as_bytes());
            assert_eq!([calls.made, calls.mentioned, calls.inputs], [["c1"], ["c1"], ["ls"]], "{name}");
        }
    }

    #[test]
    fn permissions_are_removed_and_an_unreadable_line_is_not_trusted() {
        let line = br#"{"permissionMode":"all","payload":{"approval_policy":1,"sandbox_policy":2,"a":3}}"#;
        assert!(
            matches!(remove_permissions(line), Permissions::Removed(rest) if rest == br#"{"payload":{"a":3}}"#)
        );
        assert_matches!(remove_permissions(br#"{"a":3}"#), Permissions::Absent);
        assert_matches!(remove_permissions(br#"{"a":"#), Permissions::Unknown);
    }
}
