//! Codex's own screen: approving the hooks, its backtrack, fork and compaction, and ckpt at its prompt.

use crate::rig::{Agent, Rig};
use crate::terminal::Terminal;

/// The daemon would copy 400 MB into each test's home.
const CODEX: &str = "codex --no-daemon";

const READY: &str = "Ask Codex";

/// Goes back to before the last prompt, and clears it from the input box.
fn backtrack(terminal: &Terminal, label: &str) {
    // While it works, Escape would interrupt it.
    terminal.wait_until("the turn's end", |screen| !screen.contains("esc to interrupt"));
    ["Escape", "Escape", "Enter"].into_iter().for_each(|key| terminal.press(key));
    terminal.wait_until("the backtrack", |screen| {
        screen.contains("reverted") && !screen.contains(&format!("reply to {label}"))
    });
    terminal.press("C-u");
}

#[test]
fn the_user_approves_the_hooks_and_rewinds_without_leaving() {
    let rig = Rig::new();
    rig.ckpt("install codex").ok().says("approved");
    let terminal = rig.terminal(CODEX);
    terminal.wait_for("Hooks need review");
    terminal.press("Down");
    terminal.press("Enter");
    terminal.wait_for(READY);
    rig.turn_in(&terminal, "one ;; WRITE: a.txt a");
    assert_eq!(rig.json("status")["protected"], true);
    rig.turn_in(&terminal, "two ;; RUN: rm a.txt");
    assert_eq!(rig.json("sessions")[0]["open"], true);

    terminal.send("/rename mend the roof");
    terminal.wait_for("· mend the roof");
    terminal.send("ckpt rewind 2");
    let screen = terminal.wait_for("/resume ");
    assert_eq!(rig.read("a.txt"), "a\n");
    let switch = screen.lines().find_map(|line| Some(line[line.find("/resume ")?..].trim())).unwrap();
    terminal.send(switch);
    terminal.wait_until("the new conversation", |screen| {
        !screen.contains("reply to two") && screen.contains("reply to one")
    });
    assert_eq!(rig.column("SELECT title FROM sessions"), ["mend the roof"]);
    rig.turn_in(&terminal, "three");
    assert_eq!(rig.model.last().dialogue(), ["one", "reply to one", "three"]);
    assert_eq!(rig.active_prompts(), ["one", "three"]);
    assert_eq!(rig.column("SELECT count(*) FROM sessions"), ["1"]);
}

#[test]
fn its_own_backtrack_compaction_and_fork_are_followed() {
    let rig = Rig::with(Agent::Codex);
    let terminal = rig.terminal(CODEX);
    terminal.wait_for(READY);
    rig.turn_in(&terminal, "one");
    rig.turn_in(&terminal, "two ;; RUN: touch left.txt");
    backtrack(&terminal, "two");
    rig.turn_in(&terminal, "three");
    assert_eq!(rig.active_prompts(), ["one", "three"]);
    terminal.wait_for("ckpt revert 2");

    terminal.send("/compact");
    terminal.wait_for("Context compacted");
    rig.turn_in(&terminal, "four");
    let compacted = rig.model.last();
    let parent = rig.column("SELECT id FROM sessions").remove(0);

    terminal.send("/fork");
    terminal.wait_for("forked from");
    rig.turn_in(&terminal, "five");
    let prompts = "SELECT text FROM prompts JOIN sessions s ON s.id = session_id WHERE active AND parent_id IS NOT NULL ORDER BY number";
    assert_eq!(rig.column(prompts), ["one", "three", "four", "five"]);
    terminal.send("/quit");
    terminal.wait_for("[exit 0]");

    rig.json(&format!("rewind {parent}@4 --yes"));
    assert_eq!(rig.resume(&parent, "four").dialogue(), compacted.dialogue());
    rig.json(&format!("rewind {parent}@3 --yes"));
    assert_eq!(rig.resume(&parent, "six").dialogue(), ["one", "reply to one", "six"]);
}

#[test]
fn ckpt_resume_starts_it_on_a_copy_that_it_can_backtrack_in() {
    let rig = Rig::with(Agent::Codex);
    rig.ask(&["codex"], "one ;; RUN: touch a");
    rig.resume("", "two");
    rig.resume("", "three");
    rig.json("rewind 3 --yes");
    let terminal = rig.terminal("ckpt resume -- --no-daemon");
    terminal.wait_for(READY);
    terminal.wait_for("reply to two");
    backtrack(&terminal, "two");
    rig.turn_in(&terminal, "four");
    assert_eq!(rig.model.last().dialogue(), ["one", "reply to one", "four"]);
    assert_eq!(rig.active_prompts(), ["one", "four"]);
    assert_eq!(rig.column("SELECT count(*) FROM prompts"), ["4"]);
}

#[test]
fn a_resumed_session_gets_the_sandbox_of_the_settings() {
    let rig = Rig::with(Agent::Codex);
    let escape = |label: &str| format!("{label} ;; RUN: touch inside-{label} ../outside-{label}");
    rig.ask(&["codex", "--sandbox", "danger-full-access"], &escape("one"));
    assert!(rig.exists("../outside-one"));

    rig.resume("", &escape("two"));
    assert!(rig.exists("inside-two") && !rig.exists("../outside-two"));
}

#[test]
fn an_interrupted_command_and_a_prompt_in_mid_turn_are_recorded() {
    let rig = Rig::with(Agent::Codex);
    let terminal = rig.terminal(CODEX);
    terminal.wait_for(READY);
    terminal.send("one ;; RUN: touch a; until test -e go; do sleep 0.1; done");
    terminal.wait_until("the command", |_| rig.exists("a"));
    terminal.send("two");
    rig.write("go", "");
    terminal.wait_for("reply to two");
    assert_eq!(rig.active_prompts(), ["one", "two"]);

    terminal.wait_until("the turn's end", |screen| !screen.contains("esc to interrupt"));
    terminal.send("three ;; RUN: touch b; sleep 600");
    terminal.wait_until("the command", |_| rig.exists("b"));
    terminal.press("Escape");
    terminal.wait_until("the interrupt", |_| rig.column("SELECT turn_running FROM sessions") == ["0"]);
    assert_eq!(rig.column("SELECT mid_turn FROM prompts ORDER BY number"), ["0", "1", "0"]);
    rig.json("rewind 3 --yes");
    assert!(rig.exists("a") && !rig.exists("b"));
    assert_eq!(rig.resume("", "four").dialogue(), ["one", "two", "reply to two", "four"]);
}

#[test]
fn a_session_resumes_though_its_rollout_ends_in_a_line_with_no_number() {
    let rig = Rig::with(Agent::Codex);
    rig.ask(&["codex"], "one");
    let line =
        r#"{"timestamp":"2026-03-01T10:00:00.000Z","type":"event_msg","payload":{"type":"token_count"}}"#;
    rig.sh(&format!("for rollout in ~/.codex/sessions/*/*/*/*; do echo '{line}' >> $rollout; done"));
    assert_eq!(rig.resume("", "two").dialogue(), ["one", "reply to one", "two"]);
}

#[test]
fn a_thread_that_kept_no_rollout_resumes_from_what_its_hooks_said() {
    let rig = Rig::with(Agent::Codex);
    rig.ask(&["codex", "--ephemeral"], "one ;; RUN: touch a");
    assert_eq!(rig.resume("", "two").dialogue(), ["one", "reply to one", "two"]);
}
