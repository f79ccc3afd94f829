use std::path::{Path, PathBuf};
use std::{assert_matches, fs};

use bstr::ByteSlice;
use serde_json::Value;

use super::lines::{self, Calls, Permissions};
use super::{ALL, Agent, editor, jsonl};
use crate::fuzz;
use crate::model::{Item, Time};

fn fixture(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fuzz").join(name)).unwrap()
}

#[test]
fn any_payload_is_refused_or_gives_events_of_its_agent() {
    fuzz::in_empty_home(|| {
        for agent in ALL {
            let mut payloads = fuzz::json_lines(&fixture(&format!("{}-hooks.jsonl", agent.name())));
            for payload in &mut payloads {
                payload["cwd"] = "/nowhere".into();
                payload["dir"] = "/nowhere".into();
                let hook = agent.parse_hook(payload.to_string().as_bytes()).unwrap().unwrap();
                assert!(!hook.events.is_empty(), "{payload}");
            }
            fuzz::run(&format!("{}'s hooks", agent.name()), 200, |mutator| {
                let payload = mutator.pick(&payloads).clone();
                if let Ok(Some(hook)) = agent.parse_hook(&mutator.json(&[payload])) {
                    assert!(hook.caller.agent == agent.name() && hook.events.len() <= 2);
                }
            });
        }
    });
}

/// Writes `content` as the agent keeps a transcript, and returns its path.
fn write(agent: &dyn Agent, folder: &Path, content: &[u8]) -> PathBuf {
    if agent.name() != "opencode" {
        fs::write(folder.join("session-1.jsonl"), content).unwrap();
        return folder.join("session-1.jsonl");
    }
    let db = rusqlite::Connection::open(folder.join("opencode.db")).unwrap();
    db.execute_batch(&fixture("opencode.sql")).unwrap();
    for line in content.lines() {
        db.execute("INSERT INTO lines VALUES (?)", [line.to_str_lossy()]).unwrap();
    }
    folder.join("opencode.db/main")
}

/// Reads to the end, checks all that is read, and returns how many prompts that was.
fn read(agent: &dyn Agent, path: &Path, cursor: &mut Option<String>) -> usize {
    let mut prompts = 0;
    for batches in 0.. {
        assert!(batches < 10, "reading does not end");
        let Some(batch) = agent.read_transcript(path, cursor.as_deref()).unwrap() else { break };
        for item in &batch.items {
            if let Item::Usage(usage) = item {
                let tokens = usage.tokens;
                assert!(
                    [tokens.input, tokens.output, tokens.cache_read, tokens.cache_write]
                        .iter()
                        .all(|n| *n >= 0)
                );
            }
        }
        for line in batch.lines() {
            prompts += usize::from(line.prompt.is_some());
            assert!(line.time.is_none_or(|time| Time::parse(&time.to_text()).is_some()), "{:?}", line.time);
            if let Some(message) = &line.message {
                assert!(message.text.contains(&editor::as_typed(&message.text)));
            }
            if let Some(original) = &line.original {
                check_stored_line(agent, &original.bytes);
            }
        }
        *cursor = Some(batch.cursor);
        if !batch.more {
            break;
        }
    }
    prompts
}

fn check_stored_line(agent: &dyn Agent, line: &[u8]) {
    assert!(jsonl::parse::<serde::de::IgnoredAny>(line).is_ok());
    let transcripts = agent.transcripts().unwrap();
    transcripts.shell_parts(line);
    transcripts.usage_in(line);
    Calls::in_line(line);
    if let Permissions::Removed(rest) = lines::remove_permissions(line) {
        assert_matches!(lines::remove_permissions(&rest), Permissions::Absent);
    }
}

#[test]
fn any_transcript_is_read_to_its_end_however_it_grows_or_is_replaced() {
    fuzz::in_empty_home(|| {
        for &agent in ALL {
            let text = fixture(&format!("{}.jsonl", agent.name()));
            let lines = fuzz::json_lines(&text);
            let folder = tempfile::tempdir().unwrap();
            let path = write(agent, folder.path(), text.as_bytes());
            assert!(
                agent.identify(&path).unwrap().is_some() && read(agent, &path, &mut None) >= 2,
                "{}",
                agent.name()
            );
            // Gemini CLI once wrote a chat as one document.
            let mut document = lines[0].clone();
            document["messages"] = Value::from(&lines[1..]);
            let document = [document];

            fuzz::run(&format!("{}'s transcripts", agent.name()), 30, |mutator| {
                let is_document = agent.name() == "gemini" && mutator.random.u8(..4) == 0;
                let content = mutator.json(if is_document { &document } else { &lines });
                let earlier = if mutator.random.bool() { &content } else { text.as_bytes() };
                let mut cursor = None;
                for content in [&earlier[..mutator.random.usize(..=earlier.len())], &content] {
                    write(agent, folder.path(), content);
                    agent.identify(&path).unwrap();
                    read(agent, &path, &mut cursor);
                }
                assert_eq!(read(agent, &path, &mut cursor), 0, "a prompt is read twice");
            });
        }
    });
}
