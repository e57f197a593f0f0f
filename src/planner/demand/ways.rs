//! The ways to run a component: each partition, with and without `--prefer`, each choice of `[a|b]`.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::admit;
use super::field::{Admission, Fields};
use super::part::{Part, thresholds};
use super::shape::{Load, Shape};
use crate::model::{
    Cluster, Component, Constraint, FilterReason, Infeasible, Job, NEVER, NodeId, NodeSet, Partition,
    Seconds, Sharing, Time, UNLIMITED_RUN,
};
use crate::planner::board::Guest;
use crate::planner::inventory::Inventory;
use crate::planner::placement::{self, Layout, Network};
use crate::planner::timeline::nodes_in;

pub struct Surveyor<'a, 'c> {
    pub cluster: &'c Cluster,
    pub inventory: &'a Inventory<'c>,
    pub network: &'a std::rc::Rc<Network>,
    pub stuck: &'a NodeSet,
    pub fields: &'a mut Fields<'c>,
    pub now: Time,
}

/// The choices that make one way.
#[derive(Clone)]
struct Way<'c> {
    partition: usize,
    reservation: Option<usize>,
    constraint: Option<&'c Constraint>,
    /// The alternative of `[a|b]` that all nodes share.
    shared_feature: Option<&'c Constraint>,
    leaf_switches: Option<u32>,
    /// What `--time-min` lets the time limit be cut to.
    longest: Seconds,
    starts: RangeInclusive<Time>,
    in_any_state: bool,
}

pub fn time_limit(component: &Component, partition: Option<&Partition>) -> Seconds {
    let default = || partition.and_then(|partition| partition.default_time.or(partition.max_time));
    component.time_limit.or_else(default).unwrap_or(UNLIMITED_RUN).clamp(1, UNLIMITED_RUN)
}

fn same_alternatives(constraint: Option<&Constraint>) -> Option<&[Constraint]> {
    match constraint? {
        Constraint::Same(alternatives) => Some(alternatives),
        Constraint::All(all) => all.iter().find_map(|inner| same_alternatives(Some(inner))),
        _ => None,
    }
}

