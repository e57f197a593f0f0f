//! A slow, obvious planner: a list of who uses what, and every start tried in turn.

use std::ops::Range;

use super::world::{self, Params};
use super::{NOW, plan};
use crate::model::*;

/// GPUs, CPUs and memory, the order in which a fit is tight.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size([i64; 3]);

impl Size {
    pub fn of(resources: &Resources) -> Self {
        Self([resources.gpus() as i64, resources.cpus.into(), resources.memory_mb as i64])
    }

    /// What the component needs on each node, at the least.
    fn asked(request: &Request) -> Self {
        let Some(Memory::PerNode(memory_mb)) = request.memory else {
            unreachable!("the world asks per node")
        };
        Self::of(&Resources {
            cpus: request.tasks_per_node.unwrap_or(1),
            memory_mb,
            gres: request.gres_per_node.clone(),
        })
    }

    fn less(self, other: Self) -> Self {
        Self([0, 1, 2].map(|at| self.0[at] - other.0[at]))
    }

    pub fn holds(self, need: Self) -> bool {
        (0..3).all(|at| need.0[at] <= self.0[at].max(0))
    }
}

#[derive(Clone)]
pub struct Uses<'a> {
    cluster: &'a Cluster,
    by_node: Vec<Vec<(Range<Time>, Size)>>,
}

impl<'a> Uses<'a> {
    /// The reservations, and those of the running jobs that `stay`.
    pub fn of_running(cluster: &'a Cluster, stays: impl Fn(&Job) -> bool) -> Self {
        let mut uses = Self { cluster, by_node: vec![Vec::new(); cluster.nodes.len()] };
        let components = cluster.jobs.iter().filter(|job| stays(job)).flat_map(|job| &job.components);
        for run in components.filter_map(|component| component.run.as_ref()) {
            uses.add(&run.allocation, NOW..run.end);
        }
        for reservation in &cluster.reservations {
            for node in &reservation.nodes {
                let all = Size::of(&cluster.nodes[node as usize].capacity);
                uses.by_node[node as usize].push((reservation.start..reservation.end, all));
            }
        }
        uses
    }

    pub fn add(&mut self, allocation: &[Share], span: Range<Time>) {
        for Share { nodes, each } in allocation {
            nodes.iter().for_each(|node| self.by_node[node as usize].push((span.clone(), Size::of(each))));
        }
    }

    pub fn add_slot(&mut self, slot: &Slot) {
        let span = slot.held_from..slot.start + slot.duration;
        slot.placements.iter().for_each(|each| self.add(&each.allocation, span.clone()));
    }

    pub fn free(&self, node: NodeId, span: Range<Time>) -> Size {
        let here = &self.by_node[node as usize];
        let all = Size::of(&self.cluster.nodes[node as usize].capacity);
        let at = |time| {
            here.iter().filter(|(held, _)| held.contains(&time)).fold(all, |free, (_, size)| free.less(*size))
        };
        let times = here.iter().map(|(held, _)| held.start).filter(|time| span.contains(time));
        times
            .map(at)
            .fold(at(span.start), |least, free| Size([0, 1, 2].map(|at| least.0[at].min(free.0[at]))))
    }

    /// The nodes on which the component fits, the best first, each with its free CPUs.
    fn open_nodes(&self, component: &Component, span: &Range<Time>) -> Vec<(NodeId, i64)> {
        let need = Size::asked(&component.request);
        let partition = self.cluster.partition(&component.partitions[0]).unwrap();
        let mut open: Vec<_> =
            partition.nodes.iter().map(|node| (node, self.free(node, span.clone()))).collect();
        open.retain(|(_, free)| free.holds(need));
        open.sort_by_key(|&(node, free)| {
            (self.cluster.nodes[node as usize].weight, Size(free.0.map(|n| n.max(0))).less(need), node)
        });
        open.into_iter().map(|(node, free)| (node, free.0[1])).collect()
    }

    /// By Hall's theorem: every group of components has as many nodes as it wants.
    pub fn fits(&self, job: &Job, span: Range<Time>, barred: &NodeSet) -> bool {
        let mut open: Vec<_> =
            job.components.iter().map(|component| self.open_nodes(component, &span)).collect();
        open.iter_mut().for_each(|nodes| nodes.retain(|(node, _)| !barred.contains(*node)));
        if let Some(tasks) = job.leader().request.tasks {
            return open[0].iter().map(|(_, cpus)| cpus).sum::<i64>() >= tasks.into();
        }
        (1..1_u32 << open.len()).all(|group| {
            let members = || (0..open.len()).filter(|at| group >> at & 1 == 1);
            let nodes: NodeSet = members().flat_map(|at| &open[at]).map(|(node, _)| *node).collect();
            nodes.len() >= members().map(|at| u64::from(job.components[at].request.min_nodes)).sum()
        })
    }

