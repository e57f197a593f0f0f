//! What the jobs on a node leave to another, beyond what free resources show.

use std::ops::Range;

use super::cluster_state::ClusterState;
use super::occupancy::{Booking, IsGone, NOBODY};
use crate::model::{JobIdx, NodeId, SocketUse, Time};
use crate::planner::request::{Alternative, Sockets};
use crate::planner::resources::{GPUS, NodeAssignment};

/// The running jobs that a search for victims could preempt, and those that it takes as gone.
#[derive(Clone, Copy)]
pub struct Leaving<'a> {
    pub may_go: IsGone<'a>,
    pub is_gone: IsGone<'a>,
}

impl ClusterState<'_> {
    /// Whether more than free resources decides what a node offers.
    pub fn restricts(&self, alt: &Alternative) -> bool {
        let rules = &alt.geometry.node_request.class.sockets;
        self.occupancy.restricts(&alt.sharing)
            || alt.eligible.classes.iter().any(|&(class, _)| rules.bear_on(&self.classes.all[class]))
    }

    /// The job's cores and GPUs on the node, if Slurm showed them.
    pub fn socket_use(&self, job: JobIdx, node: NodeId) -> Option<&SocketUse> {
        let mut runs =
            self.cluster.jobs[job].components.iter().filter_map(|component| component.run.as_ref());
        runs.find_map(|run| Some(&run.sockets[run.sockets.binary_search_by_key(&node, |on| on.node).ok()?]))
    }

    /// What each socket has free throughout `span`.
    ///
    /// Without `leaving`, cores that are not known are taken to be out of the way, so that nobody is preempted
    /// for a job that Slurm may start as it is. With it, nobody must be preempted for nothing: a job whose
    /// cores are not known has to go, or counts on every socket if it cannot.
    pub fn free_sockets(
        &self,
        alt: &Alternative,
        node: NodeId,
        span: &Range<Time>,
        leaving: Option<Leaving>,
    ) -> Sockets {
        let (rules, class) = (&alt.geometry.node_request.class.sockets, self.classes.of(node));
        if leaving.is_none() && rules.are_only_possible() {
            return rules.sockets(class, 0);
        }
        let stays = |booking: &Booking| {
            let is_gone = booking.running.zip(leaving).is_some_and(|(job, leaving)| (leaving.is_gone)(job));
            booking.sharing.is_some()
                && booking.span.start < span.end
                && span.start < booking.span.end
                && !is_gone
        };
        let mut known = SocketUse::default();
        let (mut anywhere, mut gpus_anywhere) = (0_u32, 0);
        for (booking, cpus) in self.occupancy.on(node).filter(|(booking, _)| stays(booking)) {
            match (booking.running.and_then(|job| self.socket_use(job, node)), leaving) {
                (Some(used), _) => known.add(used),
                (None, Some(Leaving { may_go, .. })) if rules.need_layout(class) => {
                    let must_go = booking.running.is_some_and(may_go);
                    anywhere = anywhere.saturating_add(if must_go { u32::MAX } else { cpus });
                    let own = self.running.on(node).filter(|(record, _)| Some(record.job) == booking.running);
                    gpus_anywhere += own.map(|(_, used)| used.0[GPUS] as u32).sum::<u32>();
                }
                (None, _) => {}
            }
        }
        let mut sockets = rules.sockets(class, known.gpus);
        for (socket, cores) in sockets.iter_mut().zip(known.cores) {
            let held = u32::from(cores) * class.node.cpus_per_core;
            socket.cpus = socket.cpus.saturating_sub(held).saturating_sub(anywhere);
            socket.gpus = socket.gpus.saturating_sub(gpus_anywhere);
        }
        sockets
    }

    /// The first time from `from` on at which the running jobs leave room for what is assigned on a node.
    /// `Time::MAX` if there is none.
    pub fn open_from(&self, alt: &Alternative, on: &NodeAssignment, from: Time) -> Time {
        let class = self.classes.of(on.node);
        let meets_sockets = |span: &Range<Time>| {
            let share = alt.geometry.max_share(class, &on.alloc.resources, None);
            let sockets = self.free_sockets(alt, on.node, span, None);
            // The stored CPUs are whole cores, which may hold more tasks than the job has.
            let least = alt.geometry.min_share();
            let tasks = if alt.geometry.varies_twice() { least.tasks } else { share.tasks };
            alt.geometry.node_request.meets_sockets(class, &sockets, tasks, share.job_gres)
        };
        let is_open = |&start: &Time| {
            let span = start..start.saturating_add(alt.duration);
            self.occupancy.cpus_open_to(&alt.sharing, on.node, &span, NOBODY) >= on.alloc.cpus
                && (!alt.geometry.node_request.class.sockets.need_layout(class) || meets_sockets(&span))
        };
        if is_open(&from) {
            return from;
        }
        let ends = self.running.on(on.node).map(|(record, _)| record.end).filter(|&end| end > from);
        ends.filter(is_open).min().unwrap_or(Time::MAX)
    }
}
