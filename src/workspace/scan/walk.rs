//! Walks the folders, comparing each with its listing.

use std::borrow::Cow;
use std::ffi::CStr;
use std::fs::File;
use std::io::Read;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rayon::iter::{IntoParallelIterator, ParallelExtend, ParallelIterator};
use rayon::slice::ParallelSliceMut;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{AtFlags, Dir, FileType, Mode, Stat};
use rustix::io::Errno;

use super::{Changed, Found, Halt, MAX_BYTES, MAX_FILE_BYTES, MAX_FILES, Scan};
use crate::error::{Error, OnPath};
use crate::model::{LeftOut, RelPath, State};
use crate::sys;
use crate::sys::lock::has_passed;
use crate::sys::volume::Volume;
use crate::workspace::apply::TEMPORARY_PREFIX;
use crate::workspace::git::{self, Git};
use crate::workspace::listing::{Listing, Slot, UNKNOWN};
use crate::workspace::rebuildable;
use crate::workspace::rules::{Rules, Verdict};

/// A deeper folder is left out, since each level holds a descriptor open.
const MAX_DEPTH: usize = 100;
/// Fewer files than this are stat'ed sooner than another core can take them over.
const FILES_PER_TASK: usize = 256;
/// Likewise for the folders of a whole workspace.
const FEW_FOLDERS: usize = 100;
/// With a listing no longer than this, opening a folder costs more than a longer path to each name.
const SHORT_LISTING_BYTES: usize = 512;
/// Such a path stays far below any system's limit.
const LONGEST_WAY: usize = 200;

/// What became of one name.
enum Outcome {
    Same,
    Now(State),
    Unread(u64),
    /// It was written, and is left out as it was before.
    RewrittenUnread(LeftOut),
    /// It changed its type or vanished while the scan ran.
    Raced,
}

struct Walk<'a, 'b> {
    scan: &'b Scan<'a>,
    found: Mutex<Found<'a>>,
    files: AtomicU64,
    bytes: AtomicU64,
    /// There are enough folders to be worth starting threads for.
    parallel: bool,
}

/// The folder that is being scanned.
#[derive(Clone, Copy)]
struct Visit<'a> {
    /// This folder, or the nearest above it that is open.
    fd: BorrowedFd<'a>,
    /// The way from there to this folder, ending in a slash unless it is empty.
    way: &'a [u8],
    path: &'a RelPath,
    rules: &'a Rules,
    /// Verdicts that depend on git's index must be made again.
    recheck: bool,
    device: u64,
    volume: Volume,
}

impl Visit<'_> {
    /// The path from `fd` to a name in this folder.
    fn way_to<'a>(&self, name: &'a CStr) -> Cow<'a, [u8]> {
        if self.way.is_empty() { name.to_bytes().into() } else { [self.way, name.to_bytes()].concat().into() }
    }

    fn stat(&self, name: &CStr) -> rustix::io::Result<Stat> {
        rustix::fs::statat(self.fd, &*self.way_to(name), AtFlags::SYMLINK_NOFOLLOW)
    }

    /// As in git, an ignore file that is a symlink or unreadable has no rules.
    fn read_ignore_file(&self, name: &CStr) -> Option<Vec<u8>> {
        let file =
            File::from(rustix::fs::openat(self.fd, &*self.way_to(name), sys::FILE, Mode::empty()).ok()?);
        let mut text = Vec::with_capacity(4096);
        file.take(MAX_FILE_BYTES).read_to_end(&mut text).ok().map(|_| text)
    }
}

impl<'a> Scan<'a> {
    /// Walks the workspace on all cores.
    pub fn run(&self, root: BorrowedFd, rules: &Rules) -> Result<Found<'a>, Halt> {
        let parallel = self.hints.is_none() && !(1..=FEW_FOLDERS).contains(&self.listings.len());
        let walk = Walk { scan: self, parallel, found: Mutex::default(), files: 0.into(), bytes: 0.into() };
        let stat = rustix::fs::fstat(root).cannot("read", self.root)?;
        let visit = Visit {
            fd: root,
            way: b"",
            path: &RelPath::ROOT,
            rules,
            recheck: self.recheck,
            device: sys::device(&stat),
            volume: Volume::of(root),
        };
        if let Some(reason) = walk.folder(&visit, &stat)? {
            let error = Error::new(format!("{} is {}", self.root.display(), reason.describe()));
            return Err(error.with_hint("check its permissions").into());
        }
        let mut found = walk.found.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner());
        found.changed.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        found.names = walk.files.into_inner();
        Ok(found)
    }
}

