//! Scans a workspace for what differs from its last snapshot.

use std::time::Instant;

use super::capture::{Capture, Extent};
use super::compare::{Comparer, Position};
use super::data::Rationing;
use super::outside::{Finder, Targets};
use super::reach::Lookout;
use super::timeline::Timeline;
use super::view::View;
use super::watching::{Coverage, Watching};
use super::{Claims, LockedWorkspace, Reach, SnapshotError, SnapshotOptions, cache, exceptions};
use crate::base::jobs::Job;
use crate::error::{Error, OnPath, Result};
use crate::locate;
use crate::model::{Claim, RelPath, SnapshotId, State, When};
use crate::ownership::Ledger;
use crate::store::upkeep::Memo;
use crate::store::{listings, versions};
use crate::sys::{Folder, Metadata, ScanStart};
use crate::workspace::git::Git;
use crate::workspace::listing::Listing;
use crate::workspace::rules::{Exceptions, Rules};
use crate::workspace::scan::{Changed, Halt, Hints, Scan};

/// What a scan found. No file has been read yet, and nothing stored.
pub struct Survey<'a> {
    locked: &'a LockedWorkspace<'a>,
    /// The workspace's folder; `None` if it is gone.
    root: Option<Folder>,
    start: ScanStart,
    deadline: Option<Instant>,
    for_rewind: bool,
    exceptions: Exceptions,
    position: Position,
    ledger: Ledger,
    /// The ledger's claims, with their paths.
    claims: Vec<Claim>,
    settles_claims: bool,
    watching: Watching<'a>,
    changed: Vec<Changed<'static>>,
    /// The repositories and database servers' folders among them.
    wholes: Vec<RelPath>,
    /// Some data is left to a background job.
    puts_data_off: bool,
    coverage: Coverage,
}

impl<'a> Survey<'a> {
    pub(super) fn new(locked: &'a LockedWorkspace<'a>, options: &SnapshotOptions) -> Result<Self> {
        let base = locked.base;
        let db = &base.store.db;
        let workspace = &locked.workspace;
        let ledger = match &options.claims {
            Claims::Settle => Ledger::load_checked(db, workspace, locked.base.now())?,
            Claims::SettleFrom(ledger) => ledger.clone(),
            Claims::Leave => Ledger::load(db, workspace, locked.base.now())?,
        };
        let mut targets = None;
        if workspace.is_outside() {
            targets = Some(Targets::of(ledger.claims(), options))
                .filter(|targets| options.for_rewind || !targets.is_empty());
        }
        if targets.is_none() {
            if locate::is_off_limits(&workspace.path) {
                return Err(SnapshotError::OffLimits.into());
            }
            locate::check_is_own_folder(db, workspace)?;
        }
        let exceptions = exceptions::gather(base, workspace, ledger.claims(), options)?;

        let git = Git::at(&workspace.path);
        let mut survey = Self {
            locked,
            root: None,
            start: ScanStart::now(&locked.file).cannot("write in", &base.store.dir)?,
            deadline: options.deadline,
            for_rewind: options.for_rewind,
            exceptions,
            position: Position::new(db, workspace.id, &git)?,
            claims: ledger.claims_with_paths(db)?,
            ledger,
            settles_claims: !matches!(options.claims, Claims::Leave),
            watching: Watching::new(base, workspace, options),
            changed: Vec::new(),
            wholes: Vec::new(),
            puts_data_off: false,
            coverage: Coverage::default(),
        };
        if workspace.is_gone() {
            survey.find_all_gone()?;
        } else {
            let root = Folder::open(&workspace.path)?;
            if let Some(targets) = &targets {
                survey.changed =
                    Finder::new(base, workspace, &root, &survey.exceptions, options).find(targets)?;
            } else {
                let last = survey.position.last_if_complete();
                let lookout = Lookout { db, workspace, claims: &survey.claims, options, last };
                let hints = lookout.hints(&mut survey.watching, &root)?;
                survey.scan(&root, git, hints, options)?;
            }
            let mut changed = std::mem::take(&mut survey.changed);
            survey.puts_data_off = survey.rationing(&root).apply(&mut changed, options)?;
            survey.changed = changed;
            survey.root = Some(root);
        }
        Ok(survey)
    }

    /// A folder that is gone counts as emptied, where a call may have deleted it or a rewind wants
    /// it back. Otherwise it was more likely moved, or its disk unplugged.
    fn find_all_gone(&mut self) -> Result<()> {
        let workspace = &self.locked.workspace;
        let db = &self.locked.base.store.db;
        let mut states = versions::below(db, workspace.id, &RelPath::ROOT, When::Latest)?;
        states.retain(|(path, _)| path.parent().is_root());
        let is_expected = self.for_rewind || states.is_empty() || self.claims.iter().any(Claim::is_running);
        if !is_expected || self.position.baseline.is_none() {
            return Err(SnapshotError::FolderGone(workspace.path.clone()).into());
        }
        let mut root = Changed::new(RelPath::ROOT, Listing::default());
        root.has_new_names = true;
        root.states = states.into_iter().map(|(path, _)| (path, State::Absent)).collect();
        self.changed.push(root);
        Ok(())
    }

