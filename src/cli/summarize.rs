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
        let [from, up_to] =
            [&self.from, &self.up_to].map(|target| target.as_ref().map(|target| &target.point));
        let selection = ckpt.summarizer().select(session, from, up_to)?;
        let writer = self
            .summary
            .map_or_else(|| ckpt.summarizer().summary_writer(session), |text| Ok(Writer::Given(text)))?;
        let (noun, by) = match &writer {
            Writer::Given(_) => ("summary", "Your text takes their place.".to_owned()),
            Writer::Command(command) => ("summary", format!("`{}` writes the summary.", name(command))),
            Writer::Agent(agent) => (
                "summary",
                format!(
                    "{} writes the summary in {}, which spends tokens.",
                    agent.title(),
                    count(selection.parts, "request")
                ),
            ),
            Writer::Digest => {
                ("digest", "This session has no agent, so a plain digest takes their place.".into())
            }
        };
        let (turns, messages) =
            (count(selection.prompts.len(), "turn"), count(selection.messages, "message"));
        cx.note(format!(
            "Summarize session {} {}: {turns}, {messages}, about {}.",
            safe(session.label()),
            selection.label,
            count(selection.tokens, "token")
        ))?;
        cx.note(format!("{by} Files stay."))?;
        let mut report = json!({"session": session.id, "prompts": selection.prompts, "messages": selection.messages, "tokens": selection.tokens, "kind": noun});
        if cx.confirm(self.consent, "Go ahead?")? {
            let done = ckpt.summarizer().summarize(&selection, &writer, self.instructions.as_deref())?;
            if !cx.json {
                cx.say(format!("\n{}\n", safe(&done.summary)))?;
                cx.note(format!("Done: the {noun} frees about {}", count(done.tokens_freed, "token")))?;
                dialogue::how_to_go_on(cx, &done.plan)?;
            }
            (report["summary"], report["tokens_freed"], report["undo"]) =
                (json!(done.summary), json!(done.tokens_freed), json!(done.plan.undo));
        }
        if cx.json { cx.print_json(&report) } else { Ok(()) }
    }
}
