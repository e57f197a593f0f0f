//! Keeps commitments off the nodes that Slurm has refused for a job.

use crate::model::{Commitment, JobId, NodeSet, Policy, Refusal};
use crate::planner::alternatives::AlternativeBuilder;
use crate::planner::request::Alternative;
use crate::planner::state::{Caches, ClusterState};

/// The refusal of a node that the commitment has for the same component.
pub(super) fn refusal_of<'p>(policy: &'p Policy, commitment: &Commitment) -> Option<&'p Refusal> {
    policy.refusals_of(commitment.job).find(|refusal| {
        let placement = commitment.components.get(refusal.component);
        placement.is_some_and(|it| it.nodes().any(|node| refusal.nodes.iter().any(|name| name == node)))
    })
}

/// The alternatives of each component, without the nodes refused for it. `None` if one has too few left.
pub fn without_refused_nodes<'c>(
    state: &ClusterState<'c>,
    caches: &mut Caches<'c>,
    policy: &Policy,
    id: JobId,
    alts: &[Vec<Alternative<'c>>],
) -> Option<Vec<Vec<Alternative<'c>>>> {
    let of_component = |(offset, alts): (usize, &Vec<Alternative<'c>>)| {
        let refused: NodeSet = policy.refused_nodes(state.cluster, id, offset);
        let narrow = |alt: &Alternative<'c>| {
            let open = alt.eligible.iter().filter(|&node| !refused.contains(node));
            let eligible = caches.eligible.of(open, &state.classes);
            (eligible.count >= alt.geometry.min_nodes).then_some(())?;
            let alt = Alternative { eligible, ..alt.clone() };
            AlternativeBuilder::new(state, caches).fit_to_hardware(alt).ok()
        };
        Some(alts.iter().filter_map(narrow).collect::<Vec<_>>()).filter(|left| !left.is_empty())
    };
    alts.iter().enumerate().map(of_component).collect()
}
