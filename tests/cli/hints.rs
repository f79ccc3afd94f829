//! A slip is answered with its cause and a next step that works.

mod followed;

use serde_json::json;

use crate::support::{Project, run};

fn one_turn() -> Project {
    let project = Project::new();
    project.write("notes.txt", "mine");
    project.turn("s", "one", "touch one.txt");
    project
}

#[test]
fn resuming_in_a_missing_agent_changes_nothing() {
    let project = one_turn();
    run(project.command("resume --agent codex").env("PATH", &project.home), "").fails("not on your PATH");
    assert!(!project.home.join(".codex").exists());
    assert!(project.json("resume")["agent"].is_null());
}

#[test]
fn a_ckptignore_with_cr_line_ends_is_refused() {
    let project = Project::new();
    project.write(".ckptignore", "a\rb\r");
    project.ckpt("save").fails("CR alone");
    project.write(".ckptignore", "a\r\nb\r\n");
    project.ckpt("save").ok();
}

#[test]
fn sessions_tells_of_the_trash_and_of_forks_elsewhere() {
    let project = one_turn();
    project.ckpt("fork-session --into ../fork").ok();
    project.ckpt("sessions").ok().says("1 fork in other folders");
    project.db().execute("UPDATE sessions SET trashed_at = created_at", []).unwrap();
    assert!(
        !project.ckpt("sessions").ok().says("Every session is in the trash").stderr.contains("No session")
    );
}

#[test]
fn common_slips_are_explained() {
    let project = one_turn();
    project.ckpt("diff notes.txt").fails("ckpt diff -- notes.txt");
    project.ckpt("log 65535").fails("ckpt show 65535");
    assert!(!project.ckpt("backup nope/x").fails("its folder does not exist").stderr.contains("nope/.tmp"));
    project.ckpt("save good").ok().says("now pinned");
    project.ckpt("export --json --format md").fails("drop --json");
    let event = json!({"event": "prompt", "session": "s", "text": "two", "path": "a"});
    let warnings = project.record(&[event.clone(), event]).says("unknown field \"path\"").stderr;
    assert_eq!(warnings.matches("unknown field").count(), 1);
}

#[test]
fn a_folder_that_is_too_deep_is_said_to_be() {
    let project = one_turn();
    project.turn("s", "two", &format!("mkdir -p {}", "d/".repeat(105)));
    project.ckpt("status").says("folder depth");
}
