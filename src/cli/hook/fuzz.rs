use clap::Parser;

use super::typed;
use crate::cli::when::Period;
use crate::model::Time;
use crate::{agents, fuzz};

#[test]
fn only_a_prompt_that_starts_with_the_command_word_is_kept_from_the_model() {
    let prompts = [
        "/ckpt rewind 2 --code",
        "ckpt revert 3..5 -- 'src/a b.rs'",
        "/ckpt log --since 3h",
        "ckpt is slow, why?",
        "/ckpt summarize --up-to b@4.1 --summary \"so far\"",
        "ckpt cleanup --ttl 7d",
        "/ckpt sql 'SELECT :a' --param a=1",
        "/ckpt",
    ];
    fuzz::run("typed commands", 300, |mutator| {
        let (agent, prompt) = (*mutator.pick(agents::ALL), mutator.text(&prompts));
        let is_addressed = prompt.split_whitespace().next() == Some(agent.command_word());
        let is_taken = typed::parse(agent, &prompt).is_some();
        assert!(if agent.command_word() == "/ckpt" {
            is_taken == is_addressed
        } else {
            is_addressed || !is_taken
        });
    });
}

#[test]
fn a_period_never_ends_before_it_starts() {
    #[derive(Parser)]
    struct Options {
        #[command(flatten)]
        period: Period,
    }

    let times =
        ["yesterday", "2027-01-31", "9:30", "2027-03-28 2:30", "7d", "3h 10min", "2027-01-31T09:30:00Z"];
    fuzz::run("--since and --until", 2_000, |mutator| {
        let when = mutator.text(&times);
        let words = ["log".into(), format!("--since={when}"), format!("--until={when}")];
        let Ok(Options { period }) = Options::try_parse_from(words) else { return };
        let [since, before] = [period.since(), period.before()].map(|time| time.map(Time::to_text).unwrap());
        assert!(since <= before, "the store compares {since} and {before} as text");
    });
}
