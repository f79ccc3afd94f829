//! Files outside every workspace that a call names.

use serde_json::json;

use crate::support::{Project, path_text, paths, run};

const STORED: &str = "SELECT path FROM versions WHERE blob IS NOT NULL AND path LIKE '%/home/%' ORDER BY 1";

fn with_dotfiles() -> Project {
    let project = Project::new();
    project.sh(
        "echo 'alias secret=1' > ~/.bashrc; echo diary > ~/diary; mkdir ../lib; echo wip > ../lib/wip.txt",
    );
    project.write("a", "old\n");
    project
}

/// The names of the files in the home folder whose content the store holds.
fn stored(project: &Project) -> Vec<String> {
    let mut names: Vec<String> =
        project.column(STORED).iter().map(|path| path.rsplit("/home/").next().unwrap().to_owned()).collect();
    names.dedup();
    names
}

#[test]
fn what_a_command_or_an_edit_names_comes_back_with_the_project() {
    let project = with_dotfiles();
    project.prompt("s", "tidy");
    project.call("s", "sed -i d ~/.bashrc; cd .. && rm -r lib; cat ~/diary > project/a");
    project.edit("s", "../home/.gitconfig", "new\n");
    project.reply("s", "done");
    assert_eq!(stored(&project), [".bashrc", ".gitconfig"], "a file that is only read is not stored");

    project.ckpt("rewind 1 --dry-run").ok().says("~/.bashrc").says("outside the workspace");
    let report = project.json("rewind 1 --yes");
    let beside = |name| path_text(project.beside(name));
    assert_eq!(paths(&report["changes"]), [beside("home/.bashrc"), beside("lib/wip.txt"), "a".to_owned()]);
    assert_eq!(project.sh("cat a ~/.bashrc ../lib/wip.txt ~/.gitconfig"), "old\nalias secret=1\nwip\nnew\n");

    project.ckpt("undo --yes").ok();
    assert_eq!((project.sh("cat a ~/.bashrc"), project.exists("../lib")), ("diary\n".to_owned(), false));
    project.ckpt("check").ok();
}

#[test]
fn what_the_user_has_written_there_since_stays() {
    let project = with_dotfiles();
    project.turn("s", "tidy", "echo theirs > ~/.bashrc; rm ../lib/wip.txt; echo new > a");
    project.sh("echo mine > ~/.bashrc; echo mine > ../lib/wip.txt");
    let report = project.json("rewind 1 --yes");
    assert_eq!(paths(&report["kept"]).len(), 2, "{report}");
    assert_eq!(project.sh("cat a ~/.bashrc ../lib/wip.txt"), "old\nmine\nmine\n");
}

#[test]
fn a_file_that_the_call_left_alone_is_dropped_again() {
    let project = with_dotfiles();
    project.turn("s", "maybe", "false && rm ~/diary; true");
    project.prompt("s", "refused");
    let input = json!({"command": "rm ~/.bashrc"});
    project.record(&[
        json!({"event": "tool_start", "session": "s", "id": "t", "name": "shell", "input": input}),
    ]);
    assert_eq!(stored(&project), [".bashrc"]);
    project.reply("s", "not allowed");
    project.prompt("s", "go on");
    assert_eq!(stored(&project), [""; 0]);
}

#[test]
fn storing_one_is_told_once_and_forget_removes_it() {
    let project = with_dotfiles();
    let end_of_turn = |script: &str| {
        project.prompt("s", "edit");
        project.call("s", script);
        project.record(&[json!({"event": "turn_end", "session": "s"})]).stderr
    };
    let told = end_of_turn("echo one > ~/.bashrc");
    assert_eq!(end_of_turn("echo two > ~/.bashrc"), "");
    project.sh(&format!("{} --yes", told.split('`').nth(1).expect(&told)));
    assert_eq!(stored(&project), [""; 0]);
    assert!(end_of_turn("echo three > ~/.bashrc").contains("no rewind can bring back"));
    assert_eq!(stored(&project), [""; 0]);
}

