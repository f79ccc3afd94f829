//! The rule, case by case.

mod evidence;

use std::collections::BTreeSet;
use std::time::Duration;

use super::claims::{CallNumber, CallReach, Happening, Reporter, advance};
use super::rule::{Facts, owner_of};
use crate::model::{Claim, Correction, Evidence, RelPath, Running, Time};

fn at(seconds: u64) -> Time {
    Time::parse("2027-01-01T00:00:00Z").unwrap().plus(Duration::from_secs(seconds)).unwrap()
}

/// `a` is a session with no process, and `a/1` is that session in process 1.
fn by(name: &str) -> Reporter {
    let (session, process) = name.split_once('/').map_or((name, None), |(session, pid)| (session, Some(pid)));
    Reporter { session: session.into(), process: process.map(String::from) }
}

fn step(step: u32) -> CallNumber {
    CallNumber { prompt: 1, step }
}

fn start(name: &str, number: u32, path: Option<&str>, reach: CallReach) -> Happening {
    let paths = path.map(|path| BTreeSet::from([RelPath::from_text(path)]));
    Happening::CallStarted { by: by(name), call: step(number), paths, named: Vec::new(), reach }
}

fn shell(name: &str, number: u32) -> Happening {
    start(name, number, None, CallReach::default())
}

fn edit(name: &str, number: u32, path: &str) -> Happening {
    start(name, number, Some(path), CallReach::default())
}

fn end(name: &str, number: u32) -> Happening {
    Happening::CallEnded { by: by(name), call: step(number), turn_goes_on: true }
}

fn end_turn(name: &str, subagents: bool, commands: Option<bool>) -> Happening {
    Happening::TurnEnded { by: by(name), prompt: Some(1), running: Running { subagents, commands } }
}

fn died(processes: &[&str]) -> Happening {
    Happening::ProcessesChecked { dead: processes.iter().map(|pid| pid.to_string()).collect() }
}

/// Plays happenings that are `interval` seconds apart.
fn play(happenings: &[Happening], interval: u64) -> (Vec<Claim>, Vec<Correction>) {
    let mut claims = Vec::new();
    let mut corrections = Vec::new();
    for (index, happening) in (0..).zip(happenings) {
        let outcome = advance(claims, happening, at(index * interval));
        claims = outcome.claims;
        corrections.extend(outcome.corrections);
    }
    (claims, corrections)
}

