//! What a plan does to each file.

use serde::{Serialize, ser::SerializeMap};

use crate::model::{Effect, LeftOut, Owner, RelPath, Source, State, Transition};
use crate::record::losses::Loss;

/// What to do about a file that cannot be merged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum OnConflict {
    /// Change nothing at all.
    #[default]
    Stop,
    /// Leave that file as it is, and restore the others.
    Keep,
    /// Write both sides into that file, between git's conflict markers.
    Markers,
    /// Restore that file too, dropping others' changes to it; undo brings the present one back.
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

/// How a path's new content comes about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    /// It is an earlier state, as it was.
    Whole,
    /// Others' changes to it stay.
    Merged,
    /// Likewise, and some of them lie right beside the lines that go back.
    MergedAdjacent,
    /// It has both sides of a conflict, between markers.
    Markers(Sides),
    /// It is an earlier state, at the cost of these authors' changes.
    Overwritten(Vec<Author>),
}

/// One path that is restored.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restored {
    pub(crate) write: Transition,
    /// Whose changes are taken back.
    pub(crate) by: Vec<Author>,
    pub(crate) method: Method,
    /// Only the hunks that the user chose go back.
    pub(crate) is_partial: bool,
    /// It is data, as opposed to source.
    pub(crate) is_data: bool,
}

impl Restored {
    /// A path that gets an earlier state as it was, without a merge.
    pub(crate) fn plain(write: Transition, by: Vec<Author>) -> Self {
        Self { write, by, method: Method::Whole, is_partial: false, is_data: false }
    }

    /// The same path, where it stays after all.
    pub(crate) fn given_up(self, why: Why) -> Kept {
        Kept { is_data: self.is_data, ..Kept::new(self.write.path, why, self.by) }
    }

    /// What happens to it, whether it is a file or a folder.
    pub(crate) fn effect(&self) -> Effect {
        self.write.effect().unwrap_or(match (self.write.old, self.write.new) {
            (State::Absent, _) => Effect::Added,
            (_, State::Absent) => Effect::Deleted,
            _ => Effect::Modified,
        })
    }

    /// The path, relative to the workspace.
    pub fn path(&self) -> &std::path::Path {
        self.write.path.as_ref()
    }
}

impl Serialize for Restored {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let is_merged = matches!(self.method, Method::Merged | Method::MergedAdjacent | Method::Markers(_));
        let dropped = match &self.method {
            Method::Overwritten(others) => &others[..],
            _ => &[],
        };
        let mut map = to.serialize_map(None)?;
        map.serialize_entry("path", &self.write.path)?;
        map.serialize_entry("change", &self.effect())?;
        map.serialize_entry("merged", &is_merged)?;
        map.serialize_entry("adjacent", &(self.method == Method::MergedAdjacent))?;
        map.serialize_entry("markers", &matches!(self.method, Method::Markers(_)))?;
        map.serialize_entry("data", &self.is_data)?;
        map.serialize_entry("by", &self.by.iter().chain(dropped).collect::<Vec<_>>())?;
        map.serialize_entry("dropped", dropped)?;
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
    /// It has changed since the user chose some of its hunks.
    ChangedSinceChosen,
    /// The user switched it off.
    NotChosen,
    /// The user, another session or another turn changed it.
    Others,
    /// A pick passes over it, as it is data or someone else changed it there.
    NotPicked,
    /// It is data that was added, and a rewind never removes data.
    AddedData,
    /// It is data that was changed in passing, so its earlier content may no longer be right.
    ChangedData,
    /// It has taken the place of a repository or a database server's folder that was deleted.
    Replaced,
    /// It is a repository or a database server's folder, of which only a part was asked for.
    OnlyWhole,
    /// It is a repository or a database server's folder that a rewind brought back.
    NeverRemoved,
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

impl Why {
    /// For a path that stays because of the changes that `others` made.
    pub(crate) fn of_others(others: &[Author]) -> Self {
        let may_be_the_sessions = others.iter().any(|by| by.own && by.owner.source == Source::Unsure);
        if may_be_the_sessions { Self::Unsure } else { Self::Others }
    }
}

/// The two sides of a conflict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sides {
    /// What is at the path.
    pub now: State,
    pub staying: State,
    pub restored: State,
    /// The two are merged as far as that goes, and differ only in the lines that conflict.
    pub are_lines: bool,
    /// What the user knows `restored` as.
    pub label: &'static str,
}

impl Sides {
    /// The difference between the two, for the file at `path`.
    pub fn as_change(&self, path: &RelPath) -> Transition {
        Transition { path: path.clone(), old: self.staying, new: self.restored }
    }

    pub fn states(&self) -> [State; 3] {
        [self.now, self.staying, self.restored]
    }
}

/// One path that stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Kept {
    pub(crate) path: RelPath,
    #[serde(flatten)]
    pub(crate) why: Why,
    pub(crate) by: Vec<Author>,
    /// It is data, as opposed to source.
    #[serde(rename = "data")]
    pub(crate) is_data: bool,
    /// Set for [`Why::Conflict`].
    #[serde(skip)]
    pub(crate) sides: Option<Sides>,
}

impl Kept {
    pub(crate) fn new(path: RelPath, why: Why, by: Vec<Author>) -> Self {
        Self { path, why, by, is_data: false, sides: None }
    }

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
            .filter(|kept| !kept.is_data || kept.why != Why::Others)
            .chain(&self.conflicts)
            .flat_map(|kept| &kept.by)
            .any(|by| by.own && by.owner.source == Source::Unsure)
    }
}
