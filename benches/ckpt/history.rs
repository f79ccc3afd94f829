//! A store with a long history, and the commands that must stay fast in it.
//!
//! One file's versions are recorded through the program. The rest would take hours that way, so it
//! is written as rows: made-up words with the frequencies of real ones, and no original lines.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use fastrand::Rng;
use rusqlite::{Connection, params};

const SESSIONS: u32 = 2_000;
const WORKSPACES: u32 = 10;

/// A turn is a prompt, ten calls with their results, and four replies.
const CALLS: u32 = 10;
const TURN_MESSAGES: u32 = 25;

/// With these there are a million messages, 10,000 of them in the session called `long`.
const TURNS: u32 = 20;
const LONG_TURNS: u32 = 400;

const VERSIONS: u32 = 500;
const LINES: usize = 1_000;
const FILE: &str = "src/engine.rs";

/// The sessions are spread over this long, so that none has expired.
const HISTORY_SECONDS: u32 = 28 * 86_400;

/// The commonest words come first. Made-up ones follow them.
const WORDS: &str = "the to a and in is of that it for this with now I be not on file test error function \
    run should will code let me change from when are fix add tests can check use type value return \
    all new so but if call need update method config build module string data request user response \
    handle field case before after missing import path line already instead because works passes \
    failing cache parser server client query schema retry timeout migration 缓存 测试 エラー";
const SYLLABLES: &str = "ar be ca con de dis el en er ex fi for ge gra ha im in ing io ja ke la le lo \
    ly ma ment mi mo na ne no or ous pa per pli po pre pro qu ra re ri ro sa se sh si sta ta ter th \
    ti tion to tra ul un ur va ve wa wi ze";
const VOCABULARY: usize = 50_000;

