//! What a way back would do. The preview prints this, and the applier applies it.

use std::sync::Arc;

use serde::{Serialize, ser::SerializeMap};

use super::error::{Obstacle, Stopped};
use crate::error::Error;
use crate::model::{
    Effect, HeadMove, LeftOut, Owner, RelPath, Rewind, RewindKind, RewindState, Session, SnapshotId, Source,
    State, Transition, some_of,
};
use crate::record::losses::Loss;
use crate::snapshot::Unsaved;

/// What to do about a file that cannot be merged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OnConflict {
    /// Change nothing at all.
    #[default]
    Stop,
    /// Leave that file as it is, and restore the others.
    Keep,
    /// Restore that file too; undo brings the present one back.
    Overwrite,
}

/// Who made a change, and by which command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Author {
    #[serde(flatten)]
    pub owner: Owner,
    /// The session that goes back is an owner.
    pub own: bool,
    pub command: Option<String>,
}

/// One path that is restored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restored {
    pub(crate) write: Transition,
    /// Whose changes are taken back.
    pub(crate) by: Vec<Author>,
    /// Others' changes to it stay.
    pub(crate) merged: bool,
}

impl Restored {
    /// The path, relative to the workspace.
    pub fn path(&self) -> &std::path::Path {
        self.write.path.as_ref()
    }
}

impl Serialize for Restored {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Transition { path, old, new } = &self.write;
        let of_folder = match (old, new) {
            (State::Absent, _) => Effect::Added,
            (_, State::Absent) => Effect::Deleted,
            _ => Effect::Modified,
        };
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("path", path)?;
        map.serialize_entry("change", &self.write.effect().unwrap_or(of_folder))?;
        map.serialize_entry("merged", &self.merged)?;
        map.serialize_entry("by", &self.by)?;
        map.end()
    }
}

/// Why a path stays as it is. Previews list them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case", tag = "reason", content = "left_out")]
pub enum Why {
    /// The session may or may not have changed it.
    Unsure,
    /// Its changes cannot be separated from others'.
    Conflict,
    /// Something that stays has taken its place, or its folder's.
    InTheWay,
    /// It, or its folder, belongs to someone else or is on a volume that cannot be written.
    NotWritable,
    /// The user, another session or another turn changed it.
    Others,
    /// It is not captured now, so the store could not bring it back.
    NotCaptured(LeftOut),
    /// It was not captured then, so it is not known to be new.
    NotCapturedThen(LeftOut),
    /// It was added outside the workspace.
    Outside,
    /// A folder that still holds something, or that the command runs in.
    InUse,
    /// A repository that was cloned or made since.
    Repository,
}

/// One path that stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Kept {
    pub(crate) path: RelPath,
    #[serde(flatten)]
    pub(crate) why: Why,
    pub(crate) by: Vec<Author>,
}

impl Kept {
    /// The path, relative to the workspace.
    pub fn path(&self) -> &std::path::Path {
        self.path.as_ref()
    }
}

/// What a plan does to files.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Files {
    /// The files and symlinks that are restored, by path.
    pub changes: Vec<Restored>,
    /// The folders that are made, removed or given their old mode.
    pub folders: Vec<Restored>,
    /// What has changed too, and stays.
    pub kept: Vec<Kept>,
    /// What cannot be restored without losing someone else's change.
    pub conflicts: Vec<Kept>,
    /// What was changed or deleted, and cannot be brought back.
    pub lost: Vec<Loss>,
    /// What might be restored too, if git's rules did not hide it from snapshots now.
    #[serde(skip)]
    pub(crate) ignored: Vec<RelPath>,
}

impl Files {
    /// All that is written, each folder before what is in it.
    pub(crate) fn writes(&self) -> Vec<Transition> {
        let mut writes: Vec<Transition> =
            self.changes.iter().chain(&self.folders).map(|restored| restored.write.clone()).collect();
        writes.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        writes
    }

    pub(crate) fn writes_nothing(&self) -> bool {
        self.changes.is_empty() && self.folders.is_empty()
    }

    /// What is done to the file at `path`, if anything.
    pub(crate) fn change_to(&self, path: &RelPath) -> Option<&Restored> {
        let index = self.changes.binary_search_by(|restored| restored.write.path.cmp(path)).ok()?;
        Some(&self.changes[index])
    }

    /// Lists as unsure only what `--unsure` would take back: the changes of authors that `are_meant`.
    pub(crate) fn narrow_unsure(&mut self, are_meant: impl Fn(&Owner) -> bool) {
        for kept in self.kept.iter_mut().filter(|kept| kept.why == Why::Unsure) {
            if !kept.by.iter().any(|by| by.owner.source == Source::Unsure && are_meant(&by.owner)) {
                kept.why = Why::Others;
            }
        }
    }

    /// Whether the session may have made changes that stay.
    pub(crate) fn keeps_unsure(&self) -> bool {
        self.kept
            .iter()
            .chain(&self.conflicts)
            .flat_map(|kept| &kept.by)
            .any(|by| by.own && by.owner.source == Source::Unsure)
    }
}

