//! `ckpt status`.

use clap::Args;

use super::Context;
use super::text::{self, DIM, GREEN, RED, YELLOW, count, folder, name, paint, safe};
use crate::error::Result;
use crate::ops::rewind::some_of;

/// Say whether this folder is protected, and what is left out
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt status")]
pub struct Status {}

impl Status {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let status = cx.ckpt_quietly()?.status(&cx.dir)?;
        if cx.json {
            return cx.print_json(&status);
        }
        let verdict = if status.protected {
            paint(GREEN.bold(), "is protected")
        } else {
            paint(RED.bold(), "is not protected")
        };
        cx.say(format!("{} {verdict}\n", folder(&status.workspace)))?;
        let mut rows: Vec<(&str, String)> = Vec::new();
        for agent in &status.agents {
            let state = match (agent.trusted, agent.installed, agent.found) {
                (true, ..) => agent.last_event.map_or("hooks installed; no event here yet".into(), |time| {
                    format!("hooks installed; last event here {}", text::ago(time))
                }),
                (_, true, _) => "hooks installed, but they will not run".into(),
                (.., true) => "no hooks".into(),
                _ => "not found".into(),
            };
            rows.push((agent.title, state));
        }
        let files = status
            .files
            .map_or("no snapshot yet".into(), |files| format!("{} captured", count(files, "file")));
        rows.push((
            "Workspace",
            format!("{files}, {}, watcher {}", count(status.sessions, "session"), status.watcher),
        ));
        for (index, (reason, paths)) in status.left_out.iter().enumerate() {
            rows.push((
                if index == 0 { "Left out" } else { "" },
                format!("{}: {}", reason.describe(), name(some_of(paths.iter()))),
            ));
        }
        rows.push(("Store", format!("{} in {}", text::bytes(status.store_bytes), folder(&status.store))));
        rows.iter().try_for_each(|(label, value)| {
            cx.say(format!("{} {value}", paint(DIM, format!("{label:12}"))))
        })?;
        status.problems.iter().try_for_each(|found| {
            cx.say(format!(
                "\n{} {}\n{} {}",
                paint(YELLOW, "problem:"),
                safe(&found.problem),
                paint(DIM, "    fix:"),
                safe(&found.fix)
            ))
        })
    }
}
