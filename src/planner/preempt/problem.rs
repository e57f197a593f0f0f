//! The nodes that a job could use now, and the running jobs that stand in its way on each.

use rustc_hash::FxHashMap;

use super::harm::{self, Harm};
use super::preemptees::PreempteeCache;
use crate::model::{JobIdx, NodeId, ReservationIdx, Seconds, Stop, Time};
use crate::planner::budget::Budget;
use crate::planner::resources::{Amount, ResourceVec};
use crate::planner::search::StartQuery;
use crate::planner::select::{Offer, suffices};
use crate::planner::state::{Caches, ClusterState, RunningRecord, ViewKey};

pub struct PreemptionProblem {
    pub candidates: Vec<Candidate>,
    pub sites: Vec<CandidateNode>,
    /// For each part, the sites that it could use if every suspect were gone.
    pub reach: Vec<Vec<UsableNode>>,
    pub costs_are_exact: bool,
}

pub struct Candidate {
    pub job: JobIdx,
    pub status: CandidateStatus,
    pub harm: Harm,
    pub cost: i128,
    /// The longest that it keeps its nodes once it is chosen, `KillWait` aside.
    pub grace: Seconds,
    pub sites: Vec<u32>,
}

/// In the order in which they are best left out of a plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CandidateStatus {
    /// It goes only if it is evicted.
    Running,
    /// It is being preempted already.
    Preempted,
    /// It ends by itself, no later than its grace would.
    EndingSoon,
}

/// A node as one or more parts see it.
pub struct CandidateNode {
    pub node: NodeId,
    /// The free room with every suspect gone, at each moment at which it may be least.
    minima: Vec<(Time, ResourceVec)>,
    pub occupants: Vec<CandidateUse>,
}

pub struct CandidateUse {
    pub candidate: u32,
    pub resources: ResourceVec,
    /// How many of the site's lows it lasts through.
    pub lasts: usize,
}

#[derive(Clone, Copy)]
pub struct UsableNode {
    pub site: u32,
    pub open_cpus: u32,
    /// What the site offers with every suspect gone.
    pub offer: Offer,
}

impl CandidateNode {
    pub fn minima(&self) -> impl Iterator<Item = ResourceVec> + '_ {
        self.minima.iter().map(|&(_, free)| free)
    }

    /// The least that is free while only the suspects for which `is_gone` holds are gone.
    pub fn free(&self, is_gone: impl Fn(u32) -> bool) -> ResourceVec {
        let at_low = |(low, free): (usize, ResourceVec)| {
            let staying =
                self.occupants.iter().filter(|occupant| occupant.lasts > low && !is_gone(occupant.candidate));
            staying.fold(free, |free, occupant| free - occupant.resources)
        };
        self.minima().enumerate().map(at_low).reduce(ResourceVec::lesser).unwrap_or_default()
    }
}

impl PreemptionProblem {
    /// `None` if some part would not fit even with all its prey gone.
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
            offered.retain(|offer| !state.fenced.contains(offer.node()));
            if !suffices(alt, &offered) {
                return Ok(None);
            }
            offers.push(offered);
        }
        let (candidates, sites, candidate_of, site_of) = Default::default();
        let mut builder = ProblemBuilder { state, preemptee_cache, candidates, sites, candidate_of, site_of };
        let reach =
            offers.into_iter().enumerate().map(|(at, all)| builder.reach(caches, query, at, all)).collect();
        let ProblemBuilder { mut candidates, sites, .. } = builder;
        let (costs, costs_are_exact) =
            harm::costs(&candidates.iter().map(|candidate| candidate.harm).collect::<Vec<_>>());
        candidates.iter_mut().zip(costs).for_each(|(candidate, cost)| candidate.cost = cost);
        Ok(Some(Self { candidates, sites, reach, costs_are_exact }))
    }
}

/// Parts with the same outlook and duration see the same sites.
type NodeViewKey = ((Option<u32>, Option<ReservationIdx>), Seconds);

struct ProblemBuilder<'a, 'c, 'p> {
    state: &'a ClusterState<'c>,
    preemptee_cache: &'a mut PreempteeCache<'p>,
    candidates: Vec<Candidate>,
    sites: Vec<CandidateNode>,
    candidate_of: FxHashMap<JobIdx, u32>,
    site_of: FxHashMap<NodeViewKey, Vec<Option<u32>>>,
}

impl<'c> ProblemBuilder<'_, 'c, '_> {
    fn reach(
        &mut self,
        caches: &mut Caches<'c>,
        query: &StartQuery<'_, 'c>,
        at: usize,
        offers: Vec<Offer>,
    ) -> Vec<UsableNode> {
        let (state, alt, view_key) = (self.state, query.alts[at], query.view_key(at));
        let span = state.grid.now..state.grid.now + alt.duration + query.duration_offset;
        let ground = (view_key.id(), alt.duration);
        let mut site_of =
            self.site_of.remove(&ground).unwrap_or_else(|| vec![None; state.classes.node_count()]);
        let (timeline, _) = caches.views.get(state, &view_key);
        let reach = |offer: Offer| {
            let node = offer.node();
            let site = *site_of[node as usize].get_or_insert_with(|| {
                let mut minima: Vec<(Time, ResourceVec)> = timeline.node(node).within(span.clone()).collect();
                minima.dedup_by(|later, earlier| later.1.lesser(earlier.1) == earlier.1);
                self.site(node, minima, &view_key)
            });
            UsableNode { site, open_cpus: state.occupancy.cpus_open_to(&alt.sharing, node, &span), offer }
        };
        let reach = offers.into_iter().map(reach).collect();
        self.site_of.insert(ground, site_of);
        reach
    }

    fn site(&mut self, node: NodeId, minima: Vec<(Time, ResourceVec)>, view_key: &ViewKey) -> u32 {
        let (state, site, mut occupants) = (self.state, self.sites.len() as u32, Vec::new());
        for (record, resources) in state.running.on(node).filter(|(record, _)| view_key.hides(record.job)) {
            let candidate = *self.candidate_of.entry(record.job).or_insert_with(|| {
                self.candidates.push(candidate(state, self.preemptee_cache, record));
                self.candidates.len() as u32 - 1
            });
            self.candidates[candidate as usize].sites.push(site);
            let lasts = minima.partition_point(|&(time, _)| time < record.end);
            occupants.push(CandidateUse { candidate, resources, lasts });
        }
        self.sites.push(CandidateNode { node, minima, occupants });
        site
    }
}

fn candidate(state: &ClusterState, cache: &mut PreempteeCache, record: &RunningRecord) -> Candidate {
    let (cluster, at, now) = (state.cluster, record.job, state.grid.now);
    let job = &cluster.jobs[at];
    let left = if job.is_hetjob() { state.running.end_of(at).unwrap_or(now) } else { record.end } - now;
    let (harm, grace) = cache.harm_and_grace(state, at);
    let (status, harm, grace) = if record.preempted {
        (CandidateStatus::Preempted, Harm::default(), (left - cluster.settings.kill_wait).min(grace))
    } else if left <= grace.max(1) {
        (CandidateStatus::EndingSoon, Harm::default(), left - cluster.settings.kill_wait.max(1))
    } else {
        (CandidateStatus::Running, harm, grace)
    };
    Candidate { job: at, status, harm, cost: 0, grace, sites: Vec::new() }
}