/// One way back, worked out.
#[derive(Clone, Debug, Serialize)]
pub struct Plan {
    #[serde(serialize_with = "session_id")]
    pub(crate) session: Session,
    pub(crate) kind: RewindKind,
    /// The checkpoint that was named.
    pub(crate) target: String,
    /// What happens to files.
    #[serde(flatten)]
    pub files: Files,
    /// The rewound prompt, which is offered again for editing.
    pub prompt: Option<String>,
    /// What the user should know before saying yes.
    pub warnings: Vec<String>,
    /// What else is good to know, such as what has to be installed again.
    pub notes: Vec<String>,
    /// Once it is applied, the checkpoint of the moment before. A plan that changes nothing gets none.
    pub undo: Option<u32>,
    #[serde(skip)]
    pub(crate) is_applied: bool,
    #[serde(rename = "conversation", serialize_with = "is_some")]
    pub(crate) head: Option<HeadMove>,
    /// Why it needs `--force`.
    #[serde(skip)]
    pub(crate) dangers: Vec<String>,
    #[serde(skip)]
    pub(crate) on_conflict: OnConflict,
    /// It depends on the files as they are now.
    #[serde(skip)]
    pub(crate) reads_files: bool,
    /// The content in it that the store does not hold yet.
    #[serde(skip)]
    pub(crate) unsaved: Arc<Unsaved>,
    /// The bytes that saving the present takes, and those that are free, if they are fewer.
    #[serde(skip)]
    pub(crate) missing_room: Option<(u64, u64)>,
    /// The present, once it has been saved.
    #[serde(skip)]
    pub(crate) snapshot: Option<SnapshotId>,
    /// The snapshot that found the folder gone, if this makes it again.
    #[serde(skip)]
    pub(crate) wipe: Option<SnapshotId>,
    /// The session has had a prompt since the rewind that this one reverses or continues.
    #[serde(skip)]
    pub(crate) prompt_has_followed: bool,
    /// What an undo or redo reverses.
    #[serde(skip)]
    pub(crate) reverses: Option<Rewind>,
    /// What `--continue` finishes.
    #[serde(skip)]
    pub(crate) continues: Option<Rewind>,
}

impl Plan {
    pub(crate) fn new(session: Session, kind: RewindKind, target: String) -> Self {
        Self {
            session,
            kind,
            target,
            files: Files::default(),
            prompt: None,
            warnings: Vec::new(),
            notes: Vec::new(),
            undo: None,
            is_applied: false,
            head: None,
            dangers: Vec::new(),
            on_conflict: OnConflict::default(),
            reads_files: false,
            unsaved: Arc::default(),
            missing_room: None,
            snapshot: None,
            wipe: None,
            prompt_has_followed: false,
            reverses: None,
            continues: None,
        }
    }

    /// Whether it takes back a rewind that was interrupted.
    pub(crate) fn is_rescue(&self) -> bool {
        self.reverses.as_ref().is_some_and(|other| other.state == RewindState::Unfinished)
    }

    /// Whether there is no file to write, no conversation to move and no rewind to close.
    pub(crate) fn changes_nothing(&self) -> bool {
        let moves_conversation = self.head.is_some_and(|head| {
            let offers_other_prompt = head.offered_prompt.is_some() && self.prompt != self.session.draft;
            head.seq != self.session.head.seq || offers_other_prompt
        });
        self.files.writes_nothing()
            && !moves_conversation
            && self.reverses.is_none()
            && self.continues.is_none()
    }

    /// Whether it writes the same files and moves the conversation to the same place.
    pub(crate) fn does_the_same_as(&self, other: &Self) -> bool {
        self.files.changes == other.files.changes
            && self.files.folders == other.files.folders
            && self.head == other.head
    }

    /// Why it cannot be applied as it is.
    pub fn obstacle(&self) -> Option<Error> {
        self.stopped_by().map(|obstacle| Stopped(obstacle).into())
    }

    pub(crate) fn stopped_by(&self) -> Option<Obstacle> {
        let Files { kept, conflicts, lost, .. } = &self.files;
        if let Some(danger) = self.dangers.first() {
            return Some(Obstacle::Danger(danger.clone()));
        }
        if !conflicts.is_empty() && self.on_conflict != OnConflict::Keep {
            return Some(Obstacle::Conflict {
                paths: some_of(conflicts.iter().map(|conflict| &conflict.path)),
                can_overwrite: conflicts.iter().all(|conflict| conflict.why == Why::Conflict),
            });
        }
        if self.files.writes_nothing() && matches!(self.kind, RewindKind::Rewind | RewindKind::Revert) {
            let moves_conversation = self.head.is_some();
            if kept.iter().any(|kept| kept.why == Why::Unsure) {
                return Some(Obstacle::OnlyUnsure { moves_conversation });
            }
            if !lost.is_empty() {
                let paths = some_of(lost.iter().map(|loss| &loss.path));
                return Some(Obstacle::OnlyLosses { paths, moves_conversation });
            }
        }
        match self.missing_room {
            Some((needed, free)) if !self.files.writes_nothing() => Some(Obstacle::NoRoom { needed, free }),
            _ => None,
        }
    }
}

fn session_id<S: serde::Serializer>(session: &Session, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&session.id)
}

fn is_some<S: serde::Serializer>(head: &Option<HeadMove>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bool(head.is_some())
}
