//! Codex, played by its hooks' payloads and by rollouts written here.

mod resuming;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::{Output, Project, run};

const THREAD: &str = "aaaaaaaa-0000-4000-8000-000000000001";
const OTHER: &str = "bbbbbbbb-0000-4000-8000-000000000002";

fn line(kind: &str, payload: Value) -> String {
    format!("{}\n", json!({"timestamp": "2026-03-01T10:00:00.000Z", "type": kind, "payload": payload}))
}

fn header(project: &Project, id: &str, base: Option<(&str, usize)>) -> String {
    let base = base.map(|(id, end)| json!({"thread_id": id, "end_byte_offset": end}));
    line("session_meta", json!({"id": id, "cwd": project.dir, "source": "cli", "history_base": base}))
}

fn message(role: &str, text: &str) -> Value {
    json!({"type": "message", "role": role, "content": [{"type": "input_text", "text": text}]})
}

fn started(turn: &str) -> String {
    line("event_msg", json!({"type": "task_started", "turn_id": turn}))
}

fn echo(prompt: &str) -> String {
    line("event_msg", json!({"type": "user_message", "message": prompt}))
}

fn turn(prompt: &str) -> String {
    let said = |role, text| line("response_item", message(role, text));
    [started(prompt), said("user", prompt), echo(prompt), said("assistant", &format!("did {prompt}"))]
        .concat()
}

/// Writes a rollout. `name` is the minute, then the ids.
fn rollout(project: &Project, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let path = project.home.join(format!(".codex/sessions/2026/03/01/rollout-2026-03-01T10-{name}"));
    project.write(&path, content);
    path
}

fn hook(project: &Project, event: &str, mut payload: Value) -> Output {
    for (name, value) in
        [("hook_event_name", json!(event)), ("session_id", json!(THREAD)), ("cwd", json!(project.dir))]
    {
        payload[name] = value;
    }
    run(&mut project.command("hook codex"), payload.to_string()).ok()
}

fn prompts(project: &Project) -> Vec<String> {
    project.column("SELECT text || iif(active, '', ' (dropped)') FROM prompts ORDER BY number")
}

/// The rollout that `ckpt resume` hands to Codex.
fn resumed(project: &Project, session: &str) -> String {
    let id = project.json(&format!("resume {session} --agent codex"))["agent_session"].take();
    project.sh(&format!("cat ~/.codex/sessions/*/*/*/*{id}.jsonl"))
}

#[test]
fn install_and_uninstall_leave_the_users_hooks_byte_for_byte() {
    let theirs = r#"{"hooks":[{"type":"command","command":"notify"}]}"#;
    for before in [
        "{}".to_owned(),
        String::new(),
        "\n".to_owned(),
        "{ \"hooks\": { } }\n".to_owned(),
        // These are laid out as ckpt lays out its own.
        "{\n}".to_owned(),
        "{\n}\n".to_owned(),
        "{\n  \"hooks\": {\n  }\n}\n".to_owned(),
        "{\n  \"description\": \"mine\",\n  \"hooks\": {\n  }\n}\n".to_owned(),
        r#"{"description":"größe","hooks":{"Stop":[]}}"#.to_owned(),
        format!(
            "{{\r\n\t\"hooks\": {{\r\n\t\t\"Stop\": [ {theirs} ],\r\n\t\t\"PreCompact\": [{theirs}]\r\n\t}}\r\n}}\r\n"
        ),
    ] {
        let project = Project::new();
        let path = project.home.join(".codex/hooks.json");
        project.write(&path, &before);
        project.ckpt("install codex").ok();
        let installed = project.read(&path);
        let stop = serde_json::from_str::<Value>(&installed).unwrap()["hooks"]["Stop"].take();
        assert_eq!(stop.as_array().unwrap().len(), 1 + usize::from(before.contains("notify")));
        assert!(stop.as_array().unwrap().last().unwrap().to_string().contains("hook codex"));
        project.ckpt("install codex").ok();
        assert_eq!(project.read(&path), installed);
        project.ckpt("uninstall codex").ok();
        assert_eq!(project.read(&path), before);
    }
}

#[test]
fn another_programs_hook_command_is_not_taken_for_ckpts() {
    let project = Project::new();
    let path = project.home.join(".codex/hooks.json");
    let theirs = json!([{"hooks": [{"type": "command", "command": "other hook codex"}]}]);
    let before = json!({"hooks": {"UserPromptSubmit": theirs, "PreToolUse": theirs}}).to_string();
    project.write(&path, &before);
    project.ckpt("uninstall codex").ok().says("had no hooks of ckpt");
    project.ckpt("install codex").ok();
    assert_eq!(project.read(&path).matches("other hook codex").count(), 2);
    project.ckpt("uninstall codex").ok();
    assert_eq!(project.read(&path), before);
}

#[test]
fn install_never_approves_its_own_hooks() {
    let project = Project::new();
    project.ckpt("install codex").ok().says("once you have approved them");
    assert_eq!(project.sh("ls -A ~/.codex"), "hooks.json\n");
    project.ckpt("status").says("Hooks need review");
    project.ckpt("uninstall codex").ok();
    assert_eq!(project.sh("ls -A ~/.codex"), "");
}

