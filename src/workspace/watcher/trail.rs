//! Keeps, for each path, the moments in which it changed since the last snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crate::model::{Evidence, Moment, RelPath, Touch, Touches};

/// Events of one path that lie no further apart are one burst.
const BURST: Duration = Duration::from_millis(100);

/// Keeping more would take more memory than a helper should.
const MAX_PATHS: usize = 200_000;
const MAX_MOMENTS: usize = 20_000;

/// Something that happened in the workspace.
pub enum Sighting {
    Touched(RelPath, Touch),
    Renamed {
        from: RelPath,
        to: RelPath,
    },
    /// It was moved here from a place that is not watched, and so was written some time before.
    Arrived(RelPath),
}

#[derive(Clone)]
struct History {
    touches: BTreeSet<(Touch, usize)>,
    first: Instant,
    last: Instant,
}

#[derive(Default)]
pub struct Trail {
    /// Each distinct moment with its number. A server that writes for hours has few.
    moments: BTreeMap<Moment, usize>,
    paths: BTreeMap<RelPath, History>,
}

impl Trail {
    /// Adds what was seen at `time`. `around` were at work just then, and `lately` for a while before.
    pub fn add(&mut self, sightings: Vec<Sighting>, time: Instant, around: Moment, lately: Moment) {
        let around = self.number_of(around);
        let lately = self.number_of(lately);
        for sighting in sightings {
            match sighting {
                Sighting::Touched(path, touch) => self.touch(path, touch, around, time),
                Sighting::Arrived(path) => self.touch(path, Touch::MovedIn, lately, time),
                Sighting::Renamed { from, to } => {
                    let was_written = self.paths.get(&from).is_some_and(History::has_write);
                    self.pass_on(&from, &to);
                    self.touch(to, if was_written { Touch::Other } else { Touch::MovedIn }, around, time);
                }
            }
        }
    }

    pub fn is_too_long(&self) -> bool {
        self.paths.len() > MAX_PATHS || self.moments.len() > MAX_MOMENTS
    }

    /// Drops the paths that have not changed since `time`.
    pub fn forget_until(&mut self, time: Instant) {
        self.paths.retain(|_, history| history.last > time);
        if self.paths.is_empty() {
            self.moments.clear();
        }
    }

    pub fn to_evidence(&self, agents: BTreeSet<String>, throughout: Moment) -> Evidence {
        let mut moments = vec![Moment::new(); self.moments.len()];
        for (moment, number) in &self.moments {
            moments[*number].clone_from(moment);
        }
        let mut paths = BTreeMap::new();
        for (path, history) in &self.paths {
            let are_one_burst = history.last - history.first <= BURST;
            paths.insert(path.clone(), Touches { all: history.touches.clone(), are_one_burst });
        }
        Evidence { agents, moments, paths, throughout, readings: None }
    }

    fn number_of(&mut self, moment: Moment) -> usize {
        let next = self.moments.len();
        *self.moments.entry(moment).or_insert(next)
    }

    fn touch(&mut self, path: RelPath, touch: Touch, moment: usize, time: Instant) {
        self.merge(path, History { touches: BTreeSet::from([(touch, moment)]), first: time, last: time });
    }

    /// Gives a file's moments, or those of a folder's files, to the new name. The old name keeps
    /// them too, since an editor moves a file aside and then writes it anew.
    fn pass_on(&mut self, from: &RelPath, to: &RelPath) {
        let mut moved = Vec::from_iter(self.paths.get(from).map(|history| (to.clone(), history.clone())));
        for (path, history) in self.paths.range::<RelPath, _>(from.join(b"")..) {
            let Some(inner) = path.below(from) else { break };
            moved.push((to.join(inner), history.clone()));
        }
        for (path, history) in moved {
            self.merge(path, history);
        }
    }

    fn merge(&mut self, path: RelPath, more: History) {
        if let Some(history) = self.paths.get_mut(&path) {
            history.touches.extend(more.touches);
            history.first = history.first.min(more.first);
            history.last = history.last.max(more.last);
        } else {
            self.paths.insert(path, more);
        }
    }
}

impl History {
    fn has_write(&self) -> bool {
        self.touches.iter().any(|(touch, _)| *touch == Touch::Written)
    }
}
