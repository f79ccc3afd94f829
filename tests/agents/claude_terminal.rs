//! Claude Code in a terminal: the menu, `/ckpt`, and the agent's own ways back.

use serde_json::json;

use crate::rig::{Agent, Rig};
use crate::support::run;
use crate::terminal::Terminal;
use crate::writers::save_in_vim;

const CLAUDE: &str = "--permission-mode acceptEdits --allowedTools Bash";

/// What the input box starts with.
const READY: &str = "accept edits on";

fn start() -> (Rig, Terminal) {
    let rig = Rig::new();
    rig.sh("mkdir docs; echo a > docs/a; echo old > notes; echo tool > tool");
    rig.ckpt("install claude").ok();
    let claude = open(&rig, &format!("claude {CLAUDE}"));
    (rig, claude)
}

fn open(rig: &Rig, line: &str) -> Terminal {
    let claude = rig.terminal(line);
    claude.wait_for(READY);
    claude
}

/// Sends a prompt, and waits until ckpt has seen the end of its turn.
#[track_caller]
fn ask(rig: &Rig, claude: &Terminal, prompt: &str) {
    claude.send(prompt);
    finish(rig, claude, prompt.split(" ;; ").next().unwrap());
}

#[track_caller]
fn finish(rig: &Rig, claude: &Terminal, label: &str) {
    claude.wait_for(&format!("reply to {label}"));
    claude.wait_until("the turn's end", |_| rig.column("SELECT sum(turn_running) FROM sessions") == ["0"]);
}

fn quit(claude: Terminal) {
    claude.send("/exit");
    claude.wait_for("[exit 0]");
}

/// Types the `/resume` line that ckpt printed last.
fn switch(claude: &Terminal) {
    let screen = claude.wait_for("/resume ");
    claude.send(screen.lines().rfind(|line| line.trim().starts_with("/resume ")).unwrap().trim());
    claude.wait_until("the other conversation", |screen| !screen.contains("To go on from there"));
}

fn three_prompts(rig: &Rig, claude: &Terminal) {
    ask(rig, claude, "one ;; RUN: echo 1 > first");
    ask(
        rig,
        claude,
        "two ;; RUN: rm -rf docs && sed -i s/old/new/ notes && mv first moved && chmod 700 tool",
    );
    ask(rig, claude, "three");
}

#[test]
fn each_action_of_the_menu_resumes_the_right_conversation() {
    let summary = "Part of this conversation was replaced by the following summary.\n\na digest";
    let understood = "Understood. I will carry on from that summary.";
    let cases: [(&str, bool, &[&str]); 5] = [
        ("1", false, &["one", "reply to one"]),
        ("2", true, &["one", "reply to one"]),
        ("4", true, &["one", "reply to one", summary, understood]),
        ("5", true, &[summary, understood, "two", "reply to two", "three", "reply to three"]),
        ("6", true, &["one", "reply to one"]),
    ];
    for (action, files_stay, expected) in cases {
        let (rig, claude) = start();
        three_prompts(&rig, &claude);
        quit(claude);
        let menu = rig.terminal("ckpt rewind");
        // It opens at the latest turn that changed files.
        menu.wait_for("+ first");
        ["Enter", action, "Enter"].into_iter().for_each(|key| menu.press(key));
        if action != "6" {
            menu.wait_for("Go ahead?");
            menu.send("y");
        }
        menu.wait_for("Resume it in Claude Code now?");
        menu.press("Enter");
        menu.wait_for("Claude Code v");
        if expected.len() == 2 {
            menu.wait_until("the prompt in the input box", |screen| {
                screen.rsplit('❯').next().unwrap().contains("two ;; RUN: rm")
            });
            menu.press("C-u");
        }
        ask(&rig, &menu, "next");
        assert_eq!(rig.model.last().dialogue(), [expected, &["next"]].concat(), "action {action}");
        assert_eq!((rig.exists("docs/a"), rig.exists("moved")), (!files_stay, files_stay), "action {action}");
    }
}

