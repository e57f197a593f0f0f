//! The job records that hold room now, and when each is expected to let go of it.

use std::cell::OnceCell;
use std::ops::Range;

use super::{Board, Guest, Stay, Who};
use crate::model::{Component, Eviction, JobState, NEVER, NodeId, Run, Seconds, Sharing, Time};
use crate::planner::demand::time_limit;
use crate::planner::placement::Seat;
use crate::planner::room::Room;
use crate::planner::victims::Harm;

/// A job that has been completing for longer than this is not counted on to finish.
const LONGEST_CLEANUP: Seconds = 600;

pub struct Lodger {
    /// An index into `Cluster::jobs`.
    pub job: usize,
    pub end: Time,
    /// When it would end if hetplan did not evict it.
    own_end: Time,
    /// It is being preempted, by Slurm or under the ledger.
    pub doomed: bool,
    /// What evicting its whole job would do, and that job's grace. Worked out when first asked for.
    pub stake: OnceCell<(Harm, Seconds)>,
    preempted_by_slurm: bool,
    seats: Range<usize>,
    stay: usize,
}

#[derive(Default)]
pub struct Lodgers {
    /// In the order of their jobs.
    all: Vec<Lodger>,
    seats: Vec<Seat>,
    by_node: OnceCell<Vec<Vec<(u32, Room)>>>,
}

pub fn is_freshly_completing(component: &Component, now: Time) -> bool {
    component.state == JobState::Completing
        && component.run.as_ref().is_none_or(|run| now - run.end < LONGEST_CLEANUP)
}

impl Lodgers {
    pub fn all(&self) -> &[Lodger] {
        &self.all
    }

    fn places(&self, job: usize) -> Range<usize> {
        let first = self.all.partition_point(|lodger| lodger.job < job);
        first..first + self.all[first..].iter().take_while(|lodger| lodger.job == job).count()
    }

    pub fn of(&self, job: usize) -> &[Lodger] {
        &self.all[self.places(job)]
    }

    pub fn end_of(&self, job: usize) -> Option<Time> {
        self.of(job).iter().map(|lodger| lodger.end).max()
    }

    pub fn seats(&self, lodger: &Lodger) -> &[Seat] {
        &self.seats[lodger.seats.clone()]
    }

    pub fn on(&self, node: NodeId) -> impl Iterator<Item = (&Lodger, Room)> {
        let by_node = self.by_node.get_or_init(|| {
            let mut by_node =
                vec![Vec::new(); self.seats.iter().map(|seat| seat.node as usize + 1).max().unwrap_or(0)];
            for (at, lodger) in (0..).zip(&self.all) {
                self.seats(lodger)
                    .iter()
                    .for_each(|seat| by_node[seat.node as usize].push((at, seat.take.room)));
            }
            by_node
        });
        by_node.get(node as usize).into_iter().flatten().map(|&(at, room)| (&self.all[at as usize], room))
    }
}

impl<'c> Board<'c> {
    /// Books one record that holds room.
    pub(super) fn lodge(&mut self, job: usize, component: &'c Component, run: &Run) {
        let cluster = self.cluster;
        let partition_index = component.partitions.first().and_then(|name| cluster.partition_index(name));
        let partition = partition_index.map(|at| &cluster.partitions[at]);
        let reservation = component.reservation.as_ref().and_then(|name| cluster.reservation_index(name));
        let in_cores = reservation.is_some_and(|own| cluster.reservations[own].confines_to_cores());
        let uses_cpus = !in_cores && component.state != JobState::Suspended;
        let weight =
            if uses_cpus { self.inventory.cpu_weight(partition, component.request.sharing) } else { 0 };
        let mut seats = std::mem::take(&mut self.lodgers.seats);
        let first = seats.len();
        for share in &run.allocation {
            let seat = |node| Seat { node, take: self.inventory.class(node).take(&share.each, weight) };
            seats.extend(share.nodes.iter().map(seat));
        }
        let overrun =
            partition.and_then(|own| own.over_time_limit).unwrap_or(cluster.settings.over_time_limit);
        let span = self.until(self.expected_end(component, run, time_limit(component, partition), overrun));
        let end = span.end;
        let guest = Guest {
            user: &cluster.jobs[job].user,
            partition: partition_index.map_or(usize::MAX, usize::from),
            reservation: reservation.map(usize::from),
            alone: component.request.sharing == Sharing::SameUser
                || partition.is_some_and(|own| own.exclusive_user),
            sharing: component.request.sharing,
        };
        if component.state != JobState::Completing {
            self.pools.hold_for_running(&cluster.jobs[job], component, partition, run, span.clone());
        }
        let stay = self.book(
            Stay { who: Who::Running(cluster.jobs[job].id), span, guest: Some(guest) },
            &seats[first..],
        );
        let doomed = run.preempt_time.is_some();
        let held = first..seats.len();
        self.lodgers.all.push(Lodger {
            job,
            end,
            own_end: end,
            doomed,
            stake: OnceCell::new(),
            preempted_by_slurm: doomed,
            seats: held,
            stay,
        });
        self.lodgers.seats = seats;
    }

    fn expected_end(&self, component: &Component, run: &Run, limit: Seconds, overrun: Seconds) -> Time {
        let (now, kill_wait) = (self.grid.now, self.cluster.settings.kill_wait);
        match component.state {
            JobState::Completing => now,
            // Its clock has stopped, so all that is known is that it has at most its limit left.
            JobState::Suspended => now + limit,
            _ if run.preempt_time.is_some() => run.end + kill_wait,
            _ if run.end > now => run.end,
            _ if overrun >= NEVER => now + limit,
            _ => run.end + overrun + kill_wait,
        }
    }

    /// Expects the job to be gone once the eviction's grace and `KillWait` are over.
    pub fn doom(&mut self, job: usize, eviction: &Eviction) {
        let killed = eviction.signalled_at.unwrap_or(self.grid.now) + eviction.grace;
        let gone = self.until(killed + self.cluster.settings.kill_wait).end;
        for at in self.lodgers.places(job) {
            self.lodgers.all[at].doomed = true;
            self.move_end(at, gone.min(self.lodgers.all[at].own_end));
        }
    }

    /// Undoes `doom`.
    pub fn spare(&mut self, job: usize) {
        for at in self.lodgers.places(job) {
            self.lodgers.all[at].doomed = self.lodgers.all[at].preempted_by_slurm;
            self.move_end(at, self.lodgers.all[at].own_end);
        }
    }

    fn move_end(&mut self, at: usize, end: Time) {
        let lodger = &self.lodgers.all[at];
        self.views.move_end(&self.inventory, lodger.job, lodger.end, end, self.lodgers.seats(lodger));
        self.tenants.set_end(lodger.stay, end);
        self.lodgers.all[at].end = end;
        self.note_release(end);
    }
}
