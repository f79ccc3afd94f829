//! Importing transcripts beside one pass of jq, and a hook's cost as its transcript grows.
//!
//! The transcripts are generated in Claude Code's format. Like real ones they are mostly tool
//! output, which each line holds twice.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use serde_json::{Value, json};

use crate::measure::{
    CKPT, Desk, disk_megabytes, duration, median, peak_megabytes, run as run_command, settle, time,
};
use crate::trees::code;

struct Writer {
    file: BufWriter<File>,
    parent: Option<String>,
    bytes: usize,
}

impl Writer {
    fn open(path: &Path) -> Self {
        Self {
            file: BufWriter::new(File::options().create(true).append(true).open(path).unwrap()),
            parent: None,
            bytes: 0,
        }
    }

    fn line(&mut self, role: &str, content: Value, mut line: Value) {
        let uuid = uuid::Uuid::new_v4().to_string();
        if let Some(parent) = self.parent.replace(uuid.clone()) {
            line["parentUuid"] = parent.into();
        }
        let message = json!({"id": format!("msg_{uuid}"), "role": role, "content": content, "usage": {"input_tokens": self.bytes % 9000, "output_tokens": 80}});
        let fields = json!({"type": role, "uuid": uuid, "message": message, "isSidechain": false, "cwd": "/home/dev/app", "version": "2.1.0", "timestamp": "2026-01-01T00:00:00.000Z"});
        line.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let text = format!("{line}\n");
        self.bytes += text.len();
        self.file.write_all(text.as_bytes()).unwrap();
    }

    fn short_turn(&mut self, turn: &str, prompt: &str) {
        self.line("user", prompt.into(), json!({"promptId": turn, "origin": {"kind": "human"}}));
        self.line("assistant", json!([{"type": "text", "text": "I will look at how the handler parses its requests, and then change it."}]), json!({}));
    }
}

pub fn append_short_turn(path: &Path, turn: &str, prompt: &str) {
    Writer::open(path).short_turn(turn, prompt);
}

fn generate(path: &Path, bytes: usize, random: &mut fastrand::Rng) {
    let mut writer = Writer::open(path);
    while writer.bytes < bytes {
        writer.short_turn(&random.u64(..).to_string(), &format!("Please fix {}", code(random, 2)));
        for _ in 0..random.usize(2..14) {
            let (id, lines) = (format!("toolu_{:x}", random.u128(..)), random.usize(1..130));
            let output = code(random, lines);
            writer.line("assistant", json!([{"type": "tool_use", "id": id, "name": "Bash", "input": {"command": format!("cat src/file{lines}.js")}}]), json!({}));
            writer.line(
                "user",
                json!([{"type": "tool_result", "tool_use_id": id, "content": output}]),
                json!({"toolUseResult": {"stdout": output}}),
            );
        }
    }
}

pub fn run(scratch: &Path) {
    let (desk, mut random) = (Desk::new(scratch, None), fastrand::Rng::with_seed(1));
    let folder = desk.home.join(".claude/projects/app");
    fs::create_dir_all(&folder).unwrap();
    let files: Vec<_> = (0..270).map(|_| folder.join(format!("{}.jsonl", uuid::Uuid::new_v4()))).collect();
    files.iter().for_each(|file| generate(file, random.usize(100_000..2_500_000), &mut random));
    let round = |_| {
        let _ = fs::remove_dir_all(desk.store());
        settle();
        crate::measure::warm(&folder);
        (
            time(|| run_command(desk.command("jq", ["-r", ".type"]).args(&files), "")),
            time(|| desk.ckpt("import", "")),
        )
    };
    let (jq, ckpt): (Vec<f64>, Vec<f64>) = (0..3).map(round).unzip();
    let (size, stored, again) =
        (disk_megabytes(&folder), disk_megabytes(&desk.store()), time(|| desk.ckpt("import", "")));
    fs::remove_dir_all(desk.store()).unwrap();
    println!("| {size:.0} MB in {} transcripts | |\n|---|---|", files.len());
    println!(
        "| One pass of jq | {} |\n| `ckpt import` | {} |\n| The same again | {} |",
        duration(median(jq)),
        duration(median(ckpt)),
        duration(again)
    );
    println!(
        "| Memory | {:.0} MB |\n| Store | {:.0}% of their size |",
        peak_megabytes(&mut desk.command(CKPT, ["import"])),
        stored / size * 100.0
    );

    println!("\n| Transcript | First hook | Each later prompt |\n|---|---|---|");
    for megabytes in [1, 100] {
        let path = scratch.join(format!("{megabytes}.jsonl"));
        generate(&path, megabytes * 1_000_000, &mut random);
        let prompt = |turn: usize| {
            let payload = json!({"hook_event_name": "UserPromptSubmit", "session_id": megabytes.to_string(), "cwd": desk.dir, "transcript_path": path, "prompt_id": turn.to_string(), "prompt": "Go on"});
            let took = time(|| assert_eq!(desk.ckpt("hook claude", payload.to_string()), ""));
            append_short_turn(&path, &turn.to_string(), "Go on");
            took
        };
        println!("| {megabytes} MB | {} | {} |", duration(prompt(0)), duration(median((1..32).map(prompt))));
    }
}
