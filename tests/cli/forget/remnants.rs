//! A secret that was cut in two before it was stored.

use serde_json::json;

use super::{SECRET, forget, holds};
use crate::retention::import_claude;
use crate::support::Project;

/// How many bytes of a tool's text are kept.
const EXCERPT: usize = 300;

/// A text whose excerpt ends with the first `kept` bytes of `secret`.
fn cut_after(kept: usize, secret: &str) -> String {
    format!("{}{secret} and more", "-".repeat(EXCERPT - kept))
}

#[test]
fn no_start_of_a_secret_stays_at_the_end_of_an_excerpt() {
    let wide = "ключ-🔑-от-двери";
    let escaped = r#"a\"b\u00e9\\c-1234"#;
    for (typed, printed, least) in
        [(SECRET, SECRET, 4), (wide, wide, 8), (r#"a"bé\c-1234"#, escaped, 10), ("907153", "907153", 3)]
    {
        let project = Project::new();
        project.prompt("s", "go");
        let output = |kept| json!({"event": "message", "session": "s", "role": "tool", "text": cut_after(kept, printed)});
        project.record(&(least..printed.len()).map(output).collect::<Vec<_>>());
        assert!(!holds(&project, printed), "each is cut");

        let report = forget(&project, &format!("--text '{typed}'"), &format!("--{}", &printed[..least]));
        assert_eq!(report["messages"], printed.len() - least);
        let left = project.column("SELECT DISTINCT ltrim(text, '-') FROM messages WHERE role = 'tool'");
        assert_eq!(left, ["[forgotten]"], "{typed}");
    }
}

#[test]
fn no_start_of_a_secret_stays_in_a_digest() {
    let project = Project::new();
    project.turn("s", &cut_after(19, SECRET), &format!("true {}", cut_after(12, SECRET)));
    project.turn("s", "later", "true");
    project.ckpt("summarize --from 1 --yes").ok();
    let digest = &project.column("SELECT text FROM messages WHERE role = 'summary'")[0];
    assert!(
        digest.contains(&format!("-{}\n", &SECRET[..19])) && digest.contains(&format!("-{}\n", &SECRET[..7]))
    );
    forget(&project, &format!("--text {SECRET}"), &SECRET[..7]);
}

#[test]
fn what_an_agent_cut_leaves_its_lines_and_steps_but_a_file_with_a_like_start_stays() {
    let project = Project::new();
    project.write("sample", format!("{{\"key\": \"{}\"}}", &SECRET[..9]));
    project.ckpt("save").ok();
    let (start, end) = SECRET.split_at(10);
    let reply = json!([
        {"type": "text", "text": format!("It printed {start}…80 chars truncated…{end}, twice.")},
        {"type": "tool_use", "id": "call", "name": "Grep", "input": {"pattern": cut_after(15, SECRET)}},
    ]);
    import_claude(
        &project,
        "00000001-0000-4000-8000-000000000000",
        "2026-01-01T00:00:00Z",
        &format!("use {start}..."),
        reply,
    );
    assert_eq!(project.column("SELECT ltrim(summary, '-') FROM steps"), [&SECRET[..15]]);

    let report = forget(&project, &format!("--text {SECRET}"), start);
    assert!(!holds(&project, end));
    assert_eq!(report["lines"], 2);
    assert_eq!(report["files"], json!([]));
    assert!(holds(&project, &SECRET[..9]));
}
