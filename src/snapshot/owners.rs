//! Gathers what the ownership rule needs to know about each change. It only reads.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::rc::Rc;

use crate::error::Result;
use crate::model::{
    Claim, ClaimKind, Evidence, FileTimes, LeftOut, Named, Owner, Reason, RelPath, Rewind, SessionId,
    SnapshotId, Source, State, Time, Workspace,
};
use crate::ownership::{self, Facts};
use crate::store::{Db, changes, rewinds, steps, versions};
use crate::sys::spelling::{Folding, Speller};
use crate::sys::{FILE_TIME_LAG, Metadata};
use crate::workspace::apply;
use crate::workspace::read::sqlite;
use crate::workspace::watcher::Watcher;

/// Tells the owners of the changes that one snapshot finds.
pub struct Owners<'a> {
    db: &'a Db,
    workspace: &'a Workspace,
    baseline: Option<SnapshotId>,
    claims: Vec<Claim>,
    /// The same with the present spellings of what they name, which are looked up only if a change needs them.
    respelled: OnceCell<Vec<Claim>>,
    named: OnceCell<NamedSpellings>,
    /// The rewind that is being applied.
    rewind: Option<Rewind>,
    watcher: Option<Rc<RefCell<Watcher>>>,
    /// Fetched for the first change, by when every file has been read, so that it covers all that was found.
    evidence: OnceCell<Option<Evidence>>,
    /// The workspace's volume, the only one on which counters were tried.
    device: Option<u64>,
}

impl<'a> Owners<'a> {
    /// `claims` are those of [`ownership::Ledger::claims_with_paths`].
    pub fn new(
        db: &'a Db,
        workspace: &'a Workspace,
        baseline: Option<SnapshotId>,
        claims: &[Claim],
        watcher: Option<Rc<RefCell<Watcher>>>,
    ) -> Result<Self> {
        let rewind = rewinds::unfinished(db, workspace.id)?;
        let device = Metadata::at(&workspace.path).ok().map(|root| root.id.device);
        Ok(Self {
            db,
            workspace,
            baseline,
            claims: claims.to_vec(),
            respelled: OnceCell::new(),
            named: OnceCell::new(),
            rewind,
            watcher,
            evidence: OnceCell::new(),
            device,
        })
    }

    /// Notes that nobody saw who wrote `path` at about `time`.
    pub fn doubt(&mut self, path: &RelPath, time: Time, session: &SessionId) {
        let gap = Claim::starting_at(time, session, ClaimKind::Gap, None);
        self.claims.push(Claim { paths: Some(BTreeSet::from([path.clone()])), ..gap });
        self.respelled.take();
    }

    /// Returns who changed `path` from what it was to `new`.
    pub fn of(&self, path: &RelPath, old: State, new: State) -> Result<Owner> {
        if let Some(rewind) = &self.rewind
            && let Some(write) = rewinds::journaled_at(self.db, self.workspace.id, rewind.id, path)?
        {
            // A rewind that crashed may have restored a rule that hides its other files.
            let is_hidden = new.left_out().is_some_and(LeftOut::is_ignored);
            if is_hidden || apply::can_leave(&write, new) {
                return Ok(Owner {
                    source: Source::Rewind,
                    session: Some(rewind.session.clone()),
                    rewind: Some(rewind.id),
                    ..Owner::USER
                });
            }
        }
        let some_call_began_late = self.claims.iter().any(|claim| claim.began_at.is_some());
        let evidence = self.evidence_for(path);
        let has_readings = evidence.is_some_and(|evidence| evidence.readings.is_some());
        let needs_time = some_call_began_late || has_readings || self.workspace.is_outside();
        let changed_at = if needs_time { self.changed_at(path)? } else { None };
        let facts = Facts {
            path,
            is_deletion: new == State::Absent,
            is_new_folder: new.is_folder() && !old.is_folder(),
            changed_at,
            times: if has_readings { self.times(path, changed_at) } else { None },
            evidence,
        };
        let owner = ownership::owner_of(facts, self.claims_for(path));
        if owner == Owner::USER && self.workspace.is_outside() {
            return Ok(self.suspect_for_outside_file(facts)?.unwrap_or(owner));
        }
        Ok(owner)
    }

    /// An outside file is looked at only when it is named, so a script may have changed it unseen.
    /// Returns the call that may have, of the session that changed it last.
    fn suspect_for_outside_file(&self, facts: Facts) -> Result<Option<Owner>> {
        let history = changes::of_path_since(self.db, self.workspace.id, facts.path, SnapshotId(0))?;
        let Some(Owner { session: Some(session), prompt, step, .. }) =
            history.into_iter().map(|change| change.owner).rfind(|owner| owner.step.is_some())
        else {
            return Ok(None);
        };
        // Nothing tells when a file was deleted.
        let changed_at = if facts.is_deletion { None } else { facts.changed_at };
        let mut suspects = Vec::new();
        if let Some(time) = changed_at {
            suspects.extend(steps::under_way_at(self.db, &session, time)?);
            suspects.extend(steps::begun_between(
                self.db,
                &session,
                time,
                time.plus(FILE_TIME_LAG).unwrap_or(time),
            )?);
        } else {
            suspects.extend(steps::latest(self.db, &session)?);
        }
        let Some(call) = suspects.iter().find(|call| (Some(call.prompt), Some(call.step)) > (prompt, step))
        else {
            return Ok(None);
        };
        Ok(Some(Owner {
            source: Source::Unsure,
            session: Some(session),
            prompt: Some(call.prompt),
            step: Some(call.step),
            reason: Some(Reason::Unobserved),
            ..Owner::USER
        }))
    }

