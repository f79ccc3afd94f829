//! Ranges of turns, conflicts and hunks.

use ckpt::{Point, Way};
use serde_json::json;

use super::Scene;
use crate::commands::replace_lines;
use crate::measure::{median, time};
use crate::timeline::time_until_shown;
use crate::trees::code;

const FILES: usize = 100;

/// Each turn edits three files, so the files' histories grow with the turns.
pub fn ranges(scene: &mut Scene) {
    for index in 0..FILES {
        let content = code(&mut scene.random, 100);
        scene.write(format!("{index}.js"), content);
    }
    let first = scene.read("0.js");
    for _ in 0..scene.size {
        scene.prompt();
        for _ in 0..3 {
            replace_lines(
                &scene.desk.dir.join(format!("{}.js", scene.random.usize(..FILES))),
                &mut scene.random,
            );
        }
        scene.end_turn();
    }
    scene.look("status --json", "");
    scene.look("show ..", "0.js");
    scene.look("revert .. --dry-run", "0.js");
    let turns = Vec::from_iter((1..=scene.size as u32).map(|turn| Point::Number(turn, None)));
    scene.plan("that", |session| Way::Revert { session, turns: turns.clone() });
    scene.look("revert 2..50 --on-conflict keep --dry-run", ".js");
    scene.look("sql 'SELECT count(diff(old_blob, new_blob)) FROM file_changes'", "");
    let took = time_until_shown(&scene.desk, &["revert", "..", "-p"], "chosen");
    scene.note("`revert .. -p`, until its first frame", took);
    for (line, expected) in [("log bench", "Make the change"), ("rewind bench@1 --dry-run", ".js")] {
        let payload = json!({"event": "prompt", "session": "typed", "dir": scene.desk.dir, "text": format!("/ckpt {line}")});
        let typed = || assert!(scene.desk.ckpt("hook pi", payload.to_string()).contains(expected));
        scene.note(format!("`/ckpt {line}` at a prompt"), median((0..3).map(|_| time(typed))));
    }
    scene.once("revert .. --yes", "");
    assert_eq!(scene.read("0.js"), first);
    scene.once("undo --yes", "");
    scene.once("rewind 1 --yes", "");
    scene.look("pick 1..50 --dry-run", ".js");
}

pub fn conflicts(scene: &mut Scene) {
    let rest = code(&mut scene.random, 200);
    let write_all = |scene: &Scene, first_line: &str| {
        (0..scene.size)
            .for_each(|index| scene.write(format!("{index}.js"), format!("{first_line} {index}\n{rest}")));
    };
    write_all(scene, "before");
    scene.prompt();
    write_all(scene, "the agent's");
    scene.end_turn();
    write_all(scene, "mine");
    scene.look("rewind last --on-conflict keep --dry-run", "0.js");
    let took = time_until_shown(&scene.desk, &["rewind", "last"], "Conflict 1 of");
    scene.note("`rewind last`, until it asks about the first", took);
    scene.once("rewind last --on-conflict markers --yes", "");
    assert!(scene.read("0.js").starts_with("<<<<<<<"));
}

/// Of every ten lines the agent changes one, and the user another.
pub fn hunks(scene: &mut Scene) {
    let lines = code(&mut scene.random, 10 * scene.size);
    let with_changed = |places: &[usize]| -> String {
        let line = |(index, line)| {
            format!("{line}{}\n", if places.contains(&(index % 10)) { " // new" } else { "" })
        };
        lines.lines().enumerate().map(line).collect()
    };
    scene.write("big.js", with_changed(&[]));
    scene.prompt();
    scene.write("big.js", with_changed(&[0]));
    scene.end_turn();
    scene.write("big.js", with_changed(&[0, 5]));
    scene.look("show last", "big.js");
    scene.look("blame big.js", "you");
    let took = time_until_shown(&scene.desk, &["revert", "last", "-p"], "chosen");
    scene.note("`revert last -p`, until its first frame", took);
    scene.once("revert last --yes", "");
    assert_eq!(scene.read("big.js"), with_changed(&[5]));
}

/// Each might be a log, which a rewind must tell.
pub fn appended(scene: &mut Scene) {
    let write_all = |scene: &Scene, text: &str| {
        (0..scene.size).for_each(|index| scene.write(format!("{index}.md"), text))
    };
    write_all(scene, "before\n");
    scene.prompt();
    write_all(scene, "before\nthe agent's\n");
    scene.end_turn();
    write_all(scene, "before\nthe agent's\nmine\n");
    scene.look("rewind last --dry-run", "0.md");
}
