//! Reads whether the user has approved ckpt's hooks. Codex skips the others without a word.

use std::path::Path;

use serde_json::{Value, json};

use super::{Codex, EVENTS, PARTING_SECONDS, hooks_file};
use crate::agents::setup::Problem;
use crate::agents::{self, Agent};
use crate::error::Result;
use crate::sys;

/// What is left to do before Codex runs the hooks in `file`, which is at `path`.
pub fn obstacle(path: &Path, file: &Value) -> Result<Option<Problem>> {
    let settings = Codex.settings()?;
    let spellings = [path.to_owned(), sys::resolve(&Codex.home()?).join("hooks.json")];
    for event in &EVENTS {
        // Older releases know no parting events, so they never ask about them.
        if event.seconds == PARTING_SECONDS {
            continue;
        }
        let Some(found) = hooks_file::find(file, event.name) else {
            return Ok(Some(Problem::needing_install(
                &Codex,
                format!("ckpt's {} hook is missing", event.name),
            )));
        };
        let state = spellings.iter().find_map(|path| {
            let key = format!("{}:{}:{}:{}", path.display(), event.key, found.group, found.handler);
            settings["hooks"]["state"].get(key)
        });
        let state = state.unwrap_or(&Value::Null);
        if state["enabled"] == false {
            return Ok(Some(Problem::new(
                format!("ckpt's {} hook is switched off", event.name),
                "start `codex`, type /hooks and switch it on",
            )));
        }
        let group = &file["hooks"][event.name][found.group];
        if state["trusted_hash"] != approval_hash(event.key, group, &group["hooks"][found.handler]) {
            return Ok(Some(Problem::new(
                "Codex runs ckpt's hooks only once you have approved them",
                "start `codex` and trust them at \"Hooks need review\", or type /hooks",
            )));
        }
    }
    Ok(None)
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
