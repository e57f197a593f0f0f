//! What a component counts for against accounting limits.

use crate::model::{Component, Seconds, Share, Tres};
use crate::planner::demand::Part;

pub const JOBS: &str = "jobs";
pub const MINUTES: &str = "minutes";

#[derive(Default)]
pub struct Usage {
    total: Tres,
    on_one_node: Tres,
    /// It is the least that the component could take, not what it has been given.
    pub is_floor: bool,
}

impl Usage {
    pub fn of(allocation: &[Share], component: &Component, duration: Seconds) -> Self {
        let mut usage = Self::new(component, duration);
        for Share { nodes, each } in allocation {
            let count = nodes.len();
            usage.add("node", 1, count);
            usage.add("cpu", each.cpus.into(), count.saturating_mul(each.cpus.into()));
            usage.add("mem", each.memory_mb, count.saturating_mul(each.memory_mb));
            for gres in &each.gres {
                usage.add_gres(
                    &gres.name,
                    gres.kind.as_deref(),
                    gres.count,
                    count.saturating_mul(gres.count),
                );
            }
        }
        usage
    }

    /// The least that it takes on any nodes.
    pub fn floor(part: &Part) -> Self {
        let mut usage = Self { is_floor: true, ..Self::new(part.component, part.duration) };
        let (shape, nodes) = (&part.shape, u64::from(part.shape.fewest_nodes));
        let tasks = u64::from(shape.tasks.total).max(nodes * u64::from(shape.tasks.least));
        let cpus = part.needs.iter().map(|need| u64::from(need.take.cpus)).min().unwrap_or(0);
        let memory = part.needs.iter().map(|need| need.take.memory_mb).min().unwrap_or(0);
        usage.add("node", 1, nodes);
        usage.add("cpu", cpus, (nodes * cpus).max(tasks.saturating_mul(shape.recipe.cpus_per_task.into())));
        usage.add("mem", memory, nodes.saturating_mul(memory));
        for gres in &shape.recipe.kind.gres {
            let dealt = if gres.dealt { shape.dealt.total.into() } else { 0 };
            let total =
                gres.per_node.saturating_mul(nodes).max(gres.per_task.saturating_mul(tasks)).max(dealt);
            usage.add_gres(gres.name, gres.kind, gres.per_node.max(gres.per_task), total);
        }
        usage
    }

    fn new(component: &Component, duration: Seconds) -> Self {
        let mut usage = Self::default();
        usage.add(JOBS, 0, 1);
        usage.add(MINUTES, 0, (duration as u64).div_ceil(60));
        component
            .request
            .licences
            .iter()
            .for_each(|(name, count)| usage.add(&format!("license/{name}"), 0, *count));
        usage
    }

    fn add_gres(&mut self, name: &str, kind: Option<&str>, on_one_node: u64, total: u64) {
        self.add(&format!("gres/{name}"), on_one_node, total);
        if let Some(kind) = kind {
            self.add(&format!("gres/{name}:{kind}"), on_one_node, total);
        }
    }

    fn add(&mut self, unit: &str, on_one_node: u64, total: u64) {
        let sum = self.total.entry(unit.to_owned()).or_default();
        *sum = sum.saturating_add(total);
        if on_one_node > self.on_one_node(unit) {
            self.on_one_node.insert(unit.to_owned(), on_one_node);
        }
    }

    pub fn total(&self, unit: &str) -> u64 {
        // Without billing weights Slurm bills the CPUs.
        self.total.get(if unit == "billing" { "cpu" } else { unit }).copied().unwrap_or(0)
    }

    pub fn on_one_node(&self, unit: &str) -> u64 {
        self.on_one_node.get(unit).copied().unwrap_or(0)
    }
}