#[test]
fn slash_commands_are_answered_without_the_model() {
    let (rig, claude) = start();
    three_prompts(&rig, &claude);
    let (requests, after) = (rig.model.requests().len(), rig.tree());
    for (command, words) in [
        ("/ckpt", "5 files"),
        ("/ckpt diff 2", "+new"),
        ("/ckpt save good", "Saved checkpoint 4"),
        ("/ckpt rewind 2 --code", "Done: 4 files restored"),
        ("/ckpt undo", "`/ckpt redo` reverses this"),
        ("/ckpt rewind 99", "has no checkpoint 99"),
    ] {
        claude.send(command);
        claude.wait_for(words);
    }
    assert_eq!(rig.tree(), after);
    claude.send("/ckpt rewind 2");
    switch(&claude);
    assert_eq!(rig.model.requests().len(), requests);
    ask(&rig, &claude, "next");
    assert_eq!(rig.model.last().dialogue(), ["one", "reply to one", "next"]);
    assert_eq!((rig.read("notes"), rig.mode("tool")), ("old\n".into(), 0o644));

    claude.send("/ckpt fork-session --name other");
    switch(&claude);
    ask(&rig, &claude, "in the fork");
    assert_eq!(rig.conversation("other").iter().filter(|text| *text == "in the fork").count(), 1);
    assert_eq!(rig.column("SELECT count(*) FROM prompts WHERE text = 'in the fork'"), ["1"]);
}

#[test]
fn prompts_from_before_a_compaction_can_be_rewound_to() {
    let (rig, claude) = start();
    three_prompts(&rig, &claude);
    claude.send("/compact");
    claude.wait_for("Compacted");
    ask(&rig, &claude, "four");
    let compacted: Vec<String> = rig.model.last().dialogue().into_iter().map(String::from).collect();
    ask(&rig, &claude, "five");
    assert_eq!(
        rig.column("SELECT number FROM prompts WHERE active ORDER BY number"),
        ["1", "2", "3", "4", "5"]
    );

    claude.send("/ckpt rewind 5");
    switch(&claude);
    ask(&rig, &claude, "after");
    let request = rig.model.last();
    let shown = request.dialogue();
    assert_eq!(
        (shown[0], &shown[shown.len() - 3..]),
        (&*compacted[0], &["four", "reply to four", "after"][..])
    );
    assert!(!request.mentions("reply to one") && !request.mentions("five"), "{shown:?}");

    claude.send("/ckpt rewind 2");
    switch(&claude);
    ask(&rig, &claude, "before");
    assert_eq!(rig.model.last().dialogue(), ["one", "reply to one", "before"]);
    assert_eq!(rig.read("docs/a"), "a\n");
}

#[test]
fn prompts_typed_in_mid_turn_get_checkpoints_of_their_own() {
    let (rig, claude) = start();
    let gate = rig.beside("gate");
    claude.send(&format!(
        "one ;; RUN: touch started; until test -e {}; do sleep 0.1; done; touch ended",
        gate.display()
    ));
    claude.wait_until("the call", |_| rig.exists("started"));
    claude.send("inside");
    claude.wait_until("its checkpoint", |_| rig.column("SELECT count(*) FROM prompts") == ["2"]);
    rig.write(&gate, "");
    claude.wait_until("the turn's end", |_| rig.column("SELECT sum(turn_running) FROM sessions") == ["0"]);

    claude.send("slow ;; SLEEP: 4");
    claude.wait_until("its checkpoint", |_| rig.column("SELECT count(*) FROM prompts") == ["3"]);
    claude.send("queued ;; RUN: touch late");
    finish(&rig, &claude, "queued");
    quit(claude);
    let log = rig.json("log");
    let flags: Vec<_> = log.as_array().unwrap().iter().map(|turn| turn["mid_turn"] == true).collect();
    assert_eq!(flags, [false, true, false, false]);
    assert_eq!(rig.column("SELECT prompt_number FROM file_changes WHERE path = 'late'"), ["4"]);

    rig.ckpt("rewind 4 --yes").ok();
    assert!(rig.exists("ended") && !rig.exists("late"));
    let claude = open(&rig, &format!("ckpt resume -- {CLAUDE}"));
    claude.press("C-u");
    ask(&rig, &claude, "next");
    let request = rig.model.last();
    assert!(
        request.mentions("inside") && request.mentions("reply to slow") && !request.mentions("touch late")
    );
}

