//! The part of a workspace's timeline that some sessions need, on its way to another store.
//!
//! Only the states travel. The log of changes is worked out from them again on arrival, so it
//! chains whatever the sender wrote.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::error::{Error, Result};
use crate::history::diff::state_in;
use crate::model::*;
use crate::store::bundle::conversation;
use crate::store::bundle::timeline::{self, Stamp, Version};
use crate::store::{Db, Store, changes, versions};
use crate::workspace::git;

/// About as many rows as one transaction writes in 100 ms.
const ROWS_PER_TRANSACTION: usize = 20_000;

/// More than any scan goes down, and than any file system allows in a name.
const MAX_DEPTH: usize = 128;
const MAX_NAME_BYTES: usize = 1024;

const EARLIEST: SnapshotId = SnapshotId(i64::MIN);

/// A whole snapshot. What is absent has no entry.
type Tree = BTreeMap<RelPath, State>;

/// One snapshot, as what differs from the one before.
struct Moment {
    stamp: Stamp,
    updates: Tree,
    /// Who made each update, without the session.
    owners: HashMap<RelPath, Owner>,
}

/// A session's part in one change.
struct Share {
    moment: usize,
    path: RelPath,
    /// Set if it is a fork's: whether the change is in its history.
    inherited: Option<bool>,
}

#[derive(Default)]
pub struct History {
    moments: Vec<Moment>,
    /// The id that each of the sender's moments had.
    ids: Vec<SnapshotId>,
    shares: HashMap<String, Vec<Share>>,
}

/// A history that has been written, and waits for its sessions.
pub struct Joined {
    history: History,
    workspace: i64,
    first: i64,
}

impl History {
    /// Reads the snapshots that `sessions` refer to, and those around their changes.
    ///
    /// What others did in between is joined into one change, and their sessions go unnamed.
    pub fn read(db: &Db, workspace: i64, sessions: &[Session]) -> Result<Self> {
        let mut stamps: BTreeMap<SnapshotId, Stamp> = timeline::stamps(db, workspace)?;
        let log = changes::between(db, workspace, EARLIEST, SnapshotId::LATEST)?;
        let mut shares: HashMap<&str, Vec<_>> = HashMap::new();
        let mut needed = BTreeSet::new();
        for session in sessions {
            let inherited = timeline::inherited(db, &session.id)?.into_iter();
            shares.insert(&session.id, inherited.map(|(at, path, known)| (at, path, Some(known))).collect());
            needed.extend(
                conversation::snapshots(db, &session.id)?.into_iter().chain(session.turn.end_snapshot),
            );
        }
        for change in &log {
            if let Some(own) = change.owner.session.as_deref().and_then(|session| shares.get_mut(session)) {
                own.push((change.snapshot, change.path.clone(), None));
            }
        }
        let shared: HashSet<(SnapshotId, &RelPath)> =
            shares.values().flatten().map(|(at, path, _)| (*at, path)).collect();
        for (at, _) in &shared {
            let around = stamps.range(..at).next_back().into_iter().chain(stamps.range(at..).next());
            needed.extend(around.map(|(id, _)| *id));
        }
        stamps.retain(|id, _| needed.contains(id));

        let moment = |stamp| Moment { stamp, updates: Tree::new(), owners: HashMap::new() };
        let (ids, mut moments): (Vec<_>, Vec<_>) =
            stamps.into_iter().map(|(id, stamp)| (id, moment(stamp))).unzip();
        let index = |snapshot: SnapshotId| ids.partition_point(|id| *id < snapshot);
        for Version { path, from, to, state } in timeline::versions(db, workspace)? {
            let (start, end) = (index(from), to.map_or(ids.len(), index));
            if start < end {
                if let Some(moment) = moments.get_mut(end) {
                    moment.updates.entry(path.clone()).or_insert(State::Absent);
                }
                moments[start].updates.insert(path, state);
            }
        }
        for Change { snapshot, path, owner, .. } in log {
            let (prompt, step) =
                if shared.contains(&(snapshot, &path)) { (owner.prompt, owner.step) } else { (None, None) };
            if let Some(moment) = moments.get_mut(index(snapshot)).filter(|_| index(snapshot) > 0) {
                moment.owners.insert(path, Owner { session: None, prompt, step, rewind: None, ..owner });
            }
        }
        let of_session = |(session, shares): (&str, Vec<_>)| {
            let share = |(at, path, inherited)| Share { moment: index(at), path, inherited };
            let arriving = shares.into_iter().map(share).filter(|share| share.moment < ids.len());
            (session.to_owned(), arriving.collect())
        };
        let shares = shares.into_iter().map(of_session).collect();
        Ok(Self { moments, ids, shares })
    }

    /// The sender's id for the last snapshot.
    pub fn end(&self) -> Option<SnapshotId> {
        self.ids.last().copied()
    }

