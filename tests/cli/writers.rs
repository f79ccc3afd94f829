//! Whose change it is, when the agent's process is known and other programs write too.
#![cfg(target_os = "linux")]

mod file_times;
pub mod players;

use std::process::Command;
use std::time::Duration;

use players::{Agent, Terminal, eventually};
use serde_json::json;

use crate::support::{Project, paths, run};

/// A script that goes on only once the test has called [`open_gate`].
const GATE: &str = "read go < ../gate";

fn project() -> Project {
    let project = Project::new();
    project.sh("echo old > mine; echo old > theirs; mkdir src; echo old > src/a
                mkfifo ../gate; ln -s /bin/sh ../agent");
    project
}

fn start(project: &Project, name: &'static str) -> Agent {
    let mut agent = Agent::start(name, project.program(project.beside("agent")), project.dir.clone());
    agent.prompt();
    agent
}

/// Waits until a script is at the gate, and returns the gate.
fn reach_gate(project: &Project) -> std::fs::File {
    std::fs::File::options().write(true).open(project.beside("gate")).unwrap()
}

fn open_gate(mut gate: std::fs::File) {
    std::io::Write::write_all(&mut gate, b"\n").unwrap();
}

/// Keeps what happens next out of the moment of what has happened, however late the watcher runs.
fn let_the_moment_pass(project: &Project) {
    // Any scan makes the watcher take a reading.
    project.ckpt("rewind 1 --code --dry-run");
    std::thread::sleep(Duration::from_millis(50));
}

fn open_vim(project: &Project) -> Terminal {
    let vim = Terminal::open(project.program("vim").args([
        "-u",
        "NONE",
        "-i",
        "NONE",
        "-N",
        "--cmd",
        "set directory=..",
        "mine",
    ]));
    eventually("vim has opened the file", || project.beside("mine.swp").exists());
    vim
}

/// Has the user type `keys`, which must put "saved" in `path`.
fn save(project: &Project, terminal: &mut Terminal, keys: &str, path: &str) {
    let_the_moment_pass(project);
    terminal.press(keys);
    let has_it = || std::fs::read_to_string(project.dir.join(path)).is_ok_and(|text| text.contains("saved"));
    eventually("the file is saved", has_it);
    let_the_moment_pass(project);
}

fn save_in_vim(project: &Project, vim: &mut Terminal) {
    save(project, vim, "osaved\x1b:w\r", "mine");
}

/// Each change to a file, as its path, source, reason and other writer.
fn owners(project: &Project) -> Vec<String> {
    project.column(
        "SELECT concat_ws(' ', path, source, reason, writer) FROM changes
         WHERE coalesce(old_blob, new_blob) IS NOT NULL ORDER BY path, snapshot_id",
    )
}

fn end_turn(agent: &mut Agent) {
    agent.hook("Stop", json!({}));
}

fn rewind(project: &Project) {
    project.ckpt("rewind 1 --code --yes").ok();
}

/// The process id of the project's watcher.
fn watcher(project: &Project) -> String {
    let line = format!("background\0observe\0{}\0", project.dir.display());
    let processes = std::fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
    let mut watchers = processes.filter(|process| {
        std::fs::read_to_string(process.join("cmdline")).is_ok_and(|found| found.ends_with(&line))
    });
    watchers.next().unwrap().file_name().unwrap().to_str().unwrap().to_owned()
}

fn assert_watcher_sleeps_and_leaves_with_the_workspace(project: &Project) {
    let status = format!("/proc/{}/status", watcher(project));
    let wake_ups = || project.sh(&format!("grep ctxt_switches {status}"));
    eventually("it sleeps", || {
        let before = wake_ups();
        std::thread::sleep(Duration::from_millis(600));
        wake_ups() == before
    });
    let lock = std::fs::File::open(project.store().join("locks/watcher-1")).unwrap();
    std::fs::remove_dir_all(&project.dir).unwrap();
    eventually("it has left", || lock.try_lock().is_ok());
}

#[test]
fn a_save_in_vim_during_the_first_command_stays() {
    let project = project();
    let mut vim = open_vim(&project);
    let mut agent = start(&project, "claude");
    let call = agent.begin(&format!("{GATE}; echo theirs | xargs sed -i s,old,new,"));
    let gate = reach_gate(&project);
    save_in_vim(&project, &mut vim);
    open_gate(gate);
    agent.wait();
    let preview = project.json("rewind 1 --code --dry-run");
    assert_eq!((paths(&preview["changes"]), paths(&preview["kept"])), (vec!["theirs"], vec!["mine"]));
    agent.hook("PostToolUse", call);
    end_turn(&mut agent);

    assert_eq!(owners(&project), ["mine user only_other_wrote vim", "theirs agent named"]);
    rewind(&project);
    assert_eq!([project.read("mine"), project.read("theirs")], ["old\nsaved\n", "old\n"]);
}

#[test]
fn a_watcher_that_is_held_up_around_its_readings_takes_no_save_for_the_agents() {
    let project = project();
    let mut shell = Terminal::open(&project.program("sh"));
    let mut program = project.program(project.beside("agent"));
    program.env("CKPT_PRETEND", "stalling");
    let mut agent = Agent::start("claude", program, project.dir.clone());
    agent.prompt();
    agent.call("rm theirs");
    let call = agent.begin(GATE);
    let gate = reach_gate(&project);
    for number in 0..8 {
        // Each save comes alone, and at another point between two readings.
        std::thread::sleep(Duration::from_millis(250 + 13 * number));
        shell.press(&format!("echo saved > file{number}\r"));
    }
    eventually("all are saved", || project.exists("file7") && project.read("file7") == "saved\n");
    open_gate(gate);
    agent.finish(call);
    end_turn(&mut agent);
    let owners = owners(&project);
    rewind(&project);
    assert_eq!(project.sh("cat file*"), "saved\n".repeat(8), "{owners:?}");
    assert!(project.exists("theirs"));
}

#[test]
fn every_way_of_saving_from_a_second_shell_stays() {
    for (line, path) in [
        ("echo saved >> mine", "mine"),
        ("sed -i s/old/saved/ mine", "mine"),
        ("echo saved > ../draft; mv ../draft mine", "mine"),
        ("echo saved > made/file", "made/file"),
        ("mkdir -p a/b; echo saved > a/b/file", "a/b/file"),
        ("echo saved > draft; sleep 0.2; mv draft mine", "mine"),
    ] {
        let project = project();
        let mut shell = Terminal::open(&project.program("sh"));
        let mut agent = start(&project, "claude");
        let call = agent.begin(&format!("mkdir made; cp theirs made/copy; {GATE}"));
        let gate = reach_gate(&project);
        save(&project, &mut shell, &format!("{line}\r"), path);
        open_gate(gate);
        agent.finish(call);
        end_turn(&mut agent);
        rewind(&project);
        assert!(project.read(path).contains("saved") && !project.exists("made/copy"), "{line}");
    }
}

#[test]
fn a_file_that_both_wrote_is_unsure_even_if_the_command_named_it() {
    let project = project();
    let mut shell = Terminal::open(&project.program("sh"));
    let mut agent = start(&project, "claude");
    let call = agent.begin(&format!("echo new > mine; {GATE}"));
    let gate = reach_gate(&project);
    save(&project, &mut shell, "echo saved >> mine\r", "mine");
    open_gate(gate);
    agent.finish(call);
    assert_eq!(owners(&project), ["mine unsure both_wrote sh"]);
}

#[test]
fn a_snapshot_of_another_session_in_the_middle_of_a_call_gives_the_same_owners() {
    let project = project();
    let mut vim = open_vim(&project);
    let mut agent = start(&project, "claude");
    let call = agent.begin(&format!("touch early; {GATE}; touch late"));
    let gate = reach_gate(&project);
    save_in_vim(&project, &mut vim);
    let _other = start(&project, "codex");
    assert_eq!(owners(&project), ["early agent only_call_wrote", "mine user only_other_wrote vim"]);
    // The other agent counts as having written what its hook did.
    let_the_moment_pass(&project);
    open_gate(gate);
    agent.finish(call);
    assert_eq!(owners(&project)[1], "late agent only_call_wrote");
}

#[test]
fn of_two_agents_that_run_commands_the_one_that_wrote_is_the_owner() {
    let project = project();
    let mut first = start(&project, "claude");
    let mut second = start(&project, "codex");
    let writing = first.announce("Bash", json!({"command": "work"}));
    let waiting = second.begin(GATE);
    let gate = reach_gate(&project);
    std::thread::sleep(Duration::from_millis(50));
    first.launch("echo new > theirs");
    first.finish(writing);
    open_gate(gate);
    second.finish(waiting);
    let owner =
        "SELECT concat_ws(' ', agent, source, shared) FROM changes JOIN sessions s ON s.id = session_id";
    assert_eq!(project.column(owner), ["claude agent 0"]);
}

#[test]
fn an_approved_command_that_takes_long_is_the_agents_and_a_save_while_it_waited_is_not() {
    let project = project();
    let mut vim = open_vim(&project);
    let mut agent = start(&project, "codex");
    let call = agent.announce("Bash", json!({"command": "rm -r src; make"}));
    agent.hook("PermissionRequest", call.clone());
    save_in_vim(&project, &mut vim);
    // Codex does not say how long a command ran, and ckpt guesses three seconds.
    agent.launch("rm -r src; echo built > built; sleep 3.5");
    agent.finish(call);
    end_turn(&mut agent);
    rewind(&project);
    assert_eq!([project.read("mine"), project.read("src/a")], ["old\nsaved\n", "old\n"]);
    assert!(!project.exists("built"));
}

#[test]
fn what_an_orphan_in_the_background_writes_is_the_agents_and_a_save_is_the_users() {
    let project = project();
    let mut vim = open_vim(&project);
    let mut agent = start(&project, "claude");
    let call = agent.announce("Bash", json!({"command": "serve", "run_in_background": true}));
    agent.launch(&format!("nohup sh -c '{GATE}; echo new > theirs' >/dev/null 2>&1 &"));
    agent.finish(call);
    agent.hook("Stop", json!({"background_tasks": [{"type": "shell"}]}));
    let gate = reach_gate(&project);
    save_in_vim(&project, &mut vim);
    open_gate(gate);
    eventually("the orphan has written", || project.read("theirs") == "new\n");
    agent.prompt();
    assert_eq!(owners(&project), ["mine user only_other_wrote vim", "theirs agent only_call_wrote"]);
}

#[test]
fn a_server_whose_call_never_ends_keeps_its_writes_and_takes_no_save() {
    for turn_has_ended in [false, true] {
        let project = project();
        let mut vim = open_vim(&project);
        let mut agent = start(&project, "codex");
        agent.announce("Bash", json!({"command": "serve"}));
        agent.launch(&format!("({GATE}; echo new > theirs) &"));
        agent.wait();
        let gate = reach_gate(&project);
        if turn_has_ended {
            end_turn(&mut agent);
            agent.prompt();
        }
        save_in_vim(&project, &mut vim);
        open_gate(gate);
        eventually("the server has written", || project.read("theirs") == "new\n");
        end_turn(&mut agent);
        rewind(&project);
        assert_eq!([project.read("mine"), project.read("theirs")], ["old\nsaved\n", "old\n"]);
    }
}

#[test]
fn a_patch_that_failed_takes_no_save_and_no_later_commands_work() {
    let project = project();
    let mut vim = open_vim(&project);
    let mut agent = start(&project, "codex");
    let patch = "*** Begin Patch\n*** Update File: mine\n*** Update File: theirs\n*** End Patch";
    agent.announce("apply_patch", json!({"command": patch}));
    save_in_vim(&project, &mut vim);
    agent.call("sed -i s/old/new/ theirs");
    end_turn(&mut agent);
    rewind(&project);
    assert_eq!([project.read("mine"), project.read("theirs")], ["old\nsaved\n", "old\n"]);
}

#[test]
fn after_a_call_the_agents_formatter_is_the_calls_and_a_save_is_not() {
    let project = project();
    let mut shell = Terminal::open(&project.program("sh"));
    let mut agent = start(&project, "claude");
    agent.call("echo new | tee mine > theirs");
    save(&project, &mut shell, "echo saved > mine\r", "mine");
    agent.launch("echo formatted > theirs");
    agent.wait();
    end_turn(&mut agent);
    let by_call = |path| format!("{path} agent named");
    let expected =
        [by_call("mine"), "mine user only_other_wrote sh".into(), by_call("theirs"), by_call("theirs")];
    assert_eq!(owners(&project), expected);
}

#[test]
fn with_no_observer_only_what_was_named_or_deleted_or_is_a_lockfile_is_the_calls() {
    for cause in ["turned off", "killed", "no counters", "dropped events"] {
        let project = project();
        if cause == "turned off" {
            project.configure("capture.watcher = false");
        }
        let mut shell: Command = project.program(project.beside("agent"));
        if cause == "no counters" {
            shell.env("CKPT_PRETEND", "no-counters");
        }
        let mut agent = Agent::start("claude", shell, project.dir.clone());
        agent.prompt();
        let call = agent.announce("Bash", json!({"command": "echo new > theirs; make"}));
        if cause == "killed" {
            project.sh(&format!("kill -KILL {}", watcher(&project)));
        } else if cause == "dropped events" {
            let pid = watcher(&project);
            project.sh(&format!("kill -STOP {pid}"));
            let queue: usize = project.read("/proc/sys/fs/inotify/max_queued_events").trim().parse().unwrap();
            (0..queue.min(1 << 20)).for_each(|n| project.write(["mine", "theirs"][n % 2], "flood"));
            project.sh(&format!("kill -CONT {pid}"));
        }
        agent.launch("echo new | tee mine theirs Cargo.lock; rm src/a");
        agent.finish(call);
        end_turn(&mut agent);
        let expected = [
            "Cargo.lock agent lockfile",
            "mine unsure unobserved",
            "src/a agent deleted",
            "theirs agent named",
        ];
        assert_eq!(owners(&project), expected, "{cause}");
        rewind(&project);
        assert_eq!(project.sh("cat mine theirs src/a"), "new\nold\nold\n", "{cause}");
    }
}

#[test]
fn a_harness_goes_by_time_and_starts_no_watcher() {
    let project = project();
    project.prompt("s", "work");
    project.call("s", "touch made");
    project.edit("s", "theirs", "new");
    assert_eq!(owners(&project), ["made agent time", "theirs agent named"]);
    assert_eq!(project.json("status")["watcher"], "not running");
}

#[test]
fn run_is_observed_and_its_watcher_then_sleeps_until_the_workspace_goes() {
    let project = project();
    project.ckpt("run -- touch made").ok();
    assert_eq!(owners(&project), ["made agent only_call_wrote"]);
    assert_watcher_sleeps_and_leaves_with_the_workspace(&project);
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_user_can_observe_and_a_program_anywhere_is_a_suspect() {
    let project = Project::unprivileged();
    project.sh("mkfifo ../gate ../done");
    let owner = std::os::unix::fs::MetadataExt::uid(&project.dir.metadata().unwrap());
    let script = "unset CKPT_NEIGHBOURHOOD; here=$PWD; cd /
        (read go < $here/../gate; sleep 0.2; echo saved > $here/mine; echo > $here/../done; exec sleep 60) &
        cd $here; ckpt run -- sh -c 'touch made; sleep 0.5; echo > ../gate; read go < ../done'";
    // The namespace hides the other tests, and ends all that is in it.
    let mut shell = Command::new("unshare");
    shell.args([
        "--pid",
        "--fork",
        "--mount-proc",
        "setpriv",
        &format!("--reuid={owner}"),
        "sh",
        "-ec",
        script,
    ]);
    shell.current_dir(&project.dir).env_clear();
    shell.envs(project.program("sh").get_envs().map(|(name, value)| (name, value.unwrap())));
    run(&mut shell, "").ok();
    project.ckpt("rewind 1 --yes").ok();
    assert_eq!(project.sh("ls"), "mine\n");
}

#[test]
fn a_download_during_a_command_stays() {
    let project = project();
    project.sh("ln -s /bin/sh ../firefox");
    let mut browser = Agent::start("none", project.program(project.beside("firefox")), project.dir.clone());
    let mut agent = start(&project, "claude");
    let call = agent.begin(&format!("{GATE}; echo theirs | xargs sed -i s,old,new,"));
    let gate = reach_gate(&project);
    let_the_moment_pass(&project);
    browser.run_itself("{ echo saved > logo.png; }");
    let_the_moment_pass(&project);
    open_gate(gate);
    agent.finish(call);
    end_turn(&mut agent);
    assert_eq!(owners(&project), ["logo.png unsure both_wrote firefox", "theirs agent named"]);
    rewind(&project);
    assert_eq!(project.sh("cat logo.png theirs"), "saved\nold\n");
}
