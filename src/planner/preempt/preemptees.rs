//! The running jobs that a component may count on being gone.

use std::rc::Rc;

use bitvec::vec::BitVec;
use rustc_hash::FxHashMap;

use super::harm::Harm;
use crate::model::preempt_rules::Preemptor;
use crate::model::{IndexVec, Job, JobIdx, JobState, Policy, Seconds, Shield, Stage, preempt_rules};
use crate::planner::request::Alternative;
use crate::planner::state::{ClusterState, Preemptees, RunningRecord, is_freshly_completing};

/// When the job would preempt.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum When {
    Now,
    /// Now, but it waits for all jobs that end by themselves within this time.
    WithPatience(Seconds),
    /// At any later time, when exempt times may have run out.
    Later,
    /// Now, if nothing shielded the jobs that it outranks. This only serves to say why it waits.
    Unshielded,
}

#[derive(Clone, Default)]
pub struct PreempteeCache<'c> {
    by_preemptor: FxHashMap<(Option<Preemptor<'c>>, When), Option<Rc<Preemptees>>>,
    /// Different preemptors mostly have the same preemptees, and then share one view of the timeline.
    distinct: Vec<Rc<Preemptees>>,
    pub passed_over_suspension: bool,
    /// For each running job that has been a candidate: the harm of preempting it, and its grace time.
    costs: IndexVec<JobIdx, Option<(Harm, Seconds)>>,
}

/// What keeps `preemptor` from preempting a running job that it outranks.
pub fn shield(state: &ClusterState, policy: &Policy, preemptor: Preemptor, job: &Job) -> Option<Shield> {
    let cluster = state.cluster;
    if !job.all_are(JobState::Running) {
        None
    } else if !preemptor.can_preempt(cluster, job) {
        preemptor.would_suspend(cluster, job).then_some(Shield::Suspension)
    } else if policy.protected.contains(&job.id) {
        Some(Shield::Policy)
    } else {
        match preempt_rules::exempt_until(cluster, job) {
            None => Some(Shield::Priority),
            Some(time) => (time > state.grid.now).then_some(Shield::ExemptTime(time)),
        }
    }
}

impl<'c> PreempteeCache<'c> {
    pub fn of(
        &mut self,
        state: &ClusterState<'c>,
        policy: &Policy,
        alt: &Alternative<'c>,
    ) -> Option<Rc<Preemptees>> {
        self.at(state, policy, alt, When::Now)
    }

    pub fn at(
        &mut self,
        state: &ClusterState<'c>,
        policy: &Policy,
        alt: &Alternative<'c>,
        when: When,
    ) -> Option<Rc<Preemptees>> {
        let preemptor = Preemptor::of(state.cluster, alt.component, alt.partition());
        if preemptor.is_none() && !matches!(when, When::WithPatience(_)) {
            return None;
        }
        if let Some(known) = self.by_preemptor.get(&(preemptor, when)) {
            return known.clone();
        }
        let preemptees = self.find(state, policy, preemptor, when);
        self.by_preemptor.entry((preemptor, when)).or_insert(preemptees).clone()
    }

    pub(super) fn harm_and_grace(&mut self, state: &ClusterState, idx: JobIdx) -> (Harm, Seconds) {
        let (cluster, job) = (state.cluster, &state.cluster.jobs[idx]);
        self.costs.resize(cluster.jobs.len(), None);
        *self.costs[idx].get_or_insert_with(|| {
            (Harm::of(cluster, job, state.grid.now), preempt_rules::grace(cluster, job))
        })
    }

    fn find(
        &mut self,
        state: &ClusterState,
        policy: &Policy,
        preemptor: Option<Preemptor>,
        when: When,
    ) -> Option<Rc<Preemptees>> {
        let (cluster, now) = (state.cluster, state.grid.now);
        let (mut jobs, mut graces) = (BitVec::repeat(false, cluster.jobs.len()), Vec::new());
        let (patience, mut exempt) = (if let When::WithPatience(time) = when { time } else { 0 }, Vec::new());
        let mut any_shielded = false;
        for records in state.running.records.chunk_by(|a, b| a.job == b.job) {
            let (at, job) = (records[0].job, &cluster.jobs[records[0].job]);
            let is_open =
                || !policy.protected.contains(&job.id) && !preempt_rules::is_exempt(cluster, job, now);
            let mut holding = job.components.iter().filter(|component| component.run.is_some());
            let is_leaving = holding.all(|component| is_freshly_completing(component, now));
            let is_preempted =
                records[0].preempted && (is_leaving || preempt_rules::stage(job) < Stage::Completing);
            let outranks = preemptor.is_some_and(|preemptor| preemptor.can_preempt(cluster, job));
            let ends_in_time = |record: &RunningRecord| !record.preempted && record.end <= now + patience;
            if outranks && (is_preempted || is_open()) {
                jobs.set(at.index(), true);
                graces.push(preempt_rules::grace(cluster, job));
            } else if is_leaving || (records.iter().all(ends_in_time) && job.all_are(JobState::Running)) {
                jobs.set(at.index(), true);
            } else if when == When::Unshielded {
                if preemptor.and_then(|preemptor| shield(state, policy, preemptor, job)).is_some() {
                    jobs.set(at.index(), true);
                    graces.push(0);
                    any_shielded = true;
                }
            } else if outranks && when == When::Later && !policy.protected.contains(&job.id) {
                if let Some(time) = preempt_rules::exempt_until(cluster, job) {
                    exempt.push((at, time));
                    graces.push(preempt_rules::grace(cluster, job));
                }
            } else if !self.passed_over_suspension {
                self.passed_over_suspension = preemptor.is_some_and(|it| it.would_suspend(cluster, job));
            }
        }
        graces.sort_unstable();
        graces.dedup();
        if (graces.is_empty() && patience == 0) || (when == When::Unshielded && !any_shielded) {
            return None;
        }
        let is_same = |it: &&Rc<Preemptees>| {
            it.jobs == jobs && it.graces == graces && it.patience == patience && it.exempt == exempt
        };
        let known = self.distinct.iter().rev().take(16).find(is_same).cloned();
        known.or_else(|| {
            self.distinct.push(Rc::new(Preemptees {
                id: self.distinct.len() as u32,
                jobs,
                graces,
                patience,
                exempt,
            }));
            self.distinct.last().cloned()
        })
    }
}
