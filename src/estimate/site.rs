//! The cluster as a play sees it: pools of nodes that no job tells apart, and ranks of jobs.

use std::ops::Range;
use std::sync::OnceLock;

use rustc_hash::FxHashMap;

use super::history::{History, PastJob};
use super::need::{Alternative, Choice, ComponentNeed, Need};
use crate::model::preempt_rules::{self, Preemptor};
use crate::model::{Cluster, Job, NEVER, NodeId, PreemptAction, ReservationIdx, Seconds, Time};
use crate::planner::{ComponentDemand, Demands, JobDemand, NodeAmounts, QuotaClaim};
use crate::simulate::machine::default_partition;

/// The sets of nodes that jobs may use divide the pools, the most used first, until there are this many. A
/// job with another set may use each pool that the set touches.
const MOST_POOLS: usize = 64;

/// Nodes with the same hardware, partitions and reservations.
pub struct Pool {
    pub nodes: i64,
    pub capacity: NodeAmounts,
    pub in_service: bool,
    /// When it is reserved, by start.
    pub reserved: Vec<(Range<Time>, ReservationIdx)>,
    class: usize,
    /// One of its nodes.
    example: NodeId,
}

/// What the jobs of one QOS and partition have in common.
#[derive(Default)]
pub struct Rank {
    pub partition: usize,
    /// A job that arrives goes before the waiting jobs for which this is lower.
    pub precedence: (u32, i64),
    pub gets_reservations: bool,
    /// Whether it may preempt each rank. Empty if it may preempt none.
    pub preempts: Vec<bool>,
    pub grace: Seconds,
    pub exempt_time: Seconds,
    pub is_requeued: bool,
}

/// All that stays the same from one play to the next.
pub struct Site<'a> {
    pub cluster: &'a Cluster,
    pub history: &'a History,
    pub demands: &'a Demands,
    pub pools: Vec<Pool>,
    pub pool_of: Vec<usize>,
    pub ranks: Vec<Rank>,
    rank_of: FxHashMap<(&'a str, usize), usize>,
    /// The pools of each of `Demands::node_sets`.
    pools_of_set: Vec<Vec<usize>>,
    /// For each job of the history, made on first use.
    past_needs: Vec<OnceLock<Option<Need>>>,
}

impl<'a> Site<'a> {
    pub fn new(cluster: &'a Cluster, history: &'a History, demands: &'a Demands) -> Self {
        let pool_of = divide(cluster, demands);
        let mut pools: Vec<Pool> = Vec::new();
        for (node, &pool) in (0..).zip(&pool_of) {
            if pool == pools.len() {
                pools.push(Pool::like(node, cluster, demands));
            }
            pools[pool].nodes += 1;
        }
        let pools_of_set = demands.node_sets.iter().map(|set| {
            let mut is_touched = vec![false; pools.len()];
            set.iter().for_each(|node| is_touched[pool_of[node as usize]] = true);
            (0..pools.len()).filter(|&pool| is_touched[pool]).collect()
        });
        let pools_of_set = pools_of_set.collect();
        let (mut rank_of, mut examples) = (FxHashMap::default(), Vec::new());
        for job in cluster.jobs.iter().chain(&history.owners) {
            rank_of.entry(rank_key(cluster, job)).or_insert_with(|| {
                examples.push(job);
                examples.len() - 1
            });
        }
        let ranks = examples.iter().map(|job| Rank::of(job, cluster, &examples)).collect();
        let past_needs = history.jobs.iter().map(|_| OnceLock::new()).collect();
        Self { cluster, history, demands, pools, pool_of, ranks, rank_of, pools_of_set, past_needs }
    }

    /// Whether `PrivateData` hides the other users' jobs. Plays then have the caller's jobs alone, today as
    /// in the past, and the correction stands for the others.
    pub fn hides_others(&self) -> bool {
        self.cluster.settings.private_jobs && self.cluster.partial_view
    }

    pub fn rank_of(&self, job: &Job) -> usize {
        self.rank_of[&rank_key(self.cluster, job)]
    }

