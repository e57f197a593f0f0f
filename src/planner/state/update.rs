//! The changes to a loaded state. Each takes the views of the timeline too, to keep them in step.

use super::cluster_state::ClusterState;
use super::job_booking::{ComponentAlloc, JobBooking};
use super::occupancy::{Booking, BookingIdx, Holder};
use super::views::TimelineViews;
use crate::model::{Eviction, JobIdx, Placement, Slot, Time};
use crate::planner::resources::NodeAssignment;

impl<'c> ClusterState<'c> {
    /// Books the booking. Returns the plan's record of it, and the evictions of its victims.
    pub fn apply(&mut self, views: &mut TimelineViews, job_booking: JobBooking<'c>) -> (Slot, Vec<Eviction>) {
        let duration = job_booking.duration();
        let JobBooking { holder, held_from, start, components, claims, victims, optimal } = job_booking;
        victims.iter().for_each(|(job, eviction)| self.mark_preempted(views, *job, eviction));
        self.quota_usage.charge(&claims, held_from..start + duration);
        let place = |ComponentAlloc { sharing, duration, assignments }| {
            let (span, blocked) = (held_from..start + duration, self.blocked_by(&sharing, &assignments));
            let held = blocked.as_ref().unwrap_or(&assignments);
            if matches!(holder, Holder::Committed(_)) {
                self.fenced.extend(held.iter().map(|each| each.node));
            }
            self.book(views, Booking { holder, span, sharing: Some(sharing), running: None }, held);
            Placement { partition: sharing.partition, allocation: self.classes.allocation(&assignments) }
        };
        let placements = components.into_iter().map(place).collect();
        let evictions: Vec<Eviction> = victims.into_iter().map(|(_, eviction)| eviction).collect();
        let victims = evictions.iter().map(|eviction| eviction.run).collect();
        (Slot { held_from, start, duration, placements, deadline: None, victims, optimal }, evictions)
    }

    pub(super) fn book(
        &mut self,
        views: &mut TimelineViews,
        booking: Booking<'c>,
        nodes: &[NodeAssignment],
    ) -> BookingIdx {
        views.take(&mut self.timeline, &self.classes, &booking.span, nodes);
        self.add_end_time(booking.span.end);
        self.occupancy.add(booking, nodes)
    }

    /// Expects the job to be gone once the eviction's grace time and `KillWait` are over.
    pub(super) fn mark_preempted(&mut self, views: &mut TimelineViews, job: JobIdx, eviction: &Eviction) {
        let killed = eviction.signalled_at.unwrap_or(self.grid.now) + eviction.grace;
        let gone = self.span_until(killed + self.cluster.settings.kill_wait).end;
        for at in self.running.positions(job) {
            self.running.records[at].preempted = true;
            self.move_end(views, at, gone.min(self.running.records[at].own_end));
        }
    }

    /// Undoes `mark_preempted`, for a job that is no longer a victim.
    pub fn unmark_preempted(&mut self, views: &mut TimelineViews, job: JobIdx) {
        for at in self.running.positions(job) {
            self.running.records[at].preempted = self.running.records[at].preempted_by_slurm;
            self.move_end(views, at, self.running.records[at].own_end);
        }
    }

    fn move_end(&mut self, views: &mut TimelineViews, at: usize, end: Time) {
        let record = &self.running.records[at];
        views.move_end(&mut self.timeline, &self.classes, record, end, self.running.assignments(record));
        self.occupancy.set_end(record.booking, end);
        self.running.records[at].end = end;
        self.add_end_time(end);
    }

    pub(super) fn add_end_time(&mut self, time: Time) {
        let time = self.grid.round_up(time);
        if time <= self.grid.horizon
            && let Err(position) = self.end_times.binary_search(&time)
        {
            self.end_times.insert(position, time);
        }
    }
}