#[test]
#[cfg_attr(windows, ignore = "needs hooks for a POSIX shell")]
fn a_later_hook_of_the_users_keeps_its_place() {
    let project = Project::new();
    let path = project.home.join(".codex/hooks.json");
    let group = |command: &str| json!({"hooks": [{"type": "command", "command": command}]});
    let stop = || serde_json::from_str::<Value>(&project.read(&path)).unwrap()["hooks"]["Stop"].take();
    project.write(
        &path,
        json!({"hooks": {"Stop": [group("/gone/ckpt hook codex"), group("notify")]}}).to_string(),
    );

    project.ckpt("install codex").ok();
    assert_eq!(
        stop(),
        json!([group(&format!("{} hook codex", env!("CARGO_BIN_EXE_ckpt"))), group("notify")])
    );
    project.ckpt("uninstall codex").ok();
    assert_eq!(stop(), json!([{"hooks": []}, group("notify")]));
}

#[test]
fn a_hooks_file_that_codex_cannot_read_is_left_alone() {
    for before in ["{\"hooks\": ", "// mine\n{}", "\u{feff}{}", "{\"hooks\": []}"] {
        let project = Project::new();
        let path = project.home.join(".codex/hooks.json");
        project.write(&path, before);
        project.ckpt("install codex").fails("hooks.json is not a hooks file");
        assert_eq!(project.read(&path), before);
    }
}

