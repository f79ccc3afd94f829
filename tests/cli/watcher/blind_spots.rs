//! Changes of which inotify says nothing, or too little.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::time::SystemTime;

use serde_json::{Value, json};

use super::{Watcher, assert_same, eventually, unwatched, write_unseen};
use crate::files::volumes::Mount;
use crate::support::Project;

/// Waits until scans go by the watcher's hints, which shows in a write that they miss.
pub(super) fn wait_for_hints(project: &Project) {
    project.sh("mkdir -p probe; touch probe/file");
    eventually("a write goes unseen", || {
        project.ckpt("save").ok();
        write_unseen(project, "probe/file");
        let number = project.json("save")["checkpoint"].clone();
        project.ckpt(&format!("show {number}:probe/file")).ok().stdout != project.read("probe/file")
    });
    project.sh("rm -r probe; ckpt save");
}

/// Asks as a scan does, and hangs up without confirming.
fn look(project: &Project) -> Value {
    let locks = project.store().join("locks");
    std::fs::File::open(locks.join("workspace-1")).unwrap().set_modified(SystemTime::now()).unwrap();
    let question = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "root": project.dir.metadata().unwrap().ino(),
        "namespace": std::fs::read_link("/proc/self/ns/mnt").unwrap(),
        "snapshot": project.column("SELECT max(id) FROM snapshots")[0].parse::<i64>().unwrap(),
    });
    let mut stream = UnixStream::connect(locks.join("watcher-1.sock")).unwrap();
    stream.write_all(format!("{question}\n").as_bytes()).unwrap();
    let answer = BufReader::new(stream).lines().next().unwrap().unwrap();
    serde_json::from_str::<Value>(&answer).unwrap()["dirty"].take()
}

#[test]
fn a_scan_that_stores_nothing_leaves_it_as_it_was() {
    let project = Project::new();
    project.sh("mkdir d e");
    let _watcher = Watcher::start(&project, "");
    wait_for_hints(&project);
    project.write("d/file", "new");
    let dirty = json!({"d": {"Only": ["file"]}});
    assert_eq!([look(&project), look(&project)], [dirty.clone(), dirty]);
    assert_same(&project, &unwatched(&project), "two looks");
}

#[test]
fn a_write_through_a_new_hard_link_is_taken_back() {
    for link in ["link", "ignored"] {
        let project = Project::new();
        project.sh("mkdir a c; echo old > a/f; echo ignored > .gitignore");
        let _watcher = Watcher::start(&project, "");
        wait_for_hints(&project);
        let checkpoint = project.turn("s", "link", &format!("ln a/f c/{link}; echo x >> c/{link}"));
        project.ckpt(&format!("rewind s@{checkpoint} --yes")).ok();
        assert_eq!(project.read("a/f"), "old\n", "through c/{link}");
    }
}

#[test]
fn a_write_through_a_fleeting_link_beside_the_file_is_taken_back() {
    let project = Project::new();
    project.sh("mkdir a; echo old > a/f");
    let _watcher = Watcher::start(&project, "");
    wait_for_hints(&project);
    let checkpoint = project.turn("s", "link", "ln a/f a/link; echo x >> a/link; rm a/link");
    project.ckpt(&format!("rewind s@{checkpoint} --yes")).ok();
    assert_eq!(project.read("a/f"), "old\n");
}

#[test]
#[ignore = "needs root"]
fn a_file_in_a_folder_that_was_mounted_since_comes_back() {
    let project = Project::new();
    project.sh("mkdir -p 'a b/mounted' ../volume");
    let _watcher = Watcher::start(&project, "");
    wait_for_hints(&project);
    let mount = Mount::new(&project, "a b/mounted", "mount --bind ../volume 'a b/mounted'");
    project.write("a b/mounted/file", "mine");
    let checkpoint = project.turn("s", "remove", "rm 'a b/mounted/file'");
    project.ckpt(&format!("rewind s@{checkpoint} --yes")).ok();
    assert_eq!(project.read("../volume/file"), "mine");
    drop(mount);
    assert_same(&project, &unwatched(&project), "unmounting");
}

#[test]
#[ignore = "needs root"]
fn what_is_written_behind_a_mount_is_found_and_the_rest_is_still_watched() {
    let project = Project::new();
    project.sh("mkdir d; touch d/file ../file");
    let _folder = Mount::bindfs(&project, "shared", "");
    let _file = Mount::new(&project, "d/file", "mount --bind ../file d/file");
    let _watcher = Watcher::start(&project, "");
    let plain = unwatched(&project);
    for script in ["mkdir ../backing/sub", "echo one > ../backing/sub/a", "echo two >> ../file"] {
        wait_for_hints(&project);
        project.sh(script);
        assert_same(&project, &plain, script);
    }
}

#[test]
#[ignore = "needs root"]
fn a_scan_in_another_mount_namespace_sees_its_own_mounts() {
    let project = Project::new();
    project.sh("mkdir mounted ../volume; echo mine > ../volume/file");
    let _watcher = Watcher::start(&project, "");
    wait_for_hints(&project);
    project.sh("unshare --mount sh -ec 'mount --bind ../volume mounted; ckpt save'");
    assert_eq!(
        project.column("SELECT path FROM versions WHERE blob AND to_snapshot IS NULL"),
        ["mounted/file"]
    );
    assert_same(&project, &unwatched(&project), "a scan from elsewhere");
}