#[test]
fn some_places_are_never_stored() {
    let project = with_dotfiles();
    project.write("../home/.config/ckpt/.ckptignore", "\u{feff}~/.ssh/\r\n\r\n*.pem\r\n");
    let names =
        ["~/.ssh/id", "~/key.pem", "~/.claude/settings.json", "~/.cache/x", "~/repo/.git/config", "~/diary"];
    for name in names {
        project.sh(&format!("mkdir -p $(dirname {name}); echo old > {name}"));
    }
    project.turn("s", "delete", &format!("rm {}", names.join(" ")));
    assert_eq!(stored(&project), ["diary"]);
    let lost = project.json("rewind 1 --yes")["lost"].to_string();
    assert!(lost.contains(".ssh/id") && lost.contains("key.pem") && !lost.contains(".cache"), "{lost}");
}

#[test]
fn with_the_setting_off_it_is_a_loss() {
    let project = with_dotfiles();
    project.ckpt("config set capture.outside false").ok();
    project.turn("s", "tidy", "rm ~/diary");
    assert_eq!(stored(&project), [""; 0]);
    project.ckpt("rewind 1 --yes").fails("diary");
}

#[test]
#[cfg_attr(windows, ignore = "needs pipes with names")]
fn a_folder_above_the_workspace_comes_back_with_its_neighbours() {
    let project = Project::new().at("../home/work/app");
    project.sh("echo code > a; echo notes > ../notes; mkdir ../other; echo other > ../other/b");
    let home = project.at(&project.home);
    let before = home.at("work").tree();
    project.prompt("s", "clean");
    let start = json!({"event": "tool_start", "session": "s", "id": "t", "name": "shell", "input": {"command": "rm -rf ~/work"}});
    let end = json!({"event": "tool_end", "session": "s", "id": "t"});
    // One process reports both, as a new one could not start in the folder that is gone.
    project.sh(&format!(
        "mkfifo ~/ack; {{ echo '{start}'; read _ <&3; rm -rf ~/work; echo '{end}'; cat <&3 > /dev/null & }} 3< ~/ack \
         | ckpt record --ack > ~/ack"
    ));
    home.ckpt("rewind s@1 --yes").ok();
    assert_eq!(home.at("work").tree(), before);
}

#[test]
fn an_agent_in_the_home_folder_has_what_it_names_brought_back() {
    let project = with_dotfiles();
    let home = project.at(&project.home);
    home.turn("s", "tidy", "rm diary");
    home.ckpt("rewind s@1 --yes").ok().says("only the files that calls named");
    assert_eq!((home.read("diary"), home.conversation("s").len()), ("diary\n".to_owned(), 0));
    home.ckpt("undo --yes").ok();
    assert_eq!((home.exists("diary"), home.conversation("s").len()), (false, 2));
}

#[test]
fn it_goes_into_no_diff_export_fork_or_pick() {
    let project = with_dotfiles();
    project.turn("s", "edit", "echo 'alias secret=2' | tee ~/.bashrc > /dev/null; echo new > a");
    for command in ["show 1", "diff 1", "export s"] {
        let text = project.ckpt(command).ok().stdout;
        assert!(!text.contains("secret=1"), "{command}: {text}");
    }
    project.ckpt("fork --at 1 --into ../copy --name b").ok();
    project.sh("echo mine > ~/.bashrc");
    project.at("../copy").ckpt("pick s@1 --yes").ok();
    project.at("../copy").ckpt("rewind 1 --code --exact --yes").ok();
    assert_eq!(project.sh("cat ~/.bashrc; ls -A ../copy"), "mine\na\n");
}

#[test]
fn a_bundle_neither_holds_one_nor_makes_a_rewind_write_one() {
    let project = with_dotfiles();
    project.turn("s", "tidy", "rm ~/.bashrc; echo new > a");
    for (index, options) in ["", "--everything"].into_iter().enumerate() {
        project.ckpt(&format!("export s -o ../{index}.ckpt {options}")).ok();
        let mut colleague = project.at(format!("../theirs{index}"));
        colleague.home = project.beside(&format!("their-home{index}"));
        colleague.ckpt(&format!("import ../{index}.ckpt")).ok();
        assert!(colleague.column("SELECT path FROM versions WHERE path LIKE '%bashrc'").is_empty());
        colleague.ckpt("fork --into ../copy --name b").ok();
        colleague.at("../copy").ckpt("rewind 1 --yes").ok();
        assert_eq!(
            (project.read("../copy/a"), project.exists("../home/.bashrc")),
            ("old\n".to_owned(), false)
        );
        project.sh("rm -r ../copy");
    }
}

