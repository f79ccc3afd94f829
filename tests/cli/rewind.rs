//! Rewind in its three modes, undo and redo.

use crate::support::{Project, paths};

fn three_turns() -> (Project, Vec<crate::support::Tree>) {
    let project = Project::new();
    project.sh("mkdir -p src/deep empty; echo one > src/a; echo two > src/deep/b; echo key > key; chmod 600 key; ln -s src/a link");
    let mut trees = vec![project.tree()];
    for (text, script) in [
        ("first", "echo new > c"),
        ("second", "rm -rf src/deep empty; sed -i s/one/uno/ src/a; mv c d; chmod 755 key; ln -sf d link"),
        ("third", "mkdir -p x/y; echo z > x/y/z"),
    ] {
        project.turn("s", text, script);
        trees.push(project.tree());
    }
    (project, trees)
}

#[test]
fn rewind_restores_code_and_conversation_and_undo_reverses_it() {
    let (project, trees) = three_turns();
    let report = project.json("rewind 2 --yes");
    assert_eq!(project.tree(), trees[1]);
    assert_eq!(paths(&report["changes"]), ["c", "d", "key", "link", "src/a", "src/deep/b", "x/y/z"]);
    assert_eq!((report["prompt"].as_str(), report["undo"].as_u64()), (Some("second"), Some(4)));
    assert_eq!(project.conversation("s"), ["first", "did first"]);

    project.ckpt("undo --yes").ok();
    assert_eq!(project.tree(), trees[3]);
    assert_eq!(project.conversation("s").len(), 6);
    project.ckpt("redo --yes").ok();
    assert_eq!(project.tree(), trees[1]);
    assert_eq!(project.conversation("s"), ["first", "did first"]);
}

#[test]
fn each_half_can_go_back_alone() {
    let (project, trees) = three_turns();
    project.ckpt("rewind 3 --conversation --yes").ok();
    assert_eq!((project.tree(), project.conversation("s").len()), (trees[3].clone(), 4));
    project.ckpt("rewind 1 --code --yes").ok();
    assert_eq!((project.tree(), project.conversation("s").len()), (trees[0].clone(), 4));
}

#[test]
fn nothing_changes_without_a_yes() {
    let (project, trees) = three_turns();
    project.ckpt("rewind 2 --dry-run").ok().says("src/deep/b").says("step 2.1: rm -rf");
    project.ckpt("rewind 2").fails("--yes");
    assert_eq!((project.tree(), project.conversation("s").len()), (trees[3].clone(), 6));
}
