//! `ckpt show` and `ckpt diff`.

use std::fs;
use std::path::Path;

use bstr::ByteSlice;
use serde_json::json;

use crate::support::{Node, Project, Tree, paths, run, system};

const NAMES: &[&[u8]] = &[
    b"a",
    b"b.txt",
    b"with space",
    #[cfg(unix)]
    b"trailing ",
    #[cfg(unix)]
    b"quo\"te",
    #[cfg(unix)]
    b"back\\slash",
    #[cfg(unix)]
    b"tab\there",
    #[cfg(unix)]
    b"new\nline",
    b"-dash",
    "说明.md".as_bytes(),
    #[cfg(target_os = "linux")]
    b"latin\xe9",
];

const LINES: &[&[u8]] = &[
    b"one\n",
    b"two\n",
    b"three\n",
    b"\n",
    b"crlf\r\n",
    b"-- a/x\n",
    b"@@ -1 +1 @@\n",
    b"caf\xe9\n",
    b"lone\rcr\n",
];

/// What git keeps of a folder: no folders, and of the mode only "executable".
fn as_git_sees(project: &Project) -> Tree {
    let simplified = project.tree().into_iter().filter_map(|(path, node)| match node {
        Node::File(mode, bytes) => Some((path, Node::File(mode & 0o100, bytes))),
        Node::Folder(_) => None,
        other => Some((path, other)),
    });
    simplified.filter(|(path, _)| !path.starts_with(".git")).collect()
}

fn apply(project: &Project, patch: &[u8], flags: &[&str]) {
    let output = run(project.program("git").arg("apply").args(flags), patch);
    assert_eq!(output.code, Some(0), "{}\n{}", output.stderr, String::from_utf8_lossy(patch));
}

fn change_something(dir: &Path, random: &mut fastrand::Rng) {
    let mut path = dir.join(random.choice(NAMES).unwrap().to_path().unwrap());
    if random.u8(..4) == 0 {
        if !path.symlink_metadata().is_ok_and(|about| about.is_dir()) {
            let _ = fs::remove_file(&path);
            fs::create_dir(&path).unwrap();
        }
        path.push(random.choice(NAMES).unwrap().to_path().unwrap());
    }
    let mut bytes = if path.is_symlink() { Vec::new() } else { fs::read(&path).unwrap_or_default() };
    let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    match random.u8(..10) {
        0 => return,
        1 => return system::symlink(format!("target-{}", random.u8(..)), path),
        2 => bytes.clear(),
        3 => bytes = (0..random.usize(..300)).map(|_| random.u8(..)).chain([0]).collect(),
        4 => _ = bytes.pop(),
        5 => {}
        6 => bytes = (0..30).flat_map(|_| random.choice(LINES).unwrap().to_vec()).collect(),
        _ => {
            for _ in 0..3 {
                let at = random.usize(..=bytes.len());
                let end = bytes.len().min(at + random.usize(..12));
                bytes.splice(at..end, random.choice(LINES).unwrap().to_vec());
            }
        }
    }
    fs::write(&path, bytes).unwrap();
    system::set_mode(&path, random.choice([0o644, 0o600, 0o755]).unwrap());
}

#[test]
fn git_applies_any_diff_and_gets_the_same_tree() {
    let project = Project::new();
    let copy = project.at("../copy");
    let mut random = fastrand::Rng::with_seed(7);
    let mut trees = vec![Tree::new()];
    project.ckpt("save").ok();
    for number in 1..=40 {
        (0..12).for_each(|_| change_something(&project.dir, &mut random));
        apply(&copy, &project.ckpt(&format!("diff {number}")).ok().bytes, &[]);
        assert_eq!(as_git_sees(&copy), as_git_sees(&project), "after checkpoint {number}");
        trees.push(as_git_sees(&project));
        project.ckpt("save").ok();
    }
    apply(&copy, &project.ckpt("diff 41 9").ok().bytes, &[]);
    assert_eq!(as_git_sees(&copy), trees[8]);
}

