//! The decision about one job: start now, preempt, reserve a later start, or skip it.

use std::collections::BTreeSet;

use super::commitments::LedgerUpdate;
use super::preempt::{PreempteeCache, VictimSet, When, choose_victims, shield};
use super::request::Alternative;
use super::search::{JobPreemptees, ProposedStart, StartQuery, StartSearch};
use super::state::{Booking, ClusterState, ComponentAlloc, Holder, JobBooking};
use super::timeline::TimeGrid;
use crate::model::preempt_rules::Preemptor;
use crate::model::{Obstacle, PreemptionBlocker, Seconds, State, Stop, Time, Why};

/// A job may preempt this long before its begin time.
pub const COMMIT_AHEAD: Seconds = 30;

/// What a cycle does with one job, with the state and the reason that the plan shows for it.
pub enum Decision<'c> {
    Schedule(JobBooking<'c>, State, Why),
    Skip(State, Why),
}

/// What is known about a job's start before any search.
#[derive(Clone)]
pub struct StartBounds {
    pub not_before: Time,
    /// Why `not_before` is later than now.
    pub cause: Option<Obstacle>,
    /// The setting that denies the job a backfill reservation, so that it starts now or is skipped.
    pub no_reserve: Option<&'static str>,
}

/// The result of trying to preempt now.
enum PreemptOutcome<'c> {
    Decided(Decision<'c>),
    /// Some victims would do, but a rule forbids preempting them.
    Blocked(PreemptionBlocker),
    NoFit,
}

/// How a job gets its nodes at a later start.
#[derive(Clone, Copy, PartialEq)]
enum Means {
    FreeResources,
    Preemption,
}

/// Makes the decision about one job. It only reads the state and the ledger.
pub struct Decider<'a, 'b, 'c> {
    pub search: StartSearch<'a, 'b, 'c>,
    pub preemptees: &'a mut PreempteeCache<'c>,
    pub update: &'a LedgerUpdate<'a>,
    pub bounds: StartBounds,
    /// Slurm's words, if it has refused nodes that the search may choose.
    pub refusal: Option<&'a str>,
}

