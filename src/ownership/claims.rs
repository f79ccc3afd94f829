//! How the claims on a workspace change when something happens. Nothing here reads the store, the disk or the clock.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::{Claim, ClaimKind, Correction, Harm, Named, RelPath, Running, SessionId, Source, Time};

/// A claim with no process to check is given up after this long.
const LONGEST_CALL: Duration = Duration::from_secs(6 * 60 * 60);

/// How long a call that waited for permission is taken to have run, if the agent does not say.
const BRIEF_CALL: Duration = Duration::from_secs(3);

/// The time that it can take an agent to start a hook once a call has ended.
const HOOK_DELAY: Duration = Duration::from_secs(1);

/// Who reports something. One session can be open in several processes at once.
#[derive(Clone, Debug)]
pub struct Reporter {
    pub session: SessionId,
    /// `None` if no process stands for it.
    pub process: Option<String>,
}

/// A tool call, by its place in its session.
#[derive(Clone, Copy, Debug)]
pub struct CallNumber {
    pub prompt: u32,
    pub step: u32,
}

/// Something that bears on the claims.
#[derive(Clone, Debug)]
pub enum Happening {
    // These come before the snapshot, and say which claims can still be trusted in it.
    /// These of the claims' processes have ended.
    ProcessesChecked {
        dead: BTreeSet<String>,
    },
    /// The last turn is over without having said so.
    TurnAbandoned {
        by: Reporter,
    },
    /// A turn that stood for one call reports its calls after all.
    TurnReportsCalls {
        by: Reporter,
    },
    /// A call has run, for this long if the agent says.
    CallRan {
        by: Reporter,
        call: CallNumber,
        duration: Option<Duration>,
    },
    /// A call is over and never said that it ran.
    CallRefused {
        by: Reporter,
        call: CallNumber,
    },
    /// The turn is about to end.
    TurnEnding {
        by: Reporter,
        running: Running,
    },
    /// A snapshot failed or an event was missed, so nobody knows who changed what.
    Missed {
        by: Reporter,
        prompt: Option<u32>,
    },

    /// A complete snapshot has given every change so far its owner.
    SnapshotTaken,

    // These come after it, and say who owns what changes next.
    /// A turn began that may never report its calls.
    TurnStarted {
        by: Reporter,
        prompt: u32,
    },
    /// A call began that can write `paths`, or any path.
    CallStarted {
        by: Reporter,
        call: CallNumber,
        paths: Option<BTreeSet<RelPath>>,
        named: Vec<Named<RelPath>>,
        reach: CallReach,
    },
    /// A running call waits for the user's permission. No agent says which.
    PermissionAsked {
        by: Reporter,
    },
    /// The session began a call in another workspace.
    CallStartedElsewhere {
        by: Reporter,
    },
    /// A call that is about to end, or has just ended, leaves its command running.
    CommandLeftRunning {
        by: Reporter,
        call: CallNumber,
    },
    CallEnded {
        by: Reporter,
        call: CallNumber,
        turn_goes_on: bool,
    },
    TurnEnded {
        by: Reporter,
        prompt: Option<u32>,
        running: Running,
    },
    SessionEnded {
        by: Reporter,
    },
}

/// How far a call's work can go on beyond it.
#[derive(Clone, Copy, Debug, Default)]
pub struct CallReach {
    /// It may outlive its turn.
    pub detached: bool,
    /// It leaves a command running.
    pub background: bool,
}

/// The claims after something has happened.
#[derive(Debug, Default)]
pub struct Outcome {
    /// Oldest first.
    pub claims: Vec<Claim>,
    pub corrections: Vec<Correction>,
}

