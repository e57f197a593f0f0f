//! Chooses for each victim between Slurm's own preemption and our signals.

use std::collections::BTreeMap;

use super::dependents::{self, DependentIndex};
use crate::enforce::observed::{MAX_TRIES, Observed, can_allocate, nodes_of_job};
use crate::enforce::real_preemption::{PREEMPTOR, RealPreemption, Unavailable, real_preemption};
use crate::model::preempt_rules::{self, Preemptor};
use crate::model::{Component, Eviction, Job, Seconds};
use crate::store::StoredState;

/// How long a victim whose nodes are all completing waits for Slurm, if signals would do as well.
const COMPLETING_WAIT: Seconds = 30;

/// Whether Slurm can preempt for us, by partition.
pub struct Methods<'a> {
    observed: &'a Observed,
    by_partition: BTreeMap<&'a str, Result<RealPreemption, Unavailable>>,
}

impl<'a> Methods<'a> {
    pub fn of(observed: &'a Observed) -> Self {
        let names = observed.cluster.partitions.iter().map(|partition| partition.name.as_str());
        let method = |name| (name, real_preemption(&observed.cluster, &observed.user, &[name]));
        Self { observed, by_partition: names.filter(|&name| name != PREEMPTOR).map(method).collect() }
    }

    pub fn in_partition(&self, name: &str) -> Result<&RealPreemption, String> {
        let method =
            self.by_partition.get(name).ok_or_else(|| format!("the partition {name} is not known"))?;
        method.as_ref().map_err(Unavailable::to_string)
    }

    /// Why Slurm cannot preempt this job for us. `None` if it can.
    pub fn why_signals(&self, job: &Job) -> Option<String> {
        let Observed { cluster, now, .. } = self.observed;
        for name in
            job.components.iter().map(|component| component.partitions.first().map_or("", String::as_str))
        {
            let method = match self.in_partition(name) {
                Ok(method) => method,
                Err(why) => return Some(why),
            };
            let ours = Component { qos: PREEMPTOR.to_owned(), priority: u32::MAX, ..Component::default() };
            let rights = cluster
                .partition(method.partition.unwrap_or(name))
                .and_then(|it| Preemptor::of(cluster, &ours, it));
            if !rights.is_some_and(|it| it.can_preempt(cluster, job))
                || preempt_rules::is_exempt(cluster, job, *now)
            {
                return Some("Slurm's rules exempt the job".to_owned());
            }
        }
        let is_out = |node: u32| cluster.nodes[node as usize].state.outage.is_some();
        nodes_of_job(job).iter().all(is_out).then(|| "its nodes are out of service".to_owned())
    }

    /// How victims are preempted on this cluster, in a sentence.
    pub fn summary(&self) -> String {
        let failing = Vec::from_iter(
            self.by_partition.iter().filter_map(|(name, it)| Some((*name, it.as_ref().err()?))),
        );
        match failing.first() {
            None => "Slurm itself preempts the victims".to_owned(),
            Some((_, why)) if failing.len() == self.by_partition.len() => {
                format!("hetplan signals the victims itself, because {why}")
            }
            Some((_, why)) => {
                let names = Vec::from_iter(failing.iter().map(|(name, _)| *name)).join(", ");
                format!(
                    "Slurm itself preempts the victims, but in {names} hetplan signals them, because {why}"
                )
            }
        }
    }
}

/// Why our signals would do this job more harm than Slurm's preemption. An operator is only warned of
/// `send_user_signal`.
pub fn risk_of_signals<'a>(
    observed: &Observed,
    dependents: &DependentIndex<'a>,
    job: &'a Job,
    eviction: &Eviction,
    is_manual: bool,
) -> Option<String> {
    match observed.cluster.settings.preemption.send_user_signal && eviction.grace > 0 && !is_manual {
        true => Some("under send_user_signal, Slurm does not show which signal it expects".to_owned()),
        false => dependents::at_risk(eviction, &dependents.on(job)),
    }
}

pub fn has_open_node(observed: &Observed, job: &Job) -> bool {
    nodes_of_job(job).iter().any(|node| can_allocate(observed, node))
}

/// Decides how each victim that has had no signal yet gets one. Where Slurm has failed to preempt a job
/// that our signals would harm, the job is given up.
pub fn choose(observed: &Observed, state: &mut StoredState) {
    let all = state.enforcer.preemptions.iter_mut();
    let mut undecided = all.filter(|it| it.signal_tried_at.is_none() && it.why_signals.is_none()).peekable();
    if undecided.peek().is_none() {
        return;
    }
    let (methods, dependents) = (Methods::of(observed), DependentIndex::of(&observed.cluster));
    for preemption in undecided {
        let eviction = &preemption.eviction;
        let Some(job) = observed.running(eviction.run) else { continue };
        let is_safe = || {
            preempt_rules::preempt_time(job).is_some()
                || risk_of_signals(observed, &dependents, job, eviction, eviction.for_job.is_none()).is_none()
        };
        let has_waited =
            observed.now - eviction.decided_at > COMPLETING_WAIT && !has_open_node(observed, job);
        let why = methods
            .why_signals(job)
            .or_else(|| {
                (preemption.tries >= MAX_TRIES).then(|| "Slurm did not preempt it when asked".to_owned())
            })
            .or_else(|| (has_waited && is_safe()).then(|| "its nodes stay completing".to_owned()));
        match why {
            None => preemption.by_slurm = true,
            Some(why) if is_safe() => {
                (preemption.by_slurm, preemption.why_signals, preemption.tries) = (false, Some(why), 0)
            }
            Some(_) => preemption.tries = MAX_TRIES + 1,
        }
    }
}
