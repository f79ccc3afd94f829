//! What reaches the disk, and what happens when it is full.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;

use serde_json::json;

use super::{MB, with_sessions};
use crate::support::{Project, run};

/// A small file system that holds a project's store, until this is dropped.
struct SmallDisk(PathBuf);

impl SmallDisk {
    /// Moves the store onto a disk that has `spare` bytes left.
    fn for_store_of(project: &Project, spare: usize) -> Self {
        let (store, saved) = (project.store(), project.beside("saved"));
        fs::rename(&store, &saved).unwrap();
        fs::create_dir(&store).unwrap();
        run(Command::new("mount").args(["-t", "tmpfs", "-o", "size=100m,mode=700", "tmpfs"]).arg(&store), "")
            .ok();
        let disk = Self(store);
        run(Command::new("cp").arg("-a").arg(saved.join(".")).arg(&disk.0), "").ok();
        fs::write(disk.0.join("spare"), vec![1; spare]).unwrap();
        // SQLite makes this file anew whenever the store is opened.
        let _ = fs::remove_file(disk.0.join("ckpt.db-shm"));
        disk.fill();
        fs::remove_file(disk.0.join("spare")).unwrap();
        disk
    }

    fn fill(&self) {
        let mut filler = File::options().append(true).create(true).open(self.0.join("filler")).unwrap();
        while filler.write_all(&[1; 4096]).is_ok() {}
        assert_eq!(self.free_bytes(), 0);
    }

    fn free_bytes(&self) -> usize {
        let about = rustix::fs::statvfs(&self.0).unwrap();
        (about.f_bavail * about.f_frsize) as usize
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root"]
fn check_and_cleanup_work_on_a_disk_that_another_program_has_filled() {
    let project = Project::new();
    project.bulky_session("old", 20 * MB, 1);
    // What stays is at the end of the file, so all of it has to move.
    project.bulky_session("kept", 15 * MB, 2);
    project.make_older("old", 31);
    let disk = SmallDisk::for_store_of(&project, 0);
    project.ckpt("check").ok();
    disk.fill();
    project.ckpt("cleanup --empty-trash --yes").ok().says("Deleted 1 session");
    assert!(disk.free_bytes() > 18 * MB, "{}", disk.free_bytes());
    project.ckpt("check").ok();
    assert_eq!(project.ckpt("show kept@2:bulk").ok().bytes.len(), 15 * MB);

    disk.fill();
    project.ckpt("cleanup --ttl 1ns --empty-trash --yes").ok().says("Deleted 1 session");
    assert!(disk.free_bytes() > 13 * MB, "it works the next time too");
}

#[test]
#[ignore = "needs root"]
fn cleanup_works_when_the_disk_has_no_room_to_fold_the_log() {
    let project = with_sessions(&["kept"]);
    // The reader keeps all that follows in the log.
    let reader = project.db();
    reader.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM prompts").unwrap();
    project.bulky_session("old", 30 * MB, 1);
    project.make_older("old", 31);
    drop(reader);
    let disk = SmallDisk::for_store_of(&project, MB);
    assert!(fs::metadata(project.store().join("ckpt.db-wal")).unwrap().len() as usize > 30 * MB);
    project.ckpt("check").ok();
    disk.fill();
    // One step then frees more pages than SQLite's cache holds.
    let mut cleanup = project.command("cleanup --empty-trash --yes");
    run(cleanup.env("CKPT_PRETEND", "fast_machine"), "").ok().says("Deleted 1 session");
    assert!(disk.free_bytes() > 25 * MB, "{}", disk.free_bytes());
    project.ckpt("check").ok();
    assert_eq!(project.keys_where("1"), ["kept"]);
}

#[test]
fn the_end_of_a_turn_is_synced_even_while_another_program_reads() {
    let project = with_sessions(&["s"]);
    let reader = project.db();
    reader.execute_batch("BEGIN; SELECT count(*) FROM prompts").unwrap();
    // The first end of a turn can still fold what is older than the reader.
    project.turn("s", "second", "echo 2 > file");
    project.prompt("s", "third");
    project.write("file", "3");

    let trace = project.beside("trace");
    let mut strace = project.program("strace");
    strace
        .args(["-f", "-y", "-e", "trace=pwrite64,fsync,fdatasync", "-o"])
        .arg(&trace)
        .args(["ckpt", "record"]);
    run(&mut strace, json!({"event": "turn_end", "session": "s"}).to_string()).ok();
    let trace = fs::read_to_string(trace).unwrap();
    let on_the_log: Vec<&str> = trace.lines().filter(|call| call.contains("ckpt.db-wal>")).collect();
    assert!(on_the_log.iter().any(|call| call.contains("pwrite64(")), "{trace}");
    assert!(on_the_log.last().unwrap().contains("sync("), "{trace}");
}
