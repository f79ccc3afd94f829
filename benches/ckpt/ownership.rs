//! How often ckpt gives a change the wrong owner, with real editors and real commands, and what observing costs.
//!
//! CKPT_BENCH_CASES sets how many cases each figure has. Linux only. A debug build imitates macOS, with
//! `CKPT_PRETEND=macos cargo test --bench ckpt -- ownership`.

#[path = "../../tests/cli/writers/players.rs"]
mod players;
mod user;

use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use players::Agent;
use serde_json::json;
use user::{Editor, User};

use crate::measure::{duration, median, time};

/// What the agent runs, in turn. NUMBER differs each time, so that each changes something.
const COMMANDS: [&str; 5] = [
    "ls src/*.txt | xargs sed -i 's/version .*/version NUMBER/'",
    "echo 'fn  main( ){println!(\"NUMBER\");}' | dd of=src/main.rs status=none; rustfmt src/main.rs",
    "cd web; npm install --offline --no-audit --no-fund --silent libraryNUMBER@file:../../library",
    "sed -i '/^version/s/0\\..*/0.0.NUMBER\"/' Cargo.toml; cargo check --offline --quiet",
    "for part in 1 2 3; do sleep 0.1; mkdir -p out/NUMBER/$part; seq 500 | split - out/NUMBER/$part/; done
     rm -r out/NUMBER/1; mv out/NUMBER/2 out/NUMBER/two",
];

/// A model takes longer than this to answer.
const THINKING: Duration = Duration::from_millis(400);

/// What the user does during each call.
#[derive(Clone, Copy, PartialEq)]
enum Doing {
    Nothing,
    Typing,
    Saving,
}

struct Bench {
    user: User,
    agent: Agent,
    editors: [Editor; 4],
    random: fastrand::Rng,
    calls: usize,
    /// How long each command took last.
    lengths: [Duration; COMMANDS.len()],
}

pub fn run(scratch: &Path) {
    let cases: usize = std::env::var("CKPT_BENCH_CASES").map_or(200, |text| text.parse().unwrap());
    let user = User::new(scratch);
    let mut bench = Bench {
        editors: user.open_editors(),
        agent: user.agent(),
        user,
        random: fastrand::Rng::with_seed(1),
        calls: 0,
        lengths: Default::default(),
    };
    bench.agent.hook("SessionStart", json!({}));

    println!(
        "| The user | Beside a steady writer | Calls | With an unsure file | Agent's files | Called the user's |"
    );
    println!("|---|---|--:|--:|--:|--:|");
    bench.round(cases, Doing::Nothing, false);
    bench.round(cases, Doing::Typing, false);
    bench.round(cases, Doing::Typing, true);
    // Three saves in four are an editor's.
    let half = (cases * 2).div_ceil(3);
    bench.round(half, Doing::Saving, false);
    bench.round(half, Doing::Saving, true);
    bench.print_saves();
    bench.print_costs(cases);
}

impl Bench {
    /// One turn of `calls` calls.
    fn round(&mut self, calls: usize, doing: Doing, has_neighbour: bool) {
        let _neighbour = has_neighbour.then(|| self.user.neighbour());
        for _ in 0..3 {
            self.agent.hook("Stop", json!({}));
            sleep(THINKING);
            self.agent.prompt();
        }
        let start = self.user.count("SELECT max(id) FROM snapshots");
        (0..calls).for_each(|_| self.call(doing));
        self.agent.hook("Stop", json!({}));

        let agents = format!("FROM file_changes WHERE snapshot_id > {start} AND path NOT LIKE 'mine/%'");
        println!(
            "| {} | {} | {calls} | {} | {} | {} |",
            match doing {
                Doing::Nothing => "waits",
                Doing::Typing => "only types",
                Doing::Saving => "saves",
            },
            if has_neighbour { "yes" } else { "no" },
            self.user.count(&format!("SELECT count(DISTINCT step) {agents} AND source = 'unsure'")),
            self.user.count(&format!("SELECT count(*) {agents}")),
            self.user.count(&format!("SELECT count(*) {agents} AND source = 'user'")),
        );
    }

    /// The user acts at a random point in the command.
    fn call(&mut self, doing: Doing) {
        self.calls += 1;
        let kind = self.calls % COMMANDS.len();
        let call = self.agent.begin(&COMMANDS[kind].replace("NUMBER", &self.calls.to_string()));
        let started = Instant::now();
        sleep(self.lengths[kind].mul_f64(self.random.f64() * 0.9));
        match doing {
            Doing::Nothing => {}
            Doing::Typing => self.editors[1].terminal.press("x\r"),
            Doing::Saving => self.user.save(&mut self.editors[self.calls % 4], self.calls),
        }
        self.agent.wait();
        if doing != Doing::Saving {
            self.lengths[kind] = started.elapsed();
        }
        self.agent.hook("PostToolUse", call);
    }

    fn print_saves(&self) {
        println!("\n| Saved by | Called the user's | Unsure | Taken for the agent's |\n|---|--:|--:|--:|");
        for Editor { name, .. } in &self.editors {
            let [user, unsure, agent] = ["user", "unsure", "agent"].map(|source| {
                self.user.count(&format!(
                    "SELECT count(*) FROM file_changes WHERE path = 'mine/{name}' AND source = '{source}'"
                ))
            });
            println!("| {name} | {user} | {unsure} | {agent} |");
        }
    }

    fn print_costs(&mut self, cases: usize) {
        println!("\n| Cost | |\n|---|--:|");
        self.agent.prompt();
        self.print_share("while commands write", |bench| {
            (0..COMMANDS.len() * 2).for_each(|_| bench.call(Doing::Typing))
        });
        self.print_share("while a command waits", |bench| bench.agent.call("sleep 3"));
        self.agent.hook("Stop", json!({"background_tasks": [{"type": "shell"}]}));
        self.print_share("beside a server", |_| sleep(Duration::from_secs(3)));
        self.agent.hook("Stop", json!({"background_tasks": []}));
        self.print_share("while idle", |_| sleep(Duration::from_secs(3)));

        self.agent.prompt();
        let pairs: Vec<[f64; 2]> =
            (0..cases).map(|_| [true, false].map(|is_on| self.call_time(is_on))).collect();
        let [with, without] = [0, 1].map(|side| median(pairs.iter().map(|pair| pair[side])));
        println!("| A short call with its two hooks | {} |", duration(with));
        println!("| The same with no watcher | {} |", duration(without));
        println!("| Added to a call | {} |", duration(with - without));
    }

    fn print_share(&mut self, when: &str, work: impl FnOnce(&mut Self)) {
        sleep(THINKING);
        let used_before = self.user.watcher_seconds();
        let ms = time(|| work(self));
        let share = (self.user.watcher_seconds() - used_before) * 1000.0 / ms;
        println!("| The watcher {when} | {:.2}% of a core |", share * 100.0);
    }

    fn call_time(&mut self, has_watcher: bool) -> f64 {
        self.user.sh(&format!("ckpt config set capture.watcher {has_watcher}"));
        let mut call = || {
            self.calls += 1;
            self.agent.call(&format!("echo {} > src/notes1.txt", self.calls));
        };
        // The first one after a switch has to catch up.
        call();
        time(call)
    }
}