    /// Each version of each file and symlink.
    pub fn files(&self) -> impl Iterator<Item = (&RelPath, BlobId)> {
        let updates = self.moments.iter().flat_map(|moment| &moment.updates);
        updates.filter_map(|(path, state)| Some((path, state.blob()?)))
    }

    /// Refuses a path that leads out of the workspace or into `.git`, and a file with no folder.
    pub fn validate(&self) -> Result<()> {
        let mut tree = Tree::new();
        for Moment { stamp, updates, .. } in &self.moments {
            if stamp.head.commit.as_ref().is_some_and(|id| !id.bytes().all(|byte| byte.is_ascii_hexdigit())) {
                return Err(Error::new("a git commit in it is not hexadecimal"));
            }
            for (path, state) in updates {
                check_path(path, *state)?;
                update(&mut tree, path, *state);
            }
            let is_captured = |state: &State| state.mode().is_some();
            for (path, state) in updates {
                let parent = path.parent();
                let has_folder = parent.is_root() || tree.get(&parent).is_some_and(|state| state.is_folder());
                let mut inside =
                    tree.range(path.join(b"")..).take_while(|(inner, _)| inner.below(path).is_some());
                if is_captured(state) && !has_folder
                    || !state.is_folder() && inside.any(|(_, state)| is_captured(state))
                {
                    return Err(Error::new(format!("the files at \"{path}\" do not form a tree")));
                }
            }
        }
        Ok(())
    }

    /// Turns `paths` into ones that were never captured, so that no rewind writes or deletes them.
    pub fn leave_out(&mut self, paths: &BTreeSet<RelPath>, reason: LeftOut) {
        let is_inside = |path: &RelPath| path.ancestors().any(|folder| paths.contains(&folder));
        let mut by_folder: HashMap<RelPath, Vec<&RelPath>> = HashMap::new();
        for path in paths.iter().filter(|path| !is_inside(path)) {
            by_folder.entry(path.parent()).or_default().push(path);
        }
        for (index, moment) in self.moments.iter_mut().enumerate() {
            moment.updates.retain(|path, _| !paths.contains(path) && !is_inside(path));
            let folders = moment.updates.iter().map(|(path, state)| (path, state.is_folder()));
            let (root, mut marked) = (RelPath::ROOT, Vec::new());
            for (folder, exists) in folders.chain((index == 0).then_some((&root, true))) {
                let state = if exists { State::LeftOut(reason) } else { State::Absent };
                marked
                    .extend(by_folder.get(folder).into_iter().flatten().map(|path| ((*path).clone(), state)));
            }
            moment.updates.extend(marked);
        }
    }

    /// Writes it into `workspace`, with its content from `from`.
    ///
    /// Where the workspace has a timeline, this goes in front of it, followed by one snapshot that
    /// leads to that timeline's start. The sessions there only ever look at what came after their own
    /// checkpoints, so nothing changes for them. Until the last transaction, no snapshot holds any
    /// of the rows, and a crash leaves them unseen.
    ///
    /// `is_vacant` says that the folder holds no file. Their absence then counts as the arriving
    /// sessions' doing, so that a rewind brings them all back.
    pub fn join(mut self, from: &Store, to: &Store, workspace: i64, is_vacant: bool) -> Result<Joined> {
        if self.moments.is_empty() {
            return Ok(Joined { history: self, workspace, first: 0 });
        }
        let copies = to.copy_content(from, self.files().map(|(_, blob)| blob).collect())?;
        for state in self.moments.iter_mut().flat_map(|moment| moment.updates.values_mut()) {
            if let State::File(_, blob) | State::Link(blob) = state {
                *blob = copies[blob];
            }
        }
        let existing = timeline::first_complete(&to.db, workspace)?;
        let end = match existing {
            Some(start) => {
                self.lead_to(tree_before(&to.db, workspace, start)?);
                to.write(|db| timeline::clear_front(db, workspace))?
            }
            None => {
                if is_vacant {
                    self.vacate();
                }
                let end = SnapshotId(self.moments.len() as i64 + 1);
                to.write(|db| timeline::reserve(db, workspace, end)).map(|()| end)?
            }
        };
        let first = end.0 - self.moments.len() as i64;
        let (versions, log) = self.rows(first);
        for batch in versions.chunks(ROWS_PER_TRANSACTION) {
            to.write(|db| {
                batch.iter().try_for_each(|version| timeline::insert_version(db, workspace, version))
            })?;
        }
        for batch in log.chunks(ROWS_PER_TRANSACTION / 2) {
            to.write(|db| batch.iter().try_for_each(|change| changes::insert(db, workspace, change)))?;
        }
        to.write(|db| {
            for (id, moment) in (first..).zip(&self.moments) {
                timeline::insert_stamp(db, workspace, SnapshotId(id), &moment.stamp)?;
            }
            if existing.is_none() { timeline::release(db, workspace, end) } else { Ok(()) }
        })?;
        Ok(Joined { history: self, workspace, first })
    }

