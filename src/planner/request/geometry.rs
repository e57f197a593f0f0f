//! How a component's tasks and GRES may be spread over nodes.

use super::node_request::{GresWanted, NodeDemand, NodeRequest};
use super::sockets::Sockets;
use crate::model::{Cluster, Component, Constraint, Gres, Job, Partition, Seconds};
use crate::planner::node_classes::NodeClass;
use crate::planner::resources::ResourceVec;

pub const SIZE_FIGURES: usize = 9;

#[derive(Clone, Debug, PartialEq)]
pub struct Geometry<'c> {
    pub node_request: NodeRequest<'c>,
    pub tasks: Distribution,
    /// The GRES that is asked for the job as a whole, if any.
    pub job_gres: Distribution,
    /// At least `-N`'s minimum; more where even empty nodes hold too little.
    pub min_nodes: u32,
    pub max_nodes: u32,
    /// With a range of nodes Slurm takes as many as it can get.
    pub wants_max_nodes: bool,
    /// Its tasks go to its nodes in turn, rather than filling one after the other.
    pub deals_tasks: bool,
    /// The range of nodes and the tasks on each, as they were asked.
    asked: [u32; 3],
}

/// A total over all nodes, and the bounds for each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Distribution {
    /// 0 where each node simply gets `least`.
    pub total: u32,
    pub least: u32,
    pub most: u32,
}

/// The tasks and the per-job GRES on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeShare {
    pub tasks: u32,
    pub job_gres: u32,
}

impl Distribution {
    fn even(each: u32) -> Self {
        Self { total: 0, least: each, most: each }
    }

    fn over(total: u32, min_nodes: u32) -> Self {
        Self { total, least: 1, most: (total.saturating_sub(min_nodes) + 1) }
    }

    pub fn is_even(&self) -> bool {
        self.least == self.most
    }

    /// Narrows the bounds, knowing what empty nodes hold. Returns the fewest nodes that reach the total.
    fn narrow(&mut self, mut holds: Vec<(u32, u32)>, max_nodes: u32) -> u32 {
        holds.sort_unstable_by(|a, b| b.cmp(a));
        let Some(&(best, _)) = holds.first().filter(|_| self.total > 0) else { return 0 };
        self.most = self.most.min(best);
        let on_the_others = u64::from(max_nodes - 1) * u64::from(self.most);
        self.least =
            self.least.max(u64::from(self.total).saturating_sub(on_the_others) as u32).min(self.most);
        let (mut left, mut nodes) = (self.total, 0_u32);
        for (each, count) in holds {
            let used = count.min(left.div_ceil(each));
            (left, nodes) = (left.saturating_sub(used.saturating_mul(each)), nodes + used);
        }
        nodes.saturating_add(left.div_ceil(best))
    }
}

fn small(count: u64) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

fn wanted<'a, 'c>(list: &'a mut Vec<GresWanted<'c>>, gres: &'c Gres) -> &'a mut GresWanted<'c> {
    let kind = gres.kind.as_deref();
    let same = |known: &GresWanted| known.name == gres.name && (known.kind == kind || kind.is_none());
    let at = list.iter().position(same).unwrap_or_else(|| {
        list.push(GresWanted { name: &gres.name, kind, ..GresWanted::default() });
        list.len() - 1
    });
    &mut list[at]
}

fn counted(list: &[Gres]) -> impl Iterator<Item = &Gres> {
    list.iter().filter(|gres| gres.count > 0)
}

/// The nodes that `[a*2&b*1]` names. Slurm gives them to a job without `-N`, however few its tasks.
fn nodes_counted(constraint: &Constraint) -> u32 {
    match constraint {
        Constraint::AtLeast(count, _) => *count,
        Constraint::All(all) => all.iter().map(nodes_counted).fold(0, u32::saturating_add),
        _ => 0,
    }
}

