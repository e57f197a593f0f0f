//! Adds up events. The metrics and the summary both count here, so that they agree.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::event::EventKind;
use crate::model::Seconds;

/// What was done, and what it cost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Commitments that ended with the start of their job.
    pub served: u64,
    pub released: u64,
    /// By class. A job counts once for each.
    pub declined: BTreeMap<String, u64>,
    pub evictions: u64,
    /// What the victims had used when they were preempted.
    pub lost_cpu_s: u64,
    pub lost_gpu_s: u64,
    pub wasted_evictions: u64,
    /// What no job used on fenced nodes.
    pub idle_cpu_s: u64,
    pub idle_gpu_s: u64,
}

impl Tally {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn add(&mut self, kind: &EventKind) {
        match kind {
            EventKind::Started { .. } => add(&mut self.served, 1),
            EventKind::Released { .. } => add(&mut self.released, 1),
            EventKind::Declined { class, .. } => add(self.declined.entry(class.clone()).or_default(), 1),
            EventKind::Evicted { victim, ran_s, .. } => self.add_eviction(*ran_s, victim.cpus, victim.gpus),
            _ => {}
        }
        if let Some(cost) = kind.cost() {
            add(&mut self.wasted_evictions, cost.wasted.len() as u64);
            self.add_idle(cost.idle_cpu_s, cost.idle_gpu_s);
        }
    }

    pub fn add_eviction(&mut self, ran_s: Seconds, cpus: u64, gpus: u64) {
        let ran_s = u64::try_from(ran_s).unwrap_or(0);
        add(&mut self.evictions, 1);
        add(&mut self.lost_cpu_s, ran_s.saturating_mul(cpus));
        add(&mut self.lost_gpu_s, ran_s.saturating_mul(gpus));
    }

    pub fn add_idle(&mut self, cpu_s: u64, gpu_s: u64) {
        add(&mut self.idle_cpu_s, cpu_s);
        add(&mut self.idle_gpu_s, gpu_s);
    }
}

fn add(total: &mut u64, amount: u64) {
    *total = total.saturating_add(amount);
}
