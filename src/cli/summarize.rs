//! `ckpt summarize`.

use clap::{ArgGroup, Args};
use serde_json::json;

use super::options::Consent;
use super::{Context, dialogue};
use crate::converse::summarize::Writer;
use crate::error::Result;
use crate::model::{Session, Target};
use crate::render::text::{count, name, safe};

/// Replace part of the conversation by a summary; files stay
///
/// The rest stays word for word, and `ckpt undo` brings the originals back. The session's own
/// agent writes the summary, which spends tokens.
#[derive(Args, Default)]
#[command(group = ArgGroup::new("part").required(true).multiple(true), after_help = "Examples:
  ckpt summarize --from 5     prompt 5 and all after it
  ckpt summarize --up-to 5    all before prompt 5")]
pub struct Summarize {
    /// Summarize this prompt and what follows it
    #[arg(long, group = "part", value_name = "CHECKPOINT")]
    pub from: Option<Target>,
    /// Summarize what comes before this prompt
    #[arg(long, group = "part", value_name = "CHECKPOINT")]
    pub up_to: Option<Target>,
    /// What the summary should focus on
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub instructions: Option<String>,
    /// Use this text, and ask no model
    #[arg(long, value_name = "TEXT", conflicts_with = "instructions", allow_hyphen_values = true)]
    pub summary: Option<String>,
    #[command(flatten)]
    pub consent: Consent,
}

impl Summarize {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let session =
            cx.sole_session(self.from.iter().chain(&self.up_to).map(|target| target.session.as_deref()))?;
        self.summarize(cx, &session)
    }

    pub fn summarize(self, cx: &mut Context, session: &Session) -> Result<()> {
        let ckpt = cx.ckpt()?;
        let from = self.from.as_ref().map(|target| &target.point);
        let up_to = self.up_to.as_ref().map(|target| &target.point);
        let selection = ckpt.summarizer().select(session, from, up_to)?;
        let writer = match self.summary {
            Some(text) => Writer::Given(text),
            None => ckpt.summarizer().summary_writer(session)?,
        };
        let noun = if matches!(writer, Writer::Digest) { "digest" } else { "summary" };
        let who_writes = match &writer {
            Writer::Given(_) => "Your text takes their place.".to_owned(),
            Writer::Command(command) => format!("`{}` writes the summary.", name(command)),
            Writer::Agent(agent) => format!(
                "{} writes the summary in {}, which spends tokens.",
                agent.title(),
                count(selection.parts, "request")
            ),
            Writer::Digest => "This session has no agent, so a plain digest takes their place.".into(),
        };
        let turns = count(selection.prompts.len(), "turn");
        let messages = count(selection.messages, "message");
        cx.note(format!(
            "Summarize session {} {}: {turns}, {messages}, about {}.",
            safe(session.label()),
            selection.label,
            count(selection.tokens, "token")
        ))?;
        cx.note(format!("{who_writes} Files stay."))?;
        let mut report = json!({
            "session": session.id,
            "prompts": selection.prompts,
            "messages": selection.messages,
            "tokens": selection.tokens,
            "kind": noun,
        });
        if cx.confirm(self.consent, "Go ahead?")? {
            let done = ckpt.summarizer().summarize(&selection, &writer, self.instructions.as_deref())?;
            if !cx.json {
                cx.say(format!("\n{}\n", safe(&done.summary)))?;
                cx.note(format!("Done: the {noun} frees about {}", count(done.tokens_freed, "token")))?;
                dialogue::how_to_go_on(cx, &done.plan)?;
            }
            report["summary"] = json!(done.summary);
            report["tokens_freed"] = json!(done.tokens_freed);
            report["undo"] = json!(done.plan.undo);
        }
        if cx.json {
            cx.print_json(&report)?;
        }
        Ok(())
    }
}