/// Fills the store of the user whose home is `home`, with `workspace` as one of its workspaces.
pub fn build(program: &Path, home: &Path, workspace: &Path) {
    let ckpt = |arguments: &[&str]| {
        let mut command = Command::new(program);
        command.args(arguments).env_clear().env("HOME", home).current_dir(workspace);
        command
    };
    let mut writer = Writer::new();
    fs::create_dir_all(workspace.join("src")).unwrap();
    record_versions(ckpt(&["record"]), &workspace.join(FILE), &mut writer);
    add_sessions(&home.join(".local/share/ckpt/ckpt.db"), &mut writer).unwrap();
    // Upkeep and the search index are made once, and are not what the cases measure.
    for arguments in [&["cleanup", "--yes"][..], &["search", "parser"]] {
        let output = ckpt(arguments).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

/// Each case's name, arguments and target in milliseconds. They run in the workspace.
pub fn cases() -> Vec<(&'static str, Vec<String>, u32)> {
    let commands = [
        ("sessions", "sessions", 50),
        ("sessions --all", "sessions --all", 50),
        ("log, 10,000 messages", "log long", 50),
        ("log -- PATH, 500 versions", "log -- src/engine.rs", 50),
        ("search, a common word", "search function", 50),
        ("search, the commonest word", "search the", 50),
        ("search, three words", "search fix retry timeout", 50),
        ("search, part of an identifier", "search erTimeo", 50),
        ("search, two Chinese characters", "search 缓存", 50),
        ("search, one Chinese character", "search 存", 50),
        ("search, seven common words", "search the function should return value when request", 50),
        ("search, no match", "search interpretation", 50),
        ("search, filtered", "search --here --agent codex --until 14d error", 50),
        ("blame, 500 versions", "blame src/engine.rs", 300),
    ];
    let words = |line: &str| line.split(' ').map(String::from).collect();
    let mut cases = Vec::from(commands.map(|(name, line, target)| (name, words(line), target)));
    for section in include_str!("../../docs/sql.md").split("\n### ").skip(1) {
        let (title, sql) = (section.lines().next().unwrap(), section.split("```").nth(1).unwrap());
        let sql = sql.strip_prefix("sql\n").unwrap();
        if sql.contains(":session") || sql.contains(":path") {
            let mut arguments = Vec::from(["sql", sql, "--session", "long"].map(String::from));
            let given = [("path", FILE), ("number", "200"), ("text", "timeout")].into_iter();
            let used = given.filter(|(name, _)| sql.contains(&format!(":{name}")));
            arguments.extend(used.map(|(name, value)| format!("--param={name}={value}")));
            cases.push((title, arguments, 100));
        }
    }
    // Last, as each run adds to the store.
    cases.push(("fork-session, 10,000 messages", words("fork-session long"), 100));
    cases
}

/// Makes up text.
struct Writer {
    random: Rng,
    words: Vec<String>,
}

impl Writer {
    fn new() -> Self {
        let (mut random, syllables) = (Rng::with_seed(7), Vec::from_iter(SYLLABLES.split(' ')));
        let mut words: Vec<String> = WORDS.split(' ').map(String::from).collect();
        words.resize_with(VOCABULARY, || {
            (0..random.usize(2..5)).map(|_| syllables[random.usize(..syllables.len())]).collect()
        });
        Self { random, words }
    }

    /// By Zipf's law.
    fn word(&mut self) -> &str {
        let rank = 2.0 * (VOCABULARY as f64 / 2.0).powf(self.random.f64());
        &self.words[rank as usize - 2]
    }

    fn identifier(&mut self) -> String {
        let (first, mut second) = (self.word().to_owned(), self.word().to_owned());
        match second.get_mut(..1).filter(|_| self.random.bool()) {
            Some(initial) => initial.make_ascii_uppercase(),
            None => second.insert(0, '_'),
        }
        first + &second
    }

    /// Text of about `mean` bytes; mostly less, and now and then much more.
    fn prose(&mut self, mean: f64) -> String {
        let (length, mut text) = (20.0 - (mean - 20.0) * (1.0 - self.random.f64()).ln(), String::new());
        while text.len() < length as usize {
            match self.random.u8(..16) {
                0 => text += &format!("`{}` ", self.identifier()),
                1 => text.extend([self.word(), ". "]),
                _ => text.extend([self.word(), " "]),
            }
        }
        text
    }

    fn code(&mut self) -> String {
        format!("    let {} = {}({});\n", self.identifier(), self.identifier(), self.identifier())
    }

    fn path(&mut self) -> String {
        let folder = self.random.usize(20..40);
        format!("src/{}/{}.rs", self.words[folder].clone(), self.word())
    }

    /// A tool's name and its summary.
    fn call(&mut self) -> (&'static str, String) {
        match self.random.u8(..4) {
            0 => ("Read", self.path()),
            1 => ("Bash", format!("cargo test {} 2>&1 | tail -20", self.identifier())),
            2 => ("Bash", format!("grep -rn {} {}", self.identifier(), self.path())),
            _ => ("Bash", format!("git diff --stat -- {}", self.path())),
        }
    }
}

/// Records a session in which each turn changes `file` in three places.
fn record_versions(mut record: Command, file: &Path, writer: &mut Writer) {
    let mut lines: Vec<String> = (0..LINES).map(|_| writer.code()).collect();
    fs::write(file, lines.concat()).unwrap();
    let mut child = record.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut events, mut answers) =
        (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()).lines());
    for _ in 0..VERSIONS {
        writeln!(events, r#"{{"event":"prompt","session":"versions","text":"{}"}}"#, writer.prose(120.0))
            .unwrap();
        answers.next().unwrap().unwrap();
        for _ in 0..3 {
            let start = writer.random.usize(..lines.len() - 4);
            let (removed, added) = (writer.random.usize(..4), writer.random.usize(1..4));
            lines.splice(start..start + removed, (0..added).map(|_| writer.code()));
        }
        fs::write(file, lines.concat()).unwrap();
        writeln!(events, r#"{{"event":"turn_end","session":"versions"}}"#).unwrap();
    }
    drop(events);
    assert!(child.wait().unwrap().success());
}

fn add_sessions(store: &Path, writer: &mut Writer) -> rusqlite::Result<()> {
    let db = Connection::open(store)?;
    db.execute_batch("PRAGMA synchronous = OFF; PRAGMA foreign_keys = OFF; PRAGMA cache_size = -200000")?;
    for id in 2..=WORKSPACES {
        db.execute("INSERT INTO workspaces (id, path) VALUES (?1, '/projects/' || ?1)", [id])?;
        db.execute(
            "INSERT INTO snapshots (workspace_id, id, complete, moved_head, created_at)
             SELECT ?, id, 1, 0, created_at FROM snapshots WHERE workspace_id = 1",
            [id],
        )?;
    }
    for number in 1..SESSIONS {
        db.execute_batch("BEGIN")?;
        add_session(&db, writer, number)?;
        db.execute_batch("COMMIT")?;
    }
    Ok(())
}

fn add_session(db: &Connection, writer: &mut Writer, number: u32) -> rusqlite::Result<()> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| db.prepare_cached(sql)?.execute(values);
    let (id, is_long) = (format!("a{:07x}", number * 7919 * 16), number == SESSIONS - WORKSPACES);
    let (workspace, turns) = (number % WORKSPACES + 1, if is_long { LONG_TURNS } else { TURNS });
    let age = (SESSIONS - number) * (HISTORY_SECONDS / SESSIONS);
    let sql = "SELECT strftime('%Y-%m-%dT%H:%M:%fZ', 'now', -? || ' seconds')";
    let time: String = db.query_row(sql, [age], |row| row.get(0))?;
    let agent = ["claude", "codex", "gemini"][number as usize % 3];
    run(
        "INSERT INTO sessions (id, name, agent, workspace_id, created_at, last_active_at, arrived_at, head_seq, head_prompt)
         VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?5, ?6, ?7)",
        params![id, is_long.then_some("long"), agent, workspace, time, turns * TURN_MESSAGES, turns],
    )?;
    for turn in 1..=turns {
        let (before, prompt) = ((turn - 1) * TURN_MESSAGES, writer.prose(120.0));
        let snapshot = writer.random.u32(2..VERSIONS);
        run(
            "INSERT INTO prompts (session_id, number, parent_number, active, mid_turn, hooked, awaited, entry_seq, created_at, text)
             VALUES (?1, ?2, nullif(?2 - 1, 0), 1, 0, 1, 0, ?3 + 1, ?4, ?5)",
            params![id, turn, before, time, prompt],
        )?;
        run(
            "INSERT INTO checkpoints (session_id, number, kind, snapshot_id, entry_seq, created_at)
             VALUES (?, ?, 'prompt', ?, nullif(?, 0), ?)",
            params![id, turn, snapshot, before, time],
        )?;
        let mut messages = vec![("user", prompt)];
        for step in 1..=CALLS {
            let (tool, summary) = if step % 5 == 0 { ("Edit", writer.path()) } else { writer.call() };
            run(
                "INSERT INTO steps (session_id, prompt_number, step, key, name, failed, created_at, summary)
                 VALUES (?1, ?2, ?3, 'call_' || ?2 || '_' || ?3, ?4, ?5, ?6, ?7)",
                params![id, turn, step, tool, writer.random.u8(..20) == 0, time, summary],
            )?;
            if tool == "Edit" {
                // Its two sides are those of one of the recorded versions.
                run(
                    "INSERT OR IGNORE INTO changes (workspace_id, snapshot_id, path, old_mode, old_blob, new_mode,
                        new_blob, source, session_id, prompt_number, step, shared)
                     SELECT ?1, ?2, ?3, old_mode, old_blob, new_mode, new_blob, 'agent', ?4, ?5, ?6, 0
                     FROM changes WHERE workspace_id = 1 AND snapshot_id = ?2 AND path = ?7",
                    params![workspace, snapshot, summary, id, turn, step, FILE],
                )?;
            }
            messages.extend([("tool", summary), ("tool", writer.prose(250.0).chars().take(500).collect())]);
            messages.extend((step % 3 == 1).then(|| ("assistant", writer.prose(300.0))));
        }
        for (seq, (role, text)) in (before + 1..).zip(messages) {
            run(
                "INSERT INTO entries (session_id, seq, parent_seq, prompt_number, active)
                 VALUES (?1, ?2, nullif(?2 - 1, 0), ?3, 1)",
                params![id, seq, turn],
            )?;
            run(
                "INSERT INTO messages (session_id, seq, prompt_number, role, active, copied, created_at, text)
                 VALUES (?, ?, ?, ?, 1, 0, ?, ?)",
                params![id, seq, turn, role, time, text],
            )?;
        }
    }
    Ok(())
}