impl<'a> Walk<'a, '_> {
    /// Scans a folder under its parent's rules. Returns why it is left out, if it is.
    fn folder(&self, visit: &Visit, stat: &Stat) -> Result<Option<LeftOut>, Halt> {
        let (scan, path) = (self.scan, visit.path);
        if has_passed(scan.deadline) {
            return Err(Halt::OutOfTime);
        }
        let cached = scan.listings.get(path).map(|data| Listing::parse(data).ok_or(Halt::DamagedListing));
        let mut listing = cached.transpose()?.unwrap_or_default();
        let old_header = (listing.fingerprint, listing.rules, listing.index);
        let mut states = Vec::new();
        let trusts_times = visit.volume == Volume::Reliable;
        let relisted = !trusts_times || listing.fingerprint != sys::fingerprint(stat);
        if relisted {
            let Ok(gone) = relist(visit.fd, &mut listing) else { return Ok(Some(LeftOut::Unreadable)) };
            states.extend(gone.iter().map(|slot| (path.join(slot.name.to_bytes()), State::Absent)));
            listing.fingerprint = if trusts_times { scan.start.settled(stat) } else { UNKNOWN };
        }
        let Some(rules) = self.rules_in(visit, &mut listing)? else { return Ok(Some(LeftOut::Worktree)) };
        let rules = rules.as_ref().unwrap_or(visit.rules);
        listing.rules = rules.hash;
        let rejudge = listing.rules != old_header.1;
        let recheck = visit.recheck || listing.index != old_header.2;
        if scan.hints.is_some() && (rejudge || recheck) && scan.listings.contains_key(path) {
            return Err(Halt::HintsFallShort);
        }
        let visit = Visit { rules, recheck, ..*visit };
        let rejudged = self.judge(&visit, &mut listing.slots, rejudge);
        let dirty = relisted || scan.hints.is_none_or(|hints| hints.dirty.contains(path));
        let outcomes = self.examine_all(&visit, &mut listing.slots, dirty)?;

        let mut unread = Vec::new();
        let mut rewritten_unread = Vec::new();
        let same = outcomes.is_empty() && states.is_empty() && !rejudged;
        for (index, outcome) in outcomes {
            match outcome {
                Outcome::Same => {}
                Outcome::Now(state) => states.push((path.join(listing.slots[index].name.to_bytes()), state)),
                Outcome::Unread(size) => unread.push((index, size)),
                Outcome::RewrittenUnread(reason) => {
                    let file = path.join(listing.slots[index].name.to_bytes());
                    // The reason may be the other one of the two.
                    states.push((file.clone(), State::LeftOut(reason)));
                    rewritten_unread.push((file, reason));
                }
                Outcome::Raced => listing.fingerprint = UNKNOWN,
            }
        }
        let mut found = self.found.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        found.visited.push(path.clone());
        if !same || old_header != (listing.fingerprint, listing.rules, listing.index) {
            found.changed.push(Changed {
                path: path.clone(),
                listing,
                relisted,
                states,
                unread,
                rewritten_unread,
            });
        }
        Ok(None)
    }

    /// Returns the folder's rules if it adds any to its parent's, or `None` for another worktree.
    fn rules_in(&self, visit: &Visit, listing: &mut Listing) -> Result<Option<Option<Rules>>, Error> {
        let (mut own, path) = (None, visit.path);
        listing.index = 0;
        if path.is_root() {
            listing.index = visit.rules.git().index_fingerprint();
        } else if listing.find(c".git").is_some() {
            let top = self.scan.root.join(path);
            if git::is_linked_worktree(&top) {
                return Ok(None);
            }
            let rules = own.insert(visit.rules.in_repository(Git::at(&top), path));
            listing.index = rules.git().index_fingerprint();
        }
        let read = |name| listing.find(name).and_then(|_| visit.read_ignore_file(name));
        if let Some(text) = read(c".gitignore") {
            own.get_or_insert_with(|| visit.rules.clone()).add_gitignore(path, text);
        }
        if listing.find(c".ckptignore").is_some() {
            // Matching nothing would capture just what the user meant to keep out.
            let text = read(c".ckptignore").filter(|text| !text.contains(&0)).ok_or_else(|| {
                Error::new(format!("{} is not a readable file of UTF-8 text", path.join(b".ckptignore")))
                    .with_hint("save it as UTF-8, and not as a symlink")
            })?;
            if text.windows(2).any(|pair| pair[0] == b'\r' && !b"\r\n".contains(&pair[1])) {
                let file = path.join(b".ckptignore");
                return Err(Error::new(format!("{file} has lines that end in CR alone"))
                    .with_hint("save it with LF or CRLF line ends"));
            }
            own.get_or_insert_with(|| visit.rules.clone()).add_ckptignore(path, text);
        }
        Ok(Some(own))
    }

    /// Brings the verdicts up to date. Returns whether any changed.
    fn judge(&self, visit: &Visit, slots: &mut [Slot], all: bool) -> bool {
        let (exceptions, mut changed) = (self.scan.exceptions, false);
        let leads_to_wanted =
            !exceptions.wanted.is_empty() && (visit.path.is_root() || exceptions.wants(visit.path));
        for slot in slots {
            let path = || visit.path.join(slot.name.to_bytes());
            let ignored = matches!(slot.verdict, Verdict::TakeIgnored | Verdict::Skip(LeftOut::Ignored));
            if all
                || slot.fingerprint == UNKNOWN
                || ignored && (visit.recheck || leads_to_wanted && exceptions.wants(&path()))
            {
                let verdict = visit.rules.judge(&path(), slot.is_folder, exceptions);
                changed |= verdict != slot.verdict;
                slot.verdict = verdict;
            }
        }
        changed
    }

    /// Looks at each name, and returns what became of those that are not as they were.
    fn examine_all(
        &self,
        visit: &Visit,
        slots: &mut [Slot],
        dirty: bool,
    ) -> Result<Vec<(usize, Outcome)>, Halt> {
        let taken =
            slots.iter().filter(|slot| !slot.is_folder && !matches!(slot.verdict, Verdict::Skip(_))).count();
        if self.files.fetch_add(taken as u64, Relaxed) + taken as u64 > MAX_FILES {
            return Err(too_big("a million files").into());
        }
        let check_bytes =
            || if self.bytes.load(Relaxed) > MAX_BYTES { Err(too_big("20 GiB")) } else { Ok(()) };
        check_bytes()?;
        let examine = |(index, slot): (usize, &mut Slot), bytes: &mut u64| match self
            .examine(visit, slot, dirty, bytes)
        {
            Ok(Outcome::Same) => None,
            other => Some(other.map(|outcome| (index, outcome))),
        };
        let (folders, mut files): (Vec<_>, Vec<_>) =
            slots.iter_mut().enumerate().partition(|(_, slot)| slot.is_folder && self.parallel);
        let examine_files = |files: &mut [(usize, &mut Slot)]| {
            let mut bytes = 0;
            let outcomes: Vec<_> =
                files.iter_mut().filter_map(|(index, slot)| examine((*index, slot), &mut bytes)).collect();
            self.bytes.fetch_add(bytes, Relaxed);
            outcomes
        };
        let mut outcomes = if dirty && files.len() > FILES_PER_TASK {
            files.par_chunks_mut(FILES_PER_TASK).flat_map_iter(examine_files).collect()
        } else {
            examine_files(&mut files)
        };
        if !folders.is_empty() {
            outcomes.par_extend(folders.into_par_iter().filter_map(|folder| examine(folder, &mut 0)));
        }
        check_bytes()?;
        outcomes.into_iter().collect()
    }

    fn examine(&self, visit: &Visit, slot: &mut Slot, dirty: bool, bytes: &mut u64) -> Result<Outcome, Halt> {
        let state = match slot.verdict {
            Verdict::Skip(LeftOut::Ignored) if !slot.is_folder => {
                if slot.unread_reason() == Some(LeftOut::Ignored) && !dirty && !slot.is_unsettled() {
                    return Ok(Outcome::Same);
                }
                if let Some(stat) = stat_unless_rebuildable(visit, slot) {
                    return self.unread_file(visit, slot, &stat, LeftOut::Ignored);
                }
                State::LeftOut(LeftOut::Ignored)
            }
            Verdict::Skip(reason) => State::LeftOut(reason),
            _ if slot.is_folder => match self.subfolder(visit, slot)? {
                Outcome::Now(state) => state,
                other => return Ok(other),
            },
            _ if !dirty && !slot.is_unsettled() => return Ok(Outcome::Same),
            _ => match visit.stat(&slot.name) {
                Err(Errno::NOENT) => return Ok(gone(slot)),
                Err(_) => State::LeftOut(LeftOut::Unreadable),
                Ok(stat) => match sys::kind(&stat) {
                    FileType::Directory => return Ok(Outcome::Raced),
                    FileType::RegularFile if stat.st_size as u64 > MAX_FILE_BYTES => {
                        return self.unread_file(visit, slot, &stat, LeftOut::TooLarge);
                    }
                    FileType::RegularFile | FileType::Symlink => {
                        *bytes += stat.st_size as u64;
                        return self.file(visit, slot, &stat);
                    }
                    _ => State::LeftOut(LeftOut::Special),
                },
            },
        };
        let fingerprint = fingerprint_of(state);
        Ok(if std::mem::replace(&mut slot.fingerprint, fingerprint) == fingerprint {
            Outcome::Same
        } else {
            Outcome::Now(state)
        })
    }

    fn file(&self, visit: &Visit, slot: &mut Slot, stat: &Stat) -> Result<Outcome, Halt> {
        let reread = self.scan.reread;
        if slot.fingerprint == sys::fingerprint(stat)
            && (reread.is_empty() || !reread.contains(&visit.path.join(slot.name.to_bytes())))
        {
            return Ok(Outcome::Same);
        }
        slot.fingerprint = UNKNOWN;
        self.note_links(slot, stat)?;
        Ok(Outcome::Unread(stat.st_size as u64))
    }

    /// Notes the stat of a regular file that is left out, so that a later write to it shows.
    fn unread_file(
        &self,
        visit: &Visit,
        slot: &mut Slot,
        stat: &Stat,
        reason: LeftOut,
    ) -> Result<Outcome, Halt> {
        let old_reason = slot.unread_reason();
        let was_written = slot.note_unread(reason, sys::write_fingerprint(stat, visit.volume));
        if !was_written && old_reason == Some(reason) && slot.hard_linked == (stat.st_nlink > 1) {
            return Ok(Outcome::Same);
        }
        self.note_links(slot, stat)?;
        Ok(if was_written { Outcome::RewrittenUnread(reason) } else { Outcome::Now(State::LeftOut(reason)) })
    }

    /// For a file that has changed. If it has other names they have changed too, and a watcher hears
    /// only of the one that was used.
    fn note_links(&self, slot: &mut Slot, stat: &Stat) -> Result<(), Halt> {
        slot.hard_linked = stat.st_nlink > 1;
        if slot.hard_linked && self.scan.hints.is_some() {
            return Err(Halt::HintsFallShort);
        }
        Ok(())
    }

    fn subfolder(&self, parent: &Visit, slot: &mut Slot) -> Result<Outcome, Halt> {
        let path = parent.path.join(slot.name.to_bytes());
        let ignored = slot.verdict == Verdict::TakeIgnored;
        if self.scan.hints.is_some_and(|hints| !hints.visit.contains(&path)) && was_folder(slot) {
            return Ok(Outcome::Same);
        }
        if path.names().count() > MAX_DEPTH {
            return Ok(Outcome::Now(State::LeftOut(LeftOut::TooLarge)));
        }
        let mut way = parent.way_to(&slot.name).into_owned();
        let (stat, fd) = match self.enter(parent, &way, &path) {
            Ok(entered) => entered,
            Err(Errno::NOENT) => return Ok(gone(slot)),
            Err(Errno::NOTDIR | Errno::LOOP) => return Ok(Outcome::Raced),
            Err(Errno::ACCESS | Errno::PERM) => return Ok(Outcome::Now(State::LeftOut(LeftOut::Unreadable))),
            Err(cause) => return Err(Error::from(cause).context(format!("cannot open {path}")).into()),
        };
        if (stat.st_dev, stat.st_ino) == (self.scan.store.st_dev, self.scan.store.st_ino) {
            return Ok(Outcome::Now(State::LeftOut(LeftOut::Store)));
        }
        let inside_ignored = ignored.then(|| {
            let mut rules = parent.rules.clone();
            rules.enter_ignored_folder();
            rules
        });
        way.push(b'/');
        let device = sys::device(&stat);
        let volume = match &fd {
            Some(fd) if device != parent.device => Volume::of(fd),
            _ => parent.volume,
        };
        let visit = Visit {
            device,
            volume,
            fd: fd.as_ref().map_or(parent.fd, AsFd::as_fd),
            way: if fd.is_some() { b"" } else { &way },
            path: &path,
            rules: inside_ignored.as_ref().unwrap_or(parent.rules),
            recheck: parent.recheck,
        };
        Ok(Outcome::Now(
            self.folder(&visit, &stat)?.map_or(State::Folder(sys::permissions(&stat)), State::LeftOut),
        ))
    }

    /// Returns a folder's stat, and opens it unless it is small and its names are as they were.
    fn enter(
        &self,
        parent: &Visit,
        way: &[u8],
        path: &RelPath,
    ) -> rustix::io::Result<(Stat, Option<OwnedFd>)> {
        let short = self
            .scan
            .listings
            .get(path)
            .filter(|data| data.len() <= SHORT_LISTING_BYTES && way.len() <= LONGEST_WAY);
        if let Some(data) = short {
            let stat = rustix::fs::statat(parent.fd, way, AtFlags::SYMLINK_NOFOLLOW)?;
            let trusts_times = parent.volume == Volume::Reliable && sys::device(&stat) == parent.device;
            if trusts_times && Listing::fingerprint_in(data) == Some(sys::fingerprint(&stat)) {
                return Ok((stat, None));
            }
        }
        let fd = sys::open_folder(parent.fd, way)?;
        Ok((rustix::fs::fstat(&fd)?, Some(fd)))
    }
}

