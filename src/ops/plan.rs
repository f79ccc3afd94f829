//! What a way back would do. The preview prints this, and the applier applies it.

use serde::{Serialize, ser::SerializeMap};

use crate::error::Error;
use crate::model::{
    Effect, HeadMove, LeftOut, Owner, RelPath, Rewind, RewindKind, RewindState, Session, SnapshotId, Source,
    State, Transition,
};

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
    /// It is gone, and was never captured.
    Lost(LeftOut),
    /// It is outside the workspace.
    Outside,
    /// Its changes cannot be separated from others'.
    Conflict,
    /// Something that stays has taken its place, or its folder's.
    InTheWay,
    /// The user, another session or another turn changed it.
    Others,
    /// It is not captured now, so the store could not bring it back.
    NotCaptured(LeftOut),
    /// It was not captured then, so it is not known to be new.
    NotCapturedThen(LeftOut),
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
    /// Once it is applied, the checkpoint of the moment before.
    pub undo: Option<u32>,
    #[serde(rename = "conversation", serialize_with = "is_some")]
    pub(crate) head: Option<HeadMove>,
    /// Why it needs `--force`.
    #[serde(skip)]
    pub(crate) dangers: Vec<String>,
    #[serde(skip)]
    pub(crate) on_conflict: OnConflict,
    /// The present, which it starts from.
    #[serde(skip)]
    pub(crate) snapshot: Option<SnapshotId>,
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
            undo: None,
            head: None,
            dangers: Vec::new(),
            on_conflict: OnConflict::default(),
            snapshot: None,
            reverses: None,
            continues: None,
        }
    }

    /// Whether it takes back a rewind that was interrupted.
    pub(crate) fn is_rescue(&self) -> bool {
        self.reverses.as_ref().is_some_and(|other| other.state == RewindState::Unfinished)
    }

    /// Why it cannot be applied as it is.
    pub fn obstacle(&self) -> Option<Error> {
        let Files { changes, folders, conflicts, .. } = &self.files;
        if let Some(danger) = self.dangers.first() {
            return Some(
                Error::new(format!("nothing was changed, because {danger}"))
                    .with_hint("add --force to go ahead anyway"),
            );
        }
        if !conflicts.is_empty() && self.on_conflict != OnConflict::Keep {
            let paths = super::rewind::some_of(conflicts.iter().map(|conflict| &conflict.path));
            let or_overwrite = if self.on_conflict == OnConflict::Stop {
                "; `--on-conflict overwrite` restores these too, and undo brings them back"
            } else {
                ""
            };
            return Some(
                Error::new(format!("nothing was changed, because of a conflict in {paths}"))
                    .with_hint(format!("`--on-conflict keep` restores all the rest{or_overwrite}")),
            );
        }
        let only_unsure = changes.is_empty()
            && folders.is_empty()
            && self.files.kept.iter().any(|kept| kept.why == Why::Unsure);
        (only_unsure && matches!(self.kind, RewindKind::Rewind | RewindKind::Revert)).then(|| {
            Error::new(
                "nothing was changed, because all that could be restored is unsure: it may be your own work",
            )
            .with_hint("add --unsure to take it back too, or --conversation to leave the files alone")
        })
    }
}

fn session_id<S: serde::Serializer>(session: &Session, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_str(&session.id)
}

fn is_some<S: serde::Serializer>(head: &Option<HeadMove>, to: S) -> Result<S::Ok, S::Error> {
    to.serialize_bool(head.is_some())
}