#[test]
fn a_patch_owns_only_the_files_that_it_names() {
    let project = Project::new();
    project.sh("echo old > from.txt");
    hook(&project, "UserPromptSubmit", json!({"prompt": "move it", "turn_id": "t"}));
    let patch =
        "*** Begin Patch\n*** Update File: from.txt\n*** Move to: to.txt\n@@\n-old\n+new\n*** End Patch";
    let call = json!({"tool_name": "apply_patch", "tool_use_id": "c", "tool_input": {"command": patch}, "turn_id": "t"});
    hook(&project, "PreToolUse", call.clone());
    project.sh("rm from.txt; echo new > to.txt; echo mine > notes.txt");
    hook(&project, "PostToolUse", call);
    assert_eq!(hook(&project, "Stop", json!({"last_assistant_message": "moved"})).stdout, "");

    assert_eq!(project.conversation(THREAD)[..2], ["move it", "moved"]);
    project.json("rewind 1 --yes");
    assert_eq!(project.sh("ls; cat from.txt"), "from.txt\nnotes.txt\nold\n");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs the watcher")]
fn a_subagents_prompt_is_no_prompt_but_its_changes_are_the_sessions() {
    let project = Project::new();
    let own = rollout(&project, &format!("00-00-{THREAD}.jsonl"), header(&project, THREAD, None));
    let meta = json!({"id": OTHER, "cwd": project.dir, "source": {"subagent": {}}});
    let child =
        rollout(&project, &format!("01-00-{OTHER}.jsonl"), line("session_meta", meta) + &turn("errand"));
    hook(&project, "UserPromptSubmit", json!({"prompt": "delegate", "transcript_path": own}));
    let in_child = json!({"agent_id": OTHER, "transcript_path": child, "prompt": "errand", "tool_name": "Bash", "tool_use_id": "c"});
    hook(&project, "UserPromptSubmit", in_child.clone());
    hook(&project, "PreToolUse", in_child.clone());
    project.write("made.txt", "");
    hook(&project, "PostToolUse", in_child);
    project.json("import");

    assert_eq!(prompts(&project), ["delegate"]);
    assert_eq!(project.column("SELECT source || ' ' || path FROM file_changes"), ["agent made.txt"]);
}

#[test]
fn chained_and_compressed_rollouts_are_one_conversation() {
    let project = Project::new();
    // The long line makes the base span several batches.
    let kept = header(&project, THREAD, None)
        + &turn("one")
        + &line("world_state", json!("x".repeat(3 << 20)))
        + &turn("two");
    let packed = zstd::encode_all((kept.clone() + &turn("three")).as_bytes(), 1).unwrap();
    rollout(&project, &format!("00-00-{THREAD}.jsonl.zst"), packed);
    let backtracked = header(&project, THREAD, Some((THREAD, kept.len()))) + &turn("four");
    rollout(&project, &format!("01-00-{THREAD}_{OTHER}.jsonl"), &backtracked);

    for _ in 0..2 {
        project.json("import");
        assert_eq!(prompts(&project), ["one", "two", "three (dropped)", "four"]);
    }
    let fork = "cccccccc-0000-4000-8000-000000000003";
    let forked = header(&project, fork, Some((OTHER, backtracked.len()))) + &turn("five");
    project.json(&format!("import {}", rollout(&project, &format!("02-00-{fork}.jsonl"), forked).display()));
    assert_eq!(
        project.conversation(fork),
        ["one", "did one", "two", "did two", "four", "did four", "five", "did five"]
    );
}

#[test]
fn a_rollout_whose_base_is_gone_or_is_itself_gives_what_it_holds() {
    for base in [OTHER, THREAD] {
        let project = Project::new();
        rollout(
            &project,
            &format!("00-00-{THREAD}.jsonl"),
            header(&project, THREAD, Some((base, 500))) + &turn("late"),
        );
        assert_eq!(project.json("import")["skipped_lines"], 1);
        assert_eq!(prompts(&project), ["late"]);
    }
}

#[test]
fn an_old_releases_rollback_drops_its_turns() {
    let project = Project::new();
    let back = |turns: u32| line("event_msg", json!({"type": "thread_rolled_back", "num_turns": turns}));
    let lines = [
        header(&project, THREAD, None),
        turn("one"),
        turn("two"),
        turn("three"),
        back(2),
        turn("four"),
        back(1),
        turn("five"),
    ];
    rollout(&project, &format!("00-00-{THREAD}.jsonl"), lines.concat());
    project.json("import");
    assert_eq!(prompts(&project), ["one", "two (dropped)", "three (dropped)", "four (dropped)", "five"]);
}

#[test]
fn the_first_releases_bare_lines_keep_a_repeated_prompt() {
    let project = Project::new();
    let (again, answer) = (message("user", "go on"), message("assistant", "ok"));
    let lines = [
        &json!({"id": THREAD, "instructions": null}),
        &json!({"record_type": "state"}),
        &again,
        &answer,
        &again,
        &answer,
    ];
    rollout(&project, &format!("00-00-{THREAD}.jsonl"), lines.map(|line| format!("{line}\r\n")).concat());
    project.json("import");
    assert_eq!(project.conversation(THREAD), ["go on", "ok", "go on", "ok"]);
}

#[test]
fn torn_lines_lose_no_prompt() {
    let project = Project::new();
    let torn = &line("response_item", message("user", "two"))[..70];
    let lines = [
        header(&project, THREAD, None),
        turn("one"),
        started("two") + torn + "\n" + &echo("two"),
        started("three") + torn + &line("response_item", message("user", "three")),
        line("of_a_later_release", json!({})) + torn,
    ];
    rollout(&project, &format!("00-00-{THREAD}.jsonl"), lines.concat());
    assert_eq!(project.json("import")["skipped_lines"], 2);
    assert_eq!(prompts(&project), ["one", "two", "three"]);
}

#[test]
fn a_copy_holds_nothing_of_the_old_folder_or_sandbox() {
    let project = Project::new();
    project.write(project.home.join(".codex/config.toml"), "model_provider = \"local\"\n");
    let context = message("user", "<environment_context><cwd>/old/place</cwd></environment_context>");
    let rules = message("developer", "<permissions instructions>danger-full-access");
    let lines = [
        header(&project, THREAD, None),
        line("turn_context", json!({"cwd": "/old/place", "sandbox_policy": {"type": "danger-full-access"}})),
        turn("one"),
        line(
            "compacted",
            json!({"message": "so far", "replacement_history": [rules, context, message("user", "so far")]}),
        ),
        line("response_item", rules),
        line("response_item", context),
        line("event_msg", json!({"type": "token_count", "info": {}})),
        turn("two"),
    ];
    let path = rollout(&project, &format!("00-00-{THREAD}.jsonl"), lines.concat());
    project.json("import");

    let copy = resumed(&project, THREAD);
    assert!(copy.contains("so far") && copy.contains("did two"));
    assert!(
        ["/old/place", "danger-full-access", "token_count", THREAD].iter().all(|old| !copy.contains(old)),
        "{copy}"
    );
    let meta = serde_json::from_str::<Value>(copy.lines().next().unwrap()).unwrap()["payload"].take();
    assert_eq!((&meta["cwd"], &meta["model_provider"]), (&json!(project.dir), &json!("local")));
    assert_eq!(fs::read_to_string(path).unwrap(), lines.concat());
}

#[test]
fn a_rollout_is_reused_only_while_it_is_the_threads_newest() {
    let project = Project::new();
    let kept = header(&project, THREAD, None) + &turn("one");
    rollout(&project, &format!("00-00-{THREAD}.jsonl"), kept.clone() + &turn("two"));
    project.json("import");
    assert_eq!(project.json("resume")["agent_session"], THREAD);

    rollout(
        &project,
        &format!("01-00-{THREAD}_{OTHER}.jsonl"),
        header(&project, THREAD, Some((THREAD, kept.len()))),
    );
    assert_ne!(project.json("resume")["agent_session"], THREAD);
}

#[test]
fn what_changes_while_it_waits_is_the_users() {
    for tool in ["collaborationwait_agent", "multi_agent_v1wait_agent", "clocksleep"] {
        let project = Project::new();
        hook(&project, "UserPromptSubmit", json!({"prompt": "wait", "turn_id": "1"}));
        let call = json!({"tool_name": tool, "tool_use_id": "c", "turn_id": "1"});
        hook(&project, "PreToolUse", call.clone());
        project.write("mine", "mine");
        hook(&project, "PostToolUse", call);
        hook(&project, "Stop", json!({"turn_id": "1"}));
        assert_eq!(project.column("SELECT source FROM changes"), ["user"], "{tool}");
    }
}
