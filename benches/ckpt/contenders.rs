//! ckpt, git and jj, each doing the same jobs in a copy of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Value, json};

use crate::agents::{Agent, Writer};
use crate::measure::{CKPT, Desk, run, time};

#[derive(Clone, Copy)]
pub enum Tool {
    Edit,
    Shell,
}

/// Each job returns its milliseconds.
pub trait Contender {
    fn desk(&self) -> &Desk;
    fn name(&self) -> &'static str;
    /// Whether a background process tells it what has changed.
    fn is_watched(&self) -> bool;
    /// Whether its first snapshot and its fork are the same as another contender's.
    fn is_variant(&self) -> bool {
        false
    }
    /// Where it keeps its history.
    fn history(&self) -> PathBuf;
    /// Takes a snapshot with no history at all.
    fn first_snapshot(&self) -> f64;
    /// Gets ready for the other jobs, untimed.
    fn warm_up(&self) {}
    fn snapshot(&self) -> f64;
    /// The snapshot after the agent's answer.
    fn turn_end(&self) -> f64 {
        self.snapshot()
    }
    /// The snapshots before and after a tool call in which `edit` changes `file`.
    fn call(&self, _tool: Tool, _file: &str, edit: &dyn Fn()) -> f64 {
        let before = self.snapshot();
        edit();
        before + self.snapshot()
    }
    /// Has `edit` change files, and then brings them back.
    fn rewind(&self, edit: &dyn Fn()) -> f64;
    fn fork(&self, into: &Path) -> f64;
}

pub struct Ckpt {
    pub desk: Desk,
    pub watcher: bool,
    /// Prompts come through Claude Code's hook, or else through `ckpt record`.
    pub hook: bool,
}

impl Ckpt {
    /// Returns the times of its prompt and of its end.
    fn turn(&self) -> (f64, f64) {
        if self.hook {
            (self.hook("UserPromptSubmit"), self.hook("Stop"))
        } else {
            (self.record("prompt"), self.record("turn_end"))
        }
    }

    fn record(&self, event: &str) -> f64 {
        let event = json!({"event": event, "session": "bench", "text": "Make the change"}).to_string();
        time(|| assert!(!self.desk.ckpt("record", event).contains("\"unprotected\":\"")))
    }

    /// The agent's transcript grows by a turn each time, as it would.
    fn hook(&self, event: &str) -> f64 {
        let turn = uuid::Uuid::new_v4().to_string();
        let took = self.send(event, json!({"prompt_id": turn, "prompt": "Make the change"}));
        if event == "UserPromptSubmit" {
            Writer::open(Agent::Claude, &self.transcript()).short_turn(&turn, "Make the change");
        }
        took
    }

    fn send(&self, event: &str, mut payload: Value) -> f64 {
        payload["hook_event_name"] = event.into();
        payload["session_id"] = "bench".into();
        payload["cwd"] = json!(self.desk.dir);
        payload["transcript_path"] = json!(self.transcript());
        time(|| assert_eq!(self.desk.ckpt("hook claude", payload.to_string()), ""))
    }

    fn transcript(&self) -> PathBuf {
        self.desk.home.join("bench.jsonl")
    }
}

impl Contender for Ckpt {
    fn desk(&self) -> &Desk {
        &self.desk
    }

    fn name(&self) -> &'static str {
        match (self.watcher, self.hook) {
            (true, true) => "ckpt hook",
            (true, false) => "ckpt record",
            (false, _) => "ckpt hook, no watcher",
        }
    }

    fn is_watched(&self) -> bool {
        self.watcher
    }

    fn is_variant(&self) -> bool {
        !self.watcher || !self.hook
    }

    fn history(&self) -> PathBuf {
        self.desk.store()
    }

    fn first_snapshot(&self) -> f64 {
        // A watcher would start afterwards, in the next contender's time.
        self.desk.configure("capture.watcher = false");
        let _ = fs::remove_file(self.transcript());
        self.record("prompt")
    }

    fn warm_up(&self) {
        self.desk.configure(&format!("capture.watcher = {}", self.watcher));
        self.record("turn_end");
        for _ in 0..3 {
            self.snapshot();
            std::thread::sleep(Duration::from_millis(500));
        }
    }

    fn snapshot(&self) -> f64 {
        self.turn().0
    }

    fn turn_end(&self) -> f64 {
        self.turn().1
    }

    fn call(&self, tool: Tool, file: &str, edit: &dyn Fn()) -> f64 {
        let id = uuid::Uuid::new_v4().to_string();
        let (name, input, paths) = match tool {
            Tool::Edit => ("Edit", json!({"file_path": self.desk.dir.join(file)}), json!([file])),
            Tool::Shell => ("Bash", json!({"command": "make generated"}), Value::Null),
        };
        if self.hook {
            let call = json!({"tool_use_id": id, "tool_name": name, "tool_input": input});
            self.hook("UserPromptSubmit");
            let before = self.send("PreToolUse", call.clone());
            edit();
            let after = self.send("PostToolUse", call);
            self.hook("Stop");
            return before + after;
        }
        let record = |event: Value| time(|| self.desk.ckpt("record", event.to_string()));
        self.record("prompt");
        let before = record(
            json!({"event": "tool_start", "session": "bench", "id": id, "name": name, "input": input, "paths": paths}),
        );
        edit();
        let after = record(json!({"event": "tool_end", "session": "bench", "id": id}));
        self.record("turn_end");
        before + after
    }

    fn rewind(&self, edit: &dyn Fn()) -> f64 {
        self.record("prompt");
        edit();
        self.record("turn_end");
        time(|| self.desk.ckpt("rewind last --code --yes", ""))
    }

    fn fork(&self, into: &Path) -> f64 {
        time(|| run(self.desk.command(&*CKPT, ["fork-session", "--at", "last", "--into"]).arg(into), ""))
    }
}

