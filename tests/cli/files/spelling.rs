//! Workspaces on a volume that ignores letter case and Unicode form, as those of macOS do.
#![cfg(target_os = "linux")]

use serde_json::{Value, json};

use super::volumes::Mount;
use crate::support::{Project, paths, run};

const COMPOSED: &str = "caf\u{e9}";
const DECOMPOSED: &str = "cafe\u{301}";

fn project() -> (Mount, Project) {
    let outer = Project::new();
    (Mount::folding(&outer, "../volume"), outer.at("../volume/Proj"))
}

/// Each file with its text, but for git's.
fn files(project: &Project) -> String {
    project.sh("grep -r --exclude-dir=.git --exclude=.gitignore . . | LC_ALL=C sort | cut -c3- | xargs")
}

fn reasons(list: &Value) -> Vec<String> {
    let describe = |kept: &Value| format!("{}: {}", kept["path"], kept["reason"]).replace('"', "");
    list.as_array().unwrap().iter().map(describe).collect()
}

fn captured(project: &Project, kind: &str) -> Vec<String> {
    project.column(&format!(
        "SELECT path FROM versions WHERE blob IS NOT NULL AND is_data = ('{kind}' = 'data') ORDER BY path"
    ))
}

#[test]
#[ignore = "needs root and mfusepy"]
fn a_folder_gets_its_spelling_back_with_all_that_stays_in_it() {
    for (old, new, options) in [("src", "Src", ""), ("src", "Src", "--exact"), (COMPOSED, DECOMPOSED, "")] {
        let (_mount, project) = project();
        project.write(".gitignore", "node_modules\n*.key\n");
        project.sh(&format!(
            "mkdir -p {old}/lib/node_modules; cd {old}; echo 1 | tee a lib/node_modules/m lib/x.key"
        ));
        project.turn("s", "rename", &format!("mv {old} between; mv between {new}; echo 2 > {new}/a"));
        let later = if options.is_empty() { format!(" {old}/mine:3") } else { String::new() };
        project.sh(&format!("echo 3 > {new}/mine"));
        let before = project.tree();

        let report = project.json(&format!("rewind 1 --yes {options}"));
        assert_eq!(
            files(&project),
            format!("{old}/a:1 {old}/lib/node_modules/m:1 {old}/lib/x.key:1{later}\n")
        );
        assert_eq!((&report["lost"], &report["conflicts"]), (&json!([]), &json!([])));
        assert_eq!(report["notes"], json!([format!("{new} is renamed to {old}, with all that stays in it")]));
        assert!(paths(&report["kept"]).iter().all(|path| path.ends_with("mine")), "{report}");
        project.ckpt("undo --yes").ok();
        assert_eq!(project.tree(), before);
        project.ckpt("check").ok();
    }
}

#[test]
#[ignore = "needs root and mfusepy"]
fn a_crash_while_a_folder_is_respelled_can_be_continued() {
    for point in 1.. {
        let (_mount, project) = project();
        project.sh("mkdir -p src/lib; echo 1 | tee src/a src/lib/b");
        project.turn("s", "rename", "mv src between; mv between Src");
        project.write("Src/lib/mine", "2\n");
        let outcome = run(project.command("rewind 1 --yes").env("CKPT_FAIL_AT", point.to_string()), "");
        if !project.column("SELECT id FROM rewinds WHERE state = 'unfinished'").is_empty() {
            project.ckpt("rewind --continue --yes").ok();
        } else if project.sh("ls") == "Src\n" {
            project.ckpt("rewind 1 --yes").ok();
        }
        assert_eq!(files(&project), "src/a:1 src/lib/b:1 src/lib/mine:2\n", "at point {point}");
        if outcome.code.is_some() {
            return assert!(point > 6);
        }
    }
}

#[test]
#[ignore = "needs root and mfusepy"]
fn a_file_comes_back_into_a_folder_that_the_user_has_respelled() {
    let (_mount, project) = project();
    project.sh("mkdir -p src/lib; echo 1 | tee src/a src/lib/b");
    project.turn("s", "remove", "rm -r src/lib");
    project.sh("mv src between; mv between Src");
    assert_eq!(paths(&project.json("rewind 1 --yes")["changes"]), ["Src/lib/b"]);
    assert_eq!(files(&project), "Src/a:1 Src/lib/b:1\n");
    assert_eq!(project.json("rewind 1 --code --dry-run")["changes"], json!([]));
    project.ckpt("undo --yes").ok();
    assert_eq!(files(&project), "Src/a:1\n");
}

