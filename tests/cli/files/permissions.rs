//! Modes, and what a user other than root cannot read or write.

use super::{assert_round_trip, kept};
use crate::support::{Project, run};

#[test]
fn modes_return_exactly() {
    let project = Project::unprivileged();
    project.sh("for mode in 600 755 444 666; do echo $mode | tee edited$mode gone$mode > moded$mode; chmod $mode *$mode; done");
    assert_round_trip(
        &project,
        "rm -f gone*; chmod 640 moded* edited*; for name in edited*; do echo more >> $name; done",
    );
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root"]
fn a_file_that_is_replaced_keeps_its_owner_group_and_attributes() {
    let project = Project::new();
    project.sh("echo old > a; chown 1234:5678 a; chmod 440 a");
    let path = project.dir.join("a");
    rustix::fs::setxattr(&path, "user.tag", b"blue", rustix::fs::XattrFlags::empty()).unwrap();
    project.turn("s", "edit", "echo new > a");
    project.ckpt("rewind 1 --yes").ok();
    assert_eq!(project.sh("cat a; stat -c '%u:%g %a' a"), "old\n1234:5678 440\n");
    let mut tag = [0; 4];
    rustix::fs::getxattr(&path, "user.tag", &mut tag[..]).unwrap();
    assert_eq!(&tag, b"blue");
}

#[test]
fn a_folder_made_for_one_restored_path_gets_its_old_mode() {
    let project = Project::new();
    project.sh("mkdir -m 700 keys; touch keys/a keys/b");
    project.turn("s", "remove", "rm -r keys");
    project.ckpt("rewind 1 --yes -- keys/a").ok();
    assert_eq!(
        (project.mode("keys"), project.exists("keys/a"), project.exists("keys/b")),
        (0o700, true, false)
    );
}

#[test]
fn what_was_unreadable_then_is_not_taken_for_new() {
    let project = Project::unprivileged();
    project.sh("mkdir locked unsearchable; echo a | tee locked/a unsearchable/a > sealed; chmod 0 locked sealed; chmod 444 unsearchable");
    project.ckpt("save").ok();
    project.sh("chmod 755 locked sealed unsearchable");
    let report = project.json("rewind 1 --exact --yes");
    assert_eq!(
        kept(&report),
        ["locked: not_captured_then", "sealed: not_captured_then", "unsearchable: not_captured_then"]
    );
    assert_eq!(project.sh("chmod 755 unsearchable; cat locked/a sealed unsearchable/a"), "a\na\na\n");
}

#[test]
fn what_is_unreadable_now_is_not_taken_for_deleted() {
    let project = Project::unprivileged();
    project.sh("mkdir locked; echo old > locked/a; echo old > sealed");
    project.turn("s", "lock", "echo new | tee locked/a > sealed; chmod 0 locked sealed");
    assert_eq!(
        kept(&project.json("rewind 1 --exact --yes")),
        ["locked: not_captured", "sealed: not_captured"]
    );
    assert_eq!(project.sh("chmod 755 locked sealed; cat locked/a sealed"), "new\nnew\n");
}

#[test]
fn read_only_folders_are_opened_and_closed_again() {
    let project = Project::unprivileged();
    project.sh("mkdir -p stays/inner goes; echo a | tee stays/a stays/inner/a > goes/a; chmod 555 stays/inner stays goes");
    assert_round_trip(
        &project,
        "echo b | tee stays/a > stays/inner/a; chmod 755 goes; rm -r goes; mkdir -p new/er; touch new/er/a; chmod 500 new/er new",
    );
}

#[test]
fn a_place_that_cannot_be_written_changes_neither_files_nor_conversation() {
    let project = Project::unprivileged();
    project.sh("mkdir src; echo old | tee src/a > z");
    project.turn("s", "edit", "echo new | tee src/a > z");
    project.sh("chmod 555 .");
    let before = project.tree();
    project.ckpt("rewind 1 --yes").fails("nothing was changed: cannot write in");
    assert_eq!((project.tree(), project.conversation("s").len()), (before, 2));
    project.sh("chmod 755 .");
    project.ckpt("rewind 1 --yes").ok();
    assert_eq!((project.read("z").as_str(), project.conversation("s").len()), ("old\n", 0));
}

#[test]
fn a_file_that_cannot_be_replaced_has_the_others_put_back() {
    let project = Project::new();
    project.sh("mkdir shared; echo old | tee a shared/b > z");
    project.turn("s", "edit", "echo new | tee a z new > shared/b");
    let before = project.tree();
    run(project.command("rewind 1 --yes").env("CKPT_PRETEND", "busy:shared/b"), "")
        .fails("cannot replace shared/b")
        .says("the files are as they were");
    assert_eq!((project.tree(), project.conversation("s").len()), (before, 2));
    project.ckpt("rewind 1 --yes -- a").ok();
}

#[test]
fn no_other_snapshot_stands_in_for_one_that_failed() {
    let project = Project::unprivileged();
    project.turn("s", "first", "echo one > a");
    project.sh("echo mine > b; chmod 0 ~/.local/share/ckpt/locks/workspace-1");
    let prompt = serde_json::json!({"event": "prompt", "session": "s", "text": "second"});
    project.record(&[prompt]).says("unprotected");
    project.sh("chmod 600 ~/.local/share/ckpt/locks/workspace-1");
    project.call("s", "echo two > a");
    project.reply("s", "done");
    let before = project.tree();
    project.ckpt("rewind 2 --yes").fails("checkpoint 2 is unprotected");
    assert_eq!(project.tree(), before);
    assert_eq!(kept(&project.json("rewind 1 --yes")), ["b: unsure"]);
}

#[test]
fn a_store_that_cannot_be_written_says_so_and_allows_no_rewind() {
    let project = Project::unprivileged();
    project.turn("s", "first", "echo one > a");
    project.sh("echo mine > b; chmod 400 ~/.local/share/ckpt/ckpt.db*");
    run(&mut project.command("record"), r#"{"event":"prompt","session":"s","text":"second"}"#).fails("store");
    project.ckpt("rewind 1 --exact --yes").fails("store");
    project.sh("chmod 600 ~/.local/share/ckpt/ckpt.db*");
    project.ckpt("rewind 2 --yes").fails("no checkpoint 2");
    assert_eq!(project.sh("cat a b"), "one\nmine\n");
}
