//! The pure core of the enforcer: from the observed cluster and the stored state, to a new state and
//! the commands to run.
//!
//! It never assumes that an earlier command worked. It compares, and asks again for what is missing.

pub mod changes;
mod cleanup;
mod declines;
pub mod defer;
pub mod dependents;
mod plan;
pub mod preemptions;
pub mod reservations;
pub mod signal;
mod unenforceable;
pub mod will_run;

pub use cleanup::CleanupScope;
use plan::Planned;
pub use plan::plan;

use super::command::{Action, WillRun};
use super::config::Config;
use super::observed::Observed;
use crate::planner::BudgetCheck;
use crate::store::StoredState;

/// How much a pass may do.
#[derive(Clone, Copy)]
pub enum Mode<'a> {
    Enforce(&'a Config),
    /// For an operator's command: it finishes preemptions and cleans up, but changes no commitment.
    Cleanup(CleanupScope),
}

/// The actions to run, in order, once the new state is stored.
pub struct Reconciled {
    pub actions: Vec<Action>,
    /// The questions to ask after the actions.
    pub tests: Vec<WillRun>,
    pub notices: Vec<String>,
}

pub fn reconcile(
    observed: &Observed,
    mode: Mode,
    state: &mut StoredState,
    budget: BudgetCheck,
) -> Reconciled {
    let (planned, scope) = match mode {
        Mode::Enforce(config) => (plan(observed, config, state, budget), CleanupScope::All),
        Mode::Cleanup(scope) => (Planned::default(), scope),
    };
    reservations::forget_ended(state);
    let mut actions = Vec::from_iter(cleanup::detach_jobs(observed, state, scope).map(Action::from));
    let mut tests = Vec::new();
    let phases = match mode {
        Mode::Enforce(config) => {
            reservations::reconcile(observed, config, &planned.clear, state, &mut actions, &mut tests)
        }
        Mode::Cleanup(_) => Default::default(),
    };
    let mut commands = preemptions::track(observed, state);
    let deferring = defer::reconcile(observed, state);
    commands.extend(deferring.commands);
    commands.extend(signal::advance_victims(observed, &phases, &deferring.awaiting_deferral, state));
    commands.extend(cleanup::delete_reservations(observed, state, &phases, scope));
    actions.extend(commands.into_iter().map(Action::from));
    Reconciled { actions, tests, notices: planned.notices }
}
