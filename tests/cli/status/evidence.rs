//! What the agents' transcripts show about their hooks.

use std::fs;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{Conversation, installed};
use crate::support::Project;

#[track_caller]
fn assert_protected(project: &Project) {
    let status = project.json("status");
    assert_eq!((&status["protected"], &status["problems"]), (&json!(true), &json!([])), "{status:#}");
}

#[track_caller]
fn assert_unconfirmed(project: &Project) {
    let status = project.json("status");
    assert_eq!((&status["protected"], &status["problems"]), (&json!(false), &json!([])), "{status:#}");
    project.ckpt("status").says("is set up, but not confirmed: send a prompt here");
}

#[track_caller]
fn assert_missed(project: &Project, title: &str) {
    assert_eq!(project.json("status")["protected"], false);
    project
        .ckpt("status")
        .says("is not protected")
        .says(&format!("no hook recorded {title}'s latest prompt"));
}

#[test]
fn hooks_are_only_confirmed_by_a_prompt() {
    let project = installed("claude");
    assert_unconfirmed(&project);
    Conversation::claude(&project).recorded("one");
    assert_protected(&project);
}

#[test]
fn a_conversation_that_hooks_missed_counts_until_a_later_one_is_recorded() {
    let project = installed("claude");
    Conversation::claude(&project).recorded("go on");
    Conversation::claude(&project.at("src")).unrecorded("go on");
    assert_missed(&project, "Claude Code");
    project.ckpt("install claude").ok();
    assert_missed(&project, "Claude Code");
    Conversation::claude(&project).recorded("three");
    assert_protected(&project);
}

#[test]
fn a_recorded_conversation_that_goes_on_without_hooks_is_missed_and_status_stores_none_of_it() {
    let project = installed("claude");
    let conversation = Conversation::claude(&project);
    conversation.recorded("one");
    conversation.unrecorded("two");
    assert_missed(&project, "Claude Code");
    assert_eq!(project.column("SELECT text FROM prompts"), ["one"]);
    project.ckpt("log").ok().says("two");
    assert_missed(&project, "Claude Code");
}

#[test]
fn a_conversation_from_before_the_install_is_not_missed_even_once_imported() {
    let project = installed("claude");
    Conversation::claude(&project).write_prompt("old", SystemTime::now() - Duration::from_secs(600));
    assert_unconfirmed(&project);
    project.ckpt("import").ok();
    assert_eq!(project.column("SELECT text FROM prompts"), ["old"]);
    assert_unconfirmed(&project);
}

#[test]
fn importing_a_missed_conversation_does_not_make_it_recorded() {
    let project = installed("claude");
    Conversation::claude(&project).unrecorded("one");
    project.ckpt("import").ok();
    assert_missed(&project, "Claude Code");
}

#[test]
fn a_transcript_that_resume_wrote_is_evidence_of_nothing() {
    let project = installed("claude");
    project.ckpt("install gemini").ok();
    Conversation::claude(&project).recorded("one");
    project.ckpt("resume --agent gemini --json").ok();
    assert!(project.sh("find ~/.gemini -name '*.jsonl'").contains("session-ckpt-"));
    assert_protected(&project);
    let gemini = &project.json("status")["agents"][2];
    assert_eq!((&gemini["evidence"], &gemini["last_event"]), (&json!("none"), &json!(null)));
}

#[test]
fn a_forgotten_conversation_is_not_called_missed() {
    let project = installed("claude");
    let conversation = Conversation::claude(&project);
    conversation.recorded("one");
    project.ckpt(&format!("forget {} --yes", conversation.key)).ok();
    assert_unconfirmed(&project);
    Conversation::claude(&project).recorded("two");
    assert_protected(&project);
    Conversation::claude(&project).unrecorded("three");
    assert_missed(&project, "Claude Code");
}

#[test]
fn transcripts_without_a_new_prompt_in_this_workspace_change_nothing() {
    let project = installed("claude");
    let recorded = Conversation::claude(&project);
    recorded.recorded("one");
    project.ckpt("log").ok();
    Conversation::claude(&project).append(json!({
        "type": "user", "uuid": "u", "cwd": project.dir,
        "message": {"role": "user", "content": "<command-name>/clear</command-name>"},
    }));
    let agents_own_fork = Conversation::claude(&project);
    fs::copy(&recorded.path, &agents_own_fork.path).unwrap();
    agents_own_fork.append(json!({"type": "custom-title", "customTitle": "fork"}));
    Conversation::claude(&project.at("../project-two")).unrecorded("elsewhere");
    let inner = project.at("vendor/library");
    inner.git_init();
    Conversation::claude(&inner).unrecorded("in another repository");
    assert_protected(&project);
}

#[test]
fn the_agent_that_was_used_last_decides_and_the_other_is_named() {
    let project = installed("claude");
    project.ckpt("install gemini").ok();
    Conversation::claude(&project).recorded("one");
    Conversation::gemini(&project).unrecorded("two");
    assert_missed(&project, "Gemini CLI");
    Conversation::claude(&project).recorded("three");
    assert_eq!(project.json("status")["protected"], true);
    project.ckpt("status").says("is protected with Claude Code, but not with Gemini CLI");
    Conversation::gemini(&project).recorded("four");
    assert_protected(&project);
}

#[test]
fn using_an_agent_that_has_no_hooks_ends_the_protection() {
    let project = installed("claude");
    Conversation::claude(&project).recorded("one");
    Conversation::gemini(&project).unrecorded("two");
    project.ckpt("status").says("is not protected").says("run `ckpt install gemini`");
}
