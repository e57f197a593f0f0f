//! Adds alternatives on those nodes where a job stays within its accounting limits.

use super::builder::AlternativeBuilder;
use crate::model::{Infeasible, Limit, NodeId, Share};
use crate::planner::node_classes::NodeClasses;
use crate::planner::quotas::Usage;
use crate::planner::request::Alternative;
use crate::planner::resources::{GPUS, NodeAlloc, NodeAssignment};

impl<'c> AlternativeBuilder<'_, 'c> {
    pub fn add_within_limits(&mut self, alts: &mut [Vec<Alternative<'c>>]) {
        self.add_smaller_nodes(alts);
        for alts in alts {
            for at in (0..alts.len()).rev() {
                if let Some(allowed) = self.on_allowed_classes(&alts[at]) {
                    alts.insert(at + 1, allowed);
                }
            }
            for at in (0..alts.len()).rev() {
                if let Some(smaller) = self.on_counted_nodes(&alts[at]) {
                    alts.insert(at, smaller);
                }
            }
        }
    }

    /// The alternative on the node classes that meet its limits. Small nodes may miss a minimum, or be
    /// needed in such numbers that they pass a maximum.
    fn on_allowed_classes(&mut self, alt: &Alternative<'c>) -> Option<Alternative<'c>> {
        if alt.demands.len() < 2 {
            return None;
        }
        let limits = self.quotas.limits_on(alt)?;
        if alt.geometry.is_fixed() && !limits.has_minimum() {
            return None;
        }
        let mut allowed = Vec::new();
        for (at, &(class, _)) in alt.eligible.classes.iter().enumerate() {
            let nodes = alt.geometry.nodes_needed(&self.state.classes.all[class]);
            let usage = || usage_on(&self.state.classes, alt, at, nodes);
            if self.quotas.add_claims(&mut Vec::new(), alt, usage).is_ok() {
                allowed.push(class);
            }
        }
        if allowed.len() == alt.eligible.classes.len() {
            return None;
        }
        let eligible = self.eligible.narrowed(&alt.eligible, allowed, &self.state.classes);
        if eligible.count < alt.geometry.min_nodes {
            return None;
        }
        self.fit_to_hardware(Alternative { eligible, ..alt.clone() }).ok()
    }

    /// When a limit on nodes is used up, the alternative on the nodes that the limit counts already.
    fn on_counted_nodes(&mut self, alt: &Alternative<'c>) -> Option<Alternative<'c>> {
        if alt.fills_its_nodes() {
            return None;
        }
        let limits = self.quotas.limits_on(alt)?;
        let counted = self.state.quota_usage.counted_nodes(&limits, alt, self.state.grid.now)?;
        let nodes: Vec<NodeId> = counted.iter().filter(|&node| alt.eligible.mask[node as usize]).collect();
        self.confined(alt, &nodes)
    }

    /// For each alternative whose larger nodes would break a limit, adds one on the smaller nodes alone.
    fn add_smaller_nodes(&mut self, alts: &mut [Vec<Alternative<'c>>]) {
        let mut is_at_risk = |alt: &Alternative<'c>| {
            alt.demands.windows(2).any(|pair| pair[0] != pair[1]) && self.quotas.limits_on(alt).is_some()
        };
        if !alts.iter().flatten().any(&mut is_at_risk) {
            return;
        }
        if let [alts] = alts {
            for at in (0..alts.len()).rev() {
                let Some(smaller) = self.within_limits(&alts[at]) else { continue };
                // On several nodes, a large one may yet do beside small ones.
                if alts[at].geometry.min_nodes > 1 {
                    alts.insert(at + 1, smaller)
                } else {
                    alts[at] = smaller
                }
            }
        } else if let Some(unit) = self.exceeded_together(alts) {
            for alts in alts {
                let smaller: Vec<_> =
                    alts.iter().filter_map(|alt| self.on_smallest_nodes(alt, &unit)).collect();
                alts.extend(smaller);
            }
        }
    }

    /// The alternative on its smallest nodes: as many as allow any choice among them within the limits.
    fn within_limits(&mut self, alt: &Alternative<'c>) -> Option<Alternative<'c>> {
        let unit = (0..alt.demands.len()).find_map(|class| self.exceeded_on(&[(alt, class)]))?;
        let (_, nodes) = by_size(&self.state.classes, alt, &unit);
        let wanted = alt.geometry.min_nodes as usize;
        let choices: Vec<&[NodeId]> = nodes.windows(wanted).collect();
        let allowed = choices.partition_point(|choice| !self.breaks_a_limit(alt, choice));
        self.confined(alt, &nodes[..allowed.checked_sub(1)? + wanted])
    }

    /// The unit of a limit that the components break together when each gets its largest nodes.
    fn exceeded_together(&mut self, alts: &[Vec<Alternative<'c>>]) -> Option<String> {
        let largest = |alt: &Alternative| {
            let size = |alloc: NodeAlloc| (alloc.cpus, alloc.resources.0[GPUS], alloc.memory_mb);
            (0..alt.demands.len()).max_by_key(|&class| size(alt.demands[class].alloc)).unwrap_or(0)
        };
        let plainest = alts.iter().filter_map(|alts| alts.last());
        self.exceeded_on(&plainest.map(|alt| (alt, largest(alt))).collect::<Vec<_>>())
    }

    /// The alternative on nodes no larger than the largest that it cannot do without.
    fn on_smallest_nodes(&mut self, alt: &Alternative<'c>, unit: &str) -> Option<Alternative<'c>> {
        let (sizes, nodes) = by_size(&self.state.classes, alt, unit);
        let largest = sizes[alt.geometry.min_nodes as usize - 1];
        self.confined(alt, &nodes[..sizes.partition_point(|&size| size <= largest)])
    }

    /// The alternative on `nodes` alone. `None` if these are too few, or all that it had.
    fn confined(&mut self, alt: &Alternative<'c>, nodes: &[NodeId]) -> Option<Alternative<'c>> {
        if !(alt.geometry.min_nodes..alt.eligible.count).contains(&(nodes.len() as u32)) {
            return None;
        }
        let eligible = self.eligible.of(nodes.iter().copied(), &self.state.classes);
        self.fit_to_hardware(Alternative { eligible, ..alt.clone() }).ok()
    }

    /// The unit of a limit that these alternatives break if each has only nodes of the class beside it.
    fn exceeded_on(&mut self, alts: &[(&Alternative<'c>, usize)]) -> Option<String> {
        let mut claims = Vec::new();
        alts.iter().find_map(|&(alt, class)| {
            let usage = || usage_on(&self.state.classes, alt, class, alt.geometry.min_nodes);
            let claimed = self.quotas.add_claims(&mut claims, alt, usage);
            exceeded_unit(claimed.err()?)
        })
    }

    fn breaks_a_limit(&mut self, alt: &Alternative<'c>, nodes: &[NodeId]) -> bool {
        let assignment =
            |&node: &NodeId| NodeAssignment { node, alloc: alt.min_demand(&self.state.classes, node).alloc };
        let (_, broken) =
            self.quotas.claims_of(&self.state.classes, &[alt], &[nodes.iter().map(assignment).collect()]);
        broken.and_then(|(_, cause)| exceeded_unit(cause)).is_some()
    }

    /// Narrows a range of nodes to the counts that its limits allow, if there are any.
    pub fn bound_by_limits(&mut self, alt: &mut Alternative<'c>) -> Result<(), Infeasible> {
        let Some(limits) = self.quotas.limits_on(alt) else { return Ok(()) };
        let asked = alt.geometry.min_nodes..=alt.geometry.max_nodes;
        let within = |nodes: Option<u64>| u32::try_from(nodes?).ok().filter(|nodes| asked.contains(nodes));
        let most = within(limits.max_nodes()).unwrap_or(*asked.end());
        // More nodes than it needs could run it into a limit, so it widens only to meet one.
        let wants_max_nodes = std::mem::take(&mut alt.geometry.wants_max_nodes);
        let fewest = within(wants_max_nodes.then(|| limits.min_nodes(alt)));
        let fewest =
            fewest.filter(|&fewest| fewest <= most.min(alt.eligible.count)).unwrap_or(*asked.start());
        if (fewest..=most) != asked {
            let mut narrower = alt.clone();
            narrower.geometry.bound(fewest, most);
            *alt = self.fit_to_hardware(narrower)?;
        }
        Ok(())
    }
}

/// How much of `unit` the minimum share takes on each eligible node, ascending, and those nodes.
fn by_size(classes: &NodeClasses, alt: &Alternative, unit: &str) -> (Vec<u64>, Vec<NodeId>) {
    let mut sizes = vec![0; classes.all.len()];
    for (at, &(class, _)) in alt.eligible.classes.iter().enumerate() {
        sizes[class] = usage_on(classes, alt, at, 1).total(unit);
    }
    let mut nodes: Vec<_> = alt.eligible.iter().map(|node| (sizes[classes.index_of(node)], node)).collect();
    nodes.sort_unstable();
    nodes.into_iter().unzip()
}

/// The usage of the minimum share on this many nodes of the class at this position of `eligible.classes`.
fn usage_on(classes: &NodeClasses, alt: &Alternative, class: usize, nodes: u32) -> Usage {
    let each = classes.all[alt.eligible.classes[class].0].resources(&alt.demands[class].alloc);
    Usage::of(&[Share { nodes: (0..nodes).collect(), each }], alt.component, alt.duration)
}

fn exceeded_unit(cause: Infeasible) -> Option<String> {
    match cause {
        Infeasible::Limit(Limit { unit, wanted, allowed, .. }) if wanted > allowed => Some(unit),
        _ => None,
    }
}