/// Returns what becomes of `claims`, which are oldest first, when `happening` happens at `now`.
pub fn advance(claims: Vec<Claim>, happening: &Happening, now: Time) -> Outcome {
    let mut outcome = Outcome { claims, corrections: Vec::new() };
    match happening {
        Happening::ProcessesChecked { dead } => outcome.give_up(now, |claim| match &claim.process {
            Some(process) => dead.contains(process),
            None => now.since(claim.created_at) > LONGEST_CALL,
        }),
        Happening::TurnAbandoned { by } => {
            outcome.suspect_unended_command(by, Running::default(), now);
            let ends_with_turn = |claim: &Claim| !claim.detached && claim.kind != ClaimKind::Background;
            outcome.give_up(now, |claim| by.holds(claim) && ends_with_turn(claim));
        }
        Happening::TurnReportsCalls { by } => {
            for turn in outcome.end(|claim| by.holds(claim) && claim.kind == ClaimKind::Turn && !claim.lost) {
                outcome.corrections.push(correction(&turn, Source::User, None));
            }
        }
        Happening::CallRan { by, call, duration } => {
            let ran_for = duration.map_or(BRIEF_CALL, |duration| duration + HOOK_DELAY);
            outcome.note_late_start(by, *call, now.minus(ran_for));
        }
        Happening::CallRefused { by, call } => outcome.give_up(now, |claim| by.holds_call(claim, *call)),
        Happening::TurnEnding { by, running } => {
            outcome.suspect_unended_command(by, *running, now);
            // A call that has not ended may have been refused, if it was asked about. One with a claim
            // only on certain paths, such as an agent's edit, has failed.
            let is_on_certain_paths = |claim: &Claim| claim.process.is_some() && claim.paths.is_some();
            outcome.give_up(now, |claim| {
                by.holds(claim)
                    && (claim.asked || is_on_certain_paths(claim))
                    && !outlives_turn(claim, *running)
            });
        }
        Happening::Missed { by, prompt } => {
            if !outcome.has(by, ClaimKind::Gap) {
                outcome.claims.push(Claim::starting_at(now, &by.session, ClaimKind::Gap, *prompt));
            }
        }
        Happening::SnapshotTaken => {
            outcome.end(|claim| claim.lost || claim.kind == ClaimKind::Gap);
        }
        Happening::TurnStarted { by, prompt } => {
            outcome.claims.push(by.claim(now, ClaimKind::Turn, Some(*prompt)));
        }
        Happening::CallStarted { by, call, paths, named, reach } => {
            outcome.end(|claim| by.holds(claim) && claim.kind == ClaimKind::Afterwards);
            if reach.background {
                outcome.claims.push(by.claim_for_background(now, *call, named.clone()));
            }
            let claim = by.claim_for_call(now, ClaimKind::Call, *call);
            outcome.claims.push(Claim {
                paths: paths.clone(),
                named: named.clone(),
                detached: reach.detached,
                ..claim
            });
        }
        Happening::PermissionAsked { by } => {
            for claim in &mut outcome.claims {
                claim.asked |= by.holds(claim) && claim.kind == ClaimKind::Call;
            }
        }
        Happening::CallStartedElsewhere { by } => {
            outcome.end(|claim| by.holds(claim) && claim.kind == ClaimKind::Afterwards);
        }
        Happening::CommandLeftRunning { by, call } => {
            let of_call = |claim: &&Claim| by.holds(claim) && is_of_call(claim, *call);
            let claims: Vec<&Claim> = outcome.claims.iter().filter(of_call).collect();
            if claims.iter().all(|claim| claim.kind != ClaimKind::Background) {
                let named = claims.first().map_or_default(|claim| claim.named.clone());
                outcome.claims.push(by.claim_for_background(now, *call, named));
            }
        }
        Happening::CallEnded { by, call, turn_goes_on } => {
            let ended = outcome.end(|claim| by.holds_call(claim, *call));
            if let Some(ended) = ended.first()
                && *turn_goes_on
            {
                let named =
                    ended.paths_written().map(|path| Named { path: path.clone(), harm: Harm::Writes });
                let afterwards = by.claim_for_call(now, ClaimKind::Afterwards, *call);
                outcome.claims.push(Claim { named: named.collect(), ..afterwards });
            }
        }
        Happening::TurnEnded { by, prompt, running } => {
            outcome.end(|claim| by.holds(claim) && !outlives_turn(claim, *running));
            let is_known_command = |claim: &Claim| claim.kind == ClaimKind::Background && claim.detached;
            let has_claim = outcome.claims.iter().any(|claim| by.holds(claim) && is_known_command(claim));
            if running.commands == Some(true) && !has_claim {
                let commands = by.claim(now, ClaimKind::Background, *prompt);
                outcome.claims.push(Claim { detached: true, ..commands });
            }
        }
        Happening::SessionEnded { by } => {
            outcome.end(|claim| by.holds(claim) && !claim.lost && claim.kind != ClaimKind::Gap);
        }
    }
    outcome
}

