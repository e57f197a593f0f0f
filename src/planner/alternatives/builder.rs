//! Builds a component's alternatives: each partition, with and without `--prefer`, each choice of `[a|b]`.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use crate::model::{
    Component, Constraint, Infeasible, Job, NEVER, NodeId, NodeSet, PartitionIdx, Request, ReservationIdx,
    Seconds, Time, UNLIMITED_RUN,
};
use crate::planner::quotas::Quotas;
use crate::planner::request::{
    Alternative, EligibleNodesCache, Geometry, NodeFilter, NodeSetRules, NodeShare, NodeStates, SharingKey,
    check_partition, magnetic_reservations, own_reservation, tally, thresholds, time_limit, time_min_limit,
    within_bounds,
};
use crate::planner::select::{offers_when_empty, suffices};
use crate::planner::state::{Caches, ClusterState};

pub struct AlternativeBuilder<'a, 'c> {
    pub(super) state: &'a ClusterState<'c>,
    pub(super) eligible: &'a mut EligibleNodesCache<'c>,
    pub(super) quotas: &'a mut Quotas<'c>,
}

/// The choices that make one alternative.
#[derive(Clone)]
struct AlternativeSpec<'c> {
    partition: PartitionIdx,
    reservation: Option<ReservationIdx>,
    constraint: Option<&'c Constraint>,
    /// The one feature of `[a|b]` that all nodes must have.
    shared_feature: Option<&'c Constraint>,
    leaf_switches: Option<u32>,
    /// What `--time-min` lets the time limit be cut to.
    longest: Seconds,
    starts: RangeInclusive<Time>,
    states: NodeStates,
}

fn same_alternatives(constraint: Option<&Constraint>) -> Option<&[Constraint]> {
    match constraint? {
        Constraint::Same(alternatives) => Some(alternatives),
        Constraint::All(all) => all.iter().find_map(|inner| same_alternatives(Some(inner))),
        _ => None,
    }
}

impl<'a, 'c> AlternativeBuilder<'a, 'c> {
    pub fn new(state: &'a ClusterState<'c>, caches: &'a mut Caches<'c>) -> Self {
        Self { state, eligible: &mut caches.eligible, quotas: &mut caches.quotas }
    }

