//! Who can have written a path, going by its times and by who was at work when.
//!
//! Those times show only the last write. An earlier one may be a save that the command then built on,
//! so whoever wrote at any point between the last snapshot and the last write is a suspect.

use crate::model::{Actor, FileTimes, Readings, RelPath};

/// A path that was still untouched this many milliseconds before its last change has changed in one burst.
const BURST: i64 = 250;

/// What the readings hold about one change.
pub struct Timing<'a> {
    /// The call was at work when the path last changed.
    pub was_call_at_work: bool,
    /// The other program that most likely wrote it, if any can have.
    pub suspect: Option<&'a Actor>,
    /// Its content is older than the last snapshot, so it was moved or copied here, or only got another mode.
    pub has_old_content: bool,
    /// The call wrote just then, there was no time for a save beside that, and nobody at hand wrote.
    pub may_be_chance: bool,
}

impl<'a> Timing<'a> {
    /// Returns `None` unless the call's `agent` was observed.
    pub fn new(readings: &'a Readings, agent: &str, path: &RelPath, times: FileTimes) -> Option<Self> {
        if !readings.agents.contains(agent) {
            return None;
        }
        let is_of_call = |actor: &Actor| actor.agent.as_deref() == Some(agent);
        let changed = times.changed.to_millis();
        // With an older time it came along with a folder, and when is not known.
        let until = if changed < readings.since { i64::MAX } else { changed };
        let untouched_at =
            path.ancestors().chain([path.clone()]).filter_map(|path| readings.untouched_at.get(&path));
        let burst_began =
            untouched_at.max().map(|time| changed.min(*time)).filter(|time| changed - time <= BURST);
        let (own, others): (Vec<&Actor>, Vec<&Actor>) = readings
            .actors_between(burst_began.unwrap_or(changed), until)
            .into_iter()
            .partition(|actor| is_of_call(actor));

        // Adding to a page that still waits for the disk moves no counter, so one at hand need only have run.
        let is_suspect = |actor: &&Actor| !is_of_call(actor) && (actor.wrote_to_disk || actor.is_at_hand);
        let suspects = readings.actors_between(readings.since, until).into_iter().filter(is_suspect);
        let has_old_content = times.modified.to_millis() + Readings::SLACK < readings.since;
        Some(Self {
            was_call_at_work: !own.is_empty(),
            suspect: suspects
                .max_by_key(|actor| (others.contains(actor), actor.is_at_hand, actor.wrote_to_disk)),
            has_old_content,
            may_be_chance: (burst_began.is_some() || has_old_content)
                && own.iter().any(|actor| actor.wrote_to_disk)
                && !others.iter().any(|actor| actor.is_at_hand && actor.wrote_to_disk),
        })
    }
}
