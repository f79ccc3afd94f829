//! Sessions that work in several folders.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Output, Project, path_text, paths, run};

/// One conversation of Claude Code, as its hooks report it.
struct Agent {
    /// Where it was started.
    home: Project,
    /// Where it is.
    here: Project,
    subagent: Option<&'static str>,
}

impl Agent {
    fn start(project: &Project) -> Self {
        Self { home: project.clone(), here: project.clone(), subagent: None }
    }

    fn moved_to(&self, place: &Project) -> Self {
        Self { home: self.home.clone(), here: place.clone(), subagent: None }
    }

    fn hook(&self, event: &str, mut payload: Value) -> Output {
        payload["hook_event_name"] = json!(event);
        payload["session_id"] = json!("one");
        payload["transcript_path"] = json!(self.home.beside("transcript.jsonl"));
        payload["cwd"] = json!(self.here.dir);
        payload["agent_id"] = json!(self.subagent);
        let mut hook = self.home.command("hook claude");
        run(hook.current_dir("/").env("CLAUDE_PROJECT_DIR", &self.home.dir), payload.to_string()).ok()
    }

    fn prompt(&self, text: &str) -> Output {
        self.hook("UserPromptSubmit", json!({"prompt": text}))
    }

    fn call(&self, tool: &str, input: Value, work: impl FnOnce()) {
        let call =
            json!({"tool_use_id": uuid::Uuid::new_v4().to_string(), "tool_name": tool, "tool_input": input});
        self.hook("PreToolUse", call.clone());
        work();
        self.hook("PostToolUse", call);
    }

    fn bash(&self, command: &str) {
        self.call("Bash", json!({"command": command}), || drop(self.here.sh(command)));
    }

    fn stop(&self) -> Output {
        self.hook("Stop", json!({}))
    }

    fn turn(&self, command: &str) {
        self.prompt(command);
        self.bash(command);
        self.stop();
    }
}

/// A project with the file `p`, and a plain folder beside it with `o`.
fn two_folders() -> (Project, Project) {
    let project = Project::new();
    let other = project.at("../other");
    project.write("p", "p0\n");
    other.write("o", "o0\n");
    (project, other)
}

fn absolute(project: &Project, name: &str) -> String {
    path_text(project.dir.join(name))
}

#[test]
fn one_rewind_and_one_undo_cover_the_folder_that_the_agent_moved_to() {
    let (project, other) = two_folders();
    let agent = Agent::start(&project);
    agent.turn("echo p1 > p");
    agent.moved_to(&other).turn("rm o; echo new > n");
    other.write("mine", "mine\n");
    assert_eq!(project.column("SELECT count(*) FROM sessions"), ["1"]);

    let plan = other.json("rewind 1 --yes");
    assert_eq!(paths(&plan["changes"]), [&absolute(&other, "n"), &absolute(&other, "o"), "p"]);
    assert_eq!(project.sh("cat p ../other/*"), "p0\nmine\no0\n");
    project.ckpt("undo --yes").ok();
    assert_eq!(project.sh("cat p ../other/*"), "p1\nmine\nnew\n");
    other.ckpt("redo --yes").ok();
    assert_eq!(project.sh("cat p ../other/*"), "p0\nmine\no0\n");
    project.ckpt("check").ok();
}

#[test]
fn the_turn_that_crosses_over_can_be_taken_back_step_by_step() {
    let (project, other) = two_folders();
    let agent = Agent::start(&project);
    agent.prompt("both");
    agent.bash("echo p1 > p");
    agent.moved_to(&other).bash("echo o1 > o");
    agent.bash("echo p2 > p");
    agent.moved_to(&other).bash("echo o2 > o");
    agent.stop();

    for (target, expected) in [
        ("1.4", "p2\no1\n"),
        ("1.3", "p1\no1\n"),
        ("1.2", "p1\no0\n"),
        ("1", "p0\no0\n"),
        ("1.end", "p2\no2\n"),
    ] {
        project.ckpt(&format!("rewind {target} --code --yes")).ok();
        assert_eq!(project.sh("cat p ../other/o"), expected, "{target}");
    }
    project.ckpt("rewind 1 --yes -- ../other/o").ok();
    assert_eq!(project.sh("cat p ../other/o"), "p2\no0\n");
    project.ckpt("undo --yes").ok();
    project.ckpt("revert 1.4 --yes").ok();
    assert_eq!(project.sh("cat p ../other/o"), "p2\no1\n");
}

