//! Walks the folders, comparing each with its listing.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use rayon::iter::{IntoParallelIterator, ParallelExtend, ParallelIterator};
use rayon::slice::ParallelSliceMut;

use super::examine::{Examiner, Outcome};
use super::judge::Judge;
use super::quota::Quota;
use super::visit::Visit;
use super::{
    Changed, Found, Halt, MAX_BYTES, MAX_FILES, Scan, ScanError, Unread, allot, borrowed, judge, names,
    transient,
};
use crate::error::{Error, OnPath};
use crate::model::{LeftOut, RelPath, State};
use crate::sys::lock::has_passed;
use crate::sys::volume::Volume;
use crate::sys::{self, Folder, Metadata, Obstacle};
use crate::workspace::dirty::Names;
use crate::workspace::listing::{Header, Listing, Note, Slot};
use crate::workspace::rules::{PathSet, Rules, Verdict};
use crate::workspace::{rebuildable, whole};

const NO_ROOM: State = State::LeftOut(LeftOut::NoRoom);

/// A deeper folder is left out.
const MAX_DEPTH: usize = 100;
/// Further folders are reached from one of these, as macOS lets a process have only 256 files open.
const MOST_OPEN_FOLDERS: u64 = 64;
/// Fewer files than this are stat'ed sooner than another core can take them over.
const FILES_PER_TASK: usize = 256;
/// Likewise for the folders of a whole workspace.
const FEW_FOLDERS: usize = 100;
/// With a listing no longer than this, opening a folder costs more than a longer path to each name.
const SHORT_LISTING_BYTES: usize = 512;
/// Such a path stays far below any system's limit.
const LONGEST_WAY: usize = 200;

/// A slot with its position in its listing.
type Numbered<'s, 'a> = (usize, &'s mut Slot<'a>);

/// What became of the name at a position, for one that is not as it was.
type News = Result<(usize, Outcome), Halt>;

struct Walk<'a, 'b> {
    scan: &'b Scan<'a>,
    found: Mutex<Found<'a>>,
    /// How much source there is so far.
    files: AtomicU64,
    bytes: AtomicU64,
    open_folders: AtomicU64,
    /// There are enough folders to be worth starting threads for.
    parallel: bool,
}

/// A folder that the walk is about to go into.
struct Entered<'w> {
    metadata: Metadata,
    /// `None` if too many are open, or if it is small and its names are as they were.
    open: Option<OpenFolder<'w>>,
}

/// A folder that counts among those that the walk has open.
struct OpenFolder<'w> {
    folder: Folder,
    count: &'w AtomicU64,
}

impl Drop for OpenFolder<'_> {
    fn drop(&mut self) {
        self.count.fetch_sub(1, Relaxed);
    }
}

