//! Reconciles the jobs' allocations with what the nodes report as allocated.

use super::allocation::{AllocationTotals, MemoryTotal, add_share};
use super::entry::JobEntry;
use crate::model::{
    Cluster, Gres, JobState, Memory, NodeId, NodeSet, OverSubscribe, Resources, Seconds, Share, Time,
};
use crate::slurm::snapshot::node::NodeTable;
use crate::slurm::snapshot::notes::SnapshotNotes;

/// A job that started or ended this near to the snapshot may have done so between two commands.
const BETWEEN_COMMANDS: Seconds = 30;

/// The resources that the jobs account for on each node.
struct NodeUsage<'a> {
    node_table: &'a NodeTable,
    /// The resources of running jobs.
    running: Vec<Resources>,
    /// The resources of completing and suspended jobs, which Slurm may or may not count.
    leaving: Vec<Resources>,
    /// The number of running jobs whose totals are not yet divided among their nodes.
    undistributed: Vec<u32>,
}

/// Gives every started job an allocation, and returns the busy resources that no job explains on each node.
pub fn resolve_allocations(
    entries: &mut [JobEntry],
    cluster: &Cluster,
    node_table: &NodeTable,
    taken: Time,
    notes: &mut SnapshotNotes,
) -> Vec<Resources> {
    let nothing = vec![Resources::default(); node_table.nodes.len()];
    let mut usage = NodeUsage {
        node_table,
        running: nothing.clone(),
        leaving: nothing,
        undistributed: vec![0; node_table.nodes.len()],
    };
    let mut open = Vec::new();
    let (mut just_taken, mut just_left, mut guessed) = (NodeSet::new(), NodeSet::new(), NodeSet::new());
    for entry in entries.iter_mut() {
        if let Some((nodes, _)) = entry.vacated.as_deref().filter(|(_, end)| *end >= taken - BETWEEN_COMMANDS)
        {
            just_left |= nodes;
        }
        let component = &mut entry.job.components[0];
        let Some(run) = &mut component.run else { continue };
        usage.add(&run.allocation, component.state);
        if run.start >= taken - BETWEEN_COMMANDS {
            run.allocation.iter().for_each(|share| just_taken |= &share.nodes);
        }
        if let Some(totals) = entry.totals.take() {
            let counted = totals.nodes.iter().filter(|_| component.state == JobState::Running);
            counted.for_each(|node| usage.undistributed[node as usize] += 1);
            open.push((totals, component.state, run));
        }
    }
    // Jobs with few nodes go first: they need the least guessing, and narrow it down for the rest.
    open.sort_by_key(|(totals, state, _)| {
        (*state != JobState::Running, totals.cpus.is_some(), totals.nodes.len())
    });
    for (totals, state, run) in open {
        run.allocation = usage.distribute(&totals, state == JobState::Running);
        usage.add(&run.allocation, state);
        if totals.is_guess {
            guessed |= totals.nodes;
        }
    }
    if !guessed.is_empty() {
        notes.note(
            "The job list was printed without -d, so what a job holds on several nodes is spread evenly \
             and checked against the nodes",
        );
    }
    usage.check(cluster, &just_taken, guessed, notes);
    let was_just_vacated = |id| just_left.contains(id) && !cluster.settings.private_jobs;
    let ids = 0..node_table.nodes.len() as NodeId;
    ids.map(|id| if was_just_vacated(id) { Resources::default() } else { usage.unexplained(id as usize) })
        .collect()
}