/// A shadow repository: default settings for the first snapshot, and the fastest known after it.
pub struct Git {
    pub desk: Desk,
    pub monitor: bool,
}

const TUNED: &str = "[feature]\nmanyFiles = true\n[index]\nversion = 4\nskipHash = true\n[checkout]\nworkers = 2
[core]\nuntrackedCache = true\npreloadIndex = true\nfsync = none\ncompression = 1\n[status]\nshowUntrackedFiles = all";

impl Git {
    fn configure(&self, tuning: &str) {
        let common = "[user]\nname = bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        fs::write(self.desk.home.join(".gitconfig"), [common, tuning].concat()).unwrap();
    }

    fn command(&self, line: &str) -> std::process::Command {
        let mut command = self.desk.command("git", line.split(' '));
        command.env("GIT_DIR", self.history()).env("GIT_WORK_TREE", &self.desk.dir);
        command
    }

    pub fn git(&self, line: &str, input: &str) -> String {
        run(&mut self.command(line), input)
    }

    /// The paths that differ from the last snapshot, each ended by a NUL.
    fn changed(&self) -> String {
        self.git("status --porcelain -z", "").split_inclusive('\0').map(|line| &line[3..]).collect()
    }
}

impl Drop for Git {
    fn drop(&mut self) {
        let _ = self.command("fsmonitor--daemon stop").output();
    }
}

impl Contender for Git {
    fn desk(&self) -> &Desk {
        &self.desk
    }

    fn name(&self) -> &'static str {
        if self.monitor { "git" } else { "git, no monitor" }
    }

    fn is_watched(&self) -> bool {
        self.monitor
    }

    fn is_variant(&self) -> bool {
        !self.monitor
    }

    fn history(&self) -> PathBuf {
        self.desk.home.join("shadow.git")
    }

    fn first_snapshot(&self) -> f64 {
        self.configure("");
        self.git("init -q", "");
        time(|| (self.git("add -A", ""), self.git("write-tree", "")))
    }

    fn warm_up(&self) {
        self.configure(&format!("{TUNED}\n[core]\nfsmonitor = {}", self.monitor));
        self.git("update-index --index-version 4 --untracked-cache", "");
        self.git("commit -q -m start", "");
        for _ in 0..2 {
            std::thread::sleep(Duration::from_millis(1100));
            self.changed();
        }
        if self.monitor {
            // This fails with a git that has no monitor on Linux.
            self.git("fsmonitor--daemon status", "");
        }
    }

    fn snapshot(&self) -> f64 {
        let mut changed = String::new();
        let took = time(|| {
            changed = self.changed();
            if !changed.is_empty() {
                self.git("update-index --add --remove -z --stdin", &changed);
                self.git("write-tree", "");
            }
        });
        // The commit is not timed, which favours git.
        if !changed.is_empty() {
            self.git("commit -q -m turn", "");
            self.changed();
        }
        took
    }

    /// Two runs of `git status`, which store nothing.
    fn call(&self, _: Tool, _: &str, edit: &dyn Fn()) -> f64 {
        let before = time(|| self.changed());
        edit();
        let after = time(|| self.changed());
        self.snapshot();
        before + after
    }

    fn rewind(&self, edit: &dyn Fn()) -> f64 {
        edit();
        time(|| self.git("checkout-index -f -u -z --stdin", &self.changed()))
    }

    fn fork(&self, into: &Path) -> f64 {
        fs::create_dir(into).unwrap();
        let git = |line| {
            run(
                self.command(line)
                    .env("GIT_WORK_TREE", into)
                    .env("GIT_INDEX_FILE", into.with_extension("index"))
                    .current_dir(into),
                "",
            )
        };
        time(|| {
            (git("-c core.fsmonitor=false read-tree HEAD"), git("-c core.fsmonitor=false checkout-index -a"))
        })
    }
}

pub struct Jj(pub Desk);

impl Jj {
    fn jj(&self, line: &str) -> String {
        let settings = [
            "--config=user.name=bench",
            "--config=user.email=bench@example.invalid",
            "--config=snapshot.max-new-file-size=0",
        ];
        run(self.0.command("jj", settings).args(line.split(' ')), "")
    }
}

impl Contender for Jj {
    fn desk(&self) -> &Desk {
        &self.0
    }

    fn name(&self) -> &'static str {
        "jj"
    }

    fn is_watched(&self) -> bool {
        false
    }

    fn history(&self) -> PathBuf {
        self.0.dir.join(".jj")
    }

    fn first_snapshot(&self) -> f64 {
        self.jj("git init --no-colocate");
        self.snapshot()
    }

    fn snapshot(&self) -> f64 {
        time(|| self.jj("util snapshot"))
    }

    fn rewind(&self, edit: &dyn Fn()) -> f64 {
        self.jj("new");
        edit();
        time(|| self.jj("restore"))
    }

    fn fork(&self, into: &Path) -> f64 {
        time(|| self.jj(&format!("workspace add -r @ {}", into.display())))
    }
}
