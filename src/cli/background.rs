//! `ckpt background`: a job that nobody watches, so that only the log tells how it went.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::context;
use crate::base::jobs::Job;
use crate::diagnostics;
use crate::error::Result;

/// What ckpt starts by itself, off the prompt's path
#[derive(Args)]
#[command(hide = true)]
pub struct Background {
    job: Job,
    workspace: PathBuf,
}

impl Background {
    pub fn run(self) -> Result<()> {
        let job = self.job;
        let started = Instant::now();
        let result = context::open().and_then(|ckpt| ckpt.run_job(job, &self.workspace));
        let elapsed_ms = started.elapsed().as_millis();
        match &result {
            Err(error) => {
                tracing::error!(?job, elapsed_ms, error = diagnostics::describe(error), "the job failed")
            }
            Ok(()) if matches!(job, Job::Cleanup) => {
                tracing::info!(elapsed_ms, "the daily cleanup has ended")
            }
            Ok(()) => {}
        }
        result
    }
}