#[test]
fn the_agents_own_rewind_is_followed_and_its_leftovers_are_reported() {
    let (rig, claude) = start();
    three_prompts(&rig, &claude);
    claude.send("/rewind");
    claude.wait_for("Restore the code and/or conversation");
    ["Up", "Up", "Enter"].into_iter().for_each(|key| claude.press(key));
    claude.wait_for("Restore conversation");
    claude.press("Enter");
    claude.wait_until("the rewind", |screen| !screen.contains("reply to two"));
    claude.press("C-u");
    // The prompt reaches the transcript a moment after it is sent, which an instant answer would outrun.
    ask(&rig, &claude, "instead ;; SLEEP: 1 ;; RUN: touch new");
    claude.wait_for("PreToolUse:Bash says: ckpt: the conversation was rewound");
    assert_eq!(rig.column("SELECT number FROM prompts WHERE active ORDER BY number"), ["1", "4"]);
    claude.send("/ckpt revert 2");
    claude.wait_for("Done:");
    assert!(rig.exists("docs/a") && rig.exists("new"));
}

#[test]
fn the_agents_own_forks_and_clear_start_sessions_of_their_own() {
    let (rig, claude) = start();
    ask(&rig, &claude, "one ;; RUN: touch first");
    let original = rig.column("SELECT id FROM sessions").remove(0);
    let key = rig.column("SELECT key FROM transcripts").remove(0);
    claude.send("/branch");
    claude.wait_for("Branched");
    ask(&rig, &claude, "branched");
    claude.send("/clear");
    claude.wait_until("an empty screen", |screen| !screen.contains("reply to branched"));
    ask(&rig, &claude, "cleared");
    quit(claude);
    let claude = open(&rig, &format!("claude --resume {key} --fork-session {CLAUDE}"));
    ask(&rig, &claude, "forked");
    quit(claude);
    rig.ask(&["claude", "--resume", &key, "--fork-session"], "headless");

    rig.ckpt("sql 'SELECT 1'").ok();
    let sessions = rig.column(&format!(
        "SELECT (parent_id IS '{original}') || (SELECT group_concat(' ' || number || ':' || substr(text, 1, 3), '')
                                                FROM prompts WHERE session_id = id AND active)
         FROM sessions ORDER BY rowid"
    ));
    assert_eq!(sessions, ["0 1:one", "1 1:one 2:bra", "0 1:cle", "1 1:one 2:for", "1 1:one 2:hea"]);
}

