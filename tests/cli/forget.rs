//! Removing sessions, paths and text for good.

mod meanwhile;
mod remnants;

use std::fs;

use bstr::ByteSlice;
use serde_json::{Value, json};

use crate::retention::import_claude;
use crate::support::{Project, paths, run};

const SECRET: &str = "zq7-Xv93kfPw2mRt8bLc";

/// Whether the store's files hold `text`, or any frame does once it is decompressed.
fn holds(project: &Project, text: &str) -> bool {
    let files = fs::read_dir(project.store()).unwrap().map(|entry| entry.unwrap().path());
    // All are read before the database is opened, as closing its file would drop the connection's locks.
    let raw: Vec<_> = files.filter(|path| path.is_file()).map(|path| fs::read(path).unwrap()).collect();
    let db = project.db();
    let mut frames = db.prepare("SELECT data FROM frames WHERE base_blob IS NULL").unwrap();
    let frames = frames.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
    let plain = frames.map(|data| zstd::decode_all(&data.unwrap()[..]).unwrap());
    let in_blobs = || {
        let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
        project
            .json(&format!("sql \"SELECT id FROM blobs WHERE instr(CAST(content(id) AS BLOB), x'{hex}')\""))
            != json!([])
    };
    raw.into_iter().chain(plain).any(|bytes| bytes.contains_str(text)) || in_blobs()
}

/// Runs a `forget`, and checks that it took `text` out of a store that stays whole.
#[track_caller]
fn forget(project: &Project, arguments: &str, text: &str) -> Value {
    assert!(holds(project, text), "there is nothing to forget");
    let report = project.json(&format!("forget {arguments} --yes"));
    assert!(!holds(project, text), "it is still in the store");
    project.ckpt("check").ok();
    report
}

#[test]
fn a_forgotten_path_leaves_no_copy_and_is_not_captured_again() {
    let project = Project::new();
    project.sh(&format!("echo .env > .gitignore; echo KEY={SECRET} > .env; echo one > code"));
    project.turn("s", "rotate", "echo MORE=1 >> .env; echo two > code");
    #[cfg(unix)]
    assert_eq!(
        (project.mode(project.store()), project.mode(project.store().join("ckpt.db"))),
        (0o700, 0o600)
    );
    project.ckpt("forget --path .env --dry-run").ok().says("2 versions of 1 file");
    project.ckpt("forget --path .env").fails("--yes");
    assert_eq!(paths(&forget(&project, "--path .env", SECRET)["files"]), [".env"]);

    project.edit("s", ".env", &format!("KEY={SECRET}\nNEW=1\n"));
    project.ckpt("rewind 1 --exact --yes").ok();
    assert_eq!(
        (project.read("code"), project.read(".env")),
        ("one\n".into(), format!("KEY={SECRET}\nNEW=1\n"))
    );
    assert!(!holds(&project, SECRET));

    project.write(".env", "KEY=harmless\n");
    project.ckpt("forget --capture-again .env").ok();
    let checkpoint = project.turn("s", "remove it", "rm .env");
    project.ckpt(&format!("rewind {checkpoint} --yes")).ok();
    assert_eq!(project.read(".env"), "KEY=harmless\n");
    project.ckpt("forget --capture-again .env").fails("not among");
}

#[test]
fn forgetting_one_file_of_a_large_folder_leaves_its_neighbours_protected() {
    let project = Project::new();
    for number in 0..500 {
        project.write(format!("many/{number:03}"), format!("file {number}\n"));
    }
    project.write("many/250", SECRET);
    project.turn("s", "look", "true");
    forget(&project, &format!("--text {SECRET}"), SECRET);

    let before = project.tree();
    let checkpoint = project.turn("s", "thin out", "rm many/005 many/150 many/251 many/499");
    project.ckpt(&format!("rewind {checkpoint} --yes")).ok();
    assert_eq!(project.tree(), before);
    assert!(!holds(&project, SECRET));
}

