//! Whose change is it: the rule that gives each difference one owner.

use std::collections::BTreeSet;

use super::{Owner, RelPath, Source, Step, Time};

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

/// A session's stake in the changes that the next snapshot finds.
#[derive(Clone, Debug)]
pub struct Claim {
    pub id: i64,
    pub session: String,
    pub kind: ClaimKind,
    pub prompt: Option<u32>,
    pub step: Option<u32>,
    /// `None` claims any path.
    pub paths: Option<BTreeSet<RelPath>>,
    /// It may outlive its turn, as a subagent's call does.
    pub detached: bool,
    /// It will never report its end.
    pub lost: bool,
    pub process: Option<String>,
    pub created_at: Time,
    /// The call waited for the user's permission, so it began later, if at all.
    pub asked: bool,
}

impl Claim {
    /// A claim on any path, starting now.
    pub fn new(session: &str, kind: ClaimKind, prompt: Option<u32>) -> Self {
        Self {
            id: 0,
            session: session.to_owned(),
            kind,
            prompt,
            step: None,
            paths: None,
            detached: false,
            lost: false,
            process: None,
            created_at: Time::now(),
            asked: false,
        }
    }

    /// Whether it is the claim of this step's call.
    pub fn is_of(&self, step: &Step) -> bool {
        self.kind == ClaimKind::Call && (self.prompt, self.step) == (Some(step.prompt), Some(step.step))
    }

    /// Whether it stands for a call that is still at work.
    pub fn is_running(&self) -> bool {
        matches!(self.kind, ClaimKind::Call | ClaimKind::Turn) && !self.lost
    }

    fn covers(&self, path: &RelPath) -> bool {
        let Some(paths) = &self.paths else { return true };
        // Writing a file also makes the folders that lead to it.
        paths.contains(path)
            || self.kind == ClaimKind::Call
                && paths.iter().any(|named| named.below(path).is_some() || path.below(named).is_some())
    }

    /// Lower ranks win.
    fn rank(&self) -> u8 {
        match self.kind {
            ClaimKind::Call if !self.lost && self.paths.is_some() => 0,
            _ if self.is_running() => 1,
            ClaimKind::Afterwards if !self.lost => 2,
            _ => 3,
        }
    }
}

/// Returns the owner of a change to `path` while `claims` stand.
pub fn owner_of(path: &RelPath, claims: &[Claim]) -> Owner {
    let covering = || claims.iter().filter(|claim| claim.covers(path));
    let Some(winner) = covering().min_by_key(|claim| (claim.rank(), -claim.id)) else {
        return Owner::USER;
    };
    let sure = winner.rank() < 3 && covering().all(|claim| claim.kind != ClaimKind::Gap);
    Owner {
        source: if sure { Source::Agent } else { Source::Unsure },
        session: Some(winner.session.clone()),
        prompt: winner.prompt,
        step: winner.step,
        shared: covering().any(|rival| {
            rival.session != winner.session && rival.is_running() && rival.rank() == winner.rank()
        }),
        rewind: None,
    }
}