    /// The alternatives that could ever run, the preferred first. If there are none, the last one's error.
    pub fn for_component(
        &mut self,
        job: &'c Job,
        offset: usize,
        states: NodeStates,
    ) -> Result<Vec<Alternative<'c>>, Infeasible> {
        let (cluster, component, now) = (self.state.cluster, &job.components[offset], self.state.grid.now);
        let own = own_reservation(cluster, component, now)?;
        let mut alts = Vec::with_capacity(1);
        let mut last_error = None;
        for partition in self.partitions(component)? {
            let constraint = component.request.constraint.as_ref();
            let plain = AlternativeSpec {
                partition,
                reservation: own,
                constraint,
                shared_feature: None,
                leaf_switches: None,
                longest: UNLIMITED_RUN,
                starts: now..=NEVER,
                states,
            };
            let magnetic = magnetic_reservations(cluster, &job.user, component, now)
                .filter(|_| own.is_none() && !job.is_hetjob());
            let magnetic = magnetic.map(|reservation| AlternativeSpec {
                reservation: Some(reservation),
                starts: now..=now,
                ..plain.clone()
            });
            let prefer = component.request.prefer.as_ref();
            let preferred =
                prefer.map(|_| AlternativeSpec { constraint: prefer, starts: now..=now, ..plain.clone() });
            if let Some(preferred) = preferred.as_ref().filter(|_| component.request.checks_prefer)
                && let Some(cause) = self.never_met(job, offset, preferred)
            {
                last_error = Some(cause);
                continue;
            }
            let cut = time_min_limit(cluster, job, &cluster.partitions[partition], now);
            let cut = cut.map(|longest| AlternativeSpec { longest, ..plain.clone() });
            for spec in magnetic.chain(preferred).chain([plain.clone()]).chain(cut) {
                self.each_variant(spec, component, |builder, spec| match builder.build(job, offset, spec) {
                    Ok(alt) => alts.push(alt),
                    Err(cause) => last_error = Some(cause),
                });
            }
        }
        last_error.filter(|_| alts.is_empty()).map_or(Ok(alts), Err)
    }

    /// Why no nodes could ever meet `spec`, in or out of service.
    fn never_met(&mut self, job: &'c Job, offset: usize, spec: &AlternativeSpec<'c>) -> Option<Infeasible> {
        let spec = AlternativeSpec { states: NodeStates::Any, ..spec.clone() };
        let mut causes = Vec::new();
        self.each_variant(spec, &job.components[offset], |builder, spec| {
            causes.push(builder.build(job, offset, spec).err());
        });
        causes.into_iter().collect::<Option<Vec<_>>>()?.pop()
    }

    /// The component's partitions, the highest tier first.
    fn partitions(&self, component: &Component) -> Result<Vec<PartitionIdx>, Infeasible> {
        let all = &self.state.cluster.partitions;
        let mut found: Vec<PartitionIdx> = match component.partitions.as_slice() {
            [] => all.position(|partition| partition.is_default).into_iter().collect(),
            names => names.iter().filter_map(|name| self.state.cluster.partition_index(name)).collect(),
        };
        found.sort_by_key(|&partition| Reverse(all[partition].priority_tier));
        if found.is_empty() {
            return Err(Infeasible::UnknownPartition(component.partitions.join(",")));
        }
        Ok(found)
    }

    fn each_variant(
        &mut self,
        spec: AlternativeSpec<'c>,
        component: &Component,
        mut visit: impl FnMut(&mut Self, AlternativeSpec<'c>),
    ) {
        let by_load =
            self.state.cluster.partitions[spec.partition].chooses_by_load(&self.state.cluster.settings);
        let minds_switches =
            self.state.topologies[spec.partition].is_tree() && !by_load && !component.request.spread_job;
        let switches = component.request.switches.filter(|limit| limit.count > 0 && minds_switches);
        let switch_wait = switches.map(|limit| {
            let wait = limit.wait.min(self.state.cluster.settings.backfill.max_switch_wait);
            (limit.count, component.eligible_time.unwrap_or(self.state.grid.now) + wait)
        });
        let alternatives = same_alternatives(spec.constraint);
        for choice in 0..alternatives.map_or(1, <[_]>::len) {
            let mut spec =
                AlternativeSpec { shared_feature: alternatives.map(|all| &all[choice]), ..spec.clone() };
            if let Some((count, gives_up)) = switch_wait {
                visit(self, AlternativeSpec { leaf_switches: Some(count), ..spec.clone() });
                spec.starts = gives_up.max(*spec.starts.start())..=*spec.starts.end();
            }
            visit(self, spec);
        }
    }

    fn build(
        &mut self,
        job: &'c Job,
        offset: usize,
        mut spec: AlternativeSpec<'c>,
    ) -> Result<Alternative<'c>, Infeasible> {
        let (cluster, component) = (self.state.cluster, &job.components[offset]);
        let (partition, request) = (&cluster.partitions[spec.partition], &component.request);
        check_partition(cluster, component, partition)?;
        let reservation = spec.reservation.map(|at| &cluster.reservations[at]);
        let sharing = SharingKey::new(cluster, job, component, Some(spec.partition), spec.reservation);
        let cpu_weight = sharing.cpu_weight(cluster, &self.state.classes);
        let mut geometry = Geometry::new(cluster, job, component, partition, cpu_weight);
        let (limit, nodes) =
            (time_limit(component, Some(partition)), (geometry.min_nodes, geometry.max_nodes));
        let (mut duration, fewest, most) = within_bounds(cluster, component, partition, limit, nodes)?;
        geometry.bound(fewest, most);
        duration = duration.min(spec.longest);
        if cluster.settings.backfill.time_min_as_soft_limit {
            duration = component.time_min.map_or(duration, |least| least.clamp(1, duration));
        }
        if let Some(reservation) = reservation.filter(|reservation| !reservation.flags.flex) {
            spec.starts =
                reservation.start.max(*spec.starts.start())..=(reservation.end - 1).min(*spec.starts.end());
            // Slurm ends a job with its reservation.
            duration = duration.min(reservation.end - spec.starts.start()).max(1);
        }
        let filter = self.node_filter(request, &spec, duration, geometry.max_nodes);
        let eligible = self.eligible.admitted(&filter, cluster, &self.state.classes, &self.state.stuck);
        let (topology, nodes) = (&self.state.topologies[spec.partition], (fewest, most));
        let mut set_rules = NodeSetRules::new(cluster, topology, request, partition, spec.constraint, nodes);
        set_rules.leaf_switches = spec.leaf_switches;
        let (demands, thresholds, starts) = (Vec::new(), Default::default(), spec.starts);
        self.fit_to_hardware(Alternative {
            cluster,
            job,
            component,
            sharing,
            filter,
            geometry,
            eligible,
            demands,
            thresholds,
            set_rules,
            duration,
            starts,
        })
    }

    fn node_filter(
        &self,
        request: &Request,
        spec: &AlternativeSpec<'c>,
        duration: Seconds,
        max_nodes: u32,
    ) -> NodeFilter<'c> {
        let reservations = &self.state.cluster.reservations;
        let mut excluded = request.excluded_nodes.clone();
        // A list longer than the job is a pool to choose from.
        if request.required_nodes.len() > u64::from(max_nodes) {
            excluded |= &self.state.cluster.partitions[spec.partition].nodes - &request.required_nodes;
        }
        let reaches = |at: &ReservationIdx| {
            reservations[*at].flags.floating && self.state.grid.now + duration > reservations[*at].start
        };
        let confines =
            |at: &ReservationIdx| !reservations[*at].flags.flex && !reservations[*at].flags.any_nodes;
        NodeFilter {
            partition: spec.partition,
            features: spec.constraint.into_iter().chain(spec.shared_feature).collect(),
            excluded: excluded.iter().collect(),
            reservation: spec.reservation.filter(confines),
            floating: reservations.indices().filter(reaches).collect(),
            states: spec.states,
        }
    }

    /// Drops the classes that are too small, and checks that the rest would do if they were empty.
    pub fn fit_to_hardware(&mut self, mut alt: Alternative<'c>) -> Result<Alternative<'c>, Infeasible> {
        let classes = &self.state.classes.all;
        let holds =
            |geometry: &Geometry, class: usize| geometry.demand(&classes[class], geometry.min_share());
        if !alt.geometry.is_fixed() || alt.geometry.tasks.total > 0 {
            let geometry = alt.geometry.clone();
            let usable = alt.eligible.classes.iter().filter(|&&(class, _)| holds(&geometry, class).is_some());
            alt.geometry.narrow(usable.map(|&(class, count)| (&classes[class], count)));
        }
        alt.demands =
            alt.eligible.classes.iter().filter_map(|&(class, _)| holds(&alt.geometry, class)).collect();
        if alt.demands.len() < alt.eligible.classes.len() {
            let usable = alt.eligible.classes.iter().map(|&(class, _)| class);
            let usable = usable.filter(|&class| holds(&alt.geometry, class).is_some()).collect();
            alt.eligible = self.eligible.narrowed(&alt.eligible, usable, &self.state.classes);
        }
        if alt.geometry.min_nodes > alt.eligible.count.min(alt.geometry.max_nodes) {
            return Err(self.too_few(&alt));
        }
        alt.thresholds = thresholds(&alt.eligible, &alt.demands, &self.state.classes);
        let cap = alt.sharing.cap_on_cpus(self.state.cluster);
        if alt.set_rules.is_binding() || alt.geometry.varies_twice() || cap.is_some() {
            let offers = offers_when_empty(&alt, &self.state.classes);
            if !suffices(&alt, &offers) {
                let are_enough = offers.len() >= alt.geometry.min_nodes as usize;
                let mut rules: Vec<_> = alt.set_rules.rules().filter(|_| are_enough).collect();
                if rules.is_empty() {
                    rules.push(cap.unwrap_or("--gpus"));
                } else if alt.set_rules.only_requires() && !alt.filter.features.is_empty() {
                    rules.push("--constraint");
                }
                return Err(Infeasible::NoLayout { partition: alt.partition().name.clone(), rules });
            }
        }
        Ok(alt)
    }

    fn too_few(&self, alt: &Alternative) -> Infeasible {
        let mut alt = alt.clone();
        if alt.geometry.min_nodes > alt.geometry.max_nodes {
            // The nodes are too small rather than too few, so report what an even share would need.
            let nodes = alt.geometry.max_nodes;
            alt.geometry = alt.geometry.even(nodes, alt.geometry.even_share(nodes));
        }
        let partition = alt.partition();
        let reason = |node| alt.rules_out(&self.state.classes, &self.state.stuck, node);
        let (filtered, usable) = tally(&partition.nodes, reason);
        let (partition, wanted) = (partition.name.clone(), alt.geometry.min_nodes);
        Infeasible::TooFewNodes { partition, wanted, usable, filtered }
    }

    /// A request for nodes to join the `kept` ones, among those eligible for `alt` and not in `taken`.
    pub fn replacement_request(
        &mut self,
        alt: &Alternative<'c>,
        nodes: u32,
        share: NodeShare,
        (kept, taken): (&NodeSet, &NodeSet),
    ) -> Option<Alternative<'c>> {
        let mut alt = alt.clone();
        alt.filter.states = NodeStates::InService;
        let open = |node: &NodeId| {
            alt.rules_out(&self.state.classes, &self.state.stuck, *node).is_none() && !taken.contains(*node)
        };
        let open: Vec<NodeId> = alt.eligible.iter().filter(open).collect();
        alt.eligible = self.eligible.of(open.into_iter(), &self.state.classes);
        alt.geometry = alt.geometry.even(nodes, share);
        alt.set_rules = alt.set_rules.keeping(kept);
        self.fit_to_hardware(alt).ok()
    }
}
