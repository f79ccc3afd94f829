//! Looking back over 1,000 turns: one timeline of 200 sessions, and the menu and a range in one session.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use ckpt::{Call, Caller, Ckpt, Event, Locations, Running, Writes};
use portable_pty::{CommandBuilder, PtySize, native_pty_system};

use crate::commands::{long_session, replace_lines};
use crate::measure::{self, CKPT, Desk, duration, median, settle, time};
use crate::trees::code;

const TURNS_PER_SESSION: usize = 5;
const FILES: usize = 300;

/// CKPT_BENCH_TURNS sets another number of turns.
pub fn run(scratch: &Path) {
    let turns = std::env::var("CKPT_BENCH_TURNS").map_or(1_000, |turns| turns.parse().unwrap());
    let sessions = turns / TURNS_PER_SESSION;
    let many = many_sessions(&scratch.join("many"), sessions);
    let long = long_session(&scratch.join("long"), turns);
    settle();
    println!("| | First run | Later runs | Target |\n|---|---|---|---|");
    let report = |name: String, target: &str, once: &dyn Fn() -> f64| {
        let first = duration(once());
        println!("| {name} | {first} | {} | {target} |", duration(median((0..11).map(|_| once()))));
    };
    for line in ["log --all", "log --since 3h"] {
        report(format!("`{line}`, {sessions} sessions"), "50 ms", &|| time(|| many.ckpt(line, "")));
    }
    report(format!("the menu's first frame, {turns} turns"), "50 ms", &|| {
        time_until_shown(&long, &["rewind"], &format!("Make change {}", turns - 1))
    });
    report(format!("`show ..`, {turns} turns"), "", &|| time(|| long.ckpt("show ..", "")));
}

/// Each turn edits three files in one call. Every tenth call fails, and each session ends in a commit.
fn many_sessions(root: &Path, sessions: usize) -> Desk {
    let desk = Desk::new(root, None);
    let mut random = fastrand::Rng::with_seed(1);
    let file = |index: usize| desk.dir.join(format!("{index}.js"));
    for index in 0..FILES {
        fs::write(file(index), code(&mut random, 100)).unwrap();
    }
    let git = |line: &str| {
        let identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"];
        measure::run(desk.command("git", identity).args(line.split(' ')), "");
    };
    git("init -q");
    git("add -A");
    let ckpt = Ckpt::open_at(Locations::in_folder(desk.store())).unwrap();
    for session in 0..sessions {
        let caller = Caller::harness(format!("session {session}"), &desk.dir);
        let record = |event| ckpt.record(&caller, event).unwrap();
        for turn in 0..TURNS_PER_SESSION {
            let key = turn.to_string();
            record(Event::Prompt(format!("Make change {turn} of session {session}")));
            record(Event::ToolStart(Call::new(&key, "shell", "make change", Writes::Anything)));
            for _ in 0..3 {
                replace_lines(&file(random.usize(..FILES)), &mut random);
            }
            record(Event::ToolEnd { key, failed: random.u8(..10) == 0 });
            record(Event::TurnEnd(Running::default()));
        }
        record(Event::End);
        git("commit -qam Work");
    }
    desk
}

/// Starts a command in a terminal, and returns the milliseconds until its screen shows `text`.
pub fn time_until_shown(desk: &Desk, arguments: &[&str], text: &str) -> f64 {
    let terminal = native_pty_system().openpty(PtySize::default()).unwrap();
    let mut command = CommandBuilder::new(&*CKPT);
    command.env_clear();
    command.env("HOME", &desk.home);
    command.env("TERM", "xterm");
    command.cwd(&desk.dir);
    command.args(arguments);
    let mut output = terminal.master.try_clone_reader().unwrap();
    let mut screen = vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 0);
    let mut menu = None;
    // A screen that never shows the text waits for keys for ever.
    let (_shown, waiting) = mpsc::channel::<()>();
    let mut keyboard = terminal.master.take_writer().unwrap();
    std::thread::spawn(move || {
        if waiting.recv_timeout(Duration::from_secs(30)) == Err(RecvTimeoutError::Timeout) {
            keyboard.write_all(b"\x03").unwrap();
        }
    });
    let took = time(|| {
        menu = Some(terminal.slave.spawn_command(command).unwrap());
        drop(terminal.slave);
        let mut buffer = [0; 1 << 16];
        while !screen.screen().contents().contains(text) {
            let read = output.read(&mut buffer).unwrap_or(0);
            assert!(read > 0, "it ended on: {}", screen.screen().contents());
            screen.process(&buffer[..read]);
        }
    });
    let mut menu = menu.unwrap();
    menu.kill().unwrap();
    menu.wait().unwrap();
    took
}
