//! The commonest outcome of a revalidation: every commitment still waits for its nodes, and nothing changes.

use super::active::ActiveJobs;
use super::bits::{add_nodes, count, nodes_in, overlaps};
use super::machine::UniformMachine;
use crate::model::{Commitment, Eviction, Slot, Stage, State};
use crate::simulate::sim::plan::{SimCycle, SimEntry, Wait};

/// The entries of the commitments. `None` if the planner might change the ledger, or start one of their jobs.
pub fn still_waiting(
    cycle: &SimCycle,
    machine: &UniformMachine,
    active: &ActiveJobs,
) -> Option<Vec<SimEntry>> {
    let is_settled = |eviction: &Eviction| {
        eviction.stage == Stage::Gone || (eviction.signalled_at.is_some() && active.has_run(eviction.run))
    };
    let entry = |commitment| entry(cycle, machine, active, commitment);
    match cycle.ledger.evictions.iter().all(is_settled) {
        true => cycle.ledger.commitments.iter().map(entry).collect(),
        false => None,
    }
}

fn entry(
    cycle: &SimCycle,
    machine: &UniformMachine,
    active: &ActiveJobs,
    commitment: &Commitment,
) -> Option<SimEntry> {
    let now = cycle.now;
    let position = (0..cycle.pending.len()).find(|&position| cycle.job(position).id == commitment.job)?;
    let (job, mut nodes) = (cycle.job(position), machine.no_nodes());
    add_nodes(&mut nodes, commitment.nodes().map(|name| machine.ids[name]));
    let last_end = active.on(&nodes).next().map(|holder| holder.end);
    let ready_at = last_end.or(overlaps(&nodes, &active.completing).then_some(now + 1))?;
    let is_sound = ready_at <= commitment.deadline && count(&active.down) == 0;
    if !is_sound || commitment.clear_since.is_some() || job.begin_time() > Some(now) {
        return None;
    }
    let slot = Slot {
        held_from: now,
        start: ready_at.max(commitment.clear_at()) + commitment.start_delay,
        duration: machine.demand(job).duration,
        // Only the nodes of the whole job matter until it starts.
        placements: vec![machine.placement(nodes_in(&nodes))],
        ..Slot::default()
    };
    let (index, state) = (cycle.pending[position].index, State::Preempting);
    Some(SimEntry { job: index, id: job.id, state, slot: Some(slot), wait: Wait::Nodes })
}
