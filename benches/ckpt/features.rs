//! Each feature at a usual size and at ten times that, so that a cost which grows faster than the job shows.

mod conversations;
mod places;
mod review;

use std::fs;
use std::path::Path;

use ckpt::{Ckpt, Locations, Request, Session, Way};
use serde_json::{Value, json};

use crate::measure::{self, CKPT, Desk, duration, median, time};

/// What is counted, how many of that are usual, and what sets it up and times it.
type Feature = (&'static str, usize, fn(&mut Scene));

const FEATURES: [Feature; 14] = [
    ("lost files", 200, places::losses),
    ("deleted data files", 200, places::data),
    ("workspaces", 3, places::workspaces),
    ("outside files", 20, places::outside_files),
    ("objects in a deleted .git", 300, places::repository),
    ("turns of three edits", 100, review::ranges),
    ("files in conflict", 50, review::conflicts),
    ("files that both added to", 5, review::appended),
    ("hunks in one file", 100, review::hunks),
    ("MB of Claude Code's transcripts", 5, conversations::outputs),
    ("sessions of 200 requests", 200, conversations::usage),
    ("turns in Copilot CLI", 200, conversations::copilot),
    ("turns in OpenCode", 200, conversations::opencode),
    ("turns in pi", 200, conversations::pi),
];

/// CKPT_BENCH_FEATURE keeps only those whose names hold it.
pub fn run(scratch: &Path) {
    let wanted = std::env::var("CKPT_BENCH_FEATURE").unwrap_or_default();
    println!("| | Usual | Tenfold | Growth |\n|---|--:|--:|--:|");
    for (index, (name, size, play)) in
        FEATURES.into_iter().enumerate().filter(|(_, (name, ..))| name.contains(&wanted))
    {
        let [usual, tenfold] = [size, 10 * size].map(|size| {
            let desk = Desk::new(&scratch.join(format!("{index}-{size}")), None);
            let mut scene =
                Scene { desk, size, random: fastrand::Rng::with_seed(1), calls: 0, rows: Vec::new() };
            play(&mut scene);
            scene.rows
        });
        println!("| **{size} and {} {name}** | | | |", 10 * size);
        for ((what, usual), (_, tenfold)) in usual.into_iter().zip(tenfold) {
            println!("| {what} | {} | {} | {:.1}x |", duration(usual), duration(tenfold), tenfold / usual);
        }
    }
}

/// One feature at one size. Its session is called `bench`.
pub struct Scene {
    desk: Desk,
    size: usize,
    random: fastrand::Rng,
    calls: usize,
    /// What was timed, and its milliseconds.
    rows: Vec<(String, f64)>,
}

impl Scene {
    fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.desk.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.desk.dir.join(path)).unwrap()
    }

    fn sh(&self, script: &str) -> String {
        measure::run(&mut self.desk.command("sh", ["-ec", script]), "")
    }

    /// Returns the milliseconds that recording it takes.
    fn record(&self, mut event: Value) -> f64 {
        event["session"] = "bench".into();
        time(|| self.desk.ckpt("record", event.to_string()))
    }

    fn prompt(&self) -> f64 {
        self.record(json!({"event": "prompt", "text": "Make the change"}))
    }

    fn end_turn(&self) -> f64 {
        self.record(json!({"event": "turn_end"}))
    }

    /// Runs `script` as a call, and returns what its two hooks take.
    fn call(&mut self, script: &str) -> f64 {
        self.calls += 1;
        let id = self.calls.to_string();
        let start = self
            .record(json!({"event": "tool_start", "id": id, "name": "shell", "input": {"command": script}}));
        self.sh(script);
        start + self.record(json!({"event": "tool_end", "id": id}))
    }

    fn note(&mut self, what: impl Into<String>, milliseconds: f64) {
        self.rows.push((what.into(), milliseconds));
    }

    /// Returns the milliseconds of a command, which must print `expected`.
    fn run(&self, line: &str, expected: &str) -> f64 {
        let mut command = self.desk.command(&*CKPT, shlex::split(line).unwrap());
        let mut output = None;
        let took = time(|| output = command.output().ok());
        let output = output.unwrap();
        let printed = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
        assert!(
            output.status.success() && printed.contains(expected),
            "no {expected:?} from {line}:\n{printed}"
        );
        took
    }

    /// Times a command that changes something, or fills a cache.
    fn once(&mut self, line: &str, expected: &str) {
        self.note(format!("`{line}`"), self.run(line, expected));
    }

    /// Times a command that only looks.
    fn look(&mut self, line: &str, expected: &str) {
        self.note(format!("`{line}`"), median((0..3).map(|_| self.run(line, expected))));
    }

    /// Times the library's plan for a way of going back in the session.
    fn plan(&mut self, what: &str, way: impl Fn(Session) -> Way) {
        let ckpt = Ckpt::open_at(Locations::in_folder(self.desk.store())).unwrap();
        let request = Request::new(&self.desk.dir, way(ckpt.session(&self.desk.dir, "bench").unwrap()));
        let took = median((0..3).map(|_| time(|| ckpt.plan(&request).unwrap())));
        self.note(format!("The library's plan for {what}"), took);
    }
}