impl NodeUsage<'_> {
    fn capacity(&self, id: usize) -> &Resources {
        &self.node_table.nodes[id].capacity
    }

    fn add(&mut self, allocation: &[Share], state: JobState) {
        let sums = if state == JobState::Running { &mut self.running } else { &mut self.leaving };
        for share in allocation {
            for sum in share.nodes.iter().map(|node| node as usize) {
                let sum = &mut sums[sum];
                sum.cpus = sum.cpus.saturating_add(share.each.cpus);
                sum.memory_mb = sum.memory_mb.saturating_add(share.each.memory_mb);
                share.each.gres.iter().for_each(|gres| add_gres(&mut sum.gres, gres, gres.count));
            }
        }
    }

    fn distribute(&mut self, totals: &AllocationTotals, is_running: bool) -> Vec<Share> {
        let ids: Vec<usize> = totals.nodes.iter().map(|node| node as usize).collect();

        let mut held = vec![Resources::default(); ids.len()];
        match totals.cpus {
            None => held.iter_mut().zip(&ids).for_each(|(held, &id)| *held = self.capacity(id).clone()),
            Some(total) => {
                let cpus = self.divide(total, &ids, is_running, |amount| amount.cpus.into());
                held.iter_mut()
                    .zip(cpus)
                    .for_each(|(held, cpus)| held.cpus = cpus.clamp(1, u32::MAX.into()) as u32);
                self.distribute_gres(totals, &ids, &mut held);
            }
        }
        let sizes = match totals.memory {
            MemoryTotal::InAll(total) => self.divide(total, &ids, is_running, |amount| amount.memory_mb),
            MemoryTotal::By(memory) => {
                let size = |(held, &id): (&Resources, &usize)| match memory {
                    Memory::PerNode(0) => self.capacity(id).memory_mb,
                    Memory::PerNode(size) => size,
                    Memory::PerCpu(size) => {
                        size.saturating_mul(held.cpus.into()).min(self.capacity(id).memory_mb)
                    }
                    Memory::PerGpu(size) => size.saturating_mul(held.gpus()).min(self.capacity(id).memory_mb),
                };
                held.iter().zip(&ids).map(size).collect()
            }
        };
        let mut shares = Vec::new();
        for ((&id, held), memory_mb) in ids.iter().zip(held).zip(sizes) {
            self.undistributed[id] -= u32::from(is_running);
            add_share(&mut shares, id as NodeId, Resources { memory_mb, ..held });
        }
        shares
    }

    /// Divides `total` among the nodes `ids`. On a node where this is the last job to be placed, it gets
    /// all that the node reports and no other job explains, provided that the total allows it.
    fn divide(
        &self,
        total: u64,
        ids: &[usize],
        is_running: bool,
        of: impl Fn(&Resources) -> u64,
    ) -> Vec<u64> {
        let reported = |id: usize| self.node_table.reports[id].allocated.as_ref().filter(|_| is_running);
        let free =
            |id: usize| of(reported(id).unwrap_or(self.capacity(id))).saturating_sub(of(&self.running[id]));
        let is_last = |id: usize| self.undistributed[id] == 1 && reported(id).is_some();
        let (known, open): (Vec<usize>, Vec<usize>) = ids.iter().partition(|&&id| is_last(id));
        let rest = total.checked_sub(known.iter().fold(0, |sum, &id| free(id).saturating_add(sum)));
        match rest.filter(|&rest| !open.is_empty() && rest >= open.len() as u64) {
            Some(rest) => {
                let mut others = divide_evenly(rest, open.into_iter().map(free).collect()).into_iter();
                ids.iter()
                    .map(|&id| if is_last(id) { free(id) } else { others.next().unwrap_or(0) })
                    .collect()
            }
            None => divide_evenly(total, ids.iter().map(|&id| free(id)).collect()),
        }
    }

    fn distribute_gres(&self, totals: &AllocationTotals, ids: &[usize], held: &mut [Resources]) {
        for gres in &totals.gres_on_each {
            for (held, &id) in held.iter_mut().zip(ids) {
                take_gres(&mut held.gres, gres, gres.count, self.capacity(id), &self.running[id]);
            }
        }
        for gres in &totals.gres_in_all {
            let free = |(held, &id): (&Resources, &usize)| {
                let reported =
                    self.node_table.reports[id].allocated.as_ref().map_or(0, |all| count_of(&all.gres, gres));
                let most = if reported > 0 { reported } else { count_of(&self.capacity(id).gres, gres) };
                most.saturating_sub(count_of(&self.running[id].gres, gres) + count_of(&held.gres, gres))
            };
            let counts = divide_evenly(gres.count, held.iter().zip(ids).map(free).collect());
            for ((held, &id), count) in held.iter_mut().zip(ids).zip(counts) {
                take_gres(&mut held.gres, gres, count, self.capacity(id), &self.running[id]);
            }
        }
    }

    fn unexplained(&self, id: usize) -> Resources {
        let Some(reported) = &self.node_table.reports[id].allocated else { return Resources::default() };
        let (running, leaving) = (&self.running[id], &self.leaving[id]);
        let capacity = self.capacity(id);
        let cpus = reported.cpus.min(capacity.cpus).saturating_sub(running.cpus).saturating_sub(leaving.cpus);
        // A job that cannot be seen is another user's, so its ownership closes the node.
        let cpus = if cpus > 0 && self.node_table.reports[id].has_owner { capacity.cpus } else { cpus };
        let memory_mb =
            reported.memory_mb.saturating_sub(running.memory_mb).saturating_sub(leaving.memory_mb);
        let mut unexplained = Resources { cpus, memory_mb, gres: Vec::new() };
        for gres in &reported.gres {
            let any_type = Gres { kind: None, ..gres.clone() };
            let missing = |like: &Gres| {
                let held = [running, leaving, &unexplained].map(|amount| count_of(&amount.gres, like));
                held.into_iter().fold(count_of(&reported.gres, like), u64::saturating_sub)
            };
            let count = missing(gres).min(missing(&any_type));
            take_gres(&mut unexplained.gres, gres, count, capacity, running);
        }
        unexplained
    }

    /// Notes the nodes where jobs claim more than there is. Those in `just_taken` may report their jobs
    /// late.
    fn check(&self, cluster: &Cluster, just_taken: &NodeSet, guessed: NodeSet, notes: &mut SnapshotNotes) {
        let shares_cores = |sharing| matches!(sharing, OverSubscribe::Yes(_) | OverSubscribe::Force(_));
        let sharing = cluster.partitions.iter().filter(|partition| shares_cores(partition.oversubscribe));
        let exempt = sharing.fold(guessed, |all, partition| all | &partition.nodes);
        for ((node, report), id) in self.node_table.nodes.iter().zip(&self.node_table.reports).zip(0..) {
            let reported = report.allocated.as_ref().filter(|_| !just_taken.contains(id));
            let (held, most) = (&self.running[id as usize], reported.unwrap_or(&node.capacity));
            if (held.cpus > most.cpus || held.gpus() > node.capacity.gpus()) && !exempt.contains(id) {
                let sentence = match report.allocated {
                    Some(_) => {
                        "Jobs claim more than these nodes report, so the snapshot is not of one instant, \
                         or some job text is forged"
                    }
                    None => "The running jobs hold more than these nodes have",
                };
                notes.note_for(sentence, &node.name);
            }
        }
    }
}

