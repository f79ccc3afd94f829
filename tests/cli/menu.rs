//! The menus, in a pseudo-terminal whose screen is emulated.

mod choosing;
mod questions;

use std::io::{Read, Write};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize, native_pty_system};
use serde_json::json;

use crate::claude::Claude;
use crate::support::Project;

const UP: &str = "\x1b[A";
const DOWN: &str = "\x1b[B";
const RIGHT: &str = "\x1b[C";
const ESC: &str = "\x1b";

struct Terminal {
    pty: Box<dyn MasterPty + Send>,
    child: Box<dyn Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    output: Receiver<Vec<u8>>,
    screen: vt100::Parser,
}

impl Terminal {
    /// Runs a shell line at 80 by 24.
    fn open(project: &Project, line: &str) -> Self {
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let mut command = CommandBuilder::new("/bin/sh");
        command.env_clear();
        project.program("sh").get_envs().for_each(|(name, value)| command.env(name, value.unwrap()));
        command.args(["-c", &format!("export TERM=xterm; {line}; echo \"[exit $?]\"")]);
        command.cwd(&project.dir);
        let child = pair.slave.spawn_command(command).unwrap();
        let ((send, output), mut reader) = (mpsc::channel(), pair.master.try_clone_reader().unwrap());
        std::thread::spawn(move || {
            let mut buffer = [0; 1 << 16];
            while reader
                .read(&mut buffer)
                .is_ok_and(|read| read > 0 && send.send(buffer[..read].to_vec()).is_ok())
            {}
        });
        Self {
            keys: pair.master.take_writer().unwrap(),
            pty: pair.master,
            child,
            output,
            screen: vt100::Parser::new(24.try_into().unwrap(), 80.try_into().unwrap(), 0),
        }
    }

    /// Types `keys`, and returns the screen once it shows `words` and its frame is whole.
    #[track_caller]
    fn expect(&mut self, keys: &str, words: &str) -> String {
        self.keys.write_all(keys.as_bytes()).unwrap();
        loop {
            let text = self
                .screen
                .screen()
                .rows(0, self.screen.screen().size().1.get())
                .collect::<Vec<_>>()
                .join("\n");
            let patience = Duration::from_millis(if text.contains(words) { 100 } else { 60_000 });
            match self.output.recv_timeout(patience) {
                Ok(bytes) => self.screen.process(&bytes),
                Err(_) if text.contains(words) => return text,
                Err(_) => panic!("no {words:?} on the screen:\n{text}"),
            }
        }
    }

    fn resize(&mut self, rows: u16, cols: u16) {
        self.screen.screen_mut().set_size(rows.try_into().unwrap(), cols.try_into().unwrap());
        self.pty.resize(PtySize { rows, cols, ..PtySize::default() }).unwrap();
    }

    /// All that is shown in reverse video.
    fn marked_words(&self) -> String {
        let screen = self.screen.screen();
        let cells = (0..24).flat_map(|row| (0..80).map(move |column| screen.cell(row, column).unwrap()));
        cells.filter(|cell| cell.inverse()).map(|cell| cell.contents()).collect()
    }

