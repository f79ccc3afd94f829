//! Gemini CLI's own screen: its rewind and compression, and ckpt at its prompt.

use crate::rig::{Agent, Rig};

const READY: &str = "Type your message";

#[test]
fn a_rewind_at_its_prompt_goes_on_by_ckpt_resume() {
    let rig = Rig::with(Agent::Gemini);
    rig.write("notes.txt", "remember\n");
    let terminal = rig.terminal("gemini --yolo");
    terminal.wait_for(READY);
    rig.turn_in(&terminal, "one ;; WRITE: a.txt a");
    rig.turn_in(&terminal, "two ;; RUN: rm a.txt");
    assert_eq!(rig.json("sessions")[0]["open"], true);
    terminal.send("ckpt rewind 2");
    terminal.wait_for("ckpt resume");
    assert_eq!(rig.read("a.txt"), "a\n");
    terminal.send("/quit");
    terminal.wait_for("[exit 0]");

    let terminal = rig.terminal("ckpt resume");
    terminal.wait_for(READY);
    terminal.wait_for("reply to one");
    terminal.send("read @notes.txt please");
    terminal.wait_for("End of content");
    rig.turn_in(&terminal, "four");
    assert!(!rig.model.last().mentions("rm a.txt"));
    assert_eq!(rig.active_prompts(), ["one", "read @notes.txt please", "four"]);
}

#[test]
fn its_own_rewind_and_compression_are_followed() {
    let rig = Rig::with(Agent::Gemini);
    let terminal = rig.terminal("gemini --yolo");
    terminal.wait_for(READY);
    rig.turn_in(&terminal, "one");
    rig.turn_in(&terminal, "two ;; RUN: touch left.txt");
    terminal.send("/rewind");
    terminal.wait_for("Stay at current position");
    terminal.press("Up");
    terminal.press("Enter");
    terminal.wait_for("Rewind conversation");
    terminal.press("Enter");
    terminal.wait_until("the rewind", |screen| {
        !screen.contains("reply to two") && !screen.contains("Rewind conversation")
    });
    terminal.press("C-u");
    rig.turn_in(&terminal, "three");
    assert_eq!(rig.active_prompts(), ["one", "three"]);
    terminal.wait_for("ckpt revert 2");

    rig.turn_in(&terminal, "four ;; RUN: seq 3000");
    rig.turn_in(&terminal, "five");
    terminal.send("/compress");
    terminal.wait_for("compressed");
    rig.turn_in(&terminal, "six");
    let compressed = rig.model.last();
    assert!(compressed.dialogue()[0].contains("<state_snapshot>"));
    assert_eq!(rig.active_prompts(), ["one", "three", "four", "five", "six"]);
    terminal.send("/quit");
    terminal.wait_for("[exit 0]");

    rig.json("rewind 6 --yes");
    assert_eq!(rig.resume("", "six").dialogue(), compressed.dialogue());
    rig.json("rewind 3 --yes");
    assert_eq!(rig.resume("", "seven").dialogue(), ["one", "reply to one", "seven"]);
}

#[test]
fn a_prompt_that_it_would_forget_survives_a_resume() {
    let rig = Rig::with(Agent::Gemini);
    rig.ask(&["gemini"], "/srv/app is broken");
    assert!(rig.resume("", "two").dialogue()[0].ends_with("/srv/app is broken"));
    assert_eq!(rig.active_prompts(), ["/srv/app is broken", "two"]);
}
