//! Adds ckpt to Codex's `hooks.json`, and reads whether the user has approved it.
//!
//! Codex ties approval to a hook's place and definition. So ckpt's hooks go last, and no other
//! hook ever moves. Text is spliced in and out, which leaves every byte of the user's as it was.

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use jsonc_parser::ast;
use jsonc_parser::common::Ranged;
use serde_json::{Value, json};

use super::Codex;
use super::hook::PROMPT_EVENT;
use crate::agents::setup::{self, HOOK_SECONDS, Hooks, Installed, PROMPT_HOOK_SECONDS, Setup};
use crate::agents::{self, Agent, list};
use crate::error::{Error, OnPath, Result};
use crate::workspace::os;

/// The most that Codex allows a hook that runs as it stops.
const PARTING_SECONDS: u32 = 3;

/// Each event with its name in Codex's settings and its timeout.
const EVENTS: [(&str, &str, u32); 8] = [
    ("SessionStart", "session_start", HOOK_SECONDS),
    (PROMPT_EVENT, "user_prompt_submit", PROMPT_HOOK_SECONDS),
    ("PreToolUse", "pre_tool_use", HOOK_SECONDS),
    ("PermissionRequest", "permission_request", HOOK_SECONDS),
    ("PostToolUse", "post_tool_use", HOOK_SECONDS),
    ("Stop", "stop", HOOK_SECONDS),
    ("Interrupt", "interrupt", PARTING_SECONDS),
    ("SessionEnd", "session_end", PARTING_SECONDS),
];

/// Holds the place of a group that was removed.
const EMPTY_GROUP: &str = r#"{"hooks": []}"#;

fn hooks_file() -> Result<PathBuf> {
    Ok(Codex.home()?.join("hooks.json"))
}

fn read(path: &Path) -> Result<String> {
    if path.exists() { fs::read_to_string(path).cannot("read", path) } else { Ok(String::new()) }
}

/// Parses as strictly as Codex does, which runs no hook from a file that it cannot read.
fn parse(text: &str, path: &Path) -> Result<Value> {
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::new(format!("{} is not a hooks file that Codex can read: {cause}", path.display()))
            .with_hint("correct it, or move it aside; it must be JSON without comments or a byte order mark")
    };
    let file: Value = serde_json::from_str(text).map_err(|cause| invalid(&cause))?;
    let holds_lists =
        |hooks: &Value| hooks.as_object().is_some_and(|events| events.values().all(Value::is_array));
    if file.is_object() && file.get("hooks").is_none_or(holds_lists) {
        Ok(file)
    } else {
        Err(invalid(&"\"hooks\" must hold a list for each event"))
    }
}

/// Where ckpt's hook is among an event's.
struct HookIndex {
    group: usize,
    handler: usize,
    command: String,
}

/// Other programs have a `hook codex` command too, and theirs must stay.
fn is_ckpt(program: &Path) -> bool {
    program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("ckpt"))
        || std::env::current_exe().is_ok_and(|own| own == program)
}

fn find(file: &Value, event: &str) -> Option<HookIndex> {
    list(&file["hooks"][event]).iter().enumerate().find_map(|(group, handlers)| {
        list(&handlers["hooks"]).iter().enumerate().find_map(|(handler, hook)| {
            let command = hook["command"].as_str()?;
            setup::hooked_program(command, &Codex).filter(|program| is_ckpt(program)).map(|_| HookIndex {
                group,
                handler,
                command: command.into(),
            })
        })
    })
}

// What ckpt writes, from the inside out. Finding just this text again shows that it holds nothing else.

