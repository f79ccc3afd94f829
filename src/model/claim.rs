//! A session's stake in the changes that the next snapshot finds.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{ClaimId, RelPath, SessionId, Source, Time};

named_enum! {
    /// Why a session may own what changes now.
    ClaimKind {
        /// A tool call is running.
        Call = "call",
        /// A turn is running that does not report its tool calls.
        Turn = "turn",
        /// A call has ended, and a formatter may still rewrite what it changed.
        Afterwards = "afterwards",
        /// A command is running in the background.
        Background = "background",
        /// A snapshot failed, so nobody knows what happened since the one before.
        Gap = "gap",
    }
}

named_enum! {
    /// What a command says that it does to a path.
    Harm {
        /// It overwrites or edits the file, or the files in the folder.
        Writes = "writes",
        /// It deletes or moves away all of it.
        Deletes = "deletes",
        /// It deletes some of what is in the folder, as `git clean` and `find -delete` do.
        Thins = "thins",
    }
}

/// A path that a command names as one that it writes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Named<P> {
    pub path: P,
    pub harm: Harm,
}

/// A session's stake in the changes that the next snapshot finds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    /// `None` until it is stored.
    pub id: Option<ClaimId>,
    pub session: SessionId,
    pub kind: ClaimKind,
    pub prompt: Option<u32>,
    pub step: Option<u32>,
    /// `None` claims any path.
    pub paths: Option<BTreeSet<RelPath>>,
    /// What its command says that it writes, beside whatever else it does.
    pub named: Vec<Named<RelPath>>,
    /// It may outlive its turn, as a subagent's call does.
    pub detached: bool,
    /// It will never report its end.
    pub lost: bool,
    pub process: Option<String>,
    pub created_at: Time,
    /// The call waited for the user's permission, so it began later, if at all.
    pub asked: bool,
    /// When such a call began. That is known only once it has ended, and so is never stored.
    pub began_at: Option<Time>,
}

impl Claim {
    /// A claim on any path.
    pub fn starting_at(time: Time, session: &SessionId, kind: ClaimKind, prompt: Option<u32>) -> Self {
        Self {
            id: None,
            session: session.clone(),
            kind,
            prompt,
            step: None,
            paths: None,
            named: Vec::new(),
            detached: false,
            lost: false,
            process: None,
            created_at: time,
            asked: false,
            began_at: None,
        }
    }

    /// Whether it stands for a call that is still at work.
    pub fn is_running(&self) -> bool {
        matches!(self.kind, ClaimKind::Call | ClaimKind::Turn) && !self.lost
    }

    /// Whether it stands for a call that is still at work and may write anywhere.
    pub fn is_running_command(&self) -> bool {
        self.is_running() && self.paths.is_none()
    }

    /// Whether it stands for a call that can write only the paths that its tool was given.
    pub fn is_edit(&self) -> bool {
        self.kind == ClaimKind::Call && self.paths.is_some() && self.named.is_empty()
    }

    /// Whether it stands for a command that never reported its end, and so may or may not still run.
    pub fn is_only_suspected(&self) -> bool {
        self.kind == ClaimKind::Background && !self.detached
    }

    /// The files and folders that its call says it writes or deletes.
    pub fn paths_written(&self) -> impl Iterator<Item = &RelPath> {
        let by_command = self.named.iter().filter(|named| named.harm != Harm::Thins).map(|named| &named.path);
        let by_tool = if self.kind == ClaimKind::Call { self.paths.as_ref() } else { None };
        by_command.chain(by_tool.into_iter().flatten())
    }
}

/// A second thought about the changes that earlier snapshots credited to a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Correction {
    pub session: SessionId,
    pub prompt: Option<u32>,
    pub step: Option<u32>,
    /// It holds only for the snapshots taken after the first time, up to the second.
    pub period: Option<(Time, Time)>,
    /// Whose they are instead.
    pub source: Source,
}
