//! `ckpt log`, ranges of turns in `ckpt show`, and how sessions and commands are named.

mod ranges;
mod workspaces;

use serde_json::{Value, json};

use crate::claude::Claude;
use crate::support::{Project, run};

/// Asserts that `text` has each of `parts`, in this order.
#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    let mut rest = text;
    for part in parts {
        rest = rest.split_once(part).unwrap_or_else(|| panic!("no {part:?} in its place in:\n{text}")).1;
    }
}

/// A word or two for each event of a timeline.
fn briefly(events: &Value) -> Vec<&str> {
    let events = events.as_array().unwrap().iter();
    events
        .filter_map(|event| ["subject", "text", "before", "name"].iter().find_map(|key| event[key].as_str()))
        .collect()
}

/// Sends one event of a harness at a time of 2031-03-04, in UTC.
fn record_at(project: &Project, time: &str, event: Value) {
    run(project.command("record").env("CKPT_NOW", format!("2031-03-04T{time}:00Z")), event.to_string()).ok();
}

fn turn_at(project: &Project, time: &str, session: &str, text: &str, script: &str) {
    record_at(project, time, json!({"event": "prompt", "session": session, "text": text}));
    record_at(project, time, json!({"event": "tool_start", "session": session, "id": text, "name": "shell"}));
    project.sh(script);
    record_at(project, time, json!({"event": "tool_end", "session": session, "id": text}));
    record_at(project, time, json!({"event": "turn_end", "session": session}));
}

#[test]
fn the_log_opens_at_the_latest_turn_and_explains_its_gaps() {
    let project = Project::new();
    for text in ["first", "second", "third"] {
        project.turn("s", text, &format!("touch {text}.txt"));
    }
    project.ckpt("rewind 2 --yes").ok();
    project.turn("s", "fifth", "touch fifth.txt");
    let log = project.ckpt("log").ok().stdout;
    assert_in_order(&log, &["5  fifth", "4-2  (rewind 2, 2 abandoned prompts)", "1  first"]);
    assert_in_order(
        &project.ckpt("log --abandoned").ok().stdout,
        &["fifth", "before rewind 2", "third", "second"],
    );
    assert_eq!(briefly(&project.json("log")), ["first", "fifth"]);
    assert!(!project.ckpt("log -n 1").ok().says("1 earlier checkpoint").stdout.contains("first"));
}

#[test]
fn one_timeline_has_every_session_with_commits_failures_and_rewinds() {
    let project = Project::new();
    project.git_init();
    project.turn(
        "a",
        "write it",
        "echo 1 > f; git add f; git commit -qm 'Add f'; git commit -q --allow-empty -m Again",
    );
    project.prompt("b", "test it");
    project.record(&[
        json!({"event": "tool_start", "session": "b", "id": "t", "name": "shell", "input": {"command": "make check"}}),
        json!({"event": "tool_end", "session": "b", "id": "t", "failed": true}),
    ]);
    project.reply("b", "it fails");
    project.sh("git commit -q --allow-empty -m 'Mine \x1b[2J'");
    project.turn("a", "break it", "echo 2 > f");
    project.ckpt("rewind a@2 --yes").ok();
    project.ckpt("fork a").ok();
    project.at("../other").turn("c", "elsewhere", "true");

    let events = project.json("log --all");
    let mut seen = briefly(&events);
    // The commit that made the repository may fall into the first session's second.
    seen.retain(|text| *text != "start");
    assert_eq!(seen, ["write it", "Add f", "Again", "test it", "Mine \x1b[2J", "break it", "rewind 2"]);
    let log = project.ckpt("log --all").ok().stdout;
    let parts = [
        "rewind 2",
        "break it",
        "abandoned",
        "commit: Mine",
        "test it",
        "1.1 failed: shell: make check",
        "Add f",
    ];
    assert_in_order(&log, &parts);
    assert!(!log.contains('\x1b'), "{log}");
    assert_eq!(briefly(&project.json("log --all -n 2")), ["break it", "rewind 2"]);
    assert!(!briefly(&project.json("log a --since 1h")).contains(&"test it"));
}