impl<'c> Surveyor<'_, 'c> {
    /// The ways that could ever work, the preferred first; if none, what is wrong with the last.
    pub fn ways(
        &mut self,
        job: &'c Job,
        offset: usize,
        in_any_state: bool,
    ) -> Result<Vec<Part<'c>>, Infeasible> {
        let (cluster, component, now) = (self.cluster, &job.components[offset], self.now);
        let own = admit::own_reservation(cluster, component, now)?;
        let mut parts = Vec::with_capacity(1);
        let mut trouble = None;
        for partition in self.partitions(component)? {
            let constraint = component.request.constraint.as_ref();
            let plain = Way {
                partition,
                reservation: own,
                constraint,
                shared_feature: None,
                leaf_switches: None,
                longest: UNLIMITED_RUN,
                starts: now..=NEVER,
                in_any_state,
            };
            let drawn = admit::magnets(cluster, &job.user, component, now)
                .filter(|_| own.is_none() && !job.is_hetjob());
            let drawn =
                drawn.map(|magnet| Way { reservation: Some(magnet), starts: now..=now, ..plain.clone() });
            let prefer = component.request.prefer.as_ref();
            let preferred = prefer.map(|_| Way { constraint: prefer, starts: now..=now, ..plain.clone() });
            let cut = admit::cut_short(cluster, job, &cluster.partitions[partition], now);
            let cut = cut.map(|longest| Way { longest, ..plain.clone() });
            for way in drawn.chain(preferred).chain([plain.clone()]).chain(cut) {
                self.each_variant(way, component, |surveyor, way| match surveyor.part(job, offset, way) {
                    Ok(part) => parts.push(part),
                    Err(unfit) => trouble = Some(unfit),
                });
            }
        }
        trouble.filter(|_| parts.is_empty()).map_or(Ok(parts), Err)
    }

    /// Its partitions, the highest tier first.
    fn partitions(&self, component: &Component) -> Result<Vec<usize>, Infeasible> {
        let all = &self.cluster.partitions;
        let mut found: Vec<usize> = match component.partitions.as_slice() {
            [] => all.iter().position(|partition| partition.is_default).into_iter().collect(),
            names => {
                names.iter().filter_map(|name| self.cluster.partition_index(name)).map(usize::from).collect()
            }
        };
        found.sort_by_key(|&partition| Reverse(all[partition].priority_tier));
        if found.is_empty() {
            Err(Infeasible::UnknownPartition(component.partitions.join(",")))
        } else {
            Ok(found)
        }
    }

    fn each_variant(
        &mut self,
        way: Way<'c>,
        component: &Component,
        mut visit: impl FnMut(&mut Self, Way<'c>),
    ) {
        let by_load = self.cluster.partitions[way.partition].chooses_by_load(&self.cluster.settings);
        let switches =
            component.request.switches.filter(|limit| limit.count > 0 && self.network.is_tree() && !by_load);
        let patience = switches.map(|limit| {
            let wait = limit.wait.min(self.cluster.settings.backfill.max_switch_wait);
            (limit.count, component.eligible_time.unwrap_or(self.now) + wait)
        });
        let alternatives = same_alternatives(way.constraint);
        for choice in 0..alternatives.map_or(1, <[_]>::len) {
            let mut way = Way { shared_feature: alternatives.map(|all| &all[choice]), ..way.clone() };
            if let Some((count, gives_up)) = patience {
                visit(self, Way { leaf_switches: Some(count), ..way.clone() });
                way.starts = gives_up.max(*way.starts.start())..=*way.starts.end();
            }
            visit(self, way);
        }
    }

    fn part(&mut self, job: &'c Job, offset: usize, mut way: Way<'c>) -> Result<Part<'c>, Infeasible> {
        let (cluster, component) = (self.cluster, &job.components[offset]);
        let (partition, request) = (&cluster.partitions[way.partition], &component.request);
        admit::by_partition(cluster, component, partition)?;
        let reservation = way.reservation.map(|at| &cluster.reservations[at]);
        let guest = Guest {
            user: &job.user,
            partition: way.partition,
            reservation: way.reservation,
            alone: request.sharing == Sharing::SameUser || partition.exclusive_user,
            sharing: request.sharing,
        };
        let in_cores = reservation.is_some_and(|reservation| reservation.confines_to_cores());
        let cpu_weight =
            if in_cores { 0 } else { self.inventory.cpu_weight(Some(partition), request.sharing) };
        let mut shape = Shape::new(request, partition, &cluster.settings, cpu_weight);
        shape.recipe.kind.needs_backfill = job.is_hetjob();
        shape.recipe.min_cpus =
            shape.recipe.min_cpus.max(admit::cpus_for_all_memory(cluster, component, partition));
        let (limit, nodes) = (time_limit(component, Some(partition)), (shape.fewest_nodes, shape.most_nodes));
        let (mut duration, fewest, most) = admit::within_bounds(cluster, component, partition, limit, nodes)?;
        shape.bound(fewest, most);
        duration = duration.min(way.longest);
        if cluster.settings.backfill.time_min_as_soft_limit {
            duration = component.time_min.map_or(duration, |least| least.clamp(1, duration));
        }
        if let Some(reservation) = reservation.filter(|reservation| !reservation.flags.flex) {
            way.starts =
                reservation.start.max(*way.starts.start())..=(reservation.end - 1).min(*way.starts.end());
            // Slurm ends a job with its reservation.
            duration = duration.min(reservation.end - way.starts.start()).max(1);
        }
        let admission = self.admission(job, offset, &way, duration, shape.most_nodes);
        let field = self.fields.admitted(&admission, cluster, self.inventory, self.stuck);
        let layout = Layout::new(
            request,
            partition,
            way.constraint,
            way.leaf_switches,
            shape.most_nodes,
            self.network,
            cluster,
        );
        let (needs, thresholds, starts) = (Vec::new(), Default::default(), way.starts);
        self.fit_to_hardware(Part {
            cluster,
            component,
            guest,
            admission,
            shape,
            field,
            needs,
            thresholds,
            layout,
            duration,
            starts,
        })
    }

    fn admission(
        &self,
        job: &'c Job,
        offset: usize,
        way: &Way<'c>,
        duration: Seconds,
        most_nodes: u32,
    ) -> Admission<'c> {
        let (reservations, request) = (&self.cluster.reservations, &job.components[offset].request);
        let mut excluded = request.excluded_nodes.clone();
        // A list longer than the job is a pool to choose from.
        if request.required_nodes.len() > u64::from(most_nodes) {
            excluded |= &self.cluster.partitions[way.partition].nodes - &request.required_nodes;
        }
        let reaches =
            |at: &usize| reservations[*at].flags.floating && self.now + duration > reservations[*at].start;
        let confines = |at: &usize| !reservations[*at].flags.flex && !reservations[*at].flags.any_nodes;
        Admission {
            partition: way.partition,
            features: way.constraint.into_iter().chain(way.shared_feature).collect(),
            excluded: excluded.iter().collect(),
            reservation: way.reservation.filter(confines),
            floating: (0..reservations.len()).filter(reaches).collect(),
            in_any_state: way.in_any_state,
        }
    }

    /// Drops the classes that are too small, and checks that the rest would do if they were empty.
    pub fn fit_to_hardware(&mut self, mut part: Part<'c>) -> Result<Part<'c>, Infeasible> {
        let classes = &self.inventory.classes;
        let holds = |shape: &Shape, class: usize| shape.need(&classes[class], shape.least());
        if !part.shape.is_fixed() || part.shape.tasks.total > 0 {
            let shape = part.shape.clone();
            let usable = part.field.classes.iter().filter(|&&(class, _)| holds(&shape, class).is_some());
            part.shape.narrow(usable.map(|&(class, count)| (&classes[class], count)));
        }
        part.needs = part.field.classes.iter().filter_map(|&(class, _)| holds(&part.shape, class)).collect();
        if part.needs.len() < part.field.classes.len() {
            let usable = part.field.classes.iter().map(|&(class, _)| class);
            let usable = usable.filter(|&class| holds(&part.shape, class).is_some()).collect();
            part.field = self.fields.narrowed(&part.field, usable, self.inventory);
        }
        if part.shape.fewest_nodes > part.field.count.min(part.shape.most_nodes) {
            return Err(self.too_few(&part));
        }
        part.thresholds = thresholds(&part.field, &part.needs, self.inventory);
        let cap = part.guest.cap_on_cpus(self.cluster);
        if part.layout.is_binding() || part.shape.varies_twice() || cap.is_some() {
            let offers = placement::offers_when_empty(&part, self.inventory);
            if !placement::suffices(&part, &offers) {
                let are_enough = offers.len() >= part.shape.fewest_nodes as usize;
                let mut rules: Vec<_> = part.layout.rules().filter(|_| are_enough).collect();
                if rules.is_empty() {
                    rules.push(cap.unwrap_or("--gpus"));
                } else if part.layout.only_requires() && !part.admission.features.is_empty() {
                    rules.push("--constraint");
                }
                return Err(Infeasible::NoLayout { partition: part.partition().name.clone(), rules });
            }
        }
        Ok(part)
    }

    fn too_few(&self, part: &Part) -> Infeasible {
        let mut part = part.clone();
        if part.shape.fewest_nodes > part.shape.most_nodes {
            // Its nodes are too small rather than too few: show what an even share would take.
            let nodes = part.shape.most_nodes;
            let share = |total: u32, least: u32| total.div_ceil(nodes).max(least);
            let (tasks, dealt) = (part.shape.tasks, part.shape.dealt);
            let load =
                Load { tasks: share(tasks.total, tasks.least), dealt: share(dealt.total, dealt.least) };
            part.shape = part.shape.even(nodes, load);
        }
        let partition = part.partition();
        let filtered = tally(partition.nodes.iter().filter_map(|node| self.rules_out(&part, node)));
        let usable = partition.nodes.len() as u32 - filtered.iter().map(|(_, count)| count).sum::<u32>();
        Infeasible::TooFewNodes {
            partition: partition.name.clone(),
            wanted: part.shape.fewest_nodes,
            usable,
            filtered,
        }
    }

    /// Why a node could not serve the part even if it were empty. Its hardware counts before its state.
    pub fn rules_out(&self, part: &Part, node: NodeId) -> Option<FilterReason> {
        let Load { tasks, dealt } = part.shape.least();
        let hardware = || part.shape.recipe.need(self.inventory.class(node), tasks, dealt).err();
        match part.admission.rules_out(self.cluster, self.stuck, node) {
            state @ (None | Some(FilterReason::OutOfService | FilterReason::Stuck)) => hardware().or(state),
            other => other,
        }
    }

    /// A part that stands in for some lost nodes of `part`, anywhere in its field but on `taken`.
    pub fn stand_in(&mut self, part: &Part<'c>, nodes: u32, load: Load, taken: &NodeSet) -> Option<Part<'c>> {
        let mut part = part.clone();
        part.admission.in_any_state = false;
        let open = |node: &NodeId| self.rules_out(&part, *node).is_none() && !taken.contains(*node);
        let open: Vec<NodeId> = nodes_in(&part.field.words).filter(open).collect();
        part.field = self.fields.of(open.into_iter(), self.inventory);
        part.shape = part.shape.even(nodes, load);
        part.layout = Layout::default();
        self.fit_to_hardware(part).ok()
    }
}

/// Each distinct condition with its count, in the order of first appearance.
pub fn tally(conditions: impl Iterator<Item = FilterReason>) -> Vec<(FilterReason, u32)> {
    let mut counts: Vec<(FilterReason, u32)> = Vec::new();
    for condition in conditions {
        match counts.iter_mut().find(|(known, _)| *known == condition) {
            Some((_, count)) => *count += 1,
            None => counts.push((condition, 1)),
        }
    }
    counts
}
