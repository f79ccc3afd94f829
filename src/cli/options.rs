//! The options that several commands share.

use std::path::PathBuf;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use crate::agents::{self, Agent};

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "Options of every command")]
pub struct Global {
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR")]
    pub dir: Option<PathBuf>,
    /// The session to use: an id, a unique prefix, a name or the agent's own id
    #[arg(long, global = true)]
    pub session: Option<String>,
    /// Report as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

/// The options of each command that shows its plan and asks.
#[derive(Args, Clone, Copy, Default)]
pub struct Consent {
    /// Only show the plan
    #[arg(long, short = 'n')]
    pub dry_run: bool,
    /// Do not ask
    #[arg(long, short)]
    pub yes: bool,
}

/// Parses an argument that names an agent.
pub fn agent_parser() -> impl TypedValueParser<Value = &'static dyn Agent> {
    PossibleValuesParser::new(agents::ALL.iter().map(|agent| agent.name()))
        .try_map(|name| agents::named(&name).ok_or("no such agent"))
}