    pub fn alternative(&self, demand: &JobDemand) -> Alternative {
        let component = |demand: &ComponentDemand| {
            let choices = self.pools_of_set[demand.node_set].iter().filter_map(|&at| {
                let (_, each) = demand.each.iter().find(|(class, _)| *class == self.pools[at].class)?;
                Some(Choice::new(at, *each, self.pools[at].capacity))
            });
            let reservations = demand.reservations.clone();
            ComponentNeed { nodes: demand.nodes.into(), choices: choices.collect(), reservations }
        };
        Alternative {
            components: demand.components.iter().map(component).collect(),
            claims: demand.claims.clone(),
            limit: demand.duration.max(1),
            starts: demand.starts.clone(),
        }
    }

    /// `None` for a job of the history that does not fit the cluster as it is today.
    pub fn past_need(&self, at: usize) -> Option<&Need> {
        self.past_needs[at].get_or_init(|| self.need_of(&self.history.jobs[at])).as_ref()
    }

    fn need_of(&self, job: &PastJob) -> Option<Need> {
        let (cluster, mut components) = (self.cluster, Vec::with_capacity(job.components.len()));
        let mut totals = [0; 4];
        for shape in job.components.iter().map(|component| &component.shape) {
            let name = shape.partitions.split(',').next().filter(|name| !name.is_empty());
            let partition = cluster.partition(name.unwrap_or_else(|| default_partition(cluster)))?;
            let pools =
                self.pools.iter().enumerate().filter(|(_, pool)| partition.nodes.contains(pool.example));
            let memory = shape.memory_mb.filter(|_| partition.consumes(&cluster.settings).memory);
            let cpus = u64::from(shape.cpus) * self.demands.cpu_scale as u64;
            let all = [cpus, memory.unwrap_or(0).min(1 << 48), shape.gpus.into()];
            let largest = pools.clone().map(|(_, pool)| pool.capacity[0]).max()?.max(1);
            let nodes = shape.nodes.map_or(cpus.div_ceil(largest as u64), u64::from).max(1);
            // A dump gives only totals. Rounding down keeps an uneven job within its nodes.
            let each = all.map(|all| (all / nodes) as i64);
            let able =
                pools.filter(|(_, pool)| pool.capacity.iter().zip(each).all(|(&has, wants)| has >= wants));
            (able.clone().map(|(_, pool)| pool.nodes as u64).sum::<u64>() >= nodes).then_some(())?;
            let choices = able.map(|(at, pool)| Choice::new(at, each, pool.capacity)).collect();
            components.push(ComponentNeed { nodes: nodes as i64, choices, reservations: Vec::new() });
            let own = [shape.cpus.into(), all[1], all[2], nodes];
            totals.iter_mut().zip(own).for_each(|(total, own)| *total += own as i64);
        }
        let claims = self.demands.limits[job.owner].iter().filter_map(|(claim, unit)| {
            let amount = match unit.as_str() {
                "jobs" => 1,
                "cpu" | "billing" => totals[0],
                "mem" => totals[1],
                "gres/gpu" => totals[2],
                "node" => totals[3],
                _ => return None,
            };
            // The limit may have been another when the job ran.
            Some(QuotaClaim { amount: amount.min(claim.capacity.unwrap_or(amount)), ..*claim })
        });
        let only = Alternative {
            components,
            claims: claims.collect(),
            limit: job.traits.limit,
            starts: -NEVER..=NEVER,
        };
        Some(Need { alternatives: vec![only], rank: self.rank_of(&self.history.owners[job.owner]) })
    }

    /// The first time from `from` on at which the job could start if no other job were there.
    pub fn first_possible(&self, need: &Need, from: Time) -> Option<Time> {
        let of_alternative = |alternative: &Alternative| {
            let fits = |&start: &Time| {
                alternative.components.iter().all(|component| {
                    let pools = component.choices.iter().map(|choice| &self.pools[choice.pool]);
                    let open = pools.filter(|pool| pool.is_open(component, start..start + alternative.limit));
                    open.map(|pool| pool.nodes).sum::<i64>() >= component.nodes
                })
            };
            let first = from.max(*alternative.starts.start());
            let start =
                Some(first).filter(fits).or_else(|| self.reservation_ends(first).into_iter().find(fits));
            start.filter(|start| alternative.starts.contains(start))
        };
        need.alternatives.iter().filter_map(of_alternative).min()
    }

