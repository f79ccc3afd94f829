//! Whose change is it, while some claims stand. Nothing here reads the store, the disk or the clock.

use super::file_times::Timing;
use super::moments::{Observation, Writer};
use crate::model::{
    Claim, ClaimKind, Evidence, FileTimes, Harm, Named, Owner, Reason, RelPath, Source, Time,
};
use crate::workspace::rebuildable;

/// What is known about one change.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub path: &'a RelPath,
    pub is_deletion: bool,
    pub is_new_folder: bool,
    /// When the file system says that it happened. It is looked up only where it can matter.
    pub changed_at: Option<Time>,
    /// They matter only if the evidence is readings.
    pub times: Option<FileTimes>,
    /// `None` if nobody observed the path.
    pub evidence: Option<&'a Evidence>,
}

/// How good a claim to a change is, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    NamesThePath,
    IsRunning,
    HasJustEnded,
    Doubtful,
}

/// What kind of owner a change has, and why.
struct Verdict {
    source: Source,
    reason: Reason,
    writer: Option<String>,
}

impl Verdict {
    fn new(source: Source, reason: Reason) -> Self {
        Self { source, reason, writer: None }
    }
}

/// Returns the owner of a change while `claims` stand, which are oldest first.
pub fn owner_of(facts: Facts, claims: &[Claim]) -> Owner {
    let mut covering: Vec<&Claim> = claims.iter().filter(|claim| covers(claim, facts, claims)).collect();
    let spans_a_gap = covering.iter().any(|claim| claim.kind == ClaimKind::Gap);
    let observation = facts.evidence.map(|evidence| Observation::new(evidence, facts.path, &covering));
    if let Some(observation) = &observation {
        keep_those_that_wrote(&mut covering, observation);
    }
    // Of equally good claims, the latest wins.
    let Some(winner) = covering.iter().rev().min_by_key(|claim| strength(claim)) else {
        return Owner::USER;
    };
    let mut verdict = match &observation {
        _ if spans_a_gap => Verdict::new(Source::Unsure, Reason::Unobserved),
        _ if goes_by_time(winner) => by_time(winner, facts),
        Some(observation) if is_observed(winner, facts) => by_evidence(winner, facts, observation),
        _ => by_file_times(winner, facts).unwrap_or_else(|| without_evidence(winner, facts)),
    };
    if verdict.source == Source::Agent && is_named(winner, facts.path) {
        verdict.reason = Reason::Named;
    }
    let owner =
        Owner { source: verdict.source, reason: Some(verdict.reason), writer: verdict.writer, ..Owner::USER };
    if owner.source == Source::User {
        return owner;
    }
    let has_rival = covering.iter().any(|rival| {
        rival.session != winner.session && rival.is_running() && strength(rival) == strength(winner)
    });
    Owner {
        session: Some(winner.session.clone()),
        prompt: winner.prompt,
        step: winner.step,
        shared: has_rival,
        ..owner
    }
}

fn strength(claim: &Claim) -> Strength {
    match claim.kind {
        _ if claim.lost => Strength::Doubtful,
        ClaimKind::Call if claim.paths.is_some() => Strength::NamesThePath,
        ClaimKind::Call | ClaimKind::Turn => Strength::IsRunning,
        ClaimKind::Afterwards => Strength::HasJustEnded,
        ClaimKind::Background | ClaimKind::Gap => Strength::Doubtful,
    }
}

fn covers(claim: &Claim, facts: Facts, all: &[Claim]) -> bool {
    let path = facts.path;
    let Some(paths) = &claim.paths else { return !claim.is_only_suspected() || is_observed(claim, facts) };
    // Writing a file also makes the folders that lead to it.
    let is_related = |named: &RelPath| named.below(path).is_some() || path.below(named).is_some();
    let is_claimed = paths.contains(path) || claim.kind == ClaimKind::Call && paths.iter().any(is_related);
    is_claimed && !has_failed_silently(claim, all)
}

/// An edit that fails may never report its end. It is over once its agent has gone on to a command.
fn has_failed_silently(edit: &Claim, all: &[Claim]) -> bool {
    let is_of_main_agent =
        |claim: &Claim| claim.kind == ClaimKind::Call && !claim.detached && claim.process.is_some();
    let is_later_command = |other: &Claim| {
        other.session == edit.session
            && other.process == edit.process
            && other.paths.is_none()
            && other.step > edit.step
    };
    is_of_main_agent(edit) && all.iter().any(|other| is_of_main_agent(other) && is_later_command(other))
}

/// A harness has no process to observe, and an edit tool may have the user's editor write for it.
fn goes_by_time(claim: &Claim) -> bool {
    claim.process.is_none() || claim.is_edit() && !claim.lost
}

fn is_observed(claim: &Claim, facts: Facts) -> bool {
    match (&claim.process, facts.evidence) {
        (Some(process), Some(evidence)) => evidence.agents.contains(process),
        _ => false,
    }
}

