//! What a component counts for against accounting limits.

use crate::model::{Component, NodeSet, Seconds, Share, Tres, nodes_of};
use crate::planner::demand::Part;

pub const JOBS: &str = "jobs";
pub const NODES: &str = "node";
pub const MEMORY: &str = "mem";
pub const MINUTES: &str = "minutes";

#[derive(Default)]
pub struct Usage {
    total: Tres,
    /// The most nodes that the total could be spread over.
    nodes: u64,
    /// It is the least that the component could take, not what it has been given.
    pub is_floor: bool,
    /// The nodes that it has been given.
    pub on: Option<NodeSet>,
    /// Of a floor: it shares a node with no other job.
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
            usage.add(MEMORY, count.saturating_mul(each.memory_mb));
            for gres in &each.gres {
                usage.add_gres(&gres.name, gres.kind.as_deref(), count.saturating_mul(gres.count));
            }
        }
        usage
    }

    /// The least that it takes on any nodes.
    pub fn floor(part: &Part) -> Self {
        let mut usage = Self { is_floor: true, ..Self::new(part.component, part.duration) };
        usage.fills_its_nodes = part.fills_its_nodes();
        let (shape, nodes) = (&part.shape, u64::from(part.shape.fewest_nodes));
        let tasks = u64::from(shape.tasks.total).max(nodes * u64::from(shape.tasks.least));
        let cpus = part.needs.iter().map(|need| u64::from(need.take.cpus)).min().unwrap_or(0);
        let memory = part.needs.iter().map(|need| need.take.memory_mb).min().unwrap_or(0);
        usage.nodes = shape.most_nodes.min(part.field.count).into();
        usage.add(NODES, nodes);
        usage.add("cpu", (nodes * cpus).max(tasks.saturating_mul(shape.recipe.cpus_per_task.into())));
        usage.add(MEMORY, nodes.saturating_mul(memory));
        for gres in &shape.recipe.kind.gres {
            let dealt = if gres.dealt { shape.dealt.total.into() } else { 0 };
            let total =
                gres.per_node.saturating_mul(nodes).max(gres.per_task.saturating_mul(tasks)).max(dealt);
            usage.add_gres(gres.name, gres.kind, total);
        }
        usage
    }

    fn new(component: &Component, duration: Seconds) -> Self {
        let mut usage = Self::default();
        usage.add(JOBS, 1);
        // MaxWall goes by the limit that was asked, however `--time-min` may cut it.
        usage.add(MINUTES, (component.time_limit.unwrap_or(duration) as u64).div_ceil(60));
        component
            .request
            .licenses
            .iter()
            .for_each(|(name, count)| usage.add(&format!("license/{name}"), *count));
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

    pub fn total(&self, unit: &str) -> u64 {
        // Without billing weights Slurm bills the CPUs.
        self.total.get(if unit == "billing" { "cpu" } else { unit }).copied().unwrap_or(0)
    }

    /// Slurm holds the mean over the nodes to a limit per node, not the fullest node.
    pub fn per_node(&self, unit: &str) -> u64 {
        self.total(unit) / self.nodes.max(1)
    }
}