impl<'c> Geometry<'c> {
    pub fn new(
        cluster: &Cluster,
        job: &Job,
        component: &'c Component,
        partition: &Partition,
        cpu_weight: u32,
    ) -> Self {
        let request = &component.request;
        let mut gres = Vec::new();
        counted(&request.gres_per_node).for_each(|each| wanted(&mut gres, each).per_node += each.count);
        counted(&request.gres_per_task).for_each(|each| wanted(&mut gres, each).per_task += each.count);
        let sockets = u64::from(request.sockets_per_node.unwrap_or(1));
        for each in counted(&request.gres_per_socket) {
            let wanted = wanted(&mut gres, each);
            wanted.per_node = wanted.per_node.max(each.count.saturating_mul(sockets));
        }
        let required = request.required_nodes.len().min(request.max_nodes.unwrap_or(u32::MAX).into());
        let mut fewest = request.min_nodes.max(small(required)).max(1);
        if let (Some(constraint), None) = (&request.constraint, request.max_nodes) {
            fewest = fewest.max(nodes_counted(constraint));
        }
        let (mut tasks, mut job_gres) = (request.tasks, 0);
        for each in counted(&request.gres_per_job) {
            match wanted(&mut gres, each) {
                GresWanted { per_node: per @ 1.., .. } => {
                    fewest = fewest.max(small(each.count.div_ceil(*per)))
                }
                GresWanted { per_task: per @ 1.., .. } => {
                    tasks = tasks.max(Some(small(each.count.div_ceil(*per))))
                }
                first if job_gres == 0 => (first.job_gres, job_gres) = (true, small(each.count)),
                other => other.per_node = each.count.div_ceil(fewest.into()),
            }
        }
        let mut per_node = request.tasks_per_node.filter(|&each| each > 0);
        let spread_over = tasks.or(per_node.map(|each| each.saturating_mul(fewest))).unwrap_or(job_gres);
        if let Some(each @ 1..) = request.tasks_per_gpu {
            if gres.iter().all(|wanted| wanted.name != "gpu") {
                gres.push(GresWanted { name: "gpu", job_gres: true, ..GresWanted::default() });
                job_gres = tasks.map_or(fewest, |tasks| tasks.div_ceil(each));
            }
            // The GPUs are spread over the nodes, and bring their tasks with them.
            (tasks, per_node) = (None, None);
        }
        fewest = fewest.max(tasks.zip(per_node).map_or(0, |(tasks, each)| tasks.div_ceil(each)));
        let is_open = job_gres > 0 || (tasks.is_some() && per_node.is_none());
        let unasked_max = match is_open {
            _ if request.spread_job && spread_over > 0 => spread_over,
            true => u32::MAX,
            false => fewest,
        };
        let asked_max = request.max_nodes.unwrap_or(unasked_max).max(fewest);
        let is_spread = request.spread_job && spread_over > 0;
        // Slurm puts the same number of tasks on each node of a fixed count.
        let is_even =
            request.tasks_per_gpu.is_some() && asked_max == fewest && job_gres.is_multiple_of(fewest);
        // With a range of nodes and no count of its own, Slurm shows one task for each of the fewest.
        let tasks = tasks.filter(|&tasks| tasks > fewest || request.max_nodes.is_none());
        let max_nodes =
            [tasks.unwrap_or(0), job_gres].into_iter().filter(|&n| n > 0).fold(asked_max, u32::min);
        Self {
            node_request: NodeRequest::new(cluster, job, component, partition, gres, cpu_weight),
            tasks: match (per_node, tasks) {
                (None, Some(total)) => Distribution::over(total, fewest),
                _ => Distribution::even(per_node.unwrap_or(1)),
            },
            job_gres: match job_gres {
                0 => Distribution::even(0),
                total if is_even => Distribution { total, ..Distribution::even(total / fewest) },
                total => Distribution::over(total, fewest),
            },
            min_nodes: fewest,
            max_nodes: max_nodes.max(fewest),
            wants_max_nodes: (request.max_nodes.is_some() || is_spread) && !request.use_min_nodes,
            deals_tasks: request.spread_job && !cluster.settings.is_before((25, 5)),
            asked: [fewest, asked_max, per_node.unwrap_or(1)],
        }
    }

    /// Applies a partition's bounds on the number of nodes.
    pub fn bound(&mut self, fewest: u32, most: u32) {
        if (fewest, most) != (self.min_nodes, self.max_nodes) {
            (self.min_nodes, self.max_nodes) = (fewest, most);
            (self.asked[0], self.asked[1]) = (fewest, most);
        }
    }

    /// The same share on each of this many nodes.
    pub fn even(&self, nodes: u32, share: NodeShare) -> Self {
        Self {
            node_request: self.node_request.clone(),
            tasks: Distribution::even(share.tasks),
            job_gres: Distribution::even(share.job_gres),
            min_nodes: nodes,
            max_nodes: nodes,
            wants_max_nodes: false,
            deals_tasks: false,
            asked: [nodes, nodes, share.tasks],
        }
    }