#[test]
#[ignore = "needs root and mfusepy"]
fn the_users_file_under_another_spelling_is_a_conflict_of_that_file_alone() {
    for (old, theirs) in [("a.txt", "A.txt"), ("a/x", "A"), ("a", "A/x"), (COMPOSED, DECOMPOSED)] {
        let (_mount, project) = project();
        project.write(old, "1\n");
        project.write("z", "1\n");
        project.turn("s", "remove", "rm -r ./*");
        project.write(theirs, "2\n");
        let preview = project.json("rewind 1 --dry-run");
        assert!(reasons(&preview["conflicts"]).contains(&format!("{old}: in_the_way")), "{preview}");
        project.ckpt("rewind 1 --yes").fails("conflict");
        project.ckpt("rewind 1 --yes --on-conflict keep").ok();
        assert_eq!(files(&project), format!("{theirs}:2 z:1\n"));
    }
}

#[test]
#[ignore = "needs root and mfusepy"]
fn of_two_spellings_that_were_deleted_the_first_comes_back() {
    let wreck = |project: &Project| {
        project.sh("mkdir d; echo 1 | tee a d/x");
        project.turn("s", "remove", "rm -r ./*");
        project.sh("mkdir D; echo 2 | tee A D/y");
        project.turn("s", "remove", "rm -r ./*");
        project.json("rewind 1 --yes --on-conflict keep")
    };
    let (_mount, project) = project();
    assert_eq!(reasons(&wreck(&project)["conflicts"]), ["A: in_the_way"]);
    assert_eq!(files(&project), "a:1 d/x:1 d/y:2\n");

    let elsewhere = Project::new();
    wreck(&elsewhere);
    assert_eq!(files(&elsewhere), "A:2 D/y:2 a:1 d/x:1\n");
}

#[test]
#[ignore = "needs root and mfusepy"]
fn data_that_was_replaced_under_another_spelling_comes_back() {
    let (_mount, project) = project();
    project.write(".gitignore", "*.key\n");
    project.write("a.key", "1\n");
    project.turn("s", "replace", "rm a.key; echo 2 > A.key");
    project.ckpt("rewind 1 --yes").ok();
    assert_eq!(files(&project), "a.key:1\n");
    project.ckpt("undo --yes").ok();
    project.write("A.key", "3\n");
    project.ckpt("rewind 1 --yes").ok().says("a.key");
    assert_eq!(files(&project), "A.key:3\n");
}

#[test]
#[ignore = "needs root and mfusepy"]
fn a_tracked_file_is_source_however_the_disk_spells_it() {
    let (_mount, project) = project();
    project.sh(&format!("mkdir dist; echo 1 | tee dist/keep.js dist/{COMPOSED}"));
    project.git_init();
    project.write(".gitignore", "dist\n");
    project.sh(&format!(
        "mv dist/{COMPOSED} x; mv x dist/{DECOMPOSED}; mv dist x; mv x Dist; echo 1 > Dist/built"
    ));
    project.ckpt("save").ok();
    assert_eq!(captured(&project, "source"), [".gitignore", &format!("Dist/{DECOMPOSED}"), "Dist/keep.js"]);
    project.turn("s", "remove", "rm -r Dist");
    project.ckpt("rewind s@last --yes").ok();
    assert_eq!(files(&project), format!("Dist/built:1 Dist/{DECOMPOSED}:1 Dist/keep.js:1\n"));
}

#[test]
#[ignore = "needs root and mfusepy"]
fn ignore_rules_hold_however_they_and_the_names_are_spelled() {
    let (_mount, project) = project();
    project.git_init();
    project.sh("git config core.precomposeUnicode true");
    project.write(".GitIgnore", format!("{COMPOSED}.key\n"));
    project.write(format!("{DECOMPOSED}.key"), "1");
    project.ckpt("save").ok();
    assert_eq!(captured(&project, "data"), [format!("{DECOMPOSED}.key")]);

    let (_mount, project) = self::project();
    project.write(".CkptIgnore", format!("secret\n{COMPOSED}\n"));
    for name in ["Secret", DECOMPOSED, "plain"] {
        project.write(name, "1");
    }
    project.ckpt("save").ok();
    assert_eq!(captured(&project, "source"), [".CkptIgnore", "plain"]);
}

