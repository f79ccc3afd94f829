//! Giving space back, and packing what stays.

use serde_json::json;

use super::{MB, with_sessions};
use crate::support::{Project, run};

#[test]
fn what_interrupted_checkpoints_stored_is_given_back() {
    let project = with_sessions(&["s"]);
    project.ckpt("cleanup --yes").ok();
    let before = project.number("SELECT page_count FROM pragma_page_count");
    for round in 0..20 {
        project.write_noise("big", 300_000, round);
        let point = (2 + round % 2).to_string();
        assert_eq!(run(project.command("save").env("CKPT_FAIL_AT", point), "").code, None);
    }
    assert!(project.store_bytes() > 5 * MB);
    let left_by_an_export = project.store().join("bundle/ckpt.db");
    project.write(&left_by_an_export, "half written");
    project.ckpt("cleanup --yes").ok();
    assert!(!left_by_an_export.exists());
    assert!(project.number("SELECT page_count FROM pragma_page_count") <= before + 2);
    assert!(project.store_bytes() < 2 * MB);
}

#[test]
fn cleanup_frees_space_on_a_full_disk() {
    let project = with_sessions(&["kept"]);
    project.bulky_session("old", 3 * MB, 1);
    project.make_older("old", 31);
    run(project.command("cleanup --empty-trash --yes").env("CKPT_PRETEND", "full"), "").ok();
    assert!(project.store_bytes() < 2 * MB);
    project.ckpt("check").ok();
}

#[test]
fn a_mostly_dead_frame_is_repacked() {
    let project = Project::new();
    let kept = project.write_noise("kept", 20_000, 0);
    (1..10).for_each(|seed| drop(project.write_noise(&format!("gone{seed}"), 20_000, seed)));
    project.turn("old", "tidy", "rm gone*");
    project.turn("new", "tidy more", "rm kept");
    project.expire("old");
    assert_eq!(project.column("SELECT size FROM frames"), ["20000"]);
    assert_eq!(project.ckpt("show new@1:kept").ok().bytes, kept);
}

#[test]
fn history_becomes_deltas_with_bounded_chains_and_still_restores() {
    let project = Project::new();
    let mut versions = Vec::new();
    for number in 0..45 {
        project.small_edit("s", number);
        versions.push(project.read("code"));
        if number == 20 {
            // Coming back to an old version must not close a circle of deltas.
            project.ckpt("cleanup --yes").ok();
            project.write("code", &versions[3]);
            project.record(&[json!({"event": "turn_end", "session": "s"})]);
            project.write("code", &versions[20]);
        }
    }
    let stored = || project.number("SELECT sum(length(data)) FROM frames");
    project.ckpt("cleanup --yes").ok();
    assert!(stored() < 3 * versions[0].len(), "45 versions take {} bytes", stored());
    let longest = project.number(
        "WITH RECURSIVE chain (blob, depth) AS (SELECT id, 0 FROM blobs UNION ALL
            SELECT base_blob, depth + 1 FROM chain JOIN blobs b ON b.id = blob JOIN frames f ON f.id = frame_id
            WHERE base_blob IS NOT NULL AND depth < 100)
         SELECT max(depth) FROM chain",
    );
    assert!((20..=32).contains(&longest), "{longest}");
    for (number, version) in (2..).zip(&versions[..44]) {
        assert!(project.ckpt(&format!("show {number}:code")).ok().stdout == *version, "{number}");
    }
    let frames = project.column("SELECT id FROM frames");
    project.ckpt("cleanup --yes").ok();
    assert_eq!(project.column("SELECT id FROM frames"), frames, "a second cleanup has nothing to rewrite");
}

#[test]
fn a_small_change_to_a_big_file_adds_little() {
    let project = Project::new();
    let mut noise = project.write_noise("big", 12 * MB, 1);
    project.prompt("s", "change it");
    let stored = || project.number("SELECT sum(length(data)) FROM frames");
    let before = stored();
    noise.splice(5 * MB..5 * MB, [7; 100]);
    project.write("big", noise);
    project.reply("s", "done");
    assert!((before + 1..before + MB).contains(&stored()));
}

#[test]
fn cleanup_can_be_killed_at_any_point() {
    let project = Project::new();
    project.at("../other").turn("gone", "work", "echo x > file");
    let mut checkpoints = Vec::new();
    for (number, session) in ["old", "kept", "old", "old", "old", "kept"].into_iter().enumerate() {
        let tree = project.tree();
        let checkpoint = project.small_edit(session, number);
        checkpoints.extend((session == "kept").then(|| (format!("kept@{checkpoint}"), tree)));
        if number == 3 {
            project.ckpt("cleanup --yes").ok();
        }
    }
    ["gone", "old"].into_iter().for_each(|session| project.make_older(session, 31));
    let (store, saved) = (project.store(), project.beside("saved"));
    project.sh(&format!("cp -a {} {}", store.display(), saved.display()));
    let end = project.tree();
    for point in 1.. {
        project.sh(&format!("rm -r {0}; cp -a {1} {0}", store.display(), saved.display()));
        let ended =
            run(project.command("cleanup --empty-trash --yes").env("CKPT_FAIL_AT", point.to_string()), "");
        project.ckpt("check").ok();
        project.ckpt("cleanup --empty-trash --yes").ok();
        assert_eq!(project.number("SELECT count(*) FROM workspaces"), 1, "at {point}");
        assert_eq!(project.number("SELECT count(*) FROM blobs"), 4, "at {point}");
        checkpoints.iter().for_each(|(checkpoint, tree)| project.assert_restores(checkpoint, tree));
        project.assert_restores("kept@3", &end);
        if ended.code.is_some() {
            assert!(ended.code == Some(0) && point > 20);
            break;
        }
    }
}

#[test]
fn damaged_content_is_reported_and_keeps_nothing_else_from_being_freed() {
    let project = with_sessions(&["kept", "also"]);
    project.db().execute("UPDATE frames SET data = x'00' WHERE id = 1", []).unwrap();
    project.bulky_session("old", 2 * MB, 1);
    project.make_older("old", 31);
    project.ckpt("cleanup --empty-trash --yes").fails("damaged").says("Deleted 1 session");
    assert!(project.store_bytes() < 2 * MB);
    assert_eq!(project.number("SELECT count(*) FROM blobs"), 2);
}

#[test]
fn a_folder_that_was_scanned_but_got_no_prompt_goes_after_a_day() {
    let project = Project::new();
    project.write("file", "content");
    project.ckpt("background scan .").ok();
    project.ckpt("cleanup --yes").ok();
    assert_eq!(project.number("SELECT count(*) FROM blobs"), 1);
    project.db().execute("UPDATE snapshots SET created_at = '2001-01-01T00:00:00.000Z'", []).unwrap();
    project.ckpt("cleanup --yes").ok();
    assert_eq!(project.column("SELECT id FROM workspaces UNION ALL SELECT id FROM frames"), [""; 0]);
}
