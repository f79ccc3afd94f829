//! What ckpt promises with any agent. Each test is written once, and runs against all three.

use crate::rig::{Agent, Rig};

#[test]
fn the_mock_drives_every_agent() {
    for agent in [Agent::Claude, Agent::Codex, Agent::Gemini] {
        let rig = Rig::new();
        rig.ask(&[agent.name()], "one ;; THINK: ;; RUN: echo a > a.txt ;; WRITE: b.txt b");
        assert_eq!((rig.read("a.txt"), rig.read("b.txt")), ("a\n".into(), "b\n".into()));
        assert_eq!(rig.model.last().dialogue(), ["one"]);
    }
    let rig = Rig::new();
    let terminal = rig.terminal("claude");
    terminal.wait_for("❯");
    terminal.send("hello");
    terminal.wait_for("reply to hello");
}
