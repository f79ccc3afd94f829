use std::collections::BTreeMap;
use std::path::PathBuf;

use super::command::HookCommand;
use super::powershell;
use crate::{agents, fuzz};

#[test]
fn the_program_is_read_back_from_a_hooks_command() {
    let programs =
        ["/usr/bin/ckpt", "/opt/Cellar/ckpt/0.1.0/bin/ckpt", "/home/o'neil/my $bin/ckpt", "/é ’/ckpt"];
    fuzz::run("hooks' commands", 500, |mutator| {
        let agent = *mutator.pick(agents::ALL);
        let text = format!("/{}", mutator.text(&programs));
        let program = PathBuf::from(&text);
        if let Ok(command) = HookCommand::new(&program).to_unfailing_text(agent) {
            assert_eq!(HookCommand::parse(&command, agent).unwrap().program, program);
            HookCommand::parse(&mutator.text(&[&command]), agent);
        }
        let fallbacks = BTreeMap::from([("CKPT_HOME".to_owned(), program.clone())]);
        let command = powershell::write(&program, None, &fallbacks, agent.name()).unwrap();
        powershell::read(&mutator.text(&[&command]), agent.name());
        // Windows allows no control character in a path.
        if !text.contains(crate::model::is_unsafe_to_show) {
            assert_eq!(powershell::read(&command, agent.name()), Some((program, fallbacks)));
        }
    });
}
