//! One pass through the queue: start, preempt, or reserve.

use std::cmp::Reverse;

use super::state::{Event, PlayState, Queued};
use crate::estimate::need::{Alternative, IDLE, add, covers, times_within};
use crate::model::{NEVER, Time};

/// In each partition, at most this many jobs get a backfill reservation.
const MOST_RESERVATIONS: u32 = 12;
/// In each partition, a pass ends after this many jobs that cannot start.
pub const MOST_TESTS: u32 = 200;

/// The jobs that have a backfill reservation in this pass. The profile is made only when some later job
/// might start, which is rare on a full cluster.
#[derive(Default)]
struct Reserved {
    jobs: Vec<usize>,
    /// How many of them the profile has, if there is one.
    booked: Option<usize>,
}

impl PlayState<'_> {
    pub fn pass(&mut self) {
        let (site, backfill) = (self.site, &self.site.cluster.settings.backfill);
        let depth = backfill.job_part_count_reserve.unwrap_or(u32::MAX).min(MOST_RESERVATIONS);
        let most_tests = backfill.max_job_part.unwrap_or(u32::MAX).min(MOST_TESTS);
        let mut queue = std::mem::take(&mut self.queue);
        queue.sort();
        self.work += 10 + queue.len() as u64 / 2;
        let (mut reserved, mut left_waiting) =
            (Reserved::default(), vec![0; site.cluster.partitions.len() + 1]);
        queue.retain(|&Queued { job, partition, .. }| {
            let ahead = &mut left_waiting[partition];
            if *ahead >= most_tests || (*ahead > 0 && !backfill.enabled) {
                return true;
            }
            let (need, mut is_admitted) = (self.jobs[job].need, false);
            let (rank, start) = (&site.ranks[need.rank], self.now.max(self.jobs[job].eligible));
            for (at, alternative) in need.alternatives.iter().enumerate() {
                self.work += 2;
                if start > *alternative.starts.end() || !self.has_quota(alternative) {
                    continue;
                }
                is_admitted = true;
                let may_preempt = *ahead == 0 && !rank.preempts.is_empty();
                if start >= *alternative.starts.start()
                    && (self.try_start(job, at, start, &mut reserved)
                        || (may_preempt && self.try_preempt(job, at, start, &mut reserved)))
                {
                    return false;
                }
            }
            if is_admitted && *ahead < depth && rank.gets_reservations {
                reserved.jobs.push(job);
            }
            *ahead += u32::from(is_admitted);
            true
        });
        self.queue = queue;
    }

    pub fn has_quota(&self, alternative: &Alternative) -> bool {
        alternative.claims.iter().all(|claim| {
            let used = self.quota_use.get(claim.quota).copied().unwrap_or(0);
            claim.capacity.is_none_or(|capacity| used + claim.amount <= capacity)
        })
    }

    /// Whether the pools have enough in sum.
    fn may_fit(&self, alternative: &Alternative) -> bool {
        if let Some((choice, nodes)) = alternative.only_choice() {
            return covers(&self.pools[choice.pool].free, &choice.each, nodes);
        }
        alternative.components.iter().all(|component| {
            let choices = component.choices.iter();
            let counts = choices.map(|it| times_within(&self.pools[it.pool].free, &it.each, component.nodes));
            counts.sum::<i64>() >= component.nodes
        })
    }

    fn try_start(&mut self, job: usize, at: usize, start: Time, reserved: &mut Reserved) -> bool {
        let alternative = &self.jobs[job].need.alternatives[at];
        if !self.may_fit(alternative) {
            return false;
        }
        let minds_profile = !reserved.jobs.is_empty();
        if minds_profile && !self.book_while_room_is_left(alternative, start, reserved) {
            return false;
        }
        let (first, end) = (self.holds.len(), start + alternative.limit);
        if !self.place(alternative, start, minds_profile) {
            return false;
        }
        for hold in self.holds[first..].iter().filter(|_| minds_profile) {
            self.profile.take(hold.pool, &hold.amounts, self.now..end);
            let node = hold.node.map(|place| &mut self.pools[hold.pool].shared[place]);
            if let Some(node) = node.filter(|node| node.busy_until < end) {
                self.profile.take(
                    hold.pool,
                    &[0, 0, 0, 1],
                    std::mem::replace(&mut node.busy_until, end)..end,
                );
            }
        }
        self.start(job, at, start, first);
        true
    }

    /// Adds the reservations to the profile. Returns false as soon as it is plain that they leave no room.
    fn book_while_room_is_left(
        &mut self,
        alternative: &Alternative,
        start: Time,
        reserved: &mut Reserved,
    ) -> bool {
        let booked = reserved.booked.get_or_insert_with(|| {
            self.make_profile();
            0
        });
        let (window, end) = (self.site.cluster.settings.backfill.window, start + alternative.limit);
        loop {
            if let Some((choice, nodes)) = alternative.only_choice()
                && self.profile.first_shortage(choice.pool, &choice.each, nodes, 0, end).is_some()
            {
                return false;
            }
            let Some(&earlier) = reserved.jobs.get(*booked) else { return true };
            self.profile.reserve(self.site, &self.jobs[earlier].need.alternatives, window);
            *booked += 1;
        }
    }

    /// Takes nodes for every component, or none.
    pub fn place(&mut self, alternative: &Alternative, start: Time, minds_profile: bool) -> bool {
        let (first, end) = (self.holds.len(), start + alternative.limit);
        let fits = alternative.components.iter().all(|component| {
            let mut left = component.nodes;
            for choice in &component.choices {
                if left == 0 || !self.site.pools[choice.pool].is_open(component, start..end) {
                    continue;
                }
                let (mut room, mut busy_until) = (self.pools[choice.pool].free, Time::MIN);
                if minds_profile {
                    (room, busy_until) = self.profile.least(choice.pool, 0, end);
                    let own = self.holds[first..].iter().filter(|hold| hold.pool == choice.pool);
                    own.for_each(|hold| add(&mut room, &hold.amounts, -1));
                }
                let (wanted, pool) = (times_within(&room, &choice.each, left), &mut self.pools[choice.pool]);
                if wanted > 0 {
                    self.work += if choice.each[IDLE] > 0 { 1 } else { pool.shared.len() as u64 / 4 };
                    left -= pool.take_some(choice, wanted, room[IDLE], busy_until, &mut self.holds);
                }
            }
            left == 0
        });
        if !fits {
            self.give_back_from(first);
        }
        fits
    }

    fn give_back_from(&mut self, first: usize) {
        self.holds.drain(first..).for_each(|hold| self.pools[hold.pool].give_back(&hold));
    }

    fn forget_ended(&mut self) {
        self.work += self.running.len() as u64;
        self.running
            .retain(|&(_, job, start)| self.jobs[job].run.as_ref().is_some_and(|run| run.start == start));
    }

    pub fn make_profile(&mut self) {
        self.forget_ended();
        self.running.sort();
        let holds_of = |job: usize| self.jobs[job].run.as_ref().map_or(0..0, |run| run.holds.clone());
        for &(end, job, _) in &self.running {
            for at in holds_of(job) {
                let hold = &self.holds[at];
                if let Some(node) = hold.node.map(|place| &mut self.pools[hold.pool].shared[place]) {
                    (node.busy_until, node.last_hold) = (end, at);
                }
                self.work += 2;
            }
        }
        self.profile.begin(self.now, self.pools.iter().map(|pool| pool.free), self.precision);
        for &(end, job, _) in self.running.iter().take_while(|(end, ..)| *end < NEVER) {
            let free = self.profile.last_step(end);
            for at in holds_of(job) {
                let hold = &self.holds[at];
                add(&mut free[hold.pool], &hold.amounts, 1);
                let empties =
                    hold.node.is_some_and(|place| self.pools[hold.pool].shared[place].last_hold == at);
                free[hold.pool][IDLE] += i64::from(empties);
            }
        }
        for span in self.site.demands.reserved.iter().flat_map(|spans| {
            spans.iter().filter(|span| span.end > self.now).take(MOST_RESERVATIONS as usize)
        }) {
            self.profile.step_at(span.start);
            self.profile.step_at(span.end);
        }
    }

    /// Takes the youngest preemptible jobs off their nodes until the job fits. Those for which there is
    /// still room somewhere run on, which stands for a better choice of victims.
    fn try_preempt(&mut self, job: usize, at: usize, start: Time, reserved: &mut Reserved) -> bool {
        let (site, need) = (self.site, self.jobs[job].need);
        let alternative = &need.alternatives[at];
        self.forget_ended();
        let is_useful =
            |pool| alternative.components.iter().flat_map(|it| &it.choices).any(|it| it.pool == pool);
        let candidates = self.running.iter().filter_map(|&(end, other, began)| {
            let (rank, run) = (self.jobs[other].need.rank, self.jobs[other].run.clone()?);
            let may = site.ranks[need.rank].preempts[rank] && began + site.ranks[rank].exempt_time <= start;
            let helps =
                || end < NEVER && self.holds[run.holds.clone()].iter().any(|hold| is_useful(hold.pool));
            (may && helps()).then_some((other, run))
        });
        let mut candidates: Vec<_> = candidates.collect();
        if candidates.is_empty() {
            return false;
        }
        candidates.sort_by_key(|(_, run)| Reverse(run.start));
        let (before, first) = (self.pools.clone(), self.holds.len());
        self.work += before.iter().map(|pool| pool.shared.len() as u64).sum::<u64>();
        let Some(last) = (0..candidates.len()).position(|next| {
            self.holds[candidates[next].1.holds.clone()]
                .iter()
                .for_each(|it| self.pools[it.pool].give_back(it));
            let is_worth_a_try = (next + 1).is_power_of_two() || next + 1 == candidates.len();
            is_worth_a_try && self.may_fit(alternative) && self.place(alternative, start, false)
        }) else {
            self.pools = before;
            return false;
        };
        let (own, mut grace) = (self.holds.split_off(first), 0);
        for (victim, mut run) in candidates.drain(..=last).rev() {
            let first = self.holds.len();
            let runs_on = run.holds.clone().all(|at| {
                let hold = self.holds[at];
                self.work += self.pools[hold.pool].shared.len() as u64 / 4;
                self.pools[hold.pool].take_like(&hold, &mut self.holds)
            });
            if !runs_on {
                self.give_back_from(first);
            }
            run.holds = first..self.holds.len();
            let (end, alternative, victims_need) = (run.end, run.alternative, self.jobs[victim].need);
            self.jobs[victim].run = Some(run);
            let rank = &site.ranks[victims_need.rank];
            if runs_on {
                continue;
            } else if rank.is_requeued && !victims_need.alternatives[alternative].components.is_empty() {
                self.jobs[victim].run = None;
                self.charge(victim, alternative, -1);
                let again = start + rank.grace + site.cluster.settings.requeue_delay;
                self.jobs[victim].eligible = again;
                self.events.push(Reverse((again, Event::Eligible(victim))));
            } else {
                self.jobs[victim].run.iter_mut().for_each(|run| run.end = start);
                self.end(victim, start);
            }
            grace = grace.max(rank.grace.min(end - start));
        }
        let first = self.holds.len();
        self.holds.extend(own);
        self.start(job, at, start + grace, first);
        reserved.booked = None;
        true
    }
}