#[test]
fn a_conflict_in_one_folder_keeps_both_as_they_are() {
    let (project, other) = two_folders();
    let agent = Agent::start(&project);
    agent.turn("echo p1 > p");
    agent.moved_to(&other).turn("echo o1 > o");
    other.write("o", "mine\n");
    project.ckpt("rewind 1 --yes").fails(&absolute(&other, "o"));
    assert_eq!(project.sh("cat p ../other/o"), "p1\nmine\n");
}

#[test]
fn a_subagent_in_its_own_worktree_claims_that_and_not_the_main_tree() {
    let (project, _) = two_folders();
    project.git_init();
    let agent = Agent::start(&project);
    agent.prompt("delegate");
    project.sh("git worktree add -q .claude/worktrees/a");
    let worktree = project.at(".claude/worktrees/a");
    let subagent = Agent { subagent: Some("a"), ..agent.moved_to(&worktree) };
    subagent.call("Bash", json!({"command": "make"}), || {
        worktree.write("p", "subagent\n");
        project.write("p", "mine\n");
    });
    agent.stop();
    assert_eq!(project.column("SELECT count(*) FROM sessions"), ["1"]);
    project.ckpt("rewind 1 --yes").ok();
    assert_eq!(project.sh("cat p .claude/worktrees/a/p"), "mine\np0\n");
}

#[test]
fn a_worktree_that_was_removed_stays_removed_and_keeps_no_prompt_unprotected() {
    let (project, _) = two_folders();
    project.git_init();
    project.sh("git worktree add -q ../tree");
    let agent = Agent::start(&project);
    agent.turn("echo p1 > p");
    agent.moved_to(&project.at("../tree")).turn("echo work > w");
    project.sh("git worktree remove --force ../tree");
    assert_eq!(agent.prompt("go on").stdout, "");
    agent.stop();
    project.ckpt("rewind 1 --yes").ok().says("tree, which is gone");
    assert_eq!(project.read("p"), "p0\n");
    assert!(!project.exists("../tree"));
}

#[test]
fn a_fork_in_a_new_folder_can_pick_the_work_of_a_removed_worktree() {
    let (project, _) = two_folders();
    project.git_init();
    project.sh("git worktree add -q ../tree");
    let agent = Agent::start(&project);
    agent.turn("echo p1 > p");
    agent.moved_to(&project.at("../tree")).turn("echo work > w");
    project.sh("git worktree remove --force ../tree");
    project.ckpt("fork one --into ../fork").ok();
    let fork = project.at("../fork");
    fork.ckpt("pick one --yes").ok();
    assert_eq!(fork.sh("cat p w"), "p1\nwork\n");
}

#[test]
fn a_repository_lists_the_sessions_of_its_worktrees_wherever_they_are() {
    let (project, _) = two_folders();
    project.git_init();
    project.sh("git worktree add -q ../tree");
    project.at("../tree").turn("w", "in the tree", "echo work > w");
    project.ckpt("sessions").ok().says("in the tree");
    project.sh("git worktree remove --force ../tree");
    project.ckpt("sessions").ok().says("in the tree");
}

#[test]
fn a_path_in_another_repository_is_recorded_there() {
    let (project, other) = two_folders();
    other.git_init();
    let agent = Agent::start(&project);
    agent.prompt("reach over");
    agent.call("Write", json!({"file_path": other.dir.join("n")}), || {
        other.write("n", "new\n");
        other.write("mine", "mine\n");
    });
    agent.bash("rm ../other/o");
    agent.bash("cd ../other && touch built");
    agent.stop();
    project.ckpt("rewind 1 --yes").ok();
    assert_eq!(other.sh("ls; cat o"), "mine\no\no0\n");
}

#[test]
fn a_folder_that_is_only_read_or_passed_through_is_not_captured() {
    let (project, other) = two_folders();
    other.git_init();
    let agent = Agent::start(&project);
    agent.turn("cat ../other/o > copy; cd .. && ls");
    agent.moved_to(&other).call("Read", json!({"file_path": "o"}), || {});
    agent.moved_to(&project.at("..")).bash("ls");
    assert_eq!(project.column("SELECT path FROM workspaces"), [path_text(&project.dir)]);
}

#[test]
fn an_agent_that_starts_in_an_ignored_folder_has_that_as_its_workspace() {
    let project = Project::new();
    project.write(".gitignore", "build/\n");
    project.git_init();
    let inside = project.at("build/exp");
    inside.write("w.txt", "work\n");
    Agent::start(&inside).turn("rm w.txt");
    inside.ckpt("rewind last --yes").ok();
    assert_eq!(inside.read("w.txt"), "work\n");
    assert_eq!(project.column("SELECT path FROM workspaces"), [path_text(&inside.dir)]);
}

