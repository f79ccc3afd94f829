use super::{RelPath, Target, Time, Turns, shell_word, shell_words};
use crate::fuzz;

#[test]
fn a_checkpoint_or_a_range_reads_back_as_it_is_shown() {
    let names =
        ["3", "3.2", "12.end", "LAST", "last.end", "b@4", "fix@v1.2", "3..5", "2..last", "a1f@..", "..7"];
    fuzz::run("checkpoint and range names", 5_000, |mutator| {
        let text = mutator.text(&names);
        let shown = |session: &Option<String>, rest: String| match session {
            Some(session) => format!("{session}@{rest}"),
            None => rest,
        };
        if let Ok(target) = text.parse::<Target>() {
            assert_eq!(shown(&target.session, target.point.to_string()).parse(), Ok(target));
        }
        if let Ok(turns) = text.parse::<Turns>() {
            assert_eq!(shown(&turns.session, turns.span.to_string()).parse(), Ok(turns));
        }
    });
}

#[test]
fn any_time_that_is_read_can_be_stored_and_sorts_as_text() {
    let times = ["2027-01-31T09:30:00.123Z", "9999-12-31T23:59:60-23:59", "0000-01-01 00:00:00+14:00"];
    let usual = Time::parse("2027-01-01T00:00:00Z").unwrap();
    fuzz::run("times", 5_000, |mutator| {
        let millis = mutator.random.i64(..) >> mutator.random.u8(..40);
        for time in [Time::parse(&mutator.text(&times)), Time::of_millis(millis)].into_iter().flatten() {
            let text = time.to_text();
            assert_eq!(Time::parse(&text).map(Time::to_text).as_ref(), Some(&text));
            assert_eq!(text < usual.to_text(), time < usual, "{text}");
            time.local_date();
        }
    });
}

#[test]
fn any_path_survives_its_text_form_and_a_command_line() {
    let paths = ["src/main.rs", r"a\x41/b\x5cx", "it's here/$HOME", "-rf", "文档/é.txt"];
    fuzz::run("paths as text", 5_000, |mutator| {
        let valid = mutator.pick(&paths);
        let path = RelPath::ROOT.join(&mutator.bytes(valid));
        assert_eq!(RelPath::from_text(&path.to_text()), path);
        let typed = mutator.text(&paths);
        assert!(RelPath::from_text(&typed).as_bytes().len() <= typed.len());
        let word = shell_word(&typed);
        assert!(!word.contains(super::is_unsafe_to_show));
        if cfg!(unix) && !typed.contains(super::is_unsafe_to_show) {
            assert_eq!(shell_words(&word), Some(vec![typed]));
        }
    });
}
