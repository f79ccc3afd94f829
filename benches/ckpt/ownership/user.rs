//! An ordinary user with a project, in which real tools have something to do.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::players::{Agent, Terminal, eventually};
use crate::measure::{CKPT, Desk, find, run};

/// Saves each line that it reads as many editors do: to a new file, which then takes the old one's place.
const RENAMING_EDITOR: &str = "
    const fs = require('fs'), path = process.argv[1];
    fs.writeFileSync(process.env.HOME + '/editor-is-ready', '');
    require('readline').createInterface({input: process.stdin}).on('line', line => {
        fs.writeFileSync(path + '.new', fs.readFileSync(path) + line + '\\n', {flush: true});
        fs.renameSync(path + '.new', path);
    });";

/// Rewrites one file and adds to another, 20 times a second.
const NEIGHBOUR: &str = "
    const fs = require('fs');
    setInterval(() => {
        fs.writeFileSync('state', 'x'.repeat(500));
        fs.appendFileSync('log', new Date() + '\\n');
    }, 50);";

const PROJECT: &str = r#"
    mkdir mine src web ../library
    for editor in vim nano renaming shell; do echo start > mine/$editor; done
    for number in 1 2 3 4 5; do echo 'version 0' > src/notes$number.txt; done
    printf 'target\nnode_modules\n' > .gitignore
    printf '[package]\nname = "app"\nversion = "0.0.0"\nedition = "2021"\n' > Cargo.toml
    echo 'fn main() {}' > src/main.rs
    echo '{"name": "web"}' > web/package.json
    echo '{"name": "library", "version": "1.0.0"}' > ../library/package.json
    git init -q
    ln -s /bin/sh ../agent"#;

pub struct User {
    desk: Desk,
    scratch: PathBuf,
    /// Root runs everything under an id that nobody else has, and so is alone on a busy machine.
    id: Option<u32>,
}

/// A program of the user's, which saves one file in `mine/`.
pub struct Editor {
    pub name: &'static str,
    pub terminal: Terminal,
    keys: fn(&str, usize) -> String,
}

impl User {
    pub fn new(scratch: &Path) -> Self {
        for tool in ["vim", "nano", "node", "npm", "cargo", "rustfmt", "git", "setsid", "setpriv"] {
            assert!(find(tool).is_some(), "this benchmark needs {tool}");
        }
        let id = rustix::process::geteuid().is_root().then(|| 61_000 + std::process::id() % 1000);
        let user = Self { desk: Desk::new(scratch, None), scratch: scratch.to_owned(), id };
        let programs = scratch.join("bin");
        fs::create_dir(&programs).unwrap();
        fs::copy(&*CKPT, programs.join("ckpt")).unwrap();
        if let Some(id) = id {
            run(Command::new("chown").args(["-R", &format!("{id}:{id}")]).arg(scratch), "");
        }
        // That user may not be able to reach the toolchain where it is.
        let toolchain = run(Command::new("rustc").args(["--print", "sysroot"]), "");
        let copy = "mkdir rust; cp -al \"$0/bin\" \"$0/lib\" rust || cp -af \"$0/bin\" \"$0/lib\" rust";
        run(Command::new("sh").args(["-c", copy, toolchain.trim()]).current_dir(scratch), "");
        user.sh(PROJECT);
        user
    }

    fn command(&self, program: impl AsRef<OsStr>, args: &[&str]) -> Command {
        let mut command = self.desk.command("setpriv", [""; 0]);
        if let Some(id) = self.id {
            command.args([&format!("--reuid={id}"), &format!("--regid={id}"), "--clear-groups"]);
        }
        let node = find("node").unwrap().with_file_name("");
        let path =
            [self.scratch.join("bin"), self.scratch.join("rust/bin"), "/usr/bin".into(), "/bin".into(), node];
        command.arg(program).args(args).env("PATH", std::env::join_paths(path).unwrap());
        command.envs(std::env::var_os("CKPT_PRETEND").map(|condition| ("CKPT_PRETEND", condition)));
        command
    }

    pub fn sh(&self, script: &str) -> String {
        run(&mut self.command("sh", &["-ec", script]), "")
    }

    /// The one number that a query gives.
    pub fn count(&self, sql: &str) -> u64 {
        let query = format!("SELECT ({sql}) AS number");
        let rows: Value =
            serde_json::from_str(&run(&mut self.command("ckpt", &["--json", "sql", &query]), "")).unwrap();
        rows[0]["number"].as_u64().unwrap()
    }

    pub fn agent(&self) -> Agent {
        Agent::start("claude", self.command(self.scratch.join("agent"), &[]), self.desk.dir.clone())
    }

    pub fn neighbour(&self) -> Terminal {
        Terminal::open(self.command("node", &["-e", NEIGHBOUR]).current_dir(&self.desk.home))
    }

    /// Three editors, and then a second shell.
    pub fn open_editors(&self) -> [Editor; 4] {
        let vim = self.command("vim", &["-u", "NONE", "-N", "mine/vim"]);
        let nano = self.command("nano", &["--ignorercfiles", "mine/nano"]);
        // Like a desktop's programs, this one is not started in the project.
        let file = self.desk.dir.join("mine/renaming");
        let mut renaming = self.command("node", &["-e", RENAMING_EDITOR, file.to_str().unwrap()]);
        renaming.current_dir(&self.desk.home);
        let in_shell = |word: &str, turn: usize| match turn % 3 {
            0 => format!("echo {word} >> mine/shell\r"),
            1 => format!("sed -i '1s/.*/{word}/' mine/shell\r"),
            _ => format!("echo {word} > ~/draft; cp ~/draft mine/shell\r"),
        };
        let editors = [
            Editor {
                name: "vim",
                terminal: Terminal::open(&vim),
                keys: |word, _| format!("o{word}\x1b:w\r"),
            },
            Editor { name: "nano", terminal: Terminal::open(&nano), keys: |word, _| format!("{word}\r\x13") },
            Editor {
                name: "renaming",
                terminal: Terminal::open(&renaming),
                keys: |word, _| format!("{word}\r"),
            },
            Editor {
                name: "shell",
                terminal: Terminal::open(&self.command("bash", &["--norc"])),
                keys: in_shell,
            },
        ];
        for sign in ["mine/.vim.swp", "../home/editor-is-ready"] {
            eventually(sign, || self.desk.dir.join(sign).exists());
        }
        editors
    }

    /// Adds a word to the editor's file, and waits until that is saved.
    pub fn save(&self, editor: &mut Editor, turn: usize) {
        let word = format!("saved{turn}times");
        editor.terminal.press(&(editor.keys)(&word, turn));
        let path = self.desk.dir.join("mine").join(editor.name);
        eventually(editor.name, || fs::read_to_string(&path).is_ok_and(|text| text.contains(&word)));
    }

    /// The seconds of processor time that the project's watcher has used.
    pub fn watcher_seconds(&self) -> f64 {
        let line = format!("background\0observe\0{}\0", self.desk.dir.display());
        let mut processes = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().path());
        let is_watcher = |process: &PathBuf| {
            fs::read_to_string(process.join("cmdline")).is_ok_and(|found| found.ends_with(&line))
        };
        let times = fs::read_to_string(processes.find(is_watcher).unwrap().join("schedstat")).unwrap();
        times.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9
    }
}
