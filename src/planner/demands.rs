//! What each job holds or would take, as plain numbers. The likely starts are worked out from these, so
//! that they go by the same rules of admission as the plan.

use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashMap;

use super::alternatives::{AlternativeBuilder, JobAlternative};
use super::node_classes::NodeClasses;
use super::quotas::{Claim, Quotas};
use super::request::Alternative;
use super::resources::{CPUS, GPUS, MEMORY, NodeAssignment, ResourceVec};
use super::state::{Caches, ClusterState, RunningRecord, occurrences, opens_nodes_of};
use crate::model::{
    BackfillParams, Cluster, IndexVec, Job, JobIdx, JobState, Ledger, NodeId, NodeSet, Plan, ReservationIdx,
    Resources, Seconds, Share, Slot, State, Time,
};

/// CPUs, memory and GPUs on one node. A CPU counts `Demands::cpu_scale` times.
pub type NodeAmounts = [i64; 3];

/// The demands of all jobs of a plan.
pub struct Demands {
    /// The capacity of each class of nodes.
    pub capacities: Vec<NodeAmounts>,
    /// The class of each node.
    pub classes: Vec<usize>,
    pub cpu_scale: i64,
    pub node_sets: Vec<NodeSet>,
    /// The alternatives of each pending job that could ever run, the preferred first.
    pub pending: FxHashMap<JobIdx, Vec<JobDemand>>,
    pub holdings: Vec<Holding>,
    /// What jobs that cannot be seen use.
    pub hidden: Vec<(NodeId, NodeAmounts)>,
    /// When each reservation of whole nodes is in effect.
    pub reserved: IndexVec<ReservationIdx, Vec<Range<Time>>>,
    /// For each of the owners that were asked about, its limits with their units. Their amounts are 0.
    pub limits: Vec<Vec<(QuotaClaim, String)>>,
}

/// One alternative of a pending job.
pub struct JobDemand {
    pub components: Vec<ComponentDemand>,
    pub claims: Vec<QuotaClaim>,
    pub duration: Seconds,
    pub starts: RangeInclusive<Time>,
}

/// A component, spread evenly over as few nodes as it can have.
pub struct ComponentDemand {
    /// Its eligible nodes, as an index into `Demands::node_sets`.
    pub node_set: usize,
    pub nodes: u32,
    /// What it takes on a node of each class that can hold it.
    pub each: Vec<(usize, NodeAmounts)>,
    /// The reservations whose nodes it may use.
    pub reservations: Vec<ReservationIdx>,
}

/// A job that runs, or that the plan starts now or has committed to. The plan's victims have none.
pub struct Holding {
    pub job: JobIdx,
    /// From its start to its time limit.
    pub span: Range<Time>,
    pub nodes: Vec<(NodeId, NodeAmounts)>,
    pub claims: Vec<QuotaClaim>,
}

/// An amount of a license, an array throttle or an accounting limit.
#[derive(Clone, Copy, Debug)]
pub struct QuotaClaim {
    pub quota: usize,
    pub amount: i64,
    /// `None` where the amount is counted, but cannot keep the job from starting.
    pub capacity: Option<i64>,
}

/// `owners` stand for jobs that are not in the queue, of which only the limits are wanted.
pub fn demands<'c>(cluster: &'c Cluster, plan: &Plan, owners: &'c [Job]) -> Demands {
    let (state, _) = ClusterState::load(cluster, &Ledger::default(), NodeSet::new(), plan.now);
    // The running jobs are counted anew, in the same order, since the state keeps no claims by job.
    let mut caches = Caches::new(&state);
    let classes = &state.classes;
    let last = plan.now + BackfillParams::LONGEST_WINDOW;
    let reserved = cluster.reservations.iter().map(|reservation| {
        occurrences(reservation, plan.now, last).filter(|_| reservation.cores.is_empty()).collect()
    });
    let hidden = (0..).zip(&cluster.nodes).filter(|(_, node)| node.unexplained != Resources::default());
    let hidden = hidden.map(|(id, node)| on_node(&classes.assign(id, &node.unexplained, classes.cpu_scale)));
    let mut all = Demands {
        capacities: classes.all.iter().map(|class| amounts(&class.capacity)).collect(),
        classes: (0..cluster.nodes.len() as NodeId).map(|node| classes.index_of(node)).collect(),
        cpu_scale: classes.cpu_scale.into(),
        node_sets: Vec::new(),
        pending: FxHashMap::default(),
        holdings: running(&state, &mut caches.quotas, plan),
        hidden: hidden.collect(),
        reserved: reserved.collect(),
        limits: owners.iter().map(|owner| limits_of(cluster, &mut caches.quotas, owner)).collect(),
    };
    let mut known_sets = FxHashMap::default();
    for entry in plan.entries.iter().filter(|entry| entry.state != State::Blocked) {
        if !all.pending.contains_key(&entry.job) {
            let alternatives = all.resolve(&state, &mut caches, &cluster.jobs[entry.job], &mut known_sets);
            all.pending.insert(entry.job, alternatives);
        }
        if let (State::Start | State::Preempting, Some(slot)) = (entry.state, &entry.slot) {
            let claims = all.pending[&entry.job].first().map(|first| first.claims.clone());
            all.holdings.push(Holding {
                job: entry.job,
                span: slot.start..slot.start + slot.duration,
                nodes: nodes_of_slot(classes, slot),
                claims: claims.unwrap_or_default(),
            });
        }
    }
    all
}

