//! How the store grows, and how it shrinks again.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::commands::replace_lines;
use crate::contenders::{Contender, Git};
use crate::history;
use crate::measure::{CKPT, Desk, disk_megabytes, duration, settle, time};

pub fn run(django: &Path, scratch: &Path) {
    println!("| | |\n|---|---|");
    small_edits(django, &scratch.join("edits"));
    big_file(&scratch.join("big"));
    expiry(&scratch.join("expiry"));
    forget_rows(&scratch.join("forget"));
}

/// Only the rows about `forget`.
pub fn run_forget(scratch: &Path) {
    println!("| | |\n|---|---|");
    forget_rows(scratch);
}

fn event(desk: &Desk, event: &str) -> f64 {
    time(|| {
        desk.ckpt(
            "record",
            json!({"event": event, "session": "bench", "text": "Make the change"}).to_string(),
        )
    })
}

fn size_after_cleanup(desk: &Desk) -> f64 {
    desk.ckpt("cleanup --yes", "");
    disk_megabytes(&desk.store())
}

/// 200 turns, each editing 5 of 30 Django files.
fn small_edits(django: &Path, root: &Path) {
    let (git, mut random) =
        (Git { desk: Desk::new(root, None), monitor: false }, fastrand::Rng::with_seed(1));
    let desk = git.desk();
    let sources = ["django/db/models", "django/forms", "django/utils"]
        .into_iter()
        .flat_map(|folder| fs::read_dir(django.join(folder)).unwrap());
    let mut sources: Vec<_> = sources
        .map(|entry| entry.unwrap().path())
        .filter(|path| (7_000..90_000).contains(&path.metadata().unwrap().len()))
        .collect();
    sources.sort();
    let files: Vec<_> = (0..30).map(|index| desk.dir.join(format!("{index}.py"))).collect();
    sources[..files.len()].iter().zip(&files).for_each(|(from, to)| _ = fs::copy(from, to).unwrap());
    git.first_snapshot();
    event(desk, "prompt");
    let before = (disk_megabytes(&git.history()), size_after_cleanup(desk));
    for _ in 0..200 {
        event(desk, "prompt");
        random.choose_multiple(&files, 5).into_iter().for_each(|file| replace_lines(file, &mut random));
        event(desk, "turn_end");
        git.git("add -A", "");
        git.git("write-tree", "");
    }
    let (loose, stored) = (disk_megabytes(&git.history()) - before.0, size_after_cleanup(desk) - before.1);
    println!("| Growth over 200 turns: shadow git | {loose:.1} MB |");
    println!("| The same: ckpt, after cleanup | {stored:.2} MB ({:.0}x less) |", loose / stored);
}

fn big_file(root: &Path) {
    let (desk, mut bytes) = (Desk::new(root, None), vec![0; 200_000_000]);
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    fs::write(desk.dir.join("big"), &bytes).unwrap();
    event(&desk, "prompt");
    let before = size_after_cleanup(&desk);
    bytes.splice(77_000_000..77_000_000, [7; 100]);
    fs::write(desk.dir.join("big"), &bytes).unwrap();
    let took = event(&desk, "turn_end");
    println!(
        "| 100 bytes inserted into a 200 MB file | {:.2} MB, {} |",
        size_after_cleanup(&desk) - before,
        duration(took)
    );
}

/// Deletes half of the sessions of a long history, while prompts keep coming.
fn expiry(root: &Path) {
    let desk = Desk::new(root, None);
    history::build(&CKPT, &desk.home, &desk.dir);
    desk.configure("retention.ttl = 'never'");
    desk.ckpt("cleanup --yes", "");
    desk.configure("retention.ttl = '3650d'");
    let db = rusqlite::Connection::open(desk.store().join("ckpt.db")).unwrap();
    let long_ago = "UPDATE sessions SET last_active_at = ?1, arrived_at = ?1, trashed_at = ?1, announced_at = ?1, pinned = 0 WHERE rowid % 2";
    let expired = db.execute(long_ago, ["2000-01-01T00:00:00.000Z"]).unwrap();
    let count = || db.query_row("SELECT count(*) FROM sessions", [], |row| row.get::<_, i64>(0)).unwrap();
    event(&desk, "prompt");
    let all = count();
    let Meanwhile { took, slowest, .. } = beside_prompts(&desk, "cleanup --yes");
    assert_eq!(all - count(), expired as i64);
    println!(
        "| Deleting {expired} of {all} sessions, with half a million messages | {} |\n| The slowest prompt meanwhile | {} |",
        duration(took),
        duration(slowest)
    );
}

/// Forgets a text, a path and a session in a store of 1 GB: a long history, and files that do not compress.
fn forget_rows(root: &Path) {
    const SECRET: &str = "zq7-Xv93kfPw2mRt8bLc";
    let (desk, mut random) = (Desk::new(root, None), fastrand::Rng::with_seed(1));
    history::build(&CKPT, &desk.home, &desk.dir);
    let database = desk.store().join("ckpt.db");
    let mut bytes = vec![0; 1_000_000];
    for index in disk_megabytes(&database) as usize..1_020 {
        random.fill(&mut bytes);
        fs::write(desk.dir.join(format!("{index}.bin")), &bytes).unwrap();
    }
    fs::write(desk.dir.join("key.pem"), "a key").unwrap();
    desk.ckpt("record", json!({"event": "prompt", "session": "leak", "text": SECRET}).to_string());
    desk.ckpt("cleanup --yes", "");
    event(&desk, "prompt");
    for (what, subject) in
        [("a text", &*format!("--text {SECRET}")), ("a path", "--path key.pem"), ("a session", "leak")]
    {
        let size = disk_megabytes(&database);
        let Meanwhile { took, slowest, prompts, unprotected } =
            beside_prompts(&desk, &format!("forget {subject} --yes"));
        println!(
            "| `forget` of {what} in a store of {size:.0} MB | {}; the slowest of {prompts} prompts took {}, and {unprotected} were unprotected |",
            duration(took),
            duration(slowest)
        );
    }
}

#[derive(Default)]
struct Meanwhile {
    took: f64,
    slowest: f64,
    prompts: usize,
    unprotected: usize,
}

/// Runs a command while a prompt comes every 50 ms, each after an edit.
fn beside_prompts(desk: &Desk, line: &str) -> Meanwhile {
    let prompt = json!({"event": "prompt", "session": "bench", "text": "Make the change"}).to_string();
    let mut seen = Meanwhile::default();
    settle();
    seen.took = time(|| {
        let mut command = desk.command(&*CKPT, line.split(' '));
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        while child.try_wait().unwrap().is_none() {
            seen.prompts += 1;
            fs::write(desk.dir.join("count"), seen.prompts.to_string()).unwrap();
            let mut answer = String::new();
            seen.slowest = seen.slowest.max(time(|| answer = desk.ckpt("record", &prompt)));
            let answer: Value = serde_json::from_str(&answer).unwrap();
            seen.unprotected += usize::from(!answer["unprotected"].is_null());
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        assert!(child.wait().unwrap().success());
    });
    seen
}