/// Where several agents have a claim and only some wrote, the others drop out.
fn keep_those_that_wrote(claims: &mut Vec<&Claim>, observation: &Observation) {
    if claims.iter().any(|claim| observation.shows_writing_by(claim)) {
        claims.retain(|claim| {
            goes_by_time(claim) || !observation.includes(claim) || observation.shows_writing_by(claim)
        });
    }
}

/// Whether the call said that it writes or deletes `path`, or a folder above it.
fn is_named(claim: &Claim, path: &RelPath) -> bool {
    claim.paths_written().any(|named| path.below(named).is_some())
}

fn came_before_the_call(claim: &Claim, facts: Facts) -> bool {
    facts.changed_at.is_some() && facts.changed_at < claim.began_at
}

fn by_time(claim: &Claim, facts: Facts) -> Verdict {
    let is_unsure = strength(claim) == Strength::Doubtful || came_before_the_call(claim, facts);
    Verdict::new(if is_unsure { Source::Unsure } else { Source::Agent }, Reason::Time)
}

fn by_evidence(claim: &Claim, facts: Facts, observation: &Observation) -> Verdict {
    let is_running = claim.is_running() && !came_before_the_call(claim, facts);
    if is_running && facts.is_deletion {
        return Verdict::new(Source::Agent, Reason::Deleted);
    }
    match observation.writer(is_running, facts.is_deletion) {
        Writer::Call => Verdict::new(Source::Agent, Reason::OnlyCallWrote),
        Writer::Other(name) => {
            Verdict { source: Source::User, reason: Reason::OnlyOtherWrote, writer: Some(name) }
        }
        Writer::Both { other, may_be_chance } => {
            let is_calls =
                may_be_chance && is_running && (is_named(claim, facts.path) || leads_to_named(claim, facts));
            let (source, reason) =
                if is_calls { (Source::Agent, Reason::Named) } else { (Source::Unsure, Reason::BothWrote) };
            Verdict { source, reason, writer: Some(other) }
        }
        Writer::Unknown => {
            // An approved command has begun at a time that can only be guessed.
            let is_named_deletion = claim.is_running() && facts.is_deletion && is_named(claim, facts.path);
            Verdict::new(if is_named_deletion { Source::Agent } else { Source::Unsure }, Reason::Time)
        }
    }
}

/// Returns `None` if readings have no say. They can show that only a command wrote, and never that it did not.
fn by_file_times(claim: &Claim, facts: Facts) -> Option<Verdict> {
    if !claim.is_running_command() || facts.is_deletion {
        return None;
    }
    let readings = facts.evidence?.readings.as_ref()?;
    let timing = Timing::new(readings, claim.process.as_ref()?, facts.path, facts.times?)?;
    let expected = why_expected(claim, facts);
    let (source, reason) = match timing.suspect {
        Some(_) => match expected {
            Some(reason) if timing.may_be_chance => (Source::Agent, reason),
            _ => (Source::Unsure, Reason::BothWrote),
        },
        // A file manager moves and clones files without writing them.
        None if timing.has_old_content && expected != Some(Reason::Named) => {
            (Source::Unsure, Reason::Unobserved)
        }
        None if timing.was_call_at_work => (Source::Agent, Reason::OnlyCallWrote),
        None => (Source::Unsure, Reason::Unobserved),
    };
    Some(Verdict { source, reason, writer: timing.suspect.map(|actor| actor.program.clone()) })
}

fn without_evidence(claim: &Claim, facts: Facts) -> Verdict {
    let deletes_it =
        |named: &Named<RelPath>| named.harm == Harm::Deletes && facts.path.below(&named.path).is_some();
    let reason = if !claim.is_running() {
        None
    } else if facts.is_deletion && claim.named.iter().any(deletes_it) {
        Some(Reason::Named)
    } else {
        why_expected(claim, facts)
    };
    match reason {
        Some(reason) => Verdict::new(Source::Agent, reason),
        None => Verdict::new(Source::Unsure, Reason::Unobserved),
    }
}

/// Why a running call is likely to have made the change, going by nothing that was observed.
fn why_expected(claim: &Claim, facts: Facts) -> Option<Reason> {
    if came_before_the_call(claim, facts) {
        None
    } else if facts.is_deletion {
        Some(Reason::Deleted)
    } else if is_named(claim, facts.path) || leads_to_named(claim, facts) {
        Some(Reason::Named)
    } else if rebuildable::is_lockfile(facts.path.name()) {
        Some(Reason::Lockfile)
    } else {
        None
    }
}

/// Whether it is a new folder above a path that the call named.
fn leads_to_named(claim: &Claim, facts: Facts) -> bool {
    facts.is_new_folder && claim.paths_written().any(|named| named.below(facts.path).is_some())
}
