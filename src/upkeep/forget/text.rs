//! Forgets a text, in every file, message and transcript line that holds it.

use std::time::Instant;

use super::report::{self, File, Forgotten, Version};
use super::search::Search;
use super::stages;
use crate::base::Base;
use crate::error::Result;
use crate::model::{Mark, Workspace};
use crate::record::catch_up::TranscriptReader;
use crate::snapshot;
use crate::store::upkeep::forget::{self, Holders};
use crate::store::{Db, Tx, content, reader, workspaces};
use crate::sys::Folder;
use crate::sys::lock::Access;
use crate::upkeep::error::ForgetError;
use crate::upkeep::glob;
use crate::upkeep::pacer::LOCK_TIME;
use crate::upkeep::secret::Secret;
use crate::workspace::read;

/// How many times a text is removed, if it has been recorded again each time.
const MAX_PASSES: usize = 3;

/// Works out where the text is now.
pub fn survey(base: &Base, search: &mut Search) -> Result<Forgotten> {
    let db = &base.store.db;
    search_everything(base, search)?;
    let mut plan = survey_content(db, search)?;
    let (messages, other_rows) = Holders::find(db)?.count();
    plan.messages = messages;
    plan.other_rows = other_rows;
    for name in forget::names_that_hold_it(db)? {
        plan.warnings.push(format!("the text stays in {name}"));
    }
    if search.met_damage() {
        plan.warnings.push("some content is damaged and could not be searched; `ckpt check` names it".into());
    }
    Ok(plan)
}

pub fn forget(base: &Base, search: &mut Search) -> Result<Forgotten> {
    let mut done = Forgotten::default();
    // Most of the searching is done before anyone has to wait for it.
    search_everything(base, search)?;
    for _ in 0..MAX_PASSES {
        done.add(remove_under_lock(base, search)?);
        stages::wipe_traces(base)?;
        let left = survey(base, search)?;
        if left.is_empty() {
            done.warnings = left.warnings;
            return Ok(done);
        }
    }
    Err(ForgetError::RecordedAgain { times: MAX_PASSES }.into())
}

/// Searches all content, and sets what the queries of rows look for.
fn search_everything(base: &Base, search: &mut Search) -> Result<()> {
    // Lines that wait in a transcript would bring it back in.
    TranscriptReader::new(base).catch_up_on_all()?;
    search.carry_on(base)?;
    let secret = search.secret().clone();
    forget::look_for(&base.store.db, move |text| secret.redact(text))
}

/// Returns the files and the transcript lines that use the content which was found.
fn survey_content(db: &Db, search: &Search) -> Result<Forgotten> {
    let mut versions = Vec::new();
    for blob in search.whole() {
        for (workspace, path) in forget::files_with(db, blob)? {
            versions.push(Version { workspace, path, blob });
        }
    }
    let mut plan = Forgotten { files: report::by_file(versions), ..Forgotten::default() };
    for file in &mut plan.files {
        file.blocked =
            !workspaces::is_retired(db, file.workspace.id)? && is_still_on_disk(search.secret(), file);
    }
    for blob in search.whole_or_cut() {
        if forget::is_line(db, blob)? {
            plan.lines += 1;
        }
    }
    Ok(plan)
}

fn is_still_on_disk(secret: &Secret, file: &File) -> bool {
    let Ok(root) = Folder::open(&file.workspace.path) else { return false };
    read::whole(&root, file.path.as_ref()).is_ok_and(|(bytes, _)| secret.is_in(&bytes))
}

/// The workspaces of `files`, which are in the order of their workspaces.
pub fn workspaces_of(files: &[File]) -> Vec<&Workspace> {
    let mut all: Vec<&Workspace> = files.iter().map(|file| &file.workspace).collect();
    all.dedup();
    all
}

fn remove_under_lock(base: &Base, search: &mut Search) -> Result<Forgotten> {
    // A row that gains the text after this is found by the search at the end of the pass.
    let holders = Holders::find(&base.store.db)?;
    search.carry_on(base)?;
    // This keeps out the scans and rewinds of every workspace, as any may have gained the text.
    let _content = base.lock_content(Access::Exclusive, Some(Instant::now() + LOCK_TIME))?;
    search.carry_on(base)?;
    base.store.as_long_write(|| base.store.write_durably(|tx| remove(tx, search, &holders)))
}

/// Takes the text out of every row, and returns where it was.
fn remove(tx: &Tx, search: &Search, holders: &Holders) -> Result<Forgotten> {
    let mut done = survey_content(tx, search)?;
    let touched = workspaces_of(&done.files);
    for workspace in &touched {
        stages::check_no_rewind_is_open(tx, workspace)?;
    }
    remove_from_files(tx, search, &done.files)?;
    remove_from_lines(tx, search)?;
    stages::note_removal(tx, &touched)?;
    let (messages, other_rows) = holders.redact(tx)?;
    done.messages = messages;
    done.other_rows = other_rows;
    Ok(done)
}

fn remove_from_files(tx: &Tx, search: &Search, files: &[File]) -> Result<()> {
    for file in files.iter().filter(|file| file.blocked) {
        workspaces::mark(tx, file.workspace.id, Mark::Forgotten, &glob::of_path(&file.path))?;
    }
    for blob in search.whole() {
        for (workspace, path) in forget::files_with(tx, blob)? {
            let was_current = forget::forget_content(tx, workspace.id, &path, Some(blob))?;
            if was_current {
                snapshot::have_looked_at_again(tx, workspace.id, [&path])?;
            }
        }
    }
    Ok(())
}

fn remove_from_lines(tx: &Tx, search: &Search) -> Result<()> {
    let mut frames = reader::Cache::default();
    for blob in search.whole_or_cut() {
        if !forget::is_line(tx, blob)? {
            continue;
        }
        let replacement = match search.secret().redact_line(&frames.get_or_empty(tx, Some(blob))?) {
            Some(line) => Some(content::put(tx, line)?),
            // Without its line, an entry is resumed from its message.
            None => None,
        };
        forget::replace_line(tx, blob, replacement)?;
    }
    Ok(())
}