    /// Each component's best nodes in turn, where that works and each node gets the same.
    fn best_nodes(&self, job: &Job, span: Range<Time>) -> Option<Vec<NodeSet>> {
        let mut taken = NodeSet::new();
        let choose = |component: &Component| {
            let open = self.open_nodes(component, &span).into_iter().map(|(node, _)| node);
            let open = open.filter(|&node| !taken.contains(node));
            let nodes: NodeSet = open.take(component.request.max_nodes? as usize).collect();
            taken |= &nodes;
            (nodes.len() == u64::from(component.request.min_nodes)).then_some(nodes)
        };
        job.components.iter().map(choose).collect()
    }

    /// Asserts that the slot gives the job all that it asked for, from free resources.
    pub fn assert_fits(&self, job: &Job, slot: &Slot) {
        let mut taken = NodeSet::new();
        for (component, placement) in job.components.iter().zip(&slot.placements) {
            let (nodes, request) = (nodes_of(&placement.allocation), &component.request);
            assert!(taken.is_disjoint(&nodes), "components of {} share a node", job.id);
            assert!(nodes.is_subset(&self.cluster.partition(&component.partitions[0]).unwrap().nodes));
            let cpus: u64 =
                placement.allocation.iter().map(|share| share.nodes.len() * u64::from(share.each.cpus)).sum();
            let tasks = request.tasks.unwrap_or_else(|| request.min_nodes * request.tasks_per_node.unwrap());
            assert_eq!(cpus, u64::from(tasks));
            assert!(request.max_nodes.is_none_or(|count| nodes.len() == u64::from(count)));
            for Share { nodes, each } in &placement.allocation {
                assert!(Size::of(each).holds(Size::asked(request)));
                for node in nodes {
                    let free = self.free(node, slot.held_from..slot.start + slot.duration);
                    assert!(free.holds(Size::of(each)), "job {} overbooks node {node}", job.id);
                }
            }
            taken |= nodes;
        }
    }
}

/// Returns how many jobs got a later start, and how many had their nodes compared too.
fn compare(seed: u64, params: &Params) -> (usize, usize) {
    let cluster = world::cluster(seed, params);
    let BackfillParams { resolution, window, .. } = cluster.settings.backfill;
    let later =
        (NOW / resolution + 1..).map(|step| step * resolution).take_while(|&time| time <= NOW + window);
    let starts: Vec<Time> = [NOW].into_iter().chain(later).collect();
    let empty = Uses { cluster: &cluster, by_node: vec![Vec::new(); cluster.nodes.len()] };
    let mut uses = Uses::of_running(&cluster, |_| true);
    let mut queue: Vec<&Job> = cluster.jobs.iter().filter(|job| job.all_are(JobState::Pending)).collect();
    queue.sort_by_key(|job| (std::cmp::Reverse(job.leader().priority), job.id));
    let entries = plan(&cluster).0.entries;
    assert_eq!(entries.len(), queue.len());
    let (mut planned, mut same_nodes) = (0, 0);
    for (job, entry) in queue.into_iter().zip(entries) {
        let span = |start: Time| start..start + job.leader().time_limit.unwrap();
        let start = starts.iter().copied().find(|&start| uses.fits(job, span(start), &NodeSet::new()));
        let state = match start {
            Some(NOW) => State::Start,
            Some(_) => State::Planned,
            None if empty.fits(job, span(NOW), &NodeSet::new()) => State::Deferred,
            None => State::Blocked,
        };
        assert_eq!((entry.id, entry.state, entry.start()), (job.id, state, start), "seed {seed}");
        let Some(slot) = &entry.slot else { continue };
        uses.assert_fits(job, slot);
        if let Some(best) = uses.best_nodes(job, span(slot.start)) {
            let chosen: Vec<NodeSet> =
                slot.placements.iter().map(|each| nodes_of(&each.allocation)).collect();
            assert_eq!(chosen, best, "seed {seed}, job {}", job.id);
            same_nodes += 1;
        }
        planned += usize::from(state == State::Planned);
        uses.add_slot(slot);
    }
    (planned, same_nodes)
}

#[test]
fn small_clusters_get_the_plan_of_the_slow_planner() {
    let params = Params { nodes: 7, pending: 25, preemption: false };
    let (planned, same_nodes): (Vec<_>, Vec<_>) = (0..20).map(|seed| compare(seed, &params)).unzip();
    assert!(planned.iter().sum::<usize>() > 100 && same_nodes.iter().sum::<usize>() > 100);
}

/// Large enough that the index is built, over more than one word, and bounds are learnt.
#[test]
fn large_clusters_get_the_plan_of_the_slow_planner() {
    let params = Params { nodes: 70, pending: 70, preemption: false };
    for seed in 0..3 {
        let (planned, same_nodes) = compare(seed, &params);
        assert!(planned > 15 && same_nodes > 15);
    }
}