#[test]
fn where_spelling_counts_another_spelling_is_another_name() {
    let project = Project::new();
    project.sh("mkdir dist; echo 1 | tee dist/keep.js a");
    project.git_init();
    project.write(".gitignore", format!("?ist\n{COMPOSED}\n"));
    project.sh(&format!("echo a | tee .GitIgnore .CkptIgnore A {DECOMPOSED}; cp -r dist Dist"));
    project.turn("s", "remove", "rm a");
    let source = [".CkptIgnore", ".GitIgnore", ".gitignore", "A", "a", DECOMPOSED, "dist/keep.js"];
    assert_eq!(captured(&project, "source"), source);
    project.ckpt("rewind 1 --yes").ok();
    assert_eq!([project.read("a"), project.read("A")], ["1\n", "a\n"]);
}

#[test]
#[ignore = "needs root and mfusepy"]
fn a_folder_has_one_history_however_it_is_entered() {
    let (_mount, project) = project();
    project.write("Src/a", "1\n");
    project.turn("s", "remove", "rm Src/a");
    project.sh("cd ../proj/SRC; ckpt rewind 1 --yes");
    assert_eq!(files(&project), "Src/a:1\n");
    project.ckpt("-C ../PROJ save").ok();
    assert_eq!(project.column("SELECT path FROM workspaces"), [project.dir.to_str().unwrap()]);
}

#[test]
#[ignore = "needs root and mfusepy"]
fn a_call_owns_what_it_names_in_another_spelling() {
    let (_mount, project) = project();
    project.sh("mkdir Src lib; echo 1 | tee Src/a Src/b lib/c");
    // Nobody can observe an agent on this volume, so it owns only what it names.
    let hook = |event: &str, tool: &str, input: &Value| {
        let payload = json!({
            "hook_event_name": event, "session_id": "s", "prompt": "go", "cwd": project.dir,
            "transcript_path": project.beside("s.jsonl"),
            "tool_name": tool, "tool_use_id": input.to_string(), "tool_input": input,
        });
        let mut hook = project.command("hook claude");
        run(hook.env("CLAUDE_PID", std::process::id().to_string()), payload.to_string()).ok();
    };
    hook("UserPromptSubmit", "", &Value::Null);
    for (tool, input, script) in [
        ("Write", json!({"file_path": project.dir.join("src/A")}), "echo 2 > src/A"),
        ("Bash", json!({"command": "echo 2 > SRC/B"}), "echo 2 > SRC/B"),
        ("Bash", json!({"command": "mv lib Lib"}), "mv lib between; mv between Lib"),
    ] {
        hook("PreToolUse", tool, &input);
        project.sh(script);
        hook("PostToolUse", tool, &input);
    }
    hook("Stop", "", &Value::Null);
    project.ckpt("rewind 1 --code --yes").ok();
    assert_eq!(files(&project), "Src/a:1 Src/b:1 lib/c:1\n");
}

#[test]
#[ignore = "needs root and mfusepy"]
fn a_path_that_the_user_names_stands_for_all_its_spellings() {
    for typed in ["notes", "NOTES", "Notes"] {
        let (_mount, project) = project();
        project.write("notes", "1\n");
        project.turn("s", "replace", "rm notes; echo 2 | tee NOTES other");
        project.ckpt(&format!("rewind 1 --yes -- {typed}")).ok();
        assert_eq!(files(&project), "notes:1 other:2\n");
        project.ckpt(&format!("forget --path ./{typed} --yes")).ok();
        assert_eq!(captured(&project, "source"), ["other"]);
    }
}

#[test]
#[ignore = "needs root and mfusepy"]
fn a_call_that_spells_a_private_path_otherwise_is_left_out_of_an_export() {
    let (_mount, project) = project();
    project.write(".gitignore", "private\n");
    project.write("private/notes.txt", "the plan");
    project.turn("s", "read", "cat Private/Notes.txt");
    assert!(!project.ckpt("export").ok().says("Left out 1 call").stdout.contains("Notes.txt"));
}
