//! The decision about one job: start now, preempt, wait, or none of these.

use super::backfill::{Backfill, OptionPrey, Proposal};
use super::board::{Board, Booking, Quest, Statement, Who};
use super::commitments::Books;
use super::demand::Part;
use super::options::{JobOption, claims_of};
use super::prey::PreyFinder;
use super::victims::{self, Choice};
use crate::model::{Obstacle, PreemptionBlocker, Seconds, State, Stop, Time, Why};

/// A job whose begin time is no further ahead than this may commit.
const COMMIT_AHEAD: Seconds = 30;

pub enum Decision<'c> {
    Book(Statement<'c>, State, Why),
    Leave(State, Why),
}

/// What is known about a job before any search.
#[derive(Clone)]
pub struct Terms {
    pub not_before: Time,
    /// Why `not_before` is later than now.
    pub cause: Option<Obstacle>,
    /// The option by which it starts now or not at all.
    pub no_slot: Option<&'static str>,
}

pub struct Decider<'a, 'm, 'c> {
    pub search: Backfill<'a, 'm, 'c>,
    pub books: &'a Books<'a>,
    pub options: &'a [JobOption<'a, 'c>],
    pub terms: Terms,
}

impl<'c> Decider<'_, '_, 'c> {
    pub fn decide(mut self, finder: &mut PreyFinder<'c>) -> Result<Decision<'c>, Stop> {
        let grid = self.search.board.grid;
        let (from, last) =
            (self.terms.not_before, if self.terms.no_slot.is_some() { grid.now } else { grid.horizon });
        let prey = self.prey(finder);
        let free =
            self.search.on_free_room(self.options, from..=if prey.is_empty() { last } else { grid.now })?;
        if prey.is_empty() || free.is_some() {
            return Ok(self.conclude(free, None, false));
        }
        let mut blocker =
            self.books.blocker(self.search.board, self.search.job, self.search.id, self.options);
        let is_due = from == grid.now
            || (self.terms.cause == Some(Obstacle::BeginTime) && from <= grid.now + COMMIT_AHEAD);
        if blocker.is_none() && is_due {
            match self.commit(&prey)? {
                Ok(decision) => return Ok(decision),
                Err(held_back) => blocker = held_back,
            }
        }
        self.wait(&prey, blocker, last)
    }

    /// One list for each option, or none if no option has prey.
    fn prey(&mut self, finder: &mut PreyFinder<'c>) -> Vec<OptionPrey> {
        let (board, policy) = (&*self.search.board, self.books.policy);
        let mut all = Vec::new();
        for (at, option) in self.options.iter().enumerate() {
            for (place, part) in option.parts.iter().enumerate() {
                let Some(prey) = finder.of(board, policy, part) else { continue };
                all.resize(self.options.len(), OptionPrey::new());
                all[at].resize(option.parts.len(), None);
                all[at][place] = Some(prey);
            }
        }
        all
    }

    /// Preempts now if that works; else says what holds it back, if anything but room does.
    fn commit(
        &mut self,
        prey: &[OptionPrey],
    ) -> Result<Result<Decision<'c>, Option<PreemptionBlocker>>, Stop> {
        let (settings, now) = (&self.search.board.cluster.settings, self.search.board.grid.now);
        let timeout = settings.backfill.sticky_timeout;
        let in_time = |grace| timeout == 0 || grace + settings.kill_wait <= timeout;
        let Some((option, choice)) = self.least_harm(prey, &in_time)? else {
            let too_slow = self.least_harm(prey, &|grace| !in_time(grace))?;
            let blocker = |(_, choice): (_, Choice)| PreemptionBlocker::GraceTooLong {
                needed: choice.clear_at - now,
                timeout,
            };
            return Ok(Err(too_slow.map(blocker)));
        };
        if choice.victims.is_empty() {
            return Ok(Err(None));
        }
        if choice.harm.level.is_some()
            && let free @ Some(_) = self.on_free_room_by(now + choice.grace)?
        {
            return Ok(Ok(self.conclude(free, Some(PreemptionBlocker::EndsSoonAnyway), false)));
        }
        Ok(self.preempt(option, choice))
    }

