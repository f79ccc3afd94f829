//! Branches and stashes that were deleted or moved during a turn.

use std::assert_matches;
use std::time::{Duration, Instant};

use super::repository;
use crate::support::{Output, Project, run};

const STATE: &str = "git for-each-ref refs/heads; git stash list --format=%H";

/// Makes two stashes, and the branches `x` and `team/it's`, each with a commit of its own.
const SET_WORK_ASIDE: &str = r#"for branch in x "team/it's"; do
    git switch -qc "$branch"; echo "$branch" > b; git commit -qam work; git switch -q main
    echo "$branch" > a; git stash -q
done"#;

fn with_work_set_aside() -> Project {
    let project = repository();
    project.sh(SET_WORK_ASIDE);
    project
}

/// The git commands in the notes that were printed.
fn commands(output: Output) -> Vec<String> {
    let text = output.stdout + &output.stderr;
    let notes = text.lines().filter(|line| line.ends_with("` brings it back"));
    notes.map(|note| note.split('`').nth(1).unwrap().to_owned()).collect()
}

/// Each script starts with `prelude`.
fn assert_each_loss_comes_back(prelude: &str) {
    for (script, count) in [
        ("git branch -D x", 1),
        (r#"git pack-refs --all; git repack -adq; git branch -D x "team/it's""#, 2),
        ("git branch -f x main", 1),
        ("git switch -q x; git commit -q --amend -m other; git switch -q main", 1),
        ("git stash drop", 1),
        ("git stash clear", 2),
    ] {
        let project = repository();
        let sh = |script: &str| project.sh(&format!("{prelude}\n{script}"));
        sh(&format!("rm -rf .git; git init -qb main; git add -A; git commit -qm start; {SET_WORK_ASIDE}"));
        assert_eq!(project.exists(".git/reftable"), prelude.contains("reftable"));
        let before = sh(STATE);
        project.turn("s", "tidy up", &format!("{prelude}\n{script}"));
        let disk = project.tree();
        let found = commands(project.ckpt("rewind 1 --code --yes").ok());
        assert_eq!(project.tree(), disk, "{script}");
        assert_eq!(found.len(), count, "{script}: {found:?}");
        sh(&found.join("\n"));
        assert_eq!(sh(STATE), before, "{script}");
        assert!(commands(project.ckpt("rewind 1 --dry-run").ok()).is_empty(), "{script}");
    }
}

#[test]
fn the_printed_commands_bring_branches_and_stashes_back() {
    assert_each_loss_comes_back("");
}

#[test]
#[ignore = "needs git 2.45"]
fn the_printed_commands_bring_them_back_from_reftables() {
    // The system's own git may be older than the one that the developer uses.
    let git = which::which("git").unwrap();
    let folder = git.parent().unwrap().display();
    assert_each_loss_comes_back(&format!("export PATH='{folder}':$PATH GIT_DEFAULT_REF_FORMAT=reftable"));
}

#[test]
fn ordinary_work_and_what_the_user_did_between_turns_get_no_note() {
    let project = with_work_set_aside();
    project.sh("git worktree add -q ../other -b other");
    project.prompt("s", "work");
    for script in [
        "echo 2 > a; git stash -q; git branch scratch",
        "git stash pop -q; git commit -qam two; git branch -D scratch",
        "git switch -q x; echo 3 > c; git add c; git commit -qm three; git switch -q main",
        "git -C ../other commit -q --amend -m theirs; git gc -q",
    ] {
        project.call("s", script);
    }
    project.reply("s", "done");
    project.sh("git branch -D x");
    project.turn("s", "look", "true");
    project.sh("git stash drop");
    assert_eq!(project.json("rewind 1 --dry-run")["notes"], serde_json::json!([]));
    project.turn("s", "tidy up", "git branch -D \"team/it's\"");
    assert_eq!(commands(project.ckpt("rewind 1 --dry-run").ok()).len(), 1);
}

#[test]
fn only_the_turns_and_steps_that_are_taken_back_count() {
    let project = with_work_set_aside();
    project.prompt("s", "first");
    project.call("s", "git branch -D x");
    project.call("s", "git stash drop");
    project.reply("s", "done");
    project.turn("s", "second", "git branch -D \"team/it's\"");
    for (way, expected) in [
        ("rewind 1.2", &["git stash", "git branch"][..]),
        ("rewind 2", &["git branch"]),
        ("revert 1", &["git branch x", "git stash"]),
        ("revert 1.1", &["git branch x"]),
        ("rewind 1 -- a", &[]),
    ] {
        let (verb, target) = way.split_once(' ').unwrap();
        let found = commands(project.ckpt(&format!("{verb} --dry-run {target}")).ok());
        assert_eq!(found.len(), expected.len(), "{way}: {found:?}");
        assert!(expected.iter().all(|start| found.iter().any(|command| command.starts_with(start))), "{way}");
    }
}

#[test]
fn a_dry_run_sees_an_interrupted_call_and_stores_nothing() {
    let project = with_work_set_aside();
    project.prompt("s", "tidy up");
    project.record(&[serde_json::json!({"event": "tool_start", "session": "s", "id": "1", "name": "shell"})]);
    project.sh("git branch -D x");
    project.ckpt("rewind 1 --dry-run --force").ok().says("branch x was deleted; `git branch x ");
    assert_eq!(project.column("SELECT count(*) || ' ' || count(to_snapshot) FROM git_refs"), ["5 0"]);
}

#[test]
fn no_command_is_offered_for_a_commit_that_git_has_pruned() {
    let project = with_work_set_aside();
    project.turn("s", "purge", "git branch -D x; git reflog expire --expire=all HEAD; git gc -q --prune=now");
    let output =
        project.ckpt("rewind 1 --dry-run").ok().says("branch x was deleted; git no longer has its commit");
    assert!(commands(output).is_empty());
}

#[test]
fn a_deletion_is_noticed_once_the_refs_are_no_longer_read_each_time() {
    let project = with_work_set_aside();
    let deadline = Instant::now() + Duration::from_secs(60);
    let stamps = "SELECT path FROM listings WHERE path = '.git/.refs'";
    let mut turn = project.turn("s", "wait", "true");
    while project.column(stamps).is_empty() {
        assert!(Instant::now() < deadline, "the refs got no stamp");
        turn = project.turn("s", "wait", "sleep 0.5");
    }
    project.turn("s", "tidy up", "git branch -D \"team/it's\"");
    project.ckpt(&format!("revert {} --dry-run", turn + 1)).ok().says("branch team/it's was deleted");
}

#[test]
fn a_forgotten_name_gets_no_command_and_a_fork_keeps_the_others() {
    let project = with_work_set_aside();
    project.sh("git branch customer-acme/fix");
    project.turn("s", "tidy up", "git branch -D x customer-acme/fix");
    run(&mut project.command("forget --text - --yes"), "customer-acme").ok();
    assert!(project.column("SELECT name FROM git_refs WHERE name LIKE '%acme%'").is_empty());
    project.ckpt("fork-session s --name copy").ok();
    project.ckpt("forget s --yes").ok();
    project.ckpt("cleanup --yes").ok();
    let found = commands(project.ckpt("rewind copy@1 --dry-run").ok());
    assert_matches!(&found[..], [only] if only.starts_with("git branch x "));
}