/// Returns the stat of an ignored name, if it is a regular file whose loss would matter.
fn stat_unless_rebuildable(visit: &Visit, slot: &Slot) -> Option<Stat> {
    let known_to_matter = slot.unread_reason() == Some(LeftOut::Ignored);
    if !known_to_matter && rebuildable::has_known_name(&visit.path.join(slot.name.to_bytes())) {
        return None;
    }
    visit.stat(&slot.name).ok().filter(|stat| sys::kind(stat) == FileType::RegularFile)
}

/// The fingerprint of a state that has no content. A folder's is small, so that it can be told.
fn fingerprint_of(state: State) -> u64 {
    state.mode().map_or_else(|| sys::quick_hash(state), u64::from)
}

fn was_folder(slot: &Slot) -> bool {
    slot.fingerprint & !0o777 == fingerprint_of(State::Folder(0))
}

/// For a name that was listed and is no longer there.
fn gone(slot: &mut Slot) -> Outcome {
    slot.fingerprint = UNKNOWN;
    Outcome::Now(State::Absent)
}

/// Reads the folder's names anew, keeping what is known of those that stay. Returns the rest.
fn relist<'a>(fd: BorrowedFd, listing: &mut Listing<'a>) -> rustix::io::Result<Vec<Slot<'a>>> {
    let mut names = Vec::new();
    for entry in Dir::read_from(fd)? {
        let entry = entry?;
        let name = entry.file_name();
        if name == c"." || name == c".." || name.to_bytes().starts_with(TEMPORARY_PREFIX.as_bytes()) {
            continue;
        }
        let kind = match entry.file_type() {
            FileType::Unknown => rustix::fs::statat(fd, name, AtFlags::SYMLINK_NOFOLLOW)
                .map_or(FileType::Unknown, |stat| sys::kind(&stat)),
            kind => kind,
        };
        names.push(Slot::new(name.to_owned(), kind == FileType::Directory));
    }
    names.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    names.dedup_by(|a, b| a.name == b.name);
    let mut gone = Vec::new();
    for old in std::mem::replace(&mut listing.slots, names) {
        match listing.find(&old.name) {
            Some(index) if listing.slots[index].is_folder == old.is_folder => listing.slots[index] = old,
            Some(_) => {}
            None => gone.push(old),
        }
    }
    Ok(gone)
}

fn too_big(limit: &str) -> Error {
    Error::new(format!("the workspace holds more than {limit}"))
        .with_hint("name its bulky folders in a .ckptignore, or start in a smaller folder")
}
