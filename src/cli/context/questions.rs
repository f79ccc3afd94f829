//! Asks the user.

use std::io::{self, Write};

use super::Context;
use crate::cli::options::Consent;
use crate::error::{Error, Result};
use crate::sys;

impl Context {
    /// Whether a menu can be shown.
    pub fn has_terminal(&self) -> bool {
        self.can_ask && self.is_terminal && !self.json
    }

    /// Whether the command may go ahead without being asked.
    pub fn is_confirmed(&self, consent: Consent) -> bool {
        !consent.dry_run && (consent.yes || self.typed_in.is_some())
    }

    /// Returns whether to carry out a plan that has just been shown. Without a yes, it fails.
    pub fn confirm(&mut self, consent: Consent, question: &str) -> Result<bool> {
        if consent.dry_run {
            return Ok(false);
        }
        if self.is_confirmed(consent) {
            return Ok(true);
        }
        if !self.can_ask {
            return Err(Error::new("nothing was changed, because there is no terminal to ask in")
                .with_hint("add --yes to go ahead"));
        }
        if !self.ask_yes_or_no(question, false)? {
            return Err(Error::new("nothing was changed"));
        }
        Ok(true)
    }

    /// Without a terminal the answer is no.
    pub fn ask_yes_or_no(&mut self, question: &str, default: bool) -> Result<bool> {
        if !self.can_ask {
            return Ok(false);
        }
        self.out.flush()?;
        // What was typed before the question was there is no answer to it.
        sys::terminal::discard_typed_ahead();
        let choices = if default { "[Y/n]" } else { "[y/N]" };
        write!(self.err, "{question} {choices} ")?;
        let mut answer = String::new();
        if io::stdin().read_line(&mut answer)? == 0 {
            return Ok(false);
        }
        match answer.trim().to_lowercase().as_str() {
            "" => Ok(default),
            "y" | "yes" => Ok(true),
            _ => Ok(false),
        }
    }
}