impl<'a> Scan<'a> {
    /// Walks the workspace on all cores.
    pub fn run(&self, root: &Folder, rules: &Rules) -> Result<Found<'a>, Halt> {
        let is_known_to_be_small = (1..=FEW_FOLDERS).contains(&self.listings.len());
        let walk = Walk {
            scan: self,
            found: Mutex::default(),
            files: AtomicU64::new(0),
            bytes: AtomicU64::new(0),
            open_folders: AtomicU64::new(0),
            parallel: self.hints.is_none() && !is_known_to_be_small,
        };
        let metadata = root.metadata().cannot("read", self.root)?;
        let visit = Visit {
            open: root,
            way: b"",
            path: &RelPath::ROOT,
            rules,
            recheck: self.recheck,
            verdict: Verdict::Take,
            dirty: self.dirty_in(&RelPath::ROOT),
            enclosure: None,
            quota: &Quota::default(),
            device: metadata.id.device,
            volume: root.volume(),
        };
        if let State::LeftOut(reason) = walk.scan_folder(&visit, &metadata)? {
            return Err(ScanError::RootLeftOut { root: self.root.to_owned(), reason }.into());
        }
        let mut found = walk.found.into_inner().unwrap_or_else(PoisonError::into_inner);
        if self.hints.is_some_and(|hints| hints.may_miss_a_move(&found.changed)) {
            return Err(Halt::HintsFallShort);
        }
        found.changed.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        let given_up = std::mem::take(&mut found.given_up).into_iter().collect::<PathSet>();
        if !given_up.is_empty() {
            found.changed.retain(|folder| !given_up.has_at_or_above(&folder.path));
        }
        borrowed::settle(self.exceptions, root, &mut found);
        allot::fit_data(self, root, &mut found)?;
        // A watcher need not watch what is left out, nor a `.git`, which soon will be again.
        let repositories = found.wholes.iter().filter(|top| whole::is_repository(top));
        let left_out: PathSet = found.refused.iter().chain(repositories).cloned().collect();
        if !left_out.is_empty() {
            found.visited.retain(|folder| !left_out.has_at_or_above(folder));
        }
        found.changed.retain(|folder| folder.differs);
        Ok(found)
    }

    fn dirty_in(&self, folder: &RelPath) -> &'a Names {
        match self.hints {
            Some(hints) if self.listings.contains_key(folder) => hints.names_in(folder),
            _ => &Names::All,
        }
    }
}