#[test]
fn a_call_that_names_one_stays_out_of_exports() {
    let project = with_dotfiles();
    project.turn("s", "edit", "echo first-secret > ~/.netrc");
    project.turn("s", "edit", "echo second-secret > ../lib/wip.txt");
    project.turn("s", "edit", "echo public > a");
    let exported = project.ckpt("export").ok().says("echo public").stdout;
    assert!(!exported.contains("-secret"), "{exported}");
}

#[test]
fn another_projects_outside_files_are_neither_listed_nor_written() {
    let project = with_dotfiles();
    project.turn("s", "edit", "echo new > ~/.bashrc");
    project.at("../other").turn("t", "edit", "rm ~/diary; echo new > ~/theirs");
    let report = project.json("rewind 1 --exact --yes");
    assert_eq!((paths(&report["changes"]).len(), paths(&report["kept"]).len()), (1, 0), "{report}");
    assert!(!project.exists("../home/diary"));
}

#[test]
fn data_that_is_moved_out_of_its_ignored_folder_stays_private() {
    let project = Project::new();
    project.sh("echo media > .gitignore; mkdir media; echo my knee hurts > media/letter");
    project.turn("s", "move", "mv media uploads");
    for command in ["show 1", "diff 1", "export"] {
        let text = project.ckpt(command).ok().says("uploads/letter").stdout;
        assert!(!text.contains("knee"), "{command}: {text}");
    }
}

#[test]
fn what_a_script_may_have_done_to_one_is_not_called_the_users() {
    let project = with_dotfiles();
    project.write("setup.sh", "echo scripted > ~/.bashrc");
    project.turn("s", "edit", "echo named > ~/.bashrc; echo named > ~/diary");
    project.turn("s", "set up", "sh setup.sh");
    project.sh("sleep 0.1; echo mine > ~/diary");

    let preview = project.ckpt("rewind 2 --dry-run").ok().says("changed by you or step 2.1").stdout;
    assert!(!preview.contains("diary"), "{preview}");
    project.sh(&preview.split('`').nth(1).unwrap().replace(" -- ", " --yes -- "));
    assert_eq!(project.sh("cat ~/.bashrc ~/diary"), "named\nmine\n");
    project.turn("s", "edit", "echo again > ~/diary");
    let owners_of = |name| {
        project.column(&format!(
            "SELECT source FROM file_changes WHERE path LIKE '%{name}' ORDER BY snapshot_id"
        ))
    };
    assert_eq!(owners_of(".bashrc"), ["agent", "unsure", "rewind"]);
    assert_eq!(owners_of("diary"), ["agent", "user", "agent"]);
}

#[test]
fn a_script_is_suspected_although_the_files_time_lags_behind_the_clock() {
    let project = with_dotfiles();
    project.turn("s", "edit", "echo named > ~/.bashrc");
    project.prompt("s", "set up");
    project.sh("echo scripted > ~/.bashrc");
    let stamped = project.beside("home/.bashrc").metadata().unwrap().modified().unwrap();
    let began = chrono::DateTime::<chrono::Utc>::from(stamped) + chrono::TimeDelta::milliseconds(10);
    let call = json!({"event": "tool_start", "session": "s", "id": "script", "name": "shell"});
    run(project.command("record").env("CKPT_NOW", began.to_rfc3339()), call.to_string()).ok();
    project.record(&[json!({"event": "tool_end", "session": "s", "id": "script"})]);
    project.reply("s", "done");

    project.ckpt("rewind 2 --dry-run").ok().says("changed by you or step 2.1");
    assert_eq!(project.sh("cat ~/.bashrc"), "scripted\n");
}
