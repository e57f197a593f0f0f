//! Holds a victim's dependents back while it may exit on its signal.
//!
//! To Slurm such an exit is the job's own end, which settles every condition on it. So each
//! dependent gets a begin time first, and its conditions back once the victim is queued again. A
//! begin time, unlike a hold, runs out by itself if we die.

use std::collections::BTreeSet;

use super::controller::{Address, Command, Fields};
use super::dependents::{Dependent, Index};
use super::endings::is_running;
use super::step::{MAX_TRIES, View};
use crate::model::{JobId, JobState, PreemptAction, RunId, Seconds, Time};
use crate::store::{Ending, Gate, Stored};

/// How far a gate is set past the end of its victims' grace. It is renewed when half is left.
const GATE_MARGIN: Seconds = 600;

#[derive(Default)]
pub struct Gating {
    pub commands: Vec<Command>,
    /// The victims with a dependent that is not yet seen to be held back.
    pub exposed: BTreeSet<RunId>,
}

pub fn keep_all(view: &View, stored: &mut Stored) -> Gating {
    add_gates(view, stored);
    let mut gating = Gating::default();
    let endings = &stored.enforcer.endings;
    stored.enforcer.gates.retain_mut(|gate| {
        let job = view.job(gate.job).filter(|job| gate.component < job.components.len());
        let dependent = job.map(|job| Dependent { job, offset: gate.component });
        let Some(dependent) = dependent.filter(|it| it.component().state == JobState::Pending) else {
            return false;
        };
        let victims = endings.iter().filter(|ending| gate.victims.contains(&ending.eviction.run));
        let grace_end = victims.map(|ending| ending.due().unwrap_or(view.now + ending.eviction.grace)).max();
        let fields = match grace_end {
            Some(end) => close(gate, dependent, end.max(view.now), &mut gating.exposed),
            None => open(view, gate, dependent),
        };
        let is_needed = grace_end.is_some() || fields.is_some();
        gating
            .commands
            .extend(fields.map(|it| Command::Update(Address::of(dependent.job, gate.component), it)));
        is_needed
    });
    gating
}

fn add_gates(view: &View, stored: &mut Stored) {
    let may_be_revived = |ending: &&Ending| {
        let eviction = &ending.eviction;
        eviction.action == PreemptAction::Requeue && eviction.grace > 0 && !eviction.preempted_by_slurm
    };
    let runs: Vec<RunId> =
        stored.enforcer.endings.iter().filter(may_be_revived).map(|it| it.eviction.run).collect();
    if runs.is_empty() {
        return;
    }
    let (index, gates) = (Index::of(&view.cluster), &mut stored.enforcer.gates);
    for run in runs {
        let victim = view.job(run.job).filter(|job| is_running(job, run));
        for dependent in victim.map(|job| index.on(job)).unwrap_or_default() {
            let is_its = |gate: &Gate| (gate.job, gate.component) == (dependent.job.id, dependent.offset);
            let position = gates.iter().position(is_its).unwrap_or_else(|| {
                gates.push(new_gate(dependent, view.now));
                gates.len() - 1
            });
            if !gates[position].victims.contains(&run) {
                gates[position].victims.push(run);
            }
        }
    }
}

fn new_gate(dependent: Dependent, now: Time) -> Gate {
    Gate {
        job: dependent.job.id,
        component: dependent.offset,
        dependency: dependent.component().dependency_text.clone(),
        own_begin: dependent.component().eligible_time.filter(|&begin| begin > now),
        ..Gate::default()
    }
}

fn close(
    gate: &mut Gate,
    dependent: Dependent,
    grace_end: Time,
    exposed: &mut BTreeSet<RunId>,
) -> Option<Fields> {
    gate.tries = 0;
    if dependent.component().eligible_time >= Some(grace_end + GATE_MARGIN / 2) {
        return None;
    }
    exposed.extend(&gate.victims);
    gate.until = gate.until.max(grace_end + GATE_MARGIN);
    Some(Fields { begin: Some(gate.until), ..Fields::default() })
}

/// The conditions go back first, and the begin time only in a later round. If Slurm keeps refusing
/// the conditions, the begin time is left to run out, which gives an operator time to see the log.
fn open(view: &View, gate: &mut Gate, dependent: Dependent) -> Option<Fields> {
    gate.tries += view.one_try();
    if gate.tries > 2 * MAX_TRIES {
        return None;
    }
    let component = dependent.component();
    if gate.rewrite && component.dependency_text != gate.dependency {
        let dependency = writable(&gate.dependency, |id| {
            view.cluster
                .jobs
                .iter()
                .any(|job| job.answers_to(id) || (job.id.number == id.number && job.id.task.is_none()))
        });
        return Some(Fields { dependency: Some(dependency), ..Fields::default() });
    }
    let own_begin = gate.own_begin.unwrap_or(0).max(view.now);
    let is_ours = component.eligible_time.is_some_and(|begin| own_begin < begin && begin <= gate.until);
    is_ours.then(|| Fields { begin: Some(own_begin), ..Fields::default() })
}

/// To be stored once Slurm has accepted a dependent's conditions. It prints only the open ones, so
/// they cannot be read back.
pub fn rewritten(address: &Address, stored: &mut Stored) {
    let is_its = |gate: &&mut Gate| (gate.job, gate.component) == (address.job, address.offset.unwrap_or(0));
    stored.enforcer.gates.iter_mut().filter(is_its).for_each(|gate| gate.rewrite = false);
}

/// Conditions as Slurm prints them, made fit to write: without their states, and without the jobs
/// that Slurm has forgotten since, which it would refuse.
fn writable(printed: &str, is_listed: impl Fn(JobId) -> bool) -> String {
    let separator = if printed.contains('?') { "?" } else { "," };
    let conditions = printed.split(separator).filter_map(|condition| condition.split('(').next());
    let can_be_written = |condition: &&str| match condition.split_once(':') {
        Some((_, job)) => job.trim_end_matches("_*").parse().is_ok_and(&is_listed),
        None => true,
    };
    conditions.filter(can_be_written).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_are_written_without_states_or_forgotten_jobs() {
        let written = |printed| writable(printed, |id| id.number != 9);
        assert_eq!(written("afterok:2(unfulfilled),afterany:3_*(unfulfilled)"), "afterok:2,afterany:3_*");
        assert_eq!(
            written("afterok:9(unfulfilled)?aftercorr:3_1(failed)?after:4+5"),
            "aftercorr:3_1?after:4+5"
        );
        assert_eq!(written("singleton(unfulfilled),afternotok:9(unfulfilled)"), "singleton");
    }
}
