//! Replaces the nodes that a commitment has lost, and keeps all else that the rules on its nodes let it.

use super::resolved::{ResolvedCommitment, holds_request, offer_within};
use super::revalidation::{NodeReadiness, Revalidation};
use crate::model::{Change, Commitment, Entry, Eviction, JobIdx, NodeSet, ReleaseCause, Time};
use crate::planner::alternatives::AlternativeBuilder;
use crate::planner::budget::Budget;
use crate::planner::preempt::{VictimSet, choose_victims};
use crate::planner::request::{Alternative, NodeShare};
use crate::planner::resources::NodeAssignment;
use crate::planner::search::StartQuery;

const MAX_REPAIRS: u32 = 2;

fn nodes_of(resolved: &ResolvedCommitment, offset: usize) -> NodeSet {
    resolved.assignments[offset].iter().map(|on| on.node).collect()
}

/// The nodes that a component keeps, with those that it blocks from there.
fn claimed(resolved: &ResolvedCommitment, offset: usize, lost: &NodeSet) -> NodeSet {
    let kept = nodes_of(resolved, offset) - lost;
    kept.iter().flat_map(|node| resolved.alts[offset].set_rules.claimed_with(node)).collect()
}

/// What to replace, the least first: the lost nodes, then the segments in their blocks, then every
/// affected component whose nodes must obey a rule together.
fn nodes_to_replace(resolved: &ResolvedCommitment, lost: &NodeSet) -> Vec<NodeSet> {
    let (mut segments, mut components) = (lost.clone(), lost.clone());
    for offset in resolved.waiting() {
        let (rules, own) = (&resolved.alts[offset].set_rules, nodes_of(resolved, offset));
        if let Some(blocks) = rules.topology.as_ref().filter(|_| rules.segment.is_some()) {
            segments |=
                (&own & lost).iter().flat_map(|node| blocks.unit_of(node)).collect::<NodeSet>() & &own;
        }
        if !rules.only_requires() && !own.is_disjoint(lost) {
            components |= own;
        }
    }
    let mut sets = vec![lost.clone(), segments, components];
    sets.dedup();
    sets
}

impl<'c> Revalidation<'_, '_, 'c> {
    /// Returns the commitment's entry, or releases it.
    pub fn repair(
        &mut self,
        mut commitment: Commitment,
        mut resolved: ResolvedCommitment<'c>,
        mut nodes: NodeReadiness,
    ) -> Option<Entry> {
        let lost_names = self.names(&nodes.lost);
        let repaired = nodes_to_replace(&resolved, &nodes.lost).into_iter().find_map(|lost| {
            let kept =
                (0..resolved.alts.len()).fold(NodeSet::new(), |all, at| all | claimed(&resolved, at, &lost));
            self.drop_victims(&mut commitment, |state, victim| {
                !state.running.nodes_of(victim).any(|node| kept.contains(node))
            });
            let before = resolved.assignments.clone();
            let replaced = self.replace_lost_nodes(&commitment, &mut resolved, &lost);
            if replaced.is_none() {
                resolved.assignments = before;
            }
            Some((lost, replaced?))
        });
        let Some((lost, (victims, clear_at))) = repaired else {
            self.release(&commitment, ReleaseCause::BeyondRepair(lost_names));
            return None;
        };
        nodes.busy |= &lost;
        nodes.lost = lost;
        let now = self.state.grid.now;
        self.update.ledger.recent_fences.push((now, nodes.lost.len()));
        nodes.ready_at = nodes.ready_at.max(clear_at);
        if clear_at == now {
            nodes.busy -= &nodes.lost;
        }
        commitment.repairs += 1;
        commitment.expected_start = nodes.ready_at + commitment.start_delay;
        self.update.changes.push(Change::Repaired(commitment.job, lost_names));
        self.book(commitment, &resolved, &nodes, victims)
    }

