//! Copies of the store's content are private, so a command that is interrupted leaves none.
#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Child, ExitStatus, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use super::noise;
use crate::support::Project;

const COMMANDS: [&str; 4] = [
    "backup ../out/copy",
    "export s --format bundle -o ../out/copy",
    "export s --format md -o ../out/copy",
    "fork-session s --into ../out/copy",
];

/// A session with enough content that copying it takes a moment.
fn large_session() -> Project {
    let project = Project::new();
    project.write("large", noise(16 << 20));
    project.turn("s", "count", "mkdir ../out; seq 30000 > numbers");
    project
}

fn has_open_below(child: &Child, folder: &Path) -> bool {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", child.id())).into_iter().flatten().flatten();
    let mut files = descriptors.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
    files.any(|file| file.starts_with(folder) && file != folder)
}

/// Runs ckpt, and sends `signal` once it is writing below `folder`. `None` if it was done first.
fn signal_while_writing(
    project: &Project,
    env_option: &str,
    line: &str,
    folder: &Path,
    signal: Signal,
) -> Option<ExitStatus> {
    let mut command = project.program("env");
    command.args([env_option, "ckpt"]).args(line.split(' ')).stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    while !has_open_below(&child, folder) {
        if let Some(status) = child.try_wait().unwrap() {
            assert!(status.success(), "{line}");
            return None;
        }
    }
    kill_process(Pid::from_child(&child), signal).unwrap();
    Some(child.wait().unwrap())
}

/// Tries until `signal` has ended the command before it made `../out/copy`.
fn interrupt(project: &Project, line: &str, folder: &Path, signal: Signal) {
    for _ in 0..100 {
        let status = signal_while_writing(project, "--default-signal", line, folder, signal);
        if !project.exists("../out/copy") {
            return assert_eq!(status.unwrap().signal(), Some(signal.as_raw()), "{line}");
        }
        project.sh("rm -r ../out/copy");
    }
    panic!("{line} was always done before the signal");
}

#[test]
fn a_signal_leaves_nothing_beside_the_target() {
    let project = large_session();
    for line in COMMANDS {
        for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
            interrupt(&project, line, &project.beside("out"), signal);
            assert_eq!(project.sh("ls -A ../out"), "", "{line}");
        }
    }
    project.ckpt("check").ok();
}

#[test]
fn a_signal_leaves_no_half_bundle_in_the_store() {
    let project = large_session();
    let scratch = project.store().join("bundle");
    interrupt(&project, COMMANDS[1], &scratch, Signal::INT);
    assert!(!scratch.exists());
}

#[test]
fn what_a_kill_leaves_is_removed_by_the_next_run() {
    let project = large_session();
    for line in COMMANDS {
        interrupt(&project, line, &project.beside("out"), Signal::KILL);
        project.ckpt("export s -o ../out/next.md").ok();
        assert_eq!(project.sh("ls -A ../out"), "next.md\n", "{line}");
    }
}

#[test]
fn under_nohup_a_backup_outlives_its_terminal() {
    let project = large_session();
    let hang_up = |_| {
        signal_while_writing(
            &project,
            "--ignore-signal=HUP",
            COMMANDS[0],
            &project.beside("out"),
            Signal::HUP,
        )
    };
    assert!((0..100).find_map(hang_up).unwrap().success());
    assert_eq!(project.sh("ls -A ../out"), "copy\n");
}
