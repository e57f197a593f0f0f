//! The data that the report's script draws. layout.js declares and describes the same types.

use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::explain::planned_preemptions::{PlannedPreemption, PlannedPreemptions};
use crate::model::{self, Entry, Eviction, NEVER, NodeId, NodeSet, RunId, Seconds, State, Time};
use crate::report::plan::view::PlanView;
use crate::report::text::safe;

#[derive(Serialize)]
pub struct ChartData<'a> {
    now: Time,
    utc_offset: Seconds,
    nodes: Vec<ChartNode<'a>>,
    groups: Vec<ChartGroup<'a>>,
    reservations: Vec<ChartReservation>,
    jobs: Vec<ChartJob>,
}

#[derive(Serialize)]
struct ChartNode<'a> {
    name: &'a str,
    cpus: u32,
    in_service: bool,
}

#[derive(Serialize)]
struct ChartGroup<'a> {
    name: &'a str,
    nodes: Vec<NodeId>,
}

#[derive(Serialize)]
struct ChartReservation {
    about: String,
    start: Time,
    end: Time,
    nodes: Vec<NodeId>,
}

#[derive(Default, Serialize)]
struct ChartJob {
    id: String,
    name: String,
    user: String,
    kind: &'static str,
    /// 0 for a job that runs already: the past is not drawn to scale.
    start: Time,
    end: Time,
    fenced: bool,
    components: Vec<Vec<ChartShare>>,
    related: Vec<String>,
    lines: Vec<String>,
}

#[derive(Serialize)]
struct ChartShare {
    nodes: Vec<NodeId>,
    cpus: u32,
}

impl ChartJob {
    fn named(id: String, job: &model::Job) -> Self {
        Self { id, name: safe(&job.name).into(), user: safe(&job.user).into(), ..Self::default() }
    }
}

fn shares(allocation: &[model::Share]) -> Vec<ChartShare> {
    let convert =
        |share: &model::Share| ChartShare { nodes: share.nodes.iter().collect(), cpus: share.each.cpus };
    allocation.iter().map(convert).collect()
}

impl<'a> PlanView<'a> {
    pub(super) fn page_data(&self, utc_offset: Seconds) -> ChartData<'a> {
        let nodes = self.cluster.nodes.iter().map(|node| ChartNode {
            name: &node.name,
            cpus: node.capacity.cpus,
            in_service: node.state.outage.is_none(),
        });
        let (preemptors, planned) = (self.preemptors(), PlannedPreemptions::new(self.cluster, self.plan));
        let pending = self.entries.iter().map(|entry| self.pending_job(entry));
        let running = self.cluster.jobs.iter().filter_map(|job| self.running_job(job, &preemptors, &planned));
        ChartData {
            now: self.plan.now,
            utc_offset,
            nodes: nodes.collect(),
            groups: self.groups(),
            reservations: self.cluster.reservations.iter().map(|one| self.reservation(one)).collect(),
            jobs: pending.chain(running).collect(),
        }
    }

    /// Each node is drawn once, under the smallest partition that has it.
    fn groups(&self) -> Vec<ChartGroup<'a>> {
        let mut partitions: Vec<_> = self.cluster.partitions.iter().enumerate().collect();
        partitions.sort_by_key(|(_, partition)| partition.nodes.len());
        let mut left: NodeSet = (0..self.cluster.nodes.len() as NodeId).collect();
        let mut groups = Vec::new();
        for (index, partition) in partitions {
            let nodes = (&partition.nodes & &left).iter().collect();
            groups.push((index, ChartGroup { name: &partition.name, nodes }));
            left -= &partition.nodes;
        }
        groups.push((usize::MAX, ChartGroup { name: "no partition", nodes: left.iter().collect() }));
        groups.sort_by_key(|&(index, _)| index);
        groups.into_iter().map(|(_, group)| group).filter(|group| !group.nodes.is_empty()).collect()
    }

    fn reservation(&self, reservation: &model::Reservation) -> ChartReservation {
        let model::Reservation { name, start, end, nodes, .. } = reservation;
        let (from, to) = ((self.clock)(*start), (self.clock)(*end));
        let about =
            format!("Reservation {} covers {} from {from} to {to}.", safe(name), self.hostlist(nodes));
        ChartReservation { about, start: *start, end: *end, nodes: nodes.iter().collect() }
    }

    fn pending_job(&self, entry: &'a Entry) -> ChartJob {
        let mut job = ChartJob::named(entry.label(), &self.cluster.jobs[entry.job]);
        job.kind = entry.state.into();
        job.lines.push(self.reason(entry));
        job.lines.extend(self.likely_sentence(entry));
        let Some(slot) = &entry.slot else { return job };
        (job.start, job.end) = (slot.start, slot.start + slot.duration);
        job.fenced = entry.state == State::Preempting || slot.deadline.is_some();
        job.components = slot.placements.iter().map(|placement| shares(&placement.allocation)).collect();
        job.lines.push(format!("Planned from {} to {}.", (self.clock)(job.start), (self.clock)(job.end)));
        job.lines.extend(slot.placements.iter().map(|placement| self.allocation(&placement.allocation)));
        job.related = self.victims(entry).map(|victim| victim.run.job.to_string()).collect();
        if !job.related.is_empty() {
            job.lines.push(format!("Victims: {}.", job.related.join(", ")));
        }
        job
    }

    /// For each victim, its eviction and the first entry that relies on it.
    fn preemptors(&self) -> FxHashMap<RunId, (&'a Eviction, &'a Entry)> {
        let entries = self.plan.entries.iter().rev();
        entries
            .flat_map(|entry| self.victims(entry).map(move |victim| (victim.run, (victim, entry))))
            .collect()
    }

    fn running_job(
        &self,
        source: &model::Job,
        preemptors: &FxHashMap<RunId, (&Eviction, &Entry)>,
        planned: &PlannedPreemptions,
    ) -> Option<ChartJob> {
        let run_id = source.run_id()?;
        let runs = || source.components.iter().filter_map(|component| component.run.as_ref());
        let mut job = ChartJob::named(source.id.to_string(), source);
        job.end = runs().map(|run| run.end).max()?.max(self.plan.now);
        job.components = runs().map(|run| shares(&run.allocation)).collect();
        job.kind = source.leader().state.into();
        let limit = match job.end < NEVER {
            true => format!("its time is up {}", (self.clock)(job.end)),
            false => "it has no time limit".into(),
        };
        job.lines.push(format!("Started {}; {limit}.", (self.clock)(run_id.start)));
        job.lines.extend(runs().map(|run| self.allocation(&run.allocation)));
        if let Some((eviction, preemptor)) = preemptors.get(&run_id) {
            job.kind = "victim";
            job.end = job.end.min(preemptor.start().unwrap_or(job.end));
            job.related.push(preemptor.label());
            job.lines.insert(0, safe(&eviction.message).into());
        } else if let Some(PlannedPreemption { by, from }) = planned.first_of(source) {
            job.lines.insert(0, format!("It may be preempted at {} for job {by}.", (self.clock)(from)));
            job.related.push(by);
        }
        Some(job)
    }
}