/// Who owns a change to `src/f`, such as "agent a 2".
fn owner(claims: &[Claim], changed_at: Option<Time>) -> String {
    let path = RelPath::from_text("src/f");
    // Nobody else was seen at work.
    let evidence = Evidence { agents: ["1", "2"].map(String::from).into(), ..Evidence::default() };
    let facts = Facts {
        path: &path,
        is_deletion: false,
        is_new_folder: false,
        changed_at,
        times: None,
        evidence: Some(&evidence),
    };
    let owner = owner_of(facts, claims);
    let words = [
        Some(owner.source.to_string()),
        owner.session.map(String::from),
        owner.step.map(|step| step.to_string()),
        owner.shared.then(|| "shared".to_owned()),
    ];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[test]
fn each_history_gives_the_next_change_its_owner() {
    let subagent = CallReach { detached: true, background: false };
    let server = CallReach { detached: false, background: true };
    let abandoned = |name| Happening::TurnAbandoned { by: by(name) };
    let missed = || Happening::Missed { by: by("a"), prompt: Some(1) };
    let turn = || Happening::TurnStarted { by: by("a"), prompt: 1 };
    let asked = || Happening::PermissionAsked { by: by("a") };
    let ending = || Happening::TurnEnding { by: by("a"), running: Running::default() };
    let cases = [
        ("nothing runs", vec![], "user"),
        ("a command runs", vec![shell("a", 1)], "agent a 1"),
        ("an edit names it", vec![edit("a", 1, "src/f")], "agent a 1"),
        ("an edit names its folder", vec![edit("a", 1, "src")], "agent a 1"),
        ("an edit names another", vec![edit("a", 1, "src/g")], "user"),
        ("two commands run", vec![shell("a", 1), shell("b", 1)], "agent b 1 shared"),
        ("an edit outranks a later command", vec![edit("a", 1, "src/f"), shell("b", 1)], "agent a 1"),
        ("the next call outranks the last", vec![shell("a", 1), end("a", 1), shell("a", 2)], "agent a 2"),
        ("the turn has ended", vec![shell("a", 1), end("a", 1), end_turn("a", false, None)], "user"),
        ("a subagent goes on", vec![start("a", 1, None, subagent), end_turn("a", true, None)], "agent a 1"),
        ("no subagent goes on", vec![start("a", 1, None, subagent), end_turn("a", false, None)], "user"),
        ("a server may run", vec![start("a", 1, None, server), end_turn("a", false, None)], "unsure a 1"),
        ("the server is over", vec![start("a", 1, None, server), end_turn("a", false, Some(false))], "user"),
        ("an unknown command runs on", vec![end_turn("a", false, Some(true))], "unsure a"),
        ("the agent died", vec![shell("a/1", 1), died(&["1"])], "unsure a 1"),
        ("another process died", vec![shell("a/1", 1), died(&["2"])], "agent a 1"),
        ("a snapshot settles a death", vec![shell("a/1", 1), died(&["1"]), Happening::SnapshotTaken], "user"),
        ("the turn was abandoned", vec![shell("a", 1), abandoned("a")], "unsure a 1"),
        ("another copy has a prompt", vec![shell("a/1", 1), abandoned("a/2")], "agent a 1"),
        ("another copy ends its turn", vec![shell("a/1", 1), end_turn("a/2", false, None)], "agent a 1"),
        ("a snapshot failed", vec![shell("a", 1), missed()], "unsure a 1"),
        ("a snapshot closes the gap", vec![shell("a", 1), missed(), Happening::SnapshotTaken], "agent a 1"),
        ("a turn stands for one call", vec![turn()], "agent a"),
        ("it reports calls after all", vec![turn(), Happening::TurnReportsCalls { by: by("a") }], "user"),
        ("a call may have been refused", vec![shell("a", 1), asked(), ending()], "unsure a 1"),
        ("a call was not asked about", vec![shell("a", 1), ending()], "agent a 1"),
        ("the session ended", vec![shell("a", 1), Happening::SessionEnded { by: by("a") }], "user"),
    ];
    for (case, happenings, expected) in cases {
        assert_eq!(owner(&play(&happenings, 1).0, None), expected, "{case}");
    }
}

#[test]
fn each_doubt_corrects_what_was_credited_before() {
    let turn = Happening::TurnStarted { by: by("a"), prompt: 1 };
    let refused = Happening::CallRefused { by: by("a"), call: step(1) };
    let cases = [
        ("a call ends", vec![shell("a", 1), end("a", 1)], None),
        ("a call is refused", vec![shell("a", 1), refused], Some(("unsure", None))),
        (
            "a death after a call",
            vec![shell("a/1", 1), end("a/1", 1), died(&["1"])],
            Some(("unsure", Some((1, 2)))),
        ),
        (
            "a turn reports calls",
            vec![turn, Happening::TurnReportsCalls { by: by("a") }],
            Some(("user", None)),
        ),
    ];
    for (case, happenings, expected) in cases {
        let corrections = play(&happenings, 1).1;
        let found: Vec<_> = corrections.iter().map(|found| (found.source.as_str(), found.period)).collect();
        let expected = expected.map(|(source, period)| (source, period.map(|(from, to)| (at(from), at(to)))));
        assert_eq!(found, Vec::from_iter(expected), "{case}");
    }
}

#[test]
fn a_call_without_a_process_is_given_up_after_six_hours() {
    for (hours, expected) in [(5, "agent a 1"), (7, "unsure a 1")] {
        assert_eq!(owner(&play(&[shell("a", 1), died(&[])], hours * 3600).0, None), expected);
    }
}

#[test]
fn what_changed_while_a_call_waited_for_permission_is_unsure() {
    // It starts at 0 and ends at 120.
    for (seconds, changed_at, expected) in [
        (Some(9), 109, "unsure a 1"),
        (Some(9), 111, "agent a 1"),
        (None, 116, "unsure a 1"),
        (None, 118, "agent a 1"),
        (Some(120), 1, "agent a 1"),
    ] {
        let ran =
            Happening::CallRan { by: by("a"), call: step(1), duration: seconds.map(Duration::from_secs) };
        let (claims, _) = play(&[shell("a", 1), Happening::PermissionAsked { by: by("a") }, ran], 60);
        assert_eq!(owner(&claims, Some(at(changed_at))), expected, "{seconds:?}, {changed_at}");
    }
}