#[test]
fn a_glob_is_read_as_in_a_gitignore_from_the_current_folder() {
    for (folder, glob, forgotten) in [
        (".", "'*.pem'", &["[id]/b.pem", "[id]/keys/c.pem", "a.pem"][..]),
        (".", "keys/", &["[id]/keys/c.pem", "[id]/keys/deep/d"]),
        (".", "./a.pem", &["a.pem"]),
        (".", "'!odd'", &["!odd"]),
        (".", "'[id]/b.pem'", &["[id]/b.pem"]),
        ("[id]", "'./*.pem'", &["[id]/b.pem"]),
        ("[id]", "keys/deep", &["[id]/keys/deep/d"]),
        ("[id]/keys", "../../a.pem", &["a.pem"]),
    ] {
        let project = Project::new();
        project.turn("s", "make", "mkdir -p '[id]/keys/deep'; for f in a.pem '!odd' '[id]/b.pem' '[id]/keys/c.pem' '[id]/keys/deep/d'; do echo \"in $f\" > \"$f\"; done");
        let report = project.at(folder).json(&format!("forget --path {glob} --yes"));
        assert_eq!(paths(&report["files"]), forgotten, "{glob}");
        project.ckpt("save").ok();
        assert_eq!(project.number("SELECT count(*) FROM blobs"), 5 - forgotten.len(), "{glob}");
        project.ckpt("rewind 1 --exact --yes").ok();
        assert!(forgotten.iter().all(|path| project.exists(path)), "not captured is not absent: {glob}");
        project.ckpt("check").ok();
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs a volume that minds case")]
fn a_glob_that_matches_nothing_is_refused_and_a_copy_is_named() {
    let project = Project::new();
    project.ckpt("config set capture.data false").ok();
    project.turn("s", "copy", "echo key > key; cp key backup");
    project.sh("echo later > .gitignore; echo ignored for now > later; ckpt save");
    project.ckpt("forget --path later --yes").ok().says("No version of it is stored");
    project.sh("rm .gitignore; ckpt save");
    assert!(!holds(&project, "ignored for now"));
    project.ckpt("forget --path KEY --yes").fails("no stored file");
    project.ckpt("forget --path . --yes").fails("names no file");
    project.ckpt("forget --path ../elsewhere --yes").fails("outside the workspace");
    project.ckpt("forget --path key --yes").ok().says("the same content stays stored as").says("backup");
}

#[test]
fn a_path_stays_forgotten_after_the_last_session_is_gone() {
    let project = Project::new();
    project.write("key", SECRET);
    project.turn("s", "work", "true");
    forget(&project, "--path key", SECRET);
    project.ckpt("forget s --yes").ok();
    project.turn("next", "work", "true");
    assert!(!holds(&project, SECRET));
}

#[test]
fn forgotten_text_leaves_every_row_and_the_search_index() {
    let project = Project::new();
    project.turn("s", &format!("log in with {SECRET} please"), &format!("true {SECRET}"));
    project.ckpt(&format!("save at-{SECRET}")).ok();
    project.ckpt(&format!("fork-session --name {SECRET} --at 1")).ok();
    project.record(&[json!({"event": "message", "session": "s", "role": "tool", "text": format!("{}{SECRET}", "-".repeat(281))})]);
    assert_eq!(
        project.column("SELECT substr(text, 282) FROM messages WHERE text GLOB '--*'"),
        [&SECRET[..19]]
    );
    assert_ne!(project.json(&format!("search {SECRET}")), json!([]));
    let output = run(&mut project.command("forget --text - --yes"), format!("{SECRET}\r\n"))
        .ok()
        .says("own transcripts");
    assert!(!output.stdout.contains(SECRET) && !output.stderr.contains(SECRET));
    assert!(!holds(&project, &SECRET[..10]), "not even the start that an excerpt ended with");
    assert_eq!(project.conversation("s")[0], "log in with [forgotten] please");
    assert_eq!(project.json(&format!("search {SECRET}")), json!([]));
    assert_ne!(project.json("search please"), json!([]));
    project.ckpt("check").ok();
}

#[test]
fn a_session_resumes_without_the_forgotten_text() {
    let project = Project::new();
    let (key, secret) = ("00000001-0000-4000-8000-000000000000", format!("pa\"ss\\{SECRET}"));
    let reply = json!([{"type": "text", "text": format!("I saw {secret}."), "own": "kept"}]);
    let original = import_claude(&project, key, "2026-01-01T00:00:00Z", &format!("use {secret}"), reply);
    let report = forget(&project, &format!("--text '{secret}'"), SECRET);
    assert_eq!(report["lines"], 2);
    assert!(fs::read(&original).unwrap().contains_str(SECRET), "the agent's file is not ours to change");

    fs::remove_file(original).unwrap();
    project.json(&format!("resume {key}"));
    let written = project.sh("cat ~/.claude/projects/*/*.jsonl");
    let lines: Vec<Value> = written.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(lines[0]["message"]["content"], "use [forgotten]");
    assert_eq!(
        lines[1]["message"]["content"],
        json!([{"type": "text", "text": "I saw [forgotten].", "own": "kept"}])
    );
}

#[test]
fn versions_with_the_text_go_even_as_the_base_of_a_delta() {
    let project = Project::new();
    project.sh("seq 2000 > code");
    let start = project.read("code");
    project.turn("s", "one", "echo one >> code");
    project.prompt("s", "leak");
    project.edit("s", "code", &format!("{start}{SECRET}\n"));
    project.turn("s", "mend", "seq 2001 > code");
    project.ckpt("cleanup --yes").ok();
    assert_eq!(project.number("SELECT count(base_blob) FROM frames"), 3);
    let report = forget(&project, &format!("--text {SECRET}"), SECRET);
    assert_eq!((&report["files"][0]["versions"], &report["files"][0]["blocked"]), (&json!(1), &json!(false)));

    project.ckpt("show 3:code").fails("forgotten");
    project.ckpt("rewind 1 --exact --yes").ok();
    assert_eq!(project.read("code"), start);
}

#[test]
fn a_file_that_still_holds_the_text_is_not_captured_again() {
    let project = Project::new();
    project.sh(&format!("echo {SECRET} > 'still [here]'; echo also {SECRET} > mended"));
    project.turn("s", "work", "true");
    project.write("mended", "clean\n");
    project
        .ckpt(&format!("forget --text {SECRET} --yes"))
        .ok()
        .says("it is still in the file")
        .says("--capture-again");
    let checkpoint = project.turn("s", "more", "echo more >> 'still [here]'; rm mended");
    assert!(!holds(&project, SECRET));
    project.ckpt(&format!("rewind {checkpoint} --yes")).ok();
    assert_eq!(project.read("mended"), "clean\n");

    project.write("still [here]", "clean too\n");
    project.ckpt("forget --capture-again 'still [here]'").ok();
    let checkpoint = project.prompt("s", "go on");
    assert_eq!(project.ckpt(&format!("show '{checkpoint}:still [here]'")).ok().stdout, "clean too\n");
}

/// The commands that the hints in `output` suggest.
fn suggested(output: &str) -> Vec<&str> {
    output.split('`').skip(1).step_by(2).collect()
}

#[test]
fn the_hints_to_capture_again_work_from_any_folder() {
    let project = Project::new().at("it's here");
    let names = ["-rf", "sub/[id] $HOME", "back\\slash", "ends in space "];
    for name in names {
        project.write(name, SECRET);
    }
    project.write("a.pem", "key");
    project.turn("s", "work", "true");
    let elsewhere = project.at("../../home");
    let forgotten = elsewhere.ckpt(&format!("forget --text {SECRET} --yes")).ok();
    for name in names {
        project.write(name, "clean");
    }
    for command in suggested(&forgotten.stderr) {
        elsewhere.sh(command);
    }
    project.ckpt("forget --path './*.pem' --yes").ok();
    let refused = project.at("sub").ckpt("forget --capture-again other").fails("not among");
    for command in suggested(&refused.stderr) {
        elsewhere.sh(command);
    }

    let before = project.tree();
    let checkpoint = project.turn("s", "remove all", "rm -r ./*");
    project.ckpt(&format!("rewind {checkpoint} --yes")).ok();
    assert_eq!(project.tree(), before);
}

#[test]
fn the_hint_about_an_unfinished_rewind_works_from_any_folder() {
    let project = Project::new().at("two words");
    project.write("key", SECRET);
    project.turn("s", "work", "echo changed > key");
    for point in 1.. {
        assert_eq!(
            run(project.command("rewind 1 --yes").env("CKPT_FAIL_AT", point.to_string()), "").code,
            None
        );
        if project.number("SELECT count(*) FROM rewinds WHERE state = 'unfinished'") > 0 {
            break;
        }
    }
    let elsewhere = project.at("../../home");
    let refused = elsewhere.ckpt(&format!("forget --text {SECRET} --yes")).fails("is not finished");
    elsewhere.sh(&format!("{} --yes", suggested(&refused.stderr)[0]));
    assert_eq!(project.read("key"), SECRET);
    forget(&elsewhere, &format!("--text {SECRET}"), SECRET);
}

#[test]
fn text_is_found_across_the_chunks_of_a_big_file() {
    let project = Project::new();
    // Nothing in a run of one byte suggests a cut, so chunks end at their largest size.
    let mut content = vec![b'.'; 5 << 20];
    content.splice((512 << 10) - 10..(512 << 10) + 10, SECRET.bytes());
    project.write("big", content);
    project.turn("s", "remove it", "rm big");
    let whole = format!("sql \"SELECT size FROM blobs WHERE instr(content(id), '{SECRET}')\"");
    assert_eq!(project.json(&whole), json!([{"size": 5 << 20}]), "no single chunk holds it");
    forget(&project, &format!("--text {SECRET}"), SECRET);
    assert_eq!(project.number("SELECT count(*) FROM blobs"), 0);
}

#[test]
fn a_forgotten_session_takes_only_what_was_its_own() {
    let project = Project::new();
    project.turn("kept", "stay", "echo kept > kept");
    project.turn("gone", &format!("use {SECRET}"), &format!("echo {SECRET} > note"));
    project.ckpt("pin gone").ok();
    project.sh("rm note");
    project.ckpt("forget gone --dry-run").ok().says("this pinned session");
    forget(&project, "gone", SECRET);
    project.ckpt("rewind kept@1 --yes").ok();
    assert!(project.tree().is_empty());

    project.ckpt("fork-session kept --name twin").ok();
    project.ckpt("forget kept --yes").ok().says("its fork twin stays");
    project.ckpt("run -- ckpt forget shell --yes").fails("is open");
}

#[test]
fn a_text_that_is_too_short_or_has_to_stay_is_reported() {
    let project = Project::new();
    project.turn("s", "work", "echo x > name-of-file");
    for text in ["''", "abc", "'    '", &"x".repeat(20_000)] {
        project.ckpt(&format!("forget --text {text} --yes")).fails("from 4 characters");
    }
    project.ckpt("forget --text name-of --yes").ok().says("the text stays in the name of a file");
    project.ckpt("forget --text nowhere --yes").ok().says("No conversation or file in the store holds it");
    assert_eq!(project.ckpt("forget --yes").code, Some(2));
}

#[test]
fn a_forget_that_is_cut_short_is_finished_by_the_next_cleanup() {
    let leaky = || {
        let project = Project::new();
        project.turn("s", SECRET, &format!("echo {SECRET} > key; echo fine > code"));
        project
    };
    let line = format!("forget --text {SECRET} --yes");
    // From the second point on, its first transaction is committed.
    for point in 2.. {
        let project = leaky();
        let ended = run(project.command(&line).env("CKPT_FAIL_AT", point.to_string()), "");
        project.ckpt("check").ok();
        project.ckpt("cleanup --yes").ok();
        assert!(!holds(&project, SECRET), "at {point}");
        if ended.code.is_some() {
            assert!(ended.code == Some(0) && point > 10);
            break;
        }
    }
    let project = leaky();
    run(project.command(&line).env("CKPT_PRETEND", "full"), "").fails("not yet wiped").says("ckpt cleanup");
    project.ckpt("cleanup --yes").ok();
    assert!(!holds(&project, SECRET));
}

#[test]
fn forget_does_not_report_success_while_a_reader_keeps_the_log() {
    let project = Project::new();
    project.turn("s", SECRET, "true");
    let reader = project.db();
    reader.execute_batch("BEGIN; SELECT count(*) FROM prompts").unwrap();
    project.ckpt("forget s --yes").fails("not yet wiped").says("another program keeps reading");
    drop(reader);
    project.ckpt("cleanup --yes").ok();
    assert!(!holds(&project, SECRET));
}
