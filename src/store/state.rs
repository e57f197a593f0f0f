//! The content of the state file. Its serde form, with that of the model's ledger, is format 1.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::enforcer::EnforcerState;
use super::event::{Event, EventKind};
use super::histogram::WAIT_BOUNDS;
use crate::model::{Ledger, NEVER, Time};
use crate::problem::{Problem, Result};

/// All that hetplan remembers between cycles and across restarts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredState {
    /// `ClusterName`, from the first update that knew it.
    pub cluster: Option<String>,
    pub owner: Owner,
    pub ledger: Ledger,
    pub enforcer: EnforcerState,
    /// Events that have not reached the log yet. Each is stored together with the change that it describes,
    /// so that a crash loses neither.
    pub unlogged: Vec<Event>,
}

impl StoredState {
    pub fn record(&mut self, time: Time, kind: EventKind) {
        *self.enforcer.totals.entry(kind.name().to_owned()).or_default() += 1;
        self.enforcer.tally.add(&kind);
        if let Some(wait) = kind.wait_s() {
            self.enforcer.waits.observe(Duration::from_secs(wait.unsigned_abs()), WAIT_BOUNDS);
        }
        self.unlogged.push(Event { time, kind });
    }

    /// Fails if the state belongs to another cluster than the one that is seen.
    pub fn check_cluster(&self, seen: Option<&str>) -> Result<()> {
        let Some((known, seen)) = self.cluster.as_ref().zip(seen) else { return Ok(()) };
        let cause = format!("this state directory belongs to the cluster {known:?}, not to {seen:?}");
        let hint = "give each cluster a state directory of its own, with --state";
        if known.eq_ignore_ascii_case(seen) { Ok(()) } else { Err(Problem::error(cause).hint(hint)) }
    }

    /// Makes `hetplan run` the owner, after which `plan` only reads. It fails if `plan` has made commitments
    /// here, because those must never be enforced.
    pub fn take_over(&mut self) -> Result<()> {
        let ledger = &self.ledger;
        if self.owner == Owner::Plan && !(ledger.commitments.is_empty() && ledger.evictions.is_empty()) {
            let cause = "the state directory holds commitments of `hetplan plan`, which are never enforced";
            return Err(Problem::error(cause).hint("name another directory with --state"));
        }
        if self.owner != Owner::Run {
            // `plan` may have run on a snapshot from any time, even a future one.
            (self.owner, self.ledger.as_of) = (Owner::Run, 0);
        }
        Ok(())
    }

    /// Brings the times of a state from disk within the bounds that the planner's arithmetic relies on.
    pub(super) fn clamp_times(&mut self) {
        let Ledger { as_of, commitments, evictions, backoffs, stuck_nodes, recent_fences, .. } =
            &mut self.ledger;
        let mut times = vec![as_of];
        for it in commitments {
            times.extend([&mut it.made_at, &mut it.expected_start, &mut it.deadline, &mut it.duration]);
            times.extend(it.victims.iter_mut().map(|run| &mut run.start).chain(&mut it.clear_since));
        }
        let EnforcerState { preemptions, deferrals, settings, fitting_since, .. } = &mut self.enforcer;
        times.extend(settings.iter_mut().map(|it| &mut it.policy.patience));
        times.extend(fitting_since.iter_mut().map(|(_, since)| since));
        for it in evictions.iter_mut().chain(preemptions.iter_mut().map(|it| &mut it.eviction)) {
            times.extend([&mut it.run.start, &mut it.grace, &mut it.decided_at]);
            times.extend(&mut it.signalled_at);
        }
        times.extend(deferrals.iter_mut().flat_map(|it| &mut it.victims).map(|run| &mut run.start));
        times.extend(stuck_nodes.iter_mut().flat_map(|it| &mut it.run).map(|run| &mut run.start));
        times.extend(backoffs.iter_mut().flat_map(|it| &mut it.until));
        times.extend(recent_fences.iter_mut().map(|(time, _)| time));
        times.into_iter().for_each(|time| *time = (*time).clamp(-NEVER, NEVER));
    }
}

/// The command that makes the commitments in a state directory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    #[default]
    Nobody,
    Plan,
    Run,
}