    /// Ascending.
    pub fn reservation_ends(&self, after: Time) -> Vec<Time> {
        let mut ends: Vec<Time> = self.demands.reserved.iter().flatten().map(|span| span.end).collect();
        ends.retain(|&end| after < end && end < NEVER);
        ends.sort_unstable();
        ends
    }
}

impl Pool {
    fn like(example: NodeId, cluster: &Cluster, demands: &Demands) -> Self {
        let own = cluster.reservations.iter_enumerated().filter(|(_, it)| it.nodes.contains(example));
        let spans = own.flat_map(|(at, _)| demands.reserved[at].iter().map(move |span| (span.clone(), at)));
        let mut reserved: Vec<_> = spans.collect();
        reserved.sort_by_key(|(span, _)| span.start);
        let class = demands.classes[example as usize];
        let in_service = cluster.nodes[example as usize].state.outage.is_none();
        Self { nodes: 0, capacity: demands.capacities[class], in_service, reserved, class, example }
    }

    /// Whether no reservation keeps the component out during `run`.
    pub fn is_open(&self, component: &ComponentNeed, run: Range<Time>) -> bool {
        let mut begun = self.reserved.iter().take_while(|(span, _)| span.start < run.end);
        begun.all(|(span, reservation)| span.end <= run.start || component.reservations.contains(reservation))
    }
}

/// The pool of each node. Pools are numbered in the order of their first nodes.
fn divide(cluster: &Cluster, demands: &Demands) -> Vec<usize> {
    let mut pool_of = demands.classes.clone();
    let mut split = |is_inside: &dyn Fn(NodeId) -> bool| {
        let mut numbers = FxHashMap::default();
        for (node, pool) in (0..).zip(&mut pool_of) {
            let next = numbers.len();
            *pool = *numbers.entry((*pool, is_inside(node))).or_insert(next);
        }
        numbers.len()
    };
    let mut pools = split(&|node| cluster.nodes[node as usize].state.outage.is_none());
    let reserved = cluster.reservations.iter().map(|reservation| &reservation.nodes);
    for set in cluster.partitions.iter().map(|partition| &partition.nodes).chain(reserved) {
        pools = split(&|node| set.contains(node));
    }
    let mut uses: Vec<_> = (0..demands.node_sets.len()).map(|set| (0, set)).collect();
    demands.pending.values().flatten().flat_map(|it| &it.components).for_each(|it| uses[it.node_set].0 -= 1);
    uses.sort_unstable();
    for (_, set) in uses.into_iter().take(4 * MOST_POOLS) {
        if pools < MOST_POOLS {
            pools = split(&|node| demands.node_sets[set].contains(node));
        }
    }
    pool_of
}

fn rank_key<'j>(cluster: &Cluster, job: &'j Job) -> (&'j str, usize) {
    let name = job.leader().partitions.first().map_or_else(|| default_partition(cluster), String::as_str);
    (&job.leader().qos, cluster.partition_index(name).map_or(0, |at| at.index()))
}

impl Rank {
    fn of(job: &Job, cluster: &Cluster, examples: &[&Job]) -> Self {
        let (qos, at) = rank_key(cluster, job);
        let Some(partition) = cluster.partitions.raw.get(at) else { return Self::default() };
        let rights = Preemptor::of(cluster, job.leader(), partition);
        let preempts = examples.iter().map(|other| rights.is_some_and(|it| it.can_preempt(cluster, other)));
        let exempt_time = cluster.qos_by_precedence(qos, &partition.name).find_map(|qos| qos.exempt_time);
        Self {
            partition: at,
            precedence: (partition.priority_tier, cluster.priority_from_qos(qos) as i64),
            gets_reservations: !cluster.qos(qos).is_some_and(|qos| qos.flags.no_reserve),
            preempts: Some(preempts.collect::<Vec<_>>())
                .filter(|all| all.contains(&true))
                .unwrap_or_default(),
            grace: preempt_rules::grace(cluster, job),
            exempt_time: exempt_time.unwrap_or(cluster.settings.preemption.exempt_time),
            is_requeued: preempt_rules::action(cluster, job) == PreemptAction::Requeue,
        }
    }
}
