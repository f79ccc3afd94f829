//! SQLite databases: captured in a committed state, and restored under the programs that use them.

mod big_files;
mod busy;

use std::fs;

use rusqlite::Connection;
use serde_json::json;

use crate::support::{Project, paths};

pub const MODES: [&str; 2] = ["delete", "wal"];

/// Makes `app.db` with `rows` rows of 1,000 random bytes, and returns the connection that made it.
pub fn create(project: &Project, mode: &str, rows: u32) -> Connection {
    let db = open(project);
    db.execute_batch(&format!(
        "PRAGMA journal_mode = {mode};
         CREATE TABLE t (id INTEGER PRIMARY KEY, body BLOB);
         WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {rows})
         INSERT INTO t (id, body) SELECT id, randomblob(1000) FROM n;"
    ))
    .unwrap();
    db
}

pub fn open(project: &Project) -> Connection {
    let db = Connection::open(project.dir.join("app.db")).unwrap();
    db.execute_batch("PRAGMA synchronous = OFF").unwrap();
    db
}

/// Counts the rows of a database, which must be sound.
#[track_caller]
pub fn rows(db: &Connection) -> u32 {
    assert_eq!(db.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
    db.query_row("SELECT count(*) FROM t", [], |row| row.get(0)).unwrap()
}

/// A whole turn, whose one call does `work`. Returns its checkpoint.
pub fn turn(project: &Project, work: impl FnOnce()) -> u64 {
    let checkpoint = project.prompt("s", "work");
    let id = uuid::Uuid::new_v4().to_string();
    let start = json!({"event": "tool_start", "session": "s", "id": id, "name": "edit", "paths": ["app.db"]});
    project.record(&[start]);
    work();
    project.record(&[json!({"event": "tool_end", "session": "s", "id": id})]);
    project.reply("s", "done");
    checkpoint
}

/// Opens a copy of each version of `app.db` that the store holds.
fn stored_versions(project: &Project) -> Vec<Connection> {
    let mut versions = Vec::new();
    for blob in project.column("SELECT DISTINCT blob FROM versions WHERE path = 'app.db' AND blob NOT NULL") {
        let query = format!("sql \"SELECT hex(CAST(content({blob}) AS BLOB)) AS bytes\"");
        let hex = project.json(&query)[0]["bytes"].as_str().unwrap().to_owned();
        let bytes: Vec<u8> =
            (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
        let copy = project.beside(&format!("version-{blob}.db"));
        fs::write(&copy, bytes).unwrap();
        versions.push(Connection::open(copy).unwrap());
    }
    versions
}

fn stored_bytes(project: &Project) -> u64 {
    let used = "SELECT (page_count - freelist_count) * page_size
                FROM pragma_page_count, pragma_freelist_count, pragma_page_size";
    project.column(used)[0].parse().unwrap()
}

fn changes_to_the_database(project: &Project) -> Vec<String> {
    project.column("SELECT source FROM changes WHERE path = 'app.db' ORDER BY snapshot_id")
}

#[test]
fn a_program_that_has_a_database_open_sees_the_restored_rows() {
    for mode in MODES {
        let project = Project::new();
        let server = create(&project, mode, 300);
        turn(&project, || server.execute_batch("DELETE FROM t; CREATE TABLE other (id)").unwrap());
        assert_eq!(rows(&server), 0);

        let rewound = project.ckpt("rewind 1 --yes").ok();
        assert!(!rewound.stderr.contains("warning"), "{rewound:?}");
        assert_eq!(rows(&server), 300, "{mode}");
        assert!(server.execute_batch("SELECT id FROM other").is_err());
        assert_eq!(changes_to_the_database(&project), ["agent", "rewind"]);

        project.ckpt("undo --yes").ok();
        assert_eq!(rows(&server), 0, "{mode}");
        project.ckpt("redo --yes").ok();
        server.execute_batch("INSERT INTO t (body) VALUES ('more')").unwrap();
        drop(server);
        assert_eq!(rows(&open(&project)), 301, "{mode}");
    }
}

#[test]
fn going_back_twice_does_not_write_an_open_database_again() {
    for (mode, ignored) in [("delete", ""), ("wal", ""), ("wal", "app.db*")] {
        let project = Project::new();
        project.write(".gitignore", ignored);
        let server = create(&project, mode, 300);
        turn(&project, || server.execute_batch("UPDATE t SET body = zeroblob(1000) WHERE id = 300").unwrap());
        project.ckpt("rewind 1 --code --yes").ok();
        for again in ["rewind 1 --code --yes", "revert 1 --yes"] {
            assert_eq!(project.json(again)["undo"], json!(null), "{mode}: {again}");
        }
        assert_eq!(changes_to_the_database(&project), ["agent", "rewind"]);

        // These two versions differ in one row, and in nothing that their headers show.
        project.ckpt("rewind 1.end --code --yes").ok();
        let zeroed = "SELECT count(*) FROM t WHERE body = zeroblob(1000)";
        assert_eq!(server.query_row(zeroed, [], |row| row.get::<_, u32>(0)).unwrap(), 1);
    }
}

#[test]
#[cfg(unix)]
fn a_change_to_data_that_nobody_observed_is_listed_with_a_way_back() {
    let project = Project::new();
    project.configure("capture.watcher = false");
    project.write(".gitignore", "app.db*\nstate\n");
    drop(create(&project, "delete", 3));
    project.sh("mv app.db ../flushed.db; echo old > state; echo 'cat ../flushed.db > app.db; echo new > state' > flush.sh");
    drop(create(&project, "delete", 300));
    project.ckpt("run -- sh flush.sh").ok();

    let refused = project.ckpt("rewind 1 --yes").fails("--unsure").says("app.db").says("state");
    assert_eq!(rows(&open(&project)), 3);
    project.ckpt("rewind 1 --yes --unsure").ok();
    assert_eq!((rows(&open(&project)), project.read("state").as_str()), (300, "new\n"));
    project.sh(&refused.stdout.split('`').nth(1).unwrap().replace(" -- ", " --yes -- "));
    assert_eq!(project.read("state"), "old\n");
}

#[test]
fn an_ignored_database_goes_back_too_and_stays_data() {
    for mode in MODES {
        let project = Project::new();
        project.write(".gitignore", "app.db*\n");
        project.git_init();
        let server = create(&project, mode, 300);
        project.prompt("s", "flush");
        project.record(&[json!({"event": "tool_start", "session": "s", "id": "1", "name": "shell"})]);
        server.execute_batch("DELETE FROM t").unwrap();
        project.record(&[json!({"event": "tool_end", "session": "s", "id": "1"})]);
        project.reply("s", "done");
        assert_eq!(paths(&project.json("rewind 1 --yes")["changes"]), ["app.db"]);
        assert_eq!(rows(&server), 300);

        project.ckpt("undo --yes").ok();
        server.execute_batch("INSERT INTO t (body) VALUES ('mine')").unwrap();
        assert_eq!(paths(&project.json("rewind 1 --yes")["kept"]), ["app.db"]);
        assert_eq!(rows(&server), 1);
        project.ckpt("rewind 1 --yes -- app.db").ok();
        assert_eq!(rows(&server), 300);
        assert_eq!(project.column("SELECT DISTINCT is_data FROM changes WHERE path = 'app.db'"), ["1"]);
    }
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs to know who has a file open")]
fn a_database_that_nobody_uses_comes_back_byte_for_byte() {
    for (mode, other_mode) in [("delete", "delete"), ("wal", "wal"), ("delete", "wal"), ("wal", "delete")] {
        let project = Project::new();
        drop(create(&project, mode, 300));
        let then = project.tree();
        let harm = format!("DELETE FROM t; VACUUM; PRAGMA journal_mode = {other_mode}");
        turn(&project, || open(&project).execute_batch(&harm).unwrap());
        let now = project.tree();
        project.ckpt("rewind 1 --yes").ok();
        assert!(project.tree() == then, "{mode} from {other_mode}");
        project.ckpt("undo --yes").ok();
        assert!(project.tree() == now, "{mode} from {other_mode}");
    }
}

#[test]
fn a_write_to_the_log_is_a_change_and_a_checkpoint_or_a_reader_is_none() {
    let project = Project::new();
    let server = create(&project, "wal", 50);
    project.ckpt("save").ok();
    server.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    assert_eq!(rows(&server), 50);
    project.ckpt("save").ok();
    assert_eq!(changes_to_the_database(&project), [""; 0]);

    server.execute_batch("DELETE FROM t WHERE id > 10").unwrap();
    project.ckpt("save").ok();
    assert_eq!(changes_to_the_database(&project), ["user"]);
    drop(server);
    project.ckpt("save").ok();
    assert_eq!(changes_to_the_database(&project), ["user"]);
    assert_eq!(stored_versions(&project).iter().map(rows).collect::<Vec<_>>(), [50, 10]);
}

#[test]
fn a_transaction_that_is_under_way_is_neither_captured_nor_disturbed() {
    for mode in MODES {
        let project = Project::new();
        let server = create(&project, mode, 500);
        server.execute_batch("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA synchronous = NORMAL").unwrap();
        project.ckpt("save").ok();
        let before = project.sh("cat app.db app.db-wal 2> /dev/null | cksum");
        // So small a cache has SQLite write pages before the commit.
        let spill =
            "PRAGMA cache_size = 5; BEGIN; UPDATE t SET body = randomblob(1500); DELETE FROM t WHERE id > 7";
        server.execute_batch(spill).unwrap();
        assert_ne!(project.sh("cat app.db app.db-wal 2> /dev/null | cksum"), before);

        let files = project.sh("cksum *");
        project.ckpt("save").ok();
        assert_eq!(project.sh("cksum *"), files);
        assert_eq!(changes_to_the_database(&project), [""; 0], "{mode}");
        server.execute_batch("COMMIT").unwrap();
        project.ckpt("save").ok();
        assert_eq!(stored_versions(&project).iter().map(rows).collect::<Vec<_>>(), [500, 7]);
    }
}

#[test]
fn a_version_that_cannot_be_verified_is_left_out_and_tried_again() {
    let project = Project::new();
    let server = create(&project, "memory", 500);
    server.execute_batch("PRAGMA cache_size = 5; BEGIN; UPDATE t SET body = randomblob(1500)").unwrap();
    project.ckpt("save").ok();
    assert_eq!(project.column("SELECT left_out FROM versions WHERE path = 'app.db'"), ["unverified"]);
    server.execute_batch("COMMIT").unwrap();
    project.ckpt("save").ok();
    assert_eq!(stored_versions(&project).iter().map(rows).collect::<Vec<_>>(), [500]);
}

/// Runs `sql` and leaves the files as they are if the program dies right then.
pub fn die_after(project: &Project, sql: &str) {
    let db = open(project);
    db.execute_batch(sql).unwrap();
    project.sh("mkdir ../left; cp app.db* ../left");
    drop(db);
    project.sh("cp ../left/* .; rm -r ../left");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs to know who has a file open")]
fn what_a_dead_program_left_beside_a_database_does_not_undo_the_rewind() {
    let half_done =
        "DELETE FROM t WHERE id > 200; PRAGMA cache_size = 5; BEGIN; UPDATE t SET body = randomblob(900)";
    for mode in MODES {
        for afterwards in ["true", "rm app.db", "echo text > app.db"] {
            let project = Project::new();
            drop(create(&project, mode, 300));
            let then = project.tree();
            turn(&project, || {
                die_after(&project, half_done);
                project.sh(afterwards);
            });
            assert!(project.exists("app.db-wal") || project.exists("app.db-journal"));
            project.ckpt("rewind 1 --yes").ok();
            assert!(project.tree() == then, "{mode}, {afterwards}: {}", project.sh("ls -l"));
            if afterwards == "true" {
                project.ckpt("undo --yes").ok();
                assert_eq!(rows(&open(&project)), 200);
            }
        }
    }
}

#[test]
#[cfg_attr(windows, ignore = "a database that is open cannot be removed")]
fn a_database_that_is_removed_takes_its_log_along_and_undo_has_its_rows() {
    let project = Project::new();
    turn(&project, || {
        drop(create(&project, "wal", 30));
        die_after(&project, "DELETE FROM t WHERE id > 20");
    });
    assert_eq!(paths(&project.json("rewind 1 --yes")["changes"]), ["app.db"]);
    assert_eq!(project.sh("ls -A"), "");
    project.ckpt("undo --yes").ok();
    assert_eq!(rows(&open(&project)), 20);
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_holds_a_deleted_database_is_named_for_a_restart() {
    for mode in MODES {
        let project = Project::new();
        let _server = create(&project, mode, 30);
        project.turn("s", "reset", "rm app.db");
        let this_process = format!("(process {})", std::process::id());
        project.ckpt("rewind 1 --yes").ok().says("restart").says(&this_process);
        assert_eq!(project.sh("ls -A"), "app.db\n");
        assert_eq!(rows(&open(&project)), 30);
    }
}

#[test]
#[cfg_attr(windows, ignore = "a database that is open cannot be removed")]
fn a_database_that_sqlite_cannot_write_is_replaced_as_a_file() {
    let harms = [
        "dd if=/dev/zero of=app.db bs=1 seek=16 count=200 conv=notrunc",
        "truncate -s 8192 app.db",
        "cp ../other.db app.db",
        "cp ../other.db app.db; ln app.db ../linked.db",
    ];
    for harm in harms {
        let project = Project::new();
        drop(create(&project, "wal", 30));
        let then = project.tree();
        let other = "PRAGMA page_size = 1024; PRAGMA journal_mode = wal; CREATE TABLE other (id)";
        Connection::open(project.beside("other.db")).unwrap().execute_batch(other).unwrap();
        project.turn("s", "break", harm);
        let now = project.tree();
        project.ckpt("rewind 1 --yes").ok();
        assert!(project.tree() == then, "{harm}");
        project.sh("test ! -e ../linked.db || cmp ../linked.db ../other.db");
        project.ckpt("undo --yes").ok();
        assert!(project.tree() == now, "{harm}");
    }
}

#[test]
fn a_journal_that_names_another_file_is_never_given_to_sqlite() {
    let project = Project::new();
    drop(create(&project, "delete", 300));
    let other = project.beside("other");
    fs::write(&other, "mine").unwrap();
    turn(&project, || {
        die_after(
            &project,
            "DELETE FROM t WHERE id > 200; PRAGMA cache_size = 5; BEGIN; UPDATE t SET body = 1",
        );
        let mut journal = fs::read(project.dir.join("app.db-journal")).unwrap();
        let name = other.to_str().unwrap().as_bytes();
        let sum: u32 = name.iter().map(|byte| u32::from(*byte)).sum();
        let magic = journal[..8].to_vec();
        let length = name.len() as u32;
        journal.extend(
            [&262_145_u32.to_be_bytes(), name, &length.to_be_bytes(), &sum.to_be_bytes(), &magic].concat(),
        );
        project.write("app.db-journal", journal);
    });
    let now = project.tree();
    project.ckpt("rewind 1 --yes").says("could not be read in a sound state");
    assert!(project.tree() == now && other.exists());
}

#[test]
fn a_version_costs_about_what_changed_and_outlives_the_ones_before_it() {
    for (row_count, budget) in [(100, 150_000), (8_000, 600_000)] {
        let project = Project::new();
        let server = create(&project, "wal", row_count);
        project.ckpt("save").ok();
        let before = stored_bytes(&project);
        for round in 0..20 {
            let update =
                "UPDATE t SET body = unhex(hex(randomblob(200)) || hex(substr(body, 201))) WHERE id % ? = ?";
            assert_eq!(server.execute(update, [row_count / 10, round % 10]).unwrap(), 10);
            project.ckpt("save").ok();
        }
        let added = stored_bytes(&project) - before;
        assert!(added < budget, "{row_count} rows: {added}");

        server.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
        drop(server);
        let then = project.tree();
        project.turn("s", "remove", "rm app.db");
        for session in project.column("SELECT id FROM sessions WHERE agent = 'shell'") {
            project.ckpt(&format!("forget {session} --yes")).ok();
        }
        project.ckpt("rewind s@1 --yes").ok();
        assert!(project.tree() == then);
        project.ckpt("check").ok();
    }
}