    /// A start without preemption by `last`, which may lie off the grid, or else as early as is allowed.
    fn on_free_room_by(&mut self, last: Time) -> Result<Option<Proposal<'c>>, Stop> {
        let (from, last) = (self.terms.not_before, last.max(self.terms.not_before));
        match self.search.on_free_room(self.options, from..=last)? {
            None if last > from => self.search.on_free_room(self.options, last..=last),
            sooner => Ok(sooner),
        }
    }

    fn least_harm(
        &mut self,
        prey: &[OptionPrey],
        graces: &dyn Fn(Seconds) -> bool,
    ) -> Result<Option<(usize, Choice)>, Stop> {
        let Backfill { board, meter, .. } = &mut self.search;
        let now = board.grid.now;
        let mut best: Option<(usize, Choice)> = None;
        for (at, (option, prey)) in self.options.iter().zip(prey).enumerate() {
            let extra = self.terms.not_before - now;
            let quest =
                Quest { parts: &option.parts, prey, claims: &option.claims, extra, starts: now..=now };
            let Some(choice) = victims::choose(board, &quest, graces, meter)? else { continue };
            let ends_in_time = |part: &&Part| {
                part.component.deadline.is_none_or(|deadline| choice.clear_at + part.duration <= deadline)
            };
            if option.parts.iter().all(ends_in_time)
                && best.as_ref().is_none_or(|(_, best)| choice.harm < best.harm)
            {
                best = Some((at, choice));
            }
        }
        Ok(best)
    }

    fn preempt(&mut self, option: usize, choice: Choice) -> Result<Decision<'c>, Option<PreemptionBlocker>> {
        let Backfill { board, job, id, .. } = &mut self.search;
        let (parts, now) = (&self.options[option].parts, board.grid.now);
        let bookings = Booking::all(parts, choice.seats);
        let (claims, broken) = claims_of(board, job, parts, &bookings);
        let victims = self.books.evictions_for(board, job, *id, &choice.victims);
        let (who, start) = (Who::Fence(*id), choice.clear_at.max(self.terms.not_before));
        let statement =
            Statement { who, held_from: now, start, bookings, claims, victims, optimal: choice.optimal };
        if broken.is_some()
            || board.pools.delay(&statement.claims, now, start - now + statement.duration()).is_some()
        {
            return Err(None);
        }
        let nodes = statement.seats().count() as u64;
        if let cap @ Some(_) = self.books.exceeded_cap(job, *id, &statement.victims, nodes) {
            return Err(cap);
        }
        let why = Why::Victims { left: statement.victims.len() };
        Ok(Decision::Book(statement, State::Preempting, why))
    }

    /// Plans it at the earliest moment at which it could preempt, unless free room comes as soon.
    fn wait(
        &mut self,
        prey: &[OptionPrey],
        blocker: Option<PreemptionBlocker>,
        last: Time,
    ) -> Result<Decision<'c>, Stop> {
        let (grid, from) = (self.search.board.grid, self.terms.not_before);
        let may_preempt_from = match &blocker {
            None => grid.round_up(grid.now + 1).max(from),
            Some(PreemptionBlocker::BackingOff(Some(until))) => from.max(*until),
            // Slurm preempts for it unaided.
            Some(
                PreemptionBlocker::Paused | PreemptionBlocker::OutOfScope | PreemptionBlocker::StaleSnapshot,
            ) => from,
            Some(_) => Time::MAX,
        };
        let over_prey = self.search.over_prey(self.options, prey, may_preempt_from..=last)?;
        let as_soon = over_prey.as_ref().map_or(last, |proposal| proposal.statement.start.min(last));
        let free = self.search.on_free_room(self.options, from..=as_soon)?;
        let will_preempt = free.is_none() && over_prey.is_some();
        let proposal = free.or(over_prey);
        let sooner = from..=proposal.as_ref().map_or(last, |proposal| proposal.statement.start - 1);
        let matters = blocker.is_some() && self.search.over_prey(self.options, prey, sooner)?.is_some();
        Ok(self.conclude(proposal, blocker.filter(|_| matters), will_preempt))
    }

    fn conclude(
        &mut self,
        proposal: Option<Proposal<'c>>,
        blocker: Option<PreemptionBlocker>,
        will_preempt: bool,
    ) -> Decision<'c> {
        let Some(Proposal { mut statement, obstacle }) = proposal else { return self.give_up(blocker) };
        let Backfill { board, job, id, .. } = &mut self.search;
        if statement.start == board.grid.now {
            if self.books.policy.starving.contains(id)
                && self.books.may_fence(board, job, *id, self.options, &statement)
            {
                statement.who = Who::Fence(*id);
            }
            return Decision::Book(statement, State::Start, Why::FitsNow);
        }
        let on_time = self.terms.cause.take().filter(|_| statement.held_from == self.terms.not_before);
        let obstacle = obstacle.or(on_time).unwrap_or_else(|| last_to_leave(board, &statement));
        Decision::Book(statement, State::Planned, Why::Waits { obstacle, will_preempt, blocker })
    }

    fn give_up(&mut self, blocker: Option<PreemptionBlocker>) -> Decision<'c> {
        let (horizon, terms) = (self.search.board.grid.horizon, &mut self.terms);
        let mut parts = self.options.iter().flat_map(|option| &option.parts);
        let missed = parts
            .clone()
            .find_map(|part| part.component.deadline.filter(|end| end - part.duration <= horizon));
        let own_reservation = parts
            .find_map(|part| part.guest.reservation)
            .map(|at| &self.search.board.cluster.reservations[at]);
        if let Some(why) = self
            .search
            .broken_limit
            .take()
            .or(missed.filter(|_| terms.no_slot.is_none()).map(Why::MissesDeadline))
        {
            return Decision::Leave(State::Blocked, why);
        }
        let why = if let Some(cause) = terms.cause.take().filter(|_| terms.not_before > horizon) {
            Why::NotBefore(cause, terms.not_before)
        } else if let Some(own) = own_reservation.filter(|own| own.start > horizon && !own.flags.flex) {
            Why::NotBefore(Obstacle::OwnReservation(own.name.clone()), own.start)
        } else {
            blocker
                .map(Why::PreemptionBlocked)
                .or(terms.no_slot.map(Why::NoReserve))
                .unwrap_or(Why::BeyondWindow)
        };
        Decision::Leave(State::Deferred, why)
    }
}

/// What leaves the statement's nodes last before it takes them.
fn last_to_leave(board: &Board, statement: &Statement) -> Obstacle {
    let start = statement.held_from;
    let mut latest: Option<(Time, Who)> = None;
    for seat in statement.seats() {
        for (stay, _) in board.tenants.on(seat.node).filter(|(stay, _)| stay.span.end <= start) {
            if latest.is_none_or(|(end, _)| stay.span.end >= end) {
                latest = Some((stay.span.end, stay.who));
            }
        }
        if latest.is_some_and(|(end, _)| board.grid.round_up(end) >= start) {
            break;
        }
    }
    latest.map_or(Obstacle::Preemption, |(_, who)| who.obstacle(board.cluster))
}