    fn claims_for(&self, path: &RelPath) -> &[Claim] {
        if self.named.get_or_init(|| NamedSpellings::of(&self.claims)).have_another_for(path) {
            self.respelled.get_or_init(|| with_present_spellings(&self.workspace.path, self.claims.clone()))
        } else {
            &self.claims
        }
    }

    fn evidence_for(&self, path: &RelPath) -> Option<&Evidence> {
        if self.claims.iter().all(|claim| claim.process.is_none()) {
            return None;
        }
        let evidence =
            self.evidence.get_or_init(|| self.watcher.as_ref()?.borrow_mut().evidence()).as_ref()?;
        let folder = Metadata::at(&self.workspace.path.join(path.parent()));
        let is_on_another_volume = folder.is_ok_and(|folder| Some(folder.id.device) != self.device);
        if is_on_another_volume { None } else { Some(evidence) }
    }

    fn times(&self, path: &RelPath, changed_at: Option<Time>) -> Option<FileTimes> {
        let folder = self.workspace.path.join(path.parent());
        let names = sqlite::parts(path.name()).map(|name| RelPath::ROOT.join(&name));
        let parts: Vec<Metadata> =
            names.iter().filter_map(|name| Metadata::at_link(&folder.join(name)).ok()).collect();
        let changed = parts.iter().map(Metadata::changed_at).chain(changed_at).max();
        let modified = parts.iter().map(Metadata::modified_at).max();
        changed.zip(modified).map(|(changed, modified)| FileTimes { changed, modified })
    }

    /// Returns when `path` became what it is, by the file system's own times.
    fn changed_at(&self, path: &RelPath) -> Result<Option<Time>> {
        let time_of = |path: &RelPath| {
            let found = Metadata::at_link(&self.workspace.path.join(path)).ok()?;
            Some(found.changed_at())
        };
        // A removal shows in the folder above, and so does the move of a whole folder.
        let mut latest = time_of(path);
        for folder in path.ancestors().chain([RelPath::ROOT]) {
            if latest.is_some() && self.was_there_before(&folder)? {
                break;
            }
            latest = latest.max(time_of(&folder));
        }
        Ok(latest)
    }

    fn was_there_before(&self, folder: &RelPath) -> Result<bool> {
        match self.baseline {
            _ if folder.is_root() => Ok(true),
            Some(baseline) => Ok(versions::recorded(self.db, self.workspace.id, folder, baseline)?.is_some()),
            None => Ok(false),
        }
    }
}

/// The paths that calls name and the folders above those, by their folders and what their names fold to.
/// A glob can name thousands, which are not gone through for each change.
struct NamedSpellings(HashMap<RelPath, BTreeSet<RelPath>>);

impl NamedSpellings {
    fn of(claims: &[Claim]) -> Self {
        let mut spellings: HashMap<RelPath, BTreeSet<RelPath>> = HashMap::new();
        for named in
            claims.iter().filter(|claim| claim.kind == ClaimKind::Call).flat_map(Claim::paths_written)
        {
            for path in named.ancestors().chain([named.clone()]) {
                spellings.entry(with_name_folded(&path)).or_default().insert(path);
            }
        }
        Self(spellings)
    }

    /// Whether a call may have spelled `path`, or a folder above it, in another way.
    fn have_another_for(&self, path: &RelPath) -> bool {
        path.ancestors().chain([path.clone()]).any(|path| {
            self.0.get(&with_name_folded(&path)).is_some_and(|named| named.iter().any(|named| *named != path))
        })
    }
}

fn with_name_folded(path: &RelPath) -> RelPath {
    path.parent().join(&Folding::ALL.apply(path.name()))
}

/// A call that changes the spelling of a path that it has named, as `mv src Src` does, has named both.
fn with_present_spellings(root: &Path, mut claims: Vec<Claim>) -> Vec<Claim> {
    let mut speller = Speller::default();
    let mut respelled = |path: &RelPath| {
        RelPath::within(root, &speller.join(root, path.as_ref())).filter(|present| present != path)
    };
    for call in claims.iter_mut().filter(|claim| claim.kind == ClaimKind::Call) {
        for Named { path, harm } in call.named.clone() {
            call.named.extend(respelled(&path).map(|path| Named { path, harm }));
        }
        if let Some(paths) = &mut call.paths {
            let present: Vec<RelPath> = paths.iter().filter_map(&mut respelled).collect();
            paths.extend(present);
        }
    }
    claims
}
