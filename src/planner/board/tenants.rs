//! Who is on each node, and when. The timeline knows only how much.

use std::ops::Range;

use super::mixing::Mixing;
use crate::model::{Cluster, JobId, NodeId, Obstacle, Reservation, Sharing, Time};

/// What the rules for sharing a node need to know about a job.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Guest<'c> {
    pub user: &'c str,
    pub partition: usize,
    pub reservation: Option<usize>,
    /// It shares nodes with its own user's jobs only.
    pub alone: bool,
    pub sharing: Sharing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Who {
    Running(JobId),
    Planned(JobId),
    Fence(JobId),
    Reservation(usize),
    Cleanup,
    Hidden,
}

pub struct Stay<'c> {
    pub who: Who,
    pub span: Range<Time>,
    pub guest: Option<Guest<'c>>,
}

pub struct Tenants<'c> {
    cluster: &'c Cluster,
    now: Time,
    stays: Vec<Stay<'c>>,
    /// For each node: indexes into `stays`, with the CPUs held there.
    on_node: Vec<Vec<(u32, u32)>>,
    anyone_alone: bool,
    pub mixing: Mixing<'c>,
}

impl Guest<'_> {
    fn own_cores<'c>(&self, cluster: &'c Cluster) -> Option<&'c Reservation> {
        self.reservation.map(|own| &cluster.reservations[own]).filter(|own| own.confines_to_cores())
    }

    /// The CPUs on a node to which its reservation of cores confines it.
    pub fn reserved_cpus(&self, cluster: &Cluster, node: NodeId) -> Option<u32> {
        let (_, cores) = self.own_cores(cluster)?.cores.iter().find(|(on, _)| *on == node)?;
        Some(cores * cluster.nodes[node as usize].cpus_per_core)
    }

    /// What keeps it from some of the CPUs of an empty node, in words.
    pub fn cap_on_cpus(&self, cluster: &Cluster) -> Option<&'static str> {
        let partition_cap = cluster.partitions[self.partition].cpu_cap(&cluster.settings);
        let reserved = self.own_cores(cluster).map(|_| "its reservation's count of cores");
        reserved.or(partition_cap.map(|_| "MaxCPUsPerNode"))
    }
}

impl Who {
    pub fn obstacle(self, cluster: &Cluster) -> Obstacle {
        match self {
            Self::Running(job) => Obstacle::Running(job),
            Self::Planned(job) => Obstacle::Planned(job),
            Self::Fence(job) => Obstacle::Fence(job),
            Self::Reservation(at) => Obstacle::Reservation(cluster.reservations[at].name.clone()),
            Self::Cleanup | Self::Hidden => Obstacle::Cleanup,
        }
    }
}

impl<'c> Tenants<'c> {
    pub fn new(cluster: &'c Cluster, now: Time) -> Self {
        let on_node = vec![Vec::new(); cluster.nodes.len()];
        Self {
            cluster,
            now,
            stays: Vec::with_capacity(cluster.jobs.len()),
            on_node,
            anyone_alone: false,
            mixing: Mixing::new(cluster),
        }
    }

    pub fn add(&mut self, stay: Stay<'c>, cpus: impl Iterator<Item = (NodeId, u32)>) -> usize {
        let at = self.stays.len();
        self.anyone_alone |= stay.guest.is_some_and(|guest| guest.alone);
        self.stays.push(stay);
        cpus.for_each(|(node, cpus)| self.on_node[node as usize].push((at as u32, cpus)));
        at
    }

    pub fn set_end(&mut self, stay: usize, end: Time) {
        self.stays[stay].span.end = end;
    }

    /// The latest booking first.
    pub fn on(&self, node: NodeId) -> impl Iterator<Item = (&Stay<'c>, u32)> + Clone {
        self.on_node[node as usize].iter().rev().map(|&(stay, cpus)| (&self.stays[stay as usize], cpus))
    }

    /// Whether free room alone does not decide where such a job may go.
    pub fn restrict(&self, guest: &Guest) -> bool {
        self.anyone_alone
            || guest.alone
            || self.mixing.restricts(guest)
            || guest.cap_on_cpus(self.cluster).is_some()
    }

    /// How many CPUs the rules for sharing leave to `guest` on the node throughout `span`.
    pub fn cpus_open_to(&self, guest: &Guest, node: NodeId, span: &Range<Time>) -> u32 {
        if !self.restrict(guest) {
            return u32::MAX;
        }
        let meanwhile =
            self.on(node).filter(|(stay, _)| stay.span.start < span.end && span.start < stay.span.end);
        let others = meanwhile.filter_map(|(stay, cpus)| Some((stay.guest.as_ref()?, &stay.span, cpus)));
        let may_meet = !self.mixing.meets_nobody(guest);
        let is_stranger =
            |other: &Guest| may_meet && (guest.alone || other.alone) && other.user != guest.user;
        if others.clone().any(|(other, ..)| is_stranger(other) || self.mixing.parts(guest, other)) {
            return 0;
        }
        let left_of = |cap: u32, counts: &dyn Fn(&Guest) -> bool| {
            let counted = others.clone().filter(|(other, ..)| counts(other));
            let held_at =
                |time| counted.clone().filter(|(_, span, _)| span.contains(&time)).map(|held| held.2).sum();
            cap.saturating_sub(
                counted.clone().map(|(_, held, _)| held_at(held.start.max(span.start))).max().unwrap_or(0),
            )
        };
        let partition_cap = self.cluster.partitions[guest.partition].cpu_cap(&self.cluster.settings);
        let reserved = guest.reserved_cpus(self.cluster, node);
        let in_partition = partition_cap.map(|cap| left_of(cap, &|other| other.partition == guest.partition));
        let in_reservation =
            reserved.map(|cap| left_of(cap, &|other| other.reservation == guest.reservation));
        let all = self.cluster.nodes[node as usize].capacity.cpus;
        let untouched = self.mixing.needs_idle_cores(guest).then(|| left_of(all, &|_| true));
        [in_partition, in_reservation, untouched].into_iter().flatten().min().unwrap_or(u32::MAX)
    }

    /// Whether a later start would claim a node that is idle now.
    pub fn would_wake(&self, node: NodeId, start: Time) -> bool {
        start > self.now && !self.on(node).any(|(stay, _)| stay.span.contains(&self.now))
    }
}
