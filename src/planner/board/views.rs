//! The timeline as different jobs see it. A job does not see the jobs that it may preempt, nor the
//! reservation that it runs in. Each such view is a timeline of its own, made when first needed.

use std::ops::Range;
use std::rc::Rc;

use super::Board;
use super::occupancy::{occurrences, reserved_seats};
use crate::model::{NodeId, Reservation, Time};
use crate::planner::inventory::Inventory;
use crate::planner::placement::Seat;
use crate::planner::prey::Prey;
use crate::planner::room::Room;
use crate::planner::timeline::{Grid, Timeline};

const MAX_VIEWS: usize = 6;

/// What a component need not mind.
#[derive(Clone, Default)]
pub struct Outlook {
    pub prey: Option<Rc<Prey>>,
    pub reservation: Option<usize>,
}

struct View<'c> {
    outlook: Outlook,
    timeline: Timeline<'c>,
    /// The bookings that it has followed since it was last used.
    idle_for: usize,
}

/// The first view is the plain one, and is never dropped.
pub struct Views<'c>(Vec<View<'c>>);

impl Outlook {
    pub fn key(&self) -> (Option<u32>, Option<usize>) {
        (self.prey.as_ref().map(|prey| prey.id), self.reservation)
    }
}

fn rooms(seats: &[Seat]) -> impl Iterator<Item = (NodeId, Room)> + '_ {
    seats.iter().map(|seat| (seat.node, seat.take.room))
}

/// Whether the jobs of `own` may use the nodes of `other`.
fn overrides(own: &Reservation, other: &Reservation) -> bool {
    own.flags.maintenance || (own.flags.overlap && !other.flags.maintenance)
}

impl<'c> Views<'c> {
    pub fn new(inventory: &Inventory, grid: &Grid) -> Self {
        Self(vec![View {
            outlook: Outlook::default(),
            timeline: Timeline::empty(inventory, grid),
            idle_for: 0,
        }])
    }

    pub fn get(&mut self, view: usize) -> &mut Timeline<'c> {
        &mut self.0[view].timeline
    }

    pub fn take(&mut self, inventory: &Inventory, span: &Range<Time>, seats: &[Seat]) {
        for view in &mut self.0 {
            view.timeline.take(inventory, span.clone(), rooms(seats));
            view.idle_for += seats.len();
        }
        // Keeping a view is dearer than making it anew once it has idled through a few clusters' worth.
        let patience = 64 + 8 * inventory.node_count();
        self.0[0].idle_for = 0;
        self.0.retain(|view| view.idle_for <= patience);
    }

    pub fn move_end(&mut self, inventory: &Inventory, job: usize, old: Time, new: Time, seats: &[Seat]) {
        let sees_it = |view: &&mut View| !view.outlook.prey.as_ref().is_some_and(|prey| prey.includes(job));
        for view in self.0.iter_mut().filter(sees_it) {
            if new < old {
                view.timeline.give(inventory, new..old, rooms(seats));
            } else {
                view.timeline.take(inventory, old..new, rooms(seats));
            }
        }
    }
}

impl<'c> Board<'c> {
    /// The place of this view, which holds until the next call.
    pub(super) fn view(&mut self, outlook: &Outlook) -> usize {
        let known = self.views.0.iter().position(|view| view.outlook.key() == outlook.key());
        let at = known.unwrap_or_else(|| {
            if self.views.0.len() == MAX_VIEWS {
                let idlest = (1..MAX_VIEWS).max_by_key(|&at| self.views.0[at].idle_for);
                self.views.0.remove(idlest.unwrap_or(1));
            }
            let timeline = self.seen_with(outlook);
            self.views.0.push(View { outlook: outlook.clone(), timeline, idle_for: 0 });
            self.views.0.len() - 1
        });
        self.views.0[at].idle_for = 0;
        at
    }

    /// Gives `read` the timeline as a job with this outlook sees it.
    pub fn with_timeline<T>(&mut self, outlook: &Outlook, read: impl FnOnce(&Self, &Timeline<'c>) -> T) -> T {
        let view = self.view(outlook);
        read(self, &self.views.0[view].timeline)
    }

    fn seen_with(&self, outlook: &Outlook) -> Timeline<'c> {
        let (inventory, now) = (&self.inventory, self.grid.now);
        let mut timeline = self.views.0[0].timeline.copy(&self.grid);
        if let Some(prey) = &outlook.prey {
            for lodger in self.lodgers.all().iter().filter(|lodger| prey.includes(lodger.job)) {
                timeline.give(inventory, now..lodger.end, rooms(self.lodgers.seats(lodger)));
            }
            // A job that waits for victims can wait for cleanup too.
            timeline.give(inventory, now..now + 1, rooms(&self.completing_seats()));
        }
        let reservations = &self.cluster.reservations;
        for own in outlook.reservation.map(|own| &reservations[own]).into_iter() {
            let is_open = |other: &&Reservation| std::ptr::eq(own, *other) || overrides(own, other);
            for open in reservations.iter().filter(is_open).filter(|open| !open.confines_to_cores()) {
                let seats = reserved_seats(open, inventory);
                occurrences(open, now, self.grid.horizon)
                    .for_each(|span| timeline.give(inventory, span, rooms(&seats)));
            }
        }
        timeline
    }
}
