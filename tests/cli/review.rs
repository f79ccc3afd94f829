//! Keeping the good and dropping the bad: merges, conflicts and previews.

mod merges;

use serde_json::json;

use crate::support::{Project, paths};

const CODE: &str = "\nfn main() {}\n";

#[test]
fn one_turns_import_goes_and_the_next_turns_stays() {
    for ending in ["\n", "\r\n"] {
        for rest in [CODE, "", "no ending"] {
            let text = |imports: &[&str]| match rest {
                "no ending" => imports.join(ending),
                _ => (imports.join("\n") + "\n" + rest).replace('\n', ending),
            };
            let project = Project::new();
            project.write("f", text(&["use a;"]));
            for imports in [&["use a;", "use b;"][..], &["use a;", "use b;", "use c;"]] {
                project.prompt("s", "import");
                project.edit("s", "f", &text(imports));
                project.reply("s", "done");
            }
            assert_eq!(project.json("revert 1 --dry-run")["changes"][0]["adjacent"], true);
            project.ckpt("revert 1 --yes").ok().says("merged with adjacent lines");
            assert_eq!(project.read("f"), text(&["use a;", "use c;"]));
            project.ckpt("undo --yes").ok();
            assert_eq!(project.read("f"), text(&["use a;", "use b;", "use c;"]));
        }
    }
}

#[test]
fn changes_that_touch_and_do_more_than_add_or_remove_stay_a_conflict() {
    for (before, agent, user) in [
        // A line inside a block that would go.
        ("a\n", "a\nfn f() {\n}\n", "a\nfn f() {\nmine\n}\n"),
        // A line that would come back twice.
        ("a\nb\nc\nd\n", "a\nd\n", "a\nb\nd\n"),
        // A line that was replaced.
        ("a\nb\n", "a\nb\nc\n", "a\nB\nc\n"),
    ] {
        let project = Project::new();
        project.write("f", before);
        project.prompt("s", "edit");
        project.edit("s", "f", agent);
        project.reply("s", "done");
        project.write("f", user);
        project.ckpt("rewind 1 --yes").fails("conflict in f");
        assert_eq!(project.read("f"), user);
    }
}

#[test]
fn markers_hold_both_sides_and_all_else_is_merged() {
    for ending in ["\n", "\r\n"] {
        let text = |words: &str| words.replace(',', ending);
        let project = Project::new();
        project.write("f", text("old,1,2,old too,3,4,5,"));
        // The same line goes back and forth, which must not nest the markers.
        for (agent, user) in [
            ("first,1,2,new,3,4,5,", "early,1,2,new,3,4,5,"),
            ("second,1,2,new,3,4,5,", "mine,1,2,new,3,4,mine too,"),
        ] {
            project.prompt("s", "edit");
            project.edit("s", "f", &text(agent));
            project.reply("s", "done");
            project.write("f", text(user));
        }
        let before = project.tree();
        project
            .ckpt("rewind 1 --on-conflict markers --yes")
            .ok()
            .says("Partly done")
            .says("markers to resolve in f");
        let marked = "<<<<<<< now,mine,=======,old,>>>>>>> restored,1,2,old too,3,4,mine too,";
        assert_eq!(project.read("f"), text(marked));
        project.ckpt("undo --yes").ok();
        assert_eq!(project.tree(), before);
    }
}

#[test]
fn a_conflict_that_markers_cannot_show_still_stops() {
    let project = Project::new();
    project.sh("printf 'a\\0' > binary; echo a > text");
    project.turn("s", "edit", "printf 'b\\0' > binary; echo b > text");
    project.sh("printf 'c\\0' > binary; echo c > text");
    let before = project.tree();
    project
        .ckpt("rewind 1 --on-conflict markers --yes")
        .fails("conflict in binary")
        .says("markers cannot show");
    assert_eq!(project.tree(), before);
}

#[test]
fn overwriting_says_whose_changes_it_drops() {
    let project = Project::new();
    project.sh("echo old | tee f > g");
    project.turn("s", "one", "echo one | tee f > g");
    project.turn("s", "two", "echo two > f");
    project.sh("echo mine > g");
    let plan = project.json("revert 1 --on-conflict overwrite --dry-run");
    assert_eq!(plan["changes"][0]["dropped"][0]["prompt"], 2);
    let done = project.ckpt("revert 1 --on-conflict overwrite --yes").ok();
    done.says("f  step 1.1; the changes by step 2.1 are dropped")
        .says("g  step 1.1; your changes are dropped");
    assert_eq!(project.sh("cat f g"), "old\nold\n");
}

