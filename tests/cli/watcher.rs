//! The watcher, which must never change what a snapshot holds.
#![cfg(target_os = "linux")]

mod blind_spots;
mod large_folders;

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::process::Child;

use crate::support::Project;
use crate::writers::players::eventually;

/// A watcher, started as ckpt starts one in a large workspace.
struct Watcher(Child);

impl Watcher {
    fn start(project: &Project, pretend: &str) -> Self {
        project.ckpt("save").ok();
        let child = project.command("background watch .").env("CKPT_PRETEND", pretend).spawn().unwrap();
        eventually("it listens", || project.store().join("locks/watcher-1.sock").exists());
        // The first scans tell it what to watch.
        project.ckpt("background scan .").ok();
        Self(child)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

const CURRENT: &str = "SELECT format('%s %s %s %s', path, mode, hex(hash), left_out)
                       FROM versions LEFT JOIN blobs ON id = blob WHERE to_snapshot IS NULL ORDER BY path";

/// The same folder, recorded into another store with the watcher turned off.
fn unwatched(project: &Project) -> Project {
    let mut plain = project.clone();
    plain.home = project.beside("other-home");
    plain.configure("capture.watcher = false");
    plain
}

#[track_caller]
fn assert_same(watched: &Project, plain: &Project, history: &str) {
    watched.ckpt("save").ok();
    plain.ckpt("save").ok();
    assert_eq!(watched.column(CURRENT), plain.column(CURRENT), "after:\n{history}");
}

/// Writes to `path` where inotify does not look, through a name that exists only meanwhile.
fn write_unseen(project: &Project, path: &str) {
    project.sh(&format!("ln {path} ../link; echo unseen >> ../link; rm ../link"));
}

#[test]
fn snapshots_are_the_same_with_and_without_it_under_random_changes() {
    for seed in 0..4 {
        let (project, mut random, mut history) =
            (Project::new(), fastrand::Rng::with_seed(seed), String::new());
        project.sh("mkdir -p a/b/c b/a c; touch a/f a/b/g a/b/c/f b/a/f; git init -q");
        let (_watcher, plain) = (Watcher::start(&project, ""), unwatched(&project));
        for round in 0..40 {
            let mut script = String::from("set +e\n");
            for _ in 0..random.usize(1..6) {
                let mut folder = || {
                    (0..random.usize(1..4))
                        .map(|_| ["a", "b", "c"][random.usize(..3)])
                        .collect::<Vec<_>>()
                        .join("/")
                };
                let (one, other, file) = (folder(), folder(), ["f", "g"][random.usize(..2)]);
                script += &match random.u8(..16) {
                    0..=3 => format!("mkdir -p {one}; echo {round} >> {one}/{file}"),
                    4..=5 => format!("mv -T {one} {other}"),
                    6 => format!("mv -T {one} swap && {{ mv -T {other} {one}; mv -T swap {other}; }}"),
                    7 => format!("rm -rf {one}; mkdir -p {one}/a"),
                    8 => format!("rm -rf {one}; ln -s {other} {one}"),
                    9 => format!("rm -rf {one}/{file} {other}"),
                    10 => format!("chmod 7{}0 {one} {other}/{file}", [0, 5][round % 2]),
                    11 => format!("echo {} > {one}/.gitignore", ["f", "a/", "!g", ""][round % 4]),
                    12 => format!(
                        "mv -T {one} ../outside || {{ echo {round} > ../outside/f; mv -T ../outside {other}; }}"
                    ),
                    13 => format!("git add -f {one}/{file}"),
                    14 => format!("echo {} > .git/info/exclude", ["g", "c", ""][round % 3]),
                    _ => format!("cp -a {one} {other}"),
                };
                script += "\n";
            }
            project.sh(&format!("{script}true"));
            history += &script;
            assert_same(&project, &plain, &history);
        }
        assert_eq!(project.json("status")["watcher"], "running");
    }
}

#[test]
fn a_write_that_it_cannot_see_is_found_by_the_full_scan_which_marks_the_checkpoint() {
    let project = Project::new();
    project.sh("mkdir d; echo old > d/file");
    let _watcher = Watcher::start(&project, "");
    let saved = || {
        let number = project.json("save")["checkpoint"].clone();
        project.ckpt(&format!("show {number}:d/file")).ok().stdout
    };
    // Its own first scans may still be running, and would find the write.
    eventually("a write goes unseen", || {
        write_unseen(&project, "d/file");
        saved() != project.read("d/file")
    });
    project.db().execute_batch("UPDATE checkpoints SET created_at = '2999-01-01T00:00:00.000Z' WHERE number = (SELECT max(number) FROM checkpoints);
                                UPDATE sessions SET last_active_at = '2999-01-01T00:00:00.000Z'").unwrap();
    project.ckpt("background scan .").ok();
    project.ckpt("log").ok().says("stale");
    assert_eq!(saved(), project.read("d/file"));
}

#[test]
fn a_rewind_reads_the_files_that_it_touches() {
    let project = Project::new();
    project.sh("mkdir d; seq 9 > d/file");
    let _watcher = Watcher::start(&project, "");
    project.turn("s", "one", "sed -i s/1/one/ d/file");
    project.ckpt("background scan .").ok();
    write_unseen(&project, "d/file");
    project.ckpt("rewind s@1 --yes").ok();
    assert_eq!(project.read("d/file"), "1\n2\n3\n4\n5\n6\n7\n8\n9\nunseen\n");
}

#[test]
fn a_file_with_another_name_outside_is_looked_at_every_time() {
    let project = Project::new();
    project.sh("mkdir d; echo old > d/file; ln d/file ../outside");
    let (_watcher, plain) = (Watcher::start(&project, ""), unwatched(&project));
    for _ in 0..3 {
        project.sh("echo more >> ../outside");
        assert_same(&project, &plain, "a write through the other name");
    }
}

#[test]
fn any_doubt_means_a_full_scan() {
    let project = Project::new();
    project.sh("mkdir d e; echo old > d/file");
    let plain = unwatched(&project);
    let limited = Watcher::start(&project, "watch-limit");
    write_unseen(&project, "d/file");
    assert_same(&project, &plain, "the watch limit");
    drop(limited);
    write_unseen(&project, "d/file");
    assert_same(&project, &plain, "its death");

    fs::remove_file(project.store().join("locks/watcher-1.sock")).unwrap();
    let watcher = Watcher::start(&project, "");
    let signal = |name| project.sh(&format!("kill -{name} {}", watcher.0.id()));
    signal("STOP");
    let queue: usize = project.read("/proc/sys/fs/inotify/max_queued_events").trim().parse().unwrap();
    (0..queue.min(1 << 20) / 2).for_each(|n| project.write(format!("e/{}", n % 2), "flood"));
    project.write("d/file", "lost in the flood");
    signal("CONT");
    assert_same(&project, &plain, "an overflow");
    signal("STOP");
    project.write("d/file", "while it hangs");
    assert_same(&project, &plain, "no answer");
}

#[test]
fn it_starts_by_itself_in_a_large_workspace_and_leaves_with_the_store() {
    let project = Project::new();
    (0..2100).for_each(|n| project.write(format!("{}/{n}", n % 20), ""));
    let plain = unwatched(&project);
    plain.ckpt("save").ok();
    assert_eq!(plain.json("status")["watcher"], "off");
    // This returns only once nothing holds its streams.
    project.ckpt("save").ok();
    let socket = project.store().join("locks/watcher-1.sock");
    eventually("it listens", || socket.metadata().is_ok_and(|socket| socket.file_type().is_socket()));
    eventually("it is private", || project.mode(&socket) == 0o600);

    let lock = fs::File::open(project.store().join("locks/watcher-1")).unwrap();
    assert!(lock.try_lock().is_err());
    eventually("the store is gone", || fs::remove_dir_all(project.store()).is_ok());
    eventually("it has left", || lock.try_lock().is_ok());
}

#[test]
fn it_leaves_with_its_workspace() {
    let project = Project::new();
    let mut watcher = Watcher::start(&project, "");
    fs::remove_dir_all(&project.dir).unwrap();
    eventually("it has left", || watcher.0.try_wait().unwrap().is_some());
}
