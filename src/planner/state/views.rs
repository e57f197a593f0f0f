//! The timeline as different jobs see it.
//!
//! A job does not see the jobs that it may preempt, nor the reservation that it runs in. Each such view
//! is a copy of the timeline, made when first needed and then updated with every booking.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::cluster_state::ClusterState;
use super::reservations::{occurrences, opens_nodes_of, reserved_resources};
use super::running::{Preemptees, RunningRecord};
use crate::model::{JobIdx, ReservationIdx, Time};
use crate::planner::node_classes::NodeClasses;
use crate::planner::request::{Alternative, RequestClass, SIZE_FIGURES};
use crate::planner::resources::NodeAssignment;
use crate::planner::timeline::{Direction, DominanceCache, IndexFilter, Timeline, TimelineIndex};

const MAX_VIEWS: usize = 6;

/// What a view leaves out. The default leaves out nothing.
#[derive(Clone, Default)]
pub struct ViewKey {
    pub preemptees: Option<Rc<Preemptees>>,
    pub reservation: Option<ReservationIdx>,
}

/// What searches have learnt about one view. The dominance caches are keyed by the id of the eligible
/// nodes, by what else makes requests comparable, and by the logarithm of the node count.
#[derive(Clone)]
pub struct ViewCache<'c> {
    pub index: TimelineIndex,
    /// A lower bound on the start, by node count and duration.
    pub index_bounds: FxHashMap<(u32, IndexFilter, u32), DominanceCache<2>>,
    /// When a request of some size first fits.
    pub fit_bounds: FxHashMap<(u32, RequestClass<'c>, u32), DominanceCache<SIZE_FIGURES>>,
}

/// One view with its cache.
#[derive(Clone)]
struct TimelineView<'c> {
    key: ViewKey,
    /// `None` for the view that leaves out nothing, which reads the state's own timeline.
    copy: Option<Timeline>,
    cache: ViewCache<'c>,
    /// How many node assignments were booked since a search last used it.
    idle_for: usize,
}

/// The views in use. The first leaves out nothing, and is never dropped.
#[derive(Clone)]
pub struct TimelineViews<'c>(Vec<TimelineView<'c>>);

impl ViewKey {
    /// The view of a component that preempts nobody.
    pub fn without_preemption(alt: &Alternative) -> Self {
        Self { preemptees: None, reservation: alt.sharing.reservation }
    }

    pub fn id(&self) -> (Option<u32>, Option<ReservationIdx>) {
        (self.preemptees.as_ref().map(|preemptees| preemptees.id), self.reservation)
    }

    pub fn hides(&self, job: JobIdx) -> bool {
        self.preemptees.as_ref().is_some_and(|preemptees| preemptees.contains(job))
    }
}

impl TimelineView<'_> {
    fn new(key: ViewKey, copy: Option<Timeline>, index: TimelineIndex) -> Self {
        let (index_bounds, fit_bounds) = Default::default();
        Self { key, copy, cache: ViewCache { index, index_bounds, fit_bounds }, idle_for: 0 }
    }

    fn build(state: &ClusterState, key: &ViewKey, mut index: TimelineIndex) -> Self {
        let ClusterState { classes, running, grid, cluster, .. } = state;
        let mut timeline = state.timeline.clone();
        let mut give = |span, nodes: &[NodeAssignment]| {
            index.update(&mut timeline, classes, Direction::Give, span, nodes)
        };
        if key.preemptees.is_some() {
            for record in running.records.iter().filter(|record| key.hides(record.job)) {
                give(grid.now..record.end, running.assignments(record));
            }
            for &(job, from) in key.preemptees.iter().flat_map(|preemptees| &preemptees.exempt) {
                for record in
                    running.records[running.positions(job)].iter().filter(|record| from < record.end)
                {
                    give(from..record.end, running.assignments(record));
                }
            }
            // A job that waits for its victims can wait for completing nodes too.
            give(grid.now..grid.now + 1, &state.completing_nodes());
        }
        if let Some(own) = key.reservation.map(|own| &cluster.reservations[own]) {
            for open in cluster.reservations.iter().filter(|other| opens_nodes_of(own, other)) {
                let nodes = reserved_resources(open, classes);
                occurrences(open, grid.now, grid.horizon).for_each(|span| give(span, &nodes));
            }
        }
        Self::new(key.clone(), Some(timeline), index)
    }
}

impl<'c> TimelineViews<'c> {
    pub(super) fn new(state: &ClusterState) -> Self {
        let index = TimelineIndex::new(&state.grid, state.classes.no_nodes());
        Self(vec![TimelineView::new(ViewKey::default(), None, index)])
    }

    /// The timeline as `key` sees it, which a search may only read, and its cache, which it may fill.
    pub fn get<'a>(
        &'a mut self,
        state: &'a ClusterState,
        key: &ViewKey,
    ) -> (&'a Timeline, &'a mut ViewCache<'c>) {
        let at = self.0.iter().position(|view| view.key.id() == key.id()).unwrap_or_else(|| {
            if self.0.len() == MAX_VIEWS {
                self.0.remove((1..MAX_VIEWS).max_by_key(|&at| self.0[at].idle_for).unwrap_or(1));
            }
            self.0.push(TimelineView::build(state, key, self.0[0].cache.index.for_copy(&state.grid)));
            self.0.len() - 1
        });
        let view = &mut self.0[at];
        view.idle_for = 0;
        (view.copy.as_ref().unwrap_or(&state.timeline), &mut view.cache)
    }

    /// Takes resources from the state's timeline, `base`, and from every copy of it.
    pub(super) fn take(
        &mut self,
        base: &mut Timeline,
        classes: &NodeClasses,
        span: &Range<Time>,
        nodes: &[NodeAssignment],
    ) {
        for TimelineView { copy, cache, idle_for, .. } in &mut self.0 {
            cache.index.update(copy.as_mut().unwrap_or(base), classes, Direction::Take, span.clone(), nodes);
            *idle_for += nodes.len();
        }
        // Past this point, updating an unused view has cost more than building it again would.
        let longest_idle = 64 + 8 * classes.node_count();
        self.0.retain(|view| view.copy.is_none() || view.idle_for <= longest_idle);
    }

    /// Moves the end of a running record in every view that shows it.
    pub(super) fn move_end(
        &mut self,
        base: &mut Timeline,
        classes: &NodeClasses,
        record: &RunningRecord,
        end: Time,
        nodes: &[NodeAssignment],
    ) {
        for TimelineView { copy, cache, .. } in self.0.iter_mut().filter(|view| !view.key.hides(record.job)) {
            let timeline = copy.as_mut().unwrap_or(base);
            if end < record.end {
                cache.index.update(timeline, classes, Direction::Give, end..record.end, nodes);
                // The bounds are valid only while free resources shrink.
                cache.index_bounds.clear();
                cache.fit_bounds.clear();
            } else {
                cache.index.update(timeline, classes, Direction::Take, record.end..end, nodes);
            }
        }
    }
}
