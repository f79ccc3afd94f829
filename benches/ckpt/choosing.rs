//! The steps of a bisect beside `git checkout`, and `pick` beside `git cherry-pick -n`, after 1,000 turns.

use std::fmt::Write;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use serde_json::json;

use crate::contenders::{Contender, Git};
use crate::measure::{CKPT, Desk, duration, median, settle, time};

const EDITED_PER_TURN: usize = 3;
const PICKED_FILES: usize = 10;
const BISECT_ROUNDS: usize = 3;
const PICK_ROUNDS: usize = 21;

/// The bisect looks for the turn that makes this file.
const BUG: &str = "bug";

/// One history, kept by both. git has the state after turn N in the branch `turnN`.
struct Rivals {
    desk: Desk,
    git: Git,
    files: Vec<String>,
    random: fastrand::Rng,
    turns: usize,
}

/// A move from the state after one turn to that after another.
struct Move {
    from: usize,
    to: usize,
    ms: f64,
}

/// CKPT_BENCH_TURNS sets another number of turns.
pub fn run(tree: &Path, scratch: &Path) {
    let turns: usize = std::env::var("CKPT_BENCH_TURNS").map_or(1_000, |turns| turns.parse().unwrap());
    let git = Git { desk: Desk::new(&scratch.join("git"), Some(tree)), monitor: true };
    git.first_snapshot();
    git.warm_up();
    git.git("branch turn0", "");
    let mut rivals = Rivals {
        desk: Desk::new(&scratch.join("ckpt"), Some(tree)),
        files: git.git("ls-files *.py", "").lines().map(String::from).collect(),
        git,
        random: fastrand::Rng::with_seed(1),
        turns: 0,
    };
    let mut commits = String::new();
    for turn in 1..=turns {
        let mut edited = rivals.some_files(EDITED_PER_TURN);
        if turn == turns * 2 / 3 {
            edited.push(BUG.into());
        }
        commits += &rivals.turn(&edited, turn - 1);
    }
    rivals.git.git("fast-import --quiet", &commits);
    rivals.git.git(&format!("checkout -q turn{turns}"), "");

    println!("| | Files | git | ckpt |\n|---|--:|--:|--:|");
    rivals.compare_bisect();
    rivals.compare_pick();
}

impl Rivals {
    fn some_files(&mut self, count: usize) -> Vec<String> {
        self.random.choose_multiple(self.files.iter().cloned(), count)
    }

    /// Records a turn that adds a line to each file. Returns it as a commit for `git fast-import`.
    fn turn(&mut self, files: &[String], parent: usize) -> String {
        self.turns += 1;
        let turn = self.turns;
        let record = |event: &str| {
            let event = json!({"event": event, "session": "bench", "text": "Make the change"});
            self.desk.ckpt("record", event.to_string());
        };
        let mut commit = format!(
            "commit refs/heads/turn{turn}\ncommitter bench <bench@example.invalid> {turn} +0000\ndata 0\n\
             from refs/heads/turn{parent}\n"
        );
        record("prompt");
        for file in files {
            let path = self.desk.dir.join(file);
            let text = fs::read_to_string(&path).unwrap_or_default() + &format!("# edit {turn}\n");
            fs::write(path, &text).unwrap();
            writeln!(commit, "M 644 inline {file}\ndata {}\n{text}", text.len()).unwrap();
        }
        record("turn_end");
        commit
    }

    fn compare_bisect(&self) {
        let mut rounds: Vec<Vec<(Move, f64)>> = Vec::new();
        for _ in 0..BISECT_ROUNDS {
            settle();
            let steps = self.bisect();
            settle();
            let checkout = |turn: usize| time(|| self.git.git(&format!("checkout -q turn{turn}"), ""));
            let git_times: Vec<f64> = steps.iter().map(|step| checkout(step.to)).collect();
            checkout(self.turns);
            rounds.push(steps.into_iter().zip(git_times).collect());
        }
        for (index, (Move { from, to, .. }, _)) in rounds[0].iter().enumerate() {
            let files = self.git.git(&format!("diff --name-only turn{from} turn{to}"), "").lines().count();
            let times: Vec<[f64; 2]> =
                rounds.iter().map(|round| [round[index].1, round[index].0.ms]).collect();
            print_row(&format!("A bisect step from turn {from} to {to}"), &files.to_string(), &times);
        }
        let times: Vec<[f64; 2]> = rounds.iter().flatten().map(|(step, git)| [*git, step.ms]).collect();
        print_row("The median step", "", &times);
    }

    /// Runs a bisect. A step lasts from the line with one run's verdict to the line that begins the next.
    fn bisect(&self) -> Vec<Move> {
        let mut command = self.desk.command(&*CKPT, ["bisect", "--yes", "--", "test", "!", "-e", BUG]);
        let mut child =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let mut steps = Vec::new();
        let mut from = self.turns;
        let mut last_line_at = Instant::now();
        let mut said = String::new();
        for line in BufReader::new(child.stderr.take().unwrap()).lines() {
            let line = line.unwrap();
            if let Some(to) = turn_tried_in(&line) {
                steps.push(Move { from, to, ms: last_line_at.elapsed().as_secs_f64() * 1000.0 });
                from = to;
            }
            last_line_at = Instant::now();
            writeln!(said, "{line}").unwrap();
        }
        let names_the_culprit = said.contains(&format!("@{}`", self.turns * 2 / 3));
        assert!(child.wait().unwrap().success() && names_the_culprit, "{said}");
        steps
    }

    /// Each round picks a turn that a rewind has taken back, and then takes it back again.
    fn compare_pick(&mut self) {
        let present = self.turns;
        let mut times = Vec::new();
        for _ in 0..PICK_ROUNDS {
            let files = self.some_files(PICKED_FILES);
            let commit = self.turn(&files, present);
            self.git.git("fast-import --quiet", &commit);
            self.desk.ckpt("rewind last --code --yes", "");
            settle();
            let git = time(|| self.git.git(&format!("cherry-pick -n turn{}", self.turns), ""));
            settle();
            let ckpt = time(|| self.desk.ckpt("pick last --yes", ""));
            times.push([git, ckpt]);
            for file in &files {
                let [ours, gits] =
                    [&self.desk, &self.git.desk].map(|desk| fs::read(desk.dir.join(file)).unwrap());
                assert!(ours == gits, "ckpt and git differ on {file}");
            }
            self.git.git("reset -q --hard", "");
            self.desk.ckpt("undo --yes", "");
        }
        print_row("`pick`", &PICKED_FILES.to_string(), &times);
    }
}

/// Reads a line such as "Run 3: after turn 500".
fn turn_tried_in(line: &str) -> Option<usize> {
    let (_, label) = line.strip_prefix("Run ")?.split_once(": ")?;
    if label.starts_with("at checkpoint") {
        return Some(0);
    }
    label.strip_prefix("after turn ")?.split(' ').next()?.parse().ok()
}

/// `times` has git's and ckpt's in each round.
fn print_row(job: &str, files: &str, times: &[[f64; 2]]) {
    let [git, ckpt] = [0, 1].map(|side| duration(median(times.iter().map(|pair| pair[side]))));
    let ratio = median(times.iter().map(|[git, ckpt]| git / ckpt));
    println!("| {job} | {files} | {git} | {ckpt} ({ratio:.1}x) |");
}
