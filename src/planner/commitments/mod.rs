//! Commitments: made, kept, repaired and released.

mod blockers;
mod caps;
mod observe;
mod recheck;
mod refusals;
mod repair;
mod resolved;
mod revalidation;
mod update;

pub use observe::NameIndex;
pub use refusals::without_refused_nodes;
pub use revalidation::Revalidation;
pub use update::{LedgerUpdate, release, stored_placements};

use crate::model::{Entry, ReleaseCause};
use crate::planner::dependencies::Dependencies;
use resolved::ResolvedCommitment;

/// Keeps, repairs or releases each commitment. Returns a plan entry for each one that remains.
pub fn revalidate(mut revalidation: Revalidation) -> Vec<Entry> {
    if revalidation.update.ledger.commitments.is_empty() {
        return Vec::new();
    }
    let (mut open, mut dependencies) = (Vec::new(), Dependencies::new(revalidation.state));
    for commitment in revalidation.update.ledger.commitments.clone() {
        if revalidation.has_started(&commitment) {
            revalidation.finish(commitment);
            continue;
        }
        if let Some(refusal) = refusals::refusal_of(revalidation.update.policy, &commitment) {
            revalidation.release(&commitment, ReleaseCause::Refused(refusal.words.clone()));
            continue;
        }
        let Revalidation { state, caches, names, .. } = &mut revalidation;
        let resolved = ResolvedCommitment::new(state, caches, names, &commitment).and_then(|resolved| {
            revalidation.recheck_job(&mut dependencies, &commitment, &resolved).map(|()| resolved)
        });
        match resolved {
            Ok(resolved) => open.push((commitment, resolved)),
            Err(cause) => revalidation.release(&commitment, cause),
        }
    }
    let (mut entries, mut broken) = (Vec::new(), Vec::new());
    for (mut commitment, resolved) in open {
        revalidation.drop_exempt_victims(&mut commitment, resolved.job);
        let nodes = revalidation.readiness(&commitment, &resolved);
        let may_change = !revalidation.update.is_stale && !nodes.busy.is_empty();
        if may_change && revalidation.state.grid.now > commitment.deadline {
            revalidation.time_out(&commitment, &nodes.busy);
        } else if !may_change || nodes.lost.is_empty() {
            entries.extend(revalidation.book(commitment, &resolved, &nodes, Vec::new()));
        } else {
            broken.push((commitment, resolved, nodes));
        }
    }
    // A repair looks for other nodes, so the sound commitments must be booked before it.
    for (commitment, resolved, nodes) in broken {
        entries.extend(revalidation.repair(commitment, resolved, nodes));
    }
    entries
}