#[test]
fn a_rewind_that_is_killed_between_two_folders_is_finished_or_undone_from_either() {
    let (project, other) = two_folders();
    let agent = Agent::start(&project);
    agent.turn("echo p1 > p");
    agent.moved_to(&other).turn("echo o1 > o");
    let mut interrupted = 0;
    for point in 1.. {
        let killed = run(project.command("rewind 1 --code --yes").env("CKPT_FAIL_AT", point.to_string()), "");
        if killed.code.is_some() {
            break;
        }
        if project.column("SELECT id FROM rewinds WHERE state = 'unfinished'").is_empty() {
            if project.read("p") == "p0\n" {
                project.ckpt("undo --yes").ok();
            }
        } else if point % 2 == 0 {
            other.ckpt("rewind --continue --yes").ok();
            assert_eq!(project.sh("cat p ../other/*"), "p0\no0\n");
            project.ckpt("undo --yes").ok();
            interrupted += 1;
        } else {
            other.ckpt("undo --yes").ok();
        }
        assert_eq!(project.sh("cat p ../other/*"), "p1\no1\n", "killed at {point}");
        assert_eq!(fs::read_dir(&other.dir).unwrap().count(), 1);
    }
    assert!(interrupted >= 2);
}

#[test]
fn a_project_that_the_session_deleted_after_moving_on_is_made_again() {
    let (project, other) = two_folders();
    let agent = Agent::start(&project);
    agent.turn("true");
    agent.moved_to(&other).turn("rm -r ../project");
    assert_eq!(agent.moved_to(&other).prompt("oh no").stdout.matches("unprotected").count(), 0);
    other.ckpt("rewind 2 --code --yes --force").ok();
    assert_eq!(project.read("p"), "p0\n");
}

/// Two repositories side by side, each with one file.
fn two_repositories() -> (Project, Project) {
    let project = Project::new();
    let other = project.at("../other");
    for repository in [&project, &other] {
        repository.write("file", "old\n");
        repository.git_init();
    }
    (project, other)
}

#[test]
fn a_project_that_the_agent_only_looked_at_is_not_the_sessions() {
    let (project, other) = two_repositories();
    other.turn("theirs", "edit", "echo theirs > file");
    Agent::start(&project).turn("cd ../other; ls; cd ../project; echo new > file");
    other.write("mine", "mine\n");
    project.ckpt("rewind 1 --exact --yes").ok();
    assert_eq!(project.sh("cat file ../other/file ../other/mine"), "old\ntheirs\nmine\n");
    other.ckpt("undo --yes").fails("no rewind");
}

#[test]
fn last_means_the_session_that_is_at_home_and_not_one_that_came_by() {
    let (project, other) = two_repositories();
    other.turn("theirs", "edit", "echo theirs > file");
    Agent::start(&project).turn("echo new > file; cd ../other; touch made");
    other.ckpt("rewind last --yes").ok();
    assert_eq!(project.sh("cat file ../other/file; ls ../other"), "new\nold\nfile\nmade\n");
}

#[test]
fn a_project_that_the_user_has_moved_is_not_made_again() {
    let (project, other) = two_repositories();
    other.write("more", "more\n");
    Agent::start(&project).turn("echo new > file; cd ../other; rm file");
    project.sh("mv ../other ../moved");
    project.ckpt("rewind 1 --yes").ok().says("is gone and stays so");
    assert_eq!((project.read("file").as_str(), project.exists("../other")), ("old\n", false));
}

#[test]
fn a_project_that_the_agent_has_moved_and_worked_in_is_back_in_its_place() {
    let (project, other) = two_repositories();
    other.write("more", "old\n");
    let agent = Agent::start(&project);
    agent.turn("echo new > ../other/file");
    agent.turn("mv ../other ../moved");
    agent.turn("echo new > ../moved/more");
    project.ckpt("rewind 1 --yes").ok();
    assert_eq!(other.sh("cat file more; git log --format=%s"), "old\nold\nstart\n");
    assert_eq!(project.sh("cat ../moved/file ../moved/more"), "new\nold\n");
    project.ckpt("check").ok();
}

