//! Installing ckpt in Copilot CLI, OpenCode and pi, each of which gets files of ckpt's own.

use serde_json::Value;

use crate::support::Project;

/// Each agent, its settings, and the file that names ckpt's program.
const AGENTS: [(&str, &str, &str); 3] = [
    ("copilot", ".copilot/settings.json", ".copilot/hooks/ckpt.json"),
    ("opencode", ".config/opencode/opencode.json", ".config/opencode/plugins/ckpt/hook.json"),
    ("pi", ".pi/agent/settings.json", ".pi/agent/extensions/ckpt/hook.json"),
];

fn status_of(project: &Project, agent: &str) -> Value {
    let status = project.json("status");
    status["agents"].as_array().unwrap().iter().find(|each| each["agent"] == agent).unwrap().clone()
}

#[test]
fn install_leaves_the_settings_alone_and_uninstall_leaves_no_trace() {
    for (agent, settings, hooks) in AGENTS {
        let project = Project::new();
        let home = project.at(&project.home);
        home.write(settings, "\u{feff}{ }\r\n");
        assert_eq!(status_of(&project, agent)["installed"], false);
        let agents_files = || project.at(project.home.join(settings).parent().unwrap()).tree();
        let before = agents_files();

        project.ckpt("install").ok().says("is set up");
        let installed = agents_files();
        assert!(home.exists(hooks));
        assert_eq!(home.read(settings), "\u{feff}{ }\r\n");
        assert_eq!(status_of(&project, agent)["trusted"], true);
        project.ckpt(&format!("install {agent}")).ok();
        assert_eq!(agents_files(), installed);

        project.ckpt("uninstall").ok().says("Removed").says("Restart");
        assert_eq!(agents_files(), before);
    }
}

#[test]
fn what_someone_else_called_ckpt_is_neither_replaced_nor_removed() {
    for (agent, _, hooks) in AGENTS {
        let project = Project::new();
        project.write(project.home.join(hooks), "{}");
        project.ckpt(&format!("install {agent}")).fails("that ckpt did not write");
        project.ckpt(&format!("uninstall {agent}")).ok().says("had no hooks");
        assert_eq!(project.read(project.home.join(hooks)), "{}");
    }
}

#[test]
#[cfg(unix)]
fn status_notices_a_program_that_is_gone_and_another_store() {
    for (agent, ..) in AGENTS {
        let project = Project::new();
        project.sh(&format!(
            "cp \"$(command -v ckpt)\" '../my ckpt'; '../my ckpt' install {agent}; rm '../my ckpt'"
        ));
        project.ckpt("status").says("my ckpt, which is gone");
        project.sh(&format!("CKPT_HOME=~/elsewhere ckpt install {agent}"));
        project.ckpt("status").says("hooks run with CKPT_HOME=");
    }
}
