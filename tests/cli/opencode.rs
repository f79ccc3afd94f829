//! OpenCode, played by its plugin's events and by a database written here.

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use crate::support::{Project, run};
use crate::tokens::requests;

const DATABASE: &str = ".local/share/opencode/opencode.db";

/// As much of OpenCode's tables as ckpt reads.
const TABLES: &str = "PRAGMA journal_mode = WAL;
    CREATE TABLE session_v2 (id PRIMARY KEY, parent_id, directory, title, revert, time_created, time_updated);
    CREATE TABLE session_message (id PRIMARY KEY, session_id, type, seq, time_created, time_updated, data);
    CREATE TABLE session_part (message_id, ordinal, data);";

struct OpenCode {
    project: Project,
    db: Connection,
}

impl OpenCode {
    /// It has the session `main`.
    fn new() -> Self {
        let project = Project::new();
        project.write(project.home.join(DATABASE), "");
        let db = Connection::open(project.home.join(DATABASE)).unwrap();
        db.execute_batch(TABLES).unwrap();
        let opencode = Self { project, db };
        opencode.start("main", None);
        opencode
    }

    fn start(&self, session: &str, parent: Option<&str>) {
        let sql = "INSERT INTO session_v2 VALUES (?, ?, ?, 'A title', NULL, 1, 1)";
        self.db.execute(sql, params![session, parent, self.project.dir.to_str()]).unwrap();
    }

    /// Adds or replaces a message, whose place is also its time.
    fn put(&self, session: &str, seq: i64, kind: &str, mut data: Value) {
        data["time"]["created"] = seq.into();
        let sql = "INSERT OR REPLACE INTO session_message VALUES (?1 || ?2, ?1, ?3, ?2, ?2, ?2, ?4)";
        self.db.execute(sql, params![session, seq, kind, data.to_string()]).unwrap();
    }

    fn turn(&self, session: &str, seq: i64, prompt: &str) {
        self.put(session, seq, "user", json!({"text": prompt}));
        self.put(
            session,
            seq + 1,
            "assistant",
            reply(json!([{"type": "text", "text": format!("did {prompt}")}])),
        );
        self.put(session, seq + 2, "idle", json!({}));
    }

    fn hook(&self, session: &str, mut event: Value) {
        event["session"] = session.into();
        event["dir"] = json!(self.project.dir);
        assert_eq!(run(&mut self.project.command("hook opencode"), event.to_string()).ok().stdout, "");
    }

    fn said(&self) -> Vec<String> {
        self.project.column("SELECT text FROM messages WHERE active ORDER BY seq")
    }
}

fn reply(content: Value) -> Value {
    let tokens = json!({"input": 1, "output": 15, "reasoning": 5, "cache": {"read": 300, "write": 4000}});
    json!({"time": {"completed": 1}, "agent": "plan", "model": {"id": "big"}, "content": content, "tokens": tokens})
}

fn shell(status: &str, exit: i32) -> Value {
    let content = json!([{"type": "text", "text": "made it"}]);
    let state = json!({"status": status, "input": {"command": "make"}, "content": content, "metadata": {"exit": exit}});
    json!({"type": "tool", "id": "call", "name": "shell", "state": state})
}

/// Puts a shell script in the place of OpenCode, and runs a ckpt command.
#[cfg(unix)]
fn with_program(project: &Project, script: &str, line: &str) -> crate::support::Output {
    project.write("../bin/opencode", format!("#!/bin/sh\n{script}\n"));
    project.sh("chmod +x ../bin/opencode");
    run(project.command(line).env("PATH", format!("{}:/usr/bin:/bin", project.beside("bin").display())), "")
}