impl Demands {
    fn resolve<'c>(
        &mut self,
        state: &ClusterState<'c>,
        caches: &mut Caches<'c>,
        job: &'c Job,
        known_sets: &mut FxHashMap<u32, usize>,
    ) -> Vec<JobDemand> {
        let mut builder = AlternativeBuilder::new(state, caches);
        let Ok(alts) = builder.component_alternatives(job) else { return Vec::new() };
        let mut component = |alt: &&Alternative| {
            let node_set = *known_sets.entry(alt.eligible.id).or_insert_with(|| {
                self.node_sets.push(alt.eligible.iter().collect());
                self.node_sets.len() - 1
            });
            let (nodes, each) = even_spread(alt, &state.classes);
            let all = state.cluster.reservations.iter_enumerated();
            let open =
                all.filter(|(_, other)| alt.reservation().is_some_and(|own| opens_nodes_of(own, other)));
            let reservations = open.map(|(at, _)| at).collect();
            ComponentDemand { node_set, nodes, each, reservations }
        };
        let demand = |JobAlternative { alts, claims }: &JobAlternative| {
            let from = alts.iter().map(|alt| *alt.starts.start()).max().unwrap_or(Time::MIN);
            JobDemand {
                components: alts.iter().map(&mut component).collect(),
                claims: claims.iter().map(plain_claim).collect(),
                duration: alts.iter().map(|alt| alt.duration).max().unwrap_or(0),
                starts: from..=alts.iter().map(|alt| *alt.starts.end()).min().unwrap_or(Time::MAX),
            }
        };
        builder.job_alternatives(&alts).unwrap_or_default().iter().map(demand).collect()
    }
}

/// The fewest nodes over which an even spread fits, or else the minimum share on the minimum of nodes.
fn even_spread(alt: &Alternative, classes: &NodeClasses) -> (u32, Vec<(usize, NodeAmounts)>) {
    let (geometry, eligible) = (&alt.geometry, &alt.eligible);
    let counts = geometry.min_nodes..=geometry.max_nodes.min(eligible.count);
    for nodes in counts.filter(|_| !geometry.is_fixed()) {
        let (share, mut able) = (geometry.even_share(nodes), 0);
        let each = eligible.classes.iter().filter_map(|&(class, count)| {
            let demand = geometry.demand(&classes.all[class], share)?;
            able += count;
            Some((class, amounts(&demand.alloc.resources)))
        });
        let each = each.collect();
        if able >= nodes {
            return (nodes, each);
        }
    }
    let least = eligible.classes.iter().zip(&alt.demands);
    (geometry.min_nodes, least.map(|(&(class, _), it)| (class, amounts(&it.alloc.resources))).collect())
}

fn running<'c>(state: &ClusterState<'c>, quotas: &mut Quotas<'c>, plan: &Plan) -> Vec<Holding> {
    let cluster = state.cluster;
    let committed = plan.entries.iter().filter(|entry| entry.state == State::Preempting);
    let mut victims: Vec<_> = committed.flat_map(|entry| &entry.slot).flat_map(|it| &it.victims).collect();
    victims.sort_unstable();
    let of_job = |records: &[RunningRecord]| {
        let (at, job) = (records[0].job, &cluster.jobs[records[0].job]);
        let mut claims = Vec::new();
        for component in job.components.iter().filter(|each| each.state != JobState::Completing) {
            let partition = component.partitions.first().and_then(|name| cluster.partition(name));
            let own = component
                .run
                .iter()
                .flat_map(|run| quotas.claims_of_running((job, component, partition), run, plan.now));
            claims.extend(own.map(|claim| plain_claim(&claim)));
        }
        let run = job.run_id().filter(|run| victims.binary_search(&run).is_err())?;
        let nodes = records.iter().flat_map(|record| state.running.assignments(record)).map(on_node);
        Some(Holding { job: at, span: run.start..state.running.end_of(at)?, nodes: nodes.collect(), claims })
    };
    state.running.records.chunk_by(|one, other| one.job == other.job).filter_map(of_job).collect()
}

fn nodes_of_slot(classes: &NodeClasses, slot: &Slot) -> Vec<(NodeId, NodeAmounts)> {
    let mut all = Vec::new();
    for Share { nodes, each } in slot.placements.iter().flat_map(|placement| &placement.allocation) {
        all.extend(nodes.iter().map(|node| on_node(&classes.assign(node, each, classes.cpu_scale))));
    }
    all
}

fn limits_of<'c>(cluster: &'c Cluster, quotas: &mut Quotas<'c>, owner: &'c Job) -> Vec<(QuotaClaim, String)> {
    let partition = owner.leader().partitions.first().and_then(|name| cluster.partition(name));
    let Some(limits) = quotas.limits_for((owner, owner.leader(), partition)) else { return Vec::new() };
    let plain = limits.shared.iter().map(|limit| {
        let capacity = i64::try_from(limit.allowed).ok().filter(|_| limit.binds);
        (QuotaClaim { quota: limit.quota.index(), amount: 0, capacity }, limit.unit.to_owned())
    });
    plain.collect()
}

fn plain_claim(claim: &Claim) -> QuotaClaim {
    let (quota, amount, capacity) = claim.figures();
    QuotaClaim { quota, amount, capacity }
}

fn on_node(assignment: &NodeAssignment) -> (NodeId, NodeAmounts) {
    (assignment.node, amounts(&assignment.alloc.resources))
}

fn amounts(resources: &ResourceVec) -> NodeAmounts {
    [CPUS, MEMORY, GPUS].map(|dim| resources.0[dim].into())
}
