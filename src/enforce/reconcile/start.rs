//! When a committed job's pins may open, and how long Slurm then takes to start it.

use std::collections::{BTreeMap, BTreeSet};

use crate::enforce::footprint::Role;
use crate::enforce::observed::Observed;
use crate::model::{Commitment, Gres, JobState, Resources, Seconds};
use crate::store::StoredState;

const KEPT_DELAYS: usize = 9;
/// From a commitment to its signals, and the rounding of the grace time.
const OWN_DELAY: Seconds = 2;

/// Whether only cleanup keeps the job off its nodes. Slurm then waits for that and preempts nobody, so the pins
/// may open, and the first backfill cycle afterwards can start the job.
pub fn waits_only_for_cleanup(observed: &Observed, commitment: &Commitment) -> bool {
    if commitment.victims.is_empty() || commitment.victims.iter().any(|&run| observed.running(run).is_some())
    {
        return false;
    }
    let planned = commitment.components.iter().flat_map(|component| &component.shares);
    let mut wanted: BTreeMap<&str, Vec<&Resources>> =
        planned.flat_map(|(nodes, each)| nodes.iter().map(move |node| (node.as_str(), vec![each]))).collect();
    let fenced = BTreeSet::from_iter(commitment.fenced_nodes());
    let components = observed.cluster.jobs.iter().flat_map(|job| &job.components);
    let runs = components.filter(|it| it.state != JobState::Completing).filter_map(|it| it.run.as_ref());
    for share in runs.flat_map(|run| &run.allocation) {
        for node in observed.cluster.node_names(&share.nodes) {
            match wanted.get_mut(node) {
                Some(amounts) => amounts.push(&share.each),
                None if fenced.contains(node) => return false,
                None => {}
            }
        }
    }
    observed.cluster.nodes.iter().all(|node| {
        let Some(amounts) = wanted.get(node.name.as_str()) else { return true };
        let fits = |of: &dyn Fn(&Resources) -> u64| {
            amounts.iter().fold(of(&node.unexplained), |sum, it| sum.saturating_add(of(it)))
                <= of(&node.capacity)
        };
        let gres_fits = amounts[0].gres.iter().all(|wanted| {
            let same = |it: &Resources| -> u64 {
                let is_same = |gres: &&Gres| {
                    gres.name == wanted.name && (wanted.kind.is_none() || gres.kind == wanted.kind)
                };
                it.gres.iter().filter(is_same).map(|gres| gres.count).sum()
            };
            fits(&same)
        });
        let memory_fits = !observed.cluster.settings.consumable.memory || fits(&|it| it.memory_mb);
        fits(&|it| it.cpus.into()) && memory_fits && gres_fits
    })
}

/// Measures the epilog and the wait for backfill, as the time from the opening of the pins to the start.
pub fn record_delay(observed: &Observed, commitment: &Commitment, state: &mut StoredState) {
    let ours = observed.footprint.reservations.iter().filter(|(name, _)| name.job == commitment.job);
    let opened =
        ours.filter(|(name, _)| matches!(name.role, Role::Pin { .. })).map(|(_, pin)| pin.start).max();
    let started = observed.job(commitment.job).and_then(|job| job.run_id()).map(|run| run.start);
    let were_opened = state.enforcer.reservations(commitment.job).is_some_and(|set| set.open);
    if let Some((opened, started)) =
        opened.zip(started).filter(|_| were_opened && !commitment.victims.is_empty())
    {
        let delays = &mut state.enforcer.start_delays;
        delays.push((started - opened).max(0));
        delays.drain(..delays.len().saturating_sub(KEPT_DELAYS));
    }
}

/// What to add to grace and `KillWait`: the median of the recent delays, and at first one backfill interval.
pub fn expected_delay(observed: &Observed, state: &StoredState) -> Seconds {
    let (settings, mut delays) = (&observed.cluster.settings, state.enforcer.start_delays.clone());
    delays.sort_unstable();
    let measured = delays
        .get(delays.len() / 2)
        .map(|&delay| delay.clamp(0, settings.backfill.sticky_timeout.max(0)) - settings.kill_wait);
    OWN_DELAY + measured.unwrap_or(settings.backfill.interval).max(0)
}