#[test]
fn import_takes_each_main_session_once_and_leaves_the_database_as_it_is() {
    let opencode = OpenCode::new();
    let project = &opencode.project;
    opencode.start("child", Some("main"));
    opencode.put("main", 1, "user", json!({"text": "one"}));
    opencode.turn("child", 2, "help");
    opencode.put("main", 5, "hologram", json!({"depth": 3}));
    opencode.put("main", 6, "assistant", reply(json!([])));
    let part = json!({"type": "text", "text": "did one"}).to_string();
    opencode.db.execute("INSERT INTO session_part VALUES ('main6', 0, ?)", [part]).unwrap();
    opencode.put("main", 7, "idle", json!({}));
    let version = || opencode.db.query_row("PRAGMA data_version", [], |row| row.get::<_, i64>(0)).unwrap();
    let before = version();

    assert_eq!(project.json("import")["sessions"].as_array().unwrap().len(), 1);
    assert_eq!(opencode.said(), ["one", "did one"]);
    // The message that ckpt does not know is kept with the others.
    assert_eq!(project.column("SELECT count(*) FROM entries WHERE blob IS NOT NULL"), ["4"]);
    assert_eq!(project.json("import")["unchanged"], 1);
    assert_eq!(requests(project), ["1 big 1 20 300 4000", "1 big 1 20 300 4000"]);
    assert_eq!(version(), before);
}

#[test]
fn half_a_character_in_a_title_or_a_type_does_not_cost_the_conversation() {
    let opencode = OpenCode::new();
    opencode.turn("main", 1, "one");
    opencode.put("main", 4, "hologram", json!({}));
    let cut_short = "UPDATE session_v2 SET title = 'Fix ' || CAST(x'eda0bd' AS TEXT);
        UPDATE session_message SET type = CAST(x'eda0bd' AS TEXT) WHERE seq = 4";
    opencode.db.execute_batch(cut_short).unwrap();

    opencode.project.ckpt("import").ok();
    assert_eq!(opencode.said(), ["one", "did one"]);
    opencode.project.ckpt("sessions").ok().says("Fix \u{fffd}");
}

#[test]
fn a_reply_is_read_only_once_it_is_whole() {
    let opencode = OpenCode::new();
    opencode.hook("main", json!({"event": "prompt", "text": "one"}));
    opencode.put("main", 1, "user", json!({"text": "one"}));
    let text = json!({"type": "text", "text": "Let me see."});
    opencode.put("main", 2, "assistant", json!({"content": [text, shell("running", 0)]}));
    opencode.hook(
        "main",
        json!({"event": "tool_start", "call": "call", "tool": "shell", "input": {"command": "make"}}),
    );
    opencode.hook("main", json!({"event": "tool_end", "call": "call"}));
    assert_eq!(opencode.said(), ["one"]);
    assert_eq!(opencode.project.json("sessions")[0]["open"], true);

    opencode.put("main", 2, "assistant", reply(json!([text, shell("completed", 2)])));
    opencode.hook("main", json!({"event": "turn_end"}));
    assert_eq!(opencode.said(), ["one", "Let me see.", "shell: make\nmade it"]);
    assert_eq!(opencode.project.column("SELECT failed FROM tool_calls"), ["1"]);
    assert_eq!(opencode.project.json("sessions")[0]["open"], false);
    opencode.project.json("rewind 1.1 --conversation --yes");
    assert_eq!(opencode.said(), ["one", "Let me see."]);
}

#[test]
fn its_own_undo_compaction_and_fork_are_followed() {
    let opencode = OpenCode::new();
    let project = &opencode.project;
    opencode.turn("main", 10, "one");
    opencode.turn("main", 20, "two");
    project.json("import");
    opencode.db.execute("DELETE FROM session_message WHERE seq >= 20", []).unwrap();
    opencode.turn("main", 30, "three");
    project.json("import");
    assert_eq!(opencode.said(), ["one", "did one", "three", "did three"]);

    let compaction = json!({"status": "completed", "summary": "in short", "metadata": {"keepID": "main30"}});
    opencode.put("main", 40, "compaction", compaction);
    opencode.turn("main", 50, "four");
    project.json("import");
    assert_eq!(opencode.said(), ["in short", "three", "did three", "four", "did four"]);

    opencode.start("fork", None);
    opencode.turn("fork", 10, "one");
    opencode.hook("fork", json!({"event": "prompt", "text": "five"}));
    let forks = "SELECT text FROM prompts JOIN sessions s ON s.id = session_id WHERE active AND parent_id IS NOT NULL ORDER BY number";
    assert_eq!(project.column(forks), ["one", "five"]);
    assert_eq!(requests(project).len(), 4);
}

