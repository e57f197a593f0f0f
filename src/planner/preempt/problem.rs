//! The nodes that a job could use now, and the running jobs that stand in its way on each.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::harm::{self, Harm};
use super::preemptees::PreempteeCache;
use crate::model::{JobIdx, NodeId, PartitionIdx, ReservationIdx, Seconds, Stop, Time};
use crate::planner::budget::Budget;
use crate::planner::request::Alternative;
use crate::planner::resources::{Amount, CPUS, ResourceVec};
use crate::planner::search::StartQuery;
use crate::planner::select::{Offer, suffices};
use crate::planner::state::{Caches, ClusterState, RunningRecord, ViewKey};

/// All that choosing victims needs to know. Candidates and nodes refer to each other by position.
pub struct PreemptionProblem {
    pub candidates: Vec<Candidate>,
    pub nodes: Vec<CandidateNode>,
    /// For each component, the nodes that it could use if every candidate were gone.
    pub usable: Vec<Vec<UsableNode>>,
    /// For each component, when it needs its nodes.
    pub spans: Vec<Range<Time>>,
    pub costs_are_exact: bool,
}

pub struct Candidate {
    pub job: JobIdx,
    pub status: CandidateStatus,
    pub harm: Harm,
    pub cost: i128,
    /// The longest that it keeps its nodes once it is chosen, `KillWait` aside.
    pub grace: Seconds,
    pub nodes: Vec<usize>,
}

/// In the order in which they are best left out of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CandidateStatus {
    /// It leaves only if it is preempted.
    Running,
    /// It is being preempted already.
    Preempted,
    /// It ends by itself, no later than its grace would.
    EndingSoon,
}

/// A node with the candidates on it, as one or more components see it.
pub struct CandidateNode {
    pub node: NodeId,
    /// The free resources with every candidate gone, at each time at which they may be lowest.
    minima: Vec<(Time, ResourceVec)>,
    pub uses: Vec<CandidateUse>,
}

pub struct CandidateUse {
    pub candidate: usize,
    pub resources: ResourceVec,
    /// How many of the node's minima come before the candidate ends.
    pub minima_covered: usize,
}

#[derive(Clone, Copy)]
pub struct UsableNode {
    /// A position in `PreemptionProblem::nodes`.
    pub node_idx: usize,
    pub open_cpus: u32,
    /// What the node offers with every candidate gone.
    pub offer: Offer,
}

impl CandidateNode {
    pub fn minima(&self) -> impl Iterator<Item = ResourceVec> + '_ {
        self.minima.iter().map(|&(_, free)| free)
    }

    /// The least that is free while only the candidates for which `is_gone` holds are gone.
    pub fn free(&self, is_gone: impl Fn(usize) -> bool) -> ResourceVec {
        let at_minimum = |(minimum, free): (usize, ResourceVec)| {
            let staying =
                self.uses.iter().filter(|each| each.minima_covered > minimum && !is_gone(each.candidate));
            staying.fold(free, |free, each| free - each.resources)
        };
        self.minima().enumerate().map(at_minimum).reduce(ResourceVec::lesser).unwrap_or_default()
    }
}

impl PreemptionProblem {
    /// `None` if some component would not fit even with all its preemptees gone.
    pub fn new<'c>(
        state: &ClusterState<'c>,
        caches: &mut Caches<'c>,
        preemptee_cache: &mut PreempteeCache,
        query: &StartQuery<'_, 'c>,
        budget: &mut Budget,
    ) -> Result<Option<Self>, Stop> {
        let now = state.grid.now;
        let mut offers = Vec::new();
        for (at, alt) in query.alts.iter().enumerate() {
            let Some((_, mut offered)) = query.component(state, caches, at).earliest(now..=now, budget)?
            else {
                return Ok(None);
            };
            offered.retain(|offer| !query.is_fenced_off(state, offer.node()));
            if !suffices(alt, &offered) {
                return Ok(None);
            }
            offers.push(offered);
        }
        let (candidates, nodes, candidate_of, node_idx_of) = Default::default();
        let mut builder =
            ProblemBuilder { state, preemptee_cache, candidates, nodes, candidate_of, node_idx_of };
        let usable = offers
            .into_iter()
            .enumerate()
            .map(|(at, all)| builder.usable_nodes(caches, query, at, all))
            .collect();
        let ProblemBuilder { mut candidates, nodes, .. } = builder;
        let (costs, costs_are_exact) =
            harm::costs(&candidates.iter().map(|candidate| candidate.harm).collect::<Vec<_>>());
        candidates.iter_mut().zip(costs).for_each(|(candidate, cost)| candidate.cost = cost);
        let spans = query.alts.iter().map(|alt| now..now + alt.duration + query.duration_offset).collect();
        Ok(Some(Self { candidates, nodes, usable, spans, costs_are_exact }))
    }
}

/// Components with the same view of the timeline and the same duration share their `CandidateNode`s.
/// Those that need whole units must also be of one partition.
type NodeViewKey = ((Option<u32>, Option<ReservationIdx>), Seconds, Option<PartitionIdx>);

