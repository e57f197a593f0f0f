//! A job's earliest start without naming any victim: on free room, or where it could later preempt.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::board::{Board, Booking, Found, Outlook, Quest, Statement, Who};
use super::meter::Meter;
use super::options::{JobOption, claims_of};
use super::prey::Prey;
use crate::model::preempt_rules;
use crate::model::{Job, JobId, Obstacle, Seconds, Stop, Time, Why};

/// For each part of an option, the jobs that it may preempt. Empty if there are none at all.
pub type OptionPrey = Vec<Option<Rc<Prey>>>;

pub struct Backfill<'a, 'm, 'c> {
    pub board: &'a mut Board<'c>,
    pub meter: &'a mut Meter<'m>,
    pub job: &'c Job,
    pub id: JobId,
    /// A limit that the job breaks with the nodes that it would get by its last option.
    pub broken_limit: Option<Why>,
}

pub struct Proposal<'c> {
    pub statement: Statement<'c>,
    /// What set the start, if neither nodes nor the earliest start asked for did.
    pub obstacle: Option<Obstacle>,
}

impl<'c> Backfill<'_, '_, 'c> {
    /// The earliest of `starts` on room that is free then. An earlier option wins a tie.
    pub fn on_free_room(
        &mut self,
        options: &[JobOption<'_, 'c>],
        starts: RangeInclusive<Time>,
    ) -> Result<Option<Proposal<'c>>, Stop> {
        let mut best: Option<Proposal> = None;
        for option in options {
            let last = best.as_ref().map_or(*starts.end(), |best| best.statement.start - 1);
            let extra = self.shortening(option);
            let quest = Quest {
                parts: &option.parts,
                prey: &[],
                claims: &option.claims,
                extra,
                starts: *starts.start()..=last,
            };
            if let Some(proposal) = self.propose(&quest)? {
                best = Some(if extra < 0 { self.lengthen(&quest, proposal)? } else { proposal });
            }
        }
        Ok(best)
    }

    /// The earliest of `starts` at which it could preempt. It starts a grace time later.
    pub fn over_prey(
        &mut self,
        options: &[JobOption<'_, 'c>],
        prey: &[OptionPrey],
        starts: RangeInclusive<Time>,
    ) -> Result<Option<Proposal<'c>>, Stop> {
        let mut best: Option<Proposal> = None;
        for (option, prey) in options.iter().zip(prey).filter(|(_, prey)| !prey.is_empty()) {
            let last = best.as_ref().map_or(*starts.end(), |best| best.statement.held_from - 1);
            let longest_grace = prey.iter().flatten().filter_map(|prey| prey.graces.last()).max().copied();
            let extra = longest_grace.unwrap_or(0) + self.board.cluster.settings.kill_wait;
            let quest = Quest {
                parts: &option.parts,
                prey,
                claims: &option.claims,
                extra,
                starts: *starts.start()..=last,
            };
            if let Some(mut proposal) = self.propose(&quest)? {
                let grace = self.grace_in_the_way(&quest, &proposal.statement);
                proposal.statement.start =
                    (proposal.statement.held_from + grace).max(self.board.grid.now + 1);
                best = Some(proposal);
            }
        }
        Ok(best)
    }

    /// The search counts on the least that the job could claim; this holds it to what it really would.
    fn propose(&mut self, quest: &Quest<'_, 'c>) -> Result<Option<Proposal<'c>>, Stop> {
        let (mut from, mut last) = quest.starts.clone().into_inner();
        for part in quest.parts {
            last = part
                .component
                .deadline
                .map_or(last, |deadline| last.min(deadline - part.duration - quest.extra));
        }
        let mut delayed_by = None;
        self.broken_limit = None;
        while let Some(found) =
            self.board.earliest(&Quest { starts: from..=last, ..quest.clone() }, self.meter)?
        {
            let Found { start, seats, optimal, held_by } = found;
            let bookings = Booking::all(quest.parts, seats);
            let (claims, broken) = claims_of(self.board, self.job, quest.parts, &bookings);
            if let Some((component, cause)) = broken {
                self.broken_limit = Some(Why::Infeasible { component, cause });
                break;
            }
            if let Some((free, claim)) = self.board.pools.delay(&claims, start, quest.duration()) {
                (from, delayed_by) = (self.board.grid.round_up(free), Some(claim));
                continue;
            }
            let claim = held_by.or(delayed_by.filter(|_| start == from));
            let obstacle =
                claim.map(|claim| self.board.pools.obstacle(&claim)).or_else(|| opening(quest, start));
            let who = Who::Planned(self.id);
            let statement =
                Statement { who, held_from: start, start, bookings, claims, victims: Vec::new(), optimal };
            return Ok(Some(Proposal { statement, obstacle }));
        }
        Ok(None)
    }

    /// How much less than its time limit `--time-min` lets the job have, as a negative length.
    fn shortening(&self, option: &JobOption) -> Seconds {
        match option.parts.as_slice() {
            [only] => {
                only.component.time_min.map_or(0, |least| least.clamp(1, only.duration) - only.duration)
            }
            _ => 0,
        }
    }

    /// Gives a job that was fitted at its `--time-min` as much more as there is room for.
    fn lengthen(&mut self, quest: &Quest<'_, 'c>, mut short: Proposal<'c>) -> Result<Proposal<'c>, Stop> {
        let start = short.statement.start;
        if let Some(full) = self.propose(&Quest { extra: 0, starts: start..=start, ..quest.clone() })? {
            return Ok(Proposal { statement: full.statement, ..short });
        }
        let on_nodes = self.board.with_timeline(&quest.outlook(0), |_, timeline| {
            short
                .statement
                .seats()
                .map(|seat| timeline.node(seat.node).lasts_until(start, &seat.take.room))
                .min()
        });
        let deadline = quest.parts[0].component.deadline;
        let in_pools = self.board.pools.lasts_until(&short.statement.claims, start);
        let end = on_nodes.into_iter().chain(deadline).fold(in_pools, Time::min);
        // The rules for sharing nodes were checked for the shorter time only.
        let end = if self.board.tenants.restrict(&quest.parts[0].guest) { start } else { end };
        let whole_minutes = end.saturating_sub(start) / 60 * 60;
        short.statement.bookings[0].duration = whole_minutes.clamp(quest.duration(), quest.parts[0].duration);
        Ok(short)
    }

    /// The longest grace among the jobs that it would have to preempt on its nodes.
    fn grace_in_the_way(&mut self, quest: &Quest<'_, 'c>, statement: &Statement) -> Seconds {
        let start = statement.held_from;
        let mut longest = 0;
        for (part, booking) in statement.bookings.iter().enumerate() {
            let Outlook { prey: Some(prey), reservation } = quest.outlook(part) else { continue };
            self.board.with_timeline(&Outlook { prey: None, reservation }, |board, timeline| {
                let span = start..start + booking.duration;
                let taken = booking
                    .seats
                    .iter()
                    .filter(|seat| timeline.node(seat.node).fit(span.clone(), &seat.take.room).is_err());
                for (lodger, _) in taken.flat_map(|seat| board.lodgers.on(seat.node)) {
                    if lodger.end > start && prey.includes(lodger.job) {
                        let grace = preempt_rules::grace(board.cluster, &board.cluster.jobs[lodger.job]);
                        longest = longest.max(grace.min(lodger.end - start));
                    }
                }
            });
        }
        longest
    }
}

/// What the job waits for if it starts just as one of its ways opens.
fn opening(quest: &Quest, start: Time) -> Option<Obstacle> {
    let part =
        quest.parts.iter().find(|part| *part.starts.start() == start && start > *quest.starts.start())?;
    let own =
        part.guest.reservation.map(|own| &part.cluster.reservations[own]).filter(|own| own.start == start);
    Some(own.map_or(Obstacle::Switches, |own| Obstacle::OwnReservation(own.name.clone())))
}