#[test]
#[cfg_attr(windows, ignore = "needs TZ")]
fn the_morning_is_found_by_the_clock_and_its_hint_shows_only_the_agents_changes() {
    let project = Project::new();
    project.write("f", "a\nb\nc\nd\ne\n");
    turn_at(&project, "01:00", "s", "night", "touch night");
    turn_at(&project, "09:00", "s", "early", "sed -i s/a/early/ f");
    project.sh("sed -i s/c/mine/ f");
    turn_at(&project, "11:00", "s", "late", "sed -i s/^e$/late/ f");
    turn_at(&project, "14:00", "s", "afternoon", "touch afternoon");
    let at_three = |line: &str, zone: &str| {
        run(project.command(line).env("CKPT_NOW", "2031-03-04T15:00:00Z").env("TZ", zone), "").ok()
    };
    let listed = |options: &str, zone: &str| {
        briefly(&at_three(&format!("log --json {options}"), zone).json()).join(" ")
    };
    assert_eq!(listed("--since 5h", "UTC0"), "late afternoon");
    assert_eq!(listed("--since today", "UTC0"), "night early late afternoon");
    assert_eq!(listed("--since today", "EST5"), "early late afternoon");
    assert_eq!(listed("--until '2031-03-04 10:00'", "UTC0"), "night early");
    assert_eq!(listed("--until yesterday", "UTC0"), "");

    let log =
        at_three("log --since 6:00 --until 12:00", "UTC0").says("Tuesday 2031-03-04").says("09:00").stdout;
    let hint = log.lines().last().unwrap().split('`').nth(1).unwrap().strip_prefix("ckpt ").unwrap();
    let shown = project.ckpt(hint).ok().says("+early").says("+late").stdout;
    assert!(["mine", "night", "afternoon"].iter().all(|other| !shown.contains(other)), "{shown}");
}

#[test]
fn a_turn_that_went_on_into_the_period_is_listed() {
    let project = Project::new();
    record_at(&project, "08:00", json!({"event": "prompt", "session": "s", "text": "long"}));
    record_at(&project, "10:00", json!({"event": "tool_start", "session": "s", "id": "t", "name": "shell"}));
    assert_eq!(briefly(&project.json("log --since 2031-03-04T09:00:00Z")), ["long"]);
    project.ckpt("log --since 2031-03-04T11:00:00Z").ok().says("Nothing was recorded");
}

#[test]
fn todays_work_can_be_seen_at_an_agents_prompt() {
    let project = Project::new();
    project.turn("other", "on the side", "touch side");
    let claude = Claude::new(&project);
    claude.turn("make it", "echo made > a");
    let typed = |line: &str| claude.submit(line).json()["reason"].as_str().unwrap().to_owned();
    assert!(typed("/ckpt --help").contains("log --since today"));
    let log = typed("/ckpt log --since 1h");
    assert_in_order(&log, &["make it", "on the side"]);
    assert!(typed(log.split('`').nth(1).unwrap()).contains("+made"), "{log}");
    assert!(typed("/ckpt restore").contains("'rewind'"));
}

#[test]
fn a_session_shows_the_title_that_its_agent_gave_it() {
    let project = Project::new();
    let claude = Claude::new(&project);
    claude.turn("please look", "true");
    claude.append(format!("{}\n", json!({"type": "ai-title", "aiTitle": "Fix the \x1b[2Jparser"})));
    claude.turn("go on", "true");
    for line in ["log", "sessions"] {
        assert!(!project.ckpt(line).ok().says("Fix the ").stdout.contains('\x1b'));
    }
    assert_eq!(project.json("sessions")[0]["first_prompt"], "please look");

    let hook = json!({"hook_event_name": "UserPromptSubmit", "session_id": "t1", "cwd": project.dir, "prompt": "hi"});
    run(&mut project.command("hook codex"), hook.to_string()).ok();
    let named = |name: &str| format!("{}\n", json!({"id": "t1", "thread_name": name}));
    project.write(project.home.join(".codex/session_index.jsonl"), named("Old name") + &named("Greeting"));
    assert_eq!(project.json("sessions")[0]["title"], "Greeting");
}

#[test]
fn fork_is_short_for_fork_session_and_names_what_is_lacking() {
    let project = Project::new();
    project.sh("echo node_modules > .gitignore; mkdir node_modules; touch node_modules/x; git init -q");
    project.turn("s", "one", "echo new > a");
    project.ckpt("fork --into ../copy").ok().says("It lacks .git").says("again there: node_modules");
    assert_eq!(project.read("../copy/a"), "new\n");
}

#[test]
fn an_unknown_command_gets_the_one_that_does_its_job_and_is_never_echoed_raw() {
    let project = Project::new();
    for (typed, meant, misleading) in [("restore", "'rewind'", "redo"), ("merge", "'pick'", "forget")] {
        let output = project.ckpt(typed).says(meant);
        assert!(output.code == Some(2) && !output.stderr.contains(misleading), "{output:?}");
    }
    project.ckpt("rewnid").says("'rewind'");
    for words in [&["x\x1b]0;title\x07"][..], &["log", "--x\x1b[2J"], &["log", "--since", "\x1b[2J\u{9b}"]] {
        let output = run(project.command("").args(words).env("CLICOLOR_FORCE", "1"), "");
        assert!(output.code == Some(2) && !output.stderr.contains(['\x1b', '\x07', '\u{9b}']), "{output:?}");
    }
}
