//! How a component's tasks and GRES may be spread over nodes.

use super::recipe::{GresWanted, Need, Recipe};
use crate::model::{Constraint, Gres, Partition, Request, Seconds, Settings};
use crate::planner::inventory::Class;
use crate::planner::room::Room;

pub const SIZE_FIGURES: usize = 9;

#[derive(Clone, Debug, PartialEq)]
pub struct Shape<'c> {
    pub recipe: Recipe<'c>,
    pub tasks: Spread,
    /// The GRES that is asked for the job as a whole, if any.
    pub dealt: Spread,
    /// At least `-N`'s minimum; more where even empty nodes hold too little.
    pub fewest_nodes: u32,
    pub most_nodes: u32,
    /// With a range of nodes Slurm takes as many as it can get.
    pub widens: bool,
    /// The range of nodes and the tasks on each, as they were asked.
    asked: [u32; 3],
}

/// A total over all nodes, and the bounds for each.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Spread {
    /// 0 where each node simply gets `least`.
    pub total: u32,
    pub least: u32,
    pub most: u32,
}

/// So many tasks and so much of the dealt GRES on one node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Load {
    pub tasks: u32,
    pub dealt: u32,
}

impl Spread {
    fn even(each: u32) -> Self {
        Self { total: 0, least: each, most: each }
    }

    fn over(total: u32, fewest_nodes: u32) -> Self {
        Self { total, least: 1, most: (total.saturating_sub(fewest_nodes) + 1) }
    }

    pub fn is_even(&self) -> bool {
        self.least == self.most
    }

    /// Narrows the bounds, knowing what empty nodes hold. Returns the fewest nodes that reach the total.
    fn narrow(&mut self, mut holds: Vec<(u32, u32)>, most_nodes: u32) -> u32 {
        holds.sort_unstable_by(|a, b| b.cmp(a));
        let Some(&(best, _)) = holds.first().filter(|_| self.total > 0) else { return 0 };
        self.most = self.most.min(best);
        let on_the_others = u64::from(most_nodes - 1) * u64::from(self.most);
        self.least =
            self.least.max(u64::from(self.total).saturating_sub(on_the_others) as u32).min(self.most);
        let (mut left, mut nodes) = (self.total, 0_u32);
        for (each, count) in holds {
            let used = count.min(left.div_ceil(each));
            (left, nodes) = (left.saturating_sub(used.saturating_mul(each)), nodes + used);
        }
        nodes.saturating_add(left.div_ceil(best))
    }
}

fn small(count: u64) -> u32 {
    u32::try_from(count).unwrap_or(u32::MAX)
}

fn wanted<'a, 'c>(list: &'a mut Vec<GresWanted<'c>>, gres: &'c Gres) -> &'a mut GresWanted<'c> {
    let kind = gres.kind.as_deref();
    let same = |known: &GresWanted| known.name == gres.name && (known.kind == kind || kind.is_none());
    let at = list.iter().position(same).unwrap_or_else(|| {
        list.push(GresWanted { name: &gres.name, kind, ..GresWanted::default() });
        list.len() - 1
    });
    &mut list[at]
}

fn counted(list: &[Gres]) -> impl Iterator<Item = &Gres> {
    list.iter().filter(|gres| gres.count > 0)
}

/// The nodes that `[a*2&b*1]` names. Slurm gives them to a job without `-N`, however few its tasks.
fn nodes_counted(constraint: &Constraint) -> u32 {
    match constraint {
        Constraint::AtLeast(count, _) => *count,
        Constraint::All(all) => all.iter().map(nodes_counted).fold(0, u32::saturating_add),
        _ => 0,
    }
}

impl<'c> Shape<'c> {
    pub fn new(request: &'c Request, partition: &Partition, settings: &Settings, cpu_weight: u32) -> Self {
        let mut gres = Vec::new();
        counted(&request.gres_per_node).for_each(|each| wanted(&mut gres, each).per_node += each.count);
        counted(&request.gres_per_task).for_each(|each| wanted(&mut gres, each).per_task += each.count);
        let sockets = u64::from(request.sockets_per_node.unwrap_or(1));
        for each in counted(&request.gres_per_socket) {
            let wanted = wanted(&mut gres, each);
            wanted.per_node = wanted.per_node.max(each.count.saturating_mul(sockets));
        }
        let required = request.required_nodes.len().min(request.max_nodes.unwrap_or(u32::MAX).into());
        let mut fewest = request.min_nodes.max(small(required)).max(1);
        if let (Some(constraint), None) = (&request.constraint, request.max_nodes) {
            fewest = fewest.max(nodes_counted(constraint));
        }
        let (mut tasks, mut dealt) = (request.tasks, 0);
        for each in counted(&request.gres_per_job) {
            match wanted(&mut gres, each) {
                GresWanted { per_node: per @ 1.., .. } => {
                    fewest = fewest.max(small(each.count.div_ceil(*per)))
                }
                GresWanted { per_task: per @ 1.., .. } => {
                    tasks = tasks.max(Some(small(each.count.div_ceil(*per))))
                }
                first if dealt == 0 => (first.dealt, dealt) = (true, small(each.count)),
                other => other.per_node = each.count.div_ceil(fewest.into()),
            }
        }
        let per_node = request.tasks_per_node.filter(|&each| each > 0);
        fewest = fewest.max(tasks.zip(per_node).map_or(0, |(tasks, each)| tasks.div_ceil(each)));
        let is_open = dealt > 0 || (tasks.is_some() && per_node.is_none());
        let asked_most = request.max_nodes.unwrap_or(if is_open { u32::MAX } else { fewest }).max(fewest);
        // With a range of nodes and no count of its own, Slurm shows one task for each of the fewest.
        let tasks = tasks.filter(|&tasks| tasks > fewest || request.max_nodes.is_none());
        let most_nodes =
            [tasks.unwrap_or(0), dealt].into_iter().filter(|&n| n > 0).fold(asked_most, u32::min);
        Self {
            recipe: Recipe::new(request, gres, partition, settings, cpu_weight),
            tasks: match (per_node, tasks) {
                (None, Some(total)) => Spread::over(total, fewest),
                _ => Spread::even(per_node.unwrap_or(1)),
            },
            dealt: if dealt > 0 { Spread::over(dealt, fewest) } else { Spread::default() },
            fewest_nodes: fewest,
            most_nodes: most_nodes.max(fewest),
            widens: request.max_nodes.is_some() && !request.use_min_nodes,
            asked: [fewest, asked_most, per_node.unwrap_or(1)],
        }
    }

