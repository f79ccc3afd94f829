//! `forget` and `cleanup` while agents go on working.

use std::fs::File;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{SECRET, holds};
use crate::support::{Project, run};

/// Waits until `condition` holds.
fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn start(project: &Project, line: &str) -> Child {
    project.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Returns what the process printed.
#[track_caller]
fn finish(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
    assert!(output.status.success(), "{printed}");
    printed
}

/// Starts a `forget`, and returns once it waits for the scan that is taken to run in workspace 1.
#[cfg(target_os = "linux")]
fn start_behind_a_scan(project: &Project, line: &str) -> (Child, [File; 2]) {
    let paths = ["workspace-1", "content"].map(|name| project.store().join("locks").join(name));
    let locks = paths.each_ref().map(|path| File::open(path).unwrap());
    locks[0].lock().unwrap();
    locks[1].lock_shared().unwrap();
    let child = start(project, line);
    wait_until("it asks for a lock", || {
        let open = std::fs::read_dir(format!("/proc/{}/fd", child.id())).unwrap().flatten();
        let open: Vec<_> = open.filter_map(|file| std::fs::read_link(file.path()).ok()).collect();
        open.iter().any(|file| file.ends_with("locks/cleanup"))
            && open.iter().any(|file| paths.contains(file))
    });
    (child, locks)
}

#[test]
#[cfg(target_os = "linux")]
fn text_that_is_captured_after_the_plan_goes_too() {
    let project = Project::new();
    project.write("key", SECRET);
    project.turn("s", "work", "true");
    let (forgetting, scan) = start_behind_a_scan(&project, &format!("forget --text {SECRET} --yes"));
    let other = project.at("../other");
    other.write("same content", SECRET);
    other.write("new content", format!("KEY={SECRET}"));
    other.prompt("t", &format!("use {SECRET}"));
    drop(scan);
    let printed = finish(forgetting);
    assert!(!holds(&project, SECRET));
    assert!(printed.contains("3 versions of 3 files"), "{printed}");

    other.turn("t", "go on", "true");
    assert!(!holds(&project, SECRET), "neither file is captured again");
    project.ckpt("check").ok();
}

#[test]
#[cfg(target_os = "linux")]
fn a_copy_that_is_captured_after_the_plan_is_named() {
    let project = Project::new();
    project.write("key", SECRET);
    project.turn("s", "work", "true");
    let (forgetting, scan) = start_behind_a_scan(&project, "forget --path key --yes");
    project.at("../other").turn("t", "copy it", "cp ../project/key copy");
    drop(scan);
    let printed = finish(forgetting);
    assert!(
        printed.contains("the same content stays stored as") && printed.contains("other/copy"),
        "{printed}"
    );
    assert_eq!(project.column("SELECT path FROM versions WHERE blob IS NOT NULL"), ["copy"]);
}

#[test]
fn text_that_is_captured_while_the_traces_are_wiped_goes_too() {
    let project = Project::new();
    project.turn("s", SECRET, "true");
    // This keeps `forget` from ending.
    let reader = project.db();
    reader.execute_batch("BEGIN; SELECT count(*) FROM prompts").unwrap();
    let forgetting = start(&project, &format!("forget --text {SECRET} --yes"));
    wait_until("it is out of the rows", || project.column("SELECT text FROM prompts") == ["[forgotten]"]);
    project.write("late", SECRET);
    project.prompt("s", "go on");
    drop(reader);
    finish(forgetting);
    assert!(!holds(&project, SECRET));
}

#[test]
fn forget_and_cleanup_finish_beside_a_busy_agent_that_stays_protected() {
    let project = Project::new();
    for seed in 0..16 {
        project.write_noise(&format!("bulk{seed}"), 3_000_000, seed);
    }
    project.turn("old", "work", "true");
    let busy = project.at("../busy");
    busy.prompt("s", "work on");
    let mut calls = 0;
    let forget = format!("forget --text {SECRET} --yes");
    for line in [&forget, "cleanup --yes", &forget, &forget, "forget old --yes"] {
        project.prompt("old", SECRET);
        let mut upkeep = start(&project, line);
        loop {
            calls += 1;
            for event in ["tool_start", "tool_end"] {
                let event = json!({"event": event, "session": "s", "id": calls.to_string(), "name": "shell"});
                assert_eq!(run(&mut busy.command("record"), event.to_string()).ok().stderr, "");
                busy.write("count", calls.to_string());
            }
            if upkeep.try_wait().unwrap().is_some() {
                break;
            }
        }
        finish(upkeep);
    }
    assert!(!holds(&project, SECRET));
    assert_eq!(project.number("SELECT count(*) FROM steps WHERE snapshot_id IS NOT NULL"), calls);
    project.ckpt("check").ok();
}

#[test]
fn a_prompt_outwaits_the_removal_of_a_text_that_is_everywhere() {
    let project = Project::new();
    project.turn("s", "first", "true");
    let announcement = File::create(project.store().join("long-write.lock")).unwrap();
    announcement.lock().unwrap();
    let writer = project.db();
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let event = json!({"event": "prompt", "session": "s", "text": "second"}).to_string();
    let mut record = project.command("record");
    let prompt = std::thread::spawn(move || run(&mut record, event));
    // Any other writer is given up on after eight seconds.
    let start = Instant::now();
    wait_until("its usual patience is over", || {
        prompt.is_finished() || start.elapsed() > Duration::from_secs(13)
    });
    drop(writer);
    assert_eq!(prompt.join().unwrap().ok().stderr, "");
    assert_eq!(project.column("SELECT number FROM checkpoints WHERE snapshot_id IS NOT NULL"), ["1", "2"]);
}

/// Has session `kept` say much, and `gone` the secret in between. The rows grow, and so move between pages.
#[cfg(unix)]
fn fill_with_messages(project: &Project) {
    let sql = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 100 UNION ALL SELECT n + 1 FROM numbers WHERE n < 60000)
         INSERT INTO messages (session_id, seq, role, active, copied, created_at, text)
         SELECT session_id, -n, 'tool', 0, 0, '2027-01-01T00:00:00.000Z', iif(key = 'gone', '{SECRET}', n)
         FROM numbers JOIN transcripts ON key = iif(n % 100, 'kept', 'gone');
         UPDATE messages SET text = text || format('%*s', id * 7919 % 300, '') WHERE seq < 0"
    );
    project.db().execute_batch(&sql).unwrap();
}

