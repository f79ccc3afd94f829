//! What a cleanup leaves can still be rewound to.

use std::fs;

use super::with_sessions;
use crate::support::{Project, paths, run};

#[test]
fn forks_outlive_their_parent_and_each_other() {
    let project = with_sessions(&["bystander"]);
    let start = project.tree();
    project.turn("parent", "first", "echo 1 > one");
    let middle = project.tree();
    project.turn("parent", "second", "echo 2 > two");
    let copy = project.beside("copy");
    for fork in ["--name early --at 2", "--name whole", &format!("--name apart --into {}", copy.display())] {
        project.ckpt(&format!("fork-session parent {fork}")).ok();
    }
    let log = |session: &str| project.json(&format!("log {session}"));
    let (early, whole) = (log("early"), log("whole"));
    project.expire("parent");
    assert_eq!((log("early"), log("whole")), (early.clone(), whole));
    project.expire("whole");
    assert_eq!(log("early"), early);

    project.ckpt("rewind early@2 --code --yes").ok();
    assert_eq!(project.tree(), middle);
    project.ckpt("rewind early@1 --code --yes").ok();
    assert_eq!(project.tree(), start);
    project.at(&copy).ckpt("rewind apart@1 --yes").ok();
    assert_eq!(project.at(&copy).tree(), start);
}

#[test]
fn an_expired_sessions_changes_stay_somebody_elses_but_its_versions_go() {
    let project = Project::new();
    project.write("shared", "start\n");
    let start = project.tree();
    project.turn("pinned", "mine", "echo mine > mine");
    project.ckpt("save early").ok();
    for round in 0..4 {
        project.turn(
            "old",
            "theirs",
            &format!("echo {round} > shared; echo {round} > scratch{round}; rm -f scratch[0-2]"),
        );
        project.write("shared", format!("user {round}\n"));
    }
    project.turn("old", "last", "echo last > shared");
    project.expire("old");
    assert_eq!(project.number("SELECT count(*) FROM blobs"), 4, "start, mine, scratch3 and last");

    assert_eq!(paths(&project.json("rewind pinned@early --yes")["kept"]), ["scratch3", "shared"]);
    assert_eq!(paths(&project.json("rewind pinned@1 --yes")["changes"]), ["mine"]);
    assert_eq!(project.read("shared"), "last\n");
    project.assert_restores("pinned@1", &start);
}

#[test]
fn an_interrupted_rewind_keeps_its_session_and_can_still_finish() {
    let interrupted = (1..100).find_map(|point| {
        let project = with_sessions(&["other", "s"]);
        run(project.command("rewind s@1 --yes").env("CKPT_FAIL_AT", point.to_string()), "");
        (project.number("SELECT count(*) FROM unfinished_writes") > 0).then_some(project)
    });
    let project = interrupted.unwrap();
    project.make_older("s", 31);
    project.expire("other");
    project.ckpt("forget s --yes").fails("not finished");
    project.ckpt("rewind --continue --yes").ok();
    assert!(!project.exists("s.txt") && project.exists("other.txt"));
}

#[test]
fn a_renamed_folder_keeps_its_history_through_a_cleanup() {
    let project = with_sessions(&["s"]);
    let moved = project.at("../moved");
    fs::rename(&project.dir, &moved.dir).unwrap();
    moved.at("../elsewhere").ckpt("cleanup --yes").ok();
    // This is needed only where the file system cannot tell a moved folder.
    moved.ckpt(&format!("relink {}", project.dir.display()));
    moved.sh("cp -a . ../copy");
    moved.ckpt("rewind s@1 --yes").ok();
    assert!(!moved.exists("s.txt") && moved.exists("../copy/s.txt") && !project.dir.exists());
}

#[test]
fn history_that_is_imported_in_front_of_a_trimmed_timeline_survives_cleanup() {
    let project = Project::new();
    project.small_edit("travelled", 0);
    let first = project.tree();
    project.small_edit("travelled", 1);
    project.ckpt("export travelled --format bundle -o ../bundle").ok();
    project.small_edit("kept", 2);
    let second = project.tree();
    project.small_edit("kept", 3);
    project.expire("travelled");
    project.ckpt("import ../bundle").ok();
    project.ckpt("cleanup --yes").ok();
    project.ckpt("check").ok();
    project.assert_restores("travelled@2", &first);
    project.assert_restores("kept@2", &second);
}