#[test]
fn a_subagents_changes_and_an_interrupted_calls_are_the_sessions() {
    let (rig, claude) = start();
    rig.write("mine", "old\n");
    let before = rig.tree();
    claude.send(r#"one ;; TOOL: Agent {"description": "task", "prompt": "sub ;;; RUN: rm notes"}"#);
    claude.wait_until("the subagent's call", |_| {
        rig.exists(rig.store().join("ckpt.db")) && !rig.exists("notes")
    });
    claude.wait_for("finished");
    claude.wait_until("the turn's end", |_| rig.column("SELECT sum(turn_running) FROM sessions") == ["0"]);
    claude.send("two ;; RUN: touch half; sleep 600");
    claude.wait_until("the call", |_| rig.exists("half"));
    claude.press("Escape");
    claude.wait_for("Interrupted");
    claude.wait_until("the turn's end", |_| rig.column("SELECT sum(turn_running) FROM sessions") == ["0"]);
    // The watcher is told to overlook the test's own process, so a real editor has to do it.
    save_in_vim(&rig);
    assert_eq!(rig.column("SELECT count(*) FROM prompts"), ["2"]);
    rig.ckpt("rewind 1 --code --yes").ok();
    assert_eq!(rig.read("mine"), "old\nsaved\n");
    rig.write("mine", "old\n");
    assert_eq!(rig.tree(), before);
}

#[test]
fn edits_made_while_a_permission_dialog_waits_are_kept() {
    let rig = Rig::new();
    rig.ckpt("install claude").ok();
    let claude = rig.terminal("claude --permission-mode default");
    claude.wait_for("Claude Code v");
    for (label, key) in [("allowed", "Enter"), ("refused", "Escape")] {
        claude.send(&format!("{label} ;; RUN: touch {label}"));
        claude.wait_for("Do you want to proceed?");
        rig.sh(&format!("touch mine-{label}; sleep 1.5"));
        claude.press(key);
        claude
            .wait_until("the turn's end", |_| rig.column("SELECT sum(turn_running) FROM sessions") == ["0"]);
    }
    assert!(rig.exists("allowed"));
    rig.ckpt("rewind 1 --yes").ok();
    assert_eq!(rig.sh("ls"), "mine-allowed\nmine-refused\n");
}

#[test]
fn the_title_stays_through_a_rewind() {
    let (rig, claude) = start();
    three_prompts(&rig, &claude);
    claude.send("/rename mend the roof");
    claude.wait_for("enamed");
    claude.send("/ckpt rewind last");
    switch(&claude);
    claude.wait_for("─ mend the roof ─");
}

#[test]
fn a_large_result_can_be_read_after_the_agent_deleted_it() {
    let rig = Rig::with(Agent::Claude);
    rig.ask(&["claude"], "one ;; RUN: seq 50000");
    rig.sh("rm -r ~/.claude/projects/*/*/tool-results");
    let request = rig.resume("", "two");
    let (_, rest) = request.texts("result")[0].split_once("saved to: ").unwrap();
    let (path, _) = rest.split_once("\\n").unwrap();
    assert_eq!(rig.read(path), rig.sh("seq 50000"));
}

#[test]
fn a_prompt_from_an_editor_is_what_was_typed() {
    let rig = Rig::with(Agent::Claude);
    let context = "<ide_opened_file>The user opened the file a.rs in the IDE.</ide_opened_file>";
    let send = |session: &[String], text: &str| {
        let content = json!([{"type": "text", "text": context}, {"type": "text", "text": text}]);
        let message = json!({"type": "user", "message": {"role": "user", "content": content}});
        let formats = ["-p", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"];
        let mut claude = rig.program("claude");
        run(claude.args(session).args(formats).args(["--allowedTools", "Bash"]), format!("{message}\n")).ok();
    };
    send(&[], "one ;; RUN: touch a");
    assert_eq!(rig.active_prompts(), ["one"]);
    send(&rig.resume_command("")[1..], "/ckpt rewind 1 --code");
    assert!(!rig.exists("a"));
    rig.json("fork-session --name copy");
    assert!(rig.resume("copy", "two").mentions(context));
}

#[test]
fn a_session_that_is_open_twice_has_two_whole_branches() {
    let (rig, claude) = start();
    ask(&rig, &claude, "one");
    quit(claude);
    let key = rig.column("SELECT key FROM transcripts").remove(0);
    let [left, right] = [(); 2].map(|()| open(&rig, &format!("claude --resume {key} {CLAUDE}")));
    left.send("left ;; SLEEP: 2 ;; WRITE: left.txt l");
    right.send("right ;; WRITE: right.txt r");
    for (copy, label) in [(left, "left"), (right, "right")] {
        let screen = copy.wait_for(&format!("reply to {label}"));
        assert!(!screen.contains("was rewound"), "{screen}");
        quit(copy);
    }
    assert_eq!(
        rig.column("SELECT prompt_number || path FROM file_changes WHERE source = 'agent' ORDER BY path"),
        ["2left.txt", "3right.txt"]
    );
    let last_reply = rig.conversation(&key).pop().unwrap();
    assert_eq!(rig.resume(&key, "next").dialogue()[3], last_reply);
    for (turn, label) in [(2, "left"), (3, "right")] {
        rig.json(&format!("fork-session {key} --at {turn}.end --name {label}"));
        let reply = format!("reply to {label}");
        assert_eq!(rig.resume(label, "next").dialogue(), ["one", "reply to one", label, &reply, "next"]);
    }
}

#[test]
fn a_project_that_it_deletes_whole_comes_back_by_one_plain_command() {
    let (rig, claude) = start();
    let elsewhere = rig.at("../elsewhere");
    let before = rig.tree();
    ask(&rig, &claude, &format!("one ;; RUN: find {} -delete", rig.dir.display()));
    claude.wait_for("is gone");
    assert!(!rig.dir.exists());

    let shell = elsewhere.terminal(&format!("ckpt -C {} rewind last", rig.dir.display()));
    shell.wait_for("Go ahead?");
    shell.send("y");
    shell.wait_for("[exit 0]");
    assert_eq!(rig.tree(), before);
}

#[test]
fn a_call_that_is_refused_ends_as_failed_and_no_hook_shows_on_the_screen() {
    let rig = Rig::with(Agent::Claude);
    rig.write(".claude/settings.json", r#"{"permissions": {"deny": ["Bash(touch:*)"]}}"#);
    let terminal = open(&rig, &format!("claude {CLAUDE}"));
    rig.turn_in(&terminal, "denied ;; RUN: touch made");
    terminal
        .wait_until("the call has ended", |_| rig.column("SELECT count(*) FROM steps WHERE failed") == ["1"]);
    rig.turn_in(&terminal, "next");
    assert!(!terminal.screen().contains("PostToolBatch"), "{}", terminal.screen());
    assert!(!rig.model.last().mentions("PostToolBatch") && !rig.exists("made"));
}
