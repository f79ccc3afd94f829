//! What each agent's settings and conversations say about its hooks, and the verdict on them all.

use std::path::Path;

use serde::Serialize;

use super::evidence::{Evidence, Inquiry};
use crate::agents::setup::{Hooks, Problem};
use crate::agents::{self, Agent};
use crate::base::Base;
use crate::error::Result;
use crate::model::{Time, Workspace};
use crate::store::query::evidence::{self, LatestPrompts};
use crate::store::sessions;
use crate::sys;

#[derive(Serialize)]
pub struct AgentStatus {
    pub agent: &'static str,
    #[serde(skip)]
    pub title: &'static str,
    /// The user seems to have it.
    pub found: bool,
    pub installed: bool,
    /// Its settings let the hooks run.
    pub trusted: bool,
    /// In this workspace.
    pub last_event: Option<Time>,
    pub evidence: Evidence,
}

impl AgentStatus {
    /// Its hooks ran here last time, and nothing has turned them off.
    pub fn is_confirmed(&self) -> bool {
        self.trusted && matches!(self.evidence, Evidence::Recorded(_))
    }

    /// There is reason to think that its next prompt here will not be recorded.
    pub fn is_failing(&self) -> bool {
        (self.found && !self.trusted) || matches!(self.evidence, Evidence::Missed(_))
    }
}

/// Every agent, and what is wrong with their hooks.
#[derive(Default)]
pub struct Inspection {
    pub agents: Vec<AgentStatus>,
    pub problems: Vec<Problem>,
}

/// Looks at each agent as if it were started in `dir`, in the workspace at `top`.
pub fn inspect(base: &Base, dir: &Path, top: &Path, known: Option<&Workspace>) -> Result<Inspection> {
    let db = &base.store.db;
    let dir = sys::resolve(dir);
    let mut stored = Vec::new();
    for agent in agents::ALL {
        stored.push(match known {
            Some(workspace) => evidence::latest_prompts(db, workspace.id, agent.name())?,
            None => LatestPrompts::default(),
        });
    }
    let last_recorded = stored.iter().filter_map(|prompts| prompts.by_hook).max();

    let mut inspection = Inspection::default();
    for (&agent, stored) in agents::ALL.iter().zip(stored) {
        let hooks = hooks_in(agent, &dir, top);
        let mut report = AgentStatus {
            agent: agent.name(),
            title: agent.title(),
            found: agent.is_present(),
            installed: matches!(hooks, Ok(Some(_))),
            trusted: matches!(&hooks, Ok(Some(hooks)) if hooks.obstacles.is_empty()),
            last_event: None,
            evidence: Evidence::None,
        };
        if let Some(workspace) = known
            && stored.by_hook.is_some()
        {
            report.last_event = sessions::last_event(db, workspace.id, agent.name())?;
        }
        // Of an agent without hooks, it only matters whether it was used after those that have them.
        let since = match &hooks {
            Ok(Some(hooks)) => Some(hooks.installed_at),
            _ => last_recorded,
        };
        if let Some(since) = since
            && report.found
        {
            report.evidence =
                Inquiry { base, agent, top, workspace: known, stored, since }.find_evidence()?;
        }
        inspection.problems.extend(problems_of(agent, hooks, &report));
        inspection.agents.push(report);
    }
    Ok(inspection)
}

/// An agent reads the settings of the folder that it starts in, which may be either of these.
fn hooks_in(agent: &dyn Agent, dir: &Path, top: &Path) -> Result<Option<Hooks>> {
    let Some(mut hooks) = agent.hooks(dir)? else { return Ok(None) };
    if dir != top
        && let Some(at_top) = agent.hooks(top)?
    {
        for obstacle in at_top.obstacles {
            if !hooks.obstacles.contains(&obstacle) {
                hooks.obstacles.push(obstacle);
            }
        }
    }
    Ok(Some(hooks))
}

fn problems_of(agent: &dyn Agent, hooks: Result<Option<Hooks>>, report: &AgentStatus) -> Vec<Problem> {
    let title = agent.title();
    let mut problems = match hooks {
        Ok(Some(hooks)) => hooks.obstacles,
        Ok(None) if report.found => {
            return vec![Problem::needing_install(agent, format!("{title} has no hooks of ckpt"))];
        }
        Ok(None) => return Vec::new(),
        Err(error) => return vec![Problem::from(&error)],
    };
    if let Evidence::Missed(_) = report.evidence {
        let first = if problems.is_empty() { "" } else { "after the above, " };
        problems.push(Problem::new(
            format!("no hook recorded {title}'s latest prompt here, so it has no checkpoint"),
            format!("{first}quit {title}, start {}, and send a prompt", agent.how_to_start()),
        ));
    }
    problems
}

/// Whether hooks can be counted on in a workspace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Confirmed,
    /// Nothing is known to be wrong, but no recorded prompt shows that they run.
    Unconfirmed,
    Failing,
}

/// The agent that was used here last decides. An agent that is not used here puts nothing at risk.
pub fn verdict(agents: &[AgentStatus]) -> Verdict {
    let used = agents.iter().filter(|agent| agent.evidence.time().is_some());
    match used.max_by_key(|agent| agent.evidence.time()) {
        Some(last) if last.is_confirmed() => Verdict::Confirmed,
        Some(last) if last.is_failing() => Verdict::Failing,
        Some(_) => Verdict::Unconfirmed,
        None => {
            let any_may_run = agents.iter().any(|agent| agent.trusted);
            // Hooks that were installed and then turned off may be those that the user counts on.
            let any_turned_off = agents.iter().any(|agent| agent.installed && !agent.trusted);
            if any_may_run && !any_turned_off { Verdict::Unconfirmed } else { Verdict::Failing }
        }
    }
}
