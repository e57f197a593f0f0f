//! Who is on each node, and when. The timeline knows only how much.

use std::ops::Range;

use super::oversubscribe::OversubscribeRules;
use crate::model::{Cluster, IndexVec, JobId, JobIdx, NodeId, Obstacle, ReservationIdx, Time};
use crate::planner::request::SharingKey;
use crate::planner::resources::NodeAssignment;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Holder {
    Running(JobId),
    Planned(JobId),
    Committed(JobId),
    Reservation(ReservationIdx),
    Completing,
    /// Allocated to no visible job. It never comes free.
    UnexplainedUse,
}

index_vec::define_index_type! {
    /// A position in `Occupancy::bookings`.
    pub struct BookingIdx = u32;
}

#[derive(Clone)]
pub struct Booking<'c> {
    pub holder: Holder,
    pub span: Range<Time>,
    pub sharing: Option<SharingKey<'c>>,
    /// The job, if it has the allocation already.
    pub running: Option<JobIdx>,
}

/// Says which running jobs count as gone, because they would be preempted.
pub type IsGone<'a> = &'a dyn Fn(JobIdx) -> bool;

pub const NOBODY: IsGone = &|_| false;

#[derive(Clone)]
pub struct Occupancy<'c> {
    cluster: &'c Cluster,
    now: Time,
    bookings: IndexVec<BookingIdx, Booking<'c>>,
    /// For each node: indexes into `bookings`, with the CPUs held there.
    on_node: Vec<Vec<(BookingIdx, u32)>>,
    any_exclusive_user: bool,
    pub oversubscribe: OversubscribeRules<'c>,
}

impl Holder {
    pub fn obstacle(self, cluster: &Cluster) -> Obstacle {
        match self {
            Self::Running(job) => Obstacle::Running(job),
            Self::Planned(job) => Obstacle::Planned(job),
            Self::Committed(job) => Obstacle::Fence(job),
            Self::Reservation(at) => Obstacle::Reservation(cluster.reservations[at].name.clone()),
            Self::Completing | Self::UnexplainedUse => Obstacle::Cleanup,
        }
    }
}

impl<'c> Occupancy<'c> {
    pub fn new(cluster: &'c Cluster, now: Time) -> Self {
        let on_node = vec![Vec::new(); cluster.nodes.len()];
        Self {
            cluster,
            now,
            bookings: IndexVec::with_capacity(cluster.jobs.len()),
            on_node,
            any_exclusive_user: false,
            oversubscribe: OversubscribeRules::new(cluster),
        }
    }

    pub(super) fn add(&mut self, booking: Booking<'c>, nodes: &[NodeAssignment]) -> BookingIdx {
        self.any_exclusive_user |= booking.sharing.is_some_and(|sharing| sharing.exclusive_user);
        let idx = self.bookings.push(booking);
        nodes.iter().for_each(|on| self.on_node[on.node as usize].push((idx, on.alloc.cpus)));
        idx
    }

    pub(super) fn set_end(&mut self, booking: BookingIdx, end: Time) {
        self.bookings[booking].span.end = end;
    }

    /// The latest booking first.
    pub fn on(&self, node: NodeId) -> impl Iterator<Item = (&Booking<'c>, u32)> + Clone {
        self.on_node[node as usize].iter().rev().map(|&(booking, cpus)| (&self.bookings[booking], cpus))
    }

    /// Whether anything besides free resources limits where such a job may go.
    pub fn restricts(&self, sharing: &SharingKey) -> bool {
        self.any_exclusive_user
            || sharing.exclusive_user
            || self.oversubscribe.restricts(sharing)
            || sharing.cap_on_cpus(self.cluster).is_some()
    }

    /// How many CPUs the rules for sharing leave to `sharing` on the node throughout `span`.
    pub fn cpus_open_to(
        &self,
        sharing: &SharingKey,
        node: NodeId,
        span: &Range<Time>,
        is_gone: IsGone,
    ) -> u32 {
        if !self.restricts(sharing) {
            return u32::MAX;
        }
        let meanwhile =
            self.on(node).filter(|(each, _)| each.span.start < span.end && span.start < each.span.end);
        let staying = meanwhile.clone().filter(|(booking, _)| !booking.running.is_some_and(is_gone));
        let others =
            staying.filter_map(|(booking, cpus)| Some((booking.sharing.as_ref()?, &booking.span, cpus)));
        let may_meet = !self.oversubscribe.is_exclusive(sharing);
        let is_other_user = |other: &SharingKey| {
            may_meet && (sharing.exclusive_user || other.exclusive_user) && other.user != sharing.user
        };
        // Slurm preempts nobody to have a node for one user.
        if meanwhile.filter_map(|(booking, _)| booking.sharing.as_ref()).any(is_other_user)
            || others.clone().any(|(other, ..)| self.oversubscribe.conflicts(sharing, other))
        {
            return 0;
        }
        let left_of = |cap: u32, counts: &dyn Fn(&SharingKey) -> bool| {
            let counted = others.clone().filter(|(other, ..)| counts(other));
            let held_at =
                |time| counted.clone().filter(|(_, span, _)| span.contains(&time)).map(|held| held.2).sum();
            let peak = counted.clone().map(|(_, held, _)| held_at(held.start.max(span.start))).max();
            cap.saturating_sub(peak.unwrap_or(0))
        };
        let partition_cap = self.cluster.partitions[sharing.partition].cpu_cap(&self.cluster.settings);
        let reserved = sharing.reserved_cpus(self.cluster, node);
        let in_partition =
            partition_cap.map(|cap| left_of(cap, &|other| other.partition == sharing.partition));
        let in_partition = in_partition.map(|left| sharing.cpus_under_cap(self.cluster, node, left));
        let in_reservation =
            reserved.map(|cap| left_of(cap, &|other| other.reservation == sharing.reservation));
        let all = self.cluster.nodes[node as usize].capacity.cpus;
        let untouched = self.oversubscribe.needs_idle_cores(sharing).then(|| left_of(all, &|_| true));
        [in_partition, in_reservation, untouched].into_iter().flatten().min().unwrap_or(u32::MAX)
    }

    /// Whether a later start would claim a node that is idle now.
    pub fn is_idle_until_later(&self, node: NodeId, start: Time) -> bool {
        start > self.now && !self.on(node).any(|(booking, _)| booking.span.contains(&self.now))
    }
}