#[test]
#[cfg(unix)]
fn a_copy_has_each_reply_once_and_no_usage_and_an_import_that_did_nothing_is_an_error() {
    let opencode = OpenCode::new();
    let project = &opencode.project;
    opencode.put("main", 1, "user", json!({"text": "one"}));
    opencode.put(
        "main",
        2,
        "assistant",
        reply(json!([{"type": "text", "text": "Let me see."}, shell("completed", 0)])),
    );
    opencode.put("main", 3, "hologram", json!({}));
    opencode.turn("main", 4, "two");
    project.json("import");
    project.json("rewind 2 --conversation --yes");

    let script = r#"if [ "$2" = import ]; then cp "$3" copy.json; fi"#;
    with_program(project, script, "resume --no-launch").fails("the session is not in");
    let copy: Value = serde_json::from_str(&project.read("copy.json")).unwrap();
    let [prompt, reply] = &copy["messages"].as_array().unwrap()[..] else { panic!("{copy}") };
    assert_eq!(prompt["text"], "one");
    assert_eq!(reply["content"].as_array().unwrap().len(), 2);
    assert!(reply["tokens"].is_null());
    assert_eq!([&copy["info"]["title"], &copy["info"]["agent"]], ["A title", "plan"]);
    with_program(project, "echo no room >&2; exit 1", "resume --no-launch").fails("failed: no room");
}

#[test]
#[cfg(unix)]
fn release_1_is_told_so_plainly() {
    let project = Project::new();
    with_program(&project, "echo 1.19.5", "install opencode")
        .fails("ckpt works with OpenCode 2, and this is OpenCode 1.19.5")
        .says("@opencode/cli");
    assert!(!project.home.join(".config/opencode").exists());
    with_program(&project, "echo opencode v2.2.5", "install opencode").ok();

    project.write(project.home.join(DATABASE), "");
    Connection::open(project.home.join(DATABASE))
        .unwrap()
        .execute_batch("CREATE TABLE session (id)")
        .unwrap();
    project.ckpt("import").says("only OpenCode 1 has used this database");
    project.ckpt("status").says("OpenCode");
}

#[test]
fn what_a_command_printed_of_a_private_file_is_not_exported_where_it_is_repeated() {
    let opencode = OpenCode::new();
    let project = &opencode.project;
    project.write(".gitignore", "private\n");
    project.write("private/notes.txt", "the plan");
    project.configure("capture.data = false");
    opencode.hook("main", json!({"event": "prompt", "text": "one"}));
    opencode.turn("main", 1, "one");
    let long = format!("true {} > /dev/null; cat private/notes.txt", "x".repeat(400));
    for (seq, command, output) in [(4, "cat README", "a greeting"), (5, long.as_str(), "the plan")] {
        let text = format!("<shell id=\"{seq}\" command=\"{command}\">{output}</shell>");
        opencode.put("main", seq, "synthetic", json!({"text": text}));
    }
    opencode.hook("main", json!({"event": "turn_end"}));
    let exported = crate::export::all_that_leaves(project, "");
    assert!(exported.contains("a greeting") && !exported.contains("the plan"), "{exported}");
}

#[test]
fn a_save_on_its_empty_screen_goes_into_no_other_session() {
    let opencode = OpenCode::new();
    let project = &opencode.project;
    opencode.hook("main", json!({"event": "prompt", "text": "one"}));
    let typed = json!({"event": "prompt", "text": "/ckpt save start", "session": "", "dir": project.dir});
    run(&mut project.command("hook opencode"), typed.to_string()).ok().says("has not begun");
    assert_eq!(project.column("SELECT kind FROM checkpoints"), ["prompt"]);
    assert_eq!(project.column("SELECT pinned FROM sessions"), ["0"]);
}