#[test]
#[cfg(unix)]
fn whole_turns_are_recorded_while_forget_stands_still_in_the_middle_of_its_rewrite() {
    use rustix::process::{Pid, Signal, kill_process};

    for line in ["forget gone --yes", &format!("forget --text {SECRET} --yes"), "forget --path key --yes"] {
        let project = Project::new();
        project.write("key", "the-key-itself");
        project.turn("gone", "leak", "true");
        project.turn("kept", "work", "rm key");
        fill_with_messages(&project);
        let kept = "SELECT count(*) FROM messages WHERE seq < 0 AND CAST(text AS INTEGER) = -seq";
        let messages = project.number(kept);

        let mut forgetting = start(&project, line);
        let signal = |child: &Child, signal| kill_process(Pid::from_child(child), signal).unwrap();
        let mut db = project.db();
        db.busy_handler(Some(|_| {
            std::thread::yield_now();
            true
        }))
        .unwrap();
        let mut turns = Vec::new();
        while turns.len() < 8 && forgetting.try_wait().unwrap().is_none() {
            // While the test has the lock, `forget` is between two of its transactions.
            db.execute_batch("BEGIN IMMEDIATE").unwrap();
            let twin = "SELECT 1 FROM sqlite_schema WHERE name = 'rewrite_twin'";
            let is_rewriting = db.prepare(twin).unwrap().exists([]).unwrap();
            if is_rewriting {
                signal(&forgetting, Signal::STOP);
            }
            db.execute_batch("COMMIT").unwrap();
            if is_rewriting {
                turns.push(project.turn("kept", "go on", &format!("echo {} > count", turns.len())));
                signal(&forgetting, Signal::CONT);
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        drop(db);
        finish(forgetting);

        assert!(!turns.is_empty(), "{line}");
        assert!(!holds(&project, if line.contains("--path") { "the-key-itself" } else { SECRET }), "{line}");
        assert_eq!(project.number(kept), messages);
        for (count, checkpoint) in turns.iter().enumerate() {
            project.ckpt(&format!("show kept@{checkpoint}.end:count")).ok().says(&count.to_string());
        }
        assert_eq!(project.number("SELECT count(*) FROM sqlite_schema WHERE name LIKE '%twin%'"), 0);
        project.ckpt("check").ok();
    }
}

#[test]
fn the_prompt_after_a_forget_need_not_read_the_other_files_again() {
    let project = Project::new();
    project.sh(&format!("mkdir code keys; echo 1 > code/a; echo 2 > keys/b; echo {SECRET} > key"));
    project.turn("s", "work", "true");
    let listing = || project.column("SELECT hex(data) FROM listings WHERE path = 'code'");
    let before = listing();
    assert_eq!(before.len(), 1);
    for line in ["forget --path keys/ --yes", &format!("forget --text {SECRET} --yes")] {
        project.ckpt(line).ok();
        assert_eq!(listing(), before, "{line}");
    }
}
