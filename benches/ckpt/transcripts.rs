//! Importing transcripts beside one pass of jq, and a hook's cost as its transcript grows.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::agents::{Agent, Writer};
use crate::measure::{
    CKPT, Desk, disk_megabytes, duration, median, peak_megabytes, run as run_command, settle, time, warm,
};

const FILES: usize = 270;

pub fn run(scratch: &Path) {
    let mut random = fastrand::Rng::with_seed(1);
    println!(
        "| {FILES} transcripts | One pass of jq | `ckpt import` | The same again | Memory | Store |\n|---|---|---|---|---|---|"
    );
    for agent in [Agent::Claude, Agent::Codex, Agent::Gemini] {
        import(agent, &Desk::new(&scratch.join(format!("{agent:?}")), None), &mut random);
    }
    hooks(scratch, &mut random);
}

fn import(agent: Agent, desk: &Desk, random: &mut fastrand::Rng) {
    let files: Vec<_> =
        (0..FILES).map(|_| desk.dir.join(format!("{}.jsonl", uuid::Uuid::new_v4()))).collect();
    files.iter().for_each(|file| Writer::open(agent, file).fill(random.usize(100_000..2_500_000), random));
    let round = |_| {
        let _ = fs::remove_dir_all(desk.store());
        settle();
        warm(&desk.dir);
        (
            time(|| run_command(desk.command("jq", ["-r", ".type"]).args(&files), "")),
            time(|| desk.ckpt("import .", "")),
        )
    };
    let rounds: Vec<(f64, f64)> = (0..5).map(round).collect();
    let (size, stored) = (disk_megabytes(&desk.dir), disk_megabytes(&desk.store()));
    let sessions =
        run_command(&mut desk.command(&*CKPT, ["sql", "SELECT count(DISTINCT session_id) FROM prompts"]), "");
    assert_eq!(sessions.split_whitespace().last(), Some(&*FILES.to_string()));
    let again = time(|| desk.ckpt("import .", ""));
    fs::remove_dir_all(desk.store()).unwrap();
    println!(
        "| {agent:?}, {size:.0} MB | {} | {} ({:.1}x) | {} | {:.0} MB | {:.0}% |",
        duration(median(rounds.iter().map(|round| round.0))),
        duration(median(rounds.iter().map(|round| round.1))),
        median(rounds.iter().map(|(jq, ckpt)| jq / ckpt)),
        duration(again),
        peak_megabytes(&mut desk.command(&*CKPT, ["import", "."])),
        stored / size * 100.0
    );
}

fn hooks(scratch: &Path, random: &mut fastrand::Rng) {
    let desk = Desk::new(scratch, None);
    println!("\n| Transcript | First hook | Each later prompt |\n|---|---|---|");
    for megabytes in [1, 100] {
        let path = scratch.join(format!("{megabytes}.jsonl"));
        Writer::open(Agent::Claude, &path).fill(megabytes * 1_000_000, random);
        let prompt = |turn: usize| {
            let payload = json!({"hook_event_name": "UserPromptSubmit", "session_id": megabytes.to_string(), "cwd": desk.dir, "transcript_path": path, "prompt_id": turn.to_string(), "prompt": "Go on"});
            let took = time(|| assert_eq!(desk.ckpt("hook claude", payload.to_string()), ""));
            Writer::open(Agent::Claude, &path).short_turn(&turn.to_string(), "Go on");
            took
        };
        println!("| {megabytes} MB | {} | {} |", duration(prompt(0)), duration(median((1..32).map(prompt))));
    }
}
