//! `ckpt show 3..5`.

use serde_json::json;

use crate::support::{Project, paths, run};

#[track_caller]
fn turns_in(project: &Project, range: &str) -> Vec<u64> {
    let shown = project.json(&format!("show {range}"));
    shown["turns"].as_array().unwrap().iter().map(|turn| turn["number"].as_u64().unwrap()).collect()
}

/// What the piped output of `show` makes of a file `f` that holds `start`.
#[track_caller]
fn applied_to(project: &Project, range: &str, start: &str) -> String {
    let patch = project.ckpt(&format!("show {range}")).ok().bytes;
    let elsewhere = project.at("../apply");
    elsewhere.write("f", start);
    run(elsewhere.program("git").arg("apply"), patch).ok();
    elsewhere.read("f")
}

#[test]
fn a_range_follows_one_branch_and_passes_over_numbers_that_are_no_prompts() {
    let project = Project::new();
    for text in ["one", "two", "three"] {
        project.turn("s", text, &format!("touch {text}"));
    }
    project.ckpt("rewind 2 --yes").ok();
    project.turn("s", "five", "touch five");
    project.ckpt("save").ok();
    project.turn("s", "seven", "touch seven");
    let expected: [(&str, &[u64]); 9] = [
        ("..", &[1, 5, 7]),
        ("s@1..5", &[1, 5]),
        ("..6", &[1, 5]),
        ("4..", &[5, 7]),
        ("5..LAST", &[5, 7]),
        ("last..", &[7]),
        ("2..3", &[2, 3]),
        ("2..", &[2, 3]),
        ("..2", &[1, 2]),
    ];
    for (range, turns) in expected {
        assert_eq!(turns_in(&project, range), turns, "{range}");
    }
    assert_eq!(paths(&project.json("show ..")["files"]), ["five", "one", "seven"]);
    assert_eq!(paths(&project.json("show .. -- one")["files"]), ["one"]);
    project.ckpt("show ..").ok().says("and not 2 abandoned prompts");
    project.ckpt("show 2..7").fails("turn 7 does not follow from turn 2");
    project.ckpt("show 4..4").fails("holds no turn");
    project.ckpt("show 1..9").fails("has no checkpoint 9");
    for (range, words) in
        [("5..1", "1..5"), ("1.2..3", "each end"), ("1...3", "each end"), ("1..5:one", "after --")]
    {
        assert_eq!(project.ckpt(&format!("show {range}")).says(words).code, Some(2));
    }
}

#[test]
#[cfg_attr(windows, ignore = "needs modes")]
fn what_others_did_to_the_same_file_in_between_is_left_out() {
    let project = Project::new();
    let start = "1\n2\n3\n4\n5\n6\n7\n";
    project.write("f", start);
    project.turn("s", "one", "sed -i s/1/first/ f");
    project.sh("sed -i s/3/mine/ f; chmod +x f");
    project.turn("other", "aside", "sed -i s/5/theirs/ f");
    project.prompt("s", "two");
    project.edit("s", "f", &project.read("f").replace('7', "second"));
    project.prompt("other", "again");
    project.edit("other", "f", &project.read("f").replace('4', "meanwhile"));
    project.reply("other", "done");
    project.call("s", "sed -i s/2/third/ f");
    project.reply("s", "done");
    let before = project.tree();

    assert_eq!(applied_to(&project, "s@..", start), "first\nthird\n3\n4\n5\n6\nsecond\n");
    let file = &project.json("show s@.. --stat")["files"][0];
    assert_eq!(
        json!([file["lines_added"], file["lines_removed"], file["new_mode"]]),
        json!([3, 3, file["old_mode"]])
    );
    assert!(!project.ckpt("show s@2").ok().says("+third").stdout.contains("meanwhile"));
    assert_eq!(project.json("log s")[1]["files"][0]["lines_added"], 2);
    assert_eq!(project.tree(), before);
}

#[test]
fn a_change_to_someone_elses_line_is_a_part_of_its_own() {
    let project = Project::new();
    project.write("f", "old\n");
    project.turn("s", "one", "echo agent > f");
    project.write("f", "mine\n");
    project.turn("s", "two", "echo again > f");
    let shown =
        project.ckpt("show ..").ok().says("shown in parts").says("-old\n+agent").says("-mine\n+again");
    assert!(!shown.stdout.contains("+mine"));
    project.ckpt("show .. --stat").ok().says("1 file +2 -2");
}

#[test]
fn work_that_cancels_out_is_no_change_and_a_private_file_stays_private() {
    let project = Project::new();
    project.write("f", "1\n2\n3\n");
    project.write(".env", "A=1\nB=2\nC=3\n");
    project.turn("s", "one", "sed -i s/1/x/ f .env; echo scratch > g");
    project.sh("sed -i s/2/y/ f .env; echo more >> g");
    project.turn("s", "two", "sed -i s/x/1/ f; sed -i s/3/z/ .env; rm g");
    assert_eq!(paths(&project.json("show ..")["files"]), [".env"]);
    assert!(!project.ckpt("show ..").ok().says("it is private").stdout.contains("C=z"));
    assert!(!project.ckpt("show .. -- .env").ok().says("+C=z").stdout.contains("B=y"));
}

#[test]
fn a_deleted_branch_is_named_with_the_command_that_brings_it_back() {
    let project = Project::new();
    project.git_init();
    let tip = project.sh(
        "git switch -qc idea; git commit -q --allow-empty -m idea; git rev-parse HEAD; git switch -q main",
    );
    project.turn("s", "one", "true");
    project.turn("s", "two", "git branch -qD idea");
    assert_eq!(project.json("show 1")["git"], json!([]));
    project.ckpt("show 2").ok().says("`git branch idea");
    let elsewhere = project.at("../elsewhere");
    elsewhere.sh(elsewhere.ckpt("show s@..").ok().stdout.split('`').nth(1).unwrap());
    assert_eq!(project.sh("git rev-parse idea"), tip);
}

#[test]
fn a_ranges_patch_gives_the_file_as_if_nobody_else_had_written() {
    let mut random = fastrand::Rng::with_seed(11);
    for _ in 0..4 {
        let project = Project::new();
        let mut on_disk: Vec<String> = (0..24).map(|line| format!("line {line}\n")).collect();
        let mut agents_own = on_disk.clone();
        let start = on_disk.concat();
        project.write("f", &start);
        for turn in 0..5 {
            project.prompt("s", "go");
            let line = random.usize(..4) * 2;
            on_disk[line] = format!("agent {turn}\n");
            agents_own[line] = on_disk[line].clone();
            project.edit("s", "f", &on_disk.concat());
            project.reply("s", "done");
            on_disk[random.usize(..4) * 2 + 1] = format!("user {turn}\n");
            project.write("f", on_disk.concat());
        }
        assert_eq!(applied_to(&project, "..", &start), agents_own.concat());
    }
}

#[test]
fn a_long_range_is_named_by_its_ends() {
    let project = Project::new();
    for turn in 1..=7 {
        project.turn("s", "add", &format!("touch {turn}"));
    }
    assert_eq!(project.json("revert 1 3.. --dry-run")["target"], "1 3..7");
}
