//! Folders of many files, of which a scan looks only at those that may have changed.

use super::blind_spots::wait_for_hints;
use super::{Watcher, assert_same, unwatched};
use crate::files::volumes::Mount;
use crate::support::Project;

/// Enough for a listing of several pages.
const FILL: &str = "mkdir -p big; (cd big; seq -f 'n%03g' 0 2 900 | xargs touch)";

/// Runs ckpt, and returns how many of the folder's files it looked at.
fn looked_at(project: &Project, line: &str) -> usize {
    project.sh(&format!("strace -f -o ../calls -e trace=%file {line}"));
    let calls = project.read("../calls");
    (0..=900).filter(|number| calls.contains(&format!("n{number:03}\""))).count()
}

#[test]
fn snapshots_are_the_same_with_and_without_the_watcher() {
    for seed in 0..2 {
        let project = Project::new();
        let mut random = fastrand::Rng::with_seed(seed);
        let mut history = String::new();
        project.sh(&format!("git init -q; {FILL}"));
        let (_watcher, plain) = (Watcher::start(&project, ""), unwatched(&project));
        wait_for_hints(&project);
        for round in 0..40 {
            let mut script = String::from("set +e; cd big\n");
            for _ in 0..random.usize(1..5) {
                // The names around the first cut between pages come up most.
                let mut number = || if random.bool() { random.u16(196..204) } else { random.u16(..910) };
                let (one, other) = (format!("n{:03}", number()), format!("n{:03}", number()));
                script += &match random.u8(..14) {
                    0..=2 => format!("echo {round} >> {one}"),
                    3 => format!("echo {round} > new; mv new {one}"),
                    4 => format!("mv -T {one} {other}"),
                    5 => format!("rm -rf {one}"),
                    6 => format!("rm -rf {one}; mkdir {one}; echo {round} > {one}/inner"),
                    7 => format!("echo {round} >> {one}/inner"),
                    8 => format!("rm -rf n{0}?? n{0}*-*", random.u8(..9)),
                    9 => format!("seq -f '{one}-%g' 250 | xargs touch"),
                    10 => format!("echo '{}' > .gitignore", ["n1*", ""][round % 2]),
                    11 => format!("touch {one}-wal a{round} z{round}"),
                    12 => format!("chmod 7{}0 {one}", [0, 5][round % 2]),
                    _ => format!("ln {one} {other}"),
                };
                script += "\n";
            }
            project.sh(&format!("{script}true"));
            history += &script;
            assert_same(&project, &plain, &history);
        }
        project.ckpt("check").ok();
    }
}

#[test]
#[ignore = "needs strace"]
fn the_watcher_names_the_files() {
    let project = Project::new();
    project.sh(FILL);
    let _watcher = Watcher::start(&project, "");
    wait_for_hints(&project);
    project.sh("cd big; echo x >> n010; echo x > new; mv new n500; echo x > n701; rm n900");
    assert_eq!(looked_at(&project, "ckpt save"), 4);
    assert_same(&project, &unwatched(&project), "four changes");
}

#[test]
fn a_commit_to_a_databases_log_is_seen() {
    let project = Project::new();
    project.sh(FILL);
    let database = rusqlite::Connection::open(project.dir.join("big/n199")).unwrap();
    database.execute_batch("PRAGMA journal_mode = WAL; CREATE TABLE t (n)").unwrap();
    let (_watcher, plain) = (Watcher::start(&project, ""), unwatched(&project));
    wait_for_hints(&project);
    for _ in 0..3 {
        database.execute_batch("INSERT INTO t VALUES (1)").unwrap();
        assert_same(&project, &plain, "a new row");
    }
}

#[test]
#[ignore = "needs strace"]
fn without_the_watcher_an_edit_looks_only_at_its_file() {
    let project = Project::new();
    project.configure("capture.watcher = false");
    project.sh(&format!("{FILL}; mkdir small; touch small/n001 small/n003"));
    project.prompt("s", "edit");
    let event = |fields: &str| {
        format!(
            r#"ckpt record <<'END'
{{"session": "s", "id": "1", {fields}}}
END"#
        )
    };
    let start = event(r#""event": "tool_start", "name": "edit", "paths": ["big/n500"]"#);
    assert_eq!(looked_at(&project, &start), 1);
    project.sh("cd big; echo edited > new; mv new n500; echo mine | tee n502 n503 ../small/n001");
    assert_eq!(looked_at(&project, &event(r#""event": "tool_end""#)), 1);
    project.reply("s", "done");
    let owners = project.column("SELECT path || ' ' || source FROM changes ORDER BY path");
    assert_eq!(owners, ["big/n500 agent", "big/n502 user", "big/n503 user", "small/n001 user"]);
}

#[test]
fn without_the_watcher_what_an_edit_passes_over_keeps_its_owner() {
    let project = Project::new();
    project.configure("capture.watcher = false");
    project.sh("mkdir a b; echo 1 | tee a/formatted b/edited b/mine b/gone");
    project.prompt("s", "work");
    project.edit("s", "a/formatted", "2");
    project.sh("echo 3 | tee a/formatted b/mine; rm b/gone");
    project.edit("s", "b/edited", "2");
    project.call("s", "true");
    project.reply("s", "done");
    project.ckpt("rewind s@1 --yes").ok();
    assert_eq!(project.sh("cat a/formatted b/edited b/mine; ls b"), "1\n1\n3\nedited\nmine\n");
}

#[test]
fn without_the_watcher_no_step_has_half_of_a_move() {
    let project = Project::new();
    project.configure("capture.watcher = false");
    project.sh("mkdir src lib; echo 1 | tee src/edited src/moved");
    project.prompt("s", "work");
    project.sh("mv src/moved lib");
    project.edit("s", "src/edited", "2");
    project.reply("s", "done");
    project.ckpt("rewind s@1.1 --exact --yes").ok();
    assert_eq!(project.sh("cat src/edited lib/moved"), "1\n1\n");
}

#[test]
#[ignore = "needs root and mfusepy"]
fn an_edit_never_gives_a_file_two_spellings() {
    let outer = Project::new();
    let _mount = Mount::folding(&outer, "../volume");
    let project = outer.at("../volume/work");
    project.sh(FILL);
    project.prompt("s", "edit");
    project.sh("mv big/n500 between; mv between big/N500");
    project.edit("s", "big/N500", "edited");
    let held = "SELECT path FROM versions WHERE to_snapshot IS NULL AND path LIKE 'big/n500'";
    assert_eq!(project.column(held), ["big/N500"]);
}
