//! A stand-in for an agent's process, and programs in terminals. The benchmark uses them too.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use portable_pty::{CommandBuilder, MasterPty, PtySize, native_pty_system};
use serde_json::{Value, json};

/// Waits for another process. Only a failing test waits long.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// A process that runs hooks and commands as its children, as an agent does.
pub struct Agent {
    name: &'static str,
    dir: PathBuf,
    shell: Child,
    replies: BufReader<ChildStdout>,
    calls: u32,
}

impl Agent {
    /// `shell` starts sh in `dir`, under a name that ckpt does not know for a shell's.
    pub fn start(name: &'static str, mut shell: Command, dir: PathBuf) -> Self {
        let mut shell = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(shell.stdout.take().unwrap());
        Self { name, dir, shell, replies, calls: 0 }
    }

    fn send(&mut self, line: &str) {
        writeln!(self.shell.stdin.as_ref().unwrap(), "{line} >/dev/null; echo $?").unwrap();
    }

    /// Waits for the command that was launched last, which must succeed.
    #[track_caller]
    pub fn wait(&mut self) {
        let mut code = String::new();
        self.replies.read_line(&mut code).unwrap();
        assert_eq!(code, "0\n", "the agent's command failed");
    }

    /// Has the process itself run `line`, and waits for that.
    #[track_caller]
    pub fn run_itself(&mut self, line: &str) {
        self.send(line);
        self.wait();
    }

    pub fn hook(&mut self, event: &str, mut payload: Value) {
        payload["hook_event_name"] = json!(event);
        payload["session_id"] = json!(format!("session-{}", self.shell.id()));
        payload["cwd"] = json!(self.dir);
        let input = payload.to_string();
        let input = shlex::try_quote(&input).unwrap();
        self.run_itself(&format!("printf %s {input} | CLAUDE_PID=$$ ckpt hook {}", self.name));
    }

    pub fn prompt(&mut self) {
        self.hook("UserPromptSubmit", json!({"prompt": "work"}));
    }

    /// Reports the start of a call, and returns what reports its end.
    pub fn announce(&mut self, tool: &str, input: Value) -> Value {
        self.calls += 1;
        let call = json!({"tool_name": tool, "tool_use_id": self.calls.to_string(), "tool_input": input});
        self.hook("PreToolUse", call.clone());
        call
    }

    /// Starts `script` in a session of its own, and does not wait.
    pub fn launch(&mut self, script: &str) {
        self.send(&format!("setsid --wait sh -ec {} </dev/null", shlex::try_quote(script).unwrap()));
    }

    /// Reports a shell call and launches it.
    pub fn begin(&mut self, script: &str) -> Value {
        let call = self.announce("Bash", json!({"command": script}));
        self.launch(script);
        call
    }

    /// Waits for the command, and reports the end of its call.
    #[track_caller]
    pub fn finish(&mut self, call: Value) {
        self.wait();
        self.hook("PostToolUse", call);
    }

    #[track_caller]
    pub fn call(&mut self, script: &str) {
        let call = self.begin(script);
        self.finish(call);
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.shell.kill();
        let _ = self.shell.wait();
    }
}

/// A program in a terminal whose screen nobody reads.
pub struct Terminal {
    child: Box<dyn portable_pty::Child + Send + Sync>,
    keys: Box<dyn Write + Send>,
    _pty: Box<dyn MasterPty + Send>,
}

impl Terminal {
    pub fn open(command: &Command) -> Self {
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.cwd(command.get_current_dir().unwrap());
        builder.env_clear();
        builder.env("TERM", "vt100");
        for (name, value) in command.get_envs() {
            builder.env(name, value.unwrap());
        }
        let pair = native_pty_system().openpty(PtySize::default()).unwrap();
        let child = pair.slave.spawn_command(builder).unwrap();
        let mut screen = pair.master.try_clone_reader().unwrap();
        std::thread::spawn(move || io::copy(&mut screen, &mut io::sink()));
        Self { child, keys: pair.master.take_writer().unwrap(), _pty: pair.master }
    }

    pub fn press(&mut self, keys: &str) {
        self.keys.write_all(keys.as_bytes()).unwrap();
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
