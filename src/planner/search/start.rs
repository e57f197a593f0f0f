//! The best start over all alternatives of a job, without naming any victim.

use std::ops::RangeInclusive;
use std::rc::Rc;

use super::job::Fit;
use super::query::StartQuery;
use crate::model::{JobId, Obstacle, Seconds, Stop, Time, Why, preempt_rules};
use crate::planner::alternatives::JobAlternative;
use crate::planner::budget::Budget;
use crate::planner::request::Alternative;
use crate::planner::resources::NodeAssignment;
use crate::planner::state::{Caches, ClusterState, ComponentAlloc, Holder, JobBooking, Preemptees, ViewKey};

/// For each component, the jobs that it may preempt. Empty if no component may preempt any.
pub type JobPreemptees = Vec<Option<Rc<Preemptees>>>;

/// The search for one pending job's start.
pub struct StartSearch<'a, 'b, 'c> {
    pub state: &'a ClusterState<'c>,
    pub caches: &'a mut Caches<'c>,
    pub budget: &'a mut Budget<'b>,
    pub id: JobId,
    pub job_alts: &'a [JobAlternative<'a, 'c>],
    /// A limit that the job would break on the nodes that the latest query found.
    pub broken_limit: Option<Why>,
}

/// A start that was found, ready to be applied.
pub struct ProposedStart<'c> {
    pub job_booking: JobBooking<'c>,
    /// What set the start, if it was neither busy nodes nor the first time asked for.
    pub obstacle: Option<Obstacle>,
}

