//! Who decides. Every policy asks `planner::cycle`, with its own settings and at its own moments.

mod controller;
mod literature;
mod pool;
mod sticky;
mod stock;

use super::scenario::Scenario;
use super::world::{History, World};
use crate::model::{Entry, State, Time, Why};
use controller::Controller;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Stock,
    Sticky,
    Easy,
    Conservative,
}

impl Policy {
    pub const ALL: [Self; 4] = [Self::Stock, Self::Sticky, Self::Easy, Self::Conservative];

    pub fn name(self) -> &'static str {
        match self {
            Self::Stock => "stock",
            Self::Sticky => "sticky",
            Self::Easy => "easy",
            Self::Conservative => "conservative",
        }
    }

    /// `watch` sees the world after the events of each moment and the decisions that follow them.
    pub fn replay(self, scenario: Scenario, watch: &mut dyn FnMut(&World)) -> History {
        match self {
            Self::Stock => play(stock::begin(scenario), watch),
            Self::Sticky => play(sticky::begin(scenario), watch),
            Self::Easy => play(literature::begin(scenario, Some(1)), watch),
            Self::Conservative => play(literature::begin(scenario, None), watch),
        }
    }
}

trait Scheduler {
    /// Returns when it wants to act again, should nothing happen before.
    fn act(&mut self, world: &mut World) -> Option<Time>;
}

fn play((mut world, mut scheduler): (World, impl Scheduler), watch: &mut dyn FnMut(&World)) -> History {
    let mut wake = Some(world.now);
    while world.advance(wake) {
        wake = scheduler.act(&mut world);
        watch(&world);
    }
    world.into_history()
}

/// Starts the job of an entry on its placements.
fn start(world: &mut World, entry: Entry) {
    if let Some(slot) = entry.slot {
        world.start(entry.job.index(), slot.placements, slot.duration);
    }
}

/// When the first of these entries has its turn, for turns that no event announces.
fn first_turn(world: &World, entries: &[Entry]) -> Option<Time> {
    let turns = |entry: &Entry| match (&entry.slot, &entry.why) {
        (Some(slot), _) => [slot.held_from, slot.start],
        (None, Why::BeyondWindow) => [world.now + world.cluster.settings.backfill.window / 2; 2],
        (None, _) => [world.now; 2],
    };
    let entries = entries.iter().filter(|entry| entry.state != State::Preempting);
    entries.flat_map(turns).filter(|&turn| turn > world.now).min()
}
