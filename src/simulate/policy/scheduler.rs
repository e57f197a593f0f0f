//! What all policies share: their interface, and the loop that drives them.

use crate::model::{State, Time};
use crate::simulate::sim::{History, SimCluster, SimEntry, Wait};

/// Makes the scheduling decisions of a replay.
pub trait Scheduler {
    /// Reacts to the latest events. Returns when to be called again if no event comes first.
    fn act(&mut self, sim: &mut SimCluster) -> Option<Time>;
}

/// Alternates between events and decisions until the replay is over.
pub fn play(
    (mut sim, mut scheduler): (SimCluster, impl Scheduler),
    watch: &mut dyn FnMut(&SimCluster),
) -> History {
    let mut wake = Some(sim.now);
    while sim.advance(wake) {
        wake = scheduler.act(&mut sim);
        watch(&sim);
    }
    sim.into_history()
}

/// Starts the job of an entry on its placements.
pub fn start(sim: &mut SimCluster, entry: SimEntry) {
    if let Some(slot) = entry.slot {
        sim.start(entry.job, slot.placements, slot.duration);
    }
}

/// The earliest future time at which one of these entries needs another cycle. No event marks it.
pub fn next_due_time(sim: &SimCluster, entries: &[SimEntry]) -> Option<Time> {
    let due_times = |entry: &SimEntry| match (&entry.slot, entry.wait) {
        (Some(slot), _) => [slot.held_from, slot.start],
        (None, Wait::BeyondWindow) => [sim.now + sim.cluster.settings.backfill.window / 2; 2],
        (None, _) => [sim.now; 2],
    };
    let entries = entries.iter().filter(|entry| entry.state != State::Preempting);
    entries.flat_map(due_times).filter(|&due| due > sim.now).min()
}
