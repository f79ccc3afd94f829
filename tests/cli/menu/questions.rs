//! In a terminal, whatever a flag could override is a question.

use super::{DOWN, Terminal};
use crate::ownership::open_session;
use crate::support::Project;

#[test]
fn what_needs_force_is_asked() {
    let project = Project::new();
    project.git_init();
    project.sh("git switch -qc other; echo theirs > b; git add b; git commit -qm theirs; git switch -q main");
    project.turn("s", "merge", "git merge -q other");
    let mut terminal = Terminal::open(&project, "ckpt rewind");
    terminal.expect("", "Restore");
    terminal.expect("\r", "Never mind");
    terminal.expect("\r", "Go ahead anyway?");
    assert!(project.exists("b"));
    terminal.expect("y\r", "[exit 0]");
    assert!(!project.exists("b"));
}

#[test]
fn a_conflict_is_kept_or_overwritten_as_answered() {
    for (answers, content) in [(&["y\r"][..], "mine\n"), (&["n\r", "y\r"], "old\n")] {
        let project = Project::new();
        project.sh("echo old > f");
        project.turn("s", "edit", "echo new > f; echo other > other");
        project.sh("echo mine > f");
        let mut terminal = Terminal::open(&project, "ckpt rewind 1");
        terminal.expect("", "restore the rest?");
        for answer in answers {
            terminal.expect(answer, if *answer == "n\r" { "Overwrite them" } else { "Go ahead?" });
        }
        terminal.expect("y\r", "[exit 0]");
        assert_eq!(project.sh("cat *"), content);
    }
}

#[test]
fn where_no_file_can_be_restored_the_conversation_is_offered() {
    for damage in ["UPDATE checkpoints SET snapshot_id = NULL", ""] {
        let project = Project::new();
        project.sh("echo db | tee .gitignore > db");
        project.turn("s", "drop it", "rm db");
        project.db().execute_batch(damage).unwrap();
        let mut terminal = Terminal::open(&project, "ckpt rewind 1");
        terminal.expect("", "only the conversation?");
        terminal.expect("y\r", "Go ahead?");
        terminal.expect("y\r", "[exit 0]");
        assert!(project.conversation("s").is_empty());
    }
}

#[test]
fn of_several_open_sessions_one_is_chosen() {
    let project = Project::new();
    let harnesses = ["a", "b"].map(|session| open_session(&project, session));
    let listed = project.column("SELECT id FROM sessions ORDER BY last_active_at DESC");
    let mut terminal = Terminal::open(&project, "ckpt save here");
    terminal.expect("", "work");
    terminal.expect(&format!("{DOWN}\r"), "[exit 0]");
    let saved = project.column("SELECT session_id || ' ' || name FROM checkpoints WHERE kind = 'saved'");
    assert_eq!(saved, [format!("{} here", listed[1])]);
    harnesses.into_iter().for_each(|mut harness| assert!(harness.wait().unwrap().success()));
}