#[test]
fn overwriting_says_whose_file_makes_way_for_a_folder() {
    let project = Project::new();
    project.sh("mkdir d; echo old > d/x");
    project.turn("s", "edit", "echo new > d/x");
    project.sh("rm -r d");
    project.turn("s", "make again", "mkdir d");
    project.sh("rmdir d; echo mine > d");
    project
        .ckpt("rewind s@1 --on-conflict overwrite --dry-run")
        .ok()
        .says("- d    step 2.1; your changes are dropped");
    project.ckpt("rewind s@1 --on-conflict overwrite --yes").ok();
    assert_eq!(project.read("d/x"), "old\n");
}

#[test]
fn a_preview_has_three_headings_and_no_cut_commands() {
    let project = Project::new();
    project.sh("echo old | tee both > edited; echo lost > .ckptignore; echo x > lost");
    let long = "a comment that makes this command far too long for any preview to show";
    project.turn("s", "one", &format!("echo new | tee both > edited; rm lost # {long}"));
    project.sh("echo mine | tee both > notes");
    project.prompt("s", "two");
    let command = json!({"command": long});
    project.record(&[
        json!({"event": "tool_start", "session": "s", "id": "cut", "name": "shell", "input": command}),
    ]);
    project.write("either", "");

    let preview = project.ckpt("rewind 1 --dry-run").ok().stdout;
    let expected = "\
> one
Restore
  ~ edited  step 1.1
Keep
  a conflict
    both  also changed by you
  may be your own work (--unsure takes it back)
    either  you or step 2.1
  changed by you (--exact takes it too)
    notes
Cannot be brought back
  deleted; never captured, as it is excluded by .ckptignore
    lost
The conversation goes back to that moment.
";
    assert_eq!(preview.split_once('\n').unwrap().1, expected);
}

#[test]
fn a_preview_says_which_program_saved_a_file_that_stays() {
    let project = Project::new();
    project.turn("s", "one", "touch a");
    project.write("notes", "mine");
    project.turn("s", "two", "true");
    let evidence =
        "UPDATE changes SET reason = 'only_other_wrote', writer = 'vim' || char(27) WHERE path = 'notes'";
    assert_eq!(project.db().execute(evidence, []).unwrap(), 1);
    project.ckpt("rewind 1 --yes").ok().says("notes  saved by vim\\u{1b} while a command ran");
    assert_eq!(project.sh("ls"), "notes\n");
}

#[test]
fn data_that_stays_comes_with_the_command_that_restores_it() {
    for way in ["rewind 1", "revert 1"] {
        let project = Project::new();
        project.sh("mkdir sub; echo '*.state' > .gitignore; echo old | tee 'sub/my app.state' > top.state");
        project.write("../deploy", "for file in *.state sub/*.state; do echo new > \"$file\"; done; touch a");
        project.turn("s", "deploy", "sh ../deploy");
        project.sh("echo mine > top.state");
        let inside = project.at("sub");
        let preview = inside.ckpt(&format!("{way} --yes")).ok().stdout;
        assert_eq!(project.sh("cat *.state sub/*.state"), "mine\nnew\n");
        for command in preview.split('`').skip(1).step_by(2) {
            inside.sh(&command.replace(" -- ", " --yes -- "));
        }
        assert_eq!(project.sh("cat *.state sub/*.state"), "old\nold\n", "{preview}");
    }
}

#[test]
fn a_file_outside_every_workspace_is_marked() {
    let project = Project::new();
    project.prompt("s", "configure");
    project.edit("s", project.home.join(".toolrc").to_str().unwrap(), "new");
    project.edit("s", "a", "new");
    project.reply("s", "done");
    project.ckpt("rewind 1 --yes").ok().says("    ~/.toolrc  outside the workspace");
    assert!(project.exists("../home/.toolrc") && !project.exists("a"));
}

#[test]
fn a_range_of_turns_is_reverted() {
    let project = Project::new();
    for name in ["a", "b", "c", "d"] {
        project.turn("s", name, &format!("touch {name}"));
    }
    assert_eq!(paths(&project.json("revert 2..3 --yes")["changes"]), ["b", "c"]);
    assert_eq!(project.sh("ls"), "a\nd\n");
    project.ckpt("revert .. --yes").ok();
    assert_eq!(project.sh("ls"), "");
    assert_eq!(project.conversation("s").len(), 8);
}

#[test]
fn choosing_hunks_without_a_terminal_names_the_other_way() {
    let project = Project::new();
    project.turn("s", "one", "touch a");
    for command in ["rewind 1 -p", "revert 1 -p --yes"] {
        project.ckpt(command).fails("needs a terminal").says("-- PATH");
    }
    assert!(project.exists("a"));
}
