//! A benchmark of what people feel: the time that ckpt adds to a tool call inside Claude Code.
//!
//! Run it with `CKPT_TEST_PROGRAM=$PWD/target/dist/ckpt tests/agents/run added_time --ignored --nocapture`.

use serde_json::Value;

use crate::rig::{Agent, Rig};

const ROUNDS: usize = 9;
const CALLS: usize = 20;
const FILES: usize = 5_000;

/// Has the same hooks run a program that does nothing.
fn make_hooks_idle(rig: &Rig) {
    let path = rig.home.join(".claude/skills/ckpt/hooks/hooks.json");
    let mut settings: Value = serde_json::from_str(&rig.read(&path)).unwrap();
    for groups in settings["hooks"].as_object_mut().unwrap().values_mut() {
        groups[0]["hooks"][0]["command"] = "/bin/true".into();
    }
    rig.write(&path, settings.to_string());
}

/// Returns the milliseconds from each of a turn's model requests to the next.
fn call_times(rig: &Rig, directive: impl Fn(usize) -> String) -> Vec<f64> {
    let earlier = rig.model.requests().len();
    let script: Vec<String> = (0..CALLS).map(directive).collect();
    rig.ask(&["claude"], &format!("timed ;; {}", script.join(" ;; ")));
    let requests = &rig.model.requests()[earlier..];
    assert_eq!(requests.len(), CALLS + 1);
    requests.windows(2).map(|pair| (pair[1].seconds - pair[0].seconds) * 1000.0).collect()
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

#[test]
#[ignore = "a benchmark"]
fn added_time_in_claude_code() {
    let [idle, recorded] = [Rig::with(Agent::Claude), Rig::with(Agent::Claude)];
    make_hooks_idle(&idle);
    for rig in [&idle, &recorded] {
        (0..FILES).for_each(|number| rig.write(format!("src/{}/{number}", number % 200), number.to_string()));
    }
    println!("| | Hooks that do nothing | ckpt | Added |\n|---|---|---|---|");
    for (call, directive) in
        [("A shell command", "RUN: echo > made-by-shell"), ("An edit", "WRITE: made-by-edit")]
    {
        let mut times = [Vec::new(), Vec::new()];
        for round in 0..ROUNDS {
            for (rig, times) in [&idle, &recorded].into_iter().zip(&mut times) {
                times.extend(call_times(rig, |step| format!("{directive}-{round}-{step} text")));
            }
        }
        let [without, with] = times.map(median);
        println!("| {call} | {without:.1} ms | {with:.1} ms | {:.1} ms |", with - without);
    }
    let made = recorded.column("SELECT count(*) FROM changes WHERE path LIKE 'made-%'");
    assert_eq!(made, [(2 * ROUNDS * CALLS).to_string()]);
    assert!(!idle.store().join("ckpt.db").exists() || idle.column("SELECT id FROM sessions").is_empty());
}