/// Divides `total` as evenly as `limits` allow. Any excess is divided evenly on top.
fn divide_evenly(total: u64, limits: Vec<u64>) -> Vec<u64> {
    let mut order: Vec<usize> = (0..limits.len()).rev().collect();
    order.sort_by_key(|&index| limits[index]);
    let (mut pieces, mut left) = (vec![0; limits.len()], total);
    for bounded in [true, false] {
        for (done, &index) in order.iter().enumerate() {
            let even = left / (order.len() - done) as u64;
            let piece = if bounded { even.min(limits[index]) } else { even };
            pieces[index] += piece;
            left -= piece;
        }
    }
    pieces
}

fn is_like(gres: &Gres, like: &Gres) -> bool {
    gres.name == like.name && (like.kind.is_none() || gres.kind.is_none() || gres.kind == like.kind)
}

fn count_of(list: &[Gres], like: &Gres) -> u64 {
    list.iter().filter(|gres| is_like(gres, like)).fold(0, |sum, gres| sum.saturating_add(gres.count))
}

fn add_gres(list: &mut Vec<Gres>, like: &Gres, count: u64) {
    match list.iter_mut().find(|gres| gres.name == like.name && gres.kind == like.kind) {
        Some(gres) => gres.count = gres.count.saturating_add(count),
        None if count > 0 => list.push(Gres { count, ..like.clone() }),
        None => {}
    }
}

/// Adds `count` devices to `held`, of the types that the node has and that are not `busy`.
fn take_gres(held: &mut Vec<Gres>, like: &Gres, mut count: u64, capacity: &Resources, busy: &Resources) {
    let mut types = capacity.gres.iter().filter(|has| is_like(has, like)).peekable();
    while let Some(has) = types.next() {
        let free = has.count.saturating_sub(count_of(&busy.gres, has)).saturating_sub(count_of(held, has));
        let piece = if types.peek().is_some() { count.min(free) } else { count };
        add_gres(held, has, piece);
        count -= piece;
    }
}

#[cfg(test)]
mod tests {
    use super::divide_evenly;

    #[test]
    fn a_total_is_divided_evenly_within_the_limits_and_never_lost() {
        assert_eq!(divide_evenly(10, vec![8, 8, 8]), [4, 3, 3]);
        assert_eq!(divide_evenly(10, vec![8, 1, 8]), [5, 1, 4]);
        assert_eq!(divide_evenly(10, vec![2, 2]), [5, 5]);
        assert_eq!(divide_evenly(u64::MAX, vec![0]), [u64::MAX]);
    }
}
