//! Which transcript Claude Code is handed, and what it is called.

use serde_json::{Value, json};

use super::Claude;
use crate::support::{Output, Project};

impl Claude<'_> {
    fn title(&self) -> String {
        let transcript = self.project.read(&self.path);
        let last: Value = serde_json::from_str(transcript.lines().last().unwrap()).unwrap();
        last["customTitle"].as_str().unwrap().to_owned()
    }

    /// Sends a hook of the turn that `prompt` began, about the call `id`.
    fn hook_in(&self, prompt: &str, event: &str, id: &str) -> Output {
        let turn = format!("id of {prompt}");
        self.hook(
            event,
            json!({"prompt_id": turn, "tool_name": "Bash", "tool_use_id": id, "background_tasks": []}),
        )
    }

    /// A call that makes the file `name`. Returns what its hooks said.
    fn makes(&self, prompt: &str, name: &str) -> String {
        self.calls(name, name);
        let before = self.hook_in(prompt, "PreToolUse", name);
        self.project.write(name, "");
        let after = self.hook_in(prompt, "PostToolUse", name);
        self.result(name, name);
        before.stdout + &after.stdout
    }

    fn is_called(&self, title: &str) {
        self.append(format!("{}\n", json!({"type": "custom-title", "customTitle": title})));
    }
}

#[test]
fn the_title_stays_through_rewinds_and_forks() {
    let project = Project::new();
    let claude = Claude::new(&project);
    let models_title = format!("{}\n", json!({"type": "ai-title", "aiTitle": "The model's"}));
    let copy_at = |checkpoint: u32| {
        project.ckpt(&format!("rewind {}@{checkpoint} --yes", claude.key)).ok();
        Claude::resumed(&project, &claude.key)
    };
    for text in ["one", "two", "three", "four"] {
        claude.turn(text, "true");
    }
    claude.append(&models_title);
    let copy = copy_at(4);
    assert_eq!(copy.title(), "The model's");

    copy.is_called("Mine");
    copy.append(&models_title);
    claude.is_called("Outdated");
    assert_eq!(copy_at(3).title(), "Mine");
    project.ckpt("fork-session --name fork").ok();
    assert_eq!(Claude::resumed(&project, "fork").title(), "Mine");
}

#[test]
fn a_title_that_ckpt_made_up_is_not_taken_for_the_users() {
    let project = Project::new();
    let claude = Claude::new(&project);
    claude.turn("one", "true");
    project.ckpt("fork-session --name first").ok();
    let copy = Claude::resumed(&project, "first");
    copy.is_called(&copy.title());
    project.ckpt("fork-session first --name second").ok();
    assert_eq!(Claude::resumed(&project, "second").title(), "second: one");
}

#[test]
fn a_torn_transcript_is_not_handed_back() {
    let project = Project::new();
    let claude = Claude::new(&project);
    claude.turn("one", "true");
    // The next line goes on where this one broke off, so the agent cannot read it.
    claude.append("{\"parentUuid\":\"did o");
    claude.turn("two", "true");
    assert_ne!(project.json("resume")["agent_session"], claude.key);
    assert_eq!(Claude::resumed(&project, &claude.key).blocks(), ["one", "did one", "two", "did two"]);
}

#[test]
fn a_transcript_that_is_far_larger_than_its_conversation_is_not_handed_back() {
    let project = Project::new();
    let claude = Claude::new(&project);
    claude.turn("one", "true");
    let padding = format!("{}\n", " ".repeat(1 << 20));
    claude.append(padding.repeat(2));
    assert_eq!(project.json("resume")["agent_session"], claude.key);
    claude.append(padding.repeat(63));
    assert_ne!(project.json("resume")["agent_session"], claude.key);
    assert_eq!(Claude::resumed(&project, &claude.key).blocks(), ["one", "did one"]);
}

/// Two copies of the agent, which have both resumed a conversation of one turn.
fn resumed_twice(project: &Project) -> (Claude<'_>, Claude<'_>) {
    let left = Claude::new(project);
    left.turn("one", "true");
    let right = Claude { project, key: left.key.clone(), path: left.path.clone(), last: left.last.clone() };
    (left, right)
}

#[test]
fn a_transcript_that_would_open_on_the_other_copys_branch_is_not_handed_back() {
    let project = Project::new();
    let (left, right) = resumed_twice(&project);
    let quits = |claude: &Claude| {
        claude.append(format!("{}\n", json!({"type": "last-prompt", "leafUuid": *claude.last.borrow()})));
    };
    left.turn("left", "true");
    right.turn("right", "true");
    quits(&right);
    assert_eq!(project.json("resume")["agent_session"], left.key);
    quits(&left);
    assert_eq!(Claude::resumed(&project, &left.key).blocks(), ["one", "did one", "right", "did right"]);
}

#[test]
fn parallel_calls_keep_their_results_when_another_copy_writes_between_them() {
    let project = Project::new();
    let (left, right) = resumed_twice(&project);
    left.typed("left");
    right.typed("right");
    left.calls("parallel", "a");
    right.calls("other", "c");
    left.calls("parallel", "b");
    left.result("b", "b");
    right.result("c", "c");
    left.result("a", "a");
    right.says("did right");
    left.says("did left");
    project.ckpt("fork-session --name copy").ok();
    assert_eq!(
        Claude::resumed(&project, "copy").blocks()[2..],
        ["left", "call a", "call b", "result b", "result a", "did left"]
    );
}

#[test]
fn two_copies_that_work_at_once_each_keep_their_calls_and_their_reply() {
    let project = Project::new();
    let (left, right) = resumed_twice(&project);
    left.submit("left");
    right.submit("right");
    left.typed("left");
    let mut said = left.makes("left", "a");
    right.typed("right");
    said += &left.makes("left", "b");
    said += &right.makes("right", "c");
    said += &right.hook_in("right", "Stop", "").stdout;
    right.says("did right");
    said += &left.hook_in("left", "Stop", "").stdout;
    left.says("did left");
    assert_eq!(said, "");
    assert_eq!(
        project.column("SELECT source || prompt_number || path FROM file_changes ORDER BY path"),
        ["agent2a", "agent2b", "agent3c"]
    );

    let branch = |turn: u32| {
        project.ckpt(&format!("fork-session {} --at {turn}.end --name turn{turn}", left.key)).ok();
        Claude::resumed(&project, &format!("turn{turn}")).blocks()
    };
    assert_eq!(branch(2), ["one", "did one", "left", "call a", "result a", "call b", "result b", "did left"]);
    assert_eq!(branch(3), ["one", "did one", "right", "call c", "result c", "did right"]);
}

#[test]
fn what_the_agents_own_rewind_left_is_told_before_the_next_call_runs() {
    let project = Project::new();
    let claude = Claude::new(&project);
    claude.turn("one", "true");
    claude.turn("two", "touch left");
    // Nothing shows the rewind until the next prompt's line, which is written after its hook.
    claude.last.replace("did one".into());
    assert_eq!(claude.submit("instead").stdout, "");
    claude.typed("instead");
    claude.hook_in("instead", "PreToolUse", "a").says("changes to left are still on disk. `/ckpt revert 2`");
    assert_eq!(claude.hook_in("instead", "PostToolUse", "a").stdout, "");
    assert_eq!(claude.hook_in("instead", "Stop", "").stdout, "");
    claude.submit("/ckpt revert 2");
    assert!(!project.exists("left"));
}
