//! What all fuzzers share: the loop, and the mutations. The tests of the binary include this file too.
//!
//! A fuzzer tries a few fixed inputs, or with `CKPT_FUZZ_SECONDS` random ones for that long. Each input
//! follows from a seed of its own, and `CKPT_FUZZ_SEED` sets the first.

#![allow(dead_code, reason = "neither the library's tests nor the binary's use all of it")]

use std::io::Write;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, io, process, thread};

use fastrand::Rng;
use serde_json::{Value, json};

/// An input that takes this long, even on a busy machine, has made a parser hang.
const HANG_TIME: Duration = Duration::from_secs(60);

/// What has a meaning to some parser, or is hard on any.
const PIECES: &[&str] = &[
    "\0", "\n", "\r\n", "\r", "\t", " ", "\"", "'", "`", "\\", "\\x", "\\u", "\\ud83d", "/", "..", ".", "@",
    "*", "?", "[", "]", "{", "}", "(", ")", "<", ">", "$", "|", "&", ";", ",", ":", "=", "#", "!", "-", "+",
    "~", "%", "é", "e\u{301}", "İ", "ß", "界", "🔑", "…", "\u{feff}", "\u{202e}", "\u{a0}", "\x1b[2J",
];

const NUMBERS: &[&str] = &[
    "0",
    "-1",
    "255",
    "65536",
    "2147483648",
    "4294967295",
    "4294967296",
    "9223372036854775807",
    "18446744073709551615",
    "99999999999999999999",
    "1e308",
    "0.000000001",
];

fn number_in(variable: &str) -> Option<u64> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} must be a whole number")))
}

/// Unlike `eprintln!`, this shows even if the test passes.
fn say(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Has `check` make up and check one input after another: `count` of them, unless a time is set.
pub fn run(name: &str, count: u64, mut check: impl FnMut(&mut Mutator)) {
    let time = number_in("CKPT_FUZZ_SECONDS").map(Duration::from_secs);
    let first =
        number_in("CKPT_FUZZ_SEED").unwrap_or(if time.is_some() { fastrand::u64(..1 << 48) } else { 0 });
    if time.is_some() {
        say(&format!("fuzzing {name} from seed {first}"));
    }
    let (started, watched) = mpsc::channel();
    let hung = format!("fuzzing {name} hung; CKPT_FUZZ_SEED=");
    thread::spawn(move || {
        let mut current = first;
        loop {
            match watched.recv_timeout(HANG_TIME) {
                Ok(seed) => current = seed,
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    say(&format!("{hung}{current} replays it"));
                    process::exit(1);
                }
            }
        }
    });

    let start = Instant::now();
    let mut done = 0;
    while time.map_or(done < count, |time| start.elapsed() < time) {
        let seed = first + done;
        started.send(seed).unwrap();
        let mut mutator = Mutator { random: Rng::with_seed(seed), made: Vec::new() };
        if panic::catch_unwind(AssertUnwindSafe(|| check(&mut mutator))).is_err() {
            panic!(
                "fuzzing {name} failed; CKPT_FUZZ_SEED={seed} replays it. It made:\n{}",
                mutator.describe()
            );
        }
        done += 1;
    }
    if time.is_some() {
        say(&format!("fuzzed {name}: {done} inputs"));
    }
}

/// Runs the calling test's `body` in a process with no environment but an empty home, since the code
/// under test looks there.
#[cfg(unix)]
pub fn in_empty_home<Body: FnOnce()>(body: Body) {
    const MARK: &str = "CKPT_FUZZ_HAS_EMPTY_HOME";
    if env::var_os(MARK).is_some() {
        return body();
    }
    let (_crate, test) = std::any::type_name::<Body>().split_once("::").unwrap();
    let home = tempfile::tempdir().unwrap();
    let output = process::Command::new(env::current_exe().unwrap())
        .args(["--exact", test.trim_end_matches("::{{closure}}")])
        .env_clear()
        .envs(env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"CKPT_FUZZ_")))
        .envs([(MARK, home.path()), ("HOME", home.path()), ("TMPDIR", home.path())])
        .stderr(process::Stdio::inherit())
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains(" 1 passed"), "{}: {report}", output.status);
}

/// The values of a text in JSON Lines.
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Makes inputs out of valid ones.
pub struct Mutator {
    pub random: Rng,
    /// To show on failure.
    made: Vec<Vec<u8>>,
}