impl<'a> Walk<'a, '_> {
    /// Scans a folder, given its parent's rules. Returns the state of the folder itself.
    fn scan_folder(&self, visit: &Visit, metadata: &Metadata) -> Result<State, Halt> {
        let scan = self.scan;
        if has_passed(scan.deadline) {
            return Err(Halt::OutOfTime);
        }
        let cached = scan.listings.get(visit.path);
        let listing = match cached {
            Some(pages) => Listing::of_pages(pages).ok_or(Halt::DamagedListing)?,
            None => Listing::default(),
        };
        let old = listing.header;
        let mut folder = Changed::new(visit.path.clone(), listing);
        folder.volume = visit.volume;
        let is_new_data = visit.verdict.is_data() && cached.is_none() && !self.leads_to_exception(visit.path);
        if is_new_data && visit.quota.is_used_up() {
            return Ok(NO_ROOM);
        }
        if let Some(reason) = self.update_names(visit, metadata, &mut folder)? {
            return Ok(State::LeftOut(reason));
        }
        if is_new_data {
            visit.quota.spend(folder.listing.slots.len());
            if visit.quota.is_used_up() {
                return Ok(NO_ROOM);
            }
        }

        let own = judge::own_rules(scan.root, visit, &folder.listing)?;
        let rules = own.rules.as_ref().unwrap_or(visit.rules);
        folder.listing.header.rules = Some(rules.hash);
        folder.listing.header.index = own.index;
        let rules_changed = old.rules != Some(rules.hash);
        let recheck = visit.recheck || old.index != own.index;
        if scan.hints.is_some() && cached.is_some() && (rules_changed || recheck) {
            return Err(Halt::HintsFallShort);
        }
        let mut visit = Visit { rules, recheck, ..*visit };
        if names::may_have_had_a_link(&visit, &folder.listing) {
            visit.dirty = &Names::All;
        }
        visit.enclosure = judge::enclosure(scan.root, &visit, &folder.listing);
        let judge = Judge { scan, visit: &visit, rules_changed };
        let verdicts_changed = judge.update_verdicts(&mut folder.listing);
        if cached.is_none() && transient::holds_only_placeholders(&visit, &folder.listing) {
            self.found().visited.push(folder.path);
            return Ok(State::LeftOut(LeftOut::Transient));
        }

        let outcomes = self.examine_all(&visit, &mut folder.listing.slots)?;
        if is_new_data && visit.quota.is_used_up() {
            return Ok(NO_ROOM);
        }
        folder.differs = verdicts_changed
            || !outcomes.is_empty()
            || !folder.states.is_empty()
            || folder.listing.header != old;
        for (slot, outcome) in outcomes {
            add_outcome(&mut folder, slot, outcome);
        }
        self.add_folder(&visit, folder);
        Ok(State::Folder(metadata.permissions()))
    }

    /// Whether a command or a rewind needs something in `folder`, however much else is there.
    fn leads_to_exception(&self, folder: &RelPath) -> bool {
        let exceptions = self.scan.exceptions;
        exceptions.restored.has_at_or_below(folder)
            || exceptions.about_to_go.has_at_or_below(folder) && !exceptions.about_to_go.contains(folder)
    }

    /// Reads the folder's names anew if need be. Returns why it is left out, if they say so.
    fn update_names(
        &self,
        visit: &Visit,
        metadata: &Metadata,
        folder: &mut Changed<'a>,
    ) -> Result<Option<LeftOut>, Halt> {
        let scan = self.scan;
        let is_data_on_its_own = visit.verdict.is_data() && visit.enclosure.is_none();
        let is_restored = || scan.exceptions.restored.has_at_or_below(visit.path);
        let trusts_times = visit.volume == Volume::Reliable;
        let earlier = folder.listing.header.fingerprint;
        if !trusts_times || earlier != Some(metadata.fingerprint()) {
            if is_data_on_its_own && rebuildable::has_marker(&scan.root.join(visit.path)) && !is_restored() {
                return Ok(Some(LeftOut::Rebuildable));
            }
            let mut fingerprint = if trusts_times { scan.start.settled(metadata) } else { None };
            if folder.listing.is_partial {
                names::look_up_hinted(scan, visit, folder)?;
                fingerprint = fingerprint.map(as_unlisted);
            } else if names::list_all(visit, folder).is_err() {
                return Ok(Some(LeftOut::Unreadable));
            }
            folder.has_new_names = earlier != Some(as_unlisted(metadata.fingerprint()));
            folder.listing.header.fingerprint = fingerprint;
        }
        if judge::is_other_worktree(scan.root, visit, &folder.listing) {
            return Ok(Some(LeftOut::Worktree));
        }
        if whole::is_repository(visit.path) {
            self.found().wholes.push(visit.path.clone());
        } else if is_data_on_its_own && judge::is_server(visit, &folder.listing) {
            if !scan.exceptions.named_for_deletion.has_at_or_above(visit.path) && !is_restored() {
                return Ok(Some(LeftOut::Server));
            }
            self.found().wholes.push(visit.path.clone());
        }
        Ok(None)
    }

    fn found(&self) -> MutexGuard<'_, Found<'a>> {
        self.found.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add_folder(&self, visit: &Visit, folder: Changed<'a>) {
        let slots = &folder.listing.slots;
        let taken =
            slots.iter().filter(|slot| !slot.is_folder && !matches!(slot.verdict, Verdict::Skip(_))).count();
        let has_data = visit.verdict.is_data() || slots.iter().any(|slot| slot.verdict.takes_data());
        let mut found = self.found();
        found.names += taken as u64;
        found.visited.push(folder.path.clone());
        if folder.differs || has_data || folder.path.is_root() {
            found.changed.push(folder);
        }
    }

    /// Looks at each name, and returns what became of those that are not as they were.
    fn examine_all(&self, visit: &Visit, slots: &mut [Slot]) -> Result<Vec<(usize, Outcome)>, Halt> {
        self.count_files(slots)?;
        self.check_bytes()?;
        // In a parallel walk, each subfolder is a task of its own.
        let (tasks, mut others): (Vec<Numbered>, Vec<Numbered>) =
            slots.iter_mut().enumerate().partition(|(_, slot)| slot.is_folder && self.parallel);
        let mut news = if matches!(visit.dirty, Names::All) && others.len() > FILES_PER_TASK {
            let chunks = others.par_chunks_mut(FILES_PER_TASK);
            chunks.flat_map_iter(|chunk| self.examine_in_turn(visit, chunk)).collect()
        } else {
            self.examine_in_turn(visit, &mut others)
        };
        if !tasks.is_empty() {
            let examine = |(index, slot)| news_of(index, self.examine_subfolder(visit, slot));
            news.par_extend(tasks.into_par_iter().filter_map(examine));
        }
        self.check_bytes()?;
        news.into_iter().collect()
    }

    fn examine_in_turn(&self, visit: &Visit, slots: &mut [Numbered]) -> Vec<News> {
        let mut examiner = Examiner { scan: self.scan, visit, bytes: 0 };
        let mut source_bytes = 0;
        let mut news = Vec::new();
        for (index, slot) in slots {
            let outcome =
                if slot.is_folder { self.examine_subfolder(visit, slot) } else { examiner.examine(slot) };
            slot.size = std::mem::take(&mut examiner.bytes);
            if !slot.verdict.is_data() {
                source_bytes += slot.size;
            }
            news.extend(news_of(*index, outcome));
        }
        self.bytes.fetch_add(source_bytes, Relaxed);
        news
    }

    fn count_files(&self, slots: &[Slot]) -> Result<(), ScanError> {
        let is_source_file =
            |slot: &&Slot| !slot.is_folder && matches!(slot.verdict, Verdict::Take | Verdict::TakeIgnored);
        let here = slots.iter().filter(is_source_file).count() as u64;
        let before = self.files.fetch_add(here, Relaxed);
        if before + here > MAX_FILES { Err(ScanError::TooManyFiles) } else { Ok(()) }
    }

    fn check_bytes(&self) -> Result<(), ScanError> {
        if self.bytes.load(Relaxed) > MAX_BYTES { Err(ScanError::TooManyBytes) } else { Ok(()) }
    }

    fn examine_subfolder(&self, parent: &Visit, slot: &mut Slot) -> Result<Outcome, Halt> {
        if let Verdict::Skip(reason) = slot.verdict {
            return Ok(Outcome::of_state(slot, State::LeftOut(reason)));
        }
        let path = parent.path_of(slot);
        let is_outside_hints = self.scan.hints.is_some_and(|hints| !hints.visits(&path));
        if is_outside_hints && slot.note.is_some_and(Note::is_of_folder) {
            return Ok(Outcome::Same);
        }
        if path.names().count() > MAX_DEPTH {
            return Ok(Outcome::of_state(slot, State::LeftOut(LeftOut::TooLarge)));
        }
        let way = parent.way_to(&slot.name).into_owned();
        if parent.open.is_in_cloud(&way) {
            return Ok(Outcome::of_state(slot, State::LeftOut(LeftOut::InCloud)));
        }
        // Data never stops a snapshot.
        let is_data = slot.verdict.is_data();
        let state = match self.enter(parent, &way, &path) {
            Ok(entered) => match self.descend(parent, &entered, way, &path, slot) {
                Err(Halt::Failed(_)) if is_data => State::LeftOut(LeftOut::Unreadable),
                state => state?,
            },
            Err(cause) => match Obstacle::of(&cause) {
                Obstacle::Missing => State::Absent,
                Obstacle::NotAFolder | Obstacle::Link => return Ok(Outcome::Raced),
                Obstacle::NoAccess | Obstacle::NotPermitted => State::LeftOut(LeftOut::Unreadable),
                _ if is_data => State::LeftOut(LeftOut::Unreadable),
                _ => return Err(Error::from(cause).context(format!("cannot open {path}")).into()),
            },
        };
        if is_data && !state.is_folder() {
            let mut found = self.found();
            found.given_up.push(path.clone());
            if state == NO_ROOM {
                slot.verdict = Verdict::Skip(LeftOut::NoRoom);
                found.refused.push(path);
            }
        }
        Ok(Outcome::of_state(slot, state))
    }

    fn enter(&self, parent: &Visit, way: &[u8], path: &RelPath) -> io::Result<Entered<'_>> {
        if let Some(cached) = self.scan.listings.get(path)
            && let [only_page] = &cached.read[..]
            && only_page.data.len() <= SHORT_LISTING_BYTES
            && way.len() <= LONGEST_WAY
        {
            let metadata = parent.open.metadata_of(way)?;
            let trusts_times = parent.volume == Volume::Reliable && metadata.id.device == parent.device;
            let listed = Header::parse(&only_page.data).and_then(|header| header.fingerprint);
            if trusts_times && listed == Some(metadata.fingerprint()) {
                return Ok(Entered { metadata, open: None });
            }
        }
        let folder = parent.open.open_folder(way)?;
        let metadata = folder.metadata()?;
        let can_be_reached = way.len() <= LONGEST_WAY && metadata.id.device == parent.device;
        if can_be_reached && self.open_folders.load(Relaxed) >= MOST_OPEN_FOLDERS {
            return Ok(Entered { metadata, open: None });
        }
        self.open_folders.fetch_add(1, Relaxed);
        Ok(Entered { metadata, open: Some(OpenFolder { folder, count: &self.open_folders }) })
    }

    /// Scans the subfolder at `path`, to which `way` leads from the folder that `parent` has open.
    fn descend(
        &self,
        parent: &Visit,
        entered: &Entered,
        mut way: Vec<u8>,
        path: &RelPath,
        slot: &Slot,
    ) -> Result<State, Halt> {
        let id = entered.metadata.id;
        if id == self.scan.store {
            return Ok(State::LeftOut(LeftOut::Store));
        }
        let dirty = self.scan.dirty_in(path);
        let mut visit = Visit { path, verdict: slot.verdict, dirty, device: id.device, ..*parent };
        if let Some(OpenFolder { folder, .. }) = &entered.open {
            visit.open = folder;
            visit.way = b"";
            if id.device != parent.device {
                visit.volume = folder.volume();
            }
        } else {
            way.push(b'/');
            visit.way = &way;
        }
        let rules_inside;
        if slot.verdict == Verdict::Take {
            visit.enclosure = None;
        } else {
            rules_inside = parent.rules.in_ignored_folder();
            visit.rules = &rules_inside;
        }
        // Git tracks nothing in a folder of data.
        if slot.verdict.is_data() && slot.earlier_verdict.is_data() && !self.scan.recheck {
            visit.recheck = false;
        }
        let own_quota = if slot.verdict.is_data() { parent.quota.share() } else { Some(Quota::default()) };
        visit.quota = own_quota.as_ref().unwrap_or(parent.quota);
        self.scan_folder(&visit, &entered.metadata)
    }
}

fn news_of(index: usize, outcome: Result<Outcome, Halt>) -> Option<News> {
    match outcome {
        Ok(Outcome::Same) => None,
        Ok(outcome) => Some(Ok((index, outcome))),
        Err(halt) => Some(Err(halt)),
    }
}

fn add_outcome(folder: &mut Changed, slot: usize, outcome: Outcome) {
    match outcome {
        Outcome::Same => {}
        Outcome::Now(state) => folder.states.push((folder.path_of(slot), state)),
        Outcome::Unread(size) => folder.unread.push(Unread { slot, size }),
        Outcome::RewrittenUnread(reason) => {
            // The reason may be the other one of the two.
            folder.states.push((folder.path_of(slot), State::LeftOut(reason)));
            folder.rewritten_unread.push((folder.path_of(slot), reason));
        }
        Outcome::Raced => folder.listing.header.fingerprint = None,
    }
}

/// What a listing has in place of its folder's fingerprint, if only some names were looked up. The next
/// scan of all the folder then lists it, and still knows whether it has changed since.
fn as_unlisted(fingerprint: u64) -> u64 {
    sys::quick_hash(fingerprint)
}