struct ProblemBuilder<'a, 'c, 'p> {
    state: &'a ClusterState<'c>,
    preemptee_cache: &'a mut PreempteeCache<'p>,
    candidates: Vec<Candidate>,
    nodes: Vec<CandidateNode>,
    candidate_of: FxHashMap<JobIdx, usize>,
    node_idx_of: FxHashMap<NodeViewKey, Vec<Option<usize>>>,
}

impl<'c> ProblemBuilder<'_, 'c, '_> {
    fn usable_nodes(
        &mut self,
        caches: &mut Caches<'c>,
        query: &StartQuery<'_, 'c>,
        at: usize,
        offers: Vec<Offer>,
    ) -> Vec<UsableNode> {
        let (state, alt, view_key) = (self.state, query.alts[at], query.view_key(at));
        let span = state.grid.now..state.grid.now + alt.duration + query.duration_offset;
        let node_view =
            (view_key.id(), alt.duration, alt.set_rules.whole_units.as_ref().map(|_| alt.sharing.partition));
        let mut node_idx_of =
            self.node_idx_of.remove(&node_view).unwrap_or_else(|| vec![None; state.classes.node_count()]);
        let (timeline, _) = caches.views.get(state, &view_key);
        let usable = |offer: Offer| {
            let node = offer.node();
            let node_idx = *node_idx_of[node as usize].get_or_insert_with(|| {
                let mut minima: Vec<(Time, ResourceVec)> = timeline.node(node).within(span.clone()).collect();
                minima.dedup_by(|later, earlier| later.1.lesser(earlier.1) == earlier.1);
                self.add_node(alt, node, minima, &view_key)
            });
            let open_cpus =
                state.occupancy.cpus_open_to(&alt.sharing, node, &span, &|job| view_key.hides(job));
            UsableNode { node_idx, open_cpus, offer }
        };
        let usable = offers.into_iter().map(usable).collect();
        self.node_idx_of.insert(node_view, node_idx_of);
        usable
    }

    fn add_node(
        &mut self,
        alt: &Alternative,
        node: NodeId,
        minima: Vec<(Time, ResourceVec)>,
        view_key: &ViewKey,
    ) -> usize {
        let (state, node_idx, mut uses) = (self.state, self.nodes.len(), Vec::new());
        let patience = view_key.preemptees.as_ref().map_or(0, |preemptees| preemptees.patience);
        for (record, resources) in
            in_the_way(state, alt, node).into_iter().filter(|(record, _)| view_key.hides(record.job))
        {
            let candidate = *self.candidate_of.entry(record.job).or_insert_with(|| {
                self.candidates.push(candidate(state, self.preemptee_cache, record, patience));
                self.candidates.len() - 1
            });
            self.candidates[candidate].nodes.push(node_idx);
            let minima_covered = minima.partition_point(|&(time, _)| time < record.end);
            uses.push(CandidateUse { candidate, resources, minima_covered });
        }
        self.nodes.push(CandidateNode { node, minima, uses });
        node_idx
    }
}

/// The records on the node with what they use. If `alt` needs the node's unit, each job there uses all CPUs.
fn in_the_way<'s>(
    state: &'s ClusterState,
    alt: &Alternative,
    node: NodeId,
) -> Vec<(&'s RunningRecord, ResourceVec)> {
    let Some(units) = &alt.set_rules.whole_units else { return state.running.on(node).collect() };
    let mut all_cpus = ResourceVec::default();
    all_cpus.0[CPUS] = state.classes.of(node).capacity.0[CPUS];
    let records = units.unit_of(node).flat_map(|other| state.running.on(other));
    let mut uses: Vec<_> = records.map(|(record, _)| (record, all_cpus)).collect();
    uses.sort_unstable_by_key(|(record, _)| (record.job, std::cmp::Reverse(record.end)));
    uses.dedup_by_key(|(record, _)| record.job);
    uses
}

fn candidate(
    state: &ClusterState,
    cache: &mut PreempteeCache,
    record: &RunningRecord,
    patience: Seconds,
) -> Candidate {
    let (cluster, at, now) = (state.cluster, record.job, state.grid.now);
    let job = &cluster.jobs[at];
    let left = if job.is_hetjob() { state.running.end_of(at).unwrap_or(now) } else { record.end } - now;
    let (harm, grace) = cache.harm_and_grace(state, at);
    let (status, harm, grace) = if record.preempted {
        (CandidateStatus::Preempted, Harm::default(), (left - cluster.settings.kill_wait).min(grace))
    } else if left <= patience {
        (CandidateStatus::EndingSoon, Harm::default(), 0)
    } else if left <= grace.max(1) {
        (CandidateStatus::EndingSoon, Harm::default(), left - cluster.settings.kill_wait.max(1))
    } else {
        (CandidateStatus::Running, harm, grace)
    };
    Candidate { job: at, status, harm, cost: 0, grace, nodes: Vec::new() }
}
