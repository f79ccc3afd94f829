//! Who wrote a path, going by who was at work in the moments in which it changed.

use std::collections::BTreeSet;

use crate::model::{Actor, Claim, Evidence, Moment, RelPath, Touch, Touches};
use crate::workspace::read::sqlite;

/// Who wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Writer {
    Call,
    /// The program with this name.
    Other(String),
    /// Either may have, or each did in another moment.
    Both {
        other: String,
        /// The call wrote to disk just then, and nothing but the time points to the other program.
        may_be_chance: bool,
    },
    /// Nobody who can be seen.
    Unknown,
}

/// What the evidence holds about one path.
pub struct Observation<'a> {
    /// The observed agents that have a claim on it.
    agents: BTreeSet<&'a str>,
    moments: Vec<(Touch, &'a Moment)>,
    is_one_burst: bool,
}

/// What the processes of those agents did in one moment, taken together.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Effort {
    wrote_to_disk: bool,
    wrote: bool,
    ran_a_program: bool,
}

impl<'a> Observation<'a> {
    pub fn new(evidence: &'a Evidence, path: &RelPath, claims: &[&Claim]) -> Self {
        let claimants = claims.iter().filter_map(|claim| evidence.agents.get(claim.process.as_ref()?));
        let agents = claimants.map(String::as_str).collect();
        let names = sqlite::parts(path.as_bytes());
        let touched: Vec<&Touches> = names.iter().filter_map(|name| evidence.paths.get(&name[..])).collect();
        if touched.is_empty() {
            return Self { agents, moments: vec![(Touch::Other, &evidence.throughout)], is_one_burst: false };
        }
        let touches = touched.iter().flat_map(|touches| &touches.all);
        let moments = touches.filter_map(|(touch, at)| Some((*touch, evidence.moments.get(*at)?))).collect();
        Self { agents, moments, is_one_burst: touched.iter().all(|touches| touches.are_one_burst) }
    }

    /// Whether the claim's agent was observed.
    pub fn includes(&self, claim: &Claim) -> bool {
        claim.process.as_deref().is_some_and(|process| self.agents.contains(process))
    }

    /// Whether the claim's agent wrote to disk when the path's content was written.
    pub fn shows_writing_by(&self, claim: &Claim) -> bool {
        let writes = self.moments.iter().filter(|(touch, _)| *touch == Touch::Written);
        let mut actors = writes.flat_map(|(_, moment)| moment.iter());
        self.includes(claim) && actors.any(|actor| actor.agent == claim.process && actor.wrote_to_disk)
    }

    /// Returns who changed the path. A call that `is_running` is the writer unless another shows.
    pub fn writer(&self, is_running: bool, is_deletion: bool) -> Writer {
        // An editor sets the mode when the disk has answered, long after it wrote.
        let has_new_content = !is_deletion && self.moments.iter().any(|(touch, _)| *touch != Touch::Other);
        let telling = self.moments.iter().filter(|(touch, _)| *touch != Touch::Other || !has_new_content);
        let writers = telling.map(|(touch, moment)| self.writer_in(moment, *touch, is_running));
        match writers.reduce(combine) {
            Some(Writer::Both { other, may_be_chance }) => {
                Writer::Both { other, may_be_chance: may_be_chance && self.is_one_burst }
            }
            Some(writer) => writer,
            None => Writer::Unknown,
        }
    }

    fn writer_in(&self, moment: &Moment, touch: Touch, is_running: bool) -> Writer {
        let is_of_call =
            |actor: &&Actor| actor.agent.as_deref().is_some_and(|agent| self.agents.contains(agent));
        let (own, others): (Vec<&Actor>, Vec<&Actor>) = moment.iter().partition(is_of_call);
        let call = Effort {
            wrote_to_disk: own.iter().any(|actor| actor.wrote_to_disk),
            wrote: own.iter().any(|actor| actor.wrote),
            ran_a_program: own.iter().any(|actor| actor.ran_a_program),
        };
        let is_write = touch == Touch::Written;
        let is_call_idle = call == Effort::default();
        let suspects: Vec<&Actor> =
            others.into_iter().filter(|actor| is_suspect(actor, call, is_write)).collect();
        let likeliest =
            suspects.iter().max_by_key(|actor| (!actor.kept_its_pace, actor.wrote_to_disk, actor.is_at_hand));
        let Some(suspect) = likeliest else {
            let shows_effort = call.wrote_to_disk || if is_write { call.wrote } else { call.ran_a_program };
            return if is_running || shows_effort { Writer::Call } else { Writer::Unknown };
        };
        // A running command can rename or make a file without moving any counter.
        let is_proven = if is_write {
            suspect.wrote_to_disk && !suspect.kept_its_pace
        } else {
            !is_running && suspect.is_at_hand
        };
        let other = suspect.program.clone();
        if is_call_idle && is_proven {
            return Writer::Other(other);
        }
        let could_be_call = if is_write { call.wrote_to_disk } else { !is_call_idle };
        Writer::Both { other, may_be_chance: could_be_call && !suspects.iter().any(|actor| actor.is_at_hand) }
    }
}

fn is_suspect(actor: &Actor, call: Effort, is_write: bool) -> bool {
    // Somebody wrote those bytes, so a steady writer is let off only if the call can have.
    let is_let_off = actor.kept_its_pace && (!is_write || call.wrote_to_disk || call.wrote);
    if actor.wrote_to_disk && !is_let_off {
        return true;
    }
    if is_write {
        // An addition to a page that still waits for the disk shows only as bytes written.
        actor.is_at_hand && !call.wrote_to_disk && actor.wrote && !is_let_off
    } else {
        // `mv`, `chmod` and `touch` write nothing.
        actor.is_at_hand && actor.ran_a_program
    }
}

/// The writer of a path that changed in two moments.
fn combine(first: Writer, second: Writer) -> Writer {
    match (first, second) {
        (Writer::Call, Writer::Call) => Writer::Call,
        (Writer::Other(name), Writer::Other(_)) => Writer::Other(name),
        (Writer::Other(other), _) | (_, Writer::Other(other)) => Writer::Both { other, may_be_chance: false },
        (Writer::Both { other, may_be_chance }, rest) | (rest, Writer::Both { other, may_be_chance }) => {
            let agrees = matches!(rest, Writer::Call | Writer::Both { may_be_chance: true, .. });
            Writer::Both { other, may_be_chance: may_be_chance && agrees }
        }
        (Writer::Unknown, _) | (_, Writer::Unknown) => Writer::Unknown,
    }
}
