use super::words::Words;
use crate::fuzz;

#[test]
fn words_are_found_and_marked_in_any_text_that_holds_them() {
    let typed = ["login bug", "retryTimeout", "缓存", "İstanbul Straße", "src/a.rs:12", "cafe\u{301}"];
    let texts = ["Fix the login bug in src/a.rs:12, then retry.\n", "缓存が壊れた  CAFÉ", ""];
    fuzz::run("search words", 2_000, |mutator| {
        let typed = mutator.text(&typed);
        let Ok(words) = Words::new(&typed) else { return };
        let text = format!("{}{typed}{}", mutator.text(&texts), mutator.text(&texts));
        assert!(words.fit(&text).unwrap().score > 0.0);
        let length = mutator.random.usize(..120);
        let snippet = words.snippet(&text, length);
        assert!(snippet.chars().count() <= length + 1);
        let mut end = 0;
        for mark in words.marks(&snippet) {
            assert!(mark.start >= end && snippet.get(mark.clone()).is_some_and(|marked| !marked.is_empty()));
            end = mark.end;
        }
    });
}
