//! `ckpt check` and `backup`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::Context;
use crate::error::{Error, Result};
use crate::model::{path_to_text, some_of};
use crate::render::text::{self, count, name};

/// Verify the database and all stored content
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt check")]
pub struct Check {}

/// Write a consistent copy of the store, even while agents are at work
#[derive(Args)]
#[command(after_help = "Example:\n  ckpt backup ~/ckpt-backup.db    `ckpt import` reads it back")]
pub struct Backup {
    /// A new file, or an earlier backup
    file: PathBuf,
}

impl Check {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let findings = cx.ckpt()?.checker().check()?;
        if cx.json {
            cx.print_json(&findings)?;
        } else {
            for fault in &findings.faults {
                cx.say(name(fault))?;
            }
            for damaged in &findings.damaged {
                let users = if damaged.used_by.is_empty() {
                    "part of other content".into()
                } else {
                    some_of(damaged.used_by.iter())
                };
                cx.say(format!("blob {} is damaged: {}", damaged.blob, name(users)))?;
            }
        }
        match findings.faults.len() + findings.damaged.len() {
            0 => cx.note(format!("The store is whole: {} verified", count(findings.blobs as usize, "blob"))),
            problems => Err(Error::new(format!("the store is damaged: {}", count(problems, "problem"))).with_hint(
                "whatever is not named can still be restored; to start afresh, move the store's folder aside and run `ckpt import FILE` on a backup",
            )),
        }
    }
}

impl Backup {
    pub fn run(self, cx: &mut Context) -> Result<()> {
        let ckpt = cx.ckpt()?;
        let path = cx.dir.join(&self.file);
        let bytes = ckpt.checker().backup(&path)?;
        if cx.json {
            return cx.print_json(&json!({"path": path_to_text(&path), "bytes": bytes}));
        }
        cx.note(format!("Wrote {} ({})", name(self.file.display()), text::bytes(bytes)))
    }
}
