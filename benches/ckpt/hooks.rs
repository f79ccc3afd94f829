//! A hook's cost as the agent's history grows.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use crate::agents::{Agent, Writer};
use crate::measure::{Desk, duration, median, time};
use crate::trees::code;

/// An agent's history of one session, as the agent adds to it.
trait History {
    /// What the hook gets for a prompt.
    fn payload(&self, dir: &Path, turn: usize) -> Value;

    fn add_turn(&mut self, turn: usize, answer: &str);
}

const PROMPT: &str = "Go on";

pub fn run(scratch: &Path) {
    let mut random = fastrand::Rng::with_seed(1);
    println!("| Agent | History | First hook | Each later prompt |\n|---|---|---|---|");
    for agent in ["claude", "copilot", "opencode", "pi"] {
        for megabytes in [1, 100] {
            let desk = Desk::new(&scratch.join(format!("{agent}-{megabytes}")), None);
            let bytes = megabytes * 1_000_000;
            let mut history = start(agent, &desk, bytes, &mut random);
            let mut prompt = |turn: usize| {
                let payload = history.payload(&desk.dir, turn).to_string();
                let took = time(|| assert_eq!(desk.ckpt(&format!("hook {agent}"), payload), ""));
                history.add_turn(turn, "Done.");
                took
            };
            let first = prompt(0);
            let later = median((1..32).map(prompt));
            let found = desk.ckpt("sql --csv", "SELECT count(*) FROM prompts WHERE hooked AND NOT awaited");
            assert_eq!(found.lines().last(), Some("32"));
            println!("| {agent} | {megabytes} MB | {} | {} |", duration(first), duration(later));
        }
    }
}

fn start(agent: &str, desk: &Desk, bytes: usize, random: &mut fastrand::Rng) -> Box<dyn History> {
    let mut history: Box<dyn History> = match agent {
        "claude" => {
            let path = desk.home.join("s.jsonl");
            Writer::open(Agent::Claude, &path).fill(bytes, random);
            return Box::new(Claude(path));
        }
        "copilot" => Box::new(Copilot(create(&desk.home.join(".copilot/session-state/s/events.jsonl")))),
        "opencode" => Box::new(OpenCode::create(desk)),
        _ => {
            let path = desk.home.join("s.jsonl");
            Box::new(Pi { file: create(&path), path, parent: None })
        }
    };
    let mut written = 0;
    while written < bytes {
        let answer = code(random, 260);
        written += answer.len();
        history.add_turn(written, &answer);
    }
    history
}

fn create(path: &Path) -> File {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    File::create(path).unwrap()
}

struct Claude(PathBuf);

impl History for Claude {
    fn payload(&self, dir: &Path, turn: usize) -> Value {
        json!({"hook_event_name": "UserPromptSubmit", "session_id": "s", "cwd": dir, "transcript_path": self.0, "prompt_id": turn.to_string(), "prompt": PROMPT})
    }

    fn add_turn(&mut self, turn: usize, _: &str) {
        Writer::open(Agent::Claude, &self.0).short_turn(&turn.to_string(), PROMPT);
    }
}

struct Copilot(File);

impl History for Copilot {
    fn payload(&self, dir: &Path, _: usize) -> Value {
        json!({"sessionId": "s", "cwd": dir, "prompt": PROMPT})
    }

    fn add_turn(&mut self, turn: usize, answer: &str) {
        for (kind, text) in [("user.message", PROMPT), ("assistant.message", answer)] {
            let event = json!({"type": kind, "id": format!("{kind} {turn}"), "data": {"content": text}});
            self.0.write_all(format!("{event}\n").as_bytes()).unwrap();
        }
    }
}

struct Pi {
    file: File,
    path: PathBuf,
    parent: Option<String>,
}

impl History for Pi {
    fn payload(&self, dir: &Path, _: usize) -> Value {
        json!({"event": "prompt", "session": "s", "dir": dir, "transcript": self.path, "text": PROMPT})
    }

    fn add_turn(&mut self, turn: usize, answer: &str) {
        for (role, text) in [("user", PROMPT), ("assistant", answer)] {
            let id = format!("{role} {turn}");
            let parent = self.parent.replace(id.clone());
            let line = json!({"type": "message", "id": id, "parentId": parent, "message": {"role": role, "content": text}});
            self.file.write_all(format!("{line}\n").as_bytes()).unwrap();
        }
    }
}

struct OpenCode {
    db: Connection,
    seq: i64,
}

/// The columns that ckpt reads, with OpenCode's own indexes on them.
pub const OPENCODE_TABLES: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
    CREATE TABLE session_v2 (id PRIMARY KEY, parent_id, directory, title, revert, time_created, time_updated);
    CREATE TABLE session_message (id PRIMARY KEY, session_id, type, seq, time_created, time_updated, data);
    CREATE TABLE session_part (message_id, ordinal, data, PRIMARY KEY (message_id, ordinal));
    CREATE UNIQUE INDEX by_seq ON session_message (session_id, seq);
    CREATE INDEX by_type ON session_message (session_id, type, seq);
    CREATE INDEX by_session_and_time ON session_message (session_id, time_created, id);
    CREATE INDEX by_time ON session_message (time_created);";

impl OpenCode {
    fn create(desk: &Desk) -> Self {
        let path = desk.home.join(".local/share/opencode/opencode.db");
        create(&path);
        let db = Connection::open(path).unwrap();
        db.execute_batch(OPENCODE_TABLES).unwrap();
        db.execute("INSERT INTO session_v2 (id, directory) VALUES ('s', ?)", [desk.dir.to_str()]).unwrap();
        Self { db, seq: 0 }
    }
}

impl History for OpenCode {
    fn payload(&self, dir: &Path, _: usize) -> Value {
        json!({"event": "prompt", "session": "s", "dir": dir, "text": PROMPT})
    }

    fn add_turn(&mut self, _: usize, answer: &str) {
        let reply = json!({"content": [{"type": "text", "text": answer}]});
        for (kind, mut data) in [("user", json!({"text": PROMPT})), ("assistant", reply), ("idle", json!({}))]
        {
            self.seq += 1;
            data["time"] = json!({"created": self.seq, "completed": self.seq});
            let sql = "INSERT INTO session_message VALUES ('m' || ?1, 's', ?2, ?1, ?1, ?1, ?3)";
            self.db.execute(sql, params![self.seq, kind, data.to_string()]).unwrap();
        }
    }
}