    /// Replaces the lost nodes. Returns the victims on the new nodes, and when those nodes will be free.
    fn replace_lost_nodes(
        &mut self,
        commitment: &Commitment,
        resolved: &mut ResolvedCommitment<'c>,
        lost: &NodeSet,
    ) -> Option<(Vec<(JobIdx, Eviction)>, Time)> {
        if commitment.repairs >= MAX_REPAIRS {
            return None;
        }
        let others = self.update.ledger.commitments.iter().filter(|other| other.job != commitment.job);
        let fenced: NodeSet =
            others.flat_map(Commitment::fenced_nodes).filter_map(|name| self.names.node(name)).collect();
        let is_lost = |assignment: &NodeAssignment| lost.contains(assignment.node);
        let affected: Vec<usize> =
            resolved.waiting().filter(|&offset| resolved.assignments[offset].iter().any(is_lost)).collect();
        let mut requests = Vec::new();
        for &offset in &affected {
            let (alt, assignments) = (&resolved.alts[offset], &resolved.assignments[offset]);
            let on_lost = assignments.iter().filter(|on| is_lost(on));
            let shares = on_lost.clone().filter_map(|on| offer_within(self.state, alt, on));
            let most = |all: NodeShare, each: NodeShare| NodeShare {
                tasks: all.tasks.max(each.tasks),
                job_gres: all.job_gres.max(each.job_gres),
            };
            let share = shares.map(|offer| offer.share).fold(alt.geometry.min_share(), most);
            let siblings = (0..resolved.alts.len()).filter(|&other| other != offset);
            let foreign = siblings.fold(fenced.clone(), |all, other| all | claimed(resolved, other, lost));
            let foreign: NodeSet = foreign.iter().flat_map(|node| alt.set_rules.claimed_with(node)).collect();
            let kept = nodes_of(resolved, offset) - lost;
            let taken = foreign
                | &kept
                | self.update.policy.refused_nodes(self.state.cluster, commitment.job, offset);
            let mut builder = AlternativeBuilder::new(self.state, self.caches);
            requests.push(builder.replacement_request(
                alt,
                on_lost.count() as u32,
                share,
                (&kept, &taken),
            )?);
        }
        let replacement = self.replacement(commitment, &requests.iter().collect::<Vec<_>>())?;
        for (&offset, new) in affected.iter().zip(replacement.assignments) {
            let assignments = &mut resolved.assignments[offset];
            assignments.retain(|assignment| !is_lost(assignment));
            assignments.extend(new);
            assignments.sort_unstable_by_key(|assignment| assignment.node);
            holds_request(self.state, &resolved.alts[offset], assignments).then_some(())?;
        }
        let victims =
            self.update.evictions_for(self.state, resolved.job, commitment.job, &replacement.victims);
        let within_caps = self.update.exceeded_cap(resolved.job, commitment.job, &victims, 0).is_none();
        within_caps.then_some((victims, replacement.clear_at))
    }

    fn replacement(&mut self, commitment: &Commitment, alts: &[&Alternative<'c>]) -> Option<VictimSet> {
        let (now, kill_wait) = (self.state.grid.now, self.state.cluster.settings.kill_wait);
        let mut budget = Budget::unlimited();
        let duration_offset = (commitment.expected_start - now).max(0);
        let query = StartQuery { duration_offset, ..StartQuery::new(alts, now..=now) };
        if let Some(found) = query.earliest(self.state, self.caches, &mut budget).ok()? {
            return Some(VictimSet { assignments: found.assignments, clear_at: now, ..VictimSet::default() });
        }
        let preemptees: Vec<_> =
            alts.iter().map(|alt| self.preemptee_cache.of(self.state, self.update.policy, alt)).collect();
        let in_time = |grace| now + grace + kill_wait <= commitment.deadline;
        let query = StartQuery { preemptees: &preemptees, ..query };
        choose_victims(self.state, self.caches, self.preemptee_cache, &query, in_time, &mut budget).ok()?
    }
}
