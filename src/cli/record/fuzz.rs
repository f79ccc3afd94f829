use super::parse_line;
use crate::fuzz;

#[test]
fn an_event_is_taken_only_if_it_names_its_session_and_kind() {
    let events = fuzz::json_lines(include_str!("../../../tests/fixtures/fuzz/record.jsonl"));
    fuzz::run("record's events", 1_000, |mutator| {
        for line in mutator.json(&events).split(|byte| *byte == b'\n') {
            let Ok(Some(input)) = parse_line(line) else { continue };
            assert!(!input.session.trim().is_empty());
            assert!(String::from_utf8_lossy(line).contains("\"event\""));
            let is_call = input.kind.label().starts_with("tool_");
            let lacks_its_id = is_call && input.id.is_none();
            assert_eq!(input.kind.into_event(input.id).is_err(), lacks_its_id);
        }
    });
}
