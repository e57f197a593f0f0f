//! The harm of evicting jobs.

use crate::model::{Cluster, Job, Time, preempt_rules};

/// Costs are multiples of this, so that a cost split over nodes loses nothing that matters.
pub const COST_STEP: i128 = 1 << 16;

/// Less is better, and the fields compare in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Harm {
    /// The highest QOS priority or partition tier; `None` for no victim.
    pub level: Option<u32>,
    /// GPUs, CPUs, job records, restarts and CPU-seconds lost; the last first under `youngest_first`.
    sums: [u64; 5],
}

impl Harm {
    pub fn of(cluster: &Cluster, victim: &Job, now: Time) -> Self {
        let mut harm = Self { level: Some(preempt_rules::preempt_priority(cluster, victim)), sums: [0; 5] };
        for component in &victim.components {
            let (cpus, gpus) = preempt_rules::allocated_cpus_and_gpus(component);
            let ran = component.run.as_ref().map_or(0, |run| (now - run.start).max(0) as u64);
            harm = harm.and(Self {
                level: None,
                sums: [gpus, cpus, 1, component.restarts.into(), cpus.saturating_mul(ran)],
            });
        }
        if cluster.settings.preemption.youngest_first {
            harm.sums.rotate_right(1);
        }
        harm
    }

    pub fn and(self, other: Self) -> Self {
        let sums = std::array::from_fn(|at| self.sums[at].saturating_add(other.sums[at]));
        Self { level: self.level.max(other.level), sums }
    }
}

/// One number for each harm, such that sums of them compare as the harms do below their level.
/// The flag is false if the figures were so large that some had to be rounded.
pub fn costs(harms: &[Harm]) -> (Vec<i128>, bool) {
    let total = harms.iter().copied().fold(Harm::default(), Harm::and);
    let bits = total.sums.map(|sum| u64::BITS - sum.leading_zeros());
    let mut dropped = [0; 5];
    while (0..5).map(|at| bits[at] - dropped[at]).sum::<u32>() > 100 {
        dropped[(0..5).max_by_key(|&at| bits[at] - dropped[at]).unwrap_or(0)] += 1;
    }
    let cost = |harm: &Harm| {
        let digit = |cost: i128, at: usize| {
            (cost << (bits[at] - dropped[at])) + i128::from(harm.sums[at] >> dropped[at])
        };
        (0..5).fold(0, digit) * COST_STEP
    };
    (harms.iter().map(cost).collect(), dropped == [0; 5])
}