impl<'c> Decider<'_, '_, 'c> {
    pub fn decide(mut self) -> Result<Decision<'c>, Stop> {
        let (TimeGrid { now, horizon, .. }, from) = (self.search.state.grid, self.bounds.not_before);
        let last = if self.bounds.no_reserve.is_some() { now } else { horizon };
        let preemptees = self.find_preemptees(When::Later);
        let free = self.search.without_preemption(from..=if preemptees.is_empty() { last } else { now })?;
        if preemptees.is_empty() || free.is_some() {
            let blocker = self.shielded(free.as_ref())?;
            return Ok(self.conclude(free, Means::FreeResources, blocker));
        }
        let StartSearch { caches, id, job_alts, .. } = &mut self.search;
        let mut blocker = self.update.blocker(&mut caches.quotas, *id, job_alts);
        blocker = blocker.or_else(|| Some(PreemptionBlocker::Refused(self.refusal?.to_owned())));
        blocker = blocker.or_else(|| self.update.too_many_commitments(job_alts[0].alts[0].job));
        let begins_soon = self.bounds.cause == Some(Obstacle::BeginTime)
            && from <= now + COMMIT_AHEAD
            && !job_alts[0].alts[0].job.has_dependency();
        if blocker.is_none() && (from == now || begins_soon) {
            match self.try_preempt_now()? {
                PreemptOutcome::Decided(decision) => return Ok(decision),
                PreemptOutcome::Blocked(why) => blocker = Some(why),
                PreemptOutcome::NoFit => {}
            }
        }
        self.reserve_later(&preemptees, blocker, last)
    }

    /// The preemptees of each alternative of the job. Empty if no alternative has any.
    fn find_preemptees(&mut self, when: When) -> Vec<JobPreemptees> {
        let mut all = Vec::new();
        for (at, job_alt) in self.search.job_alts.iter().enumerate() {
            for (offset, alt) in job_alt.alts.iter().enumerate() {
                let Some(found) = self.preemptees.at(self.search.state, self.update.policy, alt, when) else {
                    continue;
                };
                all.resize(self.search.job_alts.len(), JobPreemptees::new());
                all[at].resize(job_alt.alts.len(), None);
                all[at][offset] = Some(found);
            }
        }
        all
    }

    fn try_preempt_now(&mut self) -> Result<PreemptOutcome<'c>, Stop> {
        let preemptees = &self.find_preemptees(When::Now);
        let (settings, now) = (&self.search.state.cluster.settings, self.search.state.grid.now);
        let timeout = settings.backfill.sticky_timeout;
        let in_time = |grace| timeout == 0 || grace + settings.kill_wait <= timeout;
        let Some((at, set)) = self.least_harm(preemptees, &in_time)? else {
            let too_slow = self.least_harm(preemptees, &|grace| !in_time(grace))?;
            return Ok(too_slow.map_or(PreemptOutcome::NoFit, |(_, set)| {
                PreemptOutcome::Blocked(PreemptionBlocker::GraceTooLong {
                    needed: set.clear_at - now,
                    timeout,
                })
            }));
        };
        if set.victims.is_empty() {
            return Ok(PreemptOutcome::NoFit);
        }
        // Preempting gains nothing if other jobs end by themselves within the victims' grace time.
        if set.harm.level.is_some()
            && let free @ Some(_) = self.without_preemption_by(now + set.grace)?
        {
            let blocker = Some(PreemptionBlocker::EndsSoonAnyway);
            return Ok(PreemptOutcome::Decided(self.conclude(free, Means::FreeResources, blocker)));
        }
        if let Some((at, patient)) = self.with_patience(&set, &in_time)?
            && let decided @ PreemptOutcome::Decided(_) =
                self.preempt(&self.search.job_alts[at].alts, patient)
        {
            return Ok(decided);
        }
        Ok(self.preempt(&self.search.job_alts[at].alts, set))
    }

    /// Fewer victims than `at_once`, as few as the policy's patience allows, after the shortest wait.
    fn with_patience(
        &mut self,
        at_once: &VictimSet,
        allows_grace: &dyn Fn(Seconds) -> bool,
    ) -> Result<Option<(usize, VictimSet)>, Stop> {
        let (state, patience) = (self.search.state, self.update.policy.patience);
        if patience == 0 || at_once.harm.level.is_none() {
            return Ok(None);
        }
        let waits = state.running.records.iter().map(|record| record.end - state.grid.now);
        let waits = Vec::from_iter(BTreeSet::from_iter(waits.filter(|&wait| wait <= patience)));
        let (mut best, mut left) = (None::<(usize, VictimSet)>, &waits[..]);
        // The longest wait shows how few victims there can be. Bisection then finds the shortest that is as good.
        let mut next = waits.len().saturating_sub(1);
        while let Some(&wait) = left.get(next) {
            let preemptees = self.find_preemptees(When::WithPatience(wait));
            let is_as_good = |set: &VictimSet| {
                set.victims.len() < at_once.victims.len()
                    && set.harm < at_once.harm
                    && best.as_ref().is_none_or(|(_, best)| set.victims.len() <= best.victims.len())
            };
            left = match self.least_harm(&preemptees, allows_grace)? {
                Some((_, set)) if !is_as_good(&set) => &left[next + 1..],
                // After so long a wait, the job may no longer fit before a reservation.
                found => {
                    best = found.or(best);
                    &left[..next]
                }
            };
            next = left.len() / 2;
        }
        Ok(best)
    }

    /// A start without preemption by `last`, which may lie off the grid, or at `not_before` if that is later.
    fn without_preemption_by(&mut self, last: Time) -> Result<Option<ProposedStart<'c>>, Stop> {
        let (from, last) = (self.bounds.not_before, last.max(self.bounds.not_before));
        match self.search.without_preemption(from..=last)? {
            None if last > from => self.search.without_preemption(last..=last),
            sooner => Ok(sooner),
        }
    }

    /// The position of the alternative that does the least harm, and its victims.
    fn least_harm(
        &mut self,
        preemptees: &[JobPreemptees],
        allows_grace: &dyn Fn(Seconds) -> bool,
    ) -> Result<Option<(usize, VictimSet)>, Stop> {
        let StartSearch { state, caches, budget, job_alts, .. } = &mut self.search;
        let (now, duration_offset) = (state.grid.now, self.bounds.not_before - state.grid.now);
        let mut best: Option<(usize, VictimSet)> = None;
        for (at, (job_alt, preemptees)) in job_alts.iter().zip(preemptees).enumerate() {
            let (policy, leader) = (self.update.policy, job_alt.alts[0]);
            let mut query = StartQuery {
                preemptees,
                duration_offset: preemptees
                    .iter()
                    .flatten()
                    .map(|it| it.patience)
                    .fold(duration_offset, Seconds::max),
                start_delay: policy.start_delay,
                shares_fences: policy.lets_share(leader.job, leader.geometry.min_nodes as usize),
                ..StartQuery::of(job_alt, now..=now)
            };
            let mut found = choose_victims(state, caches, self.preemptees, &query, allows_grace, budget)?;
            // A job that turns out to need several nodes must have them to itself.
            let spreads_over_a_fence = |set: &VictimSet| {
                set.assignments[0].len() > 1
                    && set.assignments[0].iter().any(|on| state.fenced.contains(on.node))
            };
            if query.shares_fences && found.as_ref().is_some_and(spreads_over_a_fence) {
                query.shares_fences = false;
                found = choose_victims(state, caches, self.preemptees, &query, allows_grace, budget)?;
            }
            let Some(set) = found else { continue };
            let in_time = |alt: &&Alternative| {
                alt.component.deadline.is_none_or(|end| set.clear_at + alt.duration <= end)
            };
            if job_alt.alts.iter().all(in_time) && best.as_ref().is_none_or(|(_, best)| set.harm < best.harm)
            {
                best = Some((at, set));
            }
        }
        Ok(best)
    }

    /// Turns the victims into a decision, unless a quota or a cap of the policy forbids it.
    fn preempt(&mut self, alts: &[&Alternative<'c>], set: VictimSet) -> PreemptOutcome<'c> {
        let StartSearch { state, id, .. } = self.search;
        let (job, now) = (alts[0].job, state.grid.now);
        let (claims, broken) = self.search.caches.quotas.claims_of(&state.classes, alts, &set.assignments);
        let components = ComponentAlloc::all(alts, set.assignments);
        let victims = self.update.evictions_for(state, job, id, &set.victims);
        let start = set.clear_at.max(self.bounds.not_before) + self.update.policy.start_delay;
        let (holder, optimal) = (Holder::Committed(id), set.optimal);
        let job_booking = JobBooking { holder, held_from: now, start, components, claims, victims, optimal };
        let held_for = start - now + job_booking.duration();
        if broken.is_some() || state.quota_usage.delay(&job_booking.claims, now, held_for).is_some() {
            return PreemptOutcome::NoFit;
        }
        let runs_out = state.quota_usage.runs_out(&job_booking.claims, now);
        if let Some(limit) = runs_out.and_then(|claim| self.search.caches.quotas.limit_of(claim)) {
            return PreemptOutcome::Blocked(PreemptionBlocker::NearLimit(limit));
        }
        let nodes = job_booking.assignments().count() as u64;
        if let Some(cap) = self.update.exceeded_cap(job, id, &job_booking.victims, nodes) {
            return PreemptOutcome::Blocked(cap);
        }
        let why = Why::Victims { left: job_booking.victims.len() };
        PreemptOutcome::Decided(Decision::Schedule(job_booking, State::Preempting, why))
    }

    /// Plans the job at the first time at which it could preempt, unless resources come free as soon.
    fn reserve_later(
        &mut self,
        preemptees: &[JobPreemptees],
        blocker: Option<PreemptionBlocker>,
        last: Time,
    ) -> Result<Decision<'c>, Stop> {
        use PreemptionBlocker::{BackingOff, StaleSnapshot};
        let (grid, from) = (self.search.state.grid, self.bounds.not_before);
        let may_preempt_from = match &blocker {
            None => grid.round_up(grid.now + 1).max(from),
            Some(BackingOff(Some(until))) => from.max(*until),
            Some(blocker) if blocker.leaves_it_to_slurm() || *blocker == StaleSnapshot => from,
            Some(_) => Time::MAX,
        };
        let preempting = self.search.with_preemption(preemptees, may_preempt_from..=last)?;
        let as_soon = preempting.as_ref().map_or(last, |found| found.job_booking.start.min(last));
        let (found, means) = match self.search.without_preemption(from..=as_soon)? {
            None => (preempting, Means::Preemption),
            free => (free, Means::FreeResources),
        };
        // The blocker is reported only if the job would start sooner without it.
        let sooner = from..=found.as_ref().map_or(last, |found| found.job_booking.start - 1);
        let matters = blocker.is_some() && self.search.with_preemption(preemptees, sooner)?.is_some();
        let blocker = if matters { blocker } else { self.shielded(found.as_ref())? };
        Ok(self.conclude(found, means, blocker))
    }

    /// A job that it outranks but may not preempt, if without such jobs it would start now rather than at `found`.
    fn shielded(&mut self, found: Option<&ProposedStart>) -> Result<Option<PreemptionBlocker>, Stop> {
        let (state, policy) = (self.search.state, self.update.policy);
        let now = state.grid.now;
        if self.bounds.not_before > now || found.is_some_and(|found| found.job_booking.held_from == now) {
            return Ok(None);
        }
        let preemptees = self.find_preemptees(When::Unshielded);
        if preemptees.is_empty() {
            return Ok(None);
        }
        let Some(start) = self.search.with_preemption(&preemptees, now..=now)? else { return Ok(None) };
        let components = self.search.job_alts[0].alts[0].job.components.iter();
        Ok(components.zip(&start.job_booking.components).find_map(|(component, alloc)| {
            let partition = &state.cluster.partitions[alloc.sharing.partition];
            let preemptor = Preemptor::of(state.cluster, component, partition)?;
            alloc.assignments.iter().flat_map(|on| state.running.on(on.node)).find_map(|(record, _)| {
                let job = &state.cluster.jobs[record.job];
                Some(PreemptionBlocker::Shielded(job.id, shield(state, policy, preemptor, job)?))
            })
        }))
    }

    fn conclude(
        &mut self,
        found: Option<ProposedStart<'c>>,
        means: Means,
        blocker: Option<PreemptionBlocker>,
    ) -> Decision<'c> {
        let Some(ProposedStart { mut job_booking, obstacle }) = found else { return self.skip(blocker) };
        let StartSearch { state, id, job_alts, .. } = self.search;
        if job_booking.start == state.grid.now {
            // A job that fits but that Slurm keeps passing over gets its nodes fenced.
            if self.update.policy.starving.contains(&id)
                && self.refusal.is_none()
                && self.update.too_many_commitments(job_alts[0].alts[0].job).is_none()
                && self.update.may_fence(state, &mut self.search.caches.quotas, id, job_alts, &job_booking)
            {
                job_booking.holder = Holder::Committed(id);
            }
            return Decision::Schedule(job_booking, State::Start, Why::FitsNow);
        }
        let bound = self.bounds.cause.take().filter(|_| job_booking.held_from == self.bounds.not_before);
        let obstacle = obstacle.or(bound).unwrap_or_else(|| last_to_leave(state, &job_booking));
        let why = Why::Waits { obstacle, will_preempt: means == Means::Preemption, blocker };
        Decision::Schedule(job_booking, State::Planned, why)
    }

    /// Says why no start was found.
    fn skip(&mut self, blocker: Option<PreemptionBlocker>) -> Decision<'c> {
        let (horizon, bounds) = (self.search.state.grid.horizon, &mut self.bounds);
        let mut alts = self.search.job_alts.iter().flat_map(|job_alt| &job_alt.alts);
        let missed =
            alts.clone().find_map(|alt| alt.component.deadline.filter(|end| end - alt.duration <= horizon));
        let missed =
            missed.filter(|_| bounds.no_reserve.is_none() && blocker.is_none()).map(Why::MissesDeadline);
        if let Some(why) = self.search.broken_limit.take().or(missed) {
            return Decision::Skip(State::Blocked, why);
        }
        let reservation = alts.find_map(|alt| alt.reservation());
        let StartSearch { caches, job_alts, .. } = &self.search;
        let why = if let Some(why) = caches.quotas.license_held_elsewhere(&job_alts[0].claims) {
            why
        } else if let Some(cause) = bounds.cause.take().filter(|_| bounds.not_before > horizon) {
            Why::NotBefore(cause, bounds.not_before)
        } else if let Some(own) = reservation.filter(|own| own.start > horizon && !own.flags.flex) {
            Why::NotBefore(Obstacle::OwnReservation(own.name.clone()), own.start)
        } else {
            let no_reserve = bounds.no_reserve.map(Why::NoReserve);
            blocker.map(Why::PreemptionBlocked).or(no_reserve).unwrap_or(Why::BeyondWindow)
        };
        Decision::Skip(State::Deferred, why)
    }
}

/// The last holder to leave the booking's nodes before the booking takes them.
fn last_to_leave(state: &ClusterState, job_booking: &JobBooking) -> Obstacle {
    let start = job_booking.held_from;
    let mut latest: Option<&Booking> = None;
    for assignment in job_booking.assignments() {
        for (booking, _) in state.occupancy.on(assignment.node).filter(|(each, _)| each.span.end <= start) {
            if latest.is_none_or(|latest| booking.span.end >= latest.span.end) {
                latest = Some(booking);
            }
        }
        if latest.is_some_and(|latest| state.grid.round_up(latest.span.end) >= start) {
            break;
        }
    }
    latest.map_or(Obstacle::Preemption, |latest| latest.holder.obstacle(state.cluster))
}
