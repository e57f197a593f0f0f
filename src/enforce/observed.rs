//! The cluster as one pass sees it, with the enforcer's own reservations set apart.

use std::collections::BTreeMap;

use super::footprint::Footprint;
use crate::model::{Cluster, Job, JobId, Time};
use crate::slurm::Zone;

/// How many passes in a row may repeat a command that has no effect.
pub const MAX_TRIES: u32 = 3;

/// A snapshot, prepared for comparison with the stored state.
pub struct Observed {
    /// The cluster as it would be without our reservations.
    pub cluster: Cluster,
    pub footprint: Footprint,
    pub now: Time,
    pub zone: Zone,
    /// Since when every pass has succeeded. It is `None` in the first pass after a start or an outage.
    pub steady_since: Option<Time>,
    positions: BTreeMap<JobId, usize>,
}

impl Observed {
    pub fn new(mut cluster: Cluster, now: Time, zone: Zone, steady_since: Option<Time>) -> Self {
        let footprint = Footprint::take_from(&mut cluster);
        let positions = cluster.jobs.iter().enumerate().map(|(position, job)| (job.id, position)).collect();
        Self { cluster, footprint, now, zone, steady_since, positions }
    }

    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.positions.get(&id).map(|&position| &self.cluster.jobs[position])
    }

    /// What this pass adds to a count of tries. The first after an outage adds nothing, because the command
    /// was not at fault.
    pub fn one_try(&self) -> u32 {
        self.steady_since.is_some().into()
    }
}