impl Mutator {
    pub fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.random.usize(..items.len())]
    }

    /// `valid` with up to four changes.
    pub fn bytes(&mut self, valid: impl AsRef<[u8]>) -> Vec<u8> {
        let mut bytes = valid.as_ref().to_vec();
        for _ in 0..self.random.usize(..=4) {
            self.change(&mut bytes);
        }
        self.noted(bytes)
    }

    /// One of `valid`, sometimes with the end of another, and changed.
    pub fn text(&mut self, valid: &[&str]) -> String {
        let mut bytes = self.pick(valid).as_bytes().to_vec();
        if self.random.u8(..4) == 0 {
            let other = self.pick(valid).as_bytes();
            bytes.extend(&other[self.random.usize(..=other.len())..]);
        }
        String::from_utf8_lossy_owned(self.bytes(bytes))
    }

    /// Like [`Self::bytes`], but mostly in a way that moves nothing, and often in the first `header` bytes.
    pub fn binary(&mut self, valid: &[u8], header: usize) -> Vec<u8> {
        if self.random.u8(..4) == 0 || valid.is_empty() {
            return self.bytes(valid);
        }
        let mut bytes = valid.to_vec();
        for _ in 0..self.random.usize(1..4) {
            let reach = if self.random.bool() { header.clamp(1, bytes.len()) } else { bytes.len() };
            let at = self.random.usize(..reach);
            let length = self.random.usize(1..=4).min(bytes.len() - at);
            let any = self.random.u8(..);
            bytes[at..at + length].fill(*self.pick(&[0, 1, 0x7f, 0x80, 0xff, any]));
        }
        self.noted(bytes)
    }

    /// JSON Lines in which some values have changed, or the order of lines, and at times a few bytes.
    pub fn json(&mut self, valid: &[Value]) -> Vec<u8> {
        let mut lines = valid.to_vec();
        for _ in 0..self.random.usize(1..=lines.len().clamp(2, 8)) {
            let (one, other) = (self.random.usize(..lines.len()), self.random.usize(..lines.len()));
            match self.random.u8(..6) {
                0 => lines.swap(one, other),
                1 => lines[one] = lines[other].clone(),
                _ => self.change_value(&mut lines[one], valid),
            }
        }
        let bytes = lines.iter().map(|line| format!("{line}\n")).collect::<String>().into_bytes();
        if self.random.u8(..3) == 0 { self.bytes(bytes) } else { self.noted(bytes) }
    }

    fn change(&mut self, bytes: &mut Vec<u8>) {
        let at = self.random.usize(..=bytes.len());
        let longest = *self.pick(&[1, 8, 64]);
        let end = (at + self.random.usize(1..=longest)).min(bytes.len());
        let (range, new) = match self.random.u8(..16) {
            0..=5 => (at..at, self.pick(PIECES).as_bytes().to_vec()),
            6 | 7 => (at..end, Vec::new()),
            8 => (at..end, vec![self.random.u8(..)]),
            9 => (at..at, self.random.char(..).to_string().into()),
            10 | 11 => {
                let to = self.random.usize(..=bytes.len());
                (to..to, bytes[at..end].to_vec())
            }
            12 => (at..at, bytes[at..end].repeat(*self.pick(&[2, 2, 5, 40, 300]))),
            13 => (at..bytes.len(), Vec::new()),
            _ => {
                let start = bytes[at..].iter().position(u8::is_ascii_digit).map_or(at, |found| at + found);
                let digits = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
                (start..start + digits, self.pick(NUMBERS).as_bytes().to_vec())
            }
        };
        bytes.splice(range, new);
    }

    /// Changes one value at any depth, removes it, or replaces it by an awkward one or one from `others`.
    fn change_value(&mut self, value: &mut Value, others: &[Value]) {
        let goes_deeper = self.random.u8(..10) > 0;
        match value {
            Value::Object(fields) if goes_deeper && !fields.is_empty() => {
                let name = self.random.choice(fields.keys()).unwrap().clone();
                if self.random.u8(..8) == 0 {
                    fields.shift_remove(&name);
                } else {
                    self.change_value(&mut fields[&name], others);
                }
            }
            Value::Array(items) if goes_deeper && !items.is_empty() => {
                let index = self.random.usize(..items.len());
                self.change_value(&mut items[index], others);
            }
            Value::String(text) if self.random.bool() => {
                let mut bytes = text.clone().into_bytes();
                self.change(&mut bytes);
                *text = String::from_utf8_lossy_owned(bytes);
            }
            _ if self.random.bool() => {
                let other = self.pick(others);
                let part = other.as_object().and_then(|fields| self.random.choice(fields.values()));
                *value = part.unwrap_or(other).clone();
            }
            _ => {
                let awkward = json!([
                    null, true, 0, -1, u32::MAX, i64::MAX, i64::MIN, u64::MAX, 1e300, "", "\0", "../..",
                    "界".repeat(700), [], [[null]], {}, {"type": 1}
                ]);
                *value = self.pick(awkward.as_array().unwrap()).clone();
            }
        }
    }

    fn noted(&mut self, bytes: Vec<u8>) -> Vec<u8> {
        self.made.push(bytes.clone());
        bytes
    }

    fn describe(&self) -> String {
        let shown = |bytes: &Vec<u8>| format!("  {}\n", bytes[..bytes.len().min(2000)].escape_ascii());
        self.made.iter().map(shown).collect()
    }
}
