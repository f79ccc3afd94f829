//! Stores that earlier releases wrote, which must go on opening, whole.

use std::fs;
use std::process::Stdio;

use serde_json::Value;

use crate::support::{Project, run};

/// The blake3 of each released migration. refinery refuses a store whose migrations differ by a byte.
const RELEASED: [(&str, &str); 1] =
    [("V1__store.sql", "df390d955f5a92a597d600c38f2960273d9b4db5e9fb961debb04625658227ed")];

#[test]
fn released_migrations_never_change() {
    for (name, checksum) in RELEASED {
        let bytes = fs::read(format!("{}/migrations/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert_eq!(blake3::hash(&bytes).to_string(), checksum, "change the schema in a new migration");
    }
}

/// It holds solid frames, deltas, chunks, a Claude Code conversation with its original
/// lines, a rewind, a summary, a fork and a search index. Its workspace was /tmp/project.
const FORMAT_1: &[u8] = include_bytes!("../fixtures/format-1.db.zst");

fn with_format_1() -> Project {
    let project = Project::new();
    project.write(project.store().join("ckpt.db"), zstd::decode_all(FORMAT_1).unwrap());
    project.configure("retention.ttl = 'never'");
    project
}

#[test]
#[cfg_attr(windows, ignore = "needs paths of Unix")]
fn a_store_of_format_1_opens_whole() {
    let project = with_format_1();
    project.ckpt("check").ok();
    project.ckpt("relink /tmp/project").ok();
    assert_eq!(project.conversation("fork"), ["one", "did one"]);
    assert_eq!(project.conversation("original"), ["the first turn", "two", "did two"]);
    project.ckpt("search three").ok().says("three");

    project.ckpt("rewind original@2 --exact --yes").ok();
    let numbers = |count: u32| (1..=count).map(|number| format!("{number}\n")).collect::<String>();
    assert_eq!(
        (project.read("docs/list"), project.read("big")),
        (numbers(2000) + "one\n", "0123456789abcde\n".repeat(300_000))
    );
    assert_eq!((project.mode("key"), project.read("link")), (0o600, "secret\n".into()));
    project.turn("new", "after the upgrade", "touch a");
    project.ckpt("cleanup --yes").ok();
    project.ckpt("check").ok();
}

#[test]
fn sixteen_processes_that_start_on_format_1_at_once_migrate_it_once() {
    let project = with_format_1();
    let count = |table: &str| {
        project.column(&format!("SELECT count(*) FROM {table}")).remove(0).parse::<usize>().unwrap()
    };
    let tables = ["sessions", "checkpoints", "prompts", "entries", "messages", "steps", "changes", "rewinds"];
    let before = tables.map(count);
    let given_ids =
        "SELECT name || seq FROM sqlite_sequence WHERE name IN ('rewinds', 'workspaces') ORDER BY 1";
    let ids_before = project.column(given_ids);
    let start = |_| project.command("sessions --all --json").stdout(Stdio::piped()).spawn().unwrap();
    for child in Vec::from_iter((0..16).map(start)) {
        let output = child.wait_with_output().unwrap();
        let listed: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!((output.status.code(), listed.as_array().unwrap().len()), (Some(0), before[0]));
    }
    assert_eq!((tables.map(count), project.column(given_ids)), (before, ids_before));
    assert_eq!(project.column("SELECT version FROM refinery_schema_history"), ["1", "2"]);
    project.ckpt("check").ok();
}

#[test]
fn a_store_whose_first_migration_was_another_is_refused_and_stays_as_it_is() {
    for checksum in ["1", "no number"] {
        let project = with_format_1();
        project.db().execute("UPDATE refinery_schema_history SET checksum = ?", [checksum]).unwrap();
        project.ckpt("sessions").fails("nothing was changed");
        assert_eq!(project.column("SELECT user_version FROM pragma_user_version"), ["1"]);
    }
}

#[test]
fn a_migration_that_is_killed_is_done_again() {
    for point in 1..=2 {
        let project = with_format_1();
        assert_eq!(run(project.command("check").env("CKPT_FAIL_AT", point.to_string()), "").code, None);
        project.ckpt("check").ok();
        project.ckpt("relink /tmp/project").ok();
        assert_eq!(project.conversation("fork"), ["one", "did one"]);
    }
}

/// The bundle holds one session, whose two turns changed `a` from old to one to two.
#[test]
fn a_backup_and_a_bundle_of_format_1_can_be_imported() {
    let project = Project::new();
    project.write("../backup.db", zstd::decode_all(FORMAT_1).unwrap());
    project.ckpt("import ../backup.db").ok();
    let messages = "SELECT session_id || seq || text FROM messages ORDER BY 1";
    assert_eq!(project.column(messages), with_format_1().column(messages));

    let bundle = include_bytes!("../fixtures/format-1-bundle.ckpt.zst");
    project.write("../bundle.ckpt", zstd::decode_all(&bundle[..]).unwrap());
    let id = project.json("import ../bundle.ckpt --workspace .")["sessions"][0].as_str().unwrap().to_owned();
    for (checkpoint, content) in [("1", "old\n"), ("1.end", "one\n"), ("last.end", "two\n")] {
        assert_eq!(project.ckpt(&format!("show {id}@{checkpoint}:a")).ok().stdout, content);
    }
    project.ckpt("check").ok();
}

#[test]
fn a_workspace_that_format_1_was_removing_is_removed() {
    let project = with_format_1();
    project.db().execute("INSERT INTO workspaces (id, path) VALUES (50, 'removed 50')", []).unwrap();
    project.ckpt("cleanup --yes").ok();
    assert_eq!(project.column("SELECT path FROM workspaces"), ["/tmp/project"]);
}

#[test]
fn values_that_ckpt_never_writes_are_refused() {
    let project = with_format_1();
    project.ckpt("check").ok();
    for sql in [
        "UPDATE blobs SET hash = x'00'",
        "UPDATE blobs SET start = NULL",
        "UPDATE workspaces SET retired = 2",
        "UPDATE snapshots SET head_move = 'sideways'",
        "UPDATE versions SET left_out = 'ignored'",
        "UPDATE versions SET mode = NULL, blob = NULL, left_out = 'boring'",
        "UPDATE versions SET to_snapshot = from_snapshot - 1",
        "UPDATE changes SET source = 'nobody'",
        "UPDATE changes SET new_mode = NULL",
        "UPDATE changes SET first_prompt_number = 1",
        "UPDATE sessions SET pinned = 2",
        "UPDATE prompts SET number = -number",
        "UPDATE checkpoints SET kind = 'turn_end'",
        "UPDATE entries SET agent = NULL",
        "UPDATE messages SET role = 'system'",
        "UPDATE steps SET failed = 2",
        "UPDATE rewinds SET state = 'half'",
        "INSERT INTO notices (session_id, audience, text) SELECT id, 'all', '' FROM sessions",
    ] {
        let error = project.db().execute(sql, []).expect_err(sql);
        assert!(error.to_string().starts_with("CHECK constraint failed"), "{sql}: {error}");
    }
}

#[test]
fn constraints_are_no_part_of_the_public_schema() {
    assert!(!Project::new().ckpt("sql --schema").ok().stdout.contains("CHECK"));
}

/// The rows are put in by hand, with a secret in each text: session `visitor` has
/// also worked in the folder of session `resident`, and holds the snapshot with `a` as "one".
fn with_a_further_workspace() -> Project {
    let project = Project::new();
    project.sh("mkdir ../other; echo one > ../other/a");
    project.ckpt("-C ../other save").ok();
    project.sh("echo two > ../other/a");
    project.ckpt("-C ../other save").ok();
    project.turn("s", "go", "touch b");
    let rows = "
        UPDATE sessions SET name = iif(workspace_id = 1, 'resident', 'visitor');
        CREATE TEMP TABLE visitor AS SELECT id FROM sessions WHERE name = 'visitor';
        INSERT INTO session_workspaces (session_id, workspace_id) SELECT id, 1 FROM visitor;
        INSERT INTO checkpoint_snapshots (session_id, number, workspace_id, snapshot_id)
            SELECT id, 1, 1, 1 FROM visitor;
        INSERT INTO git_refs (workspace_id, name, git_commit, from_snapshot)
            VALUES (1, 'refs/heads/hunter2hunter2', 'abc', 1);
        UPDATE changes SET writer = 'hunter2hunter2';
        INSERT INTO model_requests (
            session_id, key, model, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens)
            SELECT id, 1, 'hunter2hunter2', 1, 1, 0, 0 FROM visitor";
    project.db().execute_batch(rows).unwrap();
    project.ckpt("check").ok();
    project
}

#[test]
fn a_further_workspace_stays_until_its_last_session_goes() {
    let project = with_a_further_workspace();
    project.ckpt("fork-session visitor --name beside").ok();
    project.ckpt("fork-session visitor --name apart --into ../apart").ok();
    for session in ["resident", "visitor"] {
        project.ckpt(&format!("forget {session} --yes")).ok();
        project.ckpt("cleanup --yes").ok();
        project.ckpt("check").ok();
        assert_eq!(project.column("SELECT from_snapshot FROM versions WHERE workspace_id = 1"), ["1", "2"]);
    }
    project.ckpt("forget beside --yes").ok();
    project.ckpt("check").ok();
    let left = "SELECT id FROM workspaces WHERE id = 1 UNION ALL SELECT name FROM git_refs
                UNION ALL SELECT number FROM checkpoint_snapshots UNION ALL SELECT key FROM model_requests";
    assert_eq!(project.column(left), [""; 0]);
}

#[test]
fn forget_reaches_the_texts_of_format_2() {
    let project = with_a_further_workspace();
    project.ckpt("forget --text hunter2hunter2 --yes").ok();
    let texts = "SELECT name AS text FROM git_refs
                 UNION SELECT writer FROM changes UNION SELECT model FROM model_requests";
    assert_eq!(project.column(&format!("SELECT text FROM ({texts}) WHERE text LIKE '%hunter2%'")), [""; 0]);
}