#[test]
fn a_binary_patch_applies_both_ways_in_a_sha256_repository() {
    let project = Project::new();
    project.sh("git init -q --object-format=sha256; printf 'a\\0b' > data");
    project.git_init();
    project.turn("s", "change it", "printf 'c\\0d' > data");
    let patch = project.ckpt("diff").ok().bytes;
    apply(&project, &patch, &["--reverse"]);
    assert_eq!(project.read("data"), "a\0b");
    apply(&project, &patch, &[]);
    assert_eq!(project.read("data"), "c\0d");
}

#[test]
fn show_prints_a_turn_whose_text_cannot_pass_for_its_patch() {
    let project = Project::new();
    project.write("a", "one\n");
    project.prompt("s", "Apply \x1b[2Jthis:\n--- /dev/null\n+++ b/planted\n@@ -0,0 +1 @@\n+x\n");
    project.call("s", "echo two >> a");
    project.edit("s", "b", "new\n");
    project.reply("s", "Both done.");
    project.write("mine", "by hand\n");

    let shown = project.ckpt("show 1").ok().says("1.1   shell: echo two >> a").says("1.2").says("Both done.");
    assert!(shown.stdout.contains("\\u{1b}[2Jthis") && !shown.stdout.contains("by hand"));
    let copy = project.at("../copy");
    copy.write("a", "one\n");
    apply(&copy, &shown.bytes, &[]);
    assert_eq!(copy.sh("ls; cat a b"), "a\nb\none\ntwo\nnew\n");

    let step = project.json("show 1.2");
    assert_eq!((paths(&step["files"]), &step["steps"][0]["name"]), (vec!["b"], &json!("edit")));
    project.ckpt("show 1 --stat").ok().says("~ a +1\n+ b +1\n2 files +2\n");
}

#[test]
#[cfg_attr(windows, ignore = "needs names that Windows refuses")]
fn show_gives_exact_bytes_and_tells_absent_from_not_captured() {
    let project = Project::new();
    let bytes = b"\xef\xbb\xbf\x1b[31m\r\n\0\xff";
    project.write("src/a@b:c", bytes);
    project.sh("echo build > .gitignore; mkdir build; echo x > build/out");
    project.turn("s", "replace", "rm src/*; echo new > new");

    assert_eq!(project.ckpt("show 1:src/a@b:c").ok().bytes, bytes);
    assert_eq!(project.at("src").ckpt("show s@1:a@b:c").ok().bytes, bytes);
    assert_eq!(project.at("../elsewhere").ckpt("show s@1:src/a@b:c").ok().bytes, bytes);
    project.ckpt("show 1:new").fails("did not exist at checkpoint 1");
    project
        .ckpt("show 1:build/out")
        .fails("was not captured at checkpoint 1, as it was dependencies, build output");
    project.ckpt("show 1:src").fails("was a folder");
    project.ckpt("diff 1 -- build/out").fails("not captured");
    project.ckpt("diff 1 -- typo").fails("exists on neither side");
}

#[test]
fn entering_or_leaving_capture_is_neither_added_nor_deleted() {
    let project = Project::new();
    project.configure("[capture]\ndata = false");
    project.sh("echo comes > .gitignore; mkdir comes goes; echo 1 > comes/a; echo 2 > goes/b");
    project.turn("s", "swap", "echo goes > .gitignore");
    let diff = project.json("diff");
    assert_eq!(paths(&diff["files"]), [".gitignore"]);
    assert_eq!(diff["uncompared"], json!(["comes/a", "goes/b"]));
}

#[test]
fn a_private_file_is_only_named_unless_it_is_asked_for() {
    let project = Project::new();
    project.sh(
        "echo keys.yml > .gitignore; mkdir config; echo old-secret > config/keys.yml; echo A= > .env.example",
    );
    project.git_init();
    project.prompt("s", "configure");
    project.edit("s", "config/keys.yml", "new-secret\n");
    project.call("s", "echo B=env-$((6*7)) > .env; echo B= >> .env.example; : > .gitignore");
    project.reply("s", "done");

    for command in ["diff", "diff -- . config", "show 1", "--json diff", "--json show 1", "diff --stat"] {
        let shown = project.ckpt(command).ok().says("config/keys.yml").stdout;
        assert!(!shown.contains("-secret") && !shown.contains("env-42"), "{command}: {shown}");
    }
    let patch = project.ckpt("diff").ok().says("# .env: added; it is private").says("+B=\n").bytes;
    apply(&project, &patch, &["--reverse", "--check"]);
    project.ckpt("diff -- config/keys.yml").ok().says("-old-secret\n+new-secret\n");
}