    /// Every node gets the same share, so any `min_nodes` nodes that hold it will do.
    pub fn is_fixed(&self) -> bool {
        self.tasks.is_even() && self.job_gres.is_even()
    }

    /// Where tasks and GRES both vary, the choice of nodes is a heuristic.
    pub fn varies_twice(&self) -> bool {
        !self.tasks.is_even() && !self.job_gres.is_even()
    }

    /// What each node gets if the totals are spread evenly over this many nodes.
    pub fn even_share(&self, nodes: u32) -> NodeShare {
        let each = |of: Distribution| of.total.div_ceil(nodes).max(of.least);
        NodeShare { tasks: each(self.tasks), job_gres: each(self.job_gres) }
    }

    pub fn min_share(&self) -> NodeShare {
        NodeShare { tasks: self.tasks.least, job_gres: self.job_gres.least }
    }

    /// Narrows the bounds to what empty nodes hold, given each class with its number of nodes.
    pub fn narrow<'a>(&mut self, classes: impl Iterator<Item = (&'a NodeClass<'a>, u32)>) {
        if self.tasks.total == 0 && self.job_gres.total == 0 {
            return;
        }
        let holds: Vec<_> =
            classes.map(|(class, count)| (self.max_share(class, &class.capacity, None), count)).collect();
        let of = |figure: fn(&NodeShare) -> u32| holds.iter().map(|(share, n)| (figure(share), *n)).collect();
        let by_tasks = self.tasks.narrow(of(|share| share.tasks), self.max_nodes);
        let by_gres = self.job_gres.narrow(of(|share| share.job_gres), self.max_nodes);
        self.min_nodes = self.min_nodes.max(by_tasks).max(by_gres);
    }

    pub fn demand(&self, class: &NodeClass, share: NodeShare) -> Option<NodeDemand> {
        self.node_request.demand(class, share.tasks, share.job_gres).ok()
    }

    /// How many empty nodes it takes if all are of this class, within its range of nodes.
    pub fn nodes_needed(&self, class: &NodeClass) -> u32 {
        let share = self.max_share(class, &class.capacity, None);
        let for_tasks = self.tasks.total.div_ceil(share.tasks.max(1));
        let for_gres = self.job_gres.total.div_ceil(share.job_gres.max(1));
        for_tasks.max(for_gres).min(self.max_nodes).max(self.min_nodes)
    }

    /// The largest share that fits in `free`, given that the minimum share does.
    pub fn max_share(&self, class: &NodeClass, free: &ResourceVec, sockets: Option<&Sockets>) -> NodeShare {
        let fits = |share: NodeShare| {
            self.demand(class, share).is_some_and(|demand| demand.fits(free))
                && sockets.is_none_or(|free| {
                    self.node_request.meets_sockets(class, free, share.tasks, share.job_gres)
                })
        };
        let job_gres =
            largest(self.job_gres, |job_gres| fits(NodeShare { tasks: self.tasks.least, job_gres }));
        let cpus = class.node.capacity.cpus / self.node_request.cpus_per_task;
        let tasks = Distribution { most: self.tasks.most.min(cpus), ..self.tasks };
        NodeShare { tasks: largest(tasks, |tasks| fits(NodeShare { tasks, job_gres })), job_gres }
    }

    /// Figures for dominance: within a `RequestClass`, a request that is no less in any never fits sooner.
    pub fn size(&self, duration: Seconds) -> [i64; SIZE_FIGURES] {
        let [fewest, most, tasks_per_node] = self.asked.map(i64::from);
        let has_total = self.tasks.total > 0 || self.job_gres.total > 0;
        [
            duration,
            fewest,
            if has_total { -most } else { i64::MIN },
            tasks_per_node,
            self.tasks.total.into(),
            self.job_gres.total.into(),
            self.node_request.cpus_per_task.into(),
            self.node_request.min_cpus.into(),
            self.node_request.memory.min(i64::MAX as u64) as i64,
        ]
    }
}

fn largest(bounds: Distribution, fits: impl Fn(u32) -> bool) -> u32 {
    let (mut known, mut limit) = (bounds.least, bounds.most);
    if known < limit && fits(limit) {
        return limit;
    }
    while known < limit {
        let middle = known + (limit - known).div_ceil(2);
        if fits(middle) { known = middle } else { limit = middle - 1 }
    }
    known
}
