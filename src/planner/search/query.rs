//! The questions that the searches answer.

use std::ops::RangeInclusive;
use std::rc::Rc;

use crate::model::{NodeId, Seconds, Time};
use crate::planner::alternatives::JobAlternative;
use crate::planner::quotas::Claim;
use crate::planner::request::{Alternative, Geometry};
use crate::planner::state::{Caches, ClusterState, Preemptees, ViewCache, ViewKey};
use crate::planner::timeline::{Scratch, Timeline};

/// Asks for the first of `starts` at which all components of a job fit at once.
#[derive(Clone)]
pub struct StartQuery<'a, 'c> {
    /// One alternative for each component.
    pub alts: &'a [&'a Alternative<'c>],
    /// For each component, the jobs that it treats as gone. Empty for a start without preemption.
    pub preemptees: &'a [Option<Rc<Preemptees>>],
    pub claims: &'a [Claim],
    /// Added to each component's duration: the wait for victims, or a negative time under `--time-min`.
    pub duration_offset: Seconds,
    pub starts: RangeInclusive<Time>,
    /// For the choice of victims: how long after their end the job is expected to start.
    pub start_delay: Seconds,
    /// For the choice of victims: the job may join other jobs of one node behind their fence.
    pub shares_fences: bool,
}

/// Asks the same for one component alone, on the view of the timeline that this component sees.
pub struct ComponentQuery<'a, 'c> {
    pub(super) state: &'a ClusterState<'c>,
    pub(super) timeline: &'a Timeline,
    pub(super) cache: &'a mut ViewCache<'c>,
    pub(super) scratch: &'a mut Scratch,
    pub(super) alt: &'a Alternative<'c>,
    pub(super) preemptees: Option<&'a Preemptees>,
    /// Whether any component of the job has preemptees.
    pub(super) preempts: bool,
    pub(super) duration: Seconds,
    /// How many offers from idle nodes of one class can be of use.
    pub(super) max_per_class: usize,
}

impl<'q, 'c> StartQuery<'q, 'c> {
    /// A query for nodes alone, without preemption and without claims.
    pub fn new(alts: &'q [&'q Alternative<'c>], starts: RangeInclusive<Time>) -> Self {
        Self {
            alts,
            preemptees: &[],
            claims: &[],
            duration_offset: 0,
            starts,
            start_delay: 0,
            shares_fences: false,
        }
    }

    pub fn of(job: &'q JobAlternative<'q, 'c>, starts: RangeInclusive<Time>) -> Self {
        Self { claims: &job.claims, ..Self::new(&job.alts, starts) }
    }

    pub fn component<'a>(
        &'a self,
        state: &'a ClusterState<'c>,
        caches: &'a mut Caches<'c>,
        offset: usize,
    ) -> ComponentQuery<'a, 'c> {
        let (timeline, cache) = caches.views.get(state, &self.view_key(offset));
        let (alt, scratch) = (self.alts[offset], &mut caches.scratch);
        let duration = alt.duration + self.duration_offset;
        let preemptees = self.preemptees.get(offset).and_then(Option::as_deref);
        ComponentQuery {
            state,
            timeline,
            cache,
            scratch,
            alt,
            preemptees,
            preempts: !self.preemptees.is_empty(),
            duration,
            max_per_class: usize::MAX,
        }
    }

    pub fn is_fenced_off(&self, state: &ClusterState, node: NodeId) -> bool {
        state.fenced.contains(node) && !(self.shares_fences && state.shared_fences.contains(node))
    }

    pub fn view_key(&self, offset: usize) -> ViewKey {
        let preemptees = self.preemptees.get(offset).cloned().flatten();
        ViewKey { preemptees, reservation: self.alts[offset].sharing.reservation }
    }

    pub fn duration(&self) -> Seconds {
        self.alts.iter().map(|alt| alt.duration).max().unwrap_or(0) + self.duration_offset
    }

    /// The part of `starts` that every alternative allows.
    pub fn allowed_starts(&self) -> RangeInclusive<Time> {
        self.alts.iter().fold(self.starts.clone(), |allowed, alt| {
            *allowed.start().max(alt.starts.start())..=*allowed.end().min(alt.starts.end())
        })
    }

    /// How many interchangeable nodes a component must be offered, given that its siblings may want them too.
    pub(super) fn max_per_class(&self, offset: usize) -> usize {
        let alt = self.alts[offset];
        if !alt.set_rules.is_empty() || alt.cluster.settings.backfill.busy_nodes {
            return usize::MAX;
        }
        let is_rival =
            |other: &Alternative<'c>| std::ptr::eq(other, alt) || other.eligible.overlaps(&alt.eligible);
        let rivals = self.alts.iter().filter(|other| is_rival(other));
        let most =
            |of: &Geometry| if of.is_fixed() && !of.wants_max_nodes { of.min_nodes } else { of.max_nodes };
        rivals.map(|other| most(&other.geometry) as usize).sum()
    }
}
