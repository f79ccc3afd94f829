//! Whose change it is without file events and with partial counters, as on macOS.

use std::process::Command;
use std::time::Duration;

use super::players::{Agent, Terminal, eventually};
use super::{
    GATE, assert_watcher_sleeps_and_leaves_with_the_workspace, end_turn, open_gate, open_vim, owners,
    reach_gate, rewind, watcher,
};
use crate::files::volumes::Mount;
use crate::support::{Project, run};

/// Keeps the command at work, with programs that hardly live, until there is a file `../stop`.
const BUSY: &str = "until test -e ../stop; do sleep 0.005; done";

/// Its script `../format FILE` is a program of which ckpt does not know what it writes.
fn project() -> Project {
    let project = super::project();
    project.sh("echo 'sed -i s,old,new, $1' > ../format; chmod +x ../format");
    project
}

/// Runs each line that it reads, with no terminal and from elsewhere, as a desktop's programs do.
fn desktop(project: &Project) -> Agent {
    let mut shell = project.program("sh");
    shell.current_dir(&project.home);
    let mut desktop = Agent::start("desktop", shell, project.home.clone());
    desktop.run_itself("true");
    desktop
}

fn agent_program(project: &Project) -> Command {
    let mut program = project.program(project.beside("agent"));
    program.env("CKPT_PRETEND", "macos");
    program
}

fn start(project: &Project) -> Agent {
    let mut agent = Agent::start("claude", agent_program(project), project.dir.clone());
    agent.prompt();
    agent
}

fn open_shell(project: &Project) -> Terminal {
    let mut shell = Terminal::open(&project.program("sh"));
    shell.press("echo > ../ready\r");
    eventually("the shell is ready", || project.beside("ready").exists());
    shell
}

/// Has the watcher take a reading, however late it runs, and keeps what happens next apart from that.
fn let_the_moment_pass(project: &Project) {
    std::thread::sleep(Duration::from_millis(60));
    run(project.command("rewind 1 --code --dry-run").env("CKPT_PRETEND", "macos"), "");
    std::thread::sleep(Duration::from_millis(60));
}

fn wait_for_save(project: &Project, path: &str) {
    let has_it = || std::fs::read_to_string(project.dir.join(path)).is_ok_and(|text| text.contains("saved"));
    eventually("the file is saved", has_it);
}

#[test]
fn what_a_command_writes_without_naming_it_is_taken_back() {
    let project = project();
    let _shell = open_shell(&project);
    let mut agent = start(&project);
    agent.call("../format theirs; seq 2 | split -l1 - src/");
    end_turn(&mut agent);
    assert_eq!(
        owners(&project),
        ["src/aa", "src/ab", "theirs"].map(|path| format!("{path} agent only_call_wrote"))
    );
    rewind(&project);
    assert_eq!(project.sh("cat theirs; ls src"), "old\na\n");
}

#[test]
fn a_save_stays_and_what_the_command_wrote_before_it_goes() {
    let project = project();
    let mut vim = open_vim(&project);
    let mut agent = start(&project);
    let call = agent.begin(&format!("../format theirs; {GATE}"));
    let gate = reach_gate(&project);
    let_the_moment_pass(&project);
    vim.press("osaved\x1b:w\r");
    wait_for_save(&project, "mine");
    open_gate(gate);
    agent.finish(call);
    end_turn(&mut agent);
    assert_eq!(owners(&project), ["mine unsure both_wrote vim", "theirs agent only_call_wrote"]);
    rewind(&project);
    assert_eq!([project.read("mine"), project.read("theirs")], ["old\nsaved\n", "old\n"]);
}

#[test]
fn a_save_that_the_command_then_builds_on_stays() {
    for (command, path) in
        [("../format mine", "mine"), ("sed -i s,old,new, mine", "mine"), ("mv mine moved", "moved")]
    {
        let project = project();
        let mut desktop = desktop(&project);
        let mut agent = start(&project);
        let call = agent.begin(&format!("{GATE}; {command}"));
        let gate = reach_gate(&project);
        desktop.run_itself("{ echo old; echo saved; seq 9000; } > ../project/mine; true");
        std::thread::sleep(Duration::from_millis(300));
        open_gate(gate);
        agent.finish(call);
        end_turn(&mut agent);
        let owners = owners(&project);
        assert!(owners.contains(&format!("{path} unsure both_wrote sh")), "{command}: {owners:?}");
        project.ckpt("rewind 1 --code --yes");
        assert!(project.read(path).contains("saved"), "{command}");
    }
}