#[test]
#[cfg_attr(windows, ignore = "a folder that is in use cannot be moved")]
fn a_command_that_renames_its_own_project_has_deleted_only_what_is_missing() {
    let (project, _) = two_repositories();
    project.sh("mkdir src node_modules; echo node_modules > .gitignore; echo old | tee src/stays > goes");
    project.ckpt("run -- sh -c 'echo new > file'").ok();
    project.ckpt("run -- sh -c 'rm goes; mv ../project ../renamed'").ok();
    let mut renamed = project.clone();
    renamed.dir = project.beside("renamed");
    let report = renamed.json("rewind 1 --yes");
    assert_eq!(paths(&report["changes"]), ["file", "goes"]);
    assert_eq!((&report["warnings"], &report["notes"]), (&json!([]), &json!([])));
    assert_eq!(renamed.sh("cat file goes src/stays; git log --format=%s"), "old\nold\nold\nstart\n");
    renamed.ckpt("undo --yes").ok();
    assert_eq!((renamed.read("file").as_str(), renamed.exists("goes")), ("new\n", false));
    renamed.ckpt("check").ok();
}

#[test]
fn to_remove_a_worktree_is_not_to_delete_its_files() {
    let (project, _) = two_repositories();
    let agent = Agent::start(&project);
    agent.prompt("work");
    agent.bash("git worktree add -q trees/w");
    agent.moved_to(&project.at("trees/w")).bash("echo kept > work");
    agent.bash("git worktree remove --force trees/w; rm -rf trees/w");
    assert!(!agent.stop().stdout.contains("bring back"));
    project.ckpt("show 1").ok().says("+kept");
    project.ckpt("export").ok().says("trees/w/work").says("+kept");
    project.ckpt("pick 1 --yes").ok();
    assert_eq!(project.sh("cat file work"), "old\nkept\n");
}

#[test]
fn forget_and_export_reach_the_private_files_of_every_workspace() {
    let (project, other) = two_repositories();
    other.write(".env", "PASSWORD=hunter2-of-the-other\n");
    project.sh("git worktree add -q trees/w; echo KEY=1 | tee .env > trees/w/.env");
    let agent = Agent::start(&project);
    agent.prompt("configure");
    agent.bash("cd ../other; echo hunter2-of-the-other > file; echo X=2 >> .env");
    agent.stop();
    agent.turn("cd trees/w; echo new > file");

    let exported = project.ckpt("export").ok().says("../other/file").stdout;
    assert!(!exported.contains("hunter2") && !exported.contains("X=2"), "{exported}");
    project.ckpt("export -o ../all.ckpt").ok().says("none from");

    let stored = "SELECT path FROM versions WHERE path = '.env' AND blob IS NOT NULL GROUP BY workspace_id";
    assert_eq!(project.column(stored).len(), 3);
    project.ckpt("forget --path .env --yes").ok();
    assert_eq!(project.column(stored).len(), 1);
    project.ckpt("forget --path ../other/.env --yes").ok();
    assert_eq!(project.column(stored).len(), 0);
}

#[test]
fn status_knows_of_the_prompts_in_a_folder_that_the_agent_moved_to() {
    let (project, other) = two_repositories();
    project.sh("mkdir ~/.claude; ckpt install claude");
    let agent = Agent::start(&project);
    agent.turn("true");
    agent.moved_to(&other).turn("rm file");
    assert_eq!(other.json("status")["protected"], true);
}

#[test]
fn a_preview_says_where_its_paths_are_once_the_agent_has_moved() {
    let (project, other) = two_folders();
    let agent = Agent::start(&project);
    agent.turn("echo p1 > p");
    agent.moved_to(&other).turn("echo o1 > o");
    other.ckpt("rewind 1 --dry-run").ok().says("relative paths are in");
    assert!(!project.ckpt("rewind 1 --dry-run").ok().stdout.contains("relative paths"));
}

#[test]
fn a_save_at_the_prompt_of_a_new_conversation_belongs_to_that_one() {
    let (project, _) = two_folders();
    project.turn("earlier", "edit", "echo p1 > p");
    let agent = Agent::start(&project);
    agent.prompt("/ckpt save start").says("Saved checkpoint 1");
    agent.turn("echo p2 > p");
    agent.prompt("/ckpt rewind start --code").says("Done");
    assert_eq!(project.read("p"), "p1\n");
    assert_eq!(project.column("SELECT agent FROM sessions WHERE pinned"), ["claude"]);
}

#[test]
fn what_was_deleted_before_the_user_moved_the_folder_stays_deleted() {
    let project = Project::new();
    project.sh("echo old | tee a b");
    project.turn("s", "delete", "rm a b");
    project.write("a", "mine");
    let mut moved = project.clone();
    moved.dir = project.beside("moved");
    std::fs::rename(&project.dir, &moved.dir).unwrap();
    moved.prompt("s", "go on");
    let changes = "SELECT concat_ws(' ', path, source) FROM changes ORDER BY snapshot_id, path";
    assert_eq!(moved.column(changes), ["a agent", "b agent", "a user"]);
}