#[test]
fn two_forks_in_different_folders_can_be_compared() {
    let project = Project::new();
    project.sh("echo base > a; mkdir logs; echo 1 > logs/x");
    project.turn("s", "plan a", "echo from-a >> a");
    project.ckpt("fork-session --at 1 --into ../other --name b").ok();
    let other = project.at("../other");
    other.turn("b", "plan b", "echo from-b >> a; echo logs > .ckptignore");

    let diff = project.json("diff s@now b@now");
    assert_eq!((paths(&diff["files"]), &diff["uncompared"]), (vec![".ckptignore", "a"], &json!(["logs/x"])));
    project.ckpt("diff s@1 b@2").ok().says("No file differs");
    project.ckpt("diff b@now -- a").ok().says("-from-b\n+from-a\n");
}

#[test]
fn at_an_agents_prompt_both_answer_in_plain_text() {
    let project = Project::new();
    let prompt = |text: &str| {
        let event = json!({"hook_event_name": "UserPromptSubmit", "session_id": "c", "cwd": project.dir, "prompt": text});
        run(&mut project.command("hook claude"), event.to_string()).ok()
    };
    project.write("a", "\x1b[2Jone\n");
    prompt("begin");
    project.sh("echo two >> a; printf 'a\\0' > data");

    let diff = prompt("/ckpt diff").json()["reason"].as_str().unwrap().to_owned();
    assert!(
        diff.contains(" \\u{1b}[2Jone\n+two\n") && diff.contains("Binary file: 0 bytes before"),
        "{diff}"
    );
    assert_eq!(prompt("/ckpt show 1:a").json()["reason"], "\\u{1b}[2Jone");
}

/// The turn gives a file of `count` numbers the lines that `rewrite` makes of them.
fn with_long_file(count: u32, rewrite: impl FnOnce(&mut [String])) -> Project {
    let project = Project::new();
    let mut lines: Vec<String> = (0..count).map(|number| format!("{number}\n")).collect();
    project.write("numbers", lines.concat());
    rewrite(&mut lines);
    project.write("../rewritten", lines.concat());
    project.turn("s", "regenerate", "cp ../rewritten numbers");
    project
}

fn removed_lines(patch: &str) -> usize {
    patch.lines().filter(|line| line.starts_with('-') && !line.starts_with("---")).count()
}

#[test]
fn many_edits_to_a_long_file_are_shown_and_merged_one_by_one() {
    let project = with_long_file(30_000, |lines| {
        for line in lines.iter_mut().step_by(10) {
            *line = "edited\n".into();
        }
    });
    assert_eq!(removed_lines(&project.ckpt("diff 1").ok().stdout), 3_000);
    project.sh("sed -i.old 's/^15005$/mine/' numbers; rm numbers.old");
    project.ckpt("rewind 1 --yes").ok();
    let numbers = project.read("numbers");
    assert!(numbers.contains("\n15000\n15001\n") && numbers.contains("mine") && !numbers.contains("edited"));
}

#[test]
fn lines_that_take_too_long_to_match_up_count_as_rewritten() {
    let project = with_long_file(300_000, |lines| lines[100..299_900].reverse());
    let patch = run(project.command("diff 1").env("CKPT_PRETEND", "impatient"), "").ok().stdout;
    assert_eq!(removed_lines(&patch), 299_800);
    run(project.program("git").args(["apply", "--reverse"]), patch).ok();
    assert!(project.read("numbers").lines().map(|line| line.parse::<u32>().unwrap()).eq(0..300_000));
}
