//! `ckpt install` and `uninstall`.

use std::env;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::{Value, json};

use super::Context;
use super::options::agent_parser;
use crate::agents::{self, Agent};
use crate::config::Locations;
use crate::error::{Error, Result};
use crate::model::path_to_text;
use crate::render::text::{folder, safe};
use crate::workspace::git;
use crate::{locate, sys};

/// Set up an agent so that every prompt is checkpointed
#[derive(Args)]
#[command(
    after_help = "Examples:\n  ckpt install           every agent that is found\n  ckpt install claude"
)]
pub struct Install {
    /// By default, each one that is found
    #[arg(value_parser = agent_parser(), ignore_case = true)]
    agent: Option<&'static dyn Agent>,
}

/// Remove ckpt's hooks; the history stays
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt uninstall codex")]
pub struct Uninstall {
    /// By default, all of them
    #[arg(value_parser = agent_parser(), ignore_case = true)]
    agent: Option<&'static dyn Agent>,
}

impl Install {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let chosen: Vec<&dyn Agent> = match self.agent {
            Some(agent) => vec![agent],
            None => agents::ALL.iter().copied().filter(|agent| agent.is_present()).collect(),
        };
        if chosen.is_empty() {
            return Err(Error::new("no coding agent was found").with_hint(
                "name one, as in `ckpt install claude`; `ckpt run -- COMMAND` and `ckpt save` need none",
            ));
        }
        let program = lasting_path(&sys::resolve(&cx.dir))?;
        for_each_agent(cx, &chosen, |cx, agent| install(cx, agent, &program))
    }
}

/// The path by which hooks should call this program. A package manager's link outlives an upgrade, and
/// the file that it points to does not. A link in the project around `dir` is the project's to change.
fn lasting_path(dir: &Path) -> Result<PathBuf> {
    let real = sys::resolve(&env::current_exe()?);
    let mut projects = dir.ancestors().filter(|folder| !locate::is_off_limits(folder));
    let project = projects.clone().find(|folder| git::is_top(folder)).or(projects.next());
    let is_in_project = |link: &Path| {
        project.zip(link.parent()).is_some_and(|(project, folder)| sys::resolve(folder).starts_with(project))
    };
    Ok(sys::on_path("ckpt").find(|link| sys::resolve(link) == real && !is_in_project(link)).unwrap_or(real))
}

fn install(cx: &mut Context, agent: &dyn Agent, program: &Path) -> Result<Value> {
    let installed = agent.install(program)?;
    let obstacles = agent.hooks(&sys::resolve(&cx.dir))?.map_or_default(|hooks| hooks.obstacles);
    let place = folder(&installed.path);
    if obstacles.is_empty() {
        cx.note(format!("{} is set up, in {place}", agent.title()))?;
    } else {
        cx.note(format!("{} has ckpt's hooks, in {place}, but will not run them yet", agent.title()))?;
    }
    let mut steps: Vec<String> =
        obstacles.iter().map(|obstacle| format!("{}: {}", obstacle.problem, obstacle.fix)).collect();
    if installed.needs_restart {
        steps.push("Sessions that are open now need a restart.".into());
    }
    for step in &steps {
        cx.note(format!("  {}", safe(step)))?;
    }
    let next_step = if steps.is_empty() { None } else { Some(steps.join("\n")) };
    Ok(json!({"agent": agent.name(), "path": path_to_text(&installed.path), "next_step": next_step}))
}

impl Uninstall {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let chosen = match self.agent {
            Some(agent) => vec![agent],
            None => agents::ALL.to_vec(),
        };
        for_each_agent(cx, &chosen, uninstall)?;
        let store = Locations::of_user()?.store;
        if store.exists() {
            cx.hint(format!("your history stays in {}; delete that folder to remove it", folder(&store)))?;
        }
        Ok(())
    }
}

fn uninstall(cx: &mut Context, agent: &dyn Agent) -> Result<Value> {
    let path = agent.uninstall()?;
    match &path {
        Some(path) => {
            cx.note(format!("Removed {}'s hooks from {}", agent.title(), folder(path)))?;
            cx.note(
                "  Restart the sessions that are open now. Until then they may go on running the hooks.",
            )?;
        }
        None => cx.note(format!("{} had no hooks of ckpt", agent.title()))?,
    }
    Ok(json!({"agent": agent.name(), "path": path.as_deref().map(path_to_text)}))
}

/// Does `action` for each agent, so that one's failure does not stop the others.
fn for_each_agent(
    cx: &mut Context,
    chosen: &[&dyn Agent],
    action: impl Fn(&mut Context, &dyn Agent) -> Result<Value>,
) -> Result<()> {
    let mut reports = Vec::new();
    let mut last_failure = None;
    for agent in chosen {
        match action(cx, *agent) {
            Ok(report) => reports.push(report),
            Err(error) => {
                if let Some(earlier) = last_failure.replace(error.context(agent.title())) {
                    cx.warn(earlier)?;
                }
            }
        }
    }
    if cx.json {
        cx.print_json(&reports)?;
    }
    last_failure.map_or(Ok(()), Err)
}