    /// Takes in a partition's bounds on the number of nodes.
    pub fn bound(&mut self, fewest: u32, most: u32) {
        if (fewest, most) != (self.fewest_nodes, self.most_nodes) {
            (self.fewest_nodes, self.most_nodes) = (fewest, most);
            (self.asked[0], self.asked[1]) = (fewest, most);
        }
    }

    /// The same load on each of so many nodes.
    pub fn even(&self, nodes: u32, load: Load) -> Self {
        Self {
            recipe: self.recipe.clone(),
            tasks: Spread::even(load.tasks),
            dealt: Spread::even(load.dealt),
            fewest_nodes: nodes,
            most_nodes: nodes,
            widens: false,
            asked: [nodes, nodes, load.tasks],
        }
    }

    /// Every node gets the same load, so any `fewest_nodes` nodes that hold it will do.
    pub fn is_fixed(&self) -> bool {
        self.tasks.is_even() && self.dealt.is_even()
    }

    /// Where tasks and GRES both vary, the choice of nodes is a heuristic.
    pub fn varies_twice(&self) -> bool {
        !self.tasks.is_even() && !self.dealt.is_even()
    }

    pub fn least(&self) -> Load {
        Load { tasks: self.tasks.least, dealt: self.dealt.least }
    }

    /// Takes in what the nodes hold when empty: each class, with its number of nodes.
    pub fn narrow<'a>(&mut self, classes: impl Iterator<Item = (&'a Class<'a>, u32)>) {
        if self.tasks.total == 0 && self.dealt.total == 0 {
            return;
        }
        let holds: Vec<_> =
            classes.map(|(class, count)| (self.most_load(class, &class.capacity), count)).collect();
        let by_tasks =
            self.tasks.narrow(holds.iter().map(|(load, n)| (load.tasks, *n)).collect(), self.most_nodes);
        let by_gres =
            self.dealt.narrow(holds.iter().map(|(load, n)| (load.dealt, *n)).collect(), self.most_nodes);
        self.fewest_nodes = self.fewest_nodes.max(by_tasks).max(by_gres);
    }

    pub fn need(&self, class: &Class, load: Load) -> Option<Need> {
        self.recipe.need(class, load.tasks, load.dealt).ok()
    }

    /// How many empty nodes it takes if all are of this class, within its range of nodes.
    pub fn nodes_needed(&self, class: &Class) -> u32 {
        let load = self.most_load(class, &class.capacity);
        let for_tasks = self.tasks.total.div_ceil(load.tasks.max(1));
        let for_gres = self.dealt.total.div_ceil(load.dealt.max(1));
        for_tasks.max(for_gres).min(self.most_nodes).max(self.fewest_nodes)
    }

    /// The most that `free` holds, given that it holds the least.
    pub fn most_load(&self, class: &Class, free: &Room) -> Load {
        let fits = |load| self.need(class, load).is_some_and(|need| need.fits(free));
        let dealt = largest(self.dealt, |dealt| fits(Load { tasks: self.tasks.least, dealt }));
        let cpus = class.node.capacity.cpus / self.recipe.cpus_per_task;
        let tasks = Spread { most: self.tasks.most.min(cpus), ..self.tasks };
        Load { tasks: largest(tasks, |tasks| fits(Load { tasks, dealt })), dealt }
    }

    /// Figures such that, of two shapes of one kind, the one that is no less in any never fits sooner.
    pub fn size(&self, duration: Seconds) -> [i64; SIZE_FIGURES] {
        let [fewest, most, tasks_per_node] = self.asked.map(i64::from);
        let has_total = self.tasks.total > 0 || self.dealt.total > 0;
        [
            duration,
            fewest,
            if has_total { -most } else { i64::MIN },
            tasks_per_node,
            self.tasks.total.into(),
            self.dealt.total.into(),
            self.recipe.cpus_per_task.into(),
            self.recipe.min_cpus.into(),
            self.recipe.memory.min(i64::MAX as u64) as i64,
        ]
    }
}

fn largest(bounds: Spread, fits: impl Fn(u32) -> bool) -> u32 {
    let (mut known, mut limit) = (bounds.least, bounds.most);
    if known < limit && fits(limit) {
        return limit;
    }
    while known < limit {
        let middle = known + (limit - known).div_ceil(2);
        if fits(middle) { known = middle } else { limit = middle - 1 }
    }
    known
}
