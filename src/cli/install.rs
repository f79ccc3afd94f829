//! `ckpt install` and `uninstall`.

use std::env;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::Context;
use super::text::{folder, safe};
use crate::agents::{self, Agent};
use crate::error::{Error, Result};
use crate::model::path_to_text;
use crate::workspace::os;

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

/// Parses an argument that names an agent.
pub fn agent_parser() -> impl TypedValueParser<Value = &'static dyn Agent> {
    PossibleValuesParser::new(agents::ALL.iter().map(|agent| agent.name()))
        .try_map(|name| agents::named(&name).ok_or("no such agent"))
}

impl Install {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let chosen: Vec<&dyn Agent> = self.agent.map_or_else(
            || agents::ALL.iter().copied().filter(|agent| agent.is_present()).collect(),
            |agent| vec![agent],
        );
        if chosen.is_empty() {
            return Err(Error::new("no coding agent was found")
                .with_hint("name one, as in `ckpt install claude`; `ckpt run` and `ckpt save` need none"));
        }
        // A package manager's link outlives an upgrade, and the file that it points to does not.
        let real = env::current_exe()?;
        let program = os::on_path("ckpt")
            .find(|path| path.canonicalize().is_ok_and(|target| target == real))
            .unwrap_or(real);
        for_each(cx, &chosen, |cx, agent| {
            let installed = agent.install(&program)?;
            cx.note(format!("{} is set up, in {}", agent.title(), folder(&installed.path)))?;
            installed.next_step.iter().try_for_each(|step| cx.note(format!("  {}", safe(step))))?;
            Ok(
                json!({"agent": agent.name(), "path": path_to_text(&installed.path), "next_step": installed.next_step}),
            )
        })
    }
}

impl Uninstall {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        for_each(cx, &self.agent.map_or(agents::ALL.to_vec(), |agent| vec![agent]), |cx, agent| {
            let path = agent.uninstall()?;
            cx.note(path.as_ref().map_or_else(
                || format!("{} had no hooks of ckpt", agent.title()),
                |path| format!("Removed {}'s hooks from {}", agent.title(), folder(path)),
            ))?;
            Ok(json!({"agent": agent.name(), "path": path.as_deref().map(path_to_text)}))
        })?;
        let store = crate::config::Locations::of_user()?.store;
        if store.exists() {
            cx.hint(format!("your history stays in {}; delete that folder to remove it", folder(&store)))
        } else {
            Ok(())
        }
    }
}

/// Does `work` for each agent, so that one's failure does not stop the others.
fn for_each(
    cx: &mut Context,
    chosen: &[&dyn Agent],
    work: impl Fn(&mut Context, &dyn Agent) -> Result<serde_json::Value>,
) -> Result<()> {
    let (mut reports, mut failure) = (Vec::new(), None);
    for agent in chosen {
        match work(cx, *agent) {
            Ok(report) => reports.push(report),
            Err(error) => {
                failure.replace(error.context(agent.title())).map_or(Ok(()), |earlier| cx.warn(earlier))?
            }
        }
    }
    if cx.json {
        cx.print_json(&reports)?;
    }
    failure.map_or(Ok(()), Err)
}
