//! Compares one file with what its slot says about it.

use super::visit::Visit;
use super::{Halt, MAX_FILE_BYTES, Scan};
use crate::model::{LeftOut, State};
use crate::sys::{FileKind, Metadata, Obstacle};
use crate::workspace::listing::{Note, Slot};
use crate::workspace::read;
use crate::workspace::rules::Verdict;

/// What became of one name.
pub enum Outcome {
    Same,
    Now(State),
    /// It may have new content, of this size.
    Unread(u64),
    /// It was written, and is left out as it was before.
    RewrittenUnread(LeftOut),
    /// It changed its type or vanished while the scan ran.
    Raced,
}

impl Outcome {
    /// For a name whose state has no content.
    pub fn of_state(slot: &mut Slot, state: State) -> Self {
        let note = Some(Note::of_state(state));
        if slot.note == note {
            return Self::Same;
        }
        slot.note = note;
        Self::Now(state)
    }

    /// For a name that was listed and is no longer there.
    pub fn gone(slot: &mut Slot) -> Self {
        slot.note = None;
        Self::Now(State::Absent)
    }
}

/// Looks at the names in one folder that are not folders themselves.
pub struct Examiner<'a> {
    pub scan: &'a Scan<'a>,
    pub visit: &'a Visit<'a>,
    /// The size of all files so far that a snapshot takes.
    pub bytes: u64,
}

impl Examiner<'_> {
    pub fn examine(&mut self, slot: &mut Slot) -> Result<Outcome, Halt> {
        let may_have_changed = self.visit.is_dirty(slot) || slot.is_unsettled();
        match slot.verdict {
            Verdict::Skip(reason) if reason == LeftOut::Ignored || reason.is_data() => {
                if !may_have_changed && slot.unread_reason() == Some(reason) {
                    return Ok(Outcome::Same);
                }
                match self.visit.metadata_of(&slot.name) {
                    Ok(file) if file.kind == FileKind::File => self.left_out_file(slot, &file, reason),
                    _ => Ok(Outcome::of_state(slot, State::LeftOut(reason))),
                }
            }
            Verdict::Skip(reason) => Ok(Outcome::of_state(slot, State::LeftOut(reason))),
            _ if may_have_changed => self.taken_name(slot),
            _ => Ok(Outcome::Same),
        }
    }

    fn taken_name(&mut self, slot: &mut Slot) -> Result<Outcome, Halt> {
        let file = match self.visit.metadata_of(&slot.name) {
            Ok(file) => file,
            Err(cause) if Obstacle::of(&cause) == Obstacle::Missing => return Ok(Outcome::gone(slot)),
            Err(_) => return Ok(Outcome::of_state(slot, State::LeftOut(LeftOut::Unreadable))),
        };
        match file.kind {
            FileKind::File if file.size > MAX_FILE_BYTES => {
                self.left_out_file(slot, &file, LeftOut::TooLarge)
            }
            FileKind::File | FileKind::Link => self.taken_file(slot, &file),
            FileKind::Folder => Ok(Outcome::Raced),
            FileKind::Special => Ok(Outcome::of_state(slot, State::LeftOut(LeftOut::Special))),
            FileKind::InCloud => Ok(Outcome::of_state(slot, State::LeftOut(LeftOut::InCloud))),
        }
    }

    fn taken_file(&mut self, slot: &mut Slot, file: &Metadata) -> Result<Outcome, Halt> {
        self.bytes += file.size;
        let reread = self.scan.reread;
        let must_reread = !reread.is_empty() && reread.contains(&self.visit.path_of(slot));
        if !must_reread && self.is_as_noted(slot, file) {
            return Ok(Outcome::Same);
        }
        slot.note = None;
        self.note_links(slot, file)?;
        Ok(Outcome::Unread(file.size))
    }

    fn is_as_noted(&self, slot: &Slot, file: &Metadata) -> bool {
        let Some(note) = slot.note else { return false };
        if note == Note::of_file(file.fingerprint()) {
            return true;
        }
        // A database's note covers its sidecars, so only it and changed files get this far.
        let database = read::with_sidecars(self.visit.open, &self.visit.way_to(&slot.name), *file);
        note == Note::of_file(database.fingerprint())
    }

    /// Notes the metadata of a regular file that is left out, so that a later write to it shows.
    fn left_out_file(&self, slot: &mut Slot, file: &Metadata, reason: LeftOut) -> Result<Outcome, Halt> {
        let note = Note::of_unread(reason, file.write_fingerprint(self.visit.volume));
        if slot.note == Some(note) && slot.hard_linked == file.has_other_names {
            return Ok(Outcome::Same);
        }
        let was_written = slot.note.is_some_and(|earlier| note.shows_write_since(earlier));
        slot.note = Some(note);
        self.note_links(slot, file)?;
        Ok(if was_written { Outcome::RewrittenUnread(reason) } else { Outcome::Now(State::LeftOut(reason)) })
    }

    /// For a file that has changed. If it has other names they have changed too, and a watcher hears
    /// only of the one that was used.
    fn note_links(&self, slot: &mut Slot, file: &Metadata) -> Result<(), Halt> {
        slot.hard_linked = file.has_other_names;
        if slot.hard_linked && self.scan.hints.is_some() {
            return Err(Halt::HintsFallShort);
        }
        Ok(())
    }
}