    fn scan(
        &mut self,
        root: &Folder,
        git: Git,
        mut hints: Option<Hints>,
        options: &SnapshotOptions,
    ) -> Result<()> {
        let store = &self.locked.base.store;
        let workspace = &self.locked.workspace;
        let rules = Rules::new(git, &self.exceptions);
        let store_folder = Metadata::at(&store.dir)?.id;
        loop {
            let mut listings = cache::load(store, workspace.id, hints.as_ref())?;
            if !listings.contains_key(&RelPath::ROOT) {
                cache::rebuild(store, workspace.id)?;
                hints = None;
                listings = cache::load(store, workspace.id, None)?;
            }
            let scan = Scan {
                root: &workspace.path,
                listings: &listings,
                exceptions: &self.exceptions,
                hints: hints.as_ref(),
                reread: &options.reread,
                recheck: self.position.last_if_complete().is_none(),
                reconsiders_room: options.reach == Reach::Everywhere,
                store: store_folder,
                start: self.start,
                deadline: self.deadline,
            };
            match scan.run(root, &rules) {
                // It can be borrowed only now that it is known to have no room.
                Ok(found)
                    if self.exceptions.refused.is_empty()
                        && found.refused.iter().any(|path| self.exceptions.about_to_go.overlaps(path)) =>
                {
                    self.exceptions.refused = found.refused.into_iter().collect();
                }
                Ok(found) => {
                    self.wholes = found.wholes;
                    self.changed = found.changed.into_iter().map(Changed::into_owned).collect();
                    self.coverage = Coverage {
                        visited: found.visited,
                        file_count: found.names,
                        looked_everywhere: hints.is_none(),
                    };
                    return Ok(());
                }
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::OutOfTime) => return Err(self.out_of_time()),
                Err(Halt::HintsFallShort) => {}
                Err(Halt::NamesFallShort(folder)) => {
                    hints.iter_mut().for_each(|hints| hints.widen(folder.clone()));
                    continue;
                }
                Err(Halt::DamagedListing) => {
                    tracing::warn!(workspace = %workspace.id, "a cached listing is damaged");
                    store.write(|tx| listings::remove_tree(tx, workspace.id, &RelPath::ROOT))?;
                }
            }
            hints = None;
        }
    }

    fn rationing<'s>(&'s self, root: &'s Folder) -> Rationing<'s> {
        Rationing {
            base: self.locked.base,
            workspace: self.locked.workspace.id,
            root,
            restored: &self.exceptions.restored,
            wholes: &self.wholes,
        }
    }

    fn out_of_time(&self) -> Error {
        self.locked.base.start(Job::Scan, &self.locked.workspace.path);
        SnapshotError::OutOfTime.into()
    }

    fn comparer(&self) -> Result<Comparer<'_>> {
        let db = &self.locked.base.store.db;
        let owners = self.watching.owners(self.position.baseline, &self.claims)?;
        Ok(Comparer::new(db, &self.locked.workspace, &self.position, owners))
    }

    /// Returns the workspace as it is now, and stores nothing.
    pub fn look(&self) -> Result<View<'a>> {
        let mut view = View::of_stored(&self.locked.base.store.db, &self.locked.workspace);
        let mut comparer = self.comparer()?;
        let mut files = Vec::new();
        if let Some(root) = &self.root {
            let hashed = view.unsaved.get_mut().hash_files(
                view.db,
                root,
                &self.changed,
                self.deadline,
                self.for_rewind,
            )?;
            if self.watching.was_trusted() {
                comparer.find_missed_writes(&hashed.written_in_place)?;
            }
            files = hashed.states;
        }
        view.add_present(&mut comparer, &self.changed, &files)?;
        view.correct(self.ledger.corrected_changes(view.db)?);
        Ok(view)
    }

    /// Stores the new content and the differences, and returns the snapshot that holds them.
    pub fn commit(mut self) -> Result<SnapshotId> {
        let base = self.locked.base;
        let mut changed = std::mem::take(&mut self.changed);
        let mut comparer = self.comparer()?;
        let mut extent = Extent::Complete;
        let mut puts_data_off = self.puts_data_off;
        if let Some(root) = &self.root {
            let capture = Capture {
                base,
                workspace: &self.locked.workspace,
                root,
                start: self.start,
                deadline: self.deadline,
                for_rewind: self.for_rewind,
            };
            let (captured, was_cut_short) =
                self.rationing(root).capture(&capture, &mut changed, &self.exceptions.named)?;
            puts_data_off |= was_cut_short;
            extent = captured.extent;
            if self.watching.was_trusted() {
                comparer.find_missed_writes(&captured.written_in_place)?;
            }
        }
        let ledger = if self.settles_claims { Some(self.ledger.clone()) } else { None };
        let timeline = Timeline { store: &base.store, comparer, exceptions: &self.exceptions };
        let snapshot = timeline.commit(&changed, ledger, extent)?;
        if self.root.is_none() && changed.iter().any(|top| !top.states.is_empty()) {
            base.store.write(|tx| Memo::FoundGone(self.locked.workspace.id).set(tx, snapshot))?;
        }
        if extent == Extent::OutOfTime {
            return Err(self.out_of_time());
        }
        if puts_data_off {
            base.start(Job::Scan, &self.locked.workspace.path);
        }
        self.watching.finish(snapshot, &self.coverage, &changed);
        Ok(snapshot)
    }
}
