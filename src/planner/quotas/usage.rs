//! What a component counts for against accounting limits.

use super::billing::billing;
use crate::model::{BillingRule, Component, NodeSet, Seconds, Share, Tres, nodes_of};
use crate::planner::request::Alternative;

pub const JOBS: &str = "jobs";
pub const NODES: &str = "node";
pub const MEMORY_UNIT: &str = "mem";
pub const MINUTES: &str = "minutes";
/// Ends the unit of a TRES that is counted over time, as in `cpu minutes`.
pub const OVER_TIME: &str = " minutes";

#[derive(Default)]
pub struct Usage {
    total: Tres,
    /// For how long its TRES are counted against the limits on TRES minutes.
    pub(super) minutes: u64,
    /// The most nodes that the total could be spread over.
    nodes: u64,
    /// Whether this is a lower bound, made before nodes are chosen.
    pub is_floor: bool,
    /// The nodes that it has been given.
    pub on: Option<NodeSet>,
    /// For a lower bound: the component shares a node with no other job.
    pub fills_its_nodes: bool,
}

impl Usage {
    pub fn of(allocation: &[Share], component: &Component, duration: Seconds) -> Self {
        let mut usage = Self { on: Some(nodes_of(allocation)), ..Self::new(component, duration) };
        for Share { nodes, each } in allocation {
            let count = nodes.len();
            usage.nodes += count;
            usage.add(NODES, count);
            usage.add("cpu", count.saturating_mul(each.cpus.into()));
            usage.add(MEMORY_UNIT, count.saturating_mul(each.memory_mb));
            for gres in &each.gres {
                usage.add_gres(&gres.name, gres.kind.as_deref(), count.saturating_mul(gres.count));
            }
        }
        usage
    }

    /// A lower bound on the usage, whichever nodes the alternative gets.
    pub fn floor(alt: &Alternative) -> Self {
        let mut usage = Self { is_floor: true, ..Self::new(alt.component, alt.duration) };
        usage.fills_its_nodes = alt.fills_its_nodes();
        let (geometry, nodes) = (&alt.geometry, u64::from(alt.geometry.min_nodes));
        let tasks = u64::from(geometry.tasks.total).max(nodes * u64::from(geometry.tasks.least));
        let cpus = alt.demands.iter().map(|demand| u64::from(demand.alloc.cpus)).min().unwrap_or(0);
        let memory = alt.demands.iter().map(|demand| demand.alloc.memory_mb).min().unwrap_or(0);
        usage.nodes = geometry.max_nodes.min(alt.eligible.count).into();
        usage.add(NODES, nodes);
        usage
            .add("cpu", (nodes * cpus).max(tasks.saturating_mul(geometry.node_request.cpus_per_task.into())));
        usage.add(MEMORY_UNIT, nodes.saturating_mul(memory));
        for gres in &geometry.node_request.class.gres {
            let job_gres = if gres.job_gres { geometry.job_gres.total.into() } else { 0 };
            let total =
                gres.per_node.saturating_mul(nodes).max(gres.per_task.saturating_mul(tasks)).max(job_gres);
            usage.add_gres(gres.name, gres.kind, total);
        }
        usage
    }

    fn new(component: &Component, duration: Seconds) -> Self {
        let mut usage = Self::default();
        usage.add(JOBS, 1);
        // MaxWall goes by the limit that was asked, however `--time-min` may cut it.
        usage.minutes = (component.time_limit.unwrap_or(duration) as u64).div_ceil(60);
        usage.add(MINUTES, usage.minutes);
        for (name, count) in &component.request.licenses {
            usage.add(&format!("license/{name}"), *count);
        }
        usage
    }

    fn add_gres(&mut self, name: &str, kind: Option<&str>, total: u64) {
        self.add(&format!("gres/{name}"), total);
        if let Some(kind) = kind {
            self.add(&format!("gres/{name}:{kind}"), total);
        }
    }

    fn add(&mut self, unit: &str, total: u64) {
        let sum = self.total.entry(unit.to_owned()).or_default();
        *sum = sum.saturating_add(total);
    }

    pub(super) fn bill(&mut self, weights: &[(String, f64)], rule: BillingRule) {
        self.add("billing", billing(&self.total, weights, rule));
    }

    pub fn total(&self, unit: &str) -> u64 {
        match unit.strip_suffix(OVER_TIME) {
            Some(tres) => self.total(tres).saturating_mul(self.minutes),
            // Before it is billed by a partition's weights, the CPUs stand for its billing.
            None => self
                .total
                .get(unit)
                .or(self.total.get("cpu").filter(|_| unit == "billing"))
                .map_or(0, |&it| it),
        }
    }

    /// Slurm compares a limit per node with the mean over the nodes, not with the fullest node.
    pub fn per_node(&self, unit: &str) -> u64 {
        self.total(unit) / self.nodes.max(1)
    }
}
