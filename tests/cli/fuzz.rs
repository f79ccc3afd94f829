//! Fuzzers that go through the binary, and so reach the recorder and the store. Those of single parsers
//! are beside them, and `src/fuzz.rs` says how to run all for longer.

#[path = "../../src/fuzz.rs"]
mod shared;

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use serde_json::{Value, json};

pub use shared::run;

use crate::support::{self, Output, Project};

const AGENTS: [&str; 6] = ["claude", "codex", "gemini", "copilot", "opencode", "pi"];

/// The agents whose transcripts ckpt writes without starting them.
const AGENTS_WITH_FILES: [&str; 5] = ["claude", "codex", "gemini", "copilot", "pi"];

fn fixture(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fuzz").join(name)).unwrap()
}

fn lines_of(name: &str) -> Vec<Value> {
    shared::json_lines(&fixture(&format!("{name}.jsonl")))
}

#[track_caller]
fn assert_survived(output: &Output) {
    let broke = ["panicked", "has a bug", "the store failed", "damaged"]
        .iter()
        .any(|words| output.stderr.contains(words) || output.stdout.contains(words));
    assert!(matches!(output.code, Some(0 | 1)) && !broke, "{output:?}");
}

#[test]
fn no_payload_makes_a_hook_fail_or_block() {
    let project = Project::new();
    // A mutated path may lie anywhere.
    project.configure("capture.outside = false");
    let payloads = AGENTS.map(|agent| (agent, lines_of(&format!("{agent}-hooks"))));
    run("hooks, through the binary", 40, |mutator| {
        let (agent, payloads) = mutator.pick(&payloads);
        let payload = mutator.pick(payloads).clone();
        // The folder is not mutated, as any other would lie outside the test's own.
        let folder = format!("{{\"cwd\":{0},\"dir\":{0},", json!(project.dir));
        let input = [folder.as_bytes(), mutator.json(&[payload]).get(1..).unwrap_or_default()].concat();
        let output = support::run(&mut project.command(&format!("hook {agent}")), &input).ok();
        assert_survived(&output);
        for answer in shared::json_lines(&output.stdout) {
            assert!(answer.get("decision").or(answer.get("block")).is_none(), "{answer}");
        }
    });
    project.ckpt("check").ok();
}

#[test]
fn no_event_makes_record_crash() {
    let project = Project::new();
    project.configure("capture.outside = false");
    let events = lines_of("record");
    run("record, through the binary", 20, |mutator| {
        assert_survived(&support::run(&mut project.command("record"), mutator.json(&events)));
    });
    project.ckpt("check").ok();
}

#[test]
fn no_transcript_makes_import_or_what_follows_crash() {
    let transcripts = AGENTS.map(|agent| (agent, lines_of(agent)));
    let mut imported = 0;
    run("transcripts, through the binary", 15, |mutator| {
        let (project, (agent, lines)) = (Project::new(), mutator.pick(&transcripts));
        let content = mutator.json(lines);
        let name = if *agent == "opencode" { "opencode.db" } else { "session-1.jsonl" };
        if *agent == "opencode" {
            let db = rusqlite::Connection::open(project.dir.join(name)).unwrap();
            db.execute_batch(&fixture("opencode.sql")).unwrap();
            for line in content.lines() {
                db.execute("INSERT INTO lines VALUES (?)", [line.to_str_lossy()]).unwrap();
            }
        } else {
            project.write(name, content);
        }
        assert_survived(&project.ckpt(&format!("import {name} --workspace .")));
        imported += project.number("SELECT count(*) FROM prompts");
        for line in [
            "log",
            "export",
            "rewind last --conversation --yes",
            &format!("resume --json --agent {}", mutator.pick(&AGENTS_WITH_FILES)),
        ] {
            assert_survived(&project.ckpt(line));
        }
        project.ckpt("check").ok();
    });
    assert!(imported > 0);
}

#[test]
fn search_finds_any_words_in_the_prompt_that_holds_them() {
    let project = Project::new();
    let texts = ["login bug", "a \"quoted\" OR NEAR(b*)", "缓存 存", "50% of_it", "İstanbul cafe\u{301}"];
    let mut session = 0;
    run("search, through the binary", 10, |mutator| {
        let text = mutator.text(&texts).replace('\0', "");
        session += 1;
        let mark = format!("mark{session}kram");
        project.prompt(&mark, &format!("{mark} {text}"));
        let output = support::run(project.command("search --json --").args([&mark, &text]), "");
        if text.len() < 4000 {
            assert_eq!(output.ok().json().as_array().unwrap().len(), 1);
        }
    });
}

#[test]
#[cfg(unix)]
fn a_path_that_is_deeper_than_any_system_allows_is_refused() {
    let project = Project::new();
    let output = crate::support::run(project.command("rewind 1 -C").arg("a/".repeat(60_000)), "");
    assert_eq!(output.code, Some(1), "{}", &output.stderr[..output.stderr.len().min(200)]);
}