    fn has_colour(&self) -> bool {
        let screen = self.screen.screen();
        (0..24).any(|row| {
            (0..80).any(|column| screen.cell(row, column).unwrap().fgcolor() != vt100::Color::Default)
        })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

fn history() -> Project {
    let project = Project::new();
    project.sh("mkdir docs; for n in 1 2 3 4 5; do echo $n > docs/$n; done; seq 9 > list");
    project.turn("s", "Add a parser", "echo 'fn parse() {}' > parser.rs");
    project.turn("s", "修复登录页面的错误，并且添加更多的测试用例 🎉🎉", "rm -r docs; sed -i s/2/two/ list");
    project.turn("s", &format!("Two\nlines \x1b[31m{}", "and a long tail ".repeat(40)), "true");
    project.write("mine.txt", "by hand\n");
    project
        .db()
        .execute_batch(
            "UPDATE checkpoints SET created_at = strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '-150 minutes')",
        )
        .unwrap();
    project
}

/// Without the first line, which holds the session's id and the folder.
fn body(screen: &str) -> &str {
    screen.split_once('\n').unwrap().1
}

#[test]
fn the_screens_look_right() {
    let project = history();
    let mut menu = Terminal::open(&project, "ckpt rewind");
    assert!(menu.expect("", "5 files").contains("❯ 2"), "it opens on the last turn that changed a file");
    insta::assert_snapshot!("latest", body(&menu.expect(DOWN, "No file would change")));
    assert!(menu.has_colour());
    insta::assert_snapshot!("steps", body(&menu.expect(&format!("{UP}{RIGHT}"), "5 files")));
    insta::assert_snapshot!("actions", body(&menu.expect("\r4", "give way")));
    menu.expect(ESC, "Go back to");
    menu.resize(20, 50);
    insta::assert_snapshot!("narrow", body(&menu.expect("", "╯\n╭ Preview")));
    menu.resize(2, 3);
    menu.resize(24, 80);
    menu.expect("", "╮╭ Preview");

    let mut plain = Terminal::open(&project, "NO_COLOR=1 ckpt rewind");
    plain.expect("", "5 files");
    assert!(!plain.has_colour());
}

#[test]
fn neither_escape_nor_any_number_of_enters_changes_anything() {
    let project = history();
    let before = (project.tree(), project.conversation("s"));
    let mut menu = Terminal::open(&project, "ckpt rewind; stty -a | grep -c ' icanon'");
    menu.expect("", "Preview");
    menu.expect(ESC, "1\n[exit 0]");

    let mut menu = Terminal::open(&project, "ckpt rewind --yes");
    menu.expect("", "Preview");
    menu.expect(&format!("{UP}\r\r\r"), "Go ahead?");
    menu.expect("\r", "nothing was changed");
    assert_eq!((project.tree(), project.conversation("s")), before);
}

#[test]
fn a_filtered_prompt_is_restored_while_no_read_is_held_open() {
    let project = history();
    let mut menu = Terminal::open(&project, "ckpt rewind");
    menu.expect("", "Preview");
    assert!(!menu.expect("登录", "5 files").contains("Add a parser"));
    let is_blocked: bool =
        project.db().query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get(0)).unwrap();
    assert!(!is_blocked);
    menu.expect("\r3\r", "Go ahead?");
    menu.expect("y\r", "[exit 0]");
    assert!(project.exists("docs/1") && project.exists("mine.txt"));
    assert_eq!(project.conversation("s").len(), 6);
}

#[test]
fn abandoned_prompts_and_other_sessions_are_a_key_away() {
    let project = history();
    project.ckpt("rewind 2 --yes").ok();
    project.turn("t", "In another session", "true");
    let mut menu = Terminal::open(&project, "ckpt rewind");
    menu.expect("", "In another session");
    menu.expect("\t", "Choose a session");
    assert!(!menu.expect(&format!("{DOWN}\r"), "Go back to").contains("修复"));
    menu.expect("\x01", "(before rewind 2)");
}

#[test]
fn a_plan_that_changes_while_it_is_read_is_shown_again() {
    let project = history();
    let mut terminal = Terminal::open(&project, "ckpt rewind 2");
    terminal.expect("", "Go ahead?");
    project.sh("sed -i s/8/eight/ list");
    terminal.expect("y\r", "merged");
    assert!(!project.exists("docs"));
    terminal.expect("y\r", "[exit 0]");
    assert_eq!(project.read("list"), "1\n2\n3\n4\n5\n6\n7\neight\n9\n");
}

#[test]
fn a_terminal_is_asked_about_unsure_changes() {
    let project = Project::new();
    project.prompt("s", "one");
    project.record(&[json!({"event": "tool_start", "session": "s", "id": "cut", "name": "shell"})]);
    project.write("either", "");
    let mut terminal = Terminal::open(&project, "ckpt rewind 1");
    terminal.expect("", "Take back the unsure changes too?");
    terminal.expect("y\r", "Go ahead?");
    terminal.expect("y\r", "[exit 0]");
    assert!(!project.exists("either"));
}

#[test]
fn resume_offers_a_choice_between_likely_sessions() {
    let project = Project::new();
    let (older, newer) = (Claude::new(&project), Claude::new(&project));
    older.turn("one", "true");
    newer.turn("two", "true");
    let mut menu = Terminal::open(&project, "ckpt resume --no-launch");
    menu.expect("", "Choose a session");
    menu.expect(&format!("{DOWN}\r"), &format!("claude --resume {}", older.key));
}

#[test]
fn without_a_terminal_it_prints_the_list_and_how_to_choose() {
    history().ckpt("rewind").fails("ckpt rewind N --yes").says("Add a parser");
}
