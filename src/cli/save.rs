//! `ckpt save`.

use clap::Args;
use serde_json::json;

use super::Context;
use crate::error::{Error, Result};
use crate::locate::Intent;
use crate::render::text::{command, safe};

/// Take a checkpoint now
///
/// A rewind to a saved checkpoint also takes back your own edits.
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt save tests-pass    and later `ckpt rewind tests-pass`")]
pub struct Save {
    /// A name to rewind to; it also pins the session, which then never expires
    name: Option<String>,
}

impl Save {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        cx.starts_cleanup = true;
        let ckpt = cx.ckpt()?;
        let session = match cx.named_session(None)? {
            Some(session) => session,
            None if cx.typed_in.is_some() => {
                return Err(Error::new("nothing was saved, because this conversation has not begun")
                    .with_hint("its first prompt gets a checkpoint of the files as they are then"));
            }
            None if ckpt.sessions(&cx.dir)?.is_empty() => ckpt.shell_session(&cx.dir)?,
            None => cx.current_session(Intent::Change)?,
        };
        cx.tell_news()?;
        let checkpoint = ckpt.save(&session, self.name.as_deref())?;
        if cx.json {
            return cx.print_json(
                &json!({"session": session.id, "checkpoint": checkpoint.number, "name": checkpoint.name}),
            );
        }
        cx.note(format!("Saved checkpoint {checkpoint} in session {}", safe(session.label())))?;
        if self.name.is_some() && !session.pinned {
            cx.note("The session is now pinned, so it never expires.")?;
        }
        let point = self.name.unwrap_or_else(|| checkpoint.to_string());
        let target = format!("{}@{point}", session.id);
        cx.hint(format!("`ckpt rewind {}` comes back here", command([target.as_str()])))
    }
}