fn group_text(command: &str, timeout: u32) -> String {
    format!(r#"{{"hooks": [{{"type": "command", "command": {}, "timeout": {timeout}}}]}}"#, json!(command))
}

fn event_text(command: &str, event: &str, timeout: u32) -> String {
    format!(r#""{event}": [{}]"#, group_text(command, timeout))
}

fn hooks_text(command: &str) -> String {
    let events = EVENTS.map(|(event, _, timeout)| event_text(command, event, timeout));
    format!("\"hooks\": {{\n    {}\n  }}", events.join(",\n    "))
}

fn file_text(command: &str) -> String {
    format!("{{\n  {}\n}}", hooks_text(command))
}

/// An object or a list in the text.
struct Container {
    /// Just after its opening bracket.
    start: usize,
    members: Vec<Range<usize>>,
    names: Vec<String>,
}

impl Container {
    /// The one that `path` leads to, by names and indexes.
    fn at(text: &str, path: &[&str]) -> Option<Self> {
        let root = jsonc_parser::parse_to_ast(text, &Default::default(), &Default::default()).ok()?.value?;
        let found = path.iter().try_fold(&root, |value, step| match value {
            ast::Value::Object(object) => object.get(step).map(|property| &property.value),
            _ => value.as_array()?.elements.get(step.parse::<usize>().ok()?),
        })?;
        let (members, names) = match found {
            ast::Value::Object(object) => object
                .properties
                .iter()
                .map(|each| (each.start()..each.end(), each.name.as_str().to_owned()))
                .unzip(),
            _ => {
                (found.as_array()?.elements.iter().map(|each| each.start()..each.end()).collect(), Vec::new())
            }
        };
        Some(Self { start: found.start() + 1, members, names })
    }

    fn index_of(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|each| each == name)
    }

    fn append(&self, text: &mut String, depth: usize, member: &str) {
        let (at, comma) = self.members.last().map_or((self.start, ""), |last| (last.end, ","));
        text.insert_str(at, &format!("{comma}\n{}{member}", "  ".repeat(depth)));
    }

    /// Reverses [`Self::append`].
    fn remove(&self, text: &mut String, index: usize) {
        let range = match (index.checked_sub(1), self.members.get(1)) {
            (Some(before), _) => self.members[before].end..self.members[index].end,
            (None, Some(next)) => self.members[0].start..next.start,
            (None, None) => self.start..self.members[0].end,
        };
        text.replace_range(range, "");
    }

    /// Removes the member `name`, if its text is just `expected`.
    fn remove_if_exactly(&self, text: &mut String, name: &str, expected: &str) -> bool {
        let index = self.index_of(name).filter(|index| text[self.members[*index].clone()] == *expected);
        index.map(|index| self.remove(text, index)).is_some()
    }
}

fn add(text: &mut String, place: Option<HookIndex>, command: &str, event: &str, timeout: u32) -> Option<()> {
    match (place, Container::at(text, &["hooks", event]), Container::at(text, &["hooks"])) {
        (Some(place), ..) if place.command == command => {}
        (Some(HookIndex { group, handler, .. }), ..) => {
            let hook =
                Container::at(text, &["hooks", event, &group.to_string(), "hooks", &handler.to_string()])?;
            text.replace_range(
                hook.members[hook.index_of("command")?].clone(),
                &format!("\"command\": {}", json!(command)),
            );
        }
        (None, Some(groups), _) => groups.append(text, 3, &group_text(command, timeout)),
        (None, None, Some(events)) => events.append(text, 2, &event_text(command, event, timeout)),
        (None, None, None) => Container::at(text, &[])?.append(text, 1, &hooks_text(command)),
    }
    Some(())
}

fn remove(text: &mut String, place: &HookIndex, event: &str, timeout: u32) -> Option<()> {
    if Container::at(text, &[])?.remove_if_exactly(text, "hooks", &hooks_text(&place.command))
        || Container::at(text, &["hooks"])?.remove_if_exactly(
            text,
            event,
            &event_text(&place.command, event, timeout),
        )
    {
        return Some(());
    }
    let groups = Container::at(text, &["hooks", event])?;
    let handlers = Container::at(text, &["hooks", event, &place.group.to_string(), "hooks"])?;
    if handlers.members.len() > 1 {
        handlers.remove(text, place.handler);
    } else if place.group + 1 < groups.members.len() {
        text.replace_range(groups.members[place.group].clone(), EMPTY_GROUP);
    } else {
        groups.remove(text, place.group);
    }
    Some(())
}

fn cannot_edit(path: &Path) -> Error {
    Error::new(format!("{} names something twice", path.display())).with_hint("merge the two, then try again")
}

pub fn install(program: &Path) -> Result<Installed> {
    let (path, command) = (hooks_file()?, setup::hook_command(program, &Codex)?);
    let before = read(&path)?;
    let mut text = before.clone();
    if text.trim().is_empty() {
        // Only a file that ckpt made ends in a newline, which tells `uninstall` to remove it.
        text += &(file_text(&command) + if path.exists() { "" } else { "\n" });
    }
    for (event, _, timeout) in EVENTS {
        let place = find(&parse(&text, &path)?, event);
        add(&mut text, place, &command, event, timeout)
            .and_then(|()| find(&parse(&text, &path).ok()?, event))
            .ok_or_else(|| cannot_edit(&path))?;
    }
    if text != before {
        os::replace_file(&path, text.as_bytes())?;
    }
    let next_step = match hooks()? {
        Hooks::Blocked { problem, fix } => Some(format!("{problem}: {fix}")),
        _ => None,
    };
    Ok(Installed { path, next_step })
}

pub fn uninstall() -> Result<Option<PathBuf>> {
    let path = hooks_file()?;
    let before = read(&path)?;
    let mut text = before.clone();
    for (event, _, timeout) in EVENTS {
        if !text.contains("hook codex") {
            break;
        }
        let Some(place) = find(&parse(&text, &path)?, event) else { continue };
        let whole = file_text(&place.command);
        if text.strip_suffix('\n') == Some(&whole) && !path.is_symlink() {
            return fs::remove_file(&path).cannot("remove", &path).map(|()| Some(path));
        }
        match text.strip_suffix(&whole) {
            Some(blank) => text = blank.to_owned(),
            None => remove(&mut text, &place, event, timeout).ok_or_else(|| cannot_edit(&path))?,
        }
    }
    if text == before {
        return Ok(None);
    }
    os::replace_file(&path, text.as_bytes()).map(|()| Some(path))
}

/// What Codex records when the user approves this hook.
fn approval_hash(event_key: &str, group: &Value, hook: &Value) -> String {
    let mut hook = hook.clone();
    hook["async"] = (hook["async"] == true).into();
    let mut identity = json!({"event_name": event_key, "hooks": [hook]});
    if group["matcher"].is_string() {
        identity["matcher"] = group["matcher"].clone();
    }
    identity.sort_all_objects();
    format!("sha256:{}", agents::sha256(identity.to_string().as_bytes()))
}

pub fn hooks() -> Result<Hooks> {
    let path = hooks_file()?;
    let file = agents::read_json(&path);
    let program = find(&file, PROMPT_EVENT).and_then(|place| setup::hooked_program(&place.command, &Codex));
    let Some(program) = program else { return Ok(Hooks::Missing) };
    let blocked = |problem: &str, fix: &str| Ok(Hooks::Blocked { problem: problem.into(), fix: fix.into() });
    let settings = Codex.settings()?;
    if settings["features"]["hooks"] == false {
        let fix = format!("remove `hooks = false` from {}", Codex.settings_file()?.display());
        return blocked("Codex's settings turn hooks off", &fix);
    }
    let names = [path.clone(), os::resolve(&Codex.home()?).join("hooks.json")];
    // Older releases know no parting events, so they never ask about them.
    for (event, key, _) in EVENTS.into_iter().filter(|(.., timeout)| *timeout != PARTING_SECONDS) {
        let Some(HookIndex { group, handler, .. }) = find(&file, event) else {
            return blocked(&format!("ckpt's {event} hook is missing"), "run `ckpt install codex`");
        };
        let state_of = |name: &PathBuf| {
            settings["hooks"]["state"].get(format!("{}:{key}:{group}:{handler}", name.display()))
        };
        let (state, group) =
            (names.iter().find_map(state_of).unwrap_or(&Value::Null), &file["hooks"][event][group]);
        if state["enabled"] == false {
            return blocked(
                &format!("ckpt's {event} hook is switched off"),
                "start `codex`, type /hooks and switch it on",
            );
        }
        if state["trusted_hash"] != approval_hash(key, group, &group["hooks"][handler]) {
            return blocked(
                "Codex runs ckpt's hooks only once you have approved them",
                "start `codex` and trust them at \"Hooks need review\", or type /hooks",
            );
        }
    }
    Ok(Hooks::Ready(program))
}

impl Setup for Codex {
    fn install(&self, program: &Path) -> Result<Installed> {
        install(program)
    }

    fn uninstall(&self) -> Result<Option<PathBuf>> {
        uninstall()
    }

    fn hooks(&self) -> Result<Hooks> {
        hooks()
    }
}