impl Outcome {
    fn has(&self, by: &Reporter, kind: ClaimKind) -> bool {
        self.claims.iter().any(|claim| by.holds(claim) && claim.kind == kind)
    }

    /// Removes the claims that are over, and returns them.
    fn end(&mut self, is_over: impl Fn(&Claim) -> bool) -> Vec<Claim> {
        self.claims.extract_if(.., |claim| is_over(claim)).collect()
    }

    /// Marks claims as lost. Nobody knows when they ended, so what they were credited with is unsure.
    fn give_up(&mut self, now: Time, is_lost: impl Fn(&Claim) -> bool) {
        for claim in &mut self.claims {
            if claim.lost || claim.kind == ClaimKind::Gap || !is_lost(claim) {
                continue;
            }
            if claim.is_running() {
                self.corrections.push(correction(claim, Source::Unsure, None));
            } else if claim.kind == ClaimKind::Afterwards {
                self.corrections.push(correction(claim, Source::Unsure, Some(now)));
            }
            claim.lost = true;
        }
    }

    /// A command that has not reported its end by the end of its turn may be a server that goes on.
    /// Only evidence can credit it with a change.
    fn suspect_unended_command(&mut self, by: &Reporter, running: Running, now: Time) {
        let is_unended = |claim: &&Claim| {
            by.holds(claim) && claim.kind == ClaimKind::Call && claim.paths.is_none() && !claim.detached
        };
        let Some(call) = self.claims.iter().rfind(is_unended) else { return };
        if call.process.is_none() || running.commands == Some(false) {
            return;
        }
        let suspicion = Claim {
            step: call.step,
            named: call.named.clone(),
            process: call.process.clone(),
            ..Claim::starting_at(now, &by.session, ClaimKind::Background, call.prompt)
        };
        self.end(|claim| by.holds(claim) && claim.is_only_suspected());
        self.claims.push(suspicion);
    }

    /// What changed while a call waited for permission is not its work.
    fn note_late_start(&mut self, by: &Reporter, call: CallNumber, began: Option<Time>) {
        for claim in &mut self.claims {
            if by.holds_call(claim, call) && claim.asked && began > Some(claim.created_at) {
                claim.began_at = began;
                self.corrections.push(correction(claim, Source::Unsure, began));
            }
        }
    }
}

fn correction(claim: &Claim, source: Source, until: Option<Time>) -> Correction {
    Correction {
        session: claim.session.clone(),
        prompt: claim.prompt,
        step: claim.step,
        period: until.map(|until| (claim.created_at, until)),
        source,
    }
}

fn is_of_call(claim: &Claim, call: CallNumber) -> bool {
    claim.prompt == Some(call.prompt) && claim.step == Some(call.step)
}

fn outlives_turn(claim: &Claim, running: Running) -> bool {
    match claim.kind {
        ClaimKind::Call => claim.detached && running.subagents,
        ClaimKind::Background => running.commands != Some(false),
        ClaimKind::Gap => true,
        ClaimKind::Turn | ClaimKind::Afterwards => false,
    }
}

impl Reporter {
    /// Whether the claim is this reporter's, and not that of another copy of its session.
    pub fn holds(&self, claim: &Claim) -> bool {
        let is_another_copy = match (&self.process, &claim.process) {
            (Some(ours), Some(theirs)) => ours != theirs,
            _ => false,
        };
        claim.session == self.session && !is_another_copy
    }

    /// Whether the claim is that of one of its session's calls.
    pub fn holds_call(&self, claim: &Claim, call: CallNumber) -> bool {
        claim.session == self.session && claim.kind == ClaimKind::Call && is_of_call(claim, call)
    }

    fn claim(&self, now: Time, kind: ClaimKind, prompt: Option<u32>) -> Claim {
        Claim { process: self.process.clone(), ..Claim::starting_at(now, &self.session, kind, prompt) }
    }

    fn claim_for_background(&self, now: Time, call: CallNumber, named: Vec<Named<RelPath>>) -> Claim {
        Claim { named, detached: true, ..self.claim_for_call(now, ClaimKind::Background, call) }
    }

    fn claim_for_call(&self, now: Time, kind: ClaimKind, call: CallNumber) -> Claim {
        Claim { step: Some(call.step), ..self.claim(now, kind, Some(call.prompt)) }
    }
}