impl<'c> StartSearch<'_, '_, 'c> {
    /// The earliest of `starts` on resources that are free by then. An earlier alternative wins a tie.
    pub fn without_preemption(
        &mut self,
        starts: RangeInclusive<Time>,
    ) -> Result<Option<ProposedStart<'c>>, Stop> {
        let mut best: Option<ProposedStart> = None;
        for job_alt in self.job_alts {
            let last = best.as_ref().map_or(*starts.end(), |best| best.job_booking.start - 1);
            let duration_offset = time_min_offset(&job_alt.alts);
            let query = StartQuery { duration_offset, ..StartQuery::of(job_alt, *starts.start()..=last) };
            if let Some(found) = self.propose(&query)? {
                best = Some(if duration_offset < 0 { self.lengthen(&query, found)? } else { found });
            }
        }
        Ok(best)
    }

    /// The earliest of `starts` at which the job could preempt. It starts one grace time later.
    pub fn with_preemption(
        &mut self,
        preemptees: &[JobPreemptees],
        starts: RangeInclusive<Time>,
    ) -> Result<Option<ProposedStart<'c>>, Stop> {
        let mut best: Option<ProposedStart> = None;
        for (job_alt, preemptees) in self.job_alts.iter().zip(preemptees).filter(|(_, all)| !all.is_empty()) {
            let last = best.as_ref().map_or(*starts.end(), |best| best.job_booking.held_from - 1);
            let longest_grace = preemptees.iter().flatten().filter_map(|each| each.graces.last()).max();
            let duration_offset = longest_grace.unwrap_or(&0) + self.state.cluster.settings.kill_wait;
            let query =
                StartQuery { preemptees, duration_offset, ..StartQuery::of(job_alt, *starts.start()..=last) };
            if let Some(mut found) = self.propose(&query)? {
                let wait = self.wait_for_victims(&query, &found.job_booking);
                found.job_booking.start = (found.job_booking.held_from + wait).max(self.state.grid.now + 1);
                best = Some(found);
            }
        }
        Ok(best)
    }

    /// A query carries the least that the job could claim. This repeats it until the claims for the nodes
    /// that it finds can be met too.
    fn propose(&mut self, query: &StartQuery<'_, 'c>) -> Result<Option<ProposedStart<'c>>, Stop> {
        let (state, (mut from, last)) = (self.state, query.starts.clone().into_inner());
        let latest =
            |alt: &&Alternative| Some(alt.component.deadline? - alt.duration - query.duration_offset);
        let last = query.alts.iter().filter_map(latest).fold(last, Time::min);
        let mut unmet_claim = None;
        self.broken_limit = None;
        while let Some(Fit { start, assignments, optimal, delayed_by }) =
            (StartQuery { starts: from..=last, ..query.clone() }).earliest(state, self.caches, self.budget)?
        {
            let (claims, broken) = self.caches.quotas.claims_of(&state.classes, query.alts, &assignments);
            if let Some((component, cause)) = broken {
                self.broken_limit = Some(Why::Infeasible { component, cause });
                break;
            }
            if let Some((free_at, claim)) = state.quota_usage.delay(&claims, start, query.duration()) {
                (from, unmet_claim) = (state.grid.round_up(free_at), Some(claim));
                continue;
            }
            if let Some(time) = self.exempt_job_in_the_way(query, &assignments, start) {
                from = state.grid.round_up(time);
                continue;
            }
            let claim = delayed_by.or(unmet_claim.filter(|_| start == from));
            let obstacle = claim.map(|claim| self.caches.quotas.obstacle(&claim));
            let (holder, components) =
                (Holder::Planned(self.id), ComponentAlloc::all(query.alts, assignments));
            let (held_from, victims) = (start, Vec::new());
            let job_booking = JobBooking { holder, held_from, start, components, claims, victims, optimal };
            let obstacle = obstacle.or_else(|| start_obstacle(query, start));
            return Ok(Some(ProposedStart { job_booking, obstacle }));
        }
        Ok(None)
    }

    /// A job preempts only as it starts, so the jobs that are exempt then stay beside it, though its view
    /// drops each when its exempt time runs out. If they leave it too little, returns the first such time.
    fn exempt_job_in_the_way(
        &mut self,
        query: &StartQuery<'_, 'c>,
        assignments: &[Vec<NodeAssignment>],
        start: Time,
    ) -> Option<Time> {
        let state = self.state;
        for (offset, preemptees) in query.preemptees.iter().enumerate() {
            let Some(preemptees) = preemptees.as_ref().filter(|it| !it.exempt.is_empty()) else { continue };
            let (timeline, _) = self.caches.views.get(state, &query.view_key(offset));
            let end = start + query.alts[offset].duration + query.duration_offset;
            for on in &assignments[offset] {
                let dropped = Vec::from_iter(state.running.on(on.node).filter_map(|(record, used)| {
                    let from = preemptees.exempt_until(record.job).filter(|&from| from > start)?;
                    Some((from..record.end.min(end), used)).filter(|(span, _)| !span.is_empty())
                }));
                for (span, _) in &dropped {
                    let staying = dropped.iter().filter(|(other, _)| other.contains(&span.start));
                    let needed = staying.clone().fold(on.alloc.resources, |sum, (_, used)| sum + *used);
                    if timeline.node(on.node).fit(span.clone(), &needed).is_err() {
                        return staying.map(|(other, _)| other.start).min();
                    }
                }
            }
        }
        None
    }

    /// Gives a job that was fitted at its `--time-min` as much more time as its resources stay free.
    fn lengthen(
        &mut self,
        query: &StartQuery<'_, 'c>,
        mut short: ProposedStart<'c>,
    ) -> Result<ProposedStart<'c>, Stop> {
        let (state, alt, start) = (self.state, query.alts[0], short.job_booking.start);
        if let Some(full) =
            self.propose(&StartQuery { duration_offset: 0, starts: start..=start, ..query.clone() })?
        {
            return Ok(ProposedStart { job_booking: full.job_booking, ..short });
        }
        let (timeline, _) = self.caches.views.get(state, &query.view_key(0));
        let free_until = |on: &NodeAssignment| timeline.node(on.node).lasts_until(start, &on.alloc.resources);
        let ends = short.job_booking.assignments().map(free_until).chain(alt.component.deadline);
        let end = ends.fold(state.quota_usage.lasts_until(&short.job_booking.claims, start), Time::min);
        // The rules for sharing nodes were checked for the shorter time only.
        let end = if state.restricts(alt) { start } else { end };
        let whole_minutes = end.saturating_sub(start) / 60 * 60;
        short.job_booking.components[0].duration = whole_minutes.clamp(query.duration(), alt.duration);
        Ok(short)
    }

    /// How long the jobs that the booking would have to preempt may stay on its nodes.
    fn wait_for_victims(&mut self, query: &StartQuery<'_, 'c>, job_booking: &JobBooking) -> Seconds {
        let (state, start) = (self.state, job_booking.held_from);
        let mut longest = 0;
        for (offset, component) in job_booking.components.iter().enumerate() {
            let Some(preemptees) = query.view_key(offset).preemptees else { continue };
            let (timeline, _) =
                self.caches.views.get(state, &ViewKey::without_preemption(query.alts[offset]));
            let busy = component.assignments.iter().filter(|on| {
                timeline.node(on.node).fit(start..start + component.duration, &on.alloc.resources).is_err()
            });
            for (record, _) in busy.flat_map(|on| state.running.on(on.node)) {
                if record.end > start && preemptees.contains_at(record.job, start) {
                    let grace = preempt_rules::grace(state.cluster, &state.cluster.jobs[record.job]);
                    longest = longest.max(grace.min(record.end - start));
                }
            }
        }
        longest
    }
}

/// How far `--time-min` lets the time limit be cut, as a negative time. Slurm does not cut a hetjob's.
fn time_min_offset(alts: &[&Alternative]) -> Seconds {
    let [only] = alts else { return 0 };
    only.component.time_min.map_or(0, |least| least.clamp(1, only.duration) - only.duration)
}

/// What the job waited for, if it starts at the first time that one of its alternatives allows.
fn start_obstacle(query: &StartQuery, start: Time) -> Option<Obstacle> {
    let alt = query.alts.iter().find(|alt| *alt.starts.start() == start && start > *query.starts.start())?;
    let own = alt.reservation().filter(|own| own.start == start);
    Some(own.map_or(Obstacle::Switches, |own| Obstacle::OwnReservation(own.name.clone())))
}