#[test]
fn a_save_that_moves_no_counter_stays_while_the_command_is_busy() {
    for (is_at_hand, line) in [
        // The page still waits for the disk.
        (true, "echo saved >> mine"),
        // These children are gone before the next reading.
        (true, "sed -i s/new/saved/ mine"),
        (false, "sed -i s/new/saved/ ../project/mine; true"),
        (false, "mv ../draft ../project/mine; true"),
    ] {
        let project = project();
        project.sh("echo saved > ../draft");
        let (mut shell, mut desktop) = (open_shell(&project), desktop(&project));
        let mut agent = start(&project);
        let call =
            agent.begin(&format!("echo new | dd status=none conv=notrunc of$(echo =mine); {GATE}; {BUSY}"));
        open_gate(reach_gate(&project));
        if is_at_hand {
            shell.press(&format!("{line}\r"));
        } else {
            desktop.run_itself(line);
        }
        wait_for_save(&project, "mine");
        project.write("../stop", "");
        agent.finish(call);
        end_turn(&mut agent);
        assert!(owners(&project)[0].starts_with("mine unsure both_wrote"), "{line}: {:?}", owners(&project));
    }
}

#[test]
fn a_save_over_what_an_earlier_call_has_just_written_moves_a_counter() {
    let project = project();
    let mut desktop = desktop(&project);
    let mut agent = start(&project);
    agent.call("echo old > fresh");
    let call = agent.begin(&format!("{GATE}; ../format fresh"));
    let gate = reach_gate(&project);
    let_the_moment_pass(&project);
    // Had the page still waited for the disk, throwing it away and filling another would cancel out.
    desktop.run_itself("echo old saved > ../project/fresh; true");
    open_gate(gate);
    agent.finish(call);
    assert_eq!(owners(&project), ["fresh agent named", "fresh unsure both_wrote sh"]);
}

#[test]
fn a_file_that_is_moved_in_unseen_stays_while_the_command_is_busy() {
    let project = project();
    project.write("../draft", "saved");
    let mut agent = start(&project);
    std::thread::sleep(Duration::from_millis(50));
    let call = agent.begin(&format!("{GATE}; {BUSY}"));
    open_gate(reach_gate(&project));
    // The test's own process is out of the watcher's sight.
    std::fs::rename(project.beside("draft"), project.dir.join("dropped")).unwrap();
    project.write("../stop", "");
    agent.finish(call);
    assert_eq!(owners(&project), ["dropped unsure unobserved"]);
}

#[test]
fn a_named_file_and_a_lockfile_are_the_commands_although_another_program_wrote_before() {
    let project = project();
    project.write("Cargo.lock", "old");
    let mut desktop = desktop(&project);
    let mut agent = start(&project);
    let call =
        agent.begin(&format!("{GATE}; sed -i s,old,new, theirs; ../format mine; ../format Cargo.lock"));
    let gate = reach_gate(&project);
    desktop.run_itself("echo line > log; true");
    let_the_moment_pass(&project);
    open_gate(gate);
    agent.finish(call);
    assert_eq!(
        owners(&project),
        ["Cargo.lock agent lockfile sh", "mine unsure both_wrote sh", "theirs agent named sh"]
    );
}

#[test]
#[ignore = "needs root"]
fn nothing_is_observed_where_the_trial_fails() {
    let ext4 = |inode_size: u32| {
        format!(
            "truncate -s 2G ../image; mkfs.ext4 -q -I {inode_size} ../image; mount -o loop ../image ../volume"
        )
    };
    for (case, script, store, expected) in [
        ("all works", ext4(256), "volume/store", "only_call_wrote"),
        ("times are whole seconds", ext4(128), "volume/store", "unobserved"),
        ("no counter moves", "mount -t tmpfs -o size=2G none ../volume".into(), "volume/store", "unobserved"),
        ("the trial cannot be made on that volume", ext4(256), "store", "unobserved"),
    ] {
        let outer = project();
        let _volume = Mount::new(&outer, "../volume", &format!("mkdir ../volume; {script}"));
        let project = outer.at("../volume/project");
        let store = project.beside(store);
        let mut program = agent_program(&project);
        program.env("CKPT_HOME", &store);
        let mut agent = Agent::start("claude", program, project.dir.clone());
        agent.prompt();
        agent.call("seq 2 | split");
        let db = rusqlite::Connection::open(store.join("ckpt.db")).unwrap();
        let owner: (String, Option<String>) =
            db.query_row("SELECT reason, writer FROM changes", [], |row| row.try_into()).unwrap();
        assert_eq!(owner, (expected.into(), None), "{case}");
        project.sh(&format!("kill {}", watcher(&project)));
    }
}

#[test]
fn the_watcher_sleeps_between_commands_and_leaves_with_the_workspace() {
    let project = project();
    let mut agent = start(&project);
    agent.call("touch made");
    assert_watcher_sleeps_and_leaves_with_the_workspace(&project);
}
