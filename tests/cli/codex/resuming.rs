//! Which rollout Codex is handed, and what the user is told with it.

use serde_json::{Value, json};

use super::{OTHER, THREAD, header, hook, line, prompts, resumed, rollout, turn};
use crate::support::Project;

/// Gives each line its place, as newer releases do.
fn numbered(lines: &str) -> String {
    let mut all = String::new();
    for (ordinal, line) in lines.lines().enumerate() {
        let mut line: Value = serde_json::from_str(line).unwrap();
        line["ordinal"] = ordinal.into();
        all += &format!("{line}\n");
    }
    all
}

#[test]
fn a_rollout_that_codex_cannot_add_to_is_not_handed_back() {
    let unnumbered = line("event_msg", json!({"type": "token_count"}));
    for (tail, is_sound) in [("", true), (&unnumbered, false), ("{\"timestamp\":\"20\n", false)] {
        let project = Project::new();
        let meta =
            line("session_meta", json!({"id": THREAD, "cwd": project.dir, "history_mode": "paginated"}));
        rollout(&project, &format!("00-00-{THREAD}.jsonl"), numbered(&(meta + &turn("one"))) + tail);
        project.json("import");
        assert_eq!(project.json("resume")["agent_session"] == THREAD, is_sound, "{tail}");
        let handed = resumed(&project, THREAD);
        assert!(handed.contains("did one") && handed.lines().all(|line| line.contains("\"ordinal\"")));
    }
}

#[test]
fn a_rollout_that_compactions_have_bloated_is_not_handed_back() {
    for is_in_base in [false, true] {
        let project = Project::new();
        let padding = format!("{}\n", " ".repeat(1 << 20)).repeat(65);
        let compacted = line("compacted", json!({"message": "so far"}));
        let whole = header(&project, THREAD, None) + &turn("one") + &padding + &compacted + &turn("two");
        rollout(&project, &format!("00-00-{THREAD}.jsonl"), &whole);
        if is_in_base {
            let rest = header(&project, THREAD, Some((THREAD, whole.len()))) + &turn("three");
            rollout(&project, &format!("01-00-{THREAD}_{OTHER}.jsonl"), rest);
        }
        project.json("import");
        assert_ne!(project.json("resume")["agent_session"], THREAD);
        let copy = resumed(&project, THREAD);
        assert!(copy.len() < 10_000 && copy.contains("so far") && copy.contains("did two"));
    }
}

#[test]
fn an_editors_context_stays_in_the_conversation_and_is_no_part_of_the_prompt() {
    let project = Project::new();
    let from_editor = |text: &str| {
        format!("# Context from my IDE setup:\n\n## Active file: a.rs\n\n## My request for Codex:\n{text}\n")
    };
    let from_app = "\n# Files mentioned by the user:\n\n## a.png: /a.png\n\n## My request:\ntwo\n";
    let own = "# Plan\n\n## My request:\nthree";
    let start = header(&project, THREAD, None);
    let path = rollout(&project, &format!("00-00-{THREAD}.jsonl"), &start);
    hook(&project, "UserPromptSubmit", json!({"prompt": from_editor("one"), "transcript_path": path}));
    project.write(&path, start + &turn(&from_editor("one")) + &turn(from_app) + &turn(own));

    let answer = hook(
        &project,
        "UserPromptSubmit",
        json!({"prompt": from_editor("ckpt log"), "transcript_path": path}),
    );
    assert_eq!(answer.json()["decision"], "block");
    assert_eq!(prompts(&project), ["one", "two", own]);
    project.ckpt("fork-session --name copy").ok();
    assert_eq!(project.conversation("copy")[0], from_editor("one"));
}

#[test]
fn the_threads_name_is_kept_and_the_rewound_prompt_is_printed_whole() {
    let project = Project::new();
    let long = format!("first line\n\n{}last line", "word ".repeat(500));
    rollout(
        &project,
        &format!("00-00-{THREAD}.jsonl"),
        header(&project, THREAD, None) + &turn("one") + &turn(&long),
    );
    let names = [(THREAD, "Old"), (THREAD, "Mend the roof"), (OTHER, "Another")];
    let before: String =
        names.map(|(id, name)| format!("{}\n", json!({"id": id, "thread_name": name}))).concat();
    let index = project.home.join(".codex/session_index.jsonl");
    project.write(&index, &before);
    project.json("import");
    project.json("rewind 2 --conversation --yes");

    project.ckpt("resume --no-launch").ok().says(&long);
    assert_eq!(project.column("SELECT title FROM sessions"), ["Mend the roof"]);
    project.json("resume --agent claude");
    assert!(project.sh("cat ~/.claude/projects/*/*.jsonl").contains(r#""customTitle":"Mend the roof""#));
}

#[test]
fn a_prompt_into_a_rewound_thread_that_has_no_rollout_is_held_back_once() {
    let project = Project::new();
    let submit = |text: &str| {
        hook(&project, "UserPromptSubmit", json!({"prompt": text, "turn_id": text, "transcript_path": null}))
    };
    for text in ["one", "two"] {
        assert_eq!(submit(text).stdout, "");
        hook(&project, "Stop", json!({"turn_id": text, "last_assistant_message": format!("did {text}")}));
    }
    project.json("rewind 2 --yes");

    let held = submit("three").json();
    assert_eq!(held["decision"], "block");
    let (_, advice) = held["reason"].as_str().unwrap().split_once("/resume ").unwrap();
    let offered =
        project.sh(&format!("cat ~/.codex/sessions/*/*/*/*{}.jsonl", advice.lines().next().unwrap()));
    assert!(offered.contains("did one") && !offered.contains("\"two\""), "{offered}");
    assert_eq!(prompts(&project), ["one", "two (dropped)"]);

    assert_eq!(submit("three").stdout, "");
    assert_eq!(project.conversation(THREAD), ["one", "did one", "two", "did two", "three"]);
}
