//! ckpt with the real agents and a mock model. `tests/agents/run` installs them and runs this.

mod added_time;
mod claude_terminal;
mod codex_terminal;
mod copilot_terminal;
mod data;
mod every_agent;
mod failing_hooks;
mod gemini_terminal;
mod in_place;
mod model;
mod rig;
mod status;
#[path = "../cli/support.rs"]
#[allow(dead_code, reason = "the other test binary uses the rest")]
mod support;
mod terminal;
mod upgrades;
mod workspaces;
mod writers;
