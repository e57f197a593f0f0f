//! Books what a snapshot shows before any planning: jobs, completing nodes, hidden use and reservations.

use std::mem;

use rustc_hash::FxHashMap;

use super::caches::Caches;
use super::cluster_state::ClusterState;
use super::occupancy::{Booking, Holder, Occupancy};
use super::reservations::{occurrences, reserved_resources};
use super::running::{RunningJobs, RunningRecord};
use crate::model::{
    Cluster, Component, JobIdx, JobState, Ledger, NEVER, NodeSet, Partition, Resources, Run, Share, Stage,
    Time, preempt_rules,
};
use crate::planner::node_classes::NodeClasses;
use crate::planner::quotas::QuotaUsage;
use crate::planner::request::{SharingKey, TopologyIndex, time_limit};
use crate::planner::resources::NodeAssignment;
use crate::planner::timeline::{TimeGrid, Timeline};

impl<'c> ClusterState<'c> {
    /// The cluster as it stands, with the ledger's victims ending after their grace time.
    pub fn load(cluster: &'c Cluster, ledger: &Ledger, stuck: NodeSet, now: Time) -> (Self, Caches<'c>) {
        let classes = NodeClasses::new(cluster);
        let mut state = Self {
            cluster,
            grid: TimeGrid::new(&cluster.settings.backfill, now),
            topologies: TopologyIndex::of_partitions(cluster),
            timeline: Timeline::idle(&classes),
            classes,
            occupancy: Occupancy::new(cluster, now),
            running: RunningJobs::default(),
            quota_usage: QuotaUsage::default(),
            fenced: NodeSet::new(),
            shared_fences: NodeSet::new(),
            stuck,
            end_times: Vec::with_capacity(cluster.jobs.len()),
        };
        let mut caches = Caches::new(&state);
        state.add_jobs(&mut caches, ledger);
        state.add_other_holders(&mut caches);
        (state, caches)
    }

    fn add_jobs(&mut self, caches: &mut Caches<'c>, ledger: &Ledger) {
        let open = ledger.evictions.iter().filter(|eviction| eviction.stage != Stage::Gone);
        let evictions: FxHashMap<_, _> = open.map(|eviction| (eviction.run, eviction)).collect();
        for (idx, job) in self.cluster.jobs.iter_enumerated() {
            job.components.iter().for_each(|component| self.add_running(caches, idx, component));
            if let Some(time) =
                preempt_rules::exempt_until(self.cluster, job).filter(|&time| time > self.grid.now)
            {
                self.add_end_time(time);
            }
            if !evictions.is_empty()
                && let Some(eviction) = job.run_id().and_then(|run| evictions.get(&run))
            {
                self.mark_preempted(&mut caches.views, idx, eviction);
            }
        }
    }

    /// Books the component's allocation, if it has one.
    fn add_running(&mut self, caches: &mut Caches<'c>, idx: JobIdx, component: &'c Component) {
        let Some(run) = &component.run else { return };
        let (cluster, job) = (self.cluster, &self.cluster.jobs[idx]);
        let partition = component.partitions.first().and_then(|name| cluster.partition_index(name));
        let reservation = component.reservation.as_ref().and_then(|name| cluster.reservation_index(name));
        let sharing = SharingKey::new(cluster, job, component, partition, reservation);
        let partition = partition.map(|idx| &cluster.partitions[idx]);
        let is_suspended = component.state == JobState::Suspended;
        let weight = if is_suspended { 0 } else { sharing.cpu_weight(cluster, &self.classes) };
        let mut all = mem::take(&mut self.running.assignments);
        let first = all.len();
        for Share { nodes, each } in &run.allocation {
            all.extend(nodes.iter().map(|node| self.classes.assign(node, each, weight)));
        }
        if let Some(blocked) = self.blocked_by(&sharing, &all[first..]) {
            all.splice(first.., blocked);
        }
        let span = self.span_until(self.expected_end(component, run, partition));
        if component.state != JobState::Completing {
            let claims = caches.quotas.claims_of_running((job, component, partition), run, self.grid.now);
            self.quota_usage.charge(&claims, span.clone());
        }
        let (end, preempted) = (span.end, run.preempt_time.is_some());
        let booking =
            Booking { holder: Holder::Running(job.id), span, sharing: Some(sharing), running: Some(idx) };
        let booking = self.book(&mut caches.views, booking, &all[first..]);
        self.running.records.push(RunningRecord {
            job: idx,
            end,
            own_end: end,
            preempted,
            preempted_by_slurm: preempted,
            assignments: first..all.len(),
            booking,
        });
        self.running.assignments = all;
    }

    fn expected_end(&self, component: &Component, run: &Run, partition: Option<&Partition>) -> Time {
        let (now, settings) = (self.grid.now, &self.cluster.settings);
        let overrun = partition.and_then(|own| own.over_time_limit).unwrap_or(settings.over_time_limit);
        match component.state {
            JobState::Completing => now,
            // A suspended job's clock has stopped, so it may have its whole time limit left.
            JobState::Suspended => now + time_limit(component, partition),
            _ if run.preempt_time.is_some() => run.end + settings.kill_wait,
            _ if run.end > now => run.end,
            _ if overrun >= NEVER => now + time_limit(component, partition),
            _ => run.end + overrun + settings.kill_wait,
        }
    }

    fn add_other_holders(&mut self, Caches { views, quotas, .. }: &mut Caches<'c>) {
        let (cluster, now) = (self.cluster, self.grid.now);
        let mut book = |state: &mut Self, holder, span, nodes: &[NodeAssignment]| {
            if !nodes.is_empty() {
                state.book(views, Booking { holder, span, sharing: None, running: None }, nodes);
            }
        };
        book(self, Holder::Completing, now..now + 1, &self.completing_nodes());
        let hidden = (0..).zip(&cluster.nodes).filter(|(_, node)| node.unexplained != Resources::default());
        let hidden =
            hidden.map(|(id, node)| self.classes.assign(id, &node.unexplained, self.classes.cpu_scale));
        book(self, Holder::UnexplainedUse, now..NEVER, &hidden.collect::<Vec<_>>());
        for (idx, reservation) in cluster.reservations.iter_enumerated() {
            let nodes = reserved_resources(reservation, &self.classes);
            let licenses = quotas.claims_of_reservation(reservation);
            for span in occurrences(reservation, now, self.grid.horizon) {
                self.quota_usage.charge(&licenses, span.clone());
                book(self, Holder::Reservation(idx), span, &nodes);
            }
        }
    }
}
