//! The rule over evidence, case by case.

use crate::model::Touch::{MovedIn, Other, Written};
use crate::model::{
    Actor, Claim, ClaimKind, Evidence, FileTimes, Harm, Moment, Named, Readings, RelPath, Stint, Time, Touch,
    Touches,
};
use crate::ownership::rule::{Facts, owner_of};

/// How a path was touched, each time with who was at work.
type Moments<'a> = &'a [(Touch, &'a str)];

/// Reads actors such as "call:disk vim:disk,hand". The program `call` descends from the agent.
fn moment(text: &str) -> Moment {
    let actor = |word: &str| {
        let (program, signs) = word.split_once(':').unwrap();
        Actor {
            program: program.into(),
            agent: (program == "call").then(|| "1".into()),
            wrote_to_disk: signs.contains("disk"),
            wrote: signs.contains("disk") || signs.contains("bytes"),
            ran_a_program: signs.contains("ran"),
            is_at_hand: signs.contains("hand"),
            kept_its_pace: signs.contains("steady"),
        }
    };
    text.split_whitespace().map(actor).collect()
}

fn claim(kind: ClaimKind, harm: Option<Harm>) -> Claim {
    let named = Vec::from_iter(harm.map(|harm| Named { path: RelPath::from_text("src"), harm }));
    Claim { process: Some("1".into()), named, ..Claim::starting_at(Time::now(), &"s".into(), kind, Some(1)) }
}

/// Who owns a change to `src/f`, such as "unsure both_wrote vim". It came in one burst if in one moment.
fn owner(claim: Claim, is_deletion: bool, touches: Moments) -> String {
    let path = RelPath::from_text("src/f");
    let all = touches.iter().enumerate().map(|(index, (touch, _))| (*touch, index)).collect();
    let evidence = Evidence {
        agents: ["1".to_owned()].into(),
        moments: touches.iter().map(|(_, actors)| moment(actors)).collect(),
        paths: [(path.clone(), Touches { all, are_one_burst: touches.len() == 1 })].into(),
        ..Evidence::default()
    };
    verdict(claim, is_deletion, None, &evidence)
}

fn verdict(claim: Claim, is_deletion: bool, times: Option<FileTimes>, evidence: &Evidence) -> String {
    let path = &RelPath::from_text("src/f");
    let facts =
        Facts { path, is_deletion, is_new_folder: false, changed_at: None, times, evidence: Some(evidence) };
    let owner = owner_of(facts, &[claim]);
    let words = [Some(owner.source.to_string()), owner.reason.map(|reason| reason.to_string()), owner.writer];
    words.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_running_command_owns_what_nobody_else_can_have_written() {
    let cases: [(Moments, &str); 13] = [
        (&[(Written, "call:disk")], "agent only_call_wrote"),
        (&[(Other, "")], "agent only_call_wrote"),
        (&[(Written, "code:disk")], "user only_other_wrote code"),
        (&[(Written, "vim:disk"), (Other, "")], "user only_other_wrote vim"),
        (&[(Written, "call:bytes code:disk")], "unsure both_wrote code"),
        (&[(Written, "call:disk"), (Written, "vim:disk")], "unsure both_wrote vim"),
        (&[(Written, "call:disk"), (MovedIn, "sh:ran,hand")], "unsure both_wrote sh"),
        (&[(Other, "code:disk")], "unsure both_wrote code"),
        (&[(Written, "call:disk vim:bytes,hand")], "agent only_call_wrote"),
        (&[(Written, "call:bytes sh:bytes,hand")], "unsure both_wrote sh"),
        (&[(Written, "call:disk server:disk,steady")], "agent only_call_wrote"),
        (&[(Written, "server:disk,steady")], "unsure both_wrote server"),
        (&[(Written, "server:disk,steady code:disk")], "user only_other_wrote code"),
    ];
    for (touches, expected) in cases {
        assert_eq!(owner(claim(ClaimKind::Call, None), false, touches), expected, "{touches:?}");
    }
    assert_eq!(owner(claim(ClaimKind::Call, None), true, &[(Other, "sh:ran,hand")]), "agent deleted");
}

#[test]
fn naming_a_path_settles_only_a_chance_meeting() {
    let both = (Written, "call:disk code:disk");
    let cases: [(Harm, Moments, &str); 7] = [
        (Harm::Writes, &[(Written, "call:disk")], "agent named"),
        (Harm::Writes, &[both], "agent named code"),
        (Harm::Thins, &[both], "unsure both_wrote code"),
        (Harm::Writes, &[(Written, "call:disk"), both], "unsure both_wrote code"),
        (Harm::Writes, &[(Written, "call:disk vim:disk,hand")], "unsure both_wrote vim"),
        (Harm::Writes, &[(Written, "call:bytes code:disk")], "unsure both_wrote code"),
        (Harm::Writes, &[(Written, "code:disk")], "user only_other_wrote code"),
    ];
    for (harm, touches, expected) in cases {
        assert_eq!(owner(claim(ClaimKind::Call, Some(harm)), false, touches), expected, "{touches:?}");
    }
}

#[test]
fn a_command_in_the_background_owns_only_what_it_was_seen_to_do() {
    for (is_deletion, touch, expected) in [
        (false, (Written, "call:disk"), "agent only_call_wrote"),
        (false, (Written, ""), "unsure time"),
        (false, (Written, "vim:disk,hand"), "user only_other_wrote vim"),
        (true, (Other, "call:ran"), "agent only_call_wrote"),
        (true, (Other, "call:bytes"), "unsure time"),
        (true, (Other, "sh:ran,hand"), "user only_other_wrote sh"),
    ] {
        assert_eq!(owner(claim(ClaimKind::Background, None), is_deletion, &[touch]), expected, "{touch:?}");
    }
}

#[test]
fn by_file_times_whoever_wrote_before_the_last_change_is_a_suspect() {
    // The snapshot was at second 1, and the file last changed at second 5.
    let call = (5, "call:disk");
    let (new, old) = (5_000, 0);
    let (unnamed, named) = (None, Some(Harm::Writes));
    let (burst, long_ago) = (4_900, 2_000);
    let cases: [(&[(i64, &str)], _, _, _, _); 15] = [
        (&[call], unnamed, new, long_ago, "agent only_call_wrote"),
        (&[(5, "call:bytes")], unnamed, new, long_ago, "agent only_call_wrote"),
        (&[call, (6, "vim:disk,hand")], unnamed, new, long_ago, "agent only_call_wrote"),
        (&[(3, "code:disk"), call], unnamed, new, long_ago, "unsure both_wrote code"),
        (&[(3, "sh:bytes,hand"), call], unnamed, new, long_ago, "unsure both_wrote sh"),
        (&[(3, "slack:disk"), (5, "code:disk")], unnamed, new, long_ago, "unsure both_wrote code"),
        (&[(3, "call:disk")], unnamed, new, long_ago, "unsure unobserved"),
        (&[(3, "call:disk")], named, new, burst, "unsure unobserved"),
        (&[call], unnamed, old, long_ago, "unsure unobserved"),
        (&[call], named, old, long_ago, "agent named"),
        (&[(3, "code:disk"), call], named, old, long_ago, "agent named code"),
        (&[(3, "code:disk"), call], named, new, burst, "agent named code"),
        (&[(3, "code:disk"), call], named, new, long_ago, "unsure both_wrote code"),
        (&[(5, "vim:disk,hand"), call], named, new, burst, "unsure both_wrote vim"),
        (&[(5, "code:disk call:bytes")], named, new, burst, "unsure both_wrote code"),
    ];
    for (seconds, harm, modified, untouched_at, expected) in cases {
        let at_work = |(second, actors): &(i64, &str)| {
            let stint = Stint { from: second * 1000 - 10, until: second * 1000 + 10 };
            moment(actors).into_iter().map(move |actor| (actor, vec![stint]))
        };
        let readings = Readings {
            agents: ["1".to_owned()].into(),
            since: 1_000,
            actors: seconds.iter().flat_map(at_work).collect(),
            untouched_at: [(RelPath::from_text("src/f"), untouched_at)].into(),
        };
        let evidence = Evidence { readings: Some(readings), ..Evidence::default() };
        let [changed, modified] = [5_000, modified].map(|millis| Time::of_millis(millis).unwrap());
        let owner = |claim| verdict(claim, false, Some(FileTimes { changed, modified }), &evidence);
        assert_eq!(owner(claim(ClaimKind::Call, harm)), expected, "{seconds:?} {harm:?}");
        let background = Claim { detached: true, ..claim(ClaimKind::Background, harm) };
        assert_eq!(owner(background), "unsure unobserved");
    }
}