    /// Adds a moment whose files are `goal`.
    fn lead_to(&mut self, mut goal: Tree) {
        let mut tree = Tree::new();
        self.moments
            .iter()
            .flat_map(|moment| &moment.updates)
            .for_each(|(path, state)| update(&mut tree, path, *state));
        for path in tree.into_keys() {
            goal.entry(path).or_insert(State::Absent);
        }
        let stamp = Stamp { head: GitHead::default(), moved_head: false, created_at: Time::now() };
        self.moments.push(Moment { stamp, updates: goal, owners: HashMap::new() });
    }

    /// Adds a moment with no files, which all the sessions own.
    fn vacate(&mut self) {
        let moment = self.moments.len();
        self.lead_to(Tree::new());
        let Moment { updates, owners, .. } = &mut self.moments[moment];
        for path in updates.keys() {
            owners.insert(path.clone(), Owner { source: Source::Rewind, ..Owner::USER });
            for shares in self.shares.values_mut() {
                shares.push(Share { moment, path: path.clone(), inherited: Some(false) });
            }
        }
    }

    /// Returns its versions and changes, if its first snapshot gets the id `first`.
    fn rows(&self, first: i64) -> (Vec<Version>, Vec<Change>) {
        let end = Some(SnapshotId(first + self.moments.len() as i64));
        let (mut tree, mut current) = (Tree::new(), HashMap::<&RelPath, usize>::new());
        let (mut versions, mut log) = (Vec::<Version>::new(), Vec::new());
        for (snapshot, moment) in (first..).map(SnapshotId).zip(&self.moments) {
            let differs =
                |(path, state): &(&RelPath, &State)| tree.get(*path).unwrap_or(&State::Absent) != *state;
            let updates: Vec<_> = moment
                .updates
                .iter()
                .filter(differs)
                .map(|(path, state)| (path, state_in(&tree, path), *state))
                .collect();
            for &(path, _, state) in &updates {
                update(&mut tree, path, state);
                if let Some(index) = current.remove(path) {
                    versions[index].to = Some(snapshot);
                }
                if state != State::Absent {
                    current.insert(path, versions.len());
                    versions.push(Version { path: path.clone(), from: snapshot, to: end, state });
                }
            }
            for (path, old, _) in updates.into_iter().filter(|_| snapshot.0 > first) {
                let new = state_in(&tree, path);
                if old != new && old.left_out().and(new.left_out()).is_none() {
                    let owner = moment.owners.get(path).cloned().unwrap_or(Owner::USER);
                    log.push(Change { snapshot, path: path.clone(), old, new, owner });
                }
            }
        }
        (versions, log)
    }
}

impl Joined {
    /// The id that one of the sender's snapshots has now.
    pub fn snapshot(&self, sent: Option<SnapshotId>) -> Option<SnapshotId> {
        self.history.ids.binary_search(&sent?).ok().map(|index| SnapshotId(self.first + index as i64))
    }

    /// Gives a session that has just been added its changes.
    pub fn hand_over(&self, db: &Db, session: &str) -> Result<()> {
        self.history.shares.get(session).into_iter().flatten().try_for_each(|share| {
            let snapshot = SnapshotId(self.first + share.moment as i64);
            match share.inherited {
                Some(known) => timeline::inherit(db, self.workspace, session, snapshot, &share.path, known),
                None => timeline::own(db, self.workspace, session, snapshot, &share.path),
            }
        })
    }
}

fn update(tree: &mut Tree, path: &RelPath, state: State) {
    match state {
        State::Absent => tree.remove(path),
        _ => tree.insert(path.clone(), state),
    };
}

/// Returns the files that a timeline starts from, before any change that it logs.
fn tree_before(db: &Db, workspace: i64, start: SnapshotId) -> Result<Tree> {
    let mut tree = Tree::from_iter(versions::below(db, workspace, &RelPath::ROOT, start)?);
    for change in changes::between(db, workspace, SnapshotId(start.0 - 1), start)? {
        update(&mut tree, &change.path, change.old);
    }
    Ok(tree)
}

fn check_path(path: &RelPath, state: State) -> Result<()> {
    let names: Vec<&[u8]> = path.as_bytes().split(|byte| *byte == b'/').collect();
    let is_name = |name: &&[u8]| {
        !matches!(*name, b"" | b"." | b"..") && !name.contains(&0) && name.len() <= MAX_NAME_BYTES
    };
    // A snapshot notes `.git` as left out, and nothing is ever written at such a path.
    let written = &names[..names.len() - usize::from(state.mode().is_none())];
    if names.len() <= MAX_DEPTH
        && names.iter().all(is_name)
        && !written.iter().any(|name| git::is_reserved(name))
    {
        return Ok(());
    }
    Err(Error::new(format!("it holds the path \"{:.200}\", which ckpt never writes", path)))
}
